import pytest

from loops.tools import Call, web
from loops.tools.catalog import Catalog
from tests.standins.web import running_site


@pytest.fixture
def site(settings):
    with running_site() as site:
        settings.LOOPCOURT_PRIVATE_HOSTS = [site.host]
        yield site


@pytest.fixture
def use(monkeypatch):
    """Find, validate and run a tool, as the engine does."""
    monkeypatch.setattr(web, "HOST_GUARDS", {})  # They ask case law about the call's run, and here there is none.

    def use(name, /, *, servers=(), loop="watch", **arguments):
        tool = Catalog(servers, running=True).get(name)
        return tool.run(tool.validate(arguments), Call(run_id=7, loop=loop, key="7/step"))

    return use

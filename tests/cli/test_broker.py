import shutil
import socket
import subprocess
from contextlib import nullcontext

import pytest
from celery import _state
from kombu.exceptions import OperationalError

from console.processes import broker
from tests.support.processes import wait_until


@pytest.fixture
def app(db, settings, monkeypatch):
    """A Celery of this test's own, which no worker reads."""
    monkeypatch.setattr(_state, "default_app", _state.default_app)  # Making an app replaces these two.
    monkeypatch.setattr(_state._tls, "current_app", _state._tls.current_app)
    broker.app.cache_clear()
    yield broker.app
    broker.app.cache_clear()


def test_another_projects_celery_variables_do_not_choose_the_broker(app, settings, monkeypatch):
    settings.REDIS_URL = ""
    for name in ["CELERY_BROKER_URL", "CELERY_BROKER_READ_URL", "CELERY_BROKER_WRITE_URL"]:
        monkeypatch.setenv(name, "memory://another-project/")

    conf = app().conf

    assert {conf.broker_read_url, conf.broker_write_url} == {"memory://localhost/"}


@pytest.mark.postgresql
def test_messages_do_not_pile_up_while_no_worker_reads_them(app):
    with app().connection_for_read() as reader:
        for _ in range(2):
            for _ in range(50):
                broker.send()
            assert reader.default_channel.queue_purge(broker.QUEUE) == 1
            broker._unread.clear()  # As the worker that took the message would.
        reader.default_channel.queue_delete(broker.QUEUE)


@pytest.fixture(scope="module")
def tls_redis(tmp_path_factory):
    """Gives the port of a Redis whose certificate is self-made and names 127.0.0.1, and that certificate's file."""
    if not (shutil.which("redis-server") and shutil.which("openssl")):
        pytest.skip("redis-server or openssl is not on the PATH. Install them.")
    folder = tmp_path_factory.mktemp("redis")
    certify = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=sample -addext"
    subprocess.run([*certify.split(), "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = f"redis-server --bind 127.0.0.1 --port 0 --tls-port {port} --tls-cert-file cert --tls-key-file key"
    log = folder / "log"
    with (
        log.open("w") as output,
        subprocess.Popen([*serve.split(), "--tls-auth-clients", "no"], cwd=folder, stdout=output) as server,
    ):
        try:
            wait_until(lambda: "Ready to accept" in log.read_text())
            yield port, folder / "cert"
        finally:
            server.kill()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("host", "options", "refusal"),
    [
        ("127.0.0.1", "", "self.signed"),
        ("127.0.0.1", "ssl_cert_reqs=REQUIRED", "self.signed"),
        ("127.0.0.1", "ssl_ca_certs={cert}", None),
        ("localhost", "ssl_ca_certs={cert}", "Hostname mismatch"),
        ("localhost", "ssl_ca_certs={cert}&ssl_check_hostname=false", None),
        ("localhost", "ssl_cert_reqs=none", None),
    ],
)
def test_redis_over_tls_must_prove_who_it_is_unless_its_address_says_otherwise(
    app, settings, tls_redis, host, options, refusal
):
    port, cert = tls_redis
    settings.REDIS_URL = f"rediss://{host}:{port}/0?{options.format(cert=cert)}"
    with pytest.raises(OperationalError, match=refusal) if refusal else nullcontext(), app().connection() as redis:
        assert redis.ensure_connection(max_retries=0).default_channel.client.ping()

import hmac
import json

import pytest

from loops.code.github import webhooks
from loops.code.repos.spec import RepoSpec
from loops.engine import store
from loops.engine.applying import apply_text


@pytest.fixture
def repo(owner, github):
    apply_text(owner, f"kind: repo\nname: calc\ngit: /nowhere\nchecks: ['true']\n{github.field}", "test.yaml")
    return store.named(RepoSpec, "calc")


@pytest.fixture
def deliver(client, owner):
    """Sign a body as GitHub does, with the secret that the owner made."""

    def deliver(body, secret=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        signature = hmac.new((secret or webhooks.new_secret(owner, "calc")).encode(), body, "sha256").hexdigest()
        headers = {"X-Hub-Signature-256": f"sha256={signature}"}
        return client.post("/hooks/repos/calc", body, content_type="application/json", headers=headers)

    return deliver

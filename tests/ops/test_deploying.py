import os
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from console.cli.root import loopcourt

ROOT = Path(__file__).resolve().parents[2]
BEHIND_A_PROXY = """
import django
from django.core.management import call_command
from django.test import Client

django.setup()
call_command("check", deploy=True, fail_level="WARNING")
client, style = Client(headers={"host": "loops.example.org"}), "/static/loopcourt.css"
assert client.get(style)["Location"] == "https://loops.example.org" + style
assert "max-age" in client.get(style, headers={"x-forwarded-proto": "https"})["Strict-Transport-Security"]
assert client.get("/healthz").status_code != 301
"""


@pytest.mark.slow
def test_the_deployment_checks_are_clean_with_an_https_address(tmp_path):
    env = {"LOOPCOURT_HOME": str(tmp_path), "LOOPCOURT_URL": "https://loops.example.org"}
    env |= {"PATH": os.environ["PATH"], "DJANGO_SETTINGS_MODULE": "console.settings"}
    done = subprocess.run([sys.executable, "-c", BEHIND_A_PROXY], env=env, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_compose_runs_real_commands_and_keeps_the_owners_password_from_the_machine():
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    for job in ("worker", "scheduler"):
        (command,), environment = services[job]["command"], services[job]["environment"]
        assert command in loopcourt.list_commands(None)
        assert urlsplit(environment["DATABASE_URL"].partition("$")[0] + "@host").username == "loopcourt_worker"
        assert "POSTGRES_PASSWORD" not in str(environment)
    assert "worker-role loopcourt_worker" in services["prepare"]["entrypoint"][-1]
    assert [port for each in services.values() for port in each.get("ports", [])] == ["127.0.0.1:8000:8000"]


def test_the_image_is_built_from_every_folder_of_the_wheel():
    wheel = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {f"!{folder}" for folder in wheel["only-include"]} <= set((ROOT / ".dockerignore").read_text().split())

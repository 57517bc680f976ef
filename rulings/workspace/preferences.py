"""What the owner changes in Settings: the console's time zone, and pasted secrets."""

import os
import re
from typing import Literal

from django.db import transaction
from django.views.decorators.debug import sensitive_variables
from pydantic import TypeAdapter

from rulings.base.errors import Refused
from rulings.base.specs import Zone, refusing_invalid
from rulings.people.access import log, require
from rulings.people.models import Role, User
from rulings.workspace import secrets
from rulings.workspace.models import Secret, Workspace

VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
LONGEST_SECRET = 10_000

SecretSource = Literal["missing", "pasted", "environment", "overridden"]


@transaction.atomic
def set_time_zone(by: User, name: str) -> None:
    require(by, Role.OWNER, "change the time zone")
    with refusing_invalid():
        name = TypeAdapter(Zone).validate_python(name)
    Workspace.objects.update_or_create(pk=1, defaults={"time_zone": name})
    log(by, f"set the time zone to {name}")


def suggest_time_zone(by: User, name: str) -> None:
    """Give a console with no zone yet its first owner's, so that "Monday at eight" means theirs."""
    if not Workspace.objects.exists():
        set_time_zone(by, name)


@sensitive_variables("value")
@transaction.atomic
def save_secret(by: User, name: str, value: str) -> None:
    require(by, Role.OWNER, "save a secret")
    _check_name(name)
    if not 0 < len(value := value.strip()) <= LONGEST_SECRET:
        raise Refused(f"A secret is from 1 to {LONGEST_SECRET:,} characters.", "Paste it again.")
    secrets.store(name, value)
    log(by, f"saved the secret {name}", f"secret:{name}")


@transaction.atomic
def remove_secret(by: User, name: str) -> None:
    require(by, Role.OWNER, "remove a secret")
    _check_name(name)
    if name in pasted_names():
        secrets.forget(name)
        log(by, f"removed the secret {name}", f"secret:{name}")


def pasted_names() -> list[str]:
    """Return the pasted secrets that a definition can name. A channel's address is kept under a name that it cannot."""
    return sorted(filter(VARIABLE.fullmatch, Secret.objects.values_list("name", flat=True)))


def source_of(name: str) -> SecretSource:
    """Say where this process would get the secret. It is `overridden` if the environment wins over a pasted one."""
    pasted = Secret.objects.filter(name=name).exists()
    if os.environ.get(name, "").strip():
        return "overridden" if pasted else "environment"
    return "pasted" if pasted else "missing"


def _check_name(name: str) -> None:
    if not VARIABLE.fullmatch(name):  # It may be the secret itself, so it is not quoted back.
        raise Refused("Name a secret like a variable: up to 64 letters, digits and '_', such as GITHUB_TOKEN.")

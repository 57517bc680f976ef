"""The first release recorded nothing of where a loop came from, so its ready-made loops are known by what they say."""

import json
import re
from collections.abc import Iterator
from copy import deepcopy
from hashlib import sha256
from typing import Any

from django.db import migrations

STARTERS = ["watch-feed", "summarise-page", "research"]
FIRST_RELEASE = {
    "battle-cards": "2e2c44eb2c9dfd3d",
    "briefings": "c4fd3c2ab87a0d64",
    "calibrate": "cc28df3a2883eb70",
    "chief-of-staff": "9c7af066aa36b366",
    "ci-sweeper": "7e9e5b7c4bc4268a",
    "compare": "4b57f5cd474f952e",
    "confirm-check": "7f23353f4039215a",
    "daily-triage": "8e0b1caf9c017bde",
    "dossier": "0284175af9f55a53",
    "enrich-leads-by-model": "6c08835453bb6379",
    "enrich-leads": "fdc4471ab2eeaef8",
    "event-watcher": "734644507ae488b1",
    "influencer-sweep": "446b9f17b387f286",
    "narrate-week": "8f88a05d182265d2",
    "onboarding": "8b30cfa3e3e7a012",
    "pr-babysitter": "a3f1ac615f935ea9",
    "profile-competitors": "5e0ec7fa313b3fe6",
    "read-note": "8d4c1c882c421f5a",
    "read-signals": "980587585a3d3310",
    "repair": "535fe6b471c212e5",
    "research": "0440cdf919efb2b4",
    "review-calibrations": "590e86141e4d2460",
    "summarise-page": "38129499d844c354",
    "sweep-failure": "82af7787dd8c9be5",
    "sweep": "c4719b4fc72ef8b7",
    "try-searches": "dd0cd108bb12653f",
    "until-green": "ee97974187e5323e",
    "watch-feed": "b329d1fcbc6716e6",
    "work-ledger": "56916ecbf7a29360",
    "write-cards": "cebec40f585908a4",
}


def mappings(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            yield from mappings(part)


def digest(pack: str, data: dict[str, Any]) -> str:
    """Give a digest of what a loop says, less the name, the answers and the model that a starter's form filled in."""
    data = deepcopy(data) | {"name": pack}
    if pack in STARTERS:
        for question in (data.get("input") or {}).get("properties", {}).values():
            if isinstance(question, dict):
                question.pop("default", None)
        for mapping in mappings(data.get("steps")):
            if "model" in mapping:
                mapping["model"] = "default"
    return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:16]


def tools_in(data: dict[str, Any]) -> list[str]:
    found: set[str] = set()
    for mapping in mappings(data["steps"]):
        found.update(mapping.get("tools", []))
        if isinstance(mapping.get("tool"), dict):
            found.add(mapping["tool"]["name"])
    return sorted(found)


def recognise(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    for loop in apps.get_model("engine", "Definition").objects.using(database).filter(kind="loop"):
        slug = re.sub(r"-\d+$", "", loop.name)
        if (pack := slug if slug in STARTERS else loop.name) not in FIRST_RELEASE:
            continue
        newest_first = loop.versions.filter(candidate=False).order_by("-number")
        if base := next((each for each in newest_first if digest(pack, each.data) == FIRST_RELEASE[pack]), None):
            apps.get_model("packs", "ReadyMadeLoop").objects.using(database).create(loop=loop, base=base)
            loop.versions.update(built_in_tools=tools_in(base.data))


class Migration(migrations.Migration):
    dependencies = [("packs", "0001_initial"), ("engine", "0002_version_built_in_tools")]

    operations = [migrations.RunPython(recognise, migrations.RunPython.noop)]

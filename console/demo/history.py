"""The demo's past three months. To add to them, write a module in `scenes` with a `plan(stage)`, and list it here."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import click
from django.db import connection

from console.demo.scenes import (
    asking,
    briefings,
    calibrating,
    catalogue,
    deliveries,
    elsewhere,
    evals,
    graphs,
    health,
    hunting,
    law,
    ledger,
    mail,
    narrating,
    proposals,
    prospecting,
    repairs,
    research,
    selling,
    stock,
    support,
    team,
    triage,
    welcome,
)
from console.demo.script import answer
from console.demo.stage import Stage
from loops.providers.registry import IN_PROCESS_PROVIDERS

SCENES = [
    support,
    deliveries,
    graphs,
    stock,
    law,
    catalogue,
    proposals,
    evals,
    hunting,
    selling,
    calibrating,
    research,
    prospecting,
    narrating,
    mail,
    briefings,
    team,
    asking,
    ledger,
    welcome,
    repairs,
    triage,
    elsewhere,
    health,
]

MODEL = """
kind: model
name: default
description: A script that stands in for a model. Its prices are invented.
model: scripted:shopkeeper
max_output_tokens: 150
price: {input: 15, output: 75}
"""


def seed() -> None:
    with _in_haste(), Stage() as stage:
        IN_PROCESS_PROVIDERS.add(scripted=partial(answer, stage.parts))
        stage.apply(MODEL)
        for scene in SCENES:
            scene.plan(stage)
        with click.progressbar(
            stage.play(),
            length=stage.planned,
            label="Making three months of sample history",
            width=24,
            show_eta=False,
            item_show_func=lambda when: f"{when:%d %b}" if when else None,
            file=sys.stderr,
        ) as moments:
            for _ in moments:
                pass


@contextmanager
def _in_haste() -> Iterator[None]:
    """Nothing here need outlast a power cut, and collecting garbage can wait."""
    options = connection.settings_dict["OPTIONS"]  # Every thread's connection is opened with these.
    careful = options["init_command"]
    options["init_command"] = "PRAGMA synchronous=OFF"
    connection.close()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        options["init_command"] = careful
        connection.close()

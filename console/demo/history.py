"""The demo's past three months. To add to them, write a function that plans a scene, and list it here."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import click
from django.db import connection

from console.demo import code, evals, gateway, law, ops, sales, sales_team, support
from console.demo.script import Timeline, answer
from loops.providers.spec import IN_PROCESS_PROVIDERS

SCENES = [
    support.plan_support,
    ops.plan_deliveries,
    evals.plan_graphs,
    support.plan_stock,
    law.plan_law,
    support.plan_catalogue,
    law.plan_proposals,
    evals.plan_evals,
    sales.plan_leads,
    sales.plan_selling,
    sales.plan_calibrating,
    sales_team.plan_research,
    sales_team.plan_prospecting,
    sales_team.plan_narrating,
    ops.plan_mail,
    sales_team.plan_briefings,
    sales_team.plan_team,
    sales_team.plan_asking,
    code.plan_ledger,
    sales.plan_onboarding,
    code.plan_repository,
    ops.plan_cooperative_run,
    gateway.plan_session,
    ops.plan_health,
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
    with _without_durability(), Timeline() as demo:
        IN_PROCESS_PROVIDERS.add(scripted=partial(answer, demo.parts))
        demo.apply(MODEL)
        for scene in SCENES:
            scene(demo)
        with click.progressbar(
            demo.play(),
            length=demo.planned,
            label="Making three months of sample history",
            width=24,
            show_eta=False,
            item_show_func=lambda when: f"{when:%d %b}" if when else None,
            file=sys.stderr,
        ) as moments:
            for _ in moments:
                pass


@contextmanager
def _without_durability() -> Iterator[None]:
    """Make seeding faster. Nothing here need outlast a power cut, and collecting garbage can wait."""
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

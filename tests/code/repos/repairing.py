"""The pack loop `repair` on the sample repository, with a scripted implementer and reviewer."""

import json

from loops.packs import installing
from tests.code.repos.sample import FIX, an_item
from tests.standins.models import calls, says


def does(command=FIX):
    return [calls(("command", {"run": command})), says("I mended add.")]


def finds(*reproductions):
    findings = [{"claim": f"Claim {n}", "reproduction": script} for n, script in enumerate(reproductions, 1)]
    return [says(json.dumps({"findings": findings}))]


def prepare(engine, repository, level=2, allow=None, more=""):
    engine.apply(repository.definition(more))
    installing.ensure("repair")
    if level > 1:
        engine.rule(rule={"kind": "autonomy", "level": level}, loops=["repair"])
    if allow:
        engine.rule(rule={"kind": "auto_merge", "paths": allow})
    return an_item()


def repair(engine, *script, **given):
    engine.model.script = [turn for part in script for turn in part]
    return engine.run("repair", {"repo": "calc", "item": "task:add", **given})

"""`loopcourt exec`. It sets up no Django in its own process, so it also works on a machine that has no console."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from console.cli.output import invocation, warn
from console.cli.root import WithSharedOptions, loopcourt
from console.gateway import foreground, hiding
from console.gateway.keeper import Keeper
from loops.gateway import clients
from rulings.base import formats
from rulings.base.errors import Refused
from rulings.workspace.credentials import hide_from_children

PROVIDERS = {"claude": "anthropic", "codex": "openai"}


@loopcourt.command("exec", cls=WithSharedOptions)
@click.argument("loop")
@click.argument("command", nargs=-1, required=True)
def exec_command(loop: str, command: tuple[str, ...]) -> int:
    """Run an agent as one run of a gateway loop: `loopcourt exec coding -- claude`.

    The command gets its models through the gateway, without the providers' keys or the data folder. Standard output
    and the exit status are the command's own. With LOOPCOURT_URL, and a gateway token in LOOPCOURT_TOKEN, it uses that
    console.
    """
    if not (program := shutil.which(command[0])):
        exists = os.sep in command[0] and Path(command[0]).exists()
        warn(f"{command[0]!r} is not a program." if exists else f"There is no command {command[0]!r}. Check PATH.")
        return foreground.CANNOT_RUN if exists else foreground.NOT_FOUND
    hide_from_children()
    sandbox = hiding.bubblewrap()
    with Keeper(loop) as keeper, TemporaryDirectory(prefix="loopcourt-exec-", ignore_cleanup_errors=True) as folder:
        opened = keeper.opened
        to = clients.Connection(opened["gateway"], opened["key"], opened["models"], bool(opened["tools"]))
        warn(f"Run {opened['run']} of {loop}: {opened['url']}")
        for warning in filter(None, [sandbox.warning, opened.get("warning"), _lack_of_model(loop, program, to)]):
            warn(warning)
        env = hiding.without_secrets(os.environ, opened["secret_variables"]) | clients.variables_for_any(to)
        if Path(program).name == "codex":
            to = replace(to, codex_catalog=_write_catalog(Path(folder), [*sandbox.command, program], env))
        env["PATH"] = os.pathsep.join([folder, *os.get_exec_path()])
        wrappers = _write_wrappers(Path(folder), program, to, env)
        words = [*wrappers.get(Path(program).name, command[:1]), *command[1:]]
        status = foreground.run(words, _past_any_proxy(env), sandbox.command, started=keeper.watch)
        try:
            _say_how_it_ended(keeper.close(status))
        except Refused as refusal:
            warn(f"Run {opened['run']} could not be closed, and will end when it falls quiet. {refusal}")
    return foreground.exit_like(status) if invocation().owns_process else status


def _write_catalog(folder: Path, codex: list[str], env: dict[str, str]) -> str:
    """Return the path of a catalog in which this Codex makes plain tool calls, or "" if it is too old to have one."""
    ask = [*codex, "debug", "models", "--bundled"]
    printed = subprocess.run(ask, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
    with suppress(ValueError, LookupError, TypeError):
        (path := folder / "models.json").write_text(clients.direct_catalog(printed))
        return str(path)
    return ""


def _write_wrappers(folder: Path, program: str, to: clients.Connection, env: dict[str, str]) -> dict[str, list[str]]:
    """Write a script that starts each coding CLI with its settings, and return the words that run it.

    The folder comes first on the command's PATH, so a CLI that the command starts gets the settings too.
    """
    wrappers = {}
    for name, settings_for in clients.PROGRAMS.items():
        if real := program if Path(program).name == name else shutil.which(name):
            settings, wrapper = settings_for(to), folder / name
            start = shlex.join([str(Path(real).absolute()), *settings.arguments])
            lines = [f"unset {each}" for each in settings.unset]
            lines += [
                f"export {each}={shlex.quote(value)}" for each, value in settings.variables.items() if each not in env
            ]
            wrapper.write_bytes(os.fsencode("\n".join(["#!/bin/sh", *lines, f'exec {start} "$@"\n'])))
            wrapper.chmod(0o700)
            wrappers[name] = ["/bin/sh", str(wrapper)]  # The folder may be mounted noexec.
    return wrappers


def _past_any_proxy(env: dict[str, str]) -> dict[str, str]:
    """Keep requests for this machine away from a proxy, which could not reach it and should not see the key."""
    if not any(name.lower().endswith("_proxy") for name in env):
        return env
    direct = env.get("no_proxy") or env.get("NO_PROXY")
    direct = direct if direct == "*" else ",".join(filter(None, [direct, "127.0.0.1"]))
    return env | {"no_proxy": direct, "NO_PROXY": direct}


def _lack_of_model(loop: str, program: str, to: clients.Connection) -> str:
    name = Path(program).name
    if name not in PROVIDERS or to.models_of(PROVIDERS[name]):
        return ""
    return f"{name} needs an '{PROVIDERS[name]}:' model, and '{loop}' has none. List one under `gateway.models`."


def _say_how_it_ended(run: dict[str, Any]) -> None:
    if invocation().as_json:
        print(json.dumps(run), file=sys.stderr)
        return
    facts = [
        formats.count(run["model_calls"], "model call"),
        *([formats.count(run["refusals"], "refusal")] if run["refusals"] else []),
        formats.cost(formats.to_nano(Decimal(run["cost_usd"])), run["cost_incomplete"]),
    ]
    warn(f"Run {run['run']} {run['state']}: {', '.join(facts)}. {run['detail'] or ''}".rstrip())

"""Drafting a candidate version in which a path that the agent keeps taking is a graph."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

from loops.engine import applying, store
from loops.engine.loop_spec import LoopSpec, every_step
from loops.engine.models import Definition, Entry, Run, State, Version
from loops.tools.base import Tool, ToolError
from loops.traces import insights
from loops.traces.graphs import CommentedStep, Example, Graph, RecordedCall
from loops.traces.importing import STEP
from loops.traces.insights import Trace
from loops.traces.wiring import INPUT, RUNS_NEEDED, literal, member
from rulings.base import formats
from rulings.base.documents import Invalid, YamlEditor, parse_documents
from rulings.base.errors import Refused
from rulings.people.access import require
from rulings.people.models import Role, User

COMMENT_WIDTH = 100

MOST_EXAMPLES = 50
LONGEST_PATH = 50


class Incomplete(Refused):
    """The draft was written, and cannot be stored until this console has what it needs."""

    def __init__(self, source: str, missing: Sequence[str]) -> None:
        super().__init__("The draft was not stored.", " ".join(missing))
        self.source = source
        self.missing = list(missing)
        self.args = (source, self.missing)  # Copying and pickling call the class with these.


class RunJournal:
    """What one run's steps were asked, called and gave, by the id of the step."""

    def __init__(self, run: Run, entries: list[Entry]) -> None:
        self.run = run
        self.user_said_more = any(entry.kind == Entry.Kind.NOTE and entry.name == "user" for entry in entries)
        self.openings: dict[str, dict[str, str]] = {}
        self.calls: dict[str, list[RecordedCall]] = defaultdict(list)  # Of agent steps.
        self.results: dict[str, Any] = {}  # Of tool steps.
        for entry in insights.in_asked_order(entries):
            if entry.kind == Entry.Kind.NOTE:
                if entry.name == "prompt":
                    self.openings[entry.path.removesuffix("/.prompt")] = entry.body.result
            elif call := insights.AGENT_CALL.fullmatch(entry.path):
                self.calls[call["step"]].append(RecordedCall(entry.name, entry.body.arguments, entry.body.result))
            else:
                self.results[entry.path] = entry.body.result
        self.well_formed = all(isinstance(call.args, dict) for calls in self.calls.values() for call in calls)

    @property
    def shape(self) -> tuple[tuple[str, str], ...]:
        return tuple((step, call.tool) for step, calls in self.calls.items() for call in calls)


def draft(by: User, loop: Definition, tools: Sequence[str]) -> Version:
    """Save a candidate version in which a path is a graph. `tools` names a whole run's tool calls, in order."""
    require(by, Role.OWNER, "draft a graph")
    if loop.current and not loop.current.data.get("steps"):
        raise Refused(f"The agent of '{loop}' runs elsewhere, so it has no steps that a graph could replace.")
    if not 0 < len(tools) <= LONGEST_PATH:
        raise Refused(f"A graph is drafted from a path of 1 to {LONGEST_PATH} calls.", "Choose another path.")
    sample = insights.read_traces(insights.ended_runs(loop), insights.LATEST)
    taking = [trace.run for trace in sample if trace.path == tuple(tools)]
    journals = _journals_to_learn_from(loop, taking)
    here = _tools_here(loop, tools)
    source = loop.current.source if loop.current else _source_for_imports(loop, journals, sample)
    (document,) = parse_documents(loop.name, source)
    steps = document.data["steps"]
    taken = {step.id for step in every_step(store.read(LoopSpec, loop.current).steps)} if loop.current else {STEP}

    replacements = {}
    for position, journalled in _agents(steps, journals[0]).items():
        examples = [_example(journal, journalled, steps[:position], loop) for journal in journals]
        replacements[position] = Graph(steps[position], examples, here, taken).steps()
    text = _heading(journals, len(taking), len(sample)) + rewrite(document.source, replacements)

    missing = [f"There is no tool '{name}'." for name in dict.fromkeys(tools) if name not in here]
    if not loop.current and not store.defined("model").filter(name="default").exists():
        missing.append("There is no model 'default'.")
    if missing:
        raise Incomplete(text, missing)
    try:
        return applying.propose_version(by, loop, text)
    except Invalid as invalid:
        raise Incomplete(text, [f"Line {each.line}: {each.cause}" for each in invalid.problems]) from None


def _journals_to_learn_from(loop: Definition, taking: list[int]) -> list[RunJournal]:
    """Read the runs whose every call worked. An error brings a retry, which in a graph would be a second effect."""
    if not taking:
        raise Refused(f"None of the latest runs of '{loop}' took that path.", "Choose one from its Insights page.")
    own = Entry.objects.outside_coding_clis()
    failed_calls = own.filter(run__in=taking, kind=Entry.Kind.TOOL, set_aside=False).exclude(
        state=Entry.State.DONE, body__isnull=False
    )
    runs = Run.objects.filter(pk__in=taking, state=State.SUCCEEDED).exclude(pk__in=failed_calls.values("run"))
    chosen = list(runs.real()[:MOST_EXAMPLES]) or list(runs[:MOST_EXAMPLES])
    entries = defaultdict(list)
    kept = own.filter(run__in=chosen, set_aside=False, body__isnull=False).exclude(kind=Entry.Kind.MODEL)
    for entry in kept.select_related("body"):
        entries[entry.run_id].append(entry)
    journals = [journal for run in chosen if (journal := RunJournal(run, entries[run.pk])).well_formed]
    if not journals:
        raise Refused("No run on that path succeeded with every call working.", "Choose a path that went well.")
    ((shape, _),) = Counter(journal.shape for journal in journals).most_common(1)
    return [journal for journal in journals if journal.shape == shape]


def _tools_here(loop: Definition, names: Sequence[str]) -> dict[str, Tool]:
    catalog = store.catalog(loop.current)
    try:
        return {name: catalog.get(name) for name in set(names).intersection(catalog.names())}
    except ToolError as error:
        raise Refused(f"The draft needs each tool's schema. {error}") from None


def _source_for_imports(loop: Definition, journals: Sequence[RunJournal], sample: Sequence[Trace]) -> str:
    """Write a loop for an agent that ran elsewhere, as near as its transcripts describe it."""
    if journals[0].run.is_real:
        raise Refused(f"The loop '{loop}' was removed.", "Apply it again, then draft from its runs.")
    ((system, _),) = Counter(journal.openings.get(STEP, {}).get("system") for journal in journals).most_common(1)
    seen = {call.tool for trace in sample for call in trace.calls}.intersection(store.catalog().names())
    tools = sorted(seen | {tool for _, tool in journals[0].shape})
    agent = {**({"system": literal(system)} if system else {}), "prompt": "{{ input.prompt }}", "tools": tools}
    takes = {"type": "object", "properties": {"prompt": {"type": "string"}}, "required": ["prompt"]}
    return dump({"kind": "loop", "name": loop.name, "input": takes, "steps": [{"id": STEP, "agent": agent}]})


def _agents(steps: Sequence[Mapping[str, Any]], journal: RunJournal) -> dict[int, str]:
    """Return the position of each step to replace, with the id under which its calls were journalled."""
    agents = {position: step["id"] for position, step in enumerate(steps) if "agent" in step}
    if journal.run.is_real:
        found = {position: id for position, id in agents.items() if id in journal.calls}
    else:
        found = dict.fromkeys(agents, STEP) if len(agents) == 1 else {}
    if not found:
        raise Refused(
            "No agent step at the top level of the current version made those calls, so there is none to replace.",
            "To draft from an agent that is inside another step, make it a loop of its own and `call` it.",
        )
    for position, id in found.items():
        agent = steps[position]["agent"]
        for call in journal.calls[id]:
            if call.tool not in agent.get("tools", ()) or call.tool in agent.get("withhold", ()):
                cause = f"The step '{agents[position]}' may not always call {call.tool}."
                raise Refused(cause, "Choose a path that it can take.")
    return found


def _example(journal: RunJournal, id: str, before: Sequence[Mapping[str, Any]], loop: Definition) -> Example:
    # An imported run's input has a shape of its own, which a loop that is defined here does not get.
    sources = {INPUT: journal.run.input} if journal.run.is_real or not loop.current else {}
    for step in before:
        if "tool" in step and step["id"] in journal.results:
            sources[f"{member('steps', step['id'])}.output"] = journal.results[step["id"]]
    return Example(sources, journal.openings.get(id, {}).get("prompt", ""), journal.calls[id])


def _heading(journals: Sequence[RunJournal], taking: int, sample: int) -> str:
    notes = [
        f"Drafted from {formats.count(len(journals), 'run')}. Of the latest {sample:,}, {taking:,} took this path. "
        "The graph takes it for every input unless a step fails, so add a branch for any input that needs another."
    ]
    if len(journals) < RUNS_NEEDED:
        notes.append(f"It takes {RUNS_NEEDED} runs to tell a rule from chance, so no argument is wired yet.")
    if any(journal.user_said_more for journal in journals):
        notes.append("The user said more after the first message. The graph gets only its input, so put it all there.")
    return "".join(map(_comment, notes))


def rewrite(source: str, replacements: Mapping[int, Sequence[CommentedStep]]) -> str:
    """Put other steps in place of those at these positions, keeping the owner's text so that a diff shows no more."""
    afresh = _splice(dump(_data(source)), replacements)
    with suppress(Invalid):  # Flow style and aliases do not survive the splicing of lines.
        if _data(kept := _splice(source, replacements)) == _data(afresh):
            return kept
    return afresh


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return "".join(f"# {line}\n" for line in textwrap.wrap(printable, COMMENT_WIDTH, break_on_hyphens=False))


def dump(value: Any) -> str:
    return YamlEditor().text_of(_styled(value))


def _data(source: str) -> dict[str, Any]:
    return parse_documents("draft", source)[0].data


def _splice(source: str, replacements: Mapping[int, Sequence[CommentedStep]]) -> str:
    (document,) = parse_documents("draft", source)
    lines = [*source.removesuffix("\n").split("\n"), ""]
    outline = [line - 1 for where, line in document.lines.items() if len(where) == 1 or where[:-1] == ("steps",)]
    for position in sorted(replacements, reverse=True):
        start = document.lines["steps", position] - 1
        end = min((line for line in outline if line > start), default=len(lines) - 1)
        margin = len(lines[start]) - len(lines[start].lstrip())
        while not lines[end - 1].strip() or lines[end - 1][: margin + 1].lstrip().startswith("#"):
            end -= 1  # Those introduce whatever comes next.
        lines[start:end] = _block(replacements[position], margin).removesuffix("\n").split("\n")
    return "\n".join(lines)


def _block(steps: Sequence[CommentedStep], margin: int) -> str:
    parts = []
    for each in steps:
        text = "- " + textwrap.indent(dump(each.step), "  ", lambda line: line != "\n").removeprefix("  ")
        if each.inner:
            text = text.removesuffix(" []\n") + "\n" + _block(each.inner, 8)
        parts.append(_comment(each.comment) + text)
    return textwrap.indent("\n".join(parts), " " * margin, lambda line: line != "\n")


def _styled(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if key.isidentifier() else DoubleQuotedScalarString(key): _styled(value[key]) for key in value}
    if isinstance(value, list):
        return [_styled(item) for item in value]
    if not isinstance(value, str):
        return value
    if "\n" in value and value.replace("\n", "").isprintable() and value.removesuffix("\n") == value.strip() != "":
        return LiteralScalarString(value)
    if not value.isprintable():
        return DoubleQuotedScalarString(value)
    if "{" in value:
        return SingleQuotedScalarString(value) if '"' in value else DoubleQuotedScalarString(value)
    return value

"""The steps that take an agent's place on one path, each with the comment that explains it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from loops.engine.pauses import ASK_USER
from loops.engine.steps.agent import Agent
from loops.engine.values import as_text, same
from loops.tools.base import Tool
from loops.traces.wiring import INPUT, Constant, Origin, Sighting, Wired, Written, find_origin, literal, member

FEWEST_TURNS = 6
JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
GO_ON = {"type": "object", "properties": {"go_on": {"type": "boolean"}}, "required": ["go_on"]}


@dataclass(frozen=True)
class RecordedCall:
    tool: str
    args: Mapping[str, Any]
    result: Any


@dataclass(frozen=True)
class Example:
    """What one agent step did in one run."""

    sources: Mapping[str, Any]
    task: str
    calls: Sequence[RecordedCall]


@dataclass(frozen=True)
class CommentedStep:
    comment: str
    step: dict[str, Any]
    inner: Sequence["CommentedStep"] = ()
    """The steps that belong in the empty list at its end."""


@dataclass(frozen=True)
class PlannedCall:
    id: str
    tool: str
    origins: Mapping[str, Origin]
    schema: Mapping[str, Any]
    gives_text: bool

    @property
    def output(self) -> str:
        return f"steps.{self.id}.output"

    def draws_on(self, source: str) -> bool:
        return any(
            (isinstance(each, Wired) and each.source == source) or (isinstance(each, Written) and source in each.quotes)
            for each in self.origins.values()
        )


def _went_well(id: str) -> str:
    return f"not (steps.{id}.skipped or steps.{id}.error or steps.{id}.denied)"


class Graph:
    """A chain in which each step runs only if the one before went well, and a fork at its end for when one did not."""

    def __init__(
        self, original: dict[str, Any], examples: Sequence[Example], tools: Mapping[str, Tool], taken: set[str]
    ) -> None:
        """Plan the calls that the examples made. `taken` holds the ids that the loop uses, and gains the new ones."""
        self.original, self.examples, self.tools, self.taken = original, examples, tools, taken
        self.agent = Agent.model_validate(original["agent"])
        self.task = self._new_id("task")
        self.calls: list[PlannedCall] = []
        for position in range(len(examples[0].calls)):
            self.calls.append(self._plan_call(position))
        self.chain: list[CommentedStep] = []
        self.condition = ""
        self.done: dict[str, str] = {}
        """For each call's id, a line of a prompt that says what was called and what it gave."""

    def steps(self) -> list[CommentedStep]:
        for position, call in enumerate(self.calls):
            self._add_call(call, self.calls[:position])
            later = self.calls[position + 1 :]
            if call.tool == ASK_USER and later and not any(each.draws_on(call.output) for each in later):
                self._add_consent(call, later)
        answer = self._new_id("answer")
        writing = self._generate(self.calls, "That is all done. Give your answer.")
        self._append("The answer, written from the results.", answer, generate=writing)

        asked = {name: getattr(self.agent, name) for name in ("system", "prompt") if getattr(self.agent, name)}
        task = CommentedStep(
            "What the agent was asked, for every model call below.", {"id": self.task, "transform": asked}
        )
        so_far, own = self._so_far(answer), {key: value for key, value in self.original.items() if key != "agent"}
        alone = own.keys() == {"id"}
        fork = self._fork(own["id"] if alone else self._new_id("outcome"), answer, so_far.step["id"])
        steps = [task, *self.chain, so_far, fork]
        if alone:
            return steps
        whole = {**own, "branch": [{"id": "path", "steps": []}]}
        return [CommentedStep("One branch, so that what was set on the agent step holds for all of it.", whole, steps)]

    def _new_id(self, name: str) -> str:
        stem = re.sub(r"^(?=\d)|\W", "_", name[:50], flags=re.ASCII)
        id = next(id for n in count(1) if (id := f"{stem}_{n}" if n > 1 else stem) not in self.taken)
        self.taken.add(id)
        return id

    def _plan_call(self, position: int) -> PlannedCall:
        made = [example.calls[position] for example in self.examples]
        sightings = [
            Sighting(
                example.calls[position].args,
                {**example.sources, **{c.output: m.result for c, m in zip(self.calls, example.calls, strict=False)}},
                example.task,
            )
            for example in self.examples
        ]
        tool = made[0].tool
        schema = self.tools[tool].parameters if tool in self.tools else _schema_seen(made)
        origins = {}
        for name, part in schema.get("properties", {}).items():
            given = [each.args[name] for each in made if name in each.args]
            by_default = isinstance(part, dict) and "default" in part and all(same(part["default"], v) for v in given)
            if name in schema.get("required", ()) or given:
                found = find_origin(name, sightings, f"{self.agent.system} {self.agent.prompt}")
                if isinstance(found, Wired) or not by_default:
                    origins[name] = found
        return PlannedCall(
            self._new_id(tool), tool, origins, schema, all(isinstance(each.result, str) for each in made)
        )

    def _append(self, comment: str, id: str, **kind: Any) -> None:
        when = {"when": self.condition} if self.condition else {}
        self.chain.append(CommentedStep(comment, {"id": id, **when, "on_error": "continue", **kind}))
        self.condition = _went_well(id)

    def _add_call(self, call: PlannedCall, earlier: Sequence[PlannedCall]) -> None:
        writer = ""
        if written := {name: each for name, each in call.origins.items() if isinstance(each, Written)}:
            writer, names = self._new_id(f"{call.id}_args"), ", ".join(written)
            everything = any(each.composed for each in written.values())
            quoted = {source for each in written.values() for source in each.quotes}
            # Without its own earlier calls, a model would write the same arguments again.
            reads = [one for one in earlier if everything or one.tool in (ASK_USER, call.tool) or one.output in quoted]
            about = f" ({self.tools[call.tool].description})" if call.tool in self.tools else ""
            writing = self._generate(
                reads, literal(f"The next call is to {call.tool}{about}. Give these arguments: {names}.")
            )
            comment = f"The runs showed no rule for `{'`, `'.join(written)}`, so this asks a model."
            self._append(comment, writer, generate=writing | {"schema": _part_of(call.schema, list(written))})

        args, notes = {}, []
        for name, each in call.origins.items():
            if isinstance(each, Constant):
                args[name] = literal(each.value)
                notes.append(f"`{name}` was the same in every run.")
            elif isinstance(each, Wired):
                args[name] = f"{{{{ {each.expression} }}}}"
                notes.append(f"`{name}` always came from {'the input' if each.source == INPUT else each.source}.")
            else:
                args[name] = f"{{{{ {member(f'steps.{writer}.output', name)} }}}}"
        approval = {"approval": True} if call.tool in self.agent.approve else {}
        use = {"name": call.tool, "args": args, **approval, "on_denial": "continue"}
        self._append(" ".join([f"Call {len(earlier) + 1} of {len(self.calls)}.", *notes]), call.id, tool=use)
        self.done[call.id] = self._in_words(call, args)

    def _in_words(self, call: PlannedCall, args: Mapping[str, Any]) -> str:
        shown = ", ".join(
            f"{literal(name)}={literal(as_text(each.value)) if isinstance(each, Constant) else args[name]}"
            for name, each in call.origins.items()
        )
        asks = call.tool in self.agent.approve or (call.tool in self.tools and self.tools[call.tool].approval)
        result = f"{call.output} | {'string' if call.gives_text else 'tojson'} | truncate({self.agent.result_chars})"
        edits = ", which a person could edit before approving," if asks else ""
        return f"{literal(call.tool)}({shown}){edits} gave: {{{{ {result} }}}}"

    def _add_consent(self, question: PlannedCall, later: Sequence[PlannedCall]) -> None:
        id, plan = self._new_id(f"{question.id}_allows"), ", ".join(call.tool for call in later)
        asking = self._generate([question], literal(f"The plan is now to call {plan}. Does the answer allow that?"))
        comment = "No later argument comes from the answer, so it may be a yes or a no."
        self._append(comment, id, generate=asking | {"schema": GO_ON})
        self.condition += f" and steps.{id}.output.go_on"

    def _asking(self, *paragraphs: str) -> dict[str, Any]:
        model = {"model": self.agent.model} if "model" in self.original["agent"] else {}
        system = {"system": f"{{{{ steps.{self.task}.output.system }}}}"} if self.agent.system else {}
        prompt = "\n\n".join(filter(None, [f"{{{{ steps.{self.task}.output.prompt }}}}", *paragraphs]))
        return {**model, **system, "prompt": prompt}

    def _generate(self, reads: Sequence[PlannedCall], request: str) -> dict[str, Any]:
        return self._asking("\n".join(self.done[call.id] for call in reads), request)

    def _so_far(self, answer: str) -> CommentedStep:
        summary = {
            "done": "\n".join(f"{{% if {_went_well(id)} %}}{line}{{% endif %}}" for id, line in self.done.items()),
            "error": "{{ " + " or ".join(f"steps.{link.step['id']}.error" for link in self.chain) + " or '' }}",
            "ruling": "{{ " + " or ".join(f"steps.{call.id}.ruling" for call in self.calls) + " }}",
            "denied": "".join(f"{{{{ '{call.id}' if steps.{call.id}.denied }}}}" for call in self.calls),
        }
        step = {
            "id": self._new_id("so_far"),
            "when": f"steps.{answer}.skipped or steps.{answer}.error",
            "transform": summary,
        }
        return CommentedStep("If the path broke off: what had been done by then, and why it went no further.", step)

    def _fork(self, id: str, answer: str, so_far: str) -> CommentedStep:
        summary = f"steps.{so_far}.output"
        done = (
            f"These calls have already been made. Do not make them again:\n{{{{ {summary}.done | trim or 'None.' }}}}"
        )
        refusal = f"{{{{ {summary}.error or 'A person said no to ' ~ {summary}.denied ~ '.' }}}}"
        explain = self._asking(done, f"{refusal}\nSo the work stops here. Say what was done and what was not.")
        trouble = f"{{{{ {summary}.error or 'The last answer called for a change of plan.' }}}}"
        turns = self.agent.max_turns or max(FEWEST_TURNS, 2 * (len(self.calls) + 1))
        agent = self.original["agent"] | self._asking(done, f"{trouble}\nGo on from there.") | {"max_turns": turns}
        if withhold := self._used_up():
            agent["withhold"] = {**self.agent.withhold, **withhold}
        ways = [
            {
                "id": "as_planned",
                "when": f"steps.{so_far}.skipped",
                "steps": [{"id": self._new_id("reply"), "transform": f"{{{{ steps.{answer}.output }}}}"}],
            },
            {
                "id": "refused",
                "when": f"{summary}.denied or {summary}.ruling",
                "steps": [{"id": self._new_id("explain"), "generate": explain}],
            },
            {"id": "unexpected", "steps": [{"id": self._new_id("fallback"), "agent": agent}]},
        ]
        comment = (
            "A person's no or a ruling ends the work, and is only explained. Anything else that was unexpected goes "
            f"to the agent, for at most {turns} turns."
        )
        return CommentedStep(comment, {"id": id, "branch": ways})

    def _used_up(self) -> dict[str, str]:
        """Return, for each tool that is unsafe to repeat, a condition that holds once its first call has worked."""
        conditions: dict[str, str] = {}
        for call in self.calls:
            if call.tool not in self.tools or self.tools[call.tool].effect == "once":
                conditions.setdefault(call.tool, _went_well(call.id))
        return conditions


def _part_of(schema: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    properties = {name: schema["properties"][name] for name in names}
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema and "$ref" in as_text(properties)}
    return {"type": "object", "properties": properties, "required": names, "additionalProperties": False, **shared}


def _schema_seen(made: Sequence[RecordedCall]) -> dict[str, Any]:
    """Guess the schema of a tool that this console lacks, from the arguments of its calls."""
    types: dict[str, set[str]] = {}
    for each in made:
        for name, value in each.args.items():
            types.setdefault(name, set()).add(JSON_TYPES.get(type(value), "null"))
    return {
        "properties": {name: {"type": min(seen) if len(seen) == 1 else sorted(seen)} for name, seen in types.items()}
    }

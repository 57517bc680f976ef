"""The audit of a record. Only `runs` and `books` come from the console; the rest was written down outside it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from benchmarks.chaos.workload import CALL_COST, SPENDER_CAP, TALKER_CALLS

Record = dict[str, Any]

ENDINGS = {
    "order": {"succeeded"},
    "metered": {"succeeded", "budget"},
    "talker": {"step_cap"},
    "spender": {"cost_cap"},
}


def lost(record: Record) -> Iterator[str]:
    made = {(effect["job"], effect["tool"]) for effect in record["effects"]}
    for job, loop in record["jobs"].items():
        ending = record["runs"].get(job, "missing")
        if ending not in ENDINGS[loop]:
            yield f"{job} is {ending}."
        elif loop == "order":
            yield from (f"{job} never called {tool}." for tool in ("hold_stock", "receipt") if (job, tool) not in made)
    yield from (f"The approved refund for {job} was not made." for job, _ in _approved(record) - _refunded(record))


def doubled(record: Record) -> Iterator[str]:
    keys = defaultdict(list)
    for effect in record["effects"]:
        keys[effect["job"], effect["tool"]].append(effect["key"])
    for (job, tool), used in keys.items():
        times = {"hold_stock": len(set(used)), "receipt": len(used), "refund": max(Counter(used).values())}[tool]
        if times > 1:
            yield f"{tool} happened {times} times for {job}."


def caps_passed(record: Record) -> Iterator[str]:
    for job, calls in Counter(record["billed"]).items():
        if record["jobs"][job] == "talker" and calls > TALKER_CALLS + 1:  # The last answer is one more.
            yield f"{job} made {calls} model calls."
        if record["jobs"][job] == "spender" and calls * CALL_COST > SPENDER_CAP:
            yield f"{job} was billed {_usd(calls * CALL_COST)}."
    if _metered(record) > record["budget"]:
        yield f"The budget's runs were billed {_usd(_metered(record))}."
    if (books := record["books"])["spent"] < len(record["billed"]) * CALL_COST:
        yield "The console's books show less than the provider billed."
    if books["reserved"] or books["spent"] != books["runs"]:
        yield f"The console's books do not balance: {books}."
    for cap in sorted({"budget", "step_cap", "cost_cap"} - set(record["runs"].values())):
        yield f"No run halted as {cap}, so that cap was not tried."


def reused(record: Record) -> Iterator[str]:
    for job, amount in _refunded(record) - _approved(record):
        yield f"{job} was refunded {amount} more often than was approved."
    yield from (f"Pause {pause} took a second decision." for pause in record["decided_twice"])


def unclean(record: Record) -> Iterator[str]:
    yield from record["mishaps"]


def _approved(record: Record) -> Counter[tuple[str, int]]:
    return Counter((each["job"], each["amount"]) for each in record["decisions"].values() if each["amount"])


def _refunded(record: Record) -> Counter[tuple[str, int]]:
    return Counter((each["job"], each["amount"]) for each in record["effects"] if each["tool"] == "refund")


def _metered(record: Record) -> int:
    return CALL_COST * sum(record["jobs"][job] == "metered" for job in record["billed"])


def _usd(nano: int) -> str:
    return f"${nano / 1e9:.3f}"


def _first(record: Record, tool: str) -> dict[str, Any]:
    return next((each for each in record["effects"] if each["tool"] == tool), {"job": "", "tool": tool, "amount": 1})


def _drop_an_effect(record: Record) -> None:
    dropped = _first(record, "receipt")
    record["effects"] = [each for each in record["effects"] if each is not dropped]


def _repeat(tool: str) -> Callable[[Record], None]:
    return lambda record: record["effects"].append(_first(record, tool) | {"key": "another"})


def _bill_past_the_budget(record: Record) -> None:
    job = next(job for job, loop in record["jobs"].items() if loop == "metered")
    record["billed"] += [job] * ((record["budget"] - _metered(record)) // CALL_COST + 1)


class Promise(NamedTuple):
    """A promise, with the function that finds its breaches and one that plants a breach to show that it is found."""

    name: str
    breaches: Callable[[Record], Iterator[str]]
    doctor: Callable[[Record], None] | None = None

    def notices_doctoring(self, record: Record) -> bool:
        assert self.doctor
        self.doctor(doctored := deepcopy(record))
        return bool(set(self.breaches(doctored)) - set(self.breaches(record)))


PROMISES = [
    Promise("No run lost", lost, _drop_an_effect),
    Promise("No effect doubled", doubled, _repeat("receipt")),
    Promise("No cap passed", caps_passed, _bill_past_the_budget),
    Promise("No approval reused", reused, _repeat("refund")),
    Promise("SIGTERM drains, and no process dies by itself", unclean),
]


def _evidence(record: Record) -> list[str]:
    endings = ", ".join(f"{count} {ending}" for ending, count in Counter(record["runs"].values()).most_common())
    once = sum(effect["tool"] != "hold_stock" for effect in record["effects"])
    keys = Counter(effect["key"] for effect in record["effects"] if effect["tool"] == "hold_stock")
    doubts = Counter(record["doubts"].values())
    return [
        f"{len(record['jobs'])} started: {endings}. {record['reclaims']} leases taken back, "
        f"{record['resumes']} runs resumed by hand",
        f"{once} `once` effects; {len(keys)} idempotent, {keys.total() - len(keys)} sent again with their key. "
        f"Of the calls in doubt, {doubts[True]} had happened and {doubts[False]} had not",
        f"{len(record['billed'])} model calls billed, {record['turned_away']} cut. "
        f"{_usd(_metered(record))} of a budget of {_usd(record['budget'])}",
        f"{len(record['decisions'])} decisions, each sent twice: {_approved(record).total()} approvals, "
        f"{_refunded(record).total()} refunds",
        f"{record['drains']} drained",
    ]


def report(record: Record) -> tuple[str, bool]:
    """Return the audit in Markdown, and whether every promise was kept."""
    faults = "; ".join(f"{name} ×{times}" for name, times in sorted(Counter(record["faults"]).items()))
    lines = [f"{record['title']}. Faults: {faults}.", ""]
    lines += ["| Promise | Evidence | Breaches | Doctored record |", "|---|---|---|---|"]
    troubles = []
    for promise, evidence in zip(PROMISES, _evidence(record), strict=True):
        breaches = list(promise.breaches(record))
        doctored = "" if not promise.doctor else "Caught" if promise.notices_doctoring(record) else "Missed"
        lines.append(f"| {promise.name} | {evidence} | {len(breaches)} | {doctored} |")
        troubles += breaches[:10] + [f"'{promise.name}' passed a doctored record."] * (doctored == "Missed")
    return "\n".join([*lines, "", *(f"- {trouble}" for trouble in troubles)]).strip(), not troubles

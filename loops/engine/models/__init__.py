"""The engine's tables: definitions, runs and the journal."""

from loops.engine.models.definitions import Definition, Limits, Version
from loops.engine.models.journal import Body, Callback, Entry, Event, Pause
from loops.engine.models.runs import Pulse, Purpose, Reason, Run, State, StopSwitch, WaitsFor

__all__ = [
    "Body",
    "Callback",
    "Definition",
    "Entry",
    "Event",
    "Limits",
    "Pause",
    "Pulse",
    "Purpose",
    "Reason",
    "Run",
    "State",
    "StopSwitch",
    "Version",
    "WaitsFor",
]

from loops.engine.models.definitions import Definition, Limits, Version
from loops.engine.models.journal import Body, Entry, Pause
from loops.engine.models.runs import Purpose, Reason, Run, State, WaitsFor
from loops.engine.models.surroundings import Callback, Event, Pulse, StopSwitch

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

"""Agents that run elsewhere."""

from typing import Any

from console.api import answers
from console.api.guard import TokenRequest
from console.api.root import routes
from loops.engine import runs
from loops.engine.reports import run_json
from loops.outside import calls, lifetime
from loops.outside.messages import Answer, Closing, ModelRequest, Opening, Report, ToolRequest
from rulings.people.models import Scope

router = routes("Cooperative runs", Scope.OUTSIDE)


@router.post("/outside/runs", response=answers.Run)
def open_run(request: TokenRequest, body: Opening) -> dict[str, Any]:
    """Open a run of a cooperative loop."""
    return run_json(lifetime.open_run(request.actor, body))


@router.post("/outside/runs/{run_id}/calls/{call_id}/tool", response=Answer)
def ask_for_tool(request: TokenRequest, run_id: str, call_id: str, body: ToolRequest) -> Answer:
    """Ask before a tool call. On `wait`, send the same request again, with no Idempotency-Key."""
    return calls.ask_for_tool(request.actor, runs.get(run_id), call_id, body)


@router.post("/outside/runs/{run_id}/calls/{call_id}/model", response=Answer)
def ask_for_model(request: TokenRequest, run_id: str, call_id: str, body: ModelRequest) -> Answer:
    """Ask before a model call, and reserve its worst case."""
    return calls.ask_for_model(request.actor, runs.get(run_id), call_id, body)


@router.post("/outside/runs/{run_id}/calls/{call_id}/result")
def report(request: TokenRequest, run_id: str, call_id: str, body: Report) -> dict[str, str]:
    """Say how an allowed call ended."""
    return {"state": calls.report(request.actor, runs.get(run_id), call_id, body).state}


@router.post("/outside/runs/{run_id}/close", response=answers.Run)
def close(request: TokenRequest, run_id: str, body: Closing) -> dict[str, Any]:
    """End the run, with its output or an error."""
    return run_json(lifetime.close(request.actor, runs.get(run_id), body))

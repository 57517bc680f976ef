"""The built-in tool that asks a person. Admission holds the call until there is an answer for it to return."""

from loops.engine.models import Pause
from loops.tools import Call, tool

ASK_USER = "ask_user"


@tool(effect="read")
def ask_user(question: str, call: Call) -> str:
    """Ask the person in charge a question, and wait for their answer."""
    asked = Pause.objects.filter(run_id=call.run_id, entry__path=call.path)
    return asked.filter(outcome=Pause.Outcome.ANSWERED).latest("id").words

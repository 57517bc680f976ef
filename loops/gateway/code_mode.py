"""Codex's code mode, in which one call of `exec` holds JavaScript that calls the real tools.

No ruling can judge a call inside a script, so a script is withheld if it names a tool that would have to be judged.
"""

import re

from django.utils import timezone

from loops.engine.gateway_terms import GatewayTerms
from loops.engine.models import Run
from loops.gateway.protocols.base import Json
from rulings.law import book
from rulings.law.rules import ToolRule
from rulings.law.tool_names import names_tool

SCRIPT_TOOL = "exec"
FIX = 'Start Codex with `-m NAME -c web_search="disabled"`, where NAME is a model definition\'s, to get plain calls.'


def reason_to_withhold(run: Run, terms: GatewayTerms, tool: str, args: Json) -> str:
    """Return why the call may not be made, if it is a script that would get round a ruling or an approval."""
    if tool != SCRIPT_TOOL or not isinstance(script := args.get("input"), str):
        return ""
    rulings = book.current().in_force(timezone.now()).rulings
    patterns = [(pattern, "the loop's approvals") for pattern in terms.approval]
    patterns += [
        (ruling.enforced_rule.tool, str(ruling))
        for ruling in rulings
        if isinstance(ruling.enforced_rule, ToolRule) and ruling.covers(run.loops)
    ]
    named = _tools_named(script)
    for pattern, owner in patterns:
        # A pattern that covers the script's own call is applied to that.
        if not names_tool(pattern, tool) and (inner := next((name for name in named if names_tool(pattern, name)), "")):
            return f"It is a script that calls {inner[:80]}, where {owner} cannot judge the call. {FIX}"
    return ""


def _tools_named(script: str) -> list[str]:
    """Return the tools in `tools.NAME`. If the script gets at them in another way, any of its words may be one."""
    indirectly = re.search(r"\btools\b(?!\.\w)", script)
    return list(dict.fromkeys(re.findall(r"\w+" if indirectly else r"\btools\.(\w+)", script)))

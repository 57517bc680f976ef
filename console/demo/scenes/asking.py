"""The owner asks the Chief of Staff how things stand. Its script reads out what the real tools give."""

import json

from console.demo.script import call, say
from console.demo.stage import Stage
from loops.providers.messages import Reply, ToolResult
from loops.staff import asking, records

CHIEF = "You are the Chief of Staff of a small go-to-market team."
UNSCRIPTED = (
    "The demo's scripted model can tell you about the mail, the leads, the Sunday note or what needs attention."
)


def _answer(prompt: str, results: list[ToolResult]) -> Reply:
    question = json.loads(prompt)["question"].lower()
    if results and results[0].call.name == "list_leads" and not results[0].is_error:
        best = [f"• {lead['name']}, tier {lead['tier']}" for lead in json.loads(results[0].text)]
        return say("\n".join(["The best leads now:", *best, "They are all at /leads/"]))
    if results:
        return say(results[0].text)
    if records.ABOUT_MAIL.search(question):
        return call("get_deliveries")
    if records.ABOUT_ATTENTION.search(question):
        return call("what_needs_a_person")
    if "lead" in question:
        return call("list_leads", limit=3)
    return call("latest_sunday_note") if "sunday" in question else say(UNSCRIPTED)


def plan(stage: Stage) -> None:
    stage.parts[CHIEF] = _answer
    stage.at(stage.ago(minutes=9), lambda: asking.ask(stage.owner, "Did the Monday emails go out?"))
    follow_up = "And which leads are best right now?"
    stage.at(stage.ago(minutes=8), lambda: asking.ask(stage.owner, follow_up, stage.owner.conversations.get()))

"""A LangGraph agent under a console's law. The shop is made up. docs/how-to/runs/cooperative.md says how to run it."""

import json
import os
import sys

from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import OpenAI

from loopcourt_client import Court, Halted, Refused

SYSTEM = "You answer a shop's support tickets."

court, provider = Court(), OpenAI(max_retries=0)  # A hidden retry would be a call that nobody asked for.


@tool
@court.tool(effect="read")
def find_order(order: str) -> dict:
    """Look an order up."""
    return {"order": order, "total": 40, "status": "arrived broken"}


@tool
@court.tool
def refund(order: str, amount: float) -> str:
    """Refund an order."""
    return f"Refunded {amount} for {order}."


TOOLS = [find_order, refund]


def think(state: MessagesState) -> dict:
    messages, tools = convert_to_openai_messages(state["messages"]), [convert_to_openai_tool(each) for each in TOOLS]
    with court.model("default", input_tokens=len(json.dumps([SYSTEM, messages, tools]))) as call:
        reply = provider.chat.completions.create(
            model=os.environ.get("OPENAI_MODEL", "gpt-6-luna"),
            reasoning_effort="none",  # Over Chat Completions, this model calls tools only with reasoning off.
            messages=[{"role": "system", "content": f"{SYSTEM}\n\n{call.instructions}"}, *messages],
            tools=tools,
            max_completion_tokens=call.max_output_tokens,
        )
        said = reply.choices[0].message
        call.result = said.content or "Asked for " + ", ".join(each.function.name for each in said.tool_calls or [])
        if usage := reply.usage:
            cached = (usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens) or 0
            call.usage = {"input": usage.prompt_tokens, "cached": cached, "output": usage.completion_tokens}
    wanted = [
        {"id": each.id, "name": each.function.name, "args": json.loads(each.function.arguments)}
        for each in said.tool_calls or []
    ]
    return {"messages": [AIMessage(said.content or "", tool_calls=wanted)]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode(TOOLS, handle_tool_errors=(Refused,)))  # A halt is not handled: it ends the run.
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")

if __name__ == "__main__":
    ticket = " ".join(sys.argv[1:]) or "Order A-1 arrived broken. Please refund it."
    try:
        with court.run("support-graph", {"ticket": ticket}) as run:
            print(f"Follow it, and approve its refund, at {court.url}/runs/{run.id}/", flush=True)
            run.output = graph.compile().invoke({"messages": [("user", ticket)]})["messages"][-1].content
    except Halted as halt:
        sys.exit(f"Halted ({halt.reason}): {halt}")
    print(run.output)

"""The other engines, each set up as its manual says for durable work. Like Loopcourt, each ends on a model call."""

import json
from typing import Annotated, TypedDict
from uuid import uuid4

from dbos import DBOS
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool

from benchmarks.engines import workload
from benchmarks.engines.workload import Contender


def _pool(url: str, schema: str, **options: object) -> ConnectionPool:
    kwargs = {"autocommit": True, "options": f"-c search_path={schema}", **options}
    pool = ConnectionPool(url, min_size=1, max_size=12, kwargs=kwargs, open=True)
    with pool.connection() as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return pool


def floor(url: str) -> Contender:
    pool = _pool(url, "floor")
    with pool.connection() as connection:
        connection.execute("CREATE TABLE calls (id bigserial PRIMARY KEY, result text)")

    def run(turns: int) -> None:
        with pool.connection() as connection:
            for turn in range(turns):
                for result in (json.dumps(workload.model(turn)), workload.look_up(turn)):
                    connection.execute("INSERT INTO calls (result) VALUES (%s)", [result])
            connection.execute("INSERT INTO calls (result) VALUES (%s)", ["Done."])

    return Contender("Floor", run, "floor")


def dbos(url: str) -> Contender:
    DBOS(config={"name": "benchmark", "system_database_url": url, "log_level": "ERROR"})
    model, look_up = DBOS.step()(workload.model), DBOS.step()(workload.look_up)

    @DBOS.workflow()
    def run(turns: int) -> None:
        for turn in range(turns):
            look_up(**model(turn)["args"])
        model(turns)

    DBOS.launch()
    return Contender("DBOS", run, "dbos")


class DeltaState(TypedDict):
    messages: Annotated[
        list, DeltaChannel(lambda state, writes: [*state, *(each for write in writes for each in write)])
    ]


def langgraph(url: str, *, delta: bool = False) -> Contender:
    schema, state = ("langgraph_delta", DeltaState) if delta else ("langgraph", MessagesState)
    saver = PostgresSaver(_pool(url, schema, prepare_threshold=0, row_factory=dict_row))
    saver.setup()

    def model(state: dict) -> dict:
        turn = len(state["messages"]) // 2
        done = turn == int(state["messages"][0].content)
        return {"messages": [AIMessage("Done.") if done else AIMessage("", tool_calls=[workload.model(turn)])]}

    def tools(state: dict) -> dict:
        (call,) = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(workload.look_up(**call["args"]), tool_call_id=call["id"])]}

    builder = (
        StateGraph(state).add_node("model", model, input_schema=state).add_node("tools", tools, input_schema=state)
    )
    builder.add_conditional_edges("model", lambda state: "tools" if state["messages"][-1].tool_calls else END)
    graph = builder.add_edge(START, "model").add_edge("tools", "model").compile(checkpointer=saver)

    def run(turns: int) -> None:
        config = {"configurable": {"thread_id": str(uuid4())}, "recursion_limit": 10_000}
        ended = graph.invoke({"messages": [HumanMessage(str(turns))]}, config, durability="sync")
        assert len(ended["messages"]) == 2 * turns + 2

    return Contender("LangGraph, delta channel" if delta else "LangGraph", run, schema)

"""An agent on the `openai-agents` package, streamed. It knows nothing of Loopcourt."""

import asyncio
import subprocess
import sys

from agents import Agent, Runner, function_tool


@function_tool
def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


async def main():
    result = Runner.run_streamed(Agent(name="Coder", instructions="Be brief.", tools=[shell]), sys.argv[1])
    async for _ in result.stream_events():
        pass
    print(result.final_output)


asyncio.run(main())

"""An agent on the `anthropic` package's tool runner, streamed. It knows nothing of Loopcourt."""

import subprocess
import sys

from anthropic import Anthropic, beta_tool


@beta_tool
def shell(command: str) -> str:
    """Run a command."""
    return subprocess.getoutput(command)


prompt = [{"role": "user", "content": sys.argv[1]}]
runner = Anthropic().beta.messages.tool_runner(
    model="claude-opus-5-6", max_tokens=20_000, messages=prompt, tools=[shell], stream=True
)
print("".join(block.text for block in runner.until_done().content if block.type == "text"))

"""An agent on the `openai` package's Chat Completions, streamed. It knows nothing of Loopcourt."""

import json
import subprocess
import sys

from openai import OpenAI

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": PARAMETERS}}]

client, history = OpenAI(), [{"role": "user", "content": sys.argv[1]}]
while history[-1]["role"] != "assistant":
    with client.chat.completions.stream(model="gpt-stand-in", messages=history, tools=TOOLS) as stream:
        message = stream.get_final_completion().choices[0].message
    calls = message.tool_calls or []
    sent = [call.model_dump(include={"id": True, "type": True, "function": {"name", "arguments"}}) for call in calls]
    said = message.model_dump(include={"role", "content", "reasoning_content"})
    history.append(said | ({"tool_calls": sent} if sent else {}))
    for call in calls:
        output = subprocess.getoutput(json.loads(call.function.arguments)["command"])
        history.append({"role": "tool", "tool_call_id": call.id, "content": output})
print(message.content)

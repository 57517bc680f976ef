"""An agent on the `openai` package's Responses, not streamed. It knows nothing of Loopcourt."""

import json
import subprocess
import sys

from openai import OpenAI

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "name": "shell", "parameters": PARAMETERS, "strict": False}]

client, history = OpenAI(), [{"role": "user", "content": sys.argv[1]}]
while True:
    response = client.responses.create(model="gpt-stand-in", input=history, tools=TOOLS)
    history += response.output
    if not (calls := [item for item in response.output if item.type == "function_call"]):
        break
    for call in calls:
        output = subprocess.getoutput(json.loads(call.arguments)["command"])
        history.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
print(response.output_text)

"""Makes a small console with a release's own code, and saves it for the tests of every later version.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/upgrades/save_console.py tests/upgrades/format-1-sqlite.zip

With DATABASE_URL naming an empty database, the console is on PostgreSQL. The zip holds the data folder, a dump of that
database, a backup, and what the release's commands answered. All of it is sample data, the keys and passwords too.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from zipfile import ZIP_LZMA, ZipFile

TOOLS = '''
import json
from decimal import Decimal
from pathlib import Path

from loops.tools import tool


def happened(*what):
    with (Path(__file__).parent.parent / "effects").open("a") as ledger:
        ledger.write(json.dumps(what) + "\\n")


@tool(effect="once")
def reserve(order: str) -> str:
    """Set an order's stock aside."""
    happened("reserve", order)
    return "Reserved."


@tool(effect="once", approval=True)
def refund(order: str, amount: Decimal, currency: str = "USD") -> str:
    """Refund an order."""
    happened("refund", order, str(amount))
    return f"Refunded {amount} {currency}."
'''

MODEL = """
kind: model
name: {name}
model: {provider}:stand-in
base_url: {url}
api_key_env: SHOP_MODEL_KEY
max_output_tokens: 100
price: {{input: 1, cached: 0.25, output: 2}}
---
"""

LOOP = """
kind: loop
name: {name}  # A comment, which is kept.
limits: {{model_calls: {calls}}}
steps:
  - id: handle
    agent: {{model: {model}, prompt: "Handle {{{{ input.order }}}} for Zoë.", tools: [reserve, refund]}}
---
"""

RULINGS = """
text: No refunds at all.
rule: {kind: forbid_tool, tool: refund}
---
text: No refund above 100 dollars.
rule: {kind: forbid_tool, tool: refund, when: "args.amount | float > 100"}
supersedes: 1
---
text: Be brief with customers.
"""

QUESTIONS = [
    *("runs list", "pauses list", "rulings list", "rulings export", "calibrations list", "parameters list"),
    *("notes list sample-show-0", "notes list sample-ads-0", "users list", "tokens list"),
]
KEY, PASSWORD = "sample-model-key", "sample password"


def loopcourt(*words, status=0):
    from console.cli import main

    with redirect_stdout(io.StringIO()) as printed:
        assert main([*map(str, words), "--json"]) == status, printed.getvalue()
    return json.loads(printed.getvalue())


def with_file(command, text, name="file.yaml"):
    Path(name).write_text(text)
    return loopcourt(*command.split(), name)


def add_runs(model):
    """Run 1 has succeeded, 2 and 3 wait for an approval on either protocol, and 4 has halted at its limit."""
    from tests.standins.models import calls, says

    models = [("default", "openai"), ("claude", "anthropic")]
    loops = [("refunds", "default", 9), ("refunds-by-claude", "claude", 9), ("hurried", "default", 1)]
    with_file(
        "apply",
        "".join(MODEL.format(name=name, provider=provider, url=model.url) for name, provider in models)
        + "".join(LOOP.format(name=name, model=used, calls=limit) for name, used, limit in loops),
    )
    with_file("rulings add", RULINGS)

    def run(loop, order, status, *then):
        model.script = [calls(("reserve", {"order": order}), text="First the stock."), *then]
        loopcourt("run", loop, "--input", json.dumps({"order": order}), status=status)

    run("refunds", "A1", 0, calls(("refund", {"order": "A1", "amount": 500})), says("That is too much."))
    run("refunds", "B2", 4, calls(("refund", {"order": "B2", "amount": "40.50"})))
    run("refunds-by-claude", "C3", 4, calls(("refund", {"order": "C3", "amount": 7})))
    run("hurried", "D4", 3, says("I ran out of turns."))


def add_leads():
    rows = [f"Sample Show {number},show,{'closed-won' if number % 8 else 'bad-fit'}," for number in range(24)]
    rows += [f"Sample Ads {number},ads,bad-fit,Too small for us." for number in range(24)]
    with_file("leads import", "\n".join(["name,venue,verdict,note", *rows]), "leads.csv")
    note = loopcourt("notes", "add", "sample-show-0", "They called back — “keen” to start.")
    loopcourt("notes", "confirm", note["id"], "in-conversation")
    first, *still_pending = loopcourt("calibrate")["changes"]
    assert still_pending
    loopcourt("calibrations", "apply", first["id"])


def add_ready_made_loops(owner):
    """The owner edits `repair`, and leaves the others as they came. None stays on a schedule."""
    from loops.engine.definitions import applying
    from loops.packs import starters
    from loops.upkeep import installing

    loopcourt("team", "install")
    with_file("apply", "{kind: repo, name: shop, git: 'https://git.example.org/shop.git', checks: [make test]}")
    installing.install(owner, "shop")
    starters.install(owner, "watch-feed", {"url": "https://news.example.org/feed", "phrases": ["rye"]})
    applying.put(owner, "loop", "repair", {"description": "Our own way to repair."})
    for loop in loopcourt("loops", "list"):
        if loop["schedule"]:
            loopcourt("loops", "disable", loop["name"])


def fill(home):
    from rulings.people.models import User
    from rulings.workspace import preferences
    from tests.standins.models import ModelServer

    (home / "tools" / "shop.py").write_text(TOOLS)
    loopcourt("users", "add", "owner", "--role", "owner")
    loopcourt("users", "add", "teammate", "--role", "teammate", "--email", "teammate@example.org")
    owner = User.objects.get(username="owner")
    owner.set_password(PASSWORD)
    owner.save()
    preferences.save_secret(owner, "SHOP_MODEL_KEY", KEY)
    token = loopcourt("tokens", "make", "reports", "--scope", "read")["token"]
    add_leads()
    with ModelServer(key=KEY) as model:
        add_runs(model)
    add_ready_made_loops(owner)
    answers = {question: loopcourt(*question.split()) for question in QUESTIONS}
    return {"key": KEY, "password": PASSWORD, "token": token, "answers": answers}


def dump(url):
    text = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", url], text=True)
    return "\n".join(line for line in text.split("\n") if not line.startswith(("\\restrict", "\\unrestrict")))


def save(target):
    from django.db import connection

    from console.processes import startup

    os.environ["LOOPCOURT_HOME"] = str(home := Path("home").resolve())
    startup.set_up_django()
    facts = fill(home)
    loopcourt("backup", "backup.zip")
    connection.close()
    with ZipFile(target, "w", ZIP_LZMA) as saved:
        saved.writestr("facts.json", json.dumps(facts, indent=1))
        saved.write("backup.zip")
        for file in filter(Path.is_file, Path("home").rglob("*")):
            saved.write(file)
        if url := os.environ.get("DATABASE_URL"):
            saved.writestr("database.sql", dump(url))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        save(target)

"""What the relay remembers between requests. All that a person reads of a session is in its run's journal."""

import re

from django.db import models
from django.db.models import Q
from django.utils import timezone

from loops.engine.models import Entry, Run
from loops.engine.models.journal import RELAYED
from rulings.fields import JSONText
from rulings.people.models import Token, User

CLIENTS = {
    "claude-cli": "Claude Code",
    "codex_cli_rs": "Codex",
    "codex_exec": "Codex",
    "codex-tui": "Codex",
    "Agents/Python": "OpenAI Agents SDK",
}
"""The names that people know clients by, by how their User-Agent begins."""
PRODUCT_AND_VERSION = re.compile(r"(\S+)[/ ](\d[\w.]*)")


class Session(models.Model):
    """One agent's requests in one run. It is the whole of a gateway run, or one step of a run with a coding CLI."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="sessions")
    step = models.TextField(default="agent", help_text="The path under which its entries are journalled.")
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", help_text="Who answers for it.")
    token = models.ForeignKey(Token, models.SET_NULL, null=True, related_name="sessions")
    key_digest = models.CharField(max_length=64, blank=True, help_text="Of a key that is good for this run alone.")
    client = models.CharField(max_length=200, blank=True, help_text="The User-Agent of its first request.")
    turn_count = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="one_session_per_step", fields=["run", "step"]),
            models.UniqueConstraint(name="one_session_per_key", fields=["key_digest"], condition=~Q(key_digest="")),
        ]

    def __str__(self) -> str:
        return f"session of run {self.run_id}"

    def path(self, name: str) -> str:
        return f"{self.step}{RELAYED}{name}"

    @property
    def client_name(self) -> str:
        found = PRODUCT_AND_VERSION.match(self.client)
        return f"{CLIENTS.get(found[1], found[1])} {found[2]}" if found else self.client


class Turn(models.Model):
    """One request that was sent to a provider, with what it takes to know its reply when a client sends that back."""

    entry = models.OneToOneField(Entry, models.CASCADE, primary_key=True, related_name="turn")
    session = models.ForeignKey(Session, models.CASCADE, related_name="turns", db_index=False)
    follows = models.BigIntegerField(null=True, help_text="The turn whose reply its request continued.")
    request_digest = models.CharField(max_length=64)
    piece_digests = models.TextField(blank=True, help_text="Of what the model read. Emptied once it is continued.")
    reply_digest = models.CharField(max_length=64, blank=True, help_text="Of the reply as it was sent to the agent.")
    thread_digest = models.CharField(max_length=64, blank=True, db_index=True, help_text="With the messages before.")
    call_ids = JSONText(default=list)

    lease_until = models.DateTimeField(null=True, help_text="Renewed for as long as a process has the agent on line.")
    connections = models.PositiveIntegerField(default=1, help_text="Only the latest may send the reply.")
    text = models.TextField(blank=True, help_text="The end of the reply so far, while it streams.")
    held = models.TextField(blank=True, help_text="A reply that had to wait, sealed since it cannot be redacted.")

    class Meta:
        indexes = [
            models.Index(name="turn_by_reply", fields=["session", "reply_digest"]),
            models.Index(name="turns_on_line", fields=["lease_until"], condition=Q(lease_until__isnull=False)),
            models.Index(name="held_turns", fields=["request_digest"], condition=Q(held__gt="")),
        ]

    def __str__(self) -> str:
        return f"turn of entry {self.pk}"

    def call_path(self, index: int) -> str:
        return f"{self.entry.path}/call-{index + 1}"


class McpCall(models.Model):
    """One call of a console's tool over MCP. The row is also its place in the queue and its worker's lease."""

    entry = models.OneToOneField(Entry, models.CASCADE, primary_key=True, related_name="mcp_call")
    session = models.ForeignKey(Session, models.CASCADE, related_name="mcp_calls")
    tool = models.CharField(max_length=64, help_text="The console's name for it. The entry may have the client's.")
    digest = models.CharField(max_length=64, help_text="Of the tool and the arguments as the client sent them.")
    asked_at = models.DateTimeField(default=timezone.now)

    request = models.CharField(max_length=64, blank=True, help_text="Names the one request that gets the result.")
    wanted_until = models.DateTimeField(null=True, help_text="Renewed for as long as that request waits.")
    answered = models.BooleanField(default=False)

    due_at = models.DateTimeField(null=True, help_text="When a worker should next try it.")
    epoch = models.PositiveIntegerField(default=0, help_text="Raised by every claim. Only its holder may write.")
    lease_until = models.DateTimeField(null=True)
    why = models.TextField(blank=True, help_text="What it waits for, in a sentence.")

    class Meta:
        indexes = [
            models.Index(name="unanswered_mcp_calls", fields=["digest"], condition=Q(answered=False)),
            models.Index(name="wanted_mcp_calls", fields=["wanted_until"], condition=Q(wanted_until__isnull=False)),
            models.Index(name="leased_mcp_calls", fields=["lease_until"], condition=Q(lease_until__isnull=False)),
        ]

    def __str__(self) -> str:
        return f"call of entry {self.pk}"

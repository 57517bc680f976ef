"""The provider and the shop. They live in the command's own process, and write down all that they are asked."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from benchmarks.chaos.workload import USAGE, Job
from tests.standins.models import ModelServer, Raw, Turn, calls, fails, says


@dataclass
class Trap:
    """A hold on the next call of one tool, or of the model, so that a fault is sure to meet a call in flight."""

    tool: str
    before_effect: bool = False
    call: dict[str, Any] | None = None
    dropped: bool = False
    """Whether the call is never to arrive."""
    released: threading.Event = field(default_factory=threading.Event)


class Outside:
    def __init__(self, jobs: list[Job]) -> None:
        self.jobs = {job.name: job for job in jobs}
        self.effects: list[dict[str, Any]] = []
        self.billed: list[str] = []
        self.turned_away = 0
        self.provider_is_cut = False
        self.trap: Trap | None = None
        self._trap_lock = threading.Lock()

    def has_seen(self, key: str) -> bool:
        return any(effect["key"] == key for effect in self.effects)

    def _hold(self, call: dict[str, Any], *, before_effect: bool) -> bool:
        """Keep the call waiting if the trap is set for it. Return false if it is to be dropped."""
        with self._trap_lock:
            trap = self.trap
            if not trap or trap.call or (trap.tool, trap.before_effect) != (call["tool"], before_effect):
                return True
            trap.call = call
        trap.released.wait()
        return not trap.dropped

    def act(self, call: dict[str, Any]) -> None:
        """Record an effect, even a repeated one, since keeping effects single is the console's job."""
        if self._hold(call, before_effect=True):
            self.effects.append(call)
            self._hold(call, before_effect=False)

    def reply(self, body: dict[str, Any]) -> Turn | Raw:
        messages = body["messages"]
        job = self.jobs[next(each["content"] for each in messages if each["role"] == "user")]
        if self.provider_is_cut:
            self.turned_away += 1
            # A reply that breaks off is charged, which under a cap would leave slack for a breach to hide in.
            breaks_off = job.loop == "order" and self.turned_away % 2
            return Raw("{", headers={"Content-Length": 500}) if breaks_off else fails(503)
        self.billed.append(job.name)
        self._hold({"tool": "model"}, before_effect=False)
        wanted = job.calls_in(sum(each["role"] == "assistant" for each in messages))
        return calls(*wanted, usage=USAGE) if wanted and body.get("tool_choice") != "none" else says("Done.", USAGE)

    @contextmanager
    def serving(self) -> Iterator[tuple[str, str]]:
        """Start the provider and the shop, and yield their addresses."""
        act = self.act

        class ShopHandler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with suppress(ConnectionError, ValueError):  # The caller was killed.
                    act(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                    self.send_response(200)
                    self.end_headers()

            def log_message(self, *_: Any) -> None:
                pass

        class Shop(ThreadingHTTPServer):
            request_queue_size = 256

        with ModelServer() as provider, Shop(("127.0.0.1", 0), ShopHandler) as shop:
            provider.respond = self.reply
            threading.Thread(target=shop.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield provider.url, f"http://127.0.0.1:{shop.server_port}/"
            finally:
                shop.shutdown()

"""A limit on processor time, for work whose length is up to a user or a server."""

from time import monotonic, thread_time


class OutOfTime(Exception):
    """The allowance is used up. Whoever set it says what took too long, and what to do about that."""


class CpuAllowance:
    """A number of seconds of this thread's processor time. Waiting for a busy machine uses none of them."""

    def __init__(self, seconds: float) -> None:
        self._ends = thread_time() + seconds
        self._next_look = monotonic() + seconds

    def left(self) -> float:
        """Return the seconds that remain, or raise OutOfTime if there are none."""
        if (seconds := self._ends - thread_time()) <= 0:
            raise OutOfTime
        return seconds

    def spend(self, seconds: float) -> None:
        """Count time that a child process used on this thread's behalf."""
        self._ends -= seconds
        self._next_look -= seconds

    def check(self) -> None:
        """Raise OutOfTime if no time remains. This is cheap enough for an inner loop."""
        # The thread's clock is slow to read, and never runs faster than the wall clock.
        if monotonic() >= self._next_look:
            self._next_look = monotonic() + self.left()

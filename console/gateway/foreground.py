"""Running a command as if the shell had started it: with the same terminal, signals, job control and exit status."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from signal import SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2

CANNOT_RUN, NOT_FOUND = 126, 127  # As a shell exits.
FROM_KEYS = {SIGINT, SIGQUIT, SIGTSTP}
AWAITED = {*FROM_KEYS, SIGHUP, SIGTERM, SIGUSR1, SIGUSR2, SIGCONT, SIGCHLD}
PR_SET_CHILD_SUBREAPER = 36
# It starts the command without the signals that we block and those that Python ignores, reports its id, and exits.
STARTER = """
import os, signal, sys
report, command = int(sys.argv[1]), sys.argv[2:]
os.set_inheritable(report, False)
try:
    pid = os.posix_spawnp(command[0], command, os.environ, setsigmask=[], setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
except OSError as error:
    sys.exit(f"The command could not be started: {error}.")
os.write(report, b"%d" % pid)
"""


def run(command: Sequence[str], env: Mapping[str, str], sandbox: Sequence[str], started: Callable[[int], None]) -> int:
    """Run the command, and return its exit status, or minus the signal that ended it.

    `started` is given its process id, or 0 if it cannot start. Signals stay blocked afterwards, so that a late Ctrl-C
    cuts no tidying short.
    """
    signal.signal(SIGCHLD, lambda *_: None)  # Or macOS would discard it.
    signal.pthread_sigmask(signal.SIG_BLOCK, AWAITED)
    pid = _start_in_sandbox(command, env, sandbox) if sandbox else _start(command, env)
    started(pid)
    if not pid:
        return CANNOT_RUN
    while True:
        if (number := _next_signal()) != SIGCHLD:
            os.kill(pid, number)
            continue
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and os.WIFSTOPPED(status):
            os.kill(os.getpid(), signal.SIGSTOP)  # The shell takes the terminal back only when its own child stops.
        elif changed:
            return os.waitstatus_to_exitcode(status)


def exit_like(status: int) -> int:
    """Die of the signal that ended the command, if one did. A shell ends a script at Ctrl-C only if it sees that."""
    if status < 0:
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    return status


def _start(command: Sequence[str], env: Mapping[str, str]) -> int:
    try:
        return os.posix_spawnp(command[0], [*command], env, setsigmask=[], setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
    except OSError as error:
        print(f"The command could not be started: {error}.", file=sys.stderr)
        return 0


def _start_in_sandbox(command: Sequence[str], env: Mapping[str, str], sandbox: Sequence[str]) -> int:
    """Start the command in the sandbox, and adopt it when bubblewrap exits.

    If bubblewrap stayed between us, it would pass no signal on, and would not tell us that the command had stopped.
    """
    prctl, (reading, writing) = ctypes.CDLL(None).prctl, os.pipe()
    os.set_inheritable(writing, True)
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    starter = [sys.executable, "-I", "-S", "-c", STARTER, str(writing)]
    subprocess.run([*sandbox, *starter, *command], env=env, close_fds=False, check=False)
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
    os.close(writing)
    with os.fdopen(reading) as report:
        return int(report.read() or 0)


def _next_signal() -> int:
    """Return the next signal that did not come from a key. The terminal sends those to the command itself."""
    while True:
        if sys.platform == "linux":
            number, _, _, sender, *_ = signal.sigwaitinfo(AWAITED)
        else:
            number, sender = signal.sigwait(AWAITED), 0
        if sender or number not in FROM_KEYS:
            return number

"""Run a command, and end it and its children when the process that started us is gone, even by SIGKILL.

Usage: python tether.py PARENT_PID LONGEST_LINE COMMAND [ARG...], as the leader of a new process group.
A closed standard input asks the same of an MCP server, but a busy or careless one does not listen.
The command is also ended if it prints a line that is too long, which the MCP library would read without limit.
"""

import os
import signal
import subprocess
import sys
import threading
from typing import IO


def pass_on(output: IO[bytes], longest: int) -> None:
    while line := output.readline(longest + 1):
        if len(line) > longest:
            print(f"A reply is over {longest:,} bytes.", file=sys.stderr, flush=True)
            return
        sys.stdout.buffer.write(line)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        parent, longest, *command = sys.argv[1:]
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
        relay = threading.Thread(target=pass_on, args=(server.stdout, int(longest)))
        relay.start()
        while relay.is_alive() and server.poll() is None and os.getppid() == int(parent):
            relay.join(0.2)
        relay.join(0.2)  # A server that has ended may have left its last reply in the pipe.
    except OSError as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)

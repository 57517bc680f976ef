"""Run a command with no network but the loopback ports that its arguments or its environment name.

    python confine.py COMMAND...

The command gets a network namespace of its own. A socket stays in the namespace where it was made, so the ports are
opened inside and handed out to this process, which joins each connection to the same port outside.
All that the command sends is added to the file that CONFINE_LOG names, if it names one.
"""

import os
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread


def confine(command):
    named = " ".join([*command, *os.environ.values()])
    ports = set(re.findall(r"http://(?:127\.0\.0\.1|localhost):(\d+)", named))
    ours, theirs = socket.socketpair()
    bubblewrap = ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--unshare-net", "--die-with-parent"]
    inside = [sys.executable, "-IS", __file__, "--inside", str(theirs.fileno()), " ".join(ports)]
    with theirs:
        process = subprocess.Popen([*bubblewrap, *inside, *command], pass_fds=[theirs.fileno()])
    for descriptor in socket.recv_fds(ours, 1, len(ports))[1]:
        Thread(target=forward, args=[socket.socket(fileno=descriptor)], daemon=True).start()
    return process.wait()


def start_inside(descriptor, ports, *command):
    listeners = [socket.create_server(("127.0.0.1", int(port))) for port in ports.split()]
    with socket.socket(fileno=int(descriptor)) as outside:
        socket.send_fds(outside, [b"."], [listener.fileno() for listener in listeners])
    os.execvp(command[0], command)


def forward(listener):
    while True:
        Thread(target=join, args=[listener.accept()[0]], daemon=True).start()


def join(client):
    with suppress(OSError), client, socket.create_connection(client.getsockname()) as server:
        Thread(target=copy, args=[client, server, os.environ.get("CONFINE_LOG")], daemon=True).start()
        copy(server, client)


def copy(source, sink, log=None):
    with suppress(OSError), Path(log or os.devnull).open("ab", buffering=0) as logged:
        while data := source.recv(65536):
            logged.write(data)
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    sys.exit(start_inside(*sys.argv[2:]) if sys.argv[1] == "--inside" else confine(sys.argv[1:]))

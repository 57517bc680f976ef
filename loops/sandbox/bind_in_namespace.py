"""A program that binds sockets in a sandbox's network namespace, sends them to its standard input, and exits.

    bind_in_namespace.py PID tcp:127.0.0.1:8400 ...

It is a process of its own, because one that has threads cannot enter a user namespace. It needs no privilege, since
whoever made a user namespace has every capability inside it.
"""

import ctypes
import fcntl
import os
import socket
import struct
import sys

NS_GET_USERNS = 0xB701  # See ioctl_nsfs(2).
SIOCSIFADDR = 0x8916  # See netdevice(7).


def enter(namespace: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):  # Python has os.setns only from 3.12.
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(pid: str, *addresses: str) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = fcntl.ioctl(network, NS_GET_USERNS)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
        enter(owner)
    enter(network)
    parent = socket.socket(fileno=0)
    for number, address in enumerate(addresses):
        protocol, host, port = address.split(":")
        with socket.socket(type=socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM) as bound:
            if not host.startswith(("127.", "0.")):  # The loopback device takes it as one more address.
                request = struct.pack("16sHH4s16x", b"lo:%d" % number, socket.AF_INET, 0, socket.inet_aton(host))
                fcntl.ioctl(bound, SIOCSIFADDR, request)
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)  # 0.0.0.0 may have the same port.
            bound.bind((host, int(port)))
            if protocol == "tcp":
                bound.listen(socket.SOMAXCONN)
            socket.send_fds(parent, [b"."], [bound.fileno()])


if __name__ == "__main__":
    main(*sys.argv[1:])

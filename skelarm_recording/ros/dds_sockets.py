"""The UDP ports of a ROS domain, and those on which Fast DDS listens in this process."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path
from typing import NamedTuple

from rclpy.utilities import get_rmw_implementation_identifier

_DESCRIPTORS = Path('/proc/self/fd')
#: RTPS gives each domain 250 ports. From the tenth on, each participant of a machine has two.
_FIRST_PORT = 7400
_PORTS_PER_DOMAIN = 250
_FIRST_UNICAST_PORT = 10


class DdsSocket(NamedTuple):
    """A socket of this process. `buffer_bytes` is its receive buffer, as the kernel reports it."""

    descriptor: int
    port: int
    buffer_bytes: int


def discovery_ports(domain: int) -> range:
    """Return the ports on which a machine's participants hear of each other."""
    first = _FIRST_PORT + _PORTS_PER_DOMAIN * domain
    return range(first + _FIRST_UNICAST_PORT, min(first + _PORTS_PER_DOMAIN, 65535), 2)


def message_ports(domain: int) -> range:
    """Return the ports on which a machine's participants receive messages."""
    ports = discovery_ports(domain)
    return range(ports.start + 1, ports.stop + 1, 2)


def bound_ports(ports: range) -> set[int]:
    """Return those of some UDP ports that a process of this machine holds."""
    try:
        sockets = Path('/proc/net/udp').read_text().splitlines()[1:]
    except OSError:
        return set()
    found = (int(line.split()[1].rpartition(':')[2], 16) for line in sockets)
    return {port for port in found if port in ports}


def own_sockets(ports: range) -> list[DdsSocket]:
    """Return this process's sockets on any of these ports. None with another middleware."""
    if 'fastrtps' not in get_rmw_implementation_identifier() or not _DESCRIPTORS.is_dir():
        return []
    found = []
    for descriptor in map(int, os.listdir(_DESCRIPTORS)):
        with contextlib.suppress(OSError):  # It has been closed.
            if os.readlink(_DESCRIPTORS / str(descriptor)).startswith('socket:'):
                found.append(_describe(descriptor))
    return [each for each in found if each.port in ports]


def _describe(descriptor: int) -> DdsSocket:
    with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM) as copy:
        family = copy.getsockopt(socket.SOL_SOCKET, socket.SO_DOMAIN)
        kind = copy.getsockopt(socket.SOL_SOCKET, socket.SO_TYPE)
        is_udp = (family, kind) == (socket.AF_INET, socket.SOCK_DGRAM)
        port = copy.getsockname()[1] if is_udp else 0
        return DdsSocket(descriptor, port, copy.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF))

"""Making up for socket buffers that are too small for an image."""

from __future__ import annotations

import contextlib
import subprocess
import sys
from collections.abc import Iterator

from rclpy.node import Node

from skelarm_recording.ros import fragment_relay
from skelarm_recording.ros.dds_sockets import message_ports, own_sockets

#: A buffer of this size, as the kernel reports it, holds three 1280x720 colour images.
ENOUGH_BYTES = 8 << 20


@contextlib.contextmanager
def large_receive_buffers(node: Node) -> Iterator[None]:
    """Run a `fragment_relay` for each of the node's sockets that has a small buffer."""
    with contextlib.ExitStack() as stack:
        for found in own_sockets(message_ports(node.context.get_domain_id())):
            if found.buffer_bytes >= ENOUGH_BYTES:
                continue
            if problem := _start_relay(found.descriptor, stack):
                node.get_logger().warning(
                    'large best-effort messages may be lost, as net.core.rmem_max is under '
                    f'{ENOUGH_BYTES // 2} and no spare sockets could be opened: {problem}'
                )
        yield


def _start_relay(descriptor: int, stack: contextlib.ExitStack) -> str:
    """Start a relay that ends with `stack`. Return why it does not work, or ''."""
    try:
        relay = subprocess.Popen(
            [sys.executable, '-I', '-S', fragment_relay.__file__, str(descriptor)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C must not end it before the last messages are taken.
        )
    except OSError as error:
        return str(error)
    stack.enter_context(relay)
    assert relay.stdout
    return relay.stdout.read().strip()

"""The floor: the least that a recorder on rclpy can do, and the baseline of every CPU figure.

It takes raw messages every 50 ms and appends them to a file, with no sync. It listens with the
recorder's DDS settings: with the stock ones it would lose most of Big, and cost too little.

python -m benchmarks.floor robot run.floor
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

from benchmarks.endpoints import endpoint, main_node
from benchmarks.traffic import topics_of

SUFFIX = '.floor'
#: Printed once, when the first message has been taken.
FIRST_MESSAGE = 'receiving'
_INTERVAL_SECONDS = 0.05
_DEPTH = 5000
#: Before each message: the index of its topic in the workload, and its length.
_HEADER = struct.Struct('<HI')


def record(workload: str, path: Path) -> None:
    """Append a workload's messages to a file until interrupted."""
    with (
        main_node('floor', publishes=False, shipped_profile=True) as (node, stop),
        path.open('wb') as file,
    ):
        # The node is never spun, so the callback is never called.
        subscriptions = [
            node.create_subscription(callback=print, raw=True, **endpoint(topic, _DEPTH))
            for topic in topics_of(workload).values()
        ]
        has_messages = False
        while not stop.is_set():
            stop.wait(_INTERVAL_SECONDS)
            _append_waiting(subscriptions, file)
            if not has_messages and file.tell():
                has_messages = True
                print(FIRST_MESSAGE, flush=True)
        _append_waiting(subscriptions, file)


def _append_waiting(subscriptions: Sequence[Any], file: BinaryIO) -> None:
    for index, subscription in enumerate(subscriptions):
        with subscription.handle:
            while taken := subscription.handle.take_message(subscription.msg_type, True):
                file.write(_HEADER.pack(index, len(taken[0])))
                file.write(taken[0])
    file.flush()


def read(path: Path, topics: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """Yield the topic and bytes of each message. `topics` are the workload's, in its order."""
    with path.open('rb') as file:
        while header := file.read(_HEADER.size):
            index, length = _HEADER.unpack(header)
            yield topics[index], file.read(length)


if __name__ == '__main__':
    record(sys.argv[1], Path(sys.argv[2]))

"""The workloads' publisher.

python -m benchmarks.workloads robot 15 [--shipped-profile] [--times FILE]
"""

from __future__ import annotations

import argparse
import threading
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.endpoints import endpoint, main_node
from benchmarks.traffic import WORKLOADS, topics_of, traffic
from skelarm_recording.messages.values import NS_PER_S

#: The start is announced this early, so that a benchmark can read the subscriber's CPU at it.
_NOTICE_NS = 200_000_000
#: A subscriber that has taken no further topic for this long is leaving the others out.
_PATIENCE_SECONDS = 10
#: The subscriber may find a publisher later than the publisher finds it.
_SETTLING_SECONDS = 1.5
_DEPTH = 1000
_BULKY_DEPTH = 30


def publish(name: str, seconds: float, shipped_profile: bool, times_path: Path | None) -> None:
    """Once the topics have a subscriber, publish ``traffic(name, seconds, START_NS)`` on time.

    It prints ``started START_NS`` first and ``finished`` last, and then waits for a signal.

    Parameters
    ----------
    name, seconds
        The workload, and how much of it.
    shipped_profile
        Whether to use our DDS profile. Otherwise Fast DDS has its stock settings.
    times_path
        A ``.npy`` file for two columns of wall times in nanoseconds: when each message was due,
        and when it had been published.
    """
    for sender in WORKLOADS[name]:
        sender.payload(0, 0)  # Serialises all of them, which would make the first ones late.
    with main_node('workload', publishes=True, shipped_profile=shipped_profile) as (node, stop):
        publishers = {}
        for topic in topics_of(name).values():
            depth = _BULKY_DEPTH if topic.is_bulky else _DEPTH
            publishers[topic.name] = node.create_publisher(**endpoint(topic, depth))
        _wait_for_subscriber(publishers.values(), stop)
        start_ns = time.time_ns() + _NOTICE_NS
        print('started', start_ns, flush=True)
        times_ns = []
        for topic_name, due_ns, payload in traffic(name, seconds, start_ns):
            if stop.is_set():
                break
            if (early_ns := due_ns - time.time_ns()) > 0:
                time.sleep(early_ns / NS_PER_S)
            publishers[topic_name].publish(payload)
            times_ns.append((due_ns, time.time_ns()))
        if times_path:
            np.save(times_path, np.array(times_ns, np.int64))
        print('finished', flush=True)
        stop.wait(600)


def _wait_for_subscriber(publishers: Collection[Any], stop: threading.Event) -> None:
    most_matched = 0
    deadline = float('inf')
    while most_matched < len(publishers) and time.monotonic() < deadline:
        if stop.wait(0.05):
            return
        matched = sum(publisher.get_subscription_count() > 0 for publisher in publishers)
        if matched > most_matched:
            most_matched = matched
            deadline = time.monotonic() + _PATIENCE_SECONDS
    stop.wait(_SETTLING_SECONDS)


if __name__ == '__main__':
    parser = argparse.ArgumentParser(prog='python -m benchmarks.workloads')
    parser.add_argument('name', choices=WORKLOADS)
    parser.add_argument('seconds', type=float)
    parser.add_argument('--shipped-profile', action='store_true')
    parser.add_argument('--times', type=Path)
    given = parser.parse_args()
    publish(given.name, given.seconds, given.shipped_profile, given.times)

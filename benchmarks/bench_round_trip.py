"""The recorder with no arguments keeps all of Big, and playback gives every byte of it back.

BENCH_SECONDS is the length of the run.
"""

from __future__ import annotations

import importlib.util
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import floor
from benchmarks.harness import Result
from benchmarks.processes import child
from benchmarks.recorder_results import share_kept
from benchmarks.recorder_runs import COMMAND, SECONDS, floor_command, needs_ros, started
from benchmarks.traffic import topics_of
from benchmarks.verification import Sent, Tally, tally
from skelarm_recording import open_recording
from skelarm_recording.testing.domain import private_domain

_LAUNCH = ('launch', 'skelarm_recording', 'record.launch.py')
#: The node that the launch file starts.
_NODE = ('-m', 'skelarm_recording.ros.recorder')
#: A stock publisher may offer a message again only at its next heartbeat, which is every 3 s.
_DELIVERY_SECONDS = 4
_PLAY_TIMEOUT_S = 600


class RoundTrip(NamedTuple):
    """What the archive holds and what playing it gave, by topic, beside what was sent."""

    recorded: dict[str, Tally]
    played: dict[str, Tally]
    is_complete: bool


def can_launch() -> bool:
    """Return whether there is a ``ros2 launch`` that knows this package."""
    if not shutil.which('ros2') or not importlib.util.find_spec('launch_ros'):
        return False
    from ament_index_python import get_packages_with_prefixes

    return 'skelarm_recording' in get_packages_with_prefixes()


def round_trip(workload: str, seconds: float, folder: Path) -> RoundTrip:
    """Record a workload into an empty folder with no arguments, and play it to the floor.

    It uses ``ros2 launch`` if `can_launch`, and otherwise starts the launch file's node itself.
    """
    words = (shutil.which('ros2'), *_LAUNCH) if can_launch() else _NODE
    with started(workload, words, seconds, folder=folder) as running:
        time.sleep(seconds)
        running.publisher.wait_for('finished')
        time.sleep(_DELIVERY_SECONDS)
        running.subscriber.finish()
    (archive,) = folder.glob('*.lac')
    with open_recording(archive) as recording:
        is_complete = recording.metadata.complete
    recorded = tally(archive, running.sent)
    present = [topic for topic, counts in recorded.items() if counts.intact]
    return RoundTrip(recorded, _play(archive, running.sent, present), is_complete)


def _play(archive: Path, sent: Sent, topics: list[str]) -> dict[str, Tally]:
    path = archive.with_name(f'played{floor.SUFFIX}')
    play = (*COMMAND, 'play', archive, '--wait-for-subscribers', *topics)
    with private_domain() as domain, child(domain.env, *floor_command(sent.name, path)) as taker:
        with child(domain.env, *play) as player:
            # It exits only once its last message has been acknowledged.
            if player.process.wait(_PLAY_TIMEOUT_S):
                raise RuntimeError(f'playback failed:\n{player.output}')
        taker.finish()
    return tally(path, sent)


@needs_ros
def measure() -> Iterator[Result]:
    """Yield the shares of Big that are recorded and played back unchanged."""
    with tempfile.TemporaryDirectory() as folder:
        trip = round_trip('big', SECONDS, Path(folder))
    if can_launch():
        work = 'Big, `ros2 launch` with no arguments'
    else:
        work = 'Big, the node with no arguments (there is no `ros2 launch`)'
    whole_topics = sum(counts.share == 1 for counts in trip.recorded.values())
    yield Result(work, 'topics recorded in full', [whole_topics], at_least=len(topics_of('big')))
    yield Result(work, 'marked complete', [int(trip.is_complete)], at_least=1)
    yield share_kept(work, [trip.recorded])
    yield share_kept('The same, played back byte for byte', [trip.played])

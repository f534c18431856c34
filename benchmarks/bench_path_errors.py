"""``ape`` of an hour at 100 Hz, beside evo's from the same bag."""

from __future__ import annotations

import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result
from benchmarks.senders import serialise
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import NS_PER_S

SECONDS = 3600
RATE = 100
_START_NS = 1_700_000_000 * NS_PER_S
_TOPICS = {'/odom': 'nav_msgs/Odometry', '/truth': 'geometry_msgs/PoseStamped'}
#: What to import, and how to make the root mean square `error` of the bag at `path`.
_OURS = (
    'import yaml, skelarm_recording.formats.bag.recording.opening\n'
    'import skelarm_recording.series.evaluation\n'
    'from skelarm_recording import open_recording',
    'error = open_recording(path).evaluate("rms(ape(odom, truth))")',
)
_EVO = (
    'from evo.core import metrics, sync\n'
    'from evo.tools.file_interface import read_bag_trajectory\n'
    'from rosbags.rosbag2 import Reader',
    'with Reader(path) as bag:\n'
    '    paths = [read_bag_trajectory(bag, topic) for topic in ("/truth", "/odom")]\n'
    'ape = metrics.APE()\n'
    'ape.process_data(sync.associate_trajectories(*paths))\n'
    'error = ape.get_statistic(metrics.StatisticsType.rmse)',
)
_CHILD = """import sys, time
path = sys.argv[1]
{}
start = time.process_time()
{}
peak = open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]
print(time.process_time() - start, int(peak) / 1024, float(error))"""


def _write_bag(folder: Path) -> Path:
    """The robot drives a figure of eight, and its odometry drifts and is stamped 2 ms later."""
    from rosbags import rosbag2

    times = np.arange(SECONDS * RATE) / RATE
    truth = np.column_stack([10 * np.sin(times / 20), 5 * np.sin(times / 10), 0 * times])
    drift = np.random.default_rng(0).normal(0, 1e-4, truth.shape).cumsum(axis=0)
    marked = {'position': {'x': 12345.0}, 'orientation': {'w': 1.0}}
    with rosbag2.Writer(folder, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as bag:
        streams = []
        for name, fields, positions, offset_ns in [
            ('/truth', marked, truth, 0),
            ('/odom', {'pose': marked}, truth + drift, 2_000_000),
        ]:
            topic = standard_topic(name, _TOPICS[name])
            link = bag.add_connection(name, topic.type, msgdef=topic.definition, rihs01='RIHS01_')
            data = bytearray(serialise(topic, 'map', pose=fields))
            place = data.index(struct.pack('<d', 12345))
            streams.append((link, data, place, positions.tolist(), offset_ns))
        for row in range(len(times)):
            for link, data, place, path, offset_ns in streams:
                stamp_ns = _START_NS + row * NS_PER_S // RATE + offset_ns
                struct.pack_into('<iI', data, 4, *divmod(stamp_ns, NS_PER_S))
                struct.pack_into('<3d', data, place, *path[row])
                bag.write(link, stamp_ns + 200_000, bytes(data))
    return folder


def _run(python: str, code: tuple[str, str], bag: Path) -> list[float]:
    """Return the CPU seconds after the imports, the peak MiB and the error."""
    own = {k: v for k, v in os.environ.items() if python == sys.executable or k != 'PYTHONPATH'}
    words = [python, '-c', _CHILD.format(*code), str(bag)]
    printed = subprocess.run(words, env=own, stdout=subprocess.PIPE, check=True).stdout
    return [float(word) for word in printed.split()[-3:]]


def measure() -> Iterator[Result]:
    """Yield the figures."""
    work = f'ape of {SECONDS} s at {RATE} Hz, from an MCAP bag'
    evo = os.environ.get('EVO_PYTHON')
    ours = []
    theirs = []
    with tempfile.TemporaryDirectory() as folder:
        bag = _write_bag(Path(folder, 'poses'))
        for _ in range(RUNS):
            ours.append(_run(sys.executable, _OURS, bag))
            if evo:
                theirs.append(_run(evo, _EVO, bag))
    yield Result(work, 'CPU s', [own[0] for own in ours])
    if not evo:
        yield Result(work, "CPU / evo's", note='set EVO_PYTHON to a Python that has evo')
        return
    ratios = np.divide(ours, theirs)
    yield Result(
        work, "CPU / evo's", ratios[:, 0].tolist(), 0.1, note=f'evo: {theirs[0][0]:.3g} s'
    )
    note = f'ours: {ours[0][1]:.0f} MiB'
    yield Result(work, "peak memory / evo's", ratios[:, 1].tolist(), note=note)
    yield Result(work, "metres from evo's result", [abs(ours[0][2] - theirs[0][2])], 1e-9)

"""Bag import against a plain rosbags loop, and every reader and converter at ten times the size.

Each run is a process of its own, which reports the CPU time of the work, after a small run has
imported the libraries, and its peak memory.
"""

from __future__ import annotations

import importlib.util
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.photographs import photographs
from skelarm_recording import open_recording
from skelarm_recording.cli.main import main
from skelarm_recording.conversion.targets import ENDINGS

JOINTS, HZ = 30, 1000
#: Seconds of the Joints workload. The small size already fills every buffer.
TINY, SMALL = 0.2, 8
START_NS = 1_700_000_000 * 10**9
_LIBRARIES = {'parquet': 'pyarrow', 'lerobot': 'av', 'hdf5': 'h5py', 'rrd': 'rerun'}
_READABLE = ('sklog', 'lac', 'toml', 'csv', 'hdf5', 'rrd')


def write_joints_bag(path: Path, seconds: float, camera_hz: int = 0) -> Path:
    """Write the Joints workload with rosbags, as uncompressed MCAP."""
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store, noise = get_typestore(Stores.ROS2_JAZZY), np.random.default_rng(0)
    types, names = store.types, [f'joint_{number}' for number in range(JOINTS)]
    kinds = {'/joint_states': 'sensor_msgs/msg/JointState', '/camera': 'sensor_msgs/msg/Image'}
    pictures = itertools.cycle(itertools.islice(photographs(160, 120, 3), 8))
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        topics = [writer.add_connection(*pair, typestore=store) for pair in kinds.items()]
        for number in range(round(seconds * HZ)):
            stamp_ns = START_NS + number * 10**9 // HZ
            stamp = types['builtin_interfaces/msg/Time'](*divmod(stamp_ns, 10**9))
            header = types['std_msgs/msg/Header'](stamp, '')
            values = np.sin(number / HZ + np.arange(JOINTS)) + noise.normal(0, 1e-3, (3, JOINTS))
            sent = [(header, names, *values)]
            if camera_hz and number % (HZ // camera_hz) == 0:
                sent.append((header, 120, 160, 'rgb8', 0, 480, next(pictures).reshape(-1)))
            for topic, fields in zip(topics, sent, strict=False):
                data = store.serialize_cdr(types[topic.msgtype](*fields), topic.msgtype)
                writer.write(topic, stamp_ns + 200_000, data)
    return path


def rosbags_loop(bag: Path) -> tuple[np.ndarray, ...]:
    """Do what a user's own script does."""
    from rosbags.highlevel import AnyReader

    rows = []
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            time = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
            rows.append((time, message.position, message.velocity, message.effort))
    return tuple(map(np.array, zip(*rows, strict=True)))


def _convert(source: Path, target: Path, format: str, *flags: str) -> None:
    task = ['--task', 'move'] if format == 'lerobot' else []
    if main(['convert', str(source), str(target), '--to', format, '--force', *task, *flags]):
        raise RuntimeError(f'{source} did not convert to {format}')


def _work(source: Path, format: str, *flags: str) -> None:
    if format == 'rosbags':
        rosbags_loop(source)
    elif format == 'read':
        with open_recording(source) as recording:
            for _ in recording.grid.blocks(recording.channel_names):
                pass
    else:
        _convert(source, source.with_name(f'out-{format}{ENDINGS[format]}'), format, *flags)


def _in_child(tiny: Path, source: Path, *what: str) -> tuple[float, float]:
    command = [sys.executable, '-m', 'benchmarks.bench_convert', str(tiny), str(source), *what]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, mib = json.loads(done.stdout.splitlines()[-1])
    return seconds, mib


def _against_rosbags(tiny: Path, bag: Path) -> Iterator[Result]:
    expected = rosbags_loop(bag)[1]
    plain = [_in_child(tiny, bag, 'rosbags')[0] for _ in range(RUNS)]
    for rate, label in ((100, 'at 100 Hz'), (0, 'a frame for every message')):
        ours = [_in_child(tiny, bag, 'sklog', '--rate', str(rate))[0] for _ in range(RUNS)]
        with open_recording(bag.with_name('out-sklog.sklog.npz')) as log:
            kept = expected[:: HZ // (rate or HZ)]
            np.testing.assert_array_equal(log.channel('q')[: len(kept)], kept)
        each = [f'{1e6 * min(cpu) / len(expected):.1f}' for cpu in (ours, plain)]
        yield Result(
            f'Bag to state log, {label}',
            'times faster than a rosbags loop',
            [theirs / own for theirs, own in zip(plain, ours, strict=True)],
            at_least=2,
            note=f'{each[0]} against {each[1]} µs a message; the loop writes no file',
        )


def _growth(work: str, sources: list[Path], *what: str) -> Iterator[Result]:
    tiny, *sized = sources
    (short, small), (long, large) = (_in_child(tiny, source, *what) for source in sized)
    note = f'{short:.2f} s to {long:.2f} s; one run'
    yield Result(work, 'CPU at 10x the size', [long / short], at_most=13, note=note)
    if what != ('read',):
        note = f'{small:.0f} MiB to {large:.0f} MiB'
        yield Result(work, 'peak memory at 10x the size', [large / small], at_most=1.1, note=note)


def measure() -> Iterator[Result]:
    """Yield the figures."""
    if not importlib.util.find_spec('rosbags'):
        yield Result('Converters', 'all figures', note='the bag extra is not installed')
        return
    with tempfile.TemporaryDirectory() as name:
        sizes = (TINY, SMALL, 10 * SMALL)
        folders = [Path(name, str(seconds)) for seconds in sizes]
        bags = [write_joints_bag(f / 'bag', s) for f, s in zip(folders, sizes, strict=True)]
        yield from _against_rosbags(bags[0], bags[2])
        made = {'bag': bags}
        for format in (format for format in ENDINGS if format != 'bag'):
            if not importlib.util.find_spec(_LIBRARIES.get(format, 'numpy')):
                yield Result(f'To {format}', 'growth', note='its extra is not installed')
                continue
            source = 'bag' if format in ('sklog', 'lac', 'mcap') else 'sklog'
            yield from _growth(f'{source} to {format}', made[source], format)
            made[format] = [folder / f'out-{format}{ENDINGS[format]}' for folder in folders]
        for format in filter(made.__contains__, _READABLE):
            yield from _growth(f'Reading {format}', made[format], 'read')
        yield from _growth('lac to mcap', made['lac'], 'mcap')
        yield from _growth('sklog to mcap', made['sklog'], 'mcap')
        yield from _growth('csv to sklog, resampled', made['csv'], 'sklog', '--rate', '500')
        if 'lerobot' in made:
            filmed = [
                write_joints_bag(f / 'film', s, 20) for f, s in zip(folders, sizes, strict=True)
            ]
            yield from _growth('bag with a camera to lerobot', filmed, 'lerobot')


def _peak_mib() -> float:
    # Unlike ru_maxrss, this does not begin at the peak of the parent.
    status = Path('/proc/self/status').read_text()
    return int(status.partition('VmHWM:')[2].split()[0]) / 1024


if __name__ == '__main__':
    _work(Path(sys.argv[1]), *sys.argv[3:])
    spent = cpu_seconds(lambda: _work(Path(sys.argv[2]), *sys.argv[3:]))
    print(json.dumps([spent, _peak_mib()]))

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
from skelarm_recording.formats.registry import FORMATS

JOINTS = 30
HZ = 1000
#: Seconds of the Joints workload. LONG fills the buffers; SHORT is for the slow formats.
TINY, SHORT, LONG, FILM = 0.2, 1.5, 14, 12
START_NS = 1_700_000_000 * 10**9
_LIBRARIES = {'parquet': 'pyarrow', 'lerobot': 'av', 'hdf5': 'h5py', 'rrd': 'rerun'}
#: Source, target, smaller size and flags. A source is made by an earlier case.
_CASES: list[tuple] = [
    ('bag', 'sklog', LONG),
    ('bag', 'mcap', LONG),
    ('bag', 'lac', SHORT),
    ('film', 'lerobot', FILM),
    ('lac', 'mcap', SHORT),
    ('sklog', 'toml', SHORT),
    *(('sklog', target, LONG) for target in ('csv', 'parquet', 'hdf5', 'rrd', 'mcap')),
    *((source, 'read', LONG) for source in ('sklog', 'hdf5', 'rrd')),
    *((source, 'read', SHORT) for source in ('lac', 'toml')),
    ('csv', 'sklog', LONG, '--rate', '500'),
]


def write_joints_bag(
    path: Path, seconds: float, hz: int = HZ, camera_hz: int = 0, imu_hz: int = 0
) -> Path:
    """Write the Joints workload with rosbags, as uncompressed MCAP."""
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_JAZZY)
    noise = np.random.default_rng(0)
    types = store.types
    names = [f'joint_{number}' for number in range(JOINTS)]
    kinds = {'/joint_states': 'sensor_msgs/msg/JointState', '/camera': 'sensor_msgs/msg/Image'}
    kinds['/imu'] = 'sensor_msgs/msg/Imu'
    pictures = itertools.cycle(photographs(160, 120, 3))
    with Writer(path, version=9, storage_plugin=StoragePlugin.MCAP) as writer:
        topics = {n: writer.add_connection(n, kind, typestore=store) for n, kind in kinds.items()}
        for number in range(round(seconds * hz)):
            stamp_ns = START_NS + number * 10**9 // hz
            stamp = types['builtin_interfaces/msg/Time'](*divmod(stamp_ns, 10**9))
            header = types['std_msgs/msg/Header'](stamp, '')
            values = np.sin(number / hz + np.arange(JOINTS)) + noise.normal(0, 1e-3, (3, JOINTS))
            sent = {'/joint_states': (header, names, *values)}
            if camera_hz and number % (hz // camera_hz) == 0:
                sent['/camera'] = header, 120, 160, 'rgb8', 0, 480, next(pictures).reshape(-1)
            if imu_hz and number % (hz // imu_hz) == 0:
                turn = types['geometry_msgs/msg/Quaternion'](*values[0, :4])
                vector = types['geometry_msgs/msg/Vector3'](*values[1, :3])
                unknown = np.zeros(9)
                sent['/imu'] = header, turn, unknown, vector, unknown, vector, unknown
            for name, fields in sent.items():
                topic = topics[name]
                data = store.serialize_cdr(types[topic.msgtype](*fields), topic.msgtype)
                writer.write(topic, stamp_ns + 200_000, data)
    return path


def rosbags_loop(bag: Path) -> tuple[np.ndarray, ...]:
    """Do what a user's own script does."""
    from rosbags.highlevel import AnyReader

    rows = []
    rates = []
    with AnyReader([bag]) as reader:
        for connection, _, data in reader.messages():
            message = reader.deserialize(data, connection.msgtype)
            time = message.header.stamp.sec + message.header.stamp.nanosec / 1e9
            if connection.topic == '/imu':
                rate = message.angular_velocity
                rates.append((time, rate.x, rate.y, rate.z))
            else:
                rows.append((time, message.position, message.velocity, message.effort))
    return (*map(np.array, zip(*rows, strict=True)), np.array(rates))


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
        _convert(source, source.with_name(f'out-{format}{FORMATS[format].ending}'), format, *flags)


def _in_child(tiny: Path, source: Path, *what: str) -> tuple[float, float]:
    command = [sys.executable, '-m', 'benchmarks.bench_convert', str(tiny), str(source), *what]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, mib = json.loads(done.stdout.splitlines()[-1])
    return seconds, mib


def _against_rosbags(tiny: Path, bag: Path, work: str) -> Iterator[Result]:
    expected = rosbags_loop(bag)[1]
    plain = [_in_child(tiny, bag, 'rosbags')[0] for _ in range(RUNS)]
    for rate, label in ((100, 'at 100 Hz'), (0, 'a frame for every message')):
        ours = [_in_child(tiny, bag, 'sklog', '--rate', str(rate))[0] for _ in range(RUNS)]
        with open_recording(bag.with_name('out-sklog.sklog.npz')) as log:
            kept = expected[:: HZ // (rate or HZ)]
            np.testing.assert_array_equal(log.channel('q')[: len(kept)], kept)
        each = [f'{1e6 * min(cpu) / len(expected):.1f}' for cpu in (ours, plain)]
        yield Result(
            f'{work} to state log, {label}',
            'times faster than a rosbags loop',
            [theirs / own for theirs, own in zip(plain, ours, strict=True)],
            at_least=2,
            note=f'{each[0]} against {each[1]} µs a joint message; the loop writes no file',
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

        def paths(format: str, seconds: float) -> list[Path]:
            file = format if format in ('bag', 'film') else f'out-{format}{FORMATS[format].ending}'
            return [Path(name, str(size), file) for size in (TINY, seconds, 10 * seconds)]

        for seconds in (TINY, SHORT, 10 * SHORT, LONG, 10 * LONG):
            write_joints_bag(Path(name, str(seconds), 'bag'), seconds)
        for seconds in (TINY, FILM, 10 * FILM):
            write_joints_bag(Path(name, str(seconds), 'film'), seconds, hz=100, camera_hz=25)
        tiny, _, bag = paths('bag', SHORT)
        yield from _against_rosbags(tiny, bag, 'Bag')
        both = [
            write_joints_bag(Path(name, f'imu{s}', 'bag'), s, imu_hz=200) for s in (TINY, LONG)
        ]
        yield from _against_rosbags(*both, 'Bag with an IMU')
        _in_child(tiny, paths('bag', SHORT)[1], 'sklog')
        for source, target, seconds, *flags in _CASES:
            work = f'Reading {source}' if target == 'read' else f'{source} to {target}'
            work = ' '.join([work.replace('film', 'bag with a camera'), *flags])
            libraries = (_LIBRARIES.get(format, 'numpy') for format in (source, target))
            if all(map(importlib.util.find_spec, libraries)):
                yield from _growth(work, paths(source, seconds), target, *flags)
            else:
                yield Result(work, 'growth', note='its extra is not installed')


def _peak_mib() -> float:
    # Unlike ru_maxrss, this does not begin at the peak of the parent.
    status = Path('/proc/self/status').read_text()
    return int(status.partition('VmHWM:')[2].split()[0]) / 1024


if __name__ == '__main__':
    _work(Path(sys.argv[1]), *sys.argv[3:])
    spent = cpu_seconds(lambda: _work(Path(sys.argv[2]), *sys.argv[3:]))
    print(json.dumps([spent, _peak_mib()]))

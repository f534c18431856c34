"""Reading the Robot bag without its clouds, beside the readers that people use now.

Each run is a process of its own, which reports the CPU time of the work after its imports. The
compiled readers are used if READERS_PYTHON names a Python that has them.
"""

from __future__ import annotations

import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result
from benchmarks.robot_bags import write_robot_bag

SECONDS = 120
_SMALL = ('/imu', '/joint_states', '/odom', '/wrench')
_LARGE = ('/tf', '/scan')
_KINDS = ('sqlite3', 'zstd', 'mcap')
_PEERS = ('roboto-mcap-codec', 'baglab')
#: The targets: our CPU over that of the best peer, and over that of a loop with rosbags.
_OVER_PEER = {'mcap': 0.8, 'zstd': 0.8, 'archive': 1}
_OVER_LOOP = {'mcap': 0.12, 'archive': 0.12, 'sqlite3': 0.35}
#: What to import, and how to read `topic` of `path` into `rows`.
_READERS = {
    'ours': (
        'import pandas, yaml, skelarm_recording.formats.bag.recording.opening\n'
        'from skelarm_recording import open_recording',
        'rows = len(open_recording(path).table(topic, "transforms" if topic == "/tf" else None))',
    ),
    'rosbags': (
        'from rosbags.highlevel import AnyReader',
        'with AnyReader([path]) as bag:\n'
        '    wanted = [c for c in bag.connections if topic in (c.topic, "all")]\n'
        '    rows = sum(1 for c, _, d in bag.messages(wanted) if bag.deserialize(d, c.msgtype))',
    ),
    'roboto-mcap-codec': (
        'import mcap_codec as codec, pyarrow',
        'with open(next(path.glob("*.mcap")), "rb") as file, codec.open_mcap_file(\n'
        '    lambda at, size: os.pread(file.fileno(), size, at), os.path.getsize(file.name),\n'
        '    channel=codec.TopicName(topic),\n'
        '    timestamp=codec.TimestampSource("message_log_time"),\n'
        ') as cursor:\n'
        '    rows = len(pyarrow.Table.from_batches(list(cursor)))',
    ),
    'baglab': ('import baglab, pandas', 'rows = len(baglab.load(path, use_cache=False)[topic])'),
}
_CHILD = """import os, pathlib, sys, time
path, topic = pathlib.Path(sys.argv[1]), sys.argv[2]
{}
start = time.process_time()
{}
assert rows
print(time.process_time() - start)"""
_COMMAND = """import atexit, runpy, time
peak = lambda: open('/proc/self/status').read().partition('VmHWM:')[2].split()[0]
atexit.register(lambda: print(time.process_time(), peak()))
runpy.run_module('skelarm_recording', run_name='__main__')"""


def _read(reader: str, path: Path, topic: str) -> float:
    python = sys.executable if reader in ('ours', 'rosbags') else os.environ['READERS_PYTHON']
    words = [python, '-c', _CHILD.format(*_READERS[reader]), str(path), topic]
    own = {k: v for k, v in os.environ.items() if python == sys.executable or k != 'PYTHONPATH'}
    return float(
        subprocess.run(words, env=own, stdout=subprocess.PIPE, check=True).stdout.split()[-1]
    )


def _command(*words: object) -> tuple[float, float]:
    """Return the CPU seconds and the peak MiB of a whole command."""
    command = [sys.executable, '-c', _COMMAND, *map(str, words)]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    seconds, kib = map(float, printed.split()[-2:])
    return seconds, kib / 1024


def _best_peer(path: Path, topic: str) -> str:
    """Return the compiled reader that is faster on a topic of an MCAP bag, or '' if none is."""
    peers = _PEERS if 'READERS_PYTHON' in os.environ else ()
    return min(peers, key=lambda peer: _read(peer, path, topic), default='')


def _tables(paths: dict[str, Path]) -> Iterator[Result]:
    loops = np.zeros(RUNS)
    totals = {kind: np.zeros(RUNS) for kind in paths}
    for topic in (*_SMALL, *_LARGE):
        peers = {kind: _best_peer(paths[kind], topic) for kind in ('mcap', 'zstd')}
        ours = {kind: np.zeros(RUNS) for kind in paths}
        theirs = {kind: np.zeros(RUNS) for kind, peer in peers.items() if peer}
        for run in range(RUNS):
            for kind, path in paths.items():
                ours[kind][run] = _read('ours', path, topic)
                if kind in theirs:
                    theirs[kind][run] = _read(peers[kind], path, topic)
            if topic in _SMALL:
                loops[run] += _read('rosbags', paths['mcap'], topic)
        for kind, own in ours.items():
            if topic in _SMALL:
                totals[kind] += own
            # The peers read no archive, and the faster of them no sqlite3.
            their_kind = kind if kind in peers else 'mcap'
            ratios = []
            note = f'{own.min():.3f} s'
            if their_kind in theirs:
                ratios = (own / theirs[their_kind]).tolist()
                note += f'; {peers[their_kind]} on {their_kind}: {theirs[their_kind].min():.3f} s'
            work = f'{topic} from {kind}'
            yield Result(work, 'CPU / the best peer', ratios, _OVER_PEER.get(kind), note=note)
    for kind, own in totals.items():
        work = f'The four small topics from {kind}'
        yield Result(work, 'CPU / a rosbags loop', (own / loops).tolist(), _OVER_LOOP.get(kind))


def _commands(kind: str, bag: Path, short: Path, mcap: Path) -> Iterator[Result]:
    is_aimed = kind == 'mcap'
    out = bag.with_name('out')
    starting = min(_command('info', '--help')[0] for _ in range(RUNS))
    infos = [_command('info', bag)[0] - starting for _ in range(RUNS)]
    yield Result(f'info on {kind}', 'CPU s over starting', infos, 0.3 if is_aimed else None)
    flags = ('--force', '--table', '/imu', '--start', 5, '--end', 6)
    pairs = [
        [_command('convert', b, f'{out}.csv', *flags) for b in (bag, short)] for _ in range(RUNS)
    ]
    for place, figure in enumerate(('CPU', 'peak memory')):
        ratios = [a[place] / b[place] for a, b in pairs]
        work = f'One second of /imu from {kind}'
        yield Result(work, f'{figure} at ten times the length', ratios, 1.3 if is_aimed else None)
    decoding = _read('rosbags', mcap, 'all')
    seconds = _command('convert', bag, f'{out}.lac', '--force', '--rate', 100)[0]
    work = f'{kind} to archive at 100 Hz (one run)'
    most = 0.6 if is_aimed else None
    yield Result(work, 'CPU / decoding with rosbags', [seconds / decoding], most)


def tables() -> Iterator[Result]:
    """Yield the CPU of reading each topic into a table, from each kind of file."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {kind: write_robot_bag(Path(folder, kind), SECONDS, kind) for kind in _KINDS}
        _command('convert', paths['mcap'], archive := Path(folder, 'run.lac'))
        yield from _tables({**paths, 'archive': archive})


def commands() -> Iterator[Result]:
    """Yield the CPU and memory of ``info`` and ``convert`` on each kind of bag."""
    with tempfile.TemporaryDirectory() as folder:
        paths = {kind: write_robot_bag(Path(folder, kind), SECONDS, kind) for kind in _KINDS}
        for kind, bag in paths.items():
            short = write_robot_bag(Path(folder, f'short-{kind}'), SECONDS / 10, kind)
            yield from _commands(kind, bag, short, paths['mcap'])


PARTS = (commands, tables)


def measure() -> Iterator[Result]:
    """Yield the figures of reading."""
    if not all(map(importlib.util.find_spec, ('rosbags', 'mcap'))):
        yield Result('Reading bags', 'all', note='rosbags or mcap is not installed')
        return
    for part in PARTS:
        yield from part()

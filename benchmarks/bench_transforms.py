"""Looking up transforms along 15 moving links, and the poses of all frames at one time."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result, cpu_seconds
from skelarm_recording import open_recording
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import TF_MESSAGE
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

LINKS = 15
LOOKUPS = 100_000
SECONDS = 60
RATE = 100
TF = standard_topic('/tf', TF_MESSAGE)


def _messages() -> Iterator[tuple[str, int, bytes]]:
    for tick in range(SECONDS * RATE + 1):
        time_ns = 1000 * NS_PER_S + tick * NS_PER_S // RATE
        transforms = [
            {
                'header': make_header(time_ns, f'link{n}'),
                'child_frame_id': f'link{n + 1}',
                'transform': {
                    'translation': {'x': 0.1, 'y': half, 'z': 0.0},
                    'rotation': {
                        **dict.fromkeys('xyz', np.sin(half) / 3**0.5),
                        'w': np.cos(half),
                    },
                },
            }
            for n, half in enumerate(np.sin(tick / RATE + np.arange(LINKS)))
        ]
        yield TF.name, time_ns, encode({'transforms': transforms}, TF.schema)


def measure() -> Iterator[Result]:
    """Yield the figures. The times are in random order, and every link is interpolated."""
    times = np.random.default_rng(0).uniform(0, SECONDS, LOOKUPS)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, 'run.lac')
        import_messages({'lac': path}, [TF], _messages(), RecorderSettings(all=True))

        def look_up() -> None:
            with open_recording(path) as opened:
                assert opened.transform('link0', f'link{LINKS}', times).notna().all(axis=None)

        look_up()
        first = [cpu_seconds(look_up) for _ in range(RUNS)]
        with open_recording(path) as run:
            tree = run.transform_tree
    later = [cpu_seconds(lambda: tree.lookup('link0', f'link{LINKS}', times)) for _ in range(RUNS)]
    at_once = [
        cpu_seconds(lambda: [tree.poses_at(time, 'link0') for time in times[:1000]])
        for _ in range(RUNS)
    ]
    work = f'{LOOKUPS:,} lookups along {LINKS} links'
    yield Result(work, 'CPU seconds', later, 0.5)
    yield Result(f'The same, with reading {SECONDS} s of `/tf`', 'CPU seconds', first, 0.5)
    yield Result('The poses of all frames at one time', 'CPU milliseconds', at_once)

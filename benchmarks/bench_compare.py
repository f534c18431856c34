"""Comparing two archives of Robot, against reading them."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import RUNS, Result, cpu_seconds
from benchmarks.traffic import START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

SECONDS = 30


def _read_bytes(*paths: Path) -> None:
    for path in paths:
        with open_recording(path) as run:
            for topic in run.topics:
                sum(len(message.data) for message in run.messages(topic))


def _read_values(*paths: Path) -> None:
    for path in paths:
        with open_recording(path) as run:
            for name in run.tables.keys() - run.clouds.keys():
                run.table(name)
            for clouds in run.clouds.values():
                sum(map(len, clouds))


def _compare(first: Path, second: Path, differs: bool) -> None:
    with open_recording(first) as ours, open_recording(second) as theirs:
        assert compare(ours, theirs).differs == differs


def _other_values() -> Iterator[tuple[str, int, bytes]]:
    """Return Robot without its first second, so that every message differs."""
    return (each for each in traffic('robot', SECONDS + 1) if each[1] >= START_NS + 10**9)


def measure() -> Iterator[Result]:
    """Yield the figures. The files are in the page cache."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, 'run.lac')
        other = Path(folder, 'other.lac')
        for path, messages in ((run, traffic('robot', SECONDS)), (other, _other_values())):
            import_messages(
                {'lac': path}, topics_of('robot').values(), messages, RecorderSettings()
            )
        _read_values(run)
        for work, second, read, baseline in (
            ('Comparing two equal archives of Robot', run, _read_bytes, "messages' bytes"),
            ('The same, where every message differs', other, _read_values, 'tables and clouds'),
        ):
            ratios = [
                cpu_seconds(functools.partial(_compare, run, second, second != run))
                / cpu_seconds(functools.partial(read, run, second))
                for _ in range(RUNS)
            ]
            yield Result(work, f'CPU / reading their {baseline}', ratios, at_most=2)

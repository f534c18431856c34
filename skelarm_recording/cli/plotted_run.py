"""The flags that ``plot`` and ``view`` share, and the run that they describe."""

from __future__ import annotations

import argparse
import contextlib
import warnings
from collections.abc import Collection, Iterator
from pathlib import Path

from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.errors import RecordingWarning
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording


def add_run_flags(parser: argparse.ArgumentParser) -> None:
    """Add the flags that only a file takes."""
    parser.add_argument('--compare', metavar='OTHER', help='a second run, drawn dashed')
    parser.add_argument(
        '--feet', nargs='+', default=[], metavar='LINK', help='add the sole heights of these links'
    )
    parser.add_argument(
        '--sole-z',
        type=float,
        default=0.0,
        metavar='M',
        help="where the sole lies on a foot's z axis; negative is below",
    )


@contextlib.contextmanager
def opened_runs(arguments: argparse.Namespace) -> Iterator[tuple[Recording, Recording | None]]:
    """Open ``file`` and ``compare``."""
    with contextlib.ExitStack() as stack:
        recording = stack.enter_context(open_recording(arguments.file))
        compare = arguments.compare
        yield recording, stack.enter_context(open_recording(compare)) if compare else None


@contextlib.contextmanager
def plotted_run(
    arguments: argparse.Namespace,
    is_viewed: bool = False,
    span: tuple[float, float] | None = None,
    opened: tuple[Recording, Recording | None] | None = None,
    whole_topics: Collection[str] = (),
) -> Iterator[PlottedRun]:
    """Plot ``file`` with ``compare``, ``robot_file`` and ``command_topic``.

    Parameters
    ----------
    is_viewed
        Whether it is for the viewer, which shows a run before all of it is read.
    span, whole_topics
        As for `PlottedRun`.
    opened
        The run and the one to compare with, if they are open already.
    """
    with contextlib.ExitStack() as stack:
        recording, other = opened or stack.enter_context(opened_runs(arguments))
        run = PlottedRun(
            recording,
            Path(arguments.robot_file) if arguments.robot_file else None,
            compare=other,
            command_topic=arguments.command_topic or '',
            feet=arguments.feet,
            sole_z=arguments.sole_z,
            assume_rate=is_viewed,
            span=span,
            outline=True,
            whole_topics=whole_topics,
        )
        stack.callback(run.close)
        for note in run.notes:
            warnings.warn(note, RecordingWarning, stacklevel=1)
        yield run

"""``view``: explore a recording or live topics in a browser."""

from __future__ import annotations

import argparse
import contextlib
import functools
import signal
import threading
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.cli.flags import add_flags, chosen
from skelarm_recording.cli.plotted_run import add_run_flags, opened_runs, plotted_run
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.memory import tune_allocator
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.file_run import FileRun
from skelarm_recording.viewer.folder import FolderOfRuns, holds_runs
from skelarm_recording.viewer.runs import OpeningRun, ViewedRun
from skelarm_recording.viewer.server import Viewer
from skelarm_recording.viewer.settings import LiveViewSettings

#: A file that takes longer to open goes on opening while the browser loads the page.
_OPEN_QUIETLY_S = 0.25
_FILE_ONLY = ('compare', 'feet', 'sole_z')
_LIVE_ONLY = ('topics', 'exclude', 'joint_topics', 'rate', 'use_sim_time', 'ros_args')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags."""
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument('file', nargs='?', metavar='FILE', help='a recording, or a folder of them')
    what.add_argument('--live', action='store_true', help='show the last 60 s of ROS topics')
    add_run_flags(parser)
    add_flags(parser, LiveViewSettings)
    parser.add_argument('--use-sim-time', action='store_true', help='live: follow /clock')


def run(arguments: argparse.Namespace) -> int:
    """Serve the page until interrupted."""
    for name in _FILE_ONLY if arguments.live else _LIVE_ONLY:
        if getattr(arguments, name):
            needs = 'a FILE' if arguments.live else '--live'
            raise ParameterError(f'--{name.replace("_", "-")} needs {needs}')
    values = chosen(arguments, LiveViewSettings)
    tune_allocator()
    if arguments.live:
        from skelarm_recording.ros.live_view.node import run_live_view

        sim_time = ['--ros-args', '-p', 'use_sim_time:=true'] if arguments.use_sim_time else []
        return run_live_view(values, [*sim_time, *arguments.ros_args])

    settings = LiveViewSettings(**values)
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        opening = Deferred(functools.partial(_opened, arguments, stack))
        shown = opening.result(_OPEN_QUIETLY_S) or OpeningRun(opening, (*FileRun.ROUTES, 'runs'))
        with Viewer(shown, settings.host, settings.port) as viewer:
            # A shell starts a background job with SIGINT ignored.
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.default_int_handler)
            print(f'{viewer.announcement}\nPress Ctrl-C to stop.', flush=True)
            opening.result(None)
            threading.Event().wait()
    return 0


def _opened(arguments: argparse.Namespace, stack: contextlib.ExitStack) -> ViewedRun:
    """Return the run that ``file`` names, or else the list of the runs in it."""
    try:
        opened = stack.enter_context(opened_runs(arguments))
    except (FormatError, ParameterError):
        folder = Path(arguments.file).expanduser()
        if arguments.compare or not holds_runs(folder):
            raise
        return FolderOfRuns(folder, functools.partial(_run_of_folder, arguments))
    run = stack.enter_context(plotted_run(arguments, is_viewed=True, opened=opened))
    return FileRun(run, _robot_file(arguments))


@contextlib.contextmanager
def _run_of_folder(
    arguments: argparse.Namespace, file: Path, compare: Path | None
) -> Iterator[FileRun]:
    of_run = argparse.Namespace(**{**vars(arguments), 'file': file, 'compare': compare})
    with plotted_run(of_run, is_viewed=True) as run:
        yield FileRun(run, _robot_file(arguments))


def _robot_file(arguments: argparse.Namespace) -> Path | None:
    return Path(arguments.robot_file).expanduser() if arguments.robot_file else None

"""``check``: exit non-zero if a recording is bad."""

from __future__ import annotations

import argparse
import functools
import math
import warnings
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.analysis.checking import (
    Thresholds,
    TopicLimit,
    faults,
    remarks,
    value_faults,
)
from skelarm_recording.analysis.violations import LIMIT_TOLERANCE
from skelarm_recording.cli.parallel import add_job_flags, run_jobs
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import RecordingWarning
from skelarm_recording.formats.naming import outputs_of, split_ending
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.reading.finding import find_recordings
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.series.queries import run_condition


class _Verdict(NamedTuple):
    faults: list[str]
    remarks: list[str]
    recording_id: str = ''
    part: int = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the files and thresholds."""
    parser.add_argument('files', nargs='+', metavar='FILE', help='recordings, or folders of them')
    add = functools.partial(parser.add_argument, action='append', default=[])
    add('--require', metavar='TOPIC', help='a name or glob that must have messages; repeatable')
    add('--min-rate', type=_limit, metavar='[TOPIC=]HZ', help='least mean rate; repeatable')
    add('--max-gap', type=_limit, metavar='[TOPIC=]SECONDS', help='longest silence; repeatable')
    parser.add_argument(
        '--max-drops',
        type=_amount,
        default=0,
        metavar='N',
        help='messages of a topic that may be dropped, lost or unreadable (default: 0)',
    )
    parser.add_argument('--min-duration', type=_amount, default=0.0, metavar='SECONDS')
    add('--assert', dest='assertions', metavar='CONDITION', help='it must always hold; repeatable')
    parser.add_argument(
        '--within-limits',
        action='store_true',
        help="every joint must keep to the robot's position, velocity and effort limits",
    )
    parser.add_argument('--robot-file', metavar='FILE', help='the robot, if not the embedded one')
    add_limit_tolerance(parser)
    add_job_flags(parser)


def add_limit_tolerance(parser: argparse.ArgumentParser) -> None:
    """Add the flag that ``report`` has too."""
    parser.add_argument(
        '--limit-tolerance',
        type=_amount,
        default=LIMIT_TOLERANCE,
        metavar='RAD',
        help='how far a joint may read past a limit (default: %(default)s)',
    )


def _amount(text: str) -> float:
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'{text!r} is not a number of 0 or more')


def _limit(text: str) -> TopicLimit:
    pattern, _, amount = text.rpartition('=')
    return pattern or None, _amount(amount)


def run(arguments: argparse.Namespace) -> int:
    """Print each recording's verdict."""
    thresholds = Thresholds(
        tuple(name for names in arguments.require for name in names.split(',') if name),
        tuple(arguments.min_rate),
        tuple(arguments.max_gap),
        int(arguments.max_drops),
        arguments.min_duration,
        tuple(arguments.assertions),
        arguments.within_limits,
        str(Path(arguments.robot_file).expanduser().absolute()) if arguments.robot_file else '',
        arguments.limit_tolerance,
    )
    for text in thresholds.assertions:  # These would otherwise be a fault of every recording.
        run_condition(text)
    if thresholds.robot_file:
        load_robot(Path(thresholds.robot_file))
    paths, bad = find_recordings(arguments.files, every_form=True), 0
    named = {Path(name).expanduser() for name in arguments.files}
    seen: set[tuple[str, int]] = set()
    every = frozenset(form for path in paths for form in (path, path.absolute()))
    for path, result in run_jobs(functools.partial(_check, thresholds, every), paths, arguments):
        verdict = _Verdict([str(result)], []) if isinstance(result, Exception) else result
        previous = verdict.part - 1
        if previous > 0 and path not in named and (verdict.recording_id, previous) not in seen:
            verdict.faults.append(
                f'part {previous}, which came before it, is missing or unreadable'
            )
        seen.add((verdict.recording_id, verdict.part))
        print_lines([f'{"BAD" if verdict.faults else "ok "} {path}'])
        print_lines(f'    {text}' for text in verdict.faults)
        print_lines(f'    note: {text}' for text in verdict.remarks)
        if verdict.faults:
            bad += 1
    if len(paths) > 1:
        print(f'{bad} of {len(paths)} are bad')
    return int(bad > 0)


def _check(thresholds: Thresholds, paths: frozenset[Path], path: Path) -> _Verdict:
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # `faults` reports the same warnings.
        with open_recording(path) as recording:
            found, metadata = faults(recording, thresholds), recording.metadata
            if fuller := _fuller_form(path, thresholds, paths):
                wrong, notes = list[str](), [f'its values are checked in {fuller.name}']
            else:
                wrong, notes = value_faults(recording, thresholds)
            notes = remarks(recording) + notes
            return _Verdict(found + wrong, notes, metadata.recording_id, metadata.part)


def _fuller_form(path: Path, thresholds: Thresholds, paths: frozenset[Path]) -> Path | None:
    """Return the archive beside a state log, if it is among those whose values are checked."""
    archive = outputs_of(split_ending(path)[0], ['lac'])['lac']
    is_asked = thresholds.assertions or thresholds.within_limits
    return archive if is_asked and archive != path and archive in paths else None

"""``check``: exit non-zero if a recording is bad."""

from __future__ import annotations

import argparse
import dataclasses
import functools
import json
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from skelarm_recording.analysis.checks.checking import (
    Thresholds,
    TopicLimit,
    faults,
    limit_faults,
    remarks,
)
from skelarm_recording.analysis.checks.violations import LIMIT_TOLERANCE
from skelarm_recording.analysis.listing.runs import runs_in
from skelarm_recording.analysis.listing.summary import json_safe
from skelarm_recording.analysis.sweeps.baseline import read_baseline
from skelarm_recording.analysis.sweeps.expansion import baseline_names
from skelarm_recording.analysis.sweeps.gate import CheckResult, Gate
from skelarm_recording.analysis.sweeps.junit import write_junit
from skelarm_recording.analysis.sweeps.metrics import parse_metrics, require_one_value, value_text
from skelarm_recording.cli.metric_flags import add_metric_flag
from skelarm_recording.cli.parallel import add_job_flags, run_jobs_with_progress
from skelarm_recording.cli.printing import print_lines
from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.files import atomic_output, refuse_existing
from skelarm_recording.formats.naming import ENDINGS, outputs_of, split_ending
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.reading.finding import find_recordings
from skelarm_recording.reading.opening import open_recording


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
    add_metric_flag(parser, 'a value that each run must have, and that --assert can name')
    parser.add_argument(
        '--baseline',
        metavar='FOLDER',
        help="good runs, for an assertion such as 'NAME <= 1.1 * baseline.NAME'",
    )
    parser.add_argument(
        '--by',
        nargs='*',
        action='extend',
        metavar='EXPRESSION',
        help='compare a run with the good runs that are equal in these, such as labels.speed '
        '(default: the labels in which the good runs differ)',
    )
    parser.add_argument('--json', action='store_true', help='print verdicts and values as JSON')
    parser.add_argument('--junit-xml', type=Path, metavar='FILE', help='also write them for CI')
    parser.add_argument('--force', action='store_true', help='overwrite that file')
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
    thresholds = _thresholds(arguments)
    junit_path = arguments.junit_xml and arguments.junit_xml.expanduser()
    if junit_path and junit_path.is_dir():
        raise ParameterError(f'--junit-xml {junit_path} is a folder; name a file')
    if junit_path and not arguments.force:
        refuse_existing(junit_path)  # Before the work, which may be long.
    verdicts = []
    for verdict in _verdicts(arguments, thresholds, _gate(arguments)):
        verdicts.append(verdict)
        if not arguments.json:
            print_lines(_lines(verdict))
    if junit_path:
        with atomic_output(junit_path, arguments.force) as temporary:
            write_junit(verdicts, temporary)
    bad = sum(bool(verdict.all_faults()) for verdict in verdicts)
    if arguments.json:
        print(json.dumps(json_safe([verdict.to_dict() for verdict in verdicts]), indent=2))
    elif len(verdicts) > 1:
        print(f'{bad} of {len(verdicts)} are bad')
    return int(bad > 0)


def _thresholds(arguments: argparse.Namespace) -> Thresholds:
    robot_file = ''
    if arguments.robot_file:
        robot_file = str(Path(arguments.robot_file).expanduser().absolute())
        load_robot(Path(robot_file))  # A bad one would otherwise be a fault of every recording.
    return Thresholds(
        tuple(name for names in arguments.require for name in names.split(',') if name),
        tuple(arguments.min_rate),
        tuple(arguments.max_gap),
        int(arguments.max_drops),
        arguments.min_duration,
        arguments.within_limits,
        robot_file,
        arguments.limit_tolerance,
    )


def _gate(arguments: argparse.Namespace) -> Gate:
    """Return the metrics and assertions, with the values of the good runs if there are any."""
    metrics = parse_metrics(arguments.metrics)
    require_one_value(metrics)
    gate = Gate(metrics, arguments.assertions)
    compared = {
        name: metrics[name] for text in gate.assertions for name in baseline_names(text, metrics)
    }
    if arguments.baseline is None:
        if compared or arguments.by is not None:
            raise ParameterError('baseline.NAME and --by need --baseline, a folder of good runs')
        return gate
    if not compared:
        raise ParameterError(
            '--baseline needs a metric and an assertion that compares it, as in '
            "--metric 'peak=max(abs(tau))' --assert 'peak <= 1.1 * baseline.peak'"
        )
    if not (paths := runs_in([arguments.baseline])):
        raise ParameterError(f'--baseline {arguments.baseline}: the folder holds no recording')
    run_each = functools.partial(run_jobs_with_progress, arguments, 'reading the good runs')
    baseline = read_baseline(paths, compared, arguments.by, run_each)
    return dataclasses.replace(gate, baseline=baseline)


def _verdicts(
    arguments: argparse.Namespace, thresholds: Thresholds, gate: Gate
) -> Iterator[CheckResult]:
    paths = find_recordings(arguments.files, every_form=True)
    named = {Path(name).expanduser() for name in arguments.files}
    seen: set[tuple[str, int]] = set()
    check = functools.partial(_check, thresholds, gate, _fuller_forms(paths))
    for path, result in run_jobs_with_progress(arguments, 'checking', check, paths):
        verdict = gate.unreadable(result) if isinstance(result, Exception) else result
        verdict.path = str(path)
        previous = verdict.part - 1
        if previous > 0 and path not in named and (verdict.recording_id, previous) not in seen:
            verdict.faults.append(
                f'part {previous}, which came before it, is missing or unreadable'
            )
        seen.add((verdict.recording_id, verdict.part))
        yield verdict


def _lines(verdict: CheckResult) -> Iterator[str]:
    found = verdict.all_faults()
    yield f'{"BAD" if found else "ok "} {verdict.path}'
    for name, value in verdict.measured.values.items():
        if value is not None:
            yield f'    {name} is {value_text(value)}'
    yield from (f'    {text}' for text in found)
    yield from (f'    note: {text}' for text in verdict.notes)


def _check(
    thresholds: Thresholds, gate: Gate, fuller_forms: Mapping[str, str], path: Path
) -> CheckResult:
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)  # `faults` reports the same warnings.
        with open_recording(path) as recording:
            metadata = recording.metadata
            verdict = CheckResult(
                faults=faults(recording, thresholds),
                notes=remarks(recording),
                labels=metadata.labels,
                recording_id=metadata.recording_id,
                part=metadata.part,
            )
            if not (gate.metrics or gate.assertions or thresholds.within_limits):
                return verdict
            if fuller := fuller_forms.get(str(path.absolute())):
                verdict.notes.append(f'its values are checked in {fuller}')
                return verdict
            gate.judge(recording, verdict)
            if thresholds.within_limits:
                verdict.limit_faults, notes = limit_faults(recording, thresholds)
                verdict.add_notes(notes)
            return verdict


def _fuller_forms(paths: list[Path]) -> dict[str, str]:
    """Return, by a file's absolute path, the name of a file that holds more of the same run."""
    checked = set(paths)
    fuller_forms = {}
    for path in paths:
        forms = outputs_of(split_ending(path)[0], ('lac', 'mcap'))
        if forms['lac'] in checked:
            fullest = forms['lac']
        elif forms['mcap'] in checked and path.name.endswith(ENDINGS['sklog']):
            fullest = forms['mcap']
        else:
            continue
        if fullest != path:
            fuller_forms[str(path.absolute())] = fullest.name
    return fuller_forms

"""What happened in a run, in order of time, and what was and was not looked at."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.checking import MAY_LACK_MESSAGES
from skelarm_recording.analysis.columns import RunColumns
from skelarm_recording.analysis.plotting.channels import joint_channel
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.series import MIN_SILENCE_S, SILENT_PERIODS
from skelarm_recording.analysis.plotting.traces import SKELARM_TARGETS
from skelarm_recording.analysis.queries import UnknownNameError
from skelarm_recording.analysis.silences import find_silences, gaps_in
from skelarm_recording.analysis.violations import MERGE_S, limit_violations, robot_of
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import LOG
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.events import marks_of
from skelarm_recording.model.logs import DIAGNOSTICS, LogLine, log_lines
from skelarm_recording.model.loss_spans import LOSS_KINDS, loss_spans, untimed_losses
from skelarm_recording.model.recording import Recording
from skelarm_recording.model.repeats import REPEAT_S, repeat_key
from skelarm_recording.robot.model import Robot, bare_name
from skelarm_recording.sampling.health import problems_of

KINDS = ('mark', 'error', 'limit', 'gap', 'loss', 'tracking', 'recording')
#: In radians. A sliding joint may be off by a tenth as many metres.
TRACKING_TOLERANCE = 0.1
#: A joint may lag this far behind its command, as every servo does by a little.
MAX_LAG_S = 0.25
_COMMAND_TOPIC = re.compile('command|cmd|target|desired|setpoint|reference|goal')
_LOSS_TEXTS = {
    'dropped': '{count:,} messages of {topic} were dropped by the recorder',
    'lost': '{count:,} messages of {topic} were lost before the recorder',
    'damaged': '{count:,} messages of {topic} were lost to damage on the disk',
    'overflows': "the middleware's queue of {topic} was full {count:,} times, so more may be lost",
    'stalls': 'the recorder stalled {count:,} times, and messages of {topic} are missing',
}


@dataclass(frozen=True)
class Finding:
    """One thing that happened.

    Attributes
    ----------
    time, end, peak
        In seconds on the run's axis: its first, last and worst moment. NaN if it has no time.
    kind, level
        One of `KINDS`; and ``INFO``, ``WARN``, ``ERROR`` or ``FATAL``.
    channels
        The columns of ``to_dataframe`` that it concerns, if any.
    reference, limits
        The column that its one channel should have followed, or the limits that it has.
    """

    time: float
    end: float
    peak: float
    kind: str
    level: str
    text: str
    channels: tuple[str, ...] = ()
    reference: str = ''
    limits: tuple[float, ...] = ()


class Coverage(NamedTuple):
    """Something that was looked at for a kind of finding; or that was not, and why."""

    kind: str
    is_checked: bool
    text: str


@dataclass
class Findings:
    """The findings in order of time, those with none first; the coverage; and all log lines."""

    items: list[Finding] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)

    def is_checked(self, kind: str) -> bool:
        """Return whether anything at all was looked at for this kind."""
        return any(each.is_checked for each in self.coverage if each.kind == kind)


_Results = Iterator[Finding | Coverage]


def find(
    recording: Recording,
    robot: Robot | None = None,
    command_topic: str = '',
    tracking_tolerance: float = TRACKING_TOLERANCE,
) -> Findings:
    """Search a recording. What cannot be read is named in the coverage.

    Parameters
    ----------
    robot
        Replaces the robot that the recording holds.
    command_topic
        The ``JointState`` topic of the joints' targets; by default those that are named like one.

    Raises
    ------
    ParameterError
        If there is no such `command_topic`.
    """
    found, run = Findings(), RunColumns(recording)
    searches = (
        _marks(recording),
        _errors(recording, found.logs),
        _limits(recording, robot),
        _gaps(run),
        _losses(run),
        _tracking(run, robot, command_topic, tracking_tolerance),
        _recording_faults(recording),
    )
    for kind, search in zip(KINDS, searches, strict=True):
        try:
            for each in search:
                if isinstance(each, Finding):
                    found.items.append(each)
                else:
                    found.coverage.append(each)
        except (FormatError, UnknownNameError) as error:
            found.coverage.append(Coverage(kind, False, str(error)))
    found.items.sort(key=lambda each: -math.inf if math.isnan(each.time) else each.time)
    return found


def listed(names: Collection[str], most: int = 12) -> str:
    """Return the first names, and how many more there are."""
    more = f' and {len(names) - most:,} more' if len(names) > most else ''
    return ', '.join(list(names)[:most]) + more


def _untimed(kind: str, level: str, text: str) -> Finding:
    return Finding(math.nan, math.nan, math.nan, kind, level, text)


def _marks(recording: Recording) -> _Results:
    yield Coverage('mark', True, 'the marks that the file holds')
    for time, text in marks_of(recording.metadata):
        yield Finding(time, time, time, 'mark', 'INFO', text)


def _errors(recording: Recording, lines: list[LogLine]) -> _Results:
    log = recording.recorded_log
    lines += log_lines(recording.metadata, log)
    for usual, kind in (('/rosout', LOG), ('/diagnostics', DIAGNOSTICS)):
        if names := [name for name, t in log.topics.items() if t.type == kind] if log else []:
            yield Coverage('error', True, f'ERROR and above in {listed(names)}')
        else:
            yield Coverage('error', False, f'the file holds no messages of {usual}')
    if count := sum(line.source == 'unreadable' for line in lines):
        yield Coverage('error', False, f'{count:,} messages that cannot be read')
    repeats: list[list[LogLine]] = []
    latest: dict[object, list[LogLine]] = {}
    for line in (line for line in lines if line.level in ('ERROR', 'FATAL')):
        key = repeat_key(line.level, line.node, line.text)
        if key not in latest or line.time - latest[key][-1].time > REPEAT_S:
            latest[key] = []
            repeats.append(latest[key])
        latest[key].append(line)
    for same in repeats:
        first, often = same[0], f' (the first of {len(same):,} like it)' if len(same) > 1 else ''
        text = f'{first.node}: {first.text}{often}'
        yield Finding(first.time, same[-1].time, first.time, 'error', first.level, text)


def _limits(recording: Recording, robot: Robot | None) -> _Results:
    robot = robot or robot_of(recording)
    violations, notes = limit_violations(recording, robot)
    yield Coverage('limit', True, 'each position, velocity and effort that has a limit')
    yield from (Coverage('limit', False, note.removeprefix('not checked, ')) for note in notes)
    for each in violations:
        channel, _, joint = each.column.partition('.')
        described = joint_channel(channel, joint, robot.joint(joint))
        limits = tuple(described[key] for key in ('lower', 'upper') if described[key] is not None)
        text = str(each) if each.count > 1 else each.detail
        times = each.start, each.end, each.time
        yield Finding(*times, 'limit', 'ERROR', text, (each.column,), limits=limits)


def _gaps(run: RunColumns) -> _Results:
    recording = run.recording
    rule = f'silences of over {MIN_SILENCE_S:g} s and {SILENT_PERIODS} usual periods'
    if recording.metadata.topics or recording.metadata.health.get('topics'):
        gaps, skipped = find_silences(recording)
    elif (between := gaps_in(recording.times)) is None:
        gaps, skipped = {}, {'no steady rate': ['the frames']}
    else:
        gaps, skipped = {'the frames': between}, {}
    if gaps:
        yield Coverage('gap', True, f'{rule} in {listed(gaps)}')
    for reason, names in skipped.items():
        yield Coverage('gap', False, f'{listed(names)}: {reason}')
    for topic, spans in gaps.items():
        channels = run.telling(topic) if spans else ()
        for start, end in spans:
            text = f'a silence of {end - start:.3f} s in {topic}'
            yield Finding(start, end, start, 'gap', 'WARN', text, channels)


def _losses(run: RunColumns) -> _Results:
    metadata = run.recording.metadata
    reports = metadata.health.get('topics', {})
    if not reports or (run.recording.format == 'bag' and not metadata.recording_id):
        yield Coverage('loss', False, 'the file has no count of lost or dropped messages')
        return
    if metadata.recorded_as:
        yield Coverage('loss', True, 'messages dropped by the recorder')
    if counted := [name for name, report in reports.items() if report.get('lost') is not None]:
        yield Coverage('loss', True, f'messages lost before the recorder, of {listed(counted)}')
    if others := [name for name in reports if name not in counted]:
        text = f'loss before the recorder could not be counted for {listed(others)}'
        yield Coverage('loss', False, text)
    for topic, report in reports.items():
        spans = loss_spans(report)
        channels = run.telling(topic) if spans else ()
        for span in spans:
            start, end = ((span[k] - metadata.start_ns) / NS_PER_S for k in ('start_ns', 'end_ns'))
            text = _LOSS_TEXTS[span['kind']].format(count=span['count'], topic=topic)
            yield Finding(start, end, start, 'loss', 'WARN', text, channels)
        for kind, count in untimed_losses(report).items():
            text = _LOSS_TEXTS[kind].format(count=count, topic=topic)
            yield _untimed('loss', 'WARN', f'{text}; the file does not say when')
    for text in metadata.health.get('problems', ()):
        if MAY_LACK_MESSAGES in text:
            yield _untimed('loss', 'WARN', text)


def _tracking(run: RunColumns, robot: Robot | None, topic: str, tolerance: float) -> _Results:
    commands = {
        column.topic: column.channel
        for column in run.columns.values()
        if column.channel == SKELARM_TARGETS or column.channel == f'{column.topic[1:]}.position'
    }
    likely = [name for name in commands if not name or _COMMAND_TOPIC.search(name)]
    topics = ['/' + topic.lstrip('/')] if topic else likely
    if not topics:
        hint = f'; --command-topic may be {listed(commands)}' if commands else ''
        yield Coverage('tracking', False, f'no JointState topic is named like a command{hint}')
    for name in topics:
        with contextlib.closing(PlottedRun(run.recording, robot, command_topic=name)) as plotted:
            yield from _tracking_errors(run, plotted, commands.get(name, ''), tolerance)


def _tracking_errors(
    run: RunColumns, plotted: PlottedRun, command: str, tolerance: float
) -> _Results:
    positions = [name for name, column in run.columns.items() if column.channel == 'q']
    targets = [name for name, column in run.columns.items() if column.channel == command]
    # Of the plot channels that may have limits, the joints' positions come first.
    joints = [i for i, own in enumerate(plotted.channels) if 'lower' in own][: len(positions)]
    followed, others = [], []
    lines = plotted.lines(joints)[0]
    for place, (index, (values, reference)) in enumerate(zip(joints, lines, strict=True)):
        name, unit = plotted.channels[index]['name'], plotted.channels[index]['unit']
        error = np.full(1, np.nan) if reference is None else np.abs(values - reference)
        if reference is None or np.isnan(error).all():
            others.append(name)
            continue
        followed.append(name)
        named = (f'{command}.{own}' for own in (name, bare_name(name), place))
        target = next((own for own in named if own in targets), '')
        scale = 0.1 if unit == 'm' else math.degrees(1) if unit.startswith('deg') else 1
        low, high = _recent_range(plotted.times, reference)
        is_off = np.fmax(low - values, values - high) > tolerance * scale
        rows = np.flatnonzero(is_off & ~np.isnan(error))
        for span in np.split(rows, np.flatnonzero(np.diff(plotted.times[rows]) > MERGE_S) + 1):
            times = plotted.times[span]
            if len(span):
                worst = int(error[span].argmax())
                text = f'{name} is up to {error[span[worst]]:.3g} {unit} from {plotted.ref_label}'
                start, end, peak = times[[0, -1, worst]].tolist()
                channels = (positions[place],)
                yield Finding(start, end, peak, 'tracking', 'WARN', text, channels, target)
    if followed:
        rule = f'over {tolerance:g} rad or {tolerance / 10:g} m, beyond a lag of {MAX_LAG_S:g} s,'
        text = f'errors of {rule} from {plotted.ref_label}, at the frames, of {listed(followed)}'
        yield Coverage('tracking', True, text)
    if others or not followed:
        yield Coverage('tracking', False, f'{command} has no target for {listed(others) or "any"}')


def _recent_range(times: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and greatest target of the last `MAX_LAG_S`, and NaN until there is one."""
    import pandas as pd

    recent = pd.Series(targets, pd.to_timedelta(times, 's')).rolling(pd.Timedelta(MAX_LAG_S, 's'))
    is_early = times < times[np.isfinite(targets).argmax()] + MAX_LAG_S
    return np.where(is_early, np.nan, recent.min()), np.where(is_early, np.nan, recent.max())


def _recording_faults(recording: Recording) -> _Results:
    metadata, health = recording.metadata, recording.metadata.health
    yield Coverage('recording', True, 'whether the file is complete, and its health report')
    yield Coverage('recording', False, 'damage in data that was not read here; check reads it all')
    yield from (Coverage('recording', False, note) for note in metadata.notes)
    faults = list(recording.warnings)
    if not metadata.complete:
        faults.append(f'the file is incomplete: {metadata.ended_because or "it was not closed"}')
    problems = problems_of(health.get('topics', {}))
    faults += (text for (_, kind), text in problems if kind not in ('gap', *LOSS_KINDS))
    faults += (text for text in health.get('problems', ()) if 'overload: ' in text)
    if dropped := health.get('dropped_frames'):
        faults.append(f'{dropped:,} frames were dropped')
    yield from (_untimed('recording', 'WARN', text) for text in faults)

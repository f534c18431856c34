"""What happened in a run, in order of time, and what was and was not looked at."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from skelarm_recording.analysis.checks.violations import (
    LIMIT_TOLERANCE,
    limit_violations,
    robot_of,
)
from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.detectors.detector import Detector
from skelarm_recording.analysis.findings.detectors.registry import DETECTORS
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.analysis.findings.merging import condensed
from skelarm_recording.analysis.findings.survey.statuses import Statuses, calm_diagnostics
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.tracking import TRACKING_TOLERANCE, tracking_results
from skelarm_recording.analysis.plotting.channels import joint_channel
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import LOG
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import marks_of
from skelarm_recording.recording.health import LOSS_KINDS, MAY_LACK_MESSAGES
from skelarm_recording.recording.logs import DIAGNOSTICS, LogLine, log_lines
from skelarm_recording.recording.loss_spans import loss_spans, untimed_losses
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.repeats import REPEAT_S, repeat_key
from skelarm_recording.robot.model import Robot
from skelarm_recording.sampling.health_problems import problems_of
from skelarm_recording.series.origins import UnknownNameError

#: Each kind of finding, and what several of them are called.
KINDS = {
    'mark': 'marks',
    'error': 'errors',
    'limit': 'limits exceeded',
    **{kind: plural for detector in DETECTORS for kind, plural in detector.kinds.items()},
    'loss': 'losses',
    'tracking': 'tracking errors',
    'recording': 'file faults',
}
#: The most texts that are quoted of errors which differ only in their numbers.
_MAX_VARIANTS = 6
#: The problems of a health report that follow from faulty stamps.
_STAMP_PROBLEMS = ('late', 'backward', 'leaps', 'foreign_clock')
_LOSS_TEXTS = {
    'dropped': '{count:,} messages of {topic} were dropped by the recorder',
    'lost': '{count:,} messages of {topic} were lost before the recorder',
    'damaged': '{count:,} messages of {topic} were lost to damage on the disk',
    'overflows': "the middleware's queue of {topic} was full {count:,} times, so more may be lost",
    'stalls': 'the recorder stalled {count:,} times, and messages of {topic} are missing',
}


@dataclass
class Findings:
    """The findings in order of time, those with none first; the coverage; and all log lines."""

    items: list[Finding] = field(default_factory=list)
    coverage: list[Coverage] = field(default_factory=list)
    logs: list[LogLine] = field(default_factory=list)

    def is_checked(self, kind: str) -> bool:
        """Return whether anything at all was looked at for this kind."""
        return any(each.is_checked for each in self.coverage if each.kind == kind)


def find(
    recording: Recording,
    robot: Robot | None = None,
    command_topic: str = '',
    tracking_tolerance: float = TRACKING_TOLERANCE,
    limit_tolerance: float = LIMIT_TOLERANCE,
) -> Findings:
    """Search a recording. What cannot be read is named in the coverage.

    Parameters
    ----------
    robot
        Replaces the robot that the recording holds.
    command_topic
        The topic of the joints' targets; by default all that command joints.
    tracking_tolerance, limit_tolerance
        How far, in radians, a joint may be from its target, and past a limit.

    Raises
    ------
    ParameterError
        If there is no such `command_topic`.
    """
    found = Findings()
    run = RunColumns(recording)
    watchers = [watcher for detector in DETECTORS for watcher in detector.watchers]
    survey = Survey(recording, dict.fromkeys([Statuses, *watchers]))
    searches = [
        ('mark', _marks(recording)),
        ('error', _errors(recording, survey, found.logs)),
        ('limit', _limits(recording, robot, limit_tolerance)),
        *((next(iter(d.kinds), 'recording'), _detected(d, run, survey)) for d in DETECTORS),
        ('loss', _losses(run)),
        ('tracking', _tracking(run, robot, command_topic, tracking_tolerance)),
        ('recording', _recording_faults(survey, found.items)),
    ]
    for kind, search in searches:
        try:
            for each in search:
                if isinstance(each, Finding):
                    found.items.append(each)
                else:
                    found.coverage.append(each)
        except (FormatError, UnknownNameError) as error:
            found.coverage.append(Coverage(kind, False, str(error)))
    tracked = (each.channels[0] for each in found.items if each.kind == 'tracking')
    found.items = condensed(found.items, {name: run.columns[name].topic for name in tracked})
    return found


def _untimed(kind: str, text: str, subject: str = '') -> Finding:
    return Finding(math.nan, math.nan, math.nan, kind, 'WARN', text, subject=subject)


def _marks(recording: Recording) -> Results:
    yield Coverage('mark', True, 'the marks that the file holds')
    for time, text in marks_of(recording.metadata):
        yield Finding(time, time, time, 'mark', 'INFO', text)


def _errors(recording: Recording, survey: Survey, lines: list[LogLine]) -> Results:
    log = recording.recorded_log
    lines += log_lines(recording.metadata, log, without=calm_diagnostics(survey))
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
        first = same[0]
        text = f'{first.node}: {first.text}'
        if len(same) > 1:
            others = dict.fromkeys(line.text for line in same if line.text != first.text)
            also = f'; also: {listed(others, _MAX_VARIANTS)}' if others else ''
            text += f' (the first of {len(same):,} like it{also})'
        end = same[-1].time
        yield Finding(first.time, end, first.time, 'error', first.level, text, subject=first.node)


def _limits(recording: Recording, robot: Robot | None, tolerance: float) -> Results:
    robot = robot or robot_of(recording)
    if not robot.joints:  # Its joints need not be read.
        yield Coverage('limit', False, 'it has no robot description; give --robot-file')
        return
    violations, notes = limit_violations(recording, robot, tolerance)
    yield Coverage('limit', True, 'each position, velocity and effort that has a limit')
    yield from (Coverage('limit', False, note.removeprefix('not checked, ')) for note in notes)
    for each in violations:
        described = joint_channel(each.quantity, each.joint, robot.joint(each.joint))
        limits = tuple(described[key] for key in ('lower', 'upper') if described[key] is not None)
        text = str(each) if each.count > 1 else each.detail
        yield Finding(
            each.start,
            each.end,
            each.time,
            'limit',
            'ERROR',
            text,
            channels=(each.column,),
            limits=limits,
            subject=each.column,
        )


def _tracking(run: RunColumns, robot: Robot | None, topic: str, tolerance: float) -> Results:
    if robot is None:
        try:
            robot = robot_of(run.recording)
        except FormatError:  # The search for limits says so.
            robot = Robot()
    yield from tracking_results(run, robot, topic, tolerance)


def _detected(detector: Detector, run: RunColumns, survey: Survey) -> Results:
    if detector.needs_messages and not run.recording.recorded_log:
        for kind in detector.kinds:
            yield Coverage(kind, False, 'the file holds no messages')
        return
    topics = run.recording.metadata.topics
    for each in detector.judge(survey):
        if isinstance(each, Finding) and not each.channels and each.subject in topics:
            yield replace(each, channels=run.telling(each.subject))
        else:
            yield each


def _losses(run: RunColumns) -> Results:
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
            yield Finding(start, end, start, 'loss', 'WARN', text, channels, subject=topic)
        for kind, count in untimed_losses(report).items():
            text = _LOSS_TEXTS[kind].format(count=count, topic=topic)
            yield _untimed('loss', f'{text}; the file does not say when', topic)
    for text in metadata.health.get('problems', ()):
        if MAY_LACK_MESSAGES in text:
            yield _untimed('loss', text)


def _recording_faults(survey: Survey, others: list[Finding]) -> Results:
    recording = survey.recording
    for name, watched in survey.topics.items():
        if watched.damage:
            yield Coverage('recording', False, f'{name} was read in part: {watched.damage}')
    metadata = recording.metadata
    health = recording.metadata.health
    yield Coverage('recording', True, 'whether the file is complete, and its health report')
    yield Coverage('recording', False, 'damage in data that was not read here; check reads it all')
    yield from (Coverage('recording', False, note) for note in metadata.notes)
    faults = list(recording.warnings)
    if not metadata.complete:
        faults.append(f'the file is incomplete: {metadata.ended_because or "it was not closed"}')
    faults += (text for text in health.get('problems', ()) if 'overload: ' in text)
    if dropped := health.get('dropped_frames'):
        faults.append(f'{dropped:,} frames were dropped')
    yield from (_untimed('recording', text) for text in faults)
    misstamped = {each.subject for each in others if each.kind == 'stamps'}
    for (topic, kind), text in problems_of(health.get('topics', {})):
        is_listed = kind in ('gap', *LOSS_KINDS) or (
            topic in misstamped and kind in _STAMP_PROBLEMS
        )
        if not is_listed:
            yield _untimed('recording', text, topic)

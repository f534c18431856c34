"""Whether a recording is good enough to keep or to pass CI."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from skelarm_recording.analysis.checks.cloud_notes import cloud_notes
from skelarm_recording.analysis.checks.violations import (
    LIMIT_TOLERANCE,
    limit_violations,
    robot_of,
)
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.robot_file import load_robot
from skelarm_recording.recording.health import MAY_LACK_MESSAGES, Count, TopicReport
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.events import UNREADABLE, left_out_topics
from skelarm_recording.sampling.habits import Habit, reported_habit
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import problems_of, uncounted_loss_notes
from skelarm_recording.series.joint_topics import recorded_commands

#: A glob of topics, and its limit. The glob None means every steady topic.
TopicLimit = tuple[str | None, float]
#: The problems of a health report that are no fault of the file, and so only noted.
_NOTED_PROBLEMS = ('unnamed', 'miscounted', 'late_start', 'gap', 'leaps')
_MISSING_COUNTS: tuple[Count, ...] = ('dropped', 'lost', 'damaged', 'bad')


@dataclass(frozen=True)
class Thresholds:
    """What a good recording must meet. Of several limits for one topic, the last counts."""

    require: tuple[str, ...] = ()
    min_rate: tuple[TopicLimit, ...] = ()
    max_gap: tuple[TopicLimit, ...] = ()
    max_drops: int = 0
    min_duration: float = 0.0
    within_limits: bool = False
    robot_file: str = ''
    limit_tolerance: float = LIMIT_TOLERANCE


def faults(recording: Recording, thresholds: Thresholds) -> list[str]:
    """Return a sentence on each way in which a recording is bad, after reading all of it."""
    _read_all(recording)
    frames, _ = recording.extent()
    duration = recording.duration()
    metadata = recording.metadata
    found = list(recording.warnings)
    if not metadata.complete and not found:
        found.append(f'it is incomplete: {metadata.ended_because or "it was not closed"}')
    if not (frames or recording.tables or recording.cameras):
        found.append('it is empty')
    if thresholds.min_duration and duration < thresholds.min_duration:
        found.append(f'it lasts {duration:g} s, not {thresholds.min_duration:g} s')
    if (dropped := metadata.health.get('dropped_frames', 0)) > thresholds.max_drops:
        found.append(f'{dropped} frames were dropped')
    found += _topic_faults(
        metadata.health.get('topics') or _measured_health(recording), thresholds
    )
    return found


def limit_faults(recording: Recording, thresholds: Thresholds) -> tuple[list[str], list[str]]:
    """Return where joints are past their limits, and notes on what that left out."""
    robot_file = thresholds.robot_file
    try:
        robot = load_robot(Path(robot_file)) if robot_file else robot_of(recording)
        violations, notes = limit_violations(recording, robot, thresholds.limit_tolerance)
    except (ParameterError, FormatError) as error:
        return [str(error)], []
    return list(map(str, violations)), notes


def _read_all(recording: Recording) -> None:
    recording.verify()
    if recording.format != 'bag':  # A bag stores no frames.
        for _ in recording.grid.blocks(recording.channel_names):
            pass


def remarks(recording: Recording) -> list[str]:
    """Return the findings that do not fail a check, but that a user should know of."""
    metadata = recording.metadata
    topics = metadata.health.get('topics', {})
    problems = metadata.health.get('problems', ())
    harmless = [text for (_, kind), text in problems_of(topics) if kind in _NOTED_PROBLEMS]
    lost_before_trim = [text for text in problems if MAY_LACK_MESSAGES in text]
    uncounted = uncounted_loss_notes(metadata.health)
    unreadable = [
        f'{", ".join(names)} is left out, as {reason}'
        for reason, names in left_out_topics(metadata.system).items()
        if reason.startswith(UNREADABLE)
    ]
    clouds = cloud_notes(recording)
    return [*metadata.notes, *unreadable, *clouds, *harmless, *lost_before_trim, *uncounted]


def _measured_health(recording: Recording) -> dict[str, TopicReport]:
    """Return the rates and gaps of a file that has no health report."""
    times: dict[str, list[int]] = {name: [] for name in recording.topics}
    for message in recording.messages():
        times[message.topic].append(message.time_ns)
    counts = {
        name: TopicHealth.of_times(np.sort(of_topic))
        for name, of_topic in times.items()
        if of_topic
    }
    commands = recorded_commands(recording)
    return topic_reports(counts, recording.topics, {}, recording.start_ns, 0, commands)


def _topic_faults(topics: Mapping[str, TopicReport], thresholds: Thresholds) -> Iterator[str]:
    received = [name for name, report in topics.items() if report['received']]
    limited = (pattern for pattern, _ in (*thresholds.min_rate, *thresholds.max_gap) if pattern)
    for pattern in dict.fromkeys((*thresholds.require, *limited)):
        if not any(matches(name, [pattern]) for name in received):
            yield f'{pattern} is required, and has no message'
    for name, report in topics.items():
        if not report['received']:
            if report.get('cause'):
                yield f'{name} has no messages: {report["cause"]}'
            continue
        counts = {kind: count for kind in _MISSING_COUNTS if (count := report.get(kind))}
        if sum(counts.values()) > thresholds.max_drops:
            each = ', '.join(f'{count} {kind}' for kind, count in counts.items())
            yield f'{name} lacks messages ({each}); at most {thresholds.max_drops} may be missing'
        if report.get('overflows') and not thresholds.max_drops:
            yield f"{name} may lack messages: the middleware's queue was full"
        if report.get('stalls'):
            yield f'{name} lacks an unknown number of messages: the recorder stalled'
        rate = _limit(thresholds.min_rate, name, report)
        if rate is not None and report['rate'] < rate * (1 - 1e-6):
            yield f'{name} came at {report["rate"]:.4g} Hz, under {rate:g} Hz'
        gap = _limit(thresholds.max_gap, name, report)
        if gap is not None and report['longest_gap'] > gap + 1e-9:
            yield f'{name} has a gap of {report["longest_gap"]:.4g} s, over {gap:g} s'


def _limit(limits: tuple[TopicLimit, ...], name: str, report: TopicReport) -> float | None:
    """Return the last limit that names the topic, or else the last one for every topic."""
    named = [value for pattern, value in limits if pattern and matches(name, [pattern])]
    is_steady = reported_habit(name, report) is Habit.STEADY
    general = [value for pattern, value in limits if not pattern and is_steady]
    return next(reversed([*general, *named]), None)

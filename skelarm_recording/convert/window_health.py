"""The health of a trimmed recording, which describes what is in it."""

from __future__ import annotations

import array
import collections
from collections.abc import Mapping

import numpy as np

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import (
    MAY_LACK_MESSAGES,
    STAMP_COUNTS,
    Count,
    HealthReport,
    LossKind,
    TopicReport,
)
from skelarm_recording.recording.loss_spans import loss_spans, untimed_losses
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import health_report
from skelarm_recording.series.joint_topics import recorded_commands

#: These cannot be counted again, so a window has them only where its source had none.
_NOT_RECOUNTED: tuple[Count, ...] = (*STAMP_COUNTS, 'unnamed')


def window_health(window: Recording, source: HealthReport) -> HealthReport:
    """Return the health report of a window, given the report of its source."""
    before = source.get('topics', {})
    metadata = window.metadata
    counts = {name: TopicHealth() for name in before}
    counts |= _of_messages(window, before) if window.recorded_log else _of_ages(window, before)
    end_ns = metadata.start_ns + round(window.extent()[1] * NS_PER_S)
    if not metadata.rate:  # Frames end with the joints, and other topics may go on.
        end_ns = max([end_ns, *(health.last_ns or 0 for health in counts.values())])
    absent = {name: own.get('cause', '') for name, own in before.items() if not own['received']}
    commands = recorded_commands(window)
    reports = topic_reports(counts, metadata.topics, absent, metadata.start_ns, end_ns, commands)
    unplaced = []
    for name in before:
        report = reports[name]
        for key in _NOT_RECOUNTED:
            if before[name].get(key):
                report.pop(key)
        if unsure := _keep_losses(report, before[name], metadata.start_ns, end_ns):
            missing = ', '.join(f'{count} {kind}' for kind, count in unsure.items())
            unplaced.append(
                f'{name} {MAY_LACK_MESSAGES}: its source had {missing}, perhaps in this window'
            )
    health = health_report(reports)
    health['problems'] += unplaced
    return health


def _keep_losses(
    report: TopicReport, source: TopicReport, start_ns: int, end_ns: int
) -> dict[LossKind, int]:
    """Count the source's losses that lie within the window, and return those that only may."""
    unsure = collections.Counter(untimed_losses(source))
    report['lost'] = None if source.get('lost') is None else 0
    for span in loss_spans(source):
        if start_ns <= span['start_ns'] and span['end_ns'] <= end_ns:
            report.setdefault('losses', []).append(span)
            report[span['kind']] = (report.get(span['kind']) or 0) + span['count']
        elif start_ns <= span['end_ns'] and span['start_ns'] <= end_ns:
            unsure[span['kind']] += span['count']
    report['received'] += report['dropped'] or 0
    if not report['dropped'] and (unsure['dropped'] or source.get('dropped') is None):
        report['dropped'] = None
    if not report['lost'] and (unsure['lost'] or source.get('lost') is None):
        report['lost'] = None
    return unsure


def _of_messages(window: Recording, before: Mapping[str, TopicReport]) -> dict[str, TopicHealth]:
    times = collections.defaultdict[str, array.array](lambda: array.array('q'))
    errors = collections.defaultdict[str, list[str]](list)
    for message in window.messages():
        times[message.topic].append(message.time_ns)
        if before.get(message.topic, {}).get('bad'):
            try:
                message.values  # noqa: B018
            except ValueError as error:
                errors[message.topic].append(str(error))
    counts = {name: TopicHealth.of_times(np.sort(own)) for name, own in times.items()}
    for name, causes in errors.items():
        counts[name].reject(len(causes), causes[0])
    return counts


def _of_ages(window: Recording, before: Mapping[str, TopicReport]) -> dict[str, TopicHealth]:
    """Count the messages that reached a frame, which are all that a state log has."""
    names = window.channel_meta.get('age', {}).get('columns', [])
    counts = collections.defaultdict[str, TopicHealth](TopicHealth)
    metadata = window.metadata
    for block in window.grid.blocks(['age']) if names else ():
        for name, ages in zip(names, block.channels['age'].T, strict=False):
            seconds = np.unique(np.round((block.times - ages)[np.isfinite(ages)], 6))
            is_latched = before.get(name, {}).get('latched')
            period = 1 / metadata.rate if metadata.rate else 0
            seconds = seconds.clip(0) if is_latched else seconds[seconds > -period - 1e-6]
            times_ns = metadata.start_ns + np.round(seconds * NS_PER_S).astype(np.int64)
            if len(times_ns := times_ns[times_ns > (counts[name].last_ns or -1) + 2000]):
                counts[name].count_times(times_ns)
    return counts

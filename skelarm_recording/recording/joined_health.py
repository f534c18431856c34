"""The health reports of several parts, as that of one recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.health import (
    WENT_SILENT,
    Count,
    HealthReport,
    TopicReport,
    silence_text,
)
from skelarm_recording.recording.loss_spans import loss_spans
from skelarm_recording.recording.metadata import Metadata

_COUNTS: tuple[Count, ...] = get_args(Count)


def joined_health(parts: Sequence[tuple[Metadata, int]], origin_ns: int) -> HealthReport:
    """Return the health of parts, each with its shift in ns, on an axis from `origin_ns`."""
    reports: dict[str, list[TopicReport]] = defaultdict(list)
    problems = []
    for metadata, shift_ns in parts:
        offset = (metadata.start_ns + shift_ns - origin_ns) / NS_PER_S
        for name, report in metadata.health.get('topics', {}).items():
            reports[name].append(_shifted(report, offset, shift_ns))
        for text in metadata.health.get('problems', ()):
            if WENT_SILENT not in text:
                problems.append(f'part {metadata.part}: {text}')

    topics = {name: _joined_report(by_part) for name, by_part in reports.items()}
    for name, report in topics.items():
        if report['gaps']:
            problems.append(silence_text(name, report['gaps']))

    healths = [metadata.health for metadata, _ in parts]
    overload = max(health.get('overload', 0.0) for health in healths)
    whole = HealthReport(topics=topics, overload=overload, problems=problems)
    if dropped_frames := sum(health.get('dropped_frames', 0) for health in healths):
        whole['dropped_frames'] = dropped_frames
    return whole


def _shifted(report: TopicReport, offset: float, shift_ns: int) -> TopicReport:
    """Return a copy with its gaps `offset` seconds later, and its losses `shift_ns` later."""
    shifted = report.copy()
    shifted['gaps'] = [
        [round(start + offset, 9), round(end + offset, 9)] for start, end in report.get('gaps', ())
    ]
    if spans := loss_spans(report):
        shifted['losses'] = [
            {**span, 'start_ns': span['start_ns'] + shift_ns, 'end_ns': span['end_ns'] + shift_ns}
            for span in spans
        ]
    return shifted


def _joined_report(reports: Sequence[TopicReport]) -> TopicReport:
    """Return one topic's report, given its reports in the parts. Those may be changed."""
    if any(report['received'] for report in reports):
        for report in reports:
            if not report['received']:  # It could count no loss, and had none.
                report['lost'] = report.get('lost') or 0

    total = reports[0].copy()
    for report in reports[1:]:
        _add_counts(total, report)
    total['gaps'] = _joined_gaps(reports)
    if spans := [span for report in reports for span in loss_spans(report)]:
        total['losses'] = spans
    total['longest_gap'] = max(report['longest_gap'] for report in reports)
    seconds = sum(report['received'] / report['rate'] for report in reports if report['rate'])
    total['rate'] = total['received'] / seconds if seconds else 0.0
    return total


def _add_counts(total: TopicReport, report: TopicReport) -> None:
    for key in _COUNTS:
        if key not in report:
            continue
        counts = total.get(key, 0), report[key]
        known = sum(count or 0 for count in counts)
        if not known and None in counts:  # An unknown count is not 0.
            total[key] = None  # type: ignore[arg-type]
        else:
            total[key] = known


def _joined_gaps(reports: Sequence[TopicReport]) -> list[list[float]]:
    gaps: list[list[float]] = []
    for report in reports:
        for start, end in report['gaps']:
            # A gap across a split is in both parts: first its beginning, and then all of it.
            if gaps and start < gaps[-1][1]:
                gaps.pop()
            gaps.append([start, end])
    return gaps

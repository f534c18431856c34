"""Making a health report agree with the messages that a file turns out to hold."""

from __future__ import annotations

from collections.abc import Mapping

from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.sampling.health import TopicHealth
from skelarm_recording.sampling.health_problems import health_report


def recounted(metadata: Metadata, counts: Mapping[str, int]) -> HealthReport:
    """Return the health with these counts as stored. Any that it lacks count as damaged."""
    health = metadata.health
    if 'topics' not in health:
        return health
    reports = {name: report.copy() for name, report in health['topics'].items()}
    for name in counts.keys() - reports.keys():
        reports[name] = TopicHealth().report(0, 0, metadata.topics.get(name))
    if all(report['stored'] == counts.get(name, 0) for name, report in reports.items()):
        return health
    for name, report in reports.items():
        surplus = counts.get(name, 0) - report['stored']
        damaged = report.get('damaged', 0)
        report['stored'] += surplus
        report['damaged'] = max(damaged - surplus, 0)
        report['received'] += max(surplus - damaged, 0)
    problems = health_report(reports, health.get('overload', 0.0))['problems']
    return {**health, 'topics': reports, 'problems': problems + health.get('failures', [])}

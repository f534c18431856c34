"""The health of a recording of which only some topics are kept."""

from __future__ import annotations

from collections.abc import Callable

from skelarm_recording.recording.health import HealthReport
from skelarm_recording.sampling.health_problems import health_report


def selected_health(health: HealthReport, keeps: Callable[[str], bool]) -> HealthReport:
    """Return a health report with only the topics whose names pass `keeps`."""
    if 'topics' not in health:
        return health.copy()
    reports = {name: report for name, report in health['topics'].items() if keeps(name)}
    return health | health_report(reports, health.get('overload', 0.0))

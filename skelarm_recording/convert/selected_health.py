"""The health of a recording of which only some topics are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from skelarm_recording.sampling.health import health_report


def selected_health(health: dict[str, Any], keeps: Callable[[str], bool]) -> dict[str, Any]:
    """Return a health report with only the topics whose names pass `keeps`."""
    if 'topics' not in health:
        return dict(health)
    reports = {name: report for name, report in health['topics'].items() if keeps(name)}
    selected = health | health_report(reports, health.get('overload', 0.0))
    selected['dropped_frames'] = health.get('dropped_frames', 0)
    return selected

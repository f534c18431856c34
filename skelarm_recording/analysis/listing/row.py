"""A run's row in a listing. Its keys are those of ``ls --json`` and `list_recordings`."""

from __future__ import annotations

from typing import TypedDict

from skelarm_recording.analysis.sweeps.metrics import MetricValue
from skelarm_recording.recording.causes import Cause
from skelarm_recording.recording.events import TimedMark
from skelarm_recording.recording.labels import Label


class MetricCells(TypedDict, total=False):
    """What a row has only if metrics were asked for, as `Measured` has it."""

    metrics: dict[str, MetricValue | None]
    missing: dict[str, str]
    notes: list[str]


class RunRow(MetricCells):
    """What a listing says of one run. `list_recordings` describes each key."""

    path: str
    start: str
    duration: float
    size: int
    task: str
    labels: dict[str, Label]
    marks: list[TimedMark]
    health: str
    problems: list[str]
    host: str
    causes: list[Cause]

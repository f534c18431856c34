"""The lines that one run gives to a figure of many, thinned to what a figure can show."""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.plotting.figure import channel_fits, drawn_topics
from skelarm_recording.analysis.plotting.figure_lines import channel_lines
from skelarm_recording.analysis.plotting.figure_style import MAX_PANELS
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.series import missing_frames
from skelarm_recording.analysis.sweeps.metrics import Metrics, cause_of
from skelarm_recording.errors import MetricError, ParameterError, RecordingWarning
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.evaluation import Evaluator
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.series.lines import Line
from skelarm_recording.series.queries import run_condition

_WIDTH_PX = 1000
#: One more than a figure holds, so that it can tell that some are left out.
_MAX_CURVES = MAX_PANELS + 1


class DrawnWindow(NamedTuple):
    """The seconds to draw."""

    start: float = -math.inf
    end: float = math.inf


class Curve(NamedTuple):
    """A line, and the title and unit of its panel."""

    title: str
    unit: str
    line: Line


@dataclass
class Curves:
    """The curves of a run; by what was asked for, why it has none; and what they leave out."""

    curves: list[Curve] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_curves(
    channels: Sequence[str], series: Metrics, window: DrawnWindow, path: Path
) -> Curves:
    """Read `series`, and `channels`: globs for plot channels, or else expressions."""
    found = Curves()
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter('ignore', RecordingWarning)  # The run's row has its problems.
        recording = stack.enter_context(open_recording(path))
        evaluator = Evaluator(recording)
        plotted = _plotted_run(recording, channels, window) if channels else None
        if plotted:
            stack.callback(plotted.close)
        for name in dict.fromkeys([*channels, *series]):
            try:
                curves = []
                if plotted and name not in series:
                    curves = _of_channels(plotted, name, window)
                if not curves:
                    expression = series.get(name) or _expression(name)
                    curves = _of_expression(evaluator, name, expression, window)
                    found.notes += [f'{name}: {note}' for note in evaluator.notes]
                found.curves += _with_values(curves, window)
            except ParameterError as error:
                found.missing[name] = cause_of(error)
    return found


def _plotted_run(recording: Recording, patterns: Sequence[str], window: DrawnWindow) -> PlottedRun:
    topics = drawn_topics(recording, patterns)
    return PlottedRun(recording, span=window, outline=True, whole_topics=topics)


def _of_channels(run: PlottedRun, pattern: str, window: DrawnWindow) -> list[Curve]:
    indices = [
        index for index, channel in enumerate(run.channels) if channel_fits(channel, pattern)
    ]
    if not indices:
        return []
    first, last = run.span
    view = Viewport(max(first, window.start), min(last, window.end), _WIDTH_PX)
    if view.start > view.end:
        raise MetricError(f'the run lasts from {first:g} s to {last:g} s')
    lines = channel_lines(run, indices[:_MAX_CURVES], view).values()
    return [Curve(channel['id'], channel['unit'], line) for channel, line, _ in lines]


def _expression(text: str) -> Condition:
    try:
        return run_condition(text)
    except ParameterError as error:
        raise MetricError('no channel matches it') from error


def _of_expression(
    evaluator: Evaluator, name: str, expression: Condition, window: DrawnWindow
) -> list[Curve]:
    times, values, elements = evaluator.series(expression)
    if values.dtype == object:
        raise MetricError('it is text, which cannot be drawn')
    if len(elements) == 1:
        titles = [metric_title(name, expression)]
    else:
        titles = [f'{name}: {element}' for element in elements]
    start = max(float(times[0]), window.start)
    end = min(float(times[-1]), window.end)
    breaks = missing_frames(times)
    curves = []
    for title, column in zip(titles[:_MAX_CURVES], values.T, strict=False):
        line = Line(times, np.where(np.isinf(column), np.nan, column))
        curves.append(Curve(title, '', line.within(start, end, _WIDTH_PX, breaks)))
    return curves


def _with_values(curves: list[Curve], window: DrawnWindow) -> list[Curve]:
    drawn = []
    for curve in curves:
        times = curve.line.times[np.isfinite(curve.line.values)]
        if len(times) and times[0] <= window.end and times[-1] >= window.start:
            drawn.append(curve)
    if not drawn:
        raise MetricError(
            'it has no values' if window == DrawnWindow() else 'it has no values then'
        )
    return drawn


def metric_title(name: str, expression: Condition) -> str:
    """Return the title of a metric's panel."""
    return name if name == expression.text else f'{name} = {expression.text}'

"""Inline SVG: lines over a window of time, and events along a whole run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from skelarm_recording.analysis.findings.columns import Envelope
from skelarm_recording.analysis.plotting.series import usual_step
from skelarm_recording.analysis.report.markup import tag
from skelarm_recording.sampling.habits import gap_after

#: The width of a chart's data, in units of its view box. A line has a slice for each.
SLICES = 480
COLOURS = ('#2563eb', '#ea580c', '#059669', '#9333ea', '#0891b2', '#a16207')
_LEFT = 66
_RIGHT = 16
_TOP = 6
_HEIGHT = 140
_BOTTOM = 20
_GRID = '#e2e8f0'
_RED = '#dc2626'
_AMBER = '#f59e0b'
_LEVEL_COLOURS = {'INFO': COLOURS[0], 'WARN': _AMBER}
_MAX_VALUE = 1e300

#: A start and an end, in seconds.
Interval = tuple[float, float]


class ChartLine(NamedTuple):
    """A line to draw. One with no label is left out of the legend."""

    label: str
    values: Envelope
    colour: str
    is_dashed: bool = False


def _ticks(low: float, high: float, most: int) -> Iterator[tuple[float, str]]:
    """Yield round values, with enough digits for their labels to differ."""
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n * most >= high - low)
    digits = math.ceil(math.log10(max(abs(low), abs(high)) / step)) + 1
    for number in range(math.ceil(low / step), math.floor(high / step) + 1):
        yield number * step, f'{number * step:.{max(digits, 5)}g}'


def _time_axis(window: Interval, width: int, height: int, unit: str = ' s') -> Iterator[Element]:
    for time, label in _ticks(*window, width // 60):
        x = f'{np.interp(time, window, (_LEFT, _LEFT + width)):.1f}'
        yield tag('line', x1=x, x2=x, y1=_TOP, y2=_TOP + height, stroke=_GRID)
        yield tag('text', label + unit, x=x, y=_TOP + height + 14, text_anchor='middle')


def _svg(label: str, width: int, height: int, parts: Sequence[Element]) -> Element:
    box = f'0 0 {_LEFT + width + _RIGHT} {_TOP + height + _BOTTOM}'
    return tag('svg', tag('title', label), *parts, viewBox=box, role='img')


def line_chart(
    title: str,
    lines: Sequence[ChartLine],
    window: Interval,
    shaded: Sequence[Interval] = (),
    limits: Sequence[float] = (),
    unit: str = ' s',
) -> Element:
    """Return a figure of lines.

    Parameters
    ----------
    window, shaded
        The range of the horizontal axis, and the stretches of it to shade.
    limits
        Values to draw as red lines. The nearest is always in view.
    unit
        What follows each number on the horizontal axis.
    """
    low = max(min(float(line.values.low.min()) for line in lines), -_MAX_VALUE)
    high = min(max(float(line.values.high.max()) for line in lines), _MAX_VALUE)
    if limits:
        nearest = min(limits, key=lambda limit: min(abs(limit - low), abs(limit - high)))
        low = min(low, nearest)
        high = max(high, nearest)
    low, high = sorted((low, high))
    size = max(abs(low), abs(high), 1e-100)
    margin = max(0.06 * (high - low), 1e-7 * size) if high > low else max(size / 10, 0.01)
    scale = low - margin, high + margin
    across = (_LEFT, _LEFT + SLICES)
    down = (_TOP + _HEIGHT, _TOP)
    parts = list(_time_axis(window, SLICES, _HEIGHT, unit))
    for value, label in _ticks(*scale, 5):
        y = round(float(np.interp(value, scale, down)), 1)
        parts.append(tag('line', x1=across[0], x2=across[1], y1=y, y2=y, stroke=_GRID))
        parts.append(tag('text', label, x=_LEFT - 5, y=y + 4, text_anchor='end'))
    for stretch in shaded:
        left, right = np.interp(stretch, window, across).round(1).tolist()
        box = {'x': left - 1, 'y': _TOP, 'width': f'{right - left + 2:.1f}', 'height': _HEIGHT}
        parts.append(tag('rect', fill=_AMBER, opacity=0.15 if right - left > 4 else 0.6, **box))
    for limit in (limit for limit in limits if scale[0] <= limit <= scale[1]):
        y = round(float(np.interp(limit, scale, down)), 1)
        parts.append(tag('line', x1=across[0], x2=across[1], y1=y, y2=y, stroke=_RED))
        parts.append(tag('text', f'limit {limit:.6g}', x=across[1], y=y - 3, text_anchor='end'))
    for line in reversed(lines):
        xs = np.interp(line.values.times, window, across).astype(int)
        lows, highs = np.interp([line.values.low, line.values.high], scale, down).round(1)
        path = _path(xs, lows, highs, _breaks(line.values.times))
        dashes = {'stroke_dasharray': '4 4', 'opacity': 0.75} if line.is_dashed else {}
        parts.append(tag('path', d=path, stroke=line.colour, **dashes))
    legend = (
        tag('span', '┅ ' if line.is_dashed else '━ ', line.label, style=f'color: {line.colour}')
        for line in lines
        if line.label
    )
    caption = tag('figcaption', tag('b', title), *legend)
    return tag('figure', caption, _svg(title, SLICES, _HEIGHT, parts))


def _breaks(times: np.ndarray) -> np.ndarray:
    """Mark the slices after which the source fell silent."""
    return np.diff(times, append=times[-1]) > gap_after(usual_step(times))


def _path(xs: np.ndarray, lows: np.ndarray, highs: np.ndarray, breaks: np.ndarray) -> str:
    """Join the slices' extremes, beginning each with the one that is nearer to the last."""
    steps = []
    last = 0.0
    is_new = True
    for x, low, high, is_broken in zip(xs, lows, highs, breaks, strict=True):
        first, last = (low, high) if abs(low - last) <= abs(high - last) else (high, low)
        steps.append(f'{"M" if is_new else "L"}{x} {first:g}')
        if is_new or first != last:
            steps.append(f'V{last:g}')
        is_new = is_broken
    return ''.join(steps)


def timeline(rows: Mapping[str, Sequence[tuple[float, float, str]]], window: Interval) -> Element:
    """Return a row for each name, with a bar for each start, end and level. Any number fits."""
    width = 2 * SLICES
    pitch = 16
    parts = list(_time_axis(window, width, pitch * len(rows)))
    for row, (name, events) in enumerate(rows.items()):
        y = _TOP + pitch * row
        parts.append(tag('text', name, x=_LEFT - 8, y=y + 12, text_anchor='end'))
        is_covered = np.zeros(width + 4, bool)
        for start, end, _ in events:
            left, right = np.interp((start, end), window, (0, width)).astype(int)
            is_covered[left + 1 : max(right, left + 2) + 1] = True
        edges = np.flatnonzero(np.diff(is_covered)).reshape(-1, 2)
        bars = ''.join(f'M{_LEFT + a} {y + 2}h{b - a}v12h{a - b}z' for a, b in edges.tolist())
        colour = _LEVEL_COLOURS.get(events[0][2], _RED)
        parts.append(tag('path', d=bars, style=f'fill: {colour}'))
    return _svg('When the findings happened', width, pitch * len(rows), parts)

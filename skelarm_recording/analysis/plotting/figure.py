"""A figure of a run's channels, in panels by group."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.analysis.plotting import series
from skelarm_recording.analysis.plotting.channels import JOINT_CHANNELS, Channel
from skelarm_recording.analysis.plotting.figure_lines import DrawnLine, channel_lines
from skelarm_recording.analysis.plotting.figure_style import (
    COLOURS,
    FAULT_COLOUR,
    MAX_PANELS,
    plain_label,
    require_matplotlib,
    save_figure,
    style_axes,
)
from skelarm_recording.analysis.plotting.message_lines import MessageLines, TimedLine
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.traces import TraceMaker
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.robot.model import Robot
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.series.lines import Line
from skelarm_recording.series.run_series import RunSeries

_WIDTH_PX = 1000
_PATH_INCHES = 5
#: The first frame waits for the joints, so other messages may be up to this much earlier.
_EARLY_MESSAGES_S = 2.0
#: Ages, stamps, logs and covariances are drawn only when asked for.
_HIDDEN_BY_DEFAULT = re.compile(r'^(age|q_age|clock|rosout)\.|covariance|\.(sec|nanosec)$')


def draw_figure(
    run: PlottedRun,
    path: Path,
    patterns: Sequence[str] = (),
    start: float | None = None,
    end: float | None = None,
    extra: MessageLines | None = None,
) -> list[str]:
    """Write a PNG, SVG or PDF, by the ending of `path`, and return notes on what it leaves out.


    Parameters
    ----------
    patterns
        Globs for the ids, names or groups of the channels to draw.
    start, end
        The window, in seconds on the run's axis.
    extra
        Lines from messages, which come first.
    """
    require_matplotlib()
    more, paths = extra or MessageLines()
    if not ((run.is_outline or len(run.times)) and (run.channels or more)):
        raise ParameterError(f'{run.title} has no channels with frames to plot')
    span = _time_span(run, start, end)
    planned = _plan_panels(run.channels, patterns)
    notes = []
    count = len(run.channels)
    first = _plan_panels([line.channel for line in more], ['*'] if more else [])
    planned = [[count + index for index in panel] for panel in first] + planned
    if len(planned) > MAX_PANELS:
        notes.append(f'drew {MAX_PANELS} of {len(planned)} panels: choose with --channels')
    planned = planned[:MAX_PANELS]
    indices = [index for panel in planned for index in panel if index < count]
    early_s = _EARLY_MESSAGES_S if start is None else 0.0
    lines = channel_lines(run, indices, Viewport(span[0] - early_s, span[1], _WIDTH_PX))
    for index, line in enumerate(more, count):
        lines[index] = _in_view(line, Viewport(span[0] - early_s, span[1], _WIDTH_PX))
    span = _earliest(lines.values(), span[0] - early_s, span[0]), span[1]
    panels = [[lines[p] for p in panel if _has_values(lines[p].line, span)] for panel in planned]
    if not any(panels):
        raise ParameterError(f'the chosen channels of {run.title} hold no values')
    drawn = [panel for panel in panels if panel]
    return notes + save_figure(lambda: _figure(run, drawn, paths, span), path)


def drawn_topics(recording: Recording, patterns: Sequence[str]) -> set[str]:
    """Return the topics that may have channels for `patterns`, as far as an outline tells."""
    outline = recording.outline()
    topics = {
        (column.channel, column.place): column.topic
        for column in RunSeries(recording).columns.values()
    }
    traces = TraceMaker(outline, Robot()).everything()
    found = [[trace for trace in traces if channel_fits(trace.channel, each)] for each in patterns]
    if not (found and all(found)):
        return set(recording.metadata.topics)
    origins = {trace.origin for matching in found for trace in matching}
    drawn = {topic for origin, topic in topics.items() if origin in origins}
    # A joint that comes late may be on any of the joint topics.
    if any(origin and origin[0] in JOINT_CHANNELS for origin in origins):
        drawn.update(outline.meta['q'].get('topics', ()) if 'q' in outline.meta else ())
    return drawn


def _in_view(line: TimedLine, view: Viewport) -> DrawnLine:
    breaks = series.missing_frames(line.times)
    shown = Line(line.times, line.values).within(*view, breaks)
    if line.reference is None:
        return DrawnLine(line.channel, shown, None)
    return DrawnLine(line.channel, shown, Line(line.times, line.reference).within(*view, breaks))


def _earliest(lines: Iterable[DrawnLine], least: float, most: float) -> float:
    """Return the time of the first value from `least` on, or `most` if that is earlier."""
    for _, (times, values, _), _ in lines:
        most = float(times[(times >= least) & np.isfinite(values)].min(initial=most))
    return most


def _has_values(line: Line, span: tuple[float, float]) -> bool:
    """Return whether any of a line lies in a span, or runs through it."""
    times = line.times[np.isfinite(line.values)]
    if ((times >= span[0]) & (times <= span[1])).any():
        return True
    return len(times) == len(line.times) > 0 and bool(times[0] < span[0] < times[-1])


def _time_span(run: PlottedRun, start: float | None, end: float | None) -> tuple[float, float]:
    first, last = run.span
    if start is None and end is None:
        return first, last
    start = first if start is None else start
    end = last if end is None else end
    if -math.inf < start < end < math.inf and start < last and end > first:
        return start, end
    raise ParameterError(
        f'there is nothing from {start:g} s to {end:g} s: {run.title} runs '
        f'from {run.first_time:g} s to {run.first_time + run.recording.duration():g} s'
    )


def channel_fits(channel: Channel, pattern: str) -> bool:
    """Return whether a glob fits the id, the name or the group of a channel."""
    names = (channel[key].lower() for key in ('id', 'name', 'group'))
    return any(matches(name, [pattern.lower()]) for name in names)


def _plan_panels(channels: Sequence[Channel], patterns: Sequence[str]) -> list[list[int]]:
    """Return the indices of the channels in each panel."""
    for pattern in patterns:
        if not any(channel_fits(channel, pattern) for channel in channels):
            groups = ', '.join(list(dict.fromkeys(channel['group'] for channel in channels))[:20])
            is_named = pattern.startswith('latency.') or re.search(r'\[-?\d+\]', pattern)
            nor = ', nor do the messages of a topic' if is_named else ''
            raise ParameterError(f'no channel matches {pattern!r}{nor}; the groups are {groups}')
    if patterns:
        wanted = [
            i for i, c in enumerate(channels) if any(channel_fits(c, each) for each in patterns)
        ]
    else:
        wanted = [i for i, c in enumerate(channels) if not _HIDDEN_BY_DEFAULT.search(c['id'])]
    panels: dict[tuple[str, str], list[int]] = {}
    for index in wanted or range(len(channels)):
        panels.setdefault((channels[index]['group'], channels[index]['unit']), []).append(index)
    return [
        part.tolist()
        for indices in panels.values()
        for part in np.array_split(indices, math.ceil(len(indices) / len(COLOURS)))
    ]


def _figure(
    run: PlottedRun,
    panels: list[list[DrawnLine]],
    paths: Sequence[Sequence[TimedLine]],
    span: tuple[float, float],
) -> Any:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    columns = 1 if len(panels) <= 6 else 2
    rows = math.ceil(len(panels) / columns)
    width = 11 if columns == 1 else 18
    height = 0.9 + rows * (2.0 if rows > 1 else 3.2)
    whole_width = width + _PATH_INCHES if paths else width
    figure = Figure((whole_width, height), constrained_layout=True)
    over_time: Any = figure
    if paths:
        cells = figure.add_gridspec(1, 2, width_ratios=[width, _PATH_INCHES])
        over_time = figure.add_subfigure(cells[0])
        beside = figure.add_subfigure(cells[1])
        for axes, path in zip(beside.subplots(len(paths), squeeze=False).flat, paths, strict=True):
            _draw_path(axes, path, span)
    grid = over_time.subplots(rows, columns, sharex=True, squeeze=False).T.ravel()
    for unused in grid[len(panels) :]:
        unused.remove()
    for index, (axes, lines) in enumerate(zip(grid, panels, strict=False)):
        _draw_panel(axes, lines)
        if span[0] < span[1]:
            axes.set_xlim(*span)
        _draw_marks(axes, run.marks, span, is_top=index % rows == 0)
        if index % rows == rows - 1 or index == len(panels) - 1:
            axes.set_xlabel('time (s)')
            axes.tick_params(labelbottom=True)
    drawn = {artist.get_gid() for axes in figure.axes for artist in axes.get_children()}
    key: dict[str, tuple[str, dict[str, Any]]] = {
        'reference': (plain_label(run.ref_label), {'linestyle': '--'}),
        'limit': ('limit', {'linestyle': ':'}),
        'violation': ('past a limit', {'color': FAULT_COLOUR, 'marker': 'o', 'linestyle': ''}),
        'gap': ('no data', {'color': '#94a3b8', 'linewidth': 4}),
    }
    handles = [
        Line2D([], [], **{'color': '#334155', 'markersize': 3, 'label': label, **style})
        for kind, (label, style) in key.items()
        if kind in drawn
    ]
    figure.suptitle(plain_label(run.title, 60), x=0.005, ha='left', size=12, weight='bold')
    if handles:
        figure.legend(handles=handles, loc='upper right', ncol=4, frameon=False)
    return figure


def _draw_marks(
    axes: Any, marks: list[dict[str, Any]], span: tuple[float, float], is_top: bool
) -> None:
    marks = [mark for mark in marks if span[0] <= mark['time'] <= span[1]]
    for mark in marks:
        axes.axvline(mark['time'], color='#475569', linewidth=0.7, linestyle='-.')
        if is_top and len(marks) <= 12:
            at_edge = span[1] - mark['time'] < 0.1 * (span[1] - span[0])
            axes.annotate(
                plain_label(mark['label']),
                (mark['time'], 1),
                (-3 if at_edge else 3, -3),
                ('data', 'axes fraction'),
                'offset points',
                ha='right' if at_edge else 'left',
                va='top',
                size=8,
                bbox={'color': '#e2e8f0', 'pad': 1.5},
            ).set_in_layout(False)


def _draw_path(axes: Any, xyz: Sequence[TimedLine], span: tuple[float, float]) -> None:
    """Draw a path to scale, along the two axes on which it moves most; x and y in a tie."""
    times = xyz[0].times
    rows = (times >= span[0]) & (times <= span[1])
    known = np.flatnonzero(rows & np.isfinite(xyz[0].values))
    reach = [np.ptp(line.values[known]) if len(known) else 0 for line in xyz]
    across, up = (xyz[n] for n in sorted(np.argsort(np.negative(reach), kind='stable')[:2]))
    axes.plot(across.values[rows], up.values[rows], color=COLOURS[0], linewidth=1)
    if across.reference is not None and up.reference is not None:
        axes.plot(across.reference[rows], up.reference[rows], '--', color=COLOURS[-1], lw=0.9)
    for row, marker, colour in ((known[:1], 'o', COLOURS[2]), (known[-1:], 's', COLOURS[1])):
        label = ''.join(f'{time:.2f} s' for time in times[row]) or 'no data'
        axes.plot(across.values[row], up.values[row], marker, color=colour, label=label)
    axes.set_aspect('equal', 'datalim')
    axes.set_xlabel(f'{across.channel["name"]} (m)')
    style_axes(axes, f'Path of {across.channel["group"]}', f'{up.channel["name"]} (m)')
    axes.legend(loc='upper left', bbox_to_anchor=(1, 1), frameon=False, fontsize=8)


def _draw_gaps(axes: Any, times: np.ndarray, gaps: np.ndarray) -> None:
    edges = np.flatnonzero(np.diff(np.r_[False, gaps, False])).reshape(-1, 2)
    begin = times[np.maximum(edges[:, 0] - 1, 0)]
    length = times[np.minimum(edges[:, 1], len(times) - 1)] - begin
    axes.broken_barh(
        list(zip(begin, length, strict=True)),
        (0, 0.03),
        transform=axes.get_xaxis_transform(),
        color='#94a3b8',
        gid='gap',
    )


def _draw_panel(axes: Any, lines: list[DrawnLine]) -> None:
    handles = []
    for (channel, (times, values, _), reference), colour in zip(lines, COLOURS, strict=False):
        known = np.isfinite(values)
        handles += axes.plot(
            times, values, color=colour, linewidth=1, label=plain_label(channel['name'])
        )
        alone = known & ~np.r_[False, known[:-1]] & ~np.r_[known[1:], False]
        axes.plot(times[alone], values[alone], '.', color=colour, markersize=3)
        if reference is not None:
            style = {'color': colour, 'linewidth': 0.9, 'gid': 'reference'}
            axes.plot(reference.times, reference.values, '--', **style)
        past = _past_limits(channel, values)
        if past.any():
            axes.plot(times[past], values[past], 'o', color=FAULT_COLOUR, ms=2.5, gid='violation')
    low, high = axes.dataLim.intervaly
    # A far limit would flatten the lines, so only a near one is drawn.
    reach = (high - low) * (4 if len(lines) == 1 else 0.5)
    for line, colour in zip(lines, COLOURS, strict=False):
        for limit in (line.channel.get('lower'), line.channel.get('upper')):
            if limit is not None and low - reach <= limit <= high + reach:
                axes.axhline(limit, color=colour, linewidth=1, linestyle=':', gid='limit')
                axes.update_datalim([(times[0], limit)])
    axes.autoscale_view()
    for _, (times, values, _), _ in lines:
        if (gaps := ~np.isfinite(values)).any():
            _draw_gaps(axes, times, gaps)
    style_axes(axes, lines[0].channel['group'], lines[0].channel['unit'])
    axes.legend(
        handles=handles, loc='upper left', bbox_to_anchor=(1, 1.04), frameon=False, fontsize=8
    )


def _past_limits(channel: Channel, values: np.ndarray) -> np.ndarray:
    past = np.zeros(len(values), bool)
    for side, sign in (('lower', -1), ('upper', 1)):
        if (limit := channel.get(side)) is not None:
            # A value that saturates at its limit may have been rounded to float32.
            past |= sign * (values - limit) > 1e-6 * max(abs(limit), 1)
    return past

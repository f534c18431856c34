"""A figure of many runs: metrics against a setting, and channels with the runs overlaid."""

from __future__ import annotations

import math
import os
import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.analysis.plotting.figure_style import (
    FAULT_COLOUR,
    MAX_PANELS,
    plain_label,
    save_figure,
    style_axes,
)
from skelarm_recording.analysis.sweeps.curves import Curve, DrawnWindow, metric_title
from skelarm_recording.analysis.sweeps.metrics import Metrics, MetricValue
from skelarm_recording.analysis.sweeps.scales import (
    MAX_TICKS,
    Palette,
    Settings,
    is_number,
    place_settings,
)
from skelarm_recording.errors import ParameterError

#: How far apart, in steps of a setting that is no number, the colours lie in all.
_SPREAD = 0.4


class DrawnRun(NamedTuple):
    """A run's metrics and settings by name, which are None where missing, and its curves."""

    path: Path
    values: Mapping[str, MetricValue | None]
    curves: Sequence[Curve]

    def settings(self, by: Sequence[str]) -> Settings:
        """Return its values of some settings."""
        return tuple(self.values[name] for name in by)


def draw_runs(
    path: Path,
    title: str,
    runs: Sequence[DrawnRun],
    metrics: Metrics,
    by: Sequence[str],
    window: DrawnWindow,
) -> list[str]:
    """Write a figure with a panel for each metric and each title of the curves. Return notes.

    Metrics are drawn against the first of `by`, with a colour for each value of the others.
    Curves get a colour for each value of all of them. With no `by`, the runs' names serve.
    """
    for name in metrics:
        if any(isinstance(run.values[name], str) for run in runs):
            raise ParameterError(f'{name} is text, which cannot be drawn; it may suit --by')
    if not by:
        by = ['run']
        while by[0] in metrics:
            by = [f'{by[0]} name']
        names = _short_names([run.path for run in runs])
        runs = [run._replace(values={**run.values, by[0]: names[run.path]}) for run in runs]
    titles = list(dict.fromkeys(curve.title for run in runs for curve in run.curves))
    wanted = len(metrics) + len(titles)
    count = min(wanted, MAX_PANELS)

    def make_figure() -> Any:
        figure, panels = _empty_figure(count, f'{title}: {_counted(len(runs))}')
        for axes, (name, expression) in zip(panels, metrics.items(), strict=False):
            _draw_metric(axes, runs, name, by)
            style_axes(axes, metric_title(name, expression), '')
        for axes, curve_title in zip(panels[len(metrics) :], titles, strict=False):
            _draw_curves(axes, runs, curve_title, by, window)
        return figure

    notes = save_figure(make_figure, path)
    if count < wanted:
        notes.append(f'drew only the first {count} panels: choose with --channels')
    return notes


def _counted(count: int) -> str:
    return '1 run' if count == 1 else f'{count} runs'


def _short_names(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each path without the folder that all are in."""
    folder = os.path.commonpath([path.absolute().parent for path in paths])
    return {path: str(path.absolute().relative_to(folder)) for path in paths}


def _empty_figure(count: int, title: str) -> tuple[Any, list[Any]]:
    from matplotlib.figure import Figure

    columns = 1 if count <= 3 else 2
    rows = math.ceil(count / columns)
    height = 0.5 + rows * (4.5 if count == 1 else 3.0)
    figure = Figure((10 if columns == 1 else 17, height), constrained_layout=True)
    figure.suptitle(plain_label(title, 70), x=0.005, ha='left', size=12, weight='bold')
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _draw_metric(axes: Any, runs: Sequence[DrawnRun], name: str, by: Sequence[str]) -> None:
    """Draw a dot for each run, a line through the medians, and a cross where a run has none."""
    unplaced = sum(run.values[by[0]] is None for run in runs)
    runs = [run for run in runs if run.values[by[0]] is not None]
    places = place_settings(axes, (run.settings(by[:1]) for run in runs))
    left_out = f' (missing in {_counted(unplaced)}, not drawn)' if unplaced else ''
    axes.set_xlabel(plain_label(by[0], 70) + left_out)
    is_continuous = all(is_number(value) for (value,) in places)
    palette = Palette(by[1:], (run.settings(by[1:]) for run in runs))
    points: dict[Settings, dict[float, list[float]]] = {group: {} for group in palette.groups}
    lacking = []
    for run in runs:
        place = places[run.settings(by[:1])]
        values = points[run.settings(by[1:])].setdefault(place, [])
        if (value := run.values[name]) is None:
            lacking.append(place)
        else:
            values.append(float(value))
    is_truth = any(isinstance(run.values[name], bool) for run in runs)
    for number, (group, values_at) in enumerate(points.items()):
        colour = palette.colour(group)
        shift = 0.0 if is_continuous else _SPREAD * ((number + 0.5) / len(points) - 0.5)
        dots = [(place + shift, value) for place, values in values_at.items() for value in values]
        style = {'markersize': 6 if len(runs) < 200 else 3, 'alpha': 0.7, 'markeredgewidth': 0}
        axes.plot(*np.reshape(dots, (-1, 2)).T, 'o', color=colour, gid='runs', **style)
        is_repeated = any(len(values) > 1 for values in values_at.values())
        xs = np.array(sorted(values_at))
        ys = [_middle(values_at[place], is_truth) for place in xs]
        if is_repeated and not is_continuous:
            axes.plot(xs + shift, ys, '_', color=colour, markersize=20, gid='middle')
        # A line through scattered settings, as of a random search, would hide the dots.
        elif is_continuous and len(xs) <= max(MAX_TICKS, len(dots) / 2):
            axes.plot(xs, ys, color=colour, linewidth=1.2, gid='middle')
    if is_truth:
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
        axes.set_yticklabels(['false', '25%', '50%', '75%', 'true'])
    palette.add_key(axes, palette.groups, _draw_missing(axes, lacking))


def _middle(values: list[float], is_truth: bool) -> float:
    """Return the median, or of truths the share that is true. With no values the line breaks."""
    if not values:
        return math.nan
    return statistics.fmean(values) if is_truth else statistics.median(values)


def _draw_missing(axes: Any, places: list[float]) -> list[Any]:
    """Draw crosses above all values, where none can be taken for a low one or for 0."""
    if not places:
        return []
    axes.update_datalim([(place, 1) for place in places], updatey=False)
    axes.margins(y=0.12)
    return axes.plot(
        places,
        [0.97] * len(places),
        'x',
        color=FAULT_COLOUR,
        markeredgewidth=1.8,
        transform=axes.get_xaxis_transform(),
        label=f'missing in {_counted(len(places))}',
        gid='missing',
    )


def _draw_curves(
    axes: Any, runs: Sequence[DrawnRun], title: str, by: Sequence[str], window: DrawnWindow
) -> None:
    from matplotlib.lines import Line2D

    palette = Palette(by, (run.settings(by) for run in runs if run.curves))
    drawn = []
    unit = ''
    for run in runs:
        if curve := next((each for each in run.curves if each.title == title), None):
            times, values, _ = curve.line
            unit = unit or curve.unit
            drawn.append(run.settings(by))
            style = {'color': palette.colour(drawn[-1]), 'alpha': max(0.2, 0.98 ** len(runs))}
            axes.plot(times, values, linewidth=1.1, gid='run', **style)
            known = np.isfinite(values)
            alone = known & ~np.r_[False, known[:-1]] & ~np.r_[known[1:], False]
            if alone.any():
                axes.plot(times[alone], values[alone], '.', markersize=3, **style)
    axes.margins(x=0)
    axes.set_xlim(*(end if math.isfinite(end) else None for end in window))
    axes.set_xlabel('time (s)')
    style_axes(axes, title, unit)
    more = []
    if lacking := len(runs) - len(drawn):
        label = f'missing in {_counted(lacking)}'
        more.append(Line2D([], [], color=FAULT_COLOUR, marker='x', linestyle='', label=label))
    palette.add_key(axes, drawn, more)

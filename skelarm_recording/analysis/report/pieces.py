"""What a page shows of a moment of a run: plots, camera pictures and log lines."""

from __future__ import annotations

import base64
import contextlib
import heapq
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from skelarm_recording.analysis.findings.columns import Envelope, RunColumns, envelopes_of
from skelarm_recording.analysis.findings.finding import MeasureTrace
from skelarm_recording.analysis.report.charts import (
    COLOURS,
    SLICES,
    ChartLine,
    Interval,
    line_chart,
)
from skelarm_recording.analysis.report.markup import note, table, tag
from skelarm_recording.analysis.top_view.view import TopView
from skelarm_recording.errors import (
    FormatError,
    MissingExtraError,
    RecordingError,
    RecordingWarning,
)
from skelarm_recording.formats.video_file import rendered
from skelarm_recording.messages.images.files import encode_picture
from skelarm_recording.recording.logs import LEVELS, LogLine
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera

MAX_LOG_LINES = 15
_PICTURE_SIZE = (320, 320)
_JPEG_QUALITY = 70
_OTHER_COLOUR = '#475569'


class Plot(NamedTuple):
    """What one chart shows: columns, and the `reference` or `limits` of a single one.

    An optional one is left out where it has no value, or only zeros beside other plots.
    """

    title: str
    channels: tuple[str, ...]
    reference: str = ''
    limits: tuple[float, ...] = ()
    is_optional: bool = False


def plots_of(run: RunColumns, channels: Iterable[str]) -> list[Plot]:
    """Return a plot for each vector among the columns, such as ``q`` or ``imu.orientation``."""
    groups: dict[str, list[str]] = {}
    for name in channels:
        channel = run.columns[name].channel if name in run.columns else name
        title = channel if channel != name else name.rpartition('.')[0] or name
        groups.setdefault(title, []).append(name)
    return [Plot(title, tuple(names)) for title, names in groups.items()]


def window_plots(
    run: RunColumns,
    plots: Sequence[Plot],
    window: Interval,
    shaded: Sequence[Interval] = (),
    other: RunColumns | None = None,
    other_label: str = 'good run',
    before: Sequence[Element] = (),
) -> Element:
    """Return a chart of each plot.

    Parameters
    ----------
    window, shaded
        The time that is shown, and the stretches to shade, in seconds on the run's axis.
    other, other_label
        A run to draw dashed, and its name in the legends.
    before
        Charts that come first.
    """
    names = [name for plot in plots for name in (*plot.channels, plot.reference) if name]
    try:
        ours = run.envelopes(names, *window, SLICES)
        theirs = other.envelopes(names, *window, SLICES) if other else {}
    except FormatError as error:
        return note(f'The values cannot be plotted: {error}')
    figures = list(before)
    useful = [plot for plot in plots if not (plot.is_optional and _is_blank(plot, ours, theirs))]
    for plot in useful or plots:
        known = [name for name in plot.channels if name in ours or name in theirs]
        if not known:
            figures.append(note(f'{plot.title} has no value in this window.'))
            continue
        moves = {name: _movement(ours.get(name) or theirs[name]) for name in known}
        most = set(heapq.nlargest(len(COLOURS), known, key=moves.__getitem__))
        drawn = [name for name in known if name in most]
        lines = list(_lines(plot, drawn, ours, theirs, other_label))
        units = {run.columns[name].unit for name in drawn if name in run.columns} - {''}
        title = plot.title + (f' ({", ".join(sorted(units))})' if units else '')
        if len(drawn) < len(known):
            title += f', the {len(drawn)} of {len(known)} that move most'
        if len(drawn) > 1 and theirs.keys() & most:
            title += f'; {other_label} dashed'
        figures.append(line_chart(title, lines, window, shaded, plot.limits))
    return tag('div', *figures, class_='plots')


def _is_blank(plot: Plot, *runs: Mapping[str, Envelope]) -> bool:
    drawn = (run[name] for run in runs for name in plot.channels if name in run)
    return not any(values.low.any() or values.high.any() for values in drawn)


def liveliest(run: RunColumns, plots: Sequence[Plot], window: Interval, count: int) -> list[Plot]:
    """Return the first `count` plots whose values change in the window, or else the very first."""
    if len(plots) <= 1:
        return list(plots)
    try:
        values = run.envelopes([name for plot in plots for name in plot.channels], *window, 1)
    except FormatError:  # Drawing them will say so.
        return list(plots[:count])
    moving = [
        plot
        for plot in plots
        if any(name in values and _movement(values[name]) for name in plot.channels)
    ]
    return moving[:count] or list(plots[:1])


def trace_chart(trace: MeasureTrace, window: Interval, shaded: Interval) -> list[Element]:
    """Return the chart of a finding's measure, if that has a value in the window."""
    values = envelopes_of([('', trace.times, trace.values)], *window, SLICES).get('')
    if values is None:
        return []
    return [line_chart(trace.title, [ChartLine('', values, COLOURS[0])], window, [shaded])]


def _movement(values: Envelope) -> float:
    return float(values.high.max()) - float(values.low.min())


def _lines(
    plot: Plot,
    names: Sequence[str],
    ours: Mapping[str, Envelope],
    theirs: Mapping[str, Envelope],
    other_label: str,
) -> Iterator[ChartLine]:
    for name, colour in zip(names, COLOURS, strict=False):
        label = 'this run' if name == plot.title else name.removeprefix(f'{plot.title}.')
        if name in ours:
            yield ChartLine(label, ours[name], colour)
        if name in theirs and len(names) == 1:
            yield ChartLine(other_label, theirs[name], _OTHER_COLOUR, is_dashed=True)
        elif name in theirs:
            yield ChartLine('' if name in ours else label, theirs[name], colour, is_dashed=True)
    if plot.reference in ours:
        yield ChartLine(plot.reference, ours[plot.reference], COLOURS[1])


def picture(camera: Camera, time: float, label: str = '') -> Element:
    """Return the latest image at a time, or else the first, and say when it was taken."""
    from PIL import Image

    index = camera.index_at(time)
    index = int(camera.times.argmin()) if index is None else index
    caption = f'{label or camera.name} at {camera.times[index]:.3f} s'
    try:
        image = Image.fromarray(next(rendered(camera, [index])))
    except (FormatError, MissingExtraError) as error:
        return tag('figure', note(f'{caption} cannot be shown: {error}'))
    image.thumbnail(_PICTURE_SIZE)
    content = base64.b64encode(encode_picture(np.asarray(image), _JPEG_QUALITY)[1]).decode()
    source = tag('img', src=f'data:image/jpeg;base64,{content}', alt='a camera image')
    return tag('figure', source, tag('figcaption', caption))


def top_view(
    recording: Recording, topics: Sequence[str], like: TopView | None = None
) -> TopView | None:
    """Return scans, clouds or grids from above, on the scale of `like`; None if none can be."""
    square = like.square if like else None
    area: dict[str, Any] = {'center': square[:2], 'radius': square[2]} if square else {}
    with warnings.catch_warnings(), contextlib.suppress(RecordingError):
        warnings.simplefilter('ignore', RecordingWarning)  # A picture's caption says the same.
        return TopView(recording, topics, size=_PICTURE_SIZE[0], **area)
    return None


def log_excerpt(lines: Sequence[LogLine], window: Interval, time: float) -> list[Element]:
    """Return a window's lines. Of too many, the gravest and those nearest to `time` are kept."""
    inside = [line for line in lines if window[0] <= line.time <= window[1]]
    nearest = heapq.nsmallest(
        MAX_LOG_LINES,
        range(len(inside)),
        key=lambda row: abs(inside[row].time - time) / 4 ** LEVELS.index(inside[row].level),
    )
    rows = [
        (
            f'{s.time:.3f} s',
            tag('span', s.level, class_=s.level),
            f'{s.node or s.source}: {s.text}',
        )
        for s in map(inside.__getitem__, sorted(nearest))
    ]
    parts = [table((), rows, 'timed logs')] if rows else []
    if len(rows) < len(inside):
        parts.append(note(f'{len(inside) - len(rows):,} more log lines here are left out.'))
    return parts

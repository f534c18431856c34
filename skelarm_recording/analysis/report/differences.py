"""The page of a comparison: both runs overlaid where each field first differs."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from skelarm_recording.analysis.comparison.decoding import value_along
from skelarm_recording.analysis.comparison.results import (
    Comparison,
    Difference,
    Labels,
    Mismatch,
    Steps,
    dotted,
)
from skelarm_recording.analysis.findings.columns import Envelope, RunColumns, envelopes_of
from skelarm_recording.analysis.report.charts import (
    COLOURS,
    SLICES,
    ChartLine,
    Interval,
    line_chart,
)
from skelarm_recording.analysis.report.markup import document, note, table, tag
from skelarm_recording.analysis.report.page import MARGIN_S, MAX_ROWS, limited, whole_window
from skelarm_recording.analysis.report.pieces import picture, top_view
from skelarm_recording.analysis.top_view.layers import drawable_topics
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.batches import messages_near

#: The most differences that are shown in detail.
MAX_DETAILS = 12
_MAX_CHANGES = 8


def differences_page(result: Comparison, *recordings: Recording) -> str:
    """Return the HTML of a comparison of two recordings."""
    labels = result.labels
    found = sorted(result.differences, key=lambda d: d.first.times[0] if d.first else -math.inf)
    detailed = _one_of_each_source([each for each in found if each.first])[:MAX_DETAILS]
    links = {id(each): f'difference{number}' for number, each in enumerate(detailed)}
    paths = (f'{label}: {side.path}' for label, side in zip(labels, recordings, strict=True))
    body = list(map(note, paths))
    if found:
        rows = (_row(each, links.get(id(each), '')) for each in found[:MAX_ROWS])
        body.append(table(('First at', 'Where', *labels, 'In all'), rows, 'timed'))
    if len(found) > len(detailed):
        shown = min(len(found), MAX_ROWS)
        body.append(note(f'Of {len(found):,}, {shown} are listed and {len(detailed)} are drawn.'))
    for each in detailed:
        assert each.first
        heading = tag('h3', f'{each.first.path} at {each.first.times[0]:.3f} s')
        details = _details(each.first, recordings, labels)
        body.append(tag('section', heading, *details, id=links[id(each)]))
    if result.omissions:
        body.append(tag('h2', 'Not compared'))
        body += limited((), [(each.what, each.why) for each in result.omissions])
    if matches := result.matches():
        body += [tag('h2', 'What matches'), *limited((), matches)]
    return document(result.verdict().capitalize(), body)


def _one_of_each_source(found: Sequence[Difference]) -> list[Difference]:
    """Put each topic's first before any second, so that one topic hides no other."""
    seen: collections.Counter[object] = collections.Counter()
    turns = {}
    for each in found:
        source = each.first and each.first.steps[0]
        turns[id(each)] = seen[source]
        seen[source] += 1
    return sorted(found, key=lambda each: turns[id(each)])


def _row(difference: Difference, link: str) -> list[Element | str]:
    if not (first := difference.first):
        return ['', difference.name, '', '', difference.extent()]
    when = f'{first.times[0]:.3f} s'
    cell = tag('a', when, href=f'#{link}') if link else when
    return [cell, first.path, *first.values, difference.extent()]


def _details(first: Mismatch, recordings: Sequence[Recording], labels: Labels) -> list[Element]:
    name = str(first.steps[0])
    time = first.times[0]
    starts, ends = zip(*map(whole_window, recordings), strict=True)
    start = min(starts)
    end = max(ends)
    window = max(time - MARGIN_S, min(start, time)), min(time + MARGIN_S, max(end, time + 1e-3))
    parts = [note(f'{first.values[0]} in {labels[0]} and {first.values[1]} in {labels[1]}')]
    try:
        if all(name in recording.cameras for recording in recordings) and 'data' in first.steps:
            return [*parts, _pictures([side.cameras[name] for side in recordings], first, labels)]
        if all(side.recorded_log and name in side.topics for side in recordings):
            parts += _of_messages(first, recordings, window, labels)
        else:
            both = [RunColumns(side).envelopes([name], *window, SLICES) for side in recordings]
            charts = _overlay(name, [side.get(name) for side in both], labels, window, time)
            parts.append(tag('div', *charts, class_='plots'))
        if all(name in drawable_topics(side) for side in recordings):
            theirs = top_view(recordings[1], [name])
            if theirs and (ours := top_view(recordings[0], [name], theirs)):
                parts.append(_pictures([ours, theirs], first, labels))
    except FormatError as error:
        parts.append(note(f'The values cannot be shown: {error}'))
    return parts


def _pictures(cameras: Sequence[Any], first: Mismatch, labels: Labels) -> Element:
    # A microsecond later, so that rounding does not pick the image before.
    times = [time + 1e-6 for time in first.times]
    return tag('div', *map(picture, cameras, times, labels), class_='pictures')


def _overlay(
    title: str,
    sides: Sequence[Envelope | None],
    labels: Labels,
    window: Interval,
    mark: float,
    unit: str = ' s',
) -> list[Element]:
    lines = [
        ChartLine(labels[side], values, COLOURS[side], is_dashed=side == 1)
        for side, values in enumerate(sides)
        if values is not None
    ]
    # The dashed line comes first, and so lies on top: where the runs agree, both show.
    return [line_chart(title, lines[::-1], window, [(mark, mark)], unit=unit)] if lines else []


def _envelope(places: Sequence[float], values: Sequence[Any], window: Interval) -> Envelope | None:
    numbers = [value if isinstance(value, int | float | np.number) else np.nan for value in values]
    readings = [('', np.array(places, float), np.array(numbers, float))]
    return envelopes_of(readings, *window, SLICES).get('')


def _value(message: Message, steps: Steps) -> Any:
    with contextlib.suppress(FormatError):
        return value_along(message.values, message.schema, steps[1:])
    return None


class _ValueHistory(NamedTuple):
    """A field's times and values in a window, and the message that is nearest to a time."""

    times: list[float]
    values: list[Any]
    nearest: Message | None


def _history(recording: Recording, steps: Steps, window: Interval, time: float) -> _ValueHistory:
    times = list[float]()
    values = []
    nearest = None
    least = math.inf
    for message in messages_near(recording, [str(steps[0])], *window):
        message_time = (message.time_ns - recording.start_ns) / NS_PER_S
        if window[0] <= message_time <= window[1]:
            value = len(times) + 1 if len(steps) == 1 else _value(message, steps)
            if isinstance(value, list) and value and isinstance(value[0], str):
                value = ', '.join(value)
            if value is not None:
                times.append(message_time)
                values.append(len(value) if isinstance(value, list | np.ndarray) else value)
                if abs(message_time - time) < least:
                    nearest = message
                    least = abs(message_time - time)
    return _ValueHistory(times, values, nearest)


def _of_messages(
    first: Mismatch, recordings: Sequence[Recording], window: Interval, labels: Labels
) -> Iterator[Element]:
    steps = first.steps
    time = first.times[0]
    sides = [_history(r, steps, window, t) for r, t in zip(recordings, first.times, strict=True)]
    if any(isinstance(value, str) for side in sides for value in side.values):
        yield _text_changes(sides, labels, time)
        return
    is_length = first.values[0].startswith('of length')
    title = f'messages on {steps[0]}, counted' if len(steps) == 1 else dotted(steps)
    title = f'length of {title}' if is_length else title
    envelopes = [_envelope(side.times, side.values, window) for side in sides]
    charts = _overlay(title, envelopes, labels, window, time)
    numbered = [place for place, step in enumerate(steps) if isinstance(step, int)]
    messages = [side.nearest for side in sides if side.nearest]
    if numbered and len(messages) == 2:
        before = steps[: numbered[-1]]
        (index, *after) = steps[numbered[-1] :]
        counts = [len(_value(message, before)) for message in messages]
        across = -0.5, max(counts) - 0.5
        lines = []
        for message, count in zip(messages, counts, strict=True):
            items = (_value(message, (*before, i, *after)) for i in range(count))
            values = list(items) if after else _value(message, before)
            lines.append(_envelope(range(count), values, across))
        title = f'{dotted((*before, "*", *after))} at {time:.3f} s, by index'
        charts += _overlay(title, lines, labels, across, float(index), '')
    yield tag('div', *charts, class_='plots')


def _text_changes(sides: Sequence[_ValueHistory], labels: Labels, time: float) -> Element:
    """Return each side's changes of a text that are nearest to a time."""
    changes = []
    for side, (times, texts, _) in enumerate(sides):
        of_side = [
            (t, side, text)
            for i, (t, text) in enumerate(zip(times, texts, strict=True))
            if not i or text != texts[i - 1]
        ]
        changes += sorted(of_side, key=lambda change: abs(change[0] - time))[:_MAX_CHANGES]
    rows: dict[str, list[str]] = {}
    for changed_at, side, text in sorted(changes):
        rows.setdefault(f'{changed_at:.3f} s', ['', ''])[side] = repr(text)
    return table(('From', *labels), [(when, *texts) for when, texts in rows.items()])

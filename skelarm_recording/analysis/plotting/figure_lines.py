"""The lines of a figure's channels: through every message, or else through the frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from skelarm_recording.analysis.plotting.channels import Channel
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.sources import RunSources
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.series.lines import NO_LINE, Line


class DrawnLine(NamedTuple):
    """The points of a channel, and of its reference if it has one."""

    channel: Channel
    line: Line
    reference: Line | None


class _LineKey(NamedTuple):
    """A channel, or its command."""

    id: str
    is_command: bool = False


def channel_lines(run: PlottedRun, indices: Sequence[int], view: Viewport) -> dict[int, DrawnLine]:
    """Return the lines of some of a run's channels, by index."""
    ids = {index: run.channels[index]['id'] for index in indices}
    referred = [id for index, id in ids.items() if index in run.references]
    wanted = [_LineKey(id) for id in ids.values()]
    if run.second is None:
        lines = _lines(run, [*wanted, *(_LineKey(id, True) for id in referred)], view)
        references = {id: lines[_LineKey(id, True)] for id in referred}
    else:
        lines = _lines(run, wanted, view)
        shift = run.first_time - run.second.first_time
        their_view = Viewport(view.start - shift, view.end - shift, view.width)
        theirs = _lines(run.second, [_LineKey(id) for id in referred], their_view)
        references = {id: theirs[_LineKey(id)].shifted(shift) for id in referred}
    return {
        index: DrawnLine(run.channels[index], lines[_LineKey(id)], references.get(id))
        for index, id in ids.items()
    }


def _lines(run: PlottedRun, wanted: Sequence[_LineKey], view: Viewport) -> dict[_LineKey, Line]:
    sources = RunSources(run, is_one_view=True)
    of_messages = {each: source for each in wanted if (source := sources.source(*each))}
    found, _ = sources.reader.lines(list(of_messages.values()), view)
    end = min(view.end, run.span[1])
    lines = {each: line.stepped(end) for each, line in zip(of_messages, found, strict=True)}
    if others := [each for each in wanted if each not in lines]:
        lines.update(_of_frames(run.sampled() if run.is_outline else run, others, view))
    return lines


def _of_frames(
    run: PlottedRun, wanted: Sequence[_LineKey], view: Viewport
) -> dict[_LineKey, Line]:
    places = {described['id']: place for place, described in enumerate(run.channels)}
    # The frames of a bag may lack a channel of its outline, if they end before its messages.
    traces = {
        each: run.trace(places[each.id], each.is_command) for each in wanted if each.id in places
    }
    lines = dict.fromkeys(wanted, NO_LINE)
    for each, values in zip(traces, run.values(list(traces.values())), strict=True):
        lines[each] = Line(run.times, values).within(*view, run.breaks)
    return lines

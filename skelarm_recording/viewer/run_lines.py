"""The lines of a finished run and of its reference: from the messages, or else from the frames."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.sources import RunSources
from skelarm_recording.errors import ParameterError
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.series.lines import NO_LINE, Line
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.expressions import Expressions, is_expression

#: After this long a plot is drawn from what has been read so far, and the page asks again.
PARTIAL_REPLY_AFTER_S = 0.15
#: The last sample before a gap is looked for this far back at first, and on this many pixels.
_LOOK_BACK_S = 4.0
_SEARCH_WIDTH = 256


class Lines(NamedTuple):
    """Each channel's line and reference, and the fraction of them that has been read."""

    measured: list[Line]
    references: list[Line]
    fraction_read: float


class _Wanted(NamedTuple):
    """A line to fill in: at `row` of the `lines` of the reply."""

    lines: list[Line]
    row: int
    id: str
    is_command: bool = False


class RunLines:
    """Serves lines on the first run's axis, on which a second run begins at the first frame."""

    def __init__(self, run: PlottedRun) -> None:
        self._run = run
        self._lock = threading.Lock()
        self.sides = [RunSources(each) for each in (run, run.second) if each is not None]
        self.expressions = [Expressions(side.recording) for side in self.sides]
        self._has_replied = False
        is_outline = any(side.run.is_outline for side in self.sides)
        self._sampled = Deferred(run.sampled if is_outline else lambda: run)

    def close(self) -> None:
        """Stop reading."""
        self._run.close()
        self._sampled.future.add_done_callback(
            lambda done: None if done.exception() else done.result().close()
        )

    def shift(self, side: RunSources) -> float:
        """Return the seconds to add to a run's times."""
        return self._run.span[0] - side.run.span[0]

    @property
    def span(self) -> tuple[float, float]:
        """The first and last time of either run."""
        return self._run.span[0], max(side.run.span[1] + self.shift(side) for side in self.sides)

    def lines(self, ids: Sequence[str], start: float, end: float, width: int) -> Lines:
        """Return the points of some channels between two times, on `width` pixels."""
        measured = [NO_LINE] * len(ids)
        references = [NO_LINE] * len(ids)
        first = self.sides[0]
        second = self.sides[-1]
        wanted = {side: list[_Wanted]() for side in self.sides}
        with self._lock:
            for row, id in enumerate(ids):
                if is_expression(id):
                    continue
                wanted[first].append(_Wanted(measured, row, id))
                if second is first:
                    if first.places.get(id) in self._run.references:
                        wanted[first].append(_Wanted(references, row, id, True))
                else:
                    with contextlib.suppress(ParameterError):  # The second run lacks it.
                        second.source(id)
                        wanted[second].append(_Wanted(references, row, id))
            view = Viewport(start, end, width)
            fraction_read = min(self._fill(side, each, view) for side, each in wanted.items())
            self._has_replied = True
        for side, expressions, lines in zip(
            self.sides, self.expressions, (measured, references), strict=False
        ):
            shift = self.shift(side)
            for row, id in enumerate(ids):
                if is_expression(id):
                    line = expressions.line(id, Viewport(start - shift, end - shift, width))
                    lines[row] = line.shifted(shift)
                if second is not first:
                    lines[row] = _ended(lines[row], side.run.span[1] + shift, end)
        return Lines(measured, references, fraction_read)

    def last(self, id: str, time: float, is_reference: bool) -> tuple[float, float] | None:
        """Return the time and value of a line's last sample up to `time`, if it has any."""
        start = time - _LOOK_BACK_S
        line = self._known(id, is_reference, start, time)
        while not len(line.times):
            if start <= self.span[0]:
                return None
            start = time - 16 * (time - start)
            line = self._known(id, is_reference, start, time)
        # A wide view has only the extremes of each pixel, so the last pixel is looked into.
        while len(line.times) > 3:
            closer = self._known(id, is_reference, line.times[-3], line.times[-1])
            if not len(closer.times) or closer.times[-3:][0] <= line.times[-3]:
                break
            line = closer
        return float(line.times[-1]), float(line.values[-1])

    def _known(self, id: str, is_reference: bool, start: float, end: float) -> Line:
        """Return the points that have a value, up to `end`, once all are read."""
        found = self.lines([id], start, end, _SEARCH_WIDTH)
        while found.fraction_read < 1:
            found = self.lines([id], start, end, _SEARCH_WIDTH)
        (line,) = found.references if is_reference else found.measured
        is_known = np.isfinite(line.values) & (line.times <= end + 1e-6)
        return Line(line.times[is_known], line.values[is_known])

    def _fill(self, side: RunSources, wanted: list[_Wanted], view: Viewport) -> float:
        shift = self.shift(side)
        view = Viewport(view.start - shift, view.end - shift, view.width)
        of_messages = []
        sources = []
        of_frames = []
        for each in wanted:
            if source := side.source(each.id, each.is_command):
                of_messages.append(each)
                sources.append(source)
            else:
                of_frames.append(each)
        deadline = time.monotonic() + (PARTIAL_REPLY_AFTER_S if self._has_replied else 0)
        lines, fraction = side.reader.lines(sources, view, deadline)
        if of_frames:
            framed, framed_fraction = self._of_frames(side, of_frames, view)
            lines = lines + framed
            fraction = min(fraction, framed_fraction)
        for each, line in zip(of_messages + of_frames, lines, strict=True):
            each.lines[each.row] = line.shifted(shift)
        return fraction

    def _of_frames(
        self, side: RunSources, wanted: list[_Wanted], view: Viewport
    ) -> tuple[list[Line], float]:
        run = self._sampled.result(PARTIAL_REPLY_AFTER_S)
        if run and side is not self.sides[0]:
            run = run.second
        if run is None:
            return [NO_LINE] * len(wanted), 0.0
        places = {described['id']: place for place, described in enumerate(run.channels)}
        ids = [each.id for each in wanted if each.id in places]
        pairs, fraction = run.lines([places[id] for id in ids], PARTIAL_REPLY_AFTER_S)
        by_id = dict(zip(ids, pairs, strict=True))
        lines = []
        for each in wanted:
            measured, command = by_id.get(each.id, (None, None))
            values = command if each.is_command else measured
            line = NO_LINE if values is None else Line(run.times, values)
            lines.append(line.within(*view, run.breaks[: len(line.times)]))
        return lines, fraction


def _ended(line: Line, run_end: float, view_end: float) -> Line:
    """Stop a held line where its run ends, since the other run may go on."""
    if not (line.is_held and len(line.times) and line.times[-1] <= run_end < view_end):
        return line
    times = np.append(line.times, [run_end, np.nextafter(run_end + 1e-6, np.inf)])
    return Line(times, np.append(line.values, [line.values[-1], np.nan]), is_held=True)

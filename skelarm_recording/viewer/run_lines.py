"""The lines of a finished run and of its reference: from the messages, or else from the frames."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from skelarm_recording.analysis.columns import RunColumns
from skelarm_recording.analysis.plotting.channels import ROOT_ROTATION
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.traces import Trace
from skelarm_recording.errors import ParameterError
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.message_fields import number_reader, topic_named
from skelarm_recording.viewer.message_series import NO_LINE, Line, MessageSeries, Source

#: After this long a plot is drawn from what has been read so far, and the page asks again.
PARTIAL_REPLY_AFTER_S = 0.15
#: A view with more messages of a topic than this is drawn from the frames that the file holds.
MAX_MESSAGES_IN_VIEW = 100_000


class Lines(NamedTuple):
    """Each channel's line and reference, and whether frames stand in for any messages."""

    own: list[Line]
    references: list[Line]
    fraction_read: float
    skips_messages: bool


class RunSources:
    """Where the channels of one recording come from. An id ``/topic:path`` is any number."""

    def __init__(self, run: PlottedRun) -> None:
        self.run, self.recording = run, run.recording
        self._reader = RunColumns(self.recording)
        self.places = {described['id']: place for place, described in enumerate(run.channels)}
        self._sources: dict[tuple[str, bool], Source | None] = {}
        self.series = MessageSeries(self.recording, self.span)

    @functools.cached_property
    def _extent(self) -> tuple[int, float]:
        return self.recording.extent()

    @property
    def frames(self) -> int:
        """The number of frames."""
        return self._extent[0] if self.run.is_outline else len(self.run.times)

    @property
    def span(self) -> tuple[float, float]:
        """The first and last time, which reading an archive may correct."""
        if self.run.is_outline:
            return 0.0, max(self._extent[1], self.recording.end_of_messages)
        cameras = (camera.times for camera in self.recording.cameras.values() if len(camera))
        axes = [self.run.times[[0, -1]]] if len(self.run.times) else cameras
        ends = [float(end) for times in axes for end in (times.min(), times.max())] or [0.0]
        return min(ends), max(*ends, self.recording.end_of_messages or ends[0])

    @functools.cached_property
    def _columns(self) -> dict[tuple[str, int] | None, tuple[str, str]]:
        """The name in ``to_dataframe`` and the topic of each stored column."""
        columns = self._reader.columns
        return {(own.channel, own.place): (name, own.topic) for name, own in columns.items()}

    @functools.cached_property
    def ids(self) -> dict[str, str]:
        """The channels' ids by their names in ``to_dataframe``."""
        stored = (trace for trace in self.run.traces if trace.origin in self._columns)
        return {self._columns[trace.origin][0]: trace.channel['id'] for trace in stored}

    def source(self, id: str, is_command: bool = False) -> Source | None:
        """Return how a channel, or its command, is read from messages, if it can be."""
        if (id, is_command) not in self._sources:
            if id in self.places:
                place = self.places[id]
                trace = self.run.references[place] if is_command else self.run.traces[place]
                found = self._source_of(trace, is_command)
            elif id.startswith('/') and ':' in id:
                topic, _, path = id.partition(':')
                found = Source(topic, number_reader(topic_named(self.recording, topic), path))
            else:
                raise ParameterError(f'there is no channel {id[:80]!r}')
            self._sources[id, is_command] = found
        return self._sources[id, is_command]

    def _source_of(self, trace: Trace, is_command: bool) -> Source | None:
        log = self.recording.recorded_log
        if log is None or trace.origin is None:
            return None
        channel, (name, topic) = trace.origin[0], self._columns.get(trace.origin, ('', ''))
        signal = self._reader.signal(name, log) if topic in log.topics else None
        if signal is None:
            return None
        return Source(topic, signal.readers[topic], channel in ROOT_ROTATION, is_command)


class _Wanted(NamedTuple):
    """A line to fill in: at `row` of the `lines` of the reply."""

    lines: list[Line]
    row: int
    id: str
    is_command: bool = False


class RunLines:
    """Serves lines on the first run's axis, on which a second run begins at the first frame."""

    def __init__(self, run: PlottedRun) -> None:
        self._run, self._lock = run, threading.Lock()
        self.sides = [RunSources(own) for own in (run, run.second) if own is not None]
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
        return self.sides[0].span[0] - side.span[0]

    @property
    def span(self) -> tuple[float, float]:
        """The first and last time of either run."""
        return self.sides[0].span[0], max(side.span[1] + self.shift(side) for side in self.sides)

    @contextlib.contextmanager
    def frames(self) -> Iterator[PlottedRun]:
        """Give the run with its frames, for which a bag is sampled, to this thread alone."""
        sampled = self._sampled.result(None)
        assert sampled is not None
        with self._lock:
            yield sampled

    def lines(self, ids: Sequence[str], start: float, end: float, width: int) -> Lines:
        """Return the points of some channels on `width` pixels."""
        own, references = [NO_LINE] * len(ids), [NO_LINE] * len(ids)
        first, second = self.sides[0], self.sides[-1]
        wanted = {side: list[_Wanted]() for side in self.sides}
        with self._lock:
            for row, id in enumerate(ids):
                wanted[first].append(_Wanted(own, row, id))
                if second is first:
                    if first.places.get(id) in self._run.references:
                        wanted[first].append(_Wanted(references, row, id, True))
                else:
                    with contextlib.suppress(ParameterError):  # The second run lacks it.
                        second.source(id)
                        wanted[second].append(_Wanted(references, row, id))
            filled = [self._fill(side, each, start, end, width) for side, each in wanted.items()]
            self._has_replied = True
        return Lines(own, references, min(f for f, _ in filled), any(s for _, s in filled))

    def _fill(
        self, side: RunSources, wanted: list[_Wanted], start: float, end: float, width: int
    ) -> tuple[float, bool]:
        shift, skips_messages = self.shift(side), False
        view = start - shift, end - shift, width
        of_messages, sources, of_frames = [], [], []
        for each in wanted:
            source = side.source(each.id, each.is_command)
            has_frames = not side.run.is_outline and each.id in side.places
            count = side.series.count_within(source.topic, end - start) if source else 0
            if has_frames and count > MAX_MESSAGES_IN_VIEW:
                source, skips_messages = None, True
            if source:
                of_messages.append(each)
                sources.append(source)
            else:
                of_frames.append(each)
        deadline = time.monotonic() + (PARTIAL_REPLY_AFTER_S if self._has_replied else 0)
        lines, fraction = side.series.lines(sources, *view, deadline)
        if of_frames:
            framed, framed_fraction = self._of_frames(side, of_frames, *view)
            lines, fraction = lines + framed, min(fraction, framed_fraction)
        for each, line in zip(of_messages + of_frames, lines, strict=True):
            each.lines[each.row] = line._replace(times=line.times + shift)
        return fraction, skips_messages

    def _of_frames(
        self, side: RunSources, wanted: list[_Wanted], start: float, end: float, width: int
    ) -> tuple[list[Line], float]:
        run = self._sampled.result(PARTIAL_REPLY_AFTER_S)
        run = run.second if run and side is not self.sides[0] else run
        if run is None:
            return [NO_LINE] * len(wanted), 0.0
        places = {described['id']: place for place, described in enumerate(run.channels)}
        ids = [each.id for each in wanted if each.id in places]
        pairs, fraction = run.lines([places[id] for id in ids], PARTIAL_REPLY_AFTER_S)
        by_id, lines = dict(zip(ids, pairs, strict=True)), []
        for each in wanted:
            values = by_id.get(each.id, (None, None))[each.is_command]
            line = NO_LINE if values is None else Line(run.times, values)
            lines.append(line.within(start, end, width, run.breaks[: len(line.times)]))
        return lines, fraction

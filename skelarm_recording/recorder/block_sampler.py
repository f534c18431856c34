"""A sampler that turns a steady run of joint messages into a block of frames at once."""

from __future__ import annotations

from collections.abc import Collection
from typing import Protocol

import numpy as np

from skelarm_recording.recorder.cdr import JointPattern
from skelarm_recording.recorder.held import Entry
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import Source
from skelarm_recording.sampling.sampler import Sampler, Sink

#: A run is ended once its frames, or its messages, hold this much.
RUN_BYTES = 1 << 19
_WORTH_A_BLOCK = 4


class BlockSink(Sink, Protocol):
    """A sink that only counts joint messages."""

    def block(self, source: Source, number: int, times_ns: np.ndarray, rows: np.ndarray) -> None:
        """Take frames from `number` on, each made by one message of `source`."""


def suits_blocks(settings: RecorderSettings) -> bool:
    """Return whether each joint message becomes a frame of one state log, and nothing else."""
    splits = settings.split_duration or settings.split_size
    is_plain = not (settings.rate or splits or settings.on_static == 'omit')
    return is_plain and set(settings.formats) == {'sklog'}


class BlockSampler(Sampler):
    """Gives the frames that `Sampler` gives, but later, so it is for files and not for robots.

    A run is joint messages of one topic that differ only in their numbers and rising stamps. Its
    first and last go the plain way, which leaves the sampler as it would be after them all.
    """

    def __init__(self, settings: RecorderSettings, sources: Collection[Source], sink: BlockSink):
        super().__init__(settings, sources, sink)
        self._block_sink = sink
        #: The topic of the run, once its first frame is made, and the messages after that.
        self._source: Source | None = None
        self._run: list[Entry] = []
        self._pattern: JointPattern | None = None
        self._room = 0

    def finish(self, now_ns: int) -> None:
        super().finish(now_ns)
        self._end_run()

    def _take_due(self, due: list[Entry]) -> None:
        for entry in due:
            if self._continues_run(entry):
                self._run.append(entry)
                self._closed_ns = entry.time_ns
            else:
                self._end_run()
                self._begin_run(entry)

    def _continues_run(self, entry: Entry) -> bool:
        return (
            entry.source is self._source
            and self._pattern is not None
            and entry.time_ns > self._closed_ns
            and len(self._run) < self._room
            and self._pattern.fits(entry.payload)
        )

    def _begin_run(self, entry: Entry) -> None:
        source, payload, health = entry.source, entry.payload, self.health[entry.source.name]
        bad_before = health.bad
        super()._take_due([entry])
        is_held = health.bad == bad_before and entry.time_ns == self._closed_ns
        if source.is_joints and isinstance(payload, bytes) and is_held:
            self._source, self._pattern = source, source.joint_pattern(payload)
            self._room = RUN_BYTES // max(self._held.row.nbytes, len(payload))

    def _end_run(self) -> None:
        run, self._source, self._run = self._run, None, []
        if len(run) >= _WORTH_A_BLOCK:
            self._emit_block(run[:-1])
            del run[:-1]
        if run:
            self._closed_ns = run[0].time_ns
            super()._take_due(run)

    def _emit_block(self, entries: list[Entry]) -> None:
        assert self._pattern and self.start_ns is not None
        source, times = entries[0].source, [entry.time_ns for entry in entries]
        health, times_ns = self.health[source.name], np.array(times)
        for time_ns in times:
            health.saw(time_ns)
        values = self._pattern.read([entry.payload for entry in entries])
        rows = self.columns.joint_frames(self._held.row, source, values, times_ns - self.start_ns)
        self._block_sink.block(source, self._next_frame, times_ns, rows)
        self._next_frame += len(rows)

"""`Part`: a slice that moves a whole recording to its place after others."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skelarm_recording.messages.topics import Message, arrival_order
from skelarm_recording.recording.frames import FrameBlock
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Stream, Table
from skelarm_recording.recording.video import VideoCamera
from skelarm_recording.recording.view.slices import Slice

if TYPE_CHECKING:
    import pandas as pd


class Offsets(NamedTuple):
    """What is added to a part's frame numbers, times, clock readings and arrival numbers."""

    frames: int
    seconds: float
    clock_ns: int
    arrivals: int


class Part(Slice):
    """One part of a joined recording.

    Parameters
    ----------
    repeated
        By topic, the video messages that it repeats from the part before. They are left out.
    """

    def __init__(
        self, source: Recording, offsets: Offsets, repeated: Mapping[str, Sequence[Message]]
    ) -> None:
        super().__init__(source)
        self.offsets = offsets
        self._repeated = repeated
        for name, messages in repeated.items():
            camera = self.cameras[name]
            assert isinstance(camera, VideoCamera)
            self.cameras[name] = camera.without_first(len(messages))

    @property
    def start_ns(self) -> int:
        return self.source.start_ns + self.offsets.clock_ns

    def changes(self, item: Table | Stream) -> bool:
        return True

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        for numbers, times, channels in super().blocks(names):
            yield FrameBlock(self.frame_numbers(numbers), self.times(times), channels)

    def rows(self, table: Table) -> Iterator[Sequence[Any]]:
        by_name = {
            'frame': self.offsets.frames,
            'time_ns': self.offsets.clock_ns,
            'receive_ns': self.offsets.clock_ns,
        }
        by_column = {
            column: by_name[name] for column, name in enumerate(table.columns) if name in by_name
        }
        for row in table.rows():
            cells = list(row)
            for column, offset in by_column.items():
                cells[column] += offset
            yield cells

    def takes_dataframe(self, table: Table) -> bool:
        is_of_messages = 'arrival' in table.columns
        return is_of_messages and not self.offsets.clock_ns

    def dataframe(self, whole: pd.DataFrame) -> pd.DataFrame:
        return whole.assign(frame=whole['frame'] + self.offsets.frames)

    def frame_numbers(self, numbers: np.ndarray) -> np.ndarray:
        return numbers + self.offsets.frames

    def times(self, seconds: np.ndarray) -> np.ndarray:
        return seconds + self.offsets.seconds

    def count(self, topic: str) -> int:
        return super().count(topic) - len(self._repeated.get(topic, ()))

    def span_ns(self) -> tuple[int, int] | None:
        span = super().span_ns()
        if span is None:
            return None
        first_ns, last_ns = span
        return first_ns + self.offsets.clock_ns, last_ns + self.offsets.clock_ns

    def shift_at(self, receive_ns: int) -> int:
        return self.offsets.clock_ns

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Message]:
        if start_ns is not None:
            start_ns -= self.offsets.clock_ns
        return self._moved(super().read(topics, start_ns))

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return self._moved(super().before(topic, end_ns - self.offsets.clock_ns))

    def _moved(self, messages: Iterator[Message]) -> Iterator[Message]:
        frames, _, clock_ns, arrivals = self.offsets
        for old in messages:
            repeated = self._repeated.get(old.topic)
            if repeated and arrival_order(old) <= arrival_order(repeated[-1]):
                continue
            new = old.moved(old.frame + frames, old.time_ns + clock_ns, old.receive_ns + clock_ns)
            new.arrival += arrivals
            new.shift_ns += clock_ns
            yield new

"""`Slice`: what a view takes of one recording, and where it puts that."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.recording.frames import FrameBlock
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Stream, Table

if TYPE_CHECKING:
    import pandas as pd


class Slice:
    """All of a recording, unchanged. A subclass overrides what it leaves out or moves.

    Attributes
    ----------
    length, shapes, meta
        Those of the frames that `blocks` yields, as in `Frames`.
    tables, cameras, clouds
        Those of the source that are taken, by name.
    has_messages
        Whether the methods on messages may be called.
    """

    def __init__(self, source: Recording) -> None:
        self.source = source
        self.length = source.grid.length
        self.shapes = source.grid.shapes
        self.meta = source.grid.meta
        self.tables = dict(source.tables)
        self.cameras = dict(source.cameras)
        self.clouds = dict(source.clouds)
        self.has_messages = source.recorded_log is not None

    @property
    def start_ns(self) -> int:
        """The reading of the view's clock at which the slice begins."""
        return self.source.start_ns

    def changes(self, item: Table | Stream) -> bool:
        """Tell whether a table, camera or cloud comes out other than it went in."""
        return False

    # The grid

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        """Yield the frames of the named channels."""
        return self.source.grid.blocks(names)

    # Tables

    def rows(self, table: Table) -> Iterator[Sequence[Any]]:
        """Yield the rows that are taken of one of `tables`."""
        return table.rows()

    def count_rows(self, table: Table) -> int:
        """Return how many `rows` yields."""
        return len(table)

    def takes_dataframe(self, table: Table) -> bool:
        """Tell whether `dataframe` can stand in for `rows`, which is far slower."""
        return not self.changes(table)

    def dataframe(self, whole: pd.DataFrame) -> pd.DataFrame:
        """Do to all rows of a table at once what `rows` does to each."""
        return whole

    # Cameras and clouds

    def indexes(self, stream: Stream) -> Sequence[int]:
        """Return which items are taken of one of `cameras` or `clouds`."""
        return range(len(stream))

    def frame_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Return the view's numbers for frames of the source."""
        return numbers

    def times(self, seconds: np.ndarray) -> np.ndarray:
        """Return times of the source on the view's axis."""
        return seconds

    # Messages: each method means what the one of `MessageLog` does.

    @property
    def log(self) -> MessageLog:
        """The source's messages."""
        assert self.source.recorded_log is not None
        return self.source.recorded_log

    def topics(self) -> dict[str, Topic]:
        """Return the topics that have messages."""
        return self.log.topics

    def count(self, topic: str) -> int:
        """Return how many messages a topic has, which is 0 if the source lacks it."""
        return self.log.count(topic) if topic in self.log.topics else 0

    def span_ns(self) -> tuple[int, int] | None:
        """Return the first and last receive time, or None if there are no messages."""
        return self.log.span_ns()

    def shift_at(self, receive_ns: int) -> int:
        """Return what joining parts has added to the times of the messages received then."""
        return self.log.shift_at(receive_ns)

    def read(self, topics: Collection[str], start_ns: int | None) -> Iterator[Message]:
        """Yield the messages received at or after `start_ns`, of those topics that it has."""
        return self.log.read([topic for topic in topics if topic in self.log.topics], start_ns)

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        """Yield a topic's messages received before `end_ns`, newest first."""
        return self.log.before(topic, end_ns) if topic in self.log.topics else iter(())

"""The chunks of a bag's files, cut where the recorder's clock was reset."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.bag.reading.file_notes import FileNotes
from skelarm_recording.formats.bag.reading.resets import may_have_resets, reset_rows
from skelarm_recording.formats.bag.storage.base import MessageIndex, Storage, StoredChunk

#: In place of a topic's number, for messages that are not read.
LEFT_OUT = -1


@dataclasses.dataclass
class BagFile:
    """One file of a bag. `topics` has the topic's index in `Bag.names` for each connection id."""

    path: Path
    storage: Storage
    topics: dict[int, int] = dataclasses.field(default_factory=dict)
    is_ros1: bool = False

    @functools.cached_property
    def _ids_and_topics(self) -> np.ndarray:
        past_every_id = (np.iinfo(np.int64).max, LEFT_OUT)
        return np.array([*sorted(self.topics.items()), past_every_id], np.int64).T

    def topics_of(self, ids: np.ndarray) -> np.ndarray:
        """Return the topic's number for each of some connection ids."""
        known_ids, topics = self._ids_and_topics
        return topics[known_ids.searchsorted(ids)]


class ChunkSlice(NamedTuple):
    """The `rows` of a chunk that came after so many `resets` of the clock, and before the next."""

    first_ns: int
    last_ns: int
    resets: int
    file: BagFile
    chunk: StoredChunk
    rows: slice = slice(None)


def split_at_resets(
    chunks: Sequence[tuple[BagFile, StoredChunk]],
    notes: FileNotes,
    read_index: Callable[[BagFile, StoredChunk], MessageIndex],
) -> list[ChunkSlice]:
    """Return the slices of a bag's chunks. Most chunks are one slice.

    Parameters
    ----------
    chunks
        In the order in which they were written.
    notes
        Of all the files. Our recorder begins another file at a jump, and notes that it did.
    read_index
        Returns the index of a chunk, which is empty if that is damaged.
    """
    if notes.are_parts or not may_have_resets([chunk for _, chunk in chunks]):
        resets_before = notes.count_resets({file.path for file, _ in chunks})
        return [
            ChunkSlice(chunk.first_ns, chunk.last_ns, resets_before[file.path], file, chunk)
            for file, chunk in chunks
        ]
    slices: list[ChunkSlice] = []
    indexes = ((file, read_index(file, chunk)) for file, chunk in chunks)
    found = reset_rows((index.times, file.topics_of(index.ids)) for file, index in indexes)
    resets = 0
    for (file, chunk), (times_ns, topics, cuts) in zip(chunks, found, strict=True):
        for number, (first, end) in enumerate(itertools.pairwise([0, *cuts, None])):
            if number and slices:
                resets = slices[-1].resets + 1
            rows = slice(first, end)
            kept_ns = times_ns[rows][topics[rows] != LEFT_OUT]
            if len(kept_ns):
                first_ns = int(kept_ns.min())
                last_ns = int(kept_ns.max())
                slices.append(ChunkSlice(first_ns, last_ns, resets, file, chunk, rows))
    return slices

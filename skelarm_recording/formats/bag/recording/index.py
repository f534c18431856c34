"""When each message of a bag was received and where it lies, in memory that does not grow."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.formats.bag.reading.clocks import BagEpoch
from skelarm_recording.formats.bag.reading.entries import ENTRY, join_entries
from skelarm_recording.formats.bag.storage.spool import KeptArray

#: An `ENTRY`, and the message's row: its rank in order of arrival.
NUMBERED_ENTRY = np.dtype([*ENTRY.descr, ('row', 'i8')])
#: The index is kept in pages of about this many messages, which follow each other in time.
PAGE_MESSAGES = 1 << 15


class _Block(NamedTuple):
    """A topic's part of a page: where that starts, and the receive time of its last message."""

    page: KeptArray
    start: int
    last_ns: int


class TopicIndex:
    """The `NUMBERED_ENTRY` of each message of a topic, by time. Slice it as one does an array.

    Attributes
    ----------
    first_row, first_ns, last_ns
        The row of its first message, and the receive times of its first and last.
    """

    def __init__(self, first_row: int, first_ns: int) -> None:
        self.first_row = first_row
        self.first_ns = first_ns
        self.last_ns = first_ns
        self._blocks: list[_Block] = []
        #: How many messages come before each block, and then how many there are in all.
        self._edges = [0]

    def extend(self, page: KeptArray, start: int, count: int, last_ns: int) -> None:
        """Add `count` messages that the next `page` has from `start` on, up to `last_ns`."""
        self._blocks.append(_Block(page, start, last_ns))
        self._edges.append(self._edges[-1] + count)
        self.last_ns = last_ns

    def __len__(self) -> int:
        return self._edges[-1]

    def __getitem__(self, part: slice) -> np.ndarray:
        return join_entries(list(self.blocks(part)), NUMBERED_ENTRY)

    def blocks(self, part: slice = slice(None)) -> Iterator[np.ndarray]:
        """Yield the entries of a slice, a page at a time."""
        first, end, _ = part.indices(len(self))
        while first < end:
            number = bisect.bisect_right(self._edges, first) - 1
            block = self._blocks[number]
            start = block.start + first - self._edges[number]
            count = min(end, self._edges[number + 1]) - first
            yield block.page[start : start + count]
            first += count

    def count_before(self, time_ns: int) -> int:
        """Return how many messages were received before a time."""
        if time_ns <= self.first_ns:
            return 0
        if time_ns > self.last_ns:
            return len(self)
        number = bisect.bisect_left(self._blocks, time_ns, key=lambda block: block.last_ns)
        first, end = self._edges[number : number + 2]
        return first + int(self[first:end]['time'].searchsorted(time_ns))

    def until(self, time_ns: int) -> np.ndarray:
        """Return the entries of the messages that were received at or before a time."""
        return self[: self.count_before(time_ns + 1)]


class BagIndex:
    """The messages of an epoch. Its length is their number.

    Attributes
    ----------
    topics
        The index of each topic that has messages, in the order of the bag's names.
    """

    def __init__(self, epoch: BagEpoch) -> None:
        self._spool = epoch.bag.spool
        self._pages: list[KeptArray] = []
        self._count = 0
        self._by_number: dict[int, TopicIndex] = {}
        for entries in epoch.entry_groups(epoch.bag.names, at_least=PAGE_MESSAGES):
            self._add_page(entries)
        self.topics = {
            epoch.bag.names[number]: index for number, index in sorted(self._by_number.items())
        }

    def __len__(self) -> int:
        return self._count

    def _add_page(self, entries: np.ndarray) -> None:
        """Keep the next entries, with those of each topic together."""
        counts = np.bincount(entries['topic'])
        # Small integers are sorted without comparing them.
        numbers = entries['topic'].astype(np.min_scalar_type(len(counts)))
        order = np.argsort(numbers, kind='stable')
        page = np.empty(len(entries), NUMBERED_ENTRY)
        for field in ENTRY.names or ():
            page[field] = entries[field][order]
        page['row'] = self._count + order
        kept = self._spool.keep(page)
        start = 0
        for number in np.flatnonzero(counts).tolist():
            count = int(counts[number])
            if number not in self._by_number:
                first = page[start]
                self._by_number[number] = TopicIndex(int(first['row']), int(first['time']))
            last_ns = int(page['time'][start + count - 1])
            self._by_number[number].extend(kept, start, count, last_ns)
            start += count
        self._pages.append(kept)
        self._count += len(entries)

    def pages(self) -> Iterator[np.ndarray]:
        """Yield the `NUMBERED_ENTRY` of every message, in order of arrival."""
        return (by_arrival(page[:]) for page in self._pages)


def by_arrival(entries: np.ndarray) -> np.ndarray:
    """Return the numbered entries of several topics in the order of their rows."""
    return entries.take(np.argsort(entries['row'], kind='stable'))

"""The entry by which a message of a bag is found, and the records that are read by it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from skelarm_recording.messages.packed import beginnings_of, sizes_of

#: A message: its receive time, its topic's index in `Bag.names`, its chunk slice, and its offset.
ENTRY = np.dtype([('time', 'i8'), ('topic', 'i4'), ('slice', 'i4'), ('place', 'i8')])
#: A message's first bytes, which hold its header stamp if it has one, and its size.
MESSAGE_HEAD = np.dtype([('start', 'V12'), ('size', '<u4')])


def heads_of(payloads: Sequence[bytes]) -> np.ndarray:
    """Return the `MESSAGE_HEAD` of each message."""
    heads = np.empty(len(payloads), MESSAGE_HEAD)
    heads['start'] = beginnings_of(payloads, MESSAGE_HEAD['start'].itemsize)
    heads['size'] = sizes_of(payloads)
    return heads


class BySlice:
    """Entries in groups, one for each `ChunkSlice`.

    Attributes
    ----------
    entries
        By the number of the slice, in rising order.
    places
        Where each entry has gone, counting through the groups; None if none has moved.
    """

    def __init__(self, entries: np.ndarray) -> None:
        self.entries: dict[int, np.ndarray] = {}
        self.places: np.ndarray | None = None
        if not len(entries):
            return
        numbers = entries['slice']
        if np.count_nonzero(numbers[1:] < numbers[:-1]):
            order = numbers.argsort(kind='stable')
            self.places = np.empty_like(order)
            self.places[order] = np.arange(len(order))
            entries = entries.take(order)
            numbers = entries['slice']
        changes = (numbers[1:] != numbers[:-1]).nonzero()[0] + 1
        for first, end in itertools.pairwise([0, *changes.tolist(), len(entries)]):
            self.entries[int(numbers[first])] = entries[first:end]

    def restored(self, items: np.ndarray) -> np.ndarray:
        """Given an item for each entry of each group, return them in the order of the entries."""
        return items if self.places is None else items.take(self.places, axis=0)


def join_entries(groups: Sequence[np.ndarray], dtype: np.dtype = ENTRY) -> np.ndarray:
    """Return groups of entries as one. numpy is slow to join arrays of records."""
    plain = f'V{dtype.itemsize}'
    return np.concatenate([np.empty(0, plain), *(group.view(plain) for group in groups)]).view(
        dtype
    )

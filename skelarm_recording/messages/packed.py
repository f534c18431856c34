"""Serialised messages that lie in one buffer, and need no Python object each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

#: So many messages of one size are quicker to copy together than one by one, if they are small.
_MIN_GATHERED = 16
_MAX_GATHERED_BYTES = 2048
#: Copying this many bytes between two messages costs less than copying the two apart.
_MAX_GAP_BYTES = 128
_MAX_GUESSED_BYTES = 30 << 20


class PackedPayloads(Sequence[bytes]):
    """Messages, given the offset and size of each in a buffer. An item is a copy of one."""

    def __init__(self, data: memoryview, starts: np.ndarray, sizes: np.ndarray) -> None:
        self.data = data
        self.starts = starts
        self.sizes = sizes

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return self.take(row)
        start = self.starts[row]
        return self.data[start : start + self.sizes[row]].tobytes()

    def __iter__(self) -> Iterator[bytes]:
        if self.are_alike():
            return iter(self._anywhere(self.sizes[0])[self.starts].tolist())
        data = self.data
        pairs = zip(self.starts.tolist(), self.sizes.tolist(), strict=True)
        return iter([data[start : start + size].tobytes() for start, size in pairs])

    def take(self, rows: Any) -> PackedPayloads:
        """Return the messages that a slice, a mask or indices pick, in the same buffer."""
        return PackedPayloads(self.data, self.starts[rows], self.sizes[rows])

    def are_alike(self) -> bool:
        """Tell whether they are many, small and of one size, and so best copied as a `matrix`."""
        if len(self) < _MIN_GATHERED or not 0 < self.sizes[0] <= _MAX_GATHERED_BYTES:
            return False
        return not np.count_nonzero(self.sizes != self.sizes[0])

    def matrix(self) -> np.ndarray:
        """Return messages of one size as the rows of a read-only uint8 matrix."""
        shape = len(self), int(self.sizes[0])
        if not shape[1] or (self.starts[1:] - self.starts[:-1] == shape[1]).all():
            matrix = np.ndarray(shape, np.uint8, self.data, int(self.starts[0]))
        else:
            matrix = self._anywhere(shape[1])[self.starts].view(np.uint8).reshape(shape)
        matrix.flags.writeable = False
        return matrix

    def beginnings(self, size: int) -> np.ndarray:
        """Return the first bytes of each message as ``V{size}``, or zeros if it has fewer."""
        is_long_enough = self.sizes >= size
        if len(self) and is_long_enough.all():
            return self._anywhere(size)[self.starts]
        found = np.zeros(len(self), f'V{size}')
        if is_long_enough.any():
            found[is_long_enough] = self._anywhere(size)[self.starts[is_long_enough]]
        return found

    def _anywhere(self, size: int) -> np.ndarray:
        """Return a view whose item N is the `size` bytes from the offset N on."""
        return np.ndarray(len(self.data) - size + 1, f'V{size}', self.data, 0, (1,))


class Packer:
    """Copies `count` messages into one buffer, so that those that they came from can be let go."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._added = 0
        self._data = np.empty(0, np.uint8).data
        self._used = 0
        self._starts = [np.empty(0, np.int64)]
        self._sizes = [np.empty(0, np.int64)]

    def add(self, payloads: Sequence[bytes]) -> None:
        """Append at least one message."""
        sizes = sizes_of(payloads)
        self._sizes.append(sizes)
        self._added += len(sizes)
        if not isinstance(payloads, PackedPayloads):
            self._append_rows(b''.join(payloads), sizes)
        elif payloads.are_alike():
            self._append_rows(payloads.matrix().ravel().data, sizes)
        else:
            self._append_stretches(payloads)

    def _append_rows(self, data: bytes | memoryview, sizes: np.ndarray) -> None:
        start = self._reserve(len(data))
        self._starts.append(start + sizes.cumsum() - sizes)
        self._data[start : start + len(data)] = data

    def _append_stretches(self, payloads: PackedPayloads) -> None:
        """Copy each stretch of neighbours whole, with the few bytes that lie between them."""
        starts = payloads.starts
        ends = starts + payloads.sizes
        gaps = starts[1:] - ends[:-1]
        cuts = ((gaps < 0) | (gaps > _MAX_GAP_BYTES)).nonzero()[0] + 1
        edges = np.concatenate([[0], cuts, [len(starts)]])
        firsts = starts[edges[:-1]]
        lasts = ends[edges[1:] - 1]
        new_lasts = (lasts - firsts).cumsum()
        shifts = self._reserve(int(new_lasts[-1])) + new_lasts - lasts
        self._starts.append(starts + shifts.repeat(edges[1:] - edges[:-1]))
        for first, last, shift in np.array([firsts, lasts, shifts]).T.tolist():
            self._data[first + shift : last + shift] = payloads.data[first:last]

    def _reserve(self, size: int) -> int:
        """Return the offset of room for so many more bytes."""
        start = self._used
        self._used += size
        if self._used > len(self._data):
            # Room that stays unused costs nothing, whereas growing again costs a copy.
            likely = min(2 * self._used * self._count // self._added, _MAX_GUESSED_BYTES)
            larger = np.empty(max(likely, 2 * self._used), np.uint8).data
            larger[:start] = self._data[:start]
            self._data = larger
        return start

    def finish(self) -> PackedPayloads:
        """Return all that was added."""
        starts = np.concatenate(self._starts)
        sizes = np.concatenate(self._sizes)
        return PackedPayloads(self._data[: self._used], starts, sizes)


def sizes_of(payloads: Sequence[bytes]) -> np.ndarray:
    """Return the size of each message."""
    if isinstance(payloads, PackedPayloads):
        return payloads.sizes
    return np.fromiter(map(len, payloads), np.int64, len(payloads))


def begins_with(payloads: Sequence[bytes], prefix: bytes) -> bool:
    """Tell whether the first message begins with some bytes, without a copy of it."""
    if isinstance(payloads, PackedPayloads):
        start = payloads.starts[0]
        return payloads.data[start : start + min(payloads.sizes[0], len(prefix))] == prefix
    return payloads[0].startswith(prefix)


def beginnings_of(payloads: Sequence[bytes], size: int) -> np.ndarray:
    """Return the first bytes of each message as ``V{size}``, or zeros if it has fewer."""
    if isinstance(payloads, PackedPayloads):
        return payloads.beginnings(size)
    found = np.fromiter(payloads, f'S{size}', len(payloads))
    # A short message is filled up with zeros, so only one that ends in a zero may be short.
    for row in (found.view(np.uint8)[size - 1 :: size] == 0).nonzero()[0].tolist():
        if len(payloads[row]) < size:
            found[row] = b''
    return found.view(f'V{size}')

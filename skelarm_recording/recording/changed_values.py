"""Rows of the grid, held as only those values that differ from the one above them."""

from __future__ import annotations

import numpy as np


class ChangedValues:
    """A block of rows. Values are compared bit for bit, so NaN and -0.0 are kept exactly.

    Attributes
    ----------
    flags
        uint8, with a row for each column of the grid. Its bits, highest first, tell in which
        frames that column changes. The first frame always counts as a change, and so does every
        frame of column 0.
    values
        The new value at each change, one column after another.
    counts
        How many changes each column has.
    """

    def __init__(self, flags: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
        self.flags = flags
        self.values = values
        self.counts = counts
        self._starts = np.cumsum(counts) - counts

    @classmethod
    def of_rows(cls, rows: np.ndarray) -> ChangedValues:
        """Return the changes in a float64 matrix that has at least one row and one column."""
        bits = rows.view(np.uint64)
        is_changed = np.ones(rows.shape, bool)
        np.not_equal(bits[1:, 1:], bits[:-1, 1:], out=is_changed[1:, 1:])
        by_column = np.ascontiguousarray(is_changed.T)
        counts = is_changed.sum(axis=0, dtype=np.int32)
        return cls(np.packbits(by_column, axis=1), rows.T[by_column], counts)

    def __len__(self) -> int:
        return int(self.counts[0])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), len(self.counts)

    @property
    def nbytes(self) -> int:
        """The memory that it takes."""
        return self.flags.nbytes + self.values.nbytes + self.counts.nbytes + self._starts.nbytes

    @property
    def first_row(self) -> np.ndarray:
        """The values of the first frame."""
        return self.values[self._starts]

    def columns(self, places: np.ndarray) -> np.ndarray:
        """Return some columns, shaped (places, frames). One that the block lacks is NaN."""
        is_present = places < len(self.counts)
        if not is_present.all():
            columns = np.full((len(places), len(self)), np.nan)
            columns[is_present] = self.columns(places[is_present])
            return columns
        is_changed = np.unpackbits(self.flags[places], axis=1, count=len(self))
        indices = is_changed.astype(np.intp)
        indices[:, 0] = self._starts[places]
        return self.values.take(np.cumsum(indices, axis=1, out=indices))

"""A batch's readable messages, with their times on the run's axis and their fields as arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.values import NS_PER_S


class Fields:
    """The messages of a batch that can be decoded.

    Attributes
    ----------
    times, received
        In seconds on the run's axis: their stamps where those are usable, and their arrivals.
    """

    def __init__(self, batch: Batch, start_ns: int) -> None:
        self.columns = batch.columns
        times_ns = np.vstack([batch.time_ns, batch.receive_ns])
        if self.columns.errors:
            times_ns = np.delete(times_ns, list(self.columns.errors), axis=1)
        self.times, self.received = (times_ns - start_ns) / NS_PER_S

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, name: str) -> Any:
        return self.columns[tuple(name.split('.'))]

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """Return single numbers side by side, with a row for each message."""
        return np.array([self[name] for name in names], float).T

    def joints(self, field: str) -> Iterator[tuple[tuple[str, ...], np.ndarray, np.ndarray]]:
        """Yield the names, rows and `field` of each set of joints in ``JointState`` messages."""
        names = self['name']
        values = self[field]
        if isinstance(values, np.ndarray) and names.count(names[0]) == len(names):
            if values.shape[1]:
                yield names[0], np.arange(len(names)), values
            return
        groups: dict[tuple[tuple[str, ...], int], list[int]] = {}
        for row, joints in enumerate(names):
            groups.setdefault((joints, len(values[row])), []).append(row)
        for (joints, width), rows in groups.items():
            if width:
                yield joints, np.array(rows), np.array([values[row] for row in rows])

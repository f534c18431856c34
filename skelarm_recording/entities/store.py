"""The interface through which queries read the entities of a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from skelarm_recording.entities.names import Column
from skelarm_recording.recording.streams import Camera

TimeKind = Literal['duration', 'timestamp', 'sequence']


def object_array(items: Collection[Any]) -> np.ndarray:
    """Return a 1-D array of the items themselves, which numpy would otherwise stack."""
    array = np.empty(len(items), object)
    for row, item in enumerate(items):
        array[row] = item
    return array


def stacked(items: Collection[Any]) -> np.ndarray:
    """Return the items as one array of numbers if they are alike, else as objects."""
    forms = {(type(item), getattr(item, 'shape', ())) for item in items}
    kinds = {kind for kind, _ in forms}
    if kinds <= {int, float} or kinds == {bool} or (len(forms) == 1 and kinds == {np.ndarray}):
        array = np.array(list(items))
        # Integers on both sides of 2**63 would be rounded.
        if kinds != {int} or array.dtype.kind != 'f':
            return array
    return object_array(items)


class Cells(NamedTuple):
    """The values of some rows.

    A Rerun row holds any number of instances. If each row holds one, ``values[row]`` is that
    instance. If `several` is set, ``values[row]`` is an array of the row's instances.
    """

    values: np.ndarray
    several: bool = False

    def take(self, rows: np.ndarray) -> Cells:
        """Return the cells of some rows."""
        return Cells(self.values[rows], self.several)


def join_cells(parts: Sequence[Cells]) -> Cells:
    """Return the rows of all parts, one after another."""
    if len(parts) < 2:
        return parts[0] if parts else Cells(np.empty(0))
    several = any(part.several for part in parts)
    arrays = [part.values if part.several == several else part.values[:, None] for part in parts]
    if len({(array.dtype == object, array.shape[1:]) for array in arrays}) == 1:
        return Cells(np.concatenate(arrays), several)
    return Cells(object_array([row for array in arrays for row in array]), several)


class Rows(NamedTuple):
    """A column's rows by time, equal times in the order logged. `take` reads some by index."""

    times: np.ndarray
    take: Callable[[np.ndarray], Cells]

    def value(self, index: int) -> Any:
        """Return the value of one row."""
        return self.take(np.array([index])).values[0]


class EntityStore(ABC):
    """Columns of values on timelines.

    Attributes
    ----------
    name
        What to call the file in messages.
    timelines
        The kind of each timeline. Durations and timestamps are in nanoseconds.
    """

    name: str
    timelines: dict[str, TimeKind]

    @abstractmethod
    def columns(self) -> list[Column]:
        """Return every column."""

    @abstractmethod
    def has(self, column: Column) -> bool:
        """Return whether there is such a column."""

    @abstractmethod
    def timelines_of(self, column: Column) -> Collection[str]:
        """Return the timelines on which a column has rows: none if it is static."""

    @abstractmethod
    def rows(self, columns: Sequence[Column], timeline: str | None) -> list[Rows]:
        """Return each column's rows on a timeline, or with None its static ones."""

    @abstractmethod
    def count(self, entity: str) -> int:
        """Return the number of an entity's rows that are not static."""

    @abstractmethod
    def camera(self, entity: str, timeline: str | None) -> Camera | None:
        """Return an entity's images on a timeline, or with None its static one."""

"""The tables, cameras and clouds of a view: what its slices take of each, one after another."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

import numpy as np

from skelarm_recording.recording.streams import Camera, Stream, Table
from skelarm_recording.recording.view.slices import Slice

if TYPE_CHECKING:
    import pandas as pd

_Stream = TypeVar('_Stream', bound=Stream)


class ViewTable(Table):
    """Every column that the table has in any slice, with None in the rows of those without it."""

    def __init__(self, tables: Sequence[tuple[Slice, Table]]) -> None:
        self._tables = tables
        self.columns = list(dict.fromkeys(name for _, table in tables for name in table.columns))

    def __len__(self) -> int:
        return self._length

    @functools.cached_property
    def _length(self) -> int:
        return sum(each.count_rows(table) for each, table in self._tables)

    def rows(self) -> Iterator[Sequence[Any]]:
        for each, table in self._tables:
            if table.columns == self.columns:
                yield from each.rows(table)
                continue
            for row in each.rows(table):
                cells = dict(zip(table.columns, row, strict=True))
                yield [cells.get(column) for column in self.columns]

    def to_dataframe(self) -> pd.DataFrame:
        if not self._can_concatenate():
            return super().to_dataframe()
        return self._concatenated(lambda table: table.to_dataframe())

    def exploded(self, column: str) -> pd.DataFrame:
        if not self._can_concatenate():
            return super().exploded(column)
        return self._concatenated(lambda table: table.exploded(column))

    def _can_concatenate(self) -> bool:
        return all(
            table.columns == self.columns and each.takes_dataframe(table)
            for each, table in self._tables
        )

    def _concatenated(self, read: Callable[[Table], pd.DataFrame]) -> pd.DataFrame:
        import pandas as pd

        dataframes = [each.dataframe(read(table)) for each, table in self._tables]
        # An empty one would change the types of the columns.
        with_rows = [dataframe for dataframe in dataframes if len(dataframe)]
        return pd.concat(with_rows or dataframes, ignore_index=True)


class _Taken(NamedTuple):
    """The items that one slice takes of a stream."""

    slice: Slice
    stream: Any
    indexes: Sequence[int]


class ViewStream(Stream, Generic[_Stream]):
    """The images or clouds that the slices take."""

    def __init__(self, streams: Sequence[tuple[Slice, _Stream]]) -> None:
        self.name = streams[0][1].name
        self._taken = [_Taken(each, stream, each.indexes(stream)) for each, stream in streams]
        self._starts = [0, *itertools.accumulate(len(taken.indexes) for taken in self._taken)]

    def __len__(self) -> int:
        return self._starts[-1]

    def _locate(self, index: int) -> tuple[_Stream, int]:
        """Return the source of an item, and the item's index there."""
        index = self._checked(index)
        number = bisect.bisect_right(self._starts, index) - 1
        taken = self._taken[number]
        return taken.stream, taken.indexes[index - self._starts[number]]

    def _read(self, index: int) -> np.ndarray:
        stream, index = self._locate(index)
        return stream[index]

    @functools.cached_property
    def frames(self) -> np.ndarray:
        return np.concatenate(
            [each.frame_numbers(stream.frames[indexes]) for each, stream, indexes in self._taken]
        ).astype(np.int64)

    @functools.cached_property
    def times(self) -> np.ndarray:
        return np.concatenate(
            [each.times(stream.times[indexes]) for each, stream, indexes in self._taken]
        )


class ViewCamera(ViewStream[Camera], Camera):
    """The images that the slices take, with what their cameras know of each."""

    @functools.cached_property
    def table(self) -> Table | None:  # type: ignore[override]
        tables = [(taken.slice, taken.stream.table) for taken in self._taken]
        return None if any(table is None for _, table in tables) else ViewTable(tables)

    @property
    def info(self) -> dict[str, Any] | None:
        for taken in reversed(self._taken):
            if info := taken.stream.info:
                return info
        return None

    @property
    def has_semantic(self) -> bool:
        return any(taken.stream.has_semantic for taken in self._taken)

    def row(self, index: int) -> dict[str, Any]:
        camera, index = self._locate(index)
        return camera.row(index)

    def semantic(self, index: int) -> np.ndarray | None:
        camera, index = self._locate(index)
        return camera.semantic(index)

    def encoding(self, index: int = 0) -> str:
        camera, index = self._locate(index)
        return camera.encoding(index)

"""The column ``time`` of a table: seconds on the axis of the recording's frames."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.streams import Table

if TYPE_CHECKING:
    import pandas as pd


_ROWS_AT_ONCE = 1024


class TimeAxis(Protocol):
    """The part of a `Recording` that says when its frames are."""

    @property
    def start_ns(self) -> int: ...

    @property
    def times(self) -> np.ndarray: ...

    @property
    def frame_numbers(self) -> np.ndarray: ...


class TimedTable(Table):
    """A table with ``time`` as its last column, or ``time_`` if it has one of that name."""

    def __init__(self, table: Table, recording: TimeAxis) -> None:
        self._table = table
        self._recording = recording
        self._time_column = next(
            (name for name in ('time_ns', 'frame') if name in table.columns), ''
        )
        self.columns = list(table.columns)
        if self._time_column:
            self.columns.append(_free_name(table.columns))

    def __len__(self) -> int:
        return len(self._table)

    def _seconds(self, cells: Any) -> np.ndarray:
        numbers = np.asarray(cells)
        if numbers.dtype.kind not in 'iuf':
            numbers = np.array([c if isinstance(c, int | float) else np.nan for c in cells], float)
        if self._time_column == 'time_ns':
            return (numbers - self._recording.start_ns) / NS_PER_S
        known, first = np.unique(self._recording.frame_numbers, return_index=True)
        if not len(known):
            return np.full(len(numbers), np.nan)
        return np.interp(numbers, known, self._recording.times[first], np.nan, np.nan)

    def rows(self) -> Iterator[Sequence[Any]]:
        rows = self._table.rows()
        if not self._time_column:
            yield from rows
            return
        while block := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            place = self.columns.index(self._time_column)
            seconds = self._seconds([row[place] for row in block]).tolist()
            yield from ([*row, time] for row, time in zip(block, seconds, strict=True))

    def to_dataframe(self) -> pd.DataFrame:
        table = self._table.to_dataframe()
        return self._with_time(table, table[self._time_column]) if self._time_column else table

    def exploded(self, column: str) -> pd.DataFrame:
        table = self._table.exploded(column)
        if self._time_column == 'time_ns':
            return self._with_time(table, self._element_times_ns(table, column))
        return self._with_time(table, table[self._time_column]) if self._time_column else table

    def _element_times_ns(self, table: pd.DataFrame, column: str) -> np.ndarray:
        """Return each element's own stamp where it has one, and else its message's time."""
        times_ns = table['time_ns'].to_numpy()
        for prefix in (f'{column}.header.stamp.', 'header.stamp.'):
            if f'{prefix}sec' in table and f'{prefix}sec' not in self.columns:
                stamps = (table[f'{prefix}sec'] * NS_PER_S + table[f'{prefix}nanosec']).values
                is_usable = (stamps != 0) & (np.abs(stamps - times_ns) <= FOREIGN_NS)
                return np.where(is_usable, stamps, times_ns)
        return times_ns

    def _with_time(self, table: pd.DataFrame, cells: Any) -> pd.DataFrame:
        import pandas as pd

        columns = {**dict(table.items()), _free_name(table): self._seconds(cells)}
        return pd.DataFrame(columns, copy=False)


def _free_name(taken: Any) -> str:
    names = ('time' + '_' * count for count in itertools.count())
    return next(name for name in names if name not in taken)

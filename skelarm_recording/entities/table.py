"""Columns of entities, lined up on one timeline."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.entities.names import Column
from skelarm_recording.entities.store import Cells, EntityStore, Rows, TimeKind, object_array
from skelarm_recording.errors import ParameterError
from skelarm_recording.recording.latest import latest_at

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 100_000_000
_CLEAR = 'Clear:is_recursive'


def shown_times(ticks: np.ndarray, kind: TimeKind) -> np.ndarray:
    """Return durations as seconds, timestamps as ``datetime64`` and a sequence as integers."""
    if kind == 'duration':
        return ticks / 1e9
    return ticks.astype('datetime64[ns]' if kind == 'timestamp' else np.int64)


def entity_table(
    store: EntityStore, columns: Sequence[Column], timeline: str, step: float | None, fill: bool
) -> pd.DataFrame:
    """Return some columns, lined up on one timeline.

    Parameters
    ----------
    store, columns
        The data, and which of it to return.
    timeline
        The name of the first column, which is one of the store's timelines.
    step
        Between rows: seconds, or ticks of a sequence. None gives a row for each time with data.
    fill
        Whether a value holds until the next one, or until its entity is cleared.
    """
    import pandas as pd

    kind = store.timelines[timeline]
    timed = [column for column in columns if store.timelines_of(column)]
    rows = dict(zip(timed, store.rows(timed, timeline), strict=True))
    axes = {id(found.times): found.times for found in rows.values() if len(found.times)}
    if step is None:
        ticks = np.unique(np.concatenate([np.empty(0, np.int64), *axes.values()]))
    elif axes:
        first = min(int(times[0]) for times in axes.values())
        ticks = _grid(first, max(int(times[-1]) for times in axes.values()), step, kind)
    else:
        raise KeyError(f'{store.name}: nothing selected has data on timeline {timeline!r}')
    latest = {key: _latest(times, ticks, fill) for key, times in axes.items()}
    clears = _clears(store, timeline) if fill else []
    table = {timeline: shown_times(ticks, kind)}
    for column in columns:
        if column in rows:
            found = rows[column]
            places = latest.get(id(found.times), np.full(len(ticks), -1))
            for entity, below, cleared in clears:
                is_below = below and column.entity.startswith(entity.rstrip('/') + '/')
                if column.component != _CLEAR and (column.entity == entity or is_below):
                    places = _not_cleared(places, found.times, ticks, cleared)
        else:
            found = store.rows([column], None)[0]
            places = np.full(len(ticks), len(found.times) - 1)
        table[str(column)] = _series(found, places)
    return pd.DataFrame(table)


def _grid(first: int, last: int, step: float, kind: TimeKind) -> np.ndarray:
    ticks = step if kind == 'sequence' else step * 1e9
    if not math.isfinite(ticks) or not round(ticks) or (kind == 'sequence' and ticks % 1):
        unit = 'a whole number of ticks' if kind == 'sequence' else 'seconds, at least 1e-9'
        raise ParameterError(f'step must be {unit}, and not 0; it is {step}')
    count = 0
    if ticks > 0:
        steps, rest = divmod(last - first, round(ticks))
        count = steps + (2 if rest else 1)  # The last row is at or after the last time.
    if count > MAX_ROWS:
        raise ParameterError(f'step {step} gives {count:,} rows, and the limit is {MAX_ROWS:,}')
    return first + round(ticks) * np.arange(count, dtype=np.int64)


def _latest(times: np.ndarray, ticks: np.ndarray, fill: bool) -> np.ndarray:
    """Return the row to show at each tick, or -1."""
    places = latest_at(times, ticks)
    return places if fill else np.where(times[places] == ticks, places, -1)


def _clears(store: EntityStore, timeline: str) -> list[tuple[str, bool, np.ndarray]]:
    """Return when each entity was cleared by ``rr.Clear``, alone and with those below it."""
    columns = [column for column in store.columns() if column.component == _CLEAR]
    clears = []
    for column, rows in zip(columns, store.rows(columns, timeline), strict=True):
        recursive = rows.take(np.arange(len(rows.times))).values.astype(bool)
        clears.append((column.entity, False, rows.times[~recursive]))
        clears.append((column.entity, True, rows.times[recursive]))
    return clears


def _not_cleared(
    places: np.ndarray, times: np.ndarray, ticks: np.ndarray, cleared: np.ndarray
) -> np.ndarray:
    if not len(times):
        return places
    before_value = np.searchsorted(cleared, times[places], 'right')
    return np.where(np.searchsorted(cleared, ticks, 'right') > before_value, -1, places)


def _series(rows: Rows, places: np.ndarray) -> np.ndarray:
    """Return float64 with NaN in the gaps if all values are numbers, else objects with None."""
    shown = places >= 0
    if not shown.any():
        return np.full(len(places), np.nan)
    # A row that holds over many ticks is read once, which matters for images and clouds.
    steps = np.diff(places[shown], prepend=-1) != 0
    values = _unwrapped(rows.take(places[shown][steps]))
    series = np.full(len(places), np.nan if values.dtype != object else None)
    series[shown] = values if steps.all() else values[np.cumsum(steps) - 1]
    return series


def _unwrapped(cells: Cells) -> np.ndarray:
    values = cells.values
    if values.ndim == 1 and values.dtype != object:
        return values
    items: list[Any] = list(values)
    if cells.several:
        items = [_unwrapped_cell(item) for item in items]
    if all(x is None or isinstance(x, int | float | np.number | np.bool_) for x in items):
        return np.array(items, float)
    return object_array(items)


def _unwrapped_cell(values: Any) -> Any:
    """Return several values as they are, a single one alone, and None for none."""
    if len(values) > 1:
        return values
    return values[0] if len(values) else None

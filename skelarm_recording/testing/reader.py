"""Read values out of a recording to assert on them.

Each function takes the path of a Rerun ``.rrd`` or of anything that `open_recording` reads, a
`Recording`, or what `load` returned. Columns are named ``/entity:Archetype:field``.
"""

from __future__ import annotations

import difflib
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.entities.names import (
    Column,
    default_timeline,
    join_parts,
    natural_order,
    parts_of,
    selector,
)
from skelarm_recording.entities.recording_store import RecordingStore
from skelarm_recording.entities.store import Cells, EntityStore, object_array
from skelarm_recording.entities.table import entity_table, shown_times
from skelarm_recording.errors import (
    FormatError,
    MissingFileError,
    ParameterError,
    RecordingWarning,
)
from skelarm_recording.files import existing
from skelarm_recording.formats.rrd.store import RrdStore
from skelarm_recording.reading.finding import format_of
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    'get_column',
    'get_columns',
    'get_entity_paths',
    'get_final_message',
    'get_message_count',
    'get_timelines',
    'load',
    'to_dataframe',
]

Loadable = str | os.PathLike[str] | Recording | EntityStore
_MEMORY_BYTES = 512 << 20


class _NoFileError(MissingFileError, ValueError):
    """A missing file. Tests written for the Artefacts toolkit expect a ValueError."""


class _UnreadableError(FormatError, RuntimeError):
    """A bad file. Tests written for the Artefacts toolkit expect a RuntimeError."""


def load(rrd: Loadable) -> EntityStore:
    """Open a recording once for many calls. An unfinished one gives a RecordingWarning.

    Parameters
    ----------
    rrd
        A `Recording`, or the path of an ``.rrd`` or of anything that `open_recording` reads.

    Returns
    -------
    EntityStore
        What to pass as `rrd` to the other functions.

    Raises
    ------
    MissingFileError
        If there is no file. It is a ValueError too.
    FormatError
        If the file is empty or foreign. It is a RuntimeError too.
    """
    if isinstance(rrd, EntityStore):
        return rrd
    if isinstance(rrd, Recording):
        return RecordingStore(rrd)
    try:
        if format_of(Path(rrd).expanduser()) != 'rrd':
            return RecordingStore(open_recording(rrd))
        store = RrdStore(existing(rrd), _MEMORY_BYTES)
    except MissingFileError as error:
        raise _NoFileError(str(error)) from None
    except FormatError as error:
        raise _UnreadableError(str(error)) from error
    for problem in store.problems:
        warnings.warn(problem, RecordingWarning, stacklevel=2)
    return store


def get_entity_paths(rrd: Loadable) -> list[str]:
    """Return the sorted paths of the entities that have data.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    """
    return sorted({column.entity for column in load(rrd).columns()})


def get_timelines(rrd: Loadable) -> list[str]:
    """Return the sorted names of the timelines.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    """
    return sorted(load(rrd).timelines)


def get_columns(rrd: Loadable, entity: str | None = None) -> list[str]:
    """Return column names, as ``/entity:Archetype:field``.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    entity
        List only this entity's columns, and none of its children's. By default, list all.
    """
    wanted = None if entity is None else join_parts(parts_of(entity))
    columns = [column for column in load(rrd).columns() if wanted in (None, column.entity)]
    return [str(column) for column in sorted(columns, key=natural_order)]


def get_column(
    rrd: Loadable, column: str, timeline: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return a column's times and values, sorted by time.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    column
        A name such as ``/base:Transform3D:translation``.
    timeline
        By default the column's first other than ``log_time`` and ``log_tick``.

    Returns
    -------
    times
        Shape (n,): seconds, ``datetime64[ns]`` or integers, as the timeline is.
    values
        Shape (n,) or (n, k), or an array of each row's array where rows hold several values.

    Raises
    ------
    KeyError
        If the column or the timeline is unknown, or the column is static.
    ValueError
        If the name does not have three parts.
    """
    store = load(rrd)
    found = _find(store, column)
    timelines = store.timelines_of(found)
    timeline = timeline or default_timeline(timelines)
    if timeline is None or not timelines:
        raise KeyError(f'{found} is static and has no times: use get_final_message')
    if timeline not in timelines:
        raise KeyError(f'{found} is not on timeline {timeline!r}, but on {sorted(timelines)}')
    rows = store.rows([found], timeline)[0]
    values = _values(rows.take(np.arange(len(rows.times))))
    return shown_times(rows.times, store.timelines[timeline]), values


def get_final_message(rrd: Loadable, column: str) -> Any:
    """Return a column's value at its greatest time, or its static value.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    column
        A name such as ``/base:Transform3D:translation``.

    Raises
    ------
    KeyError
        If the column is unknown, or has no values.
    ValueError
        If the name does not have three parts.
    """
    store = load(rrd)
    found = _find(store, column)
    rows = store.rows([found], default_timeline(store.timelines_of(found)))[0]
    if not len(rows.times):
        raise KeyError(f'{store.name}: {found} has no values')
    return _values(rows.take(np.array([len(rows.times) - 1])))[0]


def get_message_count(rrd: Loadable, entity: str) -> int:
    """Return the number of rows that are not static, or 0 for an unknown entity.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    entity
        An entity, or a subtree such as ``/base/**``.
    """
    store = load(rrd)
    return sum(map(store.count, filter(selector(entity), get_entity_paths(store))))


def to_dataframe(
    rrd: Loadable,
    contents: str | Iterable[str] | None = None,
    index: str | None = None,
    step: float | None = None,
    fill_latest_at: bool = True,
) -> pd.DataFrame:
    """Return a table of the timeline and then the columns.

    Parameters
    ----------
    rrd
        A path, a `Recording`, or what `load` returned.
    contents
        An entity, a subtree (``/base/**``) or a list of these. By default, everything.
    index
        The timeline. By default the first other than ``log_time`` and ``log_tick``.
    step
        Seconds between rows (ticks on a sequence timeline), from the first time until the last
        is reached. By default there is a row for each time that has data.
    fill_latest_at
        Whether a column holds its latest value. If not, it shows only exact matches of time.

    Returns
    -------
    pandas.DataFrame
        Columns of numbers are float64 with NaN in the gaps. Others hold objects, with None.

    Raises
    ------
    ValueError
        If `index` is unknown or `step` is 0.
    KeyError
        If there is a `step`, and nothing selected has times.
    """
    store = load(rrd)
    index = index or default_timeline(store.timelines)
    if index is None or index not in store.timelines:
        raise ParameterError(f'{store.name} has no timeline {index!r}: {get_timelines(store)}')
    selects = selector(contents)
    columns = sorted(
        (column for column in store.columns() if selects(column.entity)), key=natural_order
    )
    return entity_table(store, columns, index, step, fill_latest_at)


def _find(store: EntityStore, name: str) -> Column:
    # Entities and fields can have colons of their own, and ``rr.AnyValues`` has no archetype.
    for colon in (place for place, letter in enumerate(name) if letter == ':'):
        column = Column(join_parts(parts_of(name[:colon])), name[colon + 1 :])
        if store.has(column):
            return column
    near = difflib.get_close_matches(name, get_columns(store), cutoff=0.4)
    hint = f'; try {", ".join(near)}' if near else ''
    if name.count(':') < 2:
        raise ParameterError(f'a column is named /entity:Archetype:field, not {name!r}{hint}')
    raise KeyError(f'{store.name} has no column {name!r}{hint}')


def _values(cells: Cells) -> np.ndarray:
    if cells.several or cells.values.dtype == object:
        values = object_array(
            [_widened(cell) if isinstance(cell, np.ndarray) else cell for cell in cells.values]
        )
        return values if cells.several else _widened(values)
    return _widened(cells.values)


def _widened(values: np.ndarray) -> np.ndarray:
    """Return a copy in the types that Python's own numbers and text would give."""
    if values.dtype.kind == 'f':
        return values.astype(np.float64)
    if values.dtype.kind in 'iu' and (not values.size or int(values.max()) < 2**63):
        return values.astype(np.int64)
    if (
        values.dtype == object
        and values.size
        and all(isinstance(value, str) for value in values.flat)
    ):
        return values.astype(str)
    return values.copy()

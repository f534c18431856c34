"""Any `Recording` as an `EntityStore`."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from skelarm_recording.entities.column_groups import (
    CameraColumns,
    CloudColumns,
    ColumnGroup,
    ScalarColumns,
    StreamColumns,
    to_ns,
)
from skelarm_recording.entities.names import TIMELINE, Column
from skelarm_recording.entities.store import Cells, EntityStore, Rows, join_cells, stacked
from skelarm_recording.entities.topic_columns import is_topic_channel, topic_groups
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera


def non_channel_groups(recording: Recording) -> list[ColumnGroup]:
    """Return the groups of everything but the channels."""
    return [
        *(
            CameraColumns(name, camera)
            for name, camera in recording.cameras.items()
            if len(camera)
        ),
        *(CloudColumns(name, cloud) for name, cloud in recording.clouds.items() if len(cloud)),
        *topic_groups(recording),
    ]


class RecordingStore(EntityStore):
    """Reads a column when it is first asked for, and keeps all but images and clouds."""

    def __init__(self, recording: Recording) -> None:
        self.name = str(recording.path or 'the recording')
        self.timelines = {TIMELINE: 'duration'}
        meta = recording.channel_meta
        plain = [
            name for name in recording.channel_names if not is_topic_channel(meta.get(name, {}))
        ]
        self._unlisted = [ScalarColumns(recording, plain), *non_channel_groups(recording)]
        self._cameras = {
            x.entity: x.stream for x in self._unlisted if isinstance(x, CameraColumns)
        }
        self._groups: dict[Column, ColumnGroup] = {}
        self._rows: dict[Column, Rows] = {}

    def _list_next(self) -> None:
        # Groups are listed only as far as needed: listing tf reads all of it.
        self._groups.update(dict.fromkeys(self._unlisted[0].columns, self._unlisted[0]))
        del self._unlisted[0]

    def columns(self) -> list[Column]:
        while self._unlisted:
            self._list_next()
        return list(self._groups)

    def has(self, column: Column) -> bool:
        while self._unlisted and column not in self._groups:
            self._list_next()
        return column in self._groups

    def timelines_of(self, column: Column) -> Collection[str]:
        return self.timelines

    def rows(self, columns: Sequence[Column], timeline: str | None) -> list[Rows]:
        wanted: dict[ColumnGroup, list[Column]] = {}
        for column in columns:
            if column not in self._rows and self.has(column):
                wanted.setdefault(self._groups[column], []).append(column)
        for group, unread in wanted.items():
            if isinstance(group, StreamColumns):
                self._rows.update({x: _stream_rows(group, x.component) for x in unread})
            else:
                self._rows.update(_read(group, unread))
        return [self._rows[column] for column in columns]

    def count(self, entity: str) -> int:
        columns = [column for column in self.columns() if column.entity == entity]
        return max((len(rows.times) for rows in self.rows(columns, TIMELINE)), default=0)

    def camera(self, entity: str, timeline: str | None) -> Camera | None:
        return self._cameras.get(entity)


def _stream_rows(group: StreamColumns, component: str) -> Rows:
    times_ns = to_ns(group.stream.times)
    order = np.argsort(times_ns, kind='stable')
    return Rows(
        times_ns[order],
        lambda rows: group.cells([group.item(index) for index in order[rows]], component),
    )


def _read(group: ColumnGroup, columns: Sequence[Column]) -> dict[Column, Rows]:
    batches: dict[Column, list[tuple[np.ndarray, Cells]]] = {column: [] for column in columns}
    for entity, times_ns, by_component in group.batches(columns, whole=True):
        for component, cells in by_component.items():
            column = Column(entity, component)
            if column in batches:
                batches[column].append(_logged(times_ns, cells))
    return {column: _in_order(found) for column, found in batches.items()}


def _logged(times_ns: np.ndarray, cells: Cells) -> tuple[np.ndarray, Cells]:
    if cells.values.dtype != object:
        return times_ns, cells
    present = np.array([value is not None for value in cells.values], bool)
    return times_ns[present], Cells(stacked(cells.values[present]), cells.several)


def _in_order(batches: list[tuple[np.ndarray, Cells]]) -> Rows:
    batches = [(times_ns, cells) for times_ns, cells in batches if len(times_ns)]
    # A lone array is kept as it is: columns that share theirs are resampled in one search.
    times = [times_ns for times_ns, _ in batches] or [np.empty(0, np.int64)]
    times_ns = times[0] if len(times) == 1 else np.concatenate(times)
    cells = join_cells([cells for _, cells in batches])
    if (times_ns[1:] < times_ns[:-1]).any():
        order = np.argsort(times_ns, kind='stable')
        times_ns = times_ns[order]
        cells = cells.take(order)
    return Rows(times_ns, cells.take)

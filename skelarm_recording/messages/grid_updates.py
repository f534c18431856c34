"""Occupancy grids that are sent once, and then patched on the topic ``NAME_updates``."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.messages.values import Values

OCCUPANCY_GRID = 'nav_msgs/msg/OccupancyGrid'
GRID_UPDATE = 'map_msgs/msg/OccupancyGridUpdate'
UPDATES_SUFFIX = '_updates'


class PatchedGrid(NamedTuple):
    """A grid's values after some updates.

    Attributes
    ----------
    values
        Those of an ``OccupancyGrid``.
    last
        The `arrival_order` of the last update, or of the grid if it has had none.
    skipped
        How many of the updates were malformed, or did not lie within the grid.
    """

    values: Values
    last: tuple[int, int]
    skipped: int = 0

    @property
    def remark(self) -> str:
        """What a drawing of the grid has to say, if anything."""
        return f'{self.skipped} updates do not fit, and are left out' if self.skipped else ''


def updates_topic(name: str, topics: Mapping[str, Topic]) -> str:
    """Return the name of the topic that patches the grid `name`, or ''."""
    grid = topics.get(name)
    updates = topics.get(name + UPDATES_SUFFIX)
    if grid and updates and is_standard(grid, OCCUPANCY_GRID):
        return updates.name if is_standard(updates, GRID_UPDATE) else ''
    return ''


def apply_updates(grid: PatchedGrid, updates: Iterable[Message]) -> PatchedGrid:
    """Return a grid after some more updates. FormatError if the grid itself is malformed."""
    values, last, skipped = grid
    cells = None
    for update in updates:
        if cells is None:
            cells = _copy_cells(values)
            values = {**values, 'data': cells.reshape(-1)}
        last = arrival_order(update)
        try:
            _paste(update.values, cells)
        except FormatError:
            skipped += 1
    return PatchedGrid(values, last, skipped)


def _copy_cells(values: Values) -> np.ndarray:
    cells = np.array(values['data'], np.int8)
    height = values['info']['height']
    width = values['info']['width']
    if len(cells) != height * width:
        raise FormatError(f'a grid of {width}x{height} cells has {len(cells)} values')
    return cells.reshape(height, width)


def _paste(update: Values, cells: np.ndarray) -> None:
    x = update['x']
    y = update['y']
    width = update['width']
    height = update['height']
    is_inside = 0 <= x <= cells.shape[1] - width and 0 <= y <= cells.shape[0] - height
    if not is_inside or len(update['data']) != width * height:
        raise FormatError('an update does not fit its grid')
    cells[y : y + height, x : x + width] = np.reshape(update['data'], (height, width))


class GridPatcher:
    """Patches the grids of a log. Going forward in time, it reads each update once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: By topic, the `arrival_order` of the last grid that was asked for, and the answer.
        self._latest: dict[str, tuple[tuple[int, int], PatchedGrid]] = {}

    def patched(self, log: MessageLog, grid: Message, until: tuple[int, float]) -> PatchedGrid:
        """Return a grid with the updates that came after it.

        Parameters
        ----------
        log
            It has the grid's topic, and perhaps its `updates_topic`.
        grid
            The last whole grid before `until`.
        until
            The `arrival_order` of the last update that counts.
        """
        sent = arrival_order(grid)
        name = updates_topic(grid.topic, log.topics)
        if not name:
            return PatchedGrid(grid.values, sent)
        with self._lock:
            known, latest = self._latest.get(grid.topic, (None, None))
            if latest is None or known != sent or latest.last > until:
                latest = PatchedGrid(grid.values, sent)
            latest = apply_updates(latest, _between(log, name, latest.last, until))
            self._latest[grid.topic] = sent, latest
            return latest


def _between(
    log: MessageLog, topic: str, after: tuple[int, int], until: tuple[int, float]
) -> Iterable[Message]:
    for message in log.read([topic], after[0]):
        if arrival_order(message) > until:
            return
        if arrival_order(message) > after:
            yield message

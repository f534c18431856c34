"""The stored channels of a recording, read in the background and kept within a budget."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection, Mapping

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.recording.frames import Frames
from skelarm_recording.recording.recording import Recording

MAX_CACHE_BYTES = 1 << 30


class TimesChangedError(Exception):
    """The frame times were wrong or too few, and have been replaced: repeat the read."""


class _BackgroundRead:
    """A thread that fills `arrays` from the file, and checks any `assumed` frame times."""

    def __init__(
        self,
        grid: Frames,
        names: list[str],
        columns: Mapping[str, list[int]],
        assumed: np.ndarray | None,
        stop: threading.Event,
    ) -> None:
        self.columns = columns
        # In column-major order, a column that is never written takes no memory.
        self.arrays = {
            name: np.empty((grid.length, math.prod(grid.shapes[name])), order='F')
            for name in names
        }
        self.rows = 0
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._read, args=(grid, assumed, stop), daemon=True)
        self.thread.start()

    def _read(self, grid: Frames, assumed: np.ndarray | None, stop: threading.Event) -> None:
        try:
            for block in grid.blocks(list(self.arrays)):
                rows = slice(self.rows, self.rows + len(block.times))
                if assumed is not None and not np.allclose(block.times, assumed[rows], 0, 1e-6):
                    raise FormatError('the frames are not evenly spaced')
                for name, array in self.arrays.items():
                    values = block.channels[name].reshape(array[rows].shape)
                    picked = self.columns.get(name, slice(None))
                    array[rows, picked] = values[:, picked]
                self.rows = rows.stop
                if stop.is_set():
                    return
        except Exception as error:
            self.error = error


class ChannelStore:
    """Hands out channels as matrices with a row per frame, in order of time.

    An archive's frame times are known only once all of it is read. With `assume_rate` the times
    are computed from the archive's rate, and checked as the channels are read.

    Attributes
    ----------
    times
        Ascending. Frames without a finite time are left out.
    reordered
        Whether the order of `times` differs from the file's order.
    """

    def __init__(self, recording: Recording, assume_rate: bool = False) -> None:
        self._recording = recording
        self._reads: dict[str, _BackgroundRead] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._grid = recording.grid.unchecked() if assume_rate else recording.grid
        if self._grid is recording.grid or not recording.metadata.rate > 0:
            self._read_times()
        else:
            self.times = np.arange(self._grid.length) / recording.metadata.rate
            self.reordered = False

    def _read_times(self) -> None:
        self._grid = self._recording.grid
        times = self._recording.times
        self.times = times
        self.reordered = not (np.isfinite(times).all() and (np.diff(times) >= 0).all())
        if self.reordered:
            order = np.argsort(times, kind='stable')
            self._order = order[np.isfinite(times[order])]
            self.times = times[self._order]

    def read(
        self,
        names: Collection[str],
        timeout_s: float | None = None,
        columns: Mapping[str, list[int]] | None = None,
    ) -> dict[str, np.ndarray]:
        """Return the channels and ``time``, cut to the rows read within `timeout_s` seconds.

        A channel in `columns` has values in the listed columns only, and is not cached.
        """
        with self._lock:
            assumed = None if self._grid is self._recording.grid else self.times
            if absent := [name for name in names if name not in self._reads]:
                started = _BackgroundRead(self._grid, absent, columns or {}, assumed, self._stop)
                self._reads.update(dict.fromkeys(absent, started))
            # Reinserting the entries keeps the least recently used first, for `_evict`.
            reads = {name: self._reads.pop(name) for name in names}
            self._reads.update({n: each for n, each in reads.items() if n not in each.columns})
            distinct = set(reads.values())
            self._evict(distinct)
        for each in distinct:
            if timeout_s is None or self.reordered:
                each.thread.join()
            else:
                each.thread.join(timeout_s / len(distinct))
            if each.error and assumed is not None:
                self._reads = {}
                self._read_times()
                raise TimesChangedError
            if each.error:
                raise each.error
        count = min((each.rows for each in distinct), default=len(self.times))
        rows = self._order if self.reordered else slice(count)
        arrays = {name: each.arrays[name][rows] for name, each in reads.items()}
        return {**arrays, 'time': self.times if self.reordered else self.times[:count]}

    def _evict(self, wanted: set[_BackgroundRead]) -> None:
        size = sum(each.arrays[name].nbytes for name, each in self._reads.items())
        for name, each in list(self._reads.items()):
            if size > MAX_CACHE_BYTES and each not in wanted:
                size -= self._reads.pop(name).arrays[name].nbytes

    def close(self) -> None:
        """Stop reading, so that the recording can be closed."""
        self._stop.set()
        with self._lock:
            for each in self._reads.values():
                each.thread.join()

"""The stored channels of a recording, read in the background and kept within a budget."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection

import numpy as np

from skelarm_recording.model.recording import Recording

MAX_CACHE_BYTES = 1 << 30


class _Pass:
    """One read of the file, whose arrays fill from the top."""

    def __init__(self, recording: Recording, names: list[str], stop: threading.Event) -> None:
        grid = recording.grid
        self.arrays = {
            name: np.empty((grid.length, math.prod(grid.shapes[name])), order='F')
            for name in names
        }
        self.rows = 0
        self.error: Exception | None = None
        self.thread = threading.Thread(target=self._read, args=(recording, stop), daemon=True)
        self.thread.start()

    def _read(self, recording: Recording, stop: threading.Event) -> None:
        try:
            for block in recording.grid.blocks(list(self.arrays)):
                rows = slice(self.rows, self.rows + len(block.times))
                for name, array in self.arrays.items():
                    array[rows] = block.channels[name].reshape(array[rows].shape)
                self.rows = rows.stop
                if stop.is_set():
                    return
        except Exception as error:
            self.error = error


class ChannelStore:
    """Hands out channels as matrices with a row per frame, in order of time.

    Attributes
    ----------
    times
        Ascending. Frames without a finite time are left out.
    reordered
        Whether that differs from the file's order.
    """

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._passes: dict[str, _Pass] = {}
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self.times = times = recording.times
        self.reordered = not (np.isfinite(times).all() and (np.diff(times) >= 0).all())
        if self.reordered:
            order = np.argsort(times, kind='stable')
            self._order = order[np.isfinite(times[order])]
            self.times = times[self._order]

    def read(self, names: Collection[str], patience: float | None = None) -> dict[str, np.ndarray]:
        """Return the channels and ``time``, cut to the rows read within `patience` seconds."""
        with self._lock:
            if absent := [name for name in names if name not in self._passes]:
                started = _Pass(self._recording, absent, self._stop)
                self._passes.update(dict.fromkeys(absent, started))
            # Putting them back last keeps the dict in order of use.
            passes = {name: self._passes.pop(name) for name in names}
            self._passes.update(passes)
            self._evict(set(passes.values()))
        distinct = set(passes.values())
        for each in distinct:
            each.thread.join(
                None if patience is None or self.reordered else patience / len(distinct)
            )
            if each.error:
                raise each.error
        count = min((each.rows for each in distinct), default=len(self.times))
        rows = self._order if self.reordered else slice(count)
        arrays = {name: each.arrays[name][rows] for name, each in passes.items()}
        return {**arrays, 'time': self.times if self.reordered else self.times[:count]}

    def _evict(self, wanted: set[_Pass]) -> None:
        size = sum(each.arrays[name].nbytes for name, each in self._passes.items())
        for name, each in list(self._passes.items()):
            if size > MAX_CACHE_BYTES and each not in wanted:
                size -= self._passes.pop(name).arrays[name].nbytes

    def close(self) -> None:
        """Stop reading, so that the recording can be closed."""
        self._stop.set()
        with self._lock:
            for each in self._passes.values():
                each.thread.join()

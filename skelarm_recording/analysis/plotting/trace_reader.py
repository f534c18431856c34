"""Reading the values of traces from one recording, whole or within a time window."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from skelarm_recording.analysis.plotting import series
from skelarm_recording.analysis.plotting.channels import ROOT_ROTATION
from skelarm_recording.analysis.plotting.store import ChannelStore, TimesChangedError
from skelarm_recording.analysis.plotting.traces import Arrays, Trace
from skelarm_recording.recording.frames import Frames
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.lines import unwrap

#: Gaps and speeds at the edge of a window depend on the frames beyond the edge.
_MARGIN_S = 1.0
_WHOLE_RUN = (-math.inf, math.inf)


class TraceReader:
    """Reads the stored channels that traces need. The arguments are those of `PlottedRun`."""

    def __init__(
        self, recording: Recording, assume_rate: bool, span: tuple[float, float] | None
    ) -> None:
        self._recording = recording
        self._margin_s = _MARGIN_S
        self._span = span or _WHOLE_RUN
        self._picks_columns = span is not None
        self.is_window = self._span != _WHOLE_RUN
        self._earlier_angles: dict[str, float] = {}
        self._store = ChannelStore(self._window() if self.is_window else recording, assume_rate)
        self._update_times()

    def read(self, traces: Collection[Trace], timeout_s: float | None) -> Arrays:
        """Return the arrays for `compute`, or change `times` and raise TimesChangedError."""
        names = {name for trace in traces for name in trace.needs}
        try:
            if not self._picks_columns:
                return self._store.read(names, timeout_s)
            arrays = self._store.read(names, None, _columns_of(traces))
            if self.is_window and len(self.times):
                self._widen_if_too_short(traces, arrays)
                axes = [name for name in ROOT_ROTATION if name in names]
                self._earlier_angles = _angles_before(self._recording.grid, axes, self.times[0])
            return arrays
        except TimesChangedError:
            self._update_times()
            raise

    def compute(self, trace: Trace, arrays: Arrays) -> np.ndarray:
        """Return a trace's value at each of `times`: NaN in the rows not read yet."""
        values = trace.compute(arrays)
        if trace.origin and trace.origin[0] in self._earlier_angles:
            values = unwrap(np.r_[self._earlier_angles[trace.origin[0]], values])[1:]
        unread = len(self.times) - len(values)
        return np.concatenate([values, np.full(unread, np.nan)]) if unread else values

    def fraction_read(self, arrays: Arrays) -> float:
        """Return the fraction of `times` that `arrays` cover."""
        return len(arrays['time']) / len(self.times) if len(self.times) else 1.0

    def close(self) -> None:
        """Stop reading."""
        self._store.close()

    def _update_times(self) -> None:
        self.times = self._store.times
        self.reordered = self._store.reordered
        self.breaks = series.missing_frames(self.times)

    def _bounds(self) -> tuple[float, float]:
        return self._span[0] - self._margin_s, self._span[1] + self._margin_s

    def _window(self) -> Recording:
        return Recording(self._recording.grid.window(*self._bounds()), self._recording.metadata)

    def _widen_if_too_short(self, traces: Collection[Trace], arrays: Arrays) -> None:
        """Widen the margin if the window has too few samples to tell a gap from a usual period."""
        start, end = self._bounds()
        is_whole_run = start < self.times[0] and self.times[-1] < end
        if not (is_whole_run or self._can_find_gaps(traces, arrays)):
            self._margin_s *= 4
            self._store = ChannelStore(self._window())
            raise TimesChangedError

    def _can_find_gaps(self, traces: Collection[Trace], arrays: Arrays) -> bool:
        return len(self.times) >= series.TYPICAL_COUNT and all(
            series.can_find_silence(self.times, arrays[name][:, column], self._margin_s)
            for name, column in {trace.age for trace in traces if trace.age}
        )


def _columns_of(traces: Collection[Trace]) -> dict[str, list[int]]:
    """Return the used columns of each stored channel that no trace needs whole."""
    whole = {name for trace in traces if not trace.origin for name in trace.needs}
    columns: dict[str, list[int]] = {}
    for name, column in {used for t in traces for used in (t.origin, t.age) if used}:
        if name not in whole:
            columns.setdefault(name, []).append(column)
    return columns


def _angles_before(grid: Frames, names: list[str], time: float) -> dict[str, float]:
    """Return each angle's last unwrapped value before `time`, which counts the earlier turns."""
    angles = {name: math.nan for name in names if not grid.shapes[name]}
    for block in grid.blocks(list(angles)) if angles else ():
        if block.times[0] >= time:
            break
        for name, values in block.take(block.times < time).channels.items():
            turned = unwrap(np.r_[angles[name], values])
            angles[name] = np.r_[math.nan, turned[np.isfinite(turned)]][-1]
    return angles

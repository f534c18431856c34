"""Typed expressions as lines. The id of one is ``=TEXT``, a tab, and the name of an element."""

from __future__ import annotations

import functools
import threading
from typing import Any

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling import habits
from skelarm_recording.series.evaluation import Evaluator, Timed
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.series.lines import NO_LINE, Line

_KEPT_EXPRESSIONS = 32


def is_expression(id: str) -> bool:
    """Return whether a channel's id is that of an expression."""
    return id.startswith('=')


class Expressions:
    """Evaluates expressions on one run, and keeps the last results. Any thread may ask."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._lock = threading.Lock()
        self._kept = functools.lru_cache(_KEPT_EXPRESSIONS)(self._evaluate)

    def describe(self, text: str) -> dict[str, Any]:
        """Return the ``elements`` of a series, a whole run's ``value``, or this run's ``lack``.

        Raises
        ------
        ParameterError
            If the expression is wrong, whatever the run.
        """
        result = self._result(text)
        if isinstance(result, MetricError):
            return {'lack': result.cause}
        if isinstance(result, dict):
            return {'elements': list(result)}
        return {'value': result}

    def line(self, id: str, view: Viewport) -> Line:
        """Return the points in a view. An expression that this run cannot give has none."""
        text, _, element = id[1:].partition('\t')
        result = self._result(text)
        line = result.get(element, NO_LINE) if isinstance(result, dict) else NO_LINE
        return line.within(*view)

    def _result(self, text: str) -> Any:
        with self._lock:
            return self._kept(text)

    def _evaluate(self, text: str) -> Any:
        try:
            # An evaluator keeps all that it has read, and only the result is wanted again.
            result = Evaluator(self._recording).evaluate(text)
        except MetricError as error:
            return error.with_traceback(None)
        if not isinstance(result, Timed):
            return result
        if result.values.dtype == object:
            raise ParameterError(f'{text[:80]} is text, and only numbers are plotted')
        return _lines_of(result)


def _lines_of(series: Timed) -> dict[str, Line]:
    """Return each element's line, broken at its gaps. A lone element has no name."""
    rhythm, _ = habits.rhythm_of(series.times)
    # No value is held: what it was made from may have stopped.
    gap_s = habits.stale_after(rhythm.period)
    rows = np.flatnonzero(np.diff(series.times) > gap_s) + 1
    times = np.insert(series.times, rows, series.times[rows - 1])
    values = np.insert(series.values.astype(float), rows, np.nan, axis=0)
    values[np.isinf(values)] = np.nan
    names = list(series.elements) if values.shape[1] > 1 else ['']
    return {name: Line(times, column) for name, column in zip(names, values.T, strict=True)}

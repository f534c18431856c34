"""What an expression comes to on one run: a value, a series, or an assertion's measurement."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.conditions import ComparisonLink, Condition, links_of
from skelarm_recording.series.queries import Query, is_of_whole_run, run_condition
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.samples import Samples, stacked
from skelarm_recording.series.values import is_known

if TYPE_CHECKING:
    import pandas as pd

#: An evaluator keeps the messages of topics up to this size, for the expressions that follow.
_KEPT_BYTES = 32 << 20
_FRAMES_ONLY = 'only its frames were read, as it holds no messages; the archive has them all'
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq)


class Timed(NamedTuple):
    """Values of shape (times, elements) at ascending times in seconds, and the elements' names."""

    times: np.ndarray
    values: np.ndarray
    elements: list[str]

    def to_pandas(self) -> pd.Series | pd.DataFrame:
        """Return a series indexed by ``time``, or a table if there are several elements."""
        import pandas as pd

        table = pd.DataFrame(self.values, pd.Index(self.times, name='time'), self.elements)
        return table.iloc[:, 0] if len(self.elements) == 1 else table


class Measurement(NamedTuple):
    """Whether an assertion holds, and where it is nearest to failing, or fails by the most.

    Attributes
    ----------
    subject, value, bound
        The side of a comparison that is measured, its value and that of the other side. The
        numbers are None if the assertion compares none.
    time
        In seconds. None for a value of the whole run.
    notes
        What was left out, such as poses that had no partner.
    """

    holds: bool
    subject: str
    value: float | None = None
    bound: float | None = None
    time: float | None = None
    notes: tuple[str, ...] = ()


class Evaluator:
    """Evaluates expressions on one recording.

    Each method raises `MetricError` if this recording cannot give the value, and a plain
    `ParameterError` if the expression is wrong.
    """

    def __init__(self, recording: Recording) -> None:
        self._run = RunSeries(recording, keep_bytes=_KEPT_BYTES)
        self._last: Query | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the last result leaves out."""
        if self._last is None:
            return ()
        frames_only = [_FRAMES_ONLY] if self._last.sees_frames_only else []
        return tuple(dict.fromkeys([*frames_only, *self._last.notes]))

    def evaluate(self, expression: str | Condition) -> float | bool | str | Timed:
        """Return the `metric` or the `series`, whichever it is."""
        condition = _parsed(expression)
        return self.metric(condition) if is_of_whole_run(condition) else self.series(condition)

    def metric(self, expression: str | Condition) -> float | bool | str:
        """Return one value of the whole run, which is never NaN."""
        condition = _parsed(expression)
        if not is_of_whole_run(condition):
            raise condition.error('it changes over time; put it in max(), rms(), last() or such')
        query = self._query(condition)
        value = condition.value(query.facts)
        if not is_known(value).all():
            raise query.missing()
        item = value[0, 0]
        if isinstance(item, str):
            return item
        if math.isinf(item):
            raise condition.missing('it is infinite')
        return bool(item) if query.is_truth() else float(item)

    def series(self, expression: str | Condition) -> Timed:
        """Return the values at each moment. NaN is not known, and some of them are known."""
        condition = _parsed(expression)
        if is_of_whole_run(condition):
            raise condition.error('it is one value of the whole run, and has no times')
        query = self._query(condition)
        times = []
        blocks = []
        joints: list[str] = []
        for samples in query.samples():
            values = condition.value(samples.values)
            times.append(samples.times)
            blocks.append(np.broadcast_to(values, (len(samples.times), values.shape[1])))
            joints = max([joints, *samples.elements.values()], key=len)
        if not any(is_known(block).any() for block in blocks):
            raise query.missing()
        values = stacked(blocks)
        all_times = np.concatenate(times)
        order = np.argsort(all_times, kind='stable')
        return Timed(all_times[order], values[order], _elements(condition, joints, values))

    def measure(self, assertion: str | Condition) -> Measurement:
        """Return whether a condition holds wherever it is known, and by how much."""
        condition = _parsed(assertion)
        query = self._query(condition)
        holds = True
        is_tested = False
        least_room = math.inf
        nearest = Measurement(True, condition.text)
        for samples in query.samples():
            truth = condition.truth(samples.values)
            is_tested |= bool(is_known(truth).any())
            holds &= not (truth == 0).any()
            for room, measurement in _nearest_to_failing(condition, samples, truth):
                if room < least_room:
                    least_room = room
                    nearest = measurement
        if not is_tested:
            raise query.missing()
        return nearest._replace(holds=holds, notes=tuple(dict.fromkeys(query.notes)))

    def _query(self, condition: Condition) -> Query:
        self._last = None
        self._last = Query(condition, self._run)
        return self._last


def _parsed(expression: str | Condition) -> Condition:
    return expression if isinstance(expression, Condition) else run_condition(expression)


def _elements(condition: Condition, joints: list[str], values: np.ndarray) -> list[str]:
    if (width := values.shape[1]) == len(joints):
        return joints
    return [condition.text] if width == 1 else [f'{condition.text}[{n}]' for n in range(width)]


class _Room(NamedTuple):
    """How far each value is from failing its comparison, which is negative where it fails."""

    room: np.ndarray
    subject: np.ndarray
    value: np.ndarray
    bound: np.ndarray


def _nearest_to_failing(
    condition: Condition, samples: Samples, truth: np.ndarray
) -> Iterator[tuple[float, Measurement]]:
    """Yield the least room among some samples and its measurement, if they compare numbers."""
    subjects: list[str] = []
    if (rooms := _rooms(condition, samples, condition.tree, subjects)) is None:
        return
    room, subject, value, bound, truth = np.broadcast_arrays(*rooms, truth)
    # Where text has decided it the other way, the numbers say nothing.
    is_decided = np.where(truth == 0, room <= 0, (truth == 1) & (room >= 0))
    if is_decided.any():
        cell = np.unravel_index(np.where(is_decided, room, np.inf).argmin(), room.shape)
        time = float(samples.times[cell[0]])
        measurement = Measurement(
            holds=True,
            subject=subjects[int(subject[cell])],
            value=float(value[cell]),
            bound=float(bound[cell]),
            time=None if math.isnan(time) else time,
        )
        yield float(room[cell]), measurement


def _rooms(
    condition: Condition, samples: Samples, node: ast.expr, subjects: list[str]
) -> _Room | None:
    """Of ``and`` the comparison with the least room counts, and of ``or`` that with the most."""
    if isinstance(node, ast.BoolOp):
        found = [_rooms(condition, samples, operand, subjects) for operand in node.values]
    elif isinstance(node, ast.Compare):
        found = [_room_of(condition, samples, link, subjects) for link in links_of(node)]
    else:
        return None
    is_or = isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or)
    best = None
    for other in filter(None, found):
        if best is None:
            best = other
            continue
        is_better = other.room > best.room if is_or else other.room < best.room
        is_better = is_better | np.isnan(best.room)
        pairs = zip(other, best, strict=True)
        best = _Room(*(np.where(is_better, new, old) for new, old in pairs))
    return best


def _room_of(
    condition: Condition, samples: Samples, link: ComparisonLink, subjects: list[str]
) -> _Room | None:
    """Measure one comparison of numbers, and add the text of its measured side to `subjects`."""
    if not isinstance(link.op, _ORDERINGS):
        return None
    left = condition.value(samples.values, link.left)
    right = condition.value(samples.values, link.right)
    if object in (left.dtype, right.dtype):
        return None
    with np.errstate(invalid='ignore'):
        room = right - left if isinstance(link.op, ast.Lt | ast.LtE) else left - right
    if isinstance(link.op, ast.Eq):
        room = -np.abs(room)
    subject = np.array(len(subjects))
    is_left_measured = any(isinstance(inner, ast.Name) for inner in ast.walk(link.left))
    if is_left_measured:
        subjects.append(condition.part(link.left))
        return _Room(room, subject, value=left, bound=right)
    subjects.append(condition.part(link.right))
    return _Room(room, subject, value=right, bound=left)

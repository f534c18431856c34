"""One value of all the known values of an expression, which come a block at a time."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from skelarm_recording.series.conditions import Reduction
from skelarm_recording.series.samples import Samples
from skelarm_recording.series.values import as_value, is_known, numbers_of, truth_of


def reduced(reduction: Reduction, blocks: Iterable[Samples]) -> np.ndarray:
    """Return its value, which is not known if no item is. TypeError if it would add up text."""
    function = reduction.function
    argument = reduction.argument
    if function == 'time_of':
        truths = ((each.times, truth_of(argument.value(each.values))) for each in blocks)
        return as_value(_first_time(truths))
    known = _known_items(argument.value(each.values) for each in blocks)
    if function in ('first', 'last'):
        ends = [items[[0, -1]] for items in known]
        if not ends:
            return as_value(None)
        return as_value(ends[0][0] if function == 'first' else ends[-1][-1])
    with np.errstate(all='ignore'):
        return as_value(_of_numbers(reduction, map(numbers_of, known)))


def _known_items(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    for block in blocks:
        items = block[is_known(block)]
        if len(items):
            yield items


def _first_time(truths: Iterable[tuple[np.ndarray, np.ndarray]]) -> float | None:
    """All blocks are read, as a later message may have an earlier stamp."""
    firsts = []
    for times, truth in truths:
        holds = np.broadcast_to((truth == 1).any(axis=1), times.shape)
        if holds.any():
            firsts.append(float(times[holds].min()))
    return min(firsts, default=None)


def _of_numbers(reduction: Reduction, blocks: Iterator[np.ndarray]) -> float | None:
    function = reduction.function
    if function == 'percentile':
        items = np.concatenate([np.empty(0), *blocks])
        return _percentile(items, reduction.percent) if len(items) else None
    if function in ('mean', 'rms', 'std'):
        return _moment(function, blocks)
    reduce = getattr(np, function)
    partial = [reduce(items) for items in blocks]
    return reduce(partial) if partial else None


def _percentile(items: np.ndarray, percent: float) -> float:
    """Interpolate as numpy does, which gives NaN beside an infinite range of a scan."""
    place = percent / 100 * (len(items) - 1)
    below = math.floor(place)
    above = math.ceil(place)
    items.partition([below, above])
    low = float(items[below])
    high = float(items[above])
    if low == high or math.isinf(low):
        return low
    return low + (place - below) * (high - low)


def _moment(function: str, blocks: Iterator[np.ndarray]) -> float | None:
    """Each block's spread is taken about its own mean, so that a large offset costs no digits."""
    rows = []
    for items in blocks:
        mean = np.mean(np.square(items) if function == 'rms' else items)
        rows.append((len(items), mean, np.var(items) if function == 'std' else 0))
    if not rows:
        return None
    counts, means, variances = np.array(rows).T
    mean = np.average(means, weights=counts)
    if function == 'std':
        return np.sqrt(np.average(variances + np.square(means - mean), weights=counts))
    return np.sqrt(mean) if function == 'rms' else mean

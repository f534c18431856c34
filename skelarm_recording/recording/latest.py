"""Which of some timed items holds at a given time."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

#: Seconds within which two times are one: a grid is rounded to nanoseconds, and a float again.
SAME_TIME_S = 2e-9


def latest_at(times: np.ndarray, at: ArrayLike) -> np.ndarray:
    """Return the index of the latest item at or before each time in `at`, or -1 if there is none.

    `times` may be in any order; of equal ones the last counts, and NaN never does. Integers are
    compared exactly, and seconds to within `SAME_TIME_S` or their own precision.
    """
    at = np.asarray(at)
    if times.dtype.kind == 'f':
        at = np.where(np.isnan(at), -np.inf, at + np.fmax(SAME_TIME_S, np.abs(at) * 4e-16))
    if (times[1:] >= times[:-1]).all():
        return times.searchsorted(at, 'right') - 1
    order = np.argsort(times, kind='stable')
    return np.append(order, -1)[times[order].searchsorted(at, 'right') - 1]

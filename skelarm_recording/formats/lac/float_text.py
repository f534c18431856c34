"""Floats as the text that ``repr`` gives, computed for a whole array at once.

``repr`` takes most of the time of a CSV row. It gives the shortest decimal that reads back as the
same float, and of those the nearest. Here that is found with exact arithmetic on pairs of floats.
Whatever is out of the usual range, or too close to call, is left to ``repr`` itself.
"""

from __future__ import annotations

import functools

import numpy as np

#: For fewer floats than this, the calls of NumPy cost more than they save.
MIN_FLOATS = 400
#: This many at a time stay in the processor's cache.
_STEP_FLOATS = 4096
#: ``repr`` writes smaller floats with an exponent. Larger ones may have under two decimals here.
_SMALLEST = 1e-4
_LIMIT = 1e15
#: A float is scaled to a whole number of this many digits, which are always enough.
_DIGITS = 17
_MAX_DECIMALS = 21
_CELL_CHARS = 24
#: Far above the rounding error of a distance, in units of the last digit.
_MARGIN = 1e-9
_EXPONENT_BITS = np.uint64(0x7FF << 52)
_POWERS_OF_TEN = np.array([float(10**power) for power in range(_MAX_DECIMALS + 1)])
_WHOLE_POWERS_OF_TEN = 10 ** np.arange(_DIGITS, dtype=np.int64)


def float_texts(values: np.ndarray) -> list[str]:
    """Return ``repr`` of each item of a one-dimensional float64 array."""
    texts = []
    for first in range(0, len(values), _STEP_FLOATS):
        texts += _texts(values[first : first + _STEP_FLOATS])
    return texts


def _texts(values: np.ndarray) -> list[str]:
    sizes = np.abs(values)
    is_usual = (sizes >= _SMALLEST) & (sizes < _LIMIT)
    if np.count_nonzero(is_usual) <= len(values) // 2:
        return list(map(repr, values.tolist()))
    sizes[~is_usual] = 1.0
    decimals = _DIGITS - 1 - np.floor(np.log10(sizes)).astype(np.intp)
    digits, is_certain = _shortest_digits(sizes, _POWERS_OF_TEN.take(decimals))
    cells = _cells(digits, decimals, sizes.astype(np.int64))
    cells[:, 1] = np.where(values < 0, ord('-'), 0)
    texts = cells.tobytes().translate(None, b'\0').decode().split()
    others = np.flatnonzero(~(is_usual & is_certain))
    for index, value in zip(others.tolist(), values[others].tolist(), strict=True):
        texts[index] = repr(value)
    return texts


def _shortest_digits(sizes: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each scaled float as 17 digits that end in the most zeros, and if that is certain."""
    product, error = _exact_product(sizes, scales)
    whole = product.astype(np.int64)
    hundreds = whole // 100 * 100
    rest = (whole - hundreds) + error
    # A decimal reads back if it is within half the step between floats: from 0.55 to 11.2 here.
    # Below a power of two the step is smaller, but those are exact in 15 digits.
    reach = (sizes.view(np.uint64) & _EXPONENT_BITS).view(np.float64) * (scales * 2.0**-53)
    best = np.rint(rest)
    is_certain = np.abs(best - rest) < 0.5 - _MARGIN
    # Only one multiple of 100 can be in reach, so it also stands for all shorter decimals.
    for unit in (10, 100):
        rounded = np.rint(rest / unit) * unit
        distance = np.abs(rounded - rest)
        best = np.where(distance < reach, rounded, best)
        is_certain &= np.abs(distance - reach) > _MARGIN
        is_certain &= distance < unit / 2 - _MARGIN
    digits = hundreds + best.astype(np.int64)
    # The logarithm may be off by one beside a power of ten.
    is_certain &= (digits >= 10 ** (_DIGITS - 1)) & (digits < 10**_DIGITS)
    return digits, is_certain


def _exact_product(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rounded product and its exact error, by Dekker's method."""
    left_high, left_low = _halves(left)
    right_high, right_low = _halves(right)
    product = left * right
    error = left_high * right_high - product
    error += left_high * right_low
    error += left_low * right_high
    error += left_low * right_low
    return product, error


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two floats of 26 bits each whose sum is exactly the value."""
    spread = values * (2.0**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def _cells(digits: np.ndarray, decimals: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Return a row for each number: a space, a place for the sign, and its text among NULs."""
    # The whole part moves one digit to the left, which leaves a zero where the point goes.
    number = digits + 9 * wholes * _WHOLE_POWERS_OF_TEN.take(decimals, mode='clip')
    words = np.empty((len(digits), _CELL_CHARS // 4), np.uint32)
    words[:, 0] = _four_digits()[0]
    for column in reversed(range(1, words.shape[1])):
        higher = number // 10_000
        words[:, column] = _four_digits().take(number - 10_000 * higher)
        number = higher
    cells = words.view(np.uint8)
    zeros = (cells[:, -1] == ord('0')).astype(np.intp)
    short = np.flatnonzero(zeros & (cells[:, -2] == ord('0')))
    zeros[short] = (cells[short, ::-1] != ord('0')).argmax(axis=1)
    cells -= _corrections().take(decimals * _CELL_CHARS + zeros, axis=0)
    return cells


@functools.cache
def _four_digits() -> np.ndarray:
    """Return the characters of each number under 10,000, as one word."""
    digits = np.arange(10_000)[:, None] // [1000, 100, 10, 1] % 10
    return (digits + ord('0')).astype(np.uint8).view(np.uint32).ravel()


@functools.cache
def _corrections() -> np.ndarray:
    """Return what turns zeros into a space, a point or NUL, by decimals and trailing zeros."""
    table = np.zeros((_MAX_DECIMALS + 1, _CELL_CHARS, _CELL_CHARS), np.uint8)
    for decimals, by_zeros in enumerate(table):
        point = _CELL_CHARS - 1 - decimals
        by_zeros[:, : point - max(_DIGITS - decimals, 1)] = ord('0')
        by_zeros[:, 0] = ord('0') - ord(' ')
        by_zeros[:, point] = ord('0') - ord('.')
        for zeros, row in enumerate(by_zeros):
            row[max(_CELL_CHARS - zeros, point + 2) :] = ord('0')
    return table.reshape(-1, _CELL_CHARS)

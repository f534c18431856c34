"""The values of expressions, and their logic of true, false and not known.

A value is an array of shape (rows, elements), of floats or of text. Truth is 1 or 0, and NaN where
a value is not known.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
}


def as_value(item: object) -> np.ndarray:
    """Return a number, a boolean, text or None (not known) as a value of one row."""
    if isinstance(item, str):
        return np.array([[item]], object)
    return np.array([[item]], float)


def is_known(values: np.ndarray) -> np.ndarray:
    """Tell which items of a value are neither NaN nor missing text."""
    if values.dtype != object:
        return ~np.isnan(values)
    is_text = [isinstance(item, str) for item in values.flat]
    return np.array(is_text, bool).reshape(values.shape)


def numbers_of(values: np.ndarray) -> np.ndarray:
    """Return a value that is of numbers. TypeError if it is of text."""
    if values.dtype == object:
        raise TypeError
    return values


def truth_of(values: np.ndarray) -> np.ndarray:
    """Return 1, 0 or NaN for each item of a value. Empty text is false, like 0."""
    false = '' if values.dtype == object else 0
    return np.where(is_known(values), values != false, np.nan)


def chosen(test: np.ndarray, body: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return ``body if test else other``. TypeError if one is text and the other a number."""
    are_known = is_known(body).any() and is_known(other).any()
    if are_known and (body.dtype == object) != (other.dtype == object):
        raise TypeError
    return np.where(np.isnan(test), np.nan, np.where(test == 1, body, other))


def any_of(truths: list[np.ndarray]) -> np.ndarray:
    """Return their ``or``. One that is true decides it, even if the others are not known."""
    return _decided_by(1.0, truths)


def all_of(truths: list[np.ndarray]) -> np.ndarray:
    """Return their ``and``. One that is false decides it, even if the others are not known."""
    return _decided_by(0.0, truths)


def _decided_by(decisive: float, truths: list[np.ndarray]) -> np.ndarray:
    every = np.array(np.broadcast_arrays(*truths))
    otherwise = np.where(np.isnan(every).any(axis=0), np.nan, 1 - decisive)
    return np.where((every == decisive).any(axis=0), decisive, otherwise)


def compared(op: ast.cmpop, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the truth of a comparison. TypeError if it is between text and a number."""
    left, right = np.broadcast_arrays(left, right)
    known = is_known(left) & is_known(right)
    result = np.full(left.shape, np.nan)
    if not known.any():
        return result
    compare = COMPARISONS[type(op)]
    if left.dtype == object and right.dtype == object:
        result[known] = list(map(compare, left[known], right[known]))
    elif isinstance(op, ast.In | ast.NotIn):
        raise TypeError
    else:
        result[known] = compare(numbers_of(left[known]), numbers_of(right[known]))
    return result

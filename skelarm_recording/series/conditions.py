"""Conditions such as ``abs(tau.elbow) > 10``: Python's syntax, evaluated on columns.

The text is parsed and checked against a short list of operations. It is never run as code.

A value is an array of shape (rows, elements), of floats or of text. Truth is 1 or 0, and NaN where
a value is not known.
"""

from __future__ import annotations

import ast
import functools
import operator
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError

MAX_CHARS, MAX_DEPTH = 1000, 20
#: The functions that make one value of all the messages of a run.
REDUCTIONS = ('max', 'min', 'mean', 'rms', 'first', 'last', 'any', 'all')

#: The parts of a name: ``scan.ranges[540]`` is ``('scan', 'ranges', 540)``.
Name = tuple[str | int, ...]

_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    'abs': np.abs,
    'sqrt': np.sqrt,
    'isnan': lambda values: 1.0 - is_known(values),
}
_ARITHMETIC: dict[type, Callable[..., np.ndarray]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda part, whole: part in whole,
    ast.NotIn: lambda part, whole: part not in whole,
}
_BOOLEANS = {'true': True, 'false': False}


class Condition:
    """A checked expression.

    Parameters
    ----------
    text
        At most 1,000 characters, nested at most 20 deep.
    reductions
        Those of `REDUCTIONS` that it may use.

    Attributes
    ----------
    names
        The names that it reads, other than inside a reduction.
    reductions
        By its text, each reduction's function and argument.

    Raises
    ------
    ParameterError
        If the text is no such expression.
    """

    def __init__(self, text: str, reductions: Collection[str] = ()) -> None:
        self.text = text.strip()
        self.names: list[Name] = []
        self.reductions: dict[str, tuple[str, Condition]] = {}
        self._allowed = reductions
        if len(self.text) > MAX_CHARS:
            raise ParameterError(f'a condition is limited to {MAX_CHARS} characters')
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                self.tree = ast.parse(self.text, mode='eval').body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self.error(f'it does not parse{_syntax_hint(self.text)}') from error
        self._check(self.tree, 0)

    def error(self, cause: str) -> ParameterError:
        """Return an error that names the condition."""
        return ParameterError(f'the condition {self.text!r}: {cause}')

    def missing(self, cause: str, kind: type[MetricError] = MetricError) -> MetricError:
        """Return an error for a recording that cannot give its value."""
        return kind(str(self.error(cause)), cause)

    def _check(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self.error(f'it nests more than {MAX_DEPTH} deep')
        if _constant(node) is not None:
            return
        if name := _name(node):
            if name not in self.names:
                self.names.append(name)
            return
        for operand in self._operands(node):
            self._check(operand, depth + 1)

    def _operands(self, node: ast.expr) -> Iterator[ast.expr]:
        if isinstance(node, ast.BoolOp):
            yield from node.values
        elif isinstance(node, ast.UnaryOp) and type(node.op) in (*_ARITHMETIC, ast.Not):
            yield node.operand
        elif isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            yield from (node.left, node.right)
        elif isinstance(node, ast.Compare) and all(type(op) in _COMPARISONS for op in node.ops):
            yield node.left
            for op, right in zip(node.ops, node.comparators, strict=True):
                yield from _choices(op, right) or [right]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            function, known = node.func.id, (*_FUNCTIONS, *self._allowed)
            if function not in known:
                raise self.error(f'{function} is not among its functions, {", ".join(known)}')
            if len(node.args) != 1 or node.keywords:
                raise self.error(f'{function} takes one value')
            if function in _FUNCTIONS:
                yield node.args[0]
            else:
                argument = Condition(ast.get_source_segment(self.text, node.args[0]) or '')
                self.reductions[self.part(node)] = function, argument
        else:
            raise self.error(f'{self.part(node)} is not allowed in a condition')

    def part(self, node: ast.expr) -> str:
        """Return the text of a part of `tree`."""
        return ast.get_source_segment(self.text, node) or ''

    def comparisons(self, node: ast.expr | None = None) -> Iterator[ast.Compare]:
        """Yield the comparisons that ``and`` and ``or`` join into the whole."""
        node = node or self.tree
        if isinstance(node, ast.Compare):
            yield node
        for operand in node.values if isinstance(node, ast.BoolOp) else ():
            yield from self.comparisons(operand)

    def truth(self, values: Mapping[Name | str, np.ndarray]) -> np.ndarray:
        """Return 1, 0 or NaN for each row and element, given each name's and reduction's value."""
        return _truth(self.value(values))

    def value(
        self, values: Mapping[Name | str, np.ndarray], node: ast.expr | None = None
    ) -> np.ndarray:
        """Evaluate all of it, or one `node`. ParameterError if text is used as a number."""
        try:
            with np.errstate(all='ignore'):
                return self._value(node or self.tree, values)
        except TypeError as error:
            raise self.error('it mixes text and numbers') from error
        except ValueError as error:
            raise self.error('it combines sequences of different lengths') from error

    def _value(self, node: ast.expr, values: Mapping[Name | str, np.ndarray]) -> np.ndarray:
        value = functools.partial(self._value, values=values)
        if (constant := _constant(node)) is not None:
            return as_value(constant)
        if name := _name(node):
            return values[name]
        if isinstance(node, ast.BoolOp):
            return _joined(isinstance(node.op, ast.Or), [_truth(value(v)) for v in node.values])
        if isinstance(node, ast.UnaryOp):
            if isinstance(node.op, ast.Not):
                return 1 - _truth(value(node.operand))
            return _ARITHMETIC[type(node.op)](_numbers(value(node.operand)))
        if isinstance(node, ast.BinOp):
            operands = _numbers(value(node.left)), _numbers(value(node.right))
            return _ARITHMETIC[type(node.op)](*operands)
        if isinstance(node, ast.Compare):
            results = []
            for left, op, right in zip([node.left, *node.comparators], node.ops, node.comparators):  # noqa: B905
                if choices := _choices(op, right):
                    equal = [_compared(ast.Eq(), value(left), value(item)) for item in choices]
                    found = _joined(True, equal)
                    results.append(found if isinstance(op, ast.In) else 1 - found)
                else:
                    results.append(_compared(op, value(left), value(right)))
            return _joined(False, results)
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        if node.func.id in _FUNCTIONS:
            argument = value(node.args[0])
            return _FUNCTIONS[node.func.id](
                argument if node.func.id == 'isnan' else _numbers(argument)
            )
        return values[self.part(node)]


def as_value(item: object) -> np.ndarray:
    """Return a number, a boolean, text or None (not known) as a value of one row."""
    if isinstance(item, str):
        return np.array([[item]], object)
    return np.array([[item]], float)


def name_text(name: Name) -> str:
    """Spell a name as a condition would."""
    parts = (f'.{p}' if isinstance(p, str) and p.isidentifier() else f'[{p!r}]' for p in name)
    return ''.join(parts).removeprefix('.')


def is_known(values: np.ndarray) -> np.ndarray:
    """Tell which items of a value are neither NaN nor missing text."""
    if values.dtype == object:
        return np.array([isinstance(item, str) for item in values.flat], bool).reshape(
            values.shape
        )
    return ~np.isnan(values)


def _syntax_hint(text: str) -> str:
    if '/' in text:
        return '; write the topic /arm/imu as arm.imu'
    return '; compare with ==' if '=' in text and '==' not in text else ''


def _constant(node: ast.expr) -> float | str | None:
    if isinstance(node, ast.Name):
        return _BOOLEANS.get(node.id)
    if isinstance(node, ast.Constant) and isinstance(node.value, str | float):
        return node.value
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return float(node.value) if node.value.bit_length() < 1000 else np.inf
    return None


def _name(node: ast.expr) -> Name | None:
    parts: list[str | int] = []
    while not isinstance(node, ast.Name):
        if isinstance(node, ast.Attribute):
            parts.append(node.attr)
        elif isinstance(node, ast.Subscript) and (key := _key(node.slice)) is not None:
            parts.append(key)
        else:
            return None
        node = node.value
    return (node.id, *reversed(parts))


def _key(node: ast.expr) -> str | int | None:
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        index = node.operand.value if isinstance(node.operand, ast.Constant) else None
        return -index if isinstance(index, int) else None
    key = node.value if isinstance(node, ast.Constant) else None
    return key if isinstance(key, str | int) else None


def _choices(op: ast.cmpop, node: ast.expr) -> list[ast.expr]:
    """Return the items of ``in (a, b)``, or none if this is another comparison."""
    is_list = isinstance(node, ast.Tuple | ast.List) and isinstance(op, ast.In | ast.NotIn)
    return list(node.elts) if is_list else []  # type: ignore[attr-defined]


def _numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        raise TypeError
    return values


def _truth(values: np.ndarray) -> np.ndarray:
    return np.where(is_known(values), values != ('' if values.dtype == object else 0), np.nan)


def _joined(is_or: bool, truths: list[np.ndarray]) -> np.ndarray:
    """Return ``or`` or ``and``. One operand can decide it, even if the others are not known."""
    every = np.array(np.broadcast_arrays(*truths))
    undecided = np.where(np.isnan(every).any(axis=0), np.nan, not is_or)
    return np.where((every == is_or).any(axis=0), is_or, undecided)


def _compared(op: ast.cmpop, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    left, right = np.broadcast_arrays(left, right)
    known, result = is_known(left) & is_known(right), np.full(left.shape, np.nan)
    if not known.any():
        return result
    compare = _COMPARISONS[type(op)]
    if left.dtype == object and right.dtype == object:
        result[known] = list(map(compare, left[known], right[known]))
    elif isinstance(op, ast.In | ast.NotIn):
        raise TypeError
    else:
        result[known] = compare(_numbers(left[known]), _numbers(right[known]))
    return result

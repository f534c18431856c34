"""Conditions such as ``abs(tau.elbow) > 10``: Python's syntax, evaluated on columns.

The text is parsed and checked against a short list of operations. It is never run as code.

`series.values` says what a value is.
"""

from __future__ import annotations

import ast
import functools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.series.values import (
    COMPARISONS,
    all_of,
    any_of,
    as_value,
    chosen,
    compared,
    is_known,
    numbers_of,
    truth_of,
)

MAX_CHARS = 1000
MAX_DEPTH = 20
#: The functions that make one value of all the messages of a run.
REDUCTIONS = (
    'max',
    'min',
    'mean',
    'rms',
    'std',
    'percentile',
    'first',
    'last',
    'any',
    'all',
    'time_of',
)
#: The functions of two topics: how each is written, and its keywords.
_CALLS = {
    'ape': ('ape(estimate, reference, align=false, within=0.01)', ('align', 'within')),
    'rpe': ('rpe(estimate, reference, metres, within=0.01)', ('metres', 'within')),
    'delay': ('delay(source, result)', ()),
}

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
_CONSTANTS = {'true': True, 'false': False, 'nan': math.nan}


@dataclass(frozen=True)
class Call:
    """``ape``, ``rpe`` or ``delay``: a series that is made of two topics or pairs of tf frames.

    Attributes
    ----------
    metres
        Of ``rpe``, the length of a stretch.
    align, within
        Whether ``ape`` first fits one path on the other; and the most seconds between the stamps
        of a pair of poses.
    """

    text: str
    function: str
    first: Name
    second: Name
    metres: float = 0.0
    align: bool = False
    within: float = 0.01


#: What a value is given by: its name or call, the text of its reduction, or its node in the tree.
Key = Name | Call | str | ast.expr


class Reduction(NamedTuple):
    """A function that makes one value of a whole run, and its arguments."""

    function: str
    argument: Condition
    percent: float = 0.0


class Use(NamedTuple):
    """A name or a call in the tree. A test is what follows an ``if``."""

    node: ast.expr
    source: Name | Call
    is_test: bool


class ComparisonLink(NamedTuple):
    """One comparison of a chain."""

    left: ast.expr
    op: ast.cmpop
    right: ast.expr


class Condition:
    """A checked expression.

    Parameters
    ----------
    text
        At most 1,000 characters, nested at most 20 deep.
    is_of_a_run
        Whether it may use the functions that need a finished run.
    depth
        That at which it lies within another.

    Attributes
    ----------
    names, calls
        What it reads, other than inside a reduction. The calls are by their nodes in `tree`.
    reductions
        By their text.

    Raises
    ------
    ParameterError
        If the text is no such expression.
    """

    def __init__(self, text: str, is_of_a_run: bool = False, depth: int = 0) -> None:
        self.text = text.strip()
        self.names: list[Name] = []
        self.calls: dict[ast.expr, Call] = {}
        self.reductions: dict[str, Reduction] = {}
        self._functions = list(_FUNCTIONS)
        if is_of_a_run:
            self._functions += [*REDUCTIONS, *_CALLS]
        if len(self.text) > MAX_CHARS:
            raise ParameterError(f'a condition is limited to {MAX_CHARS} characters')
        # An argument may span lines, within the parentheses of its function.
        self._source = f'({self.text})' if depth else self.text
        try:
            with warnings.catch_warnings():
                warnings.simplefilter('ignore')
                self.tree = ast.parse(self._source, mode='eval').body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self.error(f'it does not parse{_syntax_hint(self.text)}') from error
        self._check(self.tree, depth)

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
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            self._check_function(node.func.id, node, depth)
        for operand in self._operands(node):
            self._check(operand, depth + 1)

    def _check_function(self, function: str, node: ast.Call, depth: int) -> None:
        if function not in self._functions:
            known = ', '.join(self._functions)
            raise self.error(f'{function} is not among its functions, {known}')
        if function in _CALLS:
            self.calls[node] = self._call(function, node)
            return
        percent = 0.0
        if function == 'percentile':
            percent = _number(node.args[1]) if len(node.args) == 2 else math.nan
            if node.keywords or not 0 <= percent <= 100:
                raise self.error('percentile takes a value, and a number from 0 to 100')
        elif len(node.args) != 1 or node.keywords:
            raise self.error(f'{function} takes one value')
        if function in REDUCTIONS:
            argument = Condition(self.part(node.args[0]), True, depth + 1)
            self.reductions[self.part(node)] = Reduction(function, argument, percent)

    def _call(self, function: str, node: ast.Call) -> Call:
        usage, keywords = _CALLS[function]
        wrong = self.error(f'write {function} as {usage}')
        names = [_topic_name(argument) for argument in node.args[:2]]
        given = {str(keyword.arg): keyword.value for keyword in node.keywords}
        if function == 'rpe' and len(node.args) == 3 and 'metres' not in given:
            given['metres'] = node.args[2]
        elif len(node.args) != 2:
            raise wrong
        if not (all(names) and given.keys() <= set(keywords)):
            raise wrong
        options: dict[str, Any] = {key: _number(value) for key, value in given.items()}
        if function == 'rpe' and not 0 < options.get('metres', 0) < math.inf:
            raise self.error('rpe needs the length of a stretch, in metres above 0')
        if options.get('align', 0) not in (0, 1) or not options.get('within', 0) >= 0:
            raise wrong
        if names[0] == names[1]:
            raise self.error(f'{self.part(node)} compares {name_text(names[0])} with itself')
        return Call(self.part(node), function, names[0], names[1], **options)

    def _operands(self, node: ast.expr) -> Iterator[ast.expr]:
        if isinstance(node, ast.BoolOp):
            yield from node.values
        elif isinstance(node, ast.UnaryOp) and type(node.op) in (*_ARITHMETIC, ast.Not):
            yield node.operand
        elif isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            yield from (node.left, node.right)
        elif isinstance(node, ast.Compare) and all(type(op) in COMPARISONS for op in node.ops):
            yield node.left
            for op, right in zip(node.ops, node.comparators, strict=True):
                yield from _choices(op, right) or [right]
        elif isinstance(node, ast.IfExp):
            yield from (node.body, node.test, node.orelse)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            if node.func.id in _FUNCTIONS:
                yield from node.args
        else:
            raise self.error(f'{self.part(node)} is not allowed in a condition')

    def terms(self, node: ast.expr | None = None) -> Iterator[list[Use]]:
        """Yield what is read by each of the parts that ``and``, ``or`` and ``not`` join."""
        node = node or self.tree
        is_not = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
        if is_not or isinstance(node, ast.BoolOp):
            for operand in self._operands(node):
                yield from self.terms(operand)
        else:
            yield list(self._uses(node, False))

    def _uses(self, node: ast.expr, is_test: bool) -> Iterator[Use]:
        if _constant(node) is not None:
            return
        if source := self.calls.get(node) or _name(node):
            yield Use(node, source, is_test)
            return
        for operand in self._operands(node):
            is_the_test = isinstance(node, ast.IfExp) and operand is node.test
            yield from self._uses(operand, is_test or is_the_test)

    def key_text(self, key: Key) -> str:
        """Spell the key of a value."""
        if isinstance(key, ast.expr):
            return self.part(key)
        if isinstance(key, tuple):
            return name_text(key)
        return key if isinstance(key, str) else key.text

    def part(self, node: ast.expr) -> str:
        """Return the text of a part of `tree`."""
        return ast.get_source_segment(self._source, node) or ''

    def comparisons(self, node: ast.expr | None = None) -> Iterator[ast.Compare]:
        """Yield the comparisons that ``and`` and ``or`` join into the whole."""
        node = node or self.tree
        if isinstance(node, ast.Compare):
            yield node
        elif isinstance(node, ast.BoolOp):
            for operand in node.values:
                yield from self.comparisons(operand)

    def truth(self, values: Mapping[Any, np.ndarray]) -> np.ndarray:
        """Return 1, 0 or NaN for each row and element, given each name's and reduction's value."""
        return truth_of(self.value(values))

    def value(self, values: Mapping[Any, np.ndarray], node: ast.expr | None = None) -> np.ndarray:
        """Evaluate all of it, or one `node`. ParameterError if text is used as a number."""
        try:
            with np.errstate(all='ignore'):
                return self._value(node or self.tree, values)
        except TypeError as error:
            raise self.error('it mixes text and numbers') from error
        except ValueError as error:
            raise self.error('it combines sequences of different lengths') from error

    def _value(self, node: ast.expr, values: Mapping[Any, np.ndarray]) -> np.ndarray:
        value = functools.partial(self._value, values=values)
        if (constant := _constant(node)) is not None:
            return as_value(constant)
        if source := self.calls.get(node) or _name(node):
            return values[node if node in values else source]
        if isinstance(node, ast.IfExp):
            test = truth_of(value(node.test))
            return chosen(test, value(node.body), value(node.orelse))
        if isinstance(node, ast.BoolOp):
            truths = [truth_of(value(operand)) for operand in node.values]
            return any_of(truths) if isinstance(node.op, ast.Or) else all_of(truths)
        if isinstance(node, ast.UnaryOp):
            if isinstance(node.op, ast.Not):
                return 1 - truth_of(value(node.operand))
            return _ARITHMETIC[type(node.op)](numbers_of(value(node.operand)))
        if isinstance(node, ast.BinOp):
            operands = numbers_of(value(node.left)), numbers_of(value(node.right))
            return _ARITHMETIC[type(node.op)](*operands)
        if isinstance(node, ast.Compare):
            return all_of([self._comparison(link, values) for link in links_of(node)])
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        function = node.func.id
        if function not in _FUNCTIONS:
            return values[self.part(node)]
        argument = value(node.args[0])
        return _FUNCTIONS[function](argument if function == 'isnan' else numbers_of(argument))

    def _comparison(self, link: ComparisonLink, values: Mapping[Any, np.ndarray]) -> np.ndarray:
        left = self._value(link.left, values)
        choices = _choices(link.op, link.right)
        if not choices:
            return compared(link.op, left, self._value(link.right, values))
        found = any_of([compared(ast.Eq(), left, self._value(item, values)) for item in choices])
        return found if isinstance(link.op, ast.In) else 1 - found


def links_of(node: ast.Compare) -> list[ComparisonLink]:
    """Split ``a < b < c`` into ``a < b`` and ``b < c``."""
    lefts = [node.left, *node.comparators[:-1]]
    return list(map(ComparisonLink, lefts, node.ops, node.comparators))


def name_text(name: Name) -> str:
    """Spell a name as a condition would."""
    text = ''
    for part in name:
        if isinstance(part, str) and part.isidentifier():
            text += f'.{part}'
        else:
            text += f'[{part!r}]'
    return text.removeprefix('.')


def _syntax_hint(text: str) -> str:
    if '/' in text:
        return '; write the topic /arm/imu as arm.imu'
    return '; compare with ==' if '=' in text and '==' not in text else ''


def _constant(node: ast.expr) -> float | str | None:
    if isinstance(node, ast.Name):
        return _CONSTANTS.get(node.id)
    if isinstance(node, ast.Constant) and isinstance(node.value, str | float):
        return node.value
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return float(node.value) if node.value.bit_length() < 1000 else np.inf
    return None


def _number(node: ast.expr) -> float:
    """Return a constant that is a number, or else NaN."""
    constant = _constant(node)
    return math.nan if constant is None or isinstance(constant, str) else float(constant)


def _topic_name(node: ast.expr) -> Name:
    """Return the name of a topic, which may also be given as text; empty if it is neither."""
    constant = _constant(node)
    if constant is None:
        return _name(node) or ()
    return tuple(constant.strip('/').split('/')) if isinstance(constant, str) else ()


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
    if isinstance(node, ast.Tuple | ast.List) and isinstance(op, ast.In | ast.NotIn):
        return list(node.elts)
    return []

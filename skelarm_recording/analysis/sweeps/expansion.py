"""Conditions that name metrics or their baseline, put into the names that any recording knows."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from skelarm_recording.analysis.sweeps.metrics import Metrics, parse_unquoted
from skelarm_recording.errors import ParameterError
from skelarm_recording.series.conditions import Condition
from skelarm_recording.series.queries import run_condition

BASELINE = 'baseline'


def expanded(text: str, metrics: Metrics, baseline: Mapping[str, float]) -> Condition:
    """Return a condition with expressions for its metrics, and numbers for ``baseline.NAME``.

    Raises
    ------
    ParameterError
        If it is wrong, or `baseline` lacks a value.
    """
    expansion = _Expansion(text, metrics, baseline)
    condition = expansion.expanded()
    for name in expansion.baseline_names:
        if name not in baseline:
            raise ParameterError(f'{BASELINE}.{name} is known only to check --baseline')
    return condition


def baseline_names(assertion: str, metrics: Metrics) -> list[str]:
    """Return each NAME of a ``baseline.NAME`` in an assertion. ParameterError if it is wrong."""
    expansion = _Expansion(assertion, metrics, {})
    expansion.expanded()
    return list(dict.fromkeys(expansion.baseline_names))


class _Expansion(ast.NodeTransformer):
    """Puts each metric's expression in place of its name, and numbers in place of baselines."""

    def __init__(self, assertion: str, metrics: Metrics, baseline: Mapping[str, float]) -> None:
        self._condition = parse_unquoted(assertion)
        self._metrics = metrics
        self._baseline = baseline
        self._is_in_reduction = False
        self._has_changed = False
        self.baseline_names: list[str] = []

    def expanded(self) -> Condition:
        """Return the assertion in the names that any recording knows."""
        tree = self.visit(ast.parse(self._condition.text, mode='eval').body)
        return run_condition(ast.unparse(tree)) if self._has_changed else self._condition

    def visit_Call(self, node: ast.Call) -> ast.expr:
        # So that with the metric power=mean(power), max(power) is still of the messages.
        was_in_reduction = self._is_in_reduction
        self._is_in_reduction |= self._condition.part(node) in self._condition.reductions
        node.args = [self.visit(argument) for argument in node.args]
        self._is_in_reduction = was_in_reduction
        return node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if self._is_in_reduction or node.id not in self._metrics:
            return node
        self._has_changed = True
        return self._metrics[node.id].tree

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return self._reference(node, node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        return self._reference(node, str(ast.literal_eval(node.slice)))

    def _reference(self, node: ast.Attribute | ast.Subscript, name: str) -> ast.expr:
        # Without metrics, it can only be a topic of that name.
        if not (self._metrics and isinstance(node.value, ast.Name) and node.value.id == BASELINE):
            return node
        if name not in self._metrics:
            known = ', '.join(self._metrics)
            raise self._condition.error(f'{name} is not among the metrics, {known}')
        self._has_changed = True
        self.baseline_names.append(name)
        value = self._baseline.get(name, 0.0)
        if value < 0:  # As an operation, it is put in parentheses where it needs them.
            return ast.UnaryOp(ast.USub(), ast.Constant(-value))
        return ast.Constant(value)

"""Arithmetic over dev scores. A formula is parsed and walked; it never runs as Python."""

import ast
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfengine.core.errors import UsageError

COMBINED = "combined"

Figures = Mapping[str, Mapping[str, float]]  # by data set, then by metric
_Term = Callable[[Figures], float]

_OPERATIONS: dict[Any, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    "min": min,
    "max": max,
    "abs": abs,
    "log": math.log,
    "exp": math.exp,
}


class Formula:
    """`bleu` is the first data set's, `news.bleu` a named one's, and `x[0]` goes by position."""

    def __init__(self, text: str, metrics: Mapping[str, Sequence[str]]) -> None:
        self._text = text
        self._places = [(name, metric) for name, each in metrics.items() for metric in each]
        try:
            self._term = self._parse(ast.parse(text.strip(), mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError, OverflowError):
            raise self._refusal("is not arithmetic") from None

    def __call__(self, figures: Figures) -> float:
        try:
            return float(self._term(figures))
        except (ArithmeticError, ValueError):
            return math.nan

    def _parse(self, node: ast.expr) -> _Term:
        match node:
            case ast.Constant(value=int(value) | float(value)):
                number = float(value)
                return lambda figures: number
            case ast.BinOp(left, op, right) if type(op) in _OPERATIONS:
                return self._apply(type(op), [left, right])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATIONS:
                return self._apply(type(op), [operand])
            case ast.Call(ast.Name(function), arguments, []) if function in _OPERATIONS:
                if arguments and (len(arguments) > 1) == (function in ("min", "max")):
                    return self._apply(function, arguments)
        spelling = ast.unparse(node)
        for position, (name, metric) in enumerate(self._places):
            bare = metric if name == self._places[0][0] else None
            if spelling in (bare, f"{name}.{metric}", f"x[{position}]"):
                return _figure(name, metric)
        raise self._refusal(f"has the term {spelling}, which is no score")

    def _apply(self, operation: Any, operands: Sequence[ast.expr]) -> _Term:
        terms = [self._parse(operand) for operand in operands]
        return lambda figures: _OPERATIONS[operation](*(term(figures) for term in terms))

    def _refusal(self, cause: str) -> UsageError:
        scores = ", ".join(f"x[{i}] or {n}.{metric}" for i, (n, metric) in enumerate(self._places))
        return UsageError(
            f"eval.combine: {self._text!r} {cause}. Use numbers, + - * / **, min, max, abs, log, "
            f"exp and these scores: {scores}."
        )


def _figure(name: str, metric: str) -> _Term:
    return lambda figures: figures[name][metric]

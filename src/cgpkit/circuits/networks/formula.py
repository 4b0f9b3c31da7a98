"""Boolean formulas over numbered operands, as a cell library gives them."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

from cgpkit.circuits.networks.table import get_input_columns

type Operator = Literal["and", "or", "xor", "not"]


@dataclass(frozen=True)
class Operation:
    """An operator and its operands. Without operands, "and" is true and "or" is false."""

    operator: Operator
    operands: tuple[int | Operation, ...]


type Formula = int | Operation
"""The index of an operand, or an operation."""

type _Cover = list[frozenset[Formula]]

_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_SYMBOLS = {"and": " & ", "or": " | ", "xor": " ^ "}


def combine_formulas(name: Operator, operands: Iterable[Formula]) -> Formula:
    """Apply the associative operator `name`, merging nested uses of it."""
    merged: list[Formula] = []
    for operand in operands:
        merged += _get_terms(name, operand)
    return merged[0] if len(merged) == 1 else Operation(name, tuple(merged))


def _get_terms(name: Operator, formula: Formula) -> tuple[Formula, ...]:
    return formula.operands if isinstance(formula, Operation) and formula.operator == name else (formula,)


def evaluate_formula(formula: Formula, *values: Any) -> Any:
    """Evaluate `formula` bitwise, on integers or arrays of them."""
    if isinstance(formula, int):
        return values[formula]
    operands = [
        values[operand] if isinstance(operand, int) else evaluate_formula(operand, *values)
        for operand in formula.operands
    ]
    if formula.operator == "not":
        return ~operands[0]
    return reduce(_FUNCTIONS[formula.operator], operands) if operands else -(formula.operator == "and")


def tabulate_formula(formula: Formula, arity: int) -> int:
    """Return the truth table of `formula`, in the format of `Gate.table`."""
    return int(evaluate_formula(formula, *get_input_columns(arity))) & (1 << (1 << arity)) - 1


def format_formula(formula: Formula) -> str:
    """Return `formula` in the format of `Gate.expression`."""
    if isinstance(formula, int):
        return f"{{{formula}}}"
    operands = list(map(format_formula, formula.operands))
    if formula.operator == "not":
        return f"~({operands[0]})" if operands[0][0] == "~" else f"~{operands[0]}"
    if not operands:
        return "~0" if formula.operator == "and" else "0"
    return f"({_SYMBOLS[formula.operator].join(operands)})"


def factor_formula(formula: Formula) -> Formula:
    """Factor a sum of products algebraically, which keeps its three-valued behaviour.

    Characterization tools write even an AOI333 as a sum of 27 products.
    """
    terms = [_get_terms("and", term) for term in _get_terms("or", formula)]
    return _factor_cover(list(dict.fromkeys(map(frozenset, terms))))


def _sort_literals(literals: Iterable[Formula]) -> Sequence[Formula]:
    return sorted(literals, key=format_formula)  # the order of a set differs between processes


def _factor_cover(cover: _Cover) -> Formula:
    counts = Counter(literal for cube in cover for literal in _sort_literals(cube))
    if max(counts.values(), default=0) < 2:
        return combine_formulas("or", [combine_formulas("and", _sort_literals(cube)) for cube in cover])
    literal = counts.most_common(1)[0][0]
    divisor = [cube - {literal} for cube in cover if literal in cube]
    candidates = [cube - divisor[0] for cube in cover if divisor[0] <= cube]
    quotient = [cube for cube in candidates if all(not cube & one and cube | one in cover for one in divisor)]
    products = {cube | one for cube in quotient for one in divisor}
    product = combine_formulas("and", [_factor_cover(quotient), _factor_cover(divisor)])
    return combine_formulas("or", [product, _factor_cover([cube for cube in cover if cube not in products])])

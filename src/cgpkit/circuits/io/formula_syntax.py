"""The Boolean expressions of Liberty and genlib."""

import re
from collections.abc import Sequence

from cgpkit.circuits.io.parsing import LineError, quote
from cgpkit.circuits.networks.formula import Formula, Operation, Operator, combine_formulas, factor_formula

LIBERTY_PRECEDENCE: tuple[Operator, ...] = ("or", "and", "xor")
GENLIB_PRECEDENCE: tuple[Operator, ...] = ("or", "xor", "and")

_NAME = r"[\w.\[\]<>$]+"
_OPERATORS = {"|": "or", "+": "or", "&": "and", "*": "and", "^": "xor"}
_FALSE, _TRUE = Operation("or", ()), Operation("and", ())
_CONSTANTS = {"0": _FALSE, "CONST0": _FALSE, "1": _TRUE, "CONST1": _TRUE}
_MAX_NESTING = 50


def list_variables(text: str) -> list[str]:
    """Return the names in the expression `text`, in order of first appearance."""
    return [name for name in dict.fromkeys(re.findall(_NAME, text)) if name not in _CONSTANTS]


def parse_formula(line: int, text: str, variables: Sequence[str], precedence: Sequence[Operator]) -> Formula:
    """Parse and factor `text`. `variables` has all its names, and `precedence` starts with the weakest."""
    tokens = ["", *reversed(re.findall(rf"{_NAME}|[^\s\\]", text))]  # a stack, with "" for the end
    error = LineError(line, f"{quote(text)} is not a Boolean expression")

    def parse_level(level: int, nesting: int) -> Formula:
        if level == len(precedence):
            return parse_operand(nesting)
        operands = [parse_level(level + 1, nesting)]
        while True:
            if _OPERATORS.get(tokens[-1]) == precedence[level]:
                tokens.pop()
            elif precedence[level] != "and" or tokens[-1] in ("", ")", *_OPERATORS):  # a space is an AND
                return combine_formulas(precedence[level], operands)
            operands.append(parse_level(level + 1, nesting))

    def parse_operand(nesting: int) -> Formula:
        token = tokens.pop()
        operand: Formula
        if nesting > _MAX_NESTING:
            raise error
        if token in ("!", "~"):
            return _negate(parse_operand(nesting + 1))
        if token == "(":
            operand = parse_level(0, nesting + 1)
            if tokens.pop() != ")":
                raise error
        elif token in variables:
            operand = variables.index(token)
        elif token in _CONSTANTS:
            operand = _CONSTANTS[token]
        else:
            raise error
        while tokens[-1] == "'":
            tokens.pop()
            operand = _negate(operand)
        return operand

    formula = parse_level(0, 0)
    if tokens != [""]:
        raise error
    return factor_formula(formula)


def _negate(formula: Formula) -> Formula:
    if isinstance(formula, Operation) and formula.operator == "not":
        return formula.operands[0]
    return Operation("not", (formula,))

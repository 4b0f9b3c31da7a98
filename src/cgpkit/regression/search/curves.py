"""Curves that one mutation inserts whole, since no part of a step or a peak improves the fit on its own."""

import math

from cgpkit.jit.struct import shared_kernel
from cgpkit.regression.functions import OPCODES
from cgpkit.regression.search.program import CONSTANT, UNUSED, TermProgram

POWER, _RECIPROCAL, _SATURATION, _RELAXATION, _LOGISTIC, _LORENTZIAN, _GAUSSIAN = range(7)
CURVE_WEIGHTS_AND_FUNCTIONS = {
    POWER: (4, {"mul", "exp", "log"}),  # x**c is exp(c*log(x))
    _RECIPROCAL: (2, {"mul", "div"}),
    _SATURATION: (1, {"mul", "div"}),
    _RELAXATION: (1, {"mul", "exp"}),
    _LOGISTIC: (2, {"mul", "div", "exp"}),
    _LORENTZIAN: (1, {"mul", "div", "square"}),
    _GAUSSIAN: (1, {"mul", "exp", "square"}),
}

_ADD, _SUB, _MUL, _DIV, _POW = (OPCODES[name] for name in ("add", "sub", "mul", "div", "pow"))
_SQUARE, _EXP = OPCODES["square"], OPCODES["exp"]
_MAX_UNSHIFTED_WIDTHS = 8.0  # a logistic step this near to 0 can be optimized in its shorter form


@shared_kernel
def add_curve(program: TermProgram, kind: int, source: int, centre: float, rate: float) -> int:
    """Add a curve of `source` that bends within about 1/`rate` of `centre`. A power has exponent `rate`."""
    if kind == POWER:
        return program.add_node(_POW, source, CONSTANT, rate)
    if kind == _RECIPROCAL:
        return _add_reciprocal(program, source, centre)
    if kind == _SATURATION:
        return program.add_node(_DIV, source, program.add_node(_ADD, source, CONSTANT, centre), 0.0)
    if kind == _RELAXATION:
        return program.add_node(_SUB, CONSTANT, add_exponential(program, source, -1.0 / centre), 1.0)
    if kind == _LOGISTIC and abs(rate * centre) < _MAX_UNSHIFTED_WIDTHS:
        return _add_reciprocal(program, add_exponential(program, source, rate), math.exp(rate * centre))
    shifted = program.add_node(_ADD, source, CONSTANT, -centre)
    if kind == _LOGISTIC:
        return _add_reciprocal(program, add_exponential(program, shifted, rate), 1.0)
    square = program.add_node(_SQUARE, shifted, UNUSED, 0.0)
    if kind == _LORENTZIAN:
        return _add_reciprocal(program, square, 1.0 / (rate * rate))
    return add_exponential(program, square, -0.25 * rate * rate)


@shared_kernel
def _add_reciprocal(program: TermProgram, source: int, shift: float) -> int:
    return program.add_node(_DIV, CONSTANT, program.add_node(_ADD, source, CONSTANT, shift), 1.0)


@shared_kernel
def add_exponential(program: TermProgram, source: int, rate: float) -> int:
    return program.add_node(_EXP, program.add_node(_MUL, source, CONSTANT, rate), UNUSED, 0.0)

"""The node functions of formulas.

One entry in `OPERATIONS` defines a function for NumPy, the kernels, the parser and every export. The search
derives the rest from the kernel: derivatives by finite differences, and intervals by evaluating it at the
operands' bounds, at 0 and at multiples of pi/2. So a function must have no extremum or pole elsewhere.
Users' own operators are built from these, in `cgpkit.regression.operators`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
lazy from scipy import special

from cgpkit.genome.functions import Function

PROTECTION_THRESHOLD = 1e-4

# Operator precedence in text, from lowest to highest.
SUM, PRODUCT, SIGN, POWER, ATOM = range(5)


@dataclass(frozen=True)
class Operation(Function):
    """A function of the operands a and b, which the templates call {0} and {1}.

    Attributes:
        value: Computes `(module, a, b)` with a module that has NumPy's function names. The module is
            NumPy, `cgpkit.regression.kernels`, or an adapter for SymPy.
        text_template: The printed form.
        precedence: That of the printed form, then the minimum that each operand needs to omit parentheses.
        python_template: A NumPy expression, in which each operand is an identifier or a literal.
        c_template: The same in C.
        parity: 1 if f(-a) = f(a), and -1 if f(-a) = -f(a). With 0, simplification assumes neither.
        kernel: Replaces `value` in compiled code, for a function that NumPy lacks.
    """

    value: Callable[..., Any]
    text_template: str
    precedence: tuple[int, ...]
    python_template: str
    c_template: str
    parity: int = 0
    kernel: Callable[..., Any] | None = None

    def __reduce__(self) -> tuple[Callable[[str], Operation], tuple[str]]:
        return get_operation, (self.name,)


def _define_operator(name: str, value: Any, text: str, *precedence: int, c: str = "") -> Operation:
    return Operation(name, len(precedence) - 1, value, text, precedence, text, c or text)


def _define_call(
    name: str, arity: int, value: Any, *, python: str = "", c: str = "", parity: int = 0
) -> Operation:
    text = f"{name}({{0}})" if arity == 1 else f"{name}({{0}}, {{1}})"
    return Operation(name, arity, value, text, (ATOM, SUM, SUM), python or f"np.{text}", c or text, parity)


OPERATIONS = {
    operation.name: operation
    for operation in (
        _define_operator("add", lambda m, a, b: a + b, "{0} + {1}", SUM, SUM, PRODUCT),
        _define_operator("sub", lambda m, a, b: a - b, "{0} - {1}", SUM, SUM, PRODUCT),
        _define_operator("mul", lambda m, a, b: a * b, "{0}*{1}", PRODUCT, PRODUCT, POWER),
        _define_operator("div", lambda m, a, b: a / b, "{0}/{1}", PRODUCT, PRODUCT, POWER),
        _define_operator("neg", lambda m, a, b: -a, "-{0}", SIGN, POWER),
        _define_operator("square", lambda m, a, b: a * a, "{0}**2", POWER, ATOM, c="{0}*{0}"),
        _define_operator(
            "pow", lambda m, a, b: m.power(a, b), "{0}**{1}", POWER, ATOM, ATOM, c="pow({0}, {1})"
        ),
        _define_call("sqrt", 1, lambda m, a, b: m.sqrt(a)),
        _define_call("exp", 1, lambda m, a, b: m.exp(a)),
        _define_call("log", 1, lambda m, a, b: m.log(a)),
        _define_call("sin", 1, lambda m, a, b: m.sin(a), parity=-1),
        _define_call("cos", 1, lambda m, a, b: m.cos(a), parity=1),
        _define_call("tanh", 1, lambda m, a, b: m.tanh(a), parity=-1),
        _define_call("asin", 1, lambda m, a, b: m.arcsin(a), python="np.arcsin({0})", parity=-1),
        _define_call("atan", 1, lambda m, a, b: m.arctan(a), python="np.arctan({0})", parity=-1),
        _define_call("abs", 1, lambda m, a, b: abs(a), c="fabs({0})", parity=1),
        _define_call(
            "min", 2, lambda m, a, b: m.minimum(a, b),
            python="np.minimum({0}, {1})", c="{0} < {1} || isnan({0}) ? {0} : {1}",
        ),
        _define_call(
            "max", 2, lambda m, a, b: m.maximum(a, b),
            python="np.maximum({0}, {1})", c="{0} > {1} || isnan({0}) ? {0} : {1}",
        ),
        _define_call("tan", 1, lambda m, a, b: m.tan(a), parity=-1),
        _define_call("log10", 1, lambda m, a, b: m.log10(a)),
        _define_call("cbrt", 1, lambda m, a, b: m.cbrt(a), parity=-1),
        _define_call(
            "sign", 1, lambda m, a, b: m.sign(a), c="{0} > 0 ? 1.0 : {0} < 0 ? -1.0 : fabs({0})", parity=-1
        ),
        replace(
            _define_call(
                "erf", 1, lambda m, a, b: (special if m is np else m).erf(a),
                python='np.vectorize(_erf, otypes="d")({0})', parity=-1,
            ),
            kernel=lambda m, a, b: m.erf(a),
        ),
        replace(
            _define_call(
                "sigmoid", 1, lambda m, a, b: 1 / (1 + m.exp(-a)),
                python="1/(1 + np.exp(-{0}))", c="1/(1 + exp(-{0}))",
            ),
            kernel=lambda m, a, b: m.sigmoid(a),
        ),
        # Protected division and logarithm, as in Kaufmann and Kalkreuth's implementation.
        _define_call(
            "pdiv", 2, lambda m, a, b: m.where(abs(b) < PROTECTION_THRESHOLD, a, a / b),
            python=f"np.where(np.abs({{1}}) < {PROTECTION_THRESHOLD}, {{0}}, {{0}}/{{1}})",
            c=f"fabs({{1}}) < {PROTECTION_THRESHOLD} ? {{0}} : {{0}}/{{1}}",
        ),
        _define_call(
            "plog", 1, lambda m, a, b: m.where(a < PROTECTION_THRESHOLD, a, m.log(a)),
            python=f"np.where({{0}} < {PROTECTION_THRESHOLD}, {{0}}, np.log({{0}}))",
            c=f"{{0}} < {PROTECTION_THRESHOLD} ? {{0}} : log({{0}})",
        ),
    )
}  # fmt: skip

CONSTANT = Function("const", 0)
"""The node's constant, or 1 in a genome that has no constants."""

FUNCTIONS: dict[str, Function] = {**OPERATIONS, CONSTANT.name: CONSTANT}
OPCODES = {name: code for code, name in enumerate(FUNCTIONS)}
"""The opcode of each function in kernels. Files store names instead."""

DEFAULT_FUNCTIONS = ("add", "sub", "mul", "div", "sin", "cos", "exp", "log", "sqrt", "square")
FUNCTION_ALIASES = {"ln": "log", "arcsin": "asin", "arctan": "atan"}


def get_operation(name: str) -> Operation:
    return OPERATIONS[name]

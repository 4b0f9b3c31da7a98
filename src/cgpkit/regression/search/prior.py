"""The prior probability of a formula's structure, as a code length in nats that is called its complexity.

The search and model selection each add up the same costs over their own form of a formula's tree.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cgpkit.jit.struct import Floats, Struct, kernel
from cgpkit.regression.functions import CONSTANT, FUNCTIONS, OPCODES
from cgpkit.regression.operators.opcodes import MAX_OPERATORS

# The traits of a subexpression are a mask: a bit for each opcode in it, and above those, for its inputs.
_FIRST_INPUT_BIT = 40
_INPUT_BIT_COUNT = 23
FITTED = 1 << OPCODES[CONSTANT.name]
"""The trait of a subexpression that holds a fitted constant."""

_ARITHMETIC = ("add", "sub", "mul", "div", "neg", "square", "sqrt", "pow", "abs", "min", "max", CONSTANT.name)
_TRANSCENDENTAL = sum(
    1 << code for name, code in OPCODES.items() if name not in (*_ARITHMETIC, "cbrt", "sign")
)
_ROOTS = 1 << OPCODES["sqrt"] | 1 << OPCODES["pow"] | 1 << OPCODES["cbrt"]
_NEEDS_PURE_NUMBER = _TRANSCENDENTAL & ~(1 << OPCODES["log"] | 1 << OPCODES["log10"])
_POWERS, _LOG = _ROOTS | 1 << OPCODES["square"], 1 << OPCODES["log"] | 1 << OPCODES["log10"]
_DIV, _EXP = OPCODES["div"], 1 << OPCODES["exp"]
_SUMS = 1 << OPCODES["add"] | 1 << OPCODES["sub"]
PERIODIC = 1 << OPCODES["sin"] | 1 << OPCODES["cos"]


@dataclass(frozen=True)
class PriorParameters:
    """Costs in nats. They are lower for what is common in the laws of science.

    Attributes:
        function_costs: By name. Any other function has `other_function_cost`.
        operator_cost: For a user's own operator, which the user expects in the formula.
        input_cost: For each occurrence of an input, besides the logarithm of the number of inputs.
        constant_cost: For a fitted constant, apart from its digits.
        simple_cost: For a fixed number, such as the 1 in 1 - x or the 3 in x**3.
        nesting_cost: For a transcendental function or a root of a transcendental function, or the reverse.
        unscaled_cost: For a form that holds only in particular units, such as exp(x), x + 1 or log(x)**2.
        repeat_cost: For an operator whose operands have an input in common.
        aperiodic_cost: For a sinusoid of more than a plain angle, unless the data span several periods.
        step_discount: For a constant over a sum with an exponential, such as the logistic function.
        relative_width: The standard deviation of a constant's prior, over the constant's magnitude.
    """

    function_costs: Mapping[str, float] = frozendict(
        mul=0.8, div=1.0, add=1.5, sub=1.5, neg=0.3, square=1.5, pow=1.5, sqrt=2.5, exp=1.7, log=1.5
    )
    other_function_cost: float = 4.0
    operator_cost: float = 1.5
    input_cost: float = 0.7
    constant_cost: float = 0.8
    simple_cost: float = 1.2
    nesting_cost: float = 3.0
    unscaled_cost: float = 2.0
    repeat_cost: float = 1.0
    aperiodic_cost: float = 6.0
    step_discount: float = 2.0
    relative_width: float = 0.5


class FormulaPrior(Struct):
    """`PriorParameters` for one table.

    Attributes:
        digits_cost: What the search expects a fitted constant's digits to cost.
    """

    function_costs: Floats
    input_cost: float
    constant_cost: float
    digits_cost: float
    simple_cost: float
    nesting_cost: float
    unscaled_cost: float
    repeat_cost: float
    aperiodic_cost: float
    step_discount: float
    relative_width: float

    def __init__(
        self, input_count: int, sample_size: float, parameters: PriorParameters = PriorParameters()
    ) -> None:
        costs = vars(parameters).copy()
        by_name, default = costs.pop("function_costs"), costs.pop("other_function_cost")
        operator_costs = [costs.pop("operator_cost")] * MAX_OPERATORS
        self.function_costs = np.array([by_name.get(name, default) for name in FUNCTIONS] + operator_costs)
        for name, cost in costs.items():
            setattr(self, name, cost)
        self.input_cost += math.log(input_count)
        self.digits_cost = 0.7 + 0.5 * math.log(sample_size)

    @kernel
    def get_node_cost(self, code: int, left: int, right: int, is_wave: bool) -> float:
        """The cost of a function without that of its operands, whose traits are `left` and `right`.

        `is_wave` says that the rows span several periods of a sinusoid.
        """
        bit, traits, cost = 1 << code, left | right, self.function_costs[code]
        is_nested = bit & (_TRANSCENDENTAL | _ROOTS) != 0 and traits & _TRANSCENDENTAL != 0
        is_nested |= bit & _TRANSCENDENTAL != 0 and traits & _ROOTS != 0
        is_mixed_sum = bit & _SUMS != 0 and (left ^ right) & (_TRANSCENDENTAL | _ROOTS) != 0
        is_mixed_sum &= left >> _FIRST_INPUT_BIT != 0 and right >> _FIRST_INPUT_BIT != 0
        is_shift = bit & _SUMS != 0 and min(left, right) == 0 and traits & (_TRANSCENDENTAL | 1 << _DIV) == 0
        needs_scale = bit & _NEEDS_PURE_NUMBER != 0 or (bit & _POWERS != 0 and traits & _LOG != 0)
        is_unscaled = (needs_scale or is_mixed_sum or is_shift) and traits & FITTED == 0
        is_aperiodic = bit & PERIODIC != 0 and traits & (FITTED | _TRANSCENDENTAL | _ROOTS) != 0
        is_aperiodic &= not is_wave
        cost += self.nesting_cost * is_nested + self.unscaled_cost * is_unscaled
        cost += self.repeat_cost * ((left & right) >> _FIRST_INPUT_BIT != 0)
        is_step = code == _DIV and right & (_TRANSCENDENTAL | _ROOTS) == _EXP and right & _SUMS != 0
        cost -= self.step_discount * (is_step and left >> _FIRST_INPUT_BIT == 0 and right & FITTED != 0)
        return cost + self.aperiodic_cost * is_aperiodic  # type: ignore[no-any-return]


@kernel
def get_input_traits(input_index: int) -> int:
    return 1 << _FIRST_INPUT_BIT + input_index % _INPUT_BIT_COUNT

"""The description length of a formula: the nats that state its structure, its constants and its errors.

It is -log(posterior probability), up to a constant, with the constants integrated out.

References:
    J. Rissanen, "Modeling by Shortest Data Description", Automatica, 1978.
    R. Guimerà et al., "A Bayesian Machine Scientist to Aid in the Solution of Challenging Scientific
    Problems", Science Advances, 2020.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions.graphs import fold_graph
from cgpkit.regression.functions import Operation
from cgpkit.regression.operators.opcodes import get_opcode
from cgpkit.regression.search.prior import FITTED, PERIODIC, FormulaPrior, get_input_traits
from cgpkit.regression.selection.constants import ConstantModel, find_fitted_constants

_MIN_PERIODS = 1.5
_OFFSET_QUANTILE = 0.3
_SIMPLE_EXPONENT_PRODUCT = 3
_MAX_BALANCED_RATIO = 8.0


class _Subtree(NamedTuple):
    cost: float
    traits: int
    values: Any
    factor_cost: float = 0.0  # paid if it is a factor, as the x**2 + 10000 that hides a tiny term


class DescriptionLength(NamedTuple):
    errors: float
    structure: float
    digits: float


def compute_description_length(model: ConstantModel, prior: FormulaPrior) -> DescriptionLength:
    structure, min_scales = compute_structure_cost(model.genome, model.likelihood.get_column, prior)
    return DescriptionLength(
        model.noise.cost, structure, model.compute_digits_cost(min_scales, prior.relative_width)
    )


def compute_structure_cost(
    genome: Genome, get_column: Callable[[int], Any], prior: FormulaPrior
) -> tuple[float, dict[float, float]]:
    """Also returns the minimum prior scale of each offset and exponent.

    Those and whole terms cost no less for being tiny, since they could have been larger.
    """
    fitted, min_scales = set(find_fitted_constants(genome)), dict[float, float]()

    def visit_input(address: int) -> _Subtree:
        return _Subtree(prior.input_cost, get_input_traits(address), get_column(address))

    def visit_constant(value: float) -> _Subtree:
        cost, traits = (prior.constant_cost, FITTED) if value in fitted else (prior.simple_cost, 0)
        return _Subtree(cost, traits, np.float64(value))

    def visit_operation(operation: Operation, operands: Sequence[_Subtree]) -> _Subtree:
        code, left, right = get_opcode(operation.name), operands[0], operands[-1]
        extra_cost = factor_cost = 0.0
        if operation.name in ("add", "sub") and FITTED in (left.traits, right.traits):
            constant, other = (left, right) if left.traits == FITTED else (right, left)
            min_scales[float(constant.values)] = float(np.quantile(np.abs(other.values), _OFFSET_QUANTILE))
            is_dominant = np.abs(constant.values) > np.abs(other.values).max()
            factor_cost = _compute_imbalance_cost(left.values, right.values) if is_dominant else 0.0
        elif operation.name in ("mul", "div") and not {0, FITTED} & {left.traits, right.traits}:
            extra_cost = left.factor_cost + right.factor_cost
        elif operation.name in ("add", "sub"):
            extra_cost = _compute_imbalance_cost(left.values, right.values)
        elif operation.name == "pow" and right.traits == FITTED:
            min_scales[float(right.values)] = 1.0
        elif operation.name == "pow" and not right.traits:
            numerator, denominator = Fraction(float(right.values)).limit_denominator(12).as_integer_ratio()
            extra_cost = math.log(max(1.0, abs(numerator) * denominator / _SIMPLE_EXPONENT_PRODUCT))
        is_wave = bool(PERIODIC >> code & 1 and np.ptp(left.values) > _MIN_PERIODS * math.tau)
        cost = prior.get_node_cost(code, left.traits, right.traits if len(operands) > 1 else 0, is_wave)
        values = operation.value(np, left.values, right.values)
        return _Subtree(
            extra_cost + cost + sum(item.cost for item in operands),
            left.traits | right.traits | 1 << code,
            values,
            factor_cost,
        )

    with np.errstate(all="ignore"):
        outputs = fold_graph(genome, visit_input, visit_constant, visit_operation)
    return float(sum(item.cost for item in outputs)), min_scales


def _compute_imbalance_cost(left: Any, right: Any) -> float:
    """For an addend that is far smaller than the other on every row."""
    ratios = np.abs(left / right)
    ratio = max(float(np.min(ratios)), float(1 / np.max(ratios))) / _MAX_BALANCED_RATIO
    return math.log(min(ratio, 1e20)) if ratio > 1 else 0.0

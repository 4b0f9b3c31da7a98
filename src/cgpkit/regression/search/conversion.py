"""From an optimizer's program to a formula: a sum of its terms, or a product of their powers."""

import math
from collections.abc import Sequence

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions.graphs import FormulaBuilder
from cgpkit.regression.search.constant_optimizer import ConstantOptimizer
from cgpkit.regression.search.program import FIRST_INPUT, MAX_TERMS

_MAX_LOG_FACTOR = 700.0


def build_sum(
    optimizer: ConstantOptimizer, input_names: Sequence[str], output_names: Sequence[str]
) -> Genome:
    """The loaded program, with an output for each target's linear model."""
    builder, loss = FormulaBuilder(input_names), optimizer.loss
    terms, outputs = _add_terms(builder, optimizer), []
    for target, std in enumerate(loss.nodes.data.stds):
        total = builder.add_constant(loss.compute_intercept(optimizer.program, target) * std)
        for index, term in enumerate(terms):
            factor = builder.add_constant(loss.coefficients[target * MAX_TERMS + index] * std)
            total = builder.add_node("add", total, builder.add_node("mul", factor, term))
        outputs.append(total)
    return builder.build_genome(outputs, output_names)


def build_product(
    optimizer: ConstantOptimizer,
    input_names: Sequence[str],
    output_names: Sequence[str],
    first_sign: float,
    tolerance: float,
) -> Genome:
    """The loaded program of a product view. A factor that changes its sign gets an integer exponent.

    Args:
        first_sign: That of the first row's target.
        tolerance: An exponent this near to a multiple of 1/2 is rounded to it.
    """
    builder, loss, program = FormulaBuilder(input_names), optimizer.loss, optimizer.program
    std, factors = float(loss.nodes.data.stds[0]), []
    log_scale = loss.compute_intercept(program, 0) * std
    for index, (term, source) in enumerate(
        zip(_add_terms(builder, optimizer), program.get_term_sources(), strict=True)
    ):
        fitted = exponent = float(loss.coefficients[index]) * std
        if loss.is_exponential_factor(program, index):
            argument = builder.get_operands(term)[0]
            factors.append(
                builder.add_node("exp", builder.add_node("mul", builder.add_constant(exponent), argument))
            )
            continue
        values = loss.nodes.get_values(program, source)
        if values.max() < 0:
            term = builder.add_node("neg", term)
        elif values.min() < 0:
            exponent = float(round(exponent))
            first_sign *= np.sign(values[0]) ** abs(exponent)
        if abs(exponent - round(2 * exponent) / 2) < tolerance * min(1.0, abs(exponent)):
            exponent = round(2 * exponent) / 2
        log_scale += (fitted - exponent) * loss.means[program.term_columns[index]]
        factors.append(builder.add_node("pow", term, builder.add_constant(exponent)))
    # A scale that overflows gives a useless formula, which its likelihood then shows.
    total = builder.add_constant(math.copysign(math.exp(min(log_scale, _MAX_LOG_FACTOR)), first_sign))
    for factor in factors:
        total = builder.add_node("mul", total, factor)
    return builder.build_genome([total], output_names)


def _add_terms(builder: FormulaBuilder, optimizer: ConstantOptimizer) -> list[int]:
    addresses: dict[int, int] = {}

    def get_address(operand: int | float) -> int:
        if isinstance(operand, float):
            return builder.add_constant(operand)
        return operand - FIRST_INPUT if operand >= FIRST_INPUT else addresses[operand]

    for node, function, operands in optimizer.program.iter_nodes():
        addresses[node] = builder.add_node(function, *map(get_address, operands))
    return list(map(get_address, optimizer.program.get_term_sources()))

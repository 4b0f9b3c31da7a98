"""Rewriting a formula, at no cost in size, into the form in which a scientist would write it."""

import math

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import algebra, graphs
from cgpkit.regression.expressions.algebra import GROUP, Product, Sum
from cgpkit.regression.expressions.simplification import to_genome


def prefer_usual_form(genome: Genome) -> Genome:
    """Write a*x/(x + b) for c/(1/x + d), and a*log(x) + b for a*log(c*x)."""
    original = algebra.normalize_outputs(genome)
    for rewrite_term in (_clear_inner_fractions, _expand_logarithm):
        sums = [
            algebra.collect_pairs(pair for product, value in terms for pair in rewrite_term(product, value))
            for terms in original
        ]
        if sums != original:
            other = to_genome(sums, genome.input_names, genome.output_names)
            if sum(graphs.compute_tree_sizes(other)) <= sum(graphs.compute_tree_sizes(genome)):
                genome, original = other, sums
    return genome


def _clear_inner_fractions(product: Product, value: float) -> Sum:
    for pair in product:
        (kind, *operands), exponent = pair
        if kind == GROUP and exponent == -1:
            inner = {factor: -power for inner, _ in operands[0] for factor, power in inner if power < 0}
            if len(inner) == 1:
                cleared = algebra.collect_pairs(
                    algebra.multiply_terms(operands[0], multiplier := tuple(inner.items()))
                )
                rest = algebra.multiply_terms(
                    ((tuple(item for item in product if item is not pair), value),), multiplier
                )
                return algebra.multiply_sums(rest, algebra.apply_power(cleared, -1.0))
    return ((product, value),)


def _expand_logarithm(product: Product, value: float) -> Sum:
    match product:
        case ((("log", ((argument, scale),)), 1.0),) if scale > 0 and scale != 1:
            return ((), value * math.log(scale)), *algebra.scale_sum(
                algebra.apply_log(((argument, 1.0),)), value
            )
    return ((product, value),)

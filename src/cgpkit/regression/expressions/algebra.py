"""A sum-of-products normal form, in which like terms are collected and constants are folded.

A sum is a sorted tuple of (product, coefficient), and a product is a sorted tuple of (factor, exponent).
The empty product is 1, so a constant term sorts first. A factor is `(INPUT, address)`, `(GROUP, sum)` for
a sum in parentheses, or `(function name, *sums)`.

Every rule except `distribute_roots` preserves the value wherever the formula is defined. SymPy is not used,
because it takes longer to simplify a formula than the search takes to find it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions.graphs import fold_graph
from cgpkit.regression.functions import OPERATIONS, Operation

type Factor = tuple[Any, ...]
type Product = tuple[tuple[Factor, float], ...]
type Sum = tuple[tuple[Product, float], ...]

INPUT, GROUP = "", "()"
_MAX_EXPANDED_TERMS = 32


def normalize_outputs(genome: Genome) -> list[Sum]:
    with np.errstate(all="ignore"):
        return fold_graph(
            genome, lambda address: _wrap_factor((INPUT, address)), _wrap_constant, _apply_operation
        )


def _wrap_constant(value: float) -> Sum:
    return (((), float(value)),) if value else ()


def _wrap_factor(factor: Factor, exponent: float = 1.0) -> Sum:
    return ((((factor, exponent),), 1.0),)


def _get_constant(terms: Sum) -> float | None:
    """The value of `terms`, or None if it depends on an input."""
    return None if any(product for product, _ in terms) else math.fsum(value for _, value in terms)


def collect_pairs[Key](pairs: Iterable[tuple[Key, float]]) -> tuple[tuple[Key, float], ...]:
    """Add the coefficients of equal products, or the exponents of equal factors, and drop zeros."""
    totals: dict[Key, float] = {}
    for key, value in pairs:
        totals[key] = totals.get(key, 0.0) + value
    return tuple(sorted(pair for pair in totals.items() if pair[1]))


def scale_sum(terms: Sum, multiplier: float) -> Sum:
    return tuple((product, value * multiplier) for product, value in terms if value * multiplier)


def divide_sum(terms: Iterable[tuple[Product, float]], divisor: float) -> Sum:
    return tuple((product, value / divisor) for product, value in terms)


def _apply_operation(operation: Operation, operands: Sequence[Sum]) -> Sum:
    left, right = operands[0], operands[-1]
    left_constant, right_constant = _get_constant(left), _get_constant(right)
    if left_constant is not None and right_constant is not None:
        return _wrap_constant(operation.value(np, np.float64(left_constant), np.float64(right_constant)))
    match operation.name:
        case "add" | "sub":
            return collect_pairs(left + (right if operation.name == "add" else scale_sum(right, -1)))
        case "neg":
            return scale_sum(left, -1)
        case "mul":
            return multiply_sums(left, right)
        case "div":
            return multiply_sums(left, apply_power(right, -1.0))
        case "square" | "sqrt":
            return apply_power(left, 2.0 if operation.name == "square" else 0.5)
        case "pow" if right_constant is not None:
            return apply_power(left, right_constant)
        case "exp":
            return _apply_exp(left)
        case "log":
            return apply_log(left)
        case "sin" | "cos" if quarter_turns := _count_quarter_turns(left):
            quarter_turns += operation.name == "cos"
            sinusoid = _apply_operation(OPERATIONS["cos" if quarter_turns % 2 else "sin"], [left[1:]])
            return scale_sum(sinusoid, 1 if quarter_turns % 4 < 2 else -1)
        case "sin" | "cos" if not left[0][0] and 2 < abs(phase := left[0][1]) < 1000:
            half_turns = round(phase / math.pi)
            sinusoid = _apply_operation(operation, [(((), phase - half_turns * math.pi), *left[1:])])
            return scale_sum(sinusoid, -1 if half_turns % 2 else 1)
        case "tan" if not left[0][0] and math.pi / 2 < abs(phase := left[0][1]) < 1000:
            reduced = collect_pairs([((), math.remainder(phase, math.pi)), *left[1:]])
            return _apply_operation(operation, [reduced])
        case "sign" if (leading := _convert_to_term(left)[1]) != 1 and math.isfinite(leading):
            return scale_sum(_wrap_factor(("sign", divide_sum(left, leading))), math.copysign(1.0, leading))
        case "cbrt" if len(left) == 1:
            return scale_sum(_wrap_factor(("cbrt", ((left[0][0], 1.0),))), math.cbrt(left[0][1]))
        case name if operation.parity and all(value < 0 for product, value in left if product):
            return scale_sum(_wrap_factor((name, scale_sum(left, -1))), operation.parity)
        case "min" | "max":
            operands = sorted(operands)
    return _wrap_factor((operation.name, *operands))


def _count_quarter_turns(angle: Sum) -> int:
    """The constant term of `angle` in units of pi/2, or 0 if that is not an integer."""
    product, phase = angle[0]
    turns = phase / (math.pi / 2)
    return round(turns) if not product and abs(turns) < 99 and abs(turns - round(turns)) < 1e-13 else 0


def _convert_to_term(terms: Sum) -> tuple[Product, float]:
    """Several terms become a group. Factoring out a coefficient of 1 or -1, if any, adds no constant."""
    if len(terms) <= 1:
        return terms[0] if terms else ((), 0.0)
    coefficients = [value for product, value in terms if product]
    leading = next((value for value in coefficients if abs(value) == 1), coefficients[0])
    return (((GROUP, divide_sum(terms, leading)), 1.0),), leading


def multiply_sums(left: Sum, right: Sum) -> Sum:
    for constant, other in ((_get_constant(left), right), (_get_constant(right), left)):
        if constant is not None:
            return scale_sum(other, constant)
    (left_product, left_value), (right_product, right_value) = map(_convert_to_term, (left, right))
    return _normalize_term(left_product + right_product, left_value * right_value)


def _normalize_term(factors: Iterable[tuple[Factor, float]], coefficient: float) -> Sum:
    """Collect equal factors, remove redundant parentheses, and merge exponentials."""
    product = collect_pairs(factors)
    for index, (factor, exponent) in enumerate(product):
        is_cube = factor[0] == "cbrt" and exponent % 3 == 0
        if is_cube or (factor[0] == GROUP and len(factor[1]) == 1 and exponent.is_integer()):
            cofactor = _normalize_term(product[:index] + product[index + 1 :], coefficient)
            return multiply_sums(cofactor, apply_power(factor[1], exponent / 3 if is_cube else exponent))
    if arguments := [scale_sum(factor[1], exponent) for factor, exponent in product if factor[0] == "exp"]:
        argument = collect_pairs(term for terms in arguments for term in terms)
        others = [pair for pair in product if pair[0][0] != "exp"]
        product = collect_pairs([*others, (("exp", argument), 1.0 if argument else 0.0)])
    if len(product) == 1 and product[0][0][0] == GROUP and product[0][1] == 1:
        return scale_sum(product[0][0][1], coefficient)
    return ((product, coefficient),) if coefficient else ()


def _preserves_sign(product: Product) -> bool:
    """Whether `product` has one factor, which is positive wherever `product` is."""
    return len(product) == 1 and product[0][1] % 2 != 0


def apply_power(terms: Sum, exponent: float) -> Sum:
    product, coefficient = _convert_to_term(terms)
    if exponent.is_integer() or (len(terms) == 1 and coefficient > 0 and _preserves_sign(product)):
        powers = ((factor, inner_exponent * exponent) for factor, inner_exponent in product)
        return _normalize_term(powers, float(np.float64(coefficient) ** exponent))
    group = (GROUP, divide_sum(terms, abs(coefficient)))
    return _normalize_term([(group, exponent)], float(np.abs(coefficient) ** exponent))


def _find_linear_factor(product: Product, kind: str) -> tuple[Factor, float] | None:
    """The first pair of `product` whose factor is of this `kind` and has the exponent 1."""
    return next((pair for pair in product if pair[0][0] == kind and pair[1] == 1), None)


def _apply_exp(terms: Sum) -> Sum:
    """A small constant term becomes a coefficient, and b*log(a) becomes a**b."""
    factors, remaining = [_wrap_constant(1.0)], []
    for product, value in terms:
        if not product and abs(value) < 20:
            factors.append(_wrap_constant(math.exp(value)))
        elif logarithm := _find_linear_factor(product, "log"):
            exponent = _normalize_term((pair for pair in product if pair is not logarithm), value)
            factors.append(_apply_operation(OPERATIONS["pow"], [logarithm[0][1], exponent]))
        else:
            remaining.append((product, value))
    if remaining:
        factors.append(_wrap_factor(("exp", tuple(remaining))))
    return reduce(multiply_sums, factors)


def apply_log(terms: Sum) -> Sum:
    product, coefficient = terms[0]
    if len(terms) > 1 or coefficient != 1 or not _preserves_sign(product):
        return _wrap_factor(("log", terms))
    factor, exponent = product[0]
    if factor[0] == "exp":
        return scale_sum(factor[1], exponent)
    argument = factor[1] if factor[0] == GROUP else _wrap_factor(factor)
    return scale_sum(_wrap_factor(("log", argument)), exponent)


def expand_sum(terms: Sum) -> Sum:
    """Distribute products over their groups. Function arguments are not expanded."""
    result: list[tuple[Product, float]] = []
    for product, value in terms:
        group = _find_linear_factor(product, GROUP)
        if group is None or len(result) > _MAX_EXPANDED_TERMS:
            result.append((product, value))
            continue
        cofactor = tuple(pair for pair in product if pair is not group)
        for inner_product, inner_value in group[0][1]:
            result += expand_sum(_normalize_term(cofactor + inner_product, value * inner_value))
    return collect_pairs(result)


def multiply_terms(terms: Sum, multiplier: Product) -> Sum:
    """Multiply each term by `multiplier`. The results are neither collected nor sorted."""
    return tuple(term for product, value in terms for term in _normalize_term(product + multiplier, value))


def factor_sum(terms: Sum) -> Sum:
    """Factor out the factors that are common to all terms."""
    if len(terms) < 2:
        return terms
    common = []
    for factor, _ in terms[0][0]:
        exponents = [dict(product).get(factor, 0.0) for product, _ in terms]
        if min(exponents) > 0 or max(exponents) < 0:
            common.append((factor, min(exponents, key=abs)))
    if not common:
        return terms
    inverse = tuple((factor, -exponent) for factor, exponent in common)
    return multiply_sums(_normalize_term(common, 1.0), collect_pairs(multiply_terms(terms, inverse)))


def absorb_coefficients(terms: Sum) -> Sum:
    """Rewrite c*exp(b + x) as exp(b + log(c) + x), where b was too large to become a coefficient."""
    result = []
    for product, value in terms:
        for index, (factor, exponent) in enumerate(product):
            if factor[0] == "exp" and exponent == 1 and not factor[1][0][0]:
                argument = collect_pairs(factor[1] + _wrap_constant(math.log(abs(value))))
                product = (*product[:index], (("exp", argument), 1.0), *product[index + 1 :])
                value = math.copysign(1.0, value)
                break
        result.append((product, value))
    return collect_pairs(result)


def combine_fractions(terms: Sum) -> Sum:
    """Put the terms over a common denominator, if exactly one group occurs as a divisor."""
    divisors = {pair[0] for product, _ in terms for pair in product if pair[0][0] == GROUP and pair[1] == -1}
    if len(terms) < 2 or len(divisors) != 1:
        return terms
    denominator = divisors.pop()
    numerator = multiply_terms(terms, ((denominator, 1.0),))
    return multiply_sums(factor_sum(expand_sum(numerator)), _wrap_factor(denominator, -1.0))


def distribute_roots(terms: Sum) -> Sum:
    """Rewrite sqrt(a**2*b) as a*sqrt(b). This is valid only where the factors are positive."""
    result: list[tuple[Product, float]] = []
    for product, value in terms:
        factors: list[tuple[Factor, float]] = []
        for factor, exponent in product:
            is_root = factor[0] == GROUP and len(factor[1]) == 1 and factor[1][0][1] == 1
            radicand = factor[1][0][0] if is_root else ((factor, 1.0),)
            factors += [(base, inner_exponent * exponent) for base, inner_exponent in radicand]
        result += _normalize_term(factors, value)
    return collect_pairs(result)

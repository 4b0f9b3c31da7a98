"""Rewriting a genome: simplified, with closed-form constants, and within the allowed functions."""

import math
from collections.abc import Collection, Sequence
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import algebra
from cgpkit.regression.expressions.algebra import GROUP, INPUT, Factor, Product, Sum
from cgpkit.regression.expressions.graphs import FormulaBuilder, fold_graph
from cgpkit.regression.functions import Operation

_PHASE_SHIFTS = {"sin": ("cos", "sub"), "cos": ("sin", "add")}


def simplify_genome(genome: Genome, *, rearrange: bool = False, closed_forms: bool = False) -> Genome:
    """Collect like terms and fold constants.

    Args:
        rearrange: Also expand, factor or combine fractions, where the result is smaller.
        closed_forms: Write a constant such as 0.0795... as 1/(4*pi).
    """
    sums = algebra.normalize_outputs(genome)
    if rearrange:
        sums = [find_shortest_form(terms, genome.input_names) for terms in sums]
    return to_genome(sums, genome.input_names, genome.output_names, closed_forms=closed_forms)


def distribute_genome_roots(genome: Genome) -> Genome:
    """Apply `algebra.distribute_roots` to each output."""
    sums = [algebra.distribute_roots(terms) for terms in algebra.normalize_outputs(genome)]
    return to_genome(sums, genome.input_names, genome.output_names)


def extract_terms(genome: Genome) -> Genome:
    """A genome with an output for each of `get_products(genome)`."""
    return products_to_genome(get_products(genome), genome.input_names)


def get_products(genome: Genome) -> tuple[Product, ...]:
    """The distinct terms of all outputs in normal form, without coefficients and intercepts."""
    sums = algebra.normalize_outputs(genome)
    return tuple(dict.fromkeys(product for terms in sums for product, _ in terms if product))


def products_to_genome(products: Sequence[Product], input_names: Sequence[str]) -> Genome:
    """A genome with an output for each product."""
    sums = [((product, 1.0),) for product in products]
    return to_genome(sums, input_names, [f"term{index}" for index in range(len(sums))])


def to_genome(
    sums: Sequence[Sum], input_names: Sequence[str], output_names: Sequence[str], closed_forms: bool = False
) -> Genome:
    builder = _SumBuilder(input_names, closed_forms)
    return builder.build_genome([builder.add_sum(terms) for terms in sums], output_names)


def find_shortest_form(terms: Sum, input_names: Sequence[str]) -> Sum:
    """The rearrangement of `terms` with the smallest tree size. A tie goes to the earlier candidate."""
    expanded = algebra.expand_sum(terms)
    forms = [terms, algebra.factor_sum(terms), expanded, algebra.factor_sum(expanded)]
    forms += [algebra.combine_fractions(expanded), algebra.absorb_coefficients(terms)]
    if len(distinct_forms := dict.fromkeys(forms)) == 1:
        return terms
    builder = _SumBuilder(input_names, closed_forms=False)
    return min(distinct_forms, key=lambda form: builder.get_tree_size(builder.add_sum(form)))


class _SumBuilder(FormulaBuilder):
    """Builds nodes from the normal form. Each `_add` method returns an address."""

    def __init__(self, input_names: Sequence[str], closed_forms: bool) -> None:
        super().__init__(input_names)
        self.closed_forms = closed_forms

    def add_sum(self, terms: Sum) -> int:
        """Terms follow the order of the inputs, with the constant last, but a positive term leads."""
        if not terms:
            return self.add_constant(0.0)
        constant_last = sorted(terms, key=lambda term: not term[0])
        ordered = [_move_sign_into_group(*term) for term in _group_equal_coefficients(constant_last)]
        first = next((term for term in ordered if term[1] > 0), ordered[0])
        ordered.remove(first)
        total = self._add_term(*first)
        for product, value in ordered:
            total = self.add_node("add" if value > 0 else "sub", total, self._add_term(product, abs(value)))
        return total

    def _add_term(self, product: Product, coefficient: float) -> int:
        magnitude, numerator, denominator = self._split_coefficient(abs(coefficient), not product)
        # Inputs come first, then groups, then function calls.
        for factor, exponent in sorted(product, key=lambda pair: (pair[0][0] != INPUT, pair[0][0] != GROUP)):
            power = self._add_power(self._add_factor(factor), abs(exponent))
            (numerator if exponent > 0 else denominator).append(power)
        if magnitude != 1 or not numerator:
            numerator.insert(0, self.add_constant(math.copysign(magnitude, coefficient)))
        elif coefficient < 0:
            numerator[0] = self.add_node("neg", numerator[0])
        dividend = self._add_product(numerator)
        return self.add_node("div", dividend, self._add_product(denominator)) if denominator else dividend

    def _add_product(self, factors: Sequence[int]) -> int:
        return reduce(lambda left, right: self.add_node("mul", left, right), factors)

    def _split_coefficient(self, magnitude: float, is_constant: bool) -> tuple[float, list[int], list[int]]:
        """Return a number, and the addresses of the other factors of the numerator and the denominator."""
        magnitude = remove_rounding_error(magnitude)
        form = find_closed_form(magnitude, 1e-15 * magnitude) if self.closed_forms else None
        if form is None:
            return magnitude, [], []
        integer, pi_count, exponent, _ = form.irrational
        is_short_decimal = not exponent and 10**5 % form.denominator == 0
        if is_short_decimal and (is_constant or form.complexity > 6):
            return form.value, [], []
        numerator: list[int] = []
        denominator = [self.add_constant(form.denominator)] if form.denominator > 1 else []
        if exponent:
            factors = ([integer] if integer > 1 else []) + [math.pi] * pi_count
            base = self._add_product([self.add_constant(factor) for factor in factors])
            (numerator if exponent > 0 else denominator).append(self._add_power(base, abs(exponent)))
        return form.numerator, numerator, denominator

    def _add_factor(self, factor: Factor) -> int:
        kind, *operands = factor
        if kind == INPUT:
            return int(operands[0])
        addresses = [self.add_sum(operand) for operand in operands]
        return addresses[0] if kind == GROUP else self.add_node(kind, *addresses)

    def _add_power(self, base: int, exponent: float) -> int:
        if exponent in (0.5, 2):
            return self.add_node("sqrt" if exponent < 1 else "square", base)
        return base if exponent == 1 else self.add_node("pow", base, self._add_term((), exponent))


def _group_equal_coefficients(terms: Sequence[tuple[Product, float]]) -> list[tuple[Product, float]]:
    """Rewrite c*a - c*b as c*(a - b), and c*exp(a) - c as c*(exp(a) - 1)."""
    groups: dict[object, list[tuple[Product, float]]] = {}
    has_exponential = any(len(product) == 1 and product[0][0][0] == "exp" for product, _ in terms)
    for product, value in terms:
        is_scaled = (product or has_exponential) and abs(value) != 1
        groups.setdefault(abs(value) if is_scaled else product, []).append((product, value))
    result = []
    for group in groups.values():
        product, value = group[0]
        if len(group) > 1:
            product = (((GROUP, algebra.divide_sum(sorted(group), value)), 1.0),)
        result.append((product, value))
    return result


def _move_sign_into_group(product: Product, coefficient: float) -> tuple[Product, float]:
    """Rewrite -x*(a - b) as x*(b - a)."""
    for index, (factor, exponent) in enumerate(product):
        is_odd_group = factor[0] == GROUP and exponent % 2 == 1
        if coefficient < 0 and is_odd_group and any(value < 0 for _, value in factor[1]):
            negated = ((GROUP, algebra.scale_sum(factor[1], -1)), exponent)
            return (*product[:index], negated, *product[index + 1 :]), -coefficient
    return product, coefficient


class _Irrational(NamedTuple):
    """(integer * pi**pi_count) ** exponent. `complexity` multiplies that of a rational coefficient."""

    integer: int
    pi_count: int
    exponent: float
    complexity: int


_IRRATIONALS = (
    _Irrational(1, 0, 0, 1),
    *(_Irrational(1, 1, exponent, 3) for exponent in (1, -1)),
    *(_Irrational(1, 1, exponent, 30) for exponent in (2, -2)),
    *(_Irrational(integer, 0, 0.5, 30) for integer in (2, 3)),
    *(_Irrational(integer, 1, exponent, 30) for integer in (1, 2) for exponent in (0.5, -0.5)),
)
_MAX_FRACTION_INTEGER = 32


class ClosedForm(NamedTuple):
    """numerator / denominator * irrational, such as 1/3 or 1/(4*pi). `complexity` measures its complexity."""

    value: float
    numerator: int
    denominator: int
    irrational: _Irrational
    complexity: int


@cache
def _build_closed_form_table() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The sorted values, and each one's numerator, denominator, index in `_IRRATIONALS` and complexity."""
    integers = np.arange(1, _MAX_FRACTION_INTEGER + 1)
    numerator, denominator, index = map(np.ravel, np.meshgrid(integers, integers, range(len(_IRRATIONALS))))
    irrationals = [(item.integer * math.pi**item.pi_count) ** item.exponent for item in _IRRATIONALS]
    values = numerator / denominator * np.array(irrationals)[index]
    complexity = numerator * denominator * np.array([item.complexity for item in _IRRATIONALS])[index]
    order = np.argsort(values)
    order = order[np.gcd(numerator, denominator)[order] == 1]
    return values[order], np.column_stack([numerator, denominator, index, complexity])[order]


def find_closed_form(magnitude: float, tolerance: float) -> ClosedForm | None:
    """The least complex closed form within `tolerance` of the positive `magnitude`, if there is one."""
    values, fields = _build_closed_form_table()
    start, stop = values.searchsorted((magnitude - tolerance, magnitude + tolerance))
    if start >= stop:
        return None
    row = start + fields[start:stop, 3].argmin()
    numerator, denominator, index, complexity = fields[row].tolist()
    return ClosedForm(float(values[row]), numerator, denominator, _IRRATIONALS[index], complexity)


def remove_rounding_error(value: float) -> float:
    """Return 15.2 for 15.200000000000001, which floating-point arithmetic on short decimals can produce."""
    rounded = float(f"{value:.12g}")
    return rounded if abs(rounded - value) <= 4 * math.ulp(value) else value


def find_excluded_functions(genome: Genome, functions: Collection[str]) -> list[str]:
    """The functions in `genome` that are neither in `functions` nor a way to print what those compute.

    For example, x*x prints as x**2, and exp(1.3*log(x)) as x**1.3.
    """
    allowed = {"add", "sub", "neg", *functions}
    if "pow" in allowed or {"exp", "log", "mul"} <= allowed:
        allowed |= {"pow", "sqrt", "square"}
    if "mul" in allowed:
        allowed.add("square")
    excluded = set()

    def check_operation(operation: Operation, operands: Sequence[float | None]) -> float | None:
        """An operand is its value if it is constant, and otherwise None."""
        name, first, last = operation.name, operands[0], operands[-1]
        if None not in operands:
            return math.nan
        is_scaling = (name == "mul" and first is not None) or (name in ("mul", "div") and last is not None)
        is_repeated_product = name == "pow" and "square" in allowed and last is not None and last % 1 == 0
        is_repeated_root = name == "pow" and "sqrt" in allowed and last is not None and last * 16 % 1 == 0
        if not (name in allowed or is_scaling or is_repeated_product or is_repeated_root):
            excluded.add(name)
        return None

    fold_graph(genome, lambda _: None, float, check_operation)
    return sorted(excluded)


def convert_waves(genome: Genome, functions: Collection[str], *, closed_form: bool = False) -> Genome:
    """Write sin(a) as cos(a - pi/2) if `functions` has cos but not sin, and the reverse.

    With `closed_form`, pi/2 is a quotient instead of one number.
    """
    if ("sin" in functions) == ("cos" in functions):
        return genome
    builder = FormulaBuilder(genome.input_names)

    def copy_operation(operation: Operation, operands: Sequence[int]) -> int:
        if operation.name in functions or operation.name not in _PHASE_SHIFTS:
            return builder.add_node(operation.name, *operands)
        name, shift = _PHASE_SHIFTS[operation.name]
        if closed_form:
            phase = builder.add_node("div", builder.add_constant(math.pi), builder.add_constant(2))
        else:
            phase = builder.add_constant(math.pi / 2)
        return builder.add_node(name, builder.add_node(shift, operands[0], phase))

    return builder.build_genome(
        fold_graph(genome, int, builder.add_constant, copy_operation), genome.output_names
    )

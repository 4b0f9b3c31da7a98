"""The terms of which log-odds formulas are sums, and their extraction from the search's formulas."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cgpkit.genome import serialization
from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import algebra, graphs
from cgpkit.regression.expressions.algebra import INPUT, Product, Sum
from cgpkit.regression.expressions.simplification import convert_waves, get_products, products_to_genome
from cgpkit.regression.expressions.text import format_outputs
from cgpkit.regression.sample import Dataset, FloatArray, compute_mean_and_std
from cgpkit.regression.search.least_squares import POLE_FREE
from cgpkit.regression.search.portfolio import ViewPortfolio
from cgpkit.utils.errors import InputError, require_number


@dataclass(frozen=True)
class TermParameters:
    """Which terms are accepted.

    Attributes:
        max_rounding_error: The RMS change of a standardized term when its constants are rounded.
        min_relative_std: A term that varies by less than this fraction of its mean is rounding error.
        max_std: A term's standard deviation is between this and its inverse, so its coefficient is finite.
    """

    max_rounding_error: float = 0.01
    min_relative_std: float = 1e-12
    max_std: float = 1e290


@dataclass(frozen=True, eq=False)
class Term:
    """One feature of a logistic model.

    Attributes:
        form: Its normal form, which identifies it.
        genome: The graph that computes `values`. An input has none.
        complexity: The nats by which its description is longer than an input's.
        size: What it adds to a printed formula, with its coefficient.
        values: On each row, minus `mean` and over `std`.
    """

    form: Sum
    genome: Genome | None
    complexity: float
    size: int
    values: FloatArray
    mean: float
    std: float


class TermFactory:
    """Creates terms with their values on `data`.

    Attributes:
        inputs: A term for each input that varies.
    """

    def __init__(
        self, data: Dataset, functions: Sequence[str], parameters: TermParameters = TermParameters()
    ) -> None:
        self._functions = functions
        self._columns, self._weights, self._parameters = data.X.T.copy(), data.weights, parameters
        terms = (
            self._create_term((((((INPUT, index), 1.0),), 1.0),), None, column)
            for index, column in enumerate(self._columns)
        )
        self.inputs = [term for term in terms if term]
        self._inputs_by_form = {term.form: term for term in self.inputs}

    def extract_terms(self, genome: Genome, portfolio: ViewPortfolio) -> Iterator[Term]:
        """Yield the terms of a formula that are pole-free in `portfolio`, with rounded constants."""
        for product in get_products(genome):
            term = self._evaluate_genome(products_to_genome([product], genome.input_names))
            if term and term.genome:
                term = self._round_constants(term.genome, term.values, portfolio)
            if term:
                yield term

    def write_term(self, term: Term) -> dict[str, Any]:
        assert term.genome is not None  # inputs are not stored
        genome = serialization.to_document(term.genome)
        return {"formula": format_outputs(term.genome)[0], "genome": genome, "complexity": term.complexity}

    def read_term(self, document: Mapping[str, Any]) -> Term:
        complexity = require_number("complexity", document["complexity"])
        if term := self._evaluate_genome(serialization.from_document(document["genome"]), complexity):
            return term
        raise InputError("a stored term is constant, or undefined on some rows")

    def _round_constants(self, genome: Genome, values: FloatArray, portfolio: ViewPortfolio) -> Term | None:
        """The term with the fewest digits that is close to `values`, or None if it may have a pole."""
        numbers = graphs.get_graph(genome).numbers.values()
        for digit_count in (2, 3, 4, 6, 9, 17):
            replacements = {number: float(f"{number:.{digit_count}g}") for number in numbers}
            rounded = graphs.replace_constants(genome, replacements) if numbers else genome
            term = self._evaluate_genome(rounded)
            if term is None or np.std(term.values - values) > self._parameters.max_rounding_error:
                continue
            if term.genome is None:
                return term
            if math.isfinite(complexity := _compute_complexity(get_products(rounded), portfolio)):
                complexity -= _compute_complexity((self.inputs[0].form[0][0],), portfolio, checks_poles=False)
                return self._evaluate_genome(rounded, max(complexity, 0.0))
        return None

    def _evaluate_genome(self, genome: Genome, complexity: float = 0.0) -> Term | None:
        form = algebra.normalize_outputs(genome)[0]
        if form in self._inputs_by_form:
            return self._inputs_by_form[form]
        values = graphs.evaluate_outputs(genome, self._columns.__getitem__)[0]
        return self._create_term(form, genome, values, complexity) if np.ndim(values) else None

    def _create_term(
        self, form: Sum, genome: Genome | None, values: FloatArray, complexity: float = 0.0
    ) -> Term | None:
        parameters = self._parameters
        with np.errstate(all="ignore"):
            mean, std = (float(item[0]) for item in compute_mean_and_std(values[:, None], self._weights))
        if (
            not max(parameters.min_relative_std * abs(mean), 1 / parameters.max_std)
            < std
            < parameters.max_std
        ):
            return None
        size = 3 + (graphs.compute_tree_sizes(convert_waves(genome, self._functions))[0] if genome else 1)
        return Term(form, genome, complexity, size, (values - mean) / std, mean, std)


def _compute_complexity(
    products: tuple[Product, ...], portfolio: ViewPortfolio, checks_poles: bool = True
) -> float:
    """That of a linear model of `products`. Infinite if they may have a pole within the inputs' ranges."""
    if not products or (packed := portfolio.pack_terms(products)) is None:
        return math.inf
    evaluator = portfolio.primary.evaluator
    evaluator.load_program(packed)
    is_valid = not checks_poles or (math.isfinite(evaluator.nmse) and evaluator.pole_class <= POLE_FREE)
    return float(evaluator.program.complexity) if is_valid else math.inf

"""From a fit's options, which name columns and functions, to the space that the search explores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cgpkit.genome.functions import get_label
from cgpkit.regression.estimators.options import FitOptions
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.simplification import find_excluded_functions, products_to_genome
from cgpkit.regression.sample import DataSplit
from cgpkit.regression.search.constraints import Constraints
from cgpkit.regression.search.views import SearchSpace
from cgpkit.regression.units import Dimensions
from cgpkit.utils.errors import InputError, make_unknown_name_error

# Simplification rewrites these, and every formula may have sums and constant factors.
_ARITHMETIC = ("add", "sub", "mul", "neg")


def create_space(
    split: DataSplit,
    input_names: Sequence[str],
    output_names: Sequence[str],
    functions: Sequence[str],
    options: FitOptions,
) -> SearchSpace:
    """With units, the dimensionless groups and the products of a target's dimension are further inputs."""
    monotonic, nesting, units = (
        value if isinstance(value, Mapping) else {}
        for value in (options.monotonic, options.nesting, options.units)
    )
    for name in monotonic.keys() - set(input_names):
        raise make_unknown_name_error("column", name, input_names)
    directions = {list(input_names).index(name): direction for name, direction in monotonic.items()}
    dimensions = Dimensions.from_units(units, input_names, output_names) if units else None
    products, genomes, columns = [], [], []
    for product in dimensions.find_products() if dimensions else ():
        genome = products_to_genome([product], input_names)
        values = graphs.evaluate_outputs(genome, split.data.X.T.__getitem__)[0]
        if np.isfinite(values).all() and not find_excluded_functions(genome, functions):
            products.append(product)
            genomes.append(genome)
            columns.append(values)
    if products:
        split = replace(
            split,
            data=split.data._replace(X=np.column_stack([split.data.X, *columns])),
            lows=np.append(split.lows, np.min(columns, axis=1)),
            highs=np.append(split.highs, np.max(columns, axis=1)),
        )
    constraints = Constraints(
        _list_nesting(nesting, functions), dimensions and dimensions.add_products(products), directions
    )
    return SearchSpace(split, input_names, output_names, functions, options.max_size, constraints, genomes)


def _list_nesting(nesting: Mapping[str, Any], functions: Collection[str]) -> list[tuple[str, str, int]]:
    triples = [(outer, inner, depth) for outer, limits in nesting.items() for inner, depth in limits.items()]
    for name in (name for triple in triples for name in triple[:2]):
        if name not in (labels := list(map(get_label, functions))):
            raise InputError(
                f"nesting names {name!r}, which is not among the functions ({', '.join(labels)})"
            )
        if name in _ARITHMETIC:
            raise InputError(f"nesting cannot limit {name}: every formula may have sums and products")
    return triples

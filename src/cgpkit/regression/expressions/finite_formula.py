"""A formula for consumers that cannot take NaN or infinity, such as probabilities and pipelines."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.prediction import compute_predictions
from cgpkit.regression.expressions.substitution import copy_graph


def predict_finite(formula: Formula, X: Any) -> NDArray[np.float64]:
    """As `Formula.predict`, with its warnings, but every value is finite.

    An undefined value is computed again with the inputs clipped to the formula's ranges. At a pole within
    those ranges, it is 0.
    """
    values = Formula.predict(formula, X)
    if (is_finite := np.isfinite(values)).all():
        return values
    clipped = compute_predictions(_clip_inputs(formula), X)[0].T.reshape(values.shape)
    return np.where(is_finite, values, np.nan_to_num(clipped, posinf=0.0, neginf=0.0))


def _clip_inputs(formula: Formula) -> Genome:
    genome = formula.genome
    builder = graphs.FormulaBuilder(genome.input_names)
    ranges = dict(zip(graphs.get_used_inputs(genome), formula.ranges, strict=False))

    def clip_input(address: int) -> int:
        low, high = map(builder.add_constant, ranges.get(address, (-1e308, 1e308)))
        return builder.add_node("min", builder.add_node("max", address, low), high)

    return builder.build_genome(copy_graph(builder, genome, clip_input), genome.output_names)

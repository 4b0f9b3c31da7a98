"""The squared error of finished formulas, on tables of any length."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.jit.struct import Floats
from cgpkit.regression.expressions import graphs
from cgpkit.regression.sample import BLOCK_ROWS, Dataset, compute_mean_and_std


def compute_nmse(genomes: Sequence[Genome], data: Dataset, stds: Floats | None = None) -> Floats:
    """Each genome's NMSE, as the mean over the targets. Infinite if it is undefined on a row with weight.

    `stds` replaces the targets' standard deviations in `data`.
    """
    if stds is None:
        stds = compute_mean_and_std(data.Y, data.weights)[1]
    # A constant target has no variance, so any residual beyond rounding error gives an NMSE of 1.
    varies = stds > 0
    scales = np.where(varies, stds, 1e-6 * np.abs(data.Y).max(axis=0) + 1e-300)
    squares = np.zeros((len(genomes), len(stds)))
    for start in range(0, len(data.X), BLOCK_ROWS):
        block = data.select_rows(slice(start, start + BLOCK_ROWS))
        if not block.weights.all():
            block = block.select_rows(np.flatnonzero(block.weights))
        get_input = cache(lambda address, X=block.X: np.ascontiguousarray(X[:, address]))
        with np.errstate(all="ignore"):
            for index, genome in enumerate(genomes):
                for target, predicted in enumerate(graphs.evaluate_outputs(genome, get_input)):
                    residuals = (predicted - block.Y[:, target]) / scales[target]
                    squares[index, target] += (residuals**2 * block.weights).sum()
    errors = np.nan_to_num(squares / data.weights.sum(), nan=np.inf, posinf=np.inf)
    return np.where(varies | np.isinf(errors), errors, errors > 1e-12).mean(axis=1)

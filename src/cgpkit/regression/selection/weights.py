"""What a table's weights say about its noise."""

from collections.abc import Sequence

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.sample import Dataset, FloatArray

_EXPONENTS = np.linspace(0, 1, 11)
_CRITICAL_DEVIANCE = 3.84  # chi-square with one degree of freedom, at 95%


class WeightModel:
    """Gaussian noise whose variance is proportional to weight**-exponent.

    The exponent is 1 for weights of 1/sigma**2, and 0 for importance weights on rows of equal noise.
    `stds` are the targets' standard deviations, which put their residuals on one scale.
    """

    def __init__(self, data: Dataset, stds: FloatArray) -> None:
        self.data, self.stds = data, stds
        log_weights = np.log(data.weights).clip(-300)
        self.precisions = np.exp(np.outer(_EXPONENTS, log_weights - log_weights.mean()))

    def estimate_exponent(self, genome: Genome) -> float:
        """The largest exponent that a likelihood-ratio test on the residuals of `genome` does not reject."""
        deviances = self._compute_deviances(self._square_residuals(genome))
        return float(_EXPONENTS[deviances <= deviances.min() + _CRITICAL_DEVIANCE].max())

    def compare_with_constant(self, genomes: Sequence[Genome]) -> FloatArray:
        """Each genome's likelihood-ratio statistic against the constant, at the constant's best exponent.

        A formula that merely passes through the few heaviest rows gains nothing by this measure.
        """
        targets = (self.data.Y - self.data.Y[0]) / self.stds
        means = [np.average(targets, axis=0, weights=precision) for precision in self.precisions]
        squares = np.array([((targets - mean) ** 2).sum(axis=1) for mean in means])
        null_deviances = self._compute_deviances(squares)
        index = null_deviances.argmin()
        deviances = [self._compute_deviances(self._square_residuals(genome))[index] for genome in genomes]
        return null_deviances.min() - np.array(deviances)  # type: ignore[no-any-return]

    def _square_residuals(self, genome: Genome) -> FloatArray:
        predictions = graphs.evaluate_outputs(genome, lambda address: self.data.X[:, address])
        targets = zip(predictions, self.data.Y.T, self.stds, strict=True)
        with np.errstate(all="ignore"):
            squares = [((predicted - observed) / std) ** 2 for predicted, observed, std in targets]
            return np.nan_to_num(np.sum(squares, axis=0), nan=np.inf)  # type: ignore[no-any-return]

    def _compute_deviances(self, squares: FloatArray) -> FloatArray:
        """-2 log(likelihood) at each exponent, up to a constant."""
        with np.errstate(over="ignore"):
            variances = (self.precisions * squares).mean(axis=1)
        return len(self.data.X) * np.log(variances + np.finfo(float).tiny)

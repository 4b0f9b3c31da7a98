"""The uncertainty of a fitted formula's constants and predictions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.prediction import compute_predictions
from cgpkit.regression.sample import FloatArray
from cgpkit.utils.errors import InputError, require_number

_STEP_PER_STD_ERROR = 1e-4


@dataclass(frozen=True)
class Uncertainty:
    """Laplace's approximation. It assumes that the formula has the right form.

    Attributes:
        constants: The fitted numbers of the formula.
        covariance: That of their relative errors.
        noise: The standard deviation of a new row, for each target.
        is_proportional: `noise` is that of the target's logarithm.
        degrees_of_freedom: Of the estimate of `noise`.
        reduced_chi_square: Against the error bars, if the fit had any.
    """

    constants: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]
    noise: tuple[float, ...]
    is_proportional: bool
    degrees_of_freedom: float
    reduced_chi_square: float | None = None

    @classmethod
    def from_document(cls, document: Mapping[str, Any], target_count: int) -> Uncertainty:
        constants, noise = (tuple(map(float, document[name])) for name in ("constants", "noise"))
        covariance = np.array(document["covariance"], dtype=np.float64).reshape(
            len(constants), len(constants)
        )
        if len(noise) != target_count or (covariance.diagonal() < 0).any():
            raise InputError("the uncertainty of a formula is damaged")
        freedom = require_number("degrees_of_freedom", document["degrees_of_freedom"], above=0)
        chi_square = document.get("reduced_chi_square")
        return cls(
            constants,
            tuple(map(tuple, covariance.tolist())),
            noise,
            bool(document["is_proportional"]),
            freedom,
            chi_square and float(chi_square),
        )

    def get_standard_errors(self) -> dict[float, float]:
        return {
            value: abs(value) * math.sqrt(self.covariance[index][index])
            for index, value in enumerate(self.constants)
        }

    def compute_interval(
        self, genome: Genome, X: Any, predictions: FloatArray, level: float
    ) -> tuple[FloatArray, FloatArray]:
        """The bounds around `predictions`, of shape (targets, rows), by the delta method and Student's t."""
        if not 0 < require_number("level", level) < 1:
            raise InputError(f"level must be between 0 and 1, such as 0.95, not {level}")
        jacobian = np.empty((len(self.constants), *predictions.shape))
        with np.errstate(all="ignore"):
            for index, value in enumerate(self.constants):
                step = min(max(_STEP_PER_STD_ERROR * math.sqrt(self.covariance[index][index]), 1e-13), 1e-6)
                moved = compute_predictions(graphs.replace_constants(genome, {value: value * (1 + step)}), X)[
                    0
                ]
                jacobian[index] = (moved - predictions) / step
            # Relative to the noise, so that no square overflows.
            noise = np.c_[list(self.noise)] + np.finfo(float).tiny
            jacobian /= noise * predictions if self.is_proportional else noise
            covariance = np.reshape(self.covariance, (len(jacobian), len(jacobian)))
            variances = 1 + np.einsum("itr,ij,jtr->tr", jacobian, covariance, jacobian, optimize=True).clip(0)
            radii = stdtrit(self.degrees_of_freedom, (1 + level) / 2) * noise * np.sqrt(variances)
            if not self.is_proportional:
                return predictions - radii, predictions + radii
            bounds = predictions * np.exp(-radii), predictions * np.exp(radii)
        return np.minimum(*bounds), np.maximum(*bounds)

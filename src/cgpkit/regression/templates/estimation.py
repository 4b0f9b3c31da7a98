"""The maximum-likelihood parameters of a template near a starting point, and their covariance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import least_squares

from cgpkit.regression.likelihood import Likelihood, NoiseFit
from cgpkit.regression.sample import FloatArray, Indices
from cgpkit.regression.selection.constants import compute_occam_factor
from cgpkit.regression.templates.template import Template

_DIFFERENCE_STEP, _MIN_DIFFERENCE_STEP = 1e-5, 1e-14
_MAX_ERROR_CHANGE = 1e-4
_MIN_SINGULAR_VALUE = 1e-8
_MAX_REWEIGHTINGS = 8
_GROUP_COST = 2.0  # in nats, for the variance of a parameter among the groups


@dataclass(frozen=True, eq=False)
class TemplateEstimate:
    """Values for a template's parameters, on the rows of `likelihood`.

    Attributes:
        values: A row for each parameter, and a column for each group.
        is_grouped: For each parameter, whether its value differs among the groups.
        groups: Each row's group.
    """

    template: Template
    likelihood: Likelihood
    values: FloatArray
    is_grouped: NDArray[np.bool_]
    groups: Indices

    @classmethod
    def from_values(cls, template: Template, likelihood: Likelihood, values: Any) -> TemplateEstimate:
        """With all rows in one group."""
        column = np.array(values, dtype=np.float64).reshape(-1, 1)
        return cls(
            template,
            likelihood,
            column,
            np.zeros(len(column), bool),
            np.zeros(len(likelihood.weights), np.intp),
        )

    @cached_property
    def unknown_indices(self) -> Indices:
        """For each of `values`, the index of its unknown. All values of a shared parameter have the same."""
        is_new = self.is_grouped[:, None] | (np.arange(self.values.shape[1]) == 0)
        return np.cumsum(is_new).reshape(self.values.shape) - 1  # type: ignore[no-any-return]

    @cached_property
    def unknowns(self) -> FloatArray:
        return self.values.ravel()[np.unique(self.unknown_indices, return_index=True)[1]]

    def predict(self, values: FloatArray) -> FloatArray:
        by_row = [
            row[self.groups] if is_grouped else row[0]
            for row, is_grouped in zip(values, self.is_grouped, strict=True)
        ]
        return np.broadcast_to(self.template.evaluate(self.likelihood.get_column, by_row), self.groups.shape)

    def compute_errors(self, values: FloatArray) -> FloatArray:
        return self.likelihood.compute_errors([self.predict(values)])[0]  # type: ignore[no-any-return]

    @cached_property
    def noise(self) -> NoiseFit:
        return self.likelihood.fit_noise(self.compute_errors(self.values)[None])

    def compute_jacobian(self, values: FloatArray) -> FloatArray:
        """Of the errors, by central differences, with a row for each unknown."""
        jacobian, rows = np.zeros((len(self.unknowns), len(self.groups))), np.arange(len(self.groups))
        errors = self.compute_errors(values)
        for index, row in enumerate(values):
            scales, step = np.where(row == 0, 1.0, np.abs(row)), _DIFFERENCE_STEP
            while True:
                offsets = np.outer(np.arange(len(values)) == index, step * scales)
                above, below = values + offsets, values - offsets
                upper, lower = self.compute_errors(above), self.compute_errors(below)
                # Each side is tested, since a step past a narrow peak makes the two alike.
                with np.errstate(all="ignore"):
                    change = np.nan_to_num(np.abs(upper - errors) + np.abs(lower - errors), nan=1.0).mean()
                    slopes = np.nan_to_num(
                        (upper - lower) / (above - below)[index, self.groups], posinf=0, neginf=0
                    )
                if change <= _MAX_ERROR_CHANGE or step < _MIN_DIFFERENCE_STEP:
                    break
                step /= 10
            jacobian[self.unknown_indices[index, self.groups], rows] = slopes
        return jacobian

    def refit(self, max_evaluations: int = 300, tolerance: float = 1e-15) -> TemplateEstimate:
        """Under a robust loss, the rows are reweighted after each minimization."""
        estimate = self
        for _ in range(_MAX_REWEIGHTINGS if self.likelihood.loss.is_robust else 1):
            if not (len(self.values) and np.isfinite(estimate.compute_errors(estimate.values)).all()):
                break
            refitted = estimate._minimize_squares(max_evaluations, tolerance)
            if refitted.noise.cost > estimate.noise.cost:
                break
            estimate = refitted
        return estimate

    def _minimize_squares(self, max_evaluations: int, tolerance: float) -> TemplateEstimate:
        factors, indices = np.sqrt(self.noise.multipliers).ravel(), self.unknown_indices
        scales = np.where(self.unknowns == 0, 1.0, self.unknowns)
        with np.errstate(all="ignore"):
            result = least_squares(
                lambda point: self.compute_errors((point * scales)[indices]) * factors,
                self.unknowns / scales,
                lambda point: (self.compute_jacobian((point * scales)[indices]) * factors).T * scales,
                x_scale="jac",
                ftol=tolerance,
                xtol=tolerance,
                gtol=None,
                max_nfev=max_evaluations,
            )
        return replace(self, values=(result.x * scales)[indices])

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.likelihood.sample_size - len(self.unknowns), 0.5)

    @property
    def variance(self) -> float:
        return float(self.likelihood.correct_variances(self.noise, self.degrees_of_freedom)[0])

    @cached_property
    def standardized_jacobian(self) -> FloatArray:
        """In standard deviations of the noise."""
        precisions = self.noise.multipliers * self.likelihood.sample_size / len(self.groups) / self.variance
        return self.compute_jacobian(self.values) * np.sqrt(precisions).ravel()

    def compute_covariance(self) -> tuple[FloatArray, FloatArray]:
        """The unknowns' standard errors (infinite if the data do not determine one) and correlations."""
        jacobian = self.standardized_jacobian
        scales = np.abs(jacobian).max(axis=1, initial=0) + 1e-300
        padded = np.pad(jacobian / scales[:, None], ((0, 0), (0, max(0, len(jacobian) - len(self.groups)))))
        vectors, singular_values, _ = np.linalg.svd(padded, full_matrices=False)
        is_null = singular_values <= _MIN_SINGULAR_VALUE * singular_values.max(initial=0)
        factors = vectors[:, ~is_null] / singular_values[~is_null]
        norms = np.linalg.norm(factors, axis=1) + 1e-300
        is_undetermined = np.abs(vectors[:, is_null]).max(axis=1, initial=0) > 1e-4
        with np.errstate(over="ignore"):
            return np.where(is_undetermined, np.inf, norms / scales), (factors / norms[:, None]) @ (
                factors.T / norms
            )

    def compute_reported_errors(self) -> tuple[FloatArray, FloatArray]:
        """As `compute_covariance`, but infinite where the fit has no noise model."""
        errors, correlations = self.compute_covariance()
        return errors + (0 if self.likelihood.has_standard_errors(len(errors)) else np.inf), correlations

    def compute_cost(self, width: float) -> float:
        """The description length without that of the form. `width` is `PriorParameters.relative_width`.

        A grouped parameter's values have a normal prior of their own spread. Their mean is one constant.
        """
        if not math.isfinite(self.noise.cost):
            return math.inf
        magnitudes, spreads = width * np.abs(self.values).mean(axis=1), self.values.std(axis=1) + 1e-300
        scales = np.empty(len(self.unknowns))
        scales[self.unknown_indices] = np.where(self.is_grouped, spreads, magnitudes)[:, None]
        spreads = np.maximum(spreads, 1e-30 * magnitudes)
        means_cost = np.sum(
            np.log1p(magnitudes / spreads) + _GROUP_COST + self.values.shape[1] / 2, where=self.is_grouped
        )
        return (
            self.noise.cost
            + compute_occam_factor(self.standardized_jacobian * scales[:, None])
            + float(means_cost)
        )

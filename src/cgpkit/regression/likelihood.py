"""The likelihood of a formula's predictions under one loss, with the scale of the noise estimated.

References:
    P. J. Huber, "Robust Estimation of a Location Parameter", Annals of Mathematical Statistics, 1964.
    G. E. P. Box and D. R. Cox, "An Analysis of Transformations", Journal of the Royal Statistical Society
    B, 1964. It compares likelihoods across transformations of the target, by their Jacobians.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.uncertainty import Uncertainty
from cgpkit.regression.losses import (
    AUTO,
    CUSTOM,
    HUBER,
    LOG,
    LOSSES,
    ROBUST_LOG,
    SQUARED,
    Loss,
    LossFunction,
    create_custom_loss,
)
from cgpkit.regression.sample import Dataset, DataSplit, FloatArray, Indices, compute_mean_and_std
from cgpkit.utils.errors import InputError

_STD_PER_MAD = 1.4826
_SCALE_ITERATIONS = 4


@dataclass(frozen=True)
class NoiseParameters:
    """Costs are in nats.

    Attributes:
        huber_threshold: The standard deviations beyond which Huber's loss is linear.
        outlier_probability: The prior probability that a row is unrelated to the formula.
        min_outlier_width: Of the Cauchy distribution of outliers, in standard deviations of the noise.
        max_outlier_fraction: A formula that leaves more outliers is invalid.
        min_robust_rows: On fewer, heavy tails are not considered unless the user asks for them.
        robust_cost: The prior cost of heavy tails, when the loss is inferred.
        proportional_cost: That of proportional noise.
        row_costs: Added to each of those for each row, if the formula fits closely and if it does not. The
            errors of a loose fit are seldom Gaussian, but a slightly better model of them does not
            justify a larger squared error.
        loose_nmse: From this NMSE on, a fit is loose.
        min_log_std: Targets of both signs must vary this much in log|y| for the noise to be proportional.
        min_ratio: Targets of one sign must span this ratio.
    """

    huber_threshold: float = 2.0
    outlier_probability: float = 0.02
    min_outlier_width: float = 5.0
    max_outlier_fraction: float = 0.15
    min_robust_rows: int = 10
    robust_cost: float = 4.0
    proportional_cost: float = 1.0
    row_costs: tuple[float, float] = (0.02, 0.25)
    loose_nmse: float = 0.15
    min_log_std: float = 1.3
    min_ratio: float = 1.5


class NoiseFit(NamedTuple):
    """The noise that a formula leaves.

    Attributes:
        cost: -log(likelihood), plus `prior_cost`. Infinite if the formula is undefined on a row.
        prior_cost: That of the loss, where it was inferred.
        squares: The mean square of each target's errors, or a robust estimate of it.
        variances: Those, but no less than `Likelihood.min_variances`.
        multipliers: The factor of each error's weight, which is below 1 only under a robust loss.
        outliers: Whether each row is one.
    """

    cost: float
    prior_cost: float
    squares: FloatArray
    variances: FloatArray
    multipliers: FloatArray | float = 1.0
    outliers: NDArray[np.bool_] | None = None


class Likelihood:
    """Scores predictions of `data`, which are arrays of shape (targets, rows).

    Attributes:
        sample_size: The effective number of rows.
        spreads: For each target, the root mean square error of the best constant.
        min_variances: Of the errors, from rounding or from the user's standard deviations.
    """

    def __init__(
        self,
        loss: Loss,
        split: DataSplit,
        data: Dataset,
        is_inferred: bool = False,
        parameters: NoiseParameters = NoiseParameters(),
    ) -> None:
        self.loss, self.data, self.is_inferred, self.parameters = loss, data, is_inferred, parameters
        self.observed, self.sample_size = data.Y.T.copy(), split.get_effective_size(data)
        self.exact_nmse, self.has_counts = split.exact_nmse, split.has_counts and not split.has_sigmas
        self._split = split
        self._columns: dict[int, FloatArray] = {}
        weights = data.weights
        if split.has_sigmas and loss.is_proportional:
            weights = weights * (np.abs(data.Y) / np.abs(data.Y).max()).min(axis=1) ** 2
        self.weights = weights / weights.mean()
        self.root_weights = np.sqrt(self.weights)
        transformed = np.log(np.abs(data.Y)) if loss.is_proportional else data.Y
        means, spreads = compute_mean_and_std(transformed, self.weights)
        if loss.name == CUSTOM:
            spreads = np.sqrt(
                (loss.compute_errors(self.observed, means[:, None]) ** 2 * self.weights).mean(axis=1)
            )
        self.spreads = np.where(spreads > 0, spreads, 1e-9 * np.abs(means) + 1e-300)
        self.min_variances = np.full(len(spreads), split.exact_nmse)
        if split.has_sigmas:
            variance = (np.abs(data.Y).max() ** 2 if loss.is_proportional else 1.0) * weights.mean()
            self.min_variances += 1 / (variance * split.weight_scale * self.spreads**2)
        counts = data.weights if split.has_counts else None
        log_scales = np.log(self.spreads) + (
            np.average(transformed, 0, counts) if loss.is_proportional else 0
        )
        self._constant_cost = self.sample_size * float(log_scales.sum())
        deviations = np.abs(transformed - np.median(transformed, axis=0)) if loss.is_robust else None
        self._outlier_widths = 0 if deviations is None else np.median(deviations, axis=0) / self.spreads
        self._totals = np.where(self._outlier_widths > 0, (_STD_PER_MAD * self._outlier_widths) ** 2, 1.0)

    def get_column(self, address: int) -> FloatArray:
        if address not in self._columns:
            self._columns[address] = np.ascontiguousarray(self.data.X[:, address])
        return self._columns[address]

    def compute_errors(self, outputs: Sequence[Any]) -> FloatArray:
        """The weighted errors over `spreads`, with targets and rows as the last two axes."""
        with np.errstate(all="ignore"):
            errors = [
                self.loss.compute_errors(observed, output) / spread * self.root_weights
                for observed, output, spread in zip(self.observed, outputs, self.spreads, strict=True)
            ]
        return (
            errors[0][..., None, :] if len(errors) == 1 else np.stack(np.broadcast_arrays(*errors), axis=-2)
        )

    def evaluate_errors(self, genome: Genome) -> FloatArray:
        return self.compute_errors(graphs.evaluate_outputs(genome, self.get_column))

    def fit_noise(self, errors: FloatArray) -> NoiseFit:
        """Estimate the scale of `errors` by maximum likelihood."""
        with np.errstate(all="ignore"):
            if self.loss.is_robust:
                return self._fit_heavy_tails(errors)
            squares = np.einsum("tr,tr->t", errors, errors) / errors.shape[1]
            variances = np.maximum(squares, self.min_variances)
            row_cost = 0.5 * float((np.log(math.tau * variances) + squares / variances).sum())
        return NoiseFit(*self._get_costs(row_cost, squares), squares, variances)

    def correct_variances(self, noise: NoiseFit, degrees_of_freedom: float) -> FloatArray:
        """Without the bias from fitted constants."""
        return np.maximum(noise.squares * self.sample_size / degrees_of_freedom, self.min_variances)  # type: ignore[no-any-return]

    def has_standard_errors(self, parameter_count: float) -> bool:
        """A user's loss is no noise model, and the noise is unknown if the parameters use up the rows."""
        return self.loss.name != CUSTOM and (
            self._split.has_sigmas or self.sample_size >= parameter_count + 1
        )

    def create_uncertainty(
        self,
        constants: Sequence[float],
        covariance: FloatArray,
        noise: NoiseFit,
        degrees_of_freedom: float,
        inflation: float = 1.0,
    ) -> Uncertainty:
        """A new row is as noisy as the average row, in relative terms if the weights suggest that."""
        variances, is_proportional = (
            inflation * self.correct_variances(noise, degrees_of_freedom),
            self.loss.is_proportional,
        )
        scales = np.ones((1, 1)) if self.has_counts else 1 / self.root_weights[None].clip(1e-150)
        if not (self.has_counts or is_proportional) and self.observed.all():
            relative = scales / np.abs(self.observed)
            if is_proportional := bool(np.log(relative).std(axis=1).max() < 0.5 * np.log(scales).std()):
                scales = relative
        peaks = scales.max(axis=1)
        levels = np.sqrt(variances * np.mean((scales / peaks[:, None]) ** 2, axis=1)) * peaks * self.spreads
        chi_square = (
            float(np.mean(noise.squares / self.min_variances)) * self.sample_size / degrees_of_freedom
        )
        return Uncertainty(
            tuple(constants),
            tuple(map(tuple, covariance.tolist())),
            tuple(levels.tolist()),
            is_proportional,
            float(degrees_of_freedom),
            chi_square if self._split.has_sigmas else None,
        )

    def select_rows(self, rows: slice | Indices) -> Likelihood:
        return Likelihood(
            self.loss, self._split, self.data.select_rows(rows), self.is_inferred, self.parameters
        )

    def find_outliers(self, genome: Genome, data: Dataset) -> tuple[int, ...]:
        """The rows of the whole table that a robust loss ignores."""
        if not self.loss.is_robust:
            return ()
        rows = np.flatnonzero((data.weights > 0) & (data.Y.all(axis=1) | (not self.loss.is_proportional)))
        scaled = data._replace(weights=data.weights / self._split.weight_scale).select_rows(rows)
        whole = Likelihood(self.loss, self._split, scaled, parameters=self.parameters)
        return tuple(
            rows[whole.fit_noise(np.nan_to_num(whole.evaluate_errors(genome), nan=1e100)).outliers].tolist()
        )

    def compute_r2(self, noise: NoiseFit) -> float:
        """1 minus the variance of the noise over that of the targets. Both are robust if the loss is."""
        return 1 - float(np.mean(noise.squares / self._totals))

    def _get_costs(self, row_cost: float, squares: FloatArray) -> tuple[float, float]:
        if not math.isfinite(row_cost):
            return math.inf, 0.0
        loss, parameters, prior_cost = self.loss, self.parameters, 0.0
        if self.is_inferred and (loss.is_robust or loss.is_proportional):
            close, loose = parameters.row_costs
            looseness = min(float(np.mean(squares / self._totals)) / parameters.loose_nmse, 1.0)
            extra = self.sample_size * (close + (loose - close) * looseness)
            prior_cost = loss.is_robust * (parameters.robust_cost + extra) + loss.is_proportional * (
                parameters.proportional_cost + extra
            )
        return self.sample_size * row_cost + self._constant_cost + prior_cost, prior_cost

    def _fit_heavy_tails(self, errors: FloatArray) -> NoiseFit:
        """Each error is from Huber's distribution or from that of outliers, whichever is more likely."""
        parameters, magnitudes = self.parameters, np.abs(errors)
        threshold, probability = parameters.huber_threshold, parameters.outlier_probability
        area = (
            math.sqrt(math.tau) * math.erf(threshold / math.sqrt(2))
            + 2 * math.exp(-(threshold**2) / 2) / threshold
        )
        min_scales = np.sqrt(self.min_variances)[:, None]
        scales = np.maximum(_STD_PER_MAD * np.median(magnitudes, axis=1, keepdims=True), min_scales)
        for _ in range(_SCALE_ITERATIONS):
            standardized, widths = magnitudes / scales, parameters.min_outlier_width * scales
            clipped, widths = (
                np.minimum(standardized, threshold),
                np.maximum(widths, np.c_[self._outlier_widths]),
            )
            costs = clipped * (standardized - clipped / 2) + np.log(scales * area / (1 - probability))
            outlier_costs = np.log(math.pi * widths / probability) + np.log1p((magnitudes / widths) ** 2)
            is_inlier = costs <= outlier_costs
            squares = np.sum(clipped * standardized, axis=1, where=is_inlier, keepdims=True)
            factors = np.sqrt(squares / is_inlier.sum(axis=1, keepdims=True))
            scales = np.maximum(scales * factors, min_scales)
        outliers = ~is_inlier.all(axis=0)
        row_cost = float(np.minimum(costs, outlier_costs).mean(axis=1).sum())
        is_valid = np.count_nonzero(outliers) <= max(1, parameters.max_outlier_fraction * len(outliers))
        multipliers = np.where(is_inlier, threshold / np.maximum(standardized, threshold), 0.0)
        squares = scales[:, 0] ** 2
        return NoiseFit(
            *self._get_costs(row_cost if is_valid else math.inf, squares),
            squares,
            squares,
            multipliers,
            outliers,
        )


def can_be_proportional(Y: FloatArray, parameters: NoiseParameters = NoiseParameters()) -> bool:
    """Whether a single target varies enough in magnitude for proportional noise to differ from additive."""
    if Y.shape[1] > 1 or not Y.all():
        return False
    logarithms = np.log(np.abs(Y))
    if Y.min() > 0 or Y.max() < 0:
        return bool(np.ptp(logarithms) > math.log(parameters.min_ratio))
    return bool(logarithms.std() > parameters.min_log_std)


def create_likelihoods(
    option: str | LossFunction,
    split: DataSplit,
    data: Dataset,
    parameters: NoiseParameters = NoiseParameters(),
) -> list[Likelihood]:
    """The likelihoods of `data` among which a fit chooses. The first is the default."""
    if option != AUTO:
        loss = create_custom_loss(option) if callable(option) else LOSSES[option]
        if loss.is_proportional and not split.data.Y.all():
            raise InputError(f"the {loss.name} loss is relative to the target, which therefore must not be 0")
        return [Likelihood(loss, split, data, False, parameters)]
    Y, losses = split.data.Y, [SQUARED]
    if Y.shape[1] == 1 and (split.has_counts or split.has_sigmas):
        # If most targets are equal, then the others are the signal, and are not outliers.
        can_be_robust = len(Y) >= parameters.min_robust_rows and np.mean(np.median(Y) == Y) < 0.5
        losses += [HUBER] if can_be_robust else []
        if can_be_proportional(Y, parameters) and not split.has_sigmas:
            losses += [LOG, ROBUST_LOG] if can_be_robust else [LOG]
    return [Likelihood(loss, split, data, True, parameters) for loss in losses]

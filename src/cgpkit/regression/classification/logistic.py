"""Multinomial logistic regression in which each class has its own terms, fitted by Newton's method.

The coefficients of standardized terms have a Student's t prior, which shrinks weak effects and keeps strong
ones finite on separable data. See A. Gelman et al., "A Weakly Informative Default Prior Distribution for
Logistic and Other Regression Models", Annals of Applied Statistics, 2008.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpkit.regression.classification.metrics import compute_log_softmax
from cgpkit.regression.classification.terms import Term
from cgpkit.regression.sample import FloatArray, Indices

type _Costs = tuple[FloatArray, float, float]
"""The probabilities, and the cost without and with the prior's penalty."""


@dataclass(frozen=True)
class LogisticParameters:
    """The prior and the optimizer.

    Attributes:
        prior_scale: The scale of a standardized term's coefficient.
        prior_degrees: The degrees of freedom of its t distribution.
        input_scales: The candidates for that scale if the term is an input.
        intercept_scale: The scale of the log-odds at the terms' means.
        tolerance: Newton's method stops when a step would gain fewer nats.
        max_iterations: Of Newton's method.
        max_halvings: Of a step that does not lower the cost.
    """

    prior_scale: float = 1.2
    prior_degrees: float = 3.0
    input_scales: tuple[float, ...] = (1.2, 0.6, 0.3, 0.15)
    intercept_scale: float = 10.0
    tolerance: float = 0.02
    max_iterations: int = 25
    max_halvings: int = 12


class Effect(NamedTuple):
    """A term in the formula of one class."""

    term: Term
    class_index: int


class LogisticFit(NamedTuple):
    """A fitted model. Costs are in nats.

    Attributes:
        coefficients: An intercept for each class that has a formula, and then one for each of `effects`.
        probabilities: Of shape (classes, rows).
        data_cost: The negative log-likelihood.
        cost: That plus the prior's penalty.
        covariance: Of `coefficients`, in the Laplace approximation.
    """

    effects: tuple[Effect, ...]
    coefficients: FloatArray
    probabilities: FloatArray
    data_cost: float
    cost: float
    covariance: FloatArray

    @property
    def slopes(self) -> dict[Effect, float]:
        """The coefficient of each effect."""
        first = len(self.coefficients) - len(self.effects)
        return dict(zip(self.effects, self.coefficients[first:].tolist(), strict=True))


class Design(NamedTuple):
    """Features of shape (coefficients, rows), the class of each, and the scale of its prior."""

    values: FloatArray
    classes: Indices
    scales: FloatArray


class LogisticProblem:
    """Fits models to `counts`, the weight of each class on each row, of shape (classes, rows).

    Attributes:
        modelled_classes: Those with a formula. Of two classes, the first has log-odds of 0.
        input_scale: The scale of the prior of an input's coefficient.
    """

    def __init__(self, counts: FloatArray, parameters: LogisticParameters = LogisticParameters()) -> None:
        self.counts, self.totals, self.parameters = counts, counts.sum(axis=0), parameters
        self.modelled_classes = range(len(counts) == 2, len(counts))
        self.input_scale = parameters.prior_scale

    def estimate_input_scale(self, inputs: Sequence[Term]) -> None:
        """Set `input_scale` by the marginal likelihood of the linear model, in the Laplace approximation."""
        effects = [Effect(term, index) for term in inputs for index in self.modelled_classes]
        fit, best_cost, best_scale = None, np.inf, self.input_scale
        for scale in self.parameters.input_scales:
            self.input_scale = scale
            fit = self.fit_effects(effects, fit)
            cost = fit.cost + len(effects) * np.log(scale) - np.linalg.slogdet(fit.covariance)[1] / 2
            if cost >= best_cost:
                break
            best_cost, best_scale = cost, scale
        self.input_scale = best_scale

    def get_scale(self, term: Term) -> float:
        return self.parameters.prior_scale if term.genome else self.input_scale

    def create_design(self, effects: Sequence[Effect], has_intercepts: bool = True) -> Design:
        intercepts = self.modelled_classes if has_intercepts else ()
        values = [np.ones_like(self.totals)] * len(intercepts) + [effect.term.values for effect in effects]
        classes = [*intercepts, *(effect.class_index for effect in effects)]
        scales = [self.parameters.intercept_scale] * len(intercepts) + [
            self.get_scale(term) for term, _ in effects
        ]
        return Design(np.array(values), np.array(classes), np.array(scales))

    def compute_residuals(self, probabilities: FloatArray) -> FloatArray:
        return self.counts - self.totals * probabilities

    def compute_gradient(self, design: Design, probabilities: FloatArray) -> FloatArray:
        """Of the log-likelihood."""
        residuals = self.compute_residuals(probabilities)[design.classes]
        return np.einsum("ar,ar->a", design.values, residuals)  # type: ignore[no-any-return]

    def compute_hessian(self, left: Design, right: Design, probabilities: FloatArray) -> FloatArray:
        """The block of the negative log-likelihood's Hessian between two sets of coefficients."""
        if len(self.counts) == 2:
            weights = self.totals * probabilities[0] * probabilities[1]
            return left.values * weights @ right.values.T  # type: ignore[no-any-return]
        weighted = left.values * (self.totals * probabilities)[left.classes]
        hessian: FloatArray = -(weighted @ (right.values * probabilities[right.classes]).T)
        for class_index in np.unique(left.classes):
            rows, columns = left.classes == class_index, right.classes == class_index
            hessian[np.ix_(rows, columns)] += weighted[rows] @ right.values[columns].T
        return hessian

    def compute_precisions(self, coefficients: FloatArray, scales: FloatArray) -> FloatArray:
        """Those of the normal priors whose penalties touch the t prior's from above, at `coefficients`."""
        degrees = self.parameters.prior_degrees
        return (degrees + 1) / (degrees * scales**2 + coefficients**2)

    def create_fit(self, effects: Sequence[Effect], coefficients: FloatArray) -> LogisticFit:
        """The model with these coefficients."""
        design = self.create_design(effects)
        return self._complete_fit(effects, design, coefficients, self._evaluate_costs(design, coefficients))

    def fit_effects(self, effects: Sequence[Effect], start: LogisticFit | None = None) -> LogisticFit:
        """Maximize the posterior density, from the coefficients of `start`."""
        parameters, design, count = self.parameters, self.create_design(effects), len(self.modelled_classes)
        coefficients = np.zeros(count + len(effects))
        if start:
            slopes = start.slopes
            coefficients[:] = *start.coefficients[:count], *(slopes.get(effect, 0.0) for effect in effects)
        fit = self._complete_fit(effects, design, coefficients, self._evaluate_costs(design, coefficients))
        for _ in range(parameters.max_iterations):
            precisions = self.compute_precisions(fit.coefficients, design.scales)
            gradient = self.compute_gradient(design, fit.probabilities) - precisions * fit.coefficients
            step = fit.covariance @ gradient
            if step @ gradient < 2 * parameters.tolerance:
                break
            for _ in range(parameters.max_halvings):
                if (costs := self._evaluate_costs(design, fit.coefficients + step))[2] < fit.cost:
                    fit = self._complete_fit(effects, design, fit.coefficients + step, costs)
                    break
                step /= 2
            else:
                break
        return fit

    def _complete_fit(
        self, effects: Sequence[Effect], design: Design, coefficients: FloatArray, costs: _Costs
    ) -> LogisticFit:
        hessian = self.compute_hessian(design, design, costs[0])
        # With huge weights, the prior alone would not keep collinear terms from a singular matrix.
        precisions = self.compute_precisions(coefficients, design.scales) + 1e-10 * hessian.max()
        return LogisticFit(tuple(effects), coefficients, *costs, np.linalg.inv(hessian + np.diag(precisions)))

    def _evaluate_costs(self, design: Design, coefficients: FloatArray) -> _Costs:
        matrix = np.zeros((len(self.counts), len(coefficients)))
        matrix[design.classes, np.arange(len(coefficients))] = coefficients
        logarithms, degrees = compute_log_softmax(matrix @ design.values), self.parameters.prior_degrees
        data_cost = -float(np.vdot(self.counts, logarithms))
        penalty = (degrees + 1) / 2 * np.log1p((coefficients / design.scales) ** 2 / degrees).sum()
        return np.exp(logarithms), data_cost, data_cost + float(penalty)

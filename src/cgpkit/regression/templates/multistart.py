"""The global search for a template's parameters: random starts on the data's scales, refined in batches.

Linear parameters are solved for at every step, as in G. H. Golub and V. Pereyra, "The Differentiation of
Pseudo-Inverses and Nonlinear Least Squares Problems Whose Variables Separate", SIAM Journal on Numerical
Analysis, 1973.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cgpkit.regression.expressions import graphs
from cgpkit.regression.likelihood import Likelihood
from cgpkit.regression.sample import FloatArray
from cgpkit.regression.templates.template import Template

_DIFFERENCE_STEP = 1e-7
_SAME_OPTIMUM = 1e-6


@dataclass(frozen=True)
class MultistartParameters:
    """A round draws starts, and refines the best of them and a few others by Levenberg-Marquardt.

    Attributes:
        max_rows: The rows of the global search.
        start_count: Drawn in each round. Half of them redraw one or two parameters of the best optimum.
        refined_count: Of those starts.
        confirmations: The search ends when this many rounds have not improved the best optimum, and one
            more for each nonlinear parameter and each pair of them.
        max_rounds: It also ends after these.
    """

    max_rows: int = 256
    start_count: int = 600
    refined_count: int = 24
    iteration_count: int = 25
    confirmations: int = 1
    max_rounds: int = 40


class MultistartSearch:
    """The rows of `optima` are those found so far, best first. `costs` are their sums of squared errors."""

    def __init__(
        self,
        template: Template,
        likelihood: Likelihood,
        parameters: MultistartParameters = MultistartParameters(),
    ) -> None:
        self.template, self.likelihood, self.parameters = template, likelihood, parameters
        self.count = len(template.genome.input_names) - template.column_count
        self.linear = template.find_linear_parameters()
        self.nonlinear = [index for index in range(self.count) if index not in self.linear]
        self.optima, self.costs, self.evaluations = np.empty((0, self.count)), np.empty(0), 0
        observed = likelihood.observed[0]
        scales = np.abs(observed) if likelihood.loss.is_proportional else likelihood.spreads[0]
        self._row_factors = likelihood.root_weights / scales

    def run(self, seed: int, should_stop: Callable[[int], bool]) -> bool:
        """`should_stop` gets the evaluation count after each round. False if it ended the search."""
        random, stale_count = np.random.default_rng(seed), 0
        for _ in range(self.parameters.max_rounds):
            best = self.costs[0] if len(self.costs) else np.inf
            self.run_round(random)
            stale_count = (
                stale_count + 1 if self.costs[0] >= best * (1 - 1e-3) - 1e-20 and np.isfinite(best) else 0
            )
            if not self.nonlinear or stale_count >= self.parameters.confirmations + math.comb(
                len(self.nonlinear) + 1, 2
            ):
                break
            if should_stop(self.evaluations):
                return False
        return True

    def run_round(self, random: np.random.Generator) -> None:
        parameters = self.parameters
        starts = self._draw_starts(random, parameters.start_count if self.nonlinear else 1)
        if len(self.optima):
            half = starts[::2]
            redrawn = random.choice(self.nonlinear, (len(half), 2))
            redrawn[::2, 1] = redrawn[::2, 0]
            is_kept = (np.arange(self.count) != redrawn[..., None]).all(axis=1)
            half[is_kept] = np.broadcast_to(self.optima[0], half.shape)[is_kept]
        starts, costs = self._solve_linear(starts)
        self.evaluations += len(starts)
        # Each kind of start gets its share, or those near the best optimum would crowd out the others.
        selected = []
        for first in range(min(2, len(starts))):
            ranked = first + 2 * np.argsort(costs[first::2], kind="stable")
            ranked, share = (
                ranked[: max(1, np.isfinite(costs[first::2]).sum())],
                parameters.refined_count // 4,
            )
            selected += [
                *ranked[:share],
                *ranked[share : len(ranked) // 2 : max(1, len(ranked) // 2 // share)][:share],
            ]
        self.refine_starts(np.vstack([starts[selected], self.optima[:2]]))

    def refine_starts(self, starts: FloatArray) -> None:
        values, costs = self._solve_linear(starts)
        dampings, is_active = np.full(len(values), 1e-2), np.isfinite(costs)
        for _ in range(self.parameters.iteration_count if self.count else 0):
            if not len(active := np.flatnonzero(is_active)):
                break
            trials, trial_costs = self._solve_linear(self._take_steps(values[active], dampings[active]))
            is_better = trial_costs < costs[active]
            is_active[active] = np.where(
                is_better, trial_costs < costs[active] * (1 - 1e-7), dampings[active] < 1e5
            )
            values[active[is_better]], costs[active[is_better]] = trials[is_better], trial_costs[is_better]
            dampings[active] *= np.where(is_better, 0.1, 8.0)
        values, costs = np.vstack([self.optima, values]), np.append(self.costs, costs)
        order = np.argsort(costs, kind="stable")[: 4 * self.parameters.refined_count]
        self.optima, self.costs = values[order], costs[order]

    def get_best(self) -> FloatArray:
        """Of optima that differ only by a symmetry, the one with the most positive and largest parameters."""
        equal = self.optima[self.costs <= self.costs[0] * (1 + _SAME_OPTIMUM) + 1e-20]
        best: FloatArray = max(
            equal,
            key=lambda row: (
                (row[self.nonlinear] > 0).sum(),
                (row > 0).sum(),
                *(float(f"{value:.2g}") for value in row[self.nonlinear]),
            ),
        )
        for index in self.nonlinear:
            flipped, costs = self._solve_linear(
                np.where(np.arange(self.count) == index, np.abs(best), best)[None]
            )
            best = flipped[0] if costs[0] <= self.costs[0] * (1 + _SAME_OPTIMUM) + 1e-20 else best
        return best

    def _draw_starts(self, random: np.random.Generator, count: int) -> FloatArray:
        """A start is a pure number, or has the scale of a product of powers of columns and the target."""
        shape, data = (count, self.count), self.likelihood.data
        used = [
            address
            for address in graphs.get_used_inputs(self.template.genome)
            if address < self.template.column_count
        ]
        columns, rows = random.choice(used or [0], shape), random.integers(len(data.X), size=shape)
        cells = data.X[rows, columns]
        differences = cells - data.X[random.integers(len(data.X), size=shape), columns]
        powers = random.choice([0, 0, 0, 1, 1, 1, -1, -1, -1, -2, 2, -3], shape)
        with np.errstate(all="ignore"):
            starts = np.abs(np.where(random.random(shape) < 0.6, cells, differences)) ** powers
            starts *= np.abs(data.Y[rows, 0]) ** random.choice([0, 0, 0, 0, 0, 0, 1, -1], shape)
            if len(used) > 1:
                starts *= np.abs(data.X[rows, random.choice(used, shape)]) ** random.choice(
                    [0, 0, 0, 0, 1, -1], shape
                )
            starts *= np.exp(random.normal(size=shape) * random.choice([0.5, 1.2, 3.0], shape))
        starts *= random.choice([1, 1, 1, -1], shape)
        starts = np.where(random.random(shape) < 0.1, cells, starts)  # such as the centre of a peak
        return np.where(np.isfinite(starts) & (starts != 0), starts, 1.0)

    def _predict(self, values: FloatArray) -> FloatArray:
        predictions = self.template.evaluate(
            self.likelihood.get_column, list(np.moveaxis(values, -1, 0)[..., None])
        )
        return np.broadcast_to(predictions, (*values.shape[:-1], len(self._row_factors)))

    def _compute_errors(self, values: FloatArray) -> FloatArray:
        return self.likelihood.compute_errors([self._predict(values)])[..., 0, :]

    def _compute_costs(self, predictions: FloatArray) -> FloatArray:
        errors = self.likelihood.compute_errors([predictions])
        return np.nan_to_num(np.einsum("str,str->s", errors, errors), nan=np.inf, posinf=np.inf)  # type: ignore[no-any-return]

    def _solve_linear(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each row with its linear parameters solved for, if that lowers its cost; and that cost."""
        with np.errstate(all="ignore"):
            costs = self._compute_costs(self._predict(values))
            if not self.linear:
                return values, costs
            trials = np.repeat(values[:, None], len(self.linear) + 1, axis=1)
            trials[..., self.linear] = np.eye(len(self.linear) + 1, len(self.linear))
            predictions = self._predict(trials)
            basis, offsets = predictions[:, :-1] - predictions[:, -1:], predictions[:, -1]
            coefficients = _solve_batch(
                basis * self._row_factors, (self.likelihood.observed - offsets) * self._row_factors, 1e-13
            )
            solved = values.copy()
            solved[:, self.linear] = coefficients
            solved_costs = self._compute_costs(offsets + np.einsum("sl,slr->sr", coefficients, basis))
        return np.where((solved_costs <= costs)[:, None], solved, values), np.minimum(solved_costs, costs)

    def _take_steps(self, values: FloatArray, dampings: FloatArray) -> FloatArray:
        scales = np.where(values == 0, 1.0, np.abs(values))
        with np.errstate(all="ignore"):
            errors = self._compute_errors(
                values[:, None] + _DIFFERENCE_STEP * scales[:, None] * np.eye(self.count + 1, self.count)
            )
            ridges = 1e-13 + dampings[:, None] * np.isin(np.arange(self.count), self.nonlinear)
            steps = _solve_batch(errors[:, :-1] - errors[:, -1:], -errors[:, -1], ridges)
            return values + steps * _DIFFERENCE_STEP * scales


def _solve_batch(basis: FloatArray, targets: FloatArray, ridges: FloatArray | float) -> FloatArray:
    """Ridge regression on normalized columns, for each item of the first axis. NaN counts as 0."""
    basis, targets = (np.where(np.isfinite(array), array, 0.0) for array in (basis, targets))
    scales = np.abs(basis).max(axis=2) + 1e-300
    basis /= scales[..., None]
    gram, diagonal = np.einsum("sir,sjr->sij", basis, basis), np.arange(basis.shape[1])
    gram[:, diagonal, diagonal] = gram[:, diagonal, diagonal] * (1 + ridges) + 1e-30
    return np.linalg.solve(gram, np.einsum("sir,sr->si", basis, targets)[..., None])[..., 0] / scales  # type: ignore[no-any-return]

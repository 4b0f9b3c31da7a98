"""Filling a template's holes by backfitting.

Each stage solves the template for one hole on every row, searches for a formula of those values, and refits
the whole with each formula of that front. See A. Buja, T. Hastie and R. Tibshirani, "Linear Smoothers and
Additive Models", Annals of Statistics, 1989.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.graphs import FormulaBuilder
from cgpkit.regression.expressions.simplification import simplify_genome
from cgpkit.regression.expressions.substitution import copy_graph
from cgpkit.regression.likelihood import Likelihood
from cgpkit.regression.sample import Dataset, FloatArray
from cgpkit.regression.search.prior import FormulaPrior
from cgpkit.regression.selection.description_length import compute_structure_cost
from cgpkit.regression.templates.estimation import TemplateEstimate
from cgpkit.regression.templates.multistart import MultistartParameters, MultistartSearch
from cgpkit.regression.templates.stages import StagedSearch
from cgpkit.regression.templates.template import Template

_PASS_COUNT = 4
_NEWTON_STEPS = 8
_MAX_SNAP_Z = 2.7


class Filling(NamedTuple):
    """A formula for each hole, and the estimate of the template with them filled in."""

    cost: float
    estimate: TemplateEstimate
    formulas: tuple[Genome, ...]


class HoleFiller:
    """Each filling is refitted under each of `likelihoods`."""

    def __init__(self, template: Template, likelihoods: Sequence[Likelihood]) -> None:
        self.template, self.likelihoods = template, likelihoods
        self.prior = FormulaPrior(template.column_count, likelihoods[0].sample_size)
        self.parameter_count = len(template.parameter_names)

    def fill_holes(self, start: FloatArray, stages: StagedSearch, seed: int) -> list[Filling]:
        """Every filling that was tried. `start` has the parameters, and then a constant for each hole."""
        template, count = self.template, self.parameter_count
        fillings = list(self._refit(start[:count], tuple(map(self._build_constant, start[count:]))))
        stages.stage_count, random = _PASS_COUNT * len(template.holes), np.random.default_rng(seed)
        for stage in range(stages.stage_count):
            best, hole = min(fillings, key=lambda item: item.cost), stage % len(template.holes)
            columns = list(template.holes.values())[hole]
            if stages.is_interrupted or (data := self._solve_for_hole(best, hole, columns)) is None:
                break
            for entry in stages.run_stage(data, [template.column_names[index] for index in columns]).front:
                builder = FormulaBuilder(template.column_names)
                formula = builder.build_genome(copy_graph(builder, entry.genome, columns.__getitem__), ["y"])
                formulas = (*best.formulas[:hole], formula, *best.formulas[hole + 1 :])
                fillings += self._refit(best.estimate.values[:count, 0], formulas)
            fillings += self._restart_parameters(min(fillings, key=lambda item: item.cost), random)
            fillings += self._simplify_holes(min(fillings, key=lambda item: item.cost))
        return fillings

    def _build_constant(self, value: float) -> Genome:
        builder = FormulaBuilder(self.template.column_names)
        return builder.build_genome([builder.add_constant(value)], ["y"])

    def _refit(
        self, values: FloatArray, formulas: tuple[Genome, ...], start: FloatArray | None = None
    ) -> Iterator[Filling]:
        filled, constants = self.template.fill_holes(formulas)
        start = np.concatenate([values, *constants]) if start is None else start
        for likelihood in self.likelihoods:
            estimate = TemplateEstimate.from_values(filled, likelihood, start).refit(30, 1e-9)
            parts = np.split(
                estimate.values[self.parameter_count :, 0], np.cumsum([len(item) for item in constants])
            )
            refitted = tuple(
                graphs.replace_constants(formula, dict(zip(old, new.tolist(), strict=True)))
                for formula, old, new in zip(formulas, constants, parts, strict=False)
            )
            structure = sum(
                compute_structure_cost(item, likelihood.get_column, self.prior)[0] for item in refitted
            )
            yield Filling(estimate.compute_cost(self.prior.relative_width) + structure, estimate, refitted)

    def _restart_parameters(self, best: Filling, random: np.random.Generator) -> Iterator[Filling]:
        """The parameters that suited the earlier holes may now be in a local optimum."""
        likelihood = best.estimate.likelihood.select_rows(slice(MultistartParameters.max_rows))
        filled, constants = self.template.fill_holes(best.formulas)
        search, values = MultistartSearch(filled, likelihood), best.estimate.values[: self.parameter_count, 0]
        search.refine_starts(np.concatenate([values, *constants])[None])
        before = search.costs[0]
        if search.nonlinear:
            search.run_round(random)
        if search.costs[0] < 0.99 * before:
            yield from self._refit(values, best.formulas, search.get_best())

    def _simplify_holes(self, best: Filling) -> Iterator[Filling]:
        """Try 0, 1 and multiples of 1/2 for each constant. A hole often repeats an offset or a factor."""
        tried: set[tuple[int, float]] = set()
        while True:
            constants = self.template.fill_holes(best.formulas)[1]
            pairs = [(hole, value) for hole, values in enumerate(constants) for value in values]
            errors = best.estimate.compute_covariance()[0][self.parameter_count :]
            trials = [
                (hole, value, simple)
                for (hole, value), error in zip(pairs, errors, strict=False)
                for simple in dict.fromkeys((0.0, 1.0, round(2 * value) / 2))
                if abs(value - simple) <= _MAX_SNAP_Z * error
                and (hole, value) not in tried
                and simple != value
            ]
            for hole, value, simple in trials:
                tried.add((hole, value))
                formula = simplify_genome(graphs.replace_constants(best.formulas[hole], {value: simple}))
                formulas = (*best.formulas[:hole], formula, *best.formulas[hole + 1 :])
                filling = min(
                    self._refit(best.estimate.values[: self.parameter_count, 0], formulas),
                    key=lambda item: item.cost,
                )
                if filling.cost < best.cost and len(filling.estimate.values) < len(best.estimate.values):
                    yield (best := filling)
                    break
            else:
                return

    def _solve_for_hole(self, best: Filling, hole: int, columns: Sequence[int]) -> Dataset | None:
        """The hole's value that would fit each row, by Newton's method, weighted by the row's sensitivity."""
        likelihood, index = best.estimate.likelihood, self.parameter_count + hole
        observed = likelihood.observed[0]
        values = [*best.estimate.values[: self.parameter_count, 0]]
        values += [
            graphs.evaluate_outputs(item, likelihood.get_column)[0] + 0 * observed for item in best.formulas
        ]

        def take_step(point: FloatArray) -> tuple[FloatArray, FloatArray]:
            step = 1e-6 * np.where(point == 0, 1.0, np.abs(point))
            here, there = (
                self.template.evaluate(likelihood.get_column, [*values[:index], moved, *values[index + 1 :]])
                for moved in (point, point + step)
            )
            slopes = (there - here) / step
            return point + (observed - here) / slopes, slopes

        with np.errstate(all="ignore"):
            linearized, first_slopes = targets, slopes = take_step(values[index])
            for _ in range(_NEWTON_STEPS):
                previous, (targets, slopes) = targets, take_step(targets)
            is_solved = np.abs(targets - previous) <= 1e-4 * np.abs(targets)
            targets, slopes = (
                np.where(is_solved, targets, linearized),
                np.where(is_solved, slopes, first_slopes),
            )
            slopes = np.abs(slopes / observed if likelihood.loss.is_proportional else slopes)
            is_valid = np.isfinite(slopes) & (np.abs(targets) < 1e300) & (slopes > 0)
            if not is_valid.any():
                return None
            # Rounding removes the noise of the finite differences from equal weights.
            mantissas, exponents = np.frexp((slopes / slopes[is_valid].max() * 0.9) ** 2)
            weights = (
                np.ldexp(mantissas.round(2), exponents)
                * likelihood.weights
                * np.ravel(best.estimate.noise.multipliers)
            )
        return Dataset(likelihood.data.X[:, columns], targets[:, None], weights).select_rows(
            np.flatnonzero(is_valid)
        )

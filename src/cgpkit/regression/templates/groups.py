"""One form for all groups of rows, with a value for each group where a constant needs one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions.graphs import FormulaBuilder
from cgpkit.regression.expressions.simplification import simplify_genome
from cgpkit.regression.expressions.substitution import copy_graph
from cgpkit.regression.sample import Dataset, FloatArray, Indices
from cgpkit.regression.search.linear_algebra import fit_linear, sum_squares
from cgpkit.regression.selection.constants import find_fitted_constants
from cgpkit.regression.templates.estimation import TemplateEstimate
from cgpkit.regression.templates.multistart import MultistartParameters, MultistartSearch
from cgpkit.regression.templates.stages import StagedSearch
from cgpkit.regression.templates.template import Template

_SEPARATE_STARTS = MultistartParameters(start_count=100, refined_count=8, iteration_count=8)


@dataclass(frozen=True)
class GroupParameters:
    """How forms are proposed, and how their constants are divided among the groups.

    Attributes:
        searched_group_count: The largest groups, which each get a search of their own.
        max_group_fits: The limit on the forms times the groups, beyond the first `min_form_count` forms.
        max_unknowns: The limit on the values of all constants together.
        separate_starts: The search within one group. It also starts from the other groups' values.
    """

    searched_group_count: int = 3
    min_form_count: int = 4
    max_group_fits: int = 36
    max_unknowns: int = 400
    separate_starts: MultistartParameters = _SEPARATE_STARTS


def propose_forms(
    data: Dataset,
    groups: Indices,
    input_names: Sequence[str],
    stages: StagedSearch,
    parameters: GroupParameters = GroupParameters(),
) -> list[Genome]:
    """The formulas of the largest groups, and those of all rows without each group's offset or factor."""
    totals, y = np.bincount(groups, data.weights), data.Y[:, 0]
    with np.errstate(all="ignore"):
        means = (np.bincount(groups, data.weights * y) / totals)[groups]
    datasets = [data._replace(Y=(y - means + np.average(y, weights=data.weights))[:, None])]
    if (y > 0).all() or (y < 0).all():
        datasets.append(data._replace(Y=(y / means * means.mean())[:, None]))
    largest = np.argsort(-np.bincount(groups), kind="stable")[: parameters.searched_group_count]
    datasets += [data.select_rows(np.flatnonzero(groups == group)) for group in largest if totals[group]]
    stages.stage_count, ranked = len(datasets), list[tuple[float, int, Genome]]()
    for dataset in datasets:
        if not stages.is_interrupted:
            model = stages.run_stage(dataset, input_names)
            # A larger formula may pay off on all rows.
            ranked += [
                (abs(index - model.chosen - 0.25), len(ranked), entry.genome)
                for index, entry in enumerate(model.front)
            ]
    forms: dict[Genome, Genome] = {}
    for _, _, genome in sorted(ranked, key=lambda item: item[:2]):
        for form in (genome, *_add_free_constants(genome)):
            forms.setdefault(Template.from_formula(form)[0].genome, form)
    return list(forms.values())[: max(parameters.min_form_count, parameters.max_group_fits // len(totals))]


def _add_free_constants(genome: Genome) -> Iterator[Genome]:
    """A factor of 1 or an offset of 0 in one group may be another number in the next."""
    builder = FormulaBuilder(genome.input_names)
    scaled = builder.add_node("mul", builder.add_constant(1.001), copy_graph(builder, genome, int)[0])
    for output in (scaled, builder.add_node("add", scaled, builder.add_constant(1.003e-3))):
        other = simplify_genome(builder.build_genome([output], ["y"]))
        if len(find_fitted_constants(other)) > len(find_fitted_constants(genome)):
            yield (genome := other)


def fit_groups(
    shared: TemplateEstimate,
    groups: Indices,
    group_count: int,
    width: float,
    seed: int,
    parameters: GroupParameters = GroupParameters(),
) -> TemplateEstimate:
    """Choose the parameters that differ among the groups, by stepwise search from none and from all."""
    shared = replace(shared, values=np.repeat(shared.values, group_count, axis=1), groups=groups)
    starts = [shared.refit(30, 1e-8)]
    if 0 < shared.values.size <= min(parameters.max_unknowns, len(groups) // 2):
        values = _fit_separately(shared, np.random.default_rng(seed), parameters.separate_starts)
        starts.append(replace(shared, values=values, is_grouped=np.ones(len(values), bool)).refit(30, 1e-8))
    max_unknowns = min(parameters.max_unknowns, len(groups) - 2)
    return min(
        (_toggle_parameters(start, width, max_unknowns) for start in starts),
        key=lambda item: item.compute_cost(width),
    )


def _fit_separately(
    shared: TemplateEstimate, random: np.random.Generator, parameters: MultistartParameters
) -> FloatArray:
    values = shared.values.copy()
    for group in np.unique(shared.groups):
        likelihood = shared.likelihood.select_rows(
            np.flatnonzero(shared.groups == group)[: parameters.max_rows]
        )
        search = MultistartSearch(shared.template, likelihood, parameters)
        search.refine_starts(np.unique(values[:, max(0, group - 4) : group + 1].T, axis=0))
        nearby, cost = search.optima[0], search.costs[0]
        if search.nonlinear:
            search.run_round(random)
        # An optimum that is hardly better may be a mirror image, which could not be shared.
        values[:, group] = search.get_best() if search.costs[0] < 0.5 * cost else nearby
    return values


def _toggle_parameters(estimate: TemplateEstimate, width: float, max_unknowns: int) -> TemplateEstimate:
    """Share or divide one parameter at a time, while the description length falls."""
    cost = estimate.compute_cost(width)
    while math.isfinite(cost):
        trials = [
            trial
            for index in range(len(estimate.values))
            if len((trial := _toggle_parameter(estimate, index)).unknowns) <= max_unknowns
        ]
        for trial in sorted(trials, key=_predict_cost)[:3]:
            if (trial_cost := (trial := trial.refit(15, 1e-6)).compute_cost(width)) < cost - 0.01:
                estimate, cost = trial, trial_cost
                break
        else:
            break
    return estimate


def _toggle_parameter(estimate: TemplateEstimate, index: int) -> TemplateEstimate:
    values, is_grouped = estimate.values.copy(), estimate.is_grouped.copy()
    values[index], is_grouped[index] = np.median(values[index]), not is_grouped[index]
    return replace(estimate, values=values, is_grouped=is_grouped)


def _predict_cost(estimate: TemplateEstimate) -> float:
    """The Bayesian information criterion after one Gauss-Newton step."""
    errors, size = estimate.compute_errors(estimate.values), estimate.likelihood.sample_size
    if not math.isfinite(estimate.noise.cost):
        return math.inf
    squares = sum_squares(fit_linear(estimate.compute_jacobian(estimate.values), errors).residuals)
    return size * math.log(squares + 1e-300) + len(estimate.unknowns) * math.log(size)

"""The search for log-odds formulas, in stages of iteratively reweighted least squares.

It starts from a linear model. Each stage anneals a formula for the working response of one class, and
stepwise selection then decides which of its terms enter the logistic model, for any class. See J. Friedman,
T. Hastie and R. Tibshirani, "Additive Logistic Regression", Annals of Statistics, 2000.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cgpkit.regression.classification.logistic import Effect, LogisticFit
from cgpkit.regression.classification.stepwise import StepwiseSelector
from cgpkit.regression.classification.terms import Term, TermFactory
from cgpkit.regression.likelihood import create_likelihoods
from cgpkit.regression.losses import SQUARED
from cgpkit.regression.sample import DataSplit
from cgpkit.regression.search.formula_search import FormulaSearch
from cgpkit.regression.search.portfolio import ViewPortfolio
from cgpkit.regression.search.schedule import DEFAULT_SCHEDULE
from cgpkit.regression.search.views import SearchSpace
from cgpkit.runtime.budget import UNLIMITED, Stop
from cgpkit.runtime.checkpoint import State
from cgpkit.runtime.driver import Driver, Search
from cgpkit.runtime.progress import Progress
from cgpkit.utils.errors import InputError, require_integer, require_number


@dataclass(frozen=True)
class StageParameters:
    """The stages of the search. Steps are counted for one chain.

    Attributes:
        steps: The length of the first stage. Each later one has `step_growth` more.
        max_size: The limit on the formula of a stage.
        temperature: The minimum initial temperature of a stage, in log(NMSE).
        min_variance: A floor for p*(1 - p), which bounds the working response of a misclassified row.
        revision_probability: That a stage revises some of the class's terms, and does not only add to them.
        max_revised_terms: The limit on those terms.
        harvested_formulas: The formulas of a stage's front that supply terms.
        max_spare_terms: The latest terms outside the model that remain candidates.
        initial_selection_steps: Of stepwise selection, for the linear model.
        max_initial_work: A limit on those steps times the rows times the squared number of coefficients,
            since the time limit cannot interrupt them.
        selection_steps: Of stepwise selection, after each stage.
    """

    steps: int = 1500
    step_growth: int = 40
    max_size: int = 40
    temperature: float = 0.01
    min_variance: float = 0.02
    revision_probability: float = 0.6
    max_revised_terms: int = 3
    harvested_formulas: int = 3
    max_spare_terms: int = 40
    initial_selection_steps: int = 20
    max_initial_work: int = 1_000_000_000
    selection_steps: int = 2


class LogOddsSearch(Search[tuple[Stop, float]]):
    """Its course depends on its seed and evaluation count alone. Its state is that after a whole stage.

    Args:
        split: The rows of `selector`'s problem.
        class_weights: They identify the fit in a checkpoint, whose digest covers only the rows.
    """

    def __init__(
        self,
        split: DataSplit,
        selector: StepwiseSelector,
        input_names: Sequence[str],
        functions: Sequence[str],
        class_weights: Sequence[float],
        chain_count: int,
        seed: int,
        parameters: StageParameters = StageParameters(),
    ) -> None:
        self.split, self.selector, self.problem = split, selector, selector.problem
        self._input_names, self._functions, self._class_weights = input_names, functions, list(class_weights)
        self._chain_count, self._seed, self._parameters = chain_count, seed, parameters
        self._factory = TermFactory(split.data._replace(weights=self.problem.totals), functions)
        self._found_terms: list[Term] = []  # the latest last
        self._step_count = self._stage_count = 0
        self._fit: LogisticFit | None = None
        self._last_whole_state: State | None = None
        self._is_compiled = False

    @property
    def fit(self) -> LogisticFit:
        """The best model so far. The first is fitted on demand, so that the time limit includes it."""
        if self._fit is None:
            parameters, problem = self._parameters, self.problem
            count, limit = (
                len(self.terms) * len(problem.modelled_classes),
                self.selector.parameters.max_effects,
            )
            if count <= limit:
                problem.estimate_input_scale(self.terms)
            steps = parameters.max_initial_work // (len(problem.totals) * min(count, limit) ** 2 + 1)
            steps = min(max(steps, parameters.selection_steps), parameters.initial_selection_steps)
            self._fit = self.selector.improve_model(self.problem.fit_effects(()), self.terms, steps)
        return self._fit

    @property
    def terms(self) -> list[Term]:
        return self._factory.inputs + self._found_terms

    @property
    def evaluations(self) -> int:
        return self._step_count * self._chain_count

    def compile(self) -> None:
        if not self._is_compiled:
            self._create_stage(self.problem.fit_effects(()), 1, (), 1, 0).compile()
            self._is_compiled = True

    def get_progress(self) -> Progress:
        log_loss = self.fit.data_cost / float(self.problem.totals.sum())
        return Progress(evaluations=self.evaluations, best={"log_loss": log_loss})

    def get_state(self) -> State:
        fit, indices = self.fit, {term: index for index, term in enumerate(self.terms)}
        return self._last_whole_state or {
            "class_weights": self._class_weights,
            "step_count": self._step_count,
            "stage_count": self._stage_count,
            "input_scale": self.problem.input_scale,
            "terms": list(map(self._factory.write_term, self._found_terms)),
            "effects": [[indices[term], class_index] for term, class_index in fit.effects],
            "coefficients": fit.coefficients.tolist(),
        }

    def restore(self, state: State, snapshots: Mapping[str, object]) -> None:
        if (stored := state["class_weights"]) != self._class_weights:
            raise InputError(f"it has the class weights {stored}, but this search has {self._class_weights}")
        self._step_count = require_integer("step_count", state["step_count"], 0, UNLIMITED // 2)
        self._stage_count = require_integer("stage_count", state["stage_count"], 0, self._step_count)
        self.problem.input_scale = require_number("input_scale", state["input_scale"], above=0)
        self._found_terms = list(map(self._factory.read_term, state["terms"]))
        terms, classes = self.terms, self.problem.modelled_classes
        effects = [
            Effect(terms[index], require_integer("class", class_index, classes[0], classes[-1]))
            for index, class_index in state["effects"]
        ]
        coefficients = np.array([require_number("coefficient", value) for value in state["coefficients"]])
        self._fit = self.problem.create_fit(effects, coefficients)

    def finish(self, stop: Stop, seconds: float) -> tuple[Stop, float]:
        return stop, seconds

    def run_round(self, driver: Driver) -> Stop | None:
        parameters, step_limit = self._parameters, driver.budget.max_evaluations // self._chain_count
        if self._step_count >= step_limit or not self._factory.inputs:
            return Stop.EVALUATIONS
        random = np.random.default_rng([self._seed, self._stage_count])
        class_index, revised = self._choose_effects(random)
        steps = parameters.steps + parameters.step_growth * self._stage_count
        stage = self._create_stage(self.fit, class_index, revised, steps, int(random.integers(2**31)))
        # The stage counts on from the earlier ones, so that the driver's budget applies to it.
        stage.restore(stage.get_state() | {"step_count": self._step_count}, {})
        if products := [product for effect in revised for product, _ in effect.term.form if product]:
            with suppress(InputError):  # a constant of the normal form overflowed
                stage.offer_terms(products)
        stage.run_round(driver)
        step_count = stage.evaluations // self._chain_count
        if step_count < self._step_count + steps and (step_count >= step_limit or driver.get_stop()):
            self._last_whole_state = self.get_state()
        self._step_count, self._stage_count = step_count, self._stage_count + 1
        self._update_model(stage.portfolio, class_index, revised)
        return Stop.EVALUATIONS if step_count >= step_limit else None

    def _choose_effects(self, random: np.random.Generator) -> tuple[int, list[Effect]]:
        """Draw a class, more often one that is uncertain, and those of its effects that the stage revises."""
        parameters, problem, probabilities = self._parameters, self.problem, self.fit.probabilities
        classes = problem.modelled_classes
        weights = np.sqrt((probabilities * (1 - probabilities))[classes.start :] @ problem.totals) + 1e-9
        class_index = classes[random.choice(len(classes), p=weights / weights.sum())]
        effects = [effect for effect in self.fit.effects if effect.class_index == class_index]
        revises = random.random() < parameters.revision_probability
        count = random.integers(1, parameters.max_revised_terms + 1) if revises else 0
        return class_index, [effects[index] for index in random.permutation(len(effects))[:count]]

    def _create_stage(
        self, fit: LogisticFit, class_index: int, revised: Sequence[Effect], steps: int, seed: int
    ) -> FormulaSearch:
        """A search of one refinement round, for a Newton step plus the contribution of `revised`."""
        parameters, problem, probabilities = self._parameters, self.problem, fit.probabilities[class_index]
        variances = probabilities * (1 - probabilities)
        # The floor is lower for a rare class, all of whose rows have a low variance.
        frequency = problem.counts[class_index].sum() / problem.totals.sum()
        floor = parameters.min_variance * max(2 * np.sqrt(frequency * (1 - frequency)), 1e-3)
        weights = problem.totals * np.maximum(variances, floor)
        response = problem.compute_residuals(fit.probabilities)[class_index] / weights
        for effect in revised:
            response += fit.slopes[effect] * effect.term.values
        data = self.split.data._replace(Y=response[:, None], weights=weights / weights.max())
        split = replace(self.split, data=data)
        max_size = min(parameters.max_size, self.selector.max_size)
        space = SearchSpace(split, self._input_names, ["response"], self._functions, max_size)
        schedule = replace(
            DEFAULT_SCHEDULE,
            opening_steps=(),
            min_refinement_steps=steps,
            exploration_steps=steps,
            refinement=replace(DEFAULT_SCHEDULE.refinement, temperature=parameters.temperature),
        )
        likelihoods = create_likelihoods(SQUARED.name, split, split.training)
        return FormulaSearch(space, likelihoods, self._chain_count, seed, schedule)

    def _update_model(self, portfolio: ViewPortfolio, class_index: int, revised: Sequence[Effect]) -> None:
        """Try the stage's best formula in place of `revised`, and then each new term by itself."""
        parameters, view, fit = self._parameters, portfolio.primary, self.fit
        best_level = portfolio.find_best_level(view)
        levels = [level for level in view.front.get_levels()[1:] if level < best_level]
        spacing = max(1, len(levels) // parameters.harvested_formulas)
        known, terms = {term.form: term for term in self.terms}, list[Term]()
        for level in (*levels[::spacing][: parameters.harvested_formulas - 1], best_level):
            with suppress(InputError):  # a constant of the normal form overflowed
                extracted = self._factory.extract_terms(view.load_genome(level), portfolio)
                terms = [known.setdefault(term.form, term) for term in extracted]
        kept = [effect for effect in fit.effects if effect not in revised]
        effects = [*kept, *(Effect(term, class_index) for term in terms)]
        if not set(effects) <= set(fit.effects):
            fit = self.selector.try_effects(fit, effects)
        self._fit = fit = self.selector.improve_model(fit, list(known.values()), parameters.selection_steps)
        found, used = (
            [term for term in known.values() if term.genome],
            {effect.term for effect in fit.effects},
        )
        used.update([term for term in found if term not in used][-parameters.max_spare_terms :])
        self._found_terms = [term for term in found if term in used]

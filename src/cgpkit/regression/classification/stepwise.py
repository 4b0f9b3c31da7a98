"""Stepwise selection of a logistic model's effects, by its likelihood plus their description length.

Score tests propose additions and Wald tests propose removals. A refit confirms each move.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cgpkit.regression.classification.logistic import Effect, LogisticFit, LogisticProblem
from cgpkit.regression.classification.terms import Term
from cgpkit.regression.sample import FloatArray


@dataclass(frozen=True)
class StepwiseParameters:
    """Costs are in nats. They are below a full description length, since many small effects predict well.

    Attributes:
        effect_cost: For each coefficient. It is lower in proportion under a narrower prior.
        term_cost: For each distinct term that is not an input.
        complexity_weights: The fraction of its complexity that it also pays, at each of `sample_sizes`.
        max_effects: The limit on the coefficients of all classes together.
        max_candidates: The effects that get a full score test at each step.
        min_additions: A step adds up to this many effects, or one for each class if that is more.
    """

    effect_cost: float = 0.5
    term_cost: float = 1.0
    complexity_weights: tuple[float, float] = (0.6, 0.3)
    sample_sizes: tuple[float, float] = (300, 2000)
    max_effects: int = 250
    max_candidates: int = 150
    min_additions: int = 6


@dataclass(frozen=True)
class StepwiseSelector:
    """Improves models of `problem` whose formulas have at most `max_size` each."""

    problem: LogisticProblem
    max_size: int
    parameters: StepwiseParameters = StepwiseParameters()

    @cached_property
    def _complexity_weight(self) -> float:
        sizes, weights = self.parameters.sample_sizes, self.parameters.complexity_weights
        return float(np.interp(np.log(self.problem.totals.sum()), np.log(sizes), weights))

    def compute_score(self, fit: LogisticFit) -> float:
        terms = dict.fromkeys(effect.term for effect in fit.effects)
        effects_cost = sum(self._get_effect_cost(effect.term, is_shared=True) for effect in fit.effects)
        return fit.cost + effects_cost + sum(map(self._get_cost, terms))

    def improve_model(self, fit: LogisticFit, terms: Sequence[Term], max_steps: int) -> LogisticFit:
        """Add effects of `terms`, and remove others, for as long as the score falls."""
        count = max(self.parameters.min_additions, len(self.problem.modelled_classes))
        for _ in range(max_steps):
            additions, better = self.rank_additions(fit, terms, count, min_ratio=1.0), fit
            if additions:
                better = self.try_effects(fit, (*fit.effects, *additions))
            if better is fit and len(additions) > 1:
                better = self.try_effects(fit, (*fit.effects, additions[0]))
            if better is fit:
                break
            fit = better
        return fit

    def try_effects(self, fit: LogisticFit, effects: Sequence[Effect]) -> LogisticFit:
        """The pruned model of `effects` if it scores better than `fit`, and otherwise `fit`."""
        trial = self._prune_model(self.problem.fit_effects(tuple(dict.fromkeys(effects)), fit))
        is_new = set(trial.effects) != set(fit.effects)
        return trial if is_new and self.compute_score(trial) < self.compute_score(fit) else fit

    def remove_effects(self, fit: LogisticFit, removals: Sequence[Effect]) -> LogisticFit:
        return self.problem.fit_effects([effect for effect in fit.effects if effect not in removals], fit)

    def meets_limits(self, effects: Sequence[Effect]) -> bool:
        return not self._find_excess(effects).any()

    def rank_additions(
        self, fit: LogisticFit, terms: Sequence[Term], count: int, min_ratio: float = 0.0
    ) -> list[Effect]:
        """Up to `count` new effects, each the best after those before it, by gain over cost."""
        problem, probabilities = self.problem, fit.probabilities
        candidates = self._screen_effects(fit, terms)
        if not candidates:
            return []
        design = problem.create_design(candidates, has_intercepts=False)
        cross = problem.compute_hessian(design, problem.create_design(fit.effects), probabilities)
        projected, gradient = cross @ fit.covariance, problem.compute_gradient(design, probabilities)
        weights = (problem.totals * probabilities * (1 - probabilities))[design.classes]
        variances = np.einsum("ar,ar,ar->a", design.values, design.values, weights)
        variances = np.maximum(variances - np.einsum("ab,ab->a", projected, cross), 0)
        precisions = problem.compute_precisions(np.zeros(1), design.scales)
        used, additions, factors = {effect.term for effect in fit.effects}, list[Effect](), list[FloatArray]()
        for _ in range(count):  # a pivoted Cholesky factorization of the Schur complement
            costs = [self._get_effect_cost(effect.term, effect.term in used) for effect in candidates]
            ratios = gradient**2 / (2 * (variances + precisions)) / costs
            ratios[[candidates.index(effect) for effect in additions]] = 0
            if not ratios[best := int(ratios.argmax())] > min_ratio:
                break
            additions.append(candidates[best])
            used.add(candidates[best].term)
            pivot = problem.create_design([candidates[best]], has_intercepts=False)
            column = problem.compute_hessian(pivot, design, probabilities)[0] - projected @ cross[best]
            root = np.sqrt(variances[best] + precisions[best])
            factors.append(factor := (column - sum(other * other[best] for other in factors)) / root)
            gradient = gradient - factor * gradient[best] / root
            variances = np.maximum(variances - factor**2, 0)
        return additions

    def rank_removals(self, fit: LogisticFit, count: int, max_ratio: float = np.inf) -> list[Effect]:
        """Up to `count` effects, each the least useful after those before it. Limits are met first."""
        first = len(fit.coefficients) - len(fit.effects)
        slopes, covariance = fit.coefficients[first:], fit.covariance[first:, first:]
        effects, removals = list(fit.effects), list[Effect]()
        while effects and len(removals) < count:
            use_counts = Counter(effect.term for effect in effects)
            costs = [self._get_effect_cost(effect.term, use_counts[effect.term] > 1) for effect in effects]
            variances = np.maximum(covariance.diagonal(), 1e-300)
            ratios = slopes**2 / (2 * variances) / costs
            if (is_excess := self._find_excess(effects)).any():
                ratios[~is_excess] = np.inf
            elif ratios.min() > max_ratio:
                break
            removals.append(effects.pop(worst := int(ratios.argmin())))
            shift, kept = covariance[worst] / variances[worst], np.arange(len(slopes)) != worst
            slopes = (slopes - shift * slopes[worst])[kept]
            covariance = (covariance - np.outer(shift, covariance[worst]))[np.ix_(kept, kept)]
        return removals

    def _prune_model(self, fit: LogisticFit) -> LogisticFit:
        while removals := self.rank_removals(fit, len(fit.effects), max_ratio=1.0):
            # A Wald test underrates an effect that separates the classes, so fewer removals are tried too.
            max_score = self.compute_score(fit) if self.meets_limits(fit.effects) else np.inf
            for count in dict.fromkeys((len(removals), 1)):
                if self.compute_score(trial := self.remove_effects(fit, removals[:count])) < max_score:
                    fit = trial
                    break
            else:
                break
        return fit

    def _screen_effects(self, fit: LogisticFit, terms: Sequence[Term]) -> list[Effect]:
        """The new effects with the highest score statistics, regardless of the model's other effects."""
        problem, present, probabilities = self.problem, set(fit.effects), fit.probabilities
        terms = [term for term in terms if term.size < self.max_size]
        if not terms:
            return []
        values, classes = np.array([term.values for term in terms]), problem.modelled_classes
        weights = (problem.totals * probabilities * (1 - probabilities))[classes.start :]
        variances = values**2 @ weights.T - (values @ weights.T) ** 2 / (weights.sum(axis=1) + 1e-300)
        gradients = values @ problem.compute_residuals(probabilities)[classes.start :].T
        order = np.argsort(-(gradients**2) / (np.abs(variances) + 1), axis=None, kind="stable")
        pairs = (
            divmod(index, len(classes)) for index in order[: self.parameters.max_candidates + len(present)]
        )
        effects = [Effect(terms[term_index], classes[index]) for term_index, index in pairs]
        return [effect for effect in effects if effect not in present][: self.parameters.max_candidates]

    def _find_excess(self, effects: Sequence[Effect]) -> np.typing.NDArray[np.bool_]:
        """Whether removing each effect would help to meet a limit."""
        classes = np.array([effect.class_index for effect in effects], np.intp)
        sizes = 1 + np.bincount(classes, [effect.term.size for effect in effects])
        return (sizes[classes] > self.max_size) | (len(effects) > self.parameters.max_effects)

    def _get_cost(self, term: Term) -> float:
        parameters = self.parameters
        return parameters.term_cost + self._complexity_weight * term.complexity if term.genome else 0.0

    def _get_effect_cost(self, term: Term, is_shared: bool) -> float:
        fraction = self.problem.get_scale(term) / self.problem.parameters.prior_scale
        return fraction * self.parameters.effect_cost + (0.0 if is_shared else self._get_cost(term))

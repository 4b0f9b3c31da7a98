"""One chain of simulated annealing, and the Pareto front that it collects.

See S. Kirkpatrick, C. D. Gelatt and M. P. Vecchi, "Optimization by Simulated Annealing", Science, 1983.
"""

import math

import numpy as np

from cgpkit.jit.bits import count_ones
from cgpkit.jit.struct import Floats, Ints, Struct, kernel, shared_kernel
from cgpkit.regression.search.constant_optimizer import ConstantOptimizer
from cgpkit.regression.search.evaluation import ColumnData
from cgpkit.regression.search.least_squares import BOUNDED, SquaredLoss
from cgpkit.regression.search.mutation import FormulaMutator
from cgpkit.regression.search.program import (
    COEFFICIENT_SIZE,
    FIRST_INPUT,
    GENE_COUNT,
    MAX_NODES,
    PackedProgram,
    TermProgram,
)
from cgpkit.regression.search.schedule import LOG_POWER, FormulaAnnealingParameters
from cgpkit.runtime.budget import UNLIMITED
from cgpkit.runtime.slices import Chain

_MAX_ITERATIONS = 8
_LEVELS_PER_SIZE = 4
_MIN_SHORTENING_STEPS = 1000
_SHORTENING_PENALTY = 0.012


class ProgramParetoFront(Struct):
    """`errors[level]` is the lowest NMSE at that complexity, in whole nats, or below.

    Each level where it drops has a program.
    """

    errors: Floats
    genes: Ints
    constants: Floats

    def __init__(self, max_size: int) -> None:
        level_count = _LEVELS_PER_SIZE * max_size
        self.errors = np.full(level_count, np.inf)
        self.genes = np.empty(level_count * GENE_COUNT, np.int32)
        self.constants = np.empty(level_count * FIRST_INPUT)

    @kernel
    def get_level(self, program: TermProgram) -> int:
        return max(1, min(int(program.complexity), len(self.errors) - 1))

    def get_levels(self) -> list[int]:
        return (np.flatnonzero(self.errors[1:] < self.errors[:-1]) + 1).tolist()

    def get_program(self, level: int) -> PackedProgram:
        genes, constants = self.genes.reshape(-1, GENE_COUNT), self.constants.reshape(-1, FIRST_INPUT)
        return genes[level].copy(), constants[level].copy()

    def find_best(self, complexity_penalty: float, nmse_floor: float) -> tuple[float, int]:
        """The lowest penalized log(NMSE), and its level."""
        costs = np.log(self.errors + nmse_floor) + complexity_penalty * np.arange(len(self.errors))
        return float(costs.min()), int(costs.argmin())

    def insert_if_better(self, program: TermProgram, nmse: float) -> bool:
        if not nmse < self.errors[level := self.get_level(program)]:
            return False
        genes, constants = self.genes.reshape(-1, GENE_COUNT), self.constants.reshape(-1, FIRST_INPUT)
        genes[level], constants[level] = program.pack()
        np.minimum(self.errors[level:], nmse, out=self.errors[level:])
        return True

    @kernel
    def insert_program(self, program: TermProgram, nmse: float) -> None:
        """The caller has checked that no program on the front dominates it."""
        first = self.get_level(program)
        program.copy_to(self.genes[first * GENE_COUNT :], self.constants[first * FIRST_INPUT :])
        for level in range(first, len(self.errors)):
            self.errors[level] = min(self.errors[level], nmse)


class AnnealerSettings(Struct):
    """A chain's copy of `FormulaAnnealingParameters`, which it changes as it runs.

    Attributes:
        nmse_floor: The NMSE that is due to rounding error.
        max_pole_nmse: For each class of `SquaredLoss.classify_poles`, the NMSE up to which it is accepted.
        max_bare_size: The limit on the size without the intercept and the terms' coefficients.
    """

    temperature: float
    cooling: float
    power: float
    nmse_floor: float
    size_penalty: float
    constant_penalty: float
    complexity_penalty: float
    max_pole_nmse: Floats
    max_size: int
    max_bare_size: int
    optimization_ratio: float
    optimization_interval: int
    retry_probability: float
    max_retry_ratio: float
    tolerance: float
    screening_margin: float


class FormulaAnnealer(Chain):
    """Each step tries one mutation. It counts as one evaluation, with any constant optimization.

    Attributes:
        optimizer: Holds the current program and its loss.
        scratch: Optimizes a copy of a candidate, so that the parent's values survive.
        screening_loss: The loss on a subsample, which is enough to reject most candidates.
        screening_nmse: The parent's on that subsample. While it is infinite, nothing is screened.
        energy: The parent's transformed NMSE. `penalty` is the parent's too.
        final_step: After an exact fit, the chain shortens the formula until this step, and finishes.
        optimized_nmse: The highest NMSE since constants were last optimized.
    """

    optimizer: ConstantOptimizer
    scratch: ConstantOptimizer
    screening_loss: SquaredLoss
    mutator: FormulaMutator
    front: ProgramParetoFront
    settings: AnnealerSettings
    max_parameters: int
    exact_nmse: float
    screening_nmse: float
    energy: float
    penalty: float
    first_step: int
    final_step: int
    next_optimization_step: int
    optimized_nmse: float

    def start_round(
        self, start: PackedProgram, data: ColumnData, parameters: FormulaAnnealingParameters, refines: bool
    ) -> None:
        for name, value in vars(parameters).items():
            setattr(self.mutator if hasattr(self.mutator, name) else self.settings, name, value)
        self.first_step = self.next_optimization_step = self.evaluations
        self.finished, self.final_step = False, UNLIMITED
        self.screening_nmse, self.optimized_nmse = math.inf, 0.0
        for loss in (self.optimizer.loss, self.scratch.loss):
            loss.nodes.data, loss.checks_intervals = data, False
        self.optimizer.load_program(start)
        is_bounded = refines and self.optimizer.pole_class == BOUNDED
        self.optimizer.loss.checks_intervals = self.scratch.loss.checks_intervals = is_bounded
        self._update_energy()
        self.front.errors[:] = np.inf
        self.front.insert_if_better(self.optimizer.program, self.optimizer.nmse)

    @kernel
    def step(self) -> None:
        program = self.optimizer.program
        self.evaluations += 1
        self.finished = self.evaluations >= self.final_step
        self.settings.temperature *= self.settings.cooling
        term_count = program.term_count
        self.mutator.mutate()
        program.trace_active()
        is_changed = program.changed_terms != 0 or program.term_count != term_count
        if is_changed and self._is_within_limits() and self._try_accept():
            self._update_front(max(self.optimizer.nmse, self.exact_nmse))
            self._update_energy()
            if self.settings.screening_margin > 0.0 and self.screening_nmse == math.inf:
                program.mark_all_changed()
                self.screening_nmse = self.screening_loss.evaluate(program, 0.0)
                program.rollback()
        else:
            program.rollback()

    @kernel
    def _update_energy(self) -> None:
        optimizer, settings = self.optimizer, self.settings
        self.energy = ((optimizer.nmse + settings.nmse_floor) ** settings.power - 1.0) / settings.power
        self.penalty = self._compute_penalty()
        self.optimized_nmse = max(self.optimized_nmse, optimizer.nmse)

    @kernel
    def _compute_penalty(self) -> float:
        program, settings = self.optimizer.program, self.settings
        penalty = settings.size_penalty * program.size + settings.complexity_penalty * program.complexity
        return penalty + settings.constant_penalty * count_ones(program.constant_mask)

    @kernel
    def _is_within_limits(self) -> bool:
        program = self.optimizer.program
        is_small = program.size <= self.settings.max_size and program.node_count <= MAX_NODES
        is_small &= (
            program.size - COEFFICIENT_SIZE * (program.term_count + program.has_intercept)
            <= self.settings.max_bare_size
        )
        return is_small and program.term_count + count_ones(program.constant_mask) <= self.max_parameters

    @kernel
    def _draw_acceptance_bound(self) -> float:
        """The highest NMSE that the Metropolis rule accepts. The first exact fit is always accepted."""
        settings = self.settings
        energy = self.energy + self.mutator.random.draw_threshold(settings.temperature)
        energy -= self._compute_penalty() - self.penalty
        bound = max(1.0 + settings.power * energy, 0.0) ** (1.0 / settings.power) - settings.nmse_floor
        return max(bound, self.exact_nmse) if self.optimizer.nmse > self.exact_nmse else bound

    @kernel
    def _try_accept(self) -> bool:
        optimizer, program, settings = self.optimizer, self.optimizer.program, self.settings
        if not optimizer.update_complexity():
            return False
        bound = self._draw_acceptance_bound()
        if not bound > 0.0:
            return False
        program.allocate_columns()
        screening_nmse = math.inf
        if self.screening_nmse < math.inf:
            screening_nmse = self.screening_loss.evaluate(program, 0.0)
            if not screening_nmse * optimizer.nmse <= settings.screening_margin * self.screening_nmse * bound:
                return False
        nmse = optimizer.loss.evaluate(program, bound)
        if nmse > bound:
            can_retry = program.constant_mask != 0 and nmse < settings.max_retry_ratio * optimizer.nmse
            retries = can_retry and self.mutator.random.uniform() < settings.retry_probability
            return retries and self._optimize_constants(bound)
        optimizer.nmse, self.screening_nmse = nmse, screening_nmse
        program.commit()
        has_improved = nmse < settings.optimization_ratio * self.optimized_nmse
        if (has_improved or self.evaluations >= self.next_optimization_step) and program.constant_mask:
            self._optimize_constants(math.inf)
        return True

    @shared_kernel
    def _optimize_constants(self, bound: float) -> bool:
        """Optimize a copy of the candidate, and commit that if its NMSE falls below `bound`."""
        scratch, program = self.scratch, self.optimizer.program
        program.copy_to(scratch.program.parent_genes, scratch.program.parent_constants)
        scratch.program.rollback()
        scratch.evaluate_all()
        scratch.optimize(_MAX_ITERATIONS, self.settings.tolerance, bound)
        if not scratch.nmse < bound:
            return False
        program.copy_from(scratch.program.parent_genes, scratch.program.parent_constants)
        self.optimizer.evaluate_all()
        self.screening_nmse, self.optimized_nmse = math.inf, scratch.nmse
        self.next_optimization_step = self.evaluations + self.settings.optimization_interval
        return True

    @kernel
    def _update_front(self, nmse: float) -> None:
        program, loss, settings = self.optimizer.program, self.optimizer.loss, self.settings
        if not nmse < self.front.errors[self.front.get_level(program)]:
            return
        # An exact fit may have a pole within the inputs' ranges: the data then show that it is real.
        if nmse <= self.exact_nmse:
            settings.size_penalty, settings.complexity_penalty = _SHORTENING_PENALTY, _SHORTENING_PENALTY / 4
            settings.temperature, settings.cooling = 1.5 * _SHORTENING_PENALTY, 1.0
            settings.power, settings.nmse_floor = LOG_POWER, self.exact_nmse
            round_steps = self.evaluations - self.first_step
            self.final_step = self.evaluations + _MIN_SHORTENING_STEPS + round_steps // 2
        elif not (loss.checks_intervals or nmse <= settings.max_pole_nmse[loss.classify_poles(program)]):
            return
        self.front.insert_program(program, nmse)

"""What the annealer minimizes: weighted squared error over the targets' variance (NMSE, or 1 - R2)."""

import math

import numpy as np

from cgpkit.jit.simd import load, store
from cgpkit.jit.struct import Floats, Struct, kernel, shared_kernel
from cgpkit.regression.search.constraints import ConstraintChecker
from cgpkit.regression.search.evaluation import (
    EXP,
    ColumnData,
    NodeIntervals,
    NodeValues,
    compute_log_magnitudes,
)
from cgpkit.regression.search.linear_algebra import (
    MAX_UNKNOWNS,
    VECTOR_WIDTH,
    CholeskySolver,
    add_multiple,
    allocate_aligned,
    dot,
    fill_zeros,
)
from cgpkit.regression.search.program import (
    ALL_NODES,
    CONSTANT,
    FIRST_TERM,
    MAX_TERMS,
    TERM_COLUMNS,
    TermProgram,
)

_MIN_INDEPENDENCE = 1e-9
_MIN_RELATIVE_VARIANCE = 1e-20  # below this fraction of its squared mean, a term's variance is rounding error
_MAX_TERM_VARIANCE = 1e7  # larger terms that cancel would let the search exploit rounding error
_MAX_EXPONENT = 16.0  # a factor near 1 with a huge exponent imitates an exponential, and loses digits
_DIRECT_SUM_NMSE = 1e-7  # below this, total minus explained squares has too few digits

BOUNDED, POLE_FREE, POLE_IN_CORNER, POLE_BETWEEN_ROWS = range(4)
"""How a program behaves within the inputs' ranges, from best to worst. A domain error counts as a pole."""


class SquaredLoss(Struct):
    """Linear least squares on a program's terms. Only the changed terms' rows of `gram` are recomputed.

    Attributes:
        checks_intervals: Reject a program that `intervals` does not show to be BOUNDED.
        basis: The terms' columns, centred and weighted as the targets are.
        gram: The inner product of each pair of those columns.
        moments: The inner product of each of them with each target.
        coefficients: MAX_TERMS for each target, in units of its standard deviation.
    """

    nodes: NodeValues
    intervals: NodeIntervals
    row_intervals: NodeIntervals
    checker: ConstraintChecker
    solver: CholeskySolver
    checks_intervals: bool
    basis: Floats
    means: Floats
    gram: Floats
    moments: Floats
    coefficients: Floats
    residuals: Floats

    def __init__(
        self,
        data: ColumnData,
        intervals: NodeIntervals,
        row_intervals: NodeIntervals,
        checker: ConstraintChecker,
    ) -> None:
        self.nodes, self.solver = NodeValues(data), CholeskySolver()
        self.intervals, self.row_intervals, self.checker = intervals, row_intervals, checker
        self.basis = allocate_aligned(TERM_COLUMNS * data.length)
        self.residuals = allocate_aligned(data.length)
        self.means, self.gram = np.zeros(TERM_COLUMNS), np.zeros(TERM_COLUMNS**2)
        self.moments = np.zeros(data.target_count * TERM_COLUMNS)
        self.coefficients = np.zeros(data.target_count * MAX_TERMS)

    @kernel
    def get_column(self, matrix: Floats, index: int) -> Floats:
        length = self.nodes.data.length
        return matrix[index * length : (index + 1) * length]

    @kernel
    def get_basis(self, index: int) -> Floats:
        return self.get_column(self.basis, index)

    @kernel
    def _get_target(self, program: TermProgram, target: int) -> Floats:
        data = self.nodes.data
        return self.get_column(data.targets, target + data.target_count * program.has_intercept)

    @kernel
    def is_exponential_factor(self, program: TermProgram, term: int) -> bool:
        """Its logarithm is its operand, at any scale."""
        source = program.connections[FIRST_TERM + term]
        return self.nodes.data.is_product and source < CONSTANT and program.codes[source] == EXP

    @shared_kernel
    def evaluate(self, program: TermProgram, bound: float) -> float:
        """The NMSE of `program`, or infinity if it is invalid. Within `bound`, `coefficients` is set too.

        Call `trace_active` and `allocate_columns` first.
        """
        if self.checks_intervals and not self.intervals.propagate(program, program.changed, self.nodes):
            return math.inf
        self.nodes.update_changed(program)
        stale = program.changed_terms
        for term in range(program.term_count):
            if stale >> term & 1:
                stale ^= 1 << term
                self.update_basis(program, term)
                if not self._update_gram(program, term, stale):
                    return math.inf
        nmse = self.solve(program, bound)
        if nmse > bound or nmse == math.inf:
            return nmse
        for term in range(program.term_count if self.nodes.data.is_product else 0):
            is_huge = abs(self.coefficients[term]) * self.nodes.data.stds[0] > _MAX_EXPONENT
            if is_huge and not self.is_exponential_factor(program, term):
                return math.inf
        has_directions = len(self.checker.directions) > 0
        if has_directions and not self.checker.is_monotonic(program, self.coefficients, self.nodes.data):
            return math.inf
        is_unbounded = self.checks_intervals and self._classify_terms(program) != BOUNDED
        return math.inf if is_unbounded or self.nodes.has_cancellation(program) else nmse

    @shared_kernel
    def classify_poles(self, program: TermProgram) -> int:
        """BOUNDED or a worse class, for the program that was last evaluated and solved."""
        if self.intervals.propagate(program, ALL_NODES, self.nodes):
            return self._classify_terms(program)
        is_in_corner = self.row_intervals.propagate(program, ALL_NODES, self.nodes)
        return POLE_IN_CORNER if is_in_corner else POLE_BETWEEN_ROWS

    @shared_kernel
    def _classify_terms(self, program: TermProgram) -> int:
        """A term that fits one row, or that explodes just outside the rows, has a huge range."""
        data = self.nodes.data
        for term in range(program.term_count):
            source = program.connections[FIRST_TERM + term]
            is_exponential = self.is_exponential_factor(program, term)
            source = program.connections[2 * source] if is_exponential else source
            low, high = self.intervals.get_interval(program, source)
            span = high - low
            if data.is_product and not is_exponential:
                span = abs(math.log(high / low)) if low > 0.0 or high < 0.0 else math.inf
            for target in range(data.target_count):
                if not span * abs(self.coefficients[target * MAX_TERMS + term]) <= data.max_term_range:
                    return POLE_FREE
        return BOUNDED

    @shared_kernel
    def update_basis(self, program: TermProgram, term: int) -> None:
        index, source = program.term_columns[term], program.connections[FIRST_TERM + term]
        values = self.nodes.get_values(program, source)
        centred, root_weights = self.get_basis(index), self.nodes.data.root_weights
        if self.is_exponential_factor(program, term):
            values = self.nodes.get_values(program, program.connections[2 * source])
        elif self.nodes.data.is_product:
            compute_log_magnitudes(values, centred)
            values = centred
        mean = self.means[index] = dot(values, self.nodes.data.weights) if program.has_intercept else 0.0
        for row in range(0, len(centred), VECTOR_WIDTH):
            store(
                centred, row, (load(values, row, VECTOR_WIDTH) - mean) * load(root_weights, row, VECTOR_WIDTH)
            )

    @kernel
    def _update_gram(self, program: TermProgram, term: int, stale: int) -> bool:
        """False if the term is constant or not finite. The terms in the mask `stale` are skipped."""
        index, data = program.term_columns[term], self.nodes.data
        centred = self.get_basis(index)
        variance = self.gram[index * TERM_COLUMNS + index] = dot(centred, centred)
        if not max(_MIN_RELATIVE_VARIANCE * self.means[index] ** 2, 1e-290) < variance < math.inf:
            return False
        for other_term in range(program.term_count):
            if other_term != term and not stale >> other_term & 1:
                other = program.term_columns[other_term]
                product = dot(centred, self.get_basis(other))
                self.gram[index * TERM_COLUMNS + other] = self.gram[other * TERM_COLUMNS + index] = product
        for target in range(data.target_count):
            self.moments[target * TERM_COLUMNS + index] = dot(centred, self._get_target(program, target))
        return True

    @shared_kernel
    def solve(self, program: TermProgram, bound: float) -> float:
        """Solve the normal equations, and return as `evaluate` does."""
        columns, data = program.term_columns, self.nodes.data
        for term in range(program.term_count):
            for other in range(term + 1):
                product = self.gram[columns[term] * TERM_COLUMNS + columns[other]]
                self.solver.matrix[term * MAX_UNKNOWNS + other] = product
        if not self.solver.factorize(program.term_count, _MIN_INDEPENDENCE):
            return math.inf
        squares: float = data.total_squares[int(program.has_intercept)]
        for target in range(data.target_count):
            squares -= self._compute_explained_squares(program, target)
        if squares > max(bound * data.target_count, _DIRECT_SUM_NMSE):
            return squares / data.target_count
        if not self._solve_coefficients(program) <= _MAX_TERM_VARIANCE:
            return math.inf
        if squares <= _DIRECT_SUM_NMSE:
            squares = 0.0
            for target in range(data.target_count):
                residuals = self.compute_residuals(program, target)
                squares += dot(residuals, residuals)
        return squares / data.target_count

    @shared_kernel
    def _compute_explained_squares(self, program: TermProgram, target: int) -> float:
        for term in range(program.term_count):
            self.solver.vector[term] = self.moments[target * TERM_COLUMNS + program.term_columns[term]]
        return self.solver.substitute_forward()

    @shared_kernel
    def _solve_coefficients(self, program: TermProgram) -> float:
        """Return the sum of the variances of the terms times their coefficients."""
        variances = 0.0
        for target in range(self.nodes.data.target_count):
            self._compute_explained_squares(program, target)
            self.solver.substitute_backward()
            for term in range(program.term_count):
                value = self.coefficients[target * MAX_TERMS + term] = self.solver.vector[term]
                variances += value * value * self.gram[program.term_columns[term] * (TERM_COLUMNS + 1)]
        return variances

    @shared_kernel
    def compute_residuals(self, program: TermProgram, target: int) -> Floats:
        residuals = self.residuals[: self.nodes.data.length]
        fill_zeros(residuals)
        add_multiple(residuals, 1.0, self._get_target(program, target))
        self.subtract_terms(program, self.coefficients[target * MAX_TERMS :], residuals)
        return residuals

    @shared_kernel
    def subtract_terms(self, program: TermProgram, coefficients: Floats, column: Floats) -> None:
        for term in range(program.term_count):
            add_multiple(column, -coefficients[term], self.get_basis(program.term_columns[term]))

    @kernel
    def compute_intercept(self, program: TermProgram, target: int) -> float:
        """In the units of `coefficients`."""
        data = self.nodes.data
        intercept = data.means[target] / data.stds[target] if program.has_intercept else 0.0
        for term in range(program.term_count):
            intercept -= self.coefficients[target * MAX_TERMS + term] * self.means[program.term_columns[term]]
        return intercept

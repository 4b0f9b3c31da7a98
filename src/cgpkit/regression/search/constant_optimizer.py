"""Optimizing the constants inside a program's terms."""

import math

import numpy as np

from cgpkit.jit.bits import clear_lowest_bit, count_ones, find_lowest_bit
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Floats, Struct, kernel, shared_kernel
from cgpkit.regression.search.constraints import VIOLATION
from cgpkit.regression.search.least_squares import SquaredLoss
from cgpkit.regression.search.linear_algebra import (
    MAX_UNKNOWNS,
    CholeskySolver,
    add_multiple,
    allocate_aligned,
    dot,
    fill_zeros,
)
from cgpkit.regression.search.prior import FormulaPrior
from cgpkit.regression.search.program import (
    MAX_TERMS,
    PackedProgram,
    TermProgram,
)

_DIFFERENCE_STEP = 1e-7
_MIN_JACOBIAN_INDEPENDENCE = 1e-10
_MAX_DAMPING_TRIALS = 3
_TARGET_MARGIN = 0.1


class ConstantOptimizer(Struct):
    """Levenberg-Marquardt on a program's constants, with its linear coefficients projected out.

    The Jacobian is a finite difference, so a node function needs no derivative.

    References:
        D. W. Marquardt, "An Algorithm for Least-Squares Estimation of Nonlinear Parameters", Journal of
        the Society for Industrial and Applied Mathematics, 1963.
        L. Kaufman, "A Variable Projection Method for Solving Separable Nonlinear Least Squares
        Problems", BIT, 1975.

    Attributes:
        hessian: The Gauss-Newton approximation, from `jacobian`.
        nmse: Of the committed program.
        pole_class: Set by `load_program`, from `SquaredLoss.classify_poles`.
    """

    program: TermProgram
    loss: SquaredLoss
    solver: CholeskySolver
    jacobian: Floats
    hessian: Floats
    gradient: Floats
    nmse: float
    prior: FormulaPrior
    pole_class: int

    def __init__(self, loss: SquaredLoss, prior: FormulaPrior) -> None:
        self.program, self.loss, self.prior, self.solver = TermProgram(), loss, prior, CholeskySolver()
        self.jacobian = allocate_aligned(MAX_UNKNOWNS * loss.nodes.data.length)
        self.hessian, self.gradient = np.zeros(MAX_UNKNOWNS**2), np.zeros(MAX_UNKNOWNS)

    def load_program(self, packed: PackedProgram, max_iterations: int = 0) -> None:
        """Evaluate `packed`, and optimize its constants if it is valid."""
        self.program.unpack(packed)
        _evaluate_and_optimize(self, max_iterations)

    def has_finite_coefficients(self) -> bool:
        """Whether the loaded program's coefficients are representable in the targets' own units."""
        with np.errstate(over="ignore"):
            scaled = self.loss.coefficients.reshape(-1, MAX_TERMS) * self.loss.nodes.data.stds[:, None]
        return bool(np.isfinite(scaled[:, : self.program.term_count]).all())

    @shared_kernel
    def update_complexity(self) -> bool:
        """False if the program breaks a constraint on its structure."""
        self.program.update_complexity(self.prior)
        cost = self.loss.checker.compute_cost(self.program, self.loss.nodes.data.is_product)
        self.program.complexity += cost
        return cost < VIOLATION

    @shared_kernel
    def evaluate_all(self) -> None:
        """Evaluate every node of a program that was replaced as a whole, and commit it."""
        program = self.program
        program.mark_all_changed()
        program.trace_active()
        program.allocate_columns()
        self.nmse = self.loss.evaluate(program, math.inf)
        program.commit()

    @shared_kernel
    def optimize(self, max_iterations: int, tolerance: float, target_nmse: float) -> None:
        """Improve the committed program until a step lowers `nmse` by less than the fraction `tolerance`.

        It returns at once if the linearized model predicts no NMSE near `target_nmse`.
        """
        constant_mask, damping = self.program.constant_mask, 1e-5
        is_valid = 0 < count_ones(constant_mask) <= MAX_UNKNOWNS and self.nmse < math.inf
        for _ in range(max_iterations if is_valid else 0):
            before = self.nmse
            self._linearize(constant_mask)
            for _ in range(_MAX_DAMPING_TRIALS):
                predicted = before - self._solve_step(count_ones(constant_mask), damping)
                relaxed_target = (1.0 - _TARGET_MARGIN) * target_nmse + _TARGET_MARGIN * before
                if not predicted < min(relaxed_target, before * (1.0 - tolerance)):
                    return
                if self._try_step(constant_mask):
                    damping *= 0.03
                    break
                damping = 100.0 * max(damping, 1e-3)
            if not self.nmse < before * (1.0 - tolerance):
                return

    @kernel
    def _linearize(self, constant_mask: int) -> None:
        program, loss = self.program, self.loss
        loss.solve(program, math.inf)
        fill_zeros(self.hessian[: count_ones(constant_mask) * MAX_UNKNOWNS])
        fill_zeros(self.gradient)
        for target in range(loss.nodes.data.target_count):
            residuals, pending = loss.compute_residuals(program, target), constant_mask
            for index in range(count_ones(constant_mask)):
                derivative = loss.get_column(self.jacobian, index)
                self._compute_derivative(find_lowest_bit(pending), target, derivative)
                self._project_out_terms(derivative)
                pending = clear_lowest_bit(pending)
                self.gradient[index] += dot(derivative, residuals)
                for other in range(index + 1):
                    product = dot(derivative, loss.get_column(self.jacobian, other))
                    self.hessian[index * MAX_UNKNOWNS + other] += product

    @kernel
    def _compute_derivative(self, node: int, target: int, derivative: Floats) -> None:
        program, loss = self.program, self.loss
        step = _DIFFERENCE_STEP * abs(program.constants[node]) + 1e-300
        program.constants[node] += step
        program.changed = 1 << node
        program.trace_active()
        program.allocate_columns()
        loss.nodes.update_changed(program)
        fill_zeros(derivative)
        for term in range(program.term_count):
            if program.changed_terms >> term & 1:
                loss.update_basis(program, term)
                factor = loss.coefficients[target * MAX_TERMS + term] / step
                add_multiple(derivative, factor, loss.get_basis(program.term_columns[term]))
                add_multiple(derivative, -factor, loss.get_basis(program.free_term_columns[term]))
        program.rollback()

    @kernel
    def _project_out_terms(self, derivative: Floats) -> None:
        """Remove the component in the terms' span. If nothing else remains, the constant is held fixed."""
        program, loss = self.program, self.loss
        squares = dot(derivative, derivative)
        for term in range(program.term_count):
            loss.solver.vector[term] = dot(derivative, loss.get_basis(program.term_columns[term]))
        if loss.solver.substitute_forward() < (1.0 - _MIN_JACOBIAN_INDEPENDENCE) * squares < math.inf:
            loss.solver.substitute_backward()
            loss.subtract_terms(program, loss.solver.vector, derivative)
        else:
            fill_zeros(derivative)

    @kernel
    def _solve_step(self, unknown_count: int, damping: float) -> float:
        """Leave the step in `solver.vector`, and return the predicted decrease of the NMSE."""
        solver = self.solver
        for index in range(unknown_count):
            for other in range(index):
                solver.matrix[index * MAX_UNKNOWNS + other] = self.hessian[index * MAX_UNKNOWNS + other]
            diagonal = self.hessian[index * MAX_UNKNOWNS + index]
            damped = diagonal * (1.0 + damping) if diagonal > 0.0 else 1.0
            solver.matrix[index * MAX_UNKNOWNS + index] = damped
            solver.vector[index] = self.gradient[index]
        if not solver.factorize(unknown_count, 0.0):
            return 0.0
        decrease = solver.substitute_forward()
        solver.substitute_backward()
        return decrease / self.loss.nodes.data.target_count

    @kernel
    def _try_step(self, constant_mask: int) -> bool:
        program = self.program
        program.changed = pending = constant_mask
        for index in range(count_ones(constant_mask)):
            program.constants[find_lowest_bit(pending)] += self.solver.vector[index]
            pending = clear_lowest_bit(pending)
        program.trace_active()
        program.allocate_columns()
        nmse = self.loss.evaluate(program, self.nmse)
        if nmse < self.nmse:
            self.nmse = nmse
            program.commit()
            return True
        program.rollback()
        return False


@entry
def _evaluate_and_optimize(optimizer: ConstantOptimizer, max_iterations: int) -> None:
    optimizer.evaluate_all()
    optimizer.optimize(max_iterations, 1e-5, math.inf)
    if max_iterations > 0 and optimizer.nmse < math.inf:
        optimizer.evaluate_all()  # as when the program is loaded again
    if not optimizer.update_complexity():
        optimizer.nmse = math.inf
    optimizer.pole_class = optimizer.loss.classify_poles(optimizer.program)

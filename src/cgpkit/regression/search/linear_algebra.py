"""Column operations and small symmetric systems for kernels, and linear least squares in NumPy.

In NumPy, sums over rows use `einsum`: the results of BLAS can depend on its number of threads.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cgpkit.jit.simd import broadcast, load, multiply_add, store, sum_lanes
from cgpkit.jit.struct import Floats, Struct, shared_kernel

VECTOR_WIDTH = 16
"""A column's length is a multiple of this: enough lanes to keep the multipliers busy."""
MAX_UNKNOWNS = 32
_DIFFERENCE_STEP, _MAX_STEP, _MIN_DECREASE = 1e-6, 10.0, 1e-4  # of `minimize_squares`
_RIDGE = 1e-13


def allocate_aligned(size: int) -> Floats:
    """An uninitialized array that starts on a cache line. It costs no memory until it is written."""
    raw = np.empty(size + 8)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size]


@shared_kernel
def dot(left: Floats, right: Floats) -> float:
    sums = broadcast(0.0, VECTOR_WIDTH)
    for row in range(0, len(left), VECTOR_WIDTH):
        sums = multiply_add(load(left, row, VECTOR_WIDTH), load(right, row, VECTOR_WIDTH), sums)
    return sum_lanes(sums)  # type: ignore[no-any-return]


@shared_kernel
def add_multiple(total: Floats, factor: float, other: Floats) -> None:
    for row in range(0, len(total), VECTOR_WIDTH):
        sums = multiply_add(load(other, row, VECTOR_WIDTH), factor, load(total, row, VECTOR_WIDTH))
        store(total, row, sums)


@shared_kernel
def fill_zeros(column: Floats) -> None:
    for row in range(0, len(column), VECTOR_WIDTH):
        store(column, row, broadcast(0.0, VECTOR_WIDTH))


class CholeskySolver(Struct):
    """Solves in place in `vector`. `matrix` holds the lower triangle, with a row stride of MAX_UNKNOWNS."""

    matrix: Floats
    vector: Floats
    inverse_pivots: Floats
    unknown_count: int

    def __init__(self) -> None:
        self.matrix = np.zeros(MAX_UNKNOWNS**2)
        self.vector, self.inverse_pivots = np.zeros(MAX_UNKNOWNS), np.zeros(MAX_UNKNOWNS)

    @shared_kernel
    def factorize(self, unknown_count: int, min_independence: float) -> bool:
        """False if a pivot is at most `min_independence` times its diagonal item: a collinear column."""
        matrix = self.matrix
        self.unknown_count = unknown_count
        for row in range(unknown_count):
            diagonal = pivot = matrix[row * MAX_UNKNOWNS + row]
            for column in range(row):
                value = matrix[row * MAX_UNKNOWNS + column]
                inner = 0
                while inner < column:
                    value -= matrix[row * MAX_UNKNOWNS + inner] * matrix[column * MAX_UNKNOWNS + inner]
                    inner += 1
                value *= self.inverse_pivots[column]
                matrix[row * MAX_UNKNOWNS + column] = value
                pivot -= value * value
            if not pivot > min_independence * diagonal:
                return False
            self.inverse_pivots[row] = 1.0 / math.sqrt(pivot)
        return True

    @shared_kernel
    def substitute_forward(self) -> float:
        """For normal equations, the return value is the explained sum of squares."""
        explained = 0.0
        for row in range(self.unknown_count):
            value = self.vector[row]
            for column in range(row):
                value -= self.matrix[row * MAX_UNKNOWNS + column] * self.vector[column]
            value *= self.inverse_pivots[row]
            self.vector[row] = value
            explained += value * value
        return explained

    @shared_kernel
    def substitute_backward(self) -> None:
        for row in range(self.unknown_count - 1, -1, -1):
            value = self.vector[row]
            for later in range(row + 1, self.unknown_count):
                value -= self.matrix[later * MAX_UNKNOWNS + row] * self.vector[later]
            self.vector[row] = value * self.inverse_pivots[row]


class LinearFit(NamedTuple):
    """`covariance` is that of the coefficients, for residuals of unit variance."""

    coefficients: Floats
    covariance: Floats
    residuals: Floats


def fit_linear(basis: Floats, target: Floats) -> LinearFit:
    """Fit `target` by the rows of `basis`. The caller multiplies both by the square roots of the weights."""
    scales = np.abs(basis).max(axis=1) + np.finfo(float).tiny
    scaled = basis / scales[:, None]
    gram = np.einsum("ir,jr", scaled, scaled)
    inverse = np.linalg.inv(gram + np.diag(_RIDGE * gram.diagonal() + 1e-300))
    coefficients, residuals = np.zeros(len(basis)), target
    for _ in range(2):  # iterative refinement recovers the digits that the normal equations lose
        coefficients = coefficients + inverse @ np.einsum("ir,r", scaled, residuals)
        residuals = target - np.einsum("ir,i", scaled, coefficients)
    with np.errstate(over="ignore"):  # a row of zeros has an infinite variance
        return LinearFit(coefficients / scales, inverse / scales / scales[:, None], residuals)


def sum_squares(values: Floats) -> float:
    return float(np.einsum("r,r", values, values))


def minimize_squares(
    compute_residuals: Callable[[Floats], Floats], unknown_count: int, max_steps: int
) -> tuple[Floats, Floats, Floats]:
    """Gauss-Newton with step halving from the origin, for unknowns of order 1.

    Importing SciPy's optimizers would take longer than a short fit.

    Returns:
        The solution, its residuals, and the transposed Jacobian of the last step.
    """
    point, offsets = np.zeros(unknown_count), _DIFFERENCE_STEP * np.eye(unknown_count)
    residuals, step = compute_residuals(point), None
    for _ in range(max_steps):
        if step is None:
            jacobian = np.array([compute_residuals(point + offset) - residuals for offset in offsets])
            jacobian /= _DIFFERENCE_STEP
            step = -fit_linear(jacobian, residuals).coefficients
            step /= max(1.0, np.abs(step).max() / _MAX_STEP)
        trial = compute_residuals(point + step)
        decrease = sum_squares(residuals) - sum_squares(trial)
        if not decrease >= 0:
            step = step / 2
            continue
        point, residuals, step = point + step, trial, None
        if decrease <= _MIN_DECREASE * sum_squares(residuals):
            break
    return point, residuals, jacobian

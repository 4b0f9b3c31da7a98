"""The search's compiled numerical kernels against dense sampling and SciPy."""

import itertools
import math

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from scipy.optimize import least_squares

from cgpkit.jit.entry import entry
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.functions import OPERATIONS
from cgpkit.regression.operators.opcodes import assign_opcodes
from cgpkit.regression.operators.resolution import resolve_functions
from cgpkit.regression.sample import Dataset
from cgpkit.regression.search.constant_optimizer import ConstantOptimizer
from cgpkit.regression.search.constraints import ConstraintChecker, Constraints
from cgpkit.regression.search.conversion import build_sum
from cgpkit.regression.search.evaluation import ColumnData, NodeIntervals
from cgpkit.regression.search.least_squares import POLE_FREE, SquaredLoss
from cgpkit.regression.search.linear_algebra import MAX_UNKNOWNS, CholeskySolver, minimize_squares
from cgpkit.regression.search.prior import FormulaPrior
from cgpkit.regression.search.program import FIRST_INPUT, NODE_COLUMNS, pack_genome, release_constants

NAMES = ["a", "b"]
X = np.random.default_rng(0).uniform(1, 4, (150, 2))
A, B = X.T
FIRST_INPUT_INDEX = NODE_COLUMNS + FIRST_INPUT


def load_program(text, data, lows=(1, 1), highs=(4, 4), max_angle_width=np.inf, wave_width=0.0, functions=()):
    intervals = NodeIntervals(
        np.array(lows, float), np.array(highs, float), max_angle_width, np.array([wave_width], float)
    )
    optimizer = ConstantOptimizer(
        SquaredLoss(ColumnData(data), intervals, intervals, ConstraintChecker(Constraints(), data)),
        FormulaPrior(2, 150),
    )
    packed = pack_genome(parse_expression(text, NAMES, functions))
    optimizer.load_program(packed if functions else release_constants(packed))
    return optimizer


def propagate_intervals(text, lows, highs, **limits):
    """The formula's interval, or None if it is rejected; and its values on a dense grid."""
    optimizer = load_program(text, Dataset(X, A[:, None], np.ones(150)), lows, highs, **limits)
    intervals, index = (
        optimizer.loss.intervals,
        optimizer.program.columns[optimizer.program.get_term_sources()[0]],
    )
    bounds = zip(intervals.lows[FIRST_INPUT_INDEX:], intervals.highs[FIRST_INPUT_INDEX:], strict=True)
    axes = [np.append(np.linspace(low, high, 400), np.clip(0, low, high)) for low, high in bounds]
    values = graphs.evaluate_outputs(parse_expression(text, NAMES), np.meshgrid(*axes).__getitem__)[0]
    return (
        (intervals.lows[index], intervals.highs[index]) if optimizer.pole_class <= POLE_FREE else None
    ), values


@pytest.mark.parametrize("name", [name for name in OPERATIONS if name not in ("pdiv", "plog")])
def test_interval_of_each_function_matches_dense_sampling(name):
    text = OPERATIONS[name].text_template.format(*NAMES)
    operand_intervals = [(-7, -2), (-3, 5), (-0.6, 0.8), (0, 0.7), (0.2, 0.9), (1.2, 2.1), (2, 11)]
    right_intervals = operand_intervals if OPERATIONS[name].arity == 2 else [(1, 2)]
    for first, second in itertools.product(operand_intervals, right_intervals):
        interval, values = propagate_intervals(text, *zip(first, second, strict=True))
        has_pole = name == "tan" and (np.diff(values[0, :-1]) < 0).any()  # it decreases only across a pole
        if np.isfinite(values).all() and not has_pole:
            assert interval == pytest.approx((values.min(), values.max()), rel=1e-9, abs=2e-4), (
                first,
                second,
            )
        else:
            assert interval is None, (first, second)


@pytest.mark.parametrize(
    "text",
    ["a*b - a", "sin(3*a)*exp(-b) + a/b", "log(a + b**2)/sqrt(b)", "(a - 2)**2*cos(a*b)", "a**b - a*a"],
)
def test_interval_of_a_composition_encloses_dense_samples(text):
    (low, high), values = propagate_intervals(text, (1, 1), (4, 4))
    assert low - 1e-9 <= values.min() < values.max() <= high + 1e-9


@pytest.mark.parametrize(
    "text",
    [
        "1/(a - 2.0001)",
        "1/sin(a)",
        "log(a - b)",
        "sqrt(cos(a))",
        "(a - 2)**b",
        "tan(a)",
        "tan(5*a)",
        "1/sign(a - 2.0001)",
    ],
)
def test_pole_or_domain_error_between_samples_is_rejected(text):
    assert propagate_intervals(text, (1, 1), (4, 4))[0] is None


def root(x):
    return math.sqrt(x) if x > 0 else 0.0


def guarded(x):
    return math.nan if x < 0 else math.sqrt(x)


def resonance(x):
    return 1 / (x - 1) if x > 0 else -1.0


def ramp(x, limit):
    return x if x <= limit else 0.5 if x == 3 else limit


@pytest.mark.parametrize(
    ("text", "low", "high", "expected"),
    [
        ("root(a)", -4, 9, (0, 3)),
        ("root(a)", 4, 9, (2, 3)),
        ("guarded(a)", 0, 4, (0, 2)),
        ("guarded(a)", -1, 4, None),
        ("resonance(a)", -3, 0.5, (-2, -1)),
        ("resonance(a)", -3, 1.001, None),
        ("ramp(a, 2)", 1, 2.5, (1, 2)),
        ("ramp(a, 2)", 1, 4, (0.5, 2)),
    ],
)
def test_interval_of_an_operator_covers_only_reachable_branches(text, low, high, expected):
    functions = resolve_functions([root, guarded, resonance, ramp])
    with assign_opcodes(functions):
        intervals = NodeIntervals(np.array([low, 1.0]), np.array([high, 2.0]), np.inf, np.zeros(1))
        optimizer = load_program(text, Dataset(X, A[:, None], np.ones(150)), functions=functions)
    loss, program = optimizer.loss, optimizer.program
    intervals.lows[FIRST_INPUT_INDEX], intervals.highs[FIRST_INPUT_INDEX] = low, high  # without the margin
    loss.intervals = loss.row_intervals = intervals
    optimizer.load_program(program.pack())
    is_pole_free = optimizer.pole_class <= POLE_FREE
    assert (
        intervals.get_interval(program, program.get_term_sources()[0]) if is_pole_free else None
    ) == expected


@pytest.mark.parametrize("text", ["ramp(a, b)", "ramp(2.5, a)", "ramp(a, a)", "root(a - b)*ramp(b, root(a))"])
def test_operator_kernel_matches_numpy_across_blocks(text):
    functions = resolve_functions([root, ramp])
    with assign_opcodes(functions):
        optimizer = load_program(text, Dataset(X, A[:, None], np.ones(150)), functions=functions)
    program = optimizer.program
    values = optimizer.loss.nodes.get_values(program, program.get_term_sources()[0])[:150]
    expected = graphs.evaluate_outputs(parse_expression(text, NAMES, functions), X.T.__getitem__)[0]
    np.testing.assert_allclose(values, expected, rtol=1e-8)


@pytest.mark.parametrize(("frequency", "is_allowed"), [(5, True), (50, False), (100, True), (150, False)])
def test_wide_angle_is_allowed_only_near_a_known_wave(frequency, is_allowed):
    interval, _ = propagate_intervals(
        f"sin({frequency}*a)", (1, 1), (4, 4), max_angle_width=25, wave_width=330
    )
    assert (interval is not None) == is_allowed


@pytest.mark.parametrize("target_count", [1, 2])
@pytest.mark.parametrize(
    ("template", "expected", "start"),
    [
        ("exp({}*a)", [-0.8], [-0.3]),
        ("sin({}*a + {})", [2.2, 0.7], [2.0, 1.0]),
        ("a**{}/(b + {})", [1.4, 2.5], [1.1, 1.0]),
        ("exp({}*(a - {})**2)*b**{}", [-1.5, 2.4, 0.6], [-1.0, 2.0, 1.1]),
    ],
)
def test_constant_optimizer_reaches_scipy_minimum(template, expected, start, target_count):
    def evaluate_term(constants):
        return graphs.evaluate_outputs(parse_expression(template.format(*constants), NAMES), X.T.__getitem__)[
            0
        ][:, None]

    random = np.random.default_rng(1)
    weights = random.uniform(0.2, 3, 150)
    Y = evaluate_term(expected) * [3, -2][:target_count] + 1 + random.normal(0, 0.03, (150, target_count))
    data = Dataset(X, Y, weights)
    scales = np.sqrt(weights / weights.sum() / target_count)[:, None] / ColumnData(data).stds

    def predict_targets(parameters):
        factors, offsets = parameters[len(start) :].reshape(2, -1)
        return evaluate_term(parameters[: len(start)]) * factors + offsets

    reference = least_squares(
        lambda parameters: ((predict_targets(parameters) - Y) * scales).ravel(),
        [*expected, *[3, -2][:target_count], *[1] * target_count],
    )
    optimizer = load_program(template.format(*start), data)
    assert optimizer.nmse > 3 * reference.cost
    optimizer.load_program(optimizer.program.pack(), 50)
    assert optimizer.nmse == pytest.approx(2 * reference.cost, rel=1e-4)
    predictions = graphs.evaluate_outputs(
        build_sum(optimizer, NAMES, ["p", "q"][:target_count]), X.T.__getitem__
    )
    np.testing.assert_allclose(np.column_stack(predictions), predict_targets(reference.x), atol=1e-3)


@entry
def solve_system(solver, unknown_count, min_independence):
    if not solver.factorize(unknown_count, min_independence):
        return -1.0
    explained = solver.substitute_forward()
    solver.substitute_backward()
    return explained


def load_system(matrix, vector):
    solver, count = CholeskySolver(), len(vector)
    solver.matrix[:] = np.nan  # only the lower triangle may be read
    solver.matrix.reshape(MAX_UNKNOWNS, MAX_UNKNOWNS)[np.tril_indices(count)] = matrix[np.tril_indices(count)]
    solver.vector[:count] = vector
    return solver


@pytest.mark.parametrize("count", [1, 2, 7, MAX_UNKNOWNS])
def test_cholesky_solution_matches_scipy(count):
    random = np.random.default_rng(count)
    basis = random.normal(size=(60, count)) * 10 ** random.uniform(-6, 6, count)
    matrix, vector = basis.T @ basis, basis.T @ random.normal(size=60)
    expected = scipy.linalg.cho_solve(scipy.linalg.cho_factor(matrix), vector)
    solver = load_system(matrix, vector)
    assert solve_system(solver, count, 1e-9) == pytest.approx(expected @ vector, rel=1e-10)
    np.testing.assert_allclose(solver.vector[:count], expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("independence", "is_solved"), [(1e-8, True), (1e-10, False), (0, False), (-1, False)]
)
def test_cholesky_rejects_dependent_columns(independence, is_solved):
    solver = load_system(np.array([[1, 1], [1, 1 + independence]], float), [1, 2])
    assert (solve_system(solver, 2, 1e-9) > 0) == is_solved


def test_gauss_newton_matches_scipy():
    positions = np.linspace(0, 1, 50)
    observed = np.exp(-1.5 * positions) * np.sin(20.8 * positions) + 0.05 * np.random.default_rng(0).normal(
        size=50
    )

    def compute_residuals(point):
        return np.exp(point[0] * positions) * np.sin((20 + point[1]) * positions) - observed

    expected = scipy.optimize.least_squares(compute_residuals, np.zeros(2)).x
    assert minimize_squares(compute_residuals, 2, 12)[0] == pytest.approx(expected, abs=2e-3)

import math
import pickle

import numpy as np
import pytest
import scipy.special

from cgpkit.jit.entry import entry
from cgpkit.jit.simd import load, store
from cgpkit.jit.struct import Floats, Struct
from cgpkit.regression.functions import OPCODES, OPERATIONS
from cgpkit.regression.kernels import LANE_COUNT, apply_function

# Independent of the definitions: NumPy's function, and the maximum error in units in the last place.
ORACLES = {
    "add": (np.add, 0),
    "sub": (np.subtract, 0),
    "mul": (np.multiply, 0),
    "div": (np.divide, 0),
    "neg": (lambda a, _: np.negative(a), 0),
    "square": (lambda a, _: np.square(a), 0),
    "pow": (np.power, 2000),
    "sqrt": (lambda a, _: np.sqrt(a), 0),
    "exp": (lambda a, _: np.exp(a), 2),
    "log": (lambda a, _: np.log(a), 2),
    "sin": (lambda a, _: np.sin(a), 4),
    "cos": (lambda a, _: np.cos(a), 4),
    "tanh": (lambda a, _: np.tanh(a), 100),
    "asin": (lambda a, _: np.arcsin(a), 2),
    "atan": (lambda a, _: np.arctan(a), 2),
    "abs": (lambda a, _: np.abs(a), 0),
    "min": (np.minimum, 0),
    "max": (np.maximum, 0),
    "tan": (lambda a, _: np.tan(a), 8),
    "log10": (lambda a, _: np.log10(a), 4),
    "cbrt": (lambda a, _: np.cbrt(a), 4),
    "sign": (lambda a, _: np.sign(a), 0),
    "erf": (lambda a, _: scipy.special.erf(a), 4),
    "sigmoid": (lambda a, _: np.reciprocal(np.exp(-a) + 1), 4),
    "pdiv": (lambda a, b: np.divide(a, b, out=a.copy(), where=~(np.abs(b) < 1e-4)), 0),
    "plog": (lambda a, _: np.log(a, out=a.copy(), where=~(a < 1e-4)), 2),
}
EDGE_CASES = [0.0, 5e-324, 1e-310, 1e-12, 1e-4, 0.5, 1.0, 2.0, 3.0, math.pi, 709.78, 709.79, 745.0, 746.0]
EDGE_CASES += [2.0**22, 2.0**22 + 1, 2.0**53, 1e300, np.finfo(float).max, math.inf, math.nan]


class Operands(Struct):
    a: Floats
    b: Floats
    results: Floats


@entry
def compute_all(operands, code):
    for row in range(0, len(operands.a), LANE_COUNT):
        value = apply_function(code, load(operands.a, row, LANE_COUNT), load(operands.b, row, LANE_COUNT))
        store(operands.results, row, value)


@pytest.fixture(scope="module")
def operands():
    random, count = np.random.default_rng(0), 40_000
    edges = np.array(EDGE_CASES + [-edge for edge in EDGE_CASES])
    parts = [
        np.reshape(np.meshgrid(edges, edges), (2, -1)),
        random.integers(-(2**63), 2**63, (2, count)).view(np.float64),
        random.integers(-(2**21), 2**21, (2, count)) * (math.pi / 2),
        *(random.uniform(-size, size, (2, count)) for size in (0.05, 2, 30, 800, 4e6)),
    ]
    table = np.hstack(parts)
    struct = Operands()
    struct.a, struct.b = table[:, : table.shape[1] // LANE_COUNT * LANE_COUNT]
    struct.results = np.zeros_like(struct.a)
    return struct


@pytest.mark.parametrize("name", OPERATIONS)
def test_kernel_and_value_match_numpy_over_the_float_range(name, operands):
    oracle, max_ulps = ORACLES[name]
    compute_all(operands, OPCODES[name])
    with np.errstate(all="ignore"):
        expected = oracle(operands.a, operands.b)
        np.testing.assert_array_equal(OPERATIONS[name].value(np, operands.a, operands.b), expected)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(operands.results[~finite], expected[~finite])
    ulp = np.spacing(np.minimum(np.abs(expected[finite]), 1e308))
    if name in ("sin", "cos"):
        ulp = np.maximum(ulp, 1e-33 * np.abs(operands.a[finite]).clip(max=2**22))  # pi has finite precision
    if name == "tan":  # the same error of the angle, times the derivative
        ulp = np.maximum(
            ulp, 1e-33 * np.abs(operands.a[finite]).clip(max=2**22) * (1 + expected[finite] ** 2)
        )
    assert (np.abs(operands.results[finite] - expected[finite]) / ulp).max() <= max_ulps


def test_const_is_one_in_a_kernel(operands):
    compute_all(operands, OPCODES["const"])
    assert (operands.results == 1).all()


@pytest.mark.parametrize("name", [name for name, operation in OPERATIONS.items() if operation.parity])
def test_declared_parity_holds(name):
    operation, x = OPERATIONS[name], np.linspace(0.1, 0.9, 9)
    np.testing.assert_allclose(operation.value(np, -x, -x), operation.parity * operation.value(np, x, x))


def test_operation_unpickles_to_the_same_object():
    assert pickle.loads(pickle.dumps(OPERATIONS["pdiv"])) is OPERATIONS["pdiv"]

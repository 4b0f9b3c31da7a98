"""Evaluating a program's nodes: on rows of data, and on intervals."""

import math
from collections.abc import Sequence

import numpy as np

from cgpkit.jit.simd import broadcast, load, store
from cgpkit.jit.struct import Floats, Struct, aligned_zeros, kernel, shared_kernel
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.algebra import Product
from cgpkit.regression.expressions.prediction import RANGE_MARGIN
from cgpkit.regression.expressions.simplification import products_to_genome
from cgpkit.regression.functions import OPCODES
from cgpkit.regression.kernels import LANE_COUNT, compute_column
from cgpkit.regression.operators.opcodes import FIRST_USER_OPCODE
from cgpkit.regression.sample import Dataset, compute_mean_and_std
from cgpkit.regression.search.linear_algebra import VECTOR_WIDTH, allocate_aligned, dot
from cgpkit.regression.search.program import CONSTANT, FIRST_INPUT, NODE_COLUMNS, UNUSED, TermProgram
from cgpkit.regression.search.user_operators import OperatorIntervals, OperatorValues

EXP, _LOG, _SIN, _COS, _TAN = (OPCODES[name] for name in ("exp", "log", "sin", "cos", "tan"))
_LOGARITHMS = 1 << _LOG | 1 << OPCODES["log10"]
_CAN_CANCEL = sum(1 << OPCODES[name] for name in ("add", "sub", "sin", "cos", "tan")) | _LOGARITHMS
_ROUNDING_ERROR = 1e-12


class ColumnData(Struct):
    """A dataset as columns of `length` items, padded with rows of zero weight.

    Attributes:
        weights: They sum to 1.
        targets: Each target over its item of `stds`, times `root_weights`. Then each again, but centred
            on its item of `means`, for a model with an intercept.
        total_squares: The sum of the squares of the first half of `targets`, and of the second.
        is_product: The targets are log|y|, and are fitted by log|term|: y is a product of powers of terms.
        max_term_range: The limit on the range of a term times its coefficient, in units of `stds`.
    """

    length: int
    target_count: int
    inputs: Floats
    weights: Floats
    root_weights: Floats
    targets: Floats
    means: Floats
    stds: Floats
    total_squares: Floats
    is_product: bool
    max_term_range: float

    def __init__(self, data: Dataset, is_product: bool = False, max_range_ratio: float = math.inf) -> None:
        """A term may span `max_range_ratio` times the targets' range."""
        X, Y, weights = data
        self.is_product, Y = is_product, np.log(np.abs(Y)) if is_product else Y
        self.length, self.target_count = math.ceil(len(X) / VECTOR_WIDTH) * VECTOR_WIDTH, Y.shape[1]
        self.inputs = self._to_columns(X)
        self.inputs.reshape(-1, self.length)[:, len(X) :] = X[0, :, None]
        weights = weights / weights.sum()
        self.weights = self._to_columns(weights[:, None])
        self.root_weights = self._to_columns(np.sqrt(weights)[:, None])
        self.means, stds = compute_mean_and_std(Y, weights)
        self.stds = np.where(stds > 0, stds, 1.0)
        with np.errstate(over="ignore"):
            both = (
                np.hstack([Y / self.stds, (Y - self.means) / self.stds]) * self.root_weights[: len(X), None]
            )
            self.targets = self._to_columns(both)
            self.total_squares = np.count_nonzero(stds) + np.array([((self.means / self.stds) ** 2).sum(), 0])
        span = float((np.ptp(Y, axis=0) / self.stds).max()) or 1.0
        widened = span + math.log(max_range_ratio) / self.stds[0] if is_product else span * max_range_ratio
        self.max_term_range = widened

    def _to_columns(self, table: Floats) -> Floats:
        columns = aligned_zeros(table.shape[1] * self.length, np.float64)
        columns.reshape(-1, self.length)[:, : len(table)] = table.T
        return columns


class NodeValues(Struct):
    """The values of a program's nodes on `data`, which may be replaced by data that are no longer."""

    data: ColumnData
    values: Floats
    constant: Floats
    operators: OperatorValues

    def __init__(self, data: ColumnData) -> None:
        self.data, self.values = data, allocate_aligned(NODE_COLUMNS * data.length)
        self.constant, self.operators = aligned_zeros(LANE_COUNT, np.float64), OperatorValues()

    @kernel
    def get_values(self, program: TermProgram, source: int) -> Floats:
        length = self.data.length
        if source >= FIRST_INPUT:
            start = (source - FIRST_INPUT) * length
            return self.data.inputs[start : start + length]
        if source >= CONSTANT:
            return self.constant
        start = program.columns[source] * length
        return self.values[start : start + length]

    @shared_kernel
    def compute_range(self, program: TermProgram, node: int) -> tuple[float, float]:
        values = self.get_values(program, node)
        low = high = values[0]
        for row in range(len(values)):
            low, high = min(low, values[row]), max(high, values[row])
        return low, high

    @shared_kernel
    def update_changed(self, program: TermProgram) -> None:
        """Compute the changed nodes, after `TermProgram.allocate_columns`."""
        for index in range(program.node_count):
            node = program.order[index]
            if program.changed >> node & 1:
                store(self.constant, 0, broadcast(program.constants[node], LANE_COUNT))
                left = self.get_values(program, program.connections[2 * node])
                right = self.get_values(program, program.connections[2 * node + 1])
                code, results = program.codes[node], self.get_values(program, node)
                if code < FIRST_USER_OPCODE:
                    compute_column(code, left, right, results)
                else:
                    self.operators.compute_operator(code, left, right, results)

    @shared_kernel
    def has_cancellation(self, program: TermProgram) -> bool:
        """Whether a changed node, such as a - b*(a/b), holds only its operands' rounding errors.

        With a large coefficient those can fit noise, and the formula would not compute what it says.
        """
        for index in range(program.node_count):
            node = program.order[index]
            if program.changed >> node & _CAN_CANCEL >> program.codes[node] & 1:
                values = self.get_values(program, node)
                connection = 2 * node + (program.connections[2 * node] == CONSTANT)
                operand = self.get_values(program, program.connections[connection])
                scale = len(values) if _LOGARITHMS >> program.codes[node] & 1 else dot(operand, operand)
                if dot(values, values) < _ROUNDING_ERROR**2 * scale < math.inf:
                    return True
        return False


class NodeIntervals(Struct):
    """Interval arithmetic, to show that a program is pole-free within the inputs' ranges.

    Every function has its extrema at the ends of its operands' intervals, at 0 or at a multiple of pi/2.
    So its own kernel, on those points, gives its interval, and is not finite at a pole. See M. Keijzer,
    "Improving Symbolic Regression with Interval Arithmetic and Linear Scaling", EuroGP, 2003.

    Attributes:
        lows: For each node column, and then for each source that is not a node.
        max_angle_width: A sinusoid whose argument spans more radians could fit noise between the rows.
        follows_rows: The result of two variable operands is limited to its range on the rows, so that
            a pole in a corner of the inputs' bounding box, where there are no rows, is accepted.
        wave_widths: Larger spans that are allowed, to within a cycle, because the data or the user gave
            evidence of such a wave. Unused items are 0.
    """

    lows: Floats
    highs: Floats
    left: Floats
    right: Floats
    results: Floats
    max_angle_width: float
    wave_widths: Floats
    follows_rows: bool
    margin: float
    operators: OperatorIntervals

    def __init__(
        self,
        lows: Floats,
        highs: Floats,
        max_angle_width: float,
        wave_widths: Floats,
        follows_rows: bool = False,
    ) -> None:
        """Unless it follows the rows, the inputs' ranges are widened for new rows, but not across 0."""
        self.follows_rows = follows_rows and len(lows) > 1
        self.margin = 0.0 if follows_rows else RANGE_MARGIN
        margin = self.margin * highs - self.margin * lows
        wider_lows = np.where(lows >= 0, np.maximum(lows - margin, lows / 2), lows - margin)
        wider_highs = np.where(highs <= 0, np.minimum(highs + margin, highs / 2), highs + margin)
        self.lows = np.concatenate([np.zeros(NODE_COLUMNS + FIRST_INPUT), wider_lows])
        self.highs = np.concatenate([np.zeros(NODE_COLUMNS + FIRST_INPUT), wider_highs])
        self.left, self.right, self.results = np.zeros(LANE_COUNT), np.zeros(LANE_COUNT), np.zeros(LANE_COUNT)
        self.max_angle_width, self.wave_widths = max_angle_width, wave_widths
        self.operators = OperatorIntervals()

    def allow_waves(self, program: TermProgram) -> None:
        """Add the spans of the sinusoids in `program` to `wave_widths`, after a successful `propagate`."""
        for node in program.order[: program.node_count]:
            if program.codes[node] in (_SIN, _COS):
                index = _get_interval_index(program, program.connections[2 * node])
                width = self.highs[index] - self.lows[index]
                if not self._allows_angle(width) and not self.wave_widths.all():
                    self.wave_widths[np.count_nonzero(self.wave_widths)] = width

    @kernel
    def _allows_angle(self, width: float) -> bool:
        if not width > self.max_angle_width:
            return True
        for index in range(len(self.wave_widths)):
            excess = width - self.wave_widths[index]  # which was measured with the margins
            if -2 * math.pi - 2 * (RANGE_MARGIN - self.margin) * width < excess < 2 * math.pi:
                return True
        return False

    @shared_kernel
    def propagate(self, program: TermProgram, mask: int, nodes: NodeValues) -> bool:
        """Update the intervals of the nodes in `mask`. False if one has a pole or leaves its domain."""
        for index in range(program.node_count):
            node = program.order[index]
            if not mask >> node & 1:
                continue
            # In a product, an exponential factor is never computed, and so may overflow.
            may_overflow = nodes.data.is_product and program.codes[node] == EXP
            if not (self._propagate_node(program, node) or may_overflow):
                return False
            if self.follows_rows:
                self._limit_to_rows(program, node, nodes)
        return True

    @kernel
    def get_interval(self, program: TermProgram, source: int) -> tuple[float, float]:
        index = _get_interval_index(program, source)
        return self.lows[index], self.highs[index]

    @kernel
    def _limit_to_rows(self, program: TermProgram, node: int, nodes: NodeValues) -> None:
        """A bound of exactly 0, as of a sum of squares, stays: it is reached between the rows."""
        left, right = program.connections[2 * node], program.connections[2 * node + 1]
        if left != CONSTANT and right != left and not CONSTANT <= right <= UNUSED:
            low, high = nodes.compute_range(program, node)
            index = program.columns[node]
            self.lows[index] = low if self.lows[index] != 0.0 else 0.0
            self.highs[index] = high if self.highs[index] != 0.0 else 0.0

    @kernel
    def _propagate_node(self, program: TermProgram, node: int) -> bool:
        self.lows[NODE_COLUMNS + CONSTANT] = self.highs[NODE_COLUMNS + CONSTANT] = program.constants[node]
        left = _get_interval_index(program, program.connections[2 * node])
        right = _get_interval_index(program, program.connections[2 * node + 1])
        low, high, code = self.lows[left], self.highs[left], program.codes[node]
        right_low, right_high = self.lows[right], self.highs[right]
        if code < FIRST_USER_OPCODE:
            is_unary = right == left or right == NODE_COLUMNS + UNUSED
            low, high, is_valid = self.compute_interval(code, low, high, right_low, right_high, is_unary)
        else:
            low, high, is_valid = self.operators.compute_bounds(self, code, low, high, right_low, right_high)
        self.lows[program.columns[node]], self.highs[program.columns[node]] = low, high
        return is_valid

    @shared_kernel
    def compute_interval(
        self, code: int, low: float, high: float, right_low: float, right_high: float, is_unary: bool
    ) -> tuple[float, float, bool]:
        """The bounds of a built-in function, and whether it is pole-free within its operands' bounds."""
        if (code == _SIN or code == _COS) and not self._allows_angle(high - low):  # noqa: SIM109
            return -1.0, 1.0, False
        # No float is an odd multiple of pi/2, so the kernel of tan is finite even at its poles.
        if code == _TAN and np.floor(low / math.pi + 0.5) != np.floor(high / math.pi + 0.5):
            return -math.inf, math.inf, False
        if is_unary:
            self._set_unary_points(low, high)
        else:
            self._set_binary_points(low, high, right_low, right_high)
        compute_column(code, self.left, self.right, self.results)
        results = load(self.results, 0, LANE_COUNT)
        low = high = results[0]
        checksum = 0.0
        for lane in range(LANE_COUNT):
            low, high, checksum = min(low, results[lane]), max(high, results[lane]), checksum + results[lane]
        return low, high, math.isfinite(checksum)

    @kernel
    def _set_unary_points(self, low: float, high: float) -> None:
        quadrant = np.floor(low / (math.pi / 2))
        for lane in range(LANE_COUNT):
            point = (quadrant + lane) * (math.pi / 2) if lane < 6 else high if lane == 6 else 0.0
            self.left[lane] = self.right[lane] = min(max(point, low), high)

    @kernel
    def _set_binary_points(self, low: float, high: float, right_low: float, right_high: float) -> None:
        left, right = self.left, self.right
        left[0] = left[1] = left[2] = low
        left[3] = left[4] = left[5] = high
        left[6] = left[7] = min(max(0.0, low), high)
        right[0] = right[3] = right[6] = right_low
        right[1] = right[4] = right[7] = right_high
        right[2] = right[5] = min(max(0.0, right_low), right_high)


@kernel
def _get_interval_index(program: TermProgram, source: int) -> int:
    return program.columns[source] if source < CONSTANT else NODE_COLUMNS + source


@shared_kernel
def compute_log_magnitudes(values: Floats, results: Floats) -> None:
    for row in range(0, len(results), LANE_COUNT):
        store(results, row, abs(load(values, row, LANE_COUNT)))
    compute_column(_LOG, results, results, results)


def evaluate_products(products: Sequence[Product], X: Floats) -> Floats:
    """The values of each product on the rows of `X`, one product to a row. It uses NumPy."""
    genome = products_to_genome(products, [f"x{index}" for index in range(X.shape[1])])
    values = graphs.evaluate_outputs(genome, lambda address: X[:, address])
    return np.array([np.broadcast_to(value, len(X)) for value in values])

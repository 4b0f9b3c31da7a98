"""A user's constraints on formulas: nesting, physical dimensions and monotonicity.

Kernels check programs during the search. `compute_genome_cost` checks a finished formula by the same rules.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.jit.struct import Floats, Ints, Struct, kernel, shared_kernel
from cgpkit.regression.expressions import graphs
from cgpkit.regression.functions import OPCODES, Operation
from cgpkit.regression.operators.opcodes import get_opcode
from cgpkit.regression.sample import Dataset, FloatArray
from cgpkit.regression.search.evaluation import EXP, ColumnData, NodeValues, compute_log_magnitudes
from cgpkit.regression.search.linear_algebra import add_multiple, fill_zeros
from cgpkit.regression.search.program import (
    ALL_NODES,
    CONSTANT,
    FIRST_INPUT,
    FIRST_TERM,
    MAX_TERMS,
    UNUSED,
    TermProgram,
)
from cgpkit.regression.units import Dimensions

VIOLATION = 1e9
"""The cost of a formula that breaks a constraint."""

_MUL, _DIV, _POW = (OPCODES[name] for name in ("mul", "div", "pow"))
_NEEDS_EQUAL_DIMENSIONS = sum(1 << OPCODES[name] for name in ("add", "sub", "min", "max"))
_POWERS = {"neg": 1, "abs": 1, "square": 2, "sqrt": 1 / 2, "cbrt": 1 / 3, "sign": 0}
_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ConstraintParameters:
    """Monotonicity is checked along lines through the table: half from its rows, and half from random points.

    Attributes:
        unit_cost: In nats, for each constant that must have a unit.
        search_grid: The lines for each column, and the points on each, during the search.
        final_grid: Those for a finished formula.
    """

    unit_cost: float = 3.0
    search_grid: tuple[int, int] = (12, 16)
    final_grid: tuple[int, int] = (200, 250)


class Constraints(NamedTuple):
    """By index, where the user gave names.

    Attributes:
        nesting: Triples of an outer function's name, an inner one's, and how deep that may nest in the outer.
        directions: For each monotonic input, 1 or -1.
    """

    nesting: Sequence[tuple[str, str, int]] = ()
    dimensions: Dimensions | None = None
    directions: Mapping[int, int] = frozendict()


NO_CONSTRAINTS = Constraints()


class ConstraintChecker(Struct):
    """A dimension is one number: a sum of unrelated weights times the exponents of the base dimensions.

    A subexpression is *flexible* if a fitted constant in it can take any unit. Its dimension is then the one
    that it has if that constant is a pure number.

    Attributes:
        powers: For each opcode of one operand, the power to which it raises a dimension, or else NaN.
        probes: The points of the lines for monotonicity, with the lines' `directions`.
    """

    nesting: Ints
    depths: Ints
    input_dimensions: Floats
    target_dimensions: Floats
    dimensions: Floats
    powers: Floats
    unit_cost: float
    probes: NodeValues
    directions: Floats
    point_count: int
    totals: Floats
    logarithms: Floats
    target_sign: float

    def __init__(
        self,
        constraints: Constraints,
        data: Dataset,
        products: Sequence[Genome] = (),
        parameters: ConstraintParameters = ConstraintParameters(),
    ) -> None:
        """`products` define the last columns of `data` in terms of the first."""
        self.constraints, self.data, self.products, self.parameters = constraints, data, products, parameters
        triples = [
            (get_opcode(outer), get_opcode(inner), depth) for outer, inner, depth in constraints.nesting
        ]
        self.nesting, self.depths = np.array(triples, np.int32).ravel(), np.zeros(FIRST_INPUT + 1, np.int32)
        self.input_dimensions = self.target_dimensions = np.zeros(0)
        if constraints.dimensions:
            weights = np.log([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37])[
                : constraints.dimensions.inputs.shape[1]
            ]
            self.input_dimensions, self.target_dimensions = (
                constraints.dimensions.inputs @ weights,
                constraints.dimensions.targets @ weights,
            )
        self.dimensions, self.unit_cost = np.zeros(FIRST_INPUT), parameters.unit_cost
        self.powers = np.array([_POWERS.get(name, np.nan) for name in OPCODES])
        points, self.directions = self._draw_lines(*parameters.search_grid)
        self.probes = NodeValues(
            ColumnData(Dataset(points, np.zeros((len(points), 1)), np.ones(len(points))))
        )
        self.point_count, self.target_sign = parameters.search_grid[1], float(np.sign(data.Y[0, 0]))
        self.totals, self.logarithms = np.zeros(self.probes.data.length), np.zeros(self.probes.data.length)

    def _draw_lines(self, line_count: int, point_count: int) -> tuple[FloatArray, FloatArray]:
        if not self.constraints.directions:
            return self.data.X[:1], np.zeros(0)
        X, random, blocks = (
            self.data.X[:, : self.data.X.shape[1] - len(self.products)],
            np.random.default_rng(0),
            [],
        )
        for column in self.constraints.directions:
            # Beta(1/2, 1/2) favours the faces of the bounding box, where a trend is most likely to reverse.
            bases = X.min(axis=0) + np.ptp(X, axis=0) * random.beta(0.5, 0.5, (line_count, X.shape[1]))
            bases[::2] = X[random.integers(len(X), size=len(bases[::2]))]
            lines, fractions = np.repeat(bases[:, None], point_count, axis=1), np.linspace(0, 1, point_count)
            lines[::2, :, column] = np.quantile(X[:, column], fractions)
            lines[1::2, :, column] = X[:, column].min() + np.ptp(X[:, column]) * fractions
            blocks.append(lines.reshape(-1, X.shape[1]))
        points = np.vstack(blocks)
        derived = [graphs.evaluate_outputs(product, points.T.__getitem__)[0] for product in self.products]
        return np.column_stack([points, *derived]), np.repeat(
            np.array([*self.constraints.directions.values()], float), line_count
        )

    @shared_kernel
    def compute_cost(self, program: TermProgram, is_product: bool) -> float:
        """That of the constants with units, or at least VIOLATION. Call `trace_active` first."""
        for start in range(0, len(self.nesting), 3):
            for index in range(program.node_count):
                node = program.order[index]
                left, right = program.connections[2 * node], program.connections[2 * node + 1]
                inner = max(self.depths[min(left, FIRST_INPUT)], self.depths[min(right, FIRST_INPUT)])
                self.depths[node] = self._nest_function(start, program.codes[node], inner)
                if self.depths[node] < 0:
                    return VIOLATION
        if len(self.input_dimensions) == 0:
            return 0.0
        flexible, total = 0, 0.0
        for index in range(program.node_count):
            node = program.order[index]
            flexible = flexible & ~(1 << CONSTANT) | (program.constant_mask >> node & 1) << CONSTANT
            left, is_left_flexible = self._get_dimension(program.connections[2 * node], flexible)
            right, is_right_flexible = self._get_dimension(program.connections[2 * node + 1], flexible)
            exponent = program.constants[node] if program.connections[2 * node + 1] == CONSTANT else math.nan
            dimension, is_flexible, cost = self._combine_dimensions(
                program.codes[node], left, is_left_flexible, right, is_right_flexible, exponent
            )
            self.dimensions[node], total = dimension, total + cost
            flexible |= int(is_flexible) << node
        if not is_product and len(self.target_dimensions) == 1:
            target = self.target_dimensions[0]
            total += self._convert_dimension(0.0, True, target) * program.has_intercept
            for term in range(program.term_count):
                total += self._convert_dimension(
                    self._get_dimension(program.connections[FIRST_TERM + term], 0)[0], True, target
                )
        return total

    @kernel
    def _nest_function(self, start: int, code: int, inner_depth: int) -> int:
        """The depth of the inner function in a node, from that in its operands. -1 if the rule is broken."""
        if code == self.nesting[start] and inner_depth > self.nesting[start + 2]:
            return -1
        return inner_depth + int(code == self.nesting[start + 1])

    @kernel
    def _get_dimension(self, source: int, flexible: int) -> tuple[float, bool]:
        if source >= FIRST_INPUT:
            return self.input_dimensions[source - FIRST_INPUT], False
        return self.dimensions[source], source != UNUSED and flexible >> source & 1 != 0

    @kernel
    def _convert_dimension(self, dimension: float, is_flexible: bool, expected: float) -> float:
        """The cost of using one dimension for another. NaN, an unknown dimension, equals any."""
        if not abs(dimension - expected) > _TOLERANCE:
            return 0.0
        return self.unit_cost if is_flexible else VIOLATION

    @shared_kernel
    def _combine_dimensions(
        self,
        code: int,
        left: float,
        is_left_flexible: bool,
        right: float,
        is_right_flexible: bool,
        exponent: float,
    ) -> tuple[float, bool, float]:
        """A node's dimension, whether it is flexible, and its cost. `exponent` is its constant operand."""
        is_either = is_left_flexible or is_right_flexible
        if code == _MUL or code == _DIV:  # noqa: SIM109
            return left + right if code == _MUL else left - right, is_either, 0.0
        if _NEEDS_EQUAL_DIMENSIONS >> code & 1:
            dimension = right if is_left_flexible or math.isnan(left) else left
            return (
                dimension,
                is_left_flexible and is_right_flexible,
                self._convert_dimension(left, is_either, right),
            )
        power = exponent if code == _POW else self.powers[code] if code < len(self.powers) else math.nan
        if not math.isnan(power):
            return left * power, is_left_flexible and power != 0.0, 0.0
        cost = self._convert_dimension(left, is_left_flexible, 0.0)
        return 0.0, False, cost + self._convert_dimension(right, is_right_flexible, 0.0)

    @shared_kernel
    def is_monotonic(self, program: TermProgram, coefficients: Floats, data: ColumnData) -> bool:
        changed, program.changed = program.changed, ALL_NODES
        self.probes.update_changed(program)
        program.changed = changed
        for target in range(data.target_count):
            fill_zeros(self.totals)
            for term in range(program.term_count):
                source = program.connections[FIRST_TERM + term]
                values = self.probes.get_values(program, source)
                if data.is_product and source < CONSTANT and program.codes[source] == EXP:
                    values = self.probes.get_values(program, program.connections[2 * source])
                elif data.is_product:
                    compute_log_magnitudes(values, self.logarithms)
                    values = self.logarithms
                add_multiple(self.totals, coefficients[target * MAX_TERMS + term], values)
            for line in range(len(self.directions)):
                direction = self.directions[line] * (self.target_sign if data.is_product else 1.0)
                for point in range(line * self.point_count + 1, (line + 1) * self.point_count):
                    if not direction * (self.totals[point] - self.totals[point - 1]) >= -_TOLERANCE:
                        return False
        return True

    def compute_genome_cost(self, genome: Genome, fitted: Sequence[float]) -> float:
        """As `compute_cost`, with monotonicity on the final grid. `fitted` are the flexible constants."""
        for start in range(0, len(self.nesting), 3):

            def nest_operation(operation: Operation, depths: Sequence[int], start: int = start) -> int:
                return (
                    -1
                    if min(depths) < 0
                    else self._nest_function(start, get_opcode(operation.name), max(depths))
                )

            if min(graphs.fold_graph(genome, lambda _: 0, lambda _: 0, nest_operation)) < 0:
                return VIOLATION
        if self.constraints.directions:
            points, directions = self._draw_lines(*self.parameters.final_grid)
            for output in graphs.evaluate_outputs(genome, points.T.__getitem__):
                lines = np.broadcast_to(output, len(points)).reshape(len(directions), -1)
                with np.errstate(all="ignore"):
                    if not (np.diff(lines) * directions[:, None] >= -1e-12 * np.abs(lines[:, 1:])).all():
                        return VIOLATION
        return self._compute_unit_cost(genome, fitted) if self.constraints.dimensions else 0.0

    def _compute_unit_cost(self, genome: Genome, fitted: Sequence[float]) -> float:
        type Item = tuple[float, bool, float, float]  # as `_combine_dimensions`, and a constant's value

        def combine_items(operation: Operation, operands: Sequence[Item]) -> Item:
            left, right = (*operands, (0.0, False, 0.0, math.nan))[:2]
            dimension, is_flexible, cost = self._combine_dimensions(
                get_opcode(operation.name), *left[:2], *right[:2], right[3]
            )
            is_quotient = operation.name == "div" and not math.isnan(left[3] + right[3])  # as in x**(1/3)
            return (
                dimension,
                is_flexible,
                cost + left[2] + right[2],
                left[3] / right[3] if is_quotient else math.nan,
            )

        outputs = graphs.fold_graph(
            genome,
            lambda address: (float(self.input_dimensions[address]), False, 0.0, math.nan),
            lambda value: (0.0, value in fitted, 0.0, value),
            combine_items,
        )
        pairs = zip(outputs, self.target_dimensions, strict=True)
        return sum(
            cost + self._convert_dimension(dimension, is_flexible or not math.isnan(value), target)
            for (dimension, is_flexible, cost, value), target in pairs
        )

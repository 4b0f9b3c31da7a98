"""Dividing a support between two LUTs, an outer one that reads an inner one, and finding their tables.

References:
    Roth and Karp, "Minimization Over Boolean Graphs", IBM Journal of Research and Development, 1962.
"""

import numpy as np

from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.nodes import MAX_FANINS
from cgpkit.circuits.mapping.simulation import MappedSimulator
from cgpkit.circuits.mapping.support import MAX_SUPPORT, OFF, ON, SupportFinder
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.optimization.simulation import WIDE
from cgpkit.jit.bits import clear_lowest_bit, find_lowest_bit, shift_right
from cgpkit.jit.simd import load, store
from cgpkit.jit.struct import Floats, Ints, Struct, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.runtime.random import Random

MAX_CONE_NODES = 4
_MAX_OUTER_ROWS = 1 << MAX_FANINS - 1
_LATE_SCORE = -1e9
# By the number of variables that both LUTs read: the inner rows in which those are all 0.
_SHARED_ROWS = tuple(
    int(np.uint64((2**64 - 1) // (2 ** (1 << count) - 1)).view(np.int64)) for count in range(MAX_FANINS)
)


class Decomposer(Struct):
    """Decomposes the root on the nodes of `support`.

    `variables` is a permutation of the support. The outer LUT reads the first `outer_count` of them, and the
    inner LUT the last `inner_count`.

    Attributes:
        cone: The root, and the nodes between it and the support, each before its fanins.
        inner_on_rows: With `inner_off_rows`, the function of the inner LUT after `color_inner_rows`.
    """

    graph: MappedGraph
    support: SupportFinder
    random: Random
    lut_size: int
    outer_count: int
    inner_count: int
    inner_on_rows: int
    inner_off_rows: int
    cone_size: int
    old_inner_variables: int  # the bit set of those that an inner LUT of the root reads now
    old_outer_variables: int
    cone: Ints
    variables: Ints
    scores: Floats  # by position in `variables`
    outer_bits: Ints  # by variable: its bit in a row of the outer LUT, or 0
    inner_bits: Ints
    inner_rows: Words  # by outer row: the inner rows with which it is in the on-set, and in the off-set
    variable_tables: Words
    cone_values: Words  # by node
    cone_table: Words

    # A cone is simulated in Boolean logic, also where the window is three-valued.
    select_value = MappedSimulator.select_value
    load_fanin = MappedSimulator.load_fanin
    compute_node = MappedSimulator.compute_node

    def __init__(self, support: SupportFinder, lut_size: int) -> None:
        self.graph, self.support, self.random, self.lut_size = (
            support.graph,
            support,
            support.random,
            lut_size,
        )
        self.variables, self.outer_bits, self.inner_bits = np.zeros((3, MAX_SUPPORT + 1), np.int32)
        self.cone, self.scores = np.zeros(MAX_CONE_NODES, np.int32), np.zeros(MAX_SUPPORT)
        self.inner_rows, self.cone_table = np.zeros((2, 2 * _MAX_OUTER_ROWS), np.int64)
        columns = [
            column.to_bytes(8 * _MAX_OUTER_ROWS, "little") for column in get_input_columns(MAX_SUPPORT)
        ]
        self.variable_tables = np.frombuffer(b"".join(columns), np.int64).copy()
        self.cone_values = aligned_zeros(WIDE * self.graph.capacity, np.int64)

    @shared_kernel
    def find_variables(self, node: int) -> int:
        """Return the bit set of the support's variables that are fanins of `node`."""
        variables = 0
        for pin in range(self.graph.get_arity(node)):
            for variable in range(self.support.size):
                variables |= (2 * self.support.nodes[variable] == self.graph.get_fanin(node, pin)) << variable
        return variables

    @kernel
    def set_old_inner(self, node: int) -> None:
        """Make `draw_partition` perturb the partition between the root and its fanin `node`."""
        self.old_outer_variables = self.find_variables(self.graph.get_root())
        self.old_inner_variables = self.find_variables(node)

    @shared_kernel
    def draw_partition(self, noise: float) -> bool:
        """Return whether the partition is feasible and new. A `noise` above 1 can move variables."""
        support, random, variables, scores = self.support, self.random, self.variables, self.scores
        count, late_count = support.size, 0
        for variable in range(count):
            side = (self.old_inner_variables >> variable & 1) - (self.old_outer_variables >> variable & 1)
            score, position = side / 2 + noise * random.uniform(), variable
            if self.graph.timer.get_arrival(support.nodes[variable]) > support.max_arrival - 1:
                score, late_count = _LATE_SCORE, late_count + 1  # it has no time for two levels
            while position and scores[position - 1] > score:
                scores[position], variables[position] = scores[position - 1], variables[position - 1]
                position -= 1
            scores[position], variables[position] = score, variable
        outer_count = min(self.lut_size - 1, count - 1)
        inner_count = min(self.lut_size, count - 1, count - late_count)
        if outer_count + inner_count > count and random.below(4):
            if random.below(2):
                outer_count -= random.below(outer_count + inner_count - count + 1)
            inner_count -= random.below(outer_count + inner_count - count + 1)
            outer_count -= random.below(outer_count + inner_count - count + 1)
        self.outer_count, self.inner_count, inner_variables = outer_count, inner_count, 0
        for position in range(count - inner_count, count):
            inner_variables |= 1 << variables[position]
        support.work += 4 * count
        is_new = inner_variables != self.old_inner_variables
        return outer_count + inner_count >= count and inner_count >= 2 and is_new

    @shared_kernel
    def load_support_rows(self) -> None:
        """Fill `inner_rows` from the support's incompletely specified function."""
        support, inner_rows, count = self.support, self.inner_rows, self.support.size
        for index in range(count):
            variable, inner_index = self.variables[index], index - (count - self.inner_count)
            self.outer_bits[variable] = 1 << index if index < self.outer_count else 0
            self.inner_bits[variable] = 1 << inner_index if inner_index >= 0 else 0
        for index in range(2 << self.outer_count):
            inner_rows[index] = 0
        outer = inner = 0
        for step in range(1, 1 + (1 << count)):  # in Gray code
            flags = support.rows[step - 1 ^ step - 1 >> 1]
            inner_rows[2 * outer] |= (flags == ON) << inner
            inner_rows[2 * outer + 1] |= (flags == OFF) << inner
            outer, inner = (
                outer ^ self.outer_bits[find_lowest_bit(step)],
                inner ^ self.inner_bits[find_lowest_bit(step)],
            )
        support.work += 2 << count

    @shared_kernel
    def load_cone_rows(self) -> None:
        """Fill `inner_rows` with the exact function of `cone`. The inner variables index a word's bits."""
        support, values, word_bits = self.support, self.cone_values, self.support.size - self.inner_count
        for block in range(0, 1 << word_bits, WIDE):
            for position in range(support.size):
                variable = MAX_FANINS + position if position < word_bits else position - word_bits
                table = load(self.variable_tables, _MAX_OUTER_ROWS * variable + block, WIDE)
                store(values, WIDE * support.nodes[self.variables[position]], table)
            for index in range(self.cone_size - 1, -1, -1):
                store(values, WIDE * self.cone[index], self.compute_node(values, self.cone[index], WIDE, 0))  # type: ignore[misc]
            store(self.cone_table, block, load(values, WIDE * self.cone[0], WIDE))
            support.work += 30 * self.cone_size
        all_rows = shift_right(-1, 64 - (1 << self.inner_count))
        for outer in range(1 << self.outer_count):
            rows = _SHARED_ROWS[self.outer_count - word_bits] << (outer >> word_bits) & all_rows
            word = self.cone_table[outer & (1 << word_bits) - 1]
            self.inner_rows[2 * outer], self.inner_rows[2 * outer + 1] = word & rows, ~word & rows
        support.work += 2 << self.outer_count

    @shared_kernel
    def color_inner_rows(self) -> bool:
        """Two-colour the inner LUT's rows, so that each row of the outer LUT is on for one colour only."""
        inner_rows = self.inner_rows
        pending = ones = zeros = 0
        for outer in range(1 << self.outer_count):
            pending |= ((inner_rows[2 * outer] != 0) & (inner_rows[2 * outer + 1] != 0)) << outer
        while pending:
            rows, outer = pending, find_lowest_bit(pending)
            while rows:  # prefer a row whose colours are already decided
                row, rows = find_lowest_bit(rows), clear_lowest_bit(rows)
                if (inner_rows[2 * row] | inner_rows[2 * row + 1]) & (ones | zeros):
                    outer = row
                    break
            on, off, pending = inner_rows[2 * outer], inner_rows[2 * outer + 1], pending & ~(1 << outer)
            if on & zeros | off & ones or not (on & ones | off & zeros or self.random.below(2)):
                on, off = off, on
            ones, zeros = ones | on, zeros | off
            if ones & zeros:
                return False
        self.inner_on_rows, self.inner_off_rows = ones, zeros
        return True

    @kernel
    def compute_outer_rows(self, inner_table: int) -> tuple[int, int]:
        """Return the outer LUT's on-set and off-set. Its last variable is the inner LUT."""
        on_rows = off_rows = 0
        for outer in range(1 << self.outer_count):
            for value in range(2):
                row = outer | value << self.outer_count
                on_rows |= (self.inner_rows[2 * outer] & (inner_table ^ value - 1) != 0) << row
                off_rows |= (self.inner_rows[2 * outer + 1] & (inner_table ^ value - 1) != 0) << row
        return on_rows, off_rows

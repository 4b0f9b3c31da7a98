"""Priority cuts: a few of the best cuts of each node, merged from those of its fanins.

References:
    A. Mishchenko, S. Cho, S. Chatterjee and R. Brayton, "Combinational and Sequential Mapping with Priority
    Cuts", ICCAD, 2007.
"""

import numpy as np

from cgpkit.circuits.networks.network import INVERT_OUTPUT, XOR
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.jit.bits import count_ones, to_signed
from cgpkit.jit.struct import Floats, Ints, Struct, Words, kernel, shared_kernel

MAX_CUT_SIZE = 6
"""A truth table is one word, in which a function of fewer leaves repeats."""

CANDIDATE = 0
"""The slot of the cut that is being merged."""


class CutSets(Struct):
    """The cuts of all nodes, in slots. A node has its trivial cut first, and then the others by rank.

    Attributes:
        leaves: `MAX_CUT_SIZE` for each slot, in ascending order.
        signatures: A bit for each leaf, modulo 64, which rejects most merges early.
        entries: For the caller: each cut's index in a table of matches.
        ranks: Two sort keys for each cut of the current node.
    """

    cut_size: int
    stride: int
    counts: Ints
    sizes: Ints
    leaves: Ints
    entries: Ints
    tables: Words
    signatures: Words
    variables: Words
    ranks: Floats

    def __init__(self, node_count: int, cut_size: int, cut_count: int) -> None:
        self.cut_size, self.stride = cut_size, cut_count + 1
        slot_count = 1 + node_count * self.stride
        self.counts, self.ranks = np.ones(node_count, np.int32), np.zeros(2 * self.stride)
        self.sizes, self.entries = np.zeros(slot_count, np.int32), np.zeros(slot_count, np.int32)
        self.tables, self.signatures = np.zeros(slot_count, np.int64), np.zeros(slot_count, np.int64)
        self.leaves = np.zeros(slot_count * MAX_CUT_SIZE, np.int32)
        self.variables = np.array([to_signed(column) for column in get_input_columns(MAX_CUT_SIZE)])
        nodes = np.arange(1, node_count)  # the constant's only cut has no leaves
        slots = 1 + nodes * self.stride
        self.sizes[slots], self.leaves[slots * MAX_CUT_SIZE] = 1, nodes
        self.tables[slots], self.signatures[slots] = self.variables[0], 1 << (nodes & 63)

    @kernel
    def get_slot(self, node: int) -> int:
        return 1 + node * self.stride

    @kernel
    def merge_leaves(self, left: int, right: int) -> bool:
        """Put the union of two slots' leaves in the candidate. Return whether it is small enough."""
        if count_ones(self.signatures[left] | self.signatures[right]) > self.cut_size:
            return False
        first, second, size = left * MAX_CUT_SIZE, right * MAX_CUT_SIZE, 0
        first_end, second_end = first + self.sizes[left], second + self.sizes[right]
        while first < first_end or second < second_end:
            if size == self.cut_size:
                return False
            first_leaf = self.leaves[first] if first < first_end else len(self.counts)
            second_leaf = self.leaves[second] if second < second_end else len(self.counts)
            self.leaves[size] = min(first_leaf, second_leaf)
            first += first_leaf <= second_leaf
            second += second_leaf <= first_leaf
            size += 1
        self.sizes[CANDIDATE] = size
        return True

    @kernel
    def compute_table(self, gate_type: int, left: int, right: int) -> None:
        """Compute the candidate's function, and drop the leaves on which it does not depend."""
        first = self._expand_table(left) ^ -(gate_type & 1)
        second = self._expand_table(right) ^ -(gate_type >> 1 & 1)
        table = first ^ second if gate_type & XOR else first & second
        size = signature = 0
        for index in range(self.sizes[CANDIDATE]):
            if (table >> (1 << index) ^ table) & ~self.variables[index]:
                table = self._swap_variables(table, size, index)
                self.leaves[size] = self.leaves[index]
                signature |= 1 << (self.leaves[index] & 63)
                size += 1
        self.tables[CANDIDATE] = ~table if gate_type & INVERT_OUTPUT else table
        self.sizes[CANDIDATE], self.signatures[CANDIDATE] = size, signature

    @kernel
    def _swap_variables(self, table: int, low: int, high: int) -> int:
        shift = (1 << high) - (1 << low)
        difference: int = (table >> shift ^ table) & self.variables[low] & ~self.variables[high]
        return table ^ difference ^ difference << shift

    @shared_kernel
    def _expand_table(self, slot: int) -> int:
        """Return the function of `slot` over the candidate's leaves."""
        table: int = self.tables[slot]
        index = self.sizes[slot] - 1
        for target in range(self.sizes[CANDIDATE] - 1, -1, -1):
            if index >= 0 and self.leaves[target] == self.leaves[slot * MAX_CUT_SIZE + index]:
                table = self._swap_variables(table, index, target)
                index -= 1
        return table

    @shared_kernel
    def insert_candidate(self, node: int, rank: float, tie_breaker: float) -> None:
        """Keep the candidate if it is among the best cuts of `node`, and contains none of the others."""
        base, count, ranks = self.get_slot(node), self.counts[node], self.ranks
        if count == self.stride and (rank, tie_breaker) >= (ranks[2 * count - 2], ranks[2 * count - 1]):
            return
        position = 1
        for index in range(1, count):
            if self._is_subset(base + index, CANDIDATE):
                return
        for index in range(1, count):
            if not self._is_subset(CANDIDATE, base + index):
                if position < index:
                    self._move_cut(base, index, position)
                position += 1
        position = min(position, self.stride - 1)
        self.counts[node] = position + 1
        while position > 1 and (rank, tie_breaker) < (ranks[2 * position - 2], ranks[2 * position - 1]):
            self._move_cut(base, position - 1, position)
            position -= 1
        self._copy_slot(CANDIDATE, base + position)
        ranks[2 * position], ranks[2 * position + 1] = rank, tie_breaker

    @kernel
    def _is_subset(self, inner: int, outer: int) -> bool:
        if self.signatures[inner] & ~self.signatures[outer]:
            return False
        found = 0
        for index in range(self.sizes[outer]):
            if found < self.sizes[inner]:
                found += (
                    self.leaves[inner * MAX_CUT_SIZE + found] == self.leaves[outer * MAX_CUT_SIZE + index]
                )
        return bool(found == self.sizes[inner])

    @kernel
    def _move_cut(self, base: int, source: int, target: int) -> None:
        self._copy_slot(base + source, base + target)
        self.ranks[2 * target] = self.ranks[2 * source]
        self.ranks[2 * target + 1] = self.ranks[2 * source + 1]

    @kernel
    def _copy_slot(self, source: int, target: int) -> None:
        self.sizes[target], self.entries[target] = self.sizes[source], self.entries[source]
        self.tables[target], self.signatures[target] = self.tables[source], self.signatures[source]
        for index in range(MAX_CUT_SIZE):
            self.leaves[target * MAX_CUT_SIZE + index] = self.leaves[source * MAX_CUT_SIZE + index]

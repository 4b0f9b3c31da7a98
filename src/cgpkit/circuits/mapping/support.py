"""Finding a support for the root: a few divisors whose values determine it on its care set.

The care patterns are divided into rows by the support's values. A row with patterns of both the on-set and
the off-set is a conflict, and only a divisor that differs on two such patterns can resolve it.

References:
    Mishchenko, Brayton, Jiang and Jang, "Scalable Don't-Care-Based Logic Optimization and Resynthesis",
    FPGA, 2009.
"""

import numpy as np

from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.nodes import MAX_FANINS
from cgpkit.circuits.mapping.simulation import MappedSimulator
from cgpkit.circuits.optimization.simulation import WIDE
from cgpkit.jit.bits import find_lowest_bit
from cgpkit.jit.simd import SimdVector, any_lane, count_ones_per_lane, load, store, sum_lanes
from cgpkit.jit.struct import Bytes, Ints, Struct, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.runtime.random import Random

MAX_SUPPORT = 2 * MAX_FANINS - 1
ON, OFF, CONFLICT = 1, 2, 3  # the flags of a row; 0 is a don't-care

_MAX_ROWS = 1 << MAX_SUPPORT
_MAX_JUDGED_CONFLICTS = 8
_MAX_SCORED_DIVISORS = 6
_MAX_ADDED_DIVISORS = 4
_MFFC_DIVISOR_PROBABILITY = 0.3
_MAX_LISTED = 32


class SupportFinder(Struct):
    """After `find_support`, `rows` is the root as an incompletely specified function of `nodes`."""

    graph: MappedGraph
    simulator: MappedSimulator
    random: Random
    expansion_probability: float  # of replacing another member by its fanins
    removal_probability: float  # of removing another member
    max_arrival: float  # of a divisor
    size: int
    removed_node: int  # the last one, which is not chosen again
    first_conflict: int
    conflict_count: int
    work: int
    nodes: Ints
    rows: Bytes
    candidates: Ints
    care_sets: Words  # the on-set and the off-set
    value_masks: Words  # by variable and value: the patterns on which it may have that value
    prefix_masks: Words  # by variable: the care patterns that match a row in it and in those above
    conflicts: Words  # the patterns of each, alternately in the first half and in the second

    def __init__(
        self,
        simulator: MappedSimulator,
        random: Random,
        expansion_probability: float,
        removal_probability: float,
    ) -> None:
        self.graph, self.simulator, self.random = simulator.graph, simulator, random
        self.expansion_probability, self.removal_probability = expansion_probability, removal_probability
        self.nodes, self.rows = np.zeros(_MAX_LISTED, np.int32), np.zeros(_MAX_ROWS, np.uint8)
        self.candidates = np.zeros(self.graph.capacity, np.int32)
        self.care_sets, self.value_masks, self.prefix_masks, self.conflicts = (
            aligned_zeros(WIDE * count, np.int64)
            for count in (2, 2 * MAX_SUPPORT, MAX_SUPPORT + 1, 2 * _MAX_ROWS)
        )

    @kernel
    def compute_care_sets(self) -> None:
        care, value = self.simulator.compute_care_set(0), self.simulator.load_node(self.graph.get_root(), 0)
        store(self.care_sets, 0, care & value)
        store(self.care_sets, WIDE, care & ~value)

    @kernel
    def get_value_mask(self, node: int, value: int) -> SimdVector:
        return self.simulator.merge_rails(self.simulator.load_literal(2 * node + 1 - value, 0))

    @kernel
    def matches_root(self, node: int) -> bool:
        value = self.simulator.load_node(node, 0)
        return not any_lane(load(self.care_sets, 0, WIDE) & ~value | load(self.care_sets, WIDE, WIDE) & value)

    @shared_kernel
    def add_fanins(self, node: int) -> None:
        for pin in range(self.graph.get_arity(node)):
            fanin, is_new = self.graph.get_fanin(node, pin) >> 1, True
            for index in range(self.size):
                is_new &= self.nodes[index] != fanin
            self.nodes[self.size] = fanin
            self.size += is_new

    @kernel
    def remove_member(self, index: int) -> int:
        node, self.size = self.nodes[index], self.size - 1
        self.nodes[index] = self.nodes[self.size]
        return node  # type: ignore[no-any-return]

    @kernel
    def draw_initial_support(self, max_size: int) -> None:
        """Start from the root's fanins, expand some, remove some, and shuffle the rest."""
        graph, random, nodes = self.graph, self.random, self.nodes
        self.size = self.removed_node = 0
        self.add_fanins(graph.get_root())
        for _ in range(3):
            if not self.size or random.uniform() >= self.expansion_probability:
                break
            index = random.below(self.size)
            if nodes[index] >= graph.first_gate:
                self.add_fanins(self.remove_member(index))
        for index in range(self.size - 1, -1, -1):
            if graph.timer.get_arrival(nodes[index]) > self.max_arrival:
                self.remove_member(index)
        while self.size > max_size or (self.size and random.uniform() < self.removal_probability):
            self.removed_node = self.remove_member(random.below(self.size))
        for index in range(1, self.size):
            other = random.below(index + 1)
            nodes[index], nodes[other] = nodes[other], nodes[index]

    @shared_kernel
    def find_support(self, max_size: int, working_size: int) -> bool:
        """Return whether an irredundant support of at most `max_size` divisors was found.

        It may have `working_size` before the redundant ones are removed.
        """
        self.draw_initial_support(working_size)
        on, off = load(self.care_sets, 0, WIDE), load(self.care_sets, WIDE, WIDE)
        store(self.conflicts, 0, on | off)
        self.first_conflict, self.conflict_count = 0, int(any_lane(on) & any_lane(off))
        for variable in range(self.size):
            self.split_conflicts(self.nodes[variable])
        for _ in range(_MAX_ADDED_DIVISORS):
            if not self.conflict_count:
                break
            divisor = self.choose_divisor() if self.size < working_size else 0
            if not divisor:
                return False
            self.nodes[self.size], self.size = divisor, self.size + 1
            self.split_conflicts(divisor)
        if self.conflict_count:
            return False
        self.tabulate_rows()
        variable = 0  # the added divisors are last, so that they displace the old ones
        while variable < self.size:
            variable += not self.remove_if_redundant(variable)
        return self.size <= max_size

    @shared_kernel
    def split_conflicts(self, node: int) -> None:
        """Divide each conflict by the value of `node`, and keep the parts that are still conflicts."""
        start, end = self.first_conflict, self.first_conflict + self.conflict_count
        self.first_conflict = target = start ^ _MAX_ROWS
        for value in range(2):
            value_mask = self.get_value_mask(node, value)
            on, off = (
                value_mask & load(self.care_sets, 0, WIDE),
                value_mask & load(self.care_sets, WIDE, WIDE),
            )
            for source in range(start, end):
                mask = load(self.conflicts, WIDE * source, WIDE)
                store(self.conflicts, WIDE * target, mask & (on | off))
                target += any_lane(mask & on) & any_lane(mask & off)
        self.work += 4 + 6 * self.conflict_count
        self.conflict_count = target - self.first_conflict

    @kernel
    def get_judged_conflicts(self) -> tuple[int, int]:
        """Return the range of those in `conflicts` by which divisors are chosen."""
        return self.first_conflict, self.first_conflict + min(self.conflict_count, _MAX_JUDGED_CONFLICTS)

    @shared_kernel
    def tabulate_rows(self) -> None:
        """Fill `rows`, depth-first from the highest variable, skipping empty subtrees."""
        size, prefixes, values = self.size, self.prefix_masks, self.value_masks
        on, off = load(self.care_sets, 0, WIDE), load(self.care_sets, WIDE, WIDE)
        for variable in range(size):
            for value in range(2):
                store(values, WIDE * (2 * variable + value), self.get_value_mask(self.nodes[variable], value))
        for row in range(1 << size):
            self.rows[row] = 0
        store(prefixes, WIDE * size, on | off)
        row = 0
        while row < 1 << size:
            variable = find_lowest_bit(row) + 1 if row else size
            mask = load(prefixes, WIDE * variable, WIDE)
            while variable and any_lane(mask):
                variable -= 1
                mask &= load(values, WIDE * (2 * variable + (row >> variable & 1)), WIDE)
                store(prefixes, WIDE * variable, mask)
            self.rows[row] = any_lane(mask & on) * ON | any_lane(mask & off) * OFF
            row += 1 << variable
            self.work += 5

    @kernel
    def draw_pattern(self, conflict: int, side: int) -> int:
        """Return a random pattern of a conflict in one of the care sets, as 64 * word + bit."""
        start, bits = self.random.below(64 * WIDE), 0
        word, shift = start >> 6, start & 63
        while not bits:
            word = (word + 1) & WIDE - 1
            bits = self.conflicts[WIDE * conflict + word] & self.care_sets[WIDE * side + word]
        return 64 * word + find_lowest_bit(bits >> shift << shift if bits >> shift else bits)

    @kernel
    def collect_candidates(self) -> int:
        """List the divisors that have opposite known values on two patterns of a random conflict."""
        graph, simulator, count = self.graph, self.simulator, 0
        start, end = self.get_judged_conflicts()
        conflict = start + self.random.below(end - start)
        first, second = self.draw_pattern(conflict, 0), self.draw_pattern(conflict, 1)
        first_may, first_must = simulator.select_rail(first & 63, 0), simulator.select_rail(first & 63, 1)
        second_may, second_must = simulator.select_rail(second & 63, 0), simulator.select_rail(second & 63, 1)
        for index in range(1, graph.tfo_start):
            node = graph.order[index]
            a, b = (
                simulator.signatures[WIDE * node + (first >> 6)],
                simulator.signatures[WIDE * node + (second >> 6)],
            )
            self.candidates[count] = node
            count += (a >> first_must & ~(b >> second_may) | b >> second_must & ~(a >> first_may)) & 1
        self.work += graph.tfo_start
        return count

    @kernel
    def resolves_conflicts(self, node: int) -> bool:
        on, off = load(self.care_sets, 0, WIDE), load(self.care_sets, WIDE, WIDE)
        value = self.simulator.load_node(node, 0)
        differing, agreeing = on & ~value | off & value, on & value | off & ~value
        start, end = self.get_judged_conflicts()
        for conflict in range(start, end):
            mask = load(self.conflicts, WIDE * conflict, WIDE)
            if any_lane(mask & differing) & any_lane(mask & agreeing):
                return False
        return True

    @kernel
    def count_remaining_pairs(self, node: int) -> int:
        on, off, total = load(self.care_sets, 0, WIDE), load(self.care_sets, WIDE, WIDE), 0
        start, end = self.get_judged_conflicts()
        for value in range(2):
            value_mask = self.get_value_mask(node, value)
            for conflict in range(start, end):
                mask = value_mask & load(self.conflicts, WIDE * conflict, WIDE)
                total += sum_lanes(count_ones_per_lane(mask & on)) * sum_lanes(
                    count_ones_per_lane(mask & off)
                )
        self.work += 6 * (end - start)
        return total

    @shared_kernel
    def choose_divisor(self) -> int:
        """Return one that resolves all conflicts, or else the best of a few, or 0."""
        graph, count = self.graph, self.collect_candidates()
        allows_mffc = self.random.uniform() < _MFFC_DIVISOR_PROBABILITY
        kept_count = 0
        for index in range(count):
            node = self.candidates[index]
            self.candidates[kept_count] = node
            is_available = (allows_mffc | (graph.fanout_counts[2 * node] != 0)) & (node != self.removed_node)
            kept_count += (
                is_available
                & (graph.timer.get_arrival(node) <= self.max_arrival)
                & (not graph.adds_path(node))
            )
        self.work += 4 * count
        position = self.random.below(kept_count)
        for _ in range(kept_count):
            position = position + 1 if position + 1 < kept_count else 0
            if self.resolves_conflicts(self.candidates[position]):
                return self.candidates[position]  # type: ignore[no-any-return]
        best_node, best_score = 0, 1 << 62
        for _ in range(min(kept_count, _MAX_SCORED_DIVISORS)):
            node = self.candidates[self.random.below(kept_count)]
            score = self.count_remaining_pairs(node)
            if score < best_score:
                best_node, best_score = node, score
        return best_node

    @shared_kernel
    def remove_if_redundant(self, variable: int) -> bool:
        rows, bit = self.rows, 1 << variable
        for row in range(1 << self.size - 1):
            low = row + (row & -bit)
            if rows[low] | rows[low + bit] == CONFLICT:
                return False
        for row in range(1 << self.size - 1):
            low = row + (row & -bit)
            rows[row] = rows[low] | rows[low + bit]
        self.size -= 1
        for index in range(variable, self.size):
            self.nodes[index] = self.nodes[index + 1]
        return True

    @kernel
    def get_row_set(self, flag: int) -> int:
        """Return the table of the rows that have `flag`, for a support of at most six."""
        table = 0
        for row in range(1 << self.size):
            table |= (self.rows[row] == flag) << row
        return table

    @shared_kernel
    def compute_retained_cost(self) -> int:
        """Return the cost of the part of the dereferenced MFFC that the support keeps."""
        cost = 0
        for index in range(self.size):
            cost += self.graph.reference(self.nodes[index], 1)
        for index in range(self.size):
            self.graph.reference(self.nodes[index], -1)
        return cost

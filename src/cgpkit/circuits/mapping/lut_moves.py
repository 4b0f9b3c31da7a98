"""The moves on LUTs: one or two LUTs on a new support, or on the leaves of a small cone."""

from dataclasses import dataclass

import numpy as np

from cgpkit.circuits.mapping.decomposition import MAX_CONE_NODES, Decomposer
from cgpkit.circuits.mapping.moves import NO_NODE, Proposer
from cgpkit.circuits.mapping.nodes import MAX_FANINS, VARIABLES, flip_variable
from cgpkit.circuits.mapping.support import OFF, ON, SupportFinder
from cgpkit.circuits.optimization.ternary import TernarySimulator
from cgpkit.circuits.optimization.windowing.simulation import MAX_SIMULATED_LEAVES
from cgpkit.jit.bits import count_ones
from cgpkit.jit.simd import any_lane
from cgpkit.jit.struct import Ints, kernel, shared_kernel

_MFFC_BONUS = 0.7  # on a random score from 0 to 1, by which a cone chooses its next node


@dataclass(frozen=True)
class LutMoveParameters:
    """The mix of moves on LUTs.

    Attributes:
        repack_probability: Of a move that collapses a small cone and decomposes its exact function again.
        narrow_repack_probability: The same in a window of few leaves, where other moves need no SAT call.
        max_support: Of two LUTs that use don't-cares. Simulation misses too many rows of a larger one.
        random_fill_probability: That don't-cares get random values, and not those of adjacent rows.
        split_probability: Of trying two LUTs where one would do, if the budget allows.
        refill_probability: Of trying other values for the don't-cares of a LUT that keeps its fanins.
        decomposition_attempts: The partitions of the support that are tried for two LUTs.
        partition_noise: The mean of the noise with which they differ from the present partition.
    """

    repack_probability: float = 0.75
    narrow_repack_probability: float = 0.15
    max_support: int = 8
    random_fill_probability: float = 0.2
    split_probability: float = 0.5
    refill_probability: float = 0.7
    decomposition_attempts: int = 6
    partition_noise: float = 1.5


class LutProposer(Proposer):
    decomposer: Decomposer
    size: int
    is_ternary: bool
    repack_probability: float
    narrow_repack_probability: float
    max_support: int
    random_fill_probability: float
    split_probability: float
    refill_probability: float
    decomposition_attempts: int
    partition_noise: float
    full_table: int  # of the last LUT, before its unused pins were removed
    fanins: Ints  # of the next LUT

    def __init__(self, support: SupportFinder, size: int, parameters: LutMoveParameters) -> None:
        super().__init__(support)
        for name, value in vars(parameters).items():
            setattr(self, name, value)
        self.decomposer, self.size = Decomposer(support, size), size
        self.max_support = min(parameters.max_support, 2 * size - 1)
        self.is_ternary = isinstance(support.simulator, TernarySimulator)
        self.fanins = np.zeros(MAX_FANINS, np.int32)

    @kernel
    def draw_local_move(self) -> bool:
        self.is_proved = False
        is_narrow = self.graph.first_gate <= 1 + MAX_SIMULATED_LEAVES
        return self.random.uniform() < (
            self.narrow_repack_probability if is_narrow else self.repack_probability
        )

    @shared_kernel
    def propose_local(self, budget: int) -> int:
        support, decomposer, self.new_gate_count = self.support, self.decomposer, 0
        if not self.collect_cone():
            return NO_NODE
        budget, node = budget - support.compute_retained_cost(), NO_NODE
        if support.size <= self.size:
            decomposer.outer_count, decomposer.inner_count = 0, support.size
            for variable in range(support.size):
                decomposer.variables[variable], self.fanins[variable] = variable, support.nodes[variable]
            decomposer.load_cone_rows()
            node = self.add_lut(support.size, decomposer.inner_rows[0], decomposer.inner_rows[1])
        elif budget >= self.get_min_pair_cost():
            decomposer.set_old_inner(decomposer.cone[1])
            node = self.add_lut_pair(True)
        if not node:
            return NO_NODE
        self.simulate_new_nodes()
        self.is_proved = not self.simulator.chunk_count  # otherwise verification also simulates the chunks
        if not self.is_ternary:
            return node
        # Only a signal that both LUTs read can make them pass an X that their function masks.
        inner = self.graph.get_new_node(0)
        if inner != node and decomposer.find_variables(inner) & decomposer.find_variables(node):
            self.is_proved = False
        support.compute_care_sets()
        return node if support.matches_root(node) else NO_NODE

    @kernel
    def collect_cone(self) -> bool:
        """Expand the root's fanins, first those of its MFFC. Return whether two LUTs can read the leaves."""
        graph, support, decomposer = self.graph, self.support, self.decomposer
        support.size, decomposer.cone_size, decomposer.cone[0] = 0, 1, graph.get_root()
        support.add_fanins(graph.get_root())
        while decomposer.cone_size < MAX_CONE_NODES:
            best_index, best_score = -1, 0.0
            for index in range(support.size):
                node = support.nodes[index]
                score = self.random.uniform() + _MFFC_BONUS * (graph.fanout_counts[2 * node] == 0)
                if node >= graph.first_gate and score > best_score:
                    best_index, best_score = index, score
            if best_index < 0:
                break
            decomposer.cone[decomposer.cone_size] = support.remove_member(best_index)
            support.add_fanins(decomposer.cone[decomposer.cone_size])
            decomposer.cone_size += 1
            if support.size < 2 * self.size and self.random.below(3):
                break
        return decomposer.cone_size > 1 and 0 < support.size < 2 * self.size

    @kernel
    def get_min_pair_cost(self) -> int:
        """Return a lower bound on the cost of two LUTs that read the support."""
        costs, pin_count = self.graph.tables.costs, max(self.support.size + 1, 4)
        larger = min(pin_count - 2, self.size)
        return costs[larger] + costs[pin_count - larger]  # type: ignore[no-any-return]

    @shared_kernel
    def propose_replacement(self, budget: int) -> int:
        graph, support, costs, self.new_gate_count = self.graph, self.support, self.graph.tables.costs, 0
        max_size = self.max_support if budget >= 2 * costs[2] else self.size
        if not support.find_support(max_size, min(max_size + 1, max(self.max_support, self.size + 1))):
            return NO_NODE
        budget -= support.compute_retained_cost()
        if support.size == 1 and support.matches_root(support.nodes[0]):
            return support.nodes[0]  # type: ignore[no-any-return]
        root, node = graph.get_root(), NO_NODE
        may_split = support.size >= 3 and budget >= self.get_min_pair_cost()
        if may_split and (support.size > self.size or self.random.uniform() < self.split_probability):
            self.decomposer.set_old_inner(self.find_removed_fanin())
            node = self.add_lut_pair(False)
        is_refill = False
        if not node and support.size <= self.size and costs[support.size] <= budget:
            is_refill = (
                support.size == graph.get_arity(root) == count_ones(self.decomposer.find_variables(root))
            )
            if is_refill and self.random.uniform() >= self.refill_probability:
                return NO_NODE
            for pin in range(support.size):
                self.fanins[pin] = support.nodes[pin]
            node = self.add_lut(support.size, support.get_row_set(ON), support.get_row_set(OFF))
        if not node:
            return NO_NODE
        self.simulate_new_nodes()
        if is_refill and not any_lane(self.simulator.load_node(node, 0) ^ self.simulator.load_node(root, 0)):
            return NO_NODE  # it changes nothing, and its proof would be most of its time
        return node if support.matches_root(node) else NO_NODE

    @kernel
    def find_removed_fanin(self) -> int:
        """Return the root's fanin that reads the most of the support, and is not in it; or else 0."""
        graph, root, best_node, best_count = self.graph, self.graph.get_root(), 0, 0
        for pin in range(graph.get_arity(root)):
            node = graph.get_fanin(root, pin) >> 1
            count = count_ones(self.decomposer.find_variables(node))
            for variable in range(self.support.size):
                count *= self.support.nodes[variable] != node
            if count > best_count:
                best_node, best_count = node, count
        return best_node

    @shared_kernel
    def add_lut_pair(self, is_exact: bool) -> int:
        """Decompose the cone's exact function, or the support's rows. Return the outer LUT, or `NO_NODE`."""
        decomposer, nodes, count = self.decomposer, self.support.nodes, self.support.size
        for _ in range(self.decomposition_attempts):
            if not decomposer.draw_partition(1 + self.partition_noise * self.random.draw_exponential()):
                continue
            if is_exact:
                decomposer.load_cone_rows()
            else:
                decomposer.load_support_rows()
            if not decomposer.color_inner_rows():
                continue
            outer_count, inner_count = decomposer.outer_count, decomposer.inner_count
            for pin in range(inner_count):
                self.fanins[pin] = nodes[decomposer.variables[count - inner_count + pin]]
            inner = self.add_lut(inner_count, decomposer.inner_on_rows, decomposer.inner_off_rows)
            for pin in range(outer_count):
                self.fanins[pin] = nodes[decomposer.variables[pin]]
            self.fanins[outer_count] = inner
            on_rows, off_rows = decomposer.compute_outer_rows(self.full_table)
            node = self.add_lut(outer_count + 1, on_rows, off_rows)
            arity = self.graph.get_arity(node)
            if (
                arity
                and self.graph.get_fanin(node, arity - 1) == 2 * inner
                and self.graph.get_arity(inner) > 1
            ):
                return node
            self.new_gate_count = 0
        return NO_NODE

    @shared_kernel
    def add_lut(self, arity: int, on_rows: int, off_rows: int) -> int:
        """Create a LUT on `fanins`, with values for its don't-cares, and without the pins that it ignores."""
        for variable in range(arity, MAX_FANINS):
            on_rows, off_rows = on_rows | on_rows << (1 << variable), off_rows | off_rows << (1 << variable)
        noise = self.random.draw_word() if self.random.uniform() < self.random_fill_probability else 0
        pins = 0
        for variable in range(MAX_FANINS):
            flipped_on, flipped_off = flip_variable(on_rows, variable), flip_variable(off_rows, variable)
            if variable < arity and flipped_on & off_rows:
                pins |= 1 << variable
            else:
                on_rows, off_rows, noise = (
                    on_rows | flipped_on,
                    off_rows | flipped_off,
                    noise & VARIABLES[variable],
                )
                noise |= flip_variable(noise, variable)
        if noise:
            on_rows |= noise & ~off_rows
        else:
            variable = self.random.below(arity)
            for _ in range(arity):
                variable, free_rows = variable + 1 if variable + 1 < arity else 0, ~(on_rows | off_rows)
                on_rows |= flip_variable(on_rows, variable) & free_rows
                off_rows |= flip_variable(off_rows, variable) & free_rows
        self.full_table, table, count = on_rows, on_rows, 0
        for variable in range(arity):
            if pins >> variable & 1:
                table = move_variable(table, variable, count)
                self.fanins[count], count = self.fanins[variable], count + 1
        node = self.add_node(count, table)
        for pin in range(count):
            self.graph.set_fanin(node, pin, 2 * self.fanins[pin])
        return node


@kernel
def move_variable(table: int, source: int, target: int) -> int:
    """Return `table` with the variable `source` renamed to `target`, on which it must not depend."""
    differs = VARIABLES[source] ^ VARIABLES[target]
    return table & ~differs | flip_variable(table, source) & differs

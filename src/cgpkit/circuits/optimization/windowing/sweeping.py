"""SAT sweeping: merging each gate into an equivalent earlier node, however far apart the two are.

References:
    Kuehlmann, "Dynamic Transition Relation Simplification for Bounded Property Checking", ICCAD, 2004.
    Mishchenko, Chatterjee, Brayton and Een, "Improvements to Combinational Equivalence Checking", ICCAD,
    2006.
"""

import numpy as np

from cgpkit.circuits.optimization.objective import Guarantees
from cgpkit.circuits.optimization.resubstitution import NO_LITERAL
from cgpkit.circuits.optimization.windowing.context import draw_biased_word
from cgpkit.circuits.optimization.windowing.insertion import get_slot
from cgpkit.circuits.optimization.windowing.solver import FALSE, UNSAT, CnfEncoding, SatSolver
from cgpkit.circuits.optimization.windowing.ternary import DualRailEncoding
from cgpkit.circuits.optimization.windowing.view import NetworkView, simulate_gate
from cgpkit.jit.bits import multiply_low, shift_right, to_signed
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Ints, Struct, Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

_PATTERN_WORDS = 256
_SMALL_TFI_SIZE, _LARGE_TFI_SIZE = 16, 200  # the TFI gates that the first and the second query encode
_MAX_CONFLICTS = 50
_MAX_PATH_NODES = 1000  # of each TFI, that are searched to show that a merge adds no path
_MAX_CANDIDATES = 2  # the latest nodes in the same hash bucket
_MAX_NEIGHBORS, _MAX_FANOUTS, _MAX_NEIGHBOR_QUERIES = 96, 6, 12
_HASH_MULTIPLIER = to_signed(0xD1342543DE82EF95)


class SatSweeper(Struct):
    """Random simulation finds equivalence candidates, and SAT on their nearest TFI gates proves them."""

    network: NetworkView
    solver: SatSolver
    random: Random
    preserves_depth: bool
    preserves_paths: bool
    encoding: CnfEncoding
    values: Words  # by node: one word of its signature at a time
    hashes: Words  # by node: of its whole signature, invariant under complementation
    phases: Ints  # by node: its value on the first pattern
    hash_table: Ints  # the latest node in each bucket
    next_candidate: Ints  # by node: the previous node in its bucket
    replacements: Ints  # by node: the literal that it is merged into, or `NO_LITERAL`
    first_fanout_pin: Ints  # by node: the head of a linked list of its fanout pins after the merges, or 0
    next_fanout_pin: Ints
    neighbors: Ints
    visit_marks: Ints  # by node: the last node that had it as a neighbor
    tfi_marks: Ints  # by node: the last `search_count` at which it was reached
    tfi_queue: Ints
    search_count: int

    def __init__(
        self, view: NetworkView, random: Random, guarantees: Guarantees, *, preserves_depth: bool
    ) -> None:
        self.network, self.random, count = view, random, view.node_count
        self.preserves_depth, self.preserves_paths = preserves_depth, guarantees.paths
        encoding_class = DualRailEncoding if guarantees.unknowns else CnfEncoding
        self.encoding = encoding_class(count, 2 * _LARGE_TFI_SIZE + 4, 2 * _LARGE_TFI_SIZE + 4)
        self.solver = self.encoding.solver
        self.tfi_marks, self.tfi_queue = np.zeros(count, np.int32), np.zeros(_MAX_PATH_NODES + 2, np.int32)
        self.values, self.hashes = np.zeros((2, count), dtype=np.int64)
        self.phases, self.next_candidate, self.first_fanout_pin, self.visit_marks = np.zeros(
            (4, count), np.int32
        )
        self.next_fanout_pin = np.zeros(2 * count, dtype=np.int32)
        self.neighbors = np.zeros(_MAX_NEIGHBORS + _MAX_FANOUTS + 2, dtype=np.int32)
        self.replacements = np.full(count, NO_LITERAL, np.int32)
        self.hash_table = np.zeros(4 << count.bit_length(), dtype=np.int32)

    @kernel
    def simulate_word(self, word: int) -> None:
        view, values, bias = self.network, self.values, word & 7
        runs = self.random.draw_word()
        for node in range(1, view.node_count):
            if node < view.first_gate and word >= _PATTERN_WORDS // 4:
                # Runs of equal inputs, such as the high bits of a small number.
                runs ^= draw_biased_word(self.random, 6 + (word & 6))
                value = self.random.draw_word() & runs ^ -(word & 9 == 1)
            elif node < view.first_gate:
                value = draw_biased_word(self.random, bias if word & 8 else self.random.below(8))
            else:
                value = simulate_gate(view.gates, node, values)
            values[node] = value
            if word == 0:
                self.phases[node] = value & 1
            key = multiply_low(self.hashes[node] ^ value ^ -self.phases[node], _HASH_MULTIPLIER)
            self.hashes[node] = key ^ shift_right(key, 29)

    @kernel
    def get_representative(self, literal: int) -> int:
        replacement: int = self.replacements[literal >> 1]
        return literal if replacement == NO_LITERAL else replacement ^ literal & 1

    @shared_kernel
    def encode_literal(self, literal: int) -> int:
        return self.encoding.map_literal(self.get_representative(literal))

    @shared_kernel
    def prove_equivalent(self, node: int, literal: int, max_gates: int) -> bool:
        view, solver, index = self.network, self.solver, 0
        self.encoding.start_query()
        self.encoding.require_change(FALSE, self.encode_literal(2 * node), self.encode_literal(literal))
        while index < min(self.encoding.queue_size, max_gates):
            node = self.encoding.queue[index]
            index += 1
            if node >= view.first_gate:
                left = self.encode_literal(view.get_fanin(node, 0))
                right = self.encode_literal(view.get_fanin(node, 1))
                self.encoding.add_gate(self.encoding.literals[node], view.gates[3 * node], left, right)
        self.encoding.clear()
        return solver.solve(_MAX_CONFLICTS) == UNSAT

    @shared_kernel
    def mark_tfi(self, root: int) -> bool:
        """Mark the TFI of `root` up to this search's earlier marks. Return whether those enclose it."""
        view, marks, queue, mark = self.network, self.tfi_marks, self.tfi_queue, self.search_count
        queue[0], index, size, is_enclosed = root, 0, int(root != 0 and marks[root] < mark), True
        marks[root] = mark
        while index < size < _MAX_PATH_NODES:
            node = queue[index]
            index += 1
            is_enclosed &= node >= view.first_gate
            for pin in range(2):
                fanin = self.get_representative(view.get_fanin(node, pin)) >> 1
                if fanin and marks[fanin] < mark:
                    marks[fanin], queue[size] = mark, fanin
                    size += 1
        return is_enclosed and index == size

    @kernel
    def adds_path(self, node: int, candidate: int) -> bool:
        """Return whether `candidate` may have a path from an input that `node` lacks."""
        self.search_count += 1
        self.mark_tfi(node)
        return not self.mark_tfi(candidate)

    @shared_kernel
    def try_merge(self, node: int, candidate: int, tries_large_tfi: bool) -> bool:
        view, literal = self.network, 2 * candidate + (self.phases[node] ^ self.phases[candidate])
        is_late = view.levels[candidate] + (literal & view.inverter_delay) > view.levels[node]
        if (
            self.hashes[node] != self.hashes[candidate]
            or node < view.first_gate
            or (self.preserves_depth and is_late)
        ):
            return False
        is_proved = self.prove_equivalent(node, literal, _SMALL_TFI_SIZE) or (
            tries_large_tfi and self.prove_equivalent(node, literal, _LARGE_TFI_SIZE)
        )
        if is_proved and not (self.preserves_paths and self.adds_path(node, candidate)):
            self.replacements[node] = literal
        return self.replacements[node] != NO_LITERAL  # type: ignore[no-any-return]

    @kernel
    def add_neighbor(self, node: int, neighbor: int, count: int) -> int:
        self.neighbors[count] = neighbor
        is_new: bool = self.visit_marks[neighbor] != node
        self.visit_marks[neighbor] = node
        return count + is_new

    @shared_kernel
    def try_neighbors(self, node: int) -> bool:
        """Try the structurally near candidates, since all nearly constant gates share one hash."""
        count, index, query_count = self.add_neighbor(node, node, 0), 0, 0
        while index < count and query_count < _MAX_NEIGHBOR_QUERIES:
            neighbor = self.neighbors[index]
            index += 1
            if neighbor != node and self.hashes[neighbor] == self.hashes[node]:
                if self.try_merge(node, neighbor, False):
                    return True
                query_count += 1
            if count < _MAX_NEIGHBORS:
                for pin in range(2):
                    fanin = self.get_representative(self.network.get_fanin(neighbor, pin)) >> 1
                    count = self.add_neighbor(node, fanin, count)
                pin = self.first_fanout_pin[neighbor]
                for _ in range(_MAX_FANOUTS if neighbor else 0):
                    count, pin = self.add_neighbor(node, pin >> 1, count), self.next_fanout_pin[pin]
        return False

    @kernel
    def add_representative(self, node: int, slot: int) -> None:
        self.next_candidate[node], self.hash_table[slot] = self.hash_table[slot], node
        for pin in range(2):
            fanin = self.get_representative(self.network.get_fanin(node, pin)) >> 1
            self.next_fanout_pin[2 * node + pin] = self.first_fanout_pin[fanin]
            self.first_fanout_pin[fanin] = 2 * node + pin


@entry
def find_equivalences(sweeper: SatSweeper) -> None:
    """Fill `sweeper.replacements`, in topological order."""
    for word in range(_PATTERN_WORDS):
        sweeper.simulate_word(word)
    for node in range(1, sweeper.network.node_count):
        slot = get_slot(sweeper.hashes[node], sweeper.hash_table)
        candidate = sweeper.hash_table[slot]
        is_merged = sweeper.try_merge(node, 0, True) or (candidate != 0 and sweeper.try_neighbors(node))
        for _ in range(_MAX_CANDIDATES):
            is_merged = is_merged or (candidate != 0 and sweeper.try_merge(node, candidate, True))
            candidate = sweeper.next_candidate[candidate]
        if not is_merged:
            sweeper.add_representative(node, slot)

"""The moves on library cells: a tree of cells on a new support, another size, swapped pins, or a buffer."""

from dataclasses import dataclass

import numpy as np

from cgpkit.circuits.mapping.moves import NO_NODE, Proposer
from cgpkit.circuits.mapping.nodes import MAX_FANINS
from cgpkit.circuits.mapping.structures import (
    BLOCK_LENGTH,
    BLOCK_WORDS,
    TREE_LENGTH,
    VARIABLE_BITS,
    StructureTable,
    list_symmetric_pins,
)
from cgpkit.circuits.mapping.support import OFF, ON, SupportFinder
from cgpkit.circuits.mapping.technology import LANES, CellTechnology
from cgpkit.jit.bits import clear_lowest_bit, find_lowest_bit
from cgpkit.jit.simd import any_lane, broadcast, load, store
from cgpkit.jit.struct import Ints, kernel, shared_kernel

_MAX_MATCHES = 64
_MAX_ATTEMPTS = 4


@dataclass(frozen=True)
class CellMoveParameters:
    """The mix of moves on cells.

    Attributes:
        local_probability: Of a move that keeps the root's function: a resize, a pin swap or a buffer.
        buffer_probability: That a local move adds a buffer, if the budget allows one.
        match_count: A replacement is drawn from this many of the cheapest matching trees.
    """

    local_probability: float = 0.12
    buffer_probability: float = 0.5
    match_count: int = 48


class CellProposer(Proposer):
    structures: StructureTable
    local_probability: float
    buffer_probability: float
    match_count: int
    usable_count: int
    buffer_type: int  # the smallest, or -1
    size_counts: Ints  # by type: the usable types with its function
    sizes: Ints  # by type: a row of those, from the smallest
    symmetric_pins: Ints  # by type and pin: the bit set of the pins that it can be swapped with
    matches: Ints

    def __init__(
        self,
        support: SupportFinder,
        technology: CellTechnology,
        structures: StructureTable,
        parameters: CellMoveParameters,
    ) -> None:
        super().__init__(support)
        self.structures, self.usable_count = structures, technology.usable_count
        self.local_probability, self.buffer_probability = (
            parameters.local_probability,
            parameters.buffer_probability,
        )
        self.match_count, self.matches = (
            min(parameters.match_count, _MAX_MATCHES),
            np.zeros(_MAX_MATCHES, np.int32),
        )
        functions, families = (
            [(gate.arity, gate.table) for gate in technology.gates],
            dict[tuple[int, int], list[int]](),
        )
        for node_type, function in enumerate(functions[: self.usable_count]):
            families.setdefault(function, []).append(node_type)
        self.buffer_type = families.get((1, 0b10), [-1])[0]
        sizes = [families.get(function, []) for function in functions]
        self.size_counts = np.array(list(map(len, sizes)), np.int32)
        self.sizes = np.array([np.resize(row, self.size_counts.max()) for row in sizes], np.int32)
        partners = np.zeros((len(functions), MAX_FANINS), np.int32)
        for node_type, (arity, table) in enumerate(functions):
            for low, high in list_symmetric_pins(table, arity):
                partners[node_type, [low, high]] |= 1 << np.array([high, low], np.int32)
        self.symmetric_pins = partners

    @kernel
    def draw_local_move(self) -> bool:
        return self.random.uniform() < self.local_probability

    @kernel
    def add_cell(self, node_type: int) -> int:
        return self.add_node(node_type, self.graph.tables.functions[node_type])

    @shared_kernel
    def draw_size(self, node_type: int, budget: int) -> int:
        """Return another usable size of `node_type` within `budget`; or else itself, or -1."""
        sizes, count = self.sizes[node_type * (len(self.sizes) // len(self.size_counts)) :], 0
        while count < self.size_counts[node_type] and self.graph.tables.costs[sizes[count]] <= budget:
            count += 1
        if not count:
            return -1
        index = self.random.below(count)
        return sizes[(index + (sizes[index] == node_type)) % count]  # type: ignore[no-any-return]

    @shared_kernel
    def propose_local(self, budget: int) -> int:
        graph, random, root = self.graph, self.random, self.graph.get_root()
        node_type, arity, self.new_gate_count = graph.get_type(root), graph.get_arity(root), 0
        self.support.size = 0
        self.support.add_fanins(root)
        budget -= self.support.compute_retained_cost()
        pin, other_pin, buffer_type = random.below(arity), random.below(arity), -1
        if self.buffer_type >= 0 and random.uniform() < self.buffer_probability:
            buffer_type = self.draw_size(self.buffer_type, budget - graph.get_cost(root))
        if buffer_type >= 0:
            budget -= graph.tables.costs[buffer_type]
        swaps_pins = self.symmetric_pins[MAX_FANINS * node_type + pin] >> other_pin & 1
        if node_type >= self.usable_count or not (swaps_pins or buffer_type >= 0) or random.below(4) == 0:
            node_type = self.draw_size(node_type, budget)
        if (
            node_type < 0
            or not arity
            or (node_type == graph.get_type(root) and not swaps_pins and buffer_type < 0)
        ):
            return NO_NODE
        buffers_pin, fanin = buffer_type >= 0 and random.below(2) == 0, graph.get_fanin(root, pin)
        if buffers_pin:
            buffer = self.add_cell(buffer_type)
            graph.set_fanin(buffer, 0, fanin)
            fanin = 2 * buffer
        node = self.add_cell(node_type)
        for index in range(arity):
            graph.set_fanin(node, index, graph.get_fanin(root, index))
        if swaps_pins:
            graph.set_fanin(node, pin, graph.get_fanin(root, other_pin))
        graph.set_fanin(node, other_pin if swaps_pins else pin, fanin)
        if buffer_type >= 0 and not buffers_pin:
            fanin, node = 2 * node, self.add_cell(buffer_type)
            graph.set_fanin(node, 0, fanin)
        self.simulate_new_nodes()
        return node

    @shared_kernel
    def propose_replacement(self, budget: int) -> int:
        graph, support, self.new_gate_count = self.graph, self.support, 0
        if not support.find_support(MAX_FANINS, MAX_FANINS + 1):
            return NO_NODE
        budget -= support.compute_retained_cost()
        node = support.nodes[0]
        if support.size == 1 and support.matches_root(node):
            shares_port = graph.port_counts[graph.get_root()] and (
                node < graph.first_gate or graph.port_counts[node]
            )
            if not shares_port and self.random.below(4):
                return node  # type: ignore[no-any-return]
        count = self.collect_matches(budget)
        for attempt in range(min(_MAX_ATTEMPTS, 2 * count)):
            entry = self.matches[self.random.below(count)]
            node = self.build_tree(entry, budget - self.structures.costs[entry] if attempt & 1 else -1)
            if self.is_on_time(node):
                self.simulate_new_nodes()
                if support.matches_root(node):  # a tree that repeats a variable may lose an unknown
                    return node
        return NO_NODE

    @kernel
    def collect_matches(self, budget: int) -> int:
        """List the cheapest entries within `budget` that match the support's rows, and return their count."""
        structures, support, count = self.structures, self.support, 0
        on_rows = support.get_row_set(ON)
        care_rows = on_rows | support.get_row_set(OFF)
        for block in range(structures.first_blocks[support.size], structures.first_blocks[support.size + 1]):
            if structures.costs[BLOCK_LENGTH * block] > budget:
                break
            entries, rows = broadcast(-1, BLOCK_WORDS), care_rows
            while rows and any_lane(entries):
                row, rows = find_lowest_bit(rows), clear_lowest_bit(rows)
                column = load(
                    structures.columns, structures.block_offsets[block] + BLOCK_WORDS * row, BLOCK_WORDS
                )
                entries &= column ^ (on_rows >> row & 1) - 1
            support.work += 12
            for word in range(BLOCK_WORDS if any_lane(entries) else 0):
                bits = entries[word]
                while bits:
                    entry, bits = (
                        BLOCK_LENGTH * block + 64 * word + find_lowest_bit(bits),
                        clear_lowest_bit(bits),
                    )
                    if structures.costs[entry] > budget or count == self.match_count:
                        return count
                    self.matches[count], count = entry, count + 1
        return count

    @shared_kernel
    def build_tree(self, entry: int, sizing_budget: int) -> int:
        """Create and time the cells of `entry`. With a `sizing_budget` of at least 0, resize the top one."""
        graph, timer, structures = self.graph, self.graph.timer, self.structures
        tree, variables = (
            structures.trees[TREE_LENGTH * structures.entry_trees[entry] :],
            structures.entry_variables[entry],
        )
        node = self.new_gate_count = 0
        for index in range(tree[0]):
            cell = tree[1 + index * (1 + MAX_FANINS) :]
            node_type = cell[0]
            if sizing_budget >= 0 and index == tree[0] - 1:
                node_type = self.draw_size(node_type, sizing_budget + graph.tables.costs[node_type])
            node = self.add_cell(node_type)
            for pin in range(graph.get_arity(node)):
                source = cell[1 + pin]
                if source < MAX_FANINS:
                    fanin = self.support.nodes[variables >> VARIABLE_BITS * source & (1 << VARIABLE_BITS) - 1]
                else:
                    fanin = graph.get_new_node(source - MAX_FANINS)
                    store(
                        timer.timings,
                        LANES * fanin,
                        timer.compute_timing(fanin, timer.get_pin_load(node, pin)),
                    )
                graph.set_fanin(node, pin, 2 * fanin)
        store(timer.timings, LANES * node, timer.compute_timing(node, timer.get_load(graph.get_root())))
        self.support.work += 60 * tree[0]
        return node

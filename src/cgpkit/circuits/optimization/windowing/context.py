"""The context of a window: a part of its leaves' transitive fanin (TFI), which it cannot change.

The context yields satisfiability don't-cares: values that the leaves never take together, such as two
states of a controller. Its nodes nearest to the leaves are side divisors, which the window may use at no
cost.
"""

import numpy as np

from cgpkit.circuits.networks.network import XOR
from cgpkit.circuits.optimization.graph import MutableGraph
from cgpkit.circuits.optimization.simulation import WIDE
from cgpkit.circuits.optimization.windowing.partitioning import (
    MAX_LEAVES,
    MAX_TFI_GATES,
    MAX_WINDOW_GATES,
    Partitioner,
    Window,
)
from cgpkit.circuits.optimization.windowing.view import GATE_ROW_LENGTH, GateRows, simulate_gate
from cgpkit.jit.bits import clear_lowest_bit
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Ints, Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

FREE = -1  # the gate type of a context node whose value is unconstrained

_MAX_FANOUTS = 30  # of one node, that are considered as side divisors
_VISITED, _IN_CONTEXT, _QUEUED = 1, 2, 4


@kernel
def draw_biased_word(random: Random, bias: int) -> int:
    """Draw bits that are mostly equal for a high `bias`, since wide ANDs and ORs need such patterns."""
    word = random.draw_word()
    for _ in range(bias >> 1):
        word &= random.draw_word()
    return word ^ -(bias & 1)


class WindowContext(GateRows):
    """The logic around one window. Its local indices are those of `nodes`, which starts with the constant.

    `gates` has a row for each of `nodes`, and then the window's `original_count` gates as they were at first.
    """

    node_count: int
    leaf_count: int  # the window's leaves, and then its side divisors
    gate_count: int
    original_count: int
    output_count: int
    nodes: Ints
    original_outputs: Ints  # by output of the window: the local index of its original gate
    leaves: Ints  # from 1: each leaf's node in the network
    leaf_indices: Ints  # by leaf: its local index
    is_needed: Ints  # by local index: whether its gate was in the UNSAT core of a move
    queue: Ints
    marks: Ints  # by node of the network; all 0 between windows
    free_patterns: Words  # by local index: the signature of a free node
    values: Words  # by local index: one word of its signature
    flips: Words  # by local index: the bits of that word that should change

    def __init__(self, row_length: int = GATE_ROW_LENGTH) -> None:
        self.row_length = row_length
        self.nodes = np.zeros(1 + MAX_LEAVES + 4 * MAX_TFI_GATES, np.int32)
        self.capacity = capacity = len(self.nodes) + MAX_WINDOW_GATES
        self.leaves, self.leaf_indices, self.is_needed, self.queue, self.original_outputs = np.zeros(
            (5, capacity), np.int32
        )
        self.gates, self.marks = np.zeros(row_length * capacity, np.int32), np.zeros(0, np.int32)
        self.free_patterns = np.zeros(WIDE * capacity, np.int64)
        self.values, self.flips = np.zeros((2, capacity), np.int64)

    def load_window(self, partitioner: Partitioner, window: Window) -> None:
        if len(self.marks) < partitioner.network.node_count:
            self.marks = np.zeros(partitioner.network.node_count, np.int32)
        max_gates = min(window.parameters.tfi_ratio * window.gate_count, MAX_TFI_GATES)
        _collect_tfi(
            self, partitioner, window.start, window.leaf_count, max_gates, window.parameters.max_side_divisors
        )
        self.nodes[: self.node_count].sort()
        _assign_local_indices(self, partitioner)

    def list_needed_gates(self) -> list[int]:
        """Return the network's gates that the window's moves relied on, in topological order."""
        if not self.gate_count:
            return []
        count = self.node_count
        is_needed = (self.is_needed[:count] != 0) & (self.gates[:: self.row_length][:count] != FREE)
        return self.nodes[:count][is_needed].tolist()  # type: ignore[no-any-return]

    @shared_kernel
    def add_node(self, node: int, mark: int) -> None:
        if not self.marks[node]:
            self.nodes[self.node_count] = node
            self.node_count += 1
        self.marks[node] |= _VISITED | mark

    @shared_kernel
    def enqueue_divisor(self, partitioner: Partitioner, node: int, queue_size: int) -> int:
        """Queue `node` and return the new size. It is a side divisor unless another window may remove it."""
        if self.marks[node] & _QUEUED:
            return queue_size
        self.marks[node] |= _QUEUED
        self.queue[queue_size] = node
        self.leaves[self.leaf_count + 1] = node
        self.leaf_count += not partitioner.is_internal[node]
        return queue_size + 1

    @kernel
    def collect_side_divisors(self, partitioner: Partitioner, window_id: int, max_count: int) -> None:
        """Search breadth-first from the leaves, through fanins and through fanouts of known nodes."""
        view, marks, queue_size, index = partitioner.network, self.marks, self.leaf_count, 0
        max_leaf_count = self.leaf_count + max_count
        for leaf in range(queue_size):
            self.queue[leaf] = self.leaves[leaf + 1]
        while index < queue_size:
            node = self.queue[index]
            index += 1
            for pin in range(view.get_arity(node) if marks[node] & _IN_CONTEXT else 0):
                if self.leaf_count < max_leaf_count:
                    queue_size = self.enqueue_divisor(partitioner, view.get_fanin(node, pin) >> 1, queue_size)
            first = partitioner.fanout_starts[node]
            for position in range(first, min(partitioner.fanout_starts[node + 1], first + _MAX_FANOUTS)):
                if self.leaf_count == max_leaf_count or self.node_count == len(self.nodes):
                    return
                fanout = partitioner.fanouts[position]
                has_fanins = True
                for pin in range(view.get_arity(fanout)):
                    has_fanins &= marks[view.get_fanin(fanout, pin) >> 1] != 0
                if has_fanins and not marks[fanout] and partitioner.owners[fanout] != window_id:
                    self.add_node(fanout, _IN_CONTEXT)
                    self.gate_count += 1
                    queue_size = self.enqueue_divisor(partitioner, fanout, queue_size)

    @kernel
    def get_local_index(self, graph: MutableGraph, node: int) -> int:
        """Return the index of a node of the window's initial graph."""
        return (
            self.leaf_indices[node] if node < graph.first_gate else self.node_count + node - graph.first_gate
        )

    @shared_kernel
    def copy_original(self, graph: MutableGraph, outputs: Ints) -> None:
        """Append the gates of a graph that has just been loaded."""
        self.original_count, self.output_count = graph.node_count - graph.first_gate, len(outputs)
        for node in range(graph.first_gate, graph.node_count):
            copy = self.get_local_index(graph, node)
            graph.copy_function(node, self.get_row(copy))
            for pin in range(graph.get_arity(node)):
                fanin = graph.get_fanin(node, pin)
                self.set_fanin(copy, pin, 2 * self.get_local_index(graph, fanin >> 1) + (fanin & 1))
        for index in range(len(outputs)):
            self.original_outputs[index] = self.get_local_index(graph, outputs[index] >> 1)

    @shared_kernel
    def forbid_new_paths(self, graph: MutableGraph) -> None:
        """Forbid each leaf for the outputs that lack a path from one of the free nodes in its TFI.

        Then no signal's structural support grows, whatever the other windows of the pass do.
        """
        outputs, end = self.values, self.node_count + self.original_count
        graph.output_word_count = word_count = (self.output_count + 63) >> 6
        for word in range(word_count):
            for node in range(end):
                outputs[node] = 0
            for index in range(64 * word, min(64 * word + 64, self.output_count)):
                outputs[self.original_outputs[index]] |= 1 << (index & 63)
            for node in range(end - 1, 0, -1):  # the outputs that each node reaches
                for pin in range(0 if self.get_type(node) == FREE else self.get_arity(node)):
                    outputs[self.get_fanin(node, pin) >> 1] |= outputs[node]
            outputs[0] = 0
            for node in range(1, self.node_count):  # those that it must not reach
                is_free = self.get_type(node) == FREE
                outputs[node] = ~outputs[node] if is_free else 0
                for pin in range(0 if is_free else self.get_arity(node)):
                    outputs[node] |= outputs[self.get_fanin(node, pin) >> 1]
            for leaf in range(graph.first_gate):
                graph.forbidden_outputs[leaf * word_count + word] = outputs[self.leaf_indices[leaf]]

    @shared_kernel
    def simulate_word(self, word: int) -> None:
        for node in range(1, self.node_count):
            if self.get_type(node) == FREE:
                self.values[node] = self.free_patterns[node * WIDE + word]
            else:
                self.values[node] = self.compute_word(node)

    @shared_kernel
    def flip_leaves(self, word: int, patterns: int, random: Random) -> None:
        """In each of the bit mask `patterns`, backtrace from a random leaf and flip the free nodes reached.

        That usually flips the leaf, and so produces rare values that random patterns miss.
        """
        flips = self.flips
        while patterns:
            flips[self.leaf_indices[1 + random.below(self.leaf_count)]] |= patterns & -patterns
            patterns = clear_lowest_bit(patterns)
        for node in range(self.node_count - 1, 0, -1):
            mask, flips[node] = flips[node], 0
            if self.get_type(node) == FREE:
                self.free_patterns[node * WIDE + word] ^= mask
            elif mask:
                self.backtrace_gate(node, mask, random)
        self.simulate_word(word)

    @kernel
    def compute_word(self, node: int) -> int:
        return simulate_gate(self.gates, node, self.values)

    @kernel
    def backtrace_gate(self, node: int, mask: int, random: Random) -> None:
        """Mark the fanins that must flip for `node` to flip on the patterns `mask`."""
        gate_type, left, right = self.get_type(node), self.get_fanin(node, 0), self.get_fanin(node, 1)
        first = self.values[left >> 1] ^ -((left ^ gate_type) & 1) | -(gate_type & XOR != 0)
        second = self.values[right >> 1] ^ -((right ^ gate_type >> 1) & 1) | -(gate_type & XOR != 0)
        choices = random.draw_word()
        self.flips[left >> 1] |= mask & (~first | second & choices)
        self.flips[right >> 1] |= mask & (~second | first & ~choices)


@entry
def _collect_tfi(
    context: WindowContext,
    partitioner: Partitioner,
    start: int,
    leaf_count: int,
    max_gates: int,
    max_divisors: int,
) -> None:
    """Collect the `max_gates` TFI gates nearest to the leaves, except fanouts of the window."""
    view, owners, index = partitioner.network, partitioner.owners, 1
    window_id = owners[partitioner.nodes[start + leaf_count + 1]]
    context.node_count, context.gate_count, context.leaf_count = 0, 0, leaf_count
    for leaf in range(leaf_count + 1):
        context.leaves[leaf] = partitioner.nodes[start + leaf]
        context.add_node(context.leaves[leaf], _QUEUED)
    while index < context.node_count and context.gate_count < max_gates:
        node = context.nodes[index]
        index += 1
        arity = view.get_arity(node)
        can_join = node >= view.first_gate and context.node_count + arity <= len(context.nodes)
        for pin in range(arity):
            can_join &= owners[view.get_fanin(node, pin) >> 1] != window_id
        if can_join:
            context.gate_count += 1
            context.add_node(node, _IN_CONTEXT)
            for pin in range(arity):
                context.add_node(view.get_fanin(node, pin) >> 1, 0)
    context.collect_side_divisors(partitioner, window_id, max_divisors)


@entry
def _assign_local_indices(context: WindowContext, partitioner: Partitioner) -> None:
    view, marks = partitioner.network, context.marks
    for index in range(context.node_count):
        node = context.nodes[index]
        context.copy_row(index, view, node)
        if not marks[node] & _IN_CONTEXT:
            context.get_row(index)[0] = FREE
        for pin in range(view.get_arity(node)):
            fanin = view.get_fanin(node, pin)
            context.set_fanin(index, pin, 2 * marks[fanin >> 1] + (fanin & 1))
        marks[node], context.is_needed[index] = index, 0
    for leaf in range(1, context.leaf_count + 1):
        context.leaf_indices[leaf] = marks[context.leaves[leaf]]
    for index in range(context.node_count):
        marks[context.nodes[index]] = 0

"""The kernels' mutable network: topological order, fanout counts, costs and levels."""

from collections.abc import Sequence

import numpy as np

from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.jit.bits import prevent_unrolling
from cgpkit.jit.struct import Ints, Struct, Words, kernel, shared_kernel

MAX_NEW_GATES = 8  # of one move
_INFINITY = 2**30


def get_capacity(node_count: int) -> int:
    """Return the nodes to allocate, so that a graph can grow at a high temperature."""
    return node_count + min(node_count, 1000) + 64


class MutableGraph(Struct):
    """A network under resubstitution. A node keeps its index while it lives, and `order` sorts the nodes.

    A move replaces one gate, the root. The root and its transitive fanout (TFO) are at the end of `order`
    during a move. A subclass stores the gates.
    """

    capacity: int
    first_gate: int
    node_count: int  # the length of `order`, which starts with the constant and the inputs
    tfo_start: int  # the root's index in `order`
    free_count: int
    order: Ints
    free_list: Ints  # a stack of the unused nodes
    outputs: Ints
    fanout_counts: Ints  # by literal
    tfo_marks: Ints  # by node: `capacity` if the move changes its value, and otherwise 0
    scratch: Ints
    output_word_count: int  # the length of a bit set of outputs; 0 if new paths are allowed
    forbidden_outputs: Words  # by node: the outputs to which it would add a path from an input
    reached_outputs: Words  # those in the root's TFO

    def __init__(self, first_gate: int, node_count: int, capacity: int, outputs: Sequence[int]) -> None:
        self.first_gate, self.node_count, self.capacity = first_gate, node_count, capacity
        self.order = np.arange(capacity, dtype=np.int32)
        self.free_list, self.free_count = self.order[::-1].copy(), capacity - node_count
        self.tfo_marks, self.scratch = np.zeros((2, capacity), dtype=np.int32)
        self.fanout_counts = np.zeros(2 * capacity, dtype=np.int32)
        self.outputs = np.array(outputs, dtype=np.int32)
        self.forbidden_outputs = self.reached_outputs = np.zeros(0, dtype=np.int64)

    def get_arity(self, node: int) -> int:
        raise NotImplementedError

    def get_fanin(self, node: int, pin: int) -> int:
        raise NotImplementedError

    def get_fanin_marks(self, node: int) -> int:
        """Return the OR of its fanins' `tfo_marks`."""
        raise NotImplementedError

    def redirect_fanins(self, node: int, root: int, difference: int) -> None:
        """XOR `difference` into its fanins that are `root`, and update what depends on its fanins."""
        raise NotImplementedError

    def copy_function(self, node: int, row: Ints) -> None:
        """Write all but its fanins to a row of `GateRows.gates`."""
        raise NotImplementedError

    @kernel
    def reset_nodes(self, leaf_count: int, gate_count: int, max_gates: int) -> None:
        """Prepare for a smaller network than the arrays were allocated for."""
        self.first_gate, self.free_count = leaf_count + 1, max_gates - gate_count
        self.node_count, self.capacity = leaf_count + 1 + gate_count, leaf_count + 1 + max_gates
        for node in range(self.capacity):
            self.order[node], self.free_list[node], self.tfo_marks[node] = node, self.capacity - 1 - node, 0
            self.fanout_counts[2 * node] = self.fanout_counts[2 * node + 1] = _INFINITY * (node == 0)

    @kernel
    def update_forbidden_outputs(self, node: int) -> None:
        count = self.output_word_count
        for word in range(count):
            prevent_unrolling()
            forbidden = 0
            for pin in range(self.get_arity(node)):
                forbidden |= self.forbidden_outputs[(self.get_fanin(node, pin) >> 1) * count + word]
            self.forbidden_outputs[node * count + word] = forbidden

    def forbid_paths(self, forbidden_outputs: Words) -> None:
        """Set `forbidden_outputs` from a row of words for each input, before the graph is simulated."""
        input_count, self.output_word_count = forbidden_outputs.shape
        self.forbidden_outputs = np.pad(forbidden_outputs, ((1, self.capacity - input_count), (0, 0)))
        self.reached_outputs = np.zeros(self.output_word_count, dtype=np.int64)

    @kernel
    def get_root(self) -> int:
        return self.order[self.tfo_start]  # type: ignore[no-any-return]

    @kernel
    def adds_path(self, node: int) -> bool:
        """Return whether the divisor `node` would give an output a path from a new input."""
        count, conflicts = self.output_word_count, 0
        for word in range(count):
            prevent_unrolling()
            conflicts |= self.forbidden_outputs[node * count + word] & self.reached_outputs[word]
        return conflicts != 0

    @shared_kernel
    def collect_reached_outputs(self) -> None:
        for word in range(self.output_word_count):
            reached = 0
            for index in range(64 * word, min(64 * word + 64, len(self.outputs))):
                reached |= (self.tfo_marks[self.outputs[index] >> 1] != 0) << (index & 63)
            self.reached_outputs[word] = reached

    @kernel
    def mark_tfo(self, root_index: int) -> None:
        """Make `order[root_index]` the root: mark its TFO, and move that to the end of `order`."""
        order, marks, tfo = self.order, self.tfo_marks, self.scratch
        tfo[0] = order[root_index]
        marks[order[root_index]] = self.capacity
        tfo_start, tfo_size = root_index, 1
        for index in range(root_index + 1, self.node_count):
            node = order[index]
            mark = self.get_fanin_marks(node)
            marks[node] = mark
            order[tfo_start] = node
            tfo[tfo_size] = node
            tfo_size += mark != 0
            tfo_start += mark == 0
        for index in range(tfo_size):
            order[tfo_start + index] = tfo[index]
        self.tfo_start = tfo_start
        if self.output_word_count:
            self.collect_reached_outputs()

    @kernel
    def clear_tfo_marks(self) -> None:
        for index in range(self.tfo_start, self.node_count):
            self.tfo_marks[self.order[index]] = 0

    @kernel
    def get_new_node(self, index: int) -> int:
        """Return the node for a move's gate `index`. It stays free unless the move is accepted."""
        return self.free_list[self.free_count - 1 - index]  # type: ignore[no-any-return]

    @shared_kernel
    def substitute_root(self, literal: int, new_gate_count: int) -> None:
        """Replace the root by `literal`, and free its MFFC. The fanout counts must be updated already."""
        order, tail, root = self.order, self.scratch, self.get_root()
        for index in range(new_gate_count):
            tail[index] = self.get_new_node(index)
        self.free_count -= new_gate_count
        tail_size, difference = new_gate_count, 2 * root ^ literal
        for index in range(self.tfo_start + 1, self.node_count):
            node = order[index]
            self.redirect_fanins(node, root, difference)
            tail[tail_size] = node
            tail_size += 1
        for index in range(len(self.outputs)):
            self.outputs[index] ^= difference & -(self.outputs[index] >> 1 == root)
        live_count, free_count = self.first_gate, self.free_count
        for index in range(self.first_gate, self.tfo_start + 1):
            node = order[index]
            order[live_count] = node
            self.free_list[free_count] = node
            is_live = self.fanout_counts[2 * node] != 0
            live_count += is_live
            free_count += not is_live
        for index in range(tail_size):
            order[live_count + index] = tail[index]
        self.node_count, self.free_count = live_count + tail_size, free_count


class LogicGraph(MutableGraph):
    """Two-input gates. An inverter is treated as a gate that computes an odd literal from the even one."""

    changed_literal_count: int
    inverter_delay: int
    gate_types: Ints
    fanins: Ints  # two for each literal
    costs: Words  # by literal
    levels: Ints  # by literal: the longest path from an input
    reverse_levels: Ints  # by literal, in the TFO: the longest path to an output, or negative
    changed_literals: Ints  # the literals whose fanout count left or reached 0, each before its fanins
    type_costs: Words

    def __init__(self, network: Network, objective: Objective) -> None:
        library, first_gate = objective.library, network.input_count + 1
        node_count = first_gate + len(network.gates)
        super().__init__(first_gate, node_count, capacity := get_capacity(node_count), network.outputs)
        self.inverter_delay = library.inverter_delay
        self.gate_types = np.zeros(capacity, dtype=np.int32)
        self.levels, self.reverse_levels = np.zeros((2, 2 * capacity), dtype=np.int32)
        self.changed_literals = np.zeros(4 * capacity, dtype=np.int32)
        self.fanins = np.zeros(4 * capacity, dtype=np.int32)
        self.costs = np.zeros(2 * capacity, dtype=np.int64)
        self.type_costs = np.array(library.type_costs)
        gates = np.array(network.gates, dtype=np.int32).reshape(-1, 3)
        self.gate_types[first_gate:node_count] = gates[:, 0]
        self.fanins.reshape(-1, 4)[first_gate:node_count, :2] = gates[:, 1:]
        self.fanins[2::4] = 2 * self.order
        self.costs[2 * first_gate : 2 * node_count : 2] = self.type_costs[gates[:, 0]]
        self.costs[1::2] = library.inverter_cost
        self.levels[2 : 2 + 2 * len(objective.input_levels) : 2] = objective.input_levels
        self.levels[3 : 2 * first_gate : 2] = self.levels[2 : 2 * first_gate : 2] + self.inverter_delay
        self.fanout_counts[:2] = _INFINITY

    def to_network(self) -> Network:
        nodes = self.order[self.first_gate : self.node_count]
        gates = np.column_stack([nodes, self.gate_types[nodes], self.fanins.reshape(-1, 4)[nodes, :2]])
        return Network.from_nodes(self.first_gate - 1, gates.tolist(), self.outputs.tolist())

    @kernel
    def get_left(self, node: int) -> int:
        return self.fanins[4 * node]  # type: ignore[no-any-return]

    @kernel
    def get_right(self, node: int) -> int:
        return self.fanins[4 * node + 1]  # type: ignore[no-any-return]

    @kernel
    def update_level(self, node: int) -> None:
        """Compute its levels and its forbidden outputs from its fanins'."""
        level = 1 + max(self.levels[self.get_left(node)], self.levels[self.get_right(node)])
        self.levels[2 * node] = level
        self.levels[2 * node + 1] = level + self.inverter_delay
        self.update_forbidden_outputs(node)

    @kernel
    def get_arity(self, node: int) -> int:
        return 2

    @kernel
    def get_fanin(self, node: int, pin: int) -> int:
        return self.fanins[4 * node + pin]  # type: ignore[no-any-return]

    @kernel
    def get_fanin_marks(self, node: int) -> int:
        return self.tfo_marks[self.get_left(node) >> 1] | self.tfo_marks[self.get_right(node) >> 1]  # type: ignore[no-any-return]

    @kernel
    def redirect_fanins(self, node: int, root: int, difference: int) -> None:
        for pin in range(4 * node, 4 * node + 2):
            self.fanins[pin] ^= difference & -(self.fanins[pin] >> 1 == root)
        self.update_level(node)

    @kernel
    def copy_function(self, node: int, row: Ints) -> None:
        row[0] = self.gate_types[node]

    @kernel
    def get_depth(self) -> int:
        depth = 0
        for index in range(len(self.outputs)):
            depth = max(depth, self.levels[self.outputs[index]])
        return depth

    @shared_kernel
    def reference(self, literal: int, count: int) -> int:
        """Add `count` fanouts to `literal`, recursively. A negative count dereferences its MFFC.

        Returns:
            The change in the cost of the referenced logic.
        """
        fanout_counts, changed_literals, fanins = self.fanout_counts, self.changed_literals, self.fanins
        old_count = fanout_counts[literal]
        fanout_counts[literal] = old_count + count
        if (old_count == 0) == (old_count + count == 0):
            return 0
        sign = 1 if count > 0 else -1
        index = self.changed_literal_count
        changed_literals[index] = literal
        end, cost = index + 1, 0
        while index < end:
            fanout = changed_literals[index]
            index += 1
            cost += self.costs[fanout]
            for pin in range(2):
                fanin = fanins[2 * fanout + pin]
                fanout_counts[fanin] += sign
                changed_literals[end] = fanin
                end += fanout_counts[fanin] == (sign + 1) >> 1
        self.changed_literal_count = end
        return sign * cost

    @shared_kernel
    def compute_reverse_levels(self) -> None:
        """Fill `reverse_levels` for the TFO. An even literal's excludes the paths through its inverter."""
        reverse_levels = self.reverse_levels
        for index in range(self.tfo_start, self.node_count):
            reverse_levels[2 * self.order[index]] = -_INFINITY
            reverse_levels[2 * self.order[index] + 1] = -_INFINITY
        self.initialize_output_levels()
        for index in range(self.node_count - 1, self.tfo_start, -1):
            node = self.order[index]
            level = 1 + max(reverse_levels[2 * node], reverse_levels[2 * node + 1] + self.inverter_delay)
            reverse_levels[self.get_left(node)] = max(reverse_levels[self.get_left(node)], level)
            reverse_levels[self.get_right(node)] = max(reverse_levels[self.get_right(node)], level)

    @kernel
    def initialize_output_levels(self) -> None:
        for index in range(len(self.outputs)):
            self.reverse_levels[self.outputs[index]] = 0

    @kernel
    def get_path_length(self, literal: int) -> int:
        """Return the longest path through the root if `literal` replaced it."""
        root, levels, reverse_levels = self.get_root(), self.levels, self.reverse_levels
        direct = levels[literal] + reverse_levels[2 * root]
        return max(direct, levels[literal ^ 1] + reverse_levels[2 * root + 1])  # type: ignore[no-any-return]

    @kernel
    def set_gate(self, node: int, gate_type: int, left: int, right: int) -> None:
        self.gate_types[node] = gate_type
        self.costs[2 * node] = self.type_costs[gate_type]
        self.fanins[4 * node] = left
        self.fanins[4 * node + 1] = right
        self.update_level(node)

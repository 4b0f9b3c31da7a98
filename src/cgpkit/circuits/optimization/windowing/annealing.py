"""The resubstitution chain, reloaded with one window after another."""

import numpy as np

from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.optimization.annealing import ChainParameters, ResubstitutionChain
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.library import INFINITE_COST
from cgpkit.circuits.optimization.objective import NO_DEPTH_LIMIT, Objective
from cgpkit.circuits.optimization.resubstitution import Resubstitution
from cgpkit.circuits.optimization.windowing.insertion import Patch
from cgpkit.circuits.optimization.windowing.partitioning import (
    MAX_LEAVES,
    MAX_SIDE_DIVISORS,
    MAX_WINDOW_GATES,
    Partitioner,
    Window,
    get_window_capacity,
)
from cgpkit.circuits.optimization.windowing.simulation import MAX_SIMULATED_LEAVES, WindowSimulator
from cgpkit.circuits.optimization.windowing.ternary import TernaryWindowSimulator
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Ints, kernel
from cgpkit.runtime.random import Random


class WindowGraph(LogicGraph):
    """A graph inside a larger network, whose paths continue after its outputs."""

    max_depth: int
    output_delays: Ints  # by output: `max_depth` minus its required time

    @kernel
    def get_depth(self) -> int:
        """Beyond `max_depth`, add the total negative slack, so that speeding up any late output counts."""
        depth = lateness = 0
        for index in range(len(self.outputs)):
            length = self.levels[self.outputs[index]] + self.output_delays[index]
            depth, lateness = max(depth, length), lateness + max(length - self.max_depth, 0)
        return min(depth, self.max_depth) + lateness

    @kernel
    def initialize_output_levels(self) -> None:
        for index in range(len(self.outputs)):
            output = self.outputs[index]
            self.reverse_levels[output] = max(self.reverse_levels[output], self.output_delays[index])


class WindowChain(ResubstitutionChain):
    """One thread's chain. No state of one window affects the next."""

    graph: WindowGraph
    simulator: WindowSimulator
    preserves_paths: bool
    initial_cost: int
    required_times: Ints  # by node of the network
    output_buffer: Ints  # the graph's outputs are a prefix of it
    roots: Ints  # by output: its literal in the network, and after the export its node
    network_nodes: Ints  # by node: its index in the network
    patch_gates: Ints

    def __init__(self, objective: Objective) -> None:
        library, guarantees = objective.library, objective.guarantees
        placeholders = ((0, 0, 0),) * (MAX_WINDOW_GATES + 100)  # only sizes the graph, as asserted below
        self.graph, self.random = (
            WindowGraph(Network(MAX_SIMULATED_LEAVES, placeholders, ()), Objective(library)),
            Random(),
        )
        capacity = self.graph.capacity
        assert capacity > MAX_LEAVES + MAX_SIDE_DIVISORS + get_window_capacity(MAX_WINDOW_GATES)
        simulator_class = TernaryWindowSimulator if guarantees.unknowns else WindowSimulator
        self.simulator, self.preserves_paths = simulator_class(self.graph, self.random), guarantees.paths
        if guarantees.paths:
            self.graph.forbid_paths(np.zeros((0, 2 * MAX_WINDOW_GATES // 64 + 1), dtype=np.int64))
        self.resubstitution = Resubstitution(self.simulator, library, self.random, xor_weight=1.0)
        self.best_gates, self.patch_gates = np.zeros((2, 4 * capacity), dtype=np.int32)
        by_output = np.zeros((6, 2 * capacity), dtype=np.int32)
        self.output_buffer, self.best_outputs, self.graph.output_delays, self.roots = by_output[:4]
        self.network_nodes, self.required_times = by_output[4:]
        self._hash_buffer = self.resubstitution.hash_table
        self._output_indices = np.arange(2 * capacity, dtype=np.int32)

    def set_timing(self, required_times: Ints, max_depth: int) -> None:
        """Set the leaves' arrival times and the outputs' required times, which end at `max_depth`."""
        self.required_times = required_times
        self.max_depth = self.graph.max_depth = max_depth

    def load_window(self, partitioner: Partitioner, window: Window, parameters: ChainParameters) -> None:
        self.random.counter = window.seed
        self.set_schedule(parameters)
        self.simulator.context.load_window(partitioner, window)
        max_gates = get_window_capacity(window.gate_count)
        node_count = self.simulator.context.leaf_count + max_gates
        self.resubstitution.hash_table = self._hash_buffer[: 4 << node_count.bit_length()]
        output_count = _load_graph(
            self, partitioner, window.start, window.leaf_count, window.gate_count, max_gates
        )
        self.graph.outputs = self.output_buffer[:output_count]
        self.simulator.exact_outputs = self._output_indices[:output_count]

    def export_patch(self, window: Window) -> Patch:
        """Return the best network, or the last one if it is as good, so that the netlist drifts."""
        _export_best(self, window.first_node)
        output_count = len(self.graph.outputs)
        return Patch(
            window.first_node,
            self.patch_gates[: 3 * self.best_gate_count].reshape(-1, 3).tolist(),
            self.roots[:output_count].tolist(),
            self.best_outputs[:output_count].tolist(),
            self.initial_cost - self.best_cost,
            self.simulator.context.list_needed_gates(),
        )

    @kernel
    def reset_graph(self, leaf_count: int, gate_count: int, max_gates: int) -> None:
        graph, resubstitution = self.graph, self.resubstitution
        graph.reset_nodes(leaf_count, gate_count, max_gates)
        for node in range(graph.capacity):
            graph.costs[2 * node] = graph.fanins[4 * node] = graph.fanins[4 * node + 1] = 0
        for slot in range(len(resubstitution.hash_table)):
            resubstitution.hash_table[slot] = 0
        self.evaluations = self.work = resubstitution.work = self.cost = self.initial_cost = (
            graph.changed_literal_count
        ) = 0
        self.is_simulated, self.best_cost, self.best_depth = False, INFINITE_COST, NO_DEPTH_LIMIT


@entry
def _load_graph(
    chain: WindowChain, partitioner: Partitioner, start: int, leaf_count: int, gate_count: int, max_gates: int
) -> int:
    """Copy a window into the graph, with its side divisors after its leaves. Return its output count."""
    graph, context, output_count = chain.graph, chain.simulator.context, 0
    delay, divisor_count = graph.inverter_delay, context.leaf_count - leaf_count
    chain.reset_graph(context.leaf_count, gate_count, max_gates)
    for node in range(1, graph.first_gate):
        network_node = chain.network_nodes[node] = context.leaves[node]
        graph.levels[2 * node] = chain.required_times[network_node]
        graph.levels[2 * node + 1] = chain.required_times[network_node] + delay
        if node <= leaf_count:  # an inverter with external fanouts is free
            graph.fanout_counts[2 * node + 1] = partitioner.external_fanouts[2 * (start + node) + 1]
    for node in range(graph.first_gate, graph.node_count):
        slot = start + node - divisor_count
        network_node = partitioner.nodes[slot]
        left, right = partitioner.gates[3 * slot + 1], partitioner.gates[3 * slot + 2]
        left += 2 * divisor_count * (left >> 1 > leaf_count)
        right += 2 * divisor_count * (right >> 1 > leaf_count)
        graph.set_gate(node, partitioner.gates[3 * slot], left, right)
        direct, inverted = partitioner.external_fanouts[2 * slot], partitioner.external_fanouts[2 * slot + 1]
        for phase in range(1 + delay):
            external_count = inverted if phase else direct + inverted * (1 - delay)
            if external_count:
                chain.output_buffer[output_count] = 2 * node + phase
                chain.roots[output_count] = 2 * network_node + phase
                graph.output_delays[output_count] = (
                    chain.max_depth - chain.required_times[network_node] - phase
                )
                output_count += 1
    for index in range(output_count):
        chain.initial_cost += graph.reference(chain.output_buffer[index], 1)
    graph.changed_literal_count = 0
    for index in range(output_count):
        graph.reference(chain.output_buffer[index], -1)
    graph.changed_literal_count = 0
    context.copy_original(graph, chain.output_buffer[:output_count])
    if chain.preserves_paths:
        context.forbid_new_paths(graph)
    chain.simulator.initialize_window(chain.output_buffer[:output_count])
    return output_count


@entry
def _export_best(chain: WindowChain, first_node: int) -> None:
    """Write the result to `patch_gates`, `roots` and `best_outputs`, with the network's node indices."""
    graph, network_nodes = chain.graph, chain.network_nodes
    if chain.cost == chain.best_cost and graph.get_depth() <= max(chain.max_depth, chain.best_depth):
        chain.best_cost = INFINITE_COST
        chain.record_if_best()
    for index in range(chain.best_gate_count):
        network_nodes[chain.best_gates[4 * index]] = first_node + index
        chain.patch_gates[3 * index] = chain.best_gates[4 * index + 1]
        for pin in range(1, 3):
            fanin = chain.best_gates[4 * index + 1 + pin]
            chain.patch_gates[3 * index + pin] = 2 * network_nodes[fanin >> 1] + (fanin & 1)
    for index in range(len(graph.outputs)):
        output, root = chain.best_outputs[index], chain.roots[index]
        chain.best_outputs[index] = 2 * network_nodes[output >> 1] + ((output ^ root) & 1)
        chain.roots[index] = root >> 1

"""Dividing each path's slack among a pass's windows, and moving a window into a chain and out again."""

import numpy as np

from cgpkit.circuits.mapping.annealing import MappedChain
from cgpkit.circuits.mapping.nodes import ROW_LENGTH, set_function
from cgpkit.circuits.mapping.technology import FANOUT_CONSTRAINT, LANES
from cgpkit.circuits.mapping.timer import UNCONSTRAINED, Timer
from cgpkit.circuits.mapping.view import MappedView
from cgpkit.circuits.optimization.annealing import ChainParameters
from cgpkit.circuits.optimization.windowing.context import WindowContext
from cgpkit.circuits.optimization.windowing.insertion import Patch
from cgpkit.circuits.optimization.windowing.partitioning import Partitioner, Window, get_window_capacity
from cgpkit.circuits.optimization.windowing.view import ARITY_COLUMN
from cgpkit.jit.entry import entry
from cgpkit.jit.simd import broadcast, load, store
from cgpkit.jit.struct import Floats, Ints, Struct, kernel, shared_kernel

_LEAF_FANOUTS = 2**24  # so that a leaf is never dereferenced
_NO_OUTPUT, _SEVERAL_OUTPUTS = -1, -2


class TimingBudgets(Struct):
    """Each node's latest arrival, such that windows that all keep to theirs meet `max_delay` together.

    A node gets the fraction of its slack that the windows' gates before it make up of those on its path.

    Args:
        keeps_lateness: Let an endpoint that is later than `max_delay` stay so.
        port_count: The first outputs, which must not share a signal.
    """

    timer: Timer  # its arrival times and its required times both become the budgets
    partitioner: Partitioner
    keeps_lateness: bool
    forward_counts: Ints  # by node: the most gates of windows on a path to it, with itself
    backward_counts: Ints  # the same on a path from it, without itself
    slacks: Floats  # by node and edge
    arrivals: Floats
    output_times: Floats  # by node and edge: when its outputs require it
    sole_outputs: Ints  # by node: the index of its only output
    port_counts: Ints
    pin_times: Floats  # by node, pin and edge: when that pin requires its fanin

    def __init__(
        self,
        view: MappedView,
        partitioner: Partitioner,
        max_delay: float,
        keeps_lateness: bool,
        port_count: int,
    ) -> None:
        self.timer, self.partitioner, self.keeps_lateness = (
            view.create_timer(max_delay),
            partitioner,
            keeps_lateness,
        )
        count, drivers = view.node_count, view.outputs >> 1
        self.forward_counts, self.backward_counts = np.zeros((2, count), np.int32)
        self.arrivals = self.timer.timings.reshape(-1, LANES)[:, :2].copy()
        self.slacks = self.timer.required_times - self.arrivals
        self.output_times, self.pin_times = (
            np.full(2 * count, UNCONSTRAINED),
            np.zeros(2 * ARITY_COLUMN * count),
        )
        self.sole_outputs = np.full(count, _NO_OUTPUT, np.int32)
        self.sole_outputs[drivers] = np.arange(len(drivers))
        self.sole_outputs[np.bincount(drivers, minlength=count) > 1] = _SEVERAL_OUTPUTS
        self.port_counts = np.bincount(drivers[:port_count], minlength=count).astype(np.int32)
        _compute_budgets(self)

    @kernel
    def compute_external_time(self, node: int, edge: int, window_id: int) -> float:
        """Return when the gates outside a window require `node`."""
        partitioner, view, time = self.partitioner, self.partitioner.network, UNCONSTRAINED
        for position in range(partitioner.fanout_starts[node], partitioner.fanout_starts[node + 1]):
            fanout = partitioner.fanouts[position]
            for pin in range(0 if partitioner.owners[fanout] == window_id else view.get_arity(fanout)):
                if view.get_fanin(fanout, pin) == 2 * node:
                    time = min(time, self.pin_times[2 * (ARITY_COLUMN * fanout + pin) + edge])
        return time


@entry
def _compute_budgets(budgets: TimingBudgets) -> None:
    timer, view, owners = budgets.timer, budgets.partitioner.network, budgets.partitioner.owners
    forward, backward = budgets.forward_counts, budgets.backward_counts
    for endpoint in range(timer.endpoint_count):
        node = timer.endpoints[endpoint] >> 1
        for edge in range(2):
            slack = timer.compute_endpoint_slack(endpoint, edge)
            if budgets.keeps_lateness and slack < 0:
                timer.endpoint_times[LANES * endpoint + edge] -= slack
                slack = 0.0
            time = budgets.arrivals[2 * node + edge] + slack
            budgets.output_times[2 * node + edge] = min(budgets.output_times[2 * node + edge], time)
    for node in range(view.node_count - 1, view.first_gate - 1, -1):
        for pin in range(view.get_arity(node)):
            fanin = view.get_fanin(node, pin) >> 1
            backward[fanin] = max(backward[fanin], backward[node] + (owners[node] > 0))
    for node in range(1, view.node_count):
        for pin in range(view.get_arity(node)):
            forward[node] = max(forward[node], forward[view.get_fanin(node, pin) >> 1])
        forward[node] += owners[node] > 0
        timer.update_timing(node)
        for edge in range(2):
            slack = budgets.slacks[2 * node + edge]
            slack = max(slack, 0.0) if budgets.keeps_lateness else slack
            time = budgets.arrivals[2 * node + edge] + slack * forward[node] / max(
                forward[node] + backward[node], 1
            )
            if timer.tables.is_unit_delay:
                time = np.rint(time)
            if slack >= 0:
                time = max(time, timer.timings[LANES * node + edge])
            timer.timings[LANES * node + edge] = timer.required_times[2 * node + edge] = time
        for pin in range(view.get_arity(node)):
            for edge in range(2):
                budgets.pin_times[2 * (ARITY_COLUMN * node + pin) + edge] = timer.compute_pin_required(
                    node, pin, edge
                )


class WindowLoader(Struct):
    """One thread's chain, with what connects its window to the network."""

    chain: MappedChain
    context: WindowContext
    preserves_paths: bool
    network_nodes: Ints  # by node: its index in the network
    roots: Ints  # by output: its node in the network

    def __init__(self, chain: MappedChain, context: WindowContext, preserves_paths: bool) -> None:
        self.chain, self.context, self.preserves_paths, graph = chain, context, preserves_paths, chain.graph
        self.network_nodes, self.roots = np.zeros(graph.capacity, np.int32), np.zeros_like(chain.best_outputs)
        self._output_indices = np.arange(len(self.roots), dtype=np.int32)
        if preserves_paths:
            graph.forbid_paths(np.zeros((0, len(self.roots) // 64 + 1), dtype=np.int64))

    def load_window(
        self,
        budgets: TimingBudgets,
        window: Window,
        schedule: ChainParameters,
        *,
        is_whole: bool,
        is_exact: bool,
    ) -> None:
        """`is_whole`: the window is the whole network, and gets its outputs in their order."""
        chain, graph = self.chain, self.chain.graph
        chain.random.counter = window.seed
        chain.set_schedule(schedule)
        self.context.load_window(budgets.partitioner, window)
        max_gates = get_window_capacity(window.gate_count)
        output_count = _load_graph(
            self, budgets, window.start, window.leaf_count, window.gate_count, max_gates, is_whole
        )
        graph.outputs = graph.timer.endpoints[:output_count]
        if is_exact:
            chain.simulator.exact_outputs = self._output_indices[:output_count]
        _start_chain(self)
        self._initial_cost = chain.cost

    def export_patch(self, window: Window) -> Patch:
        """Return the best network, or the last one if it is as good, so that the netlist drifts."""
        chain, nodes = self.chain, self.network_nodes
        _record_if_as_good(chain)
        count, output_count = chain.best_gate_count, len(chain.graph.outputs)
        nodes[chain.best_nodes[:count]] = window.first_node + np.arange(count)
        rows = chain.best_gates[: ROW_LENGTH * count].reshape(-1, ROW_LENGTH).copy()
        rows[:, 1:ARITY_COLUMN] = 2 * nodes[rows[:, 1:ARITY_COLUMN] >> 1]
        pairs = zip(
            self.roots[:output_count].tolist(),
            (2 * nodes[chain.best_outputs[:output_count] >> 1]).tolist(),
            strict=True,
        )
        replacements = {root: literal for root, literal in pairs if 2 * root != literal}
        gain, context = self._initial_cost - chain.best_cost, self.context.list_needed_gates()
        return Patch(
            window.first_node, rows.tolist(), list(replacements), list(replacements.values()), gain, context
        )

    @shared_kernel
    def load_leaf_timing(self, source: Timer, node: int) -> None:
        """Tabulate a leaf's timing over its load, so that it meets its budget at its present load."""
        timer, network_node, count = (
            self.chain.graph.timer,
            self.network_nodes[node],
            source.tables.load_count,
        )
        axis = source.get_load_axis(network_node)
        for point in range(count):
            timer.input_axes[node * count + point] = axis[point]
            timing = source.compute_timing(network_node, broadcast(axis[point], LANES))
            store(timer.input_timings, LANES * (node * count + point), timing)
        offset = source.get_timing(network_node) - timer.compute_timing(node, timer.get_load(node))
        for index in range(LANES * node * count, LANES * (node + 1) * count, LANES):
            store(timer.input_timings, index, load(timer.input_timings, index, LANES) + offset)

    @shared_kernel
    def add_output_endpoint(self, source: Timer, node: int, output: int) -> None:
        timer, index = self.chain.graph.timer, self.chain.graph.timer.endpoint_count
        timer.endpoints[index], self.roots[index], timer.endpoint_count = (
            2 * node,
            self.network_nodes[node],
            index + 1,
        )
        timer.endpoint_constraints[index] = source.endpoint_constraints[output]
        store(timer.endpoint_times, LANES * index, load(source.endpoint_times, LANES * output, LANES))

    @shared_kernel
    def add_endpoint(self, budgets: TimingBudgets, node: int, window_id: int, has_fanouts: bool) -> None:
        """Add one endpoint for all that `node` drives outside the window, if it drives anything there."""
        timer, index, network_node = (
            self.chain.graph.timer,
            self.chain.graph.timer.endpoint_count,
            self.network_nodes[node],
        )
        output = budgets.sole_outputs[network_node]
        if has_fanouts or output == _SEVERAL_OUTPUTS:
            timer.endpoints[index], self.roots[index], timer.endpoint_count = (
                2 * node,
                network_node,
                index + 1,
            )
            timer.endpoint_constraints[index] = FANOUT_CONSTRAINT
            for edge in range(2):
                time = budgets.compute_external_time(network_node, edge, window_id)
                timer.endpoint_times[LANES * index + edge] = min(
                    time, budgets.output_times[2 * network_node + edge]
                )
                timer.endpoint_times[LANES * index + 2 + edge] = budgets.timer.timings[
                    LANES * network_node + 2 + edge
                ]
        elif output != _NO_OUTPUT:
            self.add_output_endpoint(budgets.timer, node, output)


@entry
def _load_graph(
    loader: WindowLoader,
    budgets: TimingBudgets,
    start: int,
    leaf_count: int,
    gate_count: int,
    max_gates: int,
    is_whole: bool,
) -> int:
    """Copy a window into the graph, with its side divisors after its leaves. Return its output count."""
    graph, context, partitioner, source = (
        loader.chain.graph,
        loader.context,
        budgets.partitioner,
        budgets.timer,
    )
    timer, divisor_count = graph.timer, context.leaf_count - leaf_count
    window_id = partitioner.owners[partitioner.nodes[start + leaf_count + 1]]
    graph.reset_nodes(context.leaf_count, gate_count, max_gates)
    timer.first_gate, timer.endpoint_count = graph.first_gate, 0
    for node in range(1, graph.node_count):
        is_leaf, slot = node < graph.first_gate, start + node - divisor_count
        network_node = loader.network_nodes[node] = (
            context.leaves[node] if is_leaf else partitioner.nodes[slot]
        )
        store(timer.loads, LANES * node, source.get_load(network_node))
        # An overload that exists already may stay. Repairing it pin by pin would cost more than windows gain.
        loads = timer.get_load(node)
        timer.max_loads[node] = max(source.max_loads[network_node], loads[0], loads[1])
        graph.port_counts[node] = budgets.port_counts[network_node]
        graph.fanout_counts[2 * node] = (
            _LEAF_FANOUTS if is_leaf else partitioner.network.fanout_counts[2 * network_node]
        )
        if is_leaf:
            set_function(graph.get_row(node), 0, 0, 0)
            loader.load_leaf_timing(source, node)
        else:
            graph.copy_row(node, partitioner, slot)
            for pin in range(graph.get_arity(node)):
                fanin = graph.get_fanin(node, pin)
                graph.set_fanin(node, pin, fanin + 2 * divisor_count * (fanin >> 1 > leaf_count))
    if is_whole:
        for output in range(source.endpoint_count):
            loader.add_output_endpoint(source, source.endpoints[output] >> 1, output)
        return timer.endpoint_count
    for node in range(graph.first_gate, graph.node_count):
        output_count = budgets.sole_outputs[loader.network_nodes[node]] != _NO_OUTPUT
        has_fanouts = partitioner.external_fanouts[2 * (start + node - divisor_count)] > output_count
        loader.add_endpoint(budgets, node, window_id, has_fanouts)
    output_count = timer.endpoint_count
    for node in range(1, graph.first_gate):
        loader.add_endpoint(budgets, node, window_id, True)
    return output_count


@entry
def _start_chain(loader: WindowLoader) -> None:
    chain, graph = loader.chain, loader.chain.graph
    loader.context.copy_original(graph, graph.outputs)
    if loader.preserves_paths:
        loader.context.forbid_new_paths(graph)
    chain.simulator.initialize_window(graph.outputs)
    chain.start_window()


@entry
def _record_if_as_good(chain: MappedChain) -> None:
    if chain.compare_with_best() <= 0:
        chain.record_best()

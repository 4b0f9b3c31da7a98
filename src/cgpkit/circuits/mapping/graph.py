"""The kernels' mutable mapped network, with the loads that its nodes put on their fanins."""

import numpy as np

from cgpkit.circuits.mapping.nodes import MAX_FANINS, ROW_LENGTH, set_function
from cgpkit.circuits.mapping.technology import LANES, TypeTables
from cgpkit.circuits.mapping.timer import Timer
from cgpkit.circuits.optimization.graph import MutableGraph
from cgpkit.circuits.optimization.windowing.view import GateRows
from cgpkit.jit.simd import any_lane, broadcast, load, store
from cgpkit.jit.struct import Floats, Ints, aligned_zeros, kernel, shared_kernel

_TOLERANCE = 1e-4  # in ps: a smaller change is not propagated, and a smaller lateness is none
_LATENESS_PER_OVERLOAD = 10.0  # in ps for each fF
_WORK_PER_PIN = 12


class MappedGraph(GateRows, MutableGraph):
    """Cells or LUTs, with incremental timing. `outputs` is a prefix of the timer's endpoints.

    Attributes:
        lateness: The sum of the endpoints' negative slacks, plus a charge for loads over their limits.
    """

    timer: Timer
    tables: TypeTables
    work: int
    lateness: float
    overload: float
    trial_overload: float
    undo_count: int
    port_counts: Ints  # by node: the ports that it drives, which must not share a signal
    stack: Ints
    timed_loads: Floats  # by node: the load for which its timing was computed
    is_retimed: Ints  # by node: whether the move changes its timing
    undo_nodes: Ints
    undo_values: Floats  # each one's timing and timed load
    endpoint_lateness: Floats

    def __init__(self, tables: TypeTables, first_gate: int, capacity: int, endpoint_count: int) -> None:
        MutableGraph.__init__(self, first_gate, first_gate, capacity, ())
        self.row_length, self.gates = ROW_LENGTH, np.zeros(ROW_LENGTH * capacity, np.int32)
        rows = GateRows()
        rows.row_length, rows.gates = ROW_LENGTH, self.gates
        self.tables, self.timer = tables, Timer(rows, tables, capacity, endpoint_count)
        self.timer.order = self.order
        self.timer.input_axes = np.zeros(capacity * tables.load_count)
        self.timer.input_timings = np.zeros(capacity * tables.load_count * LANES)
        self.port_counts, self.stack, self.is_retimed, self.undo_nodes = np.zeros((4, capacity), np.int32)
        self.timed_loads = aligned_zeros(LANES * capacity, np.float64)
        self.undo_values = aligned_zeros(2 * LANES * capacity, np.float64)
        self.endpoint_lateness = np.zeros(endpoint_count)

    @kernel
    def get_fanin_marks(self, node: int) -> int:
        marks = 0
        for pin in range(MAX_FANINS):
            marks |= self.tfo_marks[self.get_fanin(node, pin) >> 1]
        return marks

    @kernel
    def redirect_fanins(self, node: int, root: int, difference: int) -> None:
        for pin in range(MAX_FANINS):
            fanin = self.get_fanin(node, pin)
            self.set_fanin(node, pin, fanin ^ difference & -(fanin == 2 * root))
        self.update_forbidden_outputs(node)

    @kernel
    def copy_function(self, node: int, row: Ints) -> None:
        for column in range(ROW_LENGTH):
            row[column] = self.gates[ROW_LENGTH * node + column]

    @kernel
    def get_cost(self, node: int) -> int:
        return self.tables.costs[self.get_type(node)]  # type: ignore[no-any-return]

    @shared_kernel
    def create_node(self, index: int, node_type: int, table: int) -> int:
        """Return a move's new node `index`, without fanouts. The caller sets its fanins."""
        node, timer = self.get_new_node(index), self.timer
        set_function(self.get_row(node), node_type, self.tables.arities[node_type], table)
        store(timer.loads, LANES * node, broadcast(0.0, LANES))
        self.fanout_counts[2 * node] = self.port_counts[node] = 0
        timer.max_loads[node] = self.tables.max_loads[node_type]
        return node

    @shared_kernel
    def reference(self, node: int, count: int) -> int:
        """Add `count` fanouts to `node`, recursively. A negative count dereferences its MFFC.

        Returns:
            The change in the cost of the referenced logic.
        """
        fanout_counts, stack, timer = self.fanout_counts, self.stack, self.timer
        old_count = fanout_counts[2 * node]
        fanout_counts[2 * node] = old_count + count
        sign, cost = 1 if count > 0 else -1, 0
        stack[0], size = node, int((old_count == 0) != (old_count + count == 0))
        while size:
            size -= 1
            fanout = stack[size]
            cost += self.get_cost(fanout)
            for pin in range(self.get_arity(fanout)):
                fanin = self.get_fanin(fanout, pin)
                timer.add_load(fanin >> 1, timer.get_pin_load(fanout, pin) * float(sign))
                fanout_counts[fanin] += sign
                stack[size] = fanin >> 1
                size += fanout_counts[fanin] == (sign + 1) >> 1
        return sign * cost

    @kernel
    def move_fanouts(self, node: int, count: int) -> int:
        """Give `node` the root's `count` fanouts and their load, or take them back, as `reference`."""
        self.timer.add_load(node, self.timer.get_load(self.get_root()) * (1.0 if count > 0 else -1.0))
        return self.reference(node, count)

    @shared_kernel
    def refresh_timing(self) -> None:
        """Time all nodes again, and compute their required times, which moves only estimate."""
        timer, self.overload = self.timer, 0.0
        for index in range(1, self.node_count):
            node = self.order[index]
            timer.update_timing(node)
            store(self.timed_loads, LANES * node, timer.get_load(node))
            self.overload += timer.get_overload(node)
        self.lateness = _LATENESS_PER_OVERLOAD * self.overload
        for endpoint in range(timer.endpoint_count):
            self.endpoint_lateness[endpoint] = self.compute_endpoint_lateness(endpoint)
            self.lateness += self.endpoint_lateness[endpoint]
        timer.compute_required_times(self.node_count)
        self.work += 6 * _WORK_PER_PIN * self.node_count

    @kernel
    def compute_endpoint_lateness(self, endpoint: int) -> float:
        slack = min(
            self.timer.compute_endpoint_slack(endpoint, 0), self.timer.compute_endpoint_slack(endpoint, 1)
        )
        return -slack if slack < -_TOLERANCE else 0.0

    @kernel
    def log_timing(self, node: int) -> None:
        index = self.undo_count
        self.undo_nodes[index], self.undo_count = node, index + 1
        store(self.undo_values, 2 * LANES * index, self.timer.get_timing(node))
        store(self.undo_values, 2 * LANES * index + LANES, load(self.timed_loads, LANES * node, LANES))

    @shared_kernel
    def retime_node(self, node: int) -> None:
        timer, old = self.timer, self.timer.get_timing(node)
        self.log_timing(node)
        store(self.timed_loads, LANES * node, timer.get_load(node))
        timing = timer.compute_timing(node, timer.get_load(node))
        if any_lane(abs(timing - old) > _TOLERANCE):
            store(timer.timings, LANES * node, timing)
            self.is_retimed[node] = 1
        self.work += _WORK_PER_PIN * (1 + self.get_arity(node))

    @kernel
    def retime_range(self, start: int, end: int) -> None:
        """Retime those of a range of `order` whose load or fanins have changed, and add up the overloads."""
        timer, overload = self.timer, 0.0
        for index in range(start, end):
            node = self.order[index]
            is_stale = int(any_lane(timer.get_load(node) != load(self.timed_loads, LANES * node, LANES)))
            for pin in range(MAX_FANINS):
                is_stale |= self.is_retimed[self.get_fanin(node, pin) >> 1]
            if is_stale and self.fanout_counts[2 * node]:
                self.retime_node(node)
            overload += timer.get_overload(node)
        self.trial_overload += overload
        self.work += 2 * (end - start)

    @shared_kernel
    def try_timing(self, replacement: int, new_gate_count: int) -> float:
        """Return the change in `lateness` once `replacement` has the root's fanouts."""
        timer, root = self.timer, self.get_root()
        self.undo_count, self.trial_overload = 0, 0.0
        self.retime_range(self.tfo_start if self.tables.is_unit_delay else 1, self.tfo_start)
        for index in range(new_gate_count):
            self.retime_node(self.get_new_node(index))
            self.trial_overload += timer.get_overload(self.get_new_node(index))
        self.log_timing(root)
        self.is_retimed[root] = any_lane(timer.get_timing(root) != timer.get_timing(replacement))
        store(timer.timings, LANES * root, timer.get_timing(replacement))
        self.retime_range(self.tfo_start + 1, self.node_count)
        change = _LATENESS_PER_OVERLOAD * (self.trial_overload - self.overload)
        for endpoint in range(timer.endpoint_count):
            if self.is_retimed[timer.endpoints[endpoint] >> 1]:
                change += self.compute_endpoint_lateness(endpoint) - self.endpoint_lateness[endpoint]
        return change

    @shared_kernel
    def undo_timing(self) -> None:
        for index in range(self.undo_count):
            node = self.undo_nodes[index]
            store(self.timer.timings, LANES * node, load(self.undo_values, 2 * LANES * index, LANES))
            store(self.timed_loads, LANES * node, load(self.undo_values, 2 * LANES * index + LANES, LANES))
            self.is_retimed[node] = 0

    @shared_kernel
    def commit_timing(self, replacement: int, new_gate_count: int) -> None:
        """Keep the timing of `try_timing`. The new nodes get the root's slack."""
        timer, root, required = self.timer, self.get_root(), self.timer.required_times
        self.overload, self.lateness = self.trial_overload, _LATENESS_PER_OVERLOAD * self.trial_overload
        for endpoint in range(timer.endpoint_count):
            if self.is_retimed[timer.endpoints[endpoint] >> 1]:
                self.endpoint_lateness[endpoint] = self.compute_endpoint_lateness(endpoint)
            self.lateness += self.endpoint_lateness[endpoint]
        for index in range(self.undo_count):
            self.is_retimed[self.undo_nodes[index]] = 0
        for edge in range(2):
            for index in range(new_gate_count):
                node = self.get_new_node(index)
                required[2 * node + edge] = timer.timings[LANES * node + edge] + timer.get_slack(root)
            time = required[2 * root + edge]
            required[2 * replacement + edge] = (
                time if new_gate_count else min(time, required[2 * replacement + edge])
            )
        self.port_counts[replacement] += self.port_counts[root]

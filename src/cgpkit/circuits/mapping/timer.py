"""Static timing in kernels: table lookup by slew and load for cells, and levels for LUTs.

`cgpkit.circuits.verification.timing` is the independent check of it.
"""

import numpy as np

from cgpkit.circuits.mapping.technology import LANES, TypeTables
from cgpkit.circuits.optimization.windowing.view import GateRows
from cgpkit.jit.simd import SimdVector, load, store, where
from cgpkit.jit.struct import Floats, Ints, Struct, aligned_zeros, kernel, shared_kernel

UNCONSTRAINED = 1e12  # a required time


@kernel
def _locate_interval(axes: Floats, start: int, length: int, value: float) -> int:
    """Return the interval of an axis that contains `value`, or else its first or its last."""
    index = 0
    for point in range(start + 1, start + length - 1):
        index += axes[point] <= value
    return index


@kernel
def _interpolate_lanes(values: Floats, index: int, fraction: SimdVector) -> SimdVector:
    low = load(values, LANES * index, LANES)
    return low + fraction * (load(values, LANES * index + LANES, LANES) - low)


class Timer(Struct):
    """The timing of the nodes in `rows`. An input's timing is a curve over its load.

    An endpoint is a node with a required time for each edge, less a constraint that depends on its slew.
    """

    rows: GateRows
    tables: TypeTables
    first_gate: int
    endpoint_count: int
    order: Ints  # the nodes, in topological order
    input_axes: Floats
    input_timings: Floats
    timings: Floats  # by node, as are the next three
    loads: Floats
    max_loads: Floats
    required_times: Floats  # one for each edge
    endpoints: Ints  # literals
    endpoint_constraints: Ints
    endpoint_times: Floats  # the required times, and then the slews from which its constraint counts

    def __init__(self, rows: GateRows, tables: TypeTables, node_count: int, endpoint_count: int) -> None:
        self.rows, self.tables, self.order = rows, tables, np.arange(node_count, dtype=np.int32)
        self.timings, self.loads = (aligned_zeros(LANES * node_count, np.float64) for _ in range(2))
        self.max_loads, self.required_times = np.zeros(node_count), np.zeros(2 * node_count)
        self.endpoints, self.endpoint_constraints = np.zeros((2, endpoint_count), np.int32)
        self.endpoint_times = np.zeros(LANES * endpoint_count)

    @kernel
    def get_timing(self, node: int) -> SimdVector:
        return load(self.timings, LANES * node, LANES)

    @kernel
    def get_load(self, node: int) -> SimdVector:
        return load(self.loads, LANES * node, LANES)

    @kernel
    def get_arrival(self, node: int) -> float:
        return max(self.timings[LANES * node], self.timings[LANES * node + 1])  # type: ignore[no-any-return]

    @kernel
    def get_slack(self, node: int) -> float:
        rise = self.required_times[2 * node] - self.timings[LANES * node]
        return min(rise, self.required_times[2 * node + 1] - self.timings[LANES * node + 1])  # type: ignore[no-any-return]

    @kernel
    def get_overload(self, node: int) -> float:
        return max(max(self.loads[LANES * node], self.loads[LANES * node + 1]) - self.max_loads[node], 0.0)

    @kernel
    def get_pin_load(self, node: int, pin: int) -> SimdVector:
        return load(
            self.tables.pin_loads, LANES * (self.tables.first_pins[self.rows.get_type(node)] + pin), LANES
        )

    @kernel
    def add_load(self, node: int, loads: SimdVector) -> None:
        if not self.tables.is_unit_delay:
            store(self.loads, LANES * node, self.get_load(node) + loads)

    @kernel
    def get_load_axis(self, node: int) -> Floats:
        count = self.tables.load_count
        if node < self.first_gate:
            return self.input_axes[node * count :]
        return self.tables.load_axes[self.rows.get_type(node) * count :]

    @kernel
    def locate_load(self, node: int, loads: SimdVector) -> tuple[int, SimdVector]:
        axis = self.get_load_axis(node)
        column = _locate_interval(axis, 0, self.tables.load_count, max(loads[0], loads[1]))
        return column, (loads - axis[column]) * (1 / (axis[column + 1] - axis[column]))

    @kernel
    def compute_arc(self, node: int, pin: int, edge: int, column: int, fraction: SimdVector) -> SimdVector:
        """Return the delays and slews that an `edge` of one fanin causes, at a load from `locate_load`."""
        tables, node_type = self.tables, self.rows.get_type(node)
        if tables.is_unit_delay:
            return load(tables.lane_constants, 0, LANES)
        slew = self.timings[LANES * (self.rows.get_fanin(node, pin) >> 1) + 2 + edge]
        axes, start = tables.slew_axes, node_type * tables.slew_count
        row = _locate_interval(axes, start, tables.slew_count, slew)
        weight = (slew - axes[start + row]) / (axes[start + row + 1] - axes[start + row])
        index = (
            (2 * (tables.first_pins[node_type] + pin) + edge) * tables.slew_count + row
        ) * tables.load_count
        low = _interpolate_lanes(tables.arcs, index + column, fraction)
        return low + weight * (
            _interpolate_lanes(tables.arcs, index + tables.load_count + column, fraction) - low
        )

    @shared_kernel
    def compute_timing(self, node: int, loads: SimdVector) -> SimdVector:
        tables, (column, fraction) = self.tables, self.locate_load(node, loads)
        if node < self.first_gate:
            return _interpolate_lanes(self.input_timings, node * tables.load_count + column, fraction)
        arrival_mask, worst = load(tables.lane_constants, 0, LANES), load(tables.lane_constants, LANES, LANES)
        for pin in range(self.rows.get_arity(node)):
            for edge in range(1 if tables.is_unit_delay else 2):
                arrival = self.timings[LANES * (self.rows.get_fanin(node, pin) >> 1) + edge]
                timing = self.compute_arc(node, pin, edge, column, fraction) + arrival_mask * arrival
                worst = where(timing > worst, timing, worst)
        return worst

    @kernel
    def update_timing(self, node: int) -> None:
        store(self.timings, LANES * node, self.compute_timing(node, self.get_load(node)))

    @shared_kernel
    def compute_endpoint_slack(self, endpoint: int, edge: int) -> float:
        tables, index = self.tables, LANES * (self.endpoints[endpoint] >> 1) + edge
        slack = self.endpoint_times[LANES * endpoint + edge] - self.timings[index]
        constraint = self.endpoint_constraints[endpoint]
        if constraint:
            slew = self.timings[index + 2] - self.endpoint_times[LANES * endpoint + 2 + edge]
            axes, start = tables.constraint_axes, constraint * tables.slew_count
            row = _locate_interval(axes, start, tables.slew_count, slew)
            weight = (slew - axes[start + row]) / (axes[start + row + 1] - axes[start + row])
            times = tables.constraint_times[(2 * constraint + edge) * tables.slew_count + row :]
            slack -= times[0] + weight * (times[1] - times[0])
        return slack  # type: ignore[no-any-return]

    @shared_kernel
    def compute_pin_required(self, node: int, pin: int, edge: int) -> float:
        """Return the latest arrival of an `edge` at a pin for which `node` meets its required times."""
        column, fraction = self.locate_load(node, self.get_load(node))
        arc = self.compute_arc(node, pin, edge, column, fraction)
        return min(self.required_times[2 * node] - arc[0], self.required_times[2 * node + 1] - arc[1])  # type: ignore[no-any-return]

    @shared_kernel
    def compute_required_times(self, node_count: int) -> None:
        """Propagate backwards from the endpoints, through the first `node_count` of `order`."""
        required, order = self.required_times, self.order
        for index in range(node_count):
            required[2 * order[index]] = required[2 * order[index] + 1] = UNCONSTRAINED
        for endpoint in range(self.endpoint_count):
            node = self.endpoints[endpoint] >> 1
            for edge in range(2):
                time = self.timings[LANES * node + edge] + self.compute_endpoint_slack(endpoint, edge)
                required[2 * node + edge] = min(required[2 * node + edge], time)
        for index in range(node_count - 1, self.first_gate - 1, -1):
            node = order[index]
            for pin in range(self.rows.get_arity(node)):
                for edge in range(2):
                    slot = self.rows.get_fanin(node, pin) + edge
                    required[slot] = min(required[slot], self.compute_pin_required(node, pin, edge))

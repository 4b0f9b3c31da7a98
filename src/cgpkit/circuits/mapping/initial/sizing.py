"""The choice of drive strengths by Lagrangian relaxation. A buffer's weakest size is a plain wire.

Each pin has a weight, which grows while it is critical. Each cell in turn takes the size that minimizes
its area plus the weighted delays of itself and of its drivers.

References:
    C.-P. Chen, C. Chu and D. F. Wong, "Fast and Exact Simultaneous Gate and Wire Sizing by Lagrangian
    Relaxation", IEEE Transactions on CAD, 1999.
"""

import math
from dataclasses import replace
from itertools import accumulate

import numpy as np

from cgpkit.circuits.mapping.initial.matching import BUFFER, DelayModel, get_pin_loads
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.verification.timing import InputTiming, TimingConstraints
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Floats, Ints, Struct, kernel, shared_kernel
from cgpkit.utils.errors import InputError

_WIRE = 0
_OVERLOAD_COST = 1e9  # for each fF
_MIN_SHARE = 1e-4
_NEVER = -1e12
_TOLERANCE = 1e-9


class SizeTable(Struct):
    """The sizes of all families, and the inputs' drivers. The sizes of one family are adjacent.

    Attributes:
        family_starts: By size, the first of its family. `family_ends` is past the last.
        pin_offsets: By size, its start in `pin_delays` and `pin_loads`.
    """

    family_starts: Ints
    family_ends: Ints
    pin_offsets: Ints
    areas: Floats
    resistances: Floats
    limits: Floats
    pin_delays: Floats
    pin_loads: Floats

    def __init__(self, model: DelayModel, drivers: list[InputTiming]) -> None:
        families: list[list[Gate]] = [[GATES["buf"], *model.families.get(BUFFER, ())]]
        families += [[*cells] for key, cells in model.families.items() if key != BUFFER]
        families += [[GATES["false"]], [GATES["true"]]]
        self.gates = [gate for family in families for gate in family]
        lengths = [*map(len, families), *[1] * len(drivers)]
        self.family_ends = np.repeat(np.cumsum(lengths), lengths).astype(np.int32)
        self.family_starts = self.family_ends - np.repeat(lengths, lengths).astype(np.int32)
        rows, delays, loads = [], [], []
        for gate in self.gates:
            if isinstance(gate, Cell):
                pin_loads = get_pin_loads(gate)
                load = max(pin_loads, default=0.0) * model.load / model.unit_load
                resistance = model.fit_line(gate.arcs, load)[1]
                lines = [model.fit_line(arcs, load) for arcs in gate.arcs_by_input]
                rows.append((gate.area, resistance, gate.max_capacitance))
                delays += [intrinsic + (slope - resistance) * load for intrinsic, slope in lines]
                loads += pin_loads
            else:
                rows.append((0.0, 0.0, math.inf))
                delays += [0.0] * gate.arity
                loads += [0.0] * gate.arity
        rows += [(0.0, model.fit_line(driver.arcs)[1], driver.max_capacitance) for driver in drivers]
        self.areas, self.resistances, self.limits = np.array(rows).T.copy()
        arities = [gate.arity for gate in self.gates] + [0] * len(drivers)
        self.pin_offsets = np.array([0, *accumulate(arities)], np.int32)
        self.pin_delays, self.pin_loads = np.array(delays), np.array(loads)


class Sizer(Struct):
    """A netlist with a size for each signal. The last signal is a sink, whose pins are the outputs.

    Attributes:
        offsets: By signal, its start in `fanins`, `pin_arrivals` and `shares`.
        shares: The fraction of a signal's weight that each of its pins passes on.
        drivers: By signal, the signal that drives it through wires, or itself.
        overload: The total load beyond the capacitance limits.
    """

    table: SizeTable
    sizes: Ints
    offsets: Ints
    fanins: Ints
    drivers: Ints
    shares: Floats
    pin_arrivals: Floats
    start_times: Floats
    output_loads: Floats
    output_delays: Floats
    loads: Floats
    arrivals: Floats
    weights: Floats
    delay: float
    area: float
    overload: float

    def __init__(self, netlist: Netlist, model: DelayModel, constraints: TimingConstraints) -> None:
        inputs = constraints.list_inputs(netlist.inputs)
        outputs = constraints.list_outputs(len(netlist.outputs))
        drivers = {id(driver): driver for driver in inputs}  # hashing their tables would be slow
        self.table = SizeTable(model, list(drivers.values()))
        size_by_id = {key: size for size, key in enumerate([*map(id, self.table.gates), *drivers])}
        sizes = [size_by_id[id(driver)] for driver in inputs]
        self.sizes = np.array(sizes + [size_by_id[id(gate)] for gate, _ in netlist.nodes], np.int32)
        fanins = [()] * netlist.inputs + [node[1] for node in netlist.nodes] + [netlist.outputs]
        self.offsets = np.array([0, *accumulate(map(len, fanins))], np.int32)
        self.fanins = np.array([fanin for group in fanins for fanin in group], np.int32)
        self.shares, self.pin_arrivals = np.ones((2, len(self.fanins)))
        self.drivers = np.zeros(len(fanins), np.int32)
        self.loads, self.arrivals, self.weights = np.zeros((3, len(fanins)))
        self.start_times = np.full(len(fanins), _NEVER)
        self.start_times[: len(inputs)] = [estimate_arrival(driver) for driver in inputs]
        self.output_loads = np.array([max(output.rise_load, output.fall_load) for output in outputs], float)
        self.output_delays = np.array([max(output.extra_delay, _NEVER) for output in outputs], float)

    @shared_kernel
    def update_timing(self) -> None:
        table, sink = self.table, len(self.sizes)
        self.area = self.overload = self.delay = 0.0
        for signal in range(sink):
            self.loads[signal] = 0.0
        for index in range(len(self.output_loads)):
            self.loads[self.fanins[self.offsets[sink] + index]] += self.output_loads[index]
        for signal in range(sink - 1, -1, -1):
            for pin in range(self.offsets[signal], self.offsets[signal + 1]):
                self.loads[self.fanins[pin]] += self._get_pin_load(signal, self.sizes[signal], pin)
        for signal in range(sink):
            size, first, arrival = self.sizes[signal], self.offsets[signal], self.start_times[signal]
            for pin in range(first, self.offsets[signal + 1]):
                delay = table.pin_delays[table.pin_offsets[size] + pin - first]
                self.pin_arrivals[pin] = self.arrivals[self.fanins[pin]] + delay
                arrival = max(arrival, self.pin_arrivals[pin])
            self.arrivals[signal] = arrival + table.resistances[size] * self.loads[signal]
            self.area += table.areas[size]
            self.overload += max(0.0, self.loads[signal] - table.limits[size] - _TOLERANCE)
        for index in range(len(self.output_loads)):
            pin = self.offsets[sink] + index
            self.pin_arrivals[pin] = self.arrivals[self.fanins[pin]] + self.output_delays[index]
            self.delay = max(self.delay, self.pin_arrivals[pin])

    @kernel
    def _get_pin_load(self, signal: int, size: int, pin: int) -> float:
        index = self.table.pin_offsets[size] + pin - self.offsets[signal]
        return float(self.loads[signal] if size == _WIRE else self.table.pin_loads[index])

    @shared_kernel
    def update_weights(self, total_weight: float, step: float) -> None:
        """Shift each signal's weight toward its latest pins, and pass it on to their fanins."""
        sink = len(self.sizes)
        for signal in range(sink):
            self.weights[signal] = 0.0
        self.weights[sink] = total_weight
        for signal in range(sink, -1, -1):
            first, end, latest, total = self.offsets[signal], self.offsets[signal + 1], 4 * _NEVER, 0.0
            for pin in range(first, end):
                latest = max(latest, self.pin_arrivals[pin])
            for pin in range(first, end):
                share = max(self.shares[pin], _MIN_SHARE / (end - first))
                self.shares[pin] = share * math.exp(step * (self.pin_arrivals[pin] - latest))
                total += self.shares[pin]
            for pin in range(first, end):
                self.shares[pin] /= total
                self.weights[self.fanins[pin]] += self.weights[signal] * self.shares[pin]

    @kernel
    def _compute_load_cost(self, signal: int, size: int, load: float) -> float:
        overload = max(0.0, load - self.table.limits[size])
        return float(self.weights[signal] * self.table.resistances[size] * load + _OVERLOAD_COST * overload)

    @kernel
    def _compute_cost(self, signal: int, size: int) -> float:
        table, first = self.table, self.offsets[signal]
        cost: float = table.areas[size] + self._compute_load_cost(signal, size, self.loads[signal])
        for pin in range(first, self.offsets[signal + 1]):
            driver = self.drivers[self.fanins[pin]]
            change = self._get_pin_load(signal, size, pin) - self._get_pin_load(
                signal, self.sizes[signal], pin
            )
            cost += self._compute_load_cost(driver, self.sizes[driver], self.loads[driver] + change)
            delay = table.pin_delays[table.pin_offsets[size] + pin - first]
            cost += self.weights[signal] * self.shares[pin] * delay
        return cost

    @shared_kernel
    def choose_sizes(self) -> None:
        for signal in range(len(self.sizes)):
            old_size = best_size = self.sizes[signal]
            best_cost = math.inf
            for size in range(self.table.family_starts[old_size], self.table.family_ends[old_size]):
                cost = self._compute_cost(signal, size)
                if cost < best_cost:
                    best_size, best_cost = size, cost
            for pin in range(self.offsets[signal], self.offsets[signal + 1]):
                change = self._get_pin_load(signal, best_size, pin) - self._get_pin_load(
                    signal, old_size, pin
                )
                self.loads[self.drivers[self.fanins[pin]]] += change
            self.sizes[signal], self.drivers[signal] = best_size, signal
            if best_size == _WIRE:
                self.drivers[signal] = self.drivers[self.fanins[self.offsets[signal]]]


@entry
def _run_iteration(sizer: Sizer, total_weight: float, step: float) -> None:
    if total_weight >= 0:
        sizer.update_weights(total_weight, step)
        sizer.choose_sizes()
    sizer.update_timing()


def estimate_arrival(driver: InputTiming) -> float:
    """Return when an input arrives if it has no load."""
    return max(*driver.compute_timing((0.0, 0.0))[0], _NEVER)


def size_cells(
    netlist: Netlist,
    model: DelayModel,
    constraints: TimingConstraints,
    delay_exponent: float,
    iteration_count: int,
    step: float,
) -> tuple[Netlist, list[int]]:
    """Choose the sizes that minimize area * delay ** `delay_exponent` within the capacitance limits.

    Returns:
        The netlist without the buffers that became wires, and the original signal of each of its nodes.

    Raises:
        InputError: No sizes were found that keep to the limits.
    """
    sizer = Sizer(netlist, model, constraints)
    _run_iteration(sizer, -1.0, 0.0)
    best_rank, best_sizes = (math.inf, math.inf), sizer.sizes
    for _ in range(iteration_count):
        delay = sizer.delay or 1.0
        _run_iteration(sizer, delay_exponent * sizer.area / delay, step / delay)
        if (rank := (sizer.overload, sizer.area * sizer.delay**delay_exponent)) < best_rank:
            best_rank, best_sizes = rank, sizer.sizes.copy()
    if best_rank[0]:
        raise InputError(f"the loads on the usable cells exceed max_capacitance by {best_rank[0]:.3g} fF")
    signals, origins = list(range(netlist.inputs)), []
    nodes: list[GateNode] = []
    for size, (_, fanins) in zip(best_sizes[netlist.inputs :].tolist(), netlist.nodes, strict=True):
        if size == _WIRE:
            signals.append(signals[fanins[0]])
        else:
            origins.append(len(signals))
            signals.append(netlist.inputs + len(nodes))
            nodes.append((sizer.table.gates[size], tuple([signals[fanin] for fanin in fanins])))
    return replace(
        netlist, nodes=tuple(nodes), outputs=tuple(signals[one] for one in netlist.outputs)
    ), origins

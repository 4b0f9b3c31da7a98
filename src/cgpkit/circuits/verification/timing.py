"""Static timing analysis of a netlist of cells, by table lookup (NLDM). Wires are not modelled.

It follows OpenSTA without parasitics, whose delay calculator then looks up the lumped pin capacitance.
Rising and falling edges are separate, and a signal's slew is the worst of all its arcs, critical or not.
Times are in ps, and capacitances in fF.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cgpkit.circuits.networks.cell_descriptions import SetupConstraint, TimingArc
from cgpkit.circuits.networks.cells import Cell, CellLibrary
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.utils.errors import InputError, require_number
from cgpkit.utils.memory import pause_garbage_collector

type EdgePair = tuple[float, float]
"""A value for the rising edge, and one for the falling edge."""

_NEVER = -math.inf
_INPUT_EDGES = {"positive": ((0,), (1,)), "negative": ((1,), (0,)), "non_unate": ((0, 1), (0, 1))}


@dataclass(frozen=True)
class InputTiming:
    """What drives one input.

    Attributes:
        arcs: The driver's arcs, such as a register's clock-to-Q. Without any, the input is an ideal source.
        arrival: The arrival time at the start of those arcs.
        slew: The slew there.
        includes_intrinsic_delay: If false, the driver's delay without a load is subtracted, as it is for
            `set_driving_cell`, whose cell is outside the design.
        max_capacitance: The largest load that the driver allows.
    """

    arcs: tuple[TimingArc, ...] = ()
    arrival: float = 0.0
    slew: float = 0.0
    includes_intrinsic_delay: bool = True
    max_capacitance: float = math.inf

    def compute_timing(self, loads: EdgePair) -> tuple[EdgePair, EdgePair]:
        """Return the input's arrival times and its slews under `loads`."""
        if not self.arcs:
            return (self.arrival, self.arrival), (self.slew, self.slew)
        arrivals, slews = [_NEVER, _NEVER], [0.0, 0.0]
        for arc in self.arcs:
            tables = (arc.rise_delay, arc.rise_slew), (arc.fall_delay, arc.fall_slew)
            for edge, (delay, slew) in enumerate(tables):
                if delay:
                    offset = 0.0 if self.includes_intrinsic_delay else delay.interpolate(self.slew, 0.0)
                    arrival = self.arrival + delay.interpolate(self.slew, loads[edge]) - offset
                    arrivals[edge] = max(arrivals[edge], arrival)
                if slew:
                    slews[edge] = max(slews[edge], slew.interpolate(self.slew, loads[edge]))
        return (arrivals[0], arrivals[1]), (slews[0], slews[1])


@dataclass(frozen=True)
class OutputTiming:
    """What one output drives.

    Attributes:
        extra_delay: Added to its arrival time. With minus infinity, the output is not timed.
        setup: A register's setup time, which is added too. The clock is ideal, with a slew of 0.
    """

    rise_load: float = 0.0
    fall_load: float = 0.0
    extra_delay: float = 0.0
    setup: SetupConstraint | None = None

    def compute_delay(self, arrivals: EdgePair, slews: EdgePair) -> float:
        """Return the delay of the longest path that ends here."""
        tables = (self.setup.rise, self.setup.fall) if self.setup else (None, None)
        edges = zip(arrivals, slews, tables, strict=True)
        delays = [
            arrival + (table.interpolate(slew, 0.0) if table else 0.0) for arrival, slew, table in edges
        ]
        return max(delays) + self.extra_delay


@dataclass(frozen=True)
class TimingConstraints:
    """The surroundings of a netlist.

    Attributes:
        driving_cell: Drives each input, from an ideal step. With None, inputs are ideal sources.
        load: The load on each output.
        inputs: Replaces `driving_cell` for these inputs, by index.
        outputs: Replaces `load` for these outputs, by index.
    """

    driving_cell: Cell | None = None
    load: float = 0.0
    inputs: Mapping[int, InputTiming] = field(default_factory=dict)
    outputs: Mapping[int, OutputTiming] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if require_number("load", self.load) < 0:
            raise InputError(f"load must be at least 0 fF, not {self.load}")
        if self.driving_cell and not self.driving_cell.arcs:
            raise InputError(f"the driving cell {self.driving_cell.name!r} has no timing arc")

    def list_inputs(self, input_count: int) -> list[InputTiming]:
        default = InputTiming()
        if cell := self.driving_cell:
            default = InputTiming(cell.arcs, 0.0, 0.0, False, cell.max_capacitance)
        return [self.inputs.get(index, default) for index in range(input_count)]

    def list_outputs(self, output_count: int) -> list[OutputTiming]:
        default = OutputTiming(self.load, self.load)
        return [self.outputs.get(index, default) for index in range(output_count)]


class CapacitanceViolation(NamedTuple):
    """A signal whose load exceeds its driver's limit."""

    signal: int
    load: float
    limit: float


@dataclass(frozen=True)
class TimingReport:
    """The result of `analyze_timing`.

    Attributes:
        delay: The worst of `output_delays`, and at least 0.
        area: The sum of the cells' areas.
        output_delays: By output. That of a constant is minus infinity.
        arrivals: By signal, as are `slews` and `loads`.
    """

    delay: float
    area: float
    violations: tuple[CapacitanceViolation, ...]
    output_delays: Sequence[float] = field(repr=False)
    arrivals: Sequence[EdgePair] = field(repr=False)
    slews: Sequence[EdgePair] = field(repr=False)
    loads: Sequence[EdgePair] = field(repr=False)


def choose_constraints(
    library: CellLibrary, driving_cell: str | None = None, load: float | None = None
) -> TimingConstraints:
    """Return constraints, with defaults from `library`.

    Args:
        driving_cell: By default the second smallest usable buffer, or without buffers, inverter.
        load: By default twice the input capacitance of the smallest usable inverter, to two digits.

    Raises:
        InputError: `driving_cell` is unknown, or `load` is negative.
    """
    inverters, buffers = (
        [cell for cell in library.usable_cells if (cell.arity, cell.table) == (1, table)] for table in (1, 2)
    )
    drivers = (buffers or inverters)[:2] if driving_cell is None else [library.get_cell(driving_cell)]
    if load is None:
        load = float(f"{2 * inverters[0].rise_capacitances[0]:.2g}") if inverters else 0.0
    return TimingConstraints(drivers[-1] if drivers else None, load)


@pause_garbage_collector()
def analyze_timing(netlist: Netlist, constraints: TimingConstraints) -> TimingReport:
    """Time `netlist`, whose nodes are cells, plain wires and constants.

    Raises:
        InputError: Another type of node has no timing data.
    """
    inputs, outputs = constraints.list_inputs(netlist.inputs), constraints.list_outputs(len(netlist.outputs))
    loads = _sum_loads(netlist, outputs)
    timings = [driver.compute_timing(load) for driver, load in zip(inputs, loads, strict=False)]
    arrivals, slews = [timing[0] for timing in timings], [timing[1] for timing in timings]
    limits, areas = [driver.max_capacitance for driver in inputs], []
    for signal, (gate, fanins) in enumerate(netlist.nodes, netlist.inputs):
        if isinstance(gate, Cell):
            arrival, slew = _time_cell(gate, fanins, loads[signal], arrivals, slews)
            areas.append(gate.area)
        elif fanins:
            arrival, slew = arrivals[fanins[0]], slews[fanins[0]]
        else:
            arrival, slew = (_NEVER, _NEVER), (0.0, 0.0)
        arrivals.append(arrival)
        slews.append(slew)
        limits.append(gate.max_capacitance if isinstance(gate, Cell) else math.inf)
    delays = [
        output.compute_delay(arrivals[signal], slews[signal])
        for output, signal in zip(outputs, netlist.outputs, strict=True)
    ]
    violations = tuple(
        CapacitanceViolation(signal, max(loads[signal]), limit)
        for signal, limit in enumerate(limits)
        if max(loads[signal]) > limit
    )
    return TimingReport(max([0.0, *delays]), math.fsum(areas), violations, delays, arrivals, slews, loads)


def _sum_loads(netlist: Netlist, outputs: Sequence[OutputTiming]) -> list[EdgePair]:
    signal_count = netlist.inputs + len(netlist.nodes)
    rise, fall = [0.0] * signal_count, [0.0] * signal_count
    for output, signal in zip(outputs, netlist.outputs, strict=True):
        rise[signal] += output.rise_load
        fall[signal] += output.fall_load
    for signal, (gate, fanins) in zip(reversed(range(signal_count)), reversed(netlist.nodes), strict=False):
        if not (isinstance(gate, Cell) or gate.is_wire):
            raise InputError(f"node {signal} is {gate.name!r}, not a library cell, so it has no delay")
        for index, fanin in enumerate(fanins):
            rise[fanin] += gate.rise_capacitances[index] if isinstance(gate, Cell) else rise[signal]
            fall[fanin] += gate.fall_capacitances[index] if isinstance(gate, Cell) else fall[signal]
    return list(zip(rise, fall, strict=True))


def _time_cell(
    cell: Cell, fanins: Sequence[int], loads: EdgePair, arrivals: list[EdgePair], slews: list[EdgePair]
) -> tuple[EdgePair, EdgePair]:
    """Return the arrival times and the slews at the output of `cell`."""
    worst_arrivals, worst_slews = [_NEVER, _NEVER], [0.0, 0.0]
    for fanin, arcs in zip(fanins, cell.arcs_by_input, strict=True):
        input_arrivals, input_slews = arrivals[fanin], slews[fanin]
        if max(input_arrivals) == _NEVER:  # a constant causes no transition
            continue
        for arc in arcs:
            for edge, delay, slew in ((0, arc.rise_delay, arc.rise_slew), (1, arc.fall_delay, arc.fall_slew)):
                if delay is None or slew is None:
                    continue
                for input_edge in _INPUT_EDGES[arc.unateness][edge]:
                    input_slew = input_slews[input_edge]
                    arrival = input_arrivals[input_edge] + delay.interpolate(input_slew, loads[edge])
                    worst_arrivals[edge] = max(worst_arrivals[edge], arrival)
                    worst_slews[edge] = max(worst_slews[edge], slew.interpolate(input_slew, loads[edge]))
    return (worst_arrivals[0], worst_arrivals[1]), (worst_slews[0], worst_slews[1])

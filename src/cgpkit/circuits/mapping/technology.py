"""The node types of a mapped network, with their costs and delay tables in the kernels' arrays."""

import math
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from cgpkit.circuits.mapping.nodes import MAX_FANINS, extend_table
from cgpkit.circuits.networks.cell_descriptions import LookupTable, SetupConstraint
from cgpkit.circuits.networks.cells import Cell, CellLibrary, create_lut
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.optimization.library import COST_SCALE
from cgpkit.circuits.verification.timing import InputTiming, OutputTiming, TimingConstraints
from cgpkit.jit.struct import Floats, Ints, Static, Struct, Words
from cgpkit.utils.errors import InputError

LANES = 4  # a timing is the rising and the falling arrival time, and then the two slews
NEVER = -1e9  # the arrival time of a constant, and the delay of an edge that an arc cannot cause
NO_CONSTRAINT, FANOUT_CONSTRAINT = 0, 1

_MAX_AXIS_LENGTH = 16
_LOAD_STEP = 2.0**-12  # loads are multiples of it, so that adding and removing one leaves no rounding error
_SLEW_SENSITIVITY = 0.5  # the delay that a slower edge adds outside a window; a faster one gets no credit
_INPUT_EDGES = {"positive": ((0,), (1,)), "negative": ((1,), (0,)), "non_unate": ((0, 1), (0, 1))}


class TypeTables(Struct):
    """By node type. All slew axes have one length, and so have all load axes."""

    is_unit_delay: Static
    slew_count: int
    load_count: int
    costs: Words
    arities: Ints
    functions: Words
    first_pins: Ints
    max_loads: Floats
    slew_axes: Floats
    load_axes: Floats
    pin_loads: Floats  # by pin: rising, falling, rising and falling
    arcs: Floats  # by pin, input edge, slew and load: the lanes of a timing, with delays for arrival times
    constraint_axes: Floats  # by constraint: slews
    constraint_times: Floats  # by constraint, edge and slew: what an endpoint adds to the arrival time
    lane_constants: Floats  # the mask of the arrival times, and the timing of a constant


class Technology:
    """The base of `LutTechnology` and `CellTechnology`. Costs are scaled as in `optimization.library`.

    Attributes:
        gates: By node type. A type from `first_fixed_type` on is that of a node that stays as it is.
        areas: By node type.
        unit_delay: The delay of a typical node.
        tables: For kernels.
        input_axes: By input, from the constant: loads.
        input_timings: By input and load: the lanes of its timing.
        input_limits: By input: its largest load.
        output_loads: By output: the lanes of its load.
        output_delays: By output: what is added to its arrival time.
        output_constraints: By output: its index in `tables.constraint_times`.
    """

    gates: list[Gate]
    first_fixed_type: int
    areas: Floats
    unit_delay: float

    def __init__(
        self,
        netlist: Netlist,
        costs: Sequence[int],
        constraints: TimingConstraints,
        fixed_count: int,
        is_lut: bool,
    ) -> None:
        """Each of `fixed_count` fixed nodes gets an untimed output, so that it is never removed."""
        inputs, outputs = (
            constraints.list_inputs(netlist.inputs),
            constraints.list_outputs(len(netlist.outputs)),
        )
        outputs += [OutputTiming(extra_delay=NEVER)] * fixed_count
        setups = list({id(output.setup): output.setup for output in outputs if output.setup}.values())
        self.tables = tables = _tabulate_types(self.gates, costs, setups, is_lut)
        inputs.insert(0, InputTiming())  # for the constant
        drivers = {id(driver): driver for driver in inputs}
        curves = {key: _tabulate_driver(driver, tables.load_count) for key, driver in drivers.items()}
        self.input_axes, self.input_timings = (
            np.array([curves[id(driver)][part] for driver in inputs]) for part in range(2)
        )
        self.input_limits = np.array([driver.max_capacitance for driver in inputs])
        self.output_loads = _make_load_lanes([(output.rise_load, output.fall_load) for output in outputs])
        self.output_delays = np.array([max(output.extra_delay, NEVER) for output in outputs])
        indices = {id(setup): index for index, setup in enumerate(setups, FANOUT_CONSTRAINT + 1)}
        self.output_constraints = np.array(
            [indices.get(id(one.setup), NO_CONSTRAINT) for one in outputs], np.int32
        )

    def get_type(self, gate: Gate, is_fixed: bool) -> int:
        raise NotImplementedError

    def get_gate(self, node_type: int, table: int) -> Gate:
        raise NotImplementedError

    @cached_property
    def labels(self) -> list[str]:
        """By node type, as checkpoints store it."""
        fixed = self.gates[self.first_fixed_type :]
        return [gate.name for gate in self.gates[: self.first_fixed_type]] + [
            f"{gate.name} fixed {index}" for index, gate in enumerate(fixed)
        ]


class LutTechnology(Technology):
    """LUTs of at most `size` inputs. A node's type is its arity, plus `first_fixed_type` if it is fixed.

    Args:
        input_cost: Of each input of a LUT, as a fraction of a LUT. It steers towards LUTs that can merge.
    """

    def __init__(
        self,
        netlist: Netlist,
        size: int,
        constraints: TimingConstraints,
        input_cost: float,
        fixed_signals: Collection[int] = (),
    ) -> None:
        self.size, self.first_fixed_type, self.unit_delay = size, size + 1, 1.0
        self.gates = [create_lut(0, arity) for arity in 2 * [*range(size + 1)]]
        self.areas = np.array([float(gate.arity > 0) for gate in self.gates])
        costs = [
            round(COST_SCALE * (1 + input_cost * gate.arity)) if gate.arity else 0 for gate in self.gates
        ]
        super().__init__(netlist, costs, constraints, len(fixed_signals), is_lut=True)

    def get_type(self, gate: Gate, is_fixed: bool) -> int:
        return gate.arity + is_fixed * self.first_fixed_type

    def get_gate(self, node_type: int, table: int) -> Gate:
        arity = node_type % self.first_fixed_type
        return create_lut(table, arity) if arity else GATES["true" if table else "false"]


class CellTechnology(Technology):
    """The `usable_count` usable cells of `library`, and then the other cells of `netlist`.

    Constants are tie cells if `netlist` has any, and plain constants otherwise.

    Raises:
        InputError: The library has no usable cell of two inputs.
    """

    def __init__(
        self,
        netlist: Netlist,
        library: CellLibrary,
        constraints: TimingConstraints,
        fixed_signals: Collection[int] = (),
    ) -> None:
        fixed = dict.fromkeys(netlist.nodes[signal - netlist.inputs][0] for signal in fixed_signals)
        is_fixed = set(fixed_signals)
        gates = (
            gate for signal, (gate, _) in enumerate(netlist.nodes, netlist.inputs) if signal not in is_fixed
        )
        present = dict.fromkeys(gate for gate in gates if isinstance(gate, Cell))
        ties = {cell.table: cell for cell in reversed(library.usable_cells) if cell.arity == 0}
        constants = [GATES["false"], GATES["true"]]
        usable: list[Gate] = [*constants]
        if any(cell.arity == 0 for cell in present):
            usable = [ties.get(value, constants[value]) for value in range(2)]
        usable += [cell for cell in library.usable_cells if 0 < cell.arity <= MAX_FANINS]
        free = list(dict.fromkeys([*usable, *constants, *present]))
        self.usable_count, self.first_fixed_type = len(usable), len(free)
        self.gates = [*free, *constants, *(gate for gate in fixed if isinstance(gate, Cell))]
        self._types = {(gate, index >= len(free)): index for index, gate in enumerate(self.gates)}
        unit = next((cell for cell in library.usable_cells if cell.arity == 2 and cell.area > 0), None)
        if unit is None:
            raise InputError(f"{library.name} has no usable cell of two inputs that has an area")
        self.unit_delay = _estimate_delay(unit)
        self.areas = np.array([gate.area if isinstance(gate, Cell) else 0.0 for gate in self.gates])
        costs = np.round(self.areas / unit.area * COST_SCALE).tolist()
        super().__init__(netlist, costs, constraints, len(fixed_signals), is_lut=False)

    def get_type(self, gate: Gate, is_fixed: bool) -> int:
        return self._types[gate if isinstance(gate, Cell) else GATES[("false", "true")[gate.table]], is_fixed]

    def get_gate(self, node_type: int, table: int) -> Gate:
        return self.gates[node_type]


def _estimate_delay(cell: Cell) -> float:
    """Return its slowest delay with a fanout of three of itself."""
    load, arc = 3 * cell.rise_capacitances[0], cell.arcs[0]
    slew = max(
        (table.interpolate(0.0, load) for table in (arc.rise_slew, arc.fall_slew) if table), default=0.0
    )
    return max(
        [1e-3, *(table.interpolate(slew, load) for table in (arc.rise_delay, arc.fall_delay) if table)]
    )


def _make_load_lanes(loads: Sequence[tuple[float, float]]) -> Floats:
    return np.tile(np.ceil(np.reshape(loads, (-1, 2)) / _LOAD_STEP) * _LOAD_STEP, 2)


def _merge_axes(axes: Iterable[Sequence[float]]) -> list[float]:
    return sorted(set().union(*axes)) or [0.0, 1.0]


def _resize_axis(axis: Sequence[float], length: int) -> Floats:
    """Omit points evenly, or continue the last interval, which extrapolation would do too."""
    if len(axis) > length:
        return np.take(axis, np.linspace(0, len(axis) - 1, length).round().astype(int))
    return np.append(axis, axis[-1] + (axis[-1] - axis[-2]) * np.arange(1, length - len(axis) + 1))


def _resample_table(table: LookupTable, slews: Floats, loads: Floats) -> Floats:
    if (table.row_axis, table.column_axis) == (tuple(slews), tuple(loads)):
        return np.array(table.values)
    return np.array([[table.interpolate(slew, load) for load in loads.tolist()] for slew in slews.tolist()])


def _list_tables(gate: Gate | InputTiming) -> list[LookupTable]:
    arcs = gate.arcs if isinstance(gate, Cell | InputTiming) else ()
    return [
        one for arc in arcs for one in (arc.rise_delay, arc.fall_delay, arc.rise_slew, arc.fall_slew) if one
    ]


def _tabulate_driver(driver: InputTiming, load_count: int) -> tuple[Floats, Floats]:
    axis = _resize_axis(_merge_axes(table.column_axis for table in _list_tables(driver)), load_count)
    timings = [driver.compute_timing((load, load)) for load in axis.tolist()]
    return axis, np.maximum(np.reshape(timings, (load_count, LANES)), NEVER)


def _tabulate_arcs(gate: Gate, slews: Floats, loads: Floats) -> Floats:
    """Several arcs of one pin, under different conditions, become their pointwise maximum."""
    values = np.zeros((gate.arity, 2, len(slews), len(loads), LANES))
    values[..., :2] = NEVER
    for pin, arcs in enumerate(gate.arcs_by_input if isinstance(gate, Cell) else ()):
        for arc in arcs:
            for lane, table in enumerate((arc.rise_delay, arc.fall_delay, arc.rise_slew, arc.fall_slew)):
                for edge in _INPUT_EDGES[arc.unateness][lane & 1] if table else ():
                    target = values[pin, edge, :, :, lane]
                    np.maximum(target, _resample_table(table, slews, loads), out=target)  # type: ignore[arg-type]
    return values


def _tabulate_types(
    gates: Sequence[Gate], costs: Sequence[int], setups: Sequence[SetupConstraint], is_lut: bool
) -> TypeTables:
    tables: TypeTables = TypeTables()
    slew_axes = [_merge_axes(table.row_axis for table in _list_tables(gate)) for gate in gates]
    load_axes = [_merge_axes(table.column_axis for table in _list_tables(gate)) for gate in gates]
    tables.slew_count = slew_count = min(max(3, *map(len, slew_axes)), _MAX_AXIS_LENGTH)
    tables.load_count = load_count = min(max(map(len, load_axes)), _MAX_AXIS_LENGTH)
    slews = np.array([_resize_axis(axis, slew_count) for axis in slew_axes])
    loads = np.array([_resize_axis(axis, load_count) for axis in load_axes])
    tables.is_unit_delay, tables.slew_axes, tables.load_axes = int(is_lut), slews, loads
    tables.costs, tables.arities = (
        np.array(costs, np.int64),
        np.array([gate.arity for gate in gates], np.int32),
    )
    tables.functions = np.array([extend_table(gate.table, gate.arity) for gate in gates], np.int64)
    tables.first_pins = np.cumsum(tables.arities, dtype=np.int32) - tables.arities
    tables.max_loads = np.array(
        [gate.max_capacitance if isinstance(gate, Cell) else math.inf for gate in gates]
    )
    pin_loads = [
        (gate.rise_capacitances[pin], gate.fall_capacitances[pin]) if isinstance(gate, Cell) else (0.0, 0.0)
        for gate in gates
        for pin in range(gate.arity)
    ]
    tables.pin_loads = _make_load_lanes(pin_loads)
    tables.arcs = np.concatenate(list(map(_tabulate_arcs, gates, slews, loads, strict=True)))
    axes = [_resize_axis((-1.0, 0.0, 1.0), slew_count)] * 2
    times = [np.zeros((2, slew_count)), np.tile(_SLEW_SENSITIVITY * np.maximum(axes[0], 0), (2, 1))]
    for setup in setups:
        edges = (setup.rise, setup.fall)
        axes.append(_resize_axis(_merge_axes(table.row_axis for table in edges if table), slew_count))
        times.append(
            np.array([[one.interpolate(slew, 0.0) if one else 0.0 for slew in axes[-1]] for one in edges])
        )
    tables.constraint_axes, tables.constraint_times = np.array(axes), np.array(times)
    constant_arrival = 0.0 if is_lut else NEVER
    tables.lane_constants = np.array([1.0, 1.0, 0.0, 0.0, constant_arrival, constant_arrival, 0.0, 0.0])
    return tables

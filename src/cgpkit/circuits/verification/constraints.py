"""The timing constraints and the area of a whole design, with one ideal clock."""

import math
from dataclasses import replace

from cgpkit.circuits.networks.cell_descriptions import CellDescription, LookupTable, Pin, SetupConstraint
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.instances import list_asynchronous_pins, list_clock_pins
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.verification.timing import (
    InputTiming,
    OutputTiming,
    TimingConstraints,
    choose_constraints,
)


def derive_constraints(
    netlist: Netlist, library: CellLibrary, driving_cell: str | None = None, load: float | None = None
) -> TimingConstraints:
    """Return the constraints under which the delay of `netlist` is its minimum clock period.

    Library instances have their clock-to-output arcs, pin capacitances and setup times. Behavioural
    registers, memories and black boxes are treated like ports. Clock pins and kept wires are not timed.

    Args:
        driving_cell: Drives each input port, as for `choose_constraints`.
        load: The load on each output port in fF, as for `choose_constraints`.

    Raises:
        InputError: `driving_cell` is unknown, or `load` is negative.
    """
    defaults = choose_constraints(library, driving_cell, load)
    untimed = OutputTiming(defaults.load, defaults.load, -math.inf)
    outputs = {index: untimed for index in netlist.clock_outputs if index >= netlist.ports[1]}
    probes = netlist.design.probe_outputs if netlist.design else ()
    outputs |= dict.fromkeys(probes, OutputTiming(extra_delay=-math.inf))
    inputs: dict[int, InputTiming] = {}
    # The instances of a cell share these objects, so that a search tabulates each only once.
    pin_timings: dict[str, tuple[dict[str, InputTiming], dict[str, OutputTiming]]] = {}
    for boundary in netlist.instances:
        cell = boundary.instance.description
        if cell.name not in pin_timings:
            pin_timings[cell.name] = (
                {pin.name: _describe_driver(cell, pin) for pin in cell.pins if pin.direction != "input"},
                {pin.name: _describe_load(cell, pin) for pin in cell.pins if pin.direction != "output"},
            )
        drivers, loads = pin_timings[cell.name]
        outputs |= {index: loads[pin] for pin, index in boundary.endpoints.items()}
        for pin, index in boundary.startpoints.items():
            if index in inputs:  # a bus with several tri-state drivers
                inputs[index] = replace(inputs[index], arcs=inputs[index].arcs + drivers[pin].arcs)
            elif index >= netlist.ports[0]:
                inputs[index] = drivers[pin]
    return replace(defaults, inputs=inputs, outputs=outputs)


def compute_instance_area(netlist: Netlist) -> float:
    """Return the area of the library instances that are not nodes, which `TimingReport.area` leaves out."""
    return math.fsum(boundary.instance.description.area for boundary in netlist.instances)


def _describe_driver(cell: CellDescription, pin: Pin) -> InputTiming:
    arcs = [arc for arc in cell.arcs if arc.output_pin == pin.name and arc.kind not in ("clear", "preset")]
    clocked = [arc for arc in arcs if arc.kind.endswith("_edge")]
    return InputTiming(tuple(clocked or arcs), max_capacitance=pin.max_capacitance or math.inf)


def _describe_load(cell: CellDescription, pin: Pin) -> OutputTiming:
    checks = [check for check in cell.constraints if check.pin == pin.name]
    has_path = any(arc.input_pin == pin.name for arc in cell.arcs)
    is_timed = bool(checks) or (has_path and pin.name not in list_asynchronous_pins(cell))
    if not is_timed or pin.name in list_clock_pins(cell):
        return OutputTiming(pin.rise_capacitance, pin.fall_capacitance, -math.inf)
    setup: SetupConstraint | None = None
    if checks:
        rise = _merge_tables([check.rise for check in checks if check.rise])
        setup = replace(checks[0], rise=rise, fall=_merge_tables([one.fall for one in checks if one.fall]))
    return OutputTiming(pin.rise_capacitance, pin.fall_capacitance, setup=setup)


def _merge_tables(tables: list[LookupTable]) -> LookupTable | None:
    """Return the worst of the setup times that apply under different conditions, for a clock slew of 0."""
    if len(tables) < 2:
        return tables[0] if tables else None
    slews = tuple(sorted({slew for table in tables for slew in table.row_axis}))
    worst = [max(table.interpolate(slew, 0.0) for table in tables) for slew in slews]
    return LookupTable(slews, (0.0, 1.0), tuple((value, value) for value in worst))

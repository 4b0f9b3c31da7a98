"""Cutting a lowered module at everything that is not a gate."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from cgpkit.circuits.io.yosys import cells
from cgpkit.circuits.io.yosys.elaboration import Elaboration
from cgpkit.circuits.io.yosys.library import get_description, get_pin_nets
from cgpkit.circuits.io.yosys.logic import LogicGraph, ModuleLogic, Signal, create_instance
from cgpkit.circuits.io.yosys.lowering import list_kept_wires
from cgpkit.circuits.io.yosys.process import Json, Net, iter_rtlil_cells, to_rtlil_name, to_verilog_name
from cgpkit.circuits.io.yosys.shell import Connection, Shell
from cgpkit.circuits.networks.design import WireBit
from cgpkit.circuits.networks.instances import (
    Instance,
    is_logic_cell,
    list_asynchronous_pins,
    list_clock_pins,
)
from cgpkit.circuits.networks.registers import UNKNOWN, Register, parse_register_type
from cgpkit.utils.errors import InputError

_log = logging.getLogger("cgpkit")


class Startpoint(NamedTuple):
    """A signal that the gates may read."""

    name: str
    signal: int
    bit: WireBit


@dataclass(eq=False)
class Endpoint:
    """A signal that must keep its function.

    Attributes:
        bit: The wire that carries it, if any does.
        is_assigned: The netlist drives `bit`. Otherwise the shell does.
        is_probe: It drives neither a port nor a pin.
    """

    name: str
    signal: Signal
    bit: WireBit | None = None
    is_assigned: bool = False
    is_clock: bool = False
    is_asynchronous: bool = False
    is_probe: bool = False


class StoredBit(NamedTuple):
    """A register, with its output and the signal at each of its pins."""

    register: Register
    output: Startpoint
    pins: list[Signal]


class LibraryInstance(NamedTuple):
    """A library instance that is not a gate, with the endpoint or the startpoint's signal of each pin."""

    instance: Instance
    endpoints: dict[str, Endpoint]
    startpoints: dict[str, Signal]


class ModuleCut:
    """The startpoints, endpoints, registers and shell of one module.

    Args:
        key: The module's name in `elaboration`.
        module: Its lowered JSON.
        rtlil: Its lowered RTLIL.
        module_names: The written name of each module that is kept, by key.

    Attributes:
        inputs: The input port bits.
        outputs: The output port bits.
        startpoints: The startpoints other than `inputs` and `registers`.
        endpoints: The endpoints other than `outputs` and the registers' pins.
        port_signals: The signals of each port.
        instances: Each instance of a kept module: that module's key, and the signals of each port.
        library_instances: The instances of library cells at which the logic is cut.
        cell_signals: The outputs of the other library instances, which are nodes even if nothing reads them.
        dependencies: Pairs of an input and an output of an opaque cell with a combinational path between.
        contents: The number of each kind of object that only Verilog can hold.
    """

    def __init__(
        self,
        graph: LogicGraph,
        elaboration: Elaboration,
        key: str,
        module: Json,
        rtlil: str,
        module_names: Mapping[str, str],
    ) -> None:
        self._graph, self._module, self._source = graph, module, elaboration.modules[key]
        self._elaboration, self._module_names = elaboration, module_names
        self._wires: dict[str, Json] = module["netnames"]
        self._logic = ModuleLogic(graph, module, self._add_floating_net, elaboration.library)
        self._bits: dict[Signal, WireBit] = {}  # of the startpoints
        self._pins: dict[Signal, Endpoint] = {}
        self._floating_nets: list[int] = []
        self.inputs: list[Startpoint] = []
        self.outputs: list[Endpoint] = []
        self.startpoints: list[Startpoint] = []
        self.endpoints: list[Endpoint] = []
        self.registers: list[StoredBit] = []
        self.instances: list[tuple[str, dict[str, list[Signal]]]] = []
        self.library_instances: list[LibraryInstance] = []
        self.dependencies: list[tuple[Signal, Signal]] = []
        self.contents = Counter[str]()
        public_names = [name for name, wire in self._wires.items() if not wire["hide_name"]]
        parameters = self._source.get("parameter_default_values", {})
        self.shell = Shell(
            [*public_names, *module["cells"], *parameters], is_structural=bool(elaboration.library)
        )

        register_cells, opaque_cells = self._classify_cells()
        wire_names = self._declare_wires(public_names)
        self._add_input_ports()
        self._add_registers(register_cells, wire_names)
        self._add_opaque_outputs(opaque_cells)
        library_nets = self._add_library_outputs()
        self._opaque_signals = {startpoint.signal for startpoint in self.startpoints} - {
            signal
            for one in self.library_instances
            if one.instance.description.kind == "sequential"
            for signal in one.startpoints.values()
        }
        for name in wire_names:
            self._drive_wire(name)
        self._add_aliases([name for name in public_names if name not in wire_names])
        for stored in self.registers:
            stored.pins[:] = map(self._logic.get_signal, stored.pins)
        for match in sorted(iter_rtlil_cells(rtlil), key=lambda match: match[2]):
            if match[2] in opaque_cells:
                self._add_opaque_cell(opaque_cells[match[2]], match[3])
        for one, nets in zip(self.library_instances, library_nets, strict=True):
            self._add_library_inputs(one, nets)
        self.cell_signals = list(map(self._logic.get_signal, self._logic.cell_nets))
        self.port_signals = {
            name: [self._logic.signals.get(net, "z") for net in port["bits"]]
            for name, port in module["ports"].items()
        }
        if self._floating_nets:
            more = f" and {len(self._floating_nets) - 1:,} more" if self._floating_nets[1:] else ""
            net_name = cells.describe_net(module, self._floating_nets[0])
            _log.warning("Nothing drives %s%s in %s; left undriven.", net_name, more, module_names[key])

    def _classify_cells(self) -> tuple[dict[Net, Json], dict[str, str]]:
        """Return the registers by output net, and the opaque cells' names by RTLIL name."""
        registers, opaque = {}, {}
        for name, cell in sorted(self._module["cells"].items()):
            cell_type = cell["type"]
            if cell_type in cells.GATE_CELLS or cell_type == cells.PROBE:
                continue
            if get_description(self._elaboration.library, cell):
                continue
            if cell_type != "$_FF_" and parse_register_type(cell_type):
                registers[cell["connections"]["Q"][0]] = cell
            elif cell_type in cells.OPAQUE_CELLS or cell_type in self._elaboration.modules:
                opaque[to_rtlil_name(name)] = name
            else:
                raise InputError(f"the design needs the Yosys cell {cell_type}, which cannot be kept")
        return registers, opaque

    def _get_attributes(self, name: str) -> dict[str, str]:
        wire = self._source["netnames"].get(name)
        return cells.get_user_attributes(wire) if wire else {}

    def _declare_wires(self, public_names: list[str]) -> dict[str, None]:
        """Declare the ports, the registers and the wires with attributes, and return their names."""
        registers = [name for name in public_names if cells.REGISTER_MARK in self._wires[name]["attributes"]]
        kept = [name for name in list_kept_wires(self._source) if name in self._wires]
        self.contents["wire with attributes"] = len(kept)
        names = dict.fromkeys([*self._module["ports"], *sorted(registers), *sorted(kept)])
        for name in names:
            self.shell.declare_wire(name, self._wires[name], self._get_attributes(name))
        return names

    def _get_name(self, bit: WireBit) -> str:
        name, wire = to_verilog_name(bit.wire), self._wires.get(bit.wire)
        return cells.get_bit_name(name, wire, bit.position) if wire else name

    def _create_startpoint(self, net: Net, bit: WireBit, name: str | None = None) -> Startpoint:
        signal = self._logic.signals[net] = self._graph.add_startpoint()
        self._bits[signal] = bit
        return Startpoint(name or self._get_name(bit), signal, bit)

    def _add_floating_net(self, net: int) -> Signal:
        self._floating_nets.append(net)
        self.contents["undriven wire"] += 1
        self.startpoints.append(self._create_startpoint(net, self.shell.create_wire()))
        return self.startpoints[-1].signal

    def _iter_port_bits(self, direction: str) -> list[tuple[Net, WireBit]]:
        return [
            (net, self.shell.get_bit(name, position))
            for name, port in self._module["ports"].items()
            if port["direction"] == direction
            for position, net in enumerate(port["bits"])
        ]

    def _add_input_ports(self) -> None:
        self.inputs = [self._create_startpoint(net, bit) for net, bit in self._iter_port_bits("input")]
        stored = {
            cell["connections"].get("Q", [0])[0]
            for cell in self._module["cells"].values()
            if parse_register_type(cell["type"])
        }
        inout_nets = set()
        for net, bit in self._iter_port_bits("inout"):
            self.contents["inout bit"] += 1
            if net in self._logic.gates or net in stored:
                continue
            if net in inout_nets:
                raise InputError(f"the inout port {self._get_name(bit)!r} is assigned to or from another one")
            if net not in self._logic.signals:
                inout_nets.add(net)
                self.startpoints.append(self._create_startpoint(net, bit))

    def _add_registers(self, register_cells: dict[Net, Json], wire_names: Mapping[str, None]) -> None:
        initial_values = {
            net: value
            for wire in self._wires.values()
            for net, value in zip(wire["bits"], reversed(wire["attributes"].get("init", "")), strict=False)
            if value in "01"
        }

        def add_register(net: Net, bit: WireBit, name: str | None = None) -> None:
            cell, initial = register_cells.pop(net), initial_values.get(net, "x")
            register = Register(cell["type"], UNKNOWN if initial == "x" else int(initial))
            self.shell.initial_values.setdefault(bit.wire, []).append(initial)
            pins = [cell["connections"][pin][0] for pin in register.pins]
            self.registers.append(StoredBit(register, self._create_startpoint(net, bit, name), pins))

        for name in wire_names:
            wire = self._wires[name]
            if cells.REGISTER_MARK not in wire["attributes"]:
                continue
            is_whole = len(register_cells.keys() & wire["bits"]) == len(wire["bits"])
            for position, net in enumerate(wire["bits"]):
                bit = self.shell.get_bit(name, position)
                if is_whole:
                    add_register(net, bit)
                elif net in register_cells:  # the variable's other bits are constant or combinational
                    stem = cells.get_bit_name(f"{name}_reg", wire, position)
                    add_register(
                        net, self.shell.create_wire(stem, self._get_attributes(name)), self._get_name(bit)
                    )
        for net in list(register_cells):
            add_register(net, self.shell.create_wire())

    def _add_opaque_outputs(self, opaque_cells: Mapping[str, str]) -> None:
        for name in opaque_cells.values():
            cell = self._module["cells"][name]
            for port, direction, nets in cells.iter_pins(cell):
                for position, net in enumerate(nets if direction != "input" else ()):
                    if net not in self._logic.signals and net not in self._logic.gates:
                        bit = self.shell.create_wire()
                        pin_name = None if cell["hide_name"] else f"{name}.{port}[{position}]"
                        self.startpoints.append(self._create_startpoint(net, bit, pin_name))

    def _add_library_outputs(self) -> list[dict[str, Net]]:
        """Fill `library_instances` with their startpoints, and return the nets at each one's pins."""
        pin_nets = []
        for name, cell in sorted(self._module["cells"].items()):
            description = get_description(self._elaboration.library, cell)
            if description is None or is_logic_cell(description):
                continue
            nets, startpoints = get_pin_nets(name, cell, description), {}
            for pin in description.pins:
                net = nets.get(pin.name, "z")
                if pin.direction == "input" or isinstance(net, str) or net in self._logic.gates:
                    continue
                self.contents["bus driver"] += pin.direction == "inout" or net in self._logic.signals
                if net not in self._logic.signals:
                    bit = self.shell.create_wire()
                    self.startpoints.append(self._create_startpoint(net, bit, f"{name}.{pin.name}"))
                startpoints[pin.name] = self._logic.signals[net]
            instance = create_instance(name, cell, description)
            self.library_instances.append(LibraryInstance(instance, {}, startpoints))
            pin_nets.append(nets)
        return pin_nets

    def _add_library_inputs(self, cut: LibraryInstance, nets: Mapping[str, Net]) -> None:
        """Give each input pin an endpoint of its own, since each has its own load and setup time."""
        description = cut.instance.description
        clocks, asynchronous = list_clock_pins(description), list_asynchronous_pins(description)
        for pin in description.pins:
            net = nets.get(pin.name, "z")
            if pin.direction == "output" or pin.name in cut.startpoints or net == "z":
                continue
            endpoint = Endpoint(f"{cut.instance.name}.{pin.name}", self._logic.get_signal(net))
            endpoint.is_clock, endpoint.is_asynchronous = pin.name in clocks, pin.name in asynchronous
            cut.endpoints[pin.name] = endpoint
            self.endpoints.append(endpoint)
        for arc in description.arcs if description.kind != "sequential" else ():
            is_connected = arc.input_pin in cut.endpoints and arc.output_pin in cut.startpoints
            if is_connected and not arc.kind.endswith("_edge"):
                self.dependencies.append(
                    (cut.endpoints[arc.input_pin].signal, cut.startpoints[arc.output_pin])
                )

    def _drive_wire(self, name: str) -> None:
        """Connect a declared wire, and make an endpoint of each bit that is an output or that gates drive."""
        direction = self._module["ports"].get(name, {}).get("direction")
        for position, net in enumerate(self._wires[name]["bits"] if direction != "input" else ()):
            bit = self.shell.get_bit(name, position)
            is_driven = net in self._logic.signals or net in self._logic.gates
            signal = self._logic.get_signal(net) if is_driven else "z"
            source = signal if isinstance(signal, str) else self._bits.get(signal)
            endpoint = Endpoint(self._get_name(bit), signal, bit)
            if source is None:
                endpoint.is_assigned = True
            elif direction == "output" and source != bit and signal not in {"x", "z", *self._opaque_signals}:
                endpoint.is_assigned = True  # approximation may change even a constant output
            elif source != bit and is_driven:
                self.shell.connect(bit, source)
            if signal in ("x", "z"):
                endpoint.bit = None
                self.contents["high-impedance output"] += direction == "output" and signal == "z"
            if direction == "output":
                self.outputs.append(endpoint)
            elif endpoint.is_assigned:
                endpoint.is_probe = direction is None
                self.endpoints.append(endpoint)

    def _add_aliases(self, names: list[str]) -> None:
        """Keep the module's own names for ports and startpoints, which cost no gates."""
        bits = {
            net: self._bits[signal] for net, signal in self._logic.signals.items() if signal in self._bits
        }
        bits |= {net: bit for net, bit in self._iter_port_bits("output") if net in self._logic.gates}
        for name in names:
            wire = self._wires[name]
            is_own = name in self._source["netnames"] and "hdlname" not in wire["attributes"]
            if is_own and "$" not in name and all(net in bits for net in wire["bits"]):
                self.shell.declare_wire(name, wire, {})
                for position, net in enumerate(wire["bits"]):
                    self.shell.connect(self.shell.get_bit(name, position), bits[net])

    def _add_opaque_cell(self, name: str, parameter_lines: str) -> None:
        cell = self._module["cells"][name]
        cell_type, is_kept = cell["type"], cell["type"] in self._module_names
        kind = cells.OPAQUE_CELLS.get(cell_type, "kept instance" if is_kept else "black box")
        self.contents[kind] += 1
        signals = {
            port: list(map(self._logic.get_signal, nets)) for port, nets in cell["connections"].items()
        }
        connections: dict[str, list[Connection]] = {}
        for port, direction, _ in cells.iter_pins(cell):
            connections[port] = []
            for position, signal in enumerate(signals[port]):
                if isinstance(signal, str) or direction == "output":
                    connections[port].append(signal if isinstance(signal, str) else self._bits[signal])
                    continue
                pin = self._get_pin(signal, None if cell["hide_name"] else f"{name}.{port}[{position}]")
                if cell_type in cells.OPAQUE_CELLS:
                    pin.is_clock |= cells.is_clock_pin(cell, port)
                    pin.is_asynchronous |= cells.is_asynchronous_pin(cell, port)
                pin.is_asynchronous |= kind == "black box"
                assert pin.bit
                connections[port].append(pin.bit)
        if is_kept:
            self.instances.append((cell_type, signals))
        elif kind == "memory":
            if "0" in cell["parameters"]["RD_CLK_ENABLE"]:
                self._add_dependencies(signals["RD_ADDR"], signals["RD_DATA"])
        elif cell_type in cells.OPAQUE_CELLS and "Y" in signals:
            self._add_dependencies([one for port in "ABS" for one in signals.get(port, ())], signals["Y"])
        written_type = self._module_names.get(cell_type, cell_type.removeprefix(cells.TRISTATE_PREFIX))
        header = f"cell {to_rtlil_name(written_type)} {to_rtlil_name(name)}\n{parameter_lines}"
        attributes = cells.get_user_attributes(self._source["cells"].get(name, cell))
        self.shell.add_cell(header, {} if kind == "tri-state driver" else attributes, connections)

    def _add_dependencies(self, inputs: list[Signal], outputs: list[Signal]) -> None:
        junction = self._graph.add_startpoint()  # avoids a pair for every input and output
        self.dependencies += [(signal, junction) for signal in inputs]
        self.dependencies += [(junction, signal) for signal in outputs]

    def _get_pin(self, signal: int, name: str | None) -> Endpoint:
        """Return the endpoint of `signal`. Pins share it, since RAM inference needs identical enables."""
        if signal not in self._pins:
            bit = self._bits.get(signal) or self.shell.create_wire()
            self._pins[signal] = Endpoint(name or self._get_name(bit), signal, bit, signal not in self._bits)
            self.endpoints.append(self._pins[signal])
        return self._pins[signal]

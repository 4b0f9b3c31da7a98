"""Checking a design's written Verilog: Yosys parses it, and its gates and registers are traced again."""

from collections.abc import Mapping
from dataclasses import replace

from cgpkit.circuits.io.instances import collect_library
from cgpkit.circuits.io.yosys.elaboration import run_on_sources
from cgpkit.circuits.io.yosys.library import get_pin_nets, stage_stubs
from cgpkit.circuits.io.yosys.logic import LogicGraph, ModuleLogic, Signal
from cgpkit.circuits.io.yosys.process import Json, Net, YosysError, open_workspace, to_verilog_name
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.design import DesignModule, WireBit
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.instances import BoundaryInstance
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.registers import UNKNOWN, Register, parse_register_type


def read_back(text: str, netlist: Netlist) -> tuple[Netlist, Netlist]:
    """Return the logic in `text` and the logic of `netlist`, as two netlists that must be equivalent.

    Their outputs are the endpoints, and each register's next state, clock, reset and initial value. The
    pins of library instances are endpoints. The opaque cells, which Yosys itself wrote, are only parsed.

    Raises:
        RuntimeError: `text` does not parse, or lacks a wire, a driver or a register.
    """
    assert netlist.design
    library = collect_library(netlist)
    with open_workspace() as workspace:
        commands = ["proc -noopt -norom", "simplemap", f"write_json {workspace.prefix}/written.json"]
        try:
            run_on_sources(
                workspace, [workspace.write("written.v", text), *stage_stubs(workspace, library)], commands
            )
        except YosysError as error:
            raise RuntimeError(f"internal error: Yosys rejects the written Verilog: {error}") from None
        modules = {
            to_verilog_name(key): value for key, value in workspace.read_modules("written.json").items()
        }
    comparison = _Comparison(netlist, library)
    for module in netlist.design.modules:
        try:
            comparison.add_module(module, modules[module.name])
        except KeyError as error:
            raise RuntimeError(f"internal error: the written module {module.name} lacks {error}") from None
    return comparison.build_netlist(0), comparison.build_netlist(1)


def _raise_undriven(net: int) -> Signal:
    raise KeyError(f"a driver of net {net}")


class _Comparison:
    """Collects pairs of a written signal and the expected signal, in one graph."""

    def __init__(self, netlist: Netlist, library: CellLibrary) -> None:
        self._netlist, self._library, self._graph = netlist, library, LogicGraph(merges_cells=True)
        self._inputs = [self._graph.add_startpoint() for _ in range(netlist.inputs)]
        self._expected: list[Signal] = list(self._inputs)
        for gate, fanins in netlist.nodes:
            operands = [self._expected[fanin] for fanin in fanins]
            is_constant = not fanins and type(gate) is Gate
            self._expected.append(str(gate.table) if is_constant else self._graph.add_gate(gate, operands))
        self._pairs: list[tuple[Signal, Signal]] = []

    def build_netlist(self, side: int) -> Netlist:
        nodes, outputs = self._graph.extract_nodes(self._inputs, [pair[side] for pair in self._pairs])
        names = tuple(f"y{index}" for index in range(len(outputs)))
        return replace(self._netlist, output_names=names, nodes=nodes, outputs=outputs, state=(), design=None)

    def add_module(self, module: DesignModule, parsed: Json) -> None:
        wires = {to_verilog_name(name): wire for name, wire in parsed["netnames"].items()}

        def get_net(bit: WireBit) -> Net:
            net: Net = wires[to_verilog_name(bit.wire)]["bits"][bit.position]
            return net

        logic = ModuleLogic(self._graph, parsed, _raise_undriven, self._library)
        logic.signals |= {get_net(bit): self._inputs[index] for index, bit in module.inputs.items()}
        for index, bit in {**module.assigned_outputs, **module.wired_outputs}.items():
            self._pairs.append((logic.get_signal(get_net(bit)), self._expected[self._netlist.outputs[index]]))
        instances = {to_verilog_name(name): cell for name, cell in parsed["cells"].items()}
        for boundary in self._netlist.instances:
            self._add_instance(boundary, instances[boundary.instance.name], logic)
        cells = [cell for cell in parsed["cells"].values() if parse_register_type(cell["type"])]
        registers = {cell["connections"]["Q"][0]: cell for cell in cells}
        for register, signal, fanins in self._netlist.iter_registers():
            if signal not in module.inputs:
                continue
            bit = module.inputs[signal]
            initial = wires[to_verilog_name(bit.wire)]["attributes"].get("init", "")[::-1][bit.position :][:1]
            if "C" not in register.pins:  # Yosys derives a latch's pins anew, so they need not match
                continue
            cell = registers[get_net(bit)]
            written = Register(cell["type"], int(initial) if initial in ("0", "1") else UNKNOWN)
            pins = {pin: logic.get_signal(cell["connections"][pin][0]) for pin in written.pins}
            expected_pins = {pin: self._expected[fanin] for pin, fanin in fanins.items()}
            actual = self._describe_register(written, self._inputs[signal], pins)
            expected = self._describe_register(register, self._inputs[signal], expected_pins)
            self._pairs += [(actual[role], expected[role]) for role in expected]
            self._pairs.append(("1" if written.initial == register.initial else "0", "1"))

    def _add_instance(self, boundary: BoundaryInstance, cell: Json, logic: ModuleLogic) -> None:
        description = boundary.instance.description
        nets = get_pin_nets(boundary.instance.name, cell, description)
        self._pairs.append(("1" if to_verilog_name(cell["type"]) == description.name else "0", "1"))
        signals = {pin: self._netlist.outputs[index] for pin, index in boundary.endpoints.items()}
        for pin, signal in {**signals, **boundary.startpoints}.items():
            self._pairs.append((logic.get_signal(nets[pin]), self._expected[signal]))

    def _describe_register(
        self, register: Register, value: int, pins: Mapping[str, Signal]
    ) -> dict[str, Signal]:
        """Return a flip-flop's behaviour as signals that do not depend on which cell implements it."""
        assert register.behaviour
        (family, polarities), add_gate = register.behaviour, self._graph.add_gate
        active = {
            pin: pins[pin] if level else add_gate(GATES["not"], [pins[pin]])
            for pin, level in polarities.items()
            if pin != "V"
        }
        loads = {"E": value, "L": pins.get("AD", "0"), "S": "1", "R": str(polarities.get("V", 0))}
        next_state = pins["D"]
        is_overridden: Signal = "0"
        for pin in filter(active.__contains__, "RE" if family == "SDFFCE" else "ELSR"):  # by rising priority
            choices = [loads[pin], next_state] if pin == "E" else [next_state, loads[pin]]
            next_state = add_gate(GATES["mux"], [*choices, active[pin]])
            if pin != "E" and not family.startswith("SDFF"):
                is_overridden = add_gate(GATES["or"], [is_overridden, active[pin]])
        return {"clock": active["C"], "next state": next_state, "asynchronous load": is_overridden}

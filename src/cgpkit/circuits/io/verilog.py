"""Writing structural Verilog: a continuous assignment for each gate, an always block for each register."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cgpkit.circuits.io import names
from cgpkit.circuits.io.instances import iter_named_instances
from cgpkit.circuits.io.verilog_syntax import escape_identifier, render_instance
from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.design import DesignModule
from cgpkit.circuits.networks.instances import FixedCell
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.registers import Register


def render(netlist: Netlist) -> str:
    if netlist.design and netlist.design.modules:
        return "\n".join(_render_module(netlist, module) for module in netlist.design.modules)
    ports = names.group_ports(netlist)
    port_names = names.legalize_names([port.name for port in ports], _legalize_name)
    signals, outputs = [""] * netlist.ports[0], [""] * netlist.ports[1]
    identifiers = [escape_identifier(name) for name in port_names]
    # ABC reads only the Verilog-1995 header, which lists the ports and declares them below.
    header = ",\n    ".join(names.wrap_list(identifiers))
    lines = [f"module {escape_identifier(names.legalize_circuit_name(netlist, _legalize_name))} ({header});"]
    for port, name in zip(ports, identifiers, strict=True):
        bit_range = f"[{port.indices[-1]}:{port.indices[0]}] " if port.indices else ""
        lines.append(f"  {'output' if port.is_output else 'input'} {bit_range}{name};")
        bit_selects = [f"{name}[{index}]" for index in port.indices] if len(port.bits) > 1 else [name]
        for bit, bit_select in zip(port.bits, bit_selects, strict=True):
            (outputs if port.is_output else signals)[bit] = bit_select
    state_names = netlist.input_names[len(signals) :]
    stems = [re.sub(r"\W+", "_", f"{name}_reg", flags=re.ASCII) for name in state_names]
    fixed = [gate.instance for gate, _ in netlist.nodes if isinstance(gate, FixedCell)]
    old_names = list(dict.fromkeys(one.name for one in fixed + [one.instance for one in netlist.instances]))
    reserved = names.make_unique(port_names + list(map(_legalize_name, old_names)) + stems, str)
    instance_names = dict(zip(old_names, reserved[len(ports) :], strict=False))
    registers = list(map(escape_identifier, reserved[len(ports) + len(old_names) :]))
    pin_count = len(registers) - len(netlist.state)  # the outputs of instances precede the registers
    lines += [f"  wire {row};" for row in names.wrap_list(registers[:pin_count])]
    for register, name in zip(netlist.state, registers[pin_count:], strict=True):
        lines.append(f"  reg {name} = 1'b{register.initial};" if register.initial < 2 else f"  reg {name};")
    prefix = names.choose_wire_prefix(reserved)
    wires = [f"{prefix}{index}" for index in range(len(netlist.nodes))]
    instance_prefix = names.choose_wire_prefix(reserved, "g")
    signals += registers + wires
    lines += [f"  wire {row};" for row in names.wrap_list(wires)]
    for wire, (gate, fanins) in zip(wires, netlist.nodes, strict=True):
        operands = [signals[fanin] for fanin in fanins]
        if not isinstance(gate, Cell):
            value = gate.expression.format(*operands) if operands else f"1'b{gate.table}"
            lines.append(f"  assign {wire} = {value};")
        elif not gate.is_fixed:
            lines.append(_render_cell(gate, instance_prefix + wire[len(prefix) :], [*operands, wire]))
    for instance, connections in iter_named_instances(netlist, signals):
        lines.append(render_instance(replace(instance, name=instance_names[instance.name]), connections))
    lines += _render_registers(netlist, list(netlist.iter_registers()), dict(enumerate(signals)), reserved)
    for output, signal in zip(outputs, netlist.outputs, strict=False):
        lines.append(f"  assign {output} = {signals[signal]};")
    return "\n".join([*lines, "endmodule", ""])


def _render_cell(cell: Cell, name: str, signals: list[str]) -> str:
    pins = map(escape_identifier, (*cell.input_pins, cell.output_pin))
    connections = ", ".join(f".{pin}({signal})" for pin, signal in zip(pins, signals, strict=True))
    return f"  {escape_identifier(cell.name)} {name} ({connections});"


def _render_module(netlist: Netlist, module: DesignModule) -> str:
    """Complete the shell of `module` with its registers, and with the gates that its endpoints need."""
    registers = [entry for entry in netlist.iter_registers() if entry[1] in module.inputs]
    is_used = {netlist.outputs[index] for index in module.assigned_outputs}
    is_used.update(signal for _, _, pins in registers for signal in pins.values())
    is_used.update(netlist.outputs[index] for one in netlist.instances for index in one.endpoints.values())
    is_whole = len(module.inputs) == netlist.inputs  # then it has every cell, even one that nothing reads
    for signal, (gate, fanins) in reversed(list(enumerate(netlist.nodes, netlist.inputs))):
        if signal in is_used or (is_whole and isinstance(gate, Cell)):
            is_used.update((signal, *fanins))
    # A gate may read another module's input, but no endpoint of this module then depends on its value.
    signals = dict.fromkeys(is_used, "1'b0") | {index: bit.expression for index, bit in module.inputs.items()}
    wires: list[str] = []
    lines = []
    for signal, (gate, fanins) in enumerate(netlist.nodes, netlist.inputs):
        if signal in is_used:
            signals[signal] = f"{module.wire_prefix}{len(wires)}"
            wires.append(signals[signal])
            if isinstance(gate, Cell):
                if not gate.is_fixed:
                    name = f"{module.instance_prefix}{len(wires) - 1}"
                    lines.append(_render_cell(gate, name, [signals[one] for one in (*fanins, signal)]))
                continue
            # Unlike its AND-OR form, ?: neither glitches nor gives x if both data inputs are equal.
            expression = "{2} ? {1} : {0}" if gate.name == "mux" else gate.expression
            value = expression.format(*[signals[fanin] for fanin in fanins]) if fanins else f"1'b{gate.table}"
            lines.append(f"  assign {wires[-1]} = {value};")
    lines += [render_instance(*item) for item in iter_named_instances(netlist, signals)]
    lines += _render_registers(netlist, registers, signals, re.findall(r"\w+", module.shell))
    for index, bit in module.assigned_outputs.items():
        lines.append(f"  assign {bit.expression} = {signals[netlist.outputs[index]]};")
    declarations = [f"  wire {row};" for row in names.wrap_list(wires)]
    return "\n".join([module.shell, *declarations, *lines, "endmodule", ""])


def _legalize_name(name: str) -> str:
    # Preprocessors see macros, strings and comments even inside an escaped identifier.
    # Icarus misreads the name # even when it is escaped.
    return re.sub(r'^#$|[`"]|(?<=/)[/*]', "_", names.legalize_token(name))


def _render_registers(
    netlist: Netlist,
    registers: Sequence[tuple[Register, int, Mapping[str, int]]],
    signals: Mapping[int, str],
    reserved_names: Sequence[str],
) -> list[str]:
    """Return the always blocks. A trigger behind several levels of gates is read through a glitch filter."""
    prefix = names.choose_wire_prefix(reserved_names, "trigger") if registers else ""
    triggers: dict[int, str] = {}
    blocks = []
    for register, signal, fanins in registers:
        pins = {pin: signals[fanin] for pin, fanin in fanins.items()}
        for pin in register.asynchronous_pins if "C" in pins else ():
            index = fanins[pin] - netlist.inputs
            if index >= 0 and any(fanin >= netlist.inputs for fanin in netlist.nodes[index][1]):
                pins[pin] = triggers.setdefault(fanins[pin], f"{prefix}{len(triggers)}")
        blocks.append(_render_register(register, signals[signal], pins))
    if not triggers:
        return blocks
    # Gates of unequal depth glitch where an operator such as == does not. #0 resumes after they have
    # settled and before any nonblocking assignment. Other tools reject or ignore it.
    filters, wires = [], []
    for index, (signal, name) in enumerate(triggers.items(), len(triggers)):
        source, settled = signals[signal], f"{prefix}{index}"
        filters += [
            f"  reg {settled};",
            f"  always begin #0 {settled} = {source}; @({source}); end",
            f"  wire {name} = {settled} === 1'bx ? {source} : {settled};",
        ]
        wires.append(f"  wire {name} = {source};")
    return ["`ifdef __ICARUS__", *filters, "`else", *wires, "`endif", *blocks]


def _render_register(register: Register, name: str, pins: dict[str, str]) -> str:
    assert register.behaviour
    family, polarities = register.behaviour

    def render_if(pin: str, value: str) -> str:
        return f"if ({'' if polarities[pin] else '!'}{pins[pin]}) {value}"

    loads = {"R": f"1'b{polarities.get('V', 0)}", "S": "1'b1", "L": pins.get("AD")}
    control_pins = [pin for pin in loads if pin in polarities]  # in order of priority
    branches = [render_if(pin, f"{name} <= {loads[pin]};") for pin in control_pins]
    if family == "SDFFCE":
        branches = [render_if("E", f"begin {branches[0]} else {name} <= {pins['D']}; end")]
    elif "D" in pins:
        load = f"{name} <= {pins['D']};"
        branches.append(render_if("E", load) if "E" in polarities else load)
    if "C" in polarities:
        triggers = ["C"] if family.startswith("SDFF") else ["C", *control_pins]
        events = " or ".join(f"{'pos' if polarities[pin] else 'neg'}edge {pins[pin]}" for pin in triggers)
    else:
        events = " or ".join(pins.values())
        # The gates settle over several delta cycles. This overrides what an earlier evaluation scheduled.
        branches.append(f"{name} <= {name};")
    return f"  always @({events}) {' else '.join(branches)}"

"""The Berkeley Logic Interchange Format.

Reading flattens the hierarchy, cuts the logic at the registers, and turns each .names table into gates.
On request, it keeps library cells and LUTs as nodes. Writing gives each gate one table.
"""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

from cgpkit.circuits.io import blif_mapped, blif_syntax, names
from cgpkit.circuits.io.blif_syntax import MAX_TABLES, BlifModel, NamesStatement, RegisterStatement
from cgpkit.circuits.io.instances import iter_named_instances, release_cells
from cgpkit.circuits.io.parsing import LineError, build_cube, quote, sort_topologically, tabulate_cover
from cgpkit.circuits.networks.builder import FALSE, GATE_BY_TABLE, Builder
from cgpkit.circuits.networks.cells import Cell, CellLibrary, Lut, create_lut, is_lut_mapping
from cgpkit.circuits.networks.gates import GATES
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.registers import UNKNOWN, Register
from cgpkit.genome.grid import MAX_NODES, MAX_PORTS

_log = logging.getLogger("cgpkit")

_MAX_LUT_FANINS = 8

type _Literals = dict[str, int]
type _Models = dict[str, BlifModel]


def parse(
    text: str,
    name: str,
    *,
    library: CellLibrary | None = None,
    lut_size: int = 0,
    requires_mapping: bool = False,
) -> Netlist:
    """Parse the first model of `text`. `name` is used if it has none.

    Args:
        library: The cells that .gate and .subckt may instantiate. Each output of a combinational one
            becomes a node, and the logic is cut at the others.
        lut_size: Each table with up to this many inputs becomes one LUT, unless it is a buffer.
        requires_mapping: Ignore `lut_size` unless the tables are a mapping to it. Cubes make better gates.
    """
    listed = blif_syntax.parse_models(text, name, has_library=library is not None)
    if library is not None:
        blif_mapped.resolve_cells(listed, library)
    top, models = listed[0], _index_models(listed)
    comment = text[:200]
    if is_from_yosys := names.YOSYS_COMMENT in comment:
        _require_top_level(top, listed)
    top = _flatten_hierarchy(top, models)
    if requires_mapping and not is_lut_mapping([len(table.fanins) for table in top.tables], lut_size):
        lut_size = 0
    if is_from_yosys:
        _warn_about_lost_ports(top)
    instances = blif_mapped.expand_cells(top, library) if library else []
    states = [(statement.output, statement.line) for statement in top.registers]
    for kind, ports in (("inputs", top.inputs), ("outputs", top.outputs), ("bits of state", states)):
        if len(ports) > MAX_PORTS:
            raise LineError(ports[MAX_PORTS][1], f"this exceeds the limit of {MAX_PORTS:,} {kind}")
    state = _initialize_registers(top)
    # Cut at the registers. A .clock that they read and nothing drives becomes an input.
    pins = [(fanin, statement.line) for statement in top.registers for fanin in statement.fanins]
    design, startpoints, endpoints = blif_mapped.cut_instances(instances, (len(top.inputs), len(top.outputs)))
    states, pins = startpoints + states, endpoints + pins
    if max(len(startpoints), len(endpoints)) > MAX_PORTS:
        raise LineError(instances[-1][2], f"this exceeds the limit of {MAX_PORTS:,} pins of instances")
    clocks = set(top.clocks) & dict(pins).keys() - dict(top.inputs + states).keys()
    if clocks:
        clocks -= {table.output for table in top.tables}
    primary_inputs = top.inputs + [(clock, top.line) for clock in sorted(clocks)]
    if clocks:
        design = blif_mapped.cut_instances(instances, (len(primary_inputs), len(top.outputs)))[0]
    builder = Builder(len(primary_inputs) + len(states))
    inputs: _Literals = {}
    for (signal, line), literal in zip(primary_inputs + states, builder.inputs, strict=True):
        if signal in inputs and len(inputs) < len(primary_inputs):
            raise LineError(line, f"input {quote(signal)} is listed twice")
        if signal in inputs:
            raise LineError(line, f"{_quote_signal(signal)} has a second driver")
        inputs[signal] = literal
    unescape = _remove_yosys_escape if is_from_yosys else str
    input_names = [_move_scope_to_suffix(unescape(signal)) for signal in inputs]
    output_names = [unescape(signal) for signal, _ in top.outputs]
    output_names += [f"{one.instance.name}.{pin}" for one in design.instances for pin in one.endpoints]
    for register_name, register in zip(input_names[len(input_names) - len(state) :], state, strict=True):
        output_names += [f"{register_name}.{pin}" for pin in register.pins]
    literals = _build_logic(builder, top.tables, inputs, top.outputs + pins, lut_size)
    outputs = [literals[signal] for signal, _ in top.outputs + pins]
    # A cell that nothing reads still has an area and loads its inputs, so it is a temporary output.
    cells = [literals[table.output] for table in top.tables if table.cell and table.output in literals]
    netlist = builder.build_netlist(outputs + cells, input_names, None, unescape(top.name))
    netlist = replace(netlist, outputs=netlist.outputs[: len(outputs)], output_names=tuple(output_names))
    dont_cares = None
    if top.dont_cares is not None:
        exdc = _flatten_hierarchy(top.dont_cares, models)
        if instances or (library and blif_mapped.expand_cells(exdc, library)):
            raise LineError(exdc.line, ".exdc cannot be combined with sequential cells or macros")
        dont_cares = builder.build_netlist(_build_dont_cares(builder, exdc, inputs, output_names))
    netlist = replace(
        netlist,
        dont_cares=dont_cares,
        low_bit_first=names.is_low_bit_first(comment),
        state=state,
        design=design if instances else None,
    )
    return release_cells(netlist, library) if library else netlist


def _require_top_level(first: BlifModel, models: list[BlifModel]) -> None:
    """Unless it is given the top module, Yosys lists the modules in an arbitrary order."""
    for model in models:
        if any(instance.model == first.name for instance in model.instances):
            problem = f"the first model, {quote(first.name)}, is a part of {quote(model.name)}"
            raise LineError(first.line, f"{problem}; in Yosys, name the top one with `hierarchy -top`")


def _warn_about_lost_ports(model: BlifModel) -> None:
    """Neither is an error: BLIF output keeps an inout, and 0 is a valid value for an x."""
    inputs = dict(model.inputs)
    buffers: dict[str, list[str]] = {}
    for table in model.tables:
        if table.rows == ["11"]:
            buffers.setdefault(table.fanins[0], []).append(table.output)
    undefined = [table.output for table in model.tables if table.output.rpartition(" ")[2] == "$undef"]
    for signal in undefined:
        undefined += buffers.pop(signal, ())
    problems = {
        "is an inout port, which becomes an input and a separate output in Verilog": inputs.keys(),
        "is z, x or undriven in the source, and becomes a constant 0": set(undefined),
    }
    for problem, signals in problems.items():
        if ports := [signal for signal, _ in model.outputs if signal in signals]:
            more = f" (and {len(ports) - 1:,} more)" if ports[1:] else ""
            _log.warning("%s%s %s; to keep it, read the Verilog directly.", quote(ports[0]), more, problem)


def _index_models(listed: list[BlifModel]) -> _Models:
    """Return the models by name, after checking that the flattened design is finite and within limits."""
    models: _Models = {}
    for model in listed:
        if models.setdefault(model.name, model) is not model:
            raise LineError(model.line, f"a second model named {quote(model.name)}")
    children = {model.name: [instance.model for instance in model.instances] for model in listed}
    sizes: _Literals = {}

    def compute_size(model: BlifModel) -> int:
        size = len(model.tables) + len(model.registers) + sum(len(table.rows) for table in model.tables) // 4
        size += len(model.cells)
        for line, name, connections, *_ in model.instances:
            if name not in sizes:
                raise _make_missing_model_error(line, name)
            size += 1 + len(connections) + sizes[name]
            if size > MAX_TABLES:
                raise LineError(line, f"flattened, this exceeds the limit of {MAX_NODES:,} gates")
        return size

    def make_cycle_error(name: str) -> LineError:
        return LineError(models[name].line, f"model {quote(name)} contains itself")

    for name in sort_topologically(children, make_cycle_error):
        sizes[name] = compute_size(models[name])
    if listed[0].dont_cares is not None:
        compute_size(listed[0].dont_cares)
    return models


def _make_missing_model_error(line: int, name: str) -> LineError:
    if name in ("$_TBUF_", "$tribuf"):
        return LineError(line, "a tri-state driver is not a logic gate; keep it in a module outside")
    hint = "; in Yosys, run `synth -flatten` before `write_blif`" if name[0] == "$" else ""
    hint = hint or "; if it is a standard cell, give its library"
    return LineError(line, f"model {quote(name)} is not in this file{hint}")


def _flatten_hierarchy(top: BlifModel, models: _Models) -> BlifModel:
    """Return `top` with its instances inlined, and a buffer for each of their connections.

    An instance's signals are prefixed with its scope: its number and a space, which no name can contain.
    """
    flat = replace(top, tables=[*top.tables], registers=[*top.registers], gateinits=[*top.gateinits])
    flat.cells = [*top.cells]
    ports = {name: (dict(model.inputs), dict(model.outputs)) for name, model in models.items()}
    queue = [("", instance) for instance in top.instances]
    for number, (parent_scope, (line, name, connections, *_)) in enumerate(queue, 1):
        scope, model, (inputs, outputs) = f"{number} ", models[name], ports[name]
        queue += [(scope, instance) for instance in model.instances]
        for port, signal in connections:
            if port in inputs:
                flat.tables.append(NamesStatement(line, [parent_scope + signal], scope + port, ["11"]))
            elif port in outputs:
                flat.tables.append(NamesStatement(line, [scope + port], parent_scope + signal, ["11"]))
            else:
                raise LineError(line, f"model {quote(name)} has no port {quote(port)}")
        flat.tables += [_add_scope(scope, table) for table in model.tables]
        flat.registers += [_add_scope(scope, statement) for statement in model.registers]
        for cell in model.cells:
            pins = [(pin, scope + signal) for pin, signal in cell.connections]
            flat.cells.append(cell._replace(connections=pins, name=cell.name and f"{cell.name}_{number}"))
        flat.gateinits += [item._replace(signal=scope + item.signal) for item in model.gateinits]
    return flat


def _add_scope[Statement: (NamesStatement, RegisterStatement)](scope: str, statement: Statement) -> Statement:
    fanins = [scope + fanin for fanin in statement.fanins]
    return statement._replace(fanins=fanins, output=scope + statement.output)


def _move_scope_to_suffix(signal: str) -> str:
    scope, _, name = signal.rpartition(" ")
    return f"{name}_{scope}" if scope else name


def _quote_signal(signal: str) -> str:
    return quote(signal.rpartition(" ")[2])


def _remove_yosys_escape(name: str) -> str:
    """Yosys keeps the backslash of a Verilog name that starts with a digit, $ or a backslash."""
    return re.sub(r"^\\(?=[0-9$\\])", "", name)


def _initialize_registers(model: BlifModel) -> tuple[Register, ...]:
    """Return the registers. A .gateinit applies to the one that drives its signal, perhaps via buffers."""
    tables = model.tables if model.gateinits else []
    buffers = {table.output: table.fanins[0] for table in tables if table.rows == ["11"]}
    registers = {statement.output: statement.register for statement in model.registers}
    for line, signal, value in model.gateinits:
        name, visited = _quote_signal(signal), set()
        while signal in buffers and signal not in visited:
            visited.add(signal)
            signal = buffers[signal]
        if signal not in registers:
            raise LineError(line, f".gateinit names {name}, which is not the output of a register")
        if registers[signal].initial == 1 - value:
            raise LineError(line, f".gateinit sets {name} to {value}, but it already starts at {1 - value}")
        registers[signal] = replace(registers[signal], initial=value)
    return tuple(registers[statement.output] for statement in model.registers)


def _build_dont_cares(builder: Builder, model: BlifModel, inputs: _Literals, outputs: list[str]) -> list[int]:
    """Return each output's don't-care literal. An .exdc `model` reuses port names, and may omit some."""
    known = set(outputs)
    for name, line in model.outputs:
        if name not in known:
            raise LineError(line, f".exdc lists {quote(name)}, which is not an output")
    ports = model.outputs or [(table.output, table.line) for table in model.tables if table.output in known]
    signals = _build_logic(builder, model.tables, inputs, ports)
    literals = {name: signals[name] for name, _ in ports}
    return [literals.get(name, FALSE) if name not in inputs else FALSE for name in outputs]


def _build_logic(
    builder: Builder,
    tables: list[NamesStatement],
    inputs: _Literals,
    outputs: list[tuple[str, int]],
    lut_size: int = 0,
) -> _Literals:
    """Return the literals of the driven signals, which must include `outputs`, given those of `inputs`."""
    drivers: dict[str, NamesStatement] = {}
    for table in tables:
        line, signal = table.line, table.output
        if signal in inputs:
            raise LineError(line, f"{_quote_signal(signal)} is an input or a latch, so no table may drive it")
        if (first := drivers.setdefault(signal, table)) is not table:
            raise LineError(line, f"{_quote_signal(signal)} is also driven on line {first.line}")

    def make_cycle_error(signal: str) -> LineError:
        return LineError(drivers[signal].line, f"{_quote_signal(signal)} depends on itself")

    literals = dict(inputs)
    for signal in sort_topologically({table.output: table.fanins for table in tables}, make_cycle_error):
        table = drivers[signal]
        # Tools leave undriven wires in unused logic, so one is an error only if an output depends on it.
        fanins = [literals[fanin] for fanin in table.fanins if fanin in literals]
        if len(fanins) == len(table.fanins):
            literals[signal] = _build_statement(builder, table, fanins, lut_size)
    for signal, line in outputs:
        while signal not in literals:
            if signal not in drivers:
                raise LineError(line, f"nothing drives {_quote_signal(signal)}")
            line = drivers[signal].line
            signal = next(fanin for fanin in drivers[signal].fanins if fanin not in literals)
    return literals


def _build_statement(builder: Builder, table: NamesStatement, fanins: Sequence[int], lut_size: int) -> int:
    if table.cell:
        return builder.add_instance(table.cell, fanins)
    if 0 < len(fanins) <= lut_size:
        lut = create_lut(_tabulate_rows(tuple(table.rows), len(fanins)), len(fanins))
        return fanins[0] if lut.is_wire else builder.add_instance(lut, fanins)
    return _build_cover(builder, table.rows, fanins)


def _build_cover(builder: Builder, rows: list[str], fanins: Sequence[int]) -> int:
    count = len(fanins)
    if count <= 3 and (gate := GATE_BY_TABLE.get((count, _tabulate_rows(tuple(rows), count)))):
        return builder.add_gate(gate, fanins)
    # A LUT is listed as minterms, whose sum of products would be a poor structure.
    if count <= 2 or (count <= _MAX_LUT_FANINS and len(rows) > 2 and "-" not in "".join(rows)):
        return builder.add_truth_tables([_tabulate_rows(tuple(rows), count)], fanins)[0]
    return builder.or_all([build_cube(builder, row[:-1], fanins) for row in rows]) ^ _is_off_set(rows)


@lru_cache(maxsize=1024)
def _tabulate_rows(rows: tuple[str, ...], fanin_count: int) -> int:
    column = tabulate_cover([row[:-1] for row in rows], fanin_count)
    return column ^ (1 << (1 << fanin_count)) - 1 if _is_off_set(rows) else column


def _is_off_set(rows: Sequence[str]) -> bool:
    return bool(rows) and rows[0][-1] == "0"


def render(netlist: Netlist) -> str:
    primary_names = {*netlist.input_names[: netlist.ports[0]], *netlist.output_names[: netlist.ports[1]]}

    def legalize(name: str) -> str:
        if name == "NIL" and netlist.state:  # as a latch's control signal, it means none
            return "NIL_"
        token = names.legalize_berkeley_token(name)
        # Yosys reads $a as an internal wire, and \a as a. Its own names for registers are such wires.
        return re.sub(r"^[$\\]", "_", token) if name in primary_names else token

    inputs, outputs = names.legalize_port_names(netlist, legalize)
    lines = [f"# {names.LOW_BIT_FIRST_COMMENT}"] if netlist.low_bit_first else []
    lines.append(f".model {names.legalize_circuit_name(netlist, names.legalize_berkeley_token)}")
    for keyword, port_names in ((".inputs", inputs[: netlist.ports[0]]), (".outputs", outputs)):
        lines += [" ".join([keyword, *batch]) for batch in itertools.batched(port_names, 12, strict=False)]
    return "\n".join([*lines, *_render_body(netlist, inputs, outputs), ".end", ""])


def _render_body(netlist: Netlist, inputs: list[str], outputs: list[str]) -> Iterator[str]:
    prefix = names.choose_wire_prefix(inputs + outputs)
    signals = inputs + [f"{prefix}{index}" for index in range(len(netlist.nodes))]
    # A gate takes the name of its first output, so only a second one needs a buffer.
    drivers = netlist.outputs[: len(outputs)]
    for name, signal in zip(reversed(outputs), reversed(drivers), strict=True):
        if signal >= len(inputs):
            signals[signal] = name
    for register, signal, pins in netlist.iter_registers():
        output, connections = signals[signal], {pin: signals[fanin] for pin, fanin in pins.items()}
        yield from _render_register(register, output, connections)
    # ABC cannot mix .names with .gate, so among cells, wires and constants take its own forms.
    is_mapped = {isinstance(gate, Cell) for gate, _ in netlist.nodes if not gate.is_wire} == {True}
    for instance, instance_pins in iter_named_instances(netlist, signals):
        yield from blif_mapped.render_named_instance(instance, instance_pins)
    for signal, (gate, fanins) in enumerate(netlist.nodes, len(inputs)):
        wires = [signals[wire] for wire in (*fanins, signal)]
        if isinstance(gate, Cell):
            if not gate.is_fixed:
                yield blif_mapped.render_instance(gate, wires)
        elif is_mapped:
            yield f".short {' '.join(wires)}" if fanins else f".gate _const{gate.table}_ z={wires[0]}"
        elif isinstance(gate, Lut):
            yield f".names {' '.join(wires)}{blif_mapped.render_lut_cover(gate.table, gate.arity)}"
        else:
            yield f".names {' '.join(wires)}{_render_cover(gate.name)}"
    for name, signal in zip(outputs, drivers, strict=True):
        if name != signals[signal]:
            pair = f"{signals[signal]} {name}"
            yield f".short {pair}" if is_mapped else f".names {pair}{_render_cover('buf')}"


def _render_register(register: Register, output: str, pins: dict[str, str]) -> Iterator[str]:
    if register.is_latch:
        data, *control = pins.values()
        yield " ".join([".latch", data, output, *register.kind.split(), *control, str(register.initial)])
        return
    yield " ".join([".subckt", register.kind, *map("=".join, sorted((pins | {"Q": output}).items()))])
    if register.initial != UNKNOWN:
        yield f".gateinit {output}={register.initial}"


@cache
def _render_cover(name: str) -> str:
    """Return the rows of the table of the gate `name`: a greedy cover by its largest cubes."""
    gate = GATES[name]
    rows = []
    uncovered = gate.table
    for cube in sorted(itertools.product("10-", repeat=gate.arity), key=lambda cube: -cube.count("-")):
        minterms = tabulate_cover(["".join(cube)], gate.arity)
        if minterms & uncovered and not minterms & ~gate.table:
            uncovered &= ~minterms
            rows.append(f"{''.join(cube)} 1".strip())
    return "".join(f"\n{row}" for row in rows)

"""Reading a Verilog design as one `Netlist`: the disjoint union of its modules' gates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from cgpkit.circuits.io import names
from cgpkit.circuits.io.instances import release_cells
from cgpkit.circuits.io.yosys.elaboration import Elaboration, elaborate_design
from cgpkit.circuits.io.yosys.extraction import Endpoint, ModuleCut
from cgpkit.circuits.io.yosys.flip_flops import map_registers
from cgpkit.circuits.io.yosys.logic import LogicGraph, Signal
from cgpkit.circuits.io.yosys.lowering import lower_design
from cgpkit.circuits.io.yosys.process import open_workspace, to_rtlil_name, to_verilog_name
from cgpkit.circuits.io.yosys.shell import render_parameters
from cgpkit.circuits.io.yosys.sources import VerilogOptions
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.design import Design, DesignModule
from cgpkit.circuits.networks.instances import BoundaryInstance
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.genome.grid import MAX_NODES, MAX_PORTS
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike

_PLURALS = {"memory": "memories", "black box": "black boxes", "wire with attributes": "wires with attributes"}

type _Edges = Mapping[Signal, list[Signal]]


def read_design(
    paths: Sequence[PathLike], options: VerilogOptions, library: CellLibrary | None = None
) -> Netlist:
    """Read the design in `paths`. Whatever is not a gate or a register is in the result's `design`."""
    with open_workspace() as workspace:
        elaboration = elaborate_design(workspace, paths, options, library)
        module_names, graph = _name_modules(elaboration), LogicGraph()
        parameters = _parse_parameter_list(workspace.read("parameters.txt"))
        cuts, shells = {}, []
        try:
            modules, texts = lower_design(workspace, elaboration)
            for key, name in module_names.items():
                if library:
                    map_registers(modules[key], library)
                cut = ModuleCut(
                    graph, elaboration, key, modules[key], texts[to_rtlil_name(key)], module_names
                )
                declarations = render_parameters(
                    parameters[key],
                    elaboration.modules[key].get("parameter_default_values", {}),
                    elaboration.parameter_types.get(_get_source_name(key), {}),
                    elaboration.overrides if key == elaboration.names[0] else {},
                )
                shells.append(cut.shell.render(workspace, name, elaboration.modules[key], declarations))
                cuts[key] = cut
        except InputError as error:
            raise InputError(f"{', '.join(map(str, paths))}: {error}") from None
    _propagate_clocks(graph, cuts, elaboration)
    netlist = _join_modules(graph, list(cuts.values()), list(module_names.values()), shells, elaboration)
    return release_cells(netlist, library) if library else netlist


def _get_source_name(key: str) -> str:
    return key.split("\\")[1] if key.startswith("$paramod") else to_verilog_name(key)


def _name_modules(elaboration: Elaboration) -> dict[str, str]:
    """Return each module's written name. Further parameterizations of one module get a suffix."""
    stems = [elaboration.top, *map(_get_source_name, elaboration.names[1:])]
    return dict(zip(elaboration.names, names.make_unique(stems, str), strict=True))


def _parse_parameter_list(text: str) -> dict[str, list[str]]:
    """Parse the output of `chparam -list`, which unlike JSON includes real parameters."""
    blocks = re.findall(r"^(\S+):\n((?:  \S+\n)*)", text, re.MULTILINE)
    return defaultdict(list, {module: block.split() for module, block in blocks})


def _propagate_clocks(graph: LogicGraph, cuts: Mapping[str, ModuleCut], elaboration: Elaboration) -> None:
    """Mark the endpoints that lead to a clock or an asynchronous pin through kept modules or opaque cells."""
    crossings = [pair for cut in cuts.values() for pair in cut.dependencies]
    for key, connections in [instance for cut in cuts.values() for instance in cut.instances]:
        for port, outer in connections.items():
            inner, direction = (
                cuts[key].port_signals[port],
                elaboration.modules[key]["ports"][port]["direction"],
            )
            crossings += zip(outer, inner, strict=False) if direction != "output" else ()
            crossings += zip(inner, outer, strict=False) if direction != "input" else ()
    crossings = [pair for pair in crossings if all(isinstance(signal, int) for signal in pair)]
    if not crossings:
        return
    fanins: _Edges = defaultdict(list)
    fanouts: _Edges = defaultdict(list)
    gate_edges = [(fanin, signal) for signal, node in enumerate(graph.nodes) if node for fanin in node[1]]
    for source, target in [*crossings, *gate_edges]:
        fanins[target].append(source)
        fanouts[source].append(target)
    endpoints = [endpoint for cut in cuts.values() for endpoint in cut.outputs + cut.endpoints]
    clock_roots = [endpoint.signal for endpoint in endpoints if endpoint.is_clock]
    asynchronous_roots = [endpoint.signal for endpoint in endpoints if endpoint.is_asynchronous]
    for register, _, signals in [stored for cut in cuts.values() for stored in cut.registers]:
        pins = dict(zip(register.pins, signals, strict=True))
        clock_roots += [pins[pin] for pin in register.clock_pins]
        asynchronous_roots += [pins[pin] for pin in register.asynchronous_pins]
    clocks, asynchronous = _find_reachable(clock_roots, fanins), _find_reachable(asynchronous_roots, fanins)
    clock_sources = {source for source, target in crossings if target in clocks}
    asynchronous_sources = {source for source, target in crossings if target in asynchronous}
    for endpoint in endpoints:
        endpoint.is_clock |= endpoint.signal in clock_sources
        endpoint.is_asynchronous |= endpoint.signal in asynchronous_sources
    # A clock can also enter a module that only gates it. An endpoint without a wire marks it there.
    entries = (_find_reachable(clocks, fanouts) - clocks) & {target for _, target in crossings}
    for key, cut in cuts.items():
        outputs = {
            signal for _, connections in cut.instances for port in connections.values() for signal in port
        }
        for name, signal, _ in cut.inputs + cut.startpoints:
            if signal in entries and (key != elaboration.names[0] or signal in outputs):
                cut.endpoints.append(Endpoint(name, signal, is_clock=True, is_probe=True))


def _find_reachable(roots: Iterable[Signal], edges: _Edges) -> set[Signal]:
    found, stack = set(), list(roots)
    while stack:
        if (signal := stack.pop()) not in found:
            found.add(signal)
            stack += edges[signal]
    return found


def _join_modules(
    graph: LogicGraph,
    cuts: list[ModuleCut],
    module_names: list[str],
    shells: list[str],
    elaboration: Elaboration,
) -> Netlist:
    scopes = ["", *(f"{name}/" for name in module_names[1:])]
    startpoints = [(index, one) for index, cut in enumerate(cuts) for one in cut.inputs + cut.startpoints]
    endpoints = [(index, one) for index, cut in enumerate(cuts) for one in cut.outputs + cut.endpoints]
    registers = [(index, stored) for index, cut in enumerate(cuts) for stored in cut.registers]
    for kind, items in (("inputs", startpoints), ("outputs", endpoints), ("bits of state", registers)):
        if len(items) > MAX_PORTS:
            raise InputError(f"{elaboration.top} exceeds the limit of {MAX_PORTS:,} {kind}")
    for index, (register, output, signals) in registers:
        startpoints.append((index, output))
        pins = zip(register.pins, signals, strict=True)
        endpoints += [(index, Endpoint(f"{output.name}.{pin}", signal)) for pin, signal in pins]
    nodes, outputs = graph.extract_nodes(
        [one.signal for _, one in startpoints], [one.signal for _, one in endpoints], cuts[0].cell_signals
    )
    if len(nodes) > MAX_NODES:
        raise InputError(f"{elaboration.top} exceeds the limit of {MAX_NODES:,} gates")
    modules = []
    for index, (cut, name, shell) in enumerate(zip(cuts, module_names, shells, strict=True)):
        inputs = {position: one.bit for position, (owner, one) in enumerate(startpoints) if owner == index}
        own = [(position, one) for position, (owner, one) in enumerate(endpoints) if owner == index]
        assigned = {position: one.bit for position, one in own if one.bit and one.is_assigned}
        wired = {position: one.bit for position, one in own if one.bit and not one.is_assigned}
        modules.append(
            DesignModule(
                name, shell, cut.shell.wire_prefix, inputs, assigned, wired, cut.shell.instance_prefix
            )
        )
    contents = sum((cut.contents for cut in cuts), Counter[str]())
    input_indices: dict[Signal, int] = {one.signal: index for index, (_, one) in enumerate(startpoints)}
    output_indices = {one: index for index, (_, one) in enumerate(endpoints)}
    instances = [
        BoundaryInstance(
            one.instance,
            {pin: output_indices[endpoint] for pin, endpoint in one.endpoints.items()},
            {pin: input_indices[signal] for pin, signal in one.startpoints.items()},
        )
        for one in cuts[0].library_instances
    ]
    design = Design(
        tuple(modules),
        (len(cuts[0].inputs), len(cuts[0].outputs)),
        tuple(index for index, (_, one) in enumerate(endpoints) if one.is_clock),
        tuple(index for index, (_, one) in enumerate(endpoints) if one.is_clock or one.is_asynchronous),
        tuple(
            f"{count:,} {kind if count == 1 else _PLURALS.get(kind, f'{kind}s')}"
            for kind, count in sorted(contents.items())
        ),
        elaboration.is_flattened,
        elaboration.included_paths,
        tuple(instances),
        tuple(index for index, (_, one) in enumerate(endpoints) if one.is_probe),
    )
    return Netlist(
        tuple(scopes[index] + one.name for index, one in startpoints),
        tuple(scopes[index] + one.name for index, one in endpoints),
        nodes,
        outputs,
        name=elaboration.top,
        low_bit_first=True,
        state=tuple(stored.register for _, stored in registers),
        design=design,
    )

"""What the Verilog and BLIF formats share for instances of library cells."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from cgpkit.circuits.networks.cells import Cell, CellLibrary
from cgpkit.circuits.networks.clocking import LogicRegion
from cgpkit.circuits.networks.instances import FixedCell, Instance, create_output_cell, list_descriptions
from cgpkit.circuits.networks.netlist import Netlist


class NodeFactory:
    """Creates the gate types of combinational instances. All are fixed until `release_cells`."""

    def __init__(self, library: CellLibrary) -> None:
        self.library = library
        self._output_cells: dict[tuple[str, str, bool], Cell] = {}

    def create_nodes(self, instance: Instance, connected_pins: Collection[str]) -> list[FixedCell]:
        """Return a node for each connected output, and at least one, so that the area counts."""
        description = instance.description
        if description.kind == "combinational":
            return [FixedCell(instance, self.library.cells[description.name])]
        outputs = [pin.name for pin in description.output_pins]
        nodes = []
        for index, pin in enumerate([pin for pin in outputs if pin in connected_pins] or outputs[:1]):
            if (key := (description.name, pin, index == 0)) not in self._output_cells:
                self._output_cells[key] = create_output_cell(description, pin, index == 0)
            nodes.append(FixedCell(instance, self._output_cells[key], index == 0))
        return nodes


def release_cells(netlist: Netlist, library: CellLibrary) -> Netlist:
    """Unfix each single-output cell, unless it is marked, or belongs to a clock or an asynchronous pin."""
    sensitive, nodes = set(LogicRegion(netlist, is_cut=False).protected), list(netlist.nodes)
    for signal, (gate, fanins) in enumerate(netlist.nodes, netlist.inputs):
        is_free = isinstance(gate, FixedCell) and not gate.instance.is_protected and signal not in sensitive
        if is_free and gate.name in library.cells:
            nodes[signal - netlist.inputs] = library.cells[gate.name], fanins
    return replace(netlist, nodes=tuple(nodes))


def collect_library(netlist: Netlist) -> CellLibrary:
    """Return a library of the cells that `netlist` instantiates."""
    return CellLibrary(list_descriptions((gate for gate, _ in netlist.nodes), netlist.instances))


def iter_named_instances(
    netlist: Netlist, signals: Mapping[int, str] | Sequence[str]
) -> Iterator[tuple[Instance, dict[str, str]]]:
    """Yield each fixed or boundary instance once, with the name in `signals` of the signal at each pin."""
    groups: dict[str, tuple[Instance, dict[str, str]]] = {}
    for signal, (gate, fanins) in enumerate(netlist.nodes, netlist.inputs):
        if isinstance(gate, FixedCell):
            pins = groups.setdefault(gate.instance.name, (gate.instance, {}))[1]
            if gate.is_primary or not pins:
                pins |= {pin: signals[fanin] for pin, fanin in zip(gate.input_pins, fanins, strict=True)}
            pins[gate.output_pin] = signals[signal]
    yield from groups.values()
    for boundary in netlist.instances:
        pins = {pin: signals[netlist.outputs[index]] for pin, index in boundary.endpoints.items()}
        yield boundary.instance, pins | {pin: signals[index] for pin, index in boundary.startpoints.items()}


def remove_verilog_parts(netlist: Netlist) -> Netlist:
    """Return `netlist` for another format: of its design, only the ports and the library instances remain."""
    design = netlist.design
    if not design or not design.instances:
        return replace(netlist, design=None)
    pin_count = sum(len(register.pins) for register in netlist.state)
    kept = [*range(design.ports[1]), *(index for one in design.instances for index in one.endpoints.values())]
    kept += range(len(netlist.outputs) - pin_count, len(netlist.outputs))
    indices = {old: new for new, old in enumerate(kept)}
    design = replace(
        design,
        modules=(),
        instances=tuple(
            replace(one, endpoints={pin: indices[index] for pin, index in one.endpoints.items()})
            for one in design.instances
        ),
        clock_outputs=tuple(indices[index] for index in design.clock_outputs if index in indices),
        asynchronous_outputs=tuple(indices[old] for old in design.asynchronous_outputs if old in indices),
        probe_outputs=(),
    )
    outputs = tuple(netlist.outputs[index] for index in kept)
    output_names = tuple(netlist.output_names[index] for index in kept)
    return replace(netlist, outputs=outputs, output_names=output_names, design=design)

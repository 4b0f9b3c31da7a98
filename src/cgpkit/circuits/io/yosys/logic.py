"""Yosys's one-bit gates as netlist nodes.

Gates are kept as written, since they may drive a clock. Only constants and duplicates are folded.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

from cgpkit.circuits.io.instances import NodeFactory
from cgpkit.circuits.io.yosys.cells import GATE_CELLS, describe_net, get_user_attributes
from cgpkit.circuits.io.yosys.library import get_description, get_pin_nets
from cgpkit.circuits.io.yosys.process import Json, Net, to_verilog_name
from cgpkit.circuits.networks.builder import GATE_BY_TABLE
from cgpkit.circuits.networks.cell_descriptions import CellDescription
from cgpkit.circuits.networks.cells import CellLibrary
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.instances import FixedCell, Instance, is_logic_cell
from cgpkit.circuits.networks.netlist import GateNode
from cgpkit.utils.errors import InputError

type Signal = int | str
"""An index into `LogicGraph.nodes`, or one of the constants "0", "1", "x" and "z"."""

_UNDEFINED = ("x", "z")


class LogicGraph:
    """The gates of all modules, in topological order.

    Args:
        merges_cells: Share one node among the cells and LUTs that have the same function and fanins.

    Attributes:
        nodes: Each signal's gate and fanins, or None for a startpoint.
    """

    def __init__(self, *, merges_cells: bool = False) -> None:
        self._merges_cells = merges_cells
        self.nodes: list[GateNode | None] = []
        self._signals: dict[tuple[str, tuple[int, ...]], int] = {}

    def add_startpoint(self) -> int:
        self.nodes.append(None)
        return len(self.nodes) - 1

    def add_gate(self, gate: Gate, operands: Sequence[Signal]) -> Signal:
        """Return the signal of `gate`. An undefined operand takes a value that simplifies the gate."""
        if type(gate) is not Gate:
            return self._add_cell(gate, operands)
        if gate.name == "mux":
            low, high, select = operands
            if isinstance(select, str):
                return high if select == "1" else low
            if low in _UNDEFINED or high in _UNDEFINED:
                return high if low in _UNDEFINED else low
        fanins = tuple(dict.fromkeys(operand for operand in operands if isinstance(operand, int)))
        if len(fanins) < len(operands):
            pattern = tuple([fanins.index(one) if isinstance(one, int) else one for one in operands])
            folded = _fold_gate(gate.name, pattern)
            if isinstance(folded, str):
                return folded
            gate, fanins = folded[0], tuple([fanins[index] for index in folded[1]])
        if gate.name == "buf":
            return fanins[0]
        is_symmetric = gate.name in ("and", "or", "xor", "xnor")
        return self._add_node((gate.name, tuple(sorted(fanins)) if is_symmetric else fanins), gate, fanins)

    def _add_cell(self, gate: Gate, operands: Sequence[Signal]) -> int:
        """Add a cell or a LUT without folding. An undefined operand becomes 0."""
        constants = {
            one: GATES["true" if one == "1" else "false"] for one in operands if isinstance(one, str)
        }
        signals = {one: self._add_node((node.name, ()), node, ()) for one, node in constants.items()}
        fanins = tuple([signals[one] if isinstance(one, str) else one for one in operands])
        key = f"table {gate.table:x}" if self._merges_cells else f"node {len(self.nodes)}"
        return self._add_node((key, fanins), gate, fanins)

    def _add_node(self, key: tuple[str, tuple[int, ...]], gate: Gate, fanins: tuple[int, ...]) -> int:
        if key not in self._signals:
            self._signals[key] = len(self.nodes)
            self.nodes.append((gate, fanins))
        return self._signals[key]

    def extract_nodes(
        self, inputs: Sequence[int], outputs: Sequence[Signal], roots: Iterable[Signal] = ()
    ) -> tuple[tuple[GateNode, ...], tuple[int, ...]]:
        """Return a netlist's nodes and outputs for the fanin of `outputs` and `roots`. x and z are 0."""
        is_used = {*outputs, *roots}
        for signal in reversed(range(len(self.nodes))):
            if signal in is_used and (node := self.nodes[signal]):
                is_used.update(node[1])
        indices: dict[Signal, int] = {signal: index for index, signal in enumerate(inputs)}
        nodes: list[GateNode] = []
        for signal, node in enumerate(self.nodes):
            if node and signal in is_used:
                indices[signal] = len(inputs) + len(nodes)
                nodes.append((node[0], tuple([indices[fanin] for fanin in node[1]])))
        for name, constants in (("false", {"0", *_UNDEFINED}), ("true", {"1"})):
            if constants & is_used:
                indices |= dict.fromkeys(constants, len(inputs) + len(nodes))
                nodes.append((GATES[name], ()))
        return tuple(nodes), tuple([indices[signal] for signal in outputs])


@cache
def _fold_gate(name: str, pattern: tuple[int | str, ...]) -> str | tuple[Gate, tuple[int, ...]]:
    """Simplify a gate whose operands are constants or the numbers of at most two distinct fanins."""
    count = len({operand for operand in pattern if isinstance(operand, int)})

    def tabulate(undefined: int) -> int:
        values: dict[int | str, int] = {0: 0b1010, 1: 0b1100, "0": 0, "1": -1, "x": undefined, "z": undefined}
        return GATES[name].value(*[values[operand] for operand in pattern]) & 15

    table, other = tabulate(0), tabulate(-1)
    if table ^ other == 15:
        return "x"
    table = other if other in (0, 15) else table
    if table in (0, 15):
        return str(table & 1)
    if count == 1 or table in (0b1010, 0b0101):
        return GATE_BY_TABLE[1, table & 3], (0,)
    if table in (0b1100, 0b0011):
        return GATE_BY_TABLE[1, table >> 1 & 3], (1,)
    return GATE_BY_TABLE[2, table], (0, 1)


def create_instance(name: str, cell: Json, description: CellDescription) -> Instance:
    """Return the instance of a library cell, without the `keep_hierarchy` that elaboration adds."""
    attributes = [item for item in get_user_attributes(cell).items() if item[0] != "keep_hierarchy"]
    return Instance(to_verilog_name(name), description, tuple(sorted(attributes)))


class ModuleLogic:
    """Adds the gates of one module to a `LogicGraph`, on demand.

    Args:
        add_startpoint: Returns the signal of a net that no gate drives.
        library: The instances of its combinational cells are gates too.

    Attributes:
        signals: The signal of each net so far. A net that is entered here is not traced to its driver.
        gates: The gate that drives each net, with its fanin nets.
        cell_nets: The nets that those instances drive.
    """

    def __init__(
        self,
        graph: LogicGraph,
        module: Json,
        add_startpoint: Callable[[int], Signal],
        library: CellLibrary | None = None,
    ) -> None:
        self._graph, self._module, self._add_startpoint = graph, module, add_startpoint
        self.signals: dict[Net, Signal] = {constant: constant for constant in "01xz"}
        self.gates: dict[Net, tuple[Gate, list[Net]]] = {}
        self.cell_nets: list[Net] = []
        factory = NodeFactory(library) if library else None
        for name, cell in module["cells"].items():
            if cell["type"] in GATE_CELLS:
                (gate, pins), connections = GATE_CELLS[cell["type"]], cell["connections"]
                self.gates[connections["Y"][0]] = gate, [connections[pin][0] for pin in pins]
            elif factory and (description := get_description(library, cell)) and is_logic_cell(description):
                nets = get_pin_nets(name, cell, description)
                for node in factory.create_nodes(create_instance(name, cell, description), nets):
                    self._add_cell_output(node, nets)

    def _add_cell_output(self, node: FixedCell, nets: dict[str, Net]) -> None:
        if missing := [pin for pin in node.input_pins if pin not in nets]:
            raise InputError(
                f"the input {missing[0]} of the instance {node.instance.name!r} is not connected"
            )
        output = nets.get(node.output_pin, -1 - len(self.cell_nets))  # Yosys's own nets are positive
        if output in self.gates:
            raise InputError(f"{describe_net(self._module, output)} has several drivers")
        self.gates[output] = node, [nets[pin] for pin in node.input_pins]
        self.cell_nets.append(output)

    def get_signal(self, root: Net) -> Signal:
        """Return the signal of the net `root`, after adding its transitive fanin."""
        signals, path = self.signals, {root: None}
        while root not in signals:
            net = next(reversed(path))
            if net in self.gates:
                gate, fanins = self.gates[net]
                missing = next((fanin for fanin in fanins if fanin not in signals), None)
                if missing in path:
                    raise self._make_loop_error([*path][[*path].index(missing) :])
                if missing is not None:
                    path[missing] = None
                    continue
                signals[net] = self._graph.add_gate(gate, [signals[fanin] for fanin in fanins])
            else:
                signals[net] = self._add_startpoint(int(net))
            path.popitem()
        return signals[root]

    def _make_loop_error(self, loop: list[Net]) -> InputError:
        wires = self._module["netnames"].values()
        named = {net for wire in wires if not wire["hide_name"] for net in wire["bits"]}
        net = next((net for net in loop if net in named), loop[0])
        return InputError(f"there is a combinational loop through {describe_net(self._module, net)}")

"""`Netlist`: named ports, gates in topological order, and registers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import compress, count

import numpy as np
lazy from matplotlib.figure import Figure

from cgpkit.circuits.networks.design import Design
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.instances import BoundaryInstance, FixedCell
from cgpkit.circuits.networks.number import Number
from cgpkit.circuits.networks.registers import Register
from cgpkit.circuits.networks.table import TruthTable, get_input_columns, require_size, tabulate_gates
from cgpkit.genome.genome import Genome, resolve_port_names
from cgpkit.genome.grid import Grid
from cgpkit.utils.errors import InputError
from cgpkit.utils.formatting import format_count
lazy from cgpkit.circuits.io import formats
lazy from cgpkit.utils.files import PathLike

DOMAIN = "circuit"

type GateNode = tuple[Gate, tuple[int, ...]]
"""A gate type and the signals of its fanins."""

_MAX_INTEGER_INPUTS = 12  # with more, NumPy arrays simulate faster than Python integers


def is_circuit(genome: Genome) -> bool:
    """Whether `genome` encodes a circuit. If it has no domain, its functions must all be gates."""
    if genome.domain:
        return genome.domain == DOMAIN
    return all(function.name in GATES for function in genome.functions)


class _ValidatedNodes(tuple[GateNode, ...]):
    """Nodes that are valid after `input_count` inputs. `dataclasses.replace` need not check them again."""

    input_count: int


def _validate_nodes(nodes: Iterable[GateNode], input_count: int) -> _ValidatedNodes:
    if isinstance(nodes, _ValidatedNodes) and nodes.input_count == input_count:
        return nodes
    validated = _ValidatedNodes([(gate, tuple(fanins)) for gate, fanins in nodes])
    for signal, (gate, fanins) in enumerate(validated, input_count):
        if not isinstance(gate, Gate) or len(fanins) != gate.arity:
            raise InputError(f"node {signal} must be a gate with one fanin for each of its operands")
        for fanin in fanins:
            if not 0 <= fanin < signal:
                raise InputError(f"node {signal} may read only earlier signals, not {fanin}")
    validated.input_count = input_count
    return validated


@dataclass(frozen=True, repr=False)
class Netlist:
    """An immutable circuit. Its signals are numbered from 0: the inputs, then the nodes.

    Attributes:
        input_names: The name of each input.
        output_names: The name of each output.
        nodes: Each gate's type and fanins, in topological order.
        outputs: The signal that drives each output. It may be an input, and may repeat.
        name: The name of the module or model in files.
        dont_cares: A circuit with the same ports, whose output is 1 where this one's is a don't-care.
        low_bit_first: Each vector's bits are known to be listed from the least significant, so
            that a[3] ... a[0] was declared [0:3]. Otherwise the lowest index is the least significant.
        number: The outputs that form an approximate circuit's integer. Only the C export uses it.
        state: The registers. Their values are the last inputs, and their pins the last outputs.
            Simulation, tables and genomes cover the combinational logic between them.
        design: For a circuit read from Verilog, everything that is not a gate or a register. The signals
            to and from those parts lie between the ports and the registers, in the inputs and the outputs.

    Raises:
        InputError: A fanin is not an earlier signal, an output does not exist, or a count does not match.

    Examples:
        >>> import cgpkit
        >>> from cgpkit.circuits.networks.gates import GATES
        >>> nodes = [(GATES["xor"], (0, 1)), (GATES["and"], (0, 1))]
        >>> half_adder = cgpkit.Netlist(("a", "b"), ("sum", "carry"), nodes, (2, 3))
        >>> half_adder.gates, half_adder.depth, half_adder.simulate([1, 1])
        (2, 1, [0, 1])
    """

    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    nodes: tuple[GateNode, ...]
    outputs: tuple[int, ...]
    _: KW_ONLY
    name: str = "circuit"
    dont_cares: Netlist | None = None
    low_bit_first: bool = False
    number: Number | None = None
    state: tuple[Register, ...] = ()
    design: Design | None = None

    def __post_init__(self) -> None:
        fields = vars(self)
        fields["input_names"] = resolve_port_names(self.input_names, len(self.input_names), "input")
        fields["output_names"] = resolve_port_names(self.output_names, len(self.outputs), "output")
        fields["nodes"] = _validate_nodes(self.nodes, self.inputs)
        fields["outputs"] = tuple(self.outputs)
        fields["state"] = tuple(self.state)
        for output in self.outputs:
            if not 0 <= output < self.inputs + len(self.nodes):
                raise InputError(f"an output reads signal {output}, which does not exist")
        if self.dont_cares is not None:
            self._require_same_port_counts(self.dont_cares)
        if min(self._register_offsets) < 0:
            raise InputError("each register in state needs an input, and an output for each of its pins")

    def _require_same_port_counts(self, other: Netlist) -> None:
        if (other.inputs, len(other.outputs)) != (self.inputs, len(self.outputs)):
            raise InputError(f"expected {self.inputs} inputs and {len(self.outputs)} outputs, not {other!r}")

    @property
    def inputs(self) -> int:
        """The number of inputs."""
        return len(self.input_names)

    @property
    def ports(self) -> tuple[int, int]:
        """The numbers of primary inputs and primary outputs, without those of the registers and `design`."""
        return self.design.ports if self.design else self._register_offsets

    @property
    def instances(self) -> tuple[BoundaryInstance, ...]:
        """The instances of library cells that are not nodes, such as flip-flops and macros."""
        return self.design.instances if self.design else ()

    @cached_property
    def fixed_signals(self) -> tuple[int, ...]:
        """The nodes that a search must keep: protected instances, clock trees and multi-output cells."""
        nodes = enumerate(self.nodes, self.inputs)
        return tuple(signal for signal, (gate, _) in nodes if isinstance(gate, FixedCell))

    @cached_property
    def _register_offsets(self) -> tuple[int, int]:
        pin_count = sum(len(register.pins) for register in self.state)
        return self.inputs - len(self.state), len(self.outputs) - pin_count

    def iter_registers(self) -> Iterator[tuple[Register, int, dict[str, int]]]:
        """Iterate over the registers.

        Yields:
            The register, the signal that it drives, and the signal at each of its pins.
        """
        signals = iter(self.outputs[self._register_offsets[1] :])
        for signal, register in enumerate(self.state, self._register_offsets[0]):
            yield register, signal, {pin: next(signals) for pin in register.pins}

    @cached_property
    def clock_outputs(self) -> tuple[int, ...]:
        """The indices of the outputs that are a clock, a latch's enable or a statement's trigger."""
        others = self.design.clock_outputs if self.design else ()
        return others + self._find_pin_outputs(lambda register: register.clock_pins)

    @cached_property
    def asynchronous_outputs(self) -> tuple[int, ...]:
        """The indices of the outputs at which a glitch can change a stored value, clocks included."""
        others = self.design.asynchronous_outputs if self.design else ()
        return others + self._find_pin_outputs(lambda register: register.asynchronous_pins)

    def _find_pin_outputs(self, get_pins: Callable[[Register], Sequence[str]]) -> tuple[int, ...]:
        is_match = [pin in get_pins(register) for register in self.state for pin in register.pins]
        return tuple(compress(count(self._register_offsets[1]), is_match))

    @cached_property
    def gates(self) -> int:
        """The number of gates. Inverters count; buffers and constants do not."""
        return sum(not gate.is_wire for gate, _ in self.nodes)

    @cached_property
    def depth(self) -> int:
        """The number of gates on the longest path to an output, counted as in `gates`."""
        levels = [0] * self.inputs
        for gate, fanins in self.nodes:
            if len(fanins) == 2:  # the common case, without a list or a call
                left, right = levels[fanins[0]], levels[fanins[1]]
                levels.append((left if left > right else right) + 1)
            else:
                levels.append(max([levels[fanin] for fanin in fanins] or [0]) + (not gate.is_wire))
        return max((levels[output] for output in self.outputs), default=0)

    def with_logic(self, other: Netlist) -> Netlist:
        """Replace the combinational logic.

        Args:
            other: The circuit whose gates to use.

        Returns:
            A circuit with this one's name, ports, registers and design, and no don't-cares.

        Raises:
            InputError: `other` has a different number of inputs or outputs.
        """
        self._require_same_port_counts(other)
        return replace(self, nodes=other.nodes, outputs=other.outputs, dont_cares=None)

    def simulate(self, columns: Sequence[int], rows: int | None = None) -> list[int]:
        """Simulate many rows in parallel, one in each bit.

        Args:
            columns: Each input's values. `[1, 0, 1]` is a single row of three inputs.
            rows: The number of rows. The default is the longest column's bit length, so give it if the
                last row may be all zeros.

        Returns:
            Each output's values.

        Raises:
            InputError: There is not one column for each input.
        """
        if len(columns) != self.inputs:
            raise InputError(f"{self.name} has {self.inputs} inputs, but {len(columns)} columns were given")
        values = [int(column) for column in columns]
        if rows is None:
            rows = max([1, *(value.bit_length() for value in values)])
        for gate, fanins in self.nodes:
            if len(fanins) == 2:  # a special case, because argument unpacking would double the time
                values.append(gate.value(values[fanins[0]], values[fanins[1]]))
            else:
                values.append(gate.value(*[values[fanin] for fanin in fanins]))
        row_mask = (1 << rows) - 1
        return [values[output] & row_mask for output in self.outputs]

    def columns(self) -> list[int]:
        """Simulate all rows.

        Returns:
            Each output's column, as in `TruthTable.columns`.

        Raises:
            InputError: The circuit exceeds a truth table's limits, such as 20 inputs.
        """
        if self.inputs <= _MAX_INTEGER_INPUTS:
            return self.simulate(get_input_columns(self.inputs), 1 << self.inputs)
        require_size(self.inputs, len(self.outputs))
        return tabulate_gates(self.inputs, self.nodes, self.outputs)

    def to_table(self) -> TruthTable:
        """Tabulate the circuit.

        Returns:
            Its function, with its names and don't-cares.

        Raises:
            InputError: The circuit exceeds a truth table's limits, such as 20 inputs.
        """
        require_size(self.inputs, len(self.outputs))
        cares = None
        if self.dont_cares is not None:
            row_mask = (1 << (1 << self.inputs)) - 1
            cares = [row_mask ^ column for column in self.dont_cares.columns()]
        return TruthTable(
            self.inputs,
            self.columns(),
            cares,
            input_names=self.input_names,
            output_names=self.output_names,
            name=self.name,
        )

    @classmethod
    def from_genome(cls, genome: Genome) -> Netlist:
        """Decode a genome.

        Args:
            genome: A genome whose functions are gates.

        Returns:
            The circuit of its active nodes.

        Raises:
            InputError: `genome` is not a circuit, or uses an unknown gate.
        """
        if not is_circuit(genome):
            raise InputError(f"this genome is not a circuit: its domain is {genome.domain!r}")
        signals = {address: address for address in range(genome.grid.inputs)}
        nodes: list[GateNode] = []
        for address, function, fanins in genome.active_nodes:
            gate = GATES.get(function.name)
            if gate is None or gate.arity != function.arity:
                raise InputError(f"there is no gate {function.name!r} of {function.arity} operands")
            if gate.arity == 2:
                nodes.append((gate, (signals[fanins[0]], signals[fanins[1]])))
            else:
                nodes.append((gate, tuple([signals[fanin] for fanin in fanins])))
            signals[address] = len(signals)
        # Studies call this for every run. The genome is already valid, so skip the constructor's checks.
        netlist = object.__new__(cls)
        vars(netlist).update(
            input_names=genome.input_names,
            output_names=genome.output_names,
            nodes=tuple(nodes),
            outputs=tuple([signals[output] for output in genome.outputs]),
            name=genome.name or cls.name,
        )
        return netlist

    def to_genome(self) -> Genome:
        """Encode the circuit.

        Returns:
            A genome of one row, with one node for each of this circuit's.
        """
        used_names = {gate.name for gate, _ in self.nodes}
        functions = [gate for gate in GATES.values() if gate.name in used_names]
        codes = {gate.name: code for code, gate in enumerate(functions)}
        arity = max((gate.arity for gate in functions), default=0)
        genes: list[int] = []
        for gate, fanins in self.nodes:
            genes += (*fanins, *[0] * (arity - gate.arity), codes[gate.name])
        return Genome(
            Grid(self.inputs, len(self.outputs), len(self.nodes), arity=arity, outputs_read_inputs=True),
            functions,
            np.array([*genes, *self.outputs], dtype=np.int32),
            input_names=self.input_names,
            output_names=self.output_names,
            name=self.name,
            domain=DOMAIN,
        )

    def save(self, path: PathLike) -> None:
        """Write the circuit to a file, atomically.

        Args:
            path: Its suffix selects the format, such as .v, .blif, .aig, .c, .json or .svg.

        Raises:
            InputError: The suffix is unknown, the format cannot hold the circuit, or `path` is not writable.
        """
        formats.write_circuit(self, path)

    def draw(self) -> Figure:
        """Draw the circuit.

        Returns:
            A Matplotlib figure: a schematic, or an overview by depth if there are over 600 gates and ports.
        """
        return formats.draw_netlist(replace(self, design=None))

    @property
    def interface(self) -> str:
        """The numbers of ports, registers and other parts of `design`, as text."""
        state = f", {format_count(len(self.state), 'bit')} of state" if self.state else ""
        state += "".join(f", {item}" for item in self.design.contents) if self.design else ""
        state += f", {format_count(len(self.instances), 'library instance')}" if self.instances else ""
        return f"{format_count(self.ports[0], 'input')}, {format_count(self.ports[1], 'output')}{state}"

    def __repr__(self) -> str:
        gates = format_count(self.gates, "gate")
        return f"<Netlist {self.name}: {self.interface}, {gates}, depth {self.depth:,}>"

    def _repr_svg_(self) -> str:
        return formats.render_circuit(self, ".svg").decode()

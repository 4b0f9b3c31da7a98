"""Building netlists and logic networks, with structural hashing and constant folding."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from cgpkit.circuits.networks.cells import Cell
from cgpkit.circuits.networks.formula import Formula
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.networks.network import GATE_TYPE_COUNT, GATE_TYPE_NAMES, XOR, Network, get_truth_table
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.genome.genome import resolve_port_names
from cgpkit.genome.grid import MAX_NODES
from cgpkit.utils.errors import InputError

FALSE, TRUE = 0, 1

GATE_BY_TABLE = {(gate.arity, gate.table): gate for gate in GATES.values()}

_GATE_TYPE_BY_TABLE = {get_truth_table(index): index for index in reversed(range(GATE_TYPE_COUNT))}
_AND_GATES = tuple(GATES[name] for name in GATE_TYPE_NAMES[:XOR])  # by gate type
_XOR_GATES = (GATES["xor"], GATES["xnor"])

AND_POLARITIES = {gate.name: (index & 1, index >> 1 & 1, index >> 2) for index, gate in enumerate(_AND_GATES)}
"""For each gate that is an AND with inverters: whether its two fanins and its output are inverted."""


class TooLargeError(InputError):
    """A circuit needs more gates than its builder's limit."""


class Builder:
    """Creates gates over literals, numbered as in AIGER, and returns them as a `Netlist` or a `Network`.

    0 is false, 1 is true, input i is 2i + 2, and `literal ^ 1` is the complement. An inverter is
    absorbed into its fanout gate, and becomes a node only where no gate can absorb it.

    Args:
        limit: The maximum gate count, past which a method raises `TooLargeError`. By default `MAX_NODES`.
        use_xor: Create XOR gates. Otherwise an XOR is three ANDs.

    Attributes:
        inputs: The literal of each input.
    """

    def __init__(self, input_count: int, limit: int | None = None, *, use_xor: bool = True) -> None:
        self.inputs = list(range(2, 2 * input_count + 2, 2))
        self.limit = MAX_NODES if limit is None else limit
        self._use_xor = use_xor
        self._nodes: list[GateNode] = []  # their fanins are variables: literals without the complement bit
        self._levels = [0] * (input_count + 1)  # by variable; extended on demand
        self._and_table: dict[int, int] = {}
        self._xor_table: dict[tuple[int, int], int] = {}
        self._gate_table: dict[tuple[str, tuple[int, ...]], int] = {}

    def _append_node(self, gate: Gate, variables: tuple[int, ...]) -> int:
        if len(self._nodes) >= self.limit:
            raise TooLargeError(f"the circuit exceeds the limit of {self.limit:,} gates")
        self._nodes.append((gate, variables))
        return 2 * (len(self.inputs) + len(self._nodes))

    def _create_and(self, a: int, b: int, inverted: int) -> int:
        if a > b:
            a, b = b, a
        if a <= TRUE or a ^ b <= 1:
            return (b if a in (TRUE, b) else FALSE) ^ inverted
        literal = self._and_table.get(key := a << 32 | b)
        if literal is None:
            gate = _AND_GATES[a & 1 | (b & 1) << 1 | inverted << 2]
            literal = self._and_table[key] = self._append_node(gate, (a >> 1, b >> 1)) ^ inverted
        return literal ^ inverted

    def and_(self, a: int, b: int) -> int:
        return self._create_and(a, b, 0)

    def or_(self, a: int, b: int) -> int:
        return self._create_and(a ^ 1, b ^ 1, 1)

    def xor(self, a: int, b: int) -> int:
        inverted = (a ^ b) & 1
        first, second = sorted((a >> 1, b >> 1))
        if first == second:
            return inverted
        if first == 0:
            return 2 * second ^ inverted
        if not self._use_xor:
            return self.and_(self.or_(2 * first, 2 * second), self.and_(2 * first, 2 * second) ^ 1) ^ inverted
        if (key := (first, second)) not in self._xor_table:
            self._xor_table[key] = self._append_node(_XOR_GATES[inverted], key) ^ inverted
        return self._xor_table[key] ^ inverted

    def mux(self, low: int, high: int, select: int) -> int:
        """Return `high` where `select` is true and `low` elsewhere, in two-input gates."""
        if low == high:
            return low
        if low == TRUE:
            return self.or_(select ^ 1, high)
        if high == TRUE:
            return self.or_(select, low)
        if low == high ^ 1:
            return self.xor(low, select)
        return self.or_(self.and_(low, select ^ 1), self.and_(high, select))

    def and_all(self, literals: Iterable[int]) -> int:
        return _reduce_balanced(self.and_, list(literals) or [TRUE])

    def or_all(self, literals: Iterable[int]) -> int:
        return _reduce_balanced(self.or_, list(literals) or [FALSE])

    def pair_with_level(self, literal: int) -> tuple[int, int]:
        """Return (level, `literal`), which orders a heap by arrival time."""
        levels = self._levels
        while len(levels) <= literal >> 1:
            _, variables = self._nodes[len(levels) - len(self.inputs) - 1]
            levels.append(1 + max(map(levels.__getitem__, variables)))
        return levels[literal >> 1], literal

    def reduce_by_level(self, combine: Callable[[int, int], int], literals: Iterable[int], empty: int) -> int:
        """Reduce `literals` with `combine` in the tree of minimum depth. Return `empty` if there are none."""
        heap = sorted(map(self.pair_with_level, literals))
        while len(heap) > 1:
            (_, first), (_, second) = heapq.heappop(heap), heapq.heappop(heap)
            heapq.heappush(heap, self.pair_with_level(combine(first, second)))
        return heap[0][1] if heap else empty

    def add_truth_tables(self, columns: Iterable[int], operands: Sequence[int]) -> list[int]:
        """Build functions of `operands` from truth tables, by Shannon expansion with shared cofactors."""
        cache: dict[tuple[int, int], int] = {}

        def expand(column: int, width: int) -> int:
            if column == 0:
                return FALSE
            if column & 1:
                return expand(column ^ (1 << (1 << width)) - 1, width) ^ 1
            if (column, width) not in cache:
                half = 1 << width - 1
                low, high = expand(column & (1 << half) - 1, width - 1), expand(column >> half, width - 1)
                cache[column, width] = self.mux(low, high, operands[width - 1])
            return cache[column, width]

        return [expand(column, len(operands)) for column in columns]

    def add_formula(self, formula: Formula, operands: Sequence[int]) -> int:
        """Build `formula` over the literals `operands`."""
        if isinstance(formula, int):
            return operands[formula]
        literals = [self.add_formula(operand, operands) for operand in formula.operands]
        if formula.operator == "not":
            return literals[0] ^ 1
        if formula.operator == "xor":
            return _reduce_balanced(self.xor, literals)
        return self.and_all(literals) if formula.operator == "and" else self.or_all(literals)

    def apply_gate(self, gate: Gate, operands: Sequence[int]) -> int:
        """Return the function of `gate`, folded and hashed like any other logic."""
        if isinstance(gate, Cell):
            return self.add_formula(gate.formula, operands)
        if polarity := AND_POLARITIES.get(gate.name):
            return self._create_and(operands[0] ^ polarity[0], operands[1] ^ polarity[1], polarity[2])
        return self.add_truth_tables([gate.table], operands)[0]

    def add_gate(self, gate: Gate, operands: Sequence[int]) -> int:
        """Add `gate` itself, so that NANDs stay NANDs. Buffers, constants and complements are folded."""
        if gate.name == "buf":
            return operands[0]
        variables = tuple([operand >> 1 for operand in operands if operand > TRUE and not operand & 1])
        if not variables or len(variables) < len(operands):
            return self.apply_gate(gate, operands)
        literal = self._gate_table.get(key := (gate.name, variables))
        if literal is None:
            literal = self._gate_table[key] = self._append_node(gate, variables)
        return literal

    def add_instance(self, gate: Gate, operands: Sequence[int]) -> int:
        """Add a cell or a LUT as it is, without hashing or folding."""
        literals = []
        for operand in operands:
            if operand <= TRUE:
                operand = self._append_node(GATE_BY_TABLE[0, operand], ())
            elif operand & 1:
                operand = self.add_gate(GATES["not"], [operand ^ 1])
            literals.append(operand)
        return self._append_node(gate, tuple([literal >> 1 for literal in literals]))

    def add_netlist(self, netlist: Netlist, operands: Sequence[int] | None = None) -> list[int]:
        """Instantiate `netlist` on `operands`, which are the inputs by default, and return its outputs."""
        literals = list(self.inputs if operands is None else operands)
        for gate, fanins in netlist.nodes:
            # `apply_gate`, inlined for the most common gates. A cell may have a gate's name.
            if type(gate) is Gate and (polarity := AND_POLARITIES.get(gate.name)):
                left, right = literals[fanins[0]] ^ polarity[0], literals[fanins[1]] ^ polarity[1]
                literals.append(self._create_and(left, right, polarity[2]))
            else:
                literals.append(self.apply_gate(gate, [literals[fanin] for fanin in fanins]))
        return [literals[output] for output in netlist.outputs]

    def build_netlist(
        self,
        outputs: Sequence[int],
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
        name: str = "circuit",
    ) -> Netlist:
        """Return the transitive fanin of `outputs` as a netlist. The builder remains usable."""
        input_count = len(self.inputs)
        has_fanout = self._mark_fanins(outputs)
        output_literals = set(outputs)
        signals = [-1] * (2 * len(has_fanout))  # by literal
        signals[2 : 2 * input_count + 2 : 2] = range(input_count)
        nodes: list[GateNode] = []
        for variable, (gate, variables) in enumerate(self._nodes, input_count + 1):
            literal = 2 * variable
            if not has_fanout[variable] and literal not in output_literals:
                if literal + 1 not in output_literals:
                    continue
                if gate.arity == 2 and type(gate) is Gate:  # only its complement is needed
                    literal, gate = literal + 1, GATE_BY_TABLE[2, gate.table ^ 15]
            signals[literal] = input_count + len(nodes)
            if len(variables) == 2:
                nodes.append((gate, (signals[2 * variables[0]], signals[2 * variables[1]])))
            else:
                nodes.append((gate, tuple([signals[2 * fanin] for fanin in variables])))
        for literal in outputs:
            if signals[literal] < 0:
                signals[literal] = input_count + len(nodes)
                if literal <= TRUE:
                    nodes.append((GATE_BY_TABLE[0, literal], ()))
                else:
                    nodes.append((GATES["not"], (signals[literal ^ 1],)))
        return Netlist(
            resolve_port_names(input_names, input_count, "input"),
            resolve_port_names(output_names, len(outputs), "output"),
            tuple(nodes),
            tuple(signals[literal] for literal in outputs),
            name=name,
        )

    def build_network(self, outputs: Iterable[int]) -> Network:
        """Return the transitive fanin of `outputs` as a network of AND and XOR, with inversions in literals.

        Every gate must have two fanins, which only `add_gate` does not guarantee.
        """
        phases, gates = [0] * (len(self.inputs) + 1), []
        for gate, (left, right) in self._nodes:
            gate_type = _GATE_TYPE_BY_TABLE[gate.table]
            left_literal = 2 * left ^ phases[left] ^ gate_type & 1
            right_literal = 2 * right ^ phases[right] ^ gate_type >> 1 & 1
            gates.append((gate_type & XOR, left_literal, right_literal))
            phases.append(gate_type >> 2 & 1)
        literals = tuple([literal ^ phases[literal >> 1] for literal in outputs])
        return Network(len(self.inputs), tuple(gates), literals).remove_dangling()

    def _mark_fanins(self, outputs: Sequence[int]) -> bytearray:
        """Return, by variable, whether it is a fanin of a gate in the transitive fanin of `outputs`."""
        first_gate = len(self.inputs) + 1
        has_fanout = bytearray(first_gate + len(self._nodes))
        roots = {literal >> 1 for literal in outputs}
        for variable in range(len(has_fanout) - 1, first_gate - 1, -1):
            if has_fanout[variable] or variable in roots:
                for fanin in self._nodes[variable - first_gate][1]:
                    has_fanout[fanin] = 1
        return has_fanout


def _reduce_balanced(combine: Callable[[int, int], int], literals: list[int]) -> int:
    while len(literals) > 1:
        paired = len(literals) & ~1
        literals = [*map(combine, literals[:paired:2], literals[1::2], strict=True), *literals[paired:]]
    return literals[0]


def strash_netlist(netlist: Netlist, *, use_xor: bool = True) -> Netlist:
    """Structurally hash `netlist` into two-input gates, without constant, duplicate or dangling ones."""
    builder = Builder(netlist.inputs, use_xor=use_xor)
    logic = builder.build_netlist(builder.add_netlist(netlist))
    return replace(netlist, nodes=logic.nodes, outputs=logic.outputs)


def expand_mapped_nodes(netlist: Netlist) -> Netlist:
    """Return `netlist` in two-input gates if it has cells or LUTs, and otherwise unchanged."""
    return netlist if all(type(gate) is Gate for gate, _ in netlist.nodes) else strash_netlist(netlist)


def strash_network(network: Network, *, use_xor: bool) -> Network:
    """Structurally hash `network` into the gate types AND and XOR, or AND alone."""
    builder = Builder(network.input_count, use_xor=use_xor)
    literals = [FALSE, *builder.inputs]
    for gate_type, left, right in network.gates:
        combine = builder.xor if gate_type & XOR else builder.and_
        first = literals[left >> 1] ^ (left ^ gate_type) & 1
        second = literals[right >> 1] ^ (right ^ gate_type >> 1) & 1
        literals.append(combine(first, second) ^ gate_type >> 2 & 1)
    return builder.build_network([literals[literal >> 1] ^ literal & 1 for literal in network.outputs])


def build_netlist_from_table(table: TruthTable) -> Netlist:
    """Return a netlist for `table` by Shannon expansion. Its don't-cares become 0."""
    builder = Builder(table.inputs)
    outputs = builder.add_truth_tables(table.columns, builder.inputs)
    return builder.build_netlist(outputs, table.input_names, table.output_names, table.name)


def convert_to_network(netlist: Netlist) -> Network:
    """Convert `netlist` gate for gate. Its inverters and buffers become literals.

    A netlist with cells, LUTs or multiplexers is structurally hashed first.
    """
    if any(gate.arity > 2 or type(gate) is not Gate for gate, _ in netlist.nodes):
        netlist = strash_netlist(netlist)
    literals, gates = list(range(2, 2 * netlist.inputs + 2, 2)), []
    for gate, fanins in netlist.nodes:
        operands = [literals[fanin] for fanin in fanins]
        support = {literal >> 1 for literal in operands} - {0}
        if len(support) == 2:
            gates.append((_GATE_TYPE_BY_TABLE[gate.table], operands[0], operands[1]))
            literals.append(2 * (netlist.inputs + len(gates)))
        else:  # a function of at most one node, which its two cofactors determine
            low = gate.value(*operands) & 1
            high = gate.value(*[literal ^ (literal > TRUE) for literal in operands]) & 1
            literals.append(low if low == high else 2 * support.pop() ^ low)
    outputs = tuple([literals[signal] for signal in netlist.outputs])
    return Network(netlist.inputs, tuple(gates), outputs).remove_dangling()

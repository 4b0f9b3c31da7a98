"""A first mapping of a logic network, to LUTs or to library cells, in linear time.

Each node computes one literal of the network from distinct leaves in its transitive fanin. So the result
has no new path from an input to an output, and is no more pessimistic in three-valued simulation, provided
that a node is unknown only where its unknown fanins decide its value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpkit.circuits.mapping.initial.buffering import insert_buffers
from cgpkit.circuits.mapping.initial.cuts import MAX_CUT_SIZE, CutSets
from cgpkit.circuits.mapping.initial.matching import (
    INVERTER,
    TICKS_PER_PS,
    DelayModel,
    create_cell_matches,
    create_lut_matches,
)
from cgpkit.circuits.mapping.initial.selection import UNBOUNDED, Cover, run_pass
from cgpkit.circuits.mapping.initial.sizing import estimate_arrival, size_cells
from cgpkit.circuits.networks.cells import CellLibrary, create_lut
from cgpkit.circuits.networks.gates import GATES, Gate
from cgpkit.circuits.networks.netlist import GateNode, Netlist
from cgpkit.circuits.networks.network import AND, INVERT_OUTPUT, XOR, Network, NetworkGate
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.verification.timing import TimingConstraints
from cgpkit.genome.genome import resolve_port_names
from cgpkit.utils.errors import InputError, require_integer
from cgpkit.utils.formatting import format_count
from cgpkit.utils.memory import pause_garbage_collector

_CONSTANTS = (GATES["false"], GATES["true"])
_TIE_BREAKING_EXPONENT = 1e-3  # among sizes of equal area, the fastest


@dataclass(frozen=True)
class CoveringParameters:
    """The effort and the trade-offs of a first mapping.

    Attributes:
        lut_cut_count: The cuts that each node keeps for LUTs. They are enumerated in each pass.
        cell_cut_count: The same for cells, for which they are enumerated once.
        flow_passes: The passes of area recovery by area flow.
        exact_passes: The passes by exact area, which follow.
        typical_fanout: The load at which covering estimates delays, in inputs of the smallest inverter.
        delay_slack: The fraction by which area recovery may exceed the least estimated delay of cells.
        buffered_fanout: A larger load, in the same unit, gets a tree of candidate buffers.
        delay_exponent: Sizing minimizes area * delay ** `delay_exponent`.
        sizing_iterations: The rounds of sizing.
        sizing_step: In one round, a pin with a slack of the whole delay loses this logarithm of its weight.
    """

    lut_cut_count: int = 16
    cell_cut_count: int = 16
    flow_passes: int = 2
    exact_passes: int = 2
    typical_fanout: float = 2.0
    delay_slack: float = 0.02
    buffered_fanout: float = 5.0
    delay_exponent: float = 1.5
    sizing_iterations: int = 40
    sizing_step: float = 4.0


DEFAULTS = CoveringParameters()


class MappedNetwork(NamedTuple):
    """A mapping, with the hints for `prove_mapping`.

    Attributes:
        netlist: It has default port names, so pass it to `Netlist.with_logic`.
        literals: For each node, the literal of the network that it implements. It is None inside an XOR
            that the library has no cell for.
    """

    netlist: Netlist
    literals: tuple[int | None, ...]


class _NetlistWriter:
    """Collects nodes, and the signal that implements each literal."""

    def __init__(self, input_count: int, constants: tuple[Gate, ...] = _CONSTANTS) -> None:
        self.input_count, self._constants = input_count, constants
        self.signals = {2 * index + 2: index for index in range(input_count)}
        self._nodes: list[GateNode] = []
        self._literals: list[int] = []

    def add_node(self, literal: int, gate: Gate, fanins: list[int]) -> None:
        self._nodes.append((gate, tuple([self.get_signal(fanin) for fanin in fanins])))
        self._literals.append(literal)
        self.signals[literal] = self.input_count + len(self._nodes) - 1

    def get_signal(self, literal: int) -> int:
        if literal <= 1 and literal not in self.signals:
            self.add_node(literal, self._constants[literal], [])
        return self.signals[literal]

    def build_mapping(self, outputs: list[int]) -> MappedNetwork:
        signals = tuple(map(self.get_signal, outputs))
        input_names = resolve_port_names(None, self.input_count, "input")
        output_names = resolve_port_names(None, len(outputs), "output")
        netlist = Netlist(input_names, output_names, tuple(self._nodes), signals)
        return MappedNetwork(netlist, tuple(self._literals))


@pause_garbage_collector()
def map_to_luts(
    network: Network,
    lut_size: int,
    *,
    max_depth: int | None = None,
    minimize_depth: bool = True,
    parameters: CoveringParameters = DEFAULTS,
) -> MappedNetwork:
    """Cover `network` with few LUTs of at most `lut_size` inputs.

    Args:
        max_depth: The limit on levels.
        minimize_depth: Without `max_depth`, keep to the least depth found. Otherwise there is no limit.

    Raises:
        InputError: `lut_size` is not from 2 to 6, or no cover within `max_depth` was found.
    """
    lut_size = require_integer("lut_size", lut_size, 2, MAX_CUT_SIZE)
    limit = 0.0 if minimize_depth else UNBOUNDED
    if max_depth is not None:
        limit = float(require_integer("max_depth", max_depth, 0))
    cuts = CutSets(1 + network.input_count + len(network.gates), lut_size, parameters.lut_cut_count)
    cover = Cover(network, create_lut_matches(), cuts, is_lut=True)
    run_pass(cover, True, False, limit)
    for is_exact in [False] * parameters.flow_passes + [True] * parameters.exact_passes:
        run_pass(cover, True, is_exact, limit)
    mapping = _extract_luts(cover, network)
    if max_depth is not None and mapping.netlist.depth > max_depth:
        levels = format_count(mapping.netlist.depth, "level")
        raise InputError(f"max_depth is {max_depth}, but the shallowest {lut_size}-LUT cover has {levels}")
    return mapping


def _iter_choices(cover: Cover) -> Iterator[tuple[int, int, int, list[int]]]:
    """Yield each live literal that has a direct match, in topological order, with match, table and fanins."""
    literals = np.flatnonzero((cover.references > 0) & (cover.is_inverted == 0) & (cover.choices >= 0))
    columns = (cover.choices, cover.tables, cover.sizes, cover.fanins.reshape(-1, MAX_CUT_SIZE))
    rows = zip(literals.tolist(), *(column[literals].tolist() for column in columns), strict=True)
    for literal, match, table, size, fanins in rows:
        yield literal, match, table, fanins[:size]


def _extract_luts(cover: Cover, network: Network) -> MappedNetwork:
    choices = list(_iter_choices(cover))
    # A node that equals a constant or another literal needs no LUT.
    aliases: dict[int, int] = {}

    def resolve_alias(literal: int) -> int:
        return aliases.get(literal & ~1, literal & ~1) ^ literal & 1

    for literal, _, table, fanins in choices:
        if len(fanins) <= 1:
            aliases[literal] = resolve_alias(sum(fanins) ^ table & 1)
    outputs = list(map(resolve_alias, network.outputs))
    output_literals, writer = set(outputs), _NetlistWriter(network.input_count)
    for literal in sorted(output_literals):
        if literal & 1 and 1 < literal < 2 * cover.first_gate:
            writer.add_node(literal, create_lut(0b01, 1), [literal ^ 1])
    for literal, _, table, fanins in choices:
        if literal in aliases:
            continue
        arity, fanins = len(fanins), list(map(resolve_alias, fanins))
        table &= (mask := (1 << (1 << arity)) - 1)
        for index, fanin in enumerate(fanins):
            if fanin > 1 and fanin not in writer.signals:  # only its complement exists
                column, shift = get_input_columns(arity)[index], 1 << index
                table = (table & column) >> shift | (table & ~column) << shift
                fanins[index] ^= 1
        for phase in [phase for phase in (0, 1) if literal + phase in output_literals] or [0]:
            writer.add_node(literal + phase, create_lut(table ^ mask * phase, arity), fanins)
    return writer.build_mapping(outputs)


@pause_garbage_collector()
def map_to_cells(
    network: Network,
    library: CellLibrary,
    constraints: TimingConstraints,
    *,
    minimize_delay: bool = True,
    use_tie_cells: bool = False,
    parameters: CoveringParameters = DEFAULTS,
) -> MappedNetwork:
    """Cover `network` with the usable cells of `library`, then buffer and size them.

    An output may share its signal with an input or another output.

    Args:
        minimize_delay: If false, minimize only the area. The capacitance limits hold either way.
        use_tie_cells: Drive constants by tie cells, if there are any. ABC cannot read those of a Liberty
            file, and leaves them to a later step of the flow.

    Raises:
        InputError: The library lacks an inverter or a two-input AND, OR, NAND or NOR, or cannot drive a load.
    """
    model = DelayModel(library, parameters.typical_fanout)
    tables = [table for arity, table in model.families if arity == 2]
    if not any(table.bit_count() & 1 for table in tables):
        raise InputError(f"{library.name} has no usable AND, OR, NAND or NOR cell of two inputs")
    hints: list[int | None] = list(range(2 * (1 + network.input_count + len(network.gates))))
    if not {0b0110, 0b1001}.intersection(tables):
        network, hints = _expand_xors(network)
    cover = _cover_with_cells(network, model, constraints, minimize_delay, parameters)
    netlist, literals = _extract_cells(cover, network, model, use_tie_cells)
    max_load = parameters.buffered_fanout * model.unit_load
    buffered, origins = insert_buffers(netlist, model, constraints, max_load)
    exponent = parameters.delay_exponent if minimize_delay else _TIE_BREAKING_EXPONENT
    sized, signals = size_cells(
        buffered, model, constraints, exponent, parameters.sizing_iterations, parameters.sizing_step
    )
    literals = (*range(2, 2 * cover.first_gate, 2), *literals)
    pairs = [(literals[origins[signal][0]] or 0, origins[signal][1]) for signal in signals]
    return MappedNetwork(sized, tuple([hints[literal ^ phase] for literal, phase in pairs]))


def _expand_xors(network: Network) -> tuple[Network, list[int | None]]:
    """Return `network` with three ANDs for each XOR, and the original of each of its literals."""
    literals = list(range(0, 2 * network.input_count + 2, 2))
    originals: list[int | None] = list(range(2 * len(literals)))
    gates: list[NetworkGate] = []
    for gate_type, left, right in network.gates:
        left, right = literals[left >> 1] ^ left & 1, literals[right >> 1] ^ right & 1
        if gate_type & XOR:
            left ^= (gate_type ^ gate_type >> 1) & 1
            gates += [(AND, left, right), (AND, left ^ 1, right ^ 1)]
            gate_type, left, right = gate_type & INVERT_OUTPUT, len(originals) + 1, len(originals) + 3
            originals += [None] * 4
        gates.append((gate_type, left, right))
        literals.append(len(originals))
        originals += [2 * len(literals) - 2, 2 * len(literals) - 1]
    outputs = tuple(literals[literal >> 1] ^ literal & 1 for literal in network.outputs)
    return Network(network.input_count, tuple(gates), outputs), originals


def _cover_with_cells(
    network: Network,
    model: DelayModel,
    constraints: TimingConstraints,
    minimize_delay: bool,
    parameters: CoveringParameters,
) -> Cover:
    cut_size = max(arity for arity, _ in model.families if arity <= MAX_CUT_SIZE)
    cuts = CutSets(1 + network.input_count + len(network.gates), cut_size, parameters.cell_cut_count)
    cover = Cover(network, create_cell_matches(model), cuts, is_lut=False)
    arrivals = [estimate_arrival(driver) for driver in constraints.list_inputs(network.input_count)]
    offsets = [output.extra_delay for output in constraints.list_outputs(len(network.outputs))]
    cover.arrivals[2 : 2 * cover.first_gate : 2] = np.round(TICKS_PER_PS * np.array(arrivals))
    cover.output_offsets[:] = np.maximum(np.round(TICKS_PER_PS * np.array(offsets)), -UNBOUNDED)
    limit = 0.0
    if not minimize_delay:
        cover.required[:] = limit = UNBOUNDED
    run_pass(cover, True, False, limit)
    limit = max(limit, float(round(cover.delay * (1 + parameters.delay_slack))))
    for is_exact in [False] * parameters.flow_passes + [True] * parameters.exact_passes:
        run_pass(cover, False, is_exact, limit)
    return cover


def _extract_cells(cover: Cover, network: Network, model: DelayModel, use_tie_cells: bool) -> MappedNetwork:
    families = model.families if use_tie_cells else {}
    ties = tuple(families.get((0, value), [_CONSTANTS[value]])[0] for value in (0, 1))
    writer, inverter = _NetlistWriter(network.input_count, ties), model.choose_cell(INVERTER)
    inverted = set(np.flatnonzero((cover.references > 0) & (cover.is_inverted > 0)).tolist())
    for literal in range(3, 2 * cover.first_gate, 2):
        if literal in inverted:
            writer.add_node(literal, inverter, [literal ^ 1])
    for literal, index, table, fanins in _iter_choices(cover):
        match = cover.matches.matches[index]
        if match.cell:
            writer.add_node(literal, match.cell, [fanins[leaf] for leaf in match.leaf_by_pin])
        else:
            writer.signals[literal] = writer.get_signal(fanins[0] if fanins else table & 1)
        if literal ^ 1 in inverted:
            writer.add_node(literal ^ 1, inverter, [literal])
    return writer.build_mapping(list(network.outputs))

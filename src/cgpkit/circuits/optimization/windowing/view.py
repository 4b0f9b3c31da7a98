"""The kernels' read-only view of a whole network, with fanout counts and levels."""

from functools import cached_property

import numpy as np

from cgpkit.circuits.networks.network import XOR, Network
from cgpkit.circuits.optimization.library import NetworkMetrics
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.verification.steps import ProofNetwork
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Ints, Static, Struct, Words, kernel

GATE_ROW_LENGTH = 3
ARITY_COLUMN = 7  # of a longer row


class GateRows(Struct):
    """A row for each node: its type, and then its fanin literals.

    A two-input gate's row ends there. That of a cell or a LUT has six fanins, padded with 0, and its arity.
    """

    row_length: Static
    gates: Ints

    @kernel
    def get_row(self, node: int) -> Ints:
        return self.gates[self.row_length * node : self.row_length * (node + 1)]

    @kernel
    def get_type(self, node: int) -> int:
        return self.gates[self.row_length * node]  # type: ignore[no-any-return]

    @kernel
    def get_arity(self, node: int) -> int:
        return 2 if self.row_length == GATE_ROW_LENGTH else self.gates[self.row_length * node + ARITY_COLUMN]

    @kernel
    def get_fanin(self, node: int, pin: int) -> int:
        return self.gates[self.row_length * node + 1 + pin]  # type: ignore[no-any-return]

    @kernel
    def set_fanin(self, node: int, pin: int, literal: int) -> None:
        self.gates[self.row_length * node + 1 + pin] = literal

    @kernel
    def copy_row(self, node: int, source: GateRows, source_node: int) -> None:
        for column in range(self.row_length):
            self.gates[self.row_length * node + column] = source.gates[self.row_length * source_node + column]


class RowView(GateRows):
    """A whole network in topological order. The rows of the constant and the inputs are zeros.

    Attributes:
        gate_rows: `gates` as a matrix, without the constant and the inputs.
        fanin_rows: Its columns of fanins.
        fixed_nodes: The gates that no window may contain.
    """

    first_gate: int
    node_count: int
    outputs: Ints
    failed_attempts: Ints  # by node: the windows that have contained it since one of them had a gain
    fanout_counts: Ints  # by literal

    def __init__(self, input_count: int, gates: Ints, outputs: Ints, row_length: int) -> None:
        self.gates, self.outputs, self.row_length = gates, outputs, row_length
        self.first_gate, self.node_count = input_count + 1, gates.size // row_length
        self.gate_rows = gates.reshape(-1, row_length)[self.first_gate :]
        self.fanin_rows = self.gate_rows[:, 1:ARITY_COLUMN]
        literals = np.append(self.fanin_rows, outputs)
        self.fanout_counts = np.bincount(literals, minlength=2 * self.node_count).astype(np.int32)
        self.failed_attempts, self.fixed_nodes = np.zeros(self.node_count, np.int32), np.zeros(0, np.intp)


class NetworkView(RowView):
    """A `Network` in arrays, with the same node indices, measured in the gates of a library."""

    inverter_delay: int
    depth: int
    levels: Ints  # by node: the longest path from an input
    reverse_levels: Ints  # by node: the longest path to an output

    def __init__(self, input_count: int, gates: Ints, outputs: Ints, objective: Objective) -> None:
        super().__init__(input_count, gates, outputs, GATE_ROW_LENGTH)
        library = objective.library
        self.inverter_delay = library.inverter_delay
        self.levels, self.reverse_levels = np.zeros((2, self.node_count), np.int32)
        self.levels[1 : 1 + len(objective.input_levels)] = objective.input_levels
        _compute_levels(self)
        inverter_count = self.inverter_delay * int(np.count_nonzero(self.fanout_counts[3::2]))
        cost = (
            int(np.take(library.type_costs, self.gate_rows[:, 0]).sum())
            + inverter_count * library.inverter_cost
        )
        self.metrics = NetworkMetrics(len(self.gate_rows) + inverter_count, self.depth, cost)

    @classmethod
    def from_network(cls, network: Network, objective: Objective) -> NetworkView:
        gates = np.array([(0, 0, 0)] * (network.input_count + 1) + list(network.gates), dtype=np.int32)
        view = cls(network.input_count, gates, np.array(network.outputs, dtype=np.int32), objective)
        view.network = network
        return view

    @cached_property
    def network(self) -> Network:
        gates = tuple(zip(*self.gate_rows.T.tolist(), strict=True))
        return Network(self.first_gate - 1, gates, tuple(self.outputs.tolist()))

    @cached_property
    def wiring(self) -> ProofNetwork:
        """The network in the verifier's own type. A lemma refers to this very object."""
        return ProofNetwork(*self.network)

    def compute_required_times(self, max_depth: int, rounding_offset: float) -> Ints:
        """Return a required time for each node, which distributes each path's slack evenly along it.

        Windows that each meet these times meet `max_depth` together. `rounding_offset`, from 0 to 1, is
        added before rounding down.
        """
        lengths = np.maximum(self.levels + self.reverse_levels, 1).astype(np.int64)
        scaled = self.levels.astype(np.int64) * max_depth + (rounding_offset * lengths).astype(np.int64)
        return np.asarray(scaled // lengths, dtype=np.int32)


@kernel
def simulate_gate(gates: Ints, node: int, values: Words) -> int:
    """Return one word of a gate's signature, from its fanins' words in `values`."""
    gate_type, left, right = gates[3 * node], gates[3 * node + 1], gates[3 * node + 2]
    first = values[left >> 1] ^ -((left ^ gate_type) & 1)
    second = values[right >> 1] ^ -((right ^ gate_type >> 1) & 1)
    return (first ^ second if gate_type & XOR else first & second) ^ -(gate_type >> 2 & 1)  # type: ignore[no-any-return]


@entry
def _compute_levels(view: NetworkView) -> None:
    levels, reverse_levels, delay = view.levels, view.reverse_levels, view.inverter_delay
    for node in range(view.first_gate, view.node_count):
        for pin in range(2):
            fanin = view.get_fanin(node, pin)
            levels[node] = max(levels[node], levels[fanin >> 1] + (fanin > 1) * (fanin & delay) + 1)
    for index in range(len(view.outputs)):
        output = view.outputs[index]
        reverse_levels[output >> 1] = max(reverse_levels[output >> 1], output & delay)
        view.depth = max(view.depth, levels[output >> 1] + (output > 1) * (output & delay))
    for node in range(view.node_count - 1, view.first_gate - 1, -1):
        for pin in range(2):
            fanin = view.get_fanin(node, pin)
            reverse_levels[fanin >> 1] = max(
                reverse_levels[fanin >> 1], reverse_levels[node] + (fanin & delay) + 1
            )

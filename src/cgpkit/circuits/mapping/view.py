"""A whole mapped network in arrays, with its area and its static timing."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cgpkit.circuits.mapping.nodes import ROW_LENGTH, create_rows, extend_table, read_tables
from cgpkit.circuits.mapping.technology import LANES, Technology
from cgpkit.circuits.mapping.timer import Timer
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.optimization.windowing.insertion import PatchInserter, insert_patches
from cgpkit.circuits.optimization.windowing.view import ARITY_COLUMN, GateRows, RowView
from cgpkit.circuits.verification.logic import EncodedGate
from cgpkit.circuits.verification.steps import ProofNetwork
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Floats, Ints


class MappedView(RowView):
    """Its outputs are the netlist's, and then one for each fixed node.

    Attributes:
        area: In the library's unit, or the number of LUTs.
        delay: In ps, or in levels.
        overloads: By node: the load above its limit.
        path_lengths: By node: the delay of the longest path through it.
    """

    def __init__(self, input_count: int, gates: Ints, outputs: Ints, technology: Technology) -> None:
        super().__init__(input_count, gates, outputs, ROW_LENGTH)
        self.technology, types = technology, self.gate_rows[:, 0]
        self.cost = int(technology.tables.costs[types].sum())
        self.area = float(technology.areas[types].sum())
        self.fixed_nodes = self.first_gate + np.flatnonzero(types >= technology.first_fixed_type)
        self.has_free_gates = len(self.fixed_nodes) < len(types) and bool(self.area)
        timer = self.create_timer(0.0)
        slacks = timer.required_times.reshape(-1, 2) - timer.timings.reshape(-1, LANES)[:, :2]
        self.path_lengths: Floats = -slacks.min(axis=1)
        self.delay = float(self.path_lengths.max(initial=0.0))
        self.overloads: Floats = np.maximum(timer.loads.reshape(-1, LANES).max(axis=1) - timer.max_loads, 0)

    @classmethod
    def from_netlist(
        cls, netlist: Netlist, technology: Technology, fixed_signals: Sequence[int] = ()
    ) -> MappedView:
        """Plain wires and dangling nodes are removed."""
        literals, types, tables, fanins = list(range(2, 2 * netlist.inputs + 2, 2)), [], [], []
        is_fixed = set(fixed_signals)
        for index, (gate, signals) in enumerate(netlist.nodes, netlist.inputs):
            if gate.is_wire and gate.arity:
                literals.append(literals[signals[0]])
            else:
                types.append(technology.get_type(gate, index in is_fixed))
                tables.append(extend_table(gate.table, gate.arity))
                fanins.append([literals[signal] for signal in signals])
                literals.append(2 * (netlist.inputs + len(types)))
        gates = np.pad(create_rows(types, tables, fanins), ((netlist.inputs + 1, 0), (0, 0)))
        outputs = np.array([literals[signal] for signal in (*netlist.outputs, *fixed_signals)], np.int32)
        inserter = PatchInserter(cls(netlist.inputs, gates, outputs, technology), [])
        insert_patches(inserter)
        return cls.from_inserter(inserter, technology)

    @classmethod
    def from_inserter(cls, inserter: PatchInserter, technology: Technology) -> MappedView:
        gates = inserter.new_gates[: ROW_LENGTH * inserter.node_count]
        return cls(inserter.network.first_gate - 1, gates, inserter.new_outputs, technology)

    @classmethod
    def from_json(cls, document: dict[str, Any], model: MappedView) -> MappedView:
        """Read what `to_json` returns, for a network with the ports and the technology of `model`.

        Raises:
            LookupError, TypeError, ValueError: `document` is not such a network. Kernels check no index.
        """
        technology, types, tables, fanins = model.technology, [], [], []
        types_by_label = {label: node_type for node_type, label in enumerate(technology.labels)}
        for node, (label, table, *literals) in enumerate(document["gates"], model.first_gate):
            types.append(types_by_label[label])
            gate = technology.get_gate(types[-1], int(table, 16))
            if len(literals) != gate.arity or not all(
                literal in range(2, 2 * node, 2) for literal in literals
            ):
                raise ValueError(f"node {node} has the fanin literals {literals}")
            tables.append(extend_table(gate.table, gate.arity))
            fanins.append(literals)
        gates, outputs = (
            np.pad(create_rows(types, tables, fanins), ((model.first_gate, 0), (0, 0))),
            document["outputs"],
        )
        if len(outputs) != len(model.outputs) or not all(
            one in range(2, 2 * len(gates), 2) for one in outputs
        ):
            raise ValueError(f"expected {len(model.outputs)} even output literals below {2 * len(gates)}")
        view = cls(model.first_gate - 1, gates, np.array(outputs, np.int32), technology)
        if not view.fanout_counts[2 * view.first_gate :: 2].all():
            raise ValueError("a node has no fanout")
        return view

    def to_json(self) -> dict[str, Any]:
        """Each gate is its type's label, its table in hexadecimal, and its fanin literals."""
        labels, pairs = (
            self.technology.labels,
            zip(self.gate_rows[:, 0].tolist(), self.wiring.gates, strict=True),
        )
        return {
            "gates": [(labels[one], f"{gate[0]:x}", *gate[1:]) for one, gate in pairs],
            "outputs": self.outputs,
        }

    def create_timer(self, max_delay: float) -> Timer:
        """Return the timing, with the required times for `max_delay`."""
        technology, rows = self.technology, GateRows()
        rows.row_length, rows.gates = ROW_LENGTH, self.gates
        timer = Timer(rows, technology.tables, self.node_count, len(self.outputs))
        timer.first_gate, timer.endpoint_count = self.first_gate, len(self.outputs)
        timer.input_axes, timer.input_timings = technology.input_axes, technology.input_timings
        timer.max_loads = np.append(
            technology.input_limits, technology.tables.max_loads[self.gate_rows[:, 0]]
        )
        timer.endpoints, timer.endpoint_constraints = self.outputs, technology.output_constraints
        timer.endpoint_times.reshape(-1, LANES)[:, :2] = max_delay - technology.output_delays[:, None]
        np.add.at(timer.loads.reshape(-1, LANES), self.outputs >> 1, technology.output_loads)
        _time_network(timer)
        return timer

    def to_netlist(self, input_names: Sequence[str], output_names: Sequence[str]) -> Netlist:
        rows, get_gate = self.gate_rows, self.technology.get_gate
        columns = (
            rows[:, 0].tolist(),
            read_tables(rows),
            (self.fanin_rows // 2 - 1).tolist(),
            rows[:, ARITY_COLUMN].tolist(),
        )
        nodes = [
            (get_gate(one, table), tuple(fanins[:arity]))
            for one, table, fanins, arity in zip(*columns, strict=True)
        ]
        return Netlist(
            tuple(input_names),
            tuple(output_names),
            tuple(nodes),
            tuple((self.outputs[: len(output_names)] // 2 - 1).tolist()),
        )

    @cached_property
    def wiring(self) -> ProofNetwork:
        """The network in the verifier's own type. A lemma refers to this very object."""
        return ProofNetwork(
            self.first_gate - 1, tuple(encode_rows(self.gate_rows)), tuple(self.outputs.tolist())
        )


def encode_rows(rows: Ints) -> list[EncodedGate]:
    """Return each row's table and fanins, as the verifier takes them."""
    return [
        (table, *row[1 : 1 + row[ARITY_COLUMN]])
        for table, row in zip(read_tables(rows), rows.tolist(), strict=True)
    ]


@entry
def _time_network(timer: Timer) -> None:
    for node in range(timer.first_gate, len(timer.order)):
        for pin in range(timer.rows.get_arity(node)):
            timer.add_load(timer.rows.get_fanin(node, pin) >> 1, timer.get_pin_load(node, pin))
    for node in range(1, len(timer.order)):
        timer.update_timing(node)
    timer.compute_required_times(len(timer.order))

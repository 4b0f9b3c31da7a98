"""The proof that a netlist of cells or LUTs is equivalent to the logic network from which it was mapped.

The mapper claims a literal of the network for each node. Each claim is proved from those of the node's
fanins, so the proof is an induction of small steps. A wrong claim can only make it fail.
"""

from collections.abc import Sequence
from functools import cached_property

from cgpkit.circuits.networks.gates import Gate
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.verification.logic import DEFAULTS, EquivalenceChecker, PollCallback, ProofParameters
from cgpkit.utils.memory import pause_garbage_collector

type PlainNetwork = tuple[int, Sequence[tuple[int, int, int]], Sequence[int]]
"""A `Network` as plain data: its input count, its gates and its outputs."""

_XOR = 8  # in a gate type, whose bits 0, 1 and 2 invert the left fanin, the right fanin and the output
_MAX_CONE_GATES = 200
_SAT_WINDOW_GATES = (200, 2000, -1)
_POLL_INTERVAL = 4096


@pause_garbage_collector()
def prove_mapping(
    network: PlainNetwork,
    netlist: Netlist,
    literals: Sequence[int | None],
    poll: PollCallback | None = None,
    parameters: ProofParameters = DEFAULTS,
    *,
    checker: type[EquivalenceChecker] = EquivalenceChecker,
) -> bool:
    """Return whether `netlist` was proved equivalent to `network`.

    Args:
        literals: For each node, the literal of `network` that it should equal, or None. A node without one
            is proved as a part of its fanouts.
        checker: With `RefinementChecker`, `netlist` must also mask every X that `network` masks.

    Raises:
        ProofCancelled: `poll` raised it.
    """
    input_count, gates, outputs = network
    if (input_count, len(outputs), len(literals)) != (
        netlist.inputs,
        len(netlist.outputs),
        len(netlist.nodes),
    ):
        return False
    if not all(literal is None or 0 <= literal < 2 * (1 + input_count + len(gates)) for literal in literals):
        return False
    prover = _Prover(
        network,
        netlist,
        [*range(2, 2 * input_count + 2, 2), *literals],
        checker(input_count, poll, parameters),
        parameters,
    )
    for signal in range(input_count, input_count + len(literals)):
        if poll and signal % _POLL_INTERVAL == 0:
            poll()
        if not prover.prove_node(signal):
            return False
    return all(map(prover.prove_output, netlist.outputs, outputs, strict=True))


class _Prover:
    def __init__(
        self,
        network: PlainNetwork,
        netlist: Netlist,
        claims: list[int | None],
        checker: EquivalenceChecker,
        parameters: ProofParameters,
    ) -> None:
        self._first_gate, self._gates = network[0] + 1, network[1]
        self._netlist, self._claims, self._parameters = netlist, claims, parameters
        self._checker = checker
        self._unclaimed: dict[int, int] = {}  # the checker's literal, by signal

    def prove_node(self, signal: int) -> bool:
        gate, fanins = self._netlist.nodes[signal - self._netlist.inputs]
        claim = self._claims[signal]
        leaves = [leaf for fanin in fanins if (leaf := self._claims[fanin]) is not None]
        if claim is not None and len(leaves) == len(fanins) and self._compare_tables(gate, leaves, claim):
            return True
        # The leaves may depend on each other, or omit one that the cone reads but its function ignores.
        literal = self._checker.add_cell(gate.table, [self._encode_signal(fanin) for fanin in fanins])
        if claim is None:
            self._unclaimed[signal] = literal
        return claim is None or self._prove_equal(literal, claim)

    def prove_output(self, signal: int, expected: int) -> bool:
        return self._claims[signal] == expected or self._prove_equal(self._encode_signal(signal), expected)

    def _compare_tables(self, gate: Gate, leaves: list[int], root: int) -> bool:
        """Whether the cone of `root` ends at `leaves`, and has the function of `gate` on them."""
        if not self._checker.can_compare_tables(leaves):
            return False
        nodes = {leaf >> 1 for leaf in leaves} - {0}
        values = dict(zip(nodes, get_input_columns(len(nodes)), strict=True)) | {0: 0}
        stack = [root >> 1]
        while stack:
            if (node := stack[-1]) in values:
                stack.pop()
                continue
            if node < self._first_gate or len(stack) + len(values) > _MAX_CONE_GATES:
                return False
            gate_type, left, right = self._gates[node - self._first_gate]
            if left >> 1 in values and right >> 1 in values:
                first = values[left >> 1] ^ -((left ^ gate_type) & 1)
                second = values[right >> 1] ^ -((right ^ gate_type >> 1) & 1)
                values[node] = (first ^ second if gate_type & _XOR else first & second) ^ -(
                    gate_type >> 2 & 1
                )
            else:
                stack += (left >> 1, right >> 1)
        actual = gate.value(*[values[leaf >> 1] ^ -(leaf & 1) for leaf in leaves])
        return not (actual ^ values[root >> 1] ^ -(root & 1)) & (1 << (1 << len(nodes))) - 1

    @cached_property
    def _node_literals(self) -> list[int]:
        """The checker's literal for each node of the network."""
        literals = [0, *self._checker.inputs]
        for gate_type, left, right in self._gates:
            combine = self._checker.xor if gate_type & _XOR else self._checker.and_
            first = literals[left >> 1] ^ (left ^ gate_type) & 1
            second = literals[right >> 1] ^ (right ^ gate_type >> 1) & 1
            literals.append(combine(first, second) ^ gate_type >> 2 & 1)
        return literals

    def _encode_signal(self, signal: int) -> int:
        claim = self._claims[signal]
        return self._unclaimed[signal] if claim is None else self._node_literals[claim >> 1] ^ claim & 1

    def _prove_equal(self, literal: int, claim: int) -> bool:
        pair = self._node_literals[claim >> 1] ^ claim & 1, literal
        for max_gates in _SAT_WINDOW_GATES:
            answer = self._checker.are_equal([pair], self._parameters.step_conflicts, max_gates)
            if answer is not None:
                return answer
        return False

"""Inserting patches into a network, with topological sorting and structural hashing."""

import operator
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from cgpkit.circuits.networks.network import XOR, decode_gates, encode_gates
from cgpkit.circuits.optimization.objective import Objective
from cgpkit.circuits.optimization.resubstitution import FIBONACCI_MULTIPLIER, NO_LITERAL
from cgpkit.circuits.optimization.windowing.partitioning import get_window_capacity
from cgpkit.circuits.optimization.windowing.view import GateRows, NetworkView, RowView
from cgpkit.jit.bits import multiply_low, shift_right
from cgpkit.jit.entry import entry
from cgpkit.jit.span import copy_items
from cgpkit.jit.struct import Ints, kernel, shared_kernel

_UNVISITED, _ON_STACK = -1, -2


class Patch(NamedTuple):
    """A window's new logic.

    Attributes:
        first_node: The index of the first of `gates`, above all of the network's nodes.
        roots: The window's gates with external fanouts.
        replacements: The literal that replaces each root.
        gain: The decrease in scaled cost. It is positive only if the patch was proved.
        context: The gates outside the window on which its correctness depends.
    """

    first_node: int
    gates: Sequence[Sequence[int]]
    roots: Sequence[int]
    replacements: Sequence[int]
    gain: int = 0
    context: Sequence[int] = ()

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"gates": encode_gates(self.gates)}


def read_patches(documents: Iterable[dict[str, Any]], view: NetworkView) -> list[Patch]:
    """Read a checkpoint's patches, and validate their indices, since kernels do not."""
    patches, end = [], view.node_count
    for document in documents:
        patch = Patch(**document)._replace(gates=decode_gates(document["gates"]))
        first = operator.index(patch.first_node)
        is_valid = end <= first <= 2 * get_window_capacity(1) * view.node_count
        end = first + len(patch.gates)
        uses = [(literal, node) for node, gate in enumerate(patch.gates, first) for literal in gate[1:]]
        for root, literal in zip(patch.roots, patch.replacements, strict=True):
            is_valid &= view.first_gate <= operator.index(root) < view.node_count
            uses.append((literal, end))
        for literal, user in uses:
            is_valid &= 0 <= literal >> 1 < view.node_count or first <= literal >> 1 < user
        if not is_valid:
            raise ValueError(f"the patch at node {first} has an index out of range")
        patches.append(patch)
    return patches


@kernel
def get_slot(key: int, hash_table: Ints) -> int:
    return shift_right(multiply_low(key, FIBONACCI_MULTIPLIER), 32) & (len(hash_table) - 1)


def _flatten(sequences: Iterable[Iterable[int]]) -> Ints:
    return np.fromiter(chain.from_iterable(sequences), np.int32)


class PatchInserter(GateRows):
    """Builds a new network depth-first from the outputs. The old nodes are the view's and the patches'."""

    network: RowView
    replacements: Ints  # by old node: a literal, or `NO_LITERAL`
    patch_ids: Ints  # by old node: the patch that creates or replaces it, from 1
    closes_cycle: Ints  # by patch id
    new_literals: Ints  # by old node
    stack: Ints
    order: Ints  # the visited old nodes, in topological order
    visited_count: int
    node_count: int
    new_gates: Ints
    new_outputs: Ints
    origins: Ints  # by new node: an old node

    def __init__(self, view: RowView, patches: Sequence[Patch]) -> None:
        self.network, self.node_count, self.row_length = view, view.first_gate, view.row_length
        node_ranges = [range(patch.first_node, patch.first_node + len(patch.gates)) for patch in patches]
        count = max([view.node_count, *(nodes.stop for nodes in node_ranges)])
        self.gates, self.new_gates = np.zeros((2, view.row_length * count), dtype=np.int32)
        self.patch_ids, self.order, self.origins = np.zeros((3, count), dtype=np.int32)
        self.stack, self.closes_cycle = np.zeros(count + 1, np.int32), np.zeros(len(patches) + 1, np.int32)
        self.replacements = np.full(count, NO_LITERAL, np.int32)
        self.new_literals = np.full(count, _UNVISITED, np.int32)
        self.new_literals[: view.first_gate] = 2 * np.arange(view.first_gate)
        self.new_outputs = view.outputs.copy()
        self.gates[: len(view.gates)] = view.gates
        patch_nodes, roots = _flatten(node_ranges), _flatten(patch.roots for patch in patches)
        patch_gates = _flatten(chain.from_iterable(patch.gates for patch in patches))
        self.gates.reshape(-1, view.row_length)[patch_nodes] = patch_gates.reshape(-1, view.row_length)
        self.replacements[roots] = _flatten(patch.replacements for patch in patches)
        ids = np.arange(1, len(patches) + 1)
        self.patch_ids[patch_nodes] = np.repeat(ids, [len(patch.gates) for patch in patches])
        self.patch_ids[roots] = np.repeat(ids, [len(patch.roots) for patch in patches])

    def copy_failed_attempts(self, view: RowView, failed_attempts: Sequence[int]) -> None:
        """Fill those of the new network. `failed_attempts` has a count for the gates of each patch."""
        old = self.network
        counts = np.array([0, *failed_attempts], dtype=np.int32)[self.patch_ids]  # by old node
        counts[: old.node_count] += old.failed_attempts * (self.patch_ids[: old.node_count] == 0)
        view.failed_attempts[:] = counts[self.origins[: self.node_count]]

    @kernel
    def copy_gate(self, node: int) -> int:
        """Return the new literal of an old gate whose fanins are mapped."""
        new, start = self.node_count, self.row_length * self.node_count
        copy_items(self.get_row(node), self.new_gates[start : start + self.row_length])
        for pin in range(self.get_arity(node)):
            self.new_gates[start + 1 + pin] = self.map_literal(self.get_fanin(node, pin))
        self.origins[new], self.node_count = node, new + 1
        return 2 * new

    @kernel
    def remove_dangling(self) -> None:
        """Only folding can leave a gate without fanouts."""

    @kernel
    def map_literal(self, literal: int) -> int:
        return max(self.new_literals[literal >> 1], 0) ^ literal & 1

    @kernel
    def record_cycle(self, top: int) -> None:
        """A cycle passes through the top of the stack. Attribute it to the last replacement on the stack."""
        while self.replacements[self.stack[top]] == NO_LITERAL:
            top -= 1
        self.closes_cycle[self.patch_ids[self.stack[top]]] = 1

    @kernel
    def copy_tfi(self, root: int) -> None:
        top, new_literals = 0, self.new_literals
        self.stack[0], new_literals[root] = root, _ON_STACK
        while top >= 0:
            node = self.stack[top]
            replacement, unvisited = self.replacements[node], 0
            for pin in range(max(self.get_arity(node), 1) - 1, -1, -1):
                fanin = (self.get_fanin(node, pin) if replacement == NO_LITERAL else replacement) >> 1
                if new_literals[fanin] == _UNVISITED:
                    unvisited = fanin
                elif new_literals[fanin] == _ON_STACK:
                    self.record_cycle(top)
            if unvisited:
                top += 1
                self.stack[top], new_literals[unvisited] = unvisited, _ON_STACK
            else:
                literal = self.copy_gate(node) if replacement == NO_LITERAL else self.map_literal(replacement)
                new_literals[node] = literal
                self.order[self.visited_count] = node
                self.visited_count += 1
                top -= 1


class HashingInserter(PatchInserter):
    """Inserts two-input gates, with constant folding and structural hashing."""

    network: NetworkView
    hash_table: Ints

    def __init__(self, view: NetworkView, patches: Sequence[Patch]) -> None:
        super().__init__(view, patches)
        self.hash_table = np.zeros(2 << len(self.origins).bit_length(), np.int32)

    def create_view(self, failed_attempts: Sequence[int], objective: Objective) -> NetworkView:
        gates = self.new_gates[: 3 * self.node_count]
        view = NetworkView(self.network.first_gate - 1, gates, self.new_outputs, objective)
        self.copy_failed_attempts(view, failed_attempts)
        return view

    @shared_kernel
    def copy_gate(self, node: int) -> int:
        gate_type: int = self.gates[3 * node]
        gates = self.new_gates
        first = self.map_literal(self.gates[3 * node + 1]) ^ gate_type & 1
        second = self.map_literal(self.gates[3 * node + 2]) ^ gate_type >> 1 & 1
        polarity, inverted = gate_type & 3, gate_type >> 2 & 1
        if first > second:
            first, second, polarity = second, first, polarity >> 1 | (polarity & 1) << 1
        if first <= 1 or first >> 1 == second >> 1:
            if gate_type & XOR:
                return first ^ second ^ inverted
            return (second if first in (1, second) else 0) ^ inverted
        if self.network.inverter_delay:
            gate_type, inverted = gate_type & ~3 | polarity, 0
            first, second = first ^ polarity & 1, second ^ polarity >> 1
        elif gate_type & XOR:
            gate_type, first, second, inverted = XOR, first & ~1, second & ~1, inverted ^ (first ^ second) & 1
        else:
            gate_type = 0
        slot = get_slot(first << 28 ^ second << 4 ^ gate_type, self.hash_table)
        while self.hash_table[slot]:
            other = self.hash_table[slot]
            if (
                gates[3 * other] == gate_type
                and gates[3 * other + 1] == first
                and gates[3 * other + 2] == second
            ):
                return 2 * other + inverted  # type: ignore[no-any-return]
            slot = (slot + 1) & (len(self.hash_table) - 1)
        new = self.hash_table[slot] = self.node_count
        gates[3 * new], gates[3 * new + 1], gates[3 * new + 2] = gate_type, first, second
        self.origins[new], self.node_count = node, new + 1
        return 2 * new + inverted

    @kernel
    def remove_dangling(self) -> None:
        """Remove the gates whose only fanouts were folded."""
        gates, outputs, indices = self.new_gates, self.new_outputs, self.stack
        first_gate = count = self.network.first_gate
        for node in range(self.node_count):
            indices[node] = node if node < first_gate else 0
        for index in range(len(outputs)):
            indices[outputs[index] >> 1] = outputs[index] >> 1
        for node in range(self.node_count - 1, first_gate - 1, -1):
            for pin in range(3 * node + 1, 3 * node + 3 if indices[node] else 0):
                indices[gates[pin] >> 1] = gates[pin] >> 1
        for node in range(first_gate, self.node_count):
            if indices[node]:
                indices[node], gates[3 * count], self.origins[count] = (
                    count,
                    gates[3 * node],
                    self.origins[node],
                )
                for pin in range(1, 3):
                    fanin = gates[3 * node + pin]
                    gates[3 * count + pin] = 2 * indices[fanin >> 1] + (fanin & 1)
                count += 1
        for index in range(len(outputs)):
            outputs[index] = 2 * indices[outputs[index] >> 1] + (outputs[index] & 1)
        self.node_count = count


@entry
def insert_patches(inserter: PatchInserter) -> None:
    """Build the new network. It is invalid if any of `closes_cycle` is set afterwards."""
    outputs = inserter.new_outputs
    for index in range(len(outputs)):
        if inserter.new_literals[outputs[index] >> 1] == _UNVISITED:
            inserter.copy_tfi(outputs[index] >> 1)
        outputs[index] = inserter.map_literal(outputs[index])
    inserter.remove_dangling()

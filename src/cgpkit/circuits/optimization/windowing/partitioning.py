"""Partitioning a network into windows: sets of gates with few external fanins, which are their leaves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpkit.circuits.optimization.library import COST_SCALE
from cgpkit.circuits.optimization.windowing.view import GateRows, RowView
from cgpkit.jit.entry import entry
from cgpkit.jit.snapshot import Snapshot
from cgpkit.jit.struct import Ints, kernel, shared_kernel
from cgpkit.runtime.random import MAX_SEED, Random

# The sizes for which an annealer's arrays are allocated.
MAX_LEAVES, MAX_WINDOW_GATES, MAX_TFI_GATES, MAX_SIDE_DIVISORS = 200, 800, 1000, 300

_MAX_CANDIDATES = 2048
_MAX_FANOUTS = 24  # of one node, that become candidates
# The terms of a candidate's score. The lowest score joins the window.
_LEAF_PENALTY, _SHARING_BONUS, _SIBLING_PENALTY, _SCORE_NOISE = 8, 2, 4, 5
_INFINITE_SCORE = 2**20


class WindowParameters(NamedTuple):
    """One kind of window.

    Attributes:
        temperature: The initial temperature, in units of the cheapest gate.
        effort: Its evaluations per gate, relative to other windows.
        tfi_ratio: The gates of its leaves' transitive fanin that it sees, for each gate of its own.
        max_side_divisors: The signals outside the window that it may use as divisors.
    """

    max_leaves: int
    max_gates: int
    temperature: float
    effort: float
    tfi_ratio: int = 0
    max_side_divisors: int = 0


@dataclass(frozen=True)
class PartitionParameters:
    """The tuning constants for choosing a pass's windows.

    Attributes:
        window_kinds: The arms of a bandit, which allots evaluations by recent gain.
        exploration: The fraction of the evaluations that is divided evenly among the kinds.
        half_life: Of a kind's statistics, in windows of that kind. It is at least one pass.
        min_effort: The evaluations per gate at the start.
        effort_growth: The fraction of all evaluations so far that is added to a pass.
        max_window_length: In evaluations.
        min_window_gates: A smaller window is skipped, unless it is the first.
        coverage: The fraction of the gates at which a pass is full. Further windows would be fragments.
        pass_length_per_gate: A pass is also full at this many evaluations per gate, or at
            `min_pass_length` if that is more. Insertion and its proof take time for every gate.
    """

    window_kinds: tuple[WindowParameters, ...] = (
        WindowParameters(6, 24, 6, 8),
        WindowParameters(6, 40, 0.6, 2),
        WindowParameters(10, 60, 0.35, 1.5),
        WindowParameters(10, 60, 0.7, 3),
        WindowParameters(13, 150, 0.3, 1.5),
        WindowParameters(24, 100, 0.2, 1.5, 8, 150),
        WindowParameters(24, 100, 0.35, 3, 4, 60),
        WindowParameters(48, 150, 0.5, 4, 2, 60),
        WindowParameters(100, 300, 0.3, 3, 3, MAX_SIDE_DIVISORS),
        WindowParameters(MAX_LEAVES, MAX_WINDOW_GATES, 0.3, 3, 1, 200),
        WindowParameters(MAX_LEAVES, 400, 0.45, 4),
    )
    exploration: float = 0.2
    half_life: int = 4
    min_effort: float = 20
    effort_growth: float = 0.02
    max_window_length: int = 1_000_000
    min_window_gates: int = 4
    coverage: float = 0.7
    pass_length_per_gate: int = 64
    min_pass_length: int = 1_000_000


class Window(NamedTuple):
    """A window of a `Partitioner`, and how to anneal it.

    Attributes:
        kind: Its index in `PartitionParameters.window_kinds`.
        start: Its first slot in the partitioner.
        first_node: The node index from which its patch numbers new gates.
        length: Its evaluations.
        failed_attempts: Those of the gate that it was grown from.
    """

    kind: int
    parameters: WindowParameters
    start: int
    leaf_count: int
    gate_count: int
    first_node: int
    seed: int
    length: int
    failed_attempts: int


def get_window_capacity(gate_count: int) -> int:
    """Return the gate count to which a window can grow."""
    return gate_count + gate_count // 2 + 24


class GainStatistics:
    """Each window kind's recent gain, in gates, and the evaluations that it took."""

    def __init__(self, parameters: PartitionParameters) -> None:
        self._parameters, kind_count = parameters, len(parameters.window_kinds)
        self.gains, self.evaluations = [1.0] * kind_count, [100.0] * kind_count

    @property
    def gain_rate(self) -> float:
        return sum(self.gains) / sum(self.evaluations)

    def record_pass(self, windows: list[Window], scaled_gains: list[int]) -> None:
        kinds = [window.kind for window in windows]
        for kind in set(kinds):
            decay = 0.5 ** min(1, kinds.count(kind) / self._parameters.half_life)
            self.gains[kind] *= decay
            self.evaluations[kind] *= decay
        for window, gain in zip(windows, scaled_gains, strict=True):
            self.gains[window.kind] += max(gain, 0) / COST_SCALE
            self.evaluations[window.kind] += window.length

    def take_snapshot(self) -> Snapshot:
        """The statistics determine a pass's windows, and mean nothing to a build with other window kinds."""
        return Snapshot([], np.array([self.gains, self.evaluations], dtype=np.float64).tobytes())

    def restore_snapshot(self, snapshot: Snapshot) -> None:
        self.gains, self.evaluations = np.frombuffer(snapshot.content).reshape(2, -1).tolist()

    def allocate_evaluations(self) -> list[float]:
        """Return each kind's fraction of the evaluations, mostly by the square of its gain rate."""
        rates = [(gain + 0.01) / count for gain, count in zip(self.gains, self.evaluations, strict=True)]
        total, exploration = sum(rate * rate for rate in rates), self._parameters.exploration
        return [(1 - exploration) * rate * rate / total + exploration / len(rates) for rate in rates]


def partition_network(
    view: RowView,
    parameters: PartitionParameters,
    statistics: GainStatistics,
    evaluations: int,
    generator: np.random.Generator,
) -> tuple[Partitioner, list[Window]]:
    """Cut the windows of one pass, from the gates with the fewest failed attempts first."""
    gate_count, kinds = len(view.gate_rows), parameters.window_kinds
    priorities = view.failed_attempts[view.first_gate :] + 2 * generator.random(gate_count)
    pivots = (np.argsort(priorities, kind="stable") + view.first_gate).astype(np.int32)
    partitioner = Partitioner(view, pivots, Random(int(generator.integers(MAX_SEED))))
    effort = parameters.min_effort + parameters.effort_growth * evaluations / gate_count
    relative_lengths = [min(kind.max_gates, gate_count) * kind.effort for kind in kinds]
    weights = np.array(statistics.allocate_evaluations()) / relative_lengths
    kind_indices = generator.choice(len(kinds), gate_count, p=weights / weights.sum())
    windows: list[Window] = []
    first_node, covered_count = view.node_count, 0
    budget = max(parameters.pass_length_per_gate * gate_count, parameters.min_pass_length)
    for index, seed in zip(kind_indices, generator.integers(MAX_SEED, size=gate_count), strict=True):
        kind = kinds[index]
        size = _grow_window(partitioner, kind.max_leaves, kind.max_gates)
        if size >= parameters.min_window_gates or not windows:
            length = min(int(size * effort * kind.effort), parameters.max_window_length)
            start, leaf_count = partitioner.start, partitioner.end - partitioner.start - size - 1
            attempts = int(view.failed_attempts[pivots[partitioner.pivot_index]])
            windows.append(
                Window(int(index), kind, start, leaf_count, size, first_node, int(seed), length, attempts)
            )
            first_node, budget = first_node + get_window_capacity(size), budget - length
        covered_count += size
        if covered_count >= parameters.coverage * gate_count or budget <= 0 or not size:
            break
    return partitioner, windows


class Partitioner(GateRows):
    """Grows windows that share no gate, each from the first gate in `pivots` that is in no window yet.

    A window has a range of slots: the constant, then its leaves, then its gates in topological order.
    Its local node indices count from its first slot. `gates` has a row for each slot, with local indices.
    """

    network: RowView
    random: Random
    pivots: Ints
    pivot_index: int
    fanout_starts: Ints  # by node: its range in `fanouts`
    fanouts: Ints
    window_id: int  # of the current window, from 1
    owners: Ints  # by node: the window that it is a gate of, or 0
    member_marks: Ints  # by node: the last window that it was a gate or a leaf of
    candidate_marks: Ints  # by node: the last window that it was a candidate for
    candidate_fanouts: Ints  # by node: the number of its fanouts that are candidates
    is_internal: Ints  # by node: whether all its fanouts are in its own window
    local_indices: Ints  # by node: its index in the current window
    candidates: Ints
    base_scores: Ints
    candidate_count: int
    gate_count: int  # the candidates that have joined the window; they come first
    members: Ints  # the current window's gates and leaves
    member_count: int
    start: int  # the current window's range of slots
    end: int
    nodes: Ints  # by slot
    external_fanouts: Ints  # two for each slot: each literal's fanouts outside the window

    def __init__(self, view: RowView, pivots: Ints, random: Random) -> None:
        self.network, self.pivots, self.random = view, pivots, random
        fanins, max_arity = (view.fanin_rows >> 1).ravel(), view.fanin_rows.shape[1]
        self.fanouts = np.argsort(fanins, kind="stable").astype(np.int32) // max_arity + view.first_gate
        fanout_ends = np.cumsum(np.bincount(fanins, minlength=view.node_count))
        self.fanout_starts = np.append(0, fanout_ends).astype(np.int32)
        by_node = np.zeros((7, view.node_count), dtype=np.int32)
        self.owners, self.member_marks, self.candidate_marks, self.candidate_fanouts = by_node[:4]
        self.is_internal, self.local_indices, self.members = by_node[4:]
        self.owners[: view.first_gate] = self.owners[view.fixed_nodes] = -1
        self.candidates, self.base_scores = np.zeros((2, _MAX_CANDIDATES), dtype=np.int32)
        self.row_length, slot_count = view.row_length, (2 + max_arity) * view.node_count
        self.nodes, self.gates = (
            np.zeros(slot_count, np.int32),
            np.zeros(self.row_length * slot_count, np.int32),
        )
        self.external_fanouts = np.zeros(2 * slot_count, np.int32)

    def store_network(self) -> None:
        """Make the whole network the only window, with the network's own node indices."""
        view = self.network
        self.owners[view.first_gate :] = self.window_id = 1
        self.nodes[: view.node_count] = np.arange(view.node_count)
        self.gates[: len(view.gates)] = view.gates

    def list_gates(self, window: Window) -> list[int]:
        return self.nodes[window.start + 1 + window.leaf_count :][: window.gate_count].tolist()  # type: ignore[no-any-return]

    @shared_kernel
    def add_candidate(self, node: int) -> None:
        count = self.candidate_count
        if (
            self.owners[node] == 0
            and self.candidate_marks[node] != self.window_id
            and count < _MAX_CANDIDATES
        ):
            self.candidate_marks[node] = self.window_id
            self.candidates[count] = node
            self.base_scores[count] = self.random.below(_SCORE_NOISE) + (self.gate_count >> 4)
            self.candidate_count = count + 1
            for pin in range(self.network.get_arity(node)):
                self.candidate_fanouts[self.network.get_fanin(node, pin) >> 1] += 1

    @shared_kernel
    def add_member(self, node: int) -> None:
        """Make `node` available in the window, and its fanouts candidates."""
        if self.member_marks[node] != self.window_id:
            self.member_marks[node] = self.window_id
            self.members[self.member_count] = node
            self.member_count += 1
            self.add_candidate(node)
            first = self.fanout_starts[node]
            count = self.fanout_starts[node + 1] - first
            first += self.random.below(max(count - _MAX_FANOUTS, 0) + 1)
            for index in range(first, first + min(count, _MAX_FANOUTS)):
                self.add_candidate(self.fanouts[index])

    @kernel
    def find_best_candidate(self, max_new_leaves: int) -> int:
        """Return the index of the lowest-scoring candidate that adds at most `max_new_leaves`, or -1."""
        best_index, best_score = -1, _INFINITE_SCORE
        for index in range(self.gate_count, self.candidate_count):
            node = self.candidates[index]
            is_leaf = self.member_marks[node] == self.window_id
            new_leaf_count, score, is_adjacent = -is_leaf, self.base_scores[index], is_leaf
            for pin in range(self.network.get_arity(node)):
                fanin = self.network.get_fanin(node, pin) >> 1
                is_new = self.member_marks[fanin] != self.window_id
                new_leaf_count += is_new
                score -= is_new * _SHARING_BONUS * min(self.candidate_fanouts[fanin] - 1, 2)
                is_adjacent |= self.owners[fanin] == self.window_id
            score += _LEAF_PENALTY * new_leaf_count + _SIBLING_PENALTY * (not is_adjacent)
            if score < best_score and new_leaf_count <= max_new_leaves:
                best_index, best_score = index, score
        return best_index

    @kernel
    def accept_candidate(self, index: int) -> None:
        node, first = self.candidates[index], self.gate_count
        self.candidates[index], self.base_scores[index] = self.candidates[first], self.base_scores[first]
        self.candidates[first] = node
        self.gate_count += 1
        self.owners[node] = self.window_id
        self.add_member(node)
        for pin in range(self.network.get_arity(node)):
            self.add_member(self.network.get_fanin(node, pin) >> 1)

    @shared_kernel
    def append_slot(self, node: int) -> None:
        view, slot = self.network, self.end
        self.nodes[slot], self.local_indices[node] = node, slot - self.start
        self.end = slot + 1
        for phase in range(2):
            self.external_fanouts[2 * slot + phase] = view.fanout_counts[2 * node + phase]
        if self.owners[node] == self.window_id:
            self.copy_row(slot, view, node)
            for pin in range(view.get_arity(node)):
                fanin = view.get_fanin(node, pin)
                literal = 2 * self.local_indices[fanin >> 1] + (fanin & 1)
                self.set_fanin(slot, pin, literal)
                self.external_fanouts[2 * self.start + literal] -= 1

    @kernel
    def store_window(self) -> None:
        candidates = self.candidates
        for index in range(self.candidate_count):
            for pin in range(self.network.get_arity(candidates[index])):
                self.candidate_fanouts[self.network.get_fanin(candidates[index], pin) >> 1] = 0
        self.start = self.end
        self.append_slot(0)
        for index in range(self.member_count):
            if self.owners[self.members[index]] != self.window_id and self.members[index] != 0:
                self.append_slot(self.members[index])
        for index in range(self.gate_count):  # insertion sort, into topological order
            node, position = candidates[index], index
            while position and candidates[position - 1] > node:
                candidates[position] = candidates[position - 1]
                position -= 1
            candidates[position] = node
        for index in range(self.gate_count):
            self.append_slot(candidates[index])
        for slot in range(self.end - self.gate_count, self.end):
            external_count = self.external_fanouts[2 * slot] + self.external_fanouts[2 * slot + 1]
            self.is_internal[self.nodes[slot]] = external_count == 0


@entry
def _grow_window(partitioner: Partitioner, max_leaves: int, max_gates: int) -> int:
    """Store the next window in the slots `start` to `end`. Return its gate count: 0 if no gate is left."""
    pivots = partitioner.pivots
    while partitioner.pivot_index < len(pivots) and partitioner.owners[pivots[partitioner.pivot_index]]:
        partitioner.pivot_index += 1
    if partitioner.pivot_index == len(pivots):
        return 0
    partitioner.window_id += 1
    partitioner.candidate_count = partitioner.gate_count = partitioner.member_count = 0
    partitioner.add_candidate(pivots[partitioner.pivot_index])
    while partitioner.gate_count < max_gates:
        index = partitioner.find_best_candidate(
            max_leaves - (partitioner.member_count - partitioner.gate_count)
        )
        if index < 0:
            break
        partitioner.accept_candidate(index)
    partitioner.store_window()
    return partitioner.gate_count

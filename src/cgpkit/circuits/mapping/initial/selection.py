"""The choice of a cut and a match for each literal: by delay, then by area flow, then by exact area.

References:
    S. Chatterjee, A. Mishchenko, R. Brayton, X. Wang and T. Kam, "Reducing Structural Bias in Technology
    Mapping", IEEE Transactions on CAD, 2006.
"""

import numpy as np

from cgpkit.circuits.mapping.initial.cuts import CANDIDATE, MAX_CUT_SIZE, CutSets
from cgpkit.circuits.mapping.initial.matching import MatchTable
from cgpkit.circuits.networks.network import Network
from cgpkit.jit.entry import entry
from cgpkit.jit.struct import Floats, Ints, Struct, Words, kernel, shared_kernel

UNBOUNDED = 1e15
"""Later than any arrival time, and small enough that whole numbers near it are exact."""

_NO_MATCH = -1
_TOLERANCE = 1e-9
_MAX_TRIAL_LITERALS = 24  # an exact area looks no further, which keeps a pass linear on long chains
_MAX_ROOTS = 2 * MAX_CUT_SIZE


class Cover(Struct):
    """A mapping of a network. LUTs absorb inverters, so they implement only the even literals.

    The arrays are indexed by literal.

    Attributes:
        choices: The match that implements a literal directly, on `sizes` of its `fanins`.
        tables: The function of that match's cut.
        is_inverted: An inverter on the literal's complement implements it instead.
        costs: The area flow or the exact area of the direct match.
        flows: The share of its area flow that each fanout pays.
        references: The fanout count in the current mapping, which `fanout_estimates` smooths.
        delay: The latest arrival time at an output, with its offset.
    """

    cuts: CutSets
    matches: MatchTable
    phase_count: int
    first_gate: int
    gates: Ints
    outputs: Ints
    output_offsets: Floats
    choices: Ints
    sizes: Ints
    fanins: Ints
    tables: Words
    is_inverted: Ints
    references: Ints
    queue: Ints
    queue_end: int
    costs: Floats
    flows: Floats
    fanout_estimates: Floats
    arrivals: Floats
    required: Floats
    delay: float
    area: float

    def __init__(self, network: Network, matches: MatchTable, cuts: CutSets, *, is_lut: bool) -> None:
        self.cuts, self.matches, self.phase_count = cuts, matches, 1 if is_lut else 2
        self.first_gate, literal_count = network.input_count + 1, 2 * len(cuts.counts)
        gates = np.array(network.gates, np.int32).reshape(-1, 3)
        gates[:, 0] ^= gates[:, 1] & 1 | (gates[:, 2] & 1) << 1
        gates[:, 1:] >>= 1
        self.gates, self.outputs = gates, np.array(network.outputs, np.int32) & ~int(is_lut)
        self.output_offsets = np.zeros(len(self.outputs))
        self.choices = np.full(literal_count, _NO_MATCH, np.int32)
        self.sizes, self.is_inverted, self.references = np.zeros((3, literal_count), np.int32)
        self.fanins = np.zeros(literal_count * MAX_CUT_SIZE, np.int32)
        self.tables = np.zeros(literal_count, np.int64)
        self.queue = np.zeros((literal_count + 4 * _MAX_TRIAL_LITERALS) * MAX_CUT_SIZE, np.int32)
        self.costs, self.flows, self.arrivals, self.required = np.zeros((4, literal_count))
        fanouts = np.bincount(np.append(gates[:, 1:], self.outputs >> 1), minlength=literal_count // 2)
        self.fanout_estimates = np.repeat(np.maximum(fanouts, 1.0), 2)
        self.is_inverted[3 : 2 * self.first_gate : 2] = 1

    @kernel
    def _rank_candidate(self, node: int, is_fanin_cut: bool) -> tuple[float, float]:
        cuts, size = self.cuts, self.cuts.sizes[CANDIDATE]
        arrival = flow = 0.0
        for index in range(size):
            literal = 2 * cuts.leaves[index]
            arrival = max(arrival, self.arrivals[literal])
            flow += min(self.flows[literal], self.flows[literal + self.phase_count - 1])
        if self.phase_count == 1:
            cuts.entries[CANDIDATE] = size > 1
            required = self.required[2 * node]
            # At the least depth, small cuts leave the most room to merge further.
            size_weight = 1e-3 if required > 0 else 1.0
            return max(arrival + (size > 1), required), flow + (size > 1) + size_weight * size
        cuts.entries[CANDIDATE] = match_entry = self.matches.find_entry(cuts.tables[CANDIDATE])
        if match_entry < 0:  # it may still be a part of a larger cut that has a match
            return float(size), flow
        return -1.0 if is_fanin_cut else 0.0, flow + self.matches.min_areas[match_entry]

    @shared_kernel
    def enumerate_cuts(self, node: int) -> None:
        cuts, gate = self.cuts, 3 * (node - self.first_gate)
        left, right = self.gates[gate + 1], self.gates[gate + 2]
        first_start, second_start = cuts.get_slot(left), cuts.get_slot(right)
        cuts.counts[node] = 1
        for first in range(first_start, first_start + cuts.counts[left]):
            for second in range(second_start, second_start + cuts.counts[right]):
                if cuts.merge_leaves(first, second):
                    cuts.compute_table(self.gates[gate], first, second)
                    rank = self._rank_candidate(node, first == first_start and second == second_start)
                    cuts.insert_candidate(node, rank[0], rank[1])

    @shared_kernel
    def _propagate_references(self, start: int, end: int, change: int, limit: int) -> float:
        """Add `change` to the references of `queue[start:end]`, recursively. Return the area that it moves.

        At most `limit` literals pass it on. The queue is left as a log, up to `queue_end`.
        """
        area = 0.0
        while start < end:
            literal = self.queue[start]
            start += 1
            self.references[literal] += change
            if self.references[literal] != (change > 0):
                continue
            if self.is_inverted[literal]:
                area += self.matches.inverter_area
                self.queue[end] = literal ^ 1
                end += 1
            elif self.choices[literal] != _NO_MATCH:
                area += self.matches.areas[self.choices[literal]]
                if limit > 0:
                    limit -= 1
                    end = self._push_fanins(literal, end)
        self.queue_end = end
        return area

    @kernel
    def _push_fanins(self, literal: int, end: int) -> int:
        for index in range(self.sizes[literal]):
            self.queue[end + index] = self.fanins[literal * MAX_CUT_SIZE + index]
        return end + int(self.sizes[literal])

    @kernel
    def _undo_references(self, start: int, end: int, change: int) -> None:
        for index in range(start, end):
            self.references[self.queue[index]] -= change

    @shared_kernel
    def _try_match(self, literal: int, match: int, start: int, size: int, is_exact: bool) -> bool:
        """Choose `match`, on the fanins at `queue[start:]`, if it is better than the choice so far."""
        arrival, cost = 0.0, self.matches.areas[match]
        for index in range(size):
            fanin = self.queue[start + index]
            arrival = max(arrival, self.arrivals[fanin] + self.matches.delays[match * MAX_CUT_SIZE + index])
            cost += 0.0 if is_exact else self.flows[fanin]
        required = self.required[literal]
        lateness = max(arrival, required) - max(self.arrivals[literal], required)
        if lateness > 0 or (lateness == 0 and cost > self.costs[literal] + _TOLERANCE):
            return False
        if is_exact:
            cost += self._propagate_references(start, start + size, 1, _MAX_TRIAL_LITERALS)
            self._undo_references(start, self.queue_end, 1)
        margin = _TOLERANCE if arrival < self.arrivals[literal] else -_TOLERANCE
        if lateness == 0 and cost > self.costs[literal] + margin:
            return False
        self.choices[literal], self.sizes[literal] = match, size
        self.arrivals[literal], self.costs[literal] = arrival, cost
        for index in range(size):
            self.fanins[literal * MAX_CUT_SIZE + index] = self.queue[start + index]
        return True

    @shared_kernel
    def _choose_match(self, literal: int, start: int, is_exact: bool) -> None:
        """Choose the best direct match. The queue is free from `start`."""
        cuts, matches = self.cuts, self.matches
        self.arrivals[literal], self.costs[literal] = 2 * UNBOUNDED, UNBOUNDED
        if self.choices[literal] != _NO_MATCH:  # it meets the required time, though its cut may be gone
            size = self._push_fanins(literal, start) - start
            self._try_match(literal, self.choices[literal], start, size, is_exact)
        base = cuts.get_slot(literal >> 1)
        for slot in range(base + 1, base + cuts.counts[literal >> 1]):
            if cuts.entries[slot] < 0:
                continue
            table, size = cuts.tables[slot] ^ -(literal & 1), cuts.sizes[slot]
            group = 2 * cuts.entries[slot] + (table & self.phase_count - 1)
            for match in range(matches.offsets[group], matches.offsets[group + 1]):
                for index in range(size):
                    phase = matches.phases[match] >> index & 1
                    self.queue[start + index] = 2 * cuts.leaves[slot * MAX_CUT_SIZE + index] + phase
                if self._try_match(literal, match, start, size, is_exact):
                    self.tables[literal] = table

    @shared_kernel
    def choose_inverter(self, node: int, is_exact: bool) -> None:
        """Implement one phase of `node` by an inverter on the other where that is better, and set flows."""
        best_gain, inverted = (0.0, _TOLERANCE), -1
        for literal in range(2 * node, 2 * node + 2):
            self.is_inverted[literal] = 0
            self.flows[literal] = self.costs[literal] / self.fanout_estimates[literal]
        for literal in range(2 * node, 2 * node + 2 * (self.phase_count - 1)):
            other, required = literal ^ 1, self.required[literal]
            arrival = self.arrivals[other] + self.matches.inverter_delay
            cost = self.matches.inverter_area
            if not is_exact:
                cost += self.flows[other]
            elif self.references[other] == 0:
                cost += self.costs[other]
            gain = max(self.arrivals[literal], required) - max(arrival, required), self.costs[literal] - cost
            if gain > best_gain:
                best_gain, inverted = gain, literal
        if inverted >= 0:
            self.is_inverted[inverted] = 1
            self.arrivals[inverted] = self.arrivals[inverted ^ 1] + self.matches.inverter_delay
            self.flows[inverted] = (
                self.flows[inverted ^ 1] + self.matches.inverter_area / self.fanout_estimates[inverted]
            )

    @kernel
    def _push_live_fanins(self, node: int, end: int, change: int) -> int:
        """Push the fanins of the live direct matches of `node`, and count its inverter's reference."""
        for literal in range(2 * node, 2 * node + 2):
            if self.references[literal] and not self.is_inverted[literal]:
                end = self._push_fanins(literal, end)
        for literal in range(2 * node, 2 * node + 2):
            if self.references[literal] and self.is_inverted[literal]:
                if change > 0 and self.references[literal ^ 1] == 0:
                    end = self._push_fanins(literal ^ 1, end)
                self.references[literal ^ 1] += change
        return end

    @shared_kernel
    def map_node(self, node: int, is_exact: bool) -> None:
        old_end = trial_end = 0
        if is_exact:
            old_end = self._push_live_fanins(node, 0, -1)
            self._propagate_references(0, old_end, -1, _MAX_TRIAL_LITERALS)
            trial_end = self.queue_end
        for literal in range(2 * node, 2 * node + self.phase_count):
            self._choose_match(literal, trial_end, is_exact)
        self.choose_inverter(node, is_exact)
        if is_exact:
            # Referencing before dereferencing visits only the logic that changes.
            self._undo_references(0, trial_end, -1)
            new_end = self._push_live_fanins(node, old_end, 1)
            self._propagate_references(old_end, new_end, 1, len(self.choices))
            self._propagate_references(0, old_end, -1, len(self.choices))

    @shared_kernel
    def update_required_times(self, max_delay: float) -> None:
        """Measure the mapping, and require of it `max_delay` or its own delay, whichever is later."""
        self.delay = self.area = 0.0
        for literal in range(len(self.choices)):
            self.references[literal], self.required[literal] = 0, UNBOUNDED
        for index in range(len(self.outputs)):
            self.delay = max(self.delay, self.arrivals[self.outputs[index]] + self.output_offsets[index])
        for index in range(len(self.outputs)):
            self._add_fanout(self.outputs[index], max(self.delay, max_delay) - self.output_offsets[index])
        for node in range(len(self.choices) // 2 - 1, 0, -1):
            for literal in range(2 * node, 2 * node + 2):
                if self.references[literal] and self.is_inverted[literal]:
                    self.area += self.matches.inverter_area
                    self._add_fanout(literal ^ 1, self.required[literal] - self.matches.inverter_delay)
            for literal in range(2 * node, 2 * node + 2):
                match = self.choices[literal]
                if self.references[literal] and not self.is_inverted[literal] and match != _NO_MATCH:
                    self.area += self.matches.areas[match]
                    for index in range(self.sizes[literal]):
                        required = self.required[literal] - self.matches.delays[match * MAX_CUT_SIZE + index]
                        self._add_fanout(self.fanins[literal * MAX_CUT_SIZE + index], required)
                estimate = (self.fanout_estimates[literal] + 2 * self.references[literal]) / 3
                self.fanout_estimates[literal] = max(1.0, estimate)

    @kernel
    def _add_fanout(self, literal: int, required: float) -> None:
        self.references[literal] += 1
        self.required[literal] = min(self.required[literal], required)


@entry
def run_pass(cover: Cover, renews_cuts: bool, is_exact: bool, max_delay: float) -> None:
    """Choose every node's matches again, within the required times, and then update those for `max_delay`.

    The required times start at 0, so the first pass minimizes delay.
    """
    for node in range(1, cover.first_gate):
        cover.arrivals[2 * node + 1] = cover.arrivals[2 * node] + cover.matches.inverter_delay
        cover.flows[2 * node + 1] = cover.matches.inverter_area / cover.fanout_estimates[2 * node + 1]
    for node in range(cover.first_gate, len(cover.choices) // 2):
        if renews_cuts:
            cover.enumerate_cuts(node)
        cover.map_node(node, is_exact)
    cover.update_required_times(max_delay)

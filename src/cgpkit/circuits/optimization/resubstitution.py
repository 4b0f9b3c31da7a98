"""Resubstitution: expressing the root as a function of divisors, which are the nodes outside its TFO.

The replacement must be 1 on the on-set and 0 on the off-set; other patterns are don't-cares. A literal
that is 1 on the whole of one set is a unate divisor of that side.

- 0-resubstitution: one divisor matches both sets.
- 1-resubstitution: the XOR of two divisors, or the AND of two unate divisors that are never both 1 on the
  other side.
- k-resubstitution: top-gate decomposition takes out one unate divisor or one XOR, and solves the rest.

Unlike greedy resubstitution, it picks at random among the replacements within a cost budget.

References:
    Mishchenko and Brayton, "Scalable Logic Synthesis using a Simple Circuit Structure", IWLS, 2006.
    Lee and De Micheli, "Heuristic Logic Resynthesis Algorithms at the Core of Peephole Optimization",
    IEEE Transactions on Computer-Aided Design, 2023.
"""

import numpy as np

from cgpkit.circuits.networks.network import AND, INVERT_OUTPUT, XOR
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.library import COST_SCALE, INFINITE_COST, Library
from cgpkit.circuits.optimization.simulation import NARROW, Simulator
from cgpkit.jit.bits import clear_lowest_bit, find_lowest_bit, multiply_low, shift_right, to_signed
from cgpkit.jit.simd import SimdVector, any_lane, broadcast, load, store
from cgpkit.jit.struct import Ints, Struct, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.runtime.random import Random

NO_LITERAL = -1
ON, OFF = 0, 1
FIBONACCI_MULTIPLIER = to_signed(0x9E3779B97F4A7C15)

# Compile-time constants of the kernels.
_MAX_TOP_GATES = 3
_DECOMPOSITION_PROBABILITY = 0.9  # where the budget allows a top gate
_XOR_TOP_GATE_PROBABILITY = 0.15
_TFI_DIVISOR_PROBABILITY = 0.7  # that an XOR top gate takes its divisor from the root's near TFI
_XOR_PAIR_PROBABILITY = 0.5  # of searching for XOR pairs when the root is an AND
_MAX_FIRST_DIVISORS = 6  # the unate divisors that are paired with all others
_COST_NOISE = 2 * COST_SCALE
_HASHED_BLOCKS = 4

# Flags for the values that a divisor takes on each side. With all four it is binate.
_HIGH_ON, _LOW_ON, _HIGH_OFF, _LOW_OFF, _BINATE = 1, 2, 4, 8, 15


def _make_flag_mask(*conditions: tuple[int, int]) -> int:
    """Return a bit for each of the 16 flag sets: whether it meets any (absent, present) condition."""
    mask = 0
    for flags in range(16):
        mask |= (
            any(not flags & absent and flags & present == present for absent, present in conditions) << flags
        )
    return mask


_MATCHES_ROOT = _make_flag_mask((_LOW_ON | _HIGH_OFF, 0), (_HIGH_ON | _LOW_OFF, 0))
# A literal that is 1 on the whole care set is useless, and is excluded.
_UNATE_ON = _make_flag_mask((_LOW_ON, _LOW_OFF), (_HIGH_ON, _HIGH_OFF))
_UNATE_OFF = _make_flag_mask((_LOW_OFF, _LOW_ON), (_HIGH_OFF, _HIGH_ON))


@kernel
def _compute_flags(value: SimdVector, on: SimdVector, off: SimdVector) -> int:
    on_flags = any_lane(on & value) * _HIGH_ON | any_lane(on & ~value) * _LOW_ON
    return on_flags | any_lane(off & value) * _HIGH_OFF | any_lane(off & ~value) * _LOW_OFF  # type: ignore[no-any-return]


class Resubstitution(Struct):
    """Proposes a replacement for the graph's root that is correct on the simulation patterns."""

    graph: LogicGraph
    simulator: Simulator
    random: Random
    and_cost: int
    xor_cost: int
    inverter_cost: int
    has_xor: bool
    may_expand_xor: bool
    xor_weight: float  # scales the probabilities of searching for an XOR
    budget: int  # the maximum cost of the rest of the replacement
    required_time: int  # its maximum level
    top_gate_count: int
    new_gate_count: int
    work: int
    # The best innermost function so far: `best_first` alone, or a gate of it and `best_second`.
    best_score: int
    best_type: int
    best_first: int
    best_second: int
    care_block_count: int
    care_blocks: Ints  # the blocks of patterns that intersect the care set
    care_sets: Words  # the on-set, then the off-set
    mffc_costs: Words  # by node: the cost of retaining it, if it is in the root's MFFC
    candidates: Ints  # candidate divisors
    flags: Ints  # for each candidate
    unate_divisors: Ints  # the on-set's, and from `2 * capacity` the off-set's
    unate_counts: Ints
    prefixes: Words  # for each unate divisor: one vector of the other side's patterns on which it is 1
    top_gate_types: Ints
    top_gate_divisors: Ints
    hashes: Words
    hash_table: Ints

    def __init__(self, simulator: Simulator, library: Library, random: Random, xor_weight: float) -> None:
        self.graph, self.simulator, self.random = simulator.graph, simulator, random
        capacity = simulator.graph.capacity
        self.and_cost, self.xor_cost = library.and_cost, min(library.xor_cost, 3 * library.and_cost)
        self.inverter_cost, self.has_xor = library.inverter_cost, library.has_xor
        self.may_expand_xor, self.xor_weight = library.may_expand_xor, xor_weight
        self.care_sets = aligned_zeros(2 * simulator.pattern_word_count, np.int64)
        self.care_blocks = np.zeros(simulator.pattern_word_count // simulator.block_width, dtype=np.int32)
        self.mffc_costs, self.hashes = np.zeros((2, capacity), dtype=np.int64)
        self.candidates, self.flags = np.zeros((2, 2 * capacity), dtype=np.int32)
        self.prefixes = aligned_zeros(capacity * NARROW, np.int64)
        self.unate_divisors = np.zeros(4 * capacity, dtype=np.int32)
        self.unate_counts, self.top_gate_types, self.top_gate_divisors = np.zeros((3, 16), dtype=np.int32)
        self.hash_table = np.zeros(4 << capacity.bit_length(), dtype=np.int32)

    @kernel
    def load_set(self, side: int, block: int) -> SimdVector:
        return load(self.care_sets, side * self.simulator.count_words() + block, self.simulator.block_width)

    @kernel
    def store_sets(self, block: int, on: SimdVector, off: SimdVector) -> None:
        store(self.care_sets, block, on)
        store(self.care_sets, self.simulator.count_words() + block, off)

    @kernel
    def count_care_blocks(self) -> int:
        return 1 if self.simulator.block_width == NARROW else self.care_block_count

    @kernel
    def get_care_block(self, index: int) -> int:
        return 0 if self.simulator.block_width == NARROW else self.care_blocks[index]

    @kernel
    def compute_care_sets(self) -> None:
        simulator, count = self.simulator, 0
        for block in range(0, simulator.count_words(), simulator.block_width):
            care, value = simulator.compute_care_set(block), simulator.load_node(self.graph.get_root(), block)
            self.store_sets(block, care & value, care & ~value)
            self.care_blocks[count] = block
            count += any_lane(care)
        self.care_block_count = max(count, 1)

    @kernel
    def get_unate_divisors(self, side: int) -> Ints:
        start = 2 * side * self.graph.capacity
        return self.unate_divisors[start : start + self.unate_counts[side]]

    @shared_kernel
    def propose_replacement(self, budget: int, required_time: int) -> int:
        """Return a literal that matches the care sets, with `new_gate_count` new gates, or `NO_LITERAL`."""
        self.budget, self.required_time, self.best_score = budget, required_time, INFINITE_COST
        self.top_gate_count = self.new_gate_count = 0
        gate_cost = min(self.and_cost, self.xor_cost)
        while True:
            self.collect_unate_divisors()
            if self.best_score < INFINITE_COST:
                return self.build_replacement()
            if self.budget < gate_cost:
                return NO_LITERAL
            may_decompose = self.top_gate_count < _MAX_TOP_GATES and self.budget >= 2 * gate_cost
            if not may_decompose or self.random.uniform() >= _DECOMPOSITION_PROBABILITY:
                self.find_pairs()
                if self.best_score < INFINITE_COST:
                    return self.build_replacement()
            if not (may_decompose and self.decompose_top_gate()):
                return NO_LITERAL

    @kernel
    def duplicates_root(self, gate_type: int, first: int, second: int) -> bool:
        """Return whether a gate equals the root. Where inverters count, another polarity is a real move."""
        graph, root = self.graph, self.graph.get_root()
        left, right = graph.get_left(root), graph.get_right(root)
        differences = min((first ^ left) | (second ^ right), (first ^ right) | (second ^ left)) >> 1
        return differences | (gate_type ^ graph.gate_types[root]) & XOR | graph.inverter_delay == 0  # type: ignore[no-any-return]

    @shared_kernel
    def update_best(self, gate_type: int, first: int, second: int) -> None:
        """Compare a matching function with the best so far. Noise decides between similar costs."""
        graph = self.graph
        cost = self.mffc_costs[first >> 1]
        if second == NO_LITERAL:
            if self.top_gate_count == 1 and self.duplicates_root(
                self.top_gate_types[0], first, self.top_gate_divisors[0]
            ):
                return
            level = graph.levels[first & ~1]
        else:
            cost += self.mffc_costs[second >> 1] + (self.xor_cost if gate_type & XOR else self.and_cost)
            level = 1 + max(graph.levels[first & ~1], graph.levels[second & ~1])
            if self.top_gate_count == 0 and self.duplicates_root(gate_type, first, second):
                return
        if cost <= self.budget and level <= self.required_time:
            if gate_type == XOR and (graph.adds_path(first >> 1) or graph.adds_path(second >> 1)):
                return
            score = cost + self.random.below(_COST_NOISE)
            if score < self.best_score:
                self.best_score, self.best_type = score, gate_type
                self.best_first, self.best_second = first, second

    @kernel
    def collect_candidates(self) -> int:
        """List the divisors that are not binate on the first vector of patterns, and return their count."""
        graph, simulator, block, count = self.graph, self.simulator, self.get_care_block(0), 0
        on = load(self.care_sets, block, NARROW)
        off = load(self.care_sets, simulator.count_words() + block, NARROW)
        # Gathering a bit mask first keeps the stores' addresses from waiting for the vector tests.
        for start in range(0, graph.tfo_start, 64):
            mask = 0
            for index in range(start, min(start + 64, graph.tfo_start)):
                flags = _compute_flags(simulator.load_prefix(2 * graph.order[index], block), on, off)
                self.flags[index] = flags
                mask |= (flags != _BINATE) << index - start
            while mask:
                index = start + find_lowest_bit(mask)
                self.candidates[count], self.flags[count] = graph.order[index], self.flags[index]
                mask, count = clear_lowest_bit(mask), count + 1
        self.work += graph.tfo_start
        return count

    @kernel
    def remove_binate_candidates(self, count: int) -> int:
        kept_count = 0
        for index in range(count):
            node, flags = self.candidates[index], self.flags[index]
            self.candidates[kept_count], self.flags[kept_count] = node, flags
            kept_count += flags != _BINATE
        return kept_count

    @shared_kernel
    def collect_unate_divisors(self) -> None:
        """List each side's unate divisors, and try 0-resubstitution."""
        count, visit_count = self.collect_candidates(), 0
        for block_index in range(0 if self.simulator.block_width == NARROW else self.care_block_count):
            if block_index:
                count = self.remove_binate_candidates(count)
            block = self.get_care_block(block_index)
            on, off = self.load_set(ON, block), self.load_set(OFF, block)
            for index in range(count):
                self.flags[index] |= _compute_flags(
                    self.simulator.load_node(self.candidates[index], block), on, off
                )
            visit_count += count
        on_end, off_end = 0, 2 * self.graph.capacity
        for index in range(count):
            node, flags = self.candidates[index], self.flags[index]
            if self.graph.adds_path(node):
                continue
            if _MATCHES_ROOT >> flags & 1:
                self.update_best(AND, 2 * node + (flags & (_LOW_ON | _HIGH_OFF) != 0), NO_LITERAL)
            self.unate_divisors[on_end] = 2 * node + (flags & _HIGH_ON == 0)
            self.unate_divisors[off_end] = 2 * node + (flags & _HIGH_OFF == 0)
            on_end += _UNATE_ON >> flags & 1
            off_end += _UNATE_OFF >> flags & 1
        self.unate_counts[ON], self.unate_counts[OFF] = on_end, off_end - 2 * self.graph.capacity
        self.work += max(visit_count, count) * (self.simulator.block_width + 4) // 6

    @shared_kernel
    def filter_unate_divisors(self, side: int) -> int:
        """List as candidates those that are 0 on one random pattern of the other side: any AND needs one."""
        word_count, divisors = self.simulator.count_words(), self.get_unate_divisors(side)
        start = self.random.below(64 * word_count)
        word, shift, bits = start >> 6, start & 63, 0
        for _ in range(word_count):
            word = (word + 1) & (word_count - 1)
            bits = self.care_sets[(1 - side) * word_count + word]
            if bits:
                break
        if not bits:
            return 0
        bit = find_lowest_bit(bits >> shift << shift if bits >> shift else bits)
        count = 0
        for index in range(len(divisors)):
            literal = divisors[index]
            self.candidates[count] = literal
            signature = self.simulator.signatures[(literal >> 1) * word_count + word]
            count += ~(signature >> self.simulator.select_rail(bit, literal) ^ literal) & 1
        self.work += len(divisors)
        return count

    @shared_kernel
    def find_pairs(self) -> None:
        """Try 1-resubstitution."""
        if self.budget >= self.and_cost:
            for side in range(2):
                self.find_and_pairs(side)
        is_xor = self.graph.gate_types[self.graph.get_root()] & XOR
        if self.budget >= self.xor_cost and (
            is_xor or self.random.uniform() < _XOR_PAIR_PROBABILITY * self.xor_weight
        ):
            self.find_xor_pairs()

    @kernel
    def find_and_pairs(self, side: int) -> None:
        simulator, divisors = self.simulator, self.get_unate_divisors(side)
        if len(divisors) < 2:
            return
        count = self.filter_unate_divisors(side)
        if count == 0:
            return
        prefixes, block = self.prefixes, self.get_care_block(0)
        other_side = load(self.care_sets, (1 - side) * simulator.count_words() + block, NARROW)
        for index in range(len(divisors)):
            store(prefixes, index * NARROW, simulator.load_prefix(divisors[index], block) & other_side)
        position = self.random.below(count)
        for _ in range(min(count, _MAX_FIRST_DIVISORS)):
            position = position + 1 if position + 1 < count else 0
            first = self.candidates[position]
            first_prefix = simulator.load_prefix(first, block)
            for index in range(len(divisors)):
                if not any_lane(first_prefix & load(prefixes, index * NARROW, NARROW)):
                    self.try_and_pair(side, first, divisors[index])
        self.work += len(divisors) * (min(count, _MAX_FIRST_DIVISORS) + 2) // 3

    @kernel
    def try_and_pair(self, side: int, first: int, second: int) -> None:
        self.work += 4
        for index in range(self.count_care_blocks()):
            block = self.get_care_block(index)
            product = self.simulator.load_literal(first, block) & self.simulator.load_literal(second, block)
            if any_lane(product & self.load_set(1 - side, block)):
                return
        self.update_best(side * INVERT_OUTPUT, first, second)

    @kernel
    def hash_signature(self, words: Words, start: int) -> int:
        """XOR a signature's words on the care set. The hash is linear: h(a ^ b) = h(a) ^ h(b)."""
        total, sets = broadcast(0, NARROW), self.care_sets
        for index in range(min(self.count_care_blocks(), _HASHED_BLOCKS)):
            for offset in range(0, self.simulator.block_width, NARROW):
                word = self.get_care_block(index) + offset
                care = load(sets, word, NARROW) | load(sets, self.simulator.count_words() + word, NARROW)
                total ^= load(words, start + word, NARROW) & care
        return total[0] ^ total[1] ^ total[2] ^ total[3]  # type: ignore[no-any-return]

    @kernel
    def get_slot(self, key: int) -> int:
        return shift_right(multiply_low(key, FIBONACCI_MULTIPLIER), 40) & (len(self.hash_table) - 1)

    @kernel
    def find_xor_pairs(self) -> None:
        """Look up each divisor's partner among the earlier ones. A stale slot fails the key comparison."""
        graph, simulator, hashes = self.graph, self.simulator, self.hashes
        on_hash = self.hash_signature(self.care_sets, 0)
        care_hash = on_hash ^ self.hash_signature(self.care_sets, simulator.count_words())
        for index in range(1, graph.tfo_start):
            key = self.hash_signature(simulator.signatures, graph.order[index] * simulator.count_words())
            hashes[index] = min(key, key ^ care_hash)
        for index in range(1, graph.tfo_start):
            key = hashes[index]
            partner_key = min(key ^ on_hash, key ^ on_hash ^ care_hash)
            partner = self.hash_table[self.get_slot(partner_key)]
            if (hashes[partner] == partner_key) & (partner < index):
                self.try_xor_pair(2 * graph.order[index], 2 * graph.order[partner])
            self.hash_table[self.get_slot(key)] = index
        hashed_word_count = simulator.block_width * min(self.count_care_blocks(), _HASHED_BLOCKS)
        self.work += graph.tfo_start * (hashed_word_count + 12) // 10

    @shared_kernel
    def try_xor_pair(self, first: int, second: int) -> None:
        simulator, differs, agrees = self.simulator, False, False
        for index in range(self.count_care_blocks()):
            block = self.get_care_block(index)
            on, off = self.load_set(ON, block), self.load_set(OFF, block)
            value = simulator.compute_xor(
                simulator.load_literal(first, block), simulator.load_literal(second, block)
            )
            differs |= any_lane(on & ~value | off & value)
            agrees |= any_lane(on & value | off & ~value)
        if not differs & agrees:
            self.update_best(XOR, first + differs, second)

    @kernel
    def update_care_sets(self, gate_type: int, divisor: int) -> None:
        """Replace the sets by those of a top gate's other fanin."""
        for index in range(self.count_care_blocks()):
            block = self.get_care_block(index)
            on, off = self.load_set(ON, block), self.load_set(OFF, block)
            high = self.simulator.merge_rails(self.simulator.load_literal(divisor, block))
            if gate_type == XOR:  # where the divisor is X, a pattern joins both sets, and nothing matches
                low = self.simulator.merge_rails(self.simulator.load_literal(divisor ^ 1, block))
                self.store_sets(block, on & low | off & high, off & low | on & high)
            else:
                self.store_sets(block, on & (high | -(gate_type == AND)), off & (high | -(gate_type != AND)))

    @kernel
    def decompose_top_gate(self) -> bool:
        """Choose a top gate and one of its fanins. Return whether the budget and required time still hold."""
        random, counts = self.random, self.unate_counts
        if self.has_xor and (
            self.and_cost >= INFINITE_COST or random.uniform() < _XOR_TOP_GATE_PROBABILITY * self.xor_weight
        ):
            gate_type, divisor, cost = XOR, self.choose_xor_divisor(), self.xor_cost
            if self.graph.adds_path(divisor >> 1):
                return False
        else:
            side = int(random.below(counts[ON] + counts[OFF]) >= counts[ON])
            count = self.filter_unate_divisors(side)
            if count == 0:
                side = 1 - side
                count = self.filter_unate_divisors(side)
            if count == 0:
                return False
            gate_type, divisor, cost = (
                side * INVERT_OUTPUT,
                self.candidates[random.below(count)],
                self.and_cost,
            )
        self.update_care_sets(gate_type, divisor)
        self.top_gate_types[self.top_gate_count] = gate_type
        self.top_gate_divisors[self.top_gate_count] = divisor
        self.top_gate_count += 1
        self.budget -= cost + self.mffc_costs[divisor >> 1]
        self.required_time -= 1
        return self.budget >= 0 and self.graph.levels[divisor & ~1] <= self.required_time  # type: ignore[no-any-return]

    @kernel
    def choose_xor_divisor(self) -> int:
        """Prefer the root's near transitive fanin, since few other divisors leave a simple remainder."""
        graph, node = self.graph, self.graph.get_root()
        if self.random.uniform() >= _TFI_DIVISOR_PROBABILITY:
            return 2 * graph.order[1 + self.random.below(graph.tfo_start - 1)]  # type: ignore[no-any-return]
        for _ in range(1 + self.random.below(3)):
            if node >= graph.first_gate:
                node = graph.fanins[4 * node + self.random.below(2)] >> 1
        return 2 * node

    @shared_kernel
    def build_replacement(self) -> int:
        """Create the innermost gate and the top gates above it, and return the outermost literal."""
        literal = self.best_first
        if self.best_second != NO_LITERAL:
            literal = self.build_function(self.best_type, literal, self.best_second)
        for index in range(self.top_gate_count - 1, -1, -1):
            gate_type = self.top_gate_types[index]
            literal = self.build_function(
                gate_type, self.top_gate_divisors[index], literal ^ gate_type >> 2 & 1
            )
        return literal

    @kernel
    def build_function(self, gate_type: int, first: int, second: int) -> int:
        """Create one gate, or three ANDs for an XOR where that may be cheaper."""
        operator = gate_type & XOR
        if operator and self.may_expand_xor and not (self.has_xor and self.random.below(2)):
            operator, phase = AND, self.random.below(2)
            both = self.add_gate(operator, first, second ^ phase)
            neither = self.add_gate(operator, first ^ 1, second ^ phase ^ 1)
            return self.add_gate(operator, both ^ 1, neither ^ 1) ^ phase
        return self.add_gate(operator, first, second) ^ gate_type >> 2 & 1

    @shared_kernel
    def add_gate(self, operator: int, first: int, second: int) -> int:
        """Create an AND or XOR in the polarity that is estimated to need the fewest inverters."""
        graph, best_type, best_cost = self.graph, operator, 4 * INFINITE_COST
        for gate_type in range(operator, operator + XOR * graph.inverter_delay):
            noise = self.random.below(min(self.inverter_cost, 4 * COST_SCALE) * 3 // 2)
            cost = graph.type_costs[gate_type] + noise
            for literal in (first ^ gate_type & 1, second ^ gate_type >> 1 & 1):
                cost += self.inverter_cost * (literal & (graph.fanout_counts[literal] == 0))
            if cost < best_cost and graph.type_costs[gate_type] < INFINITE_COST:
                best_type, best_cost = gate_type, cost
        node = graph.get_new_node(self.new_gate_count)
        self.new_gate_count += 1
        graph.set_gate(node, best_type, first ^ best_type & 1, second ^ best_type >> 1 & 1)
        self.simulator.simulate_node(node)
        return 2 * node + (best_type >> 2 & 1)

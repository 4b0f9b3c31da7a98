"""Bit-parallel simulation: care sets on a few patterns, and verification of a move on all rows.

References:
    Lee, Riener, Mishchenko, Brayton and De Micheli, "A Simulation-Guided Paradigm for Logic Synthesis
    and Verification", IEEE Transactions on Computer-Aided Design, 2022.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from cgpkit.circuits.networks.network import GATE_TYPE_COUNT, get_truth_table
from cgpkit.circuits.networks.table import TruthTable, get_input_columns, unpack_bits
from cgpkit.circuits.optimization.graph import LogicGraph, get_capacity
from cgpkit.jit.bits import find_lowest_bit
from cgpkit.jit.simd import SimdVector, any_lane, broadcast, load, store
from cgpkit.jit.struct import Ints, Static, Struct, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.runtime.random import Random

NARROW, WIDE = 4, 16  # the words in a block of patterns; each width compiles separately
CHUNK = 32  # the words that exhaustive simulation takes at a time
_VECTOR = 4
_MAX_PATTERN_WORDS = 256


def _compute_anf_masks() -> NDArray[np.int64]:
    """For each gate type and fanin polarity, the masks of 1, a, b and ab in its algebraic normal form."""
    masks = []
    for index in range(4 * GATE_TYPE_COUNT):
        bits = [get_truth_table(index >> 2 ^ index & 3) >> row & 1 for row in range(4)]
        masks += [bits[0], bits[0] ^ bits[1], bits[0] ^ bits[2], bits[0] ^ bits[1] ^ bits[2] ^ bits[3]]
    return -np.array(masks)


_ANF_MASKS = _compute_anf_masks()


class PackedTable:
    """A truth table in the layouts of `Simulator`.

    Args:
        min_word_count: A shorter table is repeated to this length.
        patterns_per_gate: Scales the pattern count. With fewer, most moves fail their verification.
    """

    def __init__(self, table: TruthTable, min_word_count: int = NARROW, patterns_per_gate: int = 3) -> None:
        self.block_width = NARROW if max(table.rows // 64, min_word_count) <= NARROW else WIDE
        self.word_count = max(table.rows // 64, min_word_count, self.block_width)
        self.patterns_per_gate = patterns_per_gate
        self.exact_outputs = list(range(table.outputs))
        column_sets = (get_input_columns(table.inputs), table.columns, table.cares)
        self.store_columns(
            lambda rows: [_pack_rows(columns, table.rows, rows) for columns in column_sets], 64
        )

    def store_columns(
        self, pack_rows: Callable[[NDArray[np.int64]], list[Words]], rows_per_word: int
    ) -> None:
        """`pack_rows` returns the words of the inputs, the outputs and the cares on the given rows."""
        # Patterns are shuffled rows, so that any word is an unbiased sample.
        shuffled = np.random.default_rng(0).permutation(rows_per_word * self.word_count)
        self.pattern_inputs, self.pattern_outputs, self.pattern_cares = pack_rows(
            shuffled[: rows_per_word * _MAX_PATTERN_WORDS]
        )
        # Chunks keep the table's order, in which the rows that a move changes tend to be adjacent.
        chunk_count = self.word_count // CHUNK
        self.chunk_inputs, self.chunk_outputs, self.chunk_cares = (
            words.reshape(len(words), chunk_count, CHUNK).swapaxes(0, 1).copy()
            for words in pack_rows(np.arange(rows_per_word * CHUNK * chunk_count))
        )

    def count_pattern_words(self, gate_count: int) -> int:
        word_count = 1 << (gate_count * self.patterns_per_gate // 96).bit_length()
        max_count = min(1 << self.word_count.bit_length() - 1, _MAX_PATTERN_WORDS)
        return max(self.block_width, min(word_count, max_count))

    def count_chunks(self, pattern_word_count: int) -> int:
        """Return the chunks to verify each move on: none if the patterns are exhaustive."""
        return self.word_count // CHUNK if pattern_word_count < self.word_count else 0

    def create_simulator(self, graph: LogicGraph, random: Random) -> Simulator:
        return Simulator(graph, self)

    def estimate_chain_bytes(self, gate_count: int) -> int:
        return 8 * get_capacity(gate_count) * (self.word_count + 2 * self.count_pattern_words(gate_count))


def _pack_rows(columns: Sequence[int], row_count: int, rows: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the words of each column on `rows`, which wrap around at `row_count`."""
    rows = rows % row_count
    packed = [np.packbits(unpack_bits(column, row_count)[rows]) for column in columns]
    return np.array(packed, dtype=np.uint8).reshape(len(columns), len(rows) // 8).view(np.int64)


class Simulator(Struct):
    """Every node's signature on the simulation patterns, and its values on all rows.

    A counterexample to a move replaces the oldest pattern. A `block` argument is the word offset of a
    block of `block_width` words within a signature.
    """

    block_width: Static
    graph: LogicGraph
    pattern_word_count: int
    chunk_count: int
    oldest_pattern: int
    work: int
    exact_outputs: Ints
    anf_masks: Words
    signatures: Words  # by node; then again, at the offset of a TFO mark, with the root flipped
    input_patterns: Words  # the start of `signatures`, which determines the rest
    pattern_cares: Words  # by output
    chunk_values: Words  # by chunk, then node
    chunk_outputs: Words  # by chunk, then output: the expected values
    chunk_cares: Words

    def __init__(self, graph: LogicGraph, table: PackedTable) -> None:
        self.graph, self.block_width, self.anf_masks = graph, table.block_width, _ANF_MASKS
        self.pattern_word_count = word_count = table.count_pattern_words(graph.node_count)
        self.chunk_count = table.count_chunks(word_count)
        self.exact_outputs = np.array(table.exact_outputs, dtype=np.int32)
        self.signatures = aligned_zeros(2 * graph.capacity * word_count, np.int64)
        self.signatures.reshape(-1, word_count)[1 : graph.first_gate] = table.pattern_inputs[:, :word_count]
        self.input_patterns = self.signatures[: graph.first_gate * word_count]
        self.pattern_cares = table.pattern_cares[:, :word_count].copy()
        self.chunk_values = aligned_zeros(self.chunk_count * graph.capacity * CHUNK, np.int64)
        by_node = self.chunk_values.reshape(self.chunk_count, graph.capacity, CHUNK)
        by_node[:, 1 : graph.first_gate] = table.chunk_inputs[: self.chunk_count]
        self.chunk_outputs, self.chunk_cares = table.chunk_outputs, table.chunk_cares

    @kernel
    def get_anf_offset(self, node: int) -> int:
        graph = self.graph
        index = graph.gate_types[node] << 2 | (graph.get_right(node) & 1) << 1 | graph.get_left(node) & 1
        return index << 2  # type: ignore[no-any-return]

    @kernel
    def count_words(self) -> int:
        """Return a signature's length. A narrow one is a single block, so loops over blocks compile away."""
        return NARROW if self.block_width == NARROW else self.pattern_word_count

    @kernel
    def load_node(self, node: int, block: int) -> SimdVector:
        return load(self.signatures, node * self.count_words() + block, self.block_width)

    @kernel
    def load_literal(self, literal: int, block: int) -> SimdVector:
        return self.apply_phase(self.load_node(literal >> 1, block), literal & 1)

    @kernel
    def load_prefix(self, literal: int, block: int) -> SimdVector:
        """Load a block's first vector, which is enough to reject most divisors."""
        value = load(self.signatures, (literal >> 1) * self.count_words() + block, NARROW)
        return self.apply_phase(value, literal & 1)

    @kernel
    def simulate_block(self, node: int, block: int) -> None:
        """Compute one block of a node's signature: the flipped one if the node has a TFO mark."""
        graph, masks, anf = self.graph, self.anf_masks, self.get_anf_offset(node)
        left, right = graph.get_left(node) >> 1, graph.get_right(node) >> 1
        first = self.load_node(left + graph.tfo_marks[left], block)
        second = self.load_node(right + graph.tfo_marks[right], block)
        value = masks[anf] ^ first & (masks[anf + 1] ^ second & masks[anf + 3]) ^ second & masks[anf + 2]
        store(self.signatures, (node + graph.tfo_marks[node]) * self.count_words() + block, value)

    @shared_kernel
    def simulate_node(self, node: int) -> None:
        for block in range(0, self.count_words(), self.block_width):
            self.simulate_block(node, block)

    @kernel
    def compute_care_set(self, block: int) -> SimdVector:
        """Return the patterns on which flipping the root is observable. The rest are its don't-cares."""
        graph, root = self.graph, self.graph.get_root()
        flipped_start = (root + graph.capacity) * self.count_words()
        store(self.signatures, flipped_start + block, self.perturb_value(self.load_node(root, block)))
        for index in range(graph.tfo_start + 1, graph.node_count):
            self.simulate_block(graph.order[index], block)
        care = self.compute_approximate_cares(block)
        for index in range(len(self.exact_outputs)):
            output = self.exact_outputs[index]
            node = graph.outputs[output] >> 1
            changed = self.load_node(node, block) ^ self.load_node(node + graph.tfo_marks[node], block)
            care |= changed & load(self.pattern_cares, output * self.count_words() + block, self.block_width)
        visit_count = graph.node_count - graph.tfo_start + len(graph.outputs) // 2
        self.work += visit_count * (self.block_width + 8) // 8
        return self.merge_rails(care)

    @kernel
    def update_tfo(self, literal: int) -> None:
        """Update the TFO's signatures for `literal` as the root, from the flipped signatures."""
        graph = self.graph
        for block in range(0, self.count_words(), self.block_width):
            flipped = self.load_literal(literal, block) ^ self.load_node(graph.get_root(), block)
            if any_lane(flipped):
                for index in range(graph.tfo_start + 1, graph.node_count):
                    node = graph.order[index]
                    old = self.load_node(node, block)
                    new = old ^ (old ^ self.load_node(node + graph.capacity, block)) & flipped
                    store(self.signatures, node * self.count_words() + block, new)

    @kernel
    def get_chunk(self, chunk: int) -> Words:
        return self.chunk_values[chunk * self.graph.capacity * CHUNK :]

    @kernel
    def resimulate_node(self, values: Words, node: int) -> bool:
        """Compute `node` on the chunk `values`, and return whether it changed."""
        anf = self.get_anf_offset(node)
        left, right = (self.graph.get_left(node) >> 1) * CHUNK, (self.graph.get_right(node) >> 1) * CHUNK
        masks = self.anf_masks
        constant, of_left, of_right, of_both = masks[anf], masks[anf + 1], masks[anf + 2], masks[anf + 3]
        changes = broadcast(0, _VECTOR)
        for word in range(0, CHUNK, _VECTOR):
            second = load(values, right + word, _VECTOR)
            first = load(values, left + word, _VECTOR)
            value = constant ^ first & (of_left ^ second & of_both) ^ second & of_right
            changes |= value ^ load(values, node * CHUNK + word, _VECTOR)
            store(values, node * CHUNK + word, value)
        return any_lane(changes)  # type: ignore[no-any-return]

    @shared_kernel
    def simulate_chunk(self, chunk: int, node: int) -> None:
        self.resimulate_node(self.get_chunk(chunk), node)

    @shared_kernel
    def propagate_change(self, chunk: int) -> None:
        """Propagate a change of the root through one chunk, and mark the nodes that it changes."""
        graph, values, simulated_count = self.graph, self.get_chunk(chunk), 0
        marks = graph.tfo_marks
        for index in range(graph.tfo_start + 1, graph.node_count):
            node = graph.order[index]
            mark = graph.get_fanin_marks(node)
            if mark:
                mark &= -self.resimulate_node(values, node)
                simulated_count += 1
            marks[node] = mark
        self.work += graph.node_count - graph.tfo_start + 6 * simulated_count

    @kernel
    def force_root(self, chunk: int, literal: int) -> bool:
        """Give the root the value of `literal` on one chunk, and return whether it changed."""
        values, start = self.get_chunk(chunk), self.graph.get_root() * CHUNK
        value = self.apply_phase(load(values, (literal >> 1) * CHUNK, CHUNK), literal & 1)
        changed = any_lane(value ^ load(values, start, CHUNK))
        store(values, start, value)
        return changed  # type: ignore[no-any-return]

    @kernel
    def find_counterexample(self, chunk: int) -> int:
        """Return a row of `chunk` on which an output is wrong, or -1."""
        graph, values = self.graph, self.get_chunk(chunk)
        for index in range(len(self.exact_outputs)):
            output = self.exact_outputs[index]
            literal, start = graph.outputs[output], (chunk * len(graph.outputs) + output) * CHUNK
            if graph.tfo_marks[literal >> 1]:
                for word in range(0, CHUNK, _VECTOR):
                    actual = self.apply_phase(
                        load(values, (literal >> 1) * CHUNK + word, _VECTOR), literal & 1
                    )
                    expected = load(self.chunk_outputs, start + word, _VECTOR)
                    wrong = (actual ^ expected) & load(self.chunk_cares, start + word, _VECTOR)
                    if any_lane(wrong):
                        for lane in range(_VECTOR):
                            if wrong[lane]:
                                return 64 * (word + lane) + find_lowest_bit(wrong[lane])
        return self.find_bound_violation(chunk)

    @shared_kernel
    def verify_move(self, literal: int, new_gate_count: int, slack: int) -> bool:
        """Simulate `literal` as the root on all rows. On a counterexample, undo that and add the pattern.

        `slack` is the cost that the move has left under the acceptance threshold, to spend on error.
        """
        for chunk in range(self.chunk_count):
            for index in range(new_gate_count):
                self.simulate_chunk(chunk, self.graph.get_new_node(index))
            self.work += 8 + 8 * new_gate_count
            row = -1
            if self.force_root(chunk, literal):
                self.propagate_change(chunk)
                row = self.find_counterexample(chunk)
            if row >= 0 or self.exceeds_error_budget(slack, chunk == self.chunk_count - 1):
                for changed_chunk in range(chunk + 1):
                    self.simulate_chunk(changed_chunk, self.graph.get_root())
                    self.propagate_change(changed_chunk)
                if row >= 0:
                    self.add_pattern(chunk, row)
                self.finish_move(False)
                return False
        self.finish_move(True)
        return True

    @kernel
    def add_pattern(self, chunk: int, row: int) -> None:
        graph, pattern, values = self.graph, self.oldest_pattern, self.get_chunk(chunk)
        self.oldest_pattern = (pattern + 1) & (64 * self.count_words() - 1)
        for index in range(graph.node_count):
            node = graph.order[index]
            copy_bit(
                values, 64 * CHUNK * node + row, self.signatures, 64 * self.count_words() * node + pattern
            )
        for output in range(len(graph.outputs)):
            source = 64 * CHUNK * (chunk * len(graph.outputs) + output) + row
            copy_bit(self.chunk_cares, source, self.pattern_cares, 64 * self.count_words() * output + pattern)
        self.copy_exact_digits(chunk, row, pattern)
        self.work += graph.node_count

    # Hooks for three-valued logic, which `TernarySimulator` overrides.

    @kernel
    def apply_phase(self, value: SimdVector, phase: int) -> SimdVector:
        """Return `value`, complemented if `phase` is 1."""
        return value ^ -phase

    @kernel
    def compute_xor(self, first: SimdVector, second: SimdVector) -> SimdVector:
        return first ^ second

    @kernel
    def merge_rails(self, value: SimdVector) -> SimdVector:
        """Return a mask of the patterns on which `value` may be 1."""
        return value

    @kernel
    def select_rail(self, bit: int, literal: int) -> int:
        """Return the bit of its node's word that tells whether `literal` is 0 on the pattern `bit`."""
        return bit

    @kernel
    def perturb_value(self, value: SimdVector) -> SimdVector:
        """Return the value that shows where a root of `value` is observable."""
        return ~value

    # Hooks for approximate outputs, which `ApproximateSimulator` overrides.

    @kernel
    def compute_approximate_cares(self, block: int) -> SimdVector:
        """Return the patterns on which the approximate outputs do not tolerate flipping the root."""
        return broadcast(0, self.block_width)

    @kernel
    def find_bound_violation(self, chunk: int) -> int:
        """Return a row of `chunk` that exceeds the worst-case bound, or -1. Also total the chunk's errors."""
        return -1

    @kernel
    def exceeds_error_budget(self, slack: int, is_last_chunk: bool) -> bool:
        """Return whether the move adds too much to the error totals."""
        return False

    @kernel
    def finish_move(self, is_accepted: bool) -> None:
        """Commit or roll back the move's error totals."""

    @kernel
    def copy_exact_digits(self, chunk: int, row: int, pattern: int) -> None:
        """Store the exact values of the approximate outputs for a new pattern."""


@kernel
def copy_bit(source: Words, source_bit: int, target: Words, target_bit: int) -> None:
    differs = (
        source[source_bit >> 6] >> (source_bit & 63) ^ target[target_bit >> 6] >> (target_bit & 63)
    ) & 1
    target[target_bit >> 6] ^= differs << (target_bit & 63)

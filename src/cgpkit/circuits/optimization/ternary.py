"""Three-valued simulation, for moves that must not make a known output unknown (X).

A word holds 32 patterns in two rails: its low half says that the signal must be 1, and its high half
that it may be 1. AND is then bitwise, and NOT inverts the word and swaps its halves. So a divisor that
is X on a pattern counts as both 0 and 1 there, and resubstitution needs no other change.

Simulation is monotone: making an input known never makes an output unknown. A circuit therefore masks
every X that the original masks if it does so on the original's ternary primes, which are the patterns on
which an output is known, but would not be with one more unknown input. They cover all binary rows too.

References:
    Bryant, "Boolean Analysis of MOS Circuits", IEEE Transactions on Computer-Aided Design, 1987.
"""

import numpy as np
from numpy.typing import NDArray

from cgpkit.circuits.networks.network import XOR, Network
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.simulation import CHUNK, NARROW, WIDE, PackedTable, Simulator
from cgpkit.jit.simd import SimdVector, any_lane, broadcast, load, store
from cgpkit.jit.struct import Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

MAX_TERNARY_INPUTS = 12  # all 3**n patterns are enumerated to find the primes
MAX_TERNARY_GATES = 3000  # each gate stores two bits for each prime
RAIL = 32  # the patterns in a word, and the offset of its second rail
UNKNOWN_WORD = -1 << RAIL

type _Bits = NDArray[np.uint8]

_add_pattern = Simulator.add_pattern


@kernel
def apply_ternary_phase(value: SimdVector, phase: int) -> SimdVector:
    """Return `value`, complemented if `phase` is 1."""
    shift = RAIL * phase
    return (value << shift | value >> shift) ^ -phase


@kernel
def find_known(value: SimdVector) -> SimdVector:
    """Return, on both rails, the patterns on which `value` is 0 or 1."""
    return value ^ apply_ternary_phase(value, 1)


@kernel
def compute_ternary_xor(first: SimdVector, second: SimdVector) -> SimdVector:
    return first & apply_ternary_phase(second, 1) | apply_ternary_phase(first, 1) & second


@kernel
def compute_ternary_gate(gate_type: int, first: SimdVector, second: SimdVector) -> SimdVector:
    """The fanin literals' phases must be folded into `gate_type`."""
    first, second = apply_ternary_phase(first, gate_type & 1), apply_ternary_phase(second, gate_type >> 1 & 1)
    value = compute_ternary_xor(first, second) if gate_type & XOR else first & second
    return apply_ternary_phase(value, gate_type >> 2 & 1)


class TernarySimulator(Simulator):
    """Its care sets are the patterns on which a required output is lost if the root becomes X."""

    @kernel
    def apply_phase(self, value: SimdVector, phase: int) -> SimdVector:
        return apply_ternary_phase(value, phase)

    @kernel
    def compute_xor(self, first: SimdVector, second: SimdVector) -> SimdVector:
        return compute_ternary_xor(first, second)

    @kernel
    def merge_rails(self, value: SimdVector) -> SimdVector:
        return value | value << RAIL | value >> RAIL

    @kernel
    def select_rail(self, bit: int, literal: int) -> int:
        return bit & RAIL - 1 | RAIL * (~literal & 1)

    @kernel
    def perturb_value(self, value: SimdVector) -> SimdVector:
        return broadcast(UNKNOWN_WORD, self.block_width)

    @kernel
    def get_folded_type(self, node: int) -> int:
        graph = self.graph
        return graph.gate_types[node] ^ graph.get_left(node) & 1 ^ (graph.get_right(node) & 1) << 1  # type: ignore[no-any-return]

    @kernel
    def simulate_block(self, node: int, block: int) -> None:
        graph = self.graph
        left, right = graph.get_left(node) >> 1, graph.get_right(node) >> 1
        first = self.load_node(left + graph.tfo_marks[left], block)
        second = self.load_node(right + graph.tfo_marks[right], block)
        value = compute_ternary_gate(self.get_folded_type(node), first, second)
        store(self.signatures, (node + graph.tfo_marks[node]) * self.count_words() + block, value)

    @kernel
    def update_tfo(self, literal: int) -> None:
        """The replacement may be known where the root was not, so the TFO is simulated again."""
        graph, root = self.graph, self.graph.get_root()
        for block in range(0, self.count_words(), self.block_width):
            value = self.load_literal(literal, block)
            if any_lane(value ^ self.load_node(root, block)):
                store(self.signatures, (root + graph.capacity) * self.count_words() + block, value)
                for index in range(graph.tfo_start + 1, graph.node_count):
                    node = graph.order[index]
                    self.simulate_block(node, block)
                    value = self.load_node(node + graph.capacity, block)
                    store(self.signatures, node * self.count_words() + block, value)
                self.work += (graph.node_count - graph.tfo_start) * (self.block_width + 8) // 8

    @kernel
    def resimulate_node(self, values: Words, node: int) -> bool:
        left, right = (self.graph.get_left(node) >> 1) * CHUNK, (self.graph.get_right(node) >> 1) * CHUNK
        gate_type, changes = self.get_folded_type(node), broadcast(0, WIDE)
        for word in range(0, CHUNK, WIDE):
            first, second = load(values, left + word, WIDE), load(values, right + word, WIDE)
            value = compute_ternary_gate(gate_type, first, second)
            changes |= value ^ load(values, node * CHUNK + word, WIDE)
            store(values, node * CHUNK + word, value)
        return any_lane(changes)  # type: ignore[no-any-return]

    @shared_kernel
    def add_pattern(self, chunk: int, row: int) -> None:
        pattern = self.oldest_pattern
        for rail in range(0, 2 * RAIL, RAIL):
            self.oldest_pattern = pattern | rail
            _add_pattern(self, chunk, row & ~RAIL | rail)
        self.oldest_pattern &= ~RAIL


class TernaryTable(PackedTable):
    """The ternary primes of a network, in the layouts of `TernarySimulator`.

    Args:
        dont_cares: An output is required only where this network's is known to be 0.
    """

    def __init__(
        self, network: Network, dont_cares: Network | None = None, patterns_per_gate: int = 6
    ) -> None:
        self.patterns_per_gate, self.exact_outputs = patterns_per_gate, list(range(len(network.outputs)))
        digits = np.indices((3,) * network.input_count, np.uint8).reshape(-1, 3**network.input_count)
        digits = digits[:, _find_primes(network, dont_cares, digits)]
        prime_count = digits.shape[1]
        ones, required = (
            np.unpackbits(bits, axis=1, count=prime_count) for bits in _simulate(network, dont_cares, digits)
        )
        word_count = -(-prime_count // RAIL)
        self.block_width = NARROW if word_count <= NARROW else WIDE
        multiple = self.block_width if word_count <= WIDE else CHUNK
        self.word_count = -(-word_count // multiple) * multiple
        rails = [(digits == 1, digits != 0), (ones, ones), (required, required)]

        def pack_rails(rows: NDArray[np.int64]) -> list[Words]:
            groups = (rows % prime_count).reshape(-1, RAIL)
            return [
                np.packbits(np.stack([rail[:, groups] for rail in pair], axis=2), axis=3)
                .reshape(len(pair[0]), 8 * len(groups))
                .copy()
                .view(np.int64)
                for pair in rails
            ]

        self.store_columns(pack_rails, RAIL)

    def create_simulator(self, graph: LogicGraph, random: Random) -> Simulator:
        return TernarySimulator(graph, self)


def _simulate(network: Network, dont_cares: Network | None, digits: _Bits) -> tuple[_Bits, _Bits]:
    """Return, by output, the packed patterns on which it is 1, and those on which it must be known.

    `digits` has each input's value on each pattern, where 2 is X.
    """

    def simulate_outputs(network: Network) -> _Bits:
        rails = np.zeros((2 * (1 + len(digits) + len(network.gates)), -(-digits.shape[1] // 8)), np.uint8)
        rails[1] = 255  # by literal: where it is known to be 1
        for phase in range(2):
            rails[2 + phase : 2 + 2 * len(digits) : 2] = np.packbits(digits == 1 - phase, axis=1)
        for node, (gate_type, left, right) in enumerate(network.gates, 1 + len(digits)):
            a, b, output = left ^ gate_type & 1, right ^ gate_type >> 1 & 1, 2 * node + (gate_type >> 2 & 1)
            if gate_type & XOR:
                rails[output] = rails[a] & rails[b ^ 1] | rails[a ^ 1] & rails[b]
                rails[output ^ 1] = rails[a] & rails[b] | rails[a ^ 1] & rails[b ^ 1]
            else:
                rails[output], rails[output ^ 1] = rails[a] & rails[b], rails[a ^ 1] | rails[b ^ 1]
        return np.take(rails, np.array(network.outputs, np.intp) ^ np.arange(2)[:, None], axis=0)

    ones, zeros = simulate_outputs(network)
    return ones, (ones | zeros) & (simulate_outputs(dont_cares)[1] if dont_cares else 255)


def _find_primes(network: Network, dont_cares: Network | None, digits: _Bits) -> NDArray[np.bool_]:
    """Return whether each of all patterns is a prime of some output. The all-X pattern always counts."""
    batches = np.split(digits, 3 ** max(len(digits) - 10, 0), axis=1)
    required = np.hstack(
        [
            np.unpackbits(_simulate(network, dont_cares, batch)[1], axis=1, count=batch.shape[1])
            for batch in batches
        ]
    )
    by_pattern = np.packbits(required, axis=0)  # eight outputs in a byte
    is_prime = by_pattern.copy()
    for index in range(len(digits)):
        shape = (-1, 3, 3**index)
        is_prime.reshape(shape)[:, :2] &= ~by_pattern.reshape(shape)[:, 2:]
    return np.append(is_prime.any(axis=0)[:-1], True)

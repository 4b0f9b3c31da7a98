"""Windows in three-valued logic: a dual-rail SAT encoding, and the simulator that uses it.

A move is checked against the window's original gates, and not against its current ones. Otherwise each
move that happened to mask another X would bind all later moves.
"""

import numpy as np

from cgpkit.circuits.networks.network import XOR
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.simulation import WIDE
from cgpkit.circuits.optimization.ternary import RAIL, TernarySimulator, compute_ternary_gate, find_known
from cgpkit.circuits.optimization.windowing.context import FREE, draw_biased_word
from cgpkit.circuits.optimization.windowing.simulation import WindowSimulator
from cgpkit.circuits.optimization.windowing.solver import FALSE, CnfEncoding
from cgpkit.jit.simd import SimdVector, any_lane, load, store
from cgpkit.jit.struct import Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

_UNKNOWN_SIGNAL = 4  # the rails of the constant X
_LOW_RAIL = (1 << RAIL) - 1
_MAX_UNKNOWN_BIAS = 5  # an initial pattern has from 1/2 to 1/2**5 of its free nodes unknown
_PATTERNS_PER_COUNTEREXAMPLE = 4  # the first two keep the model's unknowns
_simulate_binary_leaves = WindowSimulator.simulate_leaves


class DualRailEncoding(CnfEncoding):
    """A signal is two adjacent variables: "it is 1" at its literal, and "it is 0" at `literal ^ 2`."""

    variables_per_node = 2

    @shared_kernel
    def start_query(self) -> None:
        solver = self.solver
        solver.clear()
        solver.add_unit(solver.add_variable())
        for _ in range(2):
            solver.add_unit(solver.add_variable() ^ 1)

    @shared_kernel
    def add_signal(self) -> int:
        """Decisions make both rails false, so a counterexample has many unknowns and refutes many moves."""
        solver = self.solver
        one, zero = solver.add_variable(), solver.add_variable()
        solver.phases[one >> 1] = solver.phases[zero >> 1] = 1
        solver.add_clause(one ^ 1, zero ^ 1, zero ^ 1)
        return one

    @kernel
    def apply_phase(self, signal: int, phase: int) -> int:
        return signal ^ 2 * phase

    @kernel
    def perturb_signal(self, signal: int) -> int:
        return _UNKNOWN_SIGNAL

    @kernel
    def is_in_core(self, signal: int) -> int:
        return self.solver.in_core[signal >> 1] | self.solver.in_core[signal >> 1 ^ 1]  # type: ignore[no-any-return]

    @shared_kernel
    def require_change(self, unless: int, old: int, new: int) -> None:
        self.solver.add_clause(unless, old, old ^ 2)
        for rail in range(0, 4, 2):
            self.solver.add_clause(unless, old ^ rail ^ 1, new ^ rail ^ 1)

    @shared_kernel
    def add_gate(self, output: int, gate_type: int, left: int, right: int) -> None:
        solver = self.solver
        output, left, right = output ^ gate_type >> 1 & 2, left ^ 2 * (gate_type & 1), right ^ gate_type & 2
        if gate_type & XOR:
            for rail in range(0, 4, 2):
                result, other = output ^ rail, right ^ rail
                solver.add_clause(result, left ^ 1, other ^ 3)
                solver.add_clause(result, left ^ 3, other ^ 1)
                solver.add_clause(result ^ 1, left, left ^ 2)
                solver.add_clause(result ^ 1, other, other ^ 2)
                solver.add_clause(result ^ 1, left, other)
                solver.add_clause(result ^ 1, left ^ 2, other ^ 2)
        else:
            solver.add_gate(output, 0, left, right)
            solver.add_gate(output ^ 3, 0, left ^ 3, right ^ 3)


class TernaryWindowSimulator(WindowSimulator, TernarySimulator):
    """The context's binary patterns, in their low halves, with some of the free nodes made unknown."""

    unknown_patterns: Words  # as `WindowContext.free_patterns`: where the node is X

    encoding_class = DualRailEncoding

    def __init__(self, graph: LogicGraph, random: Random) -> None:
        super().__init__(graph, random)
        self.unknown_patterns = np.zeros_like(self.context.free_patterns)

    @kernel
    def can_enumerate_rows(self) -> bool:
        return False

    @kernel
    def prepare_free_node(self, offset: int, word: int) -> None:
        bias = 2 * (word % _MAX_UNKNOWN_BIAS)
        self.unknown_patterns[offset] = draw_biased_word(self.random, bias)

    @shared_kernel
    def simulate_leaves(self, word: int, patterns: int, flip_count: int) -> None:
        context = self.context
        if flip_count:
            _simulate_binary_leaves(self, word, patterns, flip_count)
        values = context.values
        for node in range(1, context.node_count + context.original_count):
            if context.get_type(node) == FREE:
                value = context.free_patterns[node * WIDE + word]
                unknown = self.unknown_patterns[node * WIDE + word]
                values[node] = value & ~unknown & _LOW_RAIL | ((value | unknown) & _LOW_RAIL) << RAIL
            else:
                store(values, node, self.compute_context_gate(node))
        for leaf in range(1, self.graph.first_gate):
            self.signatures[leaf * WIDE + word] = values[context.leaf_indices[leaf]]
        for output in range(context.output_count):
            known = find_known(load(values, context.original_outputs[output], 1))
            store(self.pattern_cares, output * WIDE + word, known)
        self.work += 2 * (context.node_count + context.original_count)

    @kernel
    def compute_context_gate(self, node: int) -> SimdVector:
        context = self.context
        left, right = context.get_fanin(node, 0), context.get_fanin(node, 1)
        first, second = load(context.values, left >> 1, 1), load(context.values, right >> 1, 1)
        return compute_ternary_gate(context.get_type(node) ^ left & 1 ^ (right & 1) << 1, first, second)

    @kernel
    def changes_root(self, literal: int) -> bool:
        value = self.load_node(self.graph.get_root(), 0)
        return any_lane((self.load_literal(literal, 0) ^ value) & find_known(value))  # type: ignore[no-any-return]

    @shared_kernel
    def encode_observability(self, output: int, previous: int) -> int:
        """An output matters only where the original window's is known."""
        if not self.graph.tfo_marks[self.graph.outputs[output] >> 1]:
            return FALSE
        original = self.encode_context(2 * self.context.original_outputs[output])
        is_observed = self.encoding.add_signal()
        for literal in (is_observed ^ 1, original, original ^ 2, previous):
            self.solver.push_literal(literal)
        self.solver.end_clause()
        return is_observed

    @kernel
    def get_slot_patterns(self, index: int) -> int:
        return (1 << _PATTERNS_PER_COUNTEREXAMPLE) - 1 << index * _PATTERNS_PER_COUNTEREXAMPLE

    @kernel
    def copy_model_value(self, signal: int, offset: int, patterns: int) -> None:
        is_one, is_zero = self.solver.values[signal] > 0, self.solver.values[signal ^ 2] > 0
        self.unknown_patterns[offset] &= ~patterns
        if is_one or is_zero:
            free_patterns = self.context.free_patterns
            free_patterns[offset] ^= (free_patterns[offset] ^ -int(is_one)) & patterns
        else:
            self.unknown_patterns[offset] |= patterns & patterns >> 2

"""Simulating a window in its context, and verifying moves by SAT where simulation is not exhaustive.

References:
    Larrabee, "Test Pattern Generation Using Boolean Satisfiability", IEEE Transactions on Computer-Aided
    Design, 1992.
"""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.simulation import CHUNK, WIDE, PackedTable, Simulator
from cgpkit.circuits.optimization.windowing.context import FREE, WindowContext, draw_biased_word
from cgpkit.circuits.optimization.windowing.solver import FALSE, SAT, TRUE, UNSAT, CnfEncoding, SatSolver
from cgpkit.jit.bits import clear_lowest_bit
from cgpkit.jit.simd import any_lane
from cgpkit.jit.struct import Ints, Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

MAX_SIMULATED_LEAVES = 13  # the chunks are exhaustive up to here
_MAX_PATTERN_LEAVES = 10  # the patterns are exhaustive up to here

_MAX_CONFLICTS = 100
_PIN_BITS = 3
_NEAR_NODES, _ALL_NODES = 16, 2**30  # the nodes that the first and the second query encode
_INITIAL_FLIPS = 3  # leaves flipped in each initial pattern
_PATTERNS_PER_COUNTEREXAMPLE = 8  # all but one have a leaf flipped
_verify_by_simulation = Simulator.verify_move


class WindowSimulator(Simulator):
    """A simulator whose specification is the window's original function."""

    solver: SatSolver
    random: Random
    context: WindowContext
    needs_solver: bool
    encoding: CnfEncoding  # of the nodes, then of their flipped copies, then of the context
    exhaustive_patterns: Words  # by leaf
    chunk_inputs: Words  # by chunk, then leaf
    active_literals: Ints  # by node: the solver's literal for "the flip propagates through it", or 0
    first_fanout_pin: Ints  # by node: the head of a linked list of its fanout pins in the TFO, or 0
    next_fanout_pin: Ints
    observabilities: Ints  # by node: the solver's literal for "it is an output that matters"
    fanin_signals: Ints
    encoded_row: Ints

    encoding_class = CnfEncoding
    context_class: ClassVar[Callable[[], WindowContext]] = WindowContext

    def __init__(self, graph: LogicGraph, random: Random) -> None:
        self.exhaustive_patterns = PackedTable(TruthTable(_MAX_PATTERN_LEAVES, [])).pattern_inputs
        table = PackedTable(TruthTable(MAX_SIMULATED_LEAVES, []))
        super().__init__(graph, table)
        self.context, self.random = type(self).context_class(), random
        self.fanin_signals, self.encoded_row = np.zeros((2, self.context.row_length), np.int32)
        encoded_count = 2 * graph.capacity + self.context.capacity
        self.encoding = self.encoding_class(encoded_count, encoded_count, encoded_count + 3 * graph.capacity)
        self.solver = self.encoding.solver
        self.pattern_word_count, self.chunk_inputs = WIDE, table.chunk_inputs
        self.chunk_outputs = np.zeros_like(self.chunk_values)
        self.chunk_cares = np.full_like(self.chunk_values, -1)
        self.pattern_cares = np.full(2 * graph.capacity * WIDE, -1)
        self.next_fanout_pin = np.zeros(graph.capacity << _PIN_BITS, dtype=np.int32)
        self.active_literals, self.first_fanout_pin, self.observabilities = np.zeros(
            (3, graph.capacity), np.int32
        )

    @kernel
    def count_words(self) -> int:
        return WIDE

    @shared_kernel
    def initialize_window(self, outputs: Ints) -> None:
        """Generate the leaves' patterns, and record the graph's function as the specification."""
        graph, leaf_count = self.graph, self.graph.first_gate - 1
        self.work = self.oldest_pattern = 0
        self.needs_solver = not self.can_enumerate_rows()
        self.chunk_count = 0 if self.needs_solver else (1 << leaf_count) // (64 * CHUNK)
        for word in range(WIDE):
            self.signatures[word] = 0
            if leaf_count <= _MAX_PATTERN_LEAVES and not self.needs_solver:
                for leaf in range(leaf_count):
                    self.signatures[(leaf + 1) * WIDE + word] = self.exhaustive_patterns[leaf * WIDE + word]
            else:
                self.draw_patterns(word)
        for chunk in range(self.chunk_count):
            values = self.get_chunk(chunk)
            for word in range(CHUNK):
                values[word] = 0
            for word in range(leaf_count * CHUNK):
                values[CHUNK + word] = self.chunk_inputs[chunk * MAX_SIMULATED_LEAVES * CHUNK + word]
            for node in range(graph.first_gate, graph.node_count):
                self.simulate_chunk(chunk, node)
            for index in range(len(outputs)):
                literal, start = outputs[index], (chunk * len(outputs) + index) * CHUNK
                for word in range(CHUNK):
                    self.chunk_outputs[start + word] = values[(literal >> 1) * CHUNK + word] ^ -(literal & 1)

    @kernel
    def draw_patterns(self, word: int) -> None:
        context, bias = self.context, self.random.below(8) * (word & 1)
        for node in range(1, context.node_count):
            if context.get_type(node) == FREE:
                context.free_patterns[node * WIDE + word] = draw_biased_word(self.random, bias)
                self.prepare_free_node(node * WIDE + word, word)
        self.simulate_leaves(word, -1, _INITIAL_FLIPS if context.gate_count else 0)

    @shared_kernel
    def simulate_leaves(self, word: int, patterns: int, flip_count: int) -> None:
        """Compute one word of the leaves from the context, with `flip_count` flips in each of `patterns`."""
        context = self.context
        context.simulate_word(word)
        for _ in range(flip_count):
            context.flip_leaves(word, patterns, self.random)
        for leaf in range(1, self.graph.first_gate):
            self.signatures[leaf * WIDE + word] = context.values[context.leaf_indices[leaf]]
        self.work += context.node_count * (1 + flip_count)

    @shared_kernel
    def verify_move(self, literal: int, new_gate_count: int, slack: int) -> bool:
        if not self.needs_solver:
            return _verify_by_simulation(self, literal, new_gate_count, slack)
        # With equal signatures the move probably needs no observability don't-cares: a smaller query.
        is_exact = not self.changes_root(literal)
        if is_exact and self.prove_move(literal, is_exact, _NEAR_NODES):
            return True
        return self.prove_move(literal, is_exact, _ALL_NODES)

    @shared_kernel
    def prove_move(self, literal: int, is_exact: bool, max_nodes: int) -> bool:
        """Return whether the nearest `max_nodes` nodes prove that the move changes no output."""
        solver = self.solver
        self.encoding.start_query()
        self.encoding.require_change(
            FALSE, self.encode_literal(2 * self.graph.get_root()), self.encode_literal(literal)
        )
        if not is_exact:
            self.require_sensitized_path()
        self.encode_queued_gates(max_nodes)
        answer = solver.solve(_MAX_CONFLICTS)
        if answer == SAT and max_nodes == _ALL_NODES:
            self.add_counterexample()
        elif answer == UNSAT and self.context.gate_count:
            self.mark_needed_context()
        self.work += solver.work + 4 * self.encoding.queue_size
        solver.work = 0
        self.encoding.clear()
        return answer == UNSAT

    @shared_kernel
    def encode_flipped(self, literal: int) -> int:
        """Return the solver's literal for the value of `literal` when the root is flipped."""
        if literal >> 1 == self.graph.get_root():
            return self.encoding.perturb_signal(self.encoding.map_literal(literal))
        return self.encode_literal(literal + 2 * self.graph.tfo_marks[literal >> 1])

    @kernel
    def encode_context(self, literal: int) -> int:
        return self.encoding.map_literal(literal + 4 * self.graph.capacity * (literal > 1))

    @shared_kernel
    def encode_literal(self, literal: int) -> int:
        """A leaf shares the variable of its node in the context."""
        if literal >> 1 < self.graph.first_gate:
            return self.encode_context(2 * self.context.leaf_indices[literal >> 1] + (literal & 1))
        return self.encoding.map_literal(literal)

    @kernel
    def encode_queued_gates(self, max_nodes: int) -> None:
        graph, context, signals, index = self.graph, self.context, self.fanin_signals, 0
        while index < min(self.encoding.queue_size, max_nodes):
            node = self.encoding.queue[index]
            index += 1
            output = self.encoding.literals[node]
            if node >= 2 * graph.capacity:
                node -= 2 * graph.capacity
                if context.get_type(node) != FREE:
                    for pin in range(context.get_arity(node)):
                        signals[pin] = self.encode_context(context.get_fanin(node, pin))
                    self.encode_gate(output, context.get_row(node))
            else:
                is_flipped = node >= graph.capacity
                node -= is_flipped * graph.capacity
                for pin in range(graph.get_arity(node)):
                    fanin = graph.get_fanin(node, pin)
                    signals[pin] = self.encode_flipped(fanin) if is_flipped else self.encode_literal(fanin)
                graph.copy_function(node, self.encoded_row)
                self.encode_gate(output, self.encoded_row)

    @kernel
    def encode_gate(self, output: int, row: Ints) -> None:
        """Add the clauses of the function in `row`, on `fanin_signals`."""
        self.encoding.add_gate(output, row[0], self.fanin_signals[0], self.fanin_signals[1])

    @shared_kernel
    def require_sensitized_path(self) -> None:
        """Require that the flip changes every gate on some path to an output, as in test generation."""
        graph, solver, active = self.graph, self.solver, self.active_literals
        observabilities = self.observabilities
        for index in range(len(graph.outputs)):
            node = graph.outputs[index] >> 1
            observabilities[node] = self.encode_observability(index, observabilities[node])
        active[graph.get_root()] = TRUE
        for index in range(graph.tfo_start + 1, graph.node_count):
            node = graph.order[index]
            for pin in range(graph.get_arity(node)):
                fanin = graph.get_fanin(node, pin) >> 1
                if active[fanin] and observabilities[fanin] != TRUE:
                    self.next_fanout_pin[node << _PIN_BITS | pin] = self.first_fanout_pin[fanin]
                    self.first_fanout_pin[fanin] = node << _PIN_BITS | pin
                    if not active[node]:
                        active[node] = self.encoding.add_signal()
                        flipped = self.encode_flipped(2 * node)
                        self.encoding.require_change(
                            active[node] ^ 1, self.encoding.map_literal(2 * node), flipped
                        )
        for index in range(graph.tfo_start, graph.node_count):
            node = graph.order[index]
            if active[node] and observabilities[node] != TRUE:
                solver.push_literal(active[node] ^ 1)
                if observabilities[node] != FALSE:
                    solver.push_literal(observabilities[node])
                pin = self.first_fanout_pin[node]
                while pin:
                    solver.push_literal(active[pin >> _PIN_BITS])
                    pin = self.next_fanout_pin[pin]
                solver.end_clause()
            active[node] = self.first_fanout_pin[node] = 0
        for index in range(len(graph.outputs)):
            observabilities[graph.outputs[index] >> 1] = FALSE

    @kernel
    def mark_needed_context(self) -> None:
        """Record the UNSAT core, so that the window's proof can omit the rest of the context."""
        self.solver.extract_core()
        for index in range(self.encoding.queue_size):
            node = self.encoding.queue[index]
            if node >= 2 * self.graph.capacity:
                in_core = self.encoding.is_in_core(self.encoding.literals[node])
                self.context.is_needed[node - 2 * self.graph.capacity] |= in_core

    @shared_kernel
    def add_counterexample(self) -> None:
        """Replace the oldest patterns by the solver's model and its distance-1 neighbors."""
        graph, context, slot = self.graph, self.context, self.oldest_pattern
        self.oldest_pattern = (slot + 1) % (64 // _PATTERNS_PER_COUNTEREXAMPLE * WIDE)
        # Slots rotate through the words, so that the first vector soon holds counterexamples.
        word, patterns = slot % WIDE, self.get_slot_patterns(slot // WIDE)
        for node in range(1, context.node_count):
            literal = self.encoding.literals[2 * graph.capacity + node]
            if literal:
                self.copy_model_value(literal, node * WIDE + word, patterns)
        self.simulate_leaves(word, clear_lowest_bit(patterns), 1)
        graph.clear_tfo_marks()
        for index in range(graph.first_gate, graph.node_count):
            self.simulate_node(graph.order[index])
        self.work += 2 * graph.node_count

    # Hooks for three-valued logic, which `TernaryWindowSimulator` overrides.

    @kernel
    def can_enumerate_rows(self) -> bool:
        return self.graph.first_gate - 1 <= MAX_SIMULATED_LEAVES and self.context.gate_count == 0

    @kernel
    def prepare_free_node(self, offset: int, word: int) -> None:
        """Complete one word of a free node's initial patterns, at `offset` in `free_patterns`."""

    @kernel
    def changes_root(self, literal: int) -> bool:
        """Return whether `literal` loses the root's value on some pattern."""
        return any_lane(self.load_literal(literal, 0) ^ self.load_node(self.graph.get_root(), 0))  # type: ignore[no-any-return]

    @kernel
    def encode_observability(self, output: int, previous: int) -> int:
        """Return the literal for "`output` matters, or the literal `previous` is true"."""
        return TRUE

    @kernel
    def get_slot_patterns(self, index: int) -> int:
        """Return the mask of the patterns that a word's counterexample `index` replaces."""
        return (1 << _PATTERNS_PER_COUNTEREXAMPLE) - 1 << index * _PATTERNS_PER_COUNTEREXAMPLE

    @kernel
    def copy_model_value(self, signal: int, offset: int, patterns: int) -> None:
        free_patterns = self.context.free_patterns
        free_patterns[offset] ^= (free_patterns[offset] ^ -(self.solver.values[signal] > 0)) & patterns

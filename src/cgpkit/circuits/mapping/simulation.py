"""The simulators and SAT encodings of `optimization`, for nodes that are truth tables."""

from typing import Any

import numpy as np

from cgpkit.circuits.mapping.graph import MappedGraph
from cgpkit.circuits.mapping.nodes import (
    MAX_FANINS,
    ROW_LENGTH,
    VARIABLES,
    evaluate_row,
    flip_variable,
    get_table,
)
from cgpkit.circuits.optimization.approximation import ApproximateSimulator
from cgpkit.circuits.optimization.resubstitution import FIBONACCI_MULTIPLIER
from cgpkit.circuits.optimization.simulation import CHUNK, WIDE, Simulator
from cgpkit.circuits.optimization.ternary import apply_ternary_phase
from cgpkit.circuits.optimization.windowing.context import WindowContext
from cgpkit.circuits.optimization.windowing.simulation import WindowSimulator
from cgpkit.circuits.optimization.windowing.ternary import TernaryWindowSimulator
from cgpkit.circuits.optimization.windowing.view import ARITY_COLUMN
from cgpkit.jit.bits import count_ones, find_lowest_bit, multiply_low, shift_right
from cgpkit.jit.simd import SimdVector, any_lane, broadcast, load, store
from cgpkit.jit.struct import Ints, Struct, Words, kernel, shared_kernel
from cgpkit.runtime.random import Random

_CACHE_BITS = 11
_MAX_CUBES = 192  # a function of six variables has at most 92 prime implicants
_MAX_GATE_ARENA = 8192  # the solver's words for the clauses of one gate
_VALUE_SHIFT = 12  # a cube is its variables, their values from bit 6, and the function's value here


class CubeCache(Struct):
    """The prime implicants of recent tables and of their complements.

    Args:
        is_complete: List all primes, as three-valued logic needs, and not only a cover.
    """

    is_complete: bool
    tables: Words
    counts: Ints
    cubes: Ints
    implicants: Words  # by set of free variables: the rows whose cube implies the function

    def __init__(self, is_complete: bool) -> None:
        self.is_complete, self.implicants = is_complete, np.zeros(1 << MAX_FANINS, np.int64)
        self.tables, self.counts = np.zeros(1 << _CACHE_BITS, np.int64), np.zeros(1 << _CACHE_BITS, np.int32)
        self.cubes = np.zeros(_MAX_CUBES << _CACHE_BITS, np.int32)

    @kernel
    def get_cubes(self, table: int) -> Ints:
        slot = shift_right(multiply_low(table, FIBONACCI_MULTIPLIER), 64 - _CACHE_BITS)
        if self.tables[slot] != table or not self.counts[slot]:
            self.tables[slot], self.counts[slot] = table, 0
            for value in range(2):
                self.append_primes(slot, table ^ value - 1, value)
        return self.cubes[slot * _MAX_CUBES : slot * _MAX_CUBES + self.counts[slot]]

    @shared_kernel
    def append_primes(self, slot: int, table: int, value: int) -> None:
        implicants, uncovered = self.implicants, table
        implicants[0] = table
        for free in range(1, 1 << MAX_FANINS):
            smaller = implicants[free & free - 1]
            implicants[free] = smaller & flip_variable(smaller, find_lowest_bit(free))
        for size in range(MAX_FANINS, -1, -1):
            for free in range(1 << MAX_FANINS):
                primes = implicants[free]
                if primes and count_ones(free) == size:
                    for variable in range(MAX_FANINS):
                        primes &= -1 if free >> variable & 1 else ~implicants[free | 1 << variable]
                    primes &= -1 if self.is_complete else uncovered
                    while primes:
                        row, rows = find_lowest_bit(primes), -1
                        for variable in range(MAX_FANINS):
                            rows &= VARIABLES[variable] ^ (row >> variable & 1) - 1 | -(free >> variable & 1)
                        primes, uncovered = primes & ~rows, uncovered & ~rows
                        cube = free ^ 63 | row << MAX_FANINS | value << _VALUE_SHIFT
                        self.cubes[slot * _MAX_CUBES + self.counts[slot]] = cube
                        self.counts[slot] += 1


class MappedContext(WindowContext):
    def __init__(self) -> None:
        super().__init__(ROW_LENGTH)

    @kernel
    def select_value(self, condition: int, high: int, low: int) -> int:
        return low ^ condition & (high ^ low)

    @shared_kernel
    def compute_flipped_word(self, node: int, flipped_pins: int) -> int:
        """Compute `node` with the fanins in the bit set `flipped_pins` complemented."""
        row, values = self.get_row(node), self.values
        return evaluate_row(  # type: ignore[no-any-return]
            self,
            row,
            values[row[1] >> 1] ^ -(flipped_pins & 1),
            values[row[2] >> 1] ^ -(flipped_pins >> 1 & 1),
            values[row[3] >> 1] ^ -(flipped_pins >> 2 & 1),
            values[row[4] >> 1] ^ -(flipped_pins >> 3 & 1),
            values[row[5] >> 1] ^ -(flipped_pins >> 4 & 1),
            values[row[6] >> 1] ^ -(flipped_pins >> 5 & 1),
        )

    @kernel
    def compute_word(self, node: int) -> int:
        return self.compute_flipped_word(node, 0)

    @kernel
    def backtrace_gate(self, node: int, mask: int, random: Random) -> None:
        """Flip one fanin to which the node is sensitive. Where there is none, flip any two."""
        arity = self.get_arity(node)
        pin = random.below(arity)
        for _ in range(arity):
            pin = pin + 1 if pin + 1 < arity else 0
            sensitive = mask & (self.compute_flipped_word(node, 1 << pin) ^ self.values[node])
            self.flips[self.get_fanin(node, pin) >> 1] |= sensitive
            mask &= ~sensitive
        for _ in range(2 if mask else 0):
            self.flips[self.get_fanin(node, random.below(arity)) >> 1] |= mask


class MappedSimulator(Simulator):
    """Its signatures are always one wide block."""

    graph: MappedGraph  # type: ignore[assignment]

    def initialize_window(self, outputs: Ints) -> None:
        raise NotImplementedError

    @kernel
    def count_words(self) -> int:
        return WIDE

    @kernel
    def select_value(self, condition: SimdVector, high: Any, low: Any) -> SimdVector:
        return low ^ condition & (high ^ low)

    @kernel
    def load_fanin(self, values: Words, literal: int, stride: int, mark_mask: int) -> SimdVector:
        node = literal >> 1
        return load(values, (node + (self.graph.tfo_marks[node] & mark_mask)) * stride, WIDE)

    @kernel
    def compute_node(self, values: Words, node: int, stride: int, mark_mask: int) -> SimdVector:
        row = self.graph.get_row(node)
        return evaluate_row(
            self,
            row,
            self.load_fanin(values, row[1], stride, mark_mask),
            self.load_fanin(values, row[2], stride, mark_mask),
            self.load_fanin(values, row[3], stride, mark_mask),
            self.load_fanin(values, row[4], stride, mark_mask),
            self.load_fanin(values, row[5], stride, mark_mask),
            self.load_fanin(values, row[6], stride, mark_mask),
        )

    @shared_kernel
    def simulate_block(self, node: int, block: int) -> None:
        value = self.compute_node(self.signatures, node, WIDE, -1)
        store(self.signatures, (node + self.graph.tfo_marks[node]) * WIDE, value)
        self.work += 1 << max(self.graph.get_arity(node) - 1, 2)

    @shared_kernel
    def resimulate_node(self, values: Words, node: int) -> bool:
        changes = broadcast(0, WIDE)
        for word in range(0, CHUNK, WIDE):
            value = self.compute_node(values[word:], node, CHUNK, 0)
            changes |= value ^ load(values, node * CHUNK + word, WIDE)
            store(values, node * CHUNK + word, value)
        self.work += 1 << max(self.graph.get_arity(node), 3)
        return any_lane(changes)  # type: ignore[no-any-return]


class MappedApproximateSimulator(MappedSimulator, ApproximateSimulator):
    @kernel
    def initialize_window(self, outputs: Ints) -> None:
        """The window is the whole circuit, and the specification is the table."""


class MappedWindowSimulator(MappedSimulator, WindowSimulator):
    cube_cache: CubeCache

    initialize_window = WindowSimulator.initialize_window
    context_class = MappedContext

    def __init__(self, graph: MappedGraph, random: Random) -> None:
        super().__init__(graph, random)  # type: ignore[arg-type]
        self.cube_cache = CubeCache(self.encoding.variables_per_node == 2)

    @shared_kernel
    def encode_gate(self, output: int, row: Ints) -> None:
        """A gate that does not fit the arena stays unconstrained, which can only refute a move."""
        solver, encoding, signals = self.solver, self.encoding, self.fanin_signals
        if solver.clause_start + solver.variable_count + _MAX_GATE_ARENA > len(solver.arena):
            return
        cubes = self.cube_cache.get_cubes(get_table(row))
        for index in range(len(cubes)):
            cube = cubes[index]
            # In a dual-rail encoding, a second clause says that the other value needs the cube to be false.
            for converse in range(1 + self.cube_cache.is_complete):
                solver.push_literal(
                    encoding.apply_phase(output, ~(cube >> _VALUE_SHIFT ^ converse) & 1) ^ converse
                )
                for pin in range(row[ARITY_COLUMN]):
                    if cube >> pin & 1:
                        phase = ~(cube >> MAX_FANINS + pin ^ converse) & 1
                        solver.push_literal(encoding.apply_phase(signals[pin], phase) ^ 1 ^ converse)
                solver.end_clause()
            solver.work += row[ARITY_COLUMN]


class MappedTernarySimulator(MappedWindowSimulator, TernaryWindowSimulator):
    @kernel
    def select_value(self, condition: SimdVector, high: Any, low: Any) -> SimdVector:
        """The consensus term makes a node known wherever its known fanins decide it."""
        return condition & high | apply_ternary_phase(condition, 1) & low | high & low

    @kernel
    def compute_context_gate(self, node: int) -> SimdVector:
        row, values = self.context.get_row(node), self.context.values
        return evaluate_row(
            self,
            row,
            load(values, row[1] >> 1, 1),
            load(values, row[2] >> 1, 1),
            load(values, row[3] >> 1, 1),
            load(values, row[4] >> 1, 1),
            load(values, row[5] >> 1, 1),
            load(values, row[6] >> 1, 1),
        )

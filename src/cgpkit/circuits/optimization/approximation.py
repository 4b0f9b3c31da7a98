"""Simulation of a circuit in which some outputs are a number that may be wrong, within bounds.

A bound on the worst-case error shrinks the care set: a pattern is a care only if flipping the root
would push its error past the bound. A bound on an average belongs to no single pattern. There each move
drops a random part of the care set, and exhaustive simulation charges it for the error that it adds.
"""

import math
from fractions import Fraction

import numpy as np

from cgpkit.circuits.networks.number import Tolerance
from cgpkit.circuits.networks.table import TruthTable
from cgpkit.circuits.optimization.graph import LogicGraph
from cgpkit.circuits.optimization.library import COST_SCALE
from cgpkit.circuits.optimization.simulation import CHUNK, WIDE, PackedTable, Simulator, copy_bit
from cgpkit.jit.bits import find_lowest_bit
from cgpkit.jit.simd import SimdVector, any_lane, broadcast, count_ones_per_lane, load, store, sum_lanes
from cgpkit.jit.struct import Ints, Words, aligned_zeros, kernel, shared_kernel
from cgpkit.runtime.random import Random

_UNBOUNDED = 2**62
_NEW, _OLD = 0, 1  # the bit planes with and without the root flipped
_ERROR_COSTS = (0.02, 0.05, 0.12, 0.3)  # of using a whole bound on an average, as a fraction of the gates
_MAX_THINNING = 4  # a move may keep only one in 2**4 of the patterns that it makes worse as cares
_OVERSHOOT = 1 / 32  # the fraction of a bound that the remaining chunks may be expected to recover


class ApproximateTable(PackedTable):
    """A table with a tolerance. It fills at least one chunk, so that every move is verified on all rows."""

    def __init__(self, table: TruthTable, tolerance: Tolerance, patterns_per_gate: int = 3) -> None:
        super().__init__(table, CHUNK, patterns_per_gate)
        self.tolerance, digits = tolerance, tolerance.number.digits
        self.exact_outputs = [output for output in self.exact_outputs if output not in digits]
        self.care_row_count = table.cares[digits[0]].bit_count() * 64 * self.word_count // table.rows

    def count_chunks(self, pattern_word_count: int) -> int:
        return self.word_count // CHUNK

    def create_simulator(self, graph: LogicGraph, random: Random) -> Simulator:
        return ApproximateSimulator(graph, self, random)

    def get_max_total(self, max_average: float | None) -> int:
        """Return the largest sum over the rows whose average is at most `max_average`."""
        if max_average is None:
            return _UNBOUNDED
        return math.floor(Fraction(repr(max_average)) * self.care_row_count)


class ApproximateSimulator(Simulator):
    """Computes errors bit-sliced: one plane of words for each bit of the difference."""

    random: Random
    sign_bit: int  # or -1
    max_error: int
    bounds_average: bool
    max_error_sum: int  # of the absolute errors
    max_error_count: int  # of the rows with an error
    error_cost: float
    error_sum: int
    error_count: int
    sum_increase: int  # in the chunks that the current move has reached
    count_increase: int
    digits: Ints  # the number's outputs, from the lowest bit
    exact_digits: Words  # their exact values on the patterns
    planes: Words
    totals: Words  # each chunk's error sum and error count
    trial_totals: Words

    def __init__(self, graph: LogicGraph, table: ApproximateTable, random: Random) -> None:
        super().__init__(graph, table)
        (digits, signed, *_), worst, mean, rate = table.tolerance
        self.random, self.sign_bit = random, len(digits) - 1 if signed else -1
        self.max_error = min(_UNBOUNDED if worst is None else worst, (1 << len(digits)) - 1)
        self.bounds_average = (mean, rate) != (None, None)
        self.max_error_sum, self.max_error_count = table.get_max_total(mean), table.get_max_total(rate)
        self.error_cost = COST_SCALE * graph.node_count * _ERROR_COSTS[random.below(len(_ERROR_COSTS))]
        self.digits = np.array(digits, dtype=np.int32)
        self.exact_digits = table.pattern_outputs[self.digits, : self.pattern_word_count].copy()
        self.planes = aligned_zeros(2 * len(digits) * WIDE, np.int64)
        self.totals, self.trial_totals = np.zeros((2, 2 * self.chunk_count), dtype=np.int64)

    @kernel
    def load_plane(self, version: int, bit: int) -> SimdVector:
        return load(self.planes, (2 * bit + version) * WIDE, WIDE)

    @kernel
    def subtract_bit(
        self, version: int, bit: int, actual: SimdVector, expected: SimdVector, borrow: SimdVector
    ) -> SimdVector:
        """Store one plane of `actual - expected`, and return the borrow. The last borrow is the sign."""
        differs = actual ^ expected
        store(self.planes, (2 * bit + version) * WIDE, differs ^ borrow)
        return differs & (expected ^ -(bit == self.sign_bit)) | ~differs & borrow

    @kernel
    def compute_pattern_errors(self, version: int, block: int) -> SimdVector:
        """Fill the planes of `version` for one block of patterns, and return where the error is negative."""
        graph, borrow = self.graph, broadcast(0, WIDE)
        for bit in range(len(self.digits)):
            literal = graph.outputs[self.digits[bit]]
            actual = self.load_literal(literal + 2 * graph.tfo_marks[literal >> 1] * (version == _NEW), block)
            expected = load(self.exact_digits, bit * self.count_words() + block, WIDE)
            borrow = self.subtract_bit(version, bit, actual, expected, borrow)
        return borrow

    @kernel
    def find_errors_above(self, negative: SimdVector, bound: int) -> SimdVector:
        """Return where the new error's magnitude exceeds `bound`. If negative, that is its complement + 1."""
        above = negative
        for bit in range(len(self.digits)):
            plane = self.load_plane(_NEW, bit) ^ negative
            above = plane & above | (plane | above) & (bound >> bit & 1) - 1
        return above

    @kernel
    def compute_approximate_cares(self, block: int) -> SimdVector:
        negative = self.compute_pattern_errors(_NEW, block)
        cares = self.find_errors_above(negative, self.max_error)
        self.work += 4 * len(self.digits)
        if self.bounds_average:
            cares |= self.sample_worse_patterns(block, negative)
        return cares & load(self.pattern_cares, self.digits[0] * self.count_words() + block, WIDE)

    @kernel
    def sample_worse_patterns(self, block: int, negative: SimdVector) -> SimdVector:
        """Return a random subset of the patterns on which flipping the root raises a bounded average."""
        was_negative = self.compute_pattern_errors(_OLD, block)
        is_worse, was_wrong = negative & ~was_negative, broadcast(0, WIDE)
        for bit in range(len(self.digits)):
            new, old = self.load_plane(_NEW, bit) ^ negative, self.load_plane(_OLD, bit) ^ was_negative
            is_worse = new & is_worse | (new | is_worse) & ~old
            was_wrong |= self.load_plane(_OLD, bit)
        patterns = is_worse & ~was_wrong & -(self.max_error_count < _UNBOUNDED)
        if self.max_error_sum < _UNBOUNDED:
            max_mean = self.max_error_sum / (64 * CHUNK * self.chunk_count)
            ignored_error = int(min(4 * max_mean * self.random.draw_exponential(), self.max_error))
            patterns |= is_worse & self.find_errors_above(negative, ignored_error)
        for _ in range(self.random.below(2 * _MAX_THINNING + 1) - _MAX_THINNING):
            patterns &= self.random.draw_word()
        self.work += 8 * len(self.digits)
        return patterns

    @shared_kernel
    def find_bound_violation(self, chunk: int) -> int:
        graph, values, error_sum, error_count = self.graph, self.get_chunk(chunk), 0, 0
        self.work += 3 * len(self.digits) * (1 + self.bounds_average)
        for offset in range(0, CHUNK, WIDE):
            start, negative = chunk * len(graph.outputs) * CHUNK + offset, broadcast(0, WIDE)
            for bit in range(len(self.digits)):
                literal = graph.outputs[self.digits[bit]]
                actual = load(values, (literal >> 1) * CHUNK + offset, WIDE) ^ -(literal & 1)
                expected = load(self.chunk_outputs, start + self.digits[bit] * CHUNK, WIDE)
                negative = self.subtract_bit(_NEW, bit, actual, expected, negative)
            care = load(self.chunk_cares, start + self.digits[0] * CHUNK, WIDE)
            violations = self.find_errors_above(negative, self.max_error) & care
            if any_lane(violations):
                for lane in range(WIDE):
                    if violations[lane]:
                        return 64 * (offset + lane) + find_lowest_bit(violations[lane])
            if self.bounds_average:
                magnitudes, inexact = count_ones_per_lane(negative & care), broadcast(0, WIDE)
                for bit in range(len(self.digits)):
                    magnitudes += count_ones_per_lane((self.load_plane(_NEW, bit) ^ negative) & care) << bit
                    inexact |= self.load_plane(_NEW, bit)
                error_sum += sum_lanes(magnitudes)
                error_count += sum_lanes(count_ones_per_lane(inexact & care))
        self.trial_totals[2 * chunk], self.trial_totals[2 * chunk + 1] = error_sum, error_count
        self.sum_increase += error_sum - self.totals[2 * chunk]
        self.count_increase += error_count - self.totals[2 * chunk + 1]
        return -1

    @kernel
    def exceeds_error_budget(self, slack: int, is_last_chunk: bool) -> bool:
        fraction = slack / self.error_cost + (0 if is_last_chunk else _OVERSHOOT)
        if self.sum_increase > fraction * self.max_error_sum:
            return True
        if self.count_increase > fraction * self.max_error_count:
            return True
        return is_last_chunk and (
            self.error_sum + self.sum_increase > self.max_error_sum
            or self.error_count + self.count_increase > self.max_error_count
        )

    @kernel
    def finish_move(self, is_accepted: bool) -> None:
        if self.bounds_average:
            for index in range(len(self.totals)):
                total = self.trial_totals[index] if is_accepted else self.totals[index]
                self.totals[index] = self.trial_totals[index] = total
            self.error_sum += self.sum_increase * is_accepted
            self.error_count += self.count_increase * is_accepted
            self.sum_increase = self.count_increase = 0

    @kernel
    def copy_exact_digits(self, chunk: int, row: int, pattern: int) -> None:
        for bit in range(len(self.digits)):
            source = 64 * CHUNK * (chunk * len(self.graph.outputs) + self.digits[bit]) + row
            copy_bit(self.chunk_outputs, source, self.exact_digits, 64 * self.count_words() * bit + pattern)

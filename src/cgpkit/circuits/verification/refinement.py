"""Proving that one circuit masks every X that another masks in three-valued simulation.

A signal *refines* another if it is 1 wherever that is 1, and 0 wherever that is 0, for all inputs from
0, 1 and X. That implies Boolean equivalence. Simulation is monotone, so a circuit in which a signal is
replaced by a refinement refines the original.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

from cgpkit.circuits.verification.logic import FALSE, TRUE, Cnf, EncodedGate, EquivalenceChecker


class RefinementChecker(EquivalenceChecker):
    """In `are_equal`, the second literal of each pair must refine the first."""

    value_count = 3

    def add_exactly[Result](self, add_gates: Callable[[], Result]) -> Result:
        """Call `add_gates` without folding `a & ~a` or `a ^ a`, which would credit them with masking an X.

        The refining circuit must be added in this way, and first. The other may then be folded or not.
        """
        self._folds_complements = False
        try:
            return add_gates()
        finally:
            self._folds_complements = True

    def _can_fold_multiplexer(self, data: int, select: int) -> bool:
        """If the refining circuit has kept this multiplexer, it must not be compared with a folded one."""
        return (min(data, select), max(data, select)) not in self._literals

    def can_compare_tables(self, fanins: Sequence[int]) -> bool:
        """Two pins on one node can pass an X that the function masks."""
        return len({fanin >> 1 for fanin in fanins} - {0}) == len(fanins)

    def add_cell(self, table: int, fanins: Sequence[int]) -> int:
        """With its consensus terms, the function is known wherever its known fanins decide it."""

        @cache
        def expand_table(table: int, arity: int) -> int:
            if not arity:
                return table
            high, low = (expand_table(half, arity - 1) for half in divmod(table, 1 << (1 << arity - 1)))
            if low == high:
                return low
            select = fanins[arity - 1]
            neither = self.and_(self.and_(low, select ^ 1) ^ 1, self.and_(high, select) ^ 1)
            return self.and_(neither, self.and_(low, high) ^ 1) ^ 1

        return self.add_exactly(lambda: expand_table(table, len(fanins)))

    @staticmethod
    def simulate_window(
        leaves: list[int], gates: Iterable[tuple[int, EncodedGate]], replacements: Mapping[int, int]
    ) -> bool:
        """Simulate all ternary rows. Return whether each literal in `replacements` refines its node."""
        ones = {0: 0, 1: (1 << 3 ** len(leaves)) - 1}  # by literal: the rows on which it is known to be 1
        for leaf, rails in zip(leaves, enumerate_ternary_rails(len(leaves)), strict=True):
            ones[2 * leaf + 1], ones[2 * leaf] = rails
        for node, (gate_type, left, right) in gates:
            a, b, y = left ^ gate_type & 1, right ^ gate_type >> 1 & 1, 2 * node + (gate_type >> 2 & 1)
            a1, a0, b1, b0 = ones[a], ones[a ^ 1], ones[b], ones[b ^ 1]
            ones[y], ones[y ^ 1] = (
                (a1 & b0 | a0 & b1, a1 & b1 | a0 & b0) if gate_type & 8 else (a1 & b1, a0 | b0)
            )
        pairs = [
            (ones[2 * old ^ phase], ones[new ^ phase])
            for old, new in replacements.items()
            for phase in (0, 1)
        ]
        return all(old & new == old for old, new in pairs)

    def _encode_cnf(self, roots: Iterable[int], max_gates: int) -> Cnf:
        """A dual-rail encoding: each literal has its own variable, which says that it is known to be 1."""
        rails, clauses, queue = {FALSE: 1, TRUE: -1}, [[-1]], []

        def encode_literal(literal: int) -> tuple[int, int]:
            if literal not in rails:
                variable = len(rails)
                rails[literal], rails[literal ^ 1] = variable, variable + 1
                clauses.append([-variable, -variable - 1])
                if literal >> 1 > len(self.inputs):
                    queue.append(literal & ~1)
            return rails[literal], rails[literal ^ 1]

        for root in roots:
            encode_literal(root)
        for gate_count, literal in enumerate(queue):
            if gate_count == max_gates:
                return rails, clauses, False
            left, right = self._fanins[literal >> 1]
            (y1, y0), (a1, a0), (b1, b0) = map(encode_literal, (literal, left, right))
            if left < right:
                clauses += ([-y1, a1], [-y1, b1], [y1, -a1, -b1], [y0, -a0], [y0, -b0], [-y0, a0, b0])
            else:
                for y, c1, c0 in ((y1, b1, b0), (y0, b0, b1)):
                    clauses += (
                        [y, -a1, -c0],
                        [y, -a0, -c1],
                        [-y, a1, a0],
                        [-y, c1, c0],
                        [-y, a1, c1],
                        [-y, a0, c0],
                    )
        return rails, clauses, True


@cache
def enumerate_ternary_rails(input_count: int) -> list[tuple[int, int]]:
    """Return, for each input, the rows on which it is 0 and those on which it is 1, of all 3**n rows."""
    row_mask, rails = (1 << 3**input_count) - 1, []
    for index in range(input_count):
        zeros, period = (1 << 3**index) - 1, 3 ** (index + 1)
        while period < 3**input_count:
            zeros, period = zeros | zeros << period | zeros << 2 * period, 3 * period
        rails.append((zeros, zeros << 3**index & row_mask))
    return rails

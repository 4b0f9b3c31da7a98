"""The proof steps for netlists of cells or LUTs, whose gates are a truth table and its fanin literals.

A gate is hashed by its table and fanins, and is encoded by its prime implicants. In three-valued logic it
is known exactly where one of them is.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from cgpkit.circuits.verification.logic import Cnf, EncodedGate, EquivalenceChecker, make_input_columns
from cgpkit.circuits.verification.refinement import enumerate_ternary_rails

type _Cube = tuple[tuple[int, int], ...]
"""Pairs of a fanin's index and its phase, which is 1 for a complement."""

_BUFFER = 0b10


@lru_cache(maxsize=1 << 16)
def _list_primes(table: int, arity: int) -> frozenset[_Cube]:
    if table in (0, (1 << (1 << arity)) - 1):
        return frozenset([()] if table else [])
    high, low = divmod(table, 1 << (1 << arity - 1))
    common = _list_primes(low & high, arity - 1)
    cofactors = (_list_primes(high, arity - 1) - common, _list_primes(low, arity - 1) - common)
    return common.union((*cube, (arity - 1, phase)) for phase in (0, 1) for cube in cofactors[phase])


@lru_cache(maxsize=1 << 14)
def _list_covers(table: int, arity: int, is_complete: bool) -> list[list[_Cube]]:
    """Return cubes for the value 1 and for the value 0: all primes, or enough of them to cover each."""
    row_mask, covers = (1 << (1 << arity)) - 1, []
    zeros = make_input_columns(arity)
    for uncovered in (table, table ^ row_mask):
        cover = []
        for cube in sorted(_list_primes(uncovered, arity), key=lambda cube: (len(cube), cube)):
            rows = uncovered
            for index, phase in cube:
                rows &= zeros[index] if phase else ~zeros[index]
            if rows or is_complete:
                cover.append(cube)
                uncovered &= ~rows
        covers.append(cover)
    return covers


class TableChecker(EquivalenceChecker):
    """Boolean equivalence. No literal is complemented."""

    def add_function(self, table: int, fanins: Sequence[int]) -> int:
        if table == _BUFFER and len(fanins) == 1:
            return fanins[0]
        return self._literals.get(key := (table, *fanins)) or self._add_gate(key)

    def add_gates(self, gates: Iterable[tuple[int, EncodedGate]], values: dict[int, int]) -> None:
        for node, (table, *fanins) in gates:
            values[node] = self.add_function(table, [values[fanin >> 1] for fanin in fanins])

    @classmethod
    def simulate_window(
        cls, leaves: list[int], gates: Iterable[tuple[int, EncodedGate]], replacements: Mapping[int, int]
    ) -> bool:
        is_ternary, row_mask = cls.value_count == 3, (1 << cls.value_count ** len(leaves)) - 1
        ones: dict[int, int] = {}  # by literal: the rows on which it is known to be 1
        if is_ternary:
            rails = enumerate_ternary_rails(len(leaves))
        else:
            rails = [(column, column ^ row_mask) for column in make_input_columns(len(leaves))]
        for leaf, (zero_rows, one_rows) in zip(leaves, rails, strict=True):
            ones[2 * leaf], ones[2 * leaf + 1] = one_rows, zero_rows
        for node, (table, *fanins) in gates:
            for value_phase, cover in enumerate(_list_covers(table, len(fanins), is_ternary)):
                total = 0
                for cube in cover:
                    product = row_mask
                    for index, phase in cube:
                        product &= ones[fanins[index] ^ phase]
                    total |= product
                ones[2 * node + value_phase] = total
        pairs = [(2 * old ^ phase, new ^ phase) for old, new in replacements.items() for phase in (0, 1)]
        return not any(ones[old] & ~ones[new] for old, new in pairs)

    def _encode_cnf(self, roots: Iterable[int], max_gates: int) -> Cnf:
        is_ternary, rails, clauses, queue = self.value_count == 3, dict[int, int](), [], []

        def encode_literal(literal: int) -> tuple[int, int]:
            if literal not in rails:
                variable = len(rails) + 1 if is_ternary else len(rails) // 2 + 1
                rails[literal], rails[literal ^ 1] = variable, variable + 1 if is_ternary else -variable
                if is_ternary:
                    clauses.append([-variable, -variable - 1])
                if literal >> 1 > len(self.inputs):
                    queue.append(literal)
            return rails[literal], rails[literal ^ 1]

        for root in roots:
            encode_literal(root)
        for literal in queue:
            table, *fanins = self._fanins[literal >> 1]
            output, signals = encode_literal(literal), list(map(encode_literal, fanins))
            for value_phase, cover in enumerate(_list_covers(table, len(fanins), is_ternary)):
                for cube in cover:
                    clauses.append([output[value_phase], *[-signals[index][phase] for index, phase in cube]])
                    if is_ternary:  # the other value is known only if a known fanin excludes this cube
                        clauses.append(
                            [-output[1 - value_phase], *[signals[i][1 - phase] for i, phase in cube]]
                        )
        return rails, clauses, True


class TernaryTableChecker(TableChecker):
    """Refinement, as in `RefinementChecker`."""

    value_count = 3

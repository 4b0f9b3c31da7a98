"""Equivalence of literals, by structural hashing and SAT.

References:
    A. Kuehlmann, V. Paruthi, F. Krohm and M. K. Ganai, "Robust Boolean Reasoning for Equivalence Checking
    and Functional Property Verification", IEEE Transactions on CAD, 2002.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

lazy from pysat.solvers import Minisat22

from cgpkit.circuits.networks.netlist import Netlist

FALSE, TRUE = 0, 1

type EncodedGate = Sequence[int]
"""A type and two fanin literals. The type's bits 1, 2 and 4 invert the left fanin, the right fanin and the
output; bit 8 selects XOR instead of AND."""

type Cnf = tuple[dict[int, int], list[list[int]], bool]
type PollCallback = Callable[[], None]
"""A callback that runs before each slice of a SAT call. It cancels the proof by raising."""


class ProofCancelled(Exception):  # noqa: N818 - a stop request, not an error
    """The proof was cancelled by an interrupt or a deadline, and has decided nothing."""


def make_poll(must_stop: Callable[[], object]) -> PollCallback:
    """Return a `PollCallback` that raises `ProofCancelled` once `must_stop` returns a true value."""

    def poll() -> None:
        if must_stop():
            raise ProofCancelled

    return poll


@dataclass(frozen=True)
class ProofParameters:
    """The effort limits of equivalence checking. They are counts, so that no answer depends on the clock.

    Attributes:
        slice_conflicts: The SAT conflicts between two polls.
        slice_propagations: The SAT propagations between two polls.
        step_conflicts: The conflict limit for one window, merge or translation.
        miter_conflicts: The conflict limit for a miter of two whole netlists.
        max_miter_gates: `cross_check` only simulates a netlist that has more gates.
        max_simulated_leaves: A window with at most this many leaves is simulated exhaustively.
        max_simulated_gate_rows: A written file is simulated exhaustively up to this many gates x rows,
            which takes a few seconds.
    """

    slice_conflicts: int = 1000
    slice_propagations: int = 200_000
    step_conflicts: int = 20_000
    miter_conflicts: int = 2000
    max_miter_gates: int = 5000
    max_simulated_leaves: int = 14
    max_simulated_gate_rows: int = 2**36


DEFAULTS = ProofParameters()


@cache
def make_input_columns(count: int) -> list[int]:
    """Return `count` columns that enumerate all input patterns."""
    row_mask = (1 << (1 << count)) - 1
    return [row_mask // ((1 << (1 << index)) + 1) for index in range(count)]


class EquivalenceChecker:
    """A structurally hashed network of ANDs and XORs.

    Literal 0 is false, input i is 2i + 2, and `literal ^ 1` is the complement.
    """

    value_count = 2  # of a signal

    def __init__(
        self, input_count: int, poll: PollCallback | None = None, parameters: ProofParameters = DEFAULTS
    ) -> None:
        self._poll, self._parameters = poll, parameters
        self.inputs = list(range(2, 2 * input_count + 2, 2))
        # Each variable's fanins: in ascending order for an AND, and in descending order for an XOR.
        self._fanins: list[tuple[int, ...]] = [(0, 0)] * (input_count + 1)
        self._literals: dict[tuple[int, ...], int] = {}
        self._folds_complements = True

    def _add_gate(self, fanins: tuple[int, ...]) -> int:
        literal = self._literals[fanins] = 2 * len(self._fanins)
        self._fanins.append(fanins)
        return literal

    def and_(self, a: int, b: int) -> int:
        if a > b:
            a, b = b, a
        if literal := self._literals.get((a, b)):
            return literal
        if a <= TRUE or a ^ b <= self._folds_complements:
            return b if a in (TRUE, b) else FALSE
        if a & b & 1:
            (p, q), (r, s) = self._fanins[a >> 1], self._fanins[b >> 1]
            if p ^ r == 1 and q ^ s == 1 and p < q:  # neither (p and q) nor (not p and not q)
                return self.xor(p, q)
        return self._add_gate((a, b))

    def xor(self, a: int, b: int) -> int:
        fanins = (a & ~1, b & ~1) if a > b else (b & ~1, a & ~1)
        if literal := self._literals.get(fanins):
            return literal ^ (a ^ b) & 1
        if a <= TRUE or b <= TRUE or (a ^ b <= 1 and self._folds_complements):
            return a ^ b
        return self._add_gate(fanins) ^ (a ^ b) & 1

    def add_function(self, table: int, fanins: Sequence[int]) -> int:
        """Add the function whose value is bit r of `table` where fanin i is bit i of r."""
        if len(fanins) == 2 and table in (0b0110, 0b1001):
            return self.xor(*fanins) ^ table & 1
        if len(fanins) == 2 and table.bit_count() & 1:
            inverted = table.bit_count() >> 1
            row = (table ^ 15 * inverted).bit_length() - 1
            return self.and_(fanins[0] ^ ~row & 1, fanins[1] ^ ~row >> 1 & 1) ^ inverted
        if not fanins:
            return table
        *others, select = fanins
        high, low = (self.add_function(half, others) for half in divmod(table, 1 << (1 << len(others))))
        if low == high and self._can_fold_multiplexer(low, select):
            return low
        if TRUE in (low, high):
            return self.and_(high ^ 1, select) ^ 1 if low == TRUE else self.and_(low ^ 1, select ^ 1) ^ 1
        return self.and_(self.and_(low, select ^ 1) ^ 1, self.and_(high, select) ^ 1) ^ 1

    def _can_fold_multiplexer(self, data: int, select: int) -> bool:
        """Return whether a multiplexer with `data` on both inputs may be replaced by `data`."""
        return True

    def can_compare_tables(self, fanins: Sequence[int]) -> bool:
        """Return whether a cell on the literals `fanins` is proved by its Boolean function of their nodes."""
        return True

    def add_cell(self, table: int, fanins: Sequence[int]) -> int:
        """Add a function that is one library cell or LUT."""
        return self.add_function(table, fanins)

    def add_gates(self, gates: Iterable[tuple[int, EncodedGate]], values: dict[int, int]) -> None:
        """Add `gates`, and store each node's literal in `values`."""
        for node, (gate_type, left, right) in gates:
            a = values[left >> 1] ^ (left ^ gate_type) & 1
            b = values[right >> 1] ^ (right ^ gate_type >> 1) & 1
            values[node] = (self.xor(a, b) if gate_type & 8 else self.and_(a, b)) ^ gate_type >> 2 & 1

    @staticmethod
    def simulate_window(
        leaves: list[int], gates: Iterable[tuple[int, EncodedGate]], replacements: Mapping[int, int]
    ) -> bool:
        """Simulate all rows. Return whether each literal in `replacements` equals its node."""
        row_mask = (1 << (1 << len(leaves))) - 1
        values = dict(zip(leaves, make_input_columns(len(leaves)), strict=True)) | {0: FALSE}
        for node, (gate_type, left, right) in gates:
            a = values[left >> 1] ^ row_mask if (left ^ gate_type) & 1 else values[left >> 1]
            b = values[right >> 1] ^ row_mask if (right ^ gate_type >> 1) & 1 else values[right >> 1]
            value = a ^ b if gate_type & 8 else a & b
            values[node] = value ^ row_mask if gate_type & 4 else value
        return all(
            values[old] == values[new >> 1] ^ row_mask * (new & 1) for old, new in replacements.items()
        )

    def add_netlist(self, netlist: Netlist) -> list[int]:
        """Add the gates of `netlist`, and return its outputs' literals."""
        literals = self.add_signals(netlist, self.inputs)
        return [literals[signal] for signal in netlist.outputs]

    def add_signals(self, netlist: Netlist, inputs: Sequence[int]) -> list[int]:
        """Add the gates of `netlist` on the literals `inputs`, and return all its signals' literals."""
        literals = list(inputs)
        for gate, fanins in netlist.nodes:
            literals.append(self.add_function(gate.table, [literals[fanin] for fanin in fanins]))
        return literals

    def add_exactly[Result](self, add_gates: Callable[[], Result]) -> Result:
        """Call `add_gates`. This matters only in three-valued logic: see `RefinementChecker`."""
        return add_gates()

    def are_equal(
        self, pairs: Iterable[tuple[int, int]], max_conflicts: int, max_gates: int = -1
    ) -> bool | None:
        """Whether the literals of each pair are equivalent; None if a limit left that undecided.

        Args:
            max_conflicts: The limit for all pairs together. Past it, each pair still gets one conflict.
            max_gates: Encode only this many gates of the transitive fanin, nearest first, and leave the
                signals below them unconstrained. -1 is no limit.
        """
        unproved = sorted({(a, b) for a, b in pairs if a != b}, key=max)
        if not unproved:
            return True
        cnf_literals, clauses, is_complete = self._encode_cnf(chain.from_iterable(unproved), max_gates)
        # MiniSat checks its budgets at each decision; Glucose only at restarts, which can be seconds apart.
        with Minisat22(bootstrap_with=clauses) as solver:
            for a, b in unproved:
                for phase in (0, 1):
                    one, zero = cnf_literals[a ^ phase], cnf_literals[b ^ phase]
                    is_satisfiable = self._solve_in_slices(solver, [one, -zero], max_conflicts)
                    if is_satisfiable is not False:
                        return False if is_satisfiable and is_complete else None
                    solver.add_clause([-one, zero])
        return True

    def _solve_in_slices(self, solver: Minisat22, assumptions: list[int], max_conflicts: int) -> bool | None:
        """Whether `assumptions` are satisfiable. Python's signal handlers run between the slices."""
        while True:
            if self._poll:
                self._poll()
            remaining = max_conflicts - solver.accum_stats()["conflicts"]
            solver.conf_budget(min(max(remaining, 1), self._parameters.slice_conflicts))
            solver.prop_budget(self._parameters.slice_propagations)
            # With expect_interrupt, PySAT keeps Python's SIGINT handler and releases the GIL.
            answer: bool | None = solver.solve_limited(assumptions, expect_interrupt=True)
            if answer is not None or solver.accum_stats()["conflicts"] >= max_conflicts:
                return answer

    def _encode_cnf(self, roots: Iterable[int], max_gates: int) -> Cnf:
        """Apply the Tseitin transformation to the transitive fanin of `roots`, up to `max_gates` gates.

        Returns:
            The solver's literal for each of ours, the clauses, and whether they reach the inputs.
        """
        cnf_literals, clauses, queue = {FALSE: 1, TRUE: -1}, [[-1]], []

        def encode_literal(literal: int) -> int:
            if literal not in cnf_literals:
                variable = len(cnf_literals) // 2 + 1
                cnf_literals[literal & ~1], cnf_literals[literal | 1] = variable, -variable
                if literal >> 1 > len(self.inputs):
                    queue.append(literal & ~1)
            return cnf_literals[literal]

        for root in roots:
            encode_literal(root)
        for gate_count, literal in enumerate(queue):
            if gate_count == max_gates:
                return cnf_literals, clauses, False
            left, right = self._fanins[literal >> 1]
            y, a, b = cnf_literals[literal], encode_literal(left), encode_literal(right)
            if left < right:
                clauses += ([-y, a], [-y, b], [y, -a, -b])
            else:
                clauses += ([-y, a, b], [-y, -a, -b], [y, -a, b], [y, a, -b])
        return cnf_literals, clauses, True

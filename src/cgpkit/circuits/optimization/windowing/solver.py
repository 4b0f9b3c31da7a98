"""A small CDCL SAT solver, for the search's own queries, of which there are about 100,000 a second.

It learns first-UIP clauses, watches two literals, and orders decisions by variable move-to-front. A query
ends after a few conflicts, so there are no restarts and no clause deletion.

References:
    Moskewicz, Madigan, Zhao, Zhang and Malik, "Chaff: Engineering an Efficient SAT Solver", DAC, 2001.
    Biere and Froehlich, "Evaluating CDCL Variable Scoring Schemes", SAT, 2015.
"""

import numpy as np

from cgpkit.circuits.networks.network import XOR
from cgpkit.jit.struct import Ints, Struct, kernel, shared_kernel

UNSAT, SAT, UNKNOWN = 0, 1, 2
FALSE, TRUE = 0, 1  # variable 0 is the constant

# A clause in the arena: its length, the next clause in each watched literal's list, and its literals.
_NEXT, _LITERALS = 1, 3
_ARENA_PER_VARIABLE = 64
_WORK_PER_CLAUSE, _WORK_PER_VISIT = 3, 3


class SatSolver(Struct):
    """A literal is twice a variable, plus one for its negation. Earlier variables are decided first."""

    variable_count: int
    clause_start: int  # of the clause under construction
    clause_length: int
    trail_size: int
    propagated_count: int
    decision_level: int
    has_empty_clause: bool
    queue_front: int
    queue_back: int
    queue_cursor: int  # every variable before it in the queue is assigned
    work: int
    arena: Ints
    values: Ints  # by literal: 1, -1, or 0 if unassigned
    watches: Ints  # by literal: the first clause that watches it, or 0
    trail: Ints
    levels: Ints
    reasons: Ints
    phases: Ints
    seen: Ints
    in_core: Ints  # by variable: whether it has occurred in a conflict
    queue_next: Ints
    queue_previous: Ints

    def __init__(self, capacity: int) -> None:
        self.arena = np.zeros(_ARENA_PER_VARIABLE * capacity, dtype=np.int32)
        self.values, self.watches = np.zeros((2, 2 * capacity), dtype=np.int32)
        self.trail, self.levels, self.reasons, self.phases = np.zeros((4, capacity), dtype=np.int32)
        self.seen, self.in_core, self.queue_next, self.queue_previous = np.zeros(
            (4, capacity), dtype=np.int32
        )

    @shared_kernel
    def clear(self) -> None:
        self.variable_count = self.trail_size = self.propagated_count = self.decision_level = 0
        self.queue_front = self.queue_back = self.queue_cursor = self.clause_length = 0
        self.clause_start, self.has_empty_clause = 1, False
        self.add_unit(self.add_variable() ^ 1)

    @shared_kernel
    def add_variable(self) -> int:
        """Return the positive literal of a new variable."""
        variable = self.variable_count
        self.variable_count += 1
        for literal in range(2 * variable, 2 * variable + 2):
            self.values[literal] = self.watches[literal] = 0
        self.seen[variable] = self.in_core[variable] = self.phases[variable] = 0
        self.queue_next[self.queue_back], self.queue_previous[variable] = variable, self.queue_back
        self.queue_next[variable], self.queue_back = -1, variable
        return 2 * variable

    @kernel
    def assign_literal(self, literal: int, reason: int) -> None:
        self.values[literal], self.values[literal ^ 1] = 1, -1
        self.levels[literal >> 1], self.reasons[literal >> 1] = self.decision_level, reason
        self.trail[self.trail_size] = literal
        self.trail_size += 1

    @kernel
    def watch_literal(self, clause: int, index: int) -> None:
        literal = self.arena[clause + _LITERALS + index]
        self.arena[clause + _NEXT + index] = self.watches[literal]
        self.watches[literal] = clause

    @kernel
    def push_literal(self, literal: int) -> None:
        """Append `literal` to the clause under construction, unless it is a duplicate."""
        start, is_new = self.clause_start + _LITERALS, True
        for index in range(start, start + self.clause_length):
            is_new &= self.arena[index] != literal
        self.arena[start + self.clause_length] = literal
        self.clause_length += is_new

    @shared_kernel
    def end_clause(self) -> None:
        clause, length = self.clause_start, self.clause_length
        self.clause_length = 0
        self.work += _WORK_PER_CLAUSE
        if length == 1:
            self.add_unit(self.arena[clause + _LITERALS])
        else:
            self.arena[clause] = length
            self.watch_literal(clause, 0)
            self.watch_literal(clause, 1)
            self.clause_start += _LITERALS + length

    @shared_kernel
    def add_unit(self, literal: int) -> None:
        if self.values[literal] < 0:
            self.has_empty_clause, self.in_core[literal >> 1] = True, 1
        if self.values[literal] == 0:
            self.assign_literal(literal, 0)

    @shared_kernel
    def add_clause(self, first: int, second: int, third: int) -> None:
        """Add a ternary clause. Repeat a literal for a shorter one."""
        arena, start = self.arena, self.clause_start + _LITERALS
        length = 1 + (second != first)
        arena[start], arena[start + 1] = first, second
        arena[start + length] = third
        self.clause_length = length + ((third != first) & (third != second))
        self.end_clause()

    @shared_kernel
    def require_difference(self, unless: int, first: int, second: int) -> None:
        self.add_clause(unless, first, second)
        self.add_clause(unless, first ^ 1, second ^ 1)

    @shared_kernel
    def add_gate(self, output: int, gate_type: int, left: int, right: int) -> None:
        """Add a gate's Tseitin clauses."""
        output, left, right = output ^ gate_type >> 2 & 1, left ^ gate_type & 1, right ^ gate_type >> 1 & 1
        if gate_type & XOR:
            self.require_difference(output ^ 1, left, right)
            self.require_difference(output, left, right ^ 1)
        else:
            self.add_clause(output ^ 1, left, left)
            self.add_clause(output ^ 1, right, right)
            self.add_clause(output, left ^ 1, right ^ 1)

    @shared_kernel
    def propagate_units(self) -> int:
        """Return a conflicting clause, or 0."""
        arena, values, conflict = self.arena, self.values, 0
        while self.propagated_count < self.trail_size and not conflict:
            falsified = self.trail[self.propagated_count] ^ 1
            self.propagated_count += 1
            clause = self.watches[falsified]
            self.watches[falsified] = 0
            while clause:
                start, links = clause + _LITERALS, clause + _NEXT
                other, next_clause = arena[start], arena[links + 1]
                if other == falsified:
                    other, next_clause, arena[links] = arena[start + 1], arena[links], next_clause
                    arena[start], arena[start + 1] = other, falsified
                if values[other] <= 0 and not conflict:
                    index, end = start + 2, start + arena[clause]
                    while index < end and values[arena[index]] < 0:
                        index += 1
                    if index < end:
                        arena[start + 1], arena[index] = arena[index], falsified
                    elif values[other] < 0:
                        conflict = clause
                    else:
                        self.assign_literal(other, clause)
                self.watch_literal(clause, 1)
                self.work += _WORK_PER_VISIT
                clause = next_clause
        return conflict

    @kernel
    def move_to_front(self, variable: int) -> None:
        if variable != self.queue_front:
            previous, following = self.queue_previous[variable], self.queue_next[variable]
            self.queue_next[previous] = following
            if following >= 0:
                self.queue_previous[following] = previous
            self.queue_next[variable], self.queue_previous[self.queue_front] = self.queue_front, variable
            self.queue_front = variable

    @kernel
    def analyze_conflict(self, clause: int) -> None:
        """Construct the first-UIP clause, with its asserting literal first."""
        arena, start = self.arena, self.clause_start + _LITERALS
        path_count, trail_index, pivot = 0, self.trail_size, -1
        self.clause_length = 1
        while path_count or pivot < 0:
            for index in range(clause + _LITERALS, clause + _LITERALS + arena[clause]):
                variable = arena[index] >> 1
                self.in_core[variable] = 1
                if variable != pivot and self.levels[variable] and not self.seen[variable]:
                    self.seen[variable] = 1
                    self.move_to_front(variable)
                    if self.levels[variable] == self.decision_level:
                        path_count += 1
                    else:
                        arena[start + self.clause_length] = arena[index]
                        self.clause_length += 1
            self.work += _WORK_PER_VISIT * arena[clause]
            trail_index -= 1
            while not self.seen[self.trail[trail_index] >> 1]:
                trail_index -= 1
            pivot = self.trail[trail_index] >> 1
            self.seen[pivot], clause = 0, self.reasons[pivot]
            path_count -= 1
        arena[start] = self.trail[trail_index] ^ 1

    @shared_kernel
    def learn_clause(self, conflict: int) -> None:
        """Analyze `conflict`, backjump, and assert the learned clause."""
        self.analyze_conflict(conflict)
        arena, clause, start = self.arena, self.clause_start, self.clause_start + _LITERALS
        self.decision_level = 0
        for index in range(start + 1, start + self.clause_length):
            literal = arena[index]
            self.seen[literal >> 1] = 0
            if self.levels[literal >> 1] > self.decision_level:
                self.decision_level = self.levels[literal >> 1]
                arena[index], arena[start + 1] = arena[start + 1], literal
        while self.levels[self.trail[self.trail_size - 1] >> 1] > self.decision_level:
            self.trail_size -= 1
            literal = self.trail[self.trail_size]
            self.values[literal] = self.values[literal ^ 1] = 0
            self.phases[literal >> 1] = literal & 1
        self.propagated_count, self.queue_cursor = self.trail_size, self.queue_front
        self.assign_literal(arena[start], clause if self.clause_length > 1 else 0)
        self.end_clause()

    @shared_kernel
    def add_to_core(self, clause: int) -> None:
        for index in range(clause + _LITERALS, clause + _LITERALS + self.arena[clause]):
            self.in_core[self.arena[index] >> 1] = 1

    @kernel
    def extract_core(self) -> None:
        """After UNSAT, extend `in_core` so that the clauses over its variables are an UNSAT core."""
        for index in range(self.trail_size - 1, -1, -1):
            variable = self.trail[index] >> 1
            if self.in_core[variable] and self.reasons[variable]:
                self.add_to_core(self.reasons[variable])

    @shared_kernel
    def solve(self, max_conflicts: int) -> int:
        if self.has_empty_clause:
            return UNSAT
        while True:
            conflict = self.propagate_units()
            if conflict and self.decision_level == 0:
                self.add_to_core(conflict)
                return UNSAT
            if conflict:
                if max_conflicts == 0 or self.clause_start + _LITERALS + self.variable_count >= len(
                    self.arena
                ):
                    return UNKNOWN
                max_conflicts -= 1
                self.learn_clause(conflict)
                continue
            while self.queue_cursor >= 0 and self.values[2 * self.queue_cursor]:
                self.queue_cursor = self.queue_next[self.queue_cursor]
            if self.queue_cursor < 0:
                return SAT
            self.decision_level += 1
            self.assign_literal(2 * self.queue_cursor + self.phases[self.queue_cursor], 0)


class CnfEncoding(Struct):
    """Maps nodes to the variables of one query, and queues each new node so that its gate can be added."""

    solver: SatSolver
    queue_size: int
    literals: Ints  # by node: its signal, which is a literal of the solver, or 0
    queue: Ints  # the nodes that have one

    variables_per_node = 1

    def __init__(self, node_count: int, max_queue_size: int, max_signal_count: int) -> None:
        self.solver = SatSolver(self.variables_per_node * (max_signal_count + 1) + 1)
        self.literals, self.queue = np.zeros(node_count, np.int32), np.zeros(max_queue_size, np.int32)

    @shared_kernel
    def map_literal(self, literal: int) -> int:
        """Return the solver's literal for a literal of the circuit."""
        node = literal >> 1
        if node and not self.literals[node]:
            self.literals[node] = self.add_signal()
            self.queue[self.queue_size] = node
            self.queue_size += 1
        return self.apply_phase(self.literals[node], literal & 1)

    @kernel
    def clear(self) -> None:
        for index in range(self.queue_size):
            self.literals[self.queue[index]] = 0
        self.queue_size = 0

    # Hooks for three-valued logic, which `DualRailEncoding` overrides.

    @kernel
    def start_query(self) -> None:
        self.solver.clear()

    @kernel
    def add_signal(self) -> int:
        return self.solver.add_variable()

    @kernel
    def apply_phase(self, signal: int, phase: int) -> int:
        return signal ^ phase

    @kernel
    def perturb_signal(self, signal: int) -> int:
        """As `Simulator.perturb_value`."""
        return signal ^ 1

    @kernel
    def is_in_core(self, signal: int) -> int:
        return self.solver.in_core[signal >> 1]  # type: ignore[no-any-return]

    @kernel
    def require_change(self, unless: int, old: int, new: int) -> None:
        """Require that the signal `new` loses the value of the signal `old`, or that `unless` is true."""
        self.solver.require_difference(unless, old, new)

    @kernel
    def add_gate(self, output: int, gate_type: int, left: int, right: int) -> None:
        self.solver.add_gate(output, gate_type, left, right)

"""A truth table to synthesize: its feasibility, its lower bounds and its initial solutions.

With the constants, Post's lattice leaves few classes of gate sets. An inverter and any AND-like gate are
functionally complete. Other sets express only monotone functions, conjunctions, disjunctions, parities or
single signals.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from cgpkit.circuits.networks.builder import convert_to_network
from cgpkit.circuits.networks.netlist import Netlist
from cgpkit.circuits.networks.network import Network
from cgpkit.circuits.networks.number import Tolerance
from cgpkit.circuits.networks.table import TruthTable, get_input_columns, unpack_bits
from cgpkit.circuits.optimization.approximation import ApproximateTable
from cgpkit.circuits.optimization.initial import portfolio
from cgpkit.circuits.optimization.library import COST_SCALE, Library
from cgpkit.circuits.optimization.objective import Objective, Solution
from cgpkit.circuits.optimization.preservation import compute_forbidden_outputs, find_violation
from cgpkit.circuits.optimization.simulation import PackedTable
from cgpkit.circuits.optimization.ternary import TernaryTable
from cgpkit.utils.errors import InputError

MAX_INITIAL_GATES = 100_000

type Completion = Callable[[int, int, int], int]
"""Given the input count, the on-set and the off-set, returns a matching column if its class has one."""


class TableProblem:
    """A function of few inputs, an objective and optional error bounds.

    Args:
        netlist: The user's circuit for `table`, if there is one.

    Attributes:
        completed_table: `table` with any don't-cares assigned that an incomplete library needs assigned.
        forbidden_outputs: For `LogicGraph.forbid_paths`, or None if new paths are allowed.

    Raises:
        InputError: The library cannot express the function, or the depth limit is below a lower bound.
    """

    def __init__(
        self,
        table: TruthTable,
        objective: Objective,
        tolerance: Tolerance | None = None,
        netlist: Netlist | None = None,
    ) -> None:
        self.table, self.objective, self.tolerance, self.netlist = table, objective, tolerance, netlist
        self.packed_table: PackedTable
        if netlist and objective.guarantees.unknowns:
            dont_cares = convert_to_network(netlist.dont_cares) if netlist.dont_cares else None
            self.packed_table = TernaryTable(convert_to_network(netlist), dont_cares)
        else:
            self.packed_table = ApproximateTable(table, tolerance) if tolerance else PackedTable(table)
        self.forbidden_outputs = None
        if netlist and objective.guarantees.paths:
            self.forbidden_outputs = compute_forbidden_outputs(convert_to_network(netlist))
        self.completed_table = _complete_table(table, objective.library)
        support_size, output_name = _find_largest_support(table, self.packed_table.exact_outputs)
        # No circuit is better than a balanced tree of the cheapest gate over that support.
        min_gate_count = max(support_size - 1, 0)
        min_depth = min_gate_count.bit_length()
        self.lower_bound = objective.get_rank(min_gate_count * COST_SCALE, min_depth)
        if self.lower_bound.violation:
            raise InputError(
                f"no circuit has depth {objective.max_depth}: the output {output_name} depends on "
                f"{support_size} inputs, which takes a depth of at least {min_depth}"
            )

    def map_networks(self, networks: Iterable[Network]) -> list[Solution]:
        """Map `networks` to the library, and omit those that it cannot express or that break a guarantee."""
        list_mappings, networks = (
            self.objective.library.list_mappings,
            filter(self.keeps_guarantees, networks),
        )
        return self.objective.evaluate_mapped(one for network in networks for one in list_mappings(network))

    def keeps_guarantees(self, network: Network) -> bool:
        """Return whether `network` has no new path or unknown that the objective forbids."""
        source, guarantees = self.netlist, self.objective.guarantees
        if source is None or not (guarantees.paths or guarantees.unknowns):
            return True
        return not find_violation(
            source, Library().to_netlist(network, source.input_names, source.output_names), guarantees
        )

    def construct_solutions(self, method: portfolio.ConstructionMethod, max_gates: int) -> list[Solution]:
        """Return the mappings of `method`'s network, or none if it needs more than `max_gates`."""
        return self.map_networks(portfolio.try_method(method, self.table.inputs, max_gates))

    def create_initial_solutions(self) -> tuple[Solution, list[Solution]]:
        """Return the baseline, which is the user's netlist if there is one, and all the quick solutions."""
        given: list[Solution] = []
        if self.netlist is not None:
            network = convert_to_network(self.netlist)
            given = self.map_networks([network])
            if not self.objective.library.free_inverters:
                given += self.objective.evaluate_mapped([network])
        solutions = given + self.map_networks(portfolio.build_arithmetic_circuits(self.completed_table))
        max_gates = min([MAX_INITIAL_GATES, *(2 * len(one.network.gates) for one in solutions)])
        solutions += self.construct_solutions(
            portfolio.make_unordered_diagram_method(self.completed_table), max_gates
        )
        solutions = [one for one in solutions if len(one.network.gates) <= MAX_INITIAL_GATES]
        if not solutions and not given and self.netlist and any(self.objective.guarantees):
            name = self.objective.library.name
            raise InputError(f"found no circuit of the gates {name} that keeps the guarantees; preserve less")
        if not solutions:
            raise InputError(f"the initial circuit exceeds the limit of {MAX_INITIAL_GATES:,} gates")
        return min(given or solutions), solutions


def _find_largest_support(table: TruthTable, outputs: Iterable[int]) -> tuple[int, str]:
    """Return the most inputs that one of `outputs` must depend on, and that output's name."""
    largest_size, name = 0, ""
    for output in outputs:
        column, care = table.columns[output], table.cares[output]
        on_set, off_set = unpack_bits(column, table.rows), unpack_bits(column ^ care, table.rows)
        shapes = [(-1, 2, 1 << index) for index in range(table.inputs)]  # axis 1 is that input
        size = sum(bool(np.any(on_set.reshape(shape) & off_set.reshape(shape)[:, ::-1])) for shape in shapes)
        if size > largest_size:
            largest_size, name = size, table.output_names[output]
    return largest_size, name


def _complete_table(table: TruthTable, library: Library) -> TruthTable:
    if library.is_complete:
        return table
    complete_column, class_name = _classify_library(library)
    columns = []
    for name, column, care in zip(table.output_names, table.columns, table.cares, strict=True):
        columns.append(complete_column(table.inputs, column, column ^ care))
        if (columns[-1] ^ column) & care:
            raise InputError(
                f"the gates {library.name} cannot express the output {name}: they make only {class_name}. "
                f"Add {library.missing_gate}"
            )
    return TruthTable(table.inputs, columns)


def _classify_library(library: Library) -> tuple[Completion, str]:
    if library.has_xor:
        return _complete_parity, "parities of the inputs"
    if "and" in library.costs and "or" in library.costs:
        return _complete_monotone, "monotone functions, which never fall when an input rises"
    if "and" in library.costs:
        return _complete_conjunction, "ANDs of inputs"
    if "or" in library.costs:
        return _complete_disjunction, "ORs of inputs"
    return partial(_complete_literal, can_invert="not" in library.costs), "functions of one input"


def _make_tautology(input_count: int) -> int:
    return (1 << (1 << input_count)) - 1


def _complete_monotone(input_count: int, on_set: int, _: int) -> int:
    for index, column in enumerate(get_input_columns(input_count)):
        on_set |= (on_set & ~column) << (1 << index)
    return on_set


def _complete_conjunction(input_count: int, on_set: int, _: int) -> int:
    product = _make_tautology(input_count) if on_set else 0
    for column in get_input_columns(input_count):
        if on_set & column == on_set:
            product &= column
    return product


def _complete_disjunction(input_count: int, on_set: int, off_set: int) -> int:
    total = 0 if off_set else _make_tautology(input_count)
    for column in get_input_columns(input_count):
        if not off_set & column:
            total |= column
    return total


def _complete_literal(input_count: int, on_set: int, off_set: int, *, can_invert: bool) -> int:
    columns = [0, _make_tautology(input_count), *get_input_columns(input_count)]
    if can_invert:
        columns += [column ^ _make_tautology(input_count) for column in columns]
    return next((column for column in columns if column & (on_set | off_set) == on_set), 0)


def _complete_parity(input_count: int, on_set: int, off_set: int) -> int:
    """Gaussian elimination over GF(2). A basis vector's pivot is its lowest row in the care set."""
    care, basis = on_set | off_set, list[int]()

    def eliminate(column: int) -> int:
        for vector in basis:
            pivot = (vector & care) & -(vector & care)
            if column & pivot:
                column ^= vector
        return column

    for column in (_make_tautology(input_count), *get_input_columns(input_count)):
        if (column := eliminate(column)) & care:
            basis.append(column)
    return eliminate(on_set) ^ on_set

"""LUTs by Shannon expansion, which suit a function without structure, such as a ROM or an S-box.

Any function of eight inputs is five 6-LUTs, and local moves do not find that from a factored netlist.
The expansion is known wherever its known inputs decide it, and reads only the inputs that it depends on.
"""

import itertools
from collections.abc import Sequence

from cgpkit.circuits.mapping.nodes import create_rows, extend_table
from cgpkit.circuits.mapping.view import MappedView
from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.optimization.windowing.insertion import Patch

_MAX_EXPANDED_INPUTS = 4  # each doubles the LUTs


class _Expansion:
    """Collects LUTs whose node indices start at `first_node`. A function is a column of all rows."""

    def __init__(self, input_count: int, lut_size: int, first_node: int) -> None:
        self.tables: list[int] = []
        self.fanins: list[list[int]] = []
        self._columns, self._lut_size, self._first_node = get_input_columns(input_count), lut_size, first_node
        self._row_mask = (1 << (1 << input_count)) - 1
        self._literals = {column: 2 * index + 2 for index, column in enumerate(self._columns)}

    def add_function(self, function: int) -> int:
        """Return the literal of a node that computes `function`."""
        if function not in self._literals:
            support = self._list_support(function)
            selects = support if len(support) <= self._lut_size else self._choose_selects(function, support)
            self._add_multiplexer(selects, self._list_cofactors(function, selects))
            self._literals[function] = 2 * (self._first_node + len(self.tables) - 1)
        return self._literals[function]

    def _list_cofactors(self, function: int, variables: Sequence[int]) -> list[int]:
        """Return a cofactor for each value of `variables`, whose first is the lowest bit."""
        cofactors = [function]
        for variable in variables:
            column, shift = self._columns[variable], 1 << variable
            halves = [one & ~column for one in cofactors] + [(one & column) >> shift for one in cofactors]
            cofactors = [half | half << shift for half in halves]
        return cofactors

    def _list_support(self, function: int) -> list[int]:
        variables = range(len(self._columns))
        return [one for one in variables if len(set(self._list_cofactors(function, [one]))) > 1]

    def _choose_phase(self, function: int) -> int:
        """Return `function` or its complement, so that both share a node. A constant becomes 0."""
        complement = function ^ self._row_mask
        return min((function, complement), key=lambda one: (one != 0, one not in self._literals, one))

    def _choose_selects(self, function: int, support: list[int]) -> Sequence[int]:
        """Return the select inputs of the multiplexer whose data inputs need the fewest LUTs, by estimate."""

        def estimate_luts(selects: Sequence[int]) -> int:
            cofactors = set(map(self._choose_phase, self._list_cofactors(function, selects)))
            sizes = [len(self._list_support(one)) for one in cofactors - self._literals.keys() - {0}]
            return sum((2 << max(size - self._lut_size, 0)) - 1 for size in sizes)

        counts = [count for count in (1, 2) if count + (1 << count) <= self._lut_size]
        return min(
            (one for count in counts for one in itertools.combinations(support, count)), key=estimate_luts
        )

    def _add_multiplexer(self, selects: Sequence[int], cofactors: list[int]) -> None:
        phases = list(map(self._choose_phase, cofactors))
        data = [one for one in dict.fromkeys(phases) if one]
        fanins, table = [2 * variable + 2 for variable in selects] + list(map(self.add_function, data)), 0
        for row in range(1 << len(fanins)):
            data_values, index = divmod(row, len(cofactors))
            value = data_values >> data.index(phases[index]) & 1 if phases[index] else 0
            table |= (value ^ (phases[index] != cofactors[index])) << row
        self.tables.append(extend_table(table, len(fanins)))
        self.fanins.append(fanins)


def expand_outputs(view: MappedView, lut_size: int, max_luts: float) -> Patch | None:
    """Return a patch that replaces all of `view`, or None if that needs more than `max_luts`."""
    input_count = view.first_gate - 1
    if not max_luts or input_count > lut_size + _MAX_EXPANDED_INPUTS:
        return None
    names = [f"n{index}" for index in range(input_count + len(view.outputs))]
    columns = view.to_netlist(names[:input_count], names[input_count:]).columns()
    expansion, replacements = _Expansion(input_count, lut_size, view.node_count), {}
    for node, column in zip((view.outputs >> 1).tolist(), columns, strict=True):
        if node >= view.first_gate:
            replacements[node] = expansion.add_function(column)
        if len(expansion.tables) > max_luts:
            return None
    rows = create_rows(list(map(len, expansion.fanins)), expansion.tables, expansion.fanins)
    return Patch(view.node_count, rows.tolist(), list(replacements), list(replacements.values()))

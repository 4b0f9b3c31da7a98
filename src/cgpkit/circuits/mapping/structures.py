"""A table of small trees of cells, indexed for matching incompletely specified functions.

For each support size, the entries are sorted by cost and stored bit-sliced: one bit set of entries for each
row of the truth table. Intersecting the sets of the care rows leaves the entries that match.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from cgpkit.circuits.mapping.nodes import MAX_FANINS, VARIABLES
from cgpkit.circuits.mapping.technology import CellTechnology
from cgpkit.circuits.networks.gates import Gate
from cgpkit.circuits.optimization.library import COST_SCALE, INFINITE_COST
from cgpkit.jit.struct import Ints, Struct, Words

MAX_TREE_CELLS = 3
BLOCK_WORDS = 8
BLOCK_LENGTH = 64 * BLOCK_WORDS
TREE_LENGTH = 1 + MAX_TREE_CELLS * (1 + MAX_FANINS)
VARIABLE_BITS = 3

_BUFFER, _INVERTER = (1, 0b10), (1, 0b01)


@dataclass(frozen=True)
class StructureParameters:
    """The size of a `StructureTable`.

    Attributes:
        max_trees: Of those with several cells, the cheapest are used.
        max_repeated_leaves: The leaves of a tree that may repeat another's variable.
        max_alternatives: The entries for one truth table.
        max_extra_cost: Of an alternative over the cheapest, in units of the smallest two-input cell.
        max_entries: For one support size, apart from single cells.
    """

    max_trees: int = 2500
    max_repeated_leaves: int = 2
    max_alternatives: int = 4
    max_extra_cost: float = 1.5
    max_entries: int = 32768


class _Tree(NamedTuple):
    """`children` has a tree or None, which is a leaf, for each pin."""

    cost: int
    leaf_count: int
    node_type: int
    children: tuple[_Tree | None, ...]


class StructureTable(Struct):
    """Only the smallest cell of each function appears in it."""

    first_blocks: Ints  # by support size, and then the end
    block_offsets: Ints  # by block: its start in `columns`
    columns: Words  # by block, then row: the bit set of the entries that are 1 there
    costs: Words  # by entry
    entry_trees: Ints
    entry_variables: Ints  # the variable of each leaf, in `VARIABLE_BITS` bits each
    trees: Ints  # the cell count; then each cell's type and pins. A pin is a leaf, or 6 + an earlier cell

    def __init__(
        self, gates: Sequence[Gate], gate_costs: Sequence[int], parameters: StructureParameters
    ) -> None:
        trees = _list_trees(gates, gate_costs, parameters.max_trees)
        self.trees = np.array([_flatten_tree(tree) for tree in trees], np.int32)
        found: list[list[Words]] = [[] for _ in range(MAX_FANINS + 1)]
        for index, tree in enumerate(trees):
            repeat_count = parameters.max_repeated_leaves if tree.leaf_count > 1 else 0
            for size in range(
                max(tree.leaf_count - repeat_count, min(tree.leaf_count, 1)), tree.leaf_count + 1
            ):
                leaves, codes = _list_assignments(tree.leaf_count, size)
                values = _evaluate_tree(tree, gates, iter(leaves)) + np.zeros_like(codes)
                tables, first = np.unique(values, return_index=True)
                found[size].append(np.stack(np.broadcast_arrays(tables, tree.cost, index, codes[first])))
        is_single = np.array([not any(tree.children) for tree in trees])
        groups = [_select_entries(parts, size, is_single, parameters) for size, parts in enumerate(found)]
        _, costs, entry_trees, variables = np.hstack(groups)
        self.costs = costs.copy()
        self.entry_trees, self.entry_variables = entry_trees.astype(np.int32), variables.astype(np.int32)
        block_counts = [group.shape[1] // BLOCK_LENGTH for group in groups]
        self.first_blocks = np.cumsum([0, *block_counts], dtype=np.int32)
        lengths = np.repeat(BLOCK_WORDS << np.arange(len(groups)), block_counts)
        self.block_offsets = (np.cumsum(lengths) - lengths).astype(np.int32)
        bits = [
            (group[0].reshape(-1, 1, BLOCK_LENGTH) >> np.arange(1 << size)[:, None] & 1)
            .astype(np.uint8)
            .ravel()
            for size, group in enumerate(groups)
        ]
        self.columns = np.packbits(np.concatenate(bits), bitorder="little").view(np.int64)


_create_table = lru_cache(maxsize=2)(StructureTable)


def get_structure_table(technology: CellTechnology, parameters: StructureParameters) -> StructureTable:
    """Return the table of the usable cells. It is slow to build, so the searches of a front share it."""
    count = technology.usable_count
    return _create_table(
        tuple(technology.gates[:count]), tuple(technology.tables.costs[:count].tolist()), parameters
    )


def _list_trees(gates: Sequence[Gate], costs: Sequence[int], max_count: int) -> list[_Tree]:
    """Return all single cells, and the cheapest trees of two and three."""
    smallest: dict[tuple[int, int], _Tree] = {}
    for node_type, gate in enumerate(gates):
        smallest.setdefault(
            (gate.arity, gate.table), _Tree(costs[node_type], gate.arity, node_type, (None,) * gate.arity)
        )
    cells = [tree for key, tree in smallest.items() if key[0] and key != _BUFFER]
    inverter = smallest.get(_INVERTER)

    def attach_children(tops: Sequence[_Tree], children: Sequence[_Tree]) -> Iterator[_Tree]:
        for top in tops:
            for pin in _list_distinct_pins(gates[top.node_type], top.children):
                for child in children:
                    if (leaf_count := top.leaf_count + child.leaf_count - 1) > MAX_FANINS:
                        continue
                    if not (top is inverter and child.node_type == top.node_type and child is not inverter):
                        pins = (*top.children[:pin], child, *top.children[pin + 1 :])
                        yield _Tree(top.cost + child.cost, leaf_count, top.node_type, pins)

    def get_cheapest(trees: Sequence[_Tree]) -> list[_Tree]:
        return sorted(dict.fromkeys(trees), key=lambda tree: tree.cost)[:max_count]

    pairs = get_cheapest(list(attach_children(cells, cells)))
    return [
        *smallest.values(),
        *get_cheapest([*pairs, *attach_children(cells, pairs), *attach_children(pairs, cells)]),
    ]


@cache
def list_symmetric_pins(table: int, arity: int) -> list[tuple[int, int]]:
    """Return the pairs of pins, in ascending order, that can be swapped without changing the function."""
    return [
        (low, high)
        for low, high in itertools.combinations(range(arity), 2)
        if all(
            table >> row & 1 == table >> (row ^ 1 << low ^ 1 << high) & 1
            for row in range(1 << arity)
            if row >> low & 1 > row >> high & 1
        )
    ]


def _list_distinct_pins(gate: Gate, children: Sequence[_Tree | None]) -> list[int]:
    """Return the free pins, without those that are symmetric to an earlier free pin."""
    repeated = {high for low, high in list_symmetric_pins(gate.table, gate.arity) if not children[low]}
    return [pin for pin, child in enumerate(children) if not child and pin not in repeated]


@cache
def _list_assignments(leaf_count: int, size: int) -> tuple[Words, Words]:
    """Return, for each way to put all `size` variables on the leaves, each leaf's table and their code."""
    rows = [row for row in itertools.product(range(size), repeat=leaf_count) if len(set(row)) == size]
    variables = np.array(rows, np.int64).reshape(len(rows), leaf_count)
    return np.take(VARIABLES, variables.T), (variables << VARIABLE_BITS * np.arange(leaf_count)).sum(axis=1)


def _evaluate_tree(tree: _Tree, gates: Sequence[Gate], leaves: Iterator[Words]) -> Words:
    operands = [_evaluate_tree(child, gates, leaves) if child else next(leaves) for child in tree.children]
    return gates[tree.node_type].value(*operands)  # type: ignore[return-value]


def _flatten_tree(tree: _Tree) -> list[int]:
    rows: list[list[int]] = []
    leaves = itertools.count()

    def add_cell(cell: _Tree) -> int:
        pins = [add_cell(child) if child else next(leaves) for child in cell.children]
        rows.append([cell.node_type, *pins, *[0] * (MAX_FANINS - len(pins))])
        return MAX_FANINS + len(rows) - 1

    add_cell(tree)
    return [len(rows), *itertools.chain(*rows), *[0] * (MAX_TREE_CELLS - len(rows)) * (1 + MAX_FANINS)]


def _select_entries(
    parts: list[Words], size: int, is_single: Words, parameters: StructureParameters
) -> Words:
    """Return the columns (table, cost, tree, variables) to keep, by cost, and padded to whole blocks."""
    entries = np.hstack([np.zeros((4, 0), np.int64), *parts])
    for variable in range(size):
        entries = entries[:, (entries[0] ^ entries[0] >> (1 << variable)) & ~VARIABLES[variable] != 0]
    entries = entries[:, np.lexsort((entries[1], entries[0]))]
    first = np.searchsorted(entries[0], entries[0])
    is_kept = np.arange(len(first)) - first < parameters.max_alternatives
    entries = entries[:, is_kept & (entries[1] <= entries[1][first] + parameters.max_extra_cost * COST_SCALE)]
    tie_breaks = np.random.default_rng(0).random(entries.shape[1])
    entries = entries[:, np.lexsort((tie_breaks, entries[1]))]
    entries = entries[:, (np.arange(entries.shape[1]) < parameters.max_entries) | is_single[entries[2]]]
    padding = np.tile([[0], [INFINITE_COST], [0], [0]], -entries.shape[1] % BLOCK_LENGTH)
    return np.hstack([entries, padding])

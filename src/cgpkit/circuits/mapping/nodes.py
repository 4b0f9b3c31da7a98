"""A mapped node's row, and operations on its truth table.

A row is the node's type, six fanin literals, its arity and the halves of its table. A table has 64 bits,
and does not depend on the variables beyond the arity. No literal is complemented, and a constant is a
node without fanins, so that the literal 0 only pads a row.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cgpkit.circuits.networks.table import get_input_columns
from cgpkit.circuits.optimization.windowing.view import ARITY_COLUMN
from cgpkit.jit.bits import shift_right, to_signed
from cgpkit.jit.struct import Ints, kernel

MAX_FANINS, ROW_LENGTH = 6, 10
TABLE_COLUMN = ARITY_COLUMN + 1

VARIABLES = tuple(map(to_signed, get_input_columns(MAX_FANINS)))
"""The table of each variable."""


def extend_table(table: int, arity: int) -> int:
    """Return the 64-bit form of a table of 2**`arity` bits."""
    return to_signed(table * ((1 << 64) - 1) // ((1 << (1 << arity)) - 1))


def read_tables(rows: Ints) -> list[int]:
    """Return the table of each of `rows`, with 2**arity bits."""
    tables = rows[:, TABLE_COLUMN:].copy().view(np.uint64)[:, 0]
    unused_bits = (64 - (1 << rows[:, ARITY_COLUMN])).astype(np.uint64)
    return (tables << unused_bits >> unused_bits).tolist()  # type: ignore[no-any-return]


def create_rows(types: Sequence[int], tables: Sequence[int], fanins: Sequence[Sequence[int]]) -> Ints:
    """`tables` are in their 64-bit form, and `fanins` are literals."""
    rows = np.zeros((len(types), ROW_LENGTH), np.int32)
    rows[:, 0], rows[:, ARITY_COLUMN] = types, list(map(len, fanins))
    is_used = np.arange(MAX_FANINS) < rows[:, ARITY_COLUMN, None]
    rows[:, 1:ARITY_COLUMN][is_used] = [literal for literals in fanins for literal in literals]
    rows[:, TABLE_COLUMN:] = np.array(tables, np.int64).view(np.int32).reshape(-1, 2)
    return rows


@kernel
def get_table(row: Ints) -> int:
    return row[TABLE_COLUMN] & 0xFFFFFFFF | row[TABLE_COLUMN + 1] << 32  # type: ignore[no-any-return]


@kernel
def set_function(row: Ints, node_type: int, arity: int, table: int) -> None:
    """Also clear the fanins."""
    for pin in range(MAX_FANINS):
        row[1 + pin] = 0
    row[0], row[ARITY_COLUMN], row[TABLE_COLUMN], row[TABLE_COLUMN + 1] = node_type, arity, table, table >> 32


@kernel
def flip_variable(table: int, variable: int) -> int:
    """Return `table` with `variable` complemented."""
    mask = VARIABLES[variable]
    return shift_right(table & mask, 1 << variable) | (table & ~mask) << (1 << variable)


@kernel
def _evaluate_pair(logic: Any, table: int, x0: Any, x1: Any) -> Any:
    low = logic.select_value(x0, -(table >> 1 & 1), -(table & 1))
    return logic.select_value(x1, logic.select_value(x0, -(table >> 3 & 1), -(table >> 2 & 1)), low)


@kernel
def _evaluate_triple(logic: Any, table: int, x0: Any, x1: Any, x2: Any) -> Any:
    return logic.select_value(
        x2, _evaluate_pair(logic, table >> 4, x0, x1), _evaluate_pair(logic, table, x0, x1)
    )


@kernel
def evaluate_row(logic: Any, row: Ints, x0: Any, x1: Any, x2: Any, x3: Any, x4: Any, x5: Any) -> Any:
    """Compute a node on words or vectors, by Shannon expansion with `logic.select_value`."""
    table, arity = get_table(row), row[ARITY_COLUMN]
    if arity <= 2:
        return _evaluate_pair(logic, table, x0, x1)
    if arity == 3:
        return _evaluate_triple(logic, table, x0, x1, x2)
    result = half = x0
    for fifth in range(1 + (arity > 5)):
        for fourth in range(1 + (arity > 4)):
            high = _evaluate_triple(logic, table >> 8, x0, x1, x2)
            quarter = logic.select_value(x3, high, _evaluate_triple(logic, table, x0, x1, x2))
            half = logic.select_value(x4, quarter, half) if fourth else quarter
            table >>= 16
        result = logic.select_value(x5, half, result) if fifth else half
    return result

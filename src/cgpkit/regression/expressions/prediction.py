"""Validating a user's table, and evaluating a formula on it."""

import math
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.utils.errors import InputError, make_unknown_name_error
lazy from cgpkit.regression.io.dates import DateError, count_days, read_dates

RANGE_MARGIN = 0.05
"""New rows from the same source often lie this fraction of a column's range outside it."""
_BLOCK_ROW_COUNT = 16_384  # a block stays in the CPU cache between validation and evaluation


def compute_predictions(
    genome: Genome, X: Any, ranges: Sequence[tuple[float, float]] = ()
) -> tuple[NDArray[np.float64], bool, NDArray[np.bool_] | None]:
    """Return an array of shape (targets, rows), and whether all its values are finite.

    With `ranges` for the inputs that the formula uses, also return `find_outside_rows` if there are any.
    """
    names, addresses = genome.input_names, graphs.get_used_inputs(genome)
    if (keys := _get_column_keys(X)) is None:
        table, indices = _require_column_count(_convert_to_floats(X, "X"), len(names)), addresses
    else:
        names = tuple(names[address] for address in addresses)
        table, indices = _select_columns(X, keys, names), list(range(len(names)))
    is_row_major = table.flags.c_contiguous
    predictions, all_finite = np.empty((genome.grid.outputs, len(table))), True
    limits, is_inside = [_widen_range(*bounds) for bounds in ranges], True
    with np.errstate(all="ignore"):
        if not is_row_major:
            _require_finite(table, 0, names)
        for start in range(0, len(table), _BLOCK_ROW_COUNT):
            rows = slice(start, start + _BLOCK_ROW_COUNT)
            if is_row_major:
                _require_finite(table[rows], start, names)
            columns = {
                address: np.ascontiguousarray(table[rows, index])
                for address, index in zip(addresses, indices, strict=True)
            }
            for column, (low, high) in zip(columns.values(), limits, strict=False):
                is_inside = is_inside and low <= column.min() and column.max() <= high
            for target, values in enumerate(graphs.evaluate_outputs(genome, columns.__getitem__)):
                predictions[target, rows] = values
                all_finite = all_finite and _is_finite(predictions[target, rows])
    return predictions, all_finite, None if is_inside else find_outside_rows(table[:, indices], ranges)


def _widen_range(low: float, high: float) -> tuple[float, float]:
    margin = RANGE_MARGIN * high - RANGE_MARGIN * low
    return low - margin, high + margin


def find_outside_rows(table: NDArray[np.float64], ranges: Sequence[tuple[float, float]]) -> NDArray[np.bool_]:
    """Whether each cell is outside its column's range by more than RANGE_MARGIN of that range."""
    lows, highs = np.reshape([_widen_range(*bounds) for bounds in ranges], (-1, 2)).T
    return (table < lows) | (table > highs)  # type: ignore[no-any-return]


def split_columns(X: Any, names: Sequence[str]) -> dict[str, Any]:
    """The columns of a table by their own names, or those of an array by `names`."""
    if (keys := _get_column_keys(X)) is not None:
        return {str(key): X[key] for key in keys}
    table = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    return dict(zip(names, _require_column_count(table, len(names)).T, strict=True))


def convert_dates(genome: Genome, X: Any, origins: Mapping[str, date], date_format: str | None) -> Any:
    """Return the columns of `X` by name, with the date columns that `genome` uses as days from `origins`."""
    if not origins:
        return X
    names = genome.input_names
    columns = split_columns(X, names)
    for name in (names[address] for address in graphs.get_used_inputs(genome)):
        if name in origins and name in columns:
            columns[name] = _convert_to_days(columns[name], name, origins[name], date_format)
    return columns


def _convert_to_days(column: Any, name: str, origin: date, date_format: str | None) -> NDArray[np.float64]:
    cells = np.asarray(column)
    if cells.ndim != 1:
        raise InputError(f"column {name!r} must have one date for each row, not shape {cells.shape}")
    try:
        days = count_days(
            cells if cells.dtype.kind == "M" else read_dates(cells.tolist(), date_format), origin
        )
    except DateError as error:
        raise InputError(
            f"column {name!r}, row {error.index}: {error}. Pass datetime values or ISO 8601 text, "
            f"or pass days since {origin} to the model's `formula.predict`"
        ) from None
    return _fill_masked(days, column)


def _get_column_keys(X: Any) -> Any:
    """The column keys of a mapping, a record array, or a pandas, Polars or Arrow table. Otherwise None."""
    if isinstance(X, np.ndarray):
        return X.dtype.names
    for attribute in ("column_names", "columns"):
        if hasattr(type(X), attribute):
            return list(getattr(X, attribute))
    return list(X.keys()) if hasattr(X, "keys") else None


def _require_column_count(table: NDArray[Any], column_count: int) -> NDArray[Any]:
    if table.ndim != 2 or table.shape[1] != column_count:
        raise InputError(f"X must have {column_count} columns, as in the fit, but its shape is {table.shape}")
    return table


def _select_columns(X: Any, keys: Sequence[Any], names: Sequence[str]) -> NDArray[np.float64]:
    key_names = list(map(str, keys))
    columns = []
    for name in names:
        if name not in key_names:
            raise make_unknown_name_error("column", name, key_names)
        columns.append(column := _convert_to_floats(X[keys[key_names.index(name)]], f"column {name!r}"))
        if column.ndim != 1 or len(column) != len(columns[0]):
            raise InputError(f"column {name!r} must have one number for each row, not shape {column.shape}")
    return np.array(columns).T if columns else np.empty((len(X[keys[0]] if keys else X), 0))


def _convert_to_floats(values: Any, label: str) -> NDArray[np.float64]:
    """`astype` alone would turn dates into numbers, and drop masks and imaginary parts."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        return _fill_masked(array.astype(np.float64, copy=False), values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must hold real numbers: {error}") from None


def _fill_masked(array: NDArray[np.float64], source: Any) -> NDArray[np.float64]:
    """Set NaN where `source` is masked. Comparing class names avoids the slow import of `numpy.ma`."""
    is_masked = any(base.__name__ == "MaskedArray" for base in type(source).__mro__)
    return np.where(source.mask, np.nan, array) if is_masked else array


def _is_finite(values: NDArray[np.float64]) -> bool:
    """A sum of squares is the fastest test, but large finite values overflow it."""
    flat = values.ravel("K")
    return math.isfinite(np.vdot(flat, flat)) or bool(np.isfinite(values).all())


def _require_finite(block: NDArray[np.float64], first_row: int, names: Sequence[str]) -> None:
    if not _is_finite(block):
        row, column = np.argwhere(~np.isfinite(block))[0]
        location = f"row {first_row + row}, column {names[column]!r}"
        raise InputError(f"X contains NaN or infinity, first in {location}")

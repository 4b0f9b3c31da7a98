"""Parsing numbers and missing values in cells, and reporting the cells that are invalid."""

import itertools
import math
import re
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from cgpkit.utils.errors import InputError

type Cells = Sequence[object]
"""A row or a column. A text file has only strings; a workbook also has numbers and dates."""

type Lines = NDArray[np.int64]
"""The line number in the file of each row."""

_MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."})

# Excel translates its error values (#VALUE!, #WERT!); LibreOffice numbers some of its own.
_ERROR_VALUE = re.compile(r"#[\u00a1\u00bf]?[^\W\d][\w/. ]*[!?]|#(nv|n/d|n/b|getting_data)|err:\d{3}")
# The minus sign and the full-width forms. NFKC would also turn a superscript into a digit.
_TO_ASCII = {0x2212: ord("-")} | {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_FLOAT_LIST = list[float]  # built once, since `parse_column` is called for each chunk
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " \u00a0\u202f\u2009'\u2019"  # the spaces and apostrophes that separate thousands
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other}{_SPACES}]\d{{3}})+|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_TO_FLOAT_SYNTAX = {
    mark: str.maketrans({mark: "."} | dict.fromkeys(other + _SPACES)) for mark, other in _OTHER_MARK.items()
}
_MAX_REPORTED_ERRORS = 8
_UNCACHED = "formula without a cached value"
_UNCACHED_HINT = "Open the file in a spreadsheet program and save it, to store the formulas' results."


def parse_cell(cell: object, mark: str) -> float | None:
    """Return the number, NaN for a missing value, or None for text. `mark` is the decimal mark."""
    if isinstance(cell, float):
        return cell
    if not isinstance(cell, str):
        return math.nan if cell is None else parse_cell(str(cell), ".")
    if mark == "." and cell and "_" not in cell:  # float() would read 2020_01 as a number
        try:
            return float(cell)
        except ValueError:
            pass
    text = cell.strip().translate(_TO_ASCII).lower()
    if text in _MISSING_VALUES:
        return math.nan
    if _NUMBER_PATTERNS[mark].fullmatch(text):
        return float(text.translate(_TO_FLOAT_SYNTAX[mark]))
    if _ERROR_VALUE.fullmatch(text):
        return math.nan
    return math.inf if text.lstrip("+-") in ("inf", "infinity") else None


def parse_column(cells: Cells, mark: str) -> tuple[NDArray[np.float64], list[int]]:
    """Return the values, and the indices of the text cells, whose value is NaN."""
    try:
        # msgspec rounds as float() does, several times faster, but accepts only JSON's number syntax.
        floats = msgspec.convert(cells if mark == "." else _swap_marks(cells), _FLOAT_LIST, strict=False)
    except msgspec.ValidationError, TypeError:
        values = [parse_cell(cell, mark) for cell in cells]
        return np.array(values, np.float64), [index for index, value in enumerate(values) if value is None]
    return np.frombuffer(struct.pack(f"{len(cells)}d", *floats)), []  # twice as fast as np.array


def _swap_marks(cells: Cells) -> Cells:
    """Decimal commas become points. A point becomes invalid syntax, so that `parse_cell` decides."""
    swapped = "\n".join(cells).replace(".", "?").replace(",", ".").split("\n")  # type: ignore[arg-type]
    return swapped if len(swapped) == len(cells) else [""]


def is_missing(cell: object) -> bool:
    value = parse_cell(cell, ".")
    return value is not None and math.isnan(value)


def is_number(cell: object) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    return not is_missing(cell) and any(parse_cell(cell, mark) is not None for mark in _OTHER_MARK)


def get_text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def join_text(cells: Cells) -> str:
    """The string cells, one on each line, so that one search covers a column."""
    try:
        return "\n".join(cells)  # type: ignore[arg-type]
    except TypeError:
        return "\n".join([cell for cell in cells if type(cell) is str])


def detect_decimal_mark(columns: Iterable[Cells], lines: Iterable[int], assume_point: bool) -> str | None:
    """Return the mark of the first cell that parses with only one mark, or None if no cell has a mark.

    A cell such as 1,234 or 1.234 parses with both. If there are only such cells, InputError is raised,
    except that `assume_point` accepts 1.234 as having a decimal point.
    """
    candidates = [cells for cells in columns if "." in (text := join_text(cells)) or "," in text]
    ambiguous_cell = assumed_mark = None
    for line, *cells in zip(lines, *candidates, strict=True) if candidates else ():
        for cell in cells:
            if isinstance(cell, str) and ("." in cell or "," in cell) and cell.strip() != ".":
                marks = [mark for mark in _OTHER_MARK if parse_cell(cell, mark) is not None]
                if len(marks) == 1:
                    return marks[0]
                if marks and assume_point and "." in cell:
                    assumed_mark = "."
                elif marks:
                    ambiguous_cell = ambiguous_cell or f"line {line}: {cell.strip()!r}"
    if ambiguous_cell:
        raise InputError(
            f"{ambiguous_cell} may have a decimal mark or a thousands mark; give --decimal . or --decimal ,"
        )
    return assumed_mark


@dataclass
class _CellError:
    line: int
    cell: str
    count: int = 0


@dataclass
class CellErrorReport:
    """For each column and kind of invalid cell, the first one and the count.

    Attributes:
        missing_hint: The advice for missing values. If None, they are valid.
        text_hint: The advice for a column that is mostly text.
        errors: By column name and kind of error.
    """

    missing_hint: str | None
    text_hint: str
    errors: dict[tuple[str, str], _CellError] = field(default_factory=dict)

    def add_column(
        self, name: str, cells: Cells, values: NDArray[np.float64], text_indices: list[int], lines: Lines
    ) -> None:
        """Record the invalid cells. `values` and `text_indices` are the results of `parse_column`."""
        texts = set(text_indices)
        invalid = np.isinf(values) if self.missing_hint is None else ~np.isfinite(values)
        for index in sorted(texts.union(np.flatnonzero(invalid).tolist())):
            cell = get_text(cells[index])
            if index in texts:
                kind = _UNCACHED if cell.startswith("=") else "text"
            else:
                kind = "infinite" if np.isinf(values[index]) else "missing"
            self.errors.setdefault((name, kind), _CellError(lines[index], cell)).count += 1

    def format_message(self, row_count: int) -> str:
        lines = ["some cells are not numbers"]
        for (name, kind), error in itertools.islice(self.errors.items(), _MAX_REPORTED_ERRORS):
            location = "on" if error.count == 1 else f"on {error.count:,} lines, first on"
            example = f" ({error.cell!r:.40})" if error.cell else ""
            lines.append(f"  column {name!r}: {kind} {location} line {error.line}{example}")
        if len(self.errors) > _MAX_REPORTED_ERRORS:
            lines.append(f"  and {len(self.errors) - _MAX_REPORTED_ERRORS:,} more")
        hints = [self._get_hint(kind, error, row_count) for (_, kind), error in self.errors.items()]
        return "\n".join(lines + [hint for hint in dict.fromkeys(hints) if hint])

    def _get_hint(self, kind: str, error: _CellError, row_count: int) -> str | None:
        if kind != "text":
            return {"missing": self.missing_hint, _UNCACHED: _UNCACHED_HINT}.get(kind)
        if is_number(error.cell):
            return "Use one decimal mark throughout, and name it with --decimal."
        if 2 * error.count > row_count:
            return self.text_hint
        return "Correct the cells, or leave out lines that are not data with --skip-lines."


_EMPTY_SUFFIX = re.compile(r"\A(?:(-?\d+)\.0|(\d{4}-\d\d-\d\d) 00:00:00)\Z")


def format_label(cell: object) -> str:
    """A label as text. Workbooks and pandas may store the label 1 as 1.0, and a date as its midnight."""
    return _EMPTY_SUFFIX.sub(r"\1\2", str(cell).strip())


def encode_labels(column: Cells) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """The distinct labels in sorted order, and each cell's index among them, which is NaN if it is blank."""
    texts = {cell: format_label(cell) for cell in set(column) if get_text(cell)}
    labels = tuple(sorted(set(texts.values())))
    codes = {label: index for index, label in enumerate(labels)}
    return labels, np.array([codes[texts[cell]] if cell in texts else np.nan for cell in column], np.float64)

"""Reading selected columns of a table file as numbers, and writing numbers as CSV."""

import array
import csv
import itertools
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from cgpkit.regression.io import cells, classes, dates, detection
from cgpkit.regression.io.cells import CellErrorReport, Cells, Lines, get_text
from cgpkit.regression.io.sheets import Sheet, TableLayout, open_sheets, parse_line_ranges
from cgpkit.utils.errors import InputError, make_unknown_name_error, require_choice
from cgpkit.utils.files import PathLike

_WRITE_BLOCK_ROW_COUNT = 8192

_log = logging.getLogger("cgpkit")


@dataclass(frozen=True)
class TableReaderParameters:
    """Tuning constants of the table reader, which converts a file one chunk of rows at a time.

    Attributes:
        first_chunk_cell_count: Cells added to the first chunk, in which any unambiguous number
            determines the decimal mark.
        chunk_row_count: Rows in each later chunk. Smaller chunks cost more calls, and much larger ones
            do not fit in the CPU cache.
        sample_cell_count: Cells at the top of a column that determine whether it holds dates or text.
    """

    first_chunk_cell_count: int = 300_000
    chunk_row_count: int = 400
    sample_cell_count: int = 15


class NumericColumns(NamedTuple):
    """The selected columns of a table.

    Attributes:
        values: A row for each line of data. A missing value is NaN.
        lines: Each row's line number in the file.
        date_origins: For each date column, the date from which its values count days.
        summary_rows: By row index, the evidence that a row summarizes others.
        labels: For each column of labels, the distinct ones in sorted order. Its values are their indices.
    """

    values: NDArray[np.float64]
    lines: Lines
    date_origins: Mapping[str, date]
    summary_rows: Mapping[int, str]
    labels: Mapping[str, tuple[str, ...]]


@contextmanager
def open_table(
    path: PathLike,
    expected: Collection[str],
    layout: TableLayout,
    parameters: TableReaderParameters | None = None,
) -> Iterator[TableReader]:
    """Yield the sheet whose header has the most `expected` names. An InputError gets `path` as a prefix."""
    parameters = parameters or TableReaderParameters()
    try:
        if layout.decimal is not None:
            require_choice("decimal mark", layout.decimal, (".", ","))
        dates.require_date_format(layout.date_format)
        expected = set(map(detection.normalize_name, expected)) - {""}
        with open_sheets(Path(path), expected, layout) as sheets:
            tables = {
                name: TableReader(sheet, expected, layout, parameters) for name, sheet in sheets.items()
            }
            tables = {name: table for name, table in tables.items() if table.names}
            if not tables:
                raise InputError("the file is empty")
            scores = {name: detection.count_matches(table.names, expected) for name, table in tables.items()}
            best = [name for name in tables if scores[name] == max(scores.values())]
            if len(best) > 1:
                raise InputError(f"choose one of the sheets {', '.join(map(repr, best))} with --sheet")
            yield tables[best[0]]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class TableReader:
    """A reader that is positioned below a sheet's header. `read_columns` can be called once.

    Attributes:
        names: The column names. An unnamed column is called "column 3" if it has content, and else "".
    """

    def __init__(
        self, sheet: Sheet, expected: Collection[str], layout: TableLayout, parameters: TableReaderParameters
    ) -> None:
        self._rows, self._assume_point = sheet
        self._decimal_mark, self._date_format = layout.decimal, layout.date_format
        self._parameters = parameters
        self._skipped_lines = parse_line_ranges(layout.skip_lines)
        for skipped in self._skipped_lines:
            self._rows = _clear_rows(self._rows, skipped)
        head = list(itertools.islice(self._rows, detection.HEAD_ROW_COUNT))
        self._header_line, names = detection.find_header(head, expected)
        self._head = head[self._header_line :]
        self._units_index = detection.find_units_row(self._head)
        if self._units_index is not None:
            self._head[self._units_index] = ()
        nonblank = {index for row in self._head for index, cell in enumerate(row) if get_text(cell)}
        while names and not names[-1]:
            names.pop()
        self.names = [
            name or (f"column {index + 1}" if index in nonblank else "") for index, name in enumerate(names)
        ]

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`."""
        name = detection.normalize_name(name)
        if self.names.count(name) > 1:
            raise InputError(f"line {self._header_line}: two columns are named {name!r}; rename one")
        if name and name in self.names:
            return self.names.index(name)
        error = make_unknown_name_error("column", name, [known for known in self.names if known][:50])
        if all(cells.parse_cell(known, ".") is not None for known in self.names):
            raise InputError(f"no column {name!r}: the table needs a header line that names its columns")
        if len(self.names) == 1 or any(delimiter in known for known in self.names for delimiter in ",;|"):
            raise InputError(f"{error}. If the columns were not split, give --delimiter")
        raise error

    def has_dates(self, name: str) -> bool:
        """Whether dates outnumber the other values at the top of the column."""
        sample = self._sample_column(self.find_column(name))
        return 2 * sum(dates.is_date(cell, self._date_format) for cell in sample) > len(sample)

    def has_labels(self, name: str) -> bool:
        """Whether text other than dates outnumbers the other values at the top of the column."""
        sample = self._sample_column(self.find_column(name))
        return 2 * sum(not cells.is_number(cell) for cell in sample) > len(sample) and not self.has_dates(
            name
        )

    def read_columns(
        self,
        names: Sequence[str],
        *,
        missing_hint: str | None,
        text_hint: str = "",
        date_origins: Mapping[str, date | None] = frozendict(),
        label_names: Collection[str] = (),
        target_names: Collection[str] = (),
        classify: bool = False,
    ) -> NumericColumns:
        """Read the columns `names`. Text and infinities raise InputError.

        Args:
            missing_hint: Advice for the error on missing values. With None, they are read as NaN.
            text_hint: Advice for the error on a column of text.
            date_origins: The date columns. An origin of None becomes the earliest date in any of them.
            label_names: The columns that hold labels, not quantities.
            target_names: The columns that are read as labels if they look like classes.
            classify: Read `target_names` as classes, even if they hold numbers.
        """
        if self._units_index is not None:
            _log.warning("Line %d is read as units, not as data.", self._header_line + 1 + self._units_index)
        indices = {name: self.find_column(name) for name in names}
        date_cells: dict[str, list[object]] = {name: [] for name in names if name in date_origins}
        label_cells: dict[str, list[object]] = {name: [] for name in names if name in label_names}
        class_cells: dict[str, list[object]] = {
            name: [] for name in target_names if classify or self.has_labels(name)
        }
        raw_cells = date_cells | label_cells | class_cells
        label_columns = [index for index in range(len(self.names)) if self._may_have_labels(index)]
        report = CellErrorReport(missing_hint, text_hint)
        labels: dict[int, str] = {}
        # These grow in place, whereas concatenating chunks would double the peak memory.
        value_buffer, line_buffer = array.array("d"), array.array("q")
        for lines, columns in self._read_chunks():
            numeric = {name: columns[index] for name, index in indices.items() if name not in raw_cells}
            value_buffer.frombytes(self._convert_chunk(names, numeric, lines, report).T.tobytes())
            for name, column in raw_cells.items():
                column += columns[indices[name]]
            for index in label_columns:
                labels.update(detection.find_labels(columns[index], first_index=len(line_buffer)))
            line_buffer.frombytes(lines.tobytes())
        if not line_buffer:
            raise InputError(f"there are no rows below the header on line {self._header_line}")
        lines = np.frombuffer(line_buffer, np.int64)
        values = np.frombuffer(value_buffer).reshape(len(lines), len(names))
        summary_rows = detection.find_summary_rows(values, labels)
        try:
            timestamps = {name: self._read_dates(name, column, lines) for name, column in date_cells.items()}
            origins = {name: date_origins[name] or _find_first_date(timestamps) for name in timestamps}
            for name, origin in origins.items():
                values[:, names.index(name)] = days = dates.count_days(timestamps[name], origin)
                report.add_column(name, date_cells[name], days, [], lines)
            levels = {}
            for name, column in label_cells.items():
                levels[name], codes = cells.encode_labels(column)
                values[:, names.index(name)] = codes
                report.add_column(name, column, codes, [], lines)
            for name, column in class_cells.items():
                levels[name], codes = classes.encode_classes(column)
                text_indices: list[int] = []
                if not (classify or classes.are_classes(levels[name], codes)):
                    codes, text_indices = cells.parse_column(column, self._decimal_mark or ".")
                values[:, names.index(name)] = codes
                report.add_column(name, column, codes, text_indices, lines)
            if report.errors:
                raise InputError(report.format_message(len(lines)))
        except InputError as error:
            summary = f"\nAlso, {describe_summary_rows(summary_rows, lines)}." if summary_rows else ""
            raise InputError(f"{error}{summary}") from None
        return NumericColumns(values, lines, origins, summary_rows, levels)

    def require_no_compact_dates(self, names: Sequence[str], numbers: NumericColumns) -> None:
        """Reject a column such as 20240131, which jumps at each month's end, unless `date_format` is none."""
        for name, values in zip(names, numbers.values.T, strict=False):
            if self._date_format != dates.NO_DATES and (date_format := dates.detect_compact_format(values)):
                row = np.isfinite(values).argmax()
                raise InputError(
                    f"column {name!r} looks like dates written as digits only ({values[row]:.0f} on line "
                    f"{numbers.lines[row]}); give --date-format {date_format} to read them as dates, "
                    f"or --date-format {dates.NO_DATES} to read them as numbers"
                )

    def find_blank_lines(self, data_lines: Lines) -> Lines:
        """Return the numbers of the lines between `data_lines` that the layout does not skip."""
        is_blank = np.arange(data_lines[-1]) > data_lines[0]
        is_blank[data_lines[:-1]] = False
        for skipped in self._skipped_lines:
            is_blank[skipped.start : skipped.stop] = False
        return np.flatnonzero(is_blank)

    def _sample_column(self, index: int) -> Cells:
        column = (row[index] for row in self._head if index < len(row) and not cells.is_missing(row[index]))
        return list(itertools.islice(column, self._parameters.sample_cell_count))

    def _may_have_labels(self, index: int) -> bool:
        sample = self._sample_column(index)
        return index == 0 or not sample or not all(map(cells.is_number, sample))

    def _convert_chunk(
        self, names: Sequence[str], numeric: Mapping[str, Cells], lines: Lines, report: CellErrorReport
    ) -> NDArray[np.float64]:
        """Return a row for each of `names`, which is NaN unless the name is in `numeric`."""
        if self._decimal_mark is None:
            self._decimal_mark = cells.detect_decimal_mark(numeric.values(), lines, self._assume_point)
        mark, text_indices = self._decimal_mark or ".", {}
        values = np.full((len(names), len(lines)), np.nan)
        for index, name in enumerate(names):
            if name in numeric:
                values[index], text_indices[name] = cells.parse_column(numeric[name], mark)
        for index in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist():
            if (name := names[index]) in numeric:
                report.add_column(name, numeric[name], values[index], text_indices[name], lines)
        return values

    def _read_dates(self, name: str, column: Cells, lines: Lines) -> dates.Timestamps:
        try:
            return dates.read_dates(column, self._date_format)
        except dates.DateError as error:
            raise InputError(
                f"column {name!r}, line {lines[error.index]}: {error}. Give --date-format, such as %d/%m/%Y, "
                "%m/%d/%y or %Y%m%d, or leave out a line that is not data with --skip-lines."
            ) from None

    def _read_chunks(self) -> Iterator[tuple[Lines, list[Cells]]]:
        """Yield the non-blank rows below the header, as their line numbers and a column for each name."""
        next_line, width = self._header_line + 1, len(self.names)
        first_row_count = self._parameters.first_chunk_cell_count // width
        rows = self._head + list(itertools.islice(self._rows, first_row_count))
        while rows:
            lines = np.arange(next_line, next_line + len(rows), dtype=np.int64)
            next_line += len(rows)
            # Testing the first cells is a fast path for chunks without blank rows.
            if not all([row and str(row[0]).strip() for row in rows]):  # noqa: C419  # a generator is slower
                is_nonblank = [any(map(get_text, row)) for row in rows]
                rows, lines = list(itertools.compress(rows, is_nonblank)), lines[is_nonblank]
            columns: list[Cells] = list(itertools.zip_longest(*rows, fillvalue=""))
            if any(any(map(get_text, set(column))) for column in columns[width:]):
                line = lines[[any(map(get_text, row[width:])) for row in rows]][0]
                raise InputError(
                    f"line {line} has more cells than the header on line {self._header_line} has "
                    f"names ({width}); name each column, or for decimal commas give --delimiter ';'"
                )
            if rows:
                yield lines, columns + [[""] * len(rows)] * (width - len(columns))
            rows = list(itertools.islice(self._rows, self._parameters.chunk_row_count))


def describe_summary_rows(summary_rows: Mapping[int, str], lines: Lines) -> str:
    index, evidence = next(iter(summary_rows.items()))
    line_list = ",".join(str(lines[row]) for row in itertools.islice(summary_rows, 100))
    return (
        f"line {lines[index]} {evidence}, so it looks like a summary of other rows; "
        f"leave out such lines with --skip-lines {line_list}"
    )


def write_csv(names: Sequence[str], values: NDArray[np.float64], stream: TextIO) -> None:
    """Write a header and `values` at full precision. NaN becomes an empty cell."""
    csv.writer(stream, lineterminator="\n").writerow(names)
    empty_cell = '""' if len(names) == 1 else ""  # CSV readers skip an empty line
    row_template = ",".join(["%r"] * len(names)) + "\n"
    for start in range(0, len(values), _WRITE_BLOCK_ROW_COUNT):
        block = values[start : start + _WRITE_BLOCK_ROW_COUNT]
        stream.write((row_template * len(block) % tuple(block.ravel().tolist())).replace("nan", empty_cell))
    stream.flush()  # so that a full disk raises here, and not at exit


def _clear_rows(rows: Iterator[Cells], lines: range) -> Iterator[Cells]:
    """Replace the rows on `lines` with empty ones, so that the others keep their line numbers."""
    blanks = (() for _ in itertools.islice(rows, len(lines)))
    return itertools.chain(itertools.islice(rows, lines.start - 1), blanks, rows)


def _find_first_date(timestamps: Mapping[str, dates.Timestamps]) -> date:
    """One origin for all columns keeps their differences meaningful."""
    first: date = np.nanmin(np.concatenate(list(timestamps.values()))).astype("datetime64[D]").item()
    return first

"""Columns of class labels: telling them from mistyped numbers, and writing them as CSV."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from cgpkit.regression.io import cells
from cgpkit.regression.io.cells import Cells

_PRESENT_LABELS = ("none", "-", "--")  # they mark a missing number, but are common classes
_NUMBER_WITH_UNIT = re.compile(r"[^\w\s]*\s*\d[\d.,\s]*([eE][+-]?\d+)?\s*(\D.{0,11})?")
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class ClassDetectionParameters:
    """When a target column of text is read as classes.

    Attributes:
        max_classes: With more distinct labels, it is not.
        max_numeric_classes: The limit if most labels are numbers with a unit or a symbol, such as "12 kg".
        min_mean_rows: The rows for each label, on average.
    """

    max_classes: int = 100
    max_numeric_classes: int = 10
    min_mean_rows: float = 2.0


def encode_classes(column: Cells) -> tuple[tuple[str, ...], NDArray[np.float64]]:
    """As `cells.encode_labels`, but a cell such as NA is missing, 1.0 equals 1, and numbers sort by value."""
    texts = {cell: _normalize_label(cell) for cell in set(column)}
    labels, codes = cells.encode_labels([texts[cell] for cell in column])
    if not all(map(_PLAIN_NUMBER.fullmatch, labels)):
        return labels, codes
    order = np.argsort(list(map(float, labels)), kind="stable")
    ranks = np.append(np.argsort(order), np.nan)
    return tuple(labels[index] for index in order), ranks[np.nan_to_num(codes, nan=-1).astype(int)]


def _normalize_label(cell: object) -> str:
    if cells.is_missing(cell) and cells.get_text(cell).lower() not in _PRESENT_LABELS:
        return ""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", cells.format_label(cell))


def are_classes(
    labels: Sequence[str],
    codes: NDArray[np.float64],
    parameters: ClassDetectionParameters = ClassDetectionParameters(),
) -> bool:
    """Whether the result of `encode_classes` looks like classes, and not like quantities or free text."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(labels))
    if not 0 < len(labels) <= min(parameters.max_classes, counts.sum() / parameters.min_mean_rows):
        return False
    if 2 * counts[list(map(cells.is_number, labels))].sum() > counts.sum():
        return False
    numeric_count = sum(bool(_NUMBER_WITH_UNIT.fullmatch(label)) for label in labels)
    return len(labels) <= parameters.max_numeric_classes or 2 * numeric_count <= len(labels)


def write_class_csv(
    target: str, classes: Sequence[object], probabilities: NDArray[np.float64], stream: TextIO
) -> None:
    """Write each row's most probable class and all its probabilities. A row of NaN gets empty cells."""
    writer, labels = csv.writer(stream, lineterminator="\n"), [_escape_label(str(item)) for item in classes]
    writer.writerow([f"predicted_{target}", *(f"probability_{label}" for label in classes)])
    indices = np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
    for index, row in zip(indices.tolist(), probabilities, strict=True):
        writer.writerow([labels[index], *row.tolist()] if index >= 0 else [""] * (1 + len(labels)))
    stream.flush()  # so that a full disk raises here, and not at exit


def _escape_label(label: str) -> str:
    """An apostrophe prevents a spreadsheet from evaluating a label as a formula."""
    is_formula = label.lstrip().startswith(("=", "+", "-", "@")) and not _PLAIN_NUMBER.fullmatch(label)
    return f"'{label}" if is_formula else label

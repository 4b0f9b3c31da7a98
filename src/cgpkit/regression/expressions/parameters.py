"""A template's named parameters, and constants that have a value for each group of rows."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cgpkit.regression.io.cells import format_label
from cgpkit.regression.sample import FloatArray, Indices
from cgpkit.utils.errors import InputError, require_number

MAX_GROUPS = 100


class Estimate(NamedTuple):
    """A fitted number. Its standard error is infinite if the data do not determine it."""

    value: float
    standard_error: float

    def to_document(self) -> dict[str, float | None]:
        return {
            "value": self.value,
            "standard_error": self.standard_error if math.isfinite(self.standard_error) else None,
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Estimate:
        error = document["standard_error"]
        return cls(require_number("value", document["value"]), math.inf if error is None else float(error))

    def __str__(self) -> str:
        if not math.isfinite(self.standard_error):
            return f"{self.value:.6g} (not determined)"
        precision = abs(self.value) / self.standard_error if self.standard_error else 1e15
        return (
            f"{self.value:.{min(15, 3 + int(math.log10(max(precision, 1))))}g} +/- {self.standard_error:.2g}"
        )


@dataclass(frozen=True)
class Grouping:
    """A group is one combination of the labels in the categorical columns.

    Attributes:
        columns: The names of those columns.
        labels: For each group, its label in each of them.
        input_names: All columns of the fit, in order.
    """

    columns: tuple[str, ...]
    labels: tuple[tuple[str, ...], ...]
    input_names: tuple[str, ...]

    @classmethod
    def from_columns(cls, columns: Mapping[str, Sequence[Any]], input_names: Sequence[str]) -> Grouping:
        labels = tuple(sorted(set(_iter_labels(columns))))
        if len(labels) > MAX_GROUPS:
            names = ", ".join(map(repr, columns))
            raise InputError(
                f"the labels of {names} make {len(labels):,} groups, but a fit takes at most {MAX_GROUPS}"
            )
        return cls(tuple(columns), labels, tuple(input_names))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Grouping:
        columns, input_names = (tuple(map(str, document[name])) for name in ("columns", "input_names"))
        return cls(columns, tuple(tuple(map(str, labels)) for labels in document["labels"]), input_names)

    def find_groups(
        self, columns: Mapping[str, Sequence[Any]], lines: Sequence[int] | None = None
    ) -> Indices:
        """Each row's group. An error names the row by its index, or by its item of `lines`."""
        indices = {labels: index for index, labels in enumerate(self.labels)}
        rows = list(_iter_labels({name: columns[name] for name in self.columns}))
        groups = np.array([indices.get(labels, -1) for labels in rows], np.intp)
        if (groups < 0).any():
            row = int(groups.argmin())
            location = f"row {row}" if lines is None else f"line {lines[row]}"
            raise InputError(
                f"the fit had no row with {self.describe_labels(rows[row])}, which is on {location}"
            )
        return groups

    def describe_labels(self, labels: Sequence[str]) -> str:
        """As JSON strings, which hold no line break that could end a comment in an export."""
        return ", ".join(
            f"{json.dumps(name)[1:-1]}={json.dumps(label)}"
            for name, label in zip(self.columns, labels, strict=True)
        )


def _iter_labels(columns: Mapping[str, Sequence[Any]]) -> Any:
    return zip(
        *(map(format_label, np.asarray(column, dtype=object).tolist()) for column in columns.values()),
        strict=True,
    )


@dataclass(frozen=True)
class GroupConstants:
    """For each of a formula's constants that differ among the groups, its estimate in each group.

    The formula takes them as variables, after the columns.
    """

    estimates: Mapping[str, tuple[Estimate, ...]]

    def get_columns(self, groups: Indices) -> dict[str, FloatArray]:
        return {
            name: np.array([item.value for item in items])[groups] for name, items in self.estimates.items()
        }

    def expand_inputs(self, X: FloatArray) -> FloatArray:
        """`X` with its last column, the group, replaced by the constants of that group."""
        return np.column_stack([X[:, :-1], *self.get_columns(X[:, -1].astype(np.intp)).values()])

    def to_document(self) -> dict[str, Any]:
        return {name: [item.to_document() for item in items] for name, items in self.estimates.items()}

    @classmethod
    def from_document(cls, document: Mapping[str, Any], group_count: int) -> GroupConstants:
        estimates = {
            str(name): tuple(map(Estimate.from_document, items)) for name, items in dict(document).items()
        }
        if any(len(items) != group_count for items in estimates.values()):
            raise InputError(f"a constant does not have a value for each of the {group_count} groups")
        return cls(frozendict(estimates))

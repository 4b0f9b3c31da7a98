"""A table file's columns as the dataset of a fit."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np

from cgpkit.regression.expressions.parameters import Grouping
from cgpkit.regression.io.sheets import TableLayout
from cgpkit.regression.io.table import NumericColumns, TableReader, describe_summary_rows, open_table
from cgpkit.regression.sample import Dataset, FloatArray, convert_sigmas
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike

_log = logging.getLogger("cgpkit")

_MAX_SCREENED_ROWS = 2000
_MIN_SCREENED_ROWS = 8
_MIN_RISING_ROWS = 3
_UNNAMED = re.compile(r"column \d+|Unnamed: \d+|\.\.\.\d+")  # as cgpkit, pandas and R call such a column
_ENTITY = "row|line|record|entry|item|sample|specimen|serial|run|case|subject|patient|obs|observation"
_COUNTER = "#|no|nr|num|number|index|idx|key|code"
# "Atomic number" and "refractive index" are measurements, so a counter needs a known entity or none.
_IDENTIFIER = re.compile(
    rf"(.* )?(id|uid|identifier)( .*)?|({_ENTITY}) ?(id|{_COUNTER})?"
    rf"|((trial|test|experiment|s) ?)?({_COUNTER})"
)


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The role of each column. Each item is a name, or several names with commas between them.

    Attributes:
        template_names: The names in a template. Without `features`, only those columns are read.
    """

    targets: Sequence[str]
    features: Sequence[str] = ()
    ignore: Sequence[str] = ()
    weights: str | None = None
    sigma: str | None = None
    categorical: Sequence[str] = ()
    template_names: Sequence[str] = ()
    classify: bool = False

    def __post_init__(self) -> None:
        if self.weights is not None and self.sigma is not None:
            raise InputError("give --weights or --sigma, not both: --sigma sets the weights to 1/sigma**2")


class LoadedTable(NamedTuple):
    data: Dataset
    input_names: list[str]
    output_names: list[str]
    date_origins: Mapping[str, date]
    lines: Any
    grouping: Grouping | None
    classes: tuple[str, ...] | None


def load_dataset(
    path: PathLike, roles: ColumnRoles, layout: TableLayout, drop_missing: bool, keep_summary_rows: bool
) -> LoadedTable:
    given = [
        *roles.targets,
        *roles.features,
        *roles.ignore,
        *roles.categorical,
        roles.weights or roles.sigma or "",
    ]
    with open_table(path, [*given, *",".join(given).split(",")], layout) as table:
        inputs, targets, weights, categorical = _assign_roles(table, roles)
        for name in filter(table.has_dates, targets + weights):
            raise InputError(f"column {name!r} holds dates, which can only be a feature")
        missing_hint = "Leave out rows that have missing values with --drop-missing."
        numbers = table.read_columns(
            inputs + targets + categorical + weights,
            label_names=categorical,
            target_names=targets,
            classify=roles.classify,
            missing_hint=None if drop_missing else missing_hint,
            text_hint="Leave out a column of text with --ignore NAME, or give it as --categorical NAME.",
            date_origins=dict.fromkeys(filter(table.has_dates, inputs)),
        )
        if not (roles.features or roles.template_names):
            inputs, numbers = _exclude_identifiers(inputs, numbers)
        values, lines = numbers.values, numbers.lines
        complete = ~np.isnan(values).any(axis=1)
        summary_rows = {row: evidence for row, evidence in numbers.summary_rows.items() if complete[row]}
        if summary_rows and not keep_summary_rows:
            description = describe_summary_rows(summary_rows, lines)
            raise InputError(f"{description}, or fit them as data with --keep-summary-rows")
        table.require_no_compact_dates(inputs, numbers)
        if not complete.any():
            raise InputError("every row has a missing value; leave out the empty columns with --ignore")
        if not complete.all():
            counts = f"{np.count_nonzero(~complete):,} of {len(lines):,}"
            _log.warning("Dropped %s rows for missing values: line %s", counts, format_list(lines[~complete]))
            values, lines = values[complete], lines[complete]
        row_weights = values[:, -1].copy() if weights else np.ones(len(values))
        if roles.sigma is not None:
            if (row_weights <= 0).any():
                line = lines[row_weights.argmin()]
                raise InputError(
                    f"column {weights[0]!r}: the standard deviation on line {line} is not positive"
                )
            row_weights = convert_sigmas(row_weights)
        if (row_weights < 0).any():
            line = lines[row_weights.argmin()]
            raise InputError(f"column {weights[0]!r}: the weight on line {line} is negative")
        if roles.weights and len(values) >= _MIN_SCREENED_ROWS and row_weights.max() > row_weights.sum() / 2:
            _log.warning(
                "Note: line %d has %.4g%% of the total weight, so it dominates the fit and both R2 scores.",
                lines[row_weights.argmax()],
                100 * row_weights.max() / row_weights.sum(),
            )
    X, Y = values[:, : len(inputs)], values[:, len(inputs) : len(inputs) + len(targets)].copy()
    _log.info("Fitting %s to %s rows of %s", ", ".join(targets), f"{len(X):,}", format_list(inputs))
    for name, origin in numbers.date_origins.items():
        _log.info("The dates in %r are read as days since %s.", name, origin)
    for warning in () if roles.template_names else _find_leakage(X, Y, inputs, targets):
        _log.warning("Note: %s. If it is no measurement, leave it out with --ignore.", warning)
    grouping = None
    if categorical:
        labels = decode_labels(values[:, len(inputs) + len(targets) :], categorical, numbers)
        grouping = Grouping.from_columns(labels, inputs + categorical)
        X = np.column_stack([X, grouping.find_groups(labels)])
    data = Dataset(X, Y, row_weights)
    classes = next((numbers.labels[name] for name in targets if name in numbers.labels), None)
    return LoadedTable(data, inputs, targets, numbers.date_origins, lines, grouping, classes)


def decode_labels(codes: FloatArray, names: Sequence[str], numbers: NumericColumns) -> dict[str, Any]:
    """The labels of the columns `names`, from the first columns of `codes`."""
    return {
        name: np.array(numbers.labels[name], object)[column.astype(int)]
        for name, column in zip(names, codes.T, strict=False)
    }


def _exclude_identifiers(inputs: list[str], numbers: NumericColumns) -> tuple[list[str], NumericColumns]:
    """`inputs` are the first columns of `numbers`. A date column is never an identifier."""
    found = [name for name in find_identifiers(numbers.values, inputs) if name not in numbers.date_origins]
    if not found:
        return inputs, numbers
    hint = "To use it, name it in --features."
    for name in found:
        _log.warning("Left out %r: it rises evenly and looks like an identifier. %s", name, hint)
    if found == inputs:
        raise InputError(f"no column is left to predict from; to use {inputs[0]!r}, name it in --features")
    values = np.ascontiguousarray(np.delete(numbers.values, list(map(inputs.index, found)), axis=1))
    return [name for name in inputs if name not in found], numbers._replace(values=values)


def _assign_roles(table: TableReader, roles: ColumnRoles) -> tuple[list[str], ...]:
    """Return the names of the inputs, the targets, the weights and the categorical columns."""

    def resolve_names(items: Sequence[str]) -> list[str]:
        groups = [[item] if item.strip() in table.names else item.split(",") for item in items]
        return list(dict.fromkeys(table.names[table.find_column(name)] for group in groups for name in group))

    targets, ignored, features = map(resolve_names, (roles.targets, roles.ignore, roles.features))
    weights = [
        table.names[table.find_column(name)] for name in (roles.weights, roles.sigma) if name is not None
    ]
    categorical = resolve_names(roles.categorical)
    features = [name for name in features if name not in categorical]
    for name in targets + weights:
        if (features + categorical + targets + weights).count(name) > 1:
            raise InputError(f"column {name!r} can be only one of a feature, a target and the weights")
    ignored += categorical
    features = features or [
        name for name in table.names if name in roles.template_names and name not in targets
    ]
    inputs = [name for name in features or table.names if name and name not in targets + weights + ignored]
    for name in set(roles.template_names) & set(table.names) - {*inputs, *targets, *categorical}:
        raise InputError(f"the template uses {name!r}, which is a column but not among the features")
    if not inputs:
        raise InputError("no column is left to predict from")
    return inputs, targets, weights, categorical


def format_list(items: Any, max_count: int = 20) -> str:
    text = ", ".join(map(str, items[:max_count]))
    return text if len(items) <= max_count else f"{text} and {len(items) - max_count:,} more"


def find_identifiers(X: FloatArray, input_names: Sequence[str]) -> list[str]:
    """The evenly rising columns that are unnamed or named as identifiers."""
    columns = zip(input_names, X.T, strict=False)
    return [name for name, values in columns if _is_identifier_name(name) and _rises_evenly(values)]


def _is_identifier_name(name: str) -> bool:
    words = re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_UNNAMED.fullmatch(name) or _IDENTIFIER.fullmatch(" ".join(words)))


def _rises_evenly(values: FloatArray) -> bool:
    """Whether every step is positive and most are equal: deleted rows leave gaps."""
    with np.errstate(all="ignore"):
        steps = np.diff(values[~np.isnan(values)])
        if len(steps) < _MIN_RISING_ROWS - 1 or not (steps > 0).all():
            return False
        return bool(np.isclose(steps, np.median(steps), rtol=1e-6, atol=0).mean() > 0.5)


def _find_leakage(X: FloatArray, Y: FloatArray, inputs: list[str], targets: list[str]) -> Iterator[str]:
    """Yield a sentence for each evenly rising column, and for each copy of a target among several inputs."""
    if len(X) < _MIN_SCREENED_ROWS:
        return
    step = math.ceil(len(X) / _MAX_SCREENED_ROWS)
    correlations = np.abs(_normalize_columns(X[::step]).T @ _normalize_columns(Y[::step]))
    for column, name in enumerate(inputs):
        if _rises_evenly(X[:_MAX_SCREENED_ROWS, column]):
            yield f"{name!r} rises evenly from row to row, and is used as a feature"
        elif len(inputs) > 1 and correlations[column].max() > 1 - 1e-6:
            yield f"{name!r} is a copy of {targets[correlations[column].argmax()]!r}, perhaps in other units"


def _normalize_columns(table: FloatArray) -> FloatArray:
    scaled = table / (np.abs(table).max(axis=0) + 1e-300)
    centred = scaled - scaled.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + 1e-12)  # type: ignore[no-any-return]

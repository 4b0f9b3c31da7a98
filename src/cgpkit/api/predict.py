"""Applying a saved model to a table file."""

import logging
import warnings
from dataclasses import replace
from typing import TextIO

import numpy as np

from cgpkit.regression.classification.metrics import compute_log_probabilities
from cgpkit.regression.classification.model import ClassifierModel
from cgpkit.regression.estimators.tables import decode_labels
from cgpkit.regression.expressions.formula import ExtrapolationWarning, UndefinedWarning
from cgpkit.regression.expressions.model import FormulaModel
from cgpkit.regression.expressions.prediction import find_outside_rows
from cgpkit.regression.io.classes import write_class_csv
from cgpkit.regression.io.sheets import TableLayout
from cgpkit.regression.io.table import describe_summary_rows, open_table, write_csv
from cgpkit.utils.files import PathLike

_log = logging.getLogger("cgpkit")


def predict_table(
    model: FormulaModel,
    path: PathLike,
    layout: TableLayout,
    output: TextIO,
    entry: int | None,
    allow_missing: bool,
    interval: float | None = None,
) -> None:
    """Write CSV to `output`, with a row for each data row in `path`. A row without a prediction is empty."""
    formula = model.entry(entry)
    layout = replace(layout, date_format=layout.date_format or model.date_format)
    constants, targets = model.get_group_constants(formula), formula.genome.output_names
    categorical = model.grouping.columns if model.grouping else ()
    names = [*categorical, *(name for name in formula.variables if name not in constants.estimates)]
    hint = None if allow_missing else "With --allow-missing, such rows get an empty prediction."
    with open_table(path, names or formula.genome.input_names, layout) as table:
        numbers = table.read_columns(
            names, missing_hint=hint, date_origins=model.date_origins, label_names=categorical
        )
    values, lines, _, summary_rows, _ = numbers
    if summary_rows:
        _log.warning("Note: %s.", describe_summary_rows(summary_rows, lines))
    if len(blank_lines := table.find_blank_lines(lines)):
        count, first = f"{len(blank_lines):,}", blank_lines[0]
        _log.warning("Blank lines among the rows get no line of output: %s, from line %d.", count, first)
    is_complete = ~np.isnan(values).any(axis=1)
    # A constant formula uses no column, but needs one for the row count.
    columns = dict(zip(names, values.compress(is_complete, axis=0).T, strict=True)) or {"": lines}
    if model.grouping:
        labels = decode_labels(values[is_complete], categorical, numbers)
        columns |= constants.get_columns(model.grouping.find_groups(labels, lines[is_complete].tolist()))
    prefixes = ["predicted"] if interval is None else ["predicted", "lower", "upper"]
    predictions = np.full((len(lines), len(prefixes) * len(targets)), np.nan)
    with warnings.catch_warnings(action="ignore", category=UndefinedWarning):
        warnings.simplefilter("ignore", ExtrapolationWarning)
        parts = [
            formula.predict(columns),
            *(() if interval is None else formula.predict_interval(columns, interval)),
        ]
    predictions[is_complete] = np.column_stack(parts)[: np.count_nonzero(is_complete)]
    numeric = values[:, len(categorical) :]
    if formula.ranges and (outside := find_outside_rows(numeric, formula.ranges[: numeric.shape[1]])).any():
        rows, description = formula.describe_extrapolation(outside)
        _log.warning("Note: %s; the first is on line %d.", description, lines[rows[0]])
    predictions[np.isinf(predictions)] = np.nan
    is_undefined = is_complete & np.isnan(predictions).any(axis=1)
    for mask, cause in ((~is_complete, "a value is missing"), (is_undefined, "the formula is undefined")):
        if mask.any():
            count, first = f"{mask.sum():,} of {len(lines):,}", lines[mask.argmax()]
            _log.warning("No prediction for %s rows, where %s; the first is on line %d.", count, cause, first)
    if isinstance(model, ClassifierModel):
        return write_class_csv(
            model.target, model.classes, np.exp(compute_log_probabilities(predictions)), output
        )
    # The prefix also prevents a spreadsheet from evaluating a name that starts with "=".
    write_csv([f"{prefix}_{target}" for prefix in prefixes for target in targets], predictions, output)

"""The result of a fit: a Pareto front of formulas, and its versioned document for files and pickles."""

import itertools
import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from cgpkit.genome import serialization
from cgpkit.regression.expressions.formula import Formula, format_r2, read_formula, write_formula
from cgpkit.regression.expressions.parameters import Estimate, GroupConstants, Grouping
from cgpkit.regression.expressions.prediction import convert_dates, split_columns
from cgpkit.regression.io.dates import require_date_format
from cgpkit.utils.errors import InputError, make_unknown_name_error, require_choice, require_integer
from cgpkit.utils.files import PathLike, read_json, require_format, write_atomically
lazy from cgpkit.regression.expressions.plots import plot_front, plot_predictions

FORMAT = "cgpkit-model"
VERSION = 3
"""Version 2 adds "date_origins", and 3 "grouping". Without them a model is version 1, which 0.2.0 reads."""


_EXPORT_FORMATS: dict[str, tuple[str, Callable[[Formula], str]]] = {
    ".txt": ("#", lambda formula: "\n".join(formula.equations()) + "\n"),
    ".tex": ("%", lambda formula: formula._repr_latex_() + "\n"),
    ".py": ("#", Formula.to_python),
    ".c": ("//", Formula.to_c),
}
"""The comment prefix and the exporter for each file suffix."""

SUFFIXES = (".json", *_EXPORT_FORMATS)


class HeldOut(NamedTuple):
    """A score on test rows, which were used neither to fit nor to select a formula.

    Attributes:
        r2: With one fold, the selected formula's R2. With several, the cross-validated R2 of shorter
            searches, each of which excluded the rows that scored it.
        rows: The number of scored rows.
        folds: The number of folds.
    """

    r2: float
    rows: int
    folds: int


@dataclass(frozen=True, repr=False)
class FormulaModel:
    """The Pareto front of a fit, with one formula selected.

    `CGPRegressor.save` and `cgpkit fit -o model.json` write a model, and `FormulaModel.load` reads it.
    A pickle holds the same versioned document as that file, so later releases can load it.

    Attributes:
        front: The formulas, from the smallest to the most accurate.
        chosen: The index in `front` of the formula that model selection chose.
        seed: The seed of the search.
        evaluations: The evaluation count. Pass it as `max_evaluations`, with `seed`, to repeat the fit.
        search_seconds: The duration of the search.
        stop: Why the search ended: "target" (an exact fit), "converged" (a template's
            parameters), "evaluations", "time" or "interrupted".
        held_out: The score on test rows, if one was measured.
        date_origins: For each date column, the date from which the formulas count days.
        date_format: The `strptime` format that the fit was given for them, which `predict` also accepts.
        loss: The loss that was minimized: "squared", "log", "relative", "huber" or "custom".
        outliers: The indices of the rows that the fit ignored.
        parameters: The `value` and `standard_error` of each of a template's parameters, by name.
        grouping: The groups that the categorical columns define, if there are any.
        group_constants: With `grouping`, for each formula of `front`, the constants that differ among the
            groups. The formula takes them as variables.

    Examples:
        >>> from cgpkit import CGPRegressor, FormulaModel
        >>> X = [[x] for x in range(1, 31)]
        >>> y = [3 * x**2 for x in range(1, 31)]
        >>> model = CGPRegressor(max_evaluations=20_000, random_state=0).fit(X, y).model_
        >>> print(model.formula)
        3*x0**2
        >>> FormulaModel.from_document(model.to_document()).predict({"x0": [2, 10]}).tolist()
        [12.0, 300.0]
    """

    # Pickles from 0.2.0 restore these fields by name, and rely on the defaults of the later ones.
    front: tuple[Formula, ...]
    chosen: int
    seed: int
    evaluations: int
    search_seconds: float
    stop: str
    held_out: HeldOut | None = None
    date_origins: Mapping[str, date] = frozendict()
    date_format: str | None = None
    loss: str = "squared"
    outliers: tuple[int, ...] = ()
    parameters: Mapping[str, Estimate] = frozendict()
    grouping: Grouping | None = None
    group_constants: tuple[GroupConstants, ...] = ()

    @property
    def formula(self) -> Formula:
        """The selected formula."""
        return self.front[self.chosen]

    def entry(self, entry: int | None = None) -> Formula:
        """Return one formula of the front.

        Args:
            entry: An index in `front`, which may be negative. The default is `chosen`.

        Raises:
            InputError: `entry` is out of range.
        """
        last = len(self.front) - 1
        return self.formula if entry is None else self.front[require_integer("entry", entry, -last - 1, last)]

    def predict(self, X: Any, entry: int | None = None) -> NDArray[np.float64]:
        """Evaluate a formula on each row.

        Args:
            X: As for `Formula.predict`, but the columns in `date_origins` hold dates, as objects or text.
            entry: The formula's index in `front`. The default is `chosen`.

        Returns:
            An array of shape (rows,), or (rows, targets) for several targets.

        Raises:
            InputError: `entry` is out of range, or a column is missing or has an invalid value.
        """
        formula = self.entry(entry)
        return formula.predict(self._convert_inputs(X, formula))

    def predict_interval(
        self, X: Any, level: float = 0.95, entry: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Compute prediction intervals, as `Formula.predict_interval` does.

        Args:
            X: As for `predict`.
            level: The probability that a new observation lies within its bounds.
            entry: The formula's index in `front`. The default is `chosen`.

        Returns:
            The lower and the upper bounds.

        Raises:
            InputError: As for `predict` and `Formula.predict_interval`.
        """
        formula = self.entry(entry)
        return formula.predict_interval(self._convert_inputs(X, formula), level)

    def _convert_inputs(self, X: Any, formula: Formula) -> Any:
        if self.grouping:
            X = split_columns(X, self.grouping.input_names)
            for name in set(self.grouping.columns) - X.keys():
                raise make_unknown_name_error("column", name, X)
            X |= self.get_group_constants(formula).get_columns(self.grouping.find_groups(X))
        return convert_dates(formula.genome, X, self.date_origins, self.date_format)

    def get_group_constants(self, formula: Formula) -> GroupConstants:
        """Return the constants of a formula of `front` that differ among the groups."""
        return self.group_constants[self.front.index(formula)] if self.grouping else GroupConstants({})

    def describe_groups(self, entry: int | None = None) -> list[str]:
        """Return a line for each group, with the constants that a formula takes for it.

        Args:
            entry: The formula's index in `front`. The default is `chosen`.
        """
        estimates = self.get_group_constants(self.entry(entry)).estimates
        return [
            f"for {self.grouping.describe_labels(labels)}: "
            + ", ".join(
                f"{name} = {items[index].value:.10g} +/- {items[index].standard_error:.2g}"
                for name, items in estimates.items()
            )
            for index, labels in enumerate(self.grouping.labels if self.grouping and estimates else ())
            if self.grouping
        ]

    def to_dataframe(self) -> DataFrame:
        """Return the front as a pandas DataFrame with a row for each entry."""
        rows = [entry.to_summary() | {"chosen": entry is self.formula} for entry in self.front]
        return DataFrame(rows).rename_axis("entry")

    def describe_dates(self, entry: int | None = None) -> list[str]:
        """Return a sentence on the origin of each date column that a formula uses.

        Args:
            entry: The formula's index in `front`. The default is `chosen`.
        """
        names = [name for name in self.entry(entry).variables if name in self.date_origins]
        # JSON escapes line breaks, which would end a comment in an export.
        return [f"{json.dumps(name)} is in days since {self.date_origins[name]}" for name in names]

    def plot_front(self) -> Figure:
        """Return a Matplotlib figure of each formula's 1 - R2 against its size."""
        return plot_front(self)

    def plot_predictions(self, X: Any, y: Any, entry: int | None = None) -> Figure:
        """Plot predicted against observed values.

        Args:
            X: The inputs, as for `predict`.
            y: The observed values, of shape (rows,) or (rows, targets).
            entry: The formula's index in `front`. The default is `chosen`.

        Returns:
            A Matplotlib figure with a panel for each target.

        Raises:
            InputError: As for `predict`.
        """
        formula = self.entry(entry)
        return plot_predictions(formula, self._convert_inputs(X, formula), y)

    def export_formula(self, suffix: str, entry: int | None = None) -> str:
        """Return what `save` writes for one formula, with comments on its dates and its groups' constants.

        Args:
            suffix: ".txt", ".tex", ".py" or ".c".
            entry: The formula's index in `front`. The default is `chosen`.
        """
        prefix, export = _EXPORT_FORMATS[require_choice("suffix", suffix, _EXPORT_FORMATS)]
        lines = (*self.describe_dates(entry), *self.describe_groups(entry))
        return "".join(f"{prefix} {line}\n" for line in lines) + export(self.entry(entry))

    def save(self, path: PathLike, entry: int | None = None) -> None:
        """Write the model or one formula, atomically.

        Args:
            path: A .json file gets the whole model. A .txt, .tex, .py or .c file gets one formula.
            entry: The index of the formula to export, or to mark as chosen. The default is `chosen`.

        Raises:
            InputError: The suffix is unknown, or `entry` is out of range.
        """
        suffix, formula = serialization.require_suffix(path, SUFFIXES), self.entry(entry)
        if suffix in _EXPORT_FORMATS:
            write_atomically(path, self.export_formula(suffix, entry))
        else:
            document = self.to_document() | {"chosen": self.front.index(formula)}
            if formula is not self.formula:
                document["held_out"] = None
            write_atomically(path, json.dumps(document, ensure_ascii=False, allow_nan=False) + "\n")

    @staticmethod
    def load(path: PathLike) -> FormulaModel:
        """Read a model. No code from the file is executed.

        Args:
            path: A .json file that `save` wrote.

        Returns:
            The model.

        Raises:
            InputError: The file is unreadable or damaged, or has a newer format version.
        """
        document = read_json(path)
        try:
            return FormulaModel.from_document(document)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def to_document(self) -> dict[str, Any]:
        """Return the JSON object that `save` writes. Loading ignores each entry's "formula" and "size"."""
        front = list(map(write_formula, self.front))
        held_out = self.held_out._asdict() if self.held_out and math.isfinite(self.held_out.r2) else None
        document = {"format": FORMAT, "version": 1} | vars(self) | {"front": front, "held_out": held_out}
        for name in ("date_format", "parameters", "grouping", "group_constants"):
            document.pop(name, None)
        if self.parameters:
            document["parameters"] = {name: item.to_document() for name, item in self.parameters.items()}
        if self.loss == "squared":
            document.pop("loss", None)
        if document.pop("outliers", None):
            document["outliers"] = list(self.outliers)
        if document.pop("date_origins", None):
            origins = {name: origin.isoformat() for name, origin in self.date_origins.items()}
            document |= {"version": 2, "date_origins": origins, "date_format": self.date_format}
        if self.grouping:
            document |= {"version": 3, "grouping": json.loads(json.dumps(vars(self.grouping)))}
            document["group_constants"] = [table.to_document() for table in self.group_constants]
        return document

    @staticmethod
    def from_document(document: object) -> FormulaModel:
        """Build a model from its JSON object.

        Args:
            document: The result of `to_document`, from this release or an earlier one.

        Returns:
            The model.

        Raises:
            InputError: `document` is damaged, or has a newer format version.
        """
        fields = require_format(document, FORMAT, VERSION)
        try:
            origins = dict(
                fields["date_origins"] if fields["version"] == 2 else fields.get("date_origins", ())
            )
            grouping = Grouping.from_document(fields["grouping"]) if "grouping" in fields else None
            pairs = zip(fields["front"], fields["group_constants"], strict=True) if grouping else ()
            require_date_format(date_format := fields.get("date_format"))
            front = tuple(map(read_formula, fields["front"]))
            for name, formula in itertools.product(origins, front):
                require_choice("date column", name, formula.genome.input_names)
            return FormulaModel(
                front,
                require_integer("chosen", fields["chosen"], 0, len(front) - 1),
                int(fields["seed"]),
                int(fields["evaluations"]),
                float(fields["search_seconds"]),
                str(fields["stop"]),
                HeldOut(**fields["held_out"]) if fields["held_out"] else None,
                frozendict({name: date.fromisoformat(origin) for name, origin in origins.items()}),
                date_format,
                str(fields.get("loss", "squared")),
                tuple(map(int, fields.get("outliers", ()))),
                frozendict(
                    {
                        str(name): Estimate.from_document(item)
                        for name, item in dict(fields.get("parameters", ())).items()
                    }
                ),
                grouping,
                tuple(
                    GroupConstants.from_document(table, len(grouping.labels))
                    for _, table in pairs
                    if grouping
                ),
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the model is damaged ({type(error).__name__}: {error})") from None

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike JSON, a pickle can hold a non-finite score.
        document = self.to_document() | {"held_out": self.held_out and self.held_out._asdict()}
        return FormulaModel.from_document, (document,)

    def __repr__(self) -> str:
        heading = "R2" if self.formula.loss_r2 is None else f"R2 ({self.loss})"
        width = max(9, len(heading))
        lines = [f"  {'entry':>5}  {'size':>4}  {heading:<{width}}  formula"]
        for index, entry in enumerate(self.front):
            marker = ">" if index == self.chosen else " "
            lines.append(f"{marker} {index:>5}  {entry.size:>4}  {format_r2(entry.score):<{width}}  {entry}")
        return "\n".join(lines)


# Pickles then name cgpkit.FormulaModel.from_document, which remains valid if this module moves.
FormulaModel.from_document.__module__ = "cgpkit"

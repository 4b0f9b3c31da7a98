"""One fitted formula: its predictions, its exports, and its entry in a model's document."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgpkit.genome import serialization
from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import exports, graphs
from cgpkit.regression.expressions.prediction import compute_predictions
from cgpkit.regression.expressions.text import format_outputs, quote_name
from cgpkit.regression.expressions.uncertainty import Uncertainty
from cgpkit.regression.functions import FUNCTIONS
from cgpkit.regression.operators.definition import is_definition, load_function
from cgpkit.utils.errors import InputError, require_number
lazy from cgpkit.regression.expressions.model import FormulaModel


class UndefinedWarning(RuntimeWarning):
    """A formula has no finite value on some rows."""


class ExtrapolationWarning(UserWarning):
    """Some rows lie outside the ranges on which a formula was fitted."""


@dataclass(frozen=True, repr=False)
class Formula:
    """A fitted expression for each target. No function is protected: it computes what `str` prints.

    Attributes:
        genome: The expression graph, with an output for each target.
        r2: The coefficient of determination on the rows given to the fit, including the training rows.
        loss_r2: The same in terms of the fit's loss, unless that is squared error.
        ranges: The minimum and maximum in the fit of each of `variables`. Models of 0.2.0 have none.
        uncertainty: What `standard_errors` and `predict_interval` use.
    """

    genome: Genome
    r2: float
    loss_r2: float | None = None
    ranges: tuple[tuple[float, float], ...] = ()
    uncertainty: Uncertainty | None = None

    @property
    def standard_errors(self) -> dict[float, float]:
        """The standard error of each fitted number in the formula, by that number. An exact fit has none."""
        return self.uncertainty.get_standard_errors() if self.uncertainty else {}

    @property
    def score(self) -> float:
        """`loss_r2` if there is one, and otherwise `r2`. It increases along a front."""
        return self.r2 if self.loss_r2 is None else self.loss_r2

    @cached_property
    def size(self) -> int:
        """The number of operators, variables and constants in the printed formula."""
        return sum(graphs.compute_tree_sizes(self.genome))

    @property
    def nodes(self) -> int:
        """As `size`, but a repeated subexpression counts once."""
        return len(self.variables) + len(self.genome.active_nodes)

    @property
    def variables(self) -> list[str]:
        """The names of the columns that the formula uses."""
        return [self.genome.input_names[address] for address in graphs.get_used_inputs(self.genome)]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Evaluate the formula on each row.

        Args:
            X: An array with all the columns of the fit, in order; or a DataFrame, Arrow table, record
                array or dictionary that has the columns named in `variables`.

        Returns:
            An array of shape (rows,), or (rows, targets) for several targets. Where the formula is
            undefined, as at log(-1), the value is NaN or infinite and an `UndefinedWarning` is issued.
            Rows outside `ranges` get an `ExtrapolationWarning`.

        Raises:
            InputError: A column is missing, or holds anything but finite real numbers.
        """
        predictions, all_finite, outside = compute_predictions(self.genome, X, self.ranges)
        if outside is not None:
            rows, description = self.describe_extrapolation(outside)
            message = f"{description}; the first is row {rows[0]}"
            warnings.warn(message, ExtrapolationWarning, stacklevel=2)
        if not all_finite:
            rows = np.flatnonzero(~np.isfinite(predictions).all(axis=0))
            location = f"{len(rows):,} of {predictions.shape[1]:,} rows, first on row {rows[0]}"
            warnings.warn(f"the formula is undefined on {location}", UndefinedWarning, stacklevel=2)
        return predictions[0] if len(predictions) == 1 else predictions.T

    def describe_extrapolation(self, outside: NDArray[np.bool_]) -> tuple[NDArray[np.intp], str]:
        """Return the rows that have a cell in the mask `outside`, and a sentence on their columns."""
        rows, columns = np.flatnonzero(outside.any(axis=1)), np.flatnonzero(outside.any(axis=0))
        ranges = [
            f"{self.variables[index]!r} from {self.ranges[index][0]:.6g} to {self.ranges[index][1]:.6g}"
            for index in columns
        ]
        return (
            rows,
            f"{len(rows):,} of {len(outside):,} rows lie outside the training ranges ({', '.join(ranges)})",
        )

    def predict_interval(
        self, X: Any, level: float = 0.95
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Compute bounds that hold a new observation with a given probability, if the form is right.

        Args:
            X: As for `predict`.
            level: That probability.

        Returns:
            The lower and the upper bounds, each in the shape of `predict`'s result.

        Raises:
            InputError: As for `predict`; or `level` is not between 0 and 1; or the formula has no noise
                model, because it is from 0.2.0, has a user's own loss, or has as many constants as rows.
        """
        if self.uncertainty is None:
            raise InputError(
                "this formula has no noise model for intervals; that needs a built-in loss, "
                "and more rows than constants"
            )
        predictions = self.predict(X)
        by_target = predictions.reshape(len(predictions), len(self.genome.outputs)).T
        lows, highs = self.uncertainty.compute_interval(self.genome, X, by_target, level)
        return lows.T.reshape(predictions.shape), highs.T.reshape(predictions.shape)

    def to_sympy(self) -> Any:
        """Return a SymPy expression, or a list of them for several targets."""
        return _unwrap_single(exports.to_sympy(self.genome))

    def to_latex(self) -> Any:
        """Return a LaTeX string for math mode, or a list of them for several targets."""
        return _unwrap_single(exports.to_latex(self.genome))

    def to_python(self) -> str:
        """Return the source of a function `predict` that takes `variables` in order and needs only NumPy."""
        return exports.to_python(self.genome)

    def to_c(self) -> str:
        """Return the source of a C99 function `predict` that takes `variables` in order."""
        return exports.to_c(self.genome)

    def equations(self) -> list[str]:
        """Return the string "target = formula" for each target."""
        pairs = zip(self.genome.output_names, format_outputs(self.genome), strict=True)
        return [f"{quote_name(name)} = {text}" for name, text in pairs]

    def to_summary(self) -> dict[str, Any]:
        """Return the text, the size and the scores, by name."""
        summary = {"formula": str(self), "size": self.size, "r2": self.r2}
        return summary if self.loss_r2 is None else summary | {"loss_r2": self.loss_r2}

    def __str__(self) -> str:
        return (
            format_outputs(self.genome)[0] if len(self.genome.outputs) == 1 else "; ".join(self.equations())
        )

    def __repr__(self) -> str:
        return f"<Formula of size {self.size}, R2 {format_r2(self.r2)}: {self}>"

    def _repr_latex_(self) -> str:
        return "$" + r",\quad ".join(exports.to_latex(self.genome)) + "$"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as the only entry of a model, since this class has no public import path."""
        return getattr, (FormulaModel((self,), 0, 0, 0, 0.0, ""), "formula")


def format_r2(r2: float) -> str:
    """Format `r2` with enough digits to distinguish a close fit from an exact one."""
    if r2 > 1 - 1e-13:
        return "1"
    if r2 < -1000:
        return f"{r2:.3g}"
    return f"1 - {1 - r2:.0e}" if r2 > 0.99995 else f"{r2:z.4f}"


def _unwrap_single(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def write_formula(formula: Formula) -> dict[str, Any]:
    document = formula.to_summary() | {"genome": serialization.to_document(formula.genome)}
    if formula.ranges:
        document["ranges"] = list(map(list, formula.ranges))
    return document | (
        {"uncertainty": json.loads(json.dumps(vars(formula.uncertainty)))} if formula.uncertainty else {}
    )


def read_formula(entry: Mapping[str, Any]) -> Formula:
    genome = serialization.from_document(entry["genome"])
    for function in genome.functions:
        is_known = function.name in FUNCTIONS or is_definition(function.name)
        if not is_known or load_function(function.name).arity != function.arity:
            raise InputError(f"this release has no function {function.label!r} of {function.arity} arguments")
    if genome.grid.recurrent:
        raise InputError("a formula cannot have recurrent connections")
    ranges = tuple((float(low), float(high)) for low, high in entry.get("ranges", ()))
    if ranges and len(ranges) != len(graphs.get_used_inputs(genome)):
        raise InputError("a formula's ranges do not match its variables")
    return Formula(
        genome,
        require_number("r2", entry["r2"]),
        require_number("loss_r2", entry["loss_r2"]) if "loss_r2" in entry else None,
        ranges,
        Uncertainty.from_document(entry["uncertainty"], len(genome.outputs))
        if "uncertainty" in entry
        else None,
    )

"""Symbolic regression as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_array, validate_data
lazy from matplotlib.figure import Figure
lazy from pandas import DataFrame

from cgpkit.regression.estimators.base import FormulaEstimator, validate_row_values
from cgpkit.regression.expressions.parameters import Grouping
from cgpkit.regression.sample import FloatArray, convert_sigmas
from cgpkit.utils.errors import InputError, require_choice, require_integer


class CGPRegressor(MultiOutputMixin, RegressorMixin, FormulaEstimator):  # type: ignore[misc]
    """Symbolic regression by simulated annealing. It stops early at an exact fit.

    It keeps the best formula of each size, and selects the one of least description length.
    Methods take the `entry` of any other formula in `front_`, and raise scikit-learn's `NotFittedError`
    before `fit`.

    Args:
        functions: Names from add, sub, mul, div, neg, square, pow, sqrt, exp, log, sin, cos, tanh,
            asin, atan, abs, min, max, tan, erf, log10, cbrt, sign and sigmoid, and your own node functions
            of one or two arguments. By default: add, sub, mul, div, sin, cos, exp, log, sqrt and square.
            Sums and constant factors are always allowed.
        max_size: The limit on the operators, variables and numbers in a target's formula, as printed.
        max_evaluations: The candidate formulas to evaluate: 3 million, unless `max_time` is given.
        max_time: The limit on the search time, in seconds.
        initial: A formula to start from, such as "x0 * exp(-0.5 * x1)". Its constants are refitted.
        chains: The annealing chains, which divide the budget. More `n_jobs` than chains do not help.
        loss: "squared", "log", "relative", "huber", or a function of the observed and the predicted values
            that returns a non-negative loss for each row. "auto" infers the noise from the data.
        template: A fixed form, such as "a*(1 - exp(-b*x0))". Names that are not columns are fitted, and a
            call such as f(x1) is left to the search.
        units: A unit for each column and target, such as {"y": "N", "x0": "kg"}. Formulas are then
            dimensionally consistent.
        monotonic: For a column, 1 if the formula must never fall as it rises, or -1 for the reverse.
        nesting: How deep one function may nest in another. {"sin": {"cos": 0}} forbids a cosine in a sine.
        categorical: The names or indices of columns of labels. All groups share the formula's form, and a
            constant gets a value for each group where the data need that.
        warm_start: Continue from the last fit's formulas, as far as `functions` and `max_size` allow.
        checkpoint: A file in which the search is saved periodically. A fit of the same data resumes from
            it, and gives the result of an uninterrupted fit.
        random_state: A seed or a NumPy generator. With the same evaluation count, a seed reproduces a
            fit for any `n_jobs`.
        n_jobs: Threads. None means 1, unless `joblib.parallel_config` sets it. -1 means all cores.

    Attributes:
        formula_: The selected `Formula`.
        front_: The Pareto front, from the smallest formula to the most accurate.
        model_: A `FormulaModel` with both, and the statistics of the search. It prints as a table.
        loss_: The name of the loss that was minimized.
        outliers_: The indices of the rows that the fit ignored.
        parameters_: The `value` and `standard_error` of each of the template's parameters, by name.
        seed_: The seed that was used.
        evaluations_: As `max_evaluations`, with `seed_`, this reproduces a fit that `max_time` stopped.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).uniform(1, 5, (100, 2))
        >>> model = CGPRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1] ** 2 / 2)
        >>> model.to_text()
        'x0*x1**2/2'
        >>> model.predict([[3, 4]]).tolist()
        [24.0]
    """

    __module__ = "cgpkit"  # pickles name the public path

    def fit(self, X: Any, y: Any, sample_weight: Any = None, sigma: Any = None) -> Self:
        """Search for formulas, and select one.

        Args:
            X: An array or a DataFrame of finite numbers. Its column names become the variables.
            y: One target, or a column for each of several targets, which then share their terms.
            sample_weight: A non-negative weight for each row.
            sigma: The standard deviation of each row's noise, in place of `sample_weight`.

        Returns:
            This estimator.

        Raises:
            ValueError: The data or a parameter is invalid, or `checkpoint` belongs to another fit.
            KeyboardInterrupt: After Ctrl-C. If the search had begun, its best formulas are stored first.
        """
        labels = list(getattr(y, "columns", [getattr(y, "name", None)]))
        resets = not self._get_warm_model()
        dtype, grouping = np.float64 if self.categorical is None else object, None
        X = X if self.categorical is None else _require_labels(X)
        X, y = validate_data(self, X, y, reset=resets, dtype=dtype, multi_output=True, y_numeric=True)
        if self.categorical is not None:
            X, grouping = self._encode_groups(X)
        Y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y").reshape(len(X), -1)
        # pandas leaves a column's name on what is computed from it alone, but `2 * X.a` is not `a`.
        reserved = ("", *self._get_input_names())
        if len(labels) != Y.shape[1] or any(not isinstance(name, str) or name in reserved for name in labels):
            labels = ["y"] if Y.shape[1] == 1 else [f"y{index}" for index in range(Y.shape[1])]
        self._flat = y.ndim == 1  # pickles store this name
        if sigma is not None and sample_weight is not None:
            raise InputError("give sample_weight or sigma, not both: sigma sets the weights to 1/sigma**2")
        weights = (
            sample_weight if sigma is None else convert_sigmas(validate_row_values(sigma, len(X), "sigma"))
        )
        self._fit_model(X, Y, weights, labels, sigma is not None, grouping)
        return self

    def _encode_groups(self, X: Any) -> tuple[FloatArray, Grouping]:
        """The numeric columns of `X` and then each row's group; and the groups."""
        names = self._get_input_names()
        given = (
            [self.categorical] if isinstance(self.categorical, str | int) else list(self.categorical or ())
        )
        chosen = [
            require_choice("column", item, names)
            if isinstance(item, str)
            else names[require_integer("categorical", item, 0, len(names) - 1)]
            for item in given
        ]
        if not 0 < len(set(chosen)) < len(names):
            raise InputError(
                "categorical must name at least one column, and leave at least one numeric column"
            )
        columns = {name: X[:, names.index(name)] for name in chosen}
        grouping = Grouping.from_columns(columns, names)
        numeric = check_array(X[:, [name not in columns for name in names]], dtype=np.float64, input_name="X")
        return np.column_stack([numeric, grouping.find_groups(columns)]), grouping

    def _validate_inputs(self, X: Any) -> Any:
        if self._get_model().grouping:
            return validate_data(self, _require_labels(X), reset=False, dtype=object)
        return super()._validate_inputs(X)

    def predict(self, X: Any, entry: int | None = None) -> FloatArray:
        """Evaluate a formula. Where it is undefined, the value is NaN or infinite, with a warning.

        Args:
            X: Rows with the columns that `fit` had.
            entry: An index in `front_`. By default, the selected formula's.

        Returns:
            A value for each row, or a row of values if `y` had two dimensions.

        Raises:
            ValueError: `X` has other columns or is not finite, or `entry` is out of range.
        """
        values = self._get_model().predict(self._validate_inputs(X), entry)
        return values if self._flat else values.reshape(len(values), -1)

    def predict_interval(
        self, X: Any, level: float = 0.95, entry: int | None = None
    ) -> tuple[FloatArray, FloatArray]:
        """Compute bounds that hold a new observation with a given probability, if the form is right.

        Args:
            X: Rows with the columns that `fit` had.
            level: That probability.
            entry: An index in `front_`. By default, the selected formula's.

        Returns:
            The lower and the upper bounds, each in the shape of `predict`'s result.

        Raises:
            ValueError: As for `predict`; or `level` is not between 0 and 1; or the loss was a function.
        """
        lows, highs = self._get_model().predict_interval(self._validate_inputs(X), level, entry)
        return (lows, highs) if self._flat else (lows.reshape(len(lows), -1), highs.reshape(len(lows), -1))

    def plot_predictions(self, X: Any, y: Any, entry: int | None = None) -> Figure:
        """Plot predicted against observed values.

        Args:
            X: Rows with the columns that `fit` had.
            y: Their observed targets.
            entry: An index in `front_`. By default, the selected formula's.

        Returns:
            A Matplotlib figure with a panel for each target.

        Raises:
            ValueError: `X` has other columns or is not finite, or `entry` is out of range.
        """
        model = self._get_model()
        return model.plot_predictions(self._validate_inputs(X), y, entry)


def _require_labels(X: Any) -> DataFrame:
    """`X` as objects, since dates and numbers have no common type. No cell may be missing."""
    table = DataFrame(X).astype(object)
    for row, column in np.argwhere(table.isna().to_numpy()):
        raise InputError(f"X has a missing value in row {row}, column {table.columns[column]!r}")
    return table


__test__ = {"CGPRegressor": CGPRegressor}  # doctest skips a class whose __module__ is another module

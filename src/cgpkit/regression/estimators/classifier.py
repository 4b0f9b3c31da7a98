"""Symbolic classification as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from cgpkit.regression.classification.metrics import compute_log_probabilities
from cgpkit.regression.estimators.base import FormulaEstimator, validate_row_values
from cgpkit.regression.estimators.classifier_fitting import (
    DEFAULT_CLASS_SIZE,
    SUPPORTED_OPTIONS,
    ClassifierFitter,
    create_indicators,
)
from cgpkit.regression.estimators.options import DEFAULT_CHAINS, FitOptions
from cgpkit.regression.operators.resolution import FunctionList
from cgpkit.regression.sample import Dataset, FloatArray
from cgpkit.utils.files import PathLike


class CGPClassifier(ClassifierMixin, FormulaEstimator):  # type: ignore[misc]
    """Symbolic classification: a logistic model whose log-odds are formulas.

    Two classes have one formula, the log-odds of `classes_[1]`. More classes have a formula each, and
    the probabilities are their softmax. Methods take the `entry` of any other formula in `front_`, and
    raise scikit-learn's `NotFittedError` before `fit`.

    Args:
        functions: The functions that a formula may use, as for `CGPRegressor`.
        max_size: The limit on the operators, variables and numbers in each class's formula, as printed.
        max_evaluations: The candidate formulas to evaluate: 3 million, unless `max_time` is given.
        max_time: The limit on the search time, in seconds.
        chains: The annealing chains, which divide the budget. More `n_jobs` than chains do not help.
        class_weight: "balanced", which gives the classes equal total weights, or a weight by label.
        checkpoint: A file in which the search is saved periodically. A fit of the same data resumes from
            it, and gives the result of an uninterrupted fit.
        random_state: A seed or a NumPy generator. With the same evaluation count, a seed reproduces a
            fit for any `n_jobs`.
        n_jobs: Threads. None means 1, unless `joblib.parallel_config` sets it. -1 means all cores.

    Attributes:
        classes_: The labels, in sorted order.
        formula_: The selected formula.
        front_: The Pareto front, from the smallest formula to the one of the lowest log loss.
        model_: A `ClassifierModel` with both, and the statistics of the search. It prints as a table.
        seed_: The seed that was used.
        evaluations_: As `max_evaluations`, with `seed_`, this reproduces a fit that `max_time` stopped.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
        >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
        >>> model = CGPClassifier(max_evaluations=50_000, random_state=0).fit(X, y)
        >>> model.predict([[0.5, 0.5], [0.5, -0.5]]).tolist()
        ['same', 'opposite']
    """

    __module__ = "cgpkit"  # pickles name the public path

    def __init__(
        self,
        *,
        functions: FunctionList = None,
        max_size: int = DEFAULT_CLASS_SIZE,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        chains: int = DEFAULT_CHAINS,
        class_weight: str | Mapping[Any, float] | None = None,
        checkpoint: PathLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.functions, self.max_size, self.chains = functions, max_size, chains
        self.max_evaluations, self.max_time, self.class_weight = max_evaluations, max_time, class_weight
        self.checkpoint, self.random_state, self.n_jobs = checkpoint, random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for formulas, and select one.

        Args:
            X: An array or a DataFrame of finite numbers. Its column names become the variables.
            y: A label for each row, of 2 to 100 classes.
            sample_weight: A non-negative weight for each row. Whole numbers count as repeated rows.

        Returns:
            This estimator.

        Raises:
            ValueError: The data or a parameter is invalid, or `checkpoint` belongs to another fit.
            KeyboardInterrupt: After Ctrl-C. If the search had begun, its best formulas are stored first.
        """
        target = getattr(y, "name", None)
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        weights = validate_row_values(sample_weight, len(X), "sample_weight")
        data = Dataset(X, create_indicators(codes, len(classes)), weights)
        with np.errstate(all="ignore"):  # "balanced" divides by the total weight of each class
            factors = compute_class_weight(self.class_weight, classes=classes, y=y, sample_weight=weights)
        fitter = ClassifierFitter(
            data,
            self._get_input_names(),
            [target if isinstance(target, str) else "y"],
            FitOptions(**{name: getattr(self, name) for name in SUPPORTED_OPTIONS}),
            self._resolve_jobs(),
            classes=[
                label if isinstance(label, str | int | float) else str(label) for label in classes.tolist()
            ],
            class_weights=np.where(np.bincount(codes, weights) > 0, factors, 1.0).tolist(),
        )
        previous = vars(self).get("model_")
        try:
            self._run_fitter(fitter)
        finally:  # Ctrl-C raises after it has stored a model
            if vars(self).get("model_") is not previous:
                self.classes_: NDArray[Any] = classes
        return self

    def decision_function(self, X: Any, entry: int | None = None) -> FloatArray:
        """Evaluate a formula. Where it is undefined, the inputs are clipped to their ranges, with a warning.

        Args:
            X: Rows with the columns that `fit` had.
            entry: An index in `front_`. By default, the selected formula's.

        Returns:
            The log-odds of `classes_[1]` for each row or, for more classes, a score for each class.

        Raises:
            ValueError: `X` has other columns or is not finite, or `entry` is out of range.
        """
        return self._get_model().entry(entry).predict(self._validate_inputs(X))

    def predict_log_proba(self, X: Any, entry: int | None = None) -> FloatArray:
        """Return the logarithm of `predict_proba`, which is finite even where that underflows."""
        return compute_log_probabilities(self.decision_function(X, entry))

    def predict_proba(self, X: Any, entry: int | None = None) -> FloatArray:
        """Return each row's probability of each of `classes_`. The arguments are `decision_function`'s."""
        return np.exp(self.predict_log_proba(X, entry))

    def predict(self, X: Any, entry: int | None = None) -> NDArray[Any]:
        """Return each row's most probable label. The arguments are `decision_function`'s."""
        indices = self.predict_log_proba(X, entry).argmax(axis=1)
        return self.classes_[indices]


__test__ = {"CGPClassifier": CGPClassifier}  # doctest skips a class whose __module__ is another module

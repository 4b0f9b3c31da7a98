"""Supervised feature construction as a scikit-learn transformer."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from cgpkit.regression.estimators.base import FormulaEstimator, validate_row_values
from cgpkit.regression.estimators.classifier import CGPClassifier
from cgpkit.regression.estimators.options import DEFAULT_CHAINS
from cgpkit.regression.estimators.regressor import CGPRegressor
from cgpkit.regression.expressions import algebra, graphs
from cgpkit.regression.expressions.finite_formula import predict_finite
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.simplification import convert_waves, products_to_genome
from cgpkit.regression.expressions.substitution import copy_graph
from cgpkit.regression.expressions.text import format_outputs
from cgpkit.regression.operators.resolution import FunctionList, resolve_functions
from cgpkit.regression.sample import FloatArray, compute_mean_and_std
from cgpkit.regression.search.evaluation import evaluate_products
from cgpkit.utils.errors import require_choice, require_integer
from cgpkit.utils.files import PathLike

_MAX_INTEGER_CLASSES = 10


class CGPTransformer(TransformerMixin, FormulaEstimator):  # type: ignore[misc]
    """Feature construction: it fits a formula to the target, and outputs that formula's terms.

    The terms have no coefficients, and the one that varies the formula most is first.

    Args:
        n_components: The number of features. By default, the selected formula's terms. Further features
            are the terms of the front's other formulas and then the inputs, as far as those suffice.
        task: "regression" fits a `CGPRegressor`, and "classification" a `CGPClassifier`. "auto" classifies
            text, booleans, pandas categories, and integers with at most 10 distinct values.
        functions: The functions that a term may use, as for `CGPRegressor`.
        max_size: The limit on the size of the fitted formula. By default, that estimator's.
        max_evaluations: The candidate formulas to evaluate: 3 million, unless `max_time` is given.
        max_time: The limit on the search time, in seconds.
        chains: The annealing chains, which divide the budget.
        checkpoint: A file in which the search is saved periodically, and from which it resumes.
        random_state: A seed or a NumPy generator. With the same evaluation count, a seed reproduces a
            fit for any `n_jobs`.
        n_jobs: Threads. None means 1, unless `joblib.parallel_config` sets it. -1 means all cores.

    Attributes:
        components_: A `Formula` with an output for each feature. It has the exports, such as `to_python`.
        n_components_: The number of features.
        model_: The fitted model, to which `formula_`, `front_`, `save` and this class's exports refer.

    Examples:
        >>> import numpy as np
        >>> X = np.random.default_rng(0).uniform(1, 5, (100, 3))
        >>> y = 3 * X[:, 0] * X[:, 1] + 2 / X[:, 2]
        >>> transformer = CGPTransformer(random_state=0).fit(X, y)
        >>> transformer.get_feature_names_out().tolist()
        ['x0*x1', '1/x2']
        >>> transformer.transform([[2, 3, 4]]).tolist()
        [[6.0, 0.25]]
    """

    __module__ = "cgpkit"  # pickles name the public path

    def __init__(
        self,
        n_components: int | None = None,
        *,
        task: str = "auto",
        functions: FunctionList = None,
        max_size: int | None = None,
        max_evaluations: int | None = None,
        max_time: float | None = None,
        chains: int = DEFAULT_CHAINS,
        checkpoint: PathLike | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components, self.task, self.functions = n_components, task, functions
        self.max_size = max_size  # type: ignore[assignment]
        self.max_evaluations, self.max_time, self.chains = max_evaluations, max_time, chains
        self.checkpoint, self.random_state, self.n_jobs = checkpoint, random_state, n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for formulas, and keep their terms.

        Args:
            X: An array or a DataFrame of finite numbers. Its column names become the variables.
            y: Labels, or one or more numeric targets.
            sample_weight: A non-negative weight for each row.

        Returns:
            This estimator.

        Raises:
            ValueError: The data or a parameter is invalid, or `checkpoint` belongs to another fit.
            KeyboardInterrupt: After Ctrl-C. If the search had begun, its best terms are stored first.
        """
        parameters = {name: value for name, value in self.get_params().items() if value is not None}
        task = require_choice("task", parameters.pop("task", None), ("auto", "regression", "classification"))
        if parameters.pop("n_components", None) is not None:
            require_integer("n_components", self.n_components, 1)
        table = validate_data(self, X, dtype=np.float64)
        classifies = task == "classification" or (task == "auto" and _holds_labels(y))
        estimator = (CGPClassifier if classifies else CGPRegressor)(**parameters)
        try:
            estimator.fit(X, y, sample_weight)
        finally:  # Ctrl-C raises after it has stored a model
            if hasattr(estimator, "model_"):
                self.model_ = estimator.model_
                self._set_components(table, validate_row_values(sample_weight, len(table), "sample_weight"))
        return self

    def transform(self, X: Any) -> FloatArray:
        """Compute the features. An undefined one gets inputs clipped to their ranges, and a warning.

        Args:
            X: Rows with the columns that `fit` had.

        Returns:
            Finite values of shape (rows, `n_components_`).

        Raises:
            ValueError: `X` has other columns or is not finite.
        """
        self._get_model()
        return predict_finite(self.components_, self._validate_inputs(X)).reshape(-1, self.n_components_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Write each feature's formula.

        Args:
            input_features: The names of the inputs. By default, those that `fit` had, or x0, x1 and so on.

        Returns:
            An array of strings.

        Raises:
            ValueError: `input_features` does not match the columns that `fit` had.
        """
        self._get_model()
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        builder = graphs.FormulaBuilder([str(name) or f"x{index}" for index, name in enumerate(names)])
        genome = self.components_.genome
        outputs = copy_graph(builder, genome, int)
        return np.array(format_outputs(builder.build_genome(outputs, genome.output_names)), object)

    def _set_components(self, X: FloatArray, weights: FloatArray) -> None:
        X, weights, model = X[weights > 0], weights[weights > 0], self.model_
        others = sorted(model.front, key=lambda formula: abs(formula.size - model.formula.size))
        products = dict.fromkeys(_rank_terms(model.formula, X, weights))
        count = self.n_components or max(len(products), 1)
        for formula in others:
            if len(products) < count:
                products |= dict.fromkeys(_rank_terms(formula, X, weights))
        products |= dict.fromkeys((((algebra.INPUT, index), 1.0),) for index in range(X.shape[1]))
        genome = products_to_genome(list(products)[:count], self._get_input_names())
        genome = convert_waves(genome, resolve_functions(self.functions))
        ranges = tuple(
            (float(X[:, index].min()), float(X[:, index].max())) for index in graphs.get_used_inputs(genome)
        )
        self.components_, self.n_components_ = Formula(genome, 0.0, ranges=ranges), len(genome.outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _holds_labels(y: Any) -> bool:
    values = np.asarray(y)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        return False
    if str(getattr(y, "dtype", "")) == "category":
        return True
    if values.dtype.kind in "iu":
        return 2 <= len(np.unique(values)) <= _MAX_INTEGER_CLASSES
    return any(isinstance(item, str | bool) for item in values.ravel().tolist())


def _rank_terms(formula: Formula, X: FloatArray, weights: FloatArray) -> Iterator[algebra.Product]:
    """Yield the terms that vary, by the fraction of each output's variation that they account for."""
    importances: dict[algebra.Product, float] = {}
    for terms in algebra.normalize_outputs(formula.genome):
        if pairs := [(product, coefficient) for product, coefficient in terms if product]:
            products, coefficients = zip(*pairs, strict=True)
            with np.errstate(all="ignore"):
                stds = np.nan_to_num(
                    compute_mean_and_std(evaluate_products(products, X).T * coefficients, weights)[1]
                )
                for product, fraction in zip(products, stds / stds.sum(), strict=True):
                    importances[product] = importances.get(product, 0.0) + fraction
    yield from (
        product
        for product in sorted(importances, key=lambda item: -importances[item])
        if importances[product] > 0
    )


__test__ = {"CGPTransformer": CGPTransformer}  # doctest skips a class whose __module__ is another module

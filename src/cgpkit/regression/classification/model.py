"""The result of a classification: log-odds formulas with their classes, and its versioned document."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from cgpkit.regression.classification.metrics import ClassScores, compute_log_probabilities
from cgpkit.regression.expressions.finite_formula import predict_finite
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.model import FORMAT as FORMULAS_FORMAT
from cgpkit.regression.expressions.model import FormulaModel
from cgpkit.utils.errors import InputError, require_number
from cgpkit.utils.files import PathLike, read_json, require_format

FORMAT = "cgpkit-classifier"
VERSION = 1
"""The document is a `FormulaModel`'s, whose version becomes "formulas_version", with the classes added."""

type Label = str | int | float | bool


class HeldOutScores(NamedTuple):
    """Scores on test rows, which were used neither to fit nor to select a formula.

    Attributes:
        log_loss: The mean negative logarithm of the observed class's probability.
        accuracy: The fraction of the rows that were classified correctly.
        balanced_accuracy: The mean of that fraction over the classes.
        rows: The number of scored rows.
        folds: 1 for a test set. Otherwise the scores are those of shorter, cross-validated searches.
    """

    log_loss: float
    accuracy: float
    balanced_accuracy: float
    rows: int
    folds: int


@dataclass(frozen=True, repr=False)
class LogOddsFormula(Formula):
    """The log-odds of the second of two classes, or scores whose softmax is the classes' probabilities.

    Its `r2` is the Brier skill score, and its `loss_r2` is McFadden's pseudo-R2.

    Attributes:
        scores: The log loss, accuracy and balanced accuracy on the rows given to the fit.
    """

    scores: ClassScores = ClassScores(math.nan, math.nan, math.nan)  # noqa: RUF009 - it is immutable

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Evaluate the formula. Where it is undefined, the inputs are clipped to `ranges`, with a warning.

        Args:
            X: As for `Formula.predict`.

        Returns:
            Finite values of shape (rows,) for two classes, and otherwise (rows, classes).

        Raises:
            InputError: A column is missing, or holds anything but finite real numbers.
        """
        return predict_finite(self, X)

    def predict_interval(self, X: Any, level: float = 0.95) -> NoReturn:
        """Raise `InputError`: prediction intervals apply only to regression."""
        raise InputError("a classifier has no prediction intervals; it predicts each class's probability")

    def to_summary(self) -> dict[str, Any]:
        """Return the text, the size and the scores, by name."""
        return super().to_summary() | self.scores._asdict()

    def __reduce__(self) -> tuple[Any, ...]:
        classes = tuple(range(max(2, len(self.genome.outputs))))
        return getattr, (ClassifierModel((self,), 0, 0, 0, 0.0, "", classes=classes), "formula")


@dataclass(frozen=True, repr=False, kw_only=True)
class ClassifierModel(FormulaModel):
    """A `FormulaModel` whose formulas are log-odds, with the classes that they predict.

    `CGPClassifier.save` and `cgpkit fit -o model.json` write a model, and `ClassifierModel.load` reads it.

    Attributes:
        classes: The labels, in the order of the probabilities.
        target: The name of the column of labels.
        held_out: The log loss, accuracy and balanced accuracy on test rows, if they were measured.

    Examples:
        >>> from cgpkit import CGPClassifier, ClassifierModel
        >>> X = [[x] for x in range(40)]
        >>> y = ["low"] * 20 + ["high"] * 20
        >>> model = CGPClassifier(max_evaluations=1000, random_state=0).fit(X, y).model_
        >>> ClassifierModel.from_document(model.to_document()).predict({"x0": [3, 35]}).tolist()
        ['low', 'high']
    """

    classes: tuple[Label, ...]
    target: str = "y"
    held_out: HeldOutScores | None = None  # type: ignore[assignment]

    def predict_proba(self, X: Any, entry: int | None = None) -> NDArray[np.float64]:
        """Compute the probability of each class.

        Args:
            X: As for `FormulaModel.predict`.
            entry: The formula's index in `front`. The default is `chosen`.

        Returns:
            An array of shape (rows, classes).

        Raises:
            InputError: `entry` is out of range, or a column is missing or has an invalid value.
        """
        return np.exp(compute_log_probabilities(super().predict(X, entry)))

    def predict(self, X: Any, entry: int | None = None) -> NDArray[Any]:
        """Return the most probable label of each row. The arguments are those of `predict_proba`."""
        return np.array(self.classes)[self.predict_proba(X, entry).argmax(axis=1)]

    def plot_predictions(self, X: Any, y: Any, entry: int | None = None) -> NoReturn:
        """Raise `InputError`: that plot applies only to regression."""
        raise InputError("plot_predictions needs a numeric target; plot a confusion matrix of `predict`")

    @staticmethod
    def load(path: PathLike) -> ClassifierModel:
        """Read a model. No code from the file is executed.

        Args:
            path: A .json file that `save` wrote.

        Returns:
            The model.

        Raises:
            InputError: The file is unreadable or damaged, is not a classifier, or has a newer format version.
        """
        if not isinstance(model := load_model(path), ClassifierModel):
            raise InputError(f"{path} holds a regression model; read it with FormulaModel.load")
        return model

    def to_document(self) -> dict[str, Any]:
        """Return the JSON object that `save` writes."""
        document = replace(
            FormulaModel(**_get_shared_fields(self, FormulaModel)), held_out=None
        ).to_document()
        return document | {
            "format": FORMAT,
            "version": VERSION,
            "formulas_version": document["version"],
            "target": self.target,
            "classes": list(self.classes),
            "held_out": self.held_out and self.held_out._asdict(),
        }

    @staticmethod
    def from_document(document: object) -> ClassifierModel:
        """Build a model from its JSON object.

        Args:
            document: The result of `to_document`.

        Returns:
            The model.

        Raises:
            InputError: `document` is damaged, or has a newer format version.
        """
        fields = dict(require_format(document, FORMAT, VERSION))
        base = FormulaModel.from_document(
            fields | {"format": FORMULAS_FORMAT, "version": fields.get("formulas_version"), "held_out": None}
        )
        classes = fields.get("classes")
        are_labels = isinstance(classes, list) and all(
            isinstance(item, str | int | float) for item in classes
        )
        if not (isinstance(classes, list) and are_labels and len(set(classes)) == len(classes) > 1):
            raise InputError('"classes" must be a list of at least two distinct labels')
        if any(len(item.genome.outputs) != (len(classes) if len(classes) > 2 else 1) for item in base.front):
            raise InputError(f"a formula's outputs do not match the {len(classes)} classes")
        try:
            front = tuple(
                LogOddsFormula(**_get_shared_fields(formula, Formula), scores=_read_scores(entry))
                for formula, entry in zip(base.front, fields["front"], strict=True)
            )
            held_out = HeldOutScores(**fields["held_out"]) if fields["held_out"] else None
            extra: dict[str, Any] = {"front": front, "held_out": held_out, "target": str(fields["target"])}
        except (KeyError, TypeError) as error:
            raise InputError(f"the model is damaged ({type(error).__name__}: {error})") from None
        return ClassifierModel(**_get_shared_fields(base, FormulaModel) | extra, classes=tuple(classes))

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassifierModel.from_document, (self.to_document(),)

    def __repr__(self) -> str:
        lines = ["  entry  size  log loss  accuracy  formula"]
        for index, entry in enumerate(self.front):
            marker, summary = ">" if index == self.chosen else " ", entry.to_summary()
            scores = f"{summary['log_loss']:<8.4f}  {summary['accuracy']:<8.4f}"
            lines.append(f"{marker} {index:>5}  {entry.size:>4}  {scores}  {entry}")
        return "\n".join(lines)


# Pickles then name cgpkit.ClassifierModel.from_document, which remains valid if this module moves.
ClassifierModel.from_document.__module__ = "cgpkit"


def read_model(document: object) -> FormulaModel:
    """The regression model or the classifier in `document`."""
    is_classifier = isinstance(document, Mapping) and document.get("format") == FORMAT
    return (ClassifierModel if is_classifier else FormulaModel).from_document(document)


def load_model(path: PathLike) -> FormulaModel:
    """The regression model or the classifier in a file."""
    document = read_json(path)
    try:
        return read_model(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_scores(entry: Mapping[str, Any]) -> ClassScores:
    return ClassScores(*(require_number(name, entry[name]) for name in ClassScores._fields))


def _get_shared_fields(item: object, base: type[Formula | FormulaModel]) -> dict[str, Any]:
    return {name: getattr(item, name) for name in base.__dataclass_fields__}

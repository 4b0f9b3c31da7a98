"""Classification of a table file, and the result that `cgpkit fit` reports."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cgpkit.genome.serialization import IMAGE_SUFFIXES
from cgpkit.regression.classification.metrics import ClassScores
from cgpkit.regression.classification.model import ClassifierModel, LogOddsFormula
from cgpkit.regression.estimators.classifier_fitting import (
    DEFAULT_CLASS_SIZE,
    ClassifierFitter,
    create_indicators,
)
from cgpkit.regression.estimators.fitting import FormulaFitter
from cgpkit.regression.estimators.report import TableFit
from cgpkit.utils.errors import InputError
from cgpkit.utils.files import PathLike, write_atomically
lazy from cgpkit.utils.plotting import render_figure

_REGRESSION_KEYS = ("r2", "noise", "outliers", "constants", "parameters", "groups")


def create_classifier_fitter(
    fitter: FormulaFitter, labels: Sequence[str], max_size: int | None
) -> ClassifierFitter:
    """From the fitter of a table whose target holds indices in `labels`. `max_size` is the user's, if any."""
    if len(fitter.output_names) > 1:
        raise InputError(
            f"a target of labels must be the only one, but --target has {len(fitter.output_names)}"
        )
    # --drop-missing may have removed all rows of a class.
    indices, codes, counts = np.unique(fitter.data.Y[:, 0], return_inverse=True, return_counts=True)
    data = fitter.data._replace(Y=create_indicators(codes, len(indices)))
    classes = [labels[int(index)] for index in indices]
    sizes = ", ".join(f"{label!r} ({count:,})" for label, count in zip(classes, counts, strict=True))
    logging.getLogger("cgpkit").info("The classes, with their rows: %s", sizes)
    options = replace(fitter.options, max_size=max_size or DEFAULT_CLASS_SIZE)
    fields: dict[str, Any] = vars(fitter) | {"data": data, "options": options}
    return ClassifierFitter(**fields, classes=classes)


@dataclass(frozen=True, repr=False)
class ClassTableFit(TableFit):
    """A classifier, with the rows that it was fitted to."""

    model: ClassifierModel

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        shared = {key: value for key, value in super().to_dict().items() if key not in _REGRESSION_KEYS}
        scores = {name: model.formula.to_summary()[name] for name in ClassScores._fields}
        return shared | scores | {"targets": [model.target], "classes": list(model.classes)}

    def _describe_scores(self) -> dict[str, str]:
        model, formula, row_count = self.model, self.model.formula, len(self.data.X)
        assert isinstance(formula, LogOddsFormula)
        meaning = f"the log-odds of {model.classes[1]!r} against {model.classes[0]!r}"
        if len(model.classes) > 2:
            meaning = "a score for each class; the probabilities are their softmax"
        return {
            "meaning": meaning,
            "accuracy": f"{self._format_score(formula.scores)} on all {row_count:,} rows",
            "held-out": self._format_held_out(),
        }

    def _format_score(self, score: Any) -> str:
        return f"{score.accuracy:.4f} (balanced {score.balanced_accuracy:.4f})"

    def save(self, path: PathLike) -> None:
        """As the model's `save`. An image shows the front."""
        if (suffix := Path(path).suffix.lower()) not in IMAGE_SUFFIXES:
            return self.model.save(path)
        write_atomically(path, render_figure(self.model.plot_front(), suffix[1:]))

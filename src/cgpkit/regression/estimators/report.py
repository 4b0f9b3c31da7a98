"""The result that `cgpkit fit` reports and saves."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cgpkit.genome.serialization import IMAGE_SUFFIXES, require_suffix
from cgpkit.regression.estimators.tables import format_list
from cgpkit.regression.expressions.formula import format_r2
from cgpkit.regression.expressions.model import SUFFIXES, FormulaModel
from cgpkit.regression.expressions.text import format_number
from cgpkit.regression.sample import Dataset
from cgpkit.utils.files import PathLike, require_distinct_paths, require_writable, write_atomically
lazy from cgpkit.regression.expressions.plots import plot_summary
lazy from cgpkit.utils.plotting import render_figure

_STOP_REASONS = {
    "target": "the fit of the training set is exact",
    "converged": "further starts found no better parameters",
    "evaluations": "reached the evaluation limit",
    "time": "reached the time limit",
    "interrupted": "interrupted",
}


@dataclass(frozen=True, repr=False)
class TableFit:
    """A model, with the rows that it was fitted to and their line numbers."""

    model: FormulaModel
    data: Dataset
    lines: Sequence[int] = ()

    @property
    def outlier_lines(self) -> list[int]:
        return [int(self.lines[row]) for row in self.model.outliers]

    def to_dict(self) -> dict[str, Any]:
        model, formula = self.model, self.model.formula
        return {
            "formula": str(formula),
            "r2": formula.r2,
            "loss": model.loss,
            "noise": formula.uncertainty and list(formula.uncertainty.noise),
            "outliers": self.outlier_lines,
            "constants": [
                {"value": value, "standard_error": error} for value, error in formula.standard_errors.items()
            ],
            "parameters": {name: item.to_document() for name, item in model.parameters.items()},
            "groups": self._list_groups(),
            "size": formula.size,
            "nodes": formula.nodes,
            "held_out": model.held_out and model.held_out._asdict(),
            "targets": list(formula.genome.output_names),
            "features": list(formula.genome.input_names),
            "variables": formula.variables,
            "date_origins": {name: origin.isoformat() for name, origin in model.date_origins.items()},
            "rows": len(self.data.X),
            "seed": model.seed,
            "evaluations": model.evaluations,
            "search_seconds": model.search_seconds,
            "stop": model.stop,
            "chosen": model.chosen,
            "front": [entry.to_summary() for entry in model.front],
        }

    def _list_groups(self) -> list[dict[str, Any]]:
        grouping, estimates = (
            self.model.grouping,
            self.model.get_group_constants(self.model.formula).estimates,
        )
        return [
            {"labels": dict(zip(grouping.columns, labels, strict=True))}
            | {"constants": {name: items[index].to_document() for name, items in estimates.items()}}
            for index, labels in enumerate(grouping.labels if grouping else ())
            if grouping
        ]

    def format_report(self, width: int | None = None) -> str:
        """The Pareto front, truncated to `width`, and then the selected formula in full."""
        model, formula = self.model, self.model.formula
        front = [
            line if width is None or len(line) <= width else line[: width - 3] + "..."
            for line in repr(model).splitlines()
        ]
        constants = model.get_group_constants(formula).estimates
        columns = [name for name in formula.variables if name not in constants]
        used = ", ".join([*columns, *(model.grouping.columns if model.grouping and constants else ())]) or (
            "no column: the rows are too few or too noisy to confirm a larger entry"
            if len(model.front) > 1
            else "no column: the search found no better formula within its size limit and budget"
        )
        facts = {
            "uses": f"{used} (size {formula.size})",
            "constants": not model.parameters
            and ", ".join(format_estimate(*item) for item in formula.standard_errors.items()),
            "noise": self._describe_noise(),
            "outliers": model.outliers and f"ignored: line {format_list(self.outlier_lines)}",
            **self._describe_scores(),
            "search": f"{model.search_seconds:.2f} s; {_STOP_REASONS[model.stop]}",
            "to repeat": f"--seed {model.seed} --max-evaluations {model.evaluations}",
        }
        equations = [*formula.equations(), *(f"where {line}" for line in model.describe_dates())]
        equations += [
            *(f"{name} = {item}" for name, item in model.parameters.items()),
            *model.describe_groups(),
        ]
        summary = [f"{name:<12} {text}" for name, text in facts.items() if text]
        return "\n".join([*front, "", *equations, "", *summary])

    def _describe_scores(self) -> dict[str, str]:
        r2 = f"{self._format_score(self.model.formula)} on all {len(self.data.X):,} rows"
        return {"R2": r2, "held-out R2": self._format_held_out()}

    def _format_score(self, score: Any) -> str:
        return format_r2(score.r2)

    def _describe_noise(self) -> str:
        model, uncertainty = self.model, self.model.formula.uncertainty
        if uncertainty is None or (model.stop in ("target", "converged") and model.formula.r2 > 1 - 1e-13):
            return ""
        if uncertainty.is_proportional:
            kind, levels = "proportional", [f"{100 * value:.3g}%" for value in uncertainty.noise]
        else:
            kind, levels = "additive", [f"{value:.3g}" for value in uncertainty.noise]
        tails = ", heavy-tailed" if model.loss == "huber" or model.outliers else ""
        chi_square = uncertainty.reduced_chi_square
        bars = "" if chi_square is None else f"; reduced chi-square {chi_square:.3g}"
        return f"{kind}{tails}; standard deviation {format_list(levels)}{bars} (--loss {model.loss})"

    def _format_held_out(self) -> str:
        score = self.model.held_out
        if score is None:
            return (
                "not measured" if self.model.stop == "interrupted" else "not measured: too few distinct rows"
            )
        if score.folds == 1:
            return f"{self._format_score(score)} on {score.rows:,} rows that neither fitted nor selected it"
        return f"{self._format_score(score)} by {score.folds}-fold cross-validation of a shorter search"

    def save(self, path: PathLike) -> None:
        """As the model's `save`. An image shows the front, and predicted against observed."""
        suffix = Path(path).suffix.lower()
        if suffix not in IMAGE_SUFFIXES:
            return self.model.save(path)
        model, X = self.model, self.data.X
        X = model.get_group_constants(model.formula).expand_inputs(X) if model.grouping else X
        write_atomically(path, render_figure(plot_summary(model, X, self.data.Y), suffix[1:]))

    def save_all(self, paths: Sequence[PathLike]) -> None:
        """A failed write does not prevent the others."""
        with ExitStack() as stack:
            for path in reversed(paths):
                stack.callback(self.save, path)

    def __repr__(self) -> str:
        return self.format_report()


def format_estimate(value: float, standard_error: float) -> str:
    return f"{format_number(value)} +/- {standard_error:.2g}"


def require_outputs(paths: Sequence[Path], source: Path, checkpoint: Path | None) -> None:
    for path in paths:
        require_suffix(path, SUFFIXES + IMAGE_SUFFIXES)
        require_writable(path)
        require_distinct_paths(path, source, checkpoint)

"""Sharing one budget among several runs of the formula search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cgpkit.regression.expressions.model import FormulaModel
from cgpkit.regression.sample import Dataset
from cgpkit.runtime.budget import Stop

type SearchFunction = Callable[[Dataset, Sequence[str], int | None, float | None], FormulaModel]
"""Fits a dataset with these input names, within `max_evaluations` and `max_time`."""


@dataclass
class StagedSearch:
    """Gives each stage the same evaluations, so that `evaluations` reproduces a fit that had a time limit.

    The first stage that reaches its share of `max_time` sets that number.
    """

    search: SearchFunction
    max_evaluations: int | None
    max_time: float | None
    stage_count: int = 1
    stop: str = Stop.TARGET.value
    losses: set[str] = field(default_factory=set)  # those that the stages chose
    _stage_evaluations: int = 0

    @property
    def evaluations(self) -> int:
        return self._stage_evaluations * self.stage_count

    @property
    def is_interrupted(self) -> bool:
        return self.stop == Stop.INTERRUPTED

    def run_stage(self, data: Dataset, input_names: Sequence[str]) -> FormulaModel:
        if self.stop != Stop.TARGET:
            model = self.search(data, input_names, self._stage_evaluations, None)
        else:
            max_evaluations = self.max_evaluations and self.max_evaluations // self.stage_count
            model = self.search(
                data, input_names, max_evaluations, self.max_time and self.max_time / self.stage_count
            )
            self._stage_evaluations = max(self._stage_evaluations, model.evaluations)
        self.stop = model.stop if self.stop == Stop.TARGET or model.stop == Stop.INTERRUPTED else self.stop
        self.losses.add(model.loss)
        return model

"""The losses of a fit. Each stands for a model of the noise, so that their likelihoods can be compared."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cgpkit.regression.sample import FloatArray
from cgpkit.utils.errors import InputError, require_choice

type LossFunction = Callable[[FloatArray, FloatArray], Any]


@dataclass(frozen=True)
class Loss:
    """A loss is the square of an error.

    Attributes:
        compute_errors: The signed error of each of `(observed, predicted)`.
        is_proportional: The errors are relative, so no target may be 0.
        is_robust: Large errors count in proportion to their size (Huber's loss), and outliers not at all.
    """

    name: str
    compute_errors: LossFunction
    is_proportional: bool = False
    is_robust: bool = False


SQUARED = Loss("squared", lambda observed, predicted: predicted - observed)
HUBER = replace(SQUARED, name="huber", is_robust=True)
LOG = Loss("log", lambda observed, predicted: np.log(predicted / observed), is_proportional=True)
ROBUST_LOG = replace(LOG, is_robust=True)
RELATIVE = Loss("relative", lambda observed, predicted: predicted / observed - 1, is_proportional=True)

AUTO = "auto"
LOSSES = {loss.name: loss for loss in (SQUARED, LOG, RELATIVE, HUBER)}
CUSTOM = "custom"


def require_loss(loss: object) -> str | LossFunction:
    return loss if callable(loss) else require_choice("loss", loss, [AUTO, *LOSSES])


def create_custom_loss(function: LossFunction) -> Loss:
    """From a user's function of two flat arrays, which returns a non-negative loss for each item."""

    def compute_errors(observed: FloatArray, predicted: FloatArray) -> FloatArray:
        observed, predicted = np.broadcast_arrays(observed, predicted)
        losses = np.asarray(function(observed.flatten(), predicted.flatten()), dtype=np.float64)
        if losses.shape != (observed.size,):
            raise InputError(f"loss must return one value for each row, not an array of shape {losses.shape}")
        if (losses < 0).any():
            raise InputError(f"loss must not be negative, but it returned {np.nanmin(losses):.6g}")
        return np.copysign(np.sqrt(losses).reshape(observed.shape), predicted - observed)

    return Loss(CUSTOM, compute_errors)

"""The scores of predicted class probabilities."""

from typing import NamedTuple

import numpy as np

from cgpkit.regression.sample import FloatArray


class ClassScores(NamedTuple):
    """Weighted means over the rows.

    Attributes:
        log_loss: The negative logarithm of the observed class's probability.
        accuracy: The fraction of the rows whose most probable class is the observed one.
        balanced_accuracy: The mean of that fraction in each class that has rows.
    """

    log_loss: float
    accuracy: float
    balanced_accuracy: float


def compute_log_probabilities(log_odds: FloatArray) -> FloatArray:
    """Of shape (rows, classes), from a formula's values: a column for each class, or one for two classes."""
    by_class = np.atleast_2d(log_odds.T)
    return compute_log_softmax(np.vstack([0 * by_class, by_class]) if len(by_class) == 1 else by_class).T


def compute_scores(log_probabilities: FloatArray, counts: FloatArray) -> ClassScores:
    """`counts` has the weight of each class on each row."""
    totals = counts.sum(axis=0)
    is_predicted = log_probabilities.argmax(axis=1)[:, None] == np.arange(len(totals))
    correct = counts.sum(axis=0, where=is_predicted)
    return ClassScores(
        -float((counts / totals.sum() * log_probabilities).sum()),
        float(correct.sum() / totals.sum()),
        float(np.mean(correct[totals > 0] / totals[totals > 0])),
    )


def compute_brier_score(log_probabilities: FloatArray, counts: FloatArray) -> float:
    """The mean squared error of the probabilities, summed over the classes."""
    probabilities = np.exp(log_probabilities)
    errors = 1 - 2 * probabilities + (probabilities**2).sum(axis=1, keepdims=True)
    return float((counts / counts.sum() * errors).sum())


def compute_log_softmax(log_odds: FloatArray) -> FloatArray:
    """The log-probabilities, for finite `log_odds` of shape (classes, rows)."""
    with np.errstate(over="ignore"):
        shifted = np.maximum(log_odds - log_odds.max(axis=0), -1e300)
    return shifted - np.log(np.exp(shifted).sum(axis=0))

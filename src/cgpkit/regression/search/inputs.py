"""How often mutations draw each input."""

import numpy as np

from cgpkit.jit.struct import Floats, Ints
from cgpkit.regression.sample import Dataset, compute_mean_and_std

_MAX_UNIFORM_INPUTS = 12
_CHANCE_ASSOCIATION = 6  # a sum of two squared normal deviates is seldom above this


def weight_inputs(data: Dataset) -> Ints:
    """The indices of the inputs that vary, each repeated in proportion to its probability.

    Among many inputs, half of the probability goes to those whose value or magnitude is correlated with
    a target's value or magnitude.
    """
    varying = np.flatnonzero(data.X.max(axis=0) > data.X.min(axis=0))
    if len(varying) <= _MAX_UNIFORM_INPUTS:
        return (varying if len(varying) else np.zeros(1)).astype(np.int32)
    inputs, targets = _standardize(data.X[:, varying]), _standardize(data.Y)
    targets = np.hstack([targets, _standardize(np.abs(targets))])
    views = (inputs, _standardize(np.abs(inputs)))
    association = sum((np.einsum("ri,rt", view, targets) ** 2).sum(axis=1) for view in views) / len(inputs)
    excess = np.sqrt(np.maximum(association - _CHANCE_ASSOCIATION * targets.shape[1], 0))
    extra_counts = np.round(excess / max(excess.sum(), 1e-9) * len(varying)).astype(int)
    return np.repeat(varying, 1 + extra_counts).astype(np.int32)


def _standardize(table: Floats) -> Floats:
    means, stds = compute_mean_and_std(table, np.ones(len(table)))
    return (table - means) / np.where(stds > 0, stds, 1)

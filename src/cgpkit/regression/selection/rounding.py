"""Rounding fitted constants to simple numbers, within their standard errors."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cgpkit.genome.genome import Genome
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.simplification import find_closed_form
from cgpkit.regression.sample import FloatArray
from cgpkit.regression.selection.constants import ConstantModel, find_exponents


@dataclass(frozen=True)
class RoundingParameters:
    """How far a constant may move.

    Attributes:
        simple_z: The standard errors by which it may move to 0, or to a simple number such as pi/2.
        decimal_z: Those by which it may move to a short decimal.
        max_unit_coincidence: The limit on the probability that 1 is that near by chance.
        max_coincidence: The same for any other simple number.
        exponent_odds: For each denominator of a fraction, the prior odds that an exponent is that
            fraction, against any other number within 1/2 of it.
        max_refitted_errors: On more rows than this, the other constants are adjusted only to first order.
    """

    simple_z: float = 2.7
    decimal_z: float = 0.15
    max_unit_coincidence: float = 0.1
    max_coincidence: float = 0.025
    exponent_odds: tuple[float, ...] = (3.0, 1.0, 0.1, 0.1)
    max_refitted_errors: int = 1000


def round_constants(
    model: ConstantModel,
    *,
    structure_only: bool = False,
    std_error_scale: float = 1.0,
    parameters: RoundingParameters = RoundingParameters(),
) -> Genome:
    """Replace each constant by 0, a simple number or a short decimal, as far as the fit allows.

    Exponents go first, and then the least certain constant. Each time, the others compensate.

    Args:
        structure_only: Round only what shortens the formula: to 0, to 1, and exponents.
        std_error_scale: Below 1, it keeps the constants nearer to their values.
    """
    values, chi_square = model.minimize(model.initial, [], 0)
    if not (len(values) and math.isfinite(chi_square)):
        return model.genome
    information, exponents = model.compute_information(), find_exponents(model.genome)
    if not graphs.get_used_inputs(model.genome):  # it is the mean, however uncertain that is
        parameters = RoundingParameters(simple_z=parameters.decimal_z)
    max_iterations = 4 if model.errors.size <= parameters.max_refitted_errors else 0
    free = list(range(len(values)))
    for is_structural in (True,) if structure_only else (True, False):
        pending = set(free)
        while pending:
            covariance = _invert_information(information[free][:, free])
            index = max(
                pending,
                key=lambda index: (
                    model.initial[index] in exponents,
                    covariance.diagonal()[free.index(index)],
                ),
            )
            pending.remove(index)
            position, value = free.index(index), float(values[index])
            variance, others = (
                max(covariance[position, position], 1e-40),
                free[:position] + free[position + 1 :],
            )
            std_error = math.sqrt(variance) * abs(model.initial[index]) * std_error_scale
            if is_structural:
                proposals = _propose_structure(
                    value, std_error, model.initial[index] in exponents, parameters
                )
            else:
                proposals = _propose_number(value, std_error, parameters)
            for candidate, z in proposals:
                step = (candidate - value) / model.initial[index]
                trial = model.apply_steps(values, free, covariance[position] / variance * step)
                trial[index], limit = candidate, chi_square + (z + 0.1) ** 2
                trial, trial_chi_square = model.minimize(trial, others, 0)
                if is_structural and not trial_chi_square <= chi_square + 1:
                    trial, trial_chi_square = model.minimize(trial, others, max_iterations)
                if trial_chi_square <= limit and np.isfinite(trial).all():
                    values, chi_square, free = trial, trial_chi_square, others
                    break
            else:
                free = free if is_structural else others
    return model.to_genome(values)


def _invert_information(information: FloatArray) -> FloatArray:
    """A constant that is not identifiable gets a huge variance."""
    norms = np.sqrt(information.diagonal()) + 1e-20
    scales = np.outer(norms, norms)
    return np.linalg.inv(information / scales + 1e-12 * np.eye(len(norms))) / scales


def _propose_structure(
    value: float, std_error: float, is_exponent: bool, parameters: RoundingParameters
) -> Iterator[tuple[float, float]]:
    """Yield replacements for `value` that shorten the formula, each with its z threshold."""
    radius = parameters.simple_z * std_error
    if abs(value) <= radius:
        yield 0.0, parameters.simple_z
    for denominator, odds in enumerate(parameters.exponent_odds if is_exponent else (), 1):
        # Within z, the fraction is more probable than a fitted exponent.
        z = math.sqrt(2 * min(max(math.log(odds / math.sqrt(math.tau) / (std_error + 1e-300)), 0.0), 8.0))
        if (fraction := round(value * denominator) / denominator) and abs(fraction - value) <= z * std_error:
            yield fraction, z
    if not is_exponent and abs(abs(value) - 1) <= radius <= parameters.max_unit_coincidence:
        yield math.copysign(1.0, value), parameters.simple_z


def _propose_number(
    value: float, std_error: float, parameters: RoundingParameters
) -> Iterator[tuple[float, float]]:
    """Yield a closed form and then ever longer decimals, each with its z threshold."""
    magnitude, radius = abs(value), parameters.simple_z * std_error
    simple = find_closed_form(magnitude, radius)
    if simple and simple.complexity * radius <= parameters.max_coincidence * magnitude:
        yield math.copysign(simple.value, value), parameters.simple_z
    for digits in range(17):
        rounded = float(f"{value:.{digits}e}")
        z = parameters.simple_z if radius * 10 ** (digits + 3) < magnitude else parameters.decimal_z
        if abs(rounded - value) <= min(z * std_error, 0.02 * magnitude):
            yield rounded, z

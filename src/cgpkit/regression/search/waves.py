"""Starting points for the search that contain sinusoids, with frequencies estimated from the data.

The error has a local minimum at every cycle more or less, so neither mutation nor constant optimization
finds a high frequency. Waves are extracted from the residuals one at a time, and then refitted together.

References:
    A. Schuster, "On the Investigation of Hidden Periodicities with Application to a Supposed 26 Day
    Period of Meteorological Phenomena", Terrestrial Magnetism, 1898.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cgpkit.regression.expressions.algebra import INPUT, Product, normalize_outputs
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.sample import DataSplit, FloatArray, compute_mean_and_std
from cgpkit.regression.search.evaluation import evaluate_products
from cgpkit.regression.search.linear_algebra import LinearFit, fit_linear, minimize_squares, sum_squares

_ALIAS_COUNT = 5


@dataclass(frozen=True)
class WaveParameters:
    """Frequencies are in cycles, and rates in e-foldings, over an input's whole range.

    Attributes:
        max_waves: Extracted from one set of residuals.
        min_cycles: A slower wave cannot be told from a trend, and annealing finds it without an estimate.
        max_cycles: Of one input. With `max_total_cycles` for all inputs, it bounds the time of the FFTs.
        decay_rates: The envelopes for which a periodogram is computed.
        max_rate: The limit on a fitted envelope's rate of growth or decay.
        bins_per_cycle: The periodogram's minimum resolution in position.
        oversampling: Its frequencies per cycle.
        max_fitting_steps: The trial steps of one Gauss-Newton fit.
        min_distinct_values: Of an input. On fewer, a fast wave only serves as a lookup table.
        max_linear_inputs: With more inputs, no linear trend is tried.
        trials_per_cycle: The effective number of independent tests, for the Bonferroni correction.
        false_alarm_probability: The significance level of a wave.
        min_explained_fraction: With over two inputs, a wave that explains less of the residuals is weak.
        weak_log_p_value: The stricter level for a weak wave. Clustered rows, as in designed experiments,
            give many spurious ones.
        min_chi_square: The Wald statistic that keeps a decay rate or a trend term: three standard errors.
    """

    max_waves: int = 4
    min_cycles: float = 2.5
    max_cycles: int = 2**17
    max_total_cycles: int = 2**19
    decay_rates: tuple[float, ...] = (0.0, -5.0)
    max_rate: float = 50.0
    bins_per_cycle: int = 4
    oversampling: int = 4
    max_fitting_steps: int = 12
    min_distinct_values: int = 24
    max_linear_inputs: int = 10
    trials_per_cycle: int = 6
    false_alarm_probability: float = 0.01
    min_chi_square: float = 9.0
    min_explained_fraction: float = 0.2
    weak_log_p_value: float = -100.0


class Peak(NamedTuple):
    """The wave exp(rate*position) * sin(2*pi*cycles*position + phase), for positions from 0 to 1.

    Attributes:
        power: An estimate of the weighted sum of squares that the wave explains.
    """

    power: float
    cycles: float
    rate: float


def estimate_nyquist_cycles(positions: FloatArray, sampled_fraction: float) -> float:
    """The Nyquist frequency of a table, from a random `sampled_fraction` of its positions.

    The median gap ignores pauses in a record. The minimum gap excludes the aliases of a regular grid.
    """
    gaps = np.diff(np.unique(positions.round(12)))
    return 0.5 / max(float(np.median(gaps)) * sampled_fraction, float(gaps.min()))


def find_peak(
    positions: FloatArray,
    residuals: FloatArray,
    weights: FloatArray,
    max_cycles: float,
    parameters: WaveParameters = WaveParameters(),
) -> Peak:
    """The maximum of Schuster's periodogram, with a constant and with a decaying envelope.

    Rows are summed into bins much narrower than a cycle, so that one FFT serves any sampling.
    """
    bin_count = 1 << int(np.ceil(np.log2(parameters.bins_per_cycle * max_cycles)))
    bins = np.rint(positions * bin_count).astype(np.intp)
    oversampling = parameters.oversampling
    first, last = int(parameters.min_cycles * oversampling), int(max_cycles * oversampling)
    peaks = []
    for rate in parameters.decay_rates:
        envelope = np.exp(rate * positions)
        binned = np.bincount(bins, weights * envelope * residuals)
        amplitudes = np.abs(np.fft.rfft(binned, oversampling * bin_count)[first : last + 1])
        index = int(amplitudes.argmax())
        power = 2 * amplitudes[index] ** 2 / (weights * envelope**2).sum()
        peak = Peak(float(power), (first + index) / oversampling, rate)
        if power > parameters.min_explained_fraction * np.einsum("r,r,r", weights, residuals, residuals):
            peak = peak._replace(
                cycles=_resolve_aliases(
                    positions, weights * envelope * residuals, amplitudes, first, oversampling
                )
            )
        peaks.append(peak)
    return max(peaks)


def _resolve_aliases(
    positions: FloatArray, values: FloatArray, amplitudes: FloatArray, first: int, oversampling: int
) -> float:
    """A gap in a record gives side lobes that the grid cannot rank. Compare the highest without the grid."""
    before, middle, after = amplitudes[:-2], amplitudes[1:-1], amplitudes[2:]
    indices = np.flatnonzero((middle > before) & (middle >= after))
    indices = indices[np.argsort(-middle[indices], kind="stable")[:_ALIAS_COUNT]]
    offsets = (after - before)[indices] / (4 * middle - 2 * before - 2 * after)[indices]
    cycles = (first + np.append(1 + indices + offsets, amplitudes.argmax())) / oversampling
    sums = np.einsum("cr,r", np.exp(1j * math.tau * np.outer(cycles, positions)), values)
    return float(cycles[np.abs(sums).argmax()])


class Wave(NamedTuple):
    """As `Peak`, on one input. `rate` is 0 for an undamped wave."""

    input_index: int
    cycles: float
    rate: float


class WaveFinder:
    """Finds waves in one target of the training set. It uses no random numbers."""

    def __init__(
        self,
        split: DataSplit,
        target_index: int,
        functions: Collection[str],
        parameters: WaveParameters = WaveParameters(),
    ) -> None:
        self.X, Y, weights = split.training
        self.weights, self.exact_nmse, self.parameters = weights / weights.sum(), split.exact_nmse, parameters
        self.root_weights = np.sqrt(self.weights)
        means, stds = compute_mean_and_std(Y[:, target_index, None], weights)
        self.target = (Y[:, target_index] - means[0]) / (stds[0] or 1.0) * self.root_weights
        self.allows_damping = {"exp", "mul"} <= set(functions)
        self.lows = self.X.min(axis=0)
        self.spans = self.X.max(axis=0) - self.lows
        self.varying = np.flatnonzero((self.spans > 0) & np.isfinite(self.spans)).tolist()
        self.max_cycles: dict[int, float] = {}
        for index in self.varying:
            positions = self._get_positions(index)
            if len(np.unique(positions)) < min(parameters.min_distinct_values, len(self.X) // 2):
                continue
            nyquist = estimate_nyquist_cycles(positions, len(self.X) / split.distinct_count)
            if nyquist > parameters.min_cycles:
                limit = min(parameters.max_cycles, parameters.max_total_cycles / len(self.varying) + 10)
                self.max_cycles[index] = min(nyquist, limit)

    def get_linear_trend(self) -> tuple[Product, ...]:
        """A term for each input, or none if there are many inputs."""
        is_narrow = len(self.varying) <= min(self.parameters.max_linear_inputs, len(self.X) // 8)
        return tuple((((INPUT, index), 1.0),) for index in self.varying if is_narrow)

    def propose_terms(self, trend: Sequence[Product]) -> Iterator[tuple[list[Product], list[Product]]]:
        """After each significant wave: the terms of `trend` that are still needed, and those of the waves."""
        basis, parameters = self._get_trend_basis(trend), self.parameters
        if not (self.max_cycles and np.isfinite(basis).all()):
            return
        waves: list[Wave] = []
        residuals = self._fit_amplitudes(basis, waves).residuals
        log_trials = math.log(parameters.trials_per_cycle * sum(self.max_cycles.values()))
        for _ in range(parameters.max_waves):
            error, residual_dof = sum_squares(residuals), len(self.X) - len(basis) - 3 * len(waves) - 3
            if error <= self.exact_nmse or residual_dof < len(self.X) // 2:
                return
            power, wave = self._find_strongest_wave(residuals)
            # A looser test than the one below, since a second wave counts as noise until it is fitted.
            log_p_value = residual_dof / 2 * math.log(max(1 - power / error, 1e-9)) + log_trials
            is_weak = len(self.varying) > 2 and power / error < parameters.min_explained_fraction
            if log_p_value > (parameters.weak_log_p_value if is_weak else 0):
                return
            waves = self._refit_waves(basis, [*waves, wave])
            for index, cycles, _ in waves:
                if not parameters.min_cycles <= cycles <= self.max_cycles[index]:
                    return
            residuals = self._fit_amplitudes(basis, waves).residuals
            log_p_value = residual_dof / 2 * math.log(sum_squares(residuals) / error + 1e-300) + log_trials
            if log_p_value < math.log(parameters.false_alarm_probability):
                kept = self._prune_trend(basis, waves)
                refitted = waves if len(kept) == len(basis) else self._optimize_waves(basis[kept], waves)[0]
                yield [trend[index - 1] for index in kept[1:]], self._write_terms(basis[kept], refitted)

    def _get_positions(self, input_index: int) -> FloatArray:
        return (self.X[:, input_index] - self.lows[input_index]) / self.spans[input_index]  # type: ignore[no-any-return]

    def _get_trend_basis(self, trend: Sequence[Product]) -> FloatArray:
        """The intercept, and then the standardized terms."""
        values = evaluate_products([(), *trend], self.X)
        means, stds = compute_mean_and_std(values.T, self.weights)
        values[1:] = (values[1:] - means[1:, None]) / stds[1:, None]
        return values * self.root_weights

    def _find_strongest_wave(self, residuals: FloatArray) -> tuple[float, Wave]:
        unweighted = residuals / self.root_weights
        peak, index = max(
            (find_peak(self._get_positions(index), unweighted, self.weights, limit, self.parameters), index)
            for index, limit in self.max_cycles.items()
        )
        return peak.power, Wave(index, peak.cycles, peak.rate if self.allows_damping else 0.0)

    def _fit_amplitudes(self, basis: FloatArray, waves: Sequence[Wave]) -> LinearFit:
        """The last coefficients are those of each wave's sine and cosine."""
        rows = [*basis]
        for wave in waves:
            positions = self._get_positions(wave.input_index)
            envelope = np.exp(wave.rate * positions) * self.root_weights
            angles = math.tau * wave.cycles * positions
            rows += [envelope * np.sin(angles), envelope * np.cos(angles)]
        return fit_linear(np.array(rows), self.target)

    def _optimize_waves(self, basis: FloatArray, waves: Sequence[Wave]) -> tuple[list[Wave], FloatArray]:
        """Variable projection over each wave's frequency and, if it is damped, its rate.

        Also returns the Wald statistic of each of those parameters against 0.
        """
        start = np.array([(wave.cycles, wave.rate) for wave in waves])
        is_free, max_rate = start != 0, self.parameters.max_rate

        def apply_steps(steps: FloatArray) -> list[Wave]:
            values = start.copy()
            values[is_free] += steps
            return [
                Wave(wave.input_index, cycles, min(max(rate, -max_rate), max_rate))
                for wave, (cycles, rate) in zip(waves, values.tolist(), strict=True)
            ]

        steps, residuals, jacobian = minimize_squares(
            lambda steps: self._fit_amplitudes(basis, apply_steps(steps)).residuals,
            int(is_free.sum()),
            self.parameters.max_fitting_steps,
        )
        variance = sum_squares(residuals) / len(self.X) + self.exact_nmse
        covariance = fit_linear(jacobian, residuals).covariance * variance
        return apply_steps(steps), (start[is_free] + steps) ** 2 / covariance.diagonal()

    def _refit_waves(self, basis: FloatArray, waves: Sequence[Wave]) -> list[Wave]:
        """Optimize the waves with damping, and remove it from each where it is not significant."""
        if not self.allows_damping:
            return self._optimize_waves(basis, waves)[0]
        start = [wave._replace(rate=wave.rate or -0.1) for wave in waves]
        damped, chi_squares = self._optimize_waves(basis, start)
        is_significant = chi_squares[1::2] > self.parameters.min_chi_square
        if is_significant.all():
            return damped
        start = [
            wave if is_significant[index] else wave._replace(rate=0.0) for index, wave in enumerate(damped)
        ]
        return self._optimize_waves(basis, start)[0]

    def _prune_trend(self, basis: FloatArray, waves: Sequence[Wave]) -> list[int]:
        """The indices of the rows of `basis` that backward elimination keeps. The intercept always stays."""
        kept = list(range(len(basis)))
        while len(kept) > 1:
            fit = self._fit_amplitudes(basis[kept], waves)
            increases = (fit.coefficients**2 / fit.covariance.diagonal())[1 : len(kept)]
            threshold = self.parameters.min_chi_square * sum_squares(fit.residuals) / len(self.X)
            if increases.min() > threshold + self.exact_nmse:
                break
            del kept[1 + int(increases.argmin())]
        return kept

    def _write_terms(self, basis: FloatArray, waves: Sequence[Wave]) -> list[Product]:
        """The waves in the inputs' own units, without their amplitudes."""
        amplitudes = self._fit_amplitudes(basis, waves).coefficients[len(basis) :].reshape(-1, 2)
        names = [f"x{index}" for index in range(self.X.shape[1])]
        terms = []
        for (index, cycles, rate), (sine, cosine) in zip(waves, amplitudes, strict=True):
            low, span = float(self.lows[index]), float(self.spans[index])
            frequency = math.tau * cycles / span
            phase = math.remainder(math.atan2(cosine, sine) - frequency * low, math.pi)
            text = f"exp({rate / span}*(x{index} - {low})) * sin({frequency}*x{index} + {phase})"
            terms += [product for product, _ in normalize_outputs(parse_expression(text, names))[0]]
        return terms

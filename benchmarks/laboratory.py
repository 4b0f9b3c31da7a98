"""Whether CGPRegressor's defaults find the law in small noisy tables.

    python benchmarks/laboratory.py empirical --data LABORATORY
    python benchmarks/laboratory.py held-out
    python benchmarks/laboratory.py noise

`empirical` reads the ten tables of EmpiricalBench. `development` and `held-out` draw 40 rows with 3%
proportional noise from the laws in laboratory_laws.csv; nothing was tuned on the second set. `noise` fits
pure noise. `coverage` counts the new rows within their 95% prediction intervals.
"""

import argparse
import itertools
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import processor_time  # noqa: F401
from scipy.optimize import least_squares

from cgpkit import CGPRegressor
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.selection.constants import find_fitted_constants

EMPIRICAL_LAWS = {
    "hubble": "475*D",
    "leavitt": "15.56 - 0.870*log(P)",
    "tully_fisher": "-2.65*log(DV) - 3.87",
    "kepler": "366.7*a**1.5",
    "bode": "0.4 + 0.3*exp(0.693*n)",
    "newton": "6.674e-11*m1*m2/r**2",
    "planck": "1.4745e-50*nu**3/(exp(4.799e-11*nu/T) - 1)",
    "schechter": "0.0957*L**-1.2*exp(-4e-9*L)",
    "ideal_gas": "8.314*n*T/V",
    "rydberg": "1/(1.097e7*(1/n1**2 - 1/n2**2))",
}
ROW_COUNT, NOISE = 40, 0.03


def evaluate_genome(genome, X, replacements=None):
    convert = np.float64 if replacements is None else lambda old: np.float64(replacements.get(old, old))
    return graphs.evaluate_outputs(genome, X.T.__getitem__, convert)[0] + np.zeros(len(X))


def find_parameters(genome):
    return [value for value in find_fitted_constants(genome) if abs(value) not in (0.25, 0.5, 2, 3, 4)]


def count_parameters(genome, X):
    """The fitted constants and an overall factor, as far as they are independent of each other."""
    values = evaluate_genome(genome, X)
    changes = [
        evaluate_genome(genome, X, {old: old * (1 + 1e-7)}) / values - 1 for old in find_parameters(genome)
    ]
    rows = np.nan_to_num([np.ones(len(X)), *changes], posinf=0, neginf=0)
    return np.linalg.matrix_rank([row / (np.linalg.norm(row) or 1) for row in rows], 1e-5)


def has_form(genome, law, X):
    """Whether some values of its numbers make `genome` equal to `law`, with no more parameters than that.

    A simple number, such as a rounded exponent, may move by 4%.
    """
    expected, graph = evaluate_genome(law, X), graphs.get_graph(genome)
    if graph.inputs != graphs.get_used_inputs(law) or count_parameters(genome, X) > count_parameters(law, X):
        return False
    numbers = np.array(list(dict.fromkeys(graph.numbers.values())))

    def compute_errors(steps):
        values = evaluate_genome(genome, X, dict(zip(numbers, numbers * (1 + steps), strict=True)))
        return np.nan_to_num(values / expected - 1, nan=10).clip(-10, 10)

    errors, limits = (
        compute_errors(0 * numbers),
        np.where(np.isin(numbers, find_parameters(genome)), np.inf, 0.04),
    )
    for is_free in (limits > 1, limits > 0):
        if is_free.any() and np.abs(errors).max() > 1e-6:
            selector, bounds = np.eye(len(numbers))[is_free], (-limits[is_free], limits[is_free])
            errors = least_squares(
                lambda steps, s=selector: compute_errors(steps @ s),
                np.zeros(is_free.sum()),
                bounds=bounds,
                x_scale="jac",
                gtol=None,
                max_nfev=60,
            ).fun
    return np.abs(errors).max() <= 1e-6


def draw_inputs(ranges, row_count, random):
    columns = []
    for kind, low, high in (item.split(":") for item in ranges.split()):
        bounds = np.array([low, high], float)
        values = random.uniform(*(np.log(bounds) if kind == "log" else bounds), row_count)
        columns.append(np.exp(values) if kind == "log" else values)
    return pd.DataFrame(dict(zip("abcd", columns, strict=False)))


def generate_cases(suite, seed, row_count=ROW_COUNT):
    laws = pd.read_csv(Path(__file__).with_name("laboratory_laws.csv"))
    for _, name, formula, ranges in laws[laws["set"] == suite].itertuples(index=False):
        random = np.random.default_rng([zlib.crc32(name.encode()), seed])
        X = draw_inputs(ranges, row_count, random)
        law = parse_expression(formula, list(X))
        yield name, X, evaluate_genome(law, X.to_numpy()) * (1 + NOISE * random.normal(size=row_count)), law


def read_cases(directory):
    for name, formula in EMPIRICAL_LAWS.items():
        table = pd.read_csv(directory / f"{name}.csv")
        yield name, table.iloc[:, :-1], table.iloc[:, -1], parse_expression(formula, list(table)[:-1])


def measure_recovery(arguments):
    rows = []
    for seed in arguments.seeds:
        cases = (
            read_cases(arguments.data)
            if arguments.suite == "empirical"
            else generate_cases(arguments.suite, seed)
        )
        for name, X, y, law in cases:
            model = CGPRegressor(max_time=arguments.time, random_state=seed).fit(X, y)
            matches = [has_form(entry.genome, law, X.to_numpy(float)) for entry in model.front_]
            rows.append({"law": name, "chosen": matches[model.model_.chosen], "on the front": any(matches)})
            print(*rows[-1].values(), model.model_.loss, model.to_text(), sep=" | ", flush=True)
    by_law = pd.DataFrame(rows).groupby("law").mean()
    print(
        pd.DataFrame(
            {f"of {len(by_law)} laws, median seed": (by_law > 0.5).sum(), "of all fits": by_law.mean()}
        )
    )


def measure_noise(arguments):
    """Normal, uniform, log-normal and heavy-tailed noise, with and without an offset."""
    shapes = itertools.product((6, 12, 30, 100, 400), (1, 2, 5), range(4), arguments.seeds)
    constant_count = total = 0
    for row_count, column_count, kind, seed in shapes:
        random = np.random.default_rng([row_count, column_count, kind, seed])
        X, normal = random.uniform(0.5, 10, (row_count, column_count)), random.normal(size=row_count)
        y = (
            normal,
            random.uniform(3, 5, row_count),
            np.exp(0.5 * normal),
            20 + random.standard_t(4, row_count),
        )[kind]
        model = CGPRegressor(max_time=arguments.time, random_state=seed).fit(X, y)
        constant_count, total = constant_count + (not model.formula_.variables), total + 1
        if model.formula_.variables:
            print(row_count, column_count, kind, model.model_.loss, model.to_text(), sep=" | ", flush=True)
    print(f"a constant in {constant_count} of {total} fits")


def measure_coverage(arguments):
    """On the held-out laws, whether or not the fit found them."""
    fractions = []
    for seed in arguments.seeds:
        for _, X, y, _ in generate_cases("held-out", seed, ROW_COUNT + 1000):
            model = CGPRegressor(max_time=arguments.time, random_state=seed).fit(X[:ROW_COUNT], y[:ROW_COUNT])
            lows, highs = model.predict_interval(X[ROW_COUNT:])
            fractions.append(np.mean((lows <= y[ROW_COUNT:]) & (y[ROW_COUNT:] <= highs)))
    print(f"coverage of {len(fractions)} fits: mean {np.mean(fractions):.3f}, lowest {min(fractions):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["empirical", "development", "held-out", "noise", "coverage"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", type=float, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    {"noise": measure_noise, "coverage": measure_coverage}.get(arguments.suite, measure_recovery)(arguments)


if __name__ == "__main__":
    main()

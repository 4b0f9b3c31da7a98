"""CGPRegressor's defaults on the SRSD-Feynman laws, whose variables have their physical ranges.

    python benchmarks/srsd.py srsd-feynman.csv results.jsonl [--noise 0.01]

Each fit has 1,000 rows. It is exact if 95% of 1,000 new rows are within a relative 1e-6, and symbolic if the
formula has the law's form. Noise is proportional. Fits that are in the results file are not repeated.
"""

import argparse
import json
import time
import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import processor_time  # noqa: F401
import sympy
from laboratory import has_form
from real_tables import read_rows

from cgpkit import CGPRegressor
from cgpkit.regression.expressions.text import parse_expression

ROW_COUNT = 1000


def draw_column(description, row_count, random):
    kind, low, high, signs = description.split(":")
    low, high = float(low), float(high)
    if kind == "log":
        magnitudes = np.exp(random.uniform(np.log(low), np.log(high), row_count))
    else:
        magnitudes = (
            random.uniform(low, high, row_count)
            if kind == "uniform"
            else random.integers(low, high, row_count)
        )
    return magnitudes * random.choice([1.0 if sign == "+" else -1.0 for sign in signs], row_count)


def draw_table(name, formula, ranges):
    """Rows whose target is not a normal float32 are drawn again."""
    random, limits = np.random.default_rng(zlib.crc32(name.encode())), np.finfo(np.float32)
    function = sympy.lambdify(sympy.symbols(f"x:{len(ranges.split())}"), sympy.sympify(formula))
    table = np.empty((0, len(ranges.split()) + 1))
    while len(table) < 2 * ROW_COUNT:
        columns = [draw_column(item, 2 * ROW_COUNT, random) for item in ranges.split()]
        rows = np.column_stack([*columns, function(*columns)])
        table = np.vstack([table, rows[(abs(rows[:, -1]) >= limits.tiny) & (abs(rows[:, -1]) <= limits.max)]])
    return table[: 2 * ROW_COUNT, :-1], table[: 2 * ROW_COUNT, -1]


def run_fit(name, formula, ranges, seed, arguments):
    X, y = draw_table(name, formula, ranges)
    noisy = y[:ROW_COUNT] * (1 + arguments.noise * np.random.default_rng(seed).normal(size=ROW_COUNT))
    start_time = time.process_time()
    model = CGPRegressor(max_time=arguments.time, random_state=seed).fit(X[:ROW_COUNT], noisy)
    seconds, errors = (
        time.process_time() - start_time,
        np.abs(model.predict(X[ROW_COUNT:]) / y[ROW_COUNT:] - 1),
    )
    genome = model.formula_.genome
    law = parse_expression(str(sympy.sympify(formula).evalf(17)).replace("Abs", "abs"), genome.input_names)
    return {
        "exact": bool(np.mean(errors < 1e-6) >= 0.95),
        "within noise": bool(np.mean(errors < max(arguments.noise, 1e-6)) >= 0.95),
        "symbolic": bool(has_form(genome, law, X[ROW_COUNT:])),
        "seconds": seconds,
        "formula": model.to_text(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("laws", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--noise", type=float, default=0.0)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--time", type=float, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    done = {(row["name"], row["noise"], row["seed"]) for row in read_rows(arguments.results)}
    for seed in arguments.seeds:
        for name, level, formula, ranges, _ in pd.read_csv(arguments.laws).itertuples(index=False):
            if (name, arguments.noise, seed) not in done:
                row = {"name": name, "set": level, "noise": arguments.noise, "seed": seed}
                with arguments.results.open("a") as stream:
                    print(json.dumps(row | run_fit(name, formula, ranges, seed, arguments)), file=stream)
    rows = pd.DataFrame(read_rows(arguments.results))
    medians = rows.groupby(["noise", "set", "name"])[["exact", "within noise", "symbolic"]].mean() > 0.5
    print(medians.assign(laws=1).groupby(["noise", "set"]).sum(), medians.groupby("noise").sum(), sep="\n")


if __name__ == "__main__":
    main()

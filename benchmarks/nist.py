"""Templates without initial values, against NIST's certified results for nonlinear regression.

    python benchmarks/nist.py STRD/*.dat

It prints the correct digits of the worst parameter and of the worst standard error. Where a symmetry of the
form, such as swapping two terms, gives other parameters with the same fit, their magnitudes are compared.
"""

import argparse
import re
import time
from pathlib import Path

import numpy as np
import pandas as pd
import processor_time  # noqa: F401

from cgpkit import CGPRegressor


def read_problem(path):
    text = path.read_text()
    model = re.search(r"(?s)\n\s*(y|log\[y\]) *=(.*?)\+\s+e\s", text)
    template = " ".join(model[2].replace("[", "(").replace("]", ")").split())
    certified = {
        name: (float(value), float(error))
        for name, value, error in re.findall(r"(b\d) = +\S+ +\S+ +(\S+) +(\S+)", text)
    }
    header, *rows = map(str.split, text[text.rindex("Data:") + 5 :].strip().splitlines())
    table = pd.DataFrame(np.array(rows, float), columns=header)
    return template, table.drop(columns="y"), table.y if model[1] == "y" else np.log(table.y), certified


def count_digits(found, certified):
    """For the values and for the standard errors."""
    return -np.log10(np.abs(found / certified - 1).max(axis=0).clip(1e-11))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", nargs="+", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    print("problem | digits of values | of standard errors | seconds | up to a symmetry, for each seed")
    for path in arguments.problems:
        template, X, y, certified = read_problem(path)
        expected, results = np.array(list(certified.values())), []
        for seed in arguments.seeds:
            start_time = time.process_time()
            model = CGPRegressor(template=template, max_time=5, random_state=seed).fit(X, y)
            seconds, found = (
                time.process_time() - start_time,
                np.array([model.parameters_[name] for name in certified]),
            )
            by_name = count_digits(found, expected)
            by_rank = count_digits(
                *(np.abs(table)[np.abs(table[:, 0]).argsort()] for table in (found, expected))
            )
            is_symmetric = by_rank[0] > by_name[0] + 1
            results.append((*(by_rank if is_symmetric else by_name), seconds, is_symmetric))
        columns = (" ".join(f"{value:.1f}" for value in column) for column in zip(*results, strict=True))
        print(path.stem, *columns, sep=" | ", flush=True)


if __name__ == "__main__":
    main()

"""Balanced accuracy of CGPClassifier's defaults and of its peers on ten real tables of PMLB.

    python benchmarks/classification.py results.jsonl --directory PMLB --methods cgpkit logistic boosting
    python benchmarks/classification.py results.jsonl --directory PMLB --methods gplearn
    python benchmarks/classification.py results.jsonl

Each seed holds out a stratified quarter of the rows. gplearn may run in another environment, which does not
need cgpkit. Fits that are in the results file are not repeated. Without --directory, it summarizes.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import processor_time  # noqa: F401
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# Chosen before the classifier was written. None of them was used for tuning.
BINARY_TABLES = ("breast_w", "credit_g", "diabetes", "ionosphere", "phoneme", "sonar")
MULTICLASS_TABLES = ("glass", "segmentation", "vehicle", "yeast")


class TimedGplearn:
    """One-vs-rest on standardized inputs. The classes divide the time and the default population of 1,000."""

    def __init__(self, seconds, seed):
        self.seconds, self.seed = seconds, seed

    def fit(self, X, y):
        from gplearn.genetic import SymbolicClassifier

        self.scaler, classes, self.models = StandardScaler().fit(X), np.unique(y), []
        X, positives = self.scaler.transform(X), classes[1:] if len(classes) == 2 else classes
        for label in positives:
            deadline = time.process_time() + self.seconds / len(positives)
            model = SymbolicClassifier(
                population_size=1000 // len(positives), generations=0, warm_start=True, random_state=self.seed
            )
            while time.process_time() < deadline:
                model.set_params(generations=model.generations + 1).fit(X, y == label)
            self.models.append(model)
        return self

    def predict_proba(self, X):
        X = self.scaler.transform(X)
        if len(self.models) == 1:
            return self.models[0].predict_proba(X)
        scores = np.column_stack([model.predict_proba(X)[:, 1] for model in self.models]) + 1e-300
        return scores / scores.sum(axis=1, keepdims=True)


def create_cgpkit(seconds, seed):
    from cgpkit import CGPClassifier

    return CGPClassifier(max_time=seconds, random_state=seed)


METHODS = {
    "cgpkit": create_cgpkit,
    "logistic": lambda seconds, seed: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "gplearn": TimedGplearn,
    "boosting": lambda seconds, seed: HistGradientBoostingClassifier(random_state=seed),
}


def run_fits(arguments):
    warnings.simplefilter("ignore")
    rows = pd.read_json(arguments.results, lines=True).itertuples() if arguments.results.exists() else ()
    done = {(row.method, row.table, row.seed) for row in rows}
    for name in arguments.tables:
        table = pd.read_csv(arguments.directory / f"{name}.tsv.gz", sep="\t")
        X, y = table.drop(columns="target").to_numpy(float), np.unique(table.target, return_inverse=True)[1]
        for seed in arguments.seeds:
            X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=seed)
            for method in (method for method in arguments.methods if (method, name, seed) not in done):
                start_time = time.process_time()
                model = METHODS[method](arguments.time, seed).fit(X_train, y_train)
                row = {"method": method, "table": name, "seed": seed}
                row["seconds"] = time.process_time() - start_time
                probabilities = model.predict_proba(X_test)
                row["balanced_accuracy"] = 100 * balanced_accuracy_score(y_test, probabilities.argmax(axis=1))
                row["log_loss"] = log_loss(y_test, probabilities)
                if method == "cgpkit":
                    row |= {"size": model.formula_.size, "formula": model.to_text()}
                with arguments.results.open("a") as stream:
                    print(json.dumps(row), file=stream)


def summarize_results(path):
    rows = pd.read_json(path, lines=True)
    for measure in rows.columns.intersection(["balanced_accuracy", "log_loss", "seconds", "size"]):
        medians = rows.pivot_table(index="table", columns="method", values=measure, aggfunc="median")
        medians.loc["mean"] = medians.mean()
        print(f"{measure}, median of the seeds\n{medians.round(3).to_string()}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path)
    parser.add_argument("--directory", type=Path, help="It holds NAME.tsv.gz for each table.")
    parser.add_argument("--tables", nargs="+", default=BINARY_TABLES + MULTICLASS_TABLES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["cgpkit", "logistic", "boosting"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    parser.add_argument("--time", type=float, default=5)
    arguments = parser.parse_args()
    run_fits(arguments) if arguments.directory else summarize_results(arguments.results)


if __name__ == "__main__":
    main()

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cgpkit import ClassifierModel
from cgpkit.regression.io.classes import encode_classes

QUICK = ("--target", "y", "--seed", 0, "--jobs", 1, "--max-evaluations", 6000)
A, B = np.random.default_rng(0).uniform(0, 3, (2, 120))
CODES = A.astype(int)


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_table(y, a=A, b=B):
    pd.DataFrame({"a": a, "b": b, "y": y}).to_csv("t.csv", index=False)


def fit_json(cli, *arguments):
    result = cli("fit", "t.csv", *QUICK, "--json", *arguments)
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_fit_then_predict_labels(cli):
    labels = np.array(["=1+1", "none", 'a, "b"'])[CODES]
    write_table(labels)
    result = cli("fit", "t.csv", *QUICK, "-o", "m.json", "-o", "m.c", "-o", "m.svg")
    assert result.code == 0, result.err
    assert "softmax" in result.out
    assert "by 5-fold cross-validation" in result.out
    assert "R2" not in result.out
    assert "results[3]" in Path("m.c").read_text()
    assert "<svg" in Path("m.svg").read_text()
    Path("new.csv").write_text("a,b\n0.2,1\n,1\n2.8,1\n")
    header, *rows = csv.reader(io.StringIO(cli("predict", "m.json", "new.csv", "--allow-missing").out))
    assert header == ["predicted_y", "probability_=1+1", 'probability_a, "b"', "probability_none"]
    assert [row[0] for row in rows] == ["'=1+1", "", 'a, "b"']
    expected = ClassifierModel.load("m.json").predict_proba({"a": [0.2], "b": [1]})[0]
    assert list(map(float, rows[0][1:])) == pytest.approx(expected)
    assert rows[1] == [""] * 4
    assert "no prediction intervals" in cli("predict", "m.json", "t.csv", "--interval", 0.9).err


def test_booleans_are_classes_with_held_out_scores(cli):
    write_table(A > 2)
    report = fit_json(cli)
    assert (report["classes"], report["targets"], report["loss"]) == (["False", "True"], ["y"], "logistic")
    assert (report["held_out"]["rows"], report["held_out"]["folds"]) == (120, 5)
    assert min(report["accuracy"], report["held_out"]["balanced_accuracy"]) > 0.9
    assert "the log-odds of 'True' against 'False'" in cli("fit", "t.csv", *QUICK).out


def test_test_set_does_not_see_training_labels(cli):
    random = np.random.default_rng(1)
    write_table(random.choice(["u", "v"], 1200), *random.normal(size=(2, 1200)))
    score = fit_json(cli)["held_out"]
    assert (score["rows"], score["folds"]) == (180, 1)
    assert score["balanced_accuracy"] == pytest.approx(0.5, abs=0.1)


def test_numeric_codes_need_classify(cli):
    write_table(np.array([-1, 2, 10])[CODES])
    assert "classes" not in fit_json(cli)
    assert fit_json(cli, "--classify", "-o", "m.json")["classes"] == ["-1", "2", "10"]
    assert set(pd.read_csv(io.StringIO(cli("predict", "m.json", "t.csv").out)).predicted_y) == {-1, 2, 10}


def test_missing_label_is_not_a_class(cli):
    write_table(["NA", *np.where(A > 2, "u", "v")[1:]])
    assert "column 'y': missing on line 2" in cli("fit", "t.csv", *QUICK).err
    report = fit_json(cli, "--drop-missing")
    assert (report["classes"], report["rows"]) == (["u", "v"], 119)


def test_equal_numeric_codes_are_one_class():
    labels, codes = encode_classes(["10", "2.0", 2.0, "#N/A", " 2"])
    assert labels == ("2", "10")
    np.testing.assert_array_equal(codes, [1, 0, 0, np.nan, 0])


@pytest.mark.parametrize(
    "y",
    [
        [f"{value:.4f} kg" for value in A],
        [f"${value:.1f}" for value in A],
        ["<1"] * 10 + list(CODES[10:]),
        ["1..5", *A[1:]],
        [f"sample {index}" for index in range(120)],
    ],
)
def test_mistyped_numbers_are_not_classes(cli, y):
    write_table(y)
    result = cli("fit", "t.csv", *QUICK)
    assert result.code == 2
    assert "some cells are not numbers\n  column 'y': text on" in result.err


@pytest.mark.parametrize(
    ("y", "arguments", "message"),
    [
        (A, ["--classify"], "has 120 classes"),
        (["u"] * 120, [], "has 1 class"),
        (A > 1, ["--loss", "log"], "loss applies only to a numeric target"),
        (A > 1, ["--sigma", "b"], "sigma applies only to a numeric target"),
        (A > 1, ["--target", "b"], "must be the only one"),
    ],
)
def test_invalid_classification_is_rejected(cli, y, arguments, message):
    write_table(y)
    result = cli("fit", "t.csv", *QUICK, *arguments)
    assert result.code == 2
    assert message in result.err


def test_commands_do_not_import_scikit_learn():
    code = "import sys, cgpkit.api.fit, cgpkit.api.predict; assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)

"""Weights, `max_size`, `functions`, `n_jobs` and Ctrl-C."""

import os
import signal

import joblib
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from cgpkit import CGPRegressor
from cgpkit.regression.estimators.fitting import FormulaFitter
from cgpkit.regression.estimators.report import TableFit
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.simplification import find_excluded_functions, simplify_genome
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.sample import Dataset
from cgpkit.regression.search.formula_search import FormulaSearch
from cgpkit.regression.selection.model_selection import ModelSelector
from cgpkit.regression.selection.weights import WeightModel
from cgpkit.utils.errors import InputError

X = np.random.default_rng(0).uniform(1, 5, (200, 3))
A, B, C = X.T
NOISE = np.random.default_rng(1).normal(size=200)
WEIGHTS = 10 ** np.random.default_rng(2).uniform(-4, 4, 200)


def create_estimator(**options):
    return CGPRegressor(**{"random_state": 0, "max_evaluations": 60_000} | options)


def parse_formula(text):
    return Formula(parse_expression(text, ["x0", "x1", "x2"]), 1)


def test_inverse_variance_weights_recover_a_power_law_from_six_rows():
    axes = np.array([0.39, 0.72, 1, 1.52, 5.2, 9.5])
    periods = 365 * axes**1.5 * (1 + 0.003 * NOISE[:6])
    model = create_estimator().fit(axes[:, None], periods, periods**-2)
    assert model.predict([[0.5], [30]]) == pytest.approx(365 * np.array([0.5, 30]) ** 1.5, rel=0.02)


def test_inverse_variance_weights_unrelated_to_the_target_recover_the_formula():
    y = A * B + 0.1 * NOISE / np.sqrt(WEIGHTS)
    assert create_estimator().fit(X[:30], y[:30], WEIGHTS[:30]).to_text() == "x0*x1"


@pytest.mark.parametrize("row_count", [8, 20, 200])
@pytest.mark.parametrize("exponent", [0, 1])
def test_weighted_noise_gives_a_constant(row_count, exponent):
    noise = NOISE / WEIGHTS ** (exponent / 2)
    assert create_estimator().fit(X[:row_count], noise[:row_count], WEIGHTS[:row_count]).formula_.size == 1


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_weight_model_estimates_the_exponent(exponent):
    data = Dataset(X, (A + NOISE / WEIGHTS ** (exponent / 2))[:, None], WEIGHTS)
    estimate = WeightModel(data, np.ones(1)).estimate_exponent(parse_formula("x0").genome)
    assert estimate == pytest.approx(exponent, abs=0.11)


@pytest.mark.parametrize("noise_level", [0, 0.02])
@pytest.mark.parametrize(
    "text", ["x0", "-x0", "sin(x0)", "x0*x1", "x0 + x1 + x2", "x0/x1 - x2", "2.5*x0*x1", "2.3*(x0 + x1)"]
)
def test_formula_is_found_at_its_printed_size(text, noise_level):
    expected = parse_formula(text)
    y = expected.predict(X)
    model = create_estimator(max_size=expected.size).fit(X, y + noise_level * y.std() * NOISE)
    assert model.predict(X) == pytest.approx(y, rel=0.005)
    assert model.front_[-1].size == expected.size


def test_max_size_applies_to_each_target():
    model = create_estimator(max_size=3).fit(X, np.column_stack([A * B, B + C]))
    assert model.formula_.equations() == ["y0 = x0*x1", "y1 = x1 + x2"]


def test_exact_formula_above_max_size_does_not_end_the_search():
    model = create_estimator(max_size=5).fit(X, 2 * A * B + 3)
    assert model.model_.stop == "evaluations"
    assert model.formula_.size == 5 and model.formula_.r2 > 0.97


def test_initial_formula_is_accepted_at_its_printed_size():
    model = create_estimator(initial="x0*x1 + x2", max_size=5, max_evaluations=0).fit(X, A * B + C)
    assert model.to_text() == "x0*x1 + x2"


def test_initial_formula_may_extend_the_default_functions():
    assert create_estimator(initial="tanh(x0)", max_evaluations=0).fit(X, np.tanh(A)).to_text() == "tanh(x0)"


@pytest.mark.parametrize(("functions", "min_r2"), [("add mul", 0.9), ("add mul cos", 1 - 1e-12)])
def test_warm_start_drops_a_removed_function(functions, min_r2):
    y = C * np.sin(A) + B
    model = create_estimator(warm_start=True).fit(X, y)
    assert model.to_text() == "x1 + x2*sin(x0)"
    model.set_params(functions=functions).fit(X, y)
    assert "sin" not in str(model.model_)
    assert model.formula_.r2 > min_r2


def test_warm_start_keeps_the_terms_that_remain_allowed():
    y = 5 * A * B + np.log(C)
    model = create_estimator(warm_start=True).fit(X, y)
    assert model.set_params(functions="add mul", max_evaluations=0).fit(X, y).formula_.variables == [
        "x0",
        "x1",
    ]


def test_warm_start_meets_a_smaller_max_size():
    y = A * B + 0.1 * np.sin(C)
    model = create_estimator(warm_start=True).fit(X, y)
    model.set_params(max_size=3, max_evaluations=0).fit(X, y)
    assert [str(formula) for formula in model.front_[1:]] == ["x0*x1"]


@pytest.mark.parametrize(("name", "value"), [("functions", "add mul"), ("max_size", 3)])
def test_checkpoint_of_other_limits_is_refused(tmp_path, name, value):
    model = create_estimator(checkpoint=tmp_path / "checkpoint").fit(X, np.sin(A))
    with pytest.raises(InputError, match=f"has {name}=.*, but this search has {name}="):
        model.set_params(**{name: value}).fit(X, np.sin(A))


@pytest.mark.parametrize(
    ("text", "functions", "expected"),
    [
        ("2*x0 - x1/3", [], []),
        ("x0**3*x1", ["mul"], []),
        ("x0**1.5", ["mul", "sqrt"], []),
        ("x0**1.3", ["mul", "sqrt"], ["pow"]),
        ("x0**1.3", ["mul", "exp", "log"], []),
        ("sin(x0)/x1", ["mul"], ["div", "sin"]),
    ],
)
def test_excluded_functions_allow_for_printed_forms(text, functions, expected):
    assert find_excluded_functions(parse_formula(text).genome, functions) == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("0.1*x0 + 0.2*x0", "0.3*x0"), ("x1*(0.1*x0 + 0.3)", "0.1*x1*(x0 + 3)")]
)
def test_simplification_prints_no_rounding_error(text, expected):
    assert str(Formula(simplify_genome(parse_formula(text).genome), 1)) == expected


@pytest.mark.parametrize(
    ("owner", "method_name"), [(FormulaSearch, "_end_round"), (ModelSelector, "select_model")]
)
def test_ctrl_c_stores_the_model_and_raises(monkeypatch, owner, method_name):
    method = getattr(owner, method_name)

    def interrupt_method(*arguments):
        signal.raise_signal(signal.SIGINT)
        monkeypatch.undo()
        return method(*arguments)

    model, y = create_estimator(), A * B + NOISE
    monkeypatch.setattr(owner, method_name, interrupt_method)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.model_.stop == "interrupted" and model.score(X, y) > 0.9
    monkeypatch.setattr(owner, method_name, interrupt_method)
    with pytest.raises(KeyboardInterrupt):
        cross_val_score(model, X, y)


@pytest.mark.parametrize(
    ("n_jobs", "configured", "expected"),
    [(None, None, 1), (None, 3, 3), (2, 3, 2), (-1, None, 6), (-2, 3, 5)],
)
def test_n_jobs_follows_scikit_learn(monkeypatch, n_jobs, configured, expected):
    calls, fit = [], FormulaFitter.fit

    def record_jobs(fitter, *arguments, **keywords):
        calls.append(fitter.jobs)
        return fit(fitter, *arguments, **keywords)

    monkeypatch.setattr(FormulaFitter, "fit", record_jobs)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 6)
    with joblib.parallel_config(n_jobs=configured):
        create_estimator(n_jobs=n_jobs, max_evaluations=0).fit(X, A)
    assert calls == [expected]


@pytest.mark.parametrize(("max_size", "expected"), [(64, "too few or too noisy"), (1, "no better formula")])
def test_report_of_a_constant_agrees_with_the_front(max_size, expected):
    model = create_estimator(max_size=max_size).fit(X[:8], 50 + NOISE[:8]).model_
    assert (len(model.front) > 1) == (max_size > 1)
    assert expected in TableFit(model, Dataset(X[:8], NOISE[:8, None], np.ones(8))).format_report()


def test_term_whose_coefficient_overflows_is_rejected():
    model = create_estimator(initial="exp(-250 - x0)*x1", max_evaluations=0).fit(X, 1e250 * np.exp(-A) * B)
    assert model.formula_.size == 1

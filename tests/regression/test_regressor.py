import copy
import pickle
import pickletools
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from cgpkit import CGPRegressor
from cgpkit.regression.estimators.fitting import FormulaFitter
from cgpkit.regression.estimators.options import FitOptions
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.sample import Dataset, DataSplit, SplitParameters
from cgpkit.regression.search.program import pack_genome
from cgpkit.regression.search.schedule import RoundSchedule
from cgpkit.regression.search.views import ADDITIVE, SearchSpace, SearchView
from cgpkit.utils.errors import InputError

X = np.random.default_rng(0).uniform(1, 5, (400, 3))
A, B, C = X.T
NOISE = np.random.default_rng(1).normal(size=400)
NONSMOOTH = np.abs(A - 3) * B + np.floor(C) + 0.3 * NOISE


def fit_regressor(X, y, weights=None, **options):
    defaults = {"random_state": 0, "n_jobs": 1, "max_evaluations": 150_000}
    return CGPRegressor(**defaults | options).fit(X, y, weights)


def create_fitter(y, max_evaluations, progress=None):
    data = Dataset(X, y[:, None], np.ones(400))
    return FormulaFitter(data, "abc", "y", FitOptions(max_evaluations=max_evaluations), 1, progress)


@parametrize_with_checks([CGPRegressor(max_evaluations=2000, n_jobs=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "ground_truth",
    [
        "x0*x1/(4*pi*x2**2)",
        "x0*x1**2/2",
        "x2*sin(x0) + 3",
        "sqrt(x0**2 + x1**2)",
        "2.7*exp(-0.37*x1)",
        "x0/(x1 - x2)",
        "3*cos(5*x0)*exp(-0.4*x0)",
        "3*exp(-2*x0) + exp(-0.3*x0)",
    ],
)
def test_exact_formula_is_recovered_in_its_usual_form(ground_truth):
    model = fit_regressor(
        X, sympy.lambdify(sympy.symbols("x:3"), ground_truth)(*X.T), max_evaluations=2_000_000
    )
    assert model.to_text() == ground_truth
    assert model.model_.stop == "target"
    assert model.evaluations_ < 2_000_000


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "ground_truth", ["6/(1 + exp(2.6*(2.8 - x0)))", "1.7/((x1 - 3.3)**2 + 0.2)", "0.4*x0**0.62*x2**1.45"]
)
def test_steps_peaks_and_powers_are_found(ground_truth, seed):
    expected = Formula(parse_expression(ground_truth, ["x0", "x1", "x2"]), 1)
    model = fit_regressor(X, expected.predict(X), max_evaluations=500_000, random_state=seed)
    assert model.formula_.size <= expected.size + 2
    np.testing.assert_allclose(model.predict(3 * X), expected.predict(3 * X), rtol=1e-5)


def test_long_exact_formula_starts_the_post_convergence_search():
    wide = np.random.default_rng(3).uniform(1, 2, (200, 12))
    start = " + ".join(f"x{column}" for column in range(12))
    model = fit_regressor(wide, wide @ np.arange(2, 14), initial=start, max_evaluations=10**7, chains=1)
    assert model.model_.stop == "target"
    assert model.evaluations_ == pytest.approx(RoundSchedule().post_convergence_steps, rel=0.1)


@pytest.mark.parametrize(("shift", "expected"), [(0, "x0*x1"), (3, "sqrt(x0**2*x1**2)")])
def test_root_of_squares_is_cancelled_only_if_the_signs_allow(shift, expected):
    y = np.abs((A - shift) * (B - shift))
    assert fit_regressor(X - shift, y, initial="sqrt((x0*x1)**2)", max_evaluations=0).to_text() == expected


def test_the_manuals_first_example_works_on_20_seeds():
    table = pd.DataFrame(X, columns=["charge", "field", "distance"])
    models = (fit_regressor(table, A * B / (4 * np.pi * C**2), random_state=seed) for seed in range(20))
    assert {copy.deepcopy(model).to_text() for model in models} == {"charge*field/(4*pi*distance**2)"}


def test_memory_does_not_grow_with_the_search():
    def measure_peak(count):
        tracemalloc.start()
        try:
            fit_regressor(X, NONSMOOTH, max_evaluations=count)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fit_regressor(X, NONSMOOTH, max_evaluations=8)  # compiles
    assert measure_peak(800_000) < 1.2 * measure_peak(100_000)


def test_ground_truth_is_recovered_from_noisy_data():
    assert fit_regressor(X, A * B / C + 0.03 * NOISE).to_text() == "x0*x1/x2"


def test_model_selection_prefers_smaller_formula_within_noise():
    random = np.random.default_rng(45)
    inputs = random.uniform(1, 5, (100, 3))
    y = inputs.prod(axis=1) + random.normal(0, 0.3, 100)
    model = fit_regressor(inputs, y, max_evaluations=60_000, random_state=45)
    assert model.to_text() == "x0*x1*x2"


@pytest.mark.parametrize("seed", range(6))
def test_pure_noise_gives_a_constant(seed):
    rows = (15, 60, 400)[seed % 3]
    noise = np.random.default_rng(seed + 10).normal(size=rows)
    model = fit_regressor(X[:rows], noise, random_state=seed)
    assert float(model.to_text()) == pytest.approx(noise.mean(), abs=0.3 / rows**0.5)


def test_replicate_variance_alone_gives_a_constant():
    assert fit_regressor(np.repeat([[0.0], [1], [2], [3]], 100, axis=0), NOISE).formula_.size == 1


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e25, 0), (1e200, 0), (1, 1e9)])
def test_the_targets_scale_does_not_matter(scale, offset):
    y = (A * B + C) * scale + offset
    model = fit_regressor(X, y)
    assert model.formula_.size <= 7
    np.testing.assert_allclose((model.predict(X) - offset) / scale, A * B + C, atol=1e-6)


def test_the_inputs_scale_does_not_matter():
    model = fit_regressor(X * [1e-30, 1e25, 1], B * np.exp(-A), max_evaluations=1_000_000)
    assert model.to_text() == "1e-25*x1*exp(-1e+30*x0)"


@pytest.mark.parametrize("count", [0, 100, 200_000])
def test_front_reports_true_r2_and_increasing_sizes(count):
    weights = np.linspace(1, 3, 400)
    model = fit_regressor(X, NONSMOOTH, weights, max_evaluations=count, max_size=40)
    for entry, formula in enumerate(model.front_):
        assert formula.r2 == pytest.approx(
            r2_score(NONSMOOTH, model.predict(X, entry), sample_weight=weights), abs=1e-12
        )
    sizes = [formula.size for formula in model.front_]
    assert sizes == sorted(set(sizes))
    assert sizes[-1] <= 40
    assert model.evaluations_ == count


def test_no_formula_has_a_pole_within_the_ranges():
    model = fit_regressor(X, 1 / (A - B + 0.01 * NOISE).clip(0.2, None) + np.sqrt(np.abs(C - A)))
    corners = np.random.default_rng(2).beta(0.3, 0.3, (100_000, 3)) * np.ptp(X, axis=0) + X.min(axis=0)
    for formula in model.front_:
        assert np.abs(formula.predict(corners)).max() < 1e4


def test_seed_reproduces_a_fit_for_any_thread_count():
    assert (
        fit_regressor(X, NONSMOOTH, max_evaluations=200_000).front_
        == fit_regressor(X, NONSMOOTH, max_evaluations=200_000, n_jobs=2).front_
    )
    assert (
        fit_regressor(X, A * B / C).model_.evaluations
        == fit_regressor(X, A * B / C, n_jobs=2).model_.evaluations
    )
    assert (
        fit_regressor(X, NONSMOOTH, max_evaluations=9000).front_
        != fit_regressor(X, NONSMOOTH, max_evaluations=9000, random_state=1).front_
    )


def test_time_limited_fit_is_reproduced_by_its_evaluation_count():
    first = fit_regressor(X, NONSMOOTH, max_evaluations=None, max_time=0.3, random_state=None)
    assert first.model_.stop == "time"
    assert (
        fit_regressor(X, NONSMOOTH, max_evaluations=first.evaluations_, random_state=first.seed_).front_
        == first.front_
    )


def test_ctrl_c_keeps_the_best_so_far():
    def interrupt(fraction, status):
        if fraction > 1e-5 and threading.current_thread() is threading.main_thread():
            signal.raise_signal(signal.SIGINT)

    model = create_fitter(NONSMOOTH, 10**9, interrupt).fit(0)
    assert model.stop == "interrupted"
    assert model.formula.r2 > 0.5


def test_resumed_fit_equals_uninterrupted_fit(tmp_path):
    path = tmp_path / "c"
    first = fit_regressor(X, NONSMOOTH, max_evaluations=115_000, checkpoint=path, random_state=None)
    resumed = fit_regressor(
        X, NONSMOOTH, max_evaluations=230_000, checkpoint=path, random_state=None, n_jobs=2
    )
    assert (
        resumed.front_
        == fit_regressor(X, NONSMOOTH, max_evaluations=230_000, random_state=first.seed_).front_
    )
    # A fit that started again would stop at this smaller budget.
    assert (
        fit_regressor(X, NONSMOOTH, max_evaluations=8, checkpoint=path, random_state=None).evaluations_
        > 180_000
    )
    with pytest.raises(InputError, match="has data="):
        fit_regressor(X, NONSMOOTH + 1, checkpoint=path, random_state=None)


@pytest.mark.parametrize(
    ("term", "is_valid"),
    [
        ("a - b*(a/b)", False),
        ("log(a/(b*(a/b)))", False),
        ("(a + 1e14) - 1e14", False),
        ("a - b*(a/c)", True),
    ],
)
def test_the_search_cannot_fit_with_rounding_errors(term, is_valid):
    split = DataSplit.from_dataset(Dataset(X, NONSMOOTH[:, None], np.ones(400)), 0)
    search = SearchView(ADDITIVE, SearchSpace(split, "abc", "y", ["add"], 64), np.ones(400))
    search.offer_program(pack_genome(parse_expression(term, ["a", "b", "c"])))
    assert np.isfinite(search.evaluator.nmse) == is_valid


def test_an_exponent_that_cancels_is_no_error():
    assert fit_regressor(X, 2 * C, initial="x2*x0**(x1 - x1)", max_evaluations=0).to_text() == "2*x2"


def test_test_set_targets_do_not_affect_the_formula():
    test_mask = np.arange(400) < 80
    fits = [
        create_fitter(y, 30_000).fit(0, test_mask=test_mask).formula.genome
        for y in (NONSMOOTH, np.where(test_mask, 100 * NOISE, NONSMOOTH))
    ]
    assert fits[0] == fits[1]


@pytest.mark.parametrize(("max_rows", "row_count"), [(400, 400), (399, 250), (50, 50)])
def test_replicates_are_merged_only_as_far_as_needed(max_rows, row_count):
    data = Dataset(np.tile(X[:50], (8, 1)), NOISE[:, None], np.ones(400))
    split = DataSplit.from_dataset(data, 0, parameters=SplitParameters(max_rows=max_rows))
    assert row_count * 0.8 <= len(split.data.X) <= max_rows and split.level_count == 50
    assert np.average(split.data.Y[:, 0], weights=split.data.weights) == pytest.approx(NOISE.mean())


def test_rows_of_zero_weight_are_ignored():
    assert fit_regressor(X, np.where(A < 2, NOISE, 2.5 * B), A >= 2).to_text() == "2.5*x1"


def test_several_targets_with_names():
    table = pd.DataFrame(X, columns=["mass", "top speed", "c"])
    targets = pd.DataFrame({"p": A * B, "q": 2 * A * B + np.sin(C), "one": 1.0})
    model = fit_regressor(table, targets, max_evaluations=1_000_000)
    assert model.formula_.equations() == [
        "p = mass*`top speed`",
        "q = 2*mass*`top speed` + sin(c)",
        "one = 1",
    ]
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(table), targets)
    assert len(model.plot_predictions(table, targets).axes) == 3


def test_pickle_names_only_the_public_class():
    model = fit_regressor(X, NONSMOOTH, max_evaluations=9000)
    content = pickle.dumps(model, protocol=2)
    names = [name for code, name, _ in pickletools.genops(content) if code.name == "GLOBAL"]
    assert [name for name in names if "cgpkit" in name] == ["cgpkit CGPRegressor"]
    loaded = pickle.loads(content)
    assert loaded.model_.to_document() == model.model_.to_document()
    assert loaded.get_params() == model.get_params()
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


def test_pickle_of_a_newer_version_is_refused():
    with pytest.raises(InputError, match="version"):
        CGPRegressor().__setstate__(CGPRegressor().__getstate__() | {"version": 2})


def test_ctrl_c_during_cross_validation_keeps_the_model():
    def interrupt(fraction, status):
        if status.finished_count == 1:
            signal.raise_signal(signal.SIGINT)

    model = create_fitter(NONSMOOTH, 30_000, interrupt).fit_and_score(0)
    assert (model.stop, model.held_out) == ("interrupted", None)
    assert model.front == create_fitter(NONSMOOTH, 30_000).fit(0).front


def test_frames_of_any_number_type_give_the_same_formula():
    integers = np.random.default_rng(0).integers(1, 100, (60, 4))
    kinds = {"a": "int8", "b": "float32", "c": "Int64", "d": "category"}
    table = pd.DataFrame(integers, columns=list(kinds)).astype(kinds)
    y = integers[:, 0] * integers[:, 1] + integers[:, 2] / integers[:, 3]
    model = fit_regressor(table, y)
    assert model.to_text() == "a*b + c/d"
    for rows in (table, table.astype("int8"), table.astype("float32")):
        np.testing.assert_array_equal(model.predict(rows), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(table[["b", "a", "c", "d"]])


def test_column_names_are_unambiguous():
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    assert fit_regressor(table, 2 * table.a).formula_.equations() == ["y = 2*a"]
    with pytest.raises(ValueError, match="x1"):
        fit_regressor(table.set_axis(["x1", "", "c"], axis=1), A)


def test_numpy_global_seed_determines_the_seed():
    def draw_seed():
        np.random.seed(3)
        return fit_regressor(X, NONSMOOTH, random_state=None, max_evaluations=0).seed_

    assert draw_seed() == draw_seed()


def test_three_columns_among_two_hundred():
    wide = np.random.default_rng(3).uniform(-2, 2, (1000, 200))
    model = fit_regressor(wide, wide[:, 7] * wide[:, 150] + np.sin(wide[:, 42]), max_evaluations=2_000_000)
    assert model.to_text() == "x7*x150 + sin(x42)"


def test_only_the_chosen_functions_are_used():
    assert (
        fit_regressor(X, np.maximum(A, B) * np.tanh(C), functions="* max tanh").to_text()
        == "max(x0, x1)*tanh(x2)"
    )
    text = " ".join(
        map(str, fit_regressor(X, np.sin(A) * B, functions=["mul"], max_evaluations=20_000).front_)
    )
    assert not any(name in text for name in ("sin", "cos", "exp", "log", "sqrt", "/x"))


@pytest.mark.parametrize("initial", ["x0*exp(-x1/2)*sin(3*x2)", "1e30*x0*sin(3.1*x2)/exp(0.9*x1) + 5"])
def test_initial_formula_has_its_constants_fitted(initial):
    model = fit_regressor(X, 7 * A * np.exp(-0.83 * B) * np.sin(3.05 * C), initial=initial, max_evaluations=0)
    assert model.to_text() == "7*x0*exp(-0.83*x1)*sin(3.05*x2)"


def test_coefficient_that_replaces_a_numerator_adds_no_size():
    assert (
        fit_regressor(X, 3 / (A + 2) + 1, initial="1/(x0 + 1)", max_size=7, max_evaluations=0).formula_.size
        == 7
    )


def test_warm_start_continues_from_the_last_front():
    model = fit_regressor(X, NONSMOOTH, warm_start=True)
    reached = model.front_[-1].r2
    model.set_params(max_evaluations=100).fit(X, NONSMOOTH)
    assert (
        model.front_[-1].r2 > reached - 0.003 > fit_regressor(X, NONSMOOTH, max_evaluations=100).front_[-1].r2
    )


def test_pipelines_and_cross_validation():
    pipeline = make_pipeline(StandardScaler(), CGPRegressor(max_evaluations=20_000, random_state=0, n_jobs=1))
    assert cross_val_score(pipeline, X, A + 2 * B, cv=3).min() > 0.999999


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": ["sine"]}, "did you mean 'sin'"),
        ({"max_size": 0}, "at least 1"),
        ({"max_time": -1}, "more than 0"),
        ({"warm_start": True, "checkpoint": "c"}, "not both"),
        ({"n_jobs": 0}, "at least 1"),
        ({"initial": "z"}, "unknown column"),
        ({"initial": "log(x0 - 3)"}, "undefined on some rows"),
        ({"initial": "1/(x0 - 3)"}, "pole"),
        ({"initial": "x0*x1 + x2", "max_size": 4}, "max_size of 5, not 4"),
        ({"initial": "x0*sin(x1)", "functions": "add mul"}, "uses sin, which is not among"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        fit_regressor(X, NONSMOOTH, **options)

import json
import pickle
import signal
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.datasets import load_iris
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from cgpkit import CGPClassifier, ClassifierModel, FormulaModel, InputError, UndefinedWarning
from cgpkit.regression.classification.logistic import Effect, LogisticParameters, LogisticProblem
from cgpkit.regression.classification.model import LogOddsFormula
from cgpkit.regression.classification.search import LogOddsSearch
from cgpkit.regression.classification.terms import TermFactory
from cgpkit.regression.expressions import graphs
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.sample import Dataset

pytestmark = pytest.mark.filterwarnings("ignore::cgpkit.ExtrapolationWarning")

X = np.random.default_rng(0).uniform(-2, 2, (2400, 3))
PROBABILITIES = expit(2 * X[:, 0] * X[:, 1] - 1)
LABELS = np.where(np.random.default_rng(1).random(len(X)) < PROBABILITIES, "yes", "no")
TRAINING, TEST = slice(600), slice(600, None)
IRIS = load_iris(as_frame=True)
SPECIES = pd.Series(IRIS.target_names[IRIS.target], name="species")


def fit_classifier(X=X[TRAINING], y=LABELS[TRAINING], weights=None, **options):
    return CGPClassifier(**{"max_evaluations": 30_000, "random_state": 0} | options).fit(X, y, weights)


def get_front(model):
    return [str(formula) for formula in model.front_], model.model_.chosen


@pytest.fixture(scope="module")
def binary():
    return fit_classifier()


@pytest.fixture(scope="module")
def multiclass():
    return fit_classifier(IRIS.data, SPECIES)


@parametrize_with_checks([CGPClassifier(max_evaluations=400, random_state=0)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_recovers_interaction_with_calibrated_probabilities(binary):
    assert "x0*x1" in binary.to_text()
    assert binary.formula_.size <= 12
    assert np.abs(binary.predict_proba(X[TEST])[:, 1] - PROBABILITIES[TEST]).mean() < 0.04


def test_printed_formula_is_log_odds_of_second_class(binary):
    log_odds = eval(binary.to_text(), vars(np) | {f"x{index}": X[:, index] for index in range(3)})
    assert binary.classes_.tolist() == ["no", "yes"]
    np.testing.assert_allclose(binary.decision_function(X), log_odds)
    np.testing.assert_allclose(binary.predict_proba(X)[:, 1], expit(log_odds))


def test_front_is_monotonic_and_scores_match_scikit_learn(multiclass):
    table = multiclass.to_dataframe()
    assert len(table) >= 4
    assert (np.diff(table["size"]) > 0).all()
    assert (np.diff(table.log_loss) < 0).all()
    assert table.accuracy[table.chosen].item() > 0.95
    for entry, row in table.iterrows():
        assert row.log_loss == pytest.approx(log_loss(SPECIES, multiclass.predict_proba(IRIS.data, entry)))
        predicted = multiclass.predict(IRIS.data, entry)
        assert row.balanced_accuracy == pytest.approx(balanced_accuracy_score(SPECIES, predicted))


def test_python_export_computes_class_scores(multiclass):
    namespace = {}
    exec(multiclass.to_python(), namespace)
    scores = namespace["predict"](*(IRIS.data[name] for name in multiclass.formula_.variables))
    np.testing.assert_allclose(
        np.column_stack(np.broadcast_arrays(*scores)), multiclass.decision_function(IRIS.data)
    )
    assert multiclass.to_text().startswith("setosa = ")
    assert len(multiclass.to_latex()) == len(multiclass.to_sympy()) == 3


@pytest.mark.parametrize("class_count", [2, 3])
def test_newton_fit_matches_generic_optimizer(class_count):
    counts = np.random.default_rng(2).poisson(np.exp(X[:80, :class_count].T)) + 0.1
    terms = TermFactory(Dataset(X[:80], counts.T, counts.sum(axis=0)), ()).inputs
    problem = LogisticProblem(counts, parameters := LogisticParameters(tolerance=1e-10))
    effects = [
        Effect(terms[0], 1),
        Effect(terms[1], 1),
        Effect(terms[1 + (class_count == 2)], class_count - 1),
    ]
    classes = list(problem.modelled_classes)
    scales = np.array([parameters.intercept_scale] * len(classes) + [parameters.prior_scale] * 3)

    def compute_cost(coefficients):
        log_odds, degrees = np.zeros_like(counts), parameters.prior_degrees
        log_odds[classes] = coefficients[:-3, None]
        for effect, coefficient in zip(effects, coefficients[-3:], strict=True):
            log_odds[effect.class_index] += coefficient * effect.term.values
        penalty = (degrees + 1) / 2 * np.log1p((coefficients / scales) ** 2 / degrees).sum()
        return penalty - (counts * log_softmax(log_odds, axis=0)).sum()

    fit, expected = problem.fit_effects(effects), minimize(compute_cost, np.zeros(len(scales)))
    assert fit.cost == pytest.approx(expected.fun)
    np.testing.assert_allclose(fit.coefficients, expected.x, atol=1e-3)


@pytest.mark.parametrize(("effect", "expected"), [(0.1, 0.15), (2.0, 1.2)])
def test_prior_scale_follows_effect_sizes(effect, expected):
    random = np.random.default_rng(3)
    inputs = random.normal(size=(400, 20))
    y = random.logistic(size=400) < effect * inputs.sum(axis=1)
    problem = LogisticProblem(counts := np.array([~y, y], float))
    problem.estimate_input_scale(TermFactory(Dataset(inputs, counts.T, np.ones(400)), ()).inputs)
    assert problem.input_scale == expected


@pytest.mark.parametrize("scale", [1e-150, 1, 1e150])
def test_separable_data_give_finite_log_odds(scale):
    inputs = np.arange(40.0)[:, None] * scale
    model = fit_classifier(inputs, np.arange(40) >= 20, max_evaluations=4000)
    assert model.predict(inputs).tolist() == [False] * 20 + [True] * 20
    assert 2 < np.abs(model.decision_function(inputs)).max() < 200


def test_pure_noise_gives_class_frequencies():
    labels = [np.random.default_rng(seed).random(150) < 0.3 for seed in range(10)]
    models = [fit_classifier(X[:150], y, max_evaluations=8000) for y in labels]
    assert sum(not model.formula_.variables for model in models) >= 9
    assert models[0].predict_proba(X[:1], entry=0)[0, 1] == pytest.approx(labels[0].mean(), abs=0.005)


def test_weights_set_class_frequencies():
    constant, y = np.zeros((100, 1)), np.arange(100) < 10
    for options, expected in [
        ({}, 0.1),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": {True: 3}}, 0.25),
        ({"weights": np.where(y, 3, 1)}, 0.25),
    ]:
        probability = fit_classifier(constant, y, **options).predict_proba(constant)[0, 1]
        assert probability == pytest.approx(expected, abs=0.005)


def test_fractional_weights_are_relative(binary):
    assert fit_classifier(weights=np.full(600, 2.0**-20)).to_text() == binary.to_text()


@pytest.mark.parametrize("max_size", [1, 5, 13])
def test_each_class_meets_max_size_and_functions(max_size):
    model = fit_classifier(IRIS.data, SPECIES, max_size=max_size, functions="add,mul", max_evaluations=10_000)
    assert max(max(graphs.compute_tree_sizes(formula.genome)) for formula in model.front_) <= max_size
    assert bool(model.formula_.variables) == (max_size > 1)
    assert "/" not in model.to_text(-1)


def test_undefined_rows_use_clipped_inputs():
    formula = LogOddsFormula(parse_expression("log(a)", ["a"]), 0.0, ranges=((2.0, 5.0),))
    with pytest.warns(UndefinedWarning):
        np.testing.assert_allclose(formula.predict({"a": [-1, 1, 9]}), np.log([2, 1, 9]))


def test_save_load_and_pickle_keep_classes(multiclass, tmp_path):
    multiclass.save(path := tmp_path / "model.json")
    for model in (ClassifierModel.load(path), pickle.loads(pickle.dumps(multiclass)).model_):
        assert (model.classes, model.target) == (tuple(IRIS.target_names), "species")
        assert repr(model) == repr(multiclass.model_)
        np.testing.assert_array_equal(model.predict_proba(IRIS.data), multiclass.predict_proba(IRIS.data))
        np.testing.assert_array_equal(model.predict(IRIS.data), multiclass.predict(IRIS.data))
    assert b"cgpkit.regression" not in pickle.dumps([multiclass, multiclass.formula_])
    with pytest.raises(InputError, match="cgpkit-model"):
        FormulaModel.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "upgrade"),
        ({"classes": ["a", "b"]}, "do not match"),
        ({"classes": [[], 1, 2]}, "distinct labels"),
        ({"held_out": {"r2": 1}}, "damaged"),
    ],
)
def test_damaged_model_is_rejected(multiclass, tmp_path, change, message):
    (path := tmp_path / "model.json").write_text(json.dumps(multiclass.model_.to_document() | change))
    with pytest.raises(InputError, match=message):
        ClassifierModel.load(path)


def test_result_depends_only_on_seed_and_evaluations():
    timed = fit_classifier(max_evaluations=None, max_time=0.2, n_jobs=2)
    assert get_front(fit_classifier(max_evaluations=timed.evaluations_)) == get_front(timed)


def test_resumed_fit_equals_uninterrupted_fit(multiclass, tmp_path):
    path = tmp_path / "fit.ckpt"
    fit_classifier(IRIS.data, SPECIES, max_evaluations=21_000, checkpoint=path)
    with pytest.raises(InputError, match="class weights"):
        fit_classifier(IRIS.data, SPECIES, checkpoint=path, class_weight={"setosa": 2})
    assert get_front(fit_classifier(IRIS.data, SPECIES, checkpoint=path)) == get_front(multiclass)


def test_interrupt_stores_usable_model(monkeypatch):
    run_round = LogOddsSearch.run_round

    def interrupt_after_round(search, driver):
        run_round(search, driver)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(LogOddsSearch, "run_round", interrupt_after_round)
    model = CGPClassifier(random_state=0)
    with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="error"):
        model.fit(X[TRAINING], LABELS[TRAINING])
    assert model.model_.stop == "interrupted"
    assert model.score(X[TEST], LABELS[TEST]) > 0.75


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.zeros(600)}, "1 class"),
        ({"y": np.arange(600) // 4}, "150 classes"),
        ({"class_weight": {"yes": -1}}, "not negative"),
        ({"class_weight": {"yes": 0, "no": 0}}, "zero"),
    ],
)
def test_invalid_input_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        fit_classifier(**arguments)

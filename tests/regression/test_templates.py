"""Templates, their holes, and constants for each group."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

from cgpkit import CGPRegressor, FormulaModel, InputError
from cgpkit.regression.templates.template import Template

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"x": np.linspace(0.5, 10, 60), "z": RANDOM.uniform(1, 4, 60)})
NOISE = RANDOM.normal(size=60)
GROUPED = X[["x"]].assign(metal=np.tile(["zinc", "iron", "tin"], 20))
RATES = GROUPED.metal.map({"zinc": 0.2, "iron": 0.45, "tin": 0.8}).to_numpy()
DECAY = 7.3 * np.exp(-RATES * X.x.to_numpy()) + 0.03 * NOISE


def fit_regressor(X, y, **options):
    return CGPRegressor(**{"random_state": 0, "max_evaluations": 200_000} | options).fit(X, y)


@pytest.mark.parametrize(
    ("template", "function", "expected"),
    [
        ("a*(1 - exp(-b*x))", lambda x, a, b: a * (1 - np.exp(-b * x)), (230, 0.4)),
        ("y = a*exp(-((x - b)/c)^2)", lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)), (40, 7.1, 0.6)),
        ("a*sin(b*x) + c", lambda x, a, b, c: a * np.sin(b * x) + c, (5, 4.3, -3)),
        ("1/(a + b*x**c)", lambda x, a, b, c: 1 / (a + b * x**c), (0.01, 0.002, 1.7)),
    ],
)
def test_parameters_and_standard_errors_match_scipy_from_the_true_values(template, function, expected):
    y = function(X.x, *expected) + 0.3 * NOISE
    values, covariance = curve_fit(function, X.x, y, expected, xtol=1e-14, ftol=1e-14)
    model = fit_regressor(X, y, template=template)
    assert [item.value for item in model.parameters_.values()] == pytest.approx(values, rel=1e-5)
    assert [item.standard_error for item in model.parameters_.values()] == pytest.approx(
        np.sqrt(covariance.diagonal()), rel=1e-3
    )
    assert model.predict(X) == pytest.approx(function(X.x, *values), abs=0.005)
    assert (len(model.front_), model.model_.stop) == (1, "converged")
    assert FormulaModel.from_document(json.loads(json.dumps(model.model_.to_document()))) == model.model_


def test_nothing_is_added_to_the_form():
    assert fit_regressor(X, 3 * X.x + 100, template="a*x").to_text().endswith("*x")


def test_template_infers_proportional_noise_over_decades():
    x = 10 ** X.x.to_numpy()[:, None]
    model = fit_regressor(x, 3e-9 * x[:, 0] ** 1.7 * np.exp(0.05 * NOISE), template="a*x0**b")
    assert model.loss_ == "log" and model.parameters_["b"].value == pytest.approx(1.7, abs=0.005)


def test_template_ignores_a_gross_outlier():
    model = fit_regressor(X, np.where(X.index == 5, 900, 4 * X.x + 20 + 0.1 * NOISE), template="a*x + b")
    assert model.outliers_ == (5,) and model.parameters_["a"].value == pytest.approx(4, abs=0.02)


def test_redundant_parameters_have_no_standard_error():
    parameters = fit_regressor(X, 6 * X.x + 1 + 0.1 * NOISE, template="a*b*x + c").parameters_
    assert [np.isfinite(item.standard_error) for item in parameters.values()] == [False, False, True]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a*x + b*exp(c*x)", "ab"), ("a*b*x", "a"), ("(a + b*x)/(1 + c*x)", "ab"), ("a/b*exp(b*x)", "a")],
)
def test_linear_parameters_are_detected(text, expected):
    template = Template.parse(text, ["x"], "y")
    assert "".join(template.parameter_names[index] for index in template.find_linear_parameters()) == expected


@pytest.mark.parametrize(
    ("template", "y", "name", "expected"),
    [
        ("a*x + f(z)", 2.7 * X.x + 5 * np.log(X.z), "a", 2.7),
        ("exp(-k*x)*f(z)", 9 * np.exp(-0.31 * X.x) * X.z**2, "k", 0.31),
        ("a*x/(x + f(z))", 12 * X.x / (X.x + 0.7 * X.z**2), "a", 12),
    ],
)
def test_hole_is_filled_by_the_search(template, y, name, expected):
    model = fit_regressor(X, y + 0.02 * NOISE, template=template)
    assert model.parameters_[name].value == pytest.approx(expected, rel=0.01)
    assert model.predict(X) == pytest.approx(y, abs=0.03) and model.formula_.size <= 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "a*X + b"}, "uses no column"),
        ({"template": "a*sinn(x)"}, "did you mean 'sin'"),
        ({"template": "a*x +"}, "cannot read"),
        ({"template": "a*y + x"}, "must not use the target"),
        ({"template": "f(2*x)"}, "must be columns"),
        ({"template": "f(w)"}, "unknown column"),
        ({"template": "f(x) + f(z)"}, "different columns"),
        ({"template": "a*log(-x*z)"}, "undefined on some rows"),
        ({"template": "+".join(f"a{index}*x" for index in range(40))}, "at most 32"),
        ({"template": "a*x", "initial": "x"}, "cannot be combined"),
        ({"template": "a*x", "checkpoint": "unused"}, "no checkpoint"),
        ({"categorical": ["w"]}, "unknown column"),
        ({"categorical": ["x", "z"]}, "one numeric column"),
    ],
)
def test_invalid_forms_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        fit_regressor(X, X.x.to_numpy(), **options)


@pytest.mark.parametrize("template", [None, "a*exp(-k*x)"])
def test_only_the_constant_that_differs_is_divided_among_the_groups(template):
    model = fit_regressor(GROUPED, DECAY, categorical=["metal"], template=template)
    (rates,) = model.model_.get_group_constants(model.formula_).estimates.values()
    assert model.model_.grouping.labels == (("iron",), ("tin",), ("zinc",))
    assert [abs(item.value) for item in rates] == pytest.approx([0.45, 0.8, 0.2], rel=0.03)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.predict(GROUPED) == pytest.approx(7.3 * np.exp(-RATES * X.x), abs=0.06)
    with pytest.raises(InputError, match='no row with metal="gold", which is on row 0'):
        loaded.predict(GROUPED.assign(metal="gold"))


def test_irrelevant_groups_share_all_constants():
    model = fit_regressor(GROUPED.to_numpy(), 2.7 * X.x + 0.1 * NOISE, categorical=[1])
    assert model.formula_.variables == ["x0"]


def test_time_limited_staged_fit_is_reproduced_by_its_evaluation_count():
    first = fit_regressor(GROUPED, DECAY, categorical="metal", max_evaluations=None, max_time=0.2)
    assert (
        fit_regressor(GROUPED, DECAY, categorical="metal", max_evaluations=first.evaluations_).front_
        == first.front_
    )


@pytest.mark.xdist_group("formulas")
def test_command_fits_a_template_with_groups_and_predicts(cli, tmp_path):
    data, model = tmp_path / "data.csv", tmp_path / "model.json"
    GROUPED.assign(note="unused text", y=DECAY).to_csv(data, index=False)
    arguments = (
        "fit",
        data,
        "--target",
        "y",
        "--template",
        "a*exp(-k*x)",
        "--categorical",
        "metal",
        "--seed",
        1,
    )
    result = json.loads(
        cli(*arguments, "--json", "-o", model, "-o", tmp_path / "f.py", "-o", tmp_path / "f.png").out
    )
    assert result["parameters"]["a"]["value"] == pytest.approx(
        7.3, abs=3 * result["parameters"]["a"]["standard_error"]
    )
    assert result["groups"][0]["labels"] == {"metal": "iron"} and result["held_out"]["r2"] > 0.99
    assert '# for metal="tin": k = 0.' in (tmp_path / "f.py").read_text()
    assert np.array(cli("predict", model, data).out.split()[1:], float) == pytest.approx(DECAY, abs=0.15)


@pytest.mark.parametrize(
    ("row_count", "loss"), [(2, "auto"), (60, lambda observed, predicted: abs(observed - predicted))]
)
def test_fit_without_a_noise_model_has_no_standard_errors(row_count, loss):
    model = fit_regressor(X[:row_count], (2 * X.x + NOISE)[:row_count], template="a*x + b", loss=loss)
    assert [item.standard_error for item in model.parameters_.values()] == [np.inf, np.inf]
    with pytest.raises(InputError, match="no noise model"):
        model.predict_interval(X)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("offset", [2.46e6, 1.7e9])
def test_standard_errors_do_not_depend_on_the_origin(offset):
    y, template = 5 * np.exp(-((X.x - 4.2) ** 2) / 0.9) + 0.05 * NOISE, "a*exp(-(x - c)**2/(2*s**2))"
    near, far = (fit_regressor(table, y, template=template).parameters_ for table in (X, X + offset))
    assert far["s"].value == pytest.approx(near["s"].value, rel=1e-4) and far["s"].value > 0
    assert far["c"].standard_error == pytest.approx(near["c"].standard_error, rel=0.01)


def test_tiny_noise_is_measured():
    slope = fit_regressor(X, 2 * X.x + 1 + 1e-10 * NOISE, template="a*x + b").parameters_["a"]
    assert slope.standard_error == pytest.approx(1e-10 * NOISE.std() / X.x.std() / 60**0.5, rel=0.1)


def test_template_reads_names_as_scientists_write_them():
    parameters = fit_regressor(
        X.rename(columns={"x": "pi"}), 3 * np.exp(-0.4 * X.x), template="N*e^(-lambda*pi)"
    ).parameters_
    assert {name: item.value for name, item in parameters.items()} == pytest.approx({"N": 3, "lambda": 0.4})


@pytest.mark.filterwarnings("error")
def test_dates_are_labels_and_a_missing_label_is_an_error():
    days = pd.to_datetime(
        GROUPED.metal.map({"zinc": "2024-01-01", "iron": "2024-01-02", "tin": "2024-01-03"})
    )
    table = GROUPED.assign(metal=days.mask(days.index == 0, "2023-12-31"))
    model = fit_regressor(table, DECAY, categorical="metal", template="a*exp(-k*x)")
    assert model.score(table, DECAY) > 0.99 and '// for metal="2024-01-02": k = 0.4' in model.to_c()
    with pytest.raises(InputError, match="missing value in row 3, column 'metal'"):
        model.fit(GROUPED.assign(metal=GROUPED.metal.astype(object).mask(days.index == 3, None)), DECAY)


@pytest.mark.xdist_group("formulas")
def test_excluded_column_does_not_become_a_parameter(cli, tmp_path):
    X.assign(y=X.x).to_csv(tmp_path / "data.csv", index=False)
    result = cli("fit", tmp_path / "data.csv", "--target", "y", "--ignore", "z", "--template", "a*x + z")
    assert result.code == 2 and "'z', which is a column" in result.err

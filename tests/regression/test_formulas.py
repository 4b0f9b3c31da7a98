"""Formulas without a search: parsing, algebra, constant rounding, exports, files and pickles."""

import copy
import ctypes
import dataclasses
import io
import json
import math
import pickle
import pickletools
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

from cgpkit.regression.expressions.formula import Formula, UndefinedWarning
from cgpkit.regression.expressions.model import FormulaModel, HeldOut
from cgpkit.regression.expressions.simplification import simplify_genome
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.functions import OPERATIONS
from cgpkit.regression.likelihood import Likelihood
from cgpkit.regression.losses import SQUARED
from cgpkit.regression.sample import Dataset, DataSplit
from cgpkit.regression.selection.constants import ConstantModel
from cgpkit.regression.selection.rounding import round_constants
from cgpkit.utils.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::cgpkit.UndefinedWarning")

EDGE_ROWS = np.array([[a, b] for a in (-1, 0, 1e-12, 0.3, 2) for b in (-1, 0, 1e-12, 0.7, 3)])
SPECIAL_NAMES = ["a b", "lambda", "np", "step1", "a-b", "1GAT(0)", "µ", "x*/\n#`\\", "sin", "pi", "$y_%"]

FORMULA_TEXTS = st.recursive(
    st.sampled_from(["a", "b", "a", "b", "2", "0.5", "(-1.7)", "1"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/**"), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(["sqrt", "square", "exp", "log", "sin", "cos", "neg", "abs"]),
            inner,
        )
        | st.builds("{}**{}".format, inner.map("({})".format), st.sampled_from(["3", "(-1)", "1.5"]))
    ),
    max_leaves=8,
)


def parse_formula(text, names=("a", "b")):
    return Formula(parse_expression(text, names), 0.5)


def run_python(source, *columns):
    namespace = {}
    exec(source, namespace)
    return namespace["predict"](*columns)


def run_c(source, directory, table):
    if not shutil.which("cc"):
        pytest.skip("no C compiler")
    (directory / "f.c").write_text(source)
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Werror", "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"],
        cwd=directory,
        check=True,
    )
    function = ctypes.CDLL(str(directory / "f.so")).predict
    function.restype = ctypes.c_double
    return [function(*map(ctypes.c_double, row)) for row in table]


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_export_matches_predict(name, tmp_path):
    model = parse_formula(f"{name}({', '.join('ab'[: OPERATIONS[name].arity])}) + 1.23456789e-7*(a - -2*b)")
    expected = model.predict(EDGE_ROWS)
    np.testing.assert_array_equal(parse_formula(str(model)).predict(EDGE_ROWS), expected)
    tolerance = 1e-15 if name == "erf" else 0  # `predict` uses SciPy's erf, and the export that of `math`
    np.testing.assert_allclose(run_python(model.to_python(), *EDGE_ROWS.T), expected, rtol=tolerance)
    np.testing.assert_allclose(run_c(model.to_c(), tmp_path, EDGE_ROWS), expected, rtol=1e-14)
    expression = model.to_sympy()
    for (a, b), value in zip(EDGE_ROWS, expected, strict=True):
        if math.isfinite(value):
            assert float(expression.subs({"a": a, "b": b})) == pytest.approx(value, rel=1e-13, abs=1e-15)


def test_every_export_escapes_special_names(tmp_path):
    quoted = [name.replace("`", "``") for name in SPECIAL_NAMES]
    model = parse_formula(
        " + ".join(f"{2**index}*`{name}`" for index, name in enumerate(quoted)), SPECIAL_NAMES
    )
    table, expected = np.eye(len(SPECIAL_NAMES)), 2.0 ** np.arange(len(SPECIAL_NAMES))
    assert (parse_formula(str(model), SPECIAL_NAMES).predict(table) == expected).all()
    assert (run_python(model.to_python(), *table) == expected).all()
    assert run_c(model.to_c(), tmp_path, table) == expected.tolist()
    assert model.to_sympy().free_symbols == set(map(sympy.Symbol, SPECIAL_NAMES))
    assert r"\text{\$y\_\%}" in model.to_latex()
    assert r"\textbackslash{}" in model.to_latex()


@settings(max_examples=300)
@given(FORMULA_TEXTS, st.booleans())
def test_simplification_preserves_the_value(text, rearrange):
    table = np.random.default_rng(0).uniform(-2, 2, (40, 2))
    original = parse_formula(text)
    expected = original.predict(table)
    # Exclude rows on which the formula is ill-conditioned or has an infinite intermediate value.
    is_stable = np.isclose(original.predict(table * (1 + 1e-12)), expected, rtol=1e-8) & (
        np.abs(expected) < 1e9
    )
    try:
        simple = Formula(simplify_genome(original.genome, rearrange=rearrange, closed_forms=True), 0)
    except InputError:
        assert "/" in text or "log" in text or "sqrt" in text or "**" in text or "exp" in text
        return
    np.testing.assert_allclose(simple.predict(table)[is_stable], expected[is_stable], rtol=1e-6, atol=1e-7)
    np.testing.assert_array_equal(parse_formula(str(simple)).predict(table), simple.predict(table))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 + 0.5*(a*b*b)", "a*b**2/2"),
        ("a/b/b*(0.25/pi)", "a/(4*pi*b**2)"),
        ("-1*(a*(b - 3))", "a*(3 - b)"),
        ("2.7*a - 2.7*b", "2.7*(a - b)"),
        ("sqrt(a*a)", "sqrt(a**2)"),
        ("sqrt(a*b)*sqrt(a*b)/a", "b"),
        ("exp(a)*exp(2*log(b))/exp(b)", "b**2*exp(a - b)"),
        ("a*a*b + a*sin(b)", "a*(a*b + sin(b))"),
        ("(a + 1e16) - 1e16", "a"),
        ("cos(a + pi/2) + sin(3*pi/2 - b)", "-cos(b) - sin(a)"),
        ("sin(-a)/3", "-sin(a)/3"),
        ("sin(a - 2*pi + 4)", "-sin(a + 0.8584073464102069)"),
        ("exp(b*log(a))", "a**b"),
        ("a/2 - a*b/(2*(b + 1))", "a/(2*(b + 1))"),
    ],
)
def test_simplification_gives_conventional_notation(text, expected):
    assert (
        str(Formula(simplify_genome(parse_expression(text, "ab"), rearrange=True, closed_forms=True), 0))
        == expected
    )


@pytest.mark.parametrize(
    ("fitted", "ground_truth", "noise", "expected"),
    [
        ("1e-16 + 3.14159265358979*a + 1.9999999999999*b", "pi*a + 2*b", 0, "pi*a + 2*b"),
        ("6.67430000000001e-11*a", "6.6743e-11*a", 0, "6.6743e-11*a"),
        ("1.00001*a + 1e-4", "1.00001*a + 1e-4", 0, "1.00001*a + 0.0001"),
        ("0.50004*a + 0.0001", "a/2", 0.01, "a/2"),
    ],
)
def test_constants_are_rounded_only_within_their_uncertainty(fitted, ground_truth, noise, expected):
    random = np.random.default_rng(0)
    X = random.uniform(1, 5, (200, 2))
    points = Dataset(
        X, (parse_formula(ground_truth).predict(X) + random.normal(0, noise, 200))[:, None], np.ones(200)
    )
    likelihood = Likelihood(SQUARED, DataSplit.from_dataset(points, 0), points)
    genome = round_constants(ConstantModel(parse_expression(fitted, "ab"), likelihood))
    assert str(Formula(simplify_genome(genome, closed_forms=True), 0)) == expected


@pytest.mark.parametrize(
    "text", ["a +", "a.real", "open('f')", "c", "sin(a, b)", "[a]", "(" * 900, "1e999", "a" * 9000]
)
def test_parser_rejects_invalid_text(text):
    with pytest.raises(InputError):
        parse_expression(text, "ab")


def test_predict_selects_only_the_used_columns_by_name():
    model = parse_formula("2*b")
    assert model.predict(pd.DataFrame({"note": ["x", "y"], "b": [1, 2]})).tolist() == [2, 4]
    assert parse_formula("1.5").predict(pd.DataFrame({"note": ["x", "y"]})).tolist() == [1.5, 1.5]
    with pytest.raises(InputError, match="unknown column 'b'"):
        model.predict({"a": [1]})
    with pytest.raises(InputError, match="2 columns"):
        model.predict([[1.0]])
    with pytest.raises(InputError, match="NaN"):
        model.predict([[1, math.nan]])


def test_predict_reads_frames_and_record_arrays_by_name():
    class Frame:  # as Polars's: it has no `keys`, and converts to an array
        columns = ("b", "a")

        def __getitem__(self, name):
            return {"b": [1], "a": [5]}[name]

        def __array__(self, dtype=None, copy=None):
            return np.array([[1.0, 5.0]])

    for table in (Frame(), np.array([(1, 5)], dtype=[("b", int), ("a", float)])):
        assert parse_formula("a - b").predict(table).tolist() == [4]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [1, 2], "b": [3]}, "'b' must have one number for each row"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "b", "b"]), "'b' must have one number for each row"),
        (pd.DataFrame({"a": [1], "b": pd.to_datetime(["2020-01-01"])}), "'b' must hold real numbers"),
        (pd.DataFrame({"a": [1], "b": pd.Categorical(["red"])}), "'b' must hold real numbers"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None], "Int64")}), "row 1, column 'b'"),
        (np.array([[1j, 2]]), "must hold real numbers"),
        (np.ma.masked_equal([[1, -999]], -999), "row 0, column 'b'"),
        *((np.array([[1e200, 2]] * 20_000 + [[1, np.inf]], order=order), "row 20000,") for order in "CF"),
    ],
)
def test_predict_rejects_invalid_columns(table, message):
    with pytest.raises(InputError, match=message):
        parse_formula("a - b").predict(table)


def test_undefined_value_issues_a_warning():
    with pytest.warns(UndefinedWarning, match="1 of 2 rows, first on row 1"):
        assert np.isnan(parse_formula("log(a)").predict([[1, 0], [-1, 0]])[1])


@pytest.fixture
def model():
    return FormulaModel(
        (parse_formula("1.5"), parse_formula("a/3 + b"), parse_formula("a*exp(b)")), 1, 7, 100, 0.1, "time"
    )


def test_model_round_trips_through_file_pickle_and_copy(model, tmp_path):
    model.save(tmp_path / "m.json")
    for other in (
        FormulaModel.load(tmp_path / "m.json"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        assert other == model
        assert (other.predict(EDGE_ROWS, 2) == model.front[2].predict(EDGE_ROWS)).all()
    model.save(tmp_path / "m.json", entry=-1)
    assert FormulaModel.load(tmp_path / "m.json").chosen == 2
    model.save(tmp_path / "m.txt", entry=2)
    assert (tmp_path / "m.txt").read_text() == "y = a*exp(b)\n"


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_names_only_the_public_class(model, protocol):
    model = dataclasses.replace(model, held_out=HeldOut(-math.inf, 9, 5))
    content = pickle.dumps((model, model.formula), protocol)
    strings = {argument for _, argument, _ in pickletools.genops(content) if isinstance(argument, str)}
    assert not [text for text in strings if "cgpkit." in text or "numpy" in text]
    assert "cgpkit-model" in strings
    assert pickle.loads(content) == (model, model.formula)


def test_model_loads_from_a_pickle_of_release_0_2_0():
    class EstimatorState:
        pass

    class ReleaseUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            classes = {"CGPRegressor": EstimatorState, "FormulaModel": FormulaModel, "Formula": Formula}
            return classes.get(name) or super().find_class(module, name)

    directory = Path(__file__).parents[1] / "released" / "0.2.0"
    model = ReleaseUnpickler(io.BytesIO((directory / "regressor.pickle").read_bytes())).load().model_
    assert (model.seed, model.evaluations, model.date_origins) == (1, 200_000, {})
    assert model.predict({"mass": [2], "speed": [3], "angle": [0]}) == pytest.approx([9], rel=0.01)
    assert pickle.loads(pickle.dumps(model)) == model


def test_format_version_1_loads(tmp_path):
    genome = {
        "format": "cgpkit-genome", "version": 1, "domain": "formula", "name": "",
        "grid": {"inputs": 1, "outputs": 1, "columns": 2},
        "functions": [{"name": "const", "arity": 0}, {"name": "mul", "arity": 2}],
        "input_names": ["x"], "output_names": ["y"], "genes": [0, 0, 0, 1, 0, 1, 2], "constants": [2.5, 0],
    }  # fmt: skip
    document = {
        "format": "cgpkit-model", "version": 1, "front": [{"r2": 1, "genome": genome}], "chosen": 0,
        "seed": 1, "evaluations": 8, "search_seconds": 0.1, "stop": "target",
        "held_out": {"r2": 1, "rows": 9, "folds": 5},
    }  # fmt: skip
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert FormulaModel.load(tmp_path / "m.json").predict([[2]]).tolist() == [5]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1, "front"', '"version": 4, "front"', "upgrade"),
        ('"chosen": 1', '"chosen": 9', "chosen"),
        ('"name": "exp"', '"name": "gamma"', "no function 'gamma'"),
        ('"front"', '"back"', "damaged"),
        ('"recurrent": false', '"recurrent": true', "recurrent"),
    ],
)
def test_damaged_model_is_rejected(model, tmp_path, old, new, message):
    (tmp_path / "m.json").write_text(json.dumps(model.to_document()).replace(old, new))
    with pytest.raises(InputError, match=message):
        FormulaModel.load(tmp_path / "m.json")


def test_plots_show_the_front_and_the_predictions(model):
    assert model.plot_front().axes[0].lines[0].get_xdata().tolist() == [1, 5, 4]
    points = model.plot_predictions(EDGE_ROWS, EDGE_ROWS[:, 0]).axes[0].lines[-1]
    assert (points.get_ydata() == model.predict(EDGE_ROWS)).all()

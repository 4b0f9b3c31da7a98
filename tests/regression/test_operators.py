"""Users' own operators and the optional built-in functions: translation, fits, storage and exports."""

import ctypes
import itertools
import json
import math
import pickle
import shutil
import subprocess
import sys
from functools import partial
from math import exp

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.special
from sklearn.base import clone

from cgpkit import CGPRegressor, FormulaModel, InputError, node_function
from cgpkit.regression.expressions.formula import Formula, read_formula, write_formula
from cgpkit.regression.expressions.simplification import simplify_genome
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.operators.definition import parse_definition
from cgpkit.regression.operators.opcodes import FIRST_USER_OPCODE, MAX_OPERATORS
from cgpkit.regression.operators.resolution import define_operator, resolve_functions
from cgpkit.regression.search.prior import get_input_traits

pytestmark = pytest.mark.filterwarnings("ignore::cgpkit.UndefinedWarning")

X = np.random.default_rng(0).uniform(-3, 3, (120, 2))
A, B = X.T
GRID = np.array(list(itertools.product([-2.5, -1.0, 0.0, 0.3, 1.0, 1.7], repeat=2)))
SCALE = 1.5


@node_function
def softplus(x):
    return x if x > 30 else math.log(1 + exp(x))


def piecewise(x, y):
    if x < -2:
        return math.nan
    if x == y:
        return -math.inf if x > 1.5 else -0.5
    return SCALE * softplus(x) if 0 <= y < 1.5 else math.erf(x) - y


def create_shift(offset):
    def bump(x):
        return 1 / (1 + (x - offset) ** 2)

    return bump


def create_operator(expression, name="custom"):
    """A function without source code, as in a REPL."""
    namespace = {"math": math, "np": np, "scipy": scipy, "softplus": softplus, "partial": partial}
    exec(f"def {name}(x, y): return {expression}", namespace)
    return namespace[name]


def create_regressor(*operators, **options):
    return CGPRegressor(
        functions=["add", "mul", *operators], max_evaluations=30_000, random_state=0, **options
    )


def parse_formula(text, *operators, names=("a", "b")):
    return Formula(parse_expression(text, names, map(define_operator, operators)), 0.5)


@pytest.mark.parametrize(
    "expression",
    [
        "max(x, y, 0.5) - min([x, 2 * y]) + sum(x**k for k in range(4))",
        "(x > 0) * y + (x > y) - (x < y) + (1 if x and not y else 0)",
        "np.where((x > 0) & ~np.greater_equal(y, 1) | (x == y), x, np.float64(2) ** y)",
        "np.clip(x, -1, y) + np.heaviside(y, 0.5) + math.copysign(x, y) + float(x)",
        "math.atan2(x, y) + np.hypot(x, y) + np.logaddexp(x, y) + np.arccos(np.tanh(x))",
        "math.sinh(x / 9) + np.cosh(y / 9) + math.asinh(x) + np.arccosh(1 + y * y) + math.atanh(x / 3)",
        "math.log(abs(x) + 1, 3) + np.log2(y * y + 1) + math.log1p(x * x) + np.expm1(-abs(y)) + np.exp2(-y)",
        "scipy.special.expit(x) + math.erfc(y) + math.radians(x) * np.rad2deg(y) + np.cbrt(x) * np.sign(y)",
        "softplus(x) * partial(np.power, 2.0)(y) + math.sqrt(2) * math.pi",
        "0.0 if math.isnan(x) or math.isinf(y) else x / y if np.isfinite(x) and y != 0 else 1.0",
    ],
)
def test_translation_matches_the_function(expression):
    function = create_operator(expression)
    expected = [function(*row) for row in GRID.tolist()]
    np.testing.assert_allclose(parse_formula("custom(a, b)", function).predict(GRID), expected, atol=1e-13)


def halve(x):
    while x > 1:
        x /= 2
    return x


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([create_operator("math.gamma(x) + y")], "custom cannot be stored in a formula: it uses gamma"),
        ([create_operator("x % y")], "uses %"),
        ([create_operator("np.floor(x) + y")], "uses floor"),
        ([create_operator("[1, 2][int(x)] + y")], "uses int"),
        ([create_operator("(x, y)")], "type tuple"),
        ([create_operator("2 * x")], "does not depend on argument 2"),
        ([create_operator("x + y + isinstance(x, np.floating)")], "but its translation gives"),
        ([create_operator("x + y + z")], "NameError"),
        ([create_operator("y + sum(x * k > y for k in range(12))")], "more than 256 paths"),
        ([create_operator("sum(x * k for k in range(200)) + y")], "the limit is 200"),
        ([halve], "loop or a recursion"),
        ([lambda x: 2 * x], "define a named function"),
        ([create_operator("x + y", "sigmoid")], "name of a built-in"),
        ([create_operator("x + y"), create_operator("x - y")], "2 different operators named custom"),
        ([create_operator("x + y", f"f{index}") for index in range(13)], "at most 12"),
        ([np.interp], "takes 3 arguments"),
    ],
)
def test_unsupported_operator_is_refused_with_its_reason(functions, message):
    with pytest.raises(InputError, match=message):
        resolve_functions(functions)


def test_all_opcodes_lie_below_the_input_traits():
    assert get_input_traits(0) >= 1 << FIRST_USER_OPCODE + MAX_OPERATORS


def test_python_and_sympy_exports_match_the_function():
    formula = parse_formula("piecewise(a, b)", piecewise)
    expected, namespace = [piecewise(*row) for row in GRID], {}
    np.testing.assert_allclose(formula.predict(GRID), expected, rtol=1e-14)
    exec(formula.to_python(), namespace)
    np.testing.assert_allclose(namespace["predict"](*GRID.T), expected, rtol=1e-14)
    expression = formula.to_sympy()
    np.testing.assert_allclose([float(expression.subs({"a": a, "b": b})) for a, b in GRID], expected)


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_c_export_matches_the_function(tmp_path):
    (tmp_path / "f.c").write_text(parse_formula("piecewise(a, b)", piecewise).to_c())
    command = ["cc", "-std=c99", "-Wall", "-Werror", "-shared", "-fPIC", "f.c", "-o", "f.so", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    predict = ctypes.CDLL(str(tmp_path / "f.so")).predict
    predict.restype = ctypes.c_double
    np.testing.assert_allclose(
        [predict(*map(ctypes.c_double, row)) for row in GRID], [piecewise(*row) for row in GRID]
    )


def test_text_and_latex_show_names():
    operator = create_operator("x * y", "my_gamma")
    formula = parse_formula("my_gamma(my_gamma, cbrt(b))**2", operator, names=("my_gamma", "b"))
    assert (str(formula), formula.size) == ("my_gamma(`my_gamma`, cbrt(b))**2", 6)
    assert parse_formula(str(formula), operator, names=("my_gamma", "b")) == formula
    assert (
        formula.to_latex()
        == r"\left(\operatorname{my\_gamma}\left(\text{my\_gamma}, \sqrt[3]{b}\right)\right)^{2}"
    )
    assert '[label="my_gamma"]' in formula.genome.to_dot()


@pytest.mark.parametrize(
    "definition",
    [
        "f: t1 = open(a)",
        "f: t1 = add(a)",
        "f: t1 = exp(t2)",
        "f: t1 = exp(1.0)",
        "f\n#: t1 = exp(a)",
        "f: t1 = add(a, b)",
    ],
)
def test_damaged_definition_is_refused_on_loading(definition):
    document = write_formula(parse_formula("softplus(a)", softplus))
    document["genome"]["functions"][0]["name"] = definition
    with pytest.raises(InputError, match=r"operator|no function 'f' of 1"):
        read_formula(document)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sign(6 - 2*a)", "-sign(a - 3)"),
        ("cbrt(-8*a)", "-2*cbrt(a)"),
        ("cbrt(a + b)**3", "a + b"),
        ("tan(-a) + erf(-b)", "-erf(b) - tan(a)"),
        ("tan(a + 2*pi)", "tan(a)"),
        ("softplus(a + a) + softplus(2*a) + softplus(40)", "2*softplus(2*a) + 40"),
    ],
)
def test_simplification(text, expected):
    assert str(Formula(simplify_genome(parse_formula(text, softplus).genome), 1)) == expected


@pytest.mark.parametrize(
    "text", ["b*tan(0.4*a)", "erf(a*b)", "log10(a*a + 1)", "cbrt(a + b)", "sign(a - b)", "3*sigmoid(2*a - 1)"]
)
def test_search_finds_each_optional_function(text):
    name = next(name for name in ("tan", "erf", "log10", "cbrt", "sign", "sigmoid") if name in text)
    formula = create_regressor("sub", name).fit(X, parse_formula(text).predict(X)).formula_
    assert name in str(formula)
    assert formula.r2 == pytest.approx(1, abs=1e-12)


def test_saved_and_pickled_models_predict_in_a_new_process(tmp_path):
    y = 2 * np.log1p(np.exp(A * B))
    regressor = create_regressor(softplus).fit(pd.DataFrame({"a": A, "b": B}), y)
    assert (str(regressor.formula_), regressor.formula_.size) == ("2*softplus(a*b)", 6)
    regressor.save(tmp_path / "model.json")
    (tmp_path / "model.pickle").write_bytes(content := pickle.dumps(regressor))
    assert b"test_operators" not in content
    assert regressor.functions[-1] is softplus
    script = (
        "import pickle, cgpkit; row = {'a': [1.0], 'b': [2.0]}\n"
        "models = cgpkit.FormulaModel.load('model.json'), pickle.load(open('model.pickle', 'rb')).model_\n"
        "print([model.predict(row).item() for model in models])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert json.loads(output) == pytest.approx([2 * softplus(2.0)] * 2)


def test_binary_operator_is_found_and_is_accepted_in_initial():
    operator = create_operator("math.hypot(x, y) if x > 0 else y", "norm")
    y = np.array([operator(a, 1.5) * b for a, b in X])
    assert str(create_regressor(operator).fit(X, y).formula_) == "x1*norm(x0, 1.5)"
    refitted = create_regressor(operator, initial="x1*norm(x0, 1.2)").set_params(max_evaluations=0).fit(X, y)
    assert str(refitted.formula_) == "x1*norm(x0, 1.5)"


def test_operators_of_one_name_stay_distinct_across_threads_clones_and_pickles():
    def fit_copy(offset):
        regressor = pickle.loads(pickle.dumps(clone(create_regressor(create_shift(offset), n_jobs=2))))
        return regressor.fit(X, B / (1 + (A - offset) ** 2)).model_.to_document()

    documents = joblib.Parallel(2, prefer="threads")(map(joblib.delayed(fit_copy), (1, 2)))
    for offset, model in zip((1, 2), map(FormulaModel.from_document, documents), strict=True):
        assert str(model.formula) == "x1*bump(x0)"
        np.testing.assert_allclose(model.predict(X), B / (1 + (A - offset) ** 2))


def test_warm_start_keeps_only_an_unchanged_operator():
    y = B / (1 + (A - 1) ** 2)
    regressor = create_regressor(create_shift(1), warm_start=True).fit(X, y).set_params(max_evaluations=0)
    assert str(regressor.set_params(functions=["mul", create_shift(1)]).fit(X, y).formula_) == "x1*bump(x0)"
    assert "bump" not in str(regressor.set_params(functions=["mul", create_shift(2)]).fit(X, y).formula_)


def test_checkpoint_resumes_only_with_the_same_definition(tmp_path):
    y, path = B / (1 + (A - 1) ** 2), tmp_path / "fit.ckpt"
    create_regressor(create_shift(1), checkpoint=path).fit(X, y)
    resumed = create_regressor(create_shift(1), checkpoint=path).set_params(max_evaluations=0).fit(X, y)
    assert str(resumed.formula_) == "x1*bump(x0)"
    with pytest.raises(InputError, match="compared by its definition"):
        create_regressor(create_shift(2), checkpoint=path).fit(X, y)


def test_operation_pickles_as_its_definition():
    operation = parse_definition(define_operator(softplus))
    assert pickle.loads(pickle.dumps(operation)).steps == operation.steps

"""Units, monotonicity and nesting, each checked independently of the search."""

import json

import numpy as np
import pandas as pd
import pytest
import sympy

from cgpkit import CGPRegressor, InputError
from cgpkit.jit.entry import entry
from cgpkit.regression.expressions.formula import Formula
from cgpkit.regression.expressions.simplification import products_to_genome
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.sample import Dataset, DataSplit
from cgpkit.regression.search.constraints import VIOLATION, ConstraintChecker, Constraints
from cgpkit.regression.search.program import pack_genome
from cgpkit.regression.search.views import ADDITIVE, SearchSpace, SearchView
from cgpkit.regression.selection.constants import find_fitted_constants
from cgpkit.regression.units import Dimensions, parse_dimension

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (80, 3)), columns=["m", "r", "h"])
NOISE = np.random.default_rng(1).normal(size=80)
SPLIT = DataSplit.from_dataset(Dataset(X.to_numpy(), NOISE[:, None], np.ones(80)), 0)
UNITS = {"m": "kg", "r": "m", "h": "cm"}


def fit_regressor(X, y, **options):
    return CGPRegressor(**{"random_state": 0, "max_evaluations": 150_000} | options).fit(X, np.asarray(y))


@entry
def compute_program_cost(checker, program):
    return checker.compute_cost(program, True)


def compute_costs(text, constraints):
    """By the search's check, and by that of finished formulas."""
    checker = ConstraintChecker(constraints, SPLIT.data)
    genome, view = (
        parse_expression(text, list(X)),
        SearchView(ADDITIVE, SearchSpace(SPLIT, "mrh", "y", ["add"], 64), np.ones(80)),
    )
    view.evaluator.load_program(pack_genome(genome))
    program = view.evaluator.program
    return compute_program_cost(checker, program), checker.compute_genome_cost(
        genome, find_fitted_constants(genome)
    )


@pytest.mark.parametrize(
    ("text", "constants_with_units"),
    [
        ("m*(r + h)", 0),
        ("sin(r/h)", 0),
        ("sqrt(r*h) - r", 0),
        ("r**3/h**2 + r", 0),
        ("exp(0.3*m)", 1),
        ("m + 2.5*r", 1),
        ("m + r", None),
        ("sin(m)", None),
        ("r + 1", None),
        ("r**2 + h", None),
        ("(r/h)**m", None),
        ("log(m)*2.5", None),
    ],
)
def test_dimensions_are_checked(text, constants_with_units):
    for cost in compute_costs(text, Constraints(dimensions=Dimensions.from_units(UNITS, list(X), ["y"]))):
        assert cost >= VIOLATION if constants_with_units is None else cost == 3 * constants_with_units


@pytest.mark.parametrize(
    ("text", "is_allowed"),
    [("sin(m)*cos(r)", True), ("sin(m + cos(r))", True), ("sin(cos(2*cos(r)))", False)],
)
def test_nesting_depth_is_checked(text, is_allowed):
    assert [cost == 0 for cost in compute_costs(text, Constraints([("sin", "cos", 1)]))] == [is_allowed] * 2


def test_dimensionless_groups_and_scales_are_found():
    units = {"rho": "kg/m**3", "v": "m/s", "d": "m", "mu": "Pa*s", "F": "N"}
    products = Dimensions.from_units(units, list(units)[:-1], ["F"]).find_products()
    texts = [str(Formula(products_to_genome([product], list(units)[:-1]), 0)) for product in products]
    assert texts[0] == "rho*v*d/mu" and {"v*d*mu", "rho*v**2*d**2"} <= set(texts)


def test_law_of_a_dimensionless_group_is_found_with_units():
    table = pd.DataFrame(np.random.default_rng(2).uniform(1, 3, (80, 4)), columns=["rho", "v", "d", "mu"])
    reynolds = table.rho * table.v * table.d / table.mu
    y = table.rho * table.v**2 * table.d**2 * np.exp(-reynolds / 4)
    model = fit_regressor(table, y, units="rho=kg/m^3, v=m/s, d=m, mu=Pa s, y=N")
    assert model.predict(table) == pytest.approx(y, rel=1e-6) and model.formula_.size <= 20


def test_inconsistent_exact_formula_is_not_returned():
    assert fit_regressor(X, X.m * np.sin(X.r)).to_text() == "m*sin(r)"
    for formula in fit_regressor(X, X.m * np.sin(X.r) + 0.01 * NOISE, units=UNITS).front_:
        for call in sympy.sympify(str(formula), dict(zip("mrh", sympy.symbols("m r h"), strict=True))).atoms(
            sympy.Function
        ):
            assert not call.args[0].is_Symbol


def test_constant_of_nature_takes_the_missing_units():
    model = fit_regressor(X, 6.7e-11 * X.m / X.r**2, units=UNITS | {"y": "m/s**2"})
    assert model.to_text() == "6.7e-11*m/r**2"


@pytest.mark.parametrize("direction", [1, -1])
def test_every_formula_is_monotonic(direction):
    y = 20 + direction * (X.m + 1.5 * np.sin(2 * X.m)) * X.r + 0.1 * NOISE
    model = fit_regressor(X, y, monotonic={"m": direction})
    lines = np.repeat(np.random.default_rng(3).uniform(X.min(), X.max(), (100, 1, 3)), 300, axis=1)
    lines[..., 0] = np.linspace(X.m.min(), X.m.max(), 300)
    for formula in model.front_:
        assert (direction * np.diff(formula.predict(lines.reshape(-1, 3)).reshape(100, 300)) > -1e-9).all()
    assert 0.8 < model.formula_.r2 < 0.99


def test_forbidden_nesting_never_appears():
    y = np.sin(2 * np.cos(X.m))
    assert fit_regressor(X, y).to_text() == "sin(2*cos(m))"
    for formula in fit_regressor(X, y, nesting="sin(cos)=0, sin(sin)=0").front_:
        assert not any(call.args[0].has(sympy.sin, sympy.cos) for call in formula.to_sympy().atoms(sympy.sin))


@pytest.mark.parametrize("unit", ["kg", "1/s", "m**-2", "m^(1/2)", "degC", "", "1", "-", "µm", "cm_H2O", "%"])
def test_units_are_read_as_people_write_them(unit):
    assert bool(parse_dimension("x", unit)) == (unit not in ("", "1", "-", "%"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"units": {"m": "kgg"}}, "cannot read 'kgg' as the unit of 'm'"),
        ({"units": {"m": "m**9**9**9"}}, "not an exponent"),
        ({"units": {"m": "(m**9)**9"}}, "not an exponent"),
        ({"units": {"mass": "kg"}}, "unknown column"),
        ({"units": "kg"}, "a list such as"),
        ({"monotonic": {"m": "up"}}, "unknown direction"),
        ({"monotonic": {"w": 1}}, "unknown column"),
        ({"nesting": {"sin": 0}}, "depth for each pair"),
        ({"nesting": {"tanh": {"sin": 0}}}, "not among the functions"),
        ({"units": "m=kg,m=g"}, "twice"),
        ({"nesting": "sin(mul)=0"}, "cannot limit mul"),
        ({"units": UNITS, "initial": "sin(m + r)"}, "breaks a constraint"),
    ],
)
def test_invalid_constraints_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        fit_regressor(X, X.m.to_numpy() + NOISE, **options)


@pytest.mark.xdist_group("formulas")
def test_command_takes_units_and_resumes(cli, tmp_path):
    X.assign(F=X.m * X.h / X.r + 0.01 * NOISE).to_csv(tmp_path / "data.csv", index=False)
    arguments = (
        "fit",
        tmp_path / "data.csv",
        "--target",
        "F",
        "--units",
        "F=kg,m=kg,r=m,h=m",
        "--monotonic",
        "r=decreasing",
    )
    for count in (20_000, 60_000):
        result = cli(
            *arguments,
            "--max-evaluations",
            count,
            "--seed",
            1,
            "--checkpoint",
            tmp_path / "checkpoint",
            "--json",
        )
        assert json.loads(result.out)["formula"] == "m*h/r"

"""The portable state of the formula search."""

import json
import zipfile

import numpy as np
import pytest

from cgpkit import CGPRegressor, InputError
from cgpkit.regression.expressions.text import parse_expression
from cgpkit.regression.search.program import decode_program, encode_program, pack_genome

X = np.random.default_rng(0).uniform(1, 5, (100, 2))
Y = np.exp(-X[:, 0]) * X[:, 1] + np.random.default_rng(1).normal(0, 0.05, 100)


def fit_regressor(max_evaluations, checkpoint=None):
    return CGPRegressor(max_evaluations=max_evaluations, checkpoint=checkpoint, random_state=0).fit(X, Y)


def edit_header(path, change):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["header.json"]
        header = json.loads(archive.read("header.json"))
    change(header)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("header.json", json.dumps(header))


def create_program(function, *operands, name="n0", terms=("n0",)):
    return {"nodes": [{"name": name, "function": function, "operands": [*operands]}], "terms": [*terms]}


def test_program_is_encoded_with_function_names():
    document = encode_program(pack_genome(parse_expression("b**1.5", ["a", "b"])))
    assert document == create_program("pow", "x1", 1.5)
    assert encode_program(decode_program(document, 2)) == document


@pytest.mark.parametrize("evaluations", [2000, 52_000, 110_000, 125_000])
def test_another_build_resumes_exactly(tmp_path, evaluations):
    path = tmp_path / "fit.checkpoint"
    fit_regressor(evaluations, path)
    edit_header(path, lambda header: header.update(build="another"))
    assert fit_regressor(200_000, path).front_ == fit_regressor(200_000).front_


@pytest.mark.parametrize(
    "damage",
    [
        {"runner_up": create_program("sine", "x0")},
        {"runner_up": create_program("sin", "x2")},
        {"runner_up": create_program("sin", "n0")},
        {"runner_up": create_program("sin", 1.0)},
        {"runner_up": create_program("add", "x0")},
        {"runner_up": create_program("sin", "x0", name="n62", terms=["n62"])},
        {"runner_up": create_program("sin", "x0", terms=["n1"])},
        {"runner_up": create_program("sin", "x0", terms=["n0"] * 17)},
        {"front": [{"program": create_program("sin", "x9")}]},
        {"views": {"other": {}}},
        {"reference": [0, {}]},
        {"step_count": -1},
        {"round_count": "1"},
        {"wave_widths": [100.0] * 33},
    ],
)
def test_invalid_state_is_refused_and_left_unchanged(tmp_path, damage):
    path = tmp_path / "fit.checkpoint"
    fit_regressor(8000, path)
    edit_header(path, lambda header: header["state"].update(damage))
    content = path.read_bytes()
    with pytest.raises(InputError, match=r"is damaged|cannot resume"):
        fit_regressor(16_000, path)
    assert path.read_bytes() == content

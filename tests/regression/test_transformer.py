import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from cgpkit import CGPTransformer, ClassifierModel, InputError, UndefinedWarning

pytestmark = pytest.mark.filterwarnings("ignore::cgpkit.ExtrapolationWarning")

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (200, 3)), columns=["a", "b", "c"])
Y = 5 * X.a * X.b + np.log(X.c)
QUICK = CGPTransformer(max_evaluations=400, random_state=0)


def create_transformer(**options):
    return CGPTransformer(**{"max_evaluations": 60_000, "random_state": 0} | options)


@pytest.fixture(scope="module")
def transformer():
    return create_transformer().set_output(transform="pandas").fit(X, Y)


@estimator_checks.parametrize_with_checks([QUICK])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_get_feature_names_out_error,
    ],
)
def test_scikit_learn_feature_name_checks(check):
    check("CGPTransformer", CGPTransformer(**QUICK.get_params()))


def test_features_are_terms_in_order_of_importance(transformer):
    expected = pd.DataFrame({"a*b": X.a * X.b, "log(c)": np.log(X.c)})
    pd.testing.assert_frame_equal(transformer.transform(X), expected)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(transformer)).transform(X), expected)


@pytest.mark.parametrize("count", [1, 4])
def test_n_components_truncates_or_extends(count):
    names = create_transformer(n_components=count).fit(X, Y).get_feature_names_out().tolist()
    assert len(set(names)) == len(names) == count
    assert names[:2] == ["a*b", "log(c)"][:count]


def test_undefined_feature_is_finite(transformer):
    with pytest.warns(UndefinedWarning):
        features = transformer.transform(X[:1].assign(c=-1.0))
    assert features["log(c)"].item() == pytest.approx(np.log(X.c.min()))


def test_pipeline_separates_nonlinear_classes():
    inputs = X - 3
    labels = np.where(inputs.a * inputs.b > 0, "same", "opposite")
    pipeline = make_pipeline(create_transformer(max_evaluations=20_000), LogisticRegression())
    assert pipeline.fit(inputs[:150], labels[:150]).score(inputs[150:], labels[150:]) > 0.9


@pytest.mark.parametrize(
    ("y", "task", "classifies"),
    [
        (X.a > 3, "auto", True),
        (X.a.astype(int), "auto", True),
        (X.a.round().astype("category"), "auto", True),
        (X.a.round(), "auto", False),
        (Y.astype(int), "auto", False),
        (X[["a", "b"]] ** 2, "auto", False),
        (X.a.astype(int), "regression", False),
        (X.a.round(), "classification", True),
    ],
)
def test_task_follows_target_type(y, task, classifies):
    model = create_transformer(task=task, max_evaluations=400).fit(X, y).model_
    assert isinstance(model, ClassifierModel) == classifies


@pytest.mark.parametrize("options", [{"n_components": 0}, {"task": "labels"}])
def test_invalid_parameter_is_rejected(options):
    with pytest.raises(InputError, match=next(iter(options))):
        create_transformer(**options).fit(X, Y)

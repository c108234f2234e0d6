"""Pipelines that skl2onnx exports give scikit-learn's own predictions."""

import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from skl2onnx.common import tree_ensemble
from skl2onnx.common.data_types import (
    DictionaryType,
    FloatTensorType,
    Int64TensorType,
    StringTensorType,
)
from sklearn import ensemble, linear_model, svm
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from one_node import make_session

# Rows before this one train a model, and the others test it.
SPLIT = 150
ROWS = 250
LABELS = {
    "two integers": np.array([7, -2]),
    "two strings": np.array(["no", "yes"]),
    "three integers": np.array([10, 20, 30]),
    "three strings": np.array(["low", "mid", "très"]),
}


# scikit-learn 1.9 deprecates the probabilities of SVC, which SVMClassifier has.
pytestmark = pytest.mark.filterwarnings("ignore:.*`prob.* deprecated:FutureWarning")


@pytest.fixture(autouse=True)
def export_flags_as_integers(monkeypatch):
    """skl2onnx 1.20 writes booleans for histogram boosting, which new protobufs refuse."""
    add_node = tree_ensemble.add_node

    def add_node_with_integer(*arguments, nodes_missing_value_tracks_true=0, **options):
        flag = int(nodes_missing_value_tracks_true)
        add_node(*arguments, nodes_missing_value_tracks_true=flag, **options)

    monkeypatch.setattr(tree_ensemble, "add_node", add_node_with_integer)


def make_numbers():
    """Features, and a noisy target that depends on them."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((ROWS, 5)).astype(np.float32)
    return x, x[:, 0] + x[:, 1] * x[:, 2] + 0.3 * rng.standard_normal(ROWS)


def to_classes(target, labels):
    bounds = np.quantile(target, np.arange(1, len(labels)) / len(labels))
    return labels[np.searchsorted(bounds, target)]


def predict(model, feeds):
    """The outputs, which must not depend on rewrites or threads beyond rounding."""
    for optimize, threads in ((False, 1), (True, 2)):
        yield make_session(model, optimize=optimize, threads=threads).run(None, feeds)


def assert_classifies(estimator, x, model, feeds):
    for labels, scores in predict(model, feeds):
        assert labels.tolist() == estimator.predict(x).tolist()
        if isinstance(scores, list):
            scores = [[row[label] for label in estimator.classes_.tolist()] for row in scores]
        np.testing.assert_allclose(scores, estimator.predict_proba(x), rtol=1e-4, atol=1e-5)


def assert_outputs(expected, model, feeds):
    for outputs in predict(model, feeds):
        np.testing.assert_allclose(outputs[0].reshape(expected.shape), expected, 1e-4, 1e-5)


CLASSIFIERS = [
    ensemble.RandomForestClassifier(10, random_state=0),
    ensemble.GradientBoostingClassifier(n_estimators=15, random_state=0),
    ensemble.HistGradientBoostingClassifier(max_iter=15),
    linear_model.LogisticRegression(),
    svm.SVC(probability=True, random_state=0),
]


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=lambda e: type(e).__name__)
@pytest.mark.parametrize("labels", LABELS)
def test_classifiers(estimator, labels):
    x, target = make_numbers()
    estimator = clone(estimator).fit(x[:SPLIT], to_classes(target, LABELS[labels])[:SPLIT])
    for zipmap in (False, True):
        model = to_onnx(estimator, x[:1], options={"zipmap": zipmap})
        assert_classifies(estimator, x[SPLIT:], model, {"X": x[SPLIT:]})
    assert_classifies(estimator, x[-1:], model, {"X": x[-1:]})


REGRESSORS = [
    ensemble.RandomForestRegressor(10, random_state=0),
    ensemble.GradientBoostingRegressor(n_estimators=15, random_state=0),
    ensemble.HistGradientBoostingRegressor(max_iter=15),
    linear_model.Ridge(),
    svm.SVR(),
    svm.OneClassSVM(),
]


@pytest.mark.parametrize("estimator", REGRESSORS, ids=lambda e: type(e).__name__)
def test_regressors(estimator):
    x, target = make_numbers()
    estimator = clone(estimator).fit(x[:SPLIT], target[:SPLIT])
    assert_outputs(estimator.predict(x[SPLIT:]), to_onnx(estimator, x[:1]), {"X": x[SPLIT:]})


def test_histogram_boosting_routes_missing_values():
    x, target = make_numbers()
    x[np.random.default_rng(1).random(x.shape) < 0.2] = np.nan
    estimator = ensemble.HistGradientBoostingRegressor(max_iter=15).fit(x[:SPLIT], target[:SPLIT])
    assert_outputs(estimator.predict(x[SPLIT:]), to_onnx(estimator, x[:1]), {"X": x[SPLIT:]})


@pytest.mark.parametrize(
    "estimator", [CLASSIFIERS[0], CLASSIFIERS[1], CLASSIFIERS[3]], ids=lambda e: type(e).__name__
)
def test_a_table_with_string_columns(estimator):
    rng = np.random.default_rng(1)
    x, target = make_numbers()
    table = pd.DataFrame(
        {
            "age": np.where(rng.random(ROWS) < 0.2, np.nan, x[:, 0]).astype(np.float32),
            "fare": x[:, 1],
            "port": rng.choice(["Cork", "Malmö", ""], ROWS).astype(object),
            "size": rng.choice(["S", "M", "L"], ROWS).astype(object),
            "deck": rng.integers(4, size=ROWS),
        }
    )
    table.loc[ROWS - 1, "port"] = "never seen"
    columns = ColumnTransformer(
        [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), ["age", "fare"]),
            ("one_hot", OneHotEncoder(handle_unknown="ignore"), ["port", "deck"]),
            ("ordinal", OrdinalEncoder(), ["size"]),
        ]
    )
    y = to_classes(target + (table["port"] == "Cork"), LABELS["three strings"])
    pipeline = make_pipeline(columns, clone(estimator)).fit(table[:SPLIT], y[:SPLIT])
    kinds = {"f": FloatTensorType, "i": Int64TensorType, "O": StringTensorType}
    feeds = {name: table[[name]][SPLIT:].to_numpy() for name in table}
    types = [(name, kinds[feed.dtype.kind]([None, 1])) for name, feed in feeds.items()]
    assert_classifies(pipeline, table[SPLIT:], to_onnx(pipeline, initial_types=types), feeds)


def make_texts():
    rng = np.random.default_rng(2)
    words = ["Good", "bad", "film", "plot,", "the", "NOT", "very", "dull.", "fun!", "42", "no_go"]
    texts = [" ".join(rng.choice(words, rng.integers(12))) for _ in range(ROWS)]
    texts[-1] += " unheard of"
    moods = ["glad" if text.count("Good") > text.count("bad") else "sad" for text in texts]
    return np.array(texts, object), np.array(moods)


@pytest.mark.parametrize(
    "vectorizer",
    [
        CountVectorizer(),
        CountVectorizer(ngram_range=(2, 3), binary=True, lowercase=False),
        TfidfVectorizer(ngram_range=(1, 2)),
        TfidfVectorizer(norm="l1", stop_words=["the"]),
    ],
    ids=repr,
)
@pytest.mark.parametrize(
    "estimator", [linear_model.LogisticRegression(), MultinomialNB()], ids=repr
)
def test_text(vectorizer, estimator):
    texts, moods = make_texts()
    pipeline = make_pipeline(clone(vectorizer), clone(estimator)).fit(texts[:SPLIT], moods[:SPLIT])
    types = [("X", StringTensorType([None, 1]))]
    feeds = {"X": texts[SPLIT:, None]}
    assert_classifies(pipeline, texts[SPLIT:], to_onnx(pipeline, initial_types=types), feeds)
    counts = pipeline[0].transform(texts[SPLIT:]).toarray()
    assert_outputs(counts, to_onnx(pipeline[0], initial_types=types), feeds)


def test_hashed_features():
    words = np.array([["a", "bb"], ["Malmö", "a longer one"], ["a", "a"]], object)
    hasher = FeatureHasher(16, input_type="string", dtype=np.float32).fit(words)
    model = to_onnx(hasher, initial_types=[("X", StringTensorType([None, 2]))])
    assert_outputs(hasher.transform(words).toarray(), model, {"X": words})


def test_dictionaries():
    x, target = make_numbers()
    rows = [{f"f{i}": float(v) for i, v in enumerate(row) if v > -0.5} for row in x]
    pipeline = make_pipeline(DictVectorizer(), linear_model.Ridge())
    pipeline.fit(rows[:SPLIT], target[:SPLIT])
    entries = DictionaryType(StringTensorType([1]), FloatTensorType([1]))
    model = to_onnx(pipeline, initial_types=[("X", entries)])
    for row in [*rows[-3:], {}, {"f0": 1.0, "unknown": 2.0}]:
        assert_outputs(pipeline.predict([row]), model, {"X": row})

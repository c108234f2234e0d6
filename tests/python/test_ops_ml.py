"""The linear models, SVMs, encoders, feature operators and map operators of ai.onnx.ml."""

import numpy as np
import pytest

from arrays import floats, strings
from one_node import check, check_error

ML = {"domain": "ai.onnx.ml"}
NUMBERS = [np.float32, np.float64, np.int32, np.int64]
KERNELS = ["LINEAR", "POLY", "RBF", "SIGMOID"]


def features(rows, columns, dtype=np.float32):
    return (2 * np.random.default_rng(0).standard_normal((rows, columns))).astype(dtype)


def reals(count, seed=1):
    return (0.3 * np.random.default_rng(seed).standard_normal(count)).tolist()


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(
    ("functions", "labels", "transform"),
    [
        (3, {"classlabels_strings": ["a", "b", "c"]}, "SOFTMAX"),
        (2, {"classlabels_ints": [5, -5]}, "LOGISTIC"),
        (1, {"classlabels_ints": [5, -5]}, "LOGISTIC"),
        (1, {"classlabels_strings": ["n", "y"]}, "NONE"),
    ],
)
def test_linear_classifier(dtype, functions, labels, transform):
    attributes = {"coefficients": reals(5 * functions), "intercepts": reals(functions, 2)}
    attributes |= labels | {"post_transform": transform, "output_count": 2}
    check("LinearClassifier", [features(21, 5, dtype)], "onnxruntime", **attributes, **ML)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(9, 4), (0, 4), (4,)])
def test_linear_regressor(dtype, shape):
    x = features(9, 4, dtype).ravel()[: np.prod(shape)].reshape(shape)
    y = (x.reshape(-1, 4) @ np.reshape(reals(12), (3, 4)).T).astype(np.float32)
    attributes = {"coefficients": reals(12), "targets": 3} | ML
    check("LinearRegressor", [x], y, **attributes)
    logistic = 1 / (1 + np.exp(-y - floats(1, 2, 3)))
    attributes |= {"intercepts": [1.0, 2.0, 3.0], "post_transform": "LOGISTIC"}
    check("LinearRegressor", [x], logistic, **attributes)


def svm_attributes(kernel, per_class):
    classes, vectors = len(per_class), sum(per_class)
    return ML | {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, float(classes)],
        "support_vectors": reals(vectors * 5),
        "coefficients": reals(vectors * (classes - 1), 2),
        "rho": reals(classes * (classes - 1) // 2, 3),
        "vectors_per_class": per_class,
        "classlabels_ints": list(range(10, 10 + classes)),
        "output_count": 2,
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("per_class", [[20, 17], [3, 1, 14], [1, 1, 2, 1]])
def test_svm_classifier(kernel, per_class):
    attributes = svm_attributes(kernel, per_class)
    check("SVMClassifier", [features(13, 5)], "onnxruntime", **attributes)
    pairs = len(attributes["rho"])
    attributes |= {"prob_a": [-1.5] * pairs, "prob_b": reals(pairs, 4)}
    check("SVMClassifier", [features(13, 5, np.int64)], "onnxruntime", **attributes)


def test_svm_classifier_without_support_vectors_is_linear():
    attributes = {"coefficients": reals(15), "rho": [0.5], "kernel_params": [0.0] * 3}
    attributes |= {"classlabels_strings": ["a", "b", "c"], "post_transform": "SOFTMAX"}
    check("SVMClassifier", [features(7, 5)], "onnxruntime", output_count=2, **attributes, **ML)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("one_class", [0, 1])
@pytest.mark.parametrize("vectors", [0, 19])
def test_svm_regressor(kernel, one_class, vectors):
    attributes = {"kernel_type": kernel, "kernel_params": [0.2, 0.5, 3.0], "rho": [0.1]}
    attributes |= {"support_vectors": reals(vectors * 5) or None, "n_supports": vectors}
    attributes |= {"coefficients": reals(vectors or 5, 2), "one_class": one_class}
    check("SVMRegressor", [features(300, 5)], "onnxruntime", **attributes, **ML)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vectors_per_class": [2, 2]}, "each of 3 labels; found 2"),
        ({"vectors_per_class": [2, -1, 5]}, "found -1"),
        ({"rho": [1.0]}, "'rho' to have 3 entries, found 1"),
        ({"coefficients": reals(11)}, "'coefficients' to have 12 entries, found 11"),
        ({"support_vectors": reals(31)}, "6 vectors of one length, found 31"),
        ({"support_vectors": reals(24)}, "expected 4 features, found 5"),
        ({"prob_a": reals(3)}, "'prob_b' to have 3 entries, found 0"),
        ({"classlabels_strings": ["a"]}, "exactly one of"),
    ],
)
def test_inconsistent_svms_are_refused(change, message):
    check_error(
        "SVMClassifier", [features(2, 5)], message, **svm_attributes("RBF", [2, 2, 2]) | change
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances_survive_a_common_offset(dtype, metric):
    a, b = features(5, 3, dtype) + 4096, features(37, 3, dtype) + 4096
    squares = ((a[:, None] - b) ** 2).sum(-1)
    y = np.sqrt(squares) if metric == "euclidean" else squares
    check("CDist", [a, b], y, metric=metric, domain="com.microsoft")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("transposed", [0, 1])
def test_solve(dtype, transposed):
    a, y = features(6, 6, dtype), features(6, 2, dtype)
    a[0, 0] = 0
    for right in (y, y[:, 0].copy()):
        x = np.linalg.solve(np.float64(a.T if transposed else a), right).astype(dtype)
        check("Solve", [a, right], x, transposed=transposed, domain="com.microsoft")
    check_error("Solve", [a * 0, y], "singular", domain="com.microsoft")
    check_error("Solve", [a[1:], y], "square", domain="com.microsoft")


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("shape", [(3,), (4, 3), (0, 3)])
def test_features_are_scaled_and_normalized(dtype, shape):
    x = np.array([3, -4, 1, 0, 0, 0, -2, -1, -5, 7, 2, 2], dtype)[: np.prod(shape)].reshape(shape)
    y = ((x - floats(1, 2, 3)) * 0.5).astype(np.float32)
    check("Scaler", [x], y, offset=[1.0, 2.0, 3.0], scale=[0.5], **ML)
    check("Binarizer", [x], (x > 1).astype(dtype), threshold=1.0, **ML)
    divisors = {
        "MAX": x.max(-1, keepdims=True),
        "L1": abs(x).sum(-1, keepdims=True),
        "L2": np.linalg.norm(x, axis=-1, keepdims=True),
    }
    for norm, divisor in divisors.items():
        y = (x / np.where(divisor == 0, 1, divisor)).astype(np.float32)
        check("Normalizer", [x], y, norm=norm, **ML)


def test_imputer():
    x = np.array([[np.nan, 0], [1e-300, np.nan]])
    attributes = {"imputed_value_floats": [5.0, 6.0]} | ML
    y = np.array([[5, 0], [1e-300, 6]])
    check("Imputer", [x], y, atol=0, replaced_value_float=np.nan, **attributes)
    check("Imputer", [x], np.array([[np.nan, 6], [1e-300, np.nan]]), atol=0, **attributes)
    big = 2**53
    attributes = {"imputed_value_int64s": [-1], "replaced_value_int64": big + 1} | ML
    check("Imputer", [np.array([big, big + 1])], np.array([big, -1]), **attributes)


def test_columns_are_picked_and_joined():
    words = strings(["a", "b", "c"], ["d", "e", "f"])
    check("ArrayFeatureExtractor", [words, np.array([[-1], [0]])], words[:, [2, 0]], **ML)
    check("ArrayFeatureExtractor", [floats(4, 5, 6), np.array(1)], floats([5]), **ML)
    inputs = [np.array([[1, 2, 3], [4, 5, 6]]), np.array([[7], [8]])]
    y = floats([1, 2, 7, 0], [4, 5, 8, 0])
    check("FeatureVectorizer", inputs, y, inputdimensions=[2, 2], **ML)
    check(
        "FeatureVectorizer",
        [floats(1, 2), floats(3)],
        floats([1, 2, 3]),
        inputdimensions=[2, 1],
        **ML,
    )


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("CategoryMapper", {"cats_strings": ["a", "", "é"], "cats_int64s": [2, 1, -7]}),
        ("LabelEncoder", {"classes_strings": ["a", "", "é"], "opset": 1}),
    ],
)
def test_old_encoders_map_both_ways(op, attributes):
    check(op, [strings(["é", "x"], ["", "a"])], "onnxruntime", default_int64=9, **attributes, **ML)
    check(op, [np.array([2, -7, 0, 1, 3])], "onnxruntime", **attributes, **ML)


def test_label_encoder_matches_any_nan_and_the_last_of_equal_keys():
    x = floats(-np.nan, np.nan, -0.0, 1, 2)
    keys = [1.0, np.nan, 0.0, 1.0]
    y = strings("n", "n", "z", "last", "_Unused")
    check(
        "LabelEncoder", [x], y, keys_floats=keys, values_strings=["first", "n", "z", "last"], **ML
    )


@pytest.mark.parametrize("key_type", [np.int16, np.int32, np.int64, np.float32, np.float64, str])
@pytest.mark.parametrize("value_type", [np.int16, np.float64, str])
def test_label_encoder_takes_tensors(key_type, value_type):
    keys, values = np.array([4, -5, 6]).astype(key_type), np.array([1, 2, 3]).astype(value_type)
    attributes = {"keys_tensor": keys[:2], "values_tensor": values[:2]}
    attributes |= {"default_tensor": values[2:]} | ML
    check("LabelEncoder", [keys[[[2, 1], [0, 0]]]], values[[[2, 1], [0, 0]]], **attributes)


def test_one_hot_encoder():
    y = floats([0, 1], [0, 0], [1, 0], [0, 0])
    check("OneHotEncoder", [floats(3.9, 7, -0.5, np.nan)], y, cats_int64s=[0, 3], **ML)
    check("OneHotEncoder", [strings("b", "?", "a", "")], y, cats_strings=["a", "b"], **ML)
    check("OneHotEncoder", [np.int32(3)], y[0], cats_int64s=[0, 3], zeros=0, **ML)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("OneHotEncoder", [strings("x")], {"cats_strings": ["a"], "zeros": 0}, "found 'x'"),
        ("OneHotEncoder", [strings("x")], {"cats_int64s": [1]}, "int64 like the categories"),
        ("LabelEncoder", [floats(1)], {"keys_int64s": [1], "values_int64s": [1]}, "found float32"),
        ("LabelEncoder", [floats(1)], {"keys_floats": [1.0], "values_int64s": [1, 2]}, "found 2"),
        ("ArrayFeatureExtractor", [floats(1, 2), np.array([2])], {}, "from -2 to 1, found 2"),
        ("Scaler", [floats(1, 2, 3)], {"scale": [1.0, 2.0]}, "1 or 3 entries, found 2"),
        ("Imputer", [floats(1)], {"imputed_value_int64s": [1]}, "imputed_value_floats"),
        ("FeatureVectorizer", [floats([1], [2]), floats(1)], {}, "to have 2 rows"),
        ("ZipMap", [floats([1, 2])], {"classlabels_int64s": [1]}, "each of 1 labels"),
        ("ZipMap", [floats([1, 2])], {"classlabels_int64s": [1, 1]}, "distinct"),
        (
            "LinearRegressor",
            [floats([1, 2])],
            {"coefficients": [1.0] * 3, "targets": 2},
            "2 vectors",
        ),
        ("CastMap", [{5: 1.0}], {"map_form": "SPARSE", "max_map": 5}, "from 0 to 4, found 5"),
        ("DictVectorizer", [{5: 1.0}], {"string_vocabulary": ["a"]}, "map from string"),
    ],
)
def test_mismatches_are_refused(op, inputs, attributes, message):
    check_error(op, inputs, message, **attributes, **ML)


def test_zip_map():
    maps = [{"b": 1.0, "a": 2.0}, {"b": 3.0, "a": 4.0}]
    check("ZipMap", [floats([1, 2], [3, 4])], [maps], classlabels_strings=["b", "a"], **ML)
    check("ZipMap", [np.array([0.1])], [[{9: 0.1}]], rtol=0, atol=0, classlabels_int64s=[9], **ML)
    check("ZipMap", [floats(1, 2)], [[{9: 1.0, -1: 2.0}]], classlabels_int64s=[9, -1], **ML)
    check("ZipMap", [np.zeros((0, 2), np.float32)], [[]], classlabels_int64s=[9, -1], **ML)


def test_dict_vectorizer():
    counts = {"c": 8, "unknown": 1, "a": 4}
    vocabulary = ["a", "c", "b", "a"]
    check("DictVectorizer", [counts], np.array([[4, 8, 0, 4]]), string_vocabulary=vocabulary, **ML)
    check("DictVectorizer", [{3: "x"}], strings(["", "x"]), int64_vocabulary=[1, 3], **ML)


@pytest.mark.parametrize("form", ["DENSE", "SPARSE"])
@pytest.mark.parametrize("to", ["TO_FLOAT", "TO_STRING", "TO_INT64"])
def test_cast_map_of_floats(form, to):
    entries = {3: -1.5, 0: 2.0}
    check("CastMap", [entries], "onnxruntime", map_form=form, cast_to=to, max_map=6, **ML)


def test_cast_map_of_strings():
    entries = {2: "-12", 0: "3"}
    check("CastMap", [entries], floats([3, -12]), **ML)
    check("CastMap", [entries], strings(["3", "-12"]), cast_to="TO_STRING", **ML)
    sparse = {"map_form": "SPARSE", "max_map": 4, "cast_to": "TO_INT64"}
    check("CastMap", [entries], np.array([[3, 0, -12, 0]]), **sparse, **ML)

"""Tree ensembles against a plain walk in Python, and the conventions of binary classifiers."""

import operator

import numpy as np
import pytest

from arrays import floats
from one_node import check, check_error, make_node_model, run

ML = {"domain": "ai.onnx.ml", "opset": 3}
MODES = {
    "BRANCH_LEQ": operator.le,
    "BRANCH_LT": operator.lt,
    "BRANCH_GTE": operator.ge,
    "BRANCH_GT": operator.gt,
    "BRANCH_EQ": operator.eq,
    "BRANCH_NEQ": operator.ne,
}
AGGREGATES = {"AVERAGE": None, "SUM": sum, "MIN": min, "MAX": max}
# Features and thresholds both come from these, so that every comparison meets its boundary.
EDGES = [-np.inf, -1, -0.0, 0, 0.1, float(np.float32(0.1)), 1, 2, 1e300, np.inf, np.nan]


def random_trees(rng, count, modes, targets):
    """Each tree is a list of nodes, root first. Children come later, and may be shared."""
    trees = []
    for _ in range(count):
        size = int(rng.integers(1, 40))
        nodes = []
        for index in range(size):
            if index == size - 1 or (index > 0 and rng.random() < 0.2):
                votes = [(int(rng.integers(targets)), int(rng.integers(-8, 8)) / 4)]
                nodes.append({"mode": "LEAF", "votes": votes * int(rng.integers(3))})
            else:
                children = rng.integers(index + 1, min(size, index + 4), 2).tolist()
                nodes.append(
                    {
                        "mode": str(rng.choice(modes)),
                        "feature": int(rng.integers(3)),
                        "threshold": float(rng.choice(EDGES)),
                        "missing": int(rng.integers(2)),
                        "children": children,
                    }
                )
        trees.append(nodes)
    return trees


def walk(nodes, row):
    node = nodes[0]
    while node["mode"] != "LEAF":
        value = float(row[node["feature"]])
        holds = (
            node["missing"] if np.isnan(value) else MODES[node["mode"]](value, node["threshold"])
        )
        node = nodes[node["children"][0 if holds else 1]]
    return node["votes"]


def predict(trees, x, targets, aggregate):
    combine = AGGREGATES[aggregate] or (lambda weights: sum(weights) / len(trees))
    y = np.zeros((len(x), targets), np.float32)
    for index, row in enumerate(x):
        votes = [vote for nodes in trees for vote in walk(nodes, row)]
        for target in range(targets):
            y[index, target] = combine([w for t, w in votes if t == target] or [0])
    return y


def attributes_by_id(trees, prefix):
    """The ids neither start at 0 nor count up."""
    nodes = [(7 - t, i, node) for t, tree in enumerate(trees) for i, node in enumerate(tree)]
    votes = [(t, 90 - 2 * i, *vote) for t, i, node in nodes for vote in node.get("votes", [])]
    return {
        "nodes_treeids": [t for t, _, _ in nodes],
        "nodes_nodeids": [90 - 2 * i for _, i, _ in nodes],
        "nodes_modes": [n["mode"] for _, _, n in nodes],
        "nodes_featureids": [n.get("feature", 0) for _, _, n in nodes],
        "nodes_values_as_tensor": np.array([n.get("threshold", 0.0) for _, _, n in nodes]),
        "nodes_missing_value_tracks_true": [n.get("missing", 0) for _, _, n in nodes],
        "nodes_truenodeids": [90 - 2 * n.get("children", [0, 0])[0] for _, _, n in nodes],
        "nodes_falsenodeids": [90 - 2 * n.get("children", [0, 0])[1] for _, _, n in nodes],
    } | {
        prefix + name: [vote[column] for vote in votes]
        for column, name in enumerate(["treeids", "nodeids", "ids", "weights"])
    }


def random_features(rng, rows, dtype):
    with np.errstate(over="ignore"):
        return rng.choice(EDGES, (rows, 3)).astype(dtype)


@pytest.mark.parametrize("aggregate", AGGREGATES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("modes", [list(MODES)[:4], list(MODES)])
def test_random_forests_match_a_plain_walk(aggregate, dtype, modes):
    rng = np.random.default_rng(len(modes))
    trees = random_trees(rng, 19, modes, 3)
    attributes = attributes_by_id(trees, "target_") | {"aggregate_function": aggregate}
    for rows in (0, 1, 77):
        x = random_features(rng, rows, dtype)
        y = predict(trees, x, 3, aggregate) + floats(1, 2, 3)
        base = {"n_targets": 3, "base_values": [1.0, 2.0, 3.0]}
        check("TreeEnsembleRegressor", [x], y, **attributes, **base, **ML)


def test_a_row_has_the_same_totals_in_any_batch_and_on_any_threads():
    rng = np.random.default_rng(0)
    attributes = attributes_by_id(random_trees(rng, 50, list(MODES)[:4], 2), "target_")
    attributes["target_weights"] = (
        10.0 ** rng.uniform(-9, 9, len(attributes["target_ids"]))
    ).tolist()
    x = random_features(rng, 9001, np.float32)

    def totals(rows, threads):
        model = make_node_model("TreeEnsembleRegressor", [rows], n_targets=2, **attributes, **ML)
        return run(model, {"x0": rows}, threads=threads)[0]

    whole = totals(x, 1)
    np.testing.assert_array_equal(totals(x, 3), whole)
    np.testing.assert_array_equal(totals(x[8000:8003], 1), whole[8000:8003])


def stump(prefix, ids, weights):
    """One tree whose first leaf is for x <= 0.5. `weights` has a row for each leaf."""
    return {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        prefix + "treeids": [0] * 2 * len(ids),
        prefix + "nodeids": [1] * len(ids) + [2] * len(ids),
        prefix + "ids": ids * 2,
        prefix + "weights": np.ravel(weights).tolist(),
    }


BOTH_LEAVES = floats([0], [1])


@pytest.mark.parametrize("weights", [[0.3, 0.8], [-0.3, 0.2]])
@pytest.mark.parametrize("base", [None, [0.05]])
@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, 3]}, {"classlabels_strings": ["n", "y"]}]
)
def test_one_score_stands_for_two_classes(weights, base, labels):
    attributes = stump("class_", [0], weights) | labels | {"base_values": base, "output_count": 2}
    check("TreeEnsembleClassifier", [BOTH_LEAVES], "onnxruntime", **attributes, **ML)
    if weights[0] < 0:
        attributes["post_transform"] = "LOGISTIC"
        check("TreeEnsembleClassifier", [BOTH_LEAVES], "onnxruntime", **attributes, **ML)


def test_the_label_is_the_class_with_the_top_score():
    """ONNX Runtime gets both of these wrong."""
    labels = {"classlabels_int64s": [7, 3]}
    scores = floats([0.9, 0.1], [0.2, 0.8])
    attributes = stump("class_", [0, 1], scores) | labels
    check("TreeEnsembleClassifier", [BOTH_LEAVES], [np.array([7, 3]), scores], **attributes, **ML)
    attributes = stump("class_", [0], [0.2, 2.0]) | labels | {"post_transform": "LOGISTIC"}
    scores = 1 / (1 + np.exp(floats([0.2, -0.2], [2, -2])))
    check("TreeEnsembleClassifier", [BOTH_LEAVES], [np.array([3, 3]), scores], **attributes, **ML)


@pytest.mark.parametrize("transform", ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_post_transforms(transform, dtype):
    attributes = stump("class_", [0, 1, 2], [[0.1, 0.0, 0.7], [0.9, 0.3, 0.2]])
    attributes |= {"classlabels_strings": ["a", "b", "c"], "post_transform": transform}
    x = BOTH_LEAVES.astype(dtype)
    check("TreeEnsembleClassifier", [x], "onnxruntime", output_count=2, **attributes, **ML)


def test_one_target_is_transformed_too_and_a_vector_is_one_row():
    attributes = stump("target_", [0], [0.0, 1.0]) | {"post_transform": "LOGISTIC", "n_targets": 1}
    check("TreeEnsembleRegressor", [floats(0, 9)], floats([0.5]), **attributes, **ML)


def test_the_label_alone_may_be_asked_for():
    attributes = stump("class_", [0], [0.3, 0.8]) | {"classlabels_int64s": [7, 3]}
    check("TreeEnsembleClassifier", [BOTH_LEAVES], np.array([7, 3]), **attributes, **ML)


def chain(length, dtype=np.float32):
    """TreeEnsemble's attributes for a tree in which node i ends at leaf i if x <= i."""
    return {
        "domain": "ai.onnx.ml",
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_modes": np.zeros(length, np.uint8),
        "nodes_featureids": [0] * length,
        "nodes_splits": np.arange(length, dtype=dtype),
        "nodes_truenodeids": list(range(length)),
        "nodes_trueleafs": [1] * length,
        "nodes_falsenodeids": list(range(1, length + 1)),
        "nodes_falseleafs": [0] * (length - 1) + [1],
        "leaf_targetids": [0] * (length + 1),
        "leaf_weights": np.arange(length + 1, dtype=dtype),
    }


def test_depth_needs_no_stack():
    x = floats([-1], [77.5], [1e9])
    check("TreeEnsemble", [x], floats([0], [78], [200_000]), variants=["free"], **chain(200_000))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sets_are_given_in_the_order_of_the_nodes(dtype):
    attributes = chain(3, dtype) | {
        "nodes_modes": np.array([6, 6, 6], np.uint8),
        "nodes_missing_value_tracks_true": [0, 0, 1],
        "membership_values": np.array([5, 0, 3, np.nan, np.nan, 4, np.nan], dtype),
    }
    x = np.array([[0], [3], [4], [5], [6], [np.nan]] * 3, dtype)
    check("TreeEnsemble", [x], np.array([[0], [0], [2], [0], [3], [2]] * 3, dtype), **attributes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_falsenodeids": [1, 2, 1], "nodes_falseleafs": [0, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [1, 3, 3]}, "node from 0 to 2, found 3"),
        ({"nodes_truenodeids": [0, -1, 2]}, "leaf from 0 to 3, found -1"),
        ({"tree_roots": [9]}, "found 9"),
        ({"leaf_targetids": [0, 0, 0, 1]}, "target from 0 to 0, found 1"),
        ({"nodes_featureids": [0, 1, 0]}, "at least 2 features, found 1"),
        ({"nodes_featureids": [0, -1, 0]}, "found -1"),
        ({"nodes_trueleafs": [1]}, "'nodes_trueleafs' to have 3 entries, found 1"),
        ({"nodes_modes": np.array([0, 7, 0], np.uint8)}, "mode from 0 to 6, found 7"),
        ({"nodes_modes": np.array([0, 6, 0], np.uint8)}, "membership_values"),
        ({"aggregate_function": 4}, "from 0 to 3, found 4"),
    ],
)
def test_bad_positions_are_refused(change, message):
    check_error("TreeEnsemble", [BOTH_LEAVES], message, **chain(3) | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_modes": ["BRANCH_LT"] * 3}, "cycle"),
        ({"nodes_truenodeids": [5, 0, 0]}, "tree 0 has no node with the id 5"),
        ({"target_treeids": [0, 1]}, "tree 1 has no node with the id 2"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "found 'BRANCH'"),
        ({"base_values": [1.0, 2.0]}, "expected 1 base values, found 2"),
    ],
)
def test_bad_ids_are_refused(change, message):
    attributes = stump("target_", [0], [1.0, 2.0]) | change
    check_error("TreeEnsembleRegressor", [BOTH_LEAVES], message, **attributes, **ML)

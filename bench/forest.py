"""A random forest as scikit-learn grows it and skl2onnx writes it, from seeded made-up data."""

import numpy as np
import onnx

# The number of rows that each is given.
FORESTS = {"forest_1": 1, "forest_10000": 10_000}
TREES = 300
FEATURES = 30


def build_forest(rows: int) -> onnx.ModelProto:
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType
    from sklearn.ensemble import RandomForestClassifier

    random = np.random.default_rng(0)
    features = random.standard_normal((2000, FEATURES))
    scores = np.sin(features) @ random.standard_normal((FEATURES, 3))
    forest = RandomForestClassifier(TREES, random_state=0).fit(features, scores.argmax(axis=1))
    inputs = [("features", FloatTensorType([rows, FEATURES]))]
    model: onnx.ModelProto = to_onnx(forest, initial_types=inputs, options={"zipmap": False})
    return model

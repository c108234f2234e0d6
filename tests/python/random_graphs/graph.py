"""A graph that evaluates each node for several runs as it is added, and so is valid for all."""

import contextlib
import itertools
import random
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

from . import oracle
from .oracle import Node, Subgraph, require

RUN_COUNT = 3
FREE_SIZES = "NHWL"
MAX_RANK = 6
MAX_FLOAT = 200

# The error that a result may have, relative to the largest number on the way to it.
PRECISIONS = {"float16": 1e-2, "float32": 2e-5, "float64": 1e-12}


@dataclass(eq=False)
class Value:
    name: str
    arrays: list[np.ndarray]
    """One for each run."""
    precision: float = 0
    """0 if nothing was rounded. Only such a value may be compared, or cast to an integer."""
    peak: float = 0

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def shape(self):
        """In the first run."""
        return self.arrays[0].shape

    @property
    def rank(self):
        return len(self.shape)

    def is_fixed(self, axis):
        return len({array.shape[axis] for array in self.arrays}) == 1


class Graph:
    """Grown by motifs, which call `add` and choose by `pick` and `vary`."""

    def __init__(self, seed, only_miss=None):
        """With `only_miss`, the name of a near miss, no other one is taken."""
        self.only_miss = only_miss
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.float_type = np.dtype(self.pick(*["float32"] * 6, "float16", "float64"))
        self.sizes = self._choose_sizes()
        self.names = itertools.count()
        self.values = {}
        self.scope = Subgraph()
        self.declarations = {}
        self.constants = []
        self.pool = []
        """The values that later motifs may start from."""
        self.outputs = []
        self.offered_misses = set()
        self.misses = []

    def _choose_sizes(self):
        first = {name: self.pick(2, 3, 4, 6, 9) for name in FREE_SIZES} | {"N": self.pick(1, 2, 3)}
        if self.chance(0.25):
            return [first] * RUN_COUNT
        choices = {"N": (0, 1, 1, 2), "H": (0, 1, 1, 3, 4, 5, 8, 13), "W": (1, 2, 4, 7, 14)}
        choices["L"] = (0, 1, 2, 5, 6)
        return [first] + [
            {name: self.pick(*choices[name]) for name in FREE_SIZES} for _ in range(RUN_COUNT - 1)
        ]

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def vary(self, usual, **near_misses):
        """Mostly what a pattern expects, and sometimes one of the named departures from it."""
        self.offered_misses.update(near_misses)
        name = self.pick(*near_misses)
        if self.only_miss:
            name = self.only_miss
            # A motif may offer it at several places.
            if name not in near_misses or self.misses or self.chance(0.3):
                return usual
        elif not self.chance(0.08 + 0.06 * len(near_misses)):
            return usual
        self.misses.append(name)
        return near_misses[name]

    def sample(self, shape, dtype):
        """Floats are multiples of 1/8, which every float type holds."""
        whole = self.numbers.integers(-20, 21, shape)
        if dtype.kind == "O":
            return np.asarray(whole).astype(str).astype(object)
        return np.asarray({"f": whole / 8, "b": whole > 0}.get(dtype.kind, whole)).astype(dtype)

    def input(self, sizes, dtype=None):
        """Each size is a number or a letter of FREE_SIZES."""
        dtype = np.dtype(dtype or self.float_type)
        shapes = [tuple(run.get(size, size) for size in sizes) for run in self.sizes]
        value = self._define("x", [self.sample(shape, dtype) for shape in shapes])
        tightest = [size if not value.is_fixed(i) else shapes[0][i] for i, size in enumerate(sizes)]
        one_name = ["same" if isinstance(size, str) else size for size in sizes]
        declared = self.pick(*[tightest] * 8, *[sizes] * 3, one_name, [None] * len(sizes), None)
        self.declarations[value.name] = declared
        return value

    def constant(self, values, dtype=np.int64):
        value = self._define("c", [np.asarray(values, dtype)] * RUN_COUNT)
        self.constants.append(value)
        return value

    def weights(self, shape, dtype, scale=1):
        array = self.sample(shape, dtype)
        return self.constant(array if scale == 1 else array * scale, dtype)

    def _define(self, prefix, arrays, sources=(), precision=0):
        value = Value(f"{prefix}{next(self.names)}", arrays)
        require(value.rank <= MAX_RANK and all(array.ndim == value.rank for array in arrays))
        if value.dtype.kind == "f":
            peaks = [float(abs(array).max(initial=0)) for array in arrays]
            require(all(peak < MAX_FLOAT for peak in peaks))
            value.peak = max(peaks + [source.peak for source in sources])
            value.precision = max([precision] + [source.precision for source in sources])
        self.values[value.name] = value
        return value

    def add(self, op, *inputs, **attributes):
        """An input that is a list becomes an int64 constant, and a float takes the first's type."""
        return self.add_many(op, inputs, 1, **attributes)[0]

    def add_many(self, op, inputs, output_count, **attributes):
        like = next((x for x in inputs if isinstance(x, Value)), None)
        inputs = [
            self.constant(x, like.dtype if isinstance(x, float) else np.int64)
            if isinstance(x, float | list)
            else x
            for x in inputs
        ]
        sources = [x for x in inputs if x is not None]
        for subgraph in attributes.values():
            if isinstance(subgraph, Subgraph):
                sources = sources + [self.values[name] for name in subgraph.outputs]
        names = ["" if x is None else x.name for x in inputs]
        node = Node(op, names, [f"result{i}" for i in range(output_count)], attributes)
        runs = self._evaluate(node)
        results = []
        for name in node.outputs:
            arrays = [run[name] for run in runs]
            narrows = op == "Cast" and inputs[0].precision > 0
            rounds = op in oracle.ROUNDING or narrows
            precision = PRECISIONS.get(arrays[0].dtype.name, 0) if rounds else 0
            results.append(self._define("t", arrays, sources, precision))
        node.outputs = [result.name for result in results]
        self.scope.nodes.append(node)
        return results

    def _evaluate(self, node):
        visible = self.values if node.op in oracle.CONTROL_FLOW else filter(None, node.inputs)
        values = [self.values[name] for name in visible]
        runs = [{value.name: value.arrays[run] for value in values} for run in range(RUN_COUNT)]
        with np.errstate(all="ignore"):
            for run in runs:
                oracle.evaluate(node, run)
        return runs

    def inner(self, value):
        """Marks a value inside a pattern, which something else may need too."""
        use = self.vary(None, intermediate_is_shared="share", intermediate_is_output="output")
        if use == "output":
            self.outputs.append(value)
        elif use == "share":
            self.pool.append(value)
            self.outputs.append(self.add("Concat", value, value, axis=0))
        return value

    def either_order(self, op, a, b):
        return self.add(op, *self.pick((a, b), (b, a)))

    def reuse(self, is_wanted):
        """An earlier result that fits, most likely the last one, or sometimes None."""
        fitting = [value for value in self.pool if is_wanted(value)]
        if not fitting or self.chance(0.1):
            return None
        return self.pick(fitting[-1], self.pick(*fitting))

    @contextlib.contextmanager
    def subgraph(self, *first_arguments):
        """Nodes go into the subgraph that this yields, along with its inputs."""
        outer = self.scope, self.pool, self.outputs
        inputs = [self._define("a", x.arrays, [x]) for x in first_arguments]
        self.scope = Subgraph([value.name for value in inputs])
        self.pool, self.outputs = list(self.pool), []
        try:
            yield self.scope, inputs
        finally:
            self.scope, self.pool, self.outputs = outer

    def attempt(self, motif):
        """Adds the motif and returns its result. If it does not fit, leaves no trace of it."""
        lists = [self.scope.nodes, self.constants, self.pool, self.outputs, self.misses]
        lengths = [len(items) for items in lists]
        declarations = dict(self.declarations)
        try:
            self.pool.append(motif(self))
        except (ValueError, IndexError):
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            self.declarations = declarations
            return None
        return self.pool[-1]

    def feeds(self, run):
        return {name: self.values[name].arrays[run] for name in self.declarations}

    def to_model(self):
        inputs = [self._describe(name, sizes) for name, sizes in self.declarations.items()]
        graph = helper.make_graph(
            [self._to_proto(node) for node in self.scope.nodes],
            "random",
            inputs,
            [self._describe(value.name) for value in self.outputs],
            [numpy_helper.from_array(value.arrays[0], value.name) for value in self.constants],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def _describe(self, name, sizes=None):
        element_type = helper.np_dtype_to_tensor_dtype(self.values[name].dtype)
        return helper.make_tensor_value_info(name, element_type, sizes)

    def _to_proto(self, node):
        attributes = dict(node.attributes)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = numpy_helper.from_array(value)
            elif isinstance(value, Subgraph):
                # A Loop's first two inputs are scalars, and the others may change their shapes.
                inputs = [
                    self._describe(x, None if i > 1 else []) for i, x in enumerate(value.inputs)
                ]
                nodes = [self._to_proto(inner) for inner in value.nodes]
                outputs = [self._describe(output) for output in value.outputs]
                attributes[name] = helper.make_graph(nodes, name, inputs, outputs)
        return helper.make_node(node.op, node.inputs, node.outputs, **attributes)

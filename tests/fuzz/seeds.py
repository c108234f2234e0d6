"""A pytest plug-in that keeps the small models which the tests run, and makes the other seeds.

`make fuzz` loads it. Seeds go to the folder in TIERCEL_FUZZ_CORPUS, in a subfolder for each target.
"""

import hashlib
import io
import os
import struct
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from PIL import Image

import tiercel

CORPUS = Path(os.environ["TIERCEL_FUZZ_CORPUS"])
# These two are as in target.h and proto_tree.h.
FILE_SEPARATOR = b"\n--next file--\n"
FEED_TAG = b"\xc2\x3e"
LARGEST_MODEL = 12_000
MOST_FED_ELEMENTS = 256
MODELS_FOR_EACH_FOLDER = 5


def keep(target, content, kind=None):
    """Of the seeds of one kind, the last stays."""
    path = CORPUS / target / hashlib.sha1(kind or content).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def encode_feed(name, array):
    if array.size > MOST_FED_ELEMENTS:
        array = array.ravel()[:MOST_FED_ELEMENTS]
    tensor = numpy_helper.from_array(array, name).SerializeToString()
    # A TensorProto's field for its raw data supplies the encoding of the length.
    return FEED_TAG + onnx.TensorProto(raw_data=tensor).SerializeToString()[1:]


def kind_of(model):
    nodes = {(node.op_type, *(note.name for note in node.attribute)) for node in model.graph.node}
    types = [value.type.tensor_type.elem_type for value in model.graph.input[:1]]
    return repr((sorted(nodes), types, len(model.graph.initializer) > 0)).encode()


def keep_model(content, feed):
    model = onnx.load_from_string(content)
    kind = kind_of(model)
    model.model_version = hashlib.sha1(kind).digest()[0]
    arrays = {name: value for name, value in feed.items() if isinstance(value, np.ndarray)}
    feeds = b"".join(encode_feed(name, array) for name, array in arrays.items())
    keep("model", model.SerializeToString() + feeds, kind)


def pytest_configure():
    run = tiercel.InferenceSession.run

    def keep_and_run(session, names, feed, *arguments, **options):
        content = session._origin.model
        if isinstance(content, bytes) and len(content) <= LARGEST_MODEL:
            # Many tests give feeds that are wrong on purpose.
            with suppress(Exception):
                keep_model(content, feed)
        return run(session, names, feed, *arguments, **options)

    tiercel.InferenceSession.run = keep_and_run


def keep_folder(model, scratch):
    folder = scratch / "folder"
    tiercel.compile(model, folder)
    program = (folder / "tiercel.cache/program").read_bytes()
    (identity_length,) = struct.unpack_from("<Q", program, 8)
    files = [program[16 + identity_length :], (folder / "tiercel.cache/weights").read_bytes()]
    files += [model.read_bytes(), b"", (folder / "tiercel.format").read_bytes()]
    keep("folder", FILE_SEPARATOR.join(files))


def keep_tensors():
    numbers = np.arange(6).reshape(2, 3)
    arrays = [numbers.astype(code) for code in ("?", "i1", ">u2", "f2", "f4", "c8", "U3", "S2")]
    for array in [*arrays, np.asfortranarray(numbers), np.float64(1), np.zeros((0, 2))]:
        file = io.BytesIO()
        np.save(file, array)
        keep("tensor", file.getvalue())
    for dtype in onnx.helper.get_all_tensor_dtypes():
        values = [b"a", b"bc"] if dtype == onnx.TensorProto.STRING else [1, 1]
        keep("tensor", onnx.helper.make_tensor("x", dtype, [2], values).SerializeToString())
    pairs = {1: numbers, 2: numbers}
    messages = [numpy_helper.from_list([[numbers], [numbers]]), numpy_helper.from_dict(pairs)]
    for message in [*messages, numpy_helper.from_optional([numbers])]:
        keep("tensor", message.SerializeToString())


def keep_pictures():
    picture = Image.fromarray(np.arange(105, dtype=np.uint8).reshape(5, 7, 3))
    turned = Image.Exif()
    turned[0x0112] = 6
    for mode in ("1", "L", "P", "RGB", "RGBA", "CMYK"):
        for codec in ("BMP", "JPEG", "PNG", "PPM"):
            file = io.BytesIO()
            # No codec has every mode.
            with suppress(OSError):
                picture.convert(mode).save(file, codec, exif=turned)
                keep("picture", file.getvalue())


def keep_artifact(scratch):
    from tvm_artifacts import Artifact

    net = Artifact()
    given = net.input("x", ("float32", (2, 3), 0))
    weight = net.weight("w", np.ones((3, 2), np.float32), 1)
    product = net.call("fill", [given, weight], ("float32", (2, 2), 2))
    flat = net.call("__nop", product, ("float32", (4,), 2))
    best, rest = net.call("fill", flat, ("int32", (1,), 3), ("float32", (4,), 0), flatten=True)
    copied = net.call("__copy", [rest], ("float32", (4,), 2))
    folder = net.write(scratch / "artifact", os.devnull, [best, *copied], ["best", "rest"])
    names = ("compiled_model.json", "compiled.params", "compiled.meta")
    keep("tvm", FILE_SEPARATOR.join((folder / name).read_bytes() for name in names))


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return
    keep_tensors()
    keep_pictures()
    with tempfile.TemporaryDirectory() as scratch:
        keep_artifact(Path(scratch))
        for model in sorted((CORPUS / "model").iterdir())[::MODELS_FOR_EACH_FOLDER]:
            with suppress(tiercel.Error):
                keep_folder(model, Path(scratch))

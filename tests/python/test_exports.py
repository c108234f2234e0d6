"""The libraries export their API, and nothing else that could clash with a host's symbols."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tiercel import _core

ROOT = Path(__file__).parents[2]


def exports(library):
    command = ["nm", "--dynamic", "--defined-only", "--demangle", library]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    names = [name for _, kind, name in (line.split(" ", 2) for line in lines) if kind != "A"]
    assert names
    return names


def built(name):
    return Path(os.environ["TIERCEL_COMMAND"]).parents[1] / "lib" / name


def words_in(folder):
    return set(re.findall(r"\w+", " ".join(path.read_text() for path in folder.glob("*.h"))))


@pytest.mark.parametrize("name", ["libtiercel.so", "libtiercel_picture.so"])
def test_the_engine_exports_only_what_its_headers_name(name):
    public = words_in(ROOT / "include/tiercel")
    for symbol in exports(built(name)):
        found = re.match(r"(?:typeinfo (?:name )?for |vtable for )?tiercel::(\w+)", symbol)
        assert found, symbol
        assert found[1] in public, symbol
        assert not re.match(r"[^(]*::State\b", symbol), symbol


def test_the_other_libraries_export_only_their_entry_points():
    assert set(exports(built("libdlr.so"))) <= words_in(ROOT / "compat/dlr/include")
    assert all(name.startswith("Ort") for name in exports(built("libonnxruntime.so")))
    assert exports(_core.__file__) == ["PyInit__core"]

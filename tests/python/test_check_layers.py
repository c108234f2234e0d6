"""The check on layers must catch each kind of forbidden #include, and nothing else."""

import pytest

from check_layers import LAYERS, find_violations, reachable

HEADERS = ["include/tiercel/public.h", "cli/options.h", *(f"src/{layer}/a.h" for layer in LAYERS)]


def violations(root, source, line):
    for name, text in [*((header, "") for header in HEADERS), (source, f"// A file.\n{line}\n")]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return list(find_violations(root))


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/ir/b.cc", '#include "ir/a.h"'),
        ("src/cpu/deep/b.cc", '#include "base/a.h"'),
        ("src/base/b.cc", '#include "tiercel/public.h"'),
        ("src/base/b.cc", "#include <vector>"),
        ("src/base/b.cc", '// #include "api/a.h"'),
        ("compat/dlr/b.cc", '#include "base/a.h"'),
        ("cli/main.cc", '#include "options.h"'),
        ("cli/main.cc", '#include "cli/options.h"'),
    ],
)
def test_allows(tmp_path, source, line):
    assert violations(tmp_path, source, line) == []


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("src/base/b.cc", '#include "tensor/a.h"'),
        ("src/passes/b.h", '#  include "runtime/a.h"'),
        ("src/microkernels/b.cc", "#include <tensor/a.h>"),
        ("src/ir/b.cc", '#include "../ops/a.h"'),
        ("src/api/b.cc", '#include "cli/options.h"'),
        ("include/tiercel/b.h", '#include "base/a.h"'),
        ("cli/main.cc", '#include "base/a.h"'),
        ("compat/dlr/b.cc", '#include "tensor/a.h"'),
        ("compat/other/b.cc", '#include "base/a.h"'),
        ("python/module.cc", '#include "../src/api/a.h"'),
        ("examples/demo/main.cc", '#include "src/base/a.h"'),
    ],
)
def test_forbids(tmp_path, source, line):
    [violation] = violations(tmp_path, source, line)
    assert violation.startswith(f"{source}:2: expected")


def test_a_new_folder_must_join_the_table(tmp_path):
    [violation] = violations(tmp_path, "src/helpers/b.cc", "")
    assert "src/helpers" in violation


def test_the_api_may_include_every_layer():
    assert reachable("api") == set(LAYERS)

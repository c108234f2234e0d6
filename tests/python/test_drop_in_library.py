"""libonnxruntime.so: one program, built against Microsoft's library, runs on it and on ours."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from drop_in_models import with_library, write_models
from places import built

pytestmark = pytest.mark.usefixtures("scratch_folder")


def run_client(engine, tests, *options):
    program = built("bin/onnxruntime_client_tests")
    if not program.exists():
        pytest.skip("needs Microsoft's headers, which `make test-drop-in` installs")
    write_models()
    command = [program, f"--gtest_filter={tests}", *options]
    # Microsoft's library keeps a few blocks for good.
    leaks = f"detect_leaks={int(engine == 'tiercel')}"
    settings = with_library(engine) | {"ASAN_OPTIONS": leaks, "LSAN_OPTIONS": leaks}
    return subprocess.run(command, env=settings, capture_output=True, text=True, check=False)


def passed(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return int(re.search(r"PASSED  \] (\d+)", done.stdout)[1])


def test_the_program_passes_on_both_and_leaks_nothing():
    theirs = passed(run_client("onnxruntime", "-OnlyTiercel*"))
    assert passed(run_client("tiercel", "-OnlyTiercelGpu*")) > theirs > 25


def test_a_leak_would_show():
    done = run_client("tiercel", "*Leaked", "--gtest_also_run_disabled_tests")
    assert done.returncode != 0
    assert "LeakSanitizer" in done.stderr


def test_the_cuda_provider_can_be_chosen():
    if not os.environ.get("TIERCEL_CUDA_LIBRARY"):
        pytest.skip("needs the CUDA library")
    assert passed(run_client("tiercel", "OnlyTiercelGpu*")) == 1


def test_it_exports_only_its_entry_points():
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", built("lib/libonnxruntime.so.1")], text=True
    )
    symbols = {line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"}
    providers = {f"OrtSessionOptionsAppendExecutionProvider_{name}" for name in ("CPU", "CUDA")}
    assert symbols == {"OrtGetApiBase", *providers}


CLIENT = """
#include <stdio.h>
struct Base { void* api; const char* (*version)(void); };
const struct Base* OrtGetApiBase(void);
int main(void) { return puts(OrtGetApiBase()->version()) < 0; }
"""


@pytest.mark.parametrize(
    ("release", "soname"),
    [("1.17.0", "libonnxruntime.so.1.17.0"), ("1.28.2", "libonnxruntime.so"), ("1.40.1", None)],
)
def test_a_client_of_any_release_starts_silently_on_a_copy_of_the_one_file(release, soname):
    soname = soname or "libonnxruntime.so.1"
    Path("stub.c").write_text("void OrtGetApiBase(void) {}")
    Path("stub.map").write_text(f"VERS_{release} {{ global: OrtGetApiBase; local: *; }};")
    Path("client.c").write_text(CLIENT)
    link = f"-Wl,--version-script=stub.map,-soname={soname}"
    subprocess.run(["gcc", "-shared", "stub.c", link, "-o", soname], check=True)
    subprocess.run(["gcc", "client.c", soname, "-Wl,-rpath=$ORIGIN", "-o", "client"], check=True)
    shutil.copyfile(built("lib/libonnxruntime.so"), soname)
    settings = os.environ | {"LD_LIBRARY_PATH": ""}
    done = subprocess.run(["./client"], env=settings, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout.split(".")[1]) >= 40

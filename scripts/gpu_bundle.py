"""Packs what scripts/check_gpu.py needs on a machine that has a GPU, but no network and no build.

    tar -xf tiercel-gpu.tar.gz && python3 tiercel-gpu/tiercel/scripts/check_gpu.py

That machine needs C and C++ libraries at least as new as this one's. Under another version of
Python it also needs g++ and Python's headers, with which the script compiles the module.
"""

import argparse
import re
import subprocess
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from check_gpu import BUILD, COMMAND, HEADERS, ROOT

TOP = Path("tiercel-gpu")
CHECKOUT = TOP / "tiercel"
BUILD_COPY = CHECKOUT / BUILD.relative_to(ROOT)
SHARED = ROOT.parent / "shared"
SOURCES = ("bench", "examples", "python", "scripts", "tests/python", "pyproject.toml", *HEADERS)
DLPACK = Path("/usr/include/dlpack")
# The tests name these models, so they are the last to be left out.
FIRST_MODELS = ("squeezenet_fp32", "squeezenet_fp16", "candy_224", "yolox_nano")
# Every machine has the first few, and NVIDIA's are too large to take along.
LEFT_BEHIND = re.compile(r"lib(c|m|dl|rt|pthread|z|gcc_s|stdc\+\+)\.so|libcu|libnv|libtiercel")
# What an entry adds to the archive at most, beside its contents.
ENTRY_BYTES = 512

Entry = tuple[Path, Path]  # A file, and its name in the archive.


def files_under(source: Path, name: Path) -> Iterator[Entry]:
    for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
        if path.is_file() and "__pycache__" not in path.parts:
            yield path, name / path.relative_to(source)


def dependencies_of(binaries: Iterable[Path]) -> set[Path]:
    listing = subprocess.check_output(["ldd", *binaries], encoding="utf-8")
    found = map(Path, re.findall(r"=> (/.*) \(0x", listing))
    return {path for path in found if not LEFT_BEHIND.match(path.name)}


def essentials() -> Iterator[Entry]:
    for name in SOURCES:
        yield from files_under(ROOT / name, CHECKOUT / name)
    yield from files_under(BUILD / "python/tiercel", BUILD_COPY / "python/tiercel")
    yield from files_under(Path(str(resources.files("nanobind"))), BUILD_COPY / "nanobind")
    yield from files_under(DLPACK, BUILD_COPY / "include/dlpack")
    yield COMMAND, BUILD_COPY / COMMAND.relative_to(BUILD)
    libraries = [*sorted(BUILD.glob("lib/libtiercel*.so*")), BUILD / "lib/libdlr.so"]
    for library in (*libraries, *sorted(dependencies_of([COMMAND, *libraries]))):
        yield library, BUILD_COPY / "lib" / library.name
    yield from files_under(SHARED / "pitfalls.py", TOP / "shared/pitfalls.py")


def packed_size(entries: Iterable[Entry]) -> int:
    return sum(len(zlib.compress(path.read_bytes(), 1)) + ENTRY_BYTES for path, _ in entries)


def models_within(room: int) -> Iterator[Entry]:
    folders = {path.parent for path in SHARED.glob("models/*/test_data_set_*")}
    for folder in sorted(folders, key=lambda path: (path.name not in FIRST_MODELS, path)):
        entries = list(files_under(folder, TOP / "shared/models" / folder.name))
        if (size := packed_size(entries)) <= room:
            room -= size
            yield from entries
        else:
            print(f"There is no room for {folder.name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path, help="the .tar.gz file to write")
    parser.add_argument(
        "--mebibytes", type=int, default=56, help="leave out models to stay below (%(default)s)"
    )
    arguments = parser.parse_args()
    entries = list(essentials())
    entries += models_within((arguments.mebibytes << 20) - packed_size(entries))
    draft = arguments.archive.with_suffix(".draft")
    with tarfile.open(draft, "w:gz", compresslevel=6, dereference=True) as archive:
        for path, name in entries:
            archive.add(path, name)
    draft.rename(arguments.archive)
    print(f"{arguments.archive} has {arguments.archive.stat().st_size / 2**20:.1f} MiB. To use it:")
    print(f"tar -xf {arguments.archive.name} && python3 {CHECKOUT}/scripts/check_gpu.py")


if __name__ == "__main__":
    main()

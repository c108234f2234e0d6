"""Checks that each folder's #include lines name only the layers below it."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# What each folder of src/ may include directly. It may also include whatever those may.
LAYERS: dict[str, tuple[str, ...]] = {
    "base": (),
    "tensor": ("base",),
    "ir": ("tensor",),
    "ops": ("ir",),
    "onnx": ("ops",),
    "passes": ("ops",),
    "runtime": ("ops",),
    "compile": ("passes", "runtime"),
    "folder": ("onnx", "passes"),
    "microkernels": ("base",),
    "cpu": ("ops", "microkernels"),
    "profile": ("runtime", "microkernels"),
    "cuda": ("ops",),
    "image": ("tensor", "microkernels"),
    "api": ("folder", "compile", "cpu", "profile", "cuda", "image"),
}

# These see no layer at all: only their own files and the public headers.
CLIENTS = ("include", "cli", "compat", "python", "examples")
# But for this: it runs TVM's kernels on the engine's thread pool.
EXCEPTIONS = {"compat/dlr": "src/base"}

SUFFIXES = (".h", ".cc", ".cu", ".cuh", ".inc")
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def reachable(layer: str) -> set[str]:
    return {layer}.union(*(reachable(lower) for lower in LAYERS[layer]))


def find_violations(root: Path) -> Iterator[str]:
    for top in ("src", *CLIENTS):
        for path in sorted((root / top).rglob("*")):
            if path.suffix in SUFFIXES:
                yield from _check_file(root, path.relative_to(root))


def _folder_of(path: Path) -> str:
    """The layer or client that a file belongs to, such as src/ir or cli."""
    return "/".join(path.parts[: 2 if path.parts[0] == "src" else 1])


def _resolve(root: Path, source: Path, header: str) -> Path | None:
    """The project's file that an #include names, or None for a library's."""
    for folder in (source.parent, "src", "include", "."):
        candidate = Path(os.path.normpath(Path(folder, header)))
        if (root / candidate).is_file():
            return candidate
    return None


def _check_file(root: Path, source: Path) -> Iterator[str]:
    own = _folder_of(source)
    allowed = {own, "include"}
    if own not in CLIENTS:
        layer = own.removeprefix("src/")
        if layer not in LAYERS:
            yield f"{source}: expected a file in one of {', '.join(LAYERS)}; found it in {own}"
            return
        allowed |= {f"src/{lower}" for lower in reachable(layer)}
    allowed |= {lower for folder, lower in EXCEPTIONS.items() if source.is_relative_to(folder)}
    lines = (root / source).read_text(encoding="utf-8", errors="replace").splitlines()
    for number, line in enumerate(lines, start=1):
        match = INCLUDE.match(line)
        header = _resolve(root, source, match[1]) if match else None
        if header is not None and _folder_of(header) not in allowed:
            folders = ", ".join(sorted(allowed))
            yield f"{source}:{number}: expected a header of {folders}; found {header}"


def main() -> int:
    violations = list(find_violations(Path(__file__).resolve().parents[1]))
    for violation in violations:
        print(violation, file=sys.stderr)
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())

"""Prints docs/operator-table.md, from what the command supports and what ONNX defines."""

import json
import subprocess
import sys
from collections import defaultdict

import onnx

HEADER = """# Table of operators

`make operator-table` writes this page from `tiercel operators` and ONNX's schemas. The numbers are
the opsets in which an operator was added or changed; Tiercel reads them all.
[operators.md](operators.md) has the limits.
"""


def supported_operators(command: str) -> set[str]:
    report = subprocess.run([command, "operators", "--json"], check=True, capture_output=True)
    return set(json.loads(report.stdout)["operators"])


def standard_operators() -> dict[str, list[int]]:
    """The versions of each operator, under the name that the command gives it."""
    versions = defaultdict(list)
    for schema in onnx.defs.get_all_schemas_with_history():
        prefix = f"{schema.domain}." if schema.domain else ""
        versions[prefix + schema.name].append(schema.since_version)
    return {name: sorted(numbers) for name, numbers in versions.items()}


def render(supported: set[str], standard: dict[str, list[int]]) -> str:
    rows = defaultdict(list)
    lists = defaultdict(list)
    for qualified in sorted(supported | standard.keys(), key=str.lower):
        domain, _, name = qualified.rpartition(".")
        if qualified not in supported:
            lists["Not supported"].append(qualified)
        elif qualified in standard:
            versions = ", ".join(map(str, standard[qualified]))
            rows[domain or "ai.onnx"].append(f"| {name} | {versions} |\n")
        else:
            lists[domain or "Retired from ai.onnx, or added to it by ONNX Runtime"].append(name)
    sections = [HEADER]
    for domain in sorted(rows):
        sections.append(f"## {domain}\n\n| Operator | Opsets |\n|---|---|\n{''.join(rows[domain])}")
    for title in sorted(lists, reverse=True):
        sections.append(f"## {title}\n\n" + "".join(f"- {name}\n" for name in lists[title]))
    return "\n".join(sections)


if __name__ == "__main__":
    print(render(supported_operators(sys.argv[1]), standard_operators()), end="")

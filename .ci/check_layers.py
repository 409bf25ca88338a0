"""Checks that each folder of src/ includes only the folders that its CMakeLists.txt lists, or that those list."""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"


def declared_includes(folder: Path) -> list[str]:
    listed = re.search(r"INCLUDES\s+(.*?)\s*(LINKS|\))", (folder / "CMakeLists.txt").read_text(), re.DOTALL)
    return listed[1].split() if listed else []


def main() -> int:
    declared = {folder.name: declared_includes(folder) for folder in SOURCES.iterdir() if folder.is_dir()}
    allowed: dict[str, set[str]] = {}
    for name in TopologicalSorter(declared).static_order():  # This raises on a cycle.
        allowed[name] = {name}.union(*(allowed[lower] for lower in declared[name]))
    allowed["api"].add("tilec")  # It implements the public headers, in include/tilec.

    faults = []
    for path in sorted(path for path in SOURCES.rglob("*") if path.is_file()):
        folder = path.relative_to(SOURCES).parts[0]
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if (included := re.match(r'\s*#\s*include "([^"/]+)/', line)) and included[1] not in allowed[folder]:
                faults.append(f"{path.relative_to(SOURCES.parent)}:{number}: {folder} may not include {included[1]}")
    print("\n".join(faults) or f"the {len(declared)} folders of src/ keep their layering")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

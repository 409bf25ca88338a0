"""Runs clang-tidy on the project's C++, skipping each file that passed before with the same text and headers.

python .ci/tidy.py BUILD_FOLDER CACHE_FOLDER
"""

import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECKED = ("src", "python", "tools", "tests", "benchmarks")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def inputs_by_source(build: Path) -> dict[Path, list[Path]]:
    """The project's files that each source read when it was last compiled, from Ninja's record."""
    inputs = {}
    for record in output_of("ninja", "-C", build, "-t", "deps").split("\n\n"):
        paths = [Path(os.path.normpath(build / line.strip())) for line in record.splitlines() if line.startswith(" ")]
        if paths:
            inputs[paths[0]] = sorted({path for path in paths if path.is_relative_to(ROOT)})
    return inputs


def write_commands(build: Path) -> list[dict[str, str]]:
    """Copies the compile commands to build/tidy without g++'s precompiled headers, which clang cannot read."""
    text = re.sub(r" -include \S*cmake_pch\.hxx", "", (build / "compile_commands.json").read_text())
    (build / "tidy").mkdir(exist_ok=True)
    (build / "tidy" / "compile_commands.json").write_text(text)
    commands: list[dict[str, str]] = json.loads(text)
    return commands


def main() -> int:
    build, cache = (Path(word).resolve() for word in sys.argv[1:])
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    cache.mkdir(parents=True, exist_ok=True)
    inputs = inputs_by_source(build)
    setup = output_of("clang-tidy", "--version").split("Host CPU")[0] + (ROOT / ".clang-tidy").read_text()

    def check(source: Path) -> str:
        digest = hashlib.sha256(setup.encode())
        for path in inputs[source]:
            digest.update(str(path.relative_to(ROOT)).encode() + path.read_bytes())
        verdict = cache / digest.hexdigest()
        if verdict.exists():
            return ""
        command = ["clang-tidy", "--quiet", "-p", str(build / "tidy"), "--extra-arg=-w", str(source)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            verdict.touch()
        return done.stdout + done.stderr if done.returncode else ""

    compiled = {Path(entry["file"]) for entry in write_commands(build)}
    sources = sorted(path for path in compiled if any(path.is_relative_to(ROOT / folder) for folder in CHECKED))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        reports = [report for report in pool.map(check, sources) if report]
    print(*reports, f"clang-tidy: {len(sources) - len(reports)} of {len(sources)} files pass", sep="\n")
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main())

"""Works through recorded launches in other processes, so that a fault on the GPU costs only its own launch.

As a program, this is one such process: it reads folders from its input, and answers each with a line of JSON.
"""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import json
import os
import select
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import tilec

_PACKAGE = Path(tilec.__file__).parent
_SECONDS_FOR_A_LAUNCH = 300


def environment_without_tilec() -> dict[str, str]:
    """For a process in which `import triton` gives Triton, and `import tilec` still works."""
    paths = [entry for entry in (*os.environ.get("PYTHONPATH", "").split(os.pathsep), str(_PACKAGE.parent)) if entry]
    kept = {name: value for name, value in os.environ.items() if name not in ("TILEC_RECORD", "TRITON_INTERPRET")}
    outside = os.pathsep.join(entry for entry in paths if _PACKAGE not in Path(entry).parents)
    return {**kept, "PYTHONPATH": outside, "TILEC_ENABLED": "0"}


@contextlib.contextmanager
def gpu_to_itself(settings: dict[str, Any]) -> Iterator[None]:
    with open(settings.get("lock", os.devnull), "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class _Worker:
    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log, env=environment, text=True
        )

    def ask(self, folder: Path) -> dict[str, Any]:
        """The answer has "failure" if the process has ended."""
        assert self._process.stdin is not None and self._process.stdout is not None
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(str(folder)), file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], _SECONDS_FOR_A_LAUNCH)[0]:
            return {"failure": f"it did not finish in {_SECONDS_FOR_A_LAUNCH} s"}
        if line := self._process.stdout.readline():
            return dict(json.loads(line))
        self._log.seek(0)
        return {"failure": f"the process ended with status {self._process.wait()}: {self._log.read()[-300:].strip()}"}

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()


def each_answer(module: str, settings: dict[str, Any], folders: Sequence[Path], jobs: int) -> Iterator[dict[str, Any]]:
    """What `module.examine(folder, settings)` gives for each, in order. The compilers' caches start empty."""
    workers: dict[int, _Worker] = {}
    with tempfile.TemporaryDirectory(prefix="tilec-") as scratch:
        command = [
            sys.executable,
            "-m",
            "tilec.replay.workers",
            module,
            json.dumps({**settings, "lock": f"{scratch}/lock"}),
        ]
        caches = {"TRITON_CACHE_DIR": f"{scratch}/triton", "TILEC_CACHE_DIR": f"{scratch}/tilec"}
        environment = {**environment_without_tilec(), **caches, "TILEC_DEVICE": settings["device"]}

        def ask(folder: Path) -> dict[str, Any]:
            thread = threading.get_ident()
            workers[thread] = workers.get(thread) or _Worker(command, environment)
            answer = workers[thread].ask(folder)
            if "failure" in answer or answer.pop("is_spent", False):
                workers.pop(thread).close()
            return answer

        pool = ThreadPoolExecutor(jobs)
        try:
            yield from pool.map(ask, folders)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for worker in list(workers.values()):
                worker.close()


def _serve(module: str, settings: dict[str, Any]) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Kernels print.
    examine = importlib.import_module(module).examine
    for line in sys.stdin:
        try:
            answer = examine(Path(json.loads(line)), settings)
        except Exception as error:
            answer = {"failure": f"{type(error).__name__}: {error}".splitlines()[0]}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], json.loads(sys.argv[2]))

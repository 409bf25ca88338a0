"""Checks cases in a child process, so that a crash, a hang or a poisoned CUDA context costs only one case."""

import contextlib
import multiprocessing
import os
import shutil
import tempfile
import warnings

import tilec
from fuzz.case import Case, Failure
from fuzz.generator import generate

INVALID = "invalid"
SKIPPED = "skipped"
CASES_PER_PROCESS = 250
IN_MEMORY = "/dev/shm"


def verdict(source, devices, arch, announce=lambda device: None):
    """None if every device agrees with the reference, else a Failure, INVALID or SKIPPED, for a seed or a text."""
    text = generate(source) if isinstance(source, int) else source
    try:
        case = Case(text)
    except Exception:  # The shrinker's edits can break a kernel in any way that Python can notice.
        return INVALID
    if "float8e4nv" in text and arch in ("sm_80", "sm_86", "sm_87"):
        return SKIPPED
    try:
        for device in devices:
            announce(device)
            if failure := case.check(device, arch):
                return failure
    except tilec.OutOfResources:
        return SKIPPED
    return None


def serve(connection, cache):
    os.environ.update(TILEC_CACHE_DIR=cache, CUDA_CACHE_DISABLE="1")
    warnings.simplefilter("ignore", SyntaxWarning)  # From the shrinker's edits.
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):  # The parent has gone, or is going.
        while True:
            connection.send([verdict(*connection.recv(), connection.send)])


class Sandbox:
    def __init__(self, arch, timeout):
        self.arch, self.timeout = arch, timeout
        self.process = None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.cache = tempfile.mkdtemp(prefix="tilec-fuzz-", dir=IN_MEMORY if os.access(IN_MEMORY, os.W_OK) else None)
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, self.cache), daemon=True)
        self.process.start()
        theirs.close()
        self.served = 0

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.connection.close()
            shutil.rmtree(self.cache, ignore_errors=True)
            self.process = None

    def _receive(self):
        """The child names each device as it starts on it, and then sends the verdict in a list."""
        device = None
        try:
            while self.connection.poll(self.timeout):
                if isinstance(message := self.connection.recv(), list):
                    return message[0], True
                device = message
            failure = Failure(device, "hang", f"no answer in {self.timeout} s")
        except (EOFError, ConnectionError):
            self.process.join()
            failure = Failure(device, "crash", f"the process ended with status {self.process.exitcode}")
        return failure if device else INVALID, False

    def check(self, source, devices):
        """As `verdict`."""
        if not self.process:
            self._start()
        self.connection.send((source, devices, self.arch))
        result, is_alive = self._receive()
        self.served += 1
        is_poisoned = isinstance(result, Failure) and result.device == "cuda" and result.kind != "wrong result"
        if not is_alive or is_poisoned or self.served == CASES_PER_PROCESS:
            self.close()
        return result

"""Writes the snippets of the language tests into a folder, as the fuzzer's first inputs."""

import random
import sys
import textwrap
from pathlib import Path

from language import test_control_flow, test_diagnostics, test_misuse, test_syntax

HEADER = "import math, triton, triton.language as tl\nfrom triton.language.extra import libdevice\n"
KERNEL = HEADER + "@triton.jit\ndef kernel(p, n):\n"

bodies = [test_diagnostics.PRELUDE + fault[0] for fault in test_diagnostics.FAULTS]
bodies += [test_misuse.PRELUDE + test_misuse.statement(random.Random(seed)) for seed in range(2000)]
sources = [KERNEL + textwrap.indent(body, " ") for body in bodies]
for body in test_control_flow.CASES.values():
    sources.append(KERNEL + " tl.store(p, f(n))\n@triton.jit\ndef f(n):\n" + textwrap.indent(body, " "))
for index, source in enumerate(sources + test_syntax.VALID):
    (Path(sys.argv[1]) / f"seed-{index}").write_text(source)

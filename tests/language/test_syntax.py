"""The parser, against Python's own."""

import ast
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest
from language.python_tree import both_trees

import tilec
from tilec._core import syntax

VALID = [
    "",
    "x = a + b * -c ** d ** ~e // f @ g << 1 & h ^ i | j; y = not a < b <= c is not d not in e or f and g",
    "x = 0xFF + 0o17 + 0b1_0 + 1_000 + 00 + 1. + .5 + 1e-3 + 1_0.0E+2 + 2j + (1if x else 2)",
    "x[1], x[:], x[a:b, ::c], x[...], x[(1, 2)], x[1,], x[y := 1] = *a, (b), [c, *d], (), (e,)",
    "f(a, *b, c=1, *d, **e)(x for x in y if z if w for u, v in t).g",
    "{}, {1}, {*a}, {1: 2, **b}, {k: v for k in a}, {k for k in a}, [x async for x in y]",
    "def f(a, /, b: int = 1, *c, d, e=2, **g) -> None: return lambda x=1, *, y: (yield x)",
    "@a.b(1)\n@c\nasync def f():\n  async with a as b, c: await d\n  async for x in y: yield from z",
    "class A(B, metaclass=C):\n  x: int\n  y: 'T' = 1\n  del a, b[0]\n  global g\nassert a, b\nraise a from b",
    "import a.b as c, d\nfrom ... import (e as f, g,)\nfrom .h import *",
    "if a: pass\nelif b: pass\nelse:\n  while c: break\n  else: x **= 2\nfor a, *b in c, d: continue",
    "try: a\nexcept (B, C) as e: b\nexcept: raise\nelse: c\nfinally: d",
    "with (a as b, c,): pass\nwith (a).b as c: pass\nwith (a, b) as c: pass",
    "match = 1\nmatch(x)\nmatch x, y:\n  case [1, *r] | {'k': A.B(c, d=_) as e, **f} if g: pass\n  case _: pass",
    r"""'a' "b" '\n\x41\101\u00e9\U0001F600\q' + r'\'' + rb'\n' + b'\xff' + '''a'b"c'''""",
    r"""f'{a}{{b}}{c!r:>{d}.2f}' 'e' f"{f['g']:#x} {h = } {i != j} {(lambda: 1)()}" + rf'\{k}'""",
    "x = 1 + \\\n  2\ny = (1 +  # note\n\n\t\t3\n)\nz = 'a\\\nb'",
    "if a:\r\n\tb = '''x\r\ny'''\r\n\r\n  # odd\r\n\x0c\tc\r\nd",
    "\ufeffgröße = 'é'  # ü\nπ = größe",
]

INVALID = [
    "x = (1",
    "x = 1)",
    "x = 'a",
    "x = 012",
    "x = 0b2",
    "x = $",
    "x = '\\x4'",
    "f'{a'",
    "f'a}'",
    "f() = 1",
    "a, b += 1",
    "f(a=1, b)",
    "{1: 2, 3}",
    "if a:\nb",
    "a\n  b",
    "if a:\n    b\n  c",
    "if a:\n\tb\n        c",
    "try: a",
    "def f(: pass",
]


@pytest.mark.parametrize("source", VALID, ids=range(len(VALID)))
def test_trees_match(source):
    ours, theirs = both_trees(source.encode())
    assert ours == theirs


@pytest.mark.skipif(sys.version_info < (3, 12), reason="older Pythons do not have this syntax")
def test_syntax_of_python_3_12():
    ours, theirs = both_trees(b'type A[T] = B\ndef f[T: (int, str)](): f"{x["a"] + f"{y}"}"\ntry: a\nexcept* B: c')
    assert ours == theirs


def test_the_package_itself_parses_as_in_python():
    for path in Path(tilec.__file__).parent.rglob("*.py"):
        ours, theirs = both_trees(path.read_bytes())
        assert ours == theirs or sys.version_info < (3, 12), path  # Before that, places inside f-strings are wrong.


@pytest.mark.parametrize("source", INVALID, ids=range(len(INVALID)))
def test_faults_are_refused_on_their_line(source):
    with pytest.raises(SyntaxError) as theirs:
        ast.parse(source)
    with pytest.raises(tilec.CompilationError) as ours:
        syntax.dump("file.py", source.encode())
    assert ours.value.line == theirs.value.lineno


@pytest.mark.parametrize(
    "source", ["(" * 10**5, "-" * 10**5 + "1", "1" + "+1" * 10**5, "f'{" * 10**5, "a if b else " * 10**5], ids=range(5)
)
def test_depth_is_limited(source):
    with pytest.raises(tilec.CompilationError, match="more than"):
        syntax.dump("file.py", source.encode())


def test_a_coding_line_is_followed():
    assert syntax.dump("file.py", b"# -*- coding: latin-1 -*-\nx = '\xe9'") == syntax.dump(
        "file.py", "\nx = 'é'".encode()
    )


@pytest.mark.parametrize(("encoding", "newline", "indent"), [("utf-8-sig", "\r\n", "\t"), ("latin-1", "\n", "  ")])
def test_kernels_compile_as_people_save_them(tmp_path, encoding, newline, indent):
    lines = [
        "# coding: latin-1" if encoding == "latin-1" else "# größe",
        "import tilec, tilec.language as tl",
        "if True:",
        ">@tilec.jit",
        ">def kernel(out,",
        "größe):",
        '>>"""Text',
        'at the margin."""',
        "# A comment at the margin.",
        ">>tl.store(out, \\",
        " größe + len('é'))",
    ]
    path = tmp_path / "saved.py"
    path.write_bytes(newline.join(lines).replace(">", indent).encode(encoding))
    spec = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    out = np.zeros(1, "int32")
    module.kernel[(1,)](out, 41)
    assert out[0] == 42

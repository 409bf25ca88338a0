"""Compares tilec's parser with Python's own. As a script, it does so for every file under the given folders."""

import ast
import json
import sys
import unicodedata
import warnings
from pathlib import Path

from tilec import CompilationError
from tilec._core import syntax

_SPELLINGS = (
    "Add + Sub - Mult * MatMult @ Div / FloorDiv // Mod % Pow ** LShift << RShift >> BitAnd & BitOr | BitXor ^ "
)
_SPELLINGS += "Eq == NotEq != Lt < LtE <= Gt > GtE >= Is is In in UAdd + USub - Invert ~ Not not"
OPERATORS = dict(zip(_SPELLINGS.split()[::2], _SPELLINGS.split()[1::2], strict=True), IsNot="is not", NotIn="not in")
PLACED = {"Name", "Attribute", "Subscript", "Call", "Unary", "Binary", "Compare", "Conditional", "List"}
"""The kinds whose line and column are compared too."""


def node(kind, *children, mark="", text="", place=None):
    return (kind, mark, text, (place.lineno, place.col_offset + 1) if kind in PLACED and place else None, *children)


def name(text):
    return node("Name", text=text) if text else None


def spelling(operator):
    return OPERATORS[type(operator).__name__]


def parameters(arguments):
    positional = [(each, "/") for each in arguments.posonlyargs] + [(each, "") for each in arguments.args]
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    rows = [(*each, default) for each, default in zip(positional, defaults, strict=True)] + [
        (arguments.vararg, "*", None)
    ]
    rows += [(each, "=", default) for each, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)]
    rows.append((arguments.kwarg, "**", None))
    return [
        node("Parameter", expression(p.annotation), expression(default), mark=mark, text=p.arg)
        for p, mark, default in rows
        if p
    ]


def call_arguments(positional, keywords):
    return map(expression, sorted([*positional, *keywords], key=lambda each: (each.lineno, each.col_offset)))


def pair(key, value):
    return node("Pair", expression(key), expression(value)) if key else node("DoubleStarred", expression(value))


def expression(e):
    """Python's tree in the form of tilec's."""
    kind = type(e).__name__

    def make(kind, *children, **fields):
        return node(kind, *(expression(c) if isinstance(c, ast.AST) else c for c in children), **fields, place=e)

    match e:
        case None:
            return None
        case ast.Name():
            return make(kind, text=e.id)
        case ast.Constant(value=str() | bytes()):
            return make("String" if isinstance(e.value, str) else "Bytes", text=e.value)
        case ast.Constant():
            return make("Number", text=repr(e.value)) if type(e.value) in (int, float, complex) else make(repr(e.value))
        case ast.JoinedStr():
            return make("FString", *(part for part in e.values if part.value != ""))
        case ast.FormattedValue():
            return make("Field", e.value, e.format_spec, text=chr(e.conversion) if e.conversion > 0 else "")
        case ast.Tuple() | ast.List() | ast.Set():
            return make(kind, *e.elts)
        case ast.Dict():
            return make(kind, *map(pair, e.keys, e.values))
        case ast.Starred() | ast.Await() | ast.Yield() | ast.YieldFrom() | ast.Attribute():
            return make(kind, e.value, text=getattr(e, "attr", ""))
        case ast.Subscript():
            return make(kind, e.value, e.slice)
        case ast.Slice():
            return make(kind, e.lower, e.upper, e.step)
        case ast.Call():
            return make(kind, e.func, *call_arguments(e.args, e.keywords))
        case ast.keyword():
            return make("Keyword" if e.arg else "DoubleStarred", e.value, text=e.arg or "")
        case ast.UnaryOp():
            return make("Unary", e.operand, mark=spelling(e.op))
        case ast.BinOp():
            return make("Binary", e.left, e.right, mark=spelling(e.op))
        case ast.BoolOp():
            return make(f"Logical{type(e.op).__name__}", *e.values)
        case ast.Compare():
            steps = zip(e.ops, e.comparators, strict=True)
            return make(kind, e.left, *(make("Comparison", right, mark=spelling(op)) for op, right in steps))
        case ast.IfExp():
            return make("Conditional", e.test, e.body, e.orelse)
        case ast.NamedExpr():
            return make("Named", e.target, e.value)
        case ast.Lambda():
            return make(kind, e.body, *parameters(e.args))
        case ast.comprehension():
            return make("Clause", e.target, e.iter, *e.ifs)
        case ast.withitem():
            return make("As", e.context_expr, e.optional_vars)
        case ast.alias():
            return make("As", name(e.name), name(e.asname))
    element = pair(e.key, e.value) if kind == "DictComp" else e.elt
    return make(kind.replace("Comp", "For").removesuffix("Exp"), element, *e.generators)


def statement(s):
    kinds = {
        "Expr": "Expression",
        "FunctionDef": "Def",
        "ClassDef": "Class",
        "ExceptHandler": "Except",
        "match_case": "Case",
    }
    kind = type(s).__name__.removeprefix("Async").removesuffix("Star")
    kind, fields = kinds.get(kind, kind), dict(ast.iter_fields(s))

    def first(*names):
        return next((fields[each] for each in names if fields.get(each)), None)

    text = s.name.id if kind == "TypeAlias" else "." * fields.get("level", 0) + (first("name", "module") or "")
    value = None if kind == "Assert" else first("value", "test", "iter", "type", "subject", "guard")
    items = [
        name(each) if isinstance(each, str) else expression(each) for each in first("targets", "names", "items") or ()
    ]
    if kind in ("Assert", "Raise"):
        items = [expression(each) for each in fields.values() if each]
    elif kind in ("Def", "Class"):
        items = parameters(s.args) if kind == "Def" else list(call_arguments(s.bases, s.keywords))
    otherwise = [statement(each) for each in first("handlers", "orelse") or ()]
    for clause, block in [("Else", s.orelse), ("Finally", s.finalbody)] if kind == "Try" else ():
        otherwise += [(clause, "", "", None, None, None, None, [], [], list(map(statement, block)), [])] * bool(block)
    parts = map(expression, (first("target"), first("annotation", "returns"), value))
    decorators = list(map(expression, fields.get("decorator_list", ())))
    body = list(map(statement, first("body", "cases") or ()))
    return (
        kind,
        spelling(s.op) if "op" in fields else "",
        text,
        getattr(s, "lineno", None),
        *parts,
        items,
        decorators,
        body,
        otherwise,
    )


def decoded(text):
    return text.encode("latin-1").decode("utf-8", "surrogatepass")


def our_expression(e, is_placed=True):
    if e is None:
        return None
    kind, mark, text, line, column, *children = e
    if kind in ("Integer", "Real", "Imaginary"):
        kind, text = "Number", repr(ast.literal_eval(text))
    else:
        text = text.encode("latin-1") if kind == "Bytes" else decoded(text)
        text = text if kind in ("String", "Bytes") else unicodedata.normalize("NFKC", text)
    place = (line, column) if kind in PLACED and is_placed else None
    return (kind, mark, text, place, *(our_expression(child, is_placed) for child in children))


def our_statement(s):
    kind, mark, text, line, target, annotation, value, items, decorators, body, otherwise = s
    items = [our_expression(item, kind not in ("Import", "ImportFrom", "Global", "Nonlocal")) for item in items]
    parts = map(our_expression, (None if kind == "Case" else target, annotation, value))
    blocks = [list(map(our_statement, block)) for block in (body, otherwise)]
    line = None if kind in ("Else", "Finally", "Case") else line
    return (kind, mark, decoded(text), line, *parts, items, list(map(our_expression, decorators)), *blocks)


def both_trees(source):
    """Ours and Python's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = [statement(each) for each in ast.parse(source).body]
    return [our_statement(json.loads(line)) for line in syntax.dump("file.py", source).splitlines()], theirs


def main(folders):
    same = different = 0
    for path in (path for folder in folders for path in sorted(Path(folder).rglob("*.py"))):
        try:
            ours, theirs = both_trees(path.read_bytes())
        except (SyntaxError, RecursionError):
            continue
        except CompilationError as error:
            ours, theirs = error, None
        if ours == theirs:
            same += 1
        else:
            different += 1
            print(path, ours if theirs is None else next(a[3] for a, b in zip(ours, theirs, strict=False) if a != b))
    print(f"{same} files parse as Python parses them, and {different} do not")
    return different > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

"""Makes a failing case smaller, by trying edits of its syntax tree and keeping those after which it still fails."""

import ast
import time


def names_in(node):
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def kernel_of(tree):
    return next(each for each in tree.body if getattr(each, "name", None) == "kernel")


def statement_edits(tree):
    """Each edit is a list to change, a slice of it, and what replaces the slice."""
    for node in ast.walk(kernel_of(tree)):
        for block in (getattr(node, "body", []), getattr(node, "orelse", [])):
            for index, statement in reversed(list(enumerate(block))):
                yield block, slice(index, index + 1), [] if len(block) > 1 else [ast.Pass()]
                if isinstance(statement, (ast.For, ast.While, ast.If)):
                    first_trip = (
                        [ast.parse(f"{statement.target.id} = tl.cast(0, tl.int32)")]
                        if isinstance(statement, ast.For)
                        else []
                    )
                    yield block, slice(index, index + 1), first_trip + statement.body


def places_of_expressions(root):
    for node in ast.walk(root):
        for field, child in ast.iter_fields(node):
            if isinstance(child, ast.expr) and field not in ("func", "target"):
                yield vars(node), field
            elif isinstance(child, list) and field not in ("targets", "decorator_list"):
                yield from ((child, index) for index, each in enumerate(child) if isinstance(each, ast.expr))


def operands_of(node):
    if isinstance(node, ast.Call):
        return [*node.args[:3], *([node.func.value] if getattr(node.func, "attr", "") == "to" else [])]
    return (
        [node.left, node.right]
        if isinstance(node, ast.BinOp)
        else [node.operand]
        if isinstance(node, ast.UnaryOp)
        else []
    )


def expression_edits(tree):
    """Replaces an expression by one of its operands, and drops the optional arguments of calls."""
    for owner, key in list(places_of_expressions(kernel_of(tree))):
        node, is_indexed = owner[key], key == "value" and "slice" in owner
        for operand in operands_of(node):
            if not isinstance(operand, (ast.Tuple, ast.List)) and not (
                is_indexed and isinstance(operand, ast.Constant)
            ):
                yield owner, key, operand
        if isinstance(node, ast.Call):
            yield from ((node.keywords, slice(index, index + 1), []) for index in range(len(node.keywords)))
            if len(node.args) > 1 and getattr(node.func, "attr", "") in ("load", "store"):
                yield node.args, slice(len(node.args) - 1, None), []


def launch_edits(tree):
    """Lowers the numbers of warps, stages and programs."""
    for owner, key in places_of_expressions(tree.body[0]):
        if isinstance(getattr(owner[key], "value", None), int) and owner[key].value > 1:
            yield owner, key, ast.Constant(1)
            yield owner, key, ast.Constant(owner[key].value // 2)


def edited(text, find_edits):
    tree = ast.parse(text)
    for owner, key, replacement in list(find_edits(tree)):
        saved = owner.copy()
        owner[key] = replacement
        yield ast.unparse(tree)
        owner.clear()
        owner.update(saved) if isinstance(owner, dict) else owner.extend(saved)


def without_dead_code(text):
    """Drops the assignments that nothing uses."""
    tree = ast.parse(text)
    kernel = kernel_of(tree)
    read = {each.id for each in ast.walk(kernel) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)}
    for node in ast.walk(kernel):
        for block in filter(None, (getattr(node, "body", []), getattr(node, "orelse", []))):
            live = [each for each in block if not isinstance(each, ast.Assign) or names_in(each.targets[0]) & read]
            block[:] = [each for each in live if not isinstance(each, ast.Pass)] or [ast.Pass()]
    result = ast.unparse(tree)
    return result if result == text else without_dead_code(result)


def without_unused_arguments(text):
    """Drops the functions and arguments that the kernel does not name: all, or all but one, which may be the cause."""
    for spared in [None, *(each.arg for each in kernel_of(ast.parse(text)).args.args)]:
        tree = ast.parse(text)
        kernel, arguments = kernel_of(tree), tree.body[1].value
        used = names_in(kernel) | {"kernel", spared}
        kernel.args.args = [each for each in kernel.args.args if each.arg in used]
        kept = [(key, value) for key, value in zip(arguments.keys, arguments.values, strict=True) if key.value in used]
        arguments.keys, arguments.values = [key for key, _ in kept], [value for _, value in kept]
        tree.body = [each for each in tree.body if getattr(each, "name", "kernel") in used]
        yield ast.unparse(tree)


def with_halved_extents(text):
    """Halves every use of one power of two in the kernel."""
    constants = [each.value for each in ast.walk(kernel_of(ast.parse(text))) if isinstance(each, ast.Constant)]
    for extent in sorted({each for each in constants if each in [2**power for power in range(1, 15)]}, reverse=True):
        tree = ast.parse(text)
        for node in ast.walk(kernel_of(tree)):
            if isinstance(node, ast.Constant) and node.value == extent:
                node.value //= 2
        yield ast.unparse(tree)


def with_one_effect(text):
    """Keeps one store or atomic, and what it needs. This is the edit that removes the most."""
    count = sum(isinstance(node, ast.Expr) for node in ast.walk(ast.parse(text)))
    for kept in range(count if count > 1 else 0):
        tree = ast.parse(text)
        for index, node in enumerate([each for each in ast.walk(tree) if isinstance(each, ast.Expr)]):
            if index != kept:
                node.__class__ = ast.Pass
        yield without_dead_code(ast.unparse(tree))


PASSES = (
    with_one_effect,
    lambda text: [without_dead_code(text)],
    without_unused_arguments,
    lambda text: edited(text, statement_edits),
    lambda text: edited(text, launch_edits),
    lambda text: edited(text, expression_edits),
    with_halved_extents,
    without_unused_arguments,
)


def shrink(text, still_fails, seconds=60):
    """The smallest text found, in about that time, for which `still_fails` holds."""
    deadline = time.monotonic() + seconds
    text, tried = ast.unparse(ast.parse(text)), set()
    previous = None
    while text != previous:
        previous = text
        for candidates_of in PASSES:
            candidates, position = list(candidates_of(text)), 0
            while position < len(candidates) and time.monotonic() < deadline:
                candidate = candidates[position]
                if candidate != text and candidate not in tried and still_fails(candidate):
                    text, candidates = candidate, list(candidates_of(candidate))
                else:
                    position += 1
                tried.add(candidate)
    return text.replace("\n\n@jit", "\n\n\n@jit") + "\n"

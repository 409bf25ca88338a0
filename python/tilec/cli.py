"""The `tilec` command."""

from __future__ import annotations

import argparse
import importlib
import os
import runpy
import sys
from collections.abc import Sequence
from types import TracebackType

import tilec
from tilec._core import runtime as core

_PROGRAM_USAGE = "%(prog)s [OPTIONS] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGS...]"

_TOOLS = {
    "check": "run a program under the sanitizer, and exit with 1 on a finding",
    "profile": "show what each line of a program's kernels costs, and why",
    "compare": "run a program, and replay its launches under Triton too, for results and times",
    "tune": "run a program, and find faster launch options for its kernels",
}
"""Commands whose module `tilec.NAME.cli` has `add_arguments(parser)` and `run(args, run_program) -> int`."""

_ENVIRONMENT = {
    "enable": "make `import triton` give tilec in every process of this Python environment",
    "disable": "undo `tilec enable`",
    "info": "show the compiler that `import triton` gives, the device, the driver, the assembler and the cache",
}
"""Commands that are functions of `tilec.environment`."""


def _add_program(parser: argparse.ArgumentParser) -> None:
    # As for `python`, every word after the script or the module is the program's.
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module, as `python -m` does")
    parser.add_argument("-c", dest="code", nargs=argparse.REMAINDER, help="run a string, as `python -c` does")
    parser.add_argument(
        "script", nargs=argparse.REMAINDER, help="a Python file, or a command on PATH, and its arguments"
    )


def _make_parser(command: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tilec", description="Runs Triton programs with tilec.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"tilec {core.build_identity()}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    summary = "run a Python program in which `import triton` gives tilec"
    run = commands.add_parser("run", help=summary, description=summary, usage=_PROGRAM_USAGE, allow_abbrev=False)
    run.add_argument("--device", choices=["cuda", "cpu", "sim"], help="default: cuda if there is a GPU, else cpu")
    run.add_argument("--arch", help="such as sm_80; default: the GPU's own, or sm_90 without one")
    _add_program(run)

    for name, summary in _TOOLS.items():
        if os.path.isdir(os.path.join(tilec.__path__[0], name)):
            tool = commands.add_parser(
                name, help=summary, description=summary, usage=_PROGRAM_USAGE, allow_abbrev=False
            )
            if name == command:  # Importing a tool takes time that `tilec run` should not pay.
                importlib.import_module(f"tilec.{name}.cli").add_arguments(tool)
            _add_program(tool)

    for name, summary in _ENVIRONMENT.items():
        commands.add_parser(name, help=summary, description=summary)
    summary = "check a few hundred kernels on this GPU against the CPU, and write a report"
    selftest = commands.add_parser("selftest", help=summary, description=summary, allow_abbrev=False)
    if command == "selftest":
        importlib.import_module("tilec.selftest.cli").add_arguments(selftest)
    cache = commands.add_parser("cache", help="look at or empty the cache of compiled kernels")
    cache.add_argument("action", choices=["info", "clear"])
    return parser


def _split_program(words: list[str]) -> tuple[list[str], list[str]]:
    """Sets aside everything from `--` on, which argparse would otherwise take from the program."""
    at = words.index("--") if "--" in words else len(words)
    return words[:at], words[at:]


def _select_device(args: argparse.Namespace) -> None:
    """Goes through the environment, which child processes inherit, and leaves the driver unopened for now."""
    if arch := getattr(args, "arch", None):
        core.parse_architecture(arch)
        os.environ["TILEC_ARCH"] = arch
    if device := getattr(args, "device", None):
        os.environ["TILEC_DEVICE"] = device


def run_program(args: argparse.Namespace) -> None:
    """Installs tilec and runs the program as `python` would. Its exceptions, SystemExit included, pass through."""
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]  # The folder of this command itself.
    if args.module:
        sys.argv = args.module
        sys.path.insert(0, os.getcwd())
    elif args.code:
        sys.argv = ["-c", *args.code[1:]]
        sys.path.insert(0, "")
    else:
        sys.argv = args.script
        sys.path.insert(0, os.path.dirname(os.path.realpath(args.script[0])))
    tilec.install()

    if args.module:
        runpy.run_module(args.module[0], run_name="__main__", alter_sys=True)
    elif args.code:
        _run_as_main(args.code[0].encode(), "<command>")
    elif os.path.isdir(args.script[0]):
        runpy.run_path(args.script[0], run_name="__main__")
    else:
        with open(args.script[0], "rb") as file:
            source = file.read()
        _run_as_main(source, os.path.abspath(args.script[0]))


def _run_as_main(source: bytes, path: str) -> None:
    """Unlike runpy, this leaves the module in place afterwards, for threads, `atexit` and pickling."""
    module = type(sys)("__main__")
    if os.path.exists(path):
        module.__file__ = path
    else:
        import linecache

        linecache.cache[path] = (len(source), None, source.decode().splitlines(keepends=True), path)
    sys.modules["__main__"] = module
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _program_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Drops the frames of this command from the top of a traceback."""
    while traceback is not None and traceback.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        traceback = traceback.tb_next
    return traceback


def _find_command(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Looks on PATH for what is not a script here. `run` becomes the command, and a tool needs it to be in Python."""
    import shutil

    name = args.script[0]
    if os.path.isfile(name) or os.path.isfile(os.path.join(name, "__main__.py")):
        return
    if (path := shutil.which(name)) is None:
        parser.exit(2, f"tilec: cannot open {name}: no such file\n")
    if args.command == "run":
        tilec.install()
        os.execv(path, args.script)
    with open(path, "rb") as file:
        start = file.read(512)
    if not (start.startswith(b"#!") and b"python" in start):
        parser.exit(2, f"tilec: {path} is not a Python script, which `tilec {args.command}` needs\n")
    args.script[0] = path


def _cache(action: str) -> None:
    folder = core.cache_folder()
    entries, size = core.clear_cache() if action == "clear" else core.cache_usage()
    amount = f"{entries} {'entry' if entries == 1 else 'entries'}, {size / 1e6:.1f} MB"
    print(f"removed {amount}, from {folder}" if action == "clear" else f"{folder}: {amount}")


def main(argv: Sequence[str] | None = None) -> int:
    words, rest = _split_program(list(sys.argv[1:] if argv is None else argv))
    parser = _make_parser(words[0] if words else None)
    args = parser.parse_args(words)
    if args.command == "cache":
        _cache(args.action)
        return 0
    if args.command in (*_ENVIRONMENT, "selftest"):
        try:
            if args.command == "selftest":
                _select_device(args)
                return int(importlib.import_module("tilec.selftest.cli").run(args))
            getattr(importlib.import_module("tilec.environment"), args.command)()
        except (tilec.TritonError, OSError) as error:
            parser.exit(1, f"tilec: {error}\n")
        return 0

    program = args.module or args.code or args.script
    program += rest if program else rest[1:]
    if not program:
        parser.error(f"{args.command} needs a script, -m MODULE or -c CODE")
    try:
        _select_device(args)
    except tilec.TritonError as error:
        parser.error(str(error))
    if program is args.script and (os.sep not in program[0] or not os.path.exists(program[0])):
        _find_command(parser, args)

    try:
        if args.command == "run":
            run_program(args)
            return 0
        return int(importlib.import_module(f"tilec.{args.command}.cli").run(args, lambda: run_program(args)))
    except Exception as error:
        traceback = _program_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 1

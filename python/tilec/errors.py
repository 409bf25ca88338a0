"""The exceptions that tilec raises. Those that Triton also has keep its names."""

from __future__ import annotations


class TritonError(Exception):
    """A fault in a kernel, its arguments or the machine. `str(error)` is the whole report."""

    message: str = ""
    """The report's first line, without the location."""
    file: str | None = None
    line: int | None = None
    column: int | None = None


class CompilationError(TritonError):
    """The kernel's source cannot be compiled."""

    @property
    def error_message(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    """`tl.static_assert` failed. The autotuner skips such a config."""


class UnsupportedLanguageConstruct(CompilationError):
    """The kernel uses Python that has no meaning in a kernel."""


class LaunchError(TritonError, RuntimeError, ValueError):
    """The arguments, the grid or the machine do not allow a launch. Triton raises either built-in base for these."""


class ArgumentError(TritonError, TypeError, KeyError):
    """A launch's arguments do not fit the kernel's parameters. Triton raises either built-in base for these."""

    __str__ = Exception.__str__


class ExecutionError(TritonError, RuntimeError):
    """A kernel failed while it ran on the CPU executor or the simulator."""


class InterpreterError(TritonError):
    """What Triton's interpreter raises. It is here for code that catches it."""


class OutOfResources(TritonError):
    """The kernel needs more of a resource than the device has. The autotuner skips such a config."""

    def __init__(self, required: int, limit: int, name: str, report: str = "") -> None:
        super().__init__(required, limit, name, report)
        self.required = required
        self.limit = limit
        self.name = name

    def __str__(self) -> str:
        return self.args[3] or (
            f"out of resource: {self.name}: the kernel needs {self.required}, and the limit is {self.limit}\n"
            "  help: use smaller tiles, fewer warps or a lower num_stages"
        )


class PTXASError(TritonError):
    """NVIDIA's assembler refused the PTX, which usually means that some inline assembly is wrong."""


class AutotunerError(TritonError):
    """Autotuning has no config to choose from."""


class InternalError(RuntimeError):
    """A bug in tilec."""

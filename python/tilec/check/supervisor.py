"""Waits for a checked program and for the processes that it leaves behind."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER = 1, 36
_FORWARDED = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_FROM_KERNEL = 0x80  # SI_KERNEL: the terminal sent it, and to the program too.

PATIENCE_S = 10
"""How long a process that is left behind may go without a launch, before it is taken for a daemon."""


def _control(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def fork() -> int:
    """As `os.fork`. The parent inherits its orphaned descendants, and gets no signal until it waits."""
    _control(_SET_CHILD_SUBREAPER, 1)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (*_FORWARDED, signal.SIGCHLD))
    child = os.fork()
    if child == 0:
        _control(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return child


def wait_for(child: int) -> int:
    """Passes signals on until it ends. Gives its exit status, or the negative of the signal that ended it."""
    while (ended := os.waitpid(child, os.WNOHANG))[0] == 0:
        caught = signal.sigwaitinfo((*_FORWARDED, signal.SIGCHLD))
        if caught.si_signo != signal.SIGCHLD and caught.si_code != _FROM_KERNEL:
            os.kill(child, caught.si_signo)
    return os.waitstatus_to_exitcode(ended[1])


def wait_for_orphans(has_news: Callable[[], bool], patience_s: float = PATIENCE_S) -> list[str]:
    """Gives the commands of those that are still running when patience or a signal ends the wait."""
    deadline = time.monotonic() + patience_s
    with contextlib.suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] != 0:
                continue
            if has_news():
                deadline = time.monotonic() + patience_s
            if time.monotonic() > deadline or signal.sigtimedwait(_FORWARDED, 0.01) is not None:
                return _children()
    return []


def _children() -> list[str]:
    commands = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                commands.append(os.fsdecode((process / "cmdline").read_bytes()).replace("\0", " ").strip()[:100])
    return commands

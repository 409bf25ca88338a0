"""The sanitizer. This module is callable: `with tilec.check(): ...` checks the launches inside the block."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType

from tilec.check.findings import KINDS, Finding
from tilec.check.report import CheckError, Report

__all__ = ["KINDS", "CheckError", "Finding", "Report", "check"]


@contextmanager
def check(
    *, symbolic: bool = False, nan: bool = False, suppress: Iterable[str] = (), raises: bool = True
) -> Iterator[Report]:
    """Runs every launch inside the block, in threads and children too, under the sanitizer, and gives the report.

    With `symbolic`, launches are proved and not run. With `nan`, a NaN that is stored is traced to where it was made.
    `suppress` names kinds to leave out. If `raises`, leaving the block with a finding raises CheckError, also in the
    place of an exception that the finding may have caused.
    """
    from tilec.check.session import Session

    session = Session(symbolic=symbolic, nan=nan, suppress=suppress)
    try:
        with session.active_in_children():
            yield session.report
    except Exception as error:
        if raises and session.report.findings:
            raise CheckError(session.report) from error
        raise
    if raises and session.report.findings:
        raise CheckError(session.report)


class _CallableModule(ModuleType):
    __call__ = staticmethod(check)


sys.modules[__name__].__class__ = _CallableModule

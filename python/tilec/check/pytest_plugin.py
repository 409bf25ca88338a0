"""`pytest --tilec-check`, which fails each test that launches a faulty kernel."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack

import pytest

import tilec


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilec")
    group.addoption("--tilec-check", action="store_true", help="run Triton kernels with tilec, under its sanitizer")
    group.addoption("--tilec-suppress", metavar="KINDS", action="append", default=[], help="such as race,masked-lane")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest may import Triton.
    if early_config.known_args_namespace.tilec_check:
        tilec.install()


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("tilec_check"):
        return
    from tilec.check.fresh_memory import tracking_allocations
    from tilec.check.suppression import parse_kinds

    try:
        suppress = parse_kinds(config.getoption("tilec_suppress"))
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    tilec.install()
    whole_run = ExitStack()
    config.add_cleanup(whole_run.close)
    if not suppress & {"uninitialized", "empty-memory"}:
        whole_run.enter_context(tracking_allocations())
    config.pluginmanager.register(_Checker(suppress))


class _Checker:
    """Checks a test's fixtures and its body apart, so that a finding counts against the right one."""

    def __init__(self, suppress: frozenset[str]) -> None:
        self._suppress = suppress

    def _checked(self) -> Generator[None, None, None]:
        from tilec.check.session import Session

        session = Session(suppress=self._suppress)
        try:
            with session.active():
                yield
        finally:
            if session.report.findings:
                pytest.fail(str(session.report), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        yield from self._checked()

"""`pytest --tilec-check`, which fails each test that launches a faulty kernel."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

import tilec

_NAME = "tilec-checker"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tilec")
    group.addoption("--tilec-check", action="store_true", help="run Triton kernels with tilec, under its sanitizer")
    group.addoption("--tilec-suppress", metavar="KINDS", action="append", default=[], help="such as race,masked-lane")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest may import Triton, and launch."""
    if early_config.known_args_namespace.tilec_check:
        _start(early_config, early_config.known_args_namespace.tilec_suppress)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("tilec_check") and not config.pluginmanager.has_plugin(_NAME):
        _start(config, config.getoption("tilec_suppress"))


def _start(config: pytest.Config, suppress: list[str]) -> None:
    try:
        checker = _Checker(suppress)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    config.add_cleanup(checker.whole_run.close)
    config.pluginmanager.register(checker, _NAME)


class _Checker:
    """Checks a test's fixtures and its body apart, so that a finding counts against the right one."""

    def __init__(self, suppress: list[str]) -> None:
        from tilec.check import mailbox
        from tilec.check.session import Session

        self._session = Session(suppress=suppress)
        tilec.install()
        self.whole_run = ExitStack()
        self.whole_run.enter_context(self._session.active())
        opened = mailbox.opened(self._session.take, symbolic=False, nan=False, suppress=self._session.suppress)
        self._mailbox = self.whole_run.enter_context(opened)
        self._outside_tests = self._session.report
        self._launches = 0
        self._verdict = ""

    def _checked(self) -> Generator[None, None, None]:
        self._mailbox.collect()
        report = self._session.report = type(self._outside_tests)()
        try:
            yield
        finally:
            self._mailbox.collect()
            self._session.report = self._outside_tests
            self._launches += report.launches
            for phrase in report.unchecked:
                self._outside_tests.add_unchecked(phrase)
            if report.findings:
                pytest.fail(str(report), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield from self._checked()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        yield from self._checked()

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Reports on collection and on what came between tests. Under xdist, every worker's reports come here."""
        from tilec.check.report import NO_LAUNCH

        if hasattr(session.config, "workerinput") or session.config.option.collectonly:
            return
        self._mailbox.collect()
        report = self._outside_tests
        report.launches += self._launches
        is_passing = session.exitstatus == pytest.ExitCode.OK
        self._verdict = NO_LAUNCH if is_passing and not report.launches else str(report)
        if not report.findings and not is_passing:
            self._verdict = "\n".join(self._verdict.splitlines()[:-1])  # The tests have their own.
        if is_passing and (report.findings or not report.launches):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._verdict:
            terminalreporter.write_line(self._verdict)

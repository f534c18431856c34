"""Turn a skip into a failure unless its reason is listed, so that CI cannot lose a test unseen.

The variable ``ALLOWED_SKIPS`` names the list. Without it, any test may skip. Each line is a whole
reason, in which ``*`` stands for any text. Lines that begin with ``#`` are comments.
"""

import os
from fnmatch import fnmatchcase
from pathlib import Path

import pytest


class SkipGuard:
    """A pytest plugin that holds skips to the reasons in the file `path`."""

    def __init__(self, path):
        self.path = path
        lines = Path(path).read_text(encoding='utf-8').splitlines()
        self.patterns = [line for line in lines if line and not line.startswith('#')]

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self):
        outcome = yield
        self._check(outcome.get_result())

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self):
        outcome = yield
        self._check(outcome.get_result())

    def _check(self, report):
        # pytest also reports an expected failure as skipped.
        if not report.skipped or hasattr(report, 'wasxfail'):
            return
        _file, _line, text = report.longrepr
        reason = text.removeprefix('Skipped: ')
        if not any(fnmatchcase(reason, pattern) for pattern in self.patterns):
            report.outcome = 'failed'
            report.longrepr = f'Skipped for a reason that {self.path} does not list: {reason}'


def pytest_configure(config):
    if path := os.environ.get('ALLOWED_SKIPS'):
        config.pluginmanager.register(SkipGuard(path))

"""The pytest option that accepts a change, and what an assertion knows of the running test."""

from __future__ import annotations

import itertools
import re
import tempfile
from pathlib import Path
from typing import Any

OPTION = '--accept-recordings'
_PROPERTY = 'recordings'
_FOLDER = 'recording_reports'
#: The running test, if any. There are several only if a test runs pytest in its own process.
_running: list[Any] = []


def pytest_addoption(parser: Any) -> None:
    """Declare the option."""
    parser.getgroup('skelarm_recording').addoption(
        OPTION,
        action='store_true',
        help='let assert_recordings_match replace each expected file that is missing or differs',
    )


def pytest_runtest_setup(item: Any) -> None:
    """Remember the test."""
    _running.append(item)


def pytest_runtest_logfinish(nodeid: str) -> None:
    """Forget the test."""
    _running[:] = [item for item in _running if item.nodeid != nodeid]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """List the files that were replaced, and what passing tests could not compare."""
    lines = [
        f'{report.nodeid}: {text}'
        for report in itertools.chain(*terminalreporter.stats.values())
        if getattr(report, 'when', '') == 'teardown'
        for name, text in report.user_properties
        if name == _PROPERTY
    ]
    if lines:
        terminalreporter.section(_PROPERTY)
        terminalreporter.write_line('\n'.join(dict.fromkeys(lines)))


def is_asked() -> bool:
    """Return whether pytest runs with the option."""
    return bool(_running and _running[-1].config.getoption(OPTION))


def tell(text: str) -> None:
    """Put a line in pytest's summary and JUnit file, or else print it."""
    if _running:
        _running[-1].user_properties.append((_PROPERTY, text))
    else:
        print(text)


def report_path() -> Path:
    """Return a free name for a report: beside the JUnit file, which colcon asks for, if any."""
    item = _running[-1] if _running else None
    if item and (results := item.config.getoption('xmlpath', None)):
        folder = (item.config.invocation_params.dir / Path(results).expanduser()).parent / _FOLDER
    else:
        folder = Path(tempfile.mkdtemp(prefix=f'{_FOLDER}_'))
    stem = re.sub(r'[^\w-]+', '_', item.name, flags=re.ASCII)[:100] if item else 'comparison'
    path = folder / f'{stem}.html'
    number = 1
    while path.exists():
        number += 1
        path = folder / f'{stem}-{number}.html'
    return path

"""Fixtures for all tests."""

import os
from pathlib import Path
from typing import NamedTuple

import pytest
from support.processes import Spawner

from skelarm_recording.cli.main import main
from skelarm_recording.testing.domain import private_domain

PROJECT = Path(__file__).resolve().parents[1]


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope='session')
def project():
    """The top folder of the checkout."""
    return PROJECT


@pytest.fixture(scope='session')
def shared():
    """The folder of reference and public files, which are not part of the project."""
    folder = PROJECT.parent / 'shared'
    if not (folder / 'reference').is_dir():
        pytest.skip(f'the reference files are not in {folder}')
    return folder


@pytest.fixture
def ros_domain(monkeypatch, tmp_path_factory):
    """A ROS domain of this test's own, set in the environment. Skips where there is no ROS."""
    pytest.importorskip('rclpy')
    with private_domain() as domain:
        for name, value in domain.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv('ROS_LOG_DIR', str(tmp_path_factory.mktemp('ros_log')))
        yield domain


@pytest.fixture
def spawn(ros_domain, tmp_path_factory):
    """Start processes in the test's ROS domain, and end them after the test."""
    spawner = Spawner(tmp_path_factory.mktemp('output'))
    yield spawner
    spawner.close()


@pytest.fixture
def run_cli(capsys):
    """Run the command in this process, and return its exit code, stdout and stderr."""

    def run(*words):
        capsys.readouterr()
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(scope='session')
def session_folder(tmp_path_factory):
    """A folder that the workers of one pytest-xdist run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if 'PYTEST_XDIST_WORKER' in os.environ else base

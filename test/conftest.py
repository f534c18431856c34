"""Fixtures for all tests."""

import contextlib
import fcntl
import functools
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

# Before pytest 7, as on Humble, there is no setting that does this.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
sys.path.insert(0, str(Path(__file__).resolve().parent))

from support.demo_recording import make_demo_run
from support.paths import PROJECT
from support.peers import run_under
from support.processes import Spawner

from skelarm_recording.cli.main import main
from skelarm_recording.testing import fixtures

pytest_plugins = ['support.skips']
users_ros_domain = fixtures.ros_domain
# colcon sets this, and each of the many processes that the tests start would compile its modules.
os.environ.pop('PYTHONDONTWRITEBYTECODE', None)

#: A test that needs ROS or a browser is slow with no marker of its own.
SLOW_FIXTURES = {'ros_domain', 'custom_msgs', 'driver'}


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker('slow')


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
        pytest.skip('the reference files are not in ../shared')
    return folder


@pytest.fixture
def ros_domain(users_ros_domain):
    """The fixture that users get, but skipping where there is no ROS."""
    pytest.importorskip('rclpy')
    return users_ros_domain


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


@pytest.fixture(scope='session')
def custom_msgs(session_folder):
    """The module ``skelarm_test_msgs.msg``, with Report and Reading, for children too."""
    pytest.importorskip('rclpy')
    if not shutil.which('c++'):
        pytest.skip('building a message package needs a C++ compiler')
    pytest.importorskip('rosidl_generator_c.cli', reason='the rosidl generators are not installed')

    def build(prefix):
        prefixes = os.environ.get('AMENT_PREFIX_PATH', '').split(os.pathsep)
        environment = {**os.environ, 'AMENT_PREFIX_PATH': _joined(*prefixes, sys.prefix)}
        script = PROJECT / 'test' / 'support' / 'custom_msgs.py'
        command = [sys.executable, script, prefix]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        if done.returncode and (distribution := os.environ.get('ROS_DISTRO')):
            pytest.skip(f'the generators of {distribution} failed: {done.stderr[-300:]}')
        assert done.returncode == 0, done.stderr

    prefix = made_once(session_folder / 'custom_msgs', build)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(prefix / 'python')
        for name, folder in {'PYTHONPATH': prefix / 'python', 'AMENT_PREFIX_PATH': prefix}.items():
            patch.setenv(name, _joined(os.environ.get(name), folder))
        yield importlib.import_module('skelarm_test_msgs.msg')


def _joined(*folders):
    return os.pathsep.join(str(folder) for folder in folders if folder)


def made_once(folder, make):
    """Have one worker fill `folder` while the others wait, and return it."""
    with folder.with_suffix('.lock').open('w') as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix('.done').exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            make(folder)
            folder.with_suffix('.done').touch()
    return folder


@pytest.fixture(scope='session')
def skelarm():
    """Run a script under the real skelarm, which needs a Python of its own, and parse its JSON."""
    return functools.partial(run_under, 'SKELARM_PYTHON')


@pytest.fixture(scope='session')
def demo_run(session_folder):
    """A folder, to be left unchanged, with 3 s of the demo robot in run.lac and run.sklog.npz."""
    return made_once(session_folder / 'demo_run', make_demo_run)


@pytest.fixture(autouse=True)
def _own_pytest_options(monkeypatch):
    """Keep the options that ``colcon test`` sets from a pytest that a test starts."""
    monkeypatch.delenv('PYTEST_ADDOPTS', raising=False)


@pytest.fixture
def audience(ros_domain):
    from support.audience import Audience

    with contextlib.closing(Audience()) as node:
        yield node


@pytest.fixture
def speaker(ros_domain):
    from support.speaker import Speaker

    with contextlib.closing(Speaker()) as node:
        yield node


@pytest.fixture
def record(spawn, tmp_path):
    def start(*words, **options):
        return spawn('skelarm_recording', 'record', '-o', tmp_path / 'run', *words, **options)

    return start

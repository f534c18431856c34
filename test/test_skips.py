"""A test that skips for a reason that is not listed fails the run."""

import os
import subprocess
import sys

import pytest
from support.paths import PROJECT

SKIPS = {
    'test': "def test_it(): pytest.skip('no lidar here')",
    'marker': "@pytest.mark.skipif(True, reason='no lidar here')\ndef test_it(): pass",
    'fixture': "@pytest.fixture\ndef f(): pytest.skip('no lidar here')\ndef test_it(f): pass",
    'module': "pytest.importorskip('absent_lidar_driver', reason='no lidar here')",
}

pytestmark = pytest.mark.slow


def run_pytest(folder, sources, allowed, *options):
    """Run one test that passes and a module for each source, with `allowed` as the list."""
    (folder / 'test_passes.py').write_text('def test_it(): pass\n')
    for number, source in enumerate(sources):
        (folder / f'test_{number}.py').write_text(f'import pytest\n{source}\n')
    (folder / 'allowed.txt').write_text(allowed)
    environment = {
        **os.environ,
        'ALLOWED_SKIPS': str(folder / 'allowed.txt'),
        'PYTHONPATH': str(PROJECT / 'test'),
        'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1',
    }
    command = [sys.executable, '-m', 'pytest', '-p', 'support.skips', *options]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize('where', SKIPS)
def test_a_reason_that_is_not_listed_fails_the_run_and_is_named(tmp_path, where):
    done = run_pytest(tmp_path, [SKIPS[where]], '# no lidar here\nno lidar\nno camera*\n')
    assert done.returncode in (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED)
    assert 'does not list: no lidar here' in done.stdout


@pytest.mark.parametrize('where', ['test', 'module'])
def test_it_also_fails_in_a_worker_of_xdist(tmp_path, where):
    pytest.importorskip('xdist')
    done = run_pytest(tmp_path, [SKIPS[where]], '', '-p', 'xdist.plugin', '-n', '1')
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert 'does not list: no lidar here' in done.stdout


def test_a_listed_reason_skips(tmp_path):
    done = run_pytest(tmp_path, SKIPS.values(), 'no camera\nno lidar*\n')
    assert done.returncode == 0, done.stdout
    assert '1 passed, 4 skipped' in done.stdout


def test_this_suite_has_the_guard(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin('support.skips')

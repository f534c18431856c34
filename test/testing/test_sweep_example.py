"""``examples/arm_sweep``, as its user runs it."""

import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image


def test_the_sweep_ends_in_a_table_a_plot_and_results_for_colcon(ros_domain, project, tmp_path):
    pytest.importorskip('colcon_ros')
    pytest.importorskip('matplotlib')
    shutil.copytree(project / 'examples' / 'arm_sweep', tmp_path / 'src')
    environment = {
        **os.environ,
        'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1',
        'PYTEST_PLUGINS': 'skelarm_recording.testing.fixtures',
    }

    def colcon(*words):
        command = [sys.executable, '-m', 'colcon', *words]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=240
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    colcon('build')
    colcon('test', '--return-code-on-test-failure', '--event-handlers', 'console_direct+')
    # Each of three runs is sound, has two metrics and meets two assertions.
    assert 'gate.xml: 15 tests, 0 errors, 0 failures' in colcon('test-result', '--all')
    results = tmp_path / 'build' / 'arm_sweep' / 'sweep'
    table = pd.read_csv(results / 'table.csv')
    assert table['labels.speed'].tolist() == [0.5, 1.0, 1.5]
    assert (table[['error', 'torque']] > 0).all(axis=None)
    with Image.open(results / 'sweep.png') as picture:
        assert picture.format == 'PNG'

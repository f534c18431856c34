"""Run the demo robot at three speeds, and end with a table, a plot and a JUnit file."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SPEEDS = (0.5, 1.0, 1.5)
# Or, with ros2run: ['ros2', 'run', 'skelarm_recording', 'demo_robot']
ROBOT = [sys.executable, '-m', 'skelarm_recording.ros.demo_robot']
METRICS = ['--metric', 'error=max(abs(tracking.elbow))', '--metric', 'torque=max(abs(tau.elbow))']
# The servo lags in proportion to the speed, and the motor gives 15 N m.
GATE = ['--assert', 'error < 0.4 * labels.speed', '--assert', 'torque < 12']


@pytest.fixture
def results(request, tmp_path):
    """An empty folder. Under colcon it is in build/arm_sweep, where test-result looks."""
    report = request.config.option.xmlpath
    folder = (Path(report).parent if report else tmp_path) / 'sweep'
    shutil.rmtree(folder, ignore_errors=True)
    (folder / 'runs').mkdir(parents=True)
    return folder


def test_the_arm_follows_its_targets_at_every_speed(simulate, results):
    for speed in SPEEDS:
        run = simulate(
            [*ROBOT, '--ros-args', '-p', f'speed:={speed}'],
            ['/joint_states', '/joint_targets'],
            duration=1.0,
            use_sim_time=True,
            labels=[f'speed={speed}'],
        )
        shutil.copy(run.path, results / 'runs' / f'speed_{speed}.lac')

    def recording(*words, **options):
        command = [sys.executable, '-m', 'skelarm_recording', *words, *METRICS]
        subprocess.run(command, cwd=results, check=True, **options)

    with open(results / 'table.csv', 'w') as table:
        recording('ls', 'runs', '--csv', stdout=table)
    recording(
        'plot', 'runs', '--by', 'labels.speed', '--channels', 'tracking.elbow', '-o', 'sweep.png'
    )
    recording('check', 'runs', *GATE, '--junit-xml', 'gate.xml')

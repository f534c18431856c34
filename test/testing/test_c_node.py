"""Replays into a node that is not rclpy, and that has a thread for its clock as rclcpp has."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support.paths import PROJECT

pytest.importorskip('rclpy')

from skelarm_recording import RecordingError
from skelarm_recording.testing import fixtures

replay = fixtures.replay
REACH = PROJECT / 'examples' / 'replay_test' / 'reach.lac'
#: Joint states come at 0.01 s and then every 0.02 s.
SHORT = {'duration': 0.39, 'topics': '/joint_states'}
PACKAGES = ('geometry_msgs', 'rcl_interfaces', 'rosgraph_msgs', 'sensor_msgs')


@pytest.fixture(scope='module')
def c_node(tmp_path_factory):
    if not shutil.which('cc'):
        pytest.skip('the node on rcl needs a C compiler')
    prefixes = [*filter(None, os.environ.get('AMENT_PREFIX_PATH', '').split(':')), sys.prefix]
    ros = next((Path(each) for each in prefixes if Path(each, 'include/rcl').is_dir()), None)
    if ros is None:
        pytest.skip('the headers of rcl are not installed')
    headers = [path for path in (ros / 'include').iterdir() if (path / path.name).is_dir()]
    kinds = ('generator_c', 'typesupport_c')
    libraries = ['rcl', 'rcutils', *(f'{p}__rosidl_{kind}' for p in PACKAGES for kind in kinds)]
    # The wheels' libraries of messages call into Python, though no C program gets that far.
    python = Path(*sysconfig.get_config_vars('LIBDIR', 'INSTSONAME'))
    if '.so' not in python.name or not python.exists():
        pytest.skip('the node on rcl needs a shared libpython')
    program = tmp_path_factory.mktemp('c_node') / 'rcl_node'
    command = ['cc', PROJECT / 'test/support/rcl_node.c', '-o', program, '-pthread']
    command += [f'-I{folder}' for folder in headers]
    command += [f'-Wl,--allow-shlib-undefined,--no-as-needed,-rpath,{python.parent}', python]
    command += [f'-L{ros / "lib"}', *(f'-l{name}' for name in libraries)]
    subprocess.run(command, check=True)
    return program


@pytest.mark.parametrize(('mode', 'step'), [('answer', 0.0), ('bare', 0.01)])
def test_each_message_finds_the_clock_at_its_own_time(replay, c_node, mode, step):
    table = replay(REACH, [c_node, mode], '/out', step=step, **SHORT).table('/out')
    np.testing.assert_allclose(table['point.x'], 0.01 + 0.02 * np.arange(20))
    np.testing.assert_allclose(table['time'], 0.02 * np.arange(20), atol=1e-9)
    assert table['point.y'].tolist() == list(range(1, 21))


@pytest.mark.parametrize(
    ('mode', 'timeout', 'cause'),
    [
        ('events', 30.0, '/c_node cannot be stepped: /out had a message while the clock stood'),
        ('hang', 2.0, '/c_node, which has no parameter services, did not finish'),
    ],
)
def test_a_node_that_cannot_be_stepped_is_an_error(replay, c_node, mode, timeout, cause):
    with pytest.raises(RecordingError, match=cause):
        replay(REACH, [c_node, mode], '/out', step=0.01, timeout=timeout, **SHORT)

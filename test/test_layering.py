"""Which package may import which."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import skelarm_recording

PACKAGE = Path(skelarm_recording.__file__).parent
#: Each imports only itself and those before it.
LAYERS = [
    *('version', 'errors', 'extras', 'background', 'memory', 'files', 'text', 'setting'),
    *('messages', 'robot', 'recording', 'sampling', 'series', 'entities', 'formats', 'writing'),
    *('reading', 'convert', 'recorder', 'playback', 'analysis', 'viewer', 'demo', 'lac'),
    *('plots', 'ros', 'testing', 'cli', '__init__', '__main__'),
]
#: `Recording.evaluate` is a method for its users' sake, and only calls the layer that does it.
UPWARD_IMPORT = 'recording.recording', 'series.evaluation'
ROS_LIBRARIES = ('rclpy', 'rcl_interfaces', 'rosidl_', 'launch', 'std_srvs', 'ament_', 'ros2cli')
HEAVY = ('pandas', 'matplotlib', 'h5py', 'av', 'pyarrow', 'rerun', 'rosbags', 'aiohttp', 'mujoco')
SOURCES = {
    '.'.join(path.relative_to(PACKAGE).with_suffix('').parts).removesuffix('.__init__'): path
    for path in sorted(PACKAGE.rglob('*.py'))
}


def imports(source):
    """Yield the dotted name of each import, also those in functions and for type checking."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f'{"." * node.level}{node.module}.{alias.name}' for alias in node.names)


def own_module(name):
    """Return the module of this package that an import names, or None."""
    top, *parts = name.split('.')
    if top == 'skelarm_recording':
        prefixes = ('.'.join(parts[:count]) for count in range(len(parts), 0, -1))
        return next((prefix for prefix in prefixes if prefix in SOURCES), '__init__')


def breaches(layer, source):
    """Yield the imports that code in `layer` must not have."""
    for name in imports(source):
        top = name.partition('.')[0]
        module = own_module(name)
        is_ros = top.startswith(ROS_LIBRARIES) or top.endswith('_msgs')
        is_upward = module and LAYERS.index(module.partition('.')[0]) > LAYERS.index(layer)
        if not top or is_upward or (is_ros and layer != 'ros'):
            yield name


@pytest.mark.slow
def test_no_import_runs_upward():
    assert {name.partition('.')[0] for name in SOURCES} == set(LAYERS)
    assert [
        f'{module} imports {name}'
        for module, path in SOURCES.items()
        for name in breaches(module.partition('.')[0], path.read_text('utf-8'))
        if (module, own_module(name)) != UPWARD_IMPORT
    ] == []


@pytest.mark.slow
def test_no_import_runs_in_a_circle():
    graph = {
        module: set(map(own_module, imports(path.read_text('utf-8')))) - {None, module}
        for module, path in SOURCES.items()
    }
    graph[UPWARD_IMPORT[0]].remove(UPWARD_IMPORT[1])
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


@pytest.mark.parametrize(
    ('layer', 'source'),
    [
        ('recording', 'def f():\n from skelarm_recording import formats'),
        ('recorder', 'from sensor_msgs.msg import Image'),
        ('ros', 'def f():\n from skelarm_recording.cli.main import main'),
        ('recorder', 'from skelarm_recording import __version__'),
        ('recording', 'from . import frames'),
    ],
)
def test_the_rules_catch_a_breach(layer, source):
    assert list(breaches(layer, source))


def run_without(blocked, code):
    """Run `code` in a Python where the blocked packages are absent."""
    prelude = f'import sys\nsys.modules.update(dict.fromkeys({blocked!r}))\n'
    command = [sys.executable, '-c', prelude + code]
    return subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)


@pytest.mark.slow
def test_the_public_names_and_every_verb_load_with_no_ros_extra_or_pandas():
    code = """
from skelarm_recording import *
from skelarm_recording import lac, plots
from skelarm_recording.cli.main import VERBS
from skelarm_recording.testing import reader, recorder, video
for verb in VERBS:
    __import__(f'skelarm_recording.cli.{verb}')
"""
    done = run_without(('rclpy', 'sensor_msgs', 'rosidl_parser', 'isal', *HEAVY), code)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_verb_that_needs_ros_gives_the_install_command():
    code = 'from skelarm_recording.cli.main import main\nsys.exit(main(["demo"]))'
    done = run_without(('rclpy',), code)
    assert done.returncode == 1
    assert "pip install '.[ros]'" in done.stderr
    assert 'Traceback' not in done.stderr

"""Which package may import which."""

import ast
import subprocess
import sys
from pathlib import Path

import skelarm_recording

PACKAGE = Path(skelarm_recording.__file__).parent
#: What each layer may import besides itself. Any other top-level name is public glue.
BASE = {'errors', 'extras', 'background'}
LAYERS = {
    'messages': BASE,
    'model': {*BASE, 'messages'},
    'sampling': {*BASE, 'messages', 'model'},
    'formats': {*BASE, 'messages', 'model', 'sampling'},
    'recorder': {*BASE, 'messages', 'model', 'sampling', 'formats'},
    'replay': {*BASE, 'messages', 'model'},
    'analysis': {*BASE, 'messages', 'model', 'sampling', 'formats'},
    'bags': {*BASE, 'messages', 'model', 'sampling', 'formats', 'recorder'},
    'viewer': {*BASE, 'messages', 'model', 'sampling', 'formats', 'analysis', 'recorder'},
}
ROS_LIBRARIES = ('rclpy', 'rcl_interfaces', 'rosidl_', 'launch', 'std_srvs', 'ament_')
HEAVY = ('pandas', 'matplotlib', 'h5py', 'av', 'pyarrow', 'rerun', 'rosbags', 'aiohttp', 'mujoco')


def imports(node, lazy=False):
    """Yield the dotted name of each import, and whether it waits for a call."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, lazy) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f'{"." * node.level}{node.module}.{a.name}', lazy) for a in node.names)
    lazy = lazy or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    lazy = lazy or (isinstance(node, ast.If) and ast.unparse(node.test) == 'TYPE_CHECKING')
    for child in ast.iter_child_nodes(node):
        yield from imports(child, lazy)


def breaches(layer, source):
    """Yield the imports that code in `layer` must not have."""
    for name, lazy in imports(ast.parse(source)):
        top, target = [*name.split('.'), ''][:2]
        if not top:
            allowed = False  # A relative import would slip past the rules below.
        elif top.startswith(ROS_LIBRARIES) or top.endswith('_msgs'):
            allowed = layer == 'ros'
        elif top != 'skelarm_recording' or target in (layer, '__version__') or layer == 'ros':
            allowed = True
        elif layer in LAYERS:
            allowed = target in LAYERS[layer]
        elif target == 'ros':
            allowed = lazy and layer in ('cli', 'testing')
        else:
            allowed = target != 'cli' or layer == '__main__'
        if not allowed:
            yield name


def test_each_layer_imports_only_what_it_may():
    paths = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob('*.py'))]
    assert {path.parts[0] for path in paths} >= {*LAYERS, 'ros', 'cli'}
    assert [
        f'{path} imports {name}'
        for path in paths
        for name in breaches(Path(path.parts[0]).stem, (PACKAGE / path).read_text('utf-8'))
    ] == []


def test_the_rules_catch_a_breach():
    assert list(breaches('model', 'def f():\n from skelarm_recording import formats'))
    assert list(breaches('recorder', 'from sensor_msgs.msg import Image'))
    assert list(breaches('cli', 'import skelarm_recording.ros.playback'))
    assert list(breaches('state_log', 'def f():\n import skelarm_recording.ros.playback'))
    assert not list(breaches('cli', 'def f():\n import skelarm_recording.ros.playback'))


def run_without(blocked, code):
    """Run `code` in a Python where the blocked packages are absent."""
    prelude = f'import sys\nsys.modules.update(dict.fromkeys({blocked!r}))\n'
    command = [sys.executable, '-c', prelude + code]
    return subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True)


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


def test_a_verb_that_needs_ros_gives_the_install_command():
    code = 'from skelarm_recording.cli.main import main\nsys.exit(main(["demo"]))'
    done = run_without(('rclpy',), code)
    assert done.returncode == 1
    assert "pip install '.[ros]'" in done.stderr
    assert 'Traceback' not in done.stderr

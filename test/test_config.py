"""The parameter files and the package manifest agree with the code."""

import dataclasses
import itertools
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import skelarm_recording
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.writing.settings import RecorderSettings

NODES = {'recorder': RecorderSettings, 'playback': PlaybackSettings}


@pytest.mark.parametrize('node', NODES)
def test_the_file_of_a_node_lists_every_parameter_under_a_comment(project, node):
    lines = (project / 'config' / f'{node}.yaml').read_text().splitlines()
    commented = {
        line.split(':')[0].strip()
        for before, line in itertools.pairwise(lines)
        if before.startswith('    # ') and not line.startswith('    #')
    }
    assert commented == {field.name for field in dataclasses.fields(NODES[node])}


def read_by_ros(path, name):
    from rclpy.node import Node

    from skelarm_recording.ros.parameters import declare_settings
    from skelarm_recording.ros.runtime import ros_session

    with ros_session(['--ros-args', '--params-file', str(path)], publishes=False) as session:
        node = Node(name, namespace='/robot', context=session.context)
        try:
            return declare_settings(node, NODES[name], {'rate': 7.0})
        finally:
            node.destroy_node()


@pytest.mark.parametrize('node', NODES)
def test_ros_reads_the_defaults_from_the_file_of_a_node(project, ros_domain, node):
    assert read_by_ros(project / 'config' / f'{node}.yaml', node) == NODES[node]()


def test_ros_reads_the_black_box_example(project, ros_domain):
    settings = read_by_ros(project / 'config' / 'black_box.yaml', 'recorder')
    assert settings.black_box == 60.0
    assert settings.image_format == 'h264'
    assert settings.rate == 7.0


@pytest.mark.skipif(not shutil.which('systemd-analyze'), reason='systemd is not installed')
def test_systemd_finds_no_fault_in_the_unit(project):
    command = ['systemd-analyze', 'verify', project / 'config' / 'skelarm-black-box@.service']
    done = subprocess.run(command, capture_output=True, text=True)
    # It exits with 0 for a key that it ignores, and may also speak of the machine's own units.
    assert done.returncode == 0, done.stderr
    assert 'skelarm' not in done.stdout + done.stderr, done.stderr


def test_the_manifest_has_the_version_of_the_code(project):
    manifest = ElementTree.parse(project / 'package.xml')
    assert manifest.findtext('version') == skelarm_recording.__version__

"""The launch files, under the real ``ros2 launch``, after ``colcon build``."""

import dataclasses
import shutil
import signal
import socket
import urllib.request

import pytest
from support.processes import children_of, has_ended, wait_until

from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.writing.settings import RecorderSettings

pytest.importorskip('launch_ros')
from ament_index_python import get_packages_with_prefixes

from skelarm_recording import open_recording

if not shutil.which('ros2') or 'skelarm_recording' not in get_packages_with_prefixes():
    pytest.skip('needs ros2 and a sourced colcon build of this package', allow_module_level=True)

BOTH = """
<launch>
  <let name="share" value="$(find-pkg-share skelarm_recording)/launch"/>
  <let name="use_sim_time" value="true"/>
  <include file="$(var share)/record.launch.py">
    <arg name="output" value="{folder}/again"/>
    <arg name="rate" value="0.01"/>
    <arg name="exclude" value="/camera/*"/>
    <arg name="params_file" value="{folder}/recorder.yaml"/>
    <arg name="task" value="1e3"/>
  </include>
  <include file="$(var share)/playback.launch.py">
    <arg name="input" value="{run}"/>
    <arg name="wait_for_subscribers" value="/joint_states"/>
    <arg name="shutdown_at_end" value="true"/>
  </include>
  <arg name="clock_rate" default="the parent's own"/>
  <log message="afterwards: $(var rate), $(var clock_rate)"/>
</launch>
"""
GATED = """
<launch>
  <group>
    <push-ros-namespace namespace="arm"/>
    <include file="$(find-pkg-share skelarm_recording)/launch/record.launch.py">
      <arg name="node_name" value="box"/>
      <arg name="when_ready" value="{folder}/mission.launch.xml"/>
    </include>
  </group>
</launch>
"""
MISSION = '<launch><log message="mission in $(var ros_namespace)"/></launch>'


@pytest.fixture
def launch(spawn, tmp_path):
    def start(file, *arguments):
        package = ['skelarm_recording'] if isinstance(file, str) else []
        return spawn.command('ros2', 'launch', *package, file, *arguments, cwd=tmp_path)

    return start


@pytest.mark.parametrize(
    ('name', 'settings'),
    [('record', RecorderSettings), ('playback', PlaybackSettings), ('demo', RecorderSettings)],
)
def test_every_setting_is_a_listed_argument(launch, name, settings):
    listing = launch(f'{name}.launch.py', '--show-args')
    assert listing.finish() == 0
    for field in dataclasses.fields(settings):
        if (name, field.name) != ('demo', 'use_sim_time'):
            assert f"'{field.name}':\n        {field.metadata['help']}" in listing.output


def test_the_demo_records_for_its_duration_and_then_ends(launch, tmp_path):
    demo = launch(
        'demo.launch.py', 'output:=run', 'duration:=3', 'real_time_factor:=2', 'rate:=20'
    )
    assert demo.finish() == 0
    with open_recording(tmp_path / 'run.lac') as recording:
        assert len(recording) == pytest.approx(60, abs=2)
        assert recording.metadata.clock == 'simulated'
        assert list(recording.cameras) == ['/camera/image_raw']


def test_two_includes_keep_their_arguments_apart(launch, tmp_path, demo_run):
    parameters = 'recorder:\n  ros__parameters:\n    task: lost\n    description: kept\n'
    (tmp_path / 'recorder.yaml').write_text(parameters)
    (tmp_path / 'both.launch.xml').write_text(
        BOTH.format(folder=tmp_path, run=demo_run / 'run.lac')
    )
    both = launch(tmp_path / 'both.launch.xml')
    # Had playback taken the recorder's rate, it would play for five minutes.
    assert both.finish() == 0
    assert "afterwards: 0.01, the parent's own" in both.output
    with open_recording(tmp_path / 'again.lac') as recording:
        metadata = recording.metadata
        assert metadata.task == '1e3'
        assert metadata.description == 'kept'
        assert metadata.rate == 0.01
        assert metadata.clock == 'simulated'
        assert recording.cameras == {}


def test_ending_the_launch_saves_the_files_while_the_viewer_serves(launch, tmp_path):
    pytest.importorskip('aiohttp')
    with socket.create_server(('127.0.0.1', 0)) as probe:
        port = probe.getsockname()[1]
    demo = launch('demo.launch.py', 'output:=run', 'view:=true', f'view_port:={port}')
    demo.wait_for(f'127.0.0.1:{port}')
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f'http://127.0.0.1:{port}/') as page:
        assert b'<html' in page.read()
    wait_until(lambda: sum(path.stat().st_size for path in tmp_path.glob('*/*')) > 100_000)
    assert demo.stop() == 0
    assert demo.output.count('process has finished cleanly') == 3
    with open_recording(tmp_path / 'run.sklog.npz') as recording:
        assert recording.metadata.complete
        assert 'q' in recording.channel_names


def test_the_recorder_saves_and_exits_when_launch_is_terminated(launch, speaker, tmp_path):
    publisher = speaker.advertise('/joint_states')
    launched = launch('record.launch.py', 'output:=run', 'rate:=0')
    speaker.matched(publisher)
    speaker.move(publisher, range(20))
    speaker.acknowledged(publisher)
    nodes = children_of(launched.pid)
    launched.stop(signal.SIGTERM)
    wait_until(lambda: all(map(has_ended, nodes)))
    with open_recording(tmp_path / 'run.lac') as recording:
        assert recording.metadata.complete
        assert recording.log.count('/joint_states') == 20


def test_a_file_is_included_in_its_namespace_once_the_recorder_is_ready(launch, speaker, tmp_path):
    speaker.advertise('/arm/joint_states')
    (tmp_path / 'mission.launch.xml').write_text(MISSION)
    (tmp_path / 'robot.launch.xml').write_text(GATED.format(folder=tmp_path))
    launched = launch(tmp_path / 'robot.launch.xml')
    launched.wait_for('mission in /arm')
    assert '[arm.box]: ready' in launched.output.partition('mission in /arm')[0]
    assert launched.stop() == 0


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['input:=absent.lac', 'shutdown_at_end:=true'], 'absent.lac: no such file'),
        (['params_file:=absent.yaml'], 'params_file absent.yaml: no such file'),
        (['shutdown_at_end:=maybe'], 'shutdown_at_end must be true or false'),
    ],
)
def test_a_failure_ends_the_launch_with_its_cause(launch, arguments, message):
    playback = launch('playback.launch.py', *arguments)
    assert playback.finish() == 1
    assert message in playback.output

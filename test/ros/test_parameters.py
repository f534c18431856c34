import contextlib
import dataclasses
import sys

import pytest

pytest.importorskip('rclpy')

from rclpy.node import Node
from rclpy.parameter import Parameter

from skelarm_recording import ParameterError
from skelarm_recording.ros.parameters import declare_settings, watch
from skelarm_recording.ros.runtime import ros_session


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: float = 50.0
    parts: int = 1
    task: str = ''
    loop: bool = False
    topics: tuple[str, ...] = ('/a',)
    use_sim_time: bool = False

    def __post_init__(self):
        if self.rate < 0:
            raise ParameterError('rate must not be negative')


@pytest.fixture
def node_with(ros_domain, monkeypatch):
    with contextlib.ExitStack() as stack:

        def make(*assignments):
            words = ['--ros-args', *(word for item in assignments for word in ('-p', item))]
            monkeypatch.setattr(sys, 'argv', words)
            node = Node('tested', context=stack.enter_context(ros_session(words)).context)
            stack.callback(node.destroy_node)
            return node

        yield make


@pytest.mark.parametrize(
    ('assignment', 'expected'),
    [
        ('rate:=30', 30.0),
        ('rate:=30.5', 30.5),
        ('parts:=3.0', 3),
        ('task:=on', 'on'),
        ('task:=007', '007'),
        ('loop:=yes', True),
        ('topics:=[]', ()),
        ("topics:=['']", ()),
        ('topics:=[/x, /y]', ('/x', '/y')),
        ('topics:=/x, /y', ('/x', '/y')),
    ],
)
def test_a_value_is_read_as_it_was_meant(node_with, assignment, expected):
    value = getattr(declare_settings(node_with(assignment), Settings), assignment.split(':=')[0])
    assert value == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize(
    ('assignment', 'message'),
    [
        ('rate:=fast', 'rate must be a number'),
        ('rate:=true', 'rate must be a number'),
        ('parts:=1.5', 'parts must be a whole number'),
        ('rate:=-1', 'negative'),
        ('topic:=/x', 'did you mean topics'),
        ('rate', 'ROS could not start'),
    ],
)
def test_a_wrong_parameter_is_refused_with_its_cause(node_with, assignment, message):
    with pytest.raises(ParameterError, match=message):
        declare_settings(node_with(assignment), Settings)


def test_ros_arguments_win_over_flags_and_foreign_parameters_are_only_logged(node_with, capfd):
    node = node_with('rate:=5', 'wheel_radius:=0.1')
    settings = declare_settings(node, Settings, {'rate': 9.0, 'use_sim_time': True})
    assert settings == Settings(rate=5.0, use_sim_time=True)
    assert node.get_clock().ros_time_is_active
    assert 'unknown parameter wheel_radius' in capfd.readouterr().err


@pytest.mark.parametrize(
    ('text', 'warning'),
    [
        ('', 'is empty'),
        ('# rate: 5.0', 'is empty'),
        ('other: {ros__parameters: {rate: 5.0}}', 'has nothing for /arm/tested, only for /other'),
        ('tested: {ros__parameters: {rate: 5.0}}', 'has nothing for /arm/tested'),
        ('/*: {ros__parameters: {rate: 5.0}}', 'has nothing for /arm/tested'),
        ('/**: {ros__parameters: {rate: 5.0}}', ''),
        ('/**/tested: {ros__parameters: {rate: 5.0}}', ''),
        ('/*/tested: {ros__parameters: {rate: 5.0}}', ''),
        ('arm: {tested: {ros__parameters: {rate: 5.0}}}', ''),
        ('/**: {tested: {ros__parameters: {rate: 5.0}}}', ''),
    ],
)
def test_a_parameter_file_that_sets_nothing_is_named(ros_domain, tmp_path, capfd, text, warning):
    (path := tmp_path / 'given.yaml').write_text(text)
    with ros_session(['--ros-args', '--params-file', str(path)]) as session:
        node = Node('tested', namespace='/arm', context=session.context)
        settings = declare_settings(node, Settings)
        node.destroy_node()
    logged = capfd.readouterr().err
    assert settings.rate == (50.0 if warning else 5.0)
    assert f'{path} {warning}' in logged if warning else str(path) not in logged


def test_only_watched_parameters_change_and_only_to_valid_values(node_with):
    node = node_with()
    seen = []
    declare_settings(node, Settings)
    watch(node, ['rate'], lambda *change: seen.append(change))
    changes = [('rate', 2), ('rate', -2), ('task', 'x')]
    results = node.set_parameters([Parameter(name, value=value) for name, value in changes])
    assert [result.successful for result in results] == [True, False, False]
    assert 'task cannot change' in results[2].reason
    assert seen == [('rate', 2.0)]

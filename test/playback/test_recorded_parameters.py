import json
import math

import pytest
from support.played import MS, START, TOPICS, Bench, joints, recording_of, text

from skelarm_recording.playback.recorded_parameters import ParameterChange, RecordedParameters


def recorded(start_ms, *events):
    stored = [
        {'time_ns': START + ms * MS, 'node': node, 'values': json.dumps(values)}
        for ms, node, values in events
    ]
    return RecordedParameters(recording_of([joints(0)], parameters=stored), START + start_ms * MS)


def test_the_start_has_the_last_values_before_it_and_the_first_of_those_seen_later():
    found = recorded(
        50,
        (0, '/a', {'gain': 1, 'old': 1, 'empty': [], 'key': '(left out: its length is 20000)'}),
        (40, '/a', {'gain': 2, 'old': None}),
        (60, '/b', {'mode': 'slow'}),
        (70, '/b', {'mode': 'slow', 'use_sim_time': False}),
        (80, '/b', {'mode': 'fast'}),
    )
    assert found.at_start == {'/a': {'gain': 2}, '/b': {'mode': 'slow'}}
    assert found.changes == [ParameterChange(START + 80 * MS, '/b', 'mode', 'fast')]
    assert found.withheld == {'/a': {'key'}}


def test_ros_reads_each_value_of_the_file_with_its_type(ros_domain, tmp_path):
    from rclpy.node import Node

    from skelarm_recording.ros.runtime import ros_context

    values = {
        **{'whole': 3, 'round': 3.0, 'tiny': 1e-05, 'far': -math.inf, 'pid.on': True},
        **{'word': 'on', 'code': '007', 'blank': '', 'odd': 'a: "b" #\\\n\u00e9\U0001f916'},
        **{'names': ['no', '1'], 'gains': [1.0, 2e20], 'ids': [1, 2], 'flags': [True, False]},
    }
    path = tmp_path / 'parameters.yaml'
    path.write_text(recorded(0, (0, '/arm/a', values), (0, '/b', {'x': 1})).file_text(), 'utf-8')
    with ros_context(['--ros-args', '--params-file', str(path)]) as context:
        node = Node('a', namespace='/arm', context=context)
        read = {name: given.value for name, given in node._parameter_overrides.items()}
        node.destroy_node()
    expected = {**values, 'use_sim_time': True}
    assert json.dumps(read, sort_keys=True, default=list) == json.dumps(expected, sort_keys=True)


@pytest.mark.parametrize(
    ('settings', 'is_played'),
    [
        ({}, True),
        ({'step': 0.1}, False),
        ({'lockstep': ('/out',)}, False),
        ({'step': 0.1, 'topics': ('/parameter_events',)}, True),
    ],
)
def test_old_parameter_events_are_kept_from_the_nodes_under_test(settings, is_played):
    topics = {**TOPICS, '/parameter_events': TOPICS['/event']}
    recording = recording_of([joints(0), text('/parameter_events', 0, '')], topics)
    bench = Bench([], recording=recording, **settings)
    assert ('/parameter_events' in bench.schedule.topics) == is_played

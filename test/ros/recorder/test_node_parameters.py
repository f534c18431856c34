"""What the recorder node stores of another node's parameters, over real DDS."""

import socket

import pytest

from skelarm_recording import open_recording
from skelarm_recording.recording.node_parameters import ALL_LEFT_OUT, SECRET_LEFT_OUT

pytest.importorskip('rclpy')

from rcl_interfaces.msg import SetParametersResult
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile


def services_of(node):
    return {service.srv_name.rpartition('/')[2]: service for service in node.services}


def call(speaker, kind, name, request):
    client = speaker.node.create_client(kind, f'/audience/{name}')
    speaker.until(client.service_is_ready)
    future = client.call_async(request)
    speaker.until(future.done)


def refuse(changes):
    return SetParametersResult(successful=False, reason=f'{changes[0].value} is wrong')


def test_recorded_parameter_services_withhold_the_same_values(speaker, record, tmp_path):
    introspection = pytest.importorskip('rclpy.service_introspection')
    node = speaker.node
    values = {'max_tokens': 7, 'frame': 'map', 'password': 'hunter', 'pin': 4821}
    values['blob'] = [bytes([each]) for each in b'a=hunter']
    node.declare_parameters('', list(values.items()))
    node.add_on_set_parameters_callback(refuse)
    names = ('get_parameters', 'set_parameters')
    for name in names:
        services_of(node)[name].configure_introspection(
            node.get_clock(),
            QoSProfile(depth=10),
            introspection.ServiceIntrospectionState.CONTENTS,
        )
    topics = [f'/audience/{name}/_service_event' for name in names]
    publisher = speaker.advertise('/joint_states')
    recorder = record('/joint_states', '--services', *(f'/audience/{name}' for name in names))
    speaker.until_status(ready=True)
    speaker.until(lambda: set(topics) <= set(speaker.status['topics']))
    speaker.move(publisher, range(5))
    call(speaker, GetParameters, names[0], GetParameters.Request(names=list(values)))
    change = Parameter('password', value='hunter2').to_parameter_msg()
    call(speaker, SetParameters, names[1], SetParameters.Request(parameters=[change]))
    speaker.move(publisher, range(5))
    assert recorder.stop() == 0

    run = open_recording(tmp_path / 'run.lac')
    gets, sets = (list(run.messages(topic)) for topic in topics)
    replies = [reply['values'] for each in gets for reply in each.values['response']]
    reply = next(reply for reply in replies if len(reply) == len(values))
    assert reply[0]['integer_value'] == 7
    assert [value['string_value'] for value in reply[1:]] == ['map', *[SECRET_LEFT_OUT] * 3]
    assert len(sets) == 2
    assert not any(b'hunter' in message.data for message in (*gets, *sets))
    assert run.metadata.system['host'] == socket.gethostname()


def test_with_node_parameters_off_none_is_asked_for_or_stored(speaker, record, tmp_path):
    node = speaker.node
    node.declare_parameter('gain', 1.5)
    publisher = speaker.advertise('/joint_states')
    recorder = record('--all', '--no-node-parameters')
    speaker.until_status(ready=True)
    node.set_parameters([Parameter('gain', value=2.0)])
    speaker.move(publisher, range(20))
    assert node.get_client_names_and_types_by_node('recorder', '/') == []
    assert node.count_subscribers('/parameter_events') == 0
    assert recorder.stop() == 0

    run = open_recording(tmp_path / 'run.lac')
    assert run.parameters.empty
    assert '/parameter_events' not in run.topics
    assert '/audience' in run.metadata.system['nodes']
    assert run.metadata.system['unanswered'] == []
    assert run.metadata.system['parameters'] == ALL_LEFT_OUT

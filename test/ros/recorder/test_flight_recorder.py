"""Triggers, marks, labels, parameters and services, with the recorder node over real DDS."""

import fcntl
import os
import signal
import struct
import tempfile
import termios
import time

import pytest
from support.harness import health, joints

from skelarm_recording import open_recording

pytest.importorskip('rclpy')

import rclpy
from rclpy.parameter import Parameter
from std_srvs.srv import SetBool


@pytest.fixture
def record(record, speaker):
    """Start the recorder, and wait for its status."""

    def start(*words):
        speaker.connect('start', 'stop', 'discard', 'set_parameters')
        recorder = record(*words)
        speaker.until(lambda: speaker.status or recorder.poll() is not None)
        return recorder

    return start


def until_logged(speaker, recorder, text):
    speaker.until(lambda: text in recorder.output or recorder.poll() is not None)
    assert text in recorder.output


def test_an_error_in_the_log_saves_an_incident_and_a_kill_the_last_seconds(
    speaker, record, spawn, tmp_path
):
    publisher = speaker.advertise('/joint_states')
    speaker.node.get_logger().error('before the recorder')
    time.sleep(0.01)
    conditions = (
        "rosout.level >= 40 and 'stalled' in rosout.msg or 'before' in rosout.msg",
        'q.b > 1',
    )
    recorder = record('--black-box', 1, '--snapshot-after', 0.5, '--snapshot-on', *conditions)
    speaker.matched(publisher)
    speaker.move(publisher, range(150), pause=0.01)
    speaker.node.get_logger().error('the motor stalled')
    speaker.move(publisher, range(150, 300), pause=0.01)
    run = open_recording(tmp_path / 'run.lac')
    ((when, text),) = run.marks.values
    assert text == f'{conditions[0]}: audience: the motor stalled'
    assert 0.9 < when < 1.05
    assert 0.4 < run.times[-1] - when < 0.55
    assert 'the motor stalled' in run.table('/rosout')['msg'].tolist()
    until_logged(speaker, recorder, 'q.b matches no joint')

    speaker.move(publisher, range(300, 500), pause=0.01)
    recorder.stop(signal.SIGKILL)
    successor = spawn('skelarm_recording', 'record', '--black-box', 1, '-o', tmp_path / 'run')
    successor.wait_for('its black box is in')
    last = open_recording(tmp_path / 'run_2.lac').channel('q')[-1, 0]
    assert last >= 400
    assert successor.stop() == 0
    assert not list(tmp_path.glob('*.unfinished'))


def test_the_shipped_black_box_starts_in_memory_and_hands_over_what_it_saves(
    project, speaker, spawn, tmp_path
):
    pytest.importorskip('av')
    publisher = speaker.advertise('/joint_states')
    (tmp_path / 'server').mkdir()
    with tempfile.TemporaryDirectory(dir='/dev/shm') as memory:
        recorder = spawn(
            *('skelarm_recording', 'record', '--on-saved', f'cp -t {tmp_path}/server'),
            *('--ros-args', '--params-file', project / 'config' / 'black_box.yaml'),
            *('-p', f'output:={tmp_path}/robot/', '-p', f'ring_folder:={memory}'),
            *('-p', 'min_free_space:=0.01'),
        )
        recorder.wait_for(f'keeping the last 60 s in {memory}')
        speaker.matched(publisher)
        speaker.move(publisher, range(20))
        assert recorder.stop() == 0
        assert os.listdir(memory) == []
    run = open_recording(tmp_path / 'server')
    assert len(run.table('/joint_states')) == 20
    assert run.metadata.causes[0]['kind'] == 'shutdown'


def test_mark_fails_where_there_is_no_recorder(spawn):
    nobody = spawn('skelarm_recording', 'mark', 'early', '--timeout', 0.3)
    assert nobody.finish() == 1
    assert 'no recorder was found' in nobody.output


def test_marks_of_the_verb_and_of_a_node_are_stored_until_a_stop(speaker, record, spawn, tmp_path):
    publisher = speaker.advertise('/joint_states')
    marks = speaker.advertise('/recorder/mark', 'std_msgs/msg/String')
    recorder = record()
    speaker.matched(publisher, marks)
    speaker.move(publisher, range(20))
    assert spawn('skelarm_recording', 'mark', 'it', 'slipped').finish() == 0
    speaker.send(marks, {'data': 'from a node'})
    until_logged(speaker, recorder, 'from a node')
    assert speaker.call('stop').success
    run = open_recording(tmp_path / 'run.lac')
    assert run.marks['text'].tolist() == ['it slipped', 'from a node']
    late = spawn('skelarm_recording', 'mark', 'late', '--node', 'recorder')
    assert late.finish() == 1
    assert '/recorder: nothing is being recorded' in late.output


def test_a_label_that_is_set_during_a_run_is_of_that_run_alone(speaker, record, tmp_path):
    record('--labels', 'operator=Lee, A.')
    assert speaker.set('labels', ['success=true']).successful
    assert not speaker.set('labels', ['success']).successful
    assert speaker.call('stop').success
    assert speaker.call('start').success
    assert speaker.call('stop').success
    first = open_recording(tmp_path / 'run.lac')
    assert first.metadata.labels == {'operator': 'Lee, A.', 'success': True}
    assert open_recording(tmp_path / 'run_2.lac').metadata.labels == {'operator': 'Lee, A.'}


def test_discard_after_a_stop_deletes_the_last_run(speaker, record, tmp_path):
    record()
    for service in ('stop', 'start', 'stop', 'discard'):
        assert speaker.call(service).success
    assert [path.name for path in tmp_path.glob('*.lac')] == ['run.lac']


def test_parameters_are_stored_without_secrets_and_a_deaf_node_delays_nothing(
    speaker, record, tmp_path
):
    node = speaker.node
    publisher = speaker.advertise('/joint_states')
    node.declare_parameters('', [('gain', 1.5), ('joints', ['a', 'b']), ('api_token', 'hunter2')])
    node.declare_parameter('unset', Parameter.Type.INTEGER)
    deaf = rclpy.create_node('deaf', context=speaker.context)
    recorder = record('--all', '--formats', 'lac', 'mcap')
    speaker.matched(publisher)

    def stored():
        speaker.move(publisher, [0])
        with pytest.warns(match='still being recorded'):
            table = open_recording(tmp_path / 'run.lac').parameters
        return table[table['node'] == '/audience'].drop(columns='node').values.tolist()

    speaker.until(stored)
    node.set_parameters([Parameter('gain', value=2.0), Parameter('api_token', value='hunter3')])
    speaker.until(lambda: stored()[-1][-1] == 2.0)
    *start, change = stored()
    assert recorder.stop() == 0
    deaf.destroy_node()
    assert [0, 'gain', 1.5] in start
    assert [0, 'joints', ['a', 'b']] in start
    assert change[0] > 0
    assert change[1:] == ['gain', 2.0]
    run = open_recording(tmp_path / 'run.lac')
    system = run.metadata.system
    assert system['nodes'] == ['/audience', '/deaf', '/recorder']
    assert system['unanswered'] == ['/deaf']
    assert system['middleware'] == rclpy.get_rmw_implementation_identifier()
    assert any(b'api_token' in message.data for message in run.messages('/parameter_events'))
    assert b'hunter' not in (tmp_path / 'run.mcap').read_bytes()


def test_service_calls_and_an_actions_feedback_become_tables(speaker, record, tmp_path):
    introspection = pytest.importorskip('rclpy.service_introspection')
    actions = pytest.importorskip('test_msgs.action')
    from rclpy.action import ActionClient, ActionServer

    node = speaker.node
    contents = introspection.ServiceIntrospectionState.CONTENTS
    service = node.create_service(SetBool, '/gripper/close', lambda _, reply: reply)
    service.configure_introspection(node.get_clock(), rclpy.qos.QoSProfile(depth=10), contents)

    def execute(goal):
        goal.publish_feedback(actions.Fibonacci.Feedback(sequence=[1, 1, 2]))
        goal.succeed()
        return actions.Fibonacci.Result()

    server = ActionServer(node, actions.Fibonacci, '/count', execute)
    recorder = record('--services', '/gripper/*', '/silent', '--actions', 'count')
    topics = ('/gripper/close/_service_event', '/count/_action/feedback', '/count/_action/status')
    speaker.until(lambda: set(topics) <= set(speaker.status['topics']))
    client, action = (
        node.create_client(SetBool, '/gripper/close'),
        ActionClient(node, actions.Fibonacci, '/count'),
    )
    speaker.until(lambda: client.service_is_ready() and action.server_is_ready())
    feedback = []
    reply = client.call_async(SetBool.Request(data=True))
    action.send_goal_async(actions.Fibonacci.Goal(), feedback.append)
    speaker.until(lambda: reply.done() and feedback)
    assert recorder.stop() == 0
    action.destroy()
    server.destroy()
    run = open_recording(tmp_path / 'run.lac')
    assert run.table(topics[0], explode='request')['data'].tolist() == [True]
    assert list(run.table(topics[1])['feedback.sequence'][0]) == [1, 1, 2]
    assert run.table(topics[2], explode='status_list')['status'].tolist()[-1] == 4
    assert 'introspection is off' in health(run, '/silent/_service_event')['cause']


def test_qos_overrides_and_one_that_no_publisher_can_meet_is_named(speaker, record, tmp_path):
    publisher = speaker.advertise('/joint_states')
    scan = speaker.advertise('/scan', reliable=False)
    recorder = record(
        '/joint_states', '/scan', '--qos', 'joint_states:best_effort', '/scan:reliable'
    )
    speaker.matched(publisher)
    speaker.move(publisher, range(20))
    until_logged(speaker, recorder, '/scan: qos asks for more')
    assert recorder.stop() == 0
    assert not scan.get_subscription_count()
    assert not open_recording(tmp_path / 'run.lac').topics['/joint_states'].reliable


def test_keys_in_a_terminal_start_mark_label_stop_and_discard(speaker, spawn, tmp_path):
    keyboard, terminal = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack('4H', 24, 80, 0, 0))
    publisher = speaker.advertise('/joint_states')
    recorder = spawn(
        'skelarm_recording', 'record', '--start-paused', '-o', tmp_path / 'run', stdin=terminal
    )
    recorder.wait_for('y: success')
    speaker.matched(publisher)
    for keys, said in (
        (b's', 'recording to'),
        (b'\x1b[D?my', 'labelled this episode success=true'),
        (b'e', 'saved'),
        (b'n', 'success=false'),
        (b's', 'run_2.lac'),
        (b'D', 'discarded'),
    ):
        speaker.send(publisher, joints({'a': 1}))
        os.write(keyboard, keys)
        recorder.wait_for(said)
    assert recorder.stop() == 0
    run = open_recording(tmp_path)
    assert run.marks['text'].tolist() == ['key press']
    assert run.metadata.labels == {'success': False}
    os.close(keyboard)
    os.close(terminal)

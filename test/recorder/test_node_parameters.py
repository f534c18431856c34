"""Which values of the nodes' parameters reach the files, and which are visibly withheld."""

import random
import string
import uuid

import numpy as np
import pytest
from support.harness import Harness, health

from skelarm_recording.messages.schema import SEPARATOR
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.node_parameters import ALL_LEFT_OUT, SECRET_LEFT_OUT, stored_value

DEFINITIONS = {
    'Parameter': 'string name\nParameterValue value',
    'ParameterValue': (
        'uint8 type\nbool bool_value\nint64 integer_value\nfloat64 double_value\n'
        'string string_value\nbyte[] byte_array_value\nbool[] bool_array_value\n'
        'int64[] integer_array_value\nfloat64[] double_array_value\nstring[] string_array_value'
    ),
}
EVENT = 'string node\n' + ''.join(
    f'Parameter[] {kind}_parameters\n' for kind in ('new', 'changed', 'deleted')
)
EVENTS = Topic(
    '/parameter_events',
    'rcl_interfaces/msg/ParameterEvent',
    EVENT
    + ''.join(f'{SEPARATOR}\nMSG: rcl_interfaces/{k}\n{v}\n' for k, v in DEFINITIONS.items()),
)


def parameter_value(value):
    fields = {
        'bool_value': False,
        'integer_value': 0,
        'double_value': 0.0,
        'string_value': '',
        **{f'{kind}_array_value': [] for kind in ('byte', 'bool', 'integer', 'double', 'string')},
    }
    singles = [bool, int, float, str]
    if isinstance(value, bytes):
        number = 5
        value = np.frombuffer(value, np.uint8)
    elif isinstance(value, list):
        number = 6 + singles.index(type(value[0]))
    else:
        number = 1 + singles.index(type(value))
    return {'type': number, **fields, list(fields)[number - 1]: value}


def stored(name, value):
    return stored_value(name, parameter_value(value).get)


def send_event(harness, **values):
    harness.topics[EVENTS.name] = EVENTS
    changes = [{'name': name, 'value': parameter_value(values[name])} for name in values]
    harness.send(EVENTS.name, {'node': '/arm', 'changed_parameters': changes})
    return changes


@pytest.mark.parametrize(
    'text',
    [
        *('', 'base_link', 'ur5e', '16UC1', '640x480x30', '-0.5', 'rmw_fastrtps_cpp', 'EPSG4326'),
        *('dwb_core::DWBLocalPlanner', 'nav2_navfn_planner/NavfnPlanner', 'PointCloud2'),
        *('nav2_costmap_2d::VoxelLayer', 'geometric::RRTConnect', 'SPARSE_NORMAL_CHOLESKY'),
        *('/dev/ttyUSB0', '/dev/i2c-1', '~/maps/2024-05-01/floor2.yaml', '*/joint_states'),
        *('/opt/ros/jazzy/share/turtlebot3_gazebo/urdf/waffle.urdf', 'package://arm/a.stl'),
        *('192.168.1.10', 'localhost:11311', 'rtsp://cam:554/stream1', '[[0.2, -0.1], [0, 1]]'),
    ],
)
def test_a_name_or_a_path_is_stored(text):
    assert stored('setting', text) == text
    assert stored('setting', ['a', text]) == ['a', text]
    assert stored('setting', text.encode()) == list(text.encode())


@pytest.mark.parametrize(
    'text',
    [
        *('host=h password=x', 'Server=db;Pwd=x', '{"user": "a"}', 'Basic YTpi', 'admin:hunter2'),
        *('https://h/a?token=x', 'https://h/a#x', 'rtsp://admin:hunter2@cam/1', 'ftp://x@h'),
        *('correct horse battery staple', 'Tr0ub4dor', 'my-password-1', '-phunter2', 'a\n'),
        *('AKIAIOSFODNN7EXAMPLE', 'sk-live-something', 'd41d8cd98f00b204e9800998ecf8427e'),
        *('https://hooks.example.com/services/T0/B0/Zq8xK2mWv9Rt4LpYc7Hn', '4111111111111111'),
    ],
)
def test_any_other_text_is_withheld_under_an_innocent_name(text):
    for value in (text, ['a', text], text.encode()):
        assert stored('setting', value) == SECRET_LEFT_OUT


@pytest.mark.parametrize(
    'alphabet',
    [
        '0123456789abcdef',
        string.ascii_lowercase,
        string.ascii_lowercase + string.digits,
        string.ascii_letters + string.digits + '+/',
        string.ascii_letters + string.digits + '-_',
    ],
)
@pytest.mark.parametrize(('length', 'most_stored'), [(16, 20), (32, 1)])
def test_few_of_a_thousand_random_tokens_pass_for_names(alphabet, length, most_stored):
    generator = random.Random(0)
    tokens = [''.join(generator.choices(alphabet, k=length)) for _ in range(1000)]
    assert sum(stored('setting', token) == token for token in tokens) <= most_stored


def test_no_uuid_passes_for_a_name():
    generator = random.Random(0)
    tokens = [str(uuid.UUID(int=generator.getrandbits(128))) for _ in range(1000)]
    assert {stored('setting', token) for token in tokens} == {SECRET_LEFT_OUT}


def test_a_plain_word_is_withheld_under_the_name_of_a_secret():
    names = ['authorization', 'db.PASSWD', 'auth_token', 'apiKey', 'APIKEY', 'privateKeyPem']
    names += ['ssh.key_file', 'client_secret', 'keys', 'wifi_pass', 'http.auth', 'sim_pin']
    assert [name for name in names if stored(name, 'hunter') != SECRET_LEFT_OUT] == []
    names = ['keyframe_topic', 'keyboard', 'low_pass', 'author', 'mapping', 'spin']
    assert [name for name in names if stored(name, 'hunter') != 'hunter'] == []


@pytest.mark.parametrize('value', [4821, 4821.0, [4, 8, 2, 1]])
def test_a_number_stays_unless_it_is_named_like_a_pin(value):
    names = ['max_tokens', 'token_timeout', 'password_length', 'num_keys', 'spin', 'error_code']
    names += ['gpio_pin', 'left_motor.pwm_pin', 'encoder_a_pin', 'ledPin2', 'low_pass']
    assert [name for name in names if stored(name, value) != value] == []
    names = ['pin', 'sim.PIN', 'doorPin', 'pin_code', 'pin_2', 'passcode', 'db.password', 'otp']
    names += ['unlock_code', 'api_key', 'token']
    assert [name for name in names if stored(name, value) != SECRET_LEFT_OUT] == []


def test_a_boolean_stays_and_binary_bytes_do_not():
    assert stored('use_password', True) is True
    assert stored('blob', bytes(range(16))) == SECRET_LEFT_OUT


@pytest.mark.parametrize('black_box', [0, 60])
@pytest.mark.parametrize('name', ['run.lac', 'run.mcap'])
def test_recorded_events_have_a_sentence_in_place_of_each_secret(tmp_path, name, black_box):
    harness = Harness(tmp_path, formats=('lac', 'mcap'), black_box=black_box).move(1, 2)
    send_event(
        harness, max_tokens=7, db='password=hunter', argv=['a b'], blob=b'a=hunter', pin=4821
    )
    harness.move(2, 3)
    run = harness.snapshot(name) if black_box else harness.save(name)
    (message,) = run.messages('/parameter_events')
    kept, *withheld = (item['value'] for item in message.values['changed_parameters'])
    assert kept['integer_value'] == 7
    assert [value['string_value'] for value in withheld] == [SECRET_LEFT_OUT] * 4
    assert b'hunter' not in message.data
    assert (4821).to_bytes(8, 'little') not in message.data
    harness.recorder.close('the test ended')


def test_text_in_a_field_that_the_type_does_not_name_is_withheld_too(tmp_path):
    harness = Harness(tmp_path).move(1, 2)
    harness.topics[EVENTS.name] = EVENTS
    value = {**parameter_value(True), 'string_value': 'password=hunter'}
    harness.send(EVENTS.name, {'deleted_parameters': [{'name': 'db', 'value': value}]})
    (message,) = harness.move(2, 3).save().messages(EVENTS.name)
    assert b'hunter' not in message.data


def test_an_event_that_cannot_be_read_is_counted_without_its_bytes(tmp_path):
    harness = Harness(tmp_path, formats=('lac', 'mcap')).move(1, 2)
    harness.topics[EVENTS.name] = EVENTS
    harness.send_bytes(EVENTS.name, b'\0\1\0\0password=hunter')
    run = harness.move(2, 3).save('run.mcap')
    assert health(run, EVENTS.name)['received'] == 1
    assert not any(b'hunter' in message.data for message in run.messages(EVENTS.name))


def test_with_node_parameters_off_no_message_carries_a_value(tmp_path):
    harness = Harness(tmp_path, node_parameters=False).move(1, 2)
    send_event(harness, gain=1.5, frame='map')
    (message,) = harness.move(2, 3).save().messages(EVENTS.name)
    values = [item['value'] for item in message.values['changed_parameters']]
    assert [value['string_value'] for value in values] == [ALL_LEFT_OUT] * 2
    assert values[0]['double_value'] == 0

"""The decoders and the encoder, against each other and against rclpy's."""

import random
import struct

import numpy as np
import pytest
from support.harness import same
from support.random_messages import random_schema, random_values, varied

from skelarm_recording import FormatError
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.schema import parse_schema
from skelarm_recording.messages.stamps import leading_times_ns, restamp
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header, to_values, value_at

ROS_TYPES = [
    *(f'sensor_msgs/msg/{name}' for name in ('JointState', 'Imu', 'Image', 'PointCloud2')),
    *(f'sensor_msgs/msg/{name}' for name in ('LaserScan', 'BatteryState', 'NavSatFix', 'Range')),
    *(f'std_msgs/msg/{name}' for name in ('Empty', 'Bool', 'Char', 'ByteMultiArray', 'Int64')),
    *('nav_msgs/msg/Path', 'visualization_msgs/msg/MarkerArray', 'rcl_interfaces/msg/Log'),
    *('trajectory_msgs/msg/JointTrajectory', 'diagnostic_msgs/msg/DiagnosticArray'),
    *('rcl_interfaces/msg/ParameterEvent', 'skelarm_test_msgs/msg/Report'),
]


def messages(dice, schema, count=40):
    """Return messages of a few layouts that repeat, and some that are each of their own."""
    models = [random_values(dice, schema) for _ in range(3)]
    return [
        varied(dice, schema, dice.choice(models))
        if dice.random() < 0.6
        else random_values(dice, schema)
        for _ in range(count)
    ]


def assert_columns_hold(columns, schema, expected):
    assert len(columns) == len(expected)
    for path, field in schema.leaves:
        found = columns[path]
        if field.dtype and field.length is None:
            assert found.dtype == field.dtype
            found = found.tolist()
        found = [list(item) if isinstance(item, tuple) else item for item in found]
        assert same(found, [value_at(values, path) for values in expected]), path


@pytest.mark.slow
@pytest.mark.parametrize('name', ROS_TYPES)
def test_every_path_reads_what_rclpy_reads(name, request):
    serialization = pytest.importorskip('rclpy.serialization')
    from skelarm_recording.ros.message_types import definition_of, message_class, to_message

    if name.startswith('skelarm_test_msgs'):
        request.getfixturevalue('custom_msgs')
    kind, schema = message_class(name), parse_schema(name, definition_of(name))

    def by_rclpy(data):
        return to_values(serialization.deserialize_message(data, kind), schema)

    sent = messages(random.Random(name), schema)
    for values in sent if 'bounded' in default_values(schema) else ():
        values['bounded'] = values['bounded'][:4]
    payloads = [serialization.serialize_message(to_message(values, kind)) for values in sent]
    expected = list(map(by_rclpy, payloads))
    assert same([decode(payload, schema) for payload in payloads], expected)
    assert same([by_rclpy(encode(values, schema)) for values in expected], expected)
    assert_columns_hold(Columns(payloads, schema), schema, expected)


@pytest.mark.slow
@pytest.mark.parametrize('seed', range(60))
def test_a_batch_of_any_schema_gives_its_values_and_names_what_is_malformed(seed):
    dice = random.Random(seed)
    schema = random_schema(dice)
    sent = messages(dice, schema)
    payloads = [encode(values, schema) + bytes(dice.choice([0, 0, 12])) for values in sent]
    assert same([decode(payload, schema) for payload in payloads], sent)
    for place in dice.sample(range(len(payloads)), 15):
        damaged = bytearray(payloads[place])
        damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 255])
        payloads[place] = bytes(damaged[: dice.choice([None, dice.randrange(len(damaged))])])
    readable = {}
    for place, payload in enumerate(payloads):
        try:
            readable[place] = decode(payload, schema)
        except FormatError:
            with pytest.raises(FormatError, match='does not fit'):
                Layout(payload, schema)
    for _ in range(2):  # The second batch meets layouts that are known.
        columns = Columns(payloads, schema)
        assert columns.errors.keys() == set(range(len(payloads))) - readable.keys()
        assert_columns_hold(columns, schema, list(readable.values()))


def test_big_endian_messages_are_read_beside_little_endian_ones():
    schema = standard_topic('/joints', 'sensor_msgs/JointState').schema
    payloads = [
        bytes([0, order == '<', 0, 0])
        + struct.pack(f'{order}iII4xII2s2xIdII', 7, 9, 1, 1, 2, b'a', 1, 0.25, 0, 0)
        for order in '><'
    ]
    assert same(decode(payloads[0], schema), decode(payloads[1], schema))
    assert Columns(payloads, schema)['position',].tolist() == [[0.25], [0.25]]
    assert leading_times_ns([*payloads, b'\0\1']).tolist() == [7_000_000_009] * 2 + [0]


def test_restamping_moves_every_nested_stamp_and_no_other_byte():
    schema = standard_topic('/tf', 'tf2_msgs/TFMessage').schema

    def transforms(shift_ns):
        blank = default_values(schema.fields[0].type)
        names = ['a'] * 30 + ['longer name'] * 20 + ['é']
        items = [{**blank, 'header': make_header(n + shift_ns, s)} for n, s in enumerate(names)]
        return encode({'transforms': items}, schema).replace('é'.encode(), b'\xb0\0') + b'spare'

    assert restamp(transforms(0), schema, lambda ns: ns + 10**10) == transforms(10**10)


def test_text_that_is_not_utf_8_is_read():
    schema = standard_topic('/note', 'std_msgs/String').schema
    payloads = [b'\0\1\0\0\6\0\0\0' + text + b'\0' for text in (b'55 \xb0C', b'a\0b\0c')]
    assert Columns(payloads, schema)['data',] == ['55 \ufffdC', 'a\0b\0c']


@pytest.mark.parametrize('count', [1, 2, 40])
def test_messages_whose_strings_differ_only_in_their_letters_keep_their_own(count):
    names = [[f'a{number % 7}', '', f'é{number % 3}'] for number in range(count)]
    joints = standard_topic('/joint_states', 'sensor_msgs/JointState').schema
    tf = standard_topic('/tf', 'tf2_msgs/TFMessage').schema
    blank = default_values(tf.fields[0].type)
    for rows in (names, names[::-1]):  # The second time, the layouts are known.
        values = [
            {**default_values(joints), 'header': make_header(0, own[0]), 'name': own}
            for own in rows
        ]
        assert_columns_hold(Columns([encode(v, joints) for v in values], joints), joints, values)
        links = [[{**blank, 'child_frame_id': name} for name in own * 9] for own in rows]
        payloads = [encode({'transforms': own}, tf) for own in links]
        _, columns = Columns(payloads, tf).elements(('transforms',))
        assert columns[3] == [name for own in rows for name in own * 9]


def test_a_length_that_the_message_cannot_hold_is_refused_unread():
    schema = parse_schema('a/msg/A', 'B[] items\n===\nMSG: a/B\n')
    with pytest.raises(FormatError, match='4294967295 elements'):
        decode(b'\0\1\0\0' + np.uint32(2**32 - 1).tobytes(), schema)

"""The quick readers give what the plain way gives."""

import random

import numpy as np
import pytest
from support.rig import Rig, same

from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import header_stamp_ns, make_header, to_values
from skelarm_recording.recorder import cdr
from skelarm_recording.recorder.sources import Source

serialization = pytest.importorskip('rclpy.serialization')
types = pytest.importorskip('skelarm_recording.ros.message_types')
JOINTS = standard_topic('/joint_states', 'sensor_msgs/msg/JointState')
IMAGE = standard_topic('/image_raw', 'sensor_msgs/msg/Image')


def plain(topic, payload):
    message = serialization.deserialize_message(payload, types.message_class(topic.type))
    return to_values(message, topic.schema)


def serialised(topic, values):
    return serialization.serialize_message(
        types.to_message(values, types.message_class(topic.type))
    )


def messages(topic, count):
    dice = random.Random(3)

    def text():
        return ''.join(dice.choices('ab_é"', k=dice.randrange(7)))

    layouts = [[text() for _ in range(dice.randrange(6))] for _ in range(25)]
    for _ in range(count):
        values = {
            'header': make_header(dice.randrange(-(10**18), 10**18), dice.choice(['', 'abc']))
        }
        if topic is JOINTS:
            values['name'] = dice.choice(layouts)
            for field in ('position', 'velocity', 'effort'):
                values[field] = np.frombuffer(dice.randbytes(8 * dice.randrange(4)), np.float64)
        else:
            values.update({key: dice.randrange(2**32) for key in ('height', 'width', 'step')})
            values.update(encoding=text(), is_bigendian=dice.randrange(256))
            values['data'] = np.frombuffer(dice.randbytes(dice.randrange(40)), np.uint8)
        yield serialised(topic, values)


@pytest.mark.parametrize('topic', [JOINTS, IMAGE], ids=['joints', 'image'])
def test_random_messages_read_as_rclpy_reads_them(topic):
    source = Source(topic, decode=None, merges=True)  # With no decoder, only the quick way works.
    for payload in messages(topic, 500):
        expected = plain(topic, payload)
        assert same(source.read(payload), expected)
        assert source.stamp_ns(payload) == header_stamp_ns(expected)
        assert topic is IMAGE or list(source.joint_names(payload)) == expected['name']


@pytest.mark.parametrize('topic', [JOINTS, IMAGE], ids=['joints', 'image'])
def test_fuzzed_messages_are_read_or_left_alone(topic):
    dice, outcomes = random.Random(4), set()
    read = cdr.JointStateReader().read if topic is JOINTS else cdr.read_image
    for payload in messages(topic, 1500):
        damaged = bytearray(payload[: dice.randrange(len(payload) // 2, len(payload) + 20)])
        damaged[dice.randrange(len(damaged))] = dice.choice([0, 1, 255, dice.randrange(256)])
        values = read(bytes(damaged))
        assert values is None or list(values) == [field.name for field in topic.schema.fields]
        outcomes.add(values is None)
    assert outcomes == {True, False}


def test_bytes_and_values_give_the_same_recording(tmp_path):
    def record(name, as_bytes):
        rig = Rig(tmp_path, output=str(tmp_path / name))
        rig.topic(JOINTS.name)
        for step, payload in enumerate(messages(JOINTS, 300)):
            values = {**plain(JOINTS, payload), 'header': make_header(10**9 + step * 3_000_000)}
            rig.at(1 + step * 0.003)
            sent = serialised(JOINTS, values) if as_bytes else values
            rig.control.feed.offer(JOINTS.name, rig.world.now_ns, sent)
        return rig.save(f'{name}.lac')

    quick, slow = record('quick', True), record('slow', False)
    assert quick.to_dataframe().equals(slow.to_dataframe())
    assert same(*([m.values for m in run.messages()] for run in (quick, slow)))

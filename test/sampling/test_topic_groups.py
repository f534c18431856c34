"""Topics of one type are sampled together, and fields that are too long are named."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S, default_values, make_header
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings

NAN = np.nan
NUMBERS = Topic('/numbers', 'test_msgs/msg/Numbers', 'float64[] data\n')


def message(topic, second, **fields):
    payload = encode(default_values(topic.schema) | fields, topic.schema)
    return topic.name, round((100 + second) * NS_PER_S), payload


def sampled(topics, messages, drain_length, rate=1):
    """Return the sampler, its channels, and its rejections, with a drain every few messages."""
    topics = {topic.name: topic for topic in topics}
    sampler = Sampler(SamplerSettings(rate, NS_PER_S // 10, ('/joint_states',)), topics)
    steps = []
    for first in range(0, len(messages), drain_length):
        drain = Drain.of_messages(topics, messages[first : first + drain_length], first)
        for batch in drain.batches:
            sampler.add(batch)
        sampler.start(drain.now_ns)
        steps += sampler.sample(drain.now_ns)
    sampler.start(messages[-1][1], is_forced=True)
    steps += sampler.finish(messages[-1][1])
    layout = sampler.channels.layout
    rows = layout.stack([step.rows for step in steps])
    rows[:, :2] = 0
    rejected = [(name, count) for step in steps for name, count, _ in step.rejected]
    return sampler, layout.split(rows, layout.channels).channels, rejected


@pytest.mark.parametrize('drain_length', [1, 7, 1000])
def test_each_topic_of_a_group_gets_the_frames_that_it_gets_alone(drain_length):
    random = np.random.default_rng(0)
    scans = [standard_topic(f'/scan{number}', 'sensor_msgs/LaserScan') for number in range(5)]
    clock = [message(NUMBERS, 0), message(NUMBERS, 10)]
    messages = []
    for second in np.sort(random.uniform(1, 9, 200)):
        scan = scans[random.integers(len(scans))]
        stamp_ns = round((100 + second - random.choice([0, 0.05, 0.5])) * NS_PER_S)
        header = make_header(stamp_ns, scan.name * random.integers(3))
        ranges = random.random(random.choice([0, 1, 3, 9, 70]), np.float32)
        messages.append(message(scan, second, header=header, ranges=ranges, range_max=second))
    _, together, _ = sampled([NUMBERS, *scans], [clock[0], *messages, clock[1]], drain_length, 20)
    for number, scan in enumerate(scans, 1):
        own = [item for item in messages if item[0] == scan.name]
        _, alone, _ = sampled([NUMBERS, scan], [clock[0], *own, clock[1]], 1000, 20)
        assert_array_equal(together['age'][:, number], alone.pop('age')[:, 1])
        for name, values in alone.items():
            assert_array_equal(together[name], values)


def test_a_malformed_message_counts_against_its_own_topic():
    imus = [standard_topic(f'/imu{number}', 'sensor_msgs/Imu') for number in range(3)]
    messages = [message(imu, 0) for imu in imus]
    messages[1] = (*messages[1][:2], b'\0\1\0\0')
    _, channels, rejected = sampled(imus, messages, 3)
    assert rejected == [('/imu1', 1)]
    assert {name.partition('.')[0] for name in channels if '.' in name} == {'imu0', 'imu2'}


@pytest.mark.parametrize('drain_length', [1, 2, 4])
def test_an_array_that_outgrows_the_grid_goes_on_in_the_columns_that_it_had(drain_length):
    lengths = (10, 100, 12, 100)
    messages = [message(NUMBERS, n, data=np.arange(size)) for n, size in enumerate(lengths)]
    sampler, channels, _ = sampled([NUMBERS], messages, drain_length)
    ten = [*range(10), NAN, NAN]
    assert_array_equal(channels['numbers.data'], [ten, ten, range(12), range(12)])
    (note,) = sampler.notes
    assert note.startswith('/numbers: data[10:] ')
    assert '100' in note


@pytest.mark.parametrize(
    ('topic', 'fields', 'left_out'),
    [
        (NUMBERS, {'data': np.ones(65)}, ['data']),
        (NUMBERS, {'data': np.ones(64)}, []),
        (Topic('/fixed', 'test_msgs/msg/Fixed', 'int8[257] a\nint8[256] b\n'), {}, ['a']),
        (
            standard_topic('/joint_states', 'sensor_msgs/JointState'),
            {'name': ['a'], 'position': np.ones(1), 'effort': np.ones(3)},
            ['effort[1:]'],
        ),
    ],
)
def test_each_field_that_is_too_long_is_named_once(topic, fields, left_out):
    sampler, _, _ = sampled([topic], [message(topic, n, **fields) for n in range(3)], 1)
    assert [note.split()[1] for note in sampler.notes] == left_out


def test_bulky_messages_do_not_multiply_the_steps_of_many_small_topics():
    camera = standard_topic('/image_raw', 'sensor_msgs/Image')
    small = [standard_topic(f'/twist{number}', 'geometry_msgs/Twist') for number in range(150)]
    sampler = Sampler(SamplerSettings(50, 0, (), step_bytes=1 << 20), {})
    times_ns = np.arange(1, 31) * NS_PER_S // 30
    for topic in (camera, *small):
        payload = message(topic, 0, data=np.zeros(1 << 19, np.uint8))[2]
        sampler.add(Batch.received(topic, [payload] * 30, times_ns, np.arange(30)))
    sampler.start(NS_PER_S)
    assert len(list(sampler.sample(NS_PER_S + 1))) == 1

"""Other people's bags, against what rosbags reads of them."""

import collections

import numpy as np
import pytest
from support.bags import AnyReader, Stores, get_types_from_msg, get_typestore, plain

from skelarm_recording import open_recording
from skelarm_recording.analysis.top_view.layers import drawable_topics
from skelarm_recording.analysis.top_view.view import TopView
from skelarm_recording.viewer.scene import RecordedScene
from skelarm_recording.viewer.scene.placing import Choice, Placer

ROS2_BAGS = ['all_sensor_msgs.mcap', 'array_msgs', 'cdr_test', 'images', 'lbr_med7']
ROS1_BAGS = ['spot_raw.bag', 'spot_compressed.bag', 'spot_compressedDepth.bag']
NAVIGATION = 'nav2_turtlebot3.bag'
LIDAR = 'ouster_os1.mcap'
#: About this many messages of each topic are decoded.
SAMPLES = 5
pytestmark = pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')


@pytest.fixture
def bags(shared):
    return shared / 'public/bags'


def read_with_rosbags(path):
    """Return each topic's (type, bytes), and the type store that decodes them."""
    messages = collections.defaultdict(list)
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        for connection, _, data in reader.messages():
            messages[connection.topic].append((connection.msgtype, bytes(data)))
        return messages, reader.typestore


def read_with_mcap(path):
    """Return the same of ROS 1 messages in MCAP, a file that rosbags does not open."""
    from mcap.reader import make_reader

    messages = collections.defaultdict(list)
    store = get_typestore(Stores.EMPTY)
    with path.open('rb') as file:
        reader = make_reader(file)
        for schema in reader.get_summary().schemas.values():
            name = schema.name.replace('/', '/msg/')
            store.register(get_types_from_msg(schema.data.decode(), name))
        for schema, channel, message in reader.iter_messages():
            messages[channel.topic].append((schema.name.replace('/', '/msg/'), message.data))
    return messages, store


def sampled(items):
    return items[:: max(len(items) // SAMPLES, 1)]


def fields_of(message):
    """Return the fields of a message of rosbags."""
    return {name: getattr(message, name) for name in message.__dataclass_fields__}


def comparable(values):
    """Return plain values. A large array becomes bytes, which compare far quicker than a list."""
    if hasattr(values.get('data'), 'tobytes'):
        values = {**values, 'data': values['data'].tobytes()}
    return plain(values)


def assert_agree(ours, theirs):
    """Compare the fields that ROS 1 and ROS 2 have in common."""
    if isinstance(ours, dict):
        common = ours.keys() & theirs.keys()
        assert common or not ours
        for name in common:
            if name.startswith('byte_value'):  # A byte is unsigned in ROS 2, and not in rosbags.
                assert ours[name] == (np.array(theirs[name]) % 256).tolist()
            else:
                assert_agree(ours[name], theirs[name])
    elif isinstance(ours, list) and ours and isinstance(ours[0], dict):
        for pair in zip(ours, theirs, strict=True):
            assert_agree(*pair)
    else:
        assert ours == theirs


@pytest.mark.slow
@pytest.mark.parametrize('name', ROS2_BAGS)
def test_a_ros2_bag_has_the_bytes_and_values_that_rosbags_reads(bags, tmp_path, run_cli, name):
    expected, store = read_with_rosbags(bags / name)
    assert run_cli('convert', bags / name, tmp_path / 'copy.mcap').code == 0
    assert read_with_rosbags(tmp_path / 'copy.mcap')[0] == expected
    with open_recording(bags / name) as bag:
        assert {message.topic for message in bag.messages()} == expected.keys()
        for topic, theirs in expected.items():
            ours = list(bag.messages(topic))
            assert [message.data for message in ours] == [data for _, data in theirs]
            for message in sampled(ours):
                values = fields_of(store.deserialize_cdr(message.data, theirs[0][0]))
                assert_agree(comparable(message.values), comparable(values))


@pytest.mark.slow
@pytest.mark.parametrize('name', [*ROS1_BAGS, NAVIGATION, LIDAR])
def test_a_ros1_bag_has_the_counts_and_values_that_rosbags_reads(bags, name):
    expected, store = (read_with_mcap if name == LIDAR else read_with_rosbags)(bags / name)
    with open_recording(bags / name) as bag:
        counts = collections.Counter(message.topic for message in bag.messages())
        assert counts == {topic: len(theirs) for topic, theirs in expected.items()}
        assert name != NAVIGATION or counts.total() == 12_282
        for topic, theirs in expected.items():
            pairs = list(zip(bag.messages(topic), theirs, strict=True))
            for message, (kind, data) in sampled(pairs):
                values = fields_of(store.deserialize_ros1(data, kind))
                if kind == 'rosgraph_msgs/msg/Log':  # ROS 2 numbers its levels otherwise.
                    values['level'] = 10 * values['level'].bit_length()
                assert_agree(comparable(message.values), comparable(values))
        assert not bag.warnings


@pytest.mark.parametrize('name', ['all_sensor_msgs.mcap', 'cdr_test', 'images', *ROS1_BAGS[1:]])
def test_the_verbs_that_read_take_a_public_bag(bags, tmp_path, run_cli, name):
    path = bags / name
    archive = tmp_path / 'run.lac'
    commands = [(verb, path) for verb in ('info', 'ls', 'logs', 'check')]
    for words in (*commands, ('convert', path, archive), ('compare', path, archive)):
        done = run_cli(*words)
        assert done.code == 0, (words, done)


def test_a_real_cloud_is_drawn_from_above(bags):
    with open_recording(bags / LIDAR) as bag:
        assert drawable_topics(bag) == ['/os1_cloud_node/points']
        assert len(TopView(bag, drawable_topics(bag), size=200)) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ('name', 'topic'), [(LIDAR, '/os1_cloud_node/points'), (NAVIGATION, '/local_plan')]
)
def test_real_clouds_and_paths_are_in_the_scene(bags, name, topic):
    with open_recording(bags / name) as bag:
        first = next(bag.messages(topic))
        time = (first.receive_ns - bag.start_ns) / 1e9
        frame = first.values['header']['frame_id']
        layers = Placer(RecordedScene(bag)).view(Choice(time, frame))['layers']
    (layer,) = (layer for layer in layers if layer['name'] == topic)
    assert len(layer['parts'][0]['primitives'][0]['points'])

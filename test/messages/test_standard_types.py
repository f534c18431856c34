import pytest

from skelarm_recording.messages.standard_types import STANDARD_TYPES, is_standard, standard_topic
from skelarm_recording.messages.topics import POINT_CLOUD, Topic


@pytest.mark.parametrize('name', sorted(STANDARD_TYPES))
def test_a_standard_type_has_the_fields_of_the_installed_one(name):
    pytest.importorskip('rclpy')
    pytest.importorskip(name.partition('/')[0] + '.msg')
    from skelarm_recording.messages.schema import parse_schema
    from skelarm_recording.ros.message_types import definition_of, layout

    installed = parse_schema(name, definition_of(name))
    assert layout(standard_topic('/x', name).schema) == layout(installed)
    assert is_standard(Topic('/x', name, definition_of(name)), name)


@pytest.mark.parametrize('distro', ['ROS2_HUMBLE', 'ROS2_JAZZY', 'LATEST'])
def test_the_definitions_that_rosbags_writes_are_standard(distro):
    typesys = pytest.importorskip('rosbags.typesys')
    store = typesys.get_typestore(typesys.Stores[distro])
    for name in STANDARD_TYPES & store.fielddefs.keys():
        definition, _ = store.generate_msgdef(name, ros_version=2)
        assert is_standard(Topic('/x', name, definition), name), name


def test_the_definitions_that_rosbag2_embeds_are_standard(shared):
    mcap = pytest.importorskip('mcap.reader')
    with (shared / 'public/bags/all_sensor_msgs.mcap').open('rb') as file:
        schemas = mcap.make_reader(file).get_summary().schemas.values()
    topics = [Topic('/x', s.name, s.data.decode()) for s in schemas if s.name in STANDARD_TYPES]
    assert POINT_CLOUD in [topic.type for topic in topics]
    assert [topic.type for topic in topics if not is_standard(topic, topic.type)] == []


@pytest.mark.parametrize(
    ('old', 'new'),
    [
        ('uint32 offset', 'uint64 offset'),
        ('uint32 offset', 'uint32 start'),
        ('PointField[]', 'PointField[3]'),
        ('MSG: sensor_msgs/PointField', 'MSG: sensor_msgs/Other'),
    ],
)
def test_a_type_that_differs_inside_a_sequence_is_not_standard(old, new):
    definition = standard_topic('/x', POINT_CLOUD).definition.replace(old, new)
    assert not is_standard(Topic('/x', POINT_CLOUD, definition), POINT_CLOUD)


def test_tf_has_the_fields_that_rosbags_knows():
    typesys = pytest.importorskip('rosbags.typesys')
    known = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE).fielddefs
    topic = standard_topic('/tf_static', 'tf2_msgs/TFMessage', latched=True)
    parsed = typesys.get_types_from_msg(topic.definition, topic.type)
    assert topic.latched
    assert len(parsed) == 7
    assert parsed == {name: known[name] for name in parsed}

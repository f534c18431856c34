import pytest

from skelarm_recording.messages.standard_types import STANDARD_TYPES, standard_topic


@pytest.mark.parametrize('name', sorted(STANDARD_TYPES))
def test_a_standard_type_has_the_fields_of_the_installed_one(name):
    pytest.importorskip('rclpy')
    pytest.importorskip(name.partition('/')[0] + '.msg')
    from skelarm_recording.messages.schema import parse_schema
    from skelarm_recording.ros.message_types import definition_of, layout

    installed = parse_schema(name, definition_of(name))
    assert layout(standard_topic('/x', name).schema) == layout(installed)


def test_tf_has_the_fields_that_rosbags_knows():
    typesys = pytest.importorskip('rosbags.typesys')
    known = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE).fielddefs
    topic = standard_topic('/tf_static', 'tf2_msgs/TFMessage', latched=True)
    parsed = typesys.get_types_from_msg(topic.definition, topic.type)
    assert topic.latched
    assert len(parsed) == 7
    assert parsed == {name: known[name] for name in parsed}

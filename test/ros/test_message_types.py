import sys

import numpy as np
import pytest

pytest.importorskip('rclpy')

from rclpy.serialization import deserialize_message, serialize_message

from skelarm_recording import FormatError, ParameterError
from skelarm_recording.messages.schema import Schema, parse_schema
from skelarm_recording.messages.values import to_json, to_values
from skelarm_recording.ros.message_types import definition_of, message_class, to_message


def random_values(schema, rng):
    def one(field):
        if isinstance(field.type, Schema):
            return random_values(field.type, rng)
        if field.dtype is None:
            return 'é,"\n'[: rng.integers(5)]
        if field.dtype == 'bool':
            return bool(rng.integers(2))
        if field.dtype.startswith('float'):
            return float(np.float32(rng.choice([rng.normal(), np.nan, np.inf])))
        limits = np.iinfo(field.dtype)
        return int(rng.integers(limits.min, limits.max, dtype=field.dtype))

    def value(field):
        if field.length is None:
            return one(field)
        items = [one(field) for _ in range(field.length if field.length > 0 else 1)]
        return np.array(items, field.dtype) if field.dtype else items

    return {field.name: value(field) for field in schema.fields}


@pytest.mark.parametrize(
    'name',
    [
        'sensor_msgs/msg/JointState',
        'sensor_msgs/msg/CameraInfo',
        'sensor_msgs/msg/PointCloud2',
        'rcl_interfaces/msg/ParameterEvent',
        'rcl_interfaces/msg/ParameterDescriptor',
        'diagnostic_msgs/msg/DiagnosticArray',
        'action_msgs/msg/GoalStatusArray',
        'visualization_msgs/msg/MarkerArray',
        'shape_msgs/msg/SolidPrimitive',
        'std_msgs/msg/Char',
        'std_msgs/msg/Empty',
        'std_msgs/msg/UInt64MultiArray',
        'action_msgs/srv/CancelGoal_Response',
    ],
)
def test_values_survive_the_wire(name):
    schema = parse_schema(name, definition_of(name))
    kind = message_class(name)
    rng = np.random.default_rng(0)
    for _ in range(5):
        values = random_values(schema, rng)
        back = deserialize_message(serialize_message(to_message(values, kind)), kind)
        assert to_json(to_values(back, schema)) == to_json(values)


def test_a_definition_keeps_the_constants_of_its_file():
    assert 'POWER_SUPPLY_STATUS_FULL' in definition_of('sensor_msgs/msg/BatteryState')


def test_a_users_own_package_gives_its_definition_and_takes_values(custom_msgs):
    name = 'skelarm_test_msgs/msg/Report'
    assert 'MSG: skelarm_test_msgs/Reading' in definition_of(name)
    test_values_survive_the_wire(name)


def test_an_integer_in_a_float_field_is_sent_as_that_number():
    kind = message_class('geometry_msgs/Point')
    assert deserialize_message(serialize_message(to_message({'x': 3}, kind)), kind).x == 3.0


def test_the_largest_float32_passes_setters_that_check_as_humbles_do(spawn):
    script = """
import numpy
from sensor_msgs.msg import LaserScan
from skelarm_recording.ros.message_types import to_message
largest = float(numpy.finfo('f4').max)
scan = to_message({'range_max': largest, 'ranges': [largest]}, LaserScan)
assert scan.range_max == scan.ranges[0] == largest
"""
    checked = spawn.command(sys.executable, '-c', script, env={'ROS_PYTHON_CHECK_FIELDS': '1'})
    assert checked.finish() == 0


def test_a_fixed_array_of_another_length_is_refused():
    with pytest.raises(FormatError, match=r'CameraInfo.k .*2 items'):
        to_message({'k': [1.0, 2.0]}, message_class('sensor_msgs/msg/CameraInfo'))


@pytest.mark.parametrize('name', ['no_msgs/msg/A', 'std_msgs/msg/Nope', 'this/msg/A', '../x'])
def test_a_type_that_is_not_installed_is_named(name, capsys):
    with pytest.raises(ParameterError, match=name):
        message_class(name)
    assert capsys.readouterr().out == ''

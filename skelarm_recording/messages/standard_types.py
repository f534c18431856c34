"""Definitions of the common message types, for use without a ROS installation."""

from __future__ import annotations

import functools

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.schema import SEPARATOR, full_name
from skelarm_recording.messages.topics import Topic

_HEADER = 'std_msgs/Header header'

#: Each type's fields in wire order: groups of one field type and its names, parted by ``;``.
_FIELDS = {
    'builtin_interfaces/Time': 'int32 sec; uint32 nanosec',
    'builtin_interfaces/Duration': 'int32 sec; uint32 nanosec',
    'rosgraph_msgs/Clock': 'builtin_interfaces/Time clock',
    'rcl_interfaces/Log': (
        'builtin_interfaces/Time stamp; uint8 level; string name msg file function; uint32 line'
    ),
    'std_msgs/Header': 'builtin_interfaces/Time stamp; string frame_id',
    'std_msgs/String': 'string data',
    'std_msgs/ColorRGBA': 'float32 r g b a',
    'std_msgs/Float64': 'float64 data',
    'std_msgs/Float64MultiArray': 'std_msgs/MultiArrayLayout layout; float64[] data',
    'std_msgs/MultiArrayLayout': 'std_msgs/MultiArrayDimension[] dim; uint32 data_offset',
    'std_msgs/MultiArrayDimension': 'string label; uint32 size stride',
    'geometry_msgs/Vector3': 'float64 x y z',
    'geometry_msgs/Point': 'float64 x y z',
    'geometry_msgs/Quaternion': 'float64 x y z w',
    'geometry_msgs/Pose': 'geometry_msgs/Point position; geometry_msgs/Quaternion orientation',
    'geometry_msgs/PoseStamped': f'{_HEADER}; geometry_msgs/Pose pose',
    'geometry_msgs/PoseWithCovariance': 'geometry_msgs/Pose pose; float64[36] covariance',
    'geometry_msgs/Twist': 'geometry_msgs/Vector3 linear angular',
    'geometry_msgs/TwistWithCovariance': 'geometry_msgs/Twist twist; float64[36] covariance',
    'geometry_msgs/Wrench': 'geometry_msgs/Vector3 force torque',
    'geometry_msgs/WrenchStamped': f'{_HEADER}; geometry_msgs/Wrench wrench',
    'geometry_msgs/Transform': (
        'geometry_msgs/Vector3 translation; geometry_msgs/Quaternion rotation'
    ),
    'geometry_msgs/TransformStamped': (
        f'{_HEADER}; string child_frame_id; geometry_msgs/Transform transform'
    ),
    'tf2_msgs/TFMessage': 'geometry_msgs/TransformStamped[] transforms',
    'nav_msgs/Odometry': (
        f'{_HEADER}; string child_frame_id; geometry_msgs/PoseWithCovariance pose; '
        'geometry_msgs/TwistWithCovariance twist'
    ),
    'nav_msgs/OccupancyGrid': f'{_HEADER}; nav_msgs/MapMetaData info; int8[] data',
    'nav_msgs/MapMetaData': (
        'builtin_interfaces/Time map_load_time; float32 resolution; uint32 width height; '
        'geometry_msgs/Pose origin'
    ),
    'map_msgs/OccupancyGridUpdate': f'{_HEADER}; int32 x y; uint32 width height; int8[] data',
    'nav_msgs/Path': f'{_HEADER}; geometry_msgs/PoseStamped[] poses',
    'sensor_msgs/JointState': f'{_HEADER}; string[] name; float64[] position velocity effort',
    'sensor_msgs/Imu': (
        f'{_HEADER}; geometry_msgs/Quaternion orientation; float64[9] orientation_covariance; '
        'geometry_msgs/Vector3 angular_velocity; float64[9] angular_velocity_covariance; '
        'geometry_msgs/Vector3 linear_acceleration; float64[9] linear_acceleration_covariance'
    ),
    'sensor_msgs/BatteryState': (
        f'{_HEADER}; float32 voltage temperature current charge capacity design_capacity '
        'percentage; uint8 power_supply_status power_supply_health power_supply_technology; '
        'bool present; float32[] cell_voltage cell_temperature; string location serial_number'
    ),
    'sensor_msgs/Image': (
        f'{_HEADER}; uint32 height width; string encoding; uint8 is_bigendian; uint32 step; '
        'uint8[] data'
    ),
    'sensor_msgs/CompressedImage': f'{_HEADER}; string format; uint8[] data',
    'foxglove_msgs/CompressedVideo': (
        'builtin_interfaces/Time timestamp; string frame_id; uint8[] data; string format'
    ),
    'sensor_msgs/CameraInfo': (
        f'{_HEADER}; uint32 height width; string distortion_model; float64[] d; float64[9] k r; '
        'float64[12] p; uint32 binning_x binning_y; sensor_msgs/RegionOfInterest roi'
    ),
    'sensor_msgs/RegionOfInterest': 'uint32 x_offset y_offset height width; bool do_rectify',
    'sensor_msgs/PointCloud2': (
        f'{_HEADER}; uint32 height width; sensor_msgs/PointField[] fields; bool is_bigendian; '
        'uint32 point_step row_step; uint8[] data; bool is_dense'
    ),
    'sensor_msgs/PointField': 'string name; uint32 offset; uint8 datatype; uint32 count',
    'sensor_msgs/LaserScan': (
        f'{_HEADER}; float32 angle_min angle_max angle_increment time_increment scan_time '
        'range_min range_max; float32[] ranges intensities'
    ),
    'diagnostic_msgs/DiagnosticArray': f'{_HEADER}; diagnostic_msgs/DiagnosticStatus[] status',
    'diagnostic_msgs/DiagnosticStatus': (
        'byte level; string name message hardware_id; diagnostic_msgs/KeyValue[] values'
    ),
    'diagnostic_msgs/KeyValue': 'string key value',
    'visualization_msgs/Marker': (
        f'{_HEADER}; string ns; int32 id type action; geometry_msgs/Pose pose; '
        'geometry_msgs/Vector3 scale; std_msgs/ColorRGBA color; '
        'builtin_interfaces/Duration lifetime; bool frame_locked; geometry_msgs/Point[] points; '
        'std_msgs/ColorRGBA[] colors; string texture_resource; '
        'sensor_msgs/CompressedImage texture; visualization_msgs/UVCoordinate[] uv_coordinates; '
        'string text mesh_resource; visualization_msgs/MeshFile mesh_file; '
        'bool mesh_use_embedded_materials'
    ),
    'visualization_msgs/UVCoordinate': 'float32 u v',
    'visualization_msgs/MeshFile': 'string filename; uint8[] data',
}

#: The types that `standard_topic` knows, spelt like ``sensor_msgs/msg/Imu``.
STANDARD_TYPES = frozenset(map(full_name, _FIELDS))


def standard_topic(name: str, type: str, *, latched: bool = False) -> Topic:
    """Return a topic of one of `STANDARD_TYPES`, with its definition. KeyError for another."""
    return Topic(name, full_name(type), _definition(type.replace('/msg/', '/')), latched=latched)


@functools.lru_cache(maxsize=4096)
def is_standard(topic: Topic, type: str) -> bool:
    """Return whether a topic has `type`, one of `STANDARD_TYPES`, with the usual fields.

    Comments, constants, defaults and the spelling of nested types make no difference.
    """
    if topic.type != type or type not in STANDARD_TYPES:
        return False
    try:
        return topic.schema.wire_form == standard_topic(topic.name, type).schema.wire_form
    except FormatError:
        return False


@functools.cache
def _definition(root: str) -> str:
    used = [root]
    sections = []
    for name in used:
        lines = [] if name == root else [SEPARATOR, f'MSG: {name}']
        for kind, *fields in map(str.split, _FIELDS[name].split(';')):
            lines += [f'{kind} {field}' for field in fields]
            nested = kind.partition('[')[0]
            if nested in _FIELDS and nested not in used:
                used.append(nested)
        sections.append('\n'.join(lines) + '\n')
    return ''.join(sections)

"""Bags written by rosbags, and a direct read of a bag to compare with."""

import contextlib
import dataclasses
import sqlite3

import numpy as np
import pytest

pytest.importorskip('rosbags')
pytest.importorskip('mcap')

from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

SECOND = 1_000_000_000
START = 1_700_000_000 * SECOND
JOINT_STATE = 'sensor_msgs/msg/JointState'
LATCHED = (
    '- history: 1\n  depth: 1\n  reliability: 1\n  durability: 1\n'
    + ''.join(
        f'  {name}: {{sec: 0, nsec: 0}}\n'
        for name in ('deadline', 'lifespan', 'liveliness_lease_duration')
    )
    + '  liveliness: 1\n  avoid_ros_namespace_conventions: false'
)
CUSTOM = {
    'acme_msgs/msg/Finger': 'float32 force\nbool touching\n',
    'acme_msgs/msg/Grip': 'int64 serial\nstring state\nFinger left\nfloat64[2] span\n',
}


class Messages:
    """Makes messages of one ROS release."""

    def __init__(self, release=Stores.ROS2_HUMBLE, custom=CUSTOM):
        self.ros1 = release is Stores.ROS1_NOETIC
        self.store = get_typestore(release)
        for name, text in custom.items():
            self.store.register(get_types_from_msg(text, name))

    def make(self, name, *fields):
        return self.store.types[name.replace('/', '/msg/')](*fields)

    def header(self, stamp_ns, frame='base'):
        stamp = self.make('builtin_interfaces/Time', *divmod(stamp_ns, SECOND))
        return self.make('std_msgs/Header', *[7] * self.ros1, stamp, frame)

    def joints(self, stamp_ns, positions, names=('a', 'b')):
        numbers = np.array(positions, float)
        fields = list(names), numbers, 2 * numbers, np.empty(0)
        return self.make('sensor_msgs/JointState', self.header(stamp_ns), *fields)

    def image(self, stamp_ns, pixels, encoding='rgb8'):
        height, width = pixels.shape[:2]
        data = pixels.reshape(-1).view(np.uint8)
        fields = height, width, encoding, 0, len(data) // height, data
        return self.make('sensor_msgs/Image', self.header(stamp_ns), *fields)

    def text(self, text):
        return self.make('std_msgs/String', text)

    def grip(self, number):
        finger = self.make('acme_msgs/Finger', number / 2, bool(number % 2))
        return self.make('acme_msgs/Grip', 2**60 + number, '=1+1', finger, np.array([number, 0.5]))

    def transform(self, time_ns, child):
        offset = self.make('geometry_msgs/Vector3', 1.0, 2.0, 3.0)
        turn = self.make('geometry_msgs/Quaternion', 0.0, 0.0, 0.0, 1.0)
        placed = self.make('geometry_msgs/Transform', offset, turn)
        stamped = self.make('geometry_msgs/TransformStamped', self.header(time_ns), child, placed)
        return self.make('tf2_msgs/TFMessage', [stamped])

    def serialised(self, message):
        return bytes(self.store.serialize_cdr(message, message.__msgtype__))

    def ramp(self, count, period_ns=SECOND // 100, start_ns=START):
        """Joint states in which joint `a` is the number of the message."""
        stamps = (start_ns + number * period_ns for number in range(count))
        return [('/joint_states', t, self.joints(t, [i, -i])) for i, t in enumerate(stamps)]

    def write(self, path, messages, storage='mcap', compression='', latched=(), version=9):
        """Write (topic, time, message) in the order given. Bytes are taken for joints."""
        if self.ros1:
            writer = rosbag1.Writer(path)
            serialise = self.store.serialize_ros1
            writer.chunk_threshold = 2000
            if compression:
                writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
        else:
            plugin = rosbag2.StoragePlugin[storage.upper()]
            writer = rosbag2.Writer(path, version=version, storage_plugin=plugin)
            serialise = self.store.serialize_cdr
            if compression:
                mode = rosbag2.CompressionMode[compression]
                writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
        connections = {}
        with writer:
            for topic, time_ns, message in messages:
                kind = getattr(message, '__msgtype__', JOINT_STATE)
                if topic not in connections:
                    qos = {'offered_qos_profiles': rosbag2.metadata.parse_qos(LATCHED)}
                    options = ({'latching': 1} if self.ros1 else qos) if topic in latched else {}
                    connections[topic] = writer.add_connection(
                        topic, kind, typestore=self.store, **options
                    )
                data = message if isinstance(message, bytes) else serialise(message, kind)
                writer.write(connections[topic], time_ns, data)
        return path


def plain(value):
    """Return a rosbags message, or our values, as lists and dicts that `==` compares."""
    if dataclasses.is_dataclass(value):
        skipped = ('__msgtype__', 'structure_needs_at_least_one_member')
        names = [field.name for field in dataclasses.fields(value)]
        value = {name: getattr(value, name) for name in names if name not in skipped}
        value = {name: item for name, item in value.items() if not name.isupper()}
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list):
        return [plain(item) for item in value]
    return 'nan' if value != value else value


def read_directly(path):
    """Return (topic, time, plain values) for each message, as rosbags reads them."""
    with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
        return [
            (connection.topic, time_ns, plain(reader.deserialize(data, connection.msgtype)))
            for connection, time_ns, data in reader.messages()
        ]


def without_definitions(folder):
    """Make a sqlite3 bag look as Humble's do."""
    with contextlib.closing(sqlite3.connect(next(folder.glob('*.db3')))) as database:
        database.executescript('DROP TABLE message_definitions; DROP TABLE schema;')
    return folder

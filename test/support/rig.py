"""The recorder with no ROS: its messages, and a clock that the test moves."""

import numpy as np

from skelarm_recording import open_recording
from skelarm_recording.messages.images import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.recorder.control import Control
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.world import World

TYPES = {
    'joint_states': 'sensor_msgs/msg/JointState',
    'joint_commands': 'sensor_msgs/msg/JointState',
    'image_raw': 'sensor_msgs/msg/Image',
    'labels': 'sensor_msgs/msg/Image',
    'compressed': 'sensor_msgs/msg/CompressedImage',
    'compressedDepth': 'sensor_msgs/msg/CompressedImage',
    'camera_info': 'sensor_msgs/msg/CameraInfo',
    'points': 'sensor_msgs/msg/PointCloud2',
    'imu': 'sensor_msgs/msg/Imu',
    'odom': 'nav_msgs/msg/Odometry',
    'pose': 'geometry_msgs/msg/PoseStamped',
    'battery': 'sensor_msgs/msg/BatteryState',
    'numbers': 'std_msgs/msg/Float64MultiArray',
    'note': 'std_msgs/msg/String',
    'robot_description': 'std_msgs/msg/String',
    'tf_static': 'tf2_msgs/msg/TFMessage',
}
LATCHED = ('robot_description', 'tf_static')


def ns(seconds):
    return round(seconds * 1e9)


def joints(positions, velocity=(), effort=()):
    """Return the fields of a joint message, from a dict of positions by name."""
    numbers = {'position': list(positions.values()), 'velocity': velocity, 'effort': effort}
    return {'name': list(positions), **{k: np.array(v, float) for k, v in numbers.items()}}


def image(pixels, encoding=''):
    return array_to_image(np.asarray(pixels), encoding)


def noise(seed, shape=(24, 32, 3), dtype=np.uint8):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


class Rig:
    """A topic's type follows from the last word of its name. Times are in seconds."""

    def __init__(self, folder, decode=None, clock='simulated', **settings):
        self.folder, self.said = folder, []
        self.settings = RecorderSettings(**{'output': str(folder / 'run'), **settings})
        self.world = World(self.settings, decode, live=True)
        self.control = Control(self.settings, self.world, clock, self._log)

    def _log(self, level, text):
        self.said.append((level, text))

    def warnings(self, word):
        return [text for level, text in self.said if level != 'info' and word in text]

    def at(self, seconds):
        self.control.feed.advance(ns(seconds))
        return self

    def topic(self, name, latched=False):
        if name not in self.world.sources:
            word = name.rpartition('/')[2]
            self.world.add_topic(
                standard_topic(name, TYPES[word], latched=latched or word in LATCHED)
            )
        return self.world.sources[name].topic

    def send(self, name, fields=None, stamp=None):
        """Send a message now, stamped now unless told otherwise, and return its values."""
        schema, now_ns = self.topic(name).schema, self.world.now_ns or 0
        values = {**default_values(schema), **(fields or {})}
        if schema.stamped:
            values['header'] = make_header(now_ns if stamp is None else ns(stamp), 'base')
        self.control.feed.offer(name, now_ns, values)
        return values

    def move(self, start, stop, rate=100, tick_every=None):
        """Send a joint whose position is the time, from `start` up to but not including `stop`."""
        for step in range(round((stop - start) * rate)):
            time = round(start + step / rate, 9)
            self.at(time).send('/joint_states', joints({'a': time}))
            if tick_every and step % tick_every == 0:
                self.control.tick()
        return self

    @property
    def writer(self):
        return self.control.feed.session.stretch.part.writer

    def settle(self):
        """Let two commits pass, as half a second of wall time would, and wait for the disk."""
        self.control.tick()
        self.control.tick()
        self.writer.queue.drain()

    def save(self, name='run.lac'):
        self.control.stop()()
        return self.open(name)

    def open(self, name):
        return open_recording(self.folder / name)


def health(recording, topic):
    return recording.metadata.health['topics'][topic]


def same(first, second):
    """Return whether two messages' values are exactly equal, NaN and array types included."""
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if isinstance(first, list):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, np.ndarray):
        equal = np.array_equal(first, second, equal_nan=first.dtype.kind == 'f')
        return equal and first.dtype == second.dtype
    return type(first) is type(second) and repr(first) == repr(second)

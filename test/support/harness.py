"""The recorder with no ROS: its messages, and a clock that the test moves."""

import numpy as np

from skelarm_recording import open_recording
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.values import default_values, make_header
from skelarm_recording.recorder.control import RecorderControl
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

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
    'rosout': 'rcl_interfaces/msg/Log',
    'scan': 'sensor_msgs/msg/LaserScan',
    'mode': 'std_msgs/msg/String',
    'diagnostics': 'diagnostic_msgs/msg/DiagnosticArray',
    'tf': 'tf2_msgs/msg/TFMessage',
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


def serialised(topics, messages):
    """Return (topic, receive time, values) with CDR in place of the values."""
    schemas = {topic.name: topic.schema for topic in topics}
    return [(name, time_ns, encode(values, schemas[name])) for name, time_ns, values in messages]


def import_values(outputs, topics, messages, *arguments, **options):
    """Call `import_messages` with messages that are given as values."""
    return import_messages(outputs, topics, serialised(topics, messages), *arguments, **options)


class Harness:
    """A topic's type follows from the last word of its name. Times are in seconds.

    What is sent reaches the recorder as one drain, when `recorder` is next used.
    """

    def __init__(self, folder, clock='simulated', convert=None, **settings):
        self.folder = folder
        self.said = []
        self.now_ns = None
        self.is_backlog = False
        self.settings = RecorderSettings(**{'output': str(folder / 'run'), **settings})
        self._recorder = RecorderControl(self.settings, clock, self._log, convert)
        self.topics = self._recorder.registry.topics
        self._unsent = []
        self._arrival = 0

    def _log(self, level, text):
        self.said.append((level, text))

    def warnings(self, word):
        return [text for level, text in self.said if level != 'info' and word in text]

    @property
    def recorder(self):
        return self.deliver() if self._unsent else self._recorder

    def deliver(self, losses=()):
        drain = Drain.of_messages(self.topics, self._unsent, self._arrival)
        drain.clock = drain.clock[:, [not topic for topic, _, _ in self._unsent]]
        drain.is_backlog = self.is_backlog
        drain.losses.update(losses)
        self._unsent, self._arrival = [], self._arrival + len(self._unsent)
        self._recorder.write(drain)
        return self._recorder

    def at(self, seconds):
        return self.at_ns(ns(seconds))

    def at_ns(self, now_ns):
        self.now_ns = now_ns
        self._unsent.append(('', now_ns, b''))
        return self

    def topic(self, name, latched=False):
        if name not in self.topics:
            word = name.rpartition('/')[2]
            self.topics[name] = standard_topic(
                name, TYPES[word], latched=latched or word in LATCHED
            )
        return self.topics[name]

    def send_bytes(self, name, data):
        self._unsent.append((self.topic(name).name, self.now_ns or 0, data))

    def send(self, name, fields=None, stamp=None):
        """Send a message now, stamped now unless told otherwise, and return its values."""
        schema = self.topic(name).schema
        values = {**default_values(schema), **(fields or {})}
        if schema.stamped:
            values['header'] = make_header(
                self.now_ns or 0 if stamp is None else ns(stamp), 'base'
            )
        self.send_bytes(name, encode(values, schema))
        return values

    def move(self, start, stop, rate=100, tick_every=None):
        """Send a joint whose position is the time, from `start` up to but not including `stop`."""
        for step in range(round((stop - start) * rate)):
            time = round(start + step / rate, 9)
            self.at(time).send('/joint_states', joints({'a': time}))
            if tick_every and step % tick_every == 0:
                self.settle()
        return self

    @property
    def run_writer(self):
        return self._recorder.queue.run_writer

    @property
    def writer(self):
        return self.run_writer.part.writer

    def settle(self):
        """Have the run take all that was sent, and wait for the disk."""
        if queue := self.deliver().queue:
            queue.wait()
        self._recorder.tick()
        return self

    def review(self, wall=0):
        self.settle().recorder.review(wall, is_ready=True)

    def snapshot(self, name='run.lac'):
        self.recorder.snapshot()()
        self.recorder.wait_for_files()
        return self.open(name)

    def save(self, name='run.lac'):
        self.recorder.stop()()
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

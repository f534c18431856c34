"""Topics, their recorded messages, and the interface for reading them in order."""

from __future__ import annotations

import contextlib
import copy
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.schema import COMPRESSED_VIDEO, Schema, parse_schema
from skelarm_recording.messages.stamps import FOREIGN_NS, restamp
from skelarm_recording.messages.values import Values

JOINT_STATE = 'sensor_msgs/msg/JointState'
IMAGE = 'sensor_msgs/msg/Image'
COMPRESSED_IMAGE = 'sensor_msgs/msg/CompressedImage'
FFMPEG_PACKET = 'ffmpeg_image_transport_msgs/msg/FFMPEGPacket'
CAMERA_TYPES = (IMAGE, COMPRESSED_IMAGE, COMPRESSED_VIDEO, FFMPEG_PACKET)
CAMERA_INFO = 'sensor_msgs/msg/CameraInfo'
POINT_CLOUD = 'sensor_msgs/msg/PointCloud2'
LOG = 'rcl_interfaces/msg/Log'
TF_MESSAGE = 'tf2_msgs/msg/TFMessage'
#: The first line of the definition of a video stream that we made of a camera's images.
ENCODED_IMAGES = f'# Encoded by skelarm_recording from {IMAGE}\n'
#: The columns of a topic's table that come before its fields.
TIMING_COLUMNS = ('frame', 'time_ns', 'receive_ns', 'arrival')


@dataclass(frozen=True)
class Topic:
    """A recorded topic.

    Attributes
    ----------
    name, type : str
        Like ``/imu`` and ``sensor_msgs/msg/Imu``.
    definition : str
        The full message definition, in ``ros2msg`` form.
    reliable, latched : bool
        The QoS that the publishers offered; latched means transient-local.
    qos : str
        Each publisher's whole QoS, as rosbag2 spells ``offered_qos_profiles``; empty if unknown.
    type_hash : str
        ROS's hash of the type, like ``RIHS01_...``; empty if unknown.
    """

    name: str
    type: str
    definition: str = field(default='', repr=False)
    reliable: bool = True
    latched: bool = False
    qos: str = field(default='', repr=False)
    type_hash: str = field(default='', repr=False)

    @functools.cached_property
    def schema(self) -> Schema:
        """The parsed definition."""
        return parse_schema(self.type, self.definition)

    @property
    def is_image(self) -> bool:
        """Whether the topic is a camera of one of ROS's two types."""
        return self.type in (IMAGE, COMPRESSED_IMAGE)

    @property
    def is_video(self) -> bool:
        """Whether the type is one for video streams. A ``CompressedImage`` may carry one too."""
        return self.type in (COMPRESSED_VIDEO, FFMPEG_PACKET)

    @property
    def is_encoded_images(self) -> bool:
        """Whether it is the video stream that stands for an ``Image`` topic of this name."""
        return self.definition.startswith(ENCODED_IMAGES)

    @property
    def is_bulky(self) -> bool:
        """Whether the messages are images, video or point clouds."""
        return self.is_image or self.is_video or self.type == POINT_CLOUD


def camera_info_of(camera: str, infos: Collection[str]) -> str:
    """Return the ``CameraInfo`` topic in `infos` that belongs to a camera, or ''."""
    beside = (f'{camera.rsplit("/", up)[0]}/camera_info' for up in (1, 2))
    return next((name for name in beside if name in infos), '')


class Message:
    """A recorded message.

    Attributes
    ----------
    topic : str
        The topic's name.
    frame : int
        The first frame at or after `time_ns`.
    time_ns : int
        The time on the grid: the header stamp, or else the receive time.
    receive_ns : int
        The receive time, on the recorder's clock.
    arrival : int
        The rank among all messages received.
    publisher : int
        Differs between the publishers of a latched topic, as far as they could be told apart.
    sent_ns, sequence : int
        The send time on the publisher's wall clock, and its count of its messages. Each is 0 where
        the middleware or the file does not give it.
    shift_ns : int
        What was added to its times to join it to the parts before a jump of the clock. The stamps
        in `data` and `values` do not have it.
    data : bytes
        The CDR bytes, read when first asked for. They are the bytes that were received, if the
        file stores those.
    values : dict
        The fields by name, read when first asked for. FormatError if the message is malformed.
    """

    __slots__ = (
        *('_data', '_values', 'arrival', 'frame', 'publisher', 'receive_ns', 'schema'),
        *('sent_ns', 'sequence', 'shift_ns', 'time_ns', 'topic'),
    )

    def __init__(
        self,
        topic: Topic,
        frame: int,
        time_ns: int,
        receive_ns: int,
        arrival: int,
        publisher: int = 0,
        data: bytes | Callable[[], bytes] | None = None,
        values: Values | Callable[[], Values] | None = None,
        sent_ns: int = 0,
        sequence: int = 0,
    ) -> None:
        self.topic = topic.name
        self.schema = topic.schema
        self.frame = frame
        self.time_ns = time_ns
        self.receive_ns = receive_ns
        self.arrival = arrival
        self.publisher = publisher
        self.sent_ns = sent_ns
        self.sequence = sequence
        self.shift_ns = 0
        self._data = data
        self._values = values

    @property
    def data(self) -> bytes:
        """The message as CDR."""
        data = self._data
        if not isinstance(data, bytes):
            data = self._data = data() if data else encode(self.values, self.schema)
        return data

    @property
    def values(self) -> Values:
        """The fields by name."""
        values = self._values
        if not isinstance(values, dict):
            values = self._values = values() if values else decode(self.data, self.schema)
        return values

    def data_on_axis(self) -> bytes:
        """Return the CDR with `shift_ns` added to its stamps, so that they fit its times."""
        if not self.shift_ns:
            return self.data
        received_ns = self.receive_ns - self.shift_ns
        is_at_zero = self.time_ns == self.shift_ns

        def move(stamp_ns: int) -> int:
            # A zero stamp means none, and one far from the receive time is on another clock.
            is_ours = abs(stamp_ns - received_ns) <= FOREIGN_NS and (stamp_ns or is_at_zero)
            return stamp_ns + self.shift_ns if is_ours else stamp_ns

        data = self.data
        with contextlib.suppress(FormatError):  # A malformed message stays as it came.
            return restamp(data, self.schema, move)
        return data

    def moved(self, frame: int, time_ns: int, receive_ns: int) -> Message:
        """Return a copy with another frame and other times."""
        twin = copy.copy(self)
        twin.frame = frame
        twin.time_ns = time_ns
        twin.receive_ns = receive_ns
        return twin

    def replaced(self, topic: Topic, data: Callable[[], bytes]) -> Message:
        """Return a copy with the same times, and with other content of this topic's type."""
        twin = copy.copy(self)
        twin.schema = topic.schema
        twin._data = data
        twin._values = None
        return twin

    def __repr__(self) -> str:
        return f'Message({self.topic!r}, frame={self.frame}, receive_ns={self.receive_ns})'


#: The sort key of messages.
arrival_order = operator.attrgetter('receive_ns', 'arrival')


class MessageLog(ABC):
    """The messages of a recording, in order of receive time and then arrival."""

    #: The topics that have messages, by name.
    topics: dict[str, Topic]

    @abstractmethod
    def count(self, topic: str) -> int:
        """Return how many messages a topic has."""

    @abstractmethod
    def span_ns(self) -> tuple[int, int] | None:
        """Return the first and last receive time, or None if there are no messages."""

    @abstractmethod
    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        """Yield, in bounded memory, the messages received at or after `start_ns`."""

    @abstractmethod
    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        """Yield a topic's messages received before `end_ns`, newest first."""

    def without_frames(self) -> MessageLog:
        """Return the same messages for a reader that ignores their frames, which may then be 0."""
        return self

    def shift_at(self, receive_ns: int) -> int:
        """Return the ``shift_ns`` of the messages that were received at some time."""
        return 0

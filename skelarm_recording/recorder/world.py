"""What the recorder knows of the running system, whether or not it is recording."""

from __future__ import annotations

import contextlib
import copy
from collections import deque
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from skelarm_recording.errors import FormatError, ParameterError, RecordingError
from skelarm_recording.formats.files import existing
from skelarm_recording.formats.skeleton_file import read_skeleton
from skelarm_recording.messages.topics import TF_MESSAGE, Topic
from skelarm_recording.messages.values import Values, header_stamp_ns
from skelarm_recording.model.selection import matches
from skelarm_recording.model.urdf import parse_urdf
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import STATIC_TOPICS, Decode, Payload, Source
from skelarm_recording.sampling.stamps import FRESH_NS

_MAX_SUBJECTS = 1000
_STREAM_MESSAGES = 5
_MAX_URDF_BYTES = 64 << 20


class World:
    """The topics, their latched messages, the robot and the clock.

    Attributes
    ----------
    live
        Whether messages come as they happen, and so cannot be made to wait.
    now_ns
        The clock, once it has been read.
    absent
        By topic that was asked for: why it may not speak.
    convert
        Converts images to the encoding asked for.
    """

    def __init__(self, settings: RecorderSettings, decode: Decode | None, live: bool) -> None:
        self.live, self.shares_frames = live, False
        self.now_ns: int | None = None
        self.sources: dict[str, Source] = {}
        self.absent: dict[str, str] = {}
        self.convert: Callable[[Values], Values] | None = None
        self.urdf = ''
        self.skeleton: dict = {}
        self.joint_types: dict[str, str] = {}
        self.decode = decode
        self._settings = settings
        self._latched: dict[Source, dict[object, tuple[int, int, Values]]] = {}
        self._recent: dict[Source, deque[int]] = {}
        if settings.robot_file:
            try:
                self._read_robot(existing(settings.robot_file))
            except (RecordingError, OSError) as error:
                raise ParameterError(f'robot_file: {error}') from error

    def _read_robot(self, path: Path) -> None:
        with open(path, 'rb') as file:
            content = file.read(_MAX_URDF_BYTES)
        is_wide = content.startswith((b'\xff\xfe', b'\xfe\xff'))
        text = content.decode('utf-16' if is_wide else 'utf-8-sig', errors='replace').lstrip()
        if not text.startswith('<'):
            self.skeleton = read_skeleton(path).to_dict()
            return
        try:
            self._set_urdf(text)
        except FormatError as error:
            raise FormatError(f'{path}: {error}') from error

    def _set_urdf(self, text: str) -> None:
        self.urdf = text
        types = {name: joint.type for name, joint in parse_urdf(text).joints.items()}
        self.joint_types = {**self.joint_types, **types}

    def copy_without(self, arrivals: Collection[int], now_ns: int) -> World:
        """Return a world for replaying from `now_ns`, less the latched messages to be replayed."""
        twin = copy.copy(self)
        twin.live, twin.now_ns, twin.sources = False, now_ns, dict(self.sources)
        twin._recent = {}
        # Their arrival numbers go below those that the replay will give.
        twin._latched = {
            source: {
                key: (receive_ns, -1, values)
                for key, (receive_ns, arrival, values) in kept.items()
                if arrival not in arrivals
            }
            for source, kept in self._latched.items()
        }
        return twin

    def add_topic(self, topic: Topic) -> None:
        """Begin to take a topic, or note that its QoS has changed."""
        if topic.name in self.sources:
            self.sources[topic.name].topic = topic
        else:
            merges = matches(topic.name, self._settings.joint_topics)
            self.sources[topic.name] = Source(topic, self.decode, merges)

    def remember(self, source: Source, receive_ns: int, arrival: int, payload: Payload) -> bool:
        """Keep a latched message for later parts. Return whether it is only a description.

        Live, the first message of a latched topic is one, unless its stamp shows that it is new.
        """
        is_old = self.live and source not in self._latched
        with contextlib.suppress(FormatError):  # The sampler counts it as bad.
            values, kept = source.read(payload), self._latched.setdefault(source, {})
            if source.stamped:
                is_old &= (
                    self.now_ns is None or abs(receive_ns - header_stamp_ns(values)) > FRESH_NS
                )
                self._recent.setdefault(source, deque(maxlen=_STREAM_MESSAGES)).append(receive_ns)
            key = _subject(source, values)
            kept.pop(key, None)
            kept[key] = receive_ns, arrival, values
            if len(kept) > _MAX_SUBJECTS:
                del kept[next(iter(kept))]
            is_urdf = source.name.endswith('/robot_description') and 'data' in values
            if is_urdf and not (self.urdf and self._settings.robot_file):
                self._set_urdf(str(values['data']))
        return is_old or matches(source.name, STATIC_TOPICS)

    def latched_messages(
        self, before_ns: int | None = None
    ) -> Iterator[tuple[int, Source, Values]]:
        """Yield the arrival, source and values of each latched message that still holds."""
        now_ns = self.now_ns or 0
        for source, kept in list(self._latched.items()):
            recent = self._recent.get(source, deque())
            # A sensor that is streaming will speak for itself, whatever its QoS.
            is_streaming = len(recent) == _STREAM_MESSAGES and now_ns - recent[0] < FRESH_NS
            for receive_ns, arrival, values in list(kept.values()):
                is_pending = before_ns is not None and before_ns < receive_ns <= now_ns
                if not is_pending and not (is_streaming and receive_ns >= recent[0]):
                    yield arrival, source, values


def _subject(source: Source, values: Values) -> frozenset[str]:
    """Return what tells one publisher's latched message from another's: its frames or joints."""
    if source.topic.type == TF_MESSAGE:
        return frozenset(transform['child_frame_id'] for transform in values['transforms'])
    return frozenset(values['name'] if source.is_joints else ())

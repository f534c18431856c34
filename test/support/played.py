"""Small recordings to play, and a player on a clock that the test turns."""

import collections
import contextlib

import numpy as np

from skelarm_recording import FormatError, Recording
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import Message, MessageLog
from skelarm_recording.messages.values import make_header
from skelarm_recording.playback.player import Player
from skelarm_recording.playback.read_ahead import prepare
from skelarm_recording.playback.schedule import Schedule
from skelarm_recording.playback.selection import select_topics
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.recording.metadata import Metadata

START = 100_000_000_000
MS = 1_000_000
TOPICS = {
    topic.name: topic
    for topic in (
        standard_topic('/joint_states', 'sensor_msgs/JointState'),
        standard_topic('/pose', 'geometry_msgs/PoseStamped'),
        standard_topic('/event', 'std_msgs/String'),
        standard_topic('/mode', 'std_msgs/String', latched=True),
        standard_topic('/tf_static', 'tf2_msgs/TFMessage', latched=True),
        standard_topic('/clock', 'rosgraph_msgs/Clock'),
        standard_topic('/camera/image_raw', 'sensor_msgs/Image'),
    )
}


def joints(ms, names=('a', 'b'), stamp_ms=None):
    """A joint message, `ms` into the recording, whose positions are `ms`."""
    header = make_header(START + (ms if stamp_ms is None else stamp_ms) * MS, 'base')
    position = np.full(len(names), float(ms))
    empty = np.empty(0)
    values = {'name': list(names), 'position': position, 'velocity': empty, 'effort': empty}
    return '/joint_states', START + ms * MS, {'header': header, **values}


def pose(ms, stamp_ms=None):
    header = make_header(START + (ms if stamp_ms is None else stamp_ms) * MS, 'map')
    point = {'x': float(ms), 'y': 0.0, 'z': 0.0}
    body = {'position': point, 'orientation': {**point, 'w': 1.0}}
    return '/pose', START + ms * MS, {'header': header, 'pose': body}


def text(topic, ms, data, publisher=0):
    entry = topic, START + ms * MS, {'data': data}
    return (*entry, publisher) if publisher else entry


def static_frame(ms, child):
    zero = dict.fromkeys('xyz', 0.0)
    transform = {'translation': zero, 'rotation': {**zero, 'w': 1.0}}
    item = {'header': make_header(START, 'map'), 'child_frame_id': child, 'transform': transform}
    return '/tf_static', START + ms * MS, {'transforms': [item]}


def tick(ms, clock_ns):
    return '/clock', START + ms * MS, {'clock': make_header(clock_ns)['stamp']}


class ListLog(MessageLog):
    """Messages given as (topic, receive time, values or bytes[, publisher]), in 10 ms frames."""

    def __init__(self, entries, topics=TOPICS):
        self._entries = sorted(entries, key=lambda entry: entry[1])
        self.topics = {name: topics[name] for name, *_ in self._entries}

    def count(self, topic):
        return sum(entry[0] == topic for entry in self._entries)

    def span_ns(self):
        return (self._entries[0][1], self._entries[-1][1]) if self._entries else None

    def read(self, topics, start_ns=None):
        for arrival, (topic, receive_ns, body, *publisher) in enumerate(self._entries):
            if topic in topics and receive_ns >= (start_ns or 0):
                stamp = body.get('header', {}).get('stamp') if isinstance(body, dict) else None
                time_ns = stamp['sec'] * 1000 * MS + stamp['nanosec'] if stamp else receive_ns
                place = -((START - time_ns) // (10 * MS)), time_ns, receive_ns, arrival
                given = {'data' if isinstance(body, bytes) else 'values': body}
                yield Message(self.topics[topic], *place, *publisher, **given)

    def before(self, topic, end_ns):
        return reversed([item for item in self.read([topic]) if item.receive_ns < end_ns])


def recording_of(entries, topics=TOPICS, **metadata):
    return Recording(metadata=Metadata(start_ns=START, **metadata), log=ListLog(entries, topics))


class _InlineReadAhead:
    def __init__(self, messages, encode):
        self.ready = collections.deque(prepare(scheduled, encode) for scheduled in messages)

    @property
    def exhausted(self):
        return not self.ready

    def peek(self):
        return self.ready[0] if self.ready else None

    def refill(self):
        pass

    def close(self):
        pass


class Bench:
    """A player and its publishers. `sent` lists (wall ms, topic, values), with the clock in ms.

    A malformed message is listed with its bytes.
    """

    def __init__(self, entries, clock='', recording=None, **settings):
        self.now_ns = 0
        self.sent = []
        self.warnings = []
        self.send_cost_ns = 0
        self.blocked_until_ns = 0
        if recording is None:
            recording = recording_of(entries, clock=clock)
        settings = PlaybackSettings(**settings)
        topics = select_topics(recording, settings, self.warnings.append)
        if settings.sends_clock:
            topics.pop('/clock', None)
        self.schedule = Schedule(recording, topics, settings)
        self.player = Player(self.schedule, settings, self, self._read_ahead, self.warnings.append)

    def _read_ahead(self, messages):
        return _InlineReadAhead(messages, lambda message: message.data)

    def send(self, topic, payload):
        if self.now_ns < self.blocked_until_ns:
            return False
        with contextlib.suppress(FormatError):
            payload = decode(payload, TOPICS[topic].schema)
        self.sent.append((self.now_ns / MS, topic, payload))
        self.now_ns += self.send_cost_ns
        return True

    def send_clock(self, clock_ns):
        self.sent.append((self.now_ns / MS, 'clock', (clock_ns - START) / MS))
        return True

    def run(self, ms=60_000):
        """Let time pass until playback ends, for `ms` at most."""
        end_ns = self.now_ns + ms * MS
        while not self.player.finished and self.now_ns < end_ns:
            wake_ns = self.player.advance(self.now_ns)
            self.now_ns = max(self.now_ns, min(wake_ns, end_ns))
        return self

    def of(self, topic):
        return [values for _, name, values in self.sent if name == topic]

    def positions(self):
        return [values['position'][0] for values in self.of('/joint_states')]

    def times(self, topic='/joint_states'):
        return [ms for ms, name, _ in self.sent if name == topic]

    def stamps(self, topic='/joint_states'):
        stamps = (values['header']['stamp'] for values in self.of(topic))
        return [(stamp['sec'] * 1000 * MS + stamp['nanosec'] - START) / MS for stamp in stamps]

"""The messages that make up a topic's state at a position in a recording."""

from __future__ import annotations

import itertools

from skelarm_recording.formats.bag.qos import parse_profiles
from skelarm_recording.messages import topics as kinds
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.lead_in import has_video, lead_in
from skelarm_recording.sampling.latched import (
    MAX_LATCHED_LOOK_BACK,
    MAX_LOOK_BACK,
    has_shared_subjects,
    latched_before,
    latched_near_ends,
    still_holding,
)

#: How long a message that may be a command or an event still counts as the current state.
MAX_STATE_AGE_NS = 2 * NS_PER_S
_AFTER_EVERY_ARRIVAL = 2**62

_PERSISTENT_TYPES = (
    kinds.JOINT_STATE,
    kinds.TF_MESSAGE,
    kinds.IMAGE,
    kinds.COMPRESSED_IMAGE,
    kinds.CAMERA_INFO,
    kinds.POINT_CLOUD,
)


def state_before(log: MessageLog, topic: Topic, end_ns: int) -> list[Message]:
    """Return, oldest first, the messages that make up a topic's state just before `end_ns`."""
    if has_video(log, topic):
        return lead_in(log, topic, (end_ns - 1, _AFTER_EVERY_ARRIVAL))
    if topic.latched:
        return latched_before(log, topic, end_ns)
    earlier = log.before(topic.name, end_ns)
    newest = next(earlier, None)
    if newest is None:
        return []
    if has_shared_subjects(topic):
        oldest_ns = newest.receive_ns - MAX_STATE_AGE_NS
        recent = itertools.takewhile(lambda message: message.receive_ns >= oldest_ns, earlier)
        held = still_holding(topic, [newest, *itertools.islice(recent, MAX_LOOK_BACK)])
        # A malformed message has no subject, but subscribers did get it.
        return held if newest in held else [*held, newest]
    lasts = topic.type in _PERSISTENT_TYPES or end_ns - newest.receive_ns <= MAX_STATE_AGE_NS
    return [newest] if lasts else []


def latched_depth(log: MessageLog, topic: Topic) -> int:
    """Return how many messages a latched publisher should keep for a late subscriber.

    One publisher replaces all the recorded ones, so its history must hold the last message of
    each. The least depth is a second of messages, so that acknowledgements can trail.
    """
    count = log.count(topic.name)
    if topic.type == kinds.TF_MESSAGE or count <= 1:
        return max(count, 1)
    first_ns, last_ns = log.span_ns() or (0, 0)
    depth = max(count * NS_PER_S // max(last_ns - first_ns, NS_PER_S), 1)
    if len(parse_profiles(topic.qos)) > 1 or len(latched_near_ends(log, topic, last_ns + 1)) > 1:
        return max(depth, min(count, MAX_LATCHED_LOOK_BACK))
    return depth

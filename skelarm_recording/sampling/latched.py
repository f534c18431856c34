"""The latched messages that still hold, which every part, snapshot, trim and seek begins with."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import (
    JOINT_STATE,
    TF_MESSAGE,
    Message,
    MessageLog,
    Topic,
    arrival_order,
)
from skelarm_recording.messages.video.lead_in import LeadIn
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.stamps import MAX_START_AGE_NS

#: Topics that describe the robot, in any namespace. They are recorded unless excluded.
STATIC_TOPICS = ('*/robot_description', '*/tf_static')
#: How many messages are searched for joints and frames that the latest one lacks.
MAX_LOOK_BACK = 500
#: How many messages are searched for other publishers of a latched topic. Maps are large.
MAX_LATCHED_LOOK_BACK = 100
_MAX_SUBJECTS = 1000
_STREAM_MESSAGES = 5


class LatchedCache:
    """Keeps the last message on each *subject*, as the messages go by.

    A message's subject is its publisher or, of transforms and joints, the set that it names.
    Of a video stream, all that its next pictures depend on still holds.
    """

    def __init__(self) -> None:
        self._kept: defaultdict[str, dict[Hashable, Batch]] = defaultdict(dict)
        self._recent: dict[str, list[int]] = {}
        self._lead_ins: defaultdict[str, LeadIn] = defaultdict(LeadIn)

    def mark_static(self, drain: Drain, has_clock: bool) -> None:
        """Flag the live messages of a drain that may have been sent long before they arrived.

        The first from a latched publisher is one, unless its stamp shows that it is new.
        """
        for batch in drain.batches:
            if not batch.topic.latched:
                continue
            known = [kept.publisher[0] for kept in self._kept[batch.topic.name].values()]
            publishers, firsts = np.unique(batch.publisher, return_index=True)
            old = firsts[~np.isin(publishers, known)]
            if batch.topic.schema.stamped and len(old):
                stamps = leading_times_ns([batch.payloads[row] for row in old])
                old = old[np.abs(batch.receive_ns[old] - stamps) > MAX_START_AGE_NS]
            batch.mark(MessageFlag.STATIC, old)
            if not has_clock:
                batch.mark(MessageFlag.STATIC, batch.arrival < drain.clock[0].min(initial=2**62))

    def remember(self, batch: Batch) -> None:
        """Take messages, if their topic is latched or is a video stream."""
        if is_video(batch):
            self._lead_ins[batch.topic.name].remember(batch.without(MessageFlag.THINNED))
            return
        if not batch.topic.latched:
            return
        name = batch.topic.name
        if batch.topic.schema.stamped:
            recent = [*self._recent.get(name, ()), *batch.receive_ns[-_STREAM_MESSAGES:].tolist()]
            self._recent[name] = recent[-_STREAM_MESSAGES:]
        kept = self._kept[name]
        for subject, row in sorted(_last_by_subject(batch).items(), key=lambda item: item[1]):
            kept.pop(subject, None)
            kept[subject] = batch.take([row])
            if len(kept) > _MAX_SUBJECTS:
                del kept[next(iter(kept))]

    def messages(self, now_ns: int | None, least_arrival: int = 0) -> list[Batch]:
        """Return the messages that still hold, as if they were received now."""
        batches = []
        for name, kept in self._kept.items():
            if _has_calls(name):
                continue
            recent = self._recent.get(name, [])
            # A sensor that is streaming will speak for itself, whatever its QoS.
            is_streaming = (
                len(recent) == _STREAM_MESSAGES and (now_ns or 0) - recent[0] < MAX_START_AGE_NS
            )
            holding = [
                message
                for message in kept.values()
                if message.arrival[0] >= least_arrival
                and not (is_streaming and message.receive_ns[0] >= recent[0])
            ]
            if holding:
                batch = Batch.joined(holding).take(range(len(holding)))
                batch.time_ns = batch.receive_ns = now_ns or 0
                batch.flags = batch.flags & int(MessageFlag.ENCODED) | int(MessageFlag.STATIC)
                batch.frame = 0
                batches.append(batch)
        for lead_in in self._lead_ins.values():
            needed = [each for each in lead_in.messages if each.arrival[0] >= least_arrival]
            if needed:
                batches.append(_repeated_lead_in(needed, now_ns or 0))
        return batches


def _repeated_lead_in(messages: list[Batch], now_ns: int) -> Batch:
    """Return messages with one receive time, which no later message of the stream is before."""
    batch = Batch.joined(messages).take(range(len(messages)))
    last_ns = int(batch.receive_ns[-1])
    batch.receive_ns = last_ns if 0 <= now_ns - last_ns <= MAX_START_AGE_NS else now_ns
    batch.flags = int(MessageFlag.STATIC)
    batch.frame = 0
    return batch


def mark_descriptions(batch: Batch) -> None:
    """Flag messages as static if they describe the robot."""
    if batch.topic.latched and matches(batch.topic.name, STATIC_TOPICS):
        batch.mark(MessageFlag.STATIC, slice(None))


def latched_before(log: MessageLog, topic: Topic, end_ns: int) -> list[Message]:
    """Return, oldest first, the messages of a latched topic that hold just before a reading.

    All earlier messages are searched, as any may be a publisher's last. That is not needed where
    the topic never had two publishers at once, unless it has transforms, which listeners keep.
    """
    has_one_publisher = topic.qos.count('reliability') == 1  # The text has a profile for each.
    if has_one_publisher and topic.type != TF_MESSAGE:
        return latched_near_ends(log, topic, end_ns)
    return still_holding(topic, log.before(topic.name, end_ns))


def latched_near_ends(log: MessageLog, topic: Topic, end_ns: int) -> list[Message]:
    """Return those of `latched_before` that are near the recording's start or the reading."""
    earlier = log.before(topic.name, end_ns)
    limit = MAX_LOOK_BACK if has_shared_subjects(topic) else MAX_LATCHED_LOOK_BACK
    held = still_holding(topic, itertools.islice(earlier, limit))
    unread = next(earlier, None)
    if unread is None:
        return held
    firsts = itertools.takewhile(
        lambda message: arrival_order(message) <= arrival_order(unread),
        itertools.islice(log.read([topic.name]), limit),
    )
    return still_holding(topic, itertools.chain(firsts, held))


def still_holding(topic: Topic, messages: Iterable[Message]) -> list[Message]:
    """Return, oldest first, the last on each subject of some messages that come in any order."""
    if _has_calls(topic.name):
        return []
    last: dict[Hashable, Message] = {}
    for subject, message in _with_subjects(topic, iter(messages)):
        if subject not in last or arrival_order(message) > arrival_order(last[subject]):
            last[subject] = message
    return sorted(last.values(), key=arrival_order)


def _has_calls(name: str) -> bool:
    """Return whether a topic reports a service's calls. Even if latched, these are no state."""
    return name.endswith('/_service_event')


def has_shared_subjects(topic: Topic) -> bool:
    """Return whether a topic's messages each update some joints or frames, and leave the rest."""
    return is_standard(topic, TF_MESSAGE) or is_standard(topic, JOINT_STATE)


def _with_subjects(
    topic: Topic, messages: Iterator[Message]
) -> Iterator[tuple[Hashable, Message]]:
    if not has_shared_subjects(topic):
        yield from ((message.publisher, message) for message in messages)
        return
    while some := list(itertools.islice(messages, MAX_LOOK_BACK)):
        columns = Columns([_readable(message) for message in some], topic.schema)
        yield from ((subject, some[row]) for subject, row in _shared_subjects(topic, columns))


def _readable(message: Message) -> bytes:
    try:
        return message.data
    except FormatError:
        return b''


def _shared_subjects(topic: Topic, columns: Columns) -> Iterator[tuple[Hashable, int]]:
    """Yield the set of frames or joints, and the row, of each message that is well formed."""
    subjects: Sequence[Hashable]
    if topic.type == TF_MESSAGE:
        messages = columns['transforms',]
        subjects = [frozenset(item['child_frame_id'] for item in each) for each in messages]
    else:
        subjects = list(map(frozenset, columns['name',]))
    rows = (row for row in itertools.count() if row not in columns.errors)
    return zip(subjects, rows, strict=False)


def _last_by_subject(batch: Batch) -> dict[Hashable, int]:
    if has_shared_subjects(batch.topic):
        return dict(_shared_subjects(batch.topic, batch.columns))
    return dict(zip(batch.publisher.tolist(), range(len(batch)), strict=True))

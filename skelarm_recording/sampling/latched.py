"""The latched messages that still hold, which every episode, part and snapshot begins with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE
from skelarm_recording.model.selection import matches
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.sampling.stamps import MAX_START_AGE_NS

#: Topics that describe the robot, in any namespace. They are recorded unless excluded.
STATIC_TOPICS = ('*/robot_description', '*/tf_static')
_MAX_SUBJECTS = 1000
_STREAM_MESSAGES = 5


class LatchedCache:
    """Keeps each publisher's last message or, of transforms and joints, that of each set."""

    def __init__(self) -> None:
        self._kept: defaultdict[str, dict[Hashable, Batch]] = defaultdict(dict)
        self._recent: dict[str, list[int]] = {}

    def mark_static(self, chunk: Chunk, has_clock: bool) -> None:
        """Flag the live messages of a chunk that may have been sent long before they arrived.

        The first from a latched publisher is one, unless its stamp shows that it is new.
        """
        for batch in (batch for batch in chunk.batches if batch.topic.latched):
            known = [kept.publisher[0] for kept in self._kept[batch.topic.name].values()]
            publishers, firsts = np.unique(batch.publisher, return_index=True)
            old = firsts[~np.isin(publishers, known)]
            if batch.topic.schema.stamped and len(old):
                stamps = leading_times_ns([batch.payloads[row] for row in old])
                old = old[np.abs(batch.receive_ns[old] - stamps) > MAX_START_AGE_NS]
            batch.mark(MessageFlag.STATIC, old)
            if not has_clock:
                batch.mark(MessageFlag.STATIC, batch.arrival < chunk.clock[0].min(initial=2**62))

    def remember(self, batch: Batch) -> None:
        """Take messages, if their topic is latched."""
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
            recent = self._recent.get(name, [])
            # A sensor that is streaming will speak for itself, whatever its QoS.
            is_streaming = (
                len(recent) == _STREAM_MESSAGES and (now_ns or 0) - recent[0] < MAX_START_AGE_NS
            )
            own = [
                message
                for message in kept.values()
                if message.arrival[0] >= least_arrival
                and not (is_streaming and message.receive_ns[0] >= recent[0])
            ]
            if own:
                batches.append(batch := Batch.joined(own).take(range(len(own))))
                batch.time_ns = batch.receive_ns = now_ns or 0
                batch.flags, batch.frame = int(MessageFlag.STATIC), 0
        return batches


def mark_descriptions(batch: Batch) -> None:
    """Flag messages as static if they describe the robot."""
    if batch.topic.latched and matches(batch.topic.name, STATIC_TOPICS):
        batch.mark(MessageFlag.STATIC, slice(None))


def _last_by_subject(batch: Batch) -> dict[Hashable, int]:
    subjects: list[Hashable]
    if is_standard(batch.topic, TF_MESSAGE):
        messages = batch.columns['transforms',]
        subjects = [frozenset(item['child_frame_id'] for item in each) for each in messages]
    elif is_standard(batch.topic, JOINT_STATE):
        subjects = list(map(frozenset, batch.columns['name',]))
    else:
        return dict(zip(batch.publisher.tolist(), range(len(batch)), strict=True))
    rows = (row for row in range(len(batch)) if row not in batch.columns.errors)
    return dict(zip(subjects, rows, strict=True))

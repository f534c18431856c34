"""The parameter ``throttle``: at most so many messages a second of some topics."""

from __future__ import annotations

import contextlib
import math
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.images.pixels import pixel_layout
from skelarm_recording.messages.images.stubs import image_values
from skelarm_recording.messages.stamps import FOREIGN_NS, leading_times_ns
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import IMAGE
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.encoding import ImageNote
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.recording.selection import matches

#: A message may be early for its period by this share of it, up to a time, and still count.
_EARLY_SHARE = 0.1
_MAX_EARLY_NS = NS_PER_S // 100
_REMEMBERED_STAMPS = 256


class RateLimit(NamedTuple):
    """The most messages a second of the topics that a glob, a type or an encoding chooses."""

    pattern: str
    rate: float


def parse_throttle(items: Sequence[str]) -> list[RateLimit]:
    """Return the limit of each ``TOPIC=HZ``. ParameterError if one is wrong."""
    limits = []
    for item in items:
        pattern, _, number = item.rpartition('=')
        try:
            rate = float(number)
        except ValueError:
            rate = math.nan
        if not pattern.strip() or not 0 < rate < 1e6:
            raise ParameterError(f'throttle takes TOPIC=HZ, with a rate above 0, not {item!r}')
        limits.append(RateLimit(pattern.strip(), rate))
    return limits


def is_type_or_encoding(pattern: str) -> bool:
    """Return whether the left side of ``TOPIC=HZ`` is not to be resolved as a topic's name."""
    return bool(re.fullmatch(r'\w+/msg/[A-Z]\w*', pattern) or pixel_layout(pattern))


def limit_of(batch: Batch, limits: Sequence[RateLimit]) -> RateLimit | None:
    """Return the last limit that is for a topic's name, its type or its images' encoding.

    The answer is the same after raw images are encoded as video. A robot's own video has none.
    """
    topic = batch.topic
    type_name = IMAGE if topic.is_encoded_images else topic.type
    for limit in reversed(limits):
        is_named = matches(topic.name, [limit.pattern]) or limit.pattern == type_name
        if is_named or (pixel_layout(limit.pattern) and limit.pattern == _encoding_of(batch)):
            return limit if topic.is_encoded_images or not is_video(batch) else None
    return None


def _encoding_of(batch: Batch) -> str:
    with contextlib.suppress(FormatError):
        if batch.topic.is_encoded_images:
            return ImageNote.of_packet(bytes(batch.payloads[0])).encoding
        if is_standard(batch.topic, IMAGE):
            return image_values(batch.payloads[0], batch.topic)['encoding']
    return ''


class Throttle:
    """Keeps a topic's first message of each period.

    Periods are counted from one origin, so the rate does not drift, and topics with the same rate
    choose the same stamps. Where one has missed a stamp, the others also keep the one it took.
    """

    def __init__(self, items: Sequence[str]) -> None:
        self._limits = parse_throttle(items)
        self._origin_ns: int | None = None
        self._periods: defaultdict[str, deque[int]] = defaultdict(lambda: deque(maxlen=2))
        #: By rate: the stamps that were kept lately, and the topic that kept each.
        self._kept: defaultdict[float, dict[int, str]] = defaultdict(dict)

    def apply(self, batches: list[Batch]) -> list[Batch]:
        """Return the messages to keep."""
        kept = []
        throttled = []
        for batch in batches:
            if limit := limit_of(batch, self._limits):
                rate = limit.rate
                is_stamped = batch.topic.schema.stamped
                stamps = leading_times_ns(batch.payloads) if is_stamped else 0 * batch.receive_ns
                throttled.append((batch, rate, stamps, self._firsts(batch, rate, stamps)))
            else:
                kept.append(batch)
        for batch, rate, stamps, is_first in throttled:
            shared = [ns for ns, topic in self._kept[rate].items() if topic != batch.topic.name]
            kept.append(
                batch.where(is_first | np.isin(stamps, shared) | batch.has(MessageFlag.STATIC))
            )
        for rate, stamps_kept in self._kept.items():
            self._kept[rate] = dict(list(stamps_kept.items())[-_REMEMBERED_STAMPS:])
        return list(filter(len, kept))

    def _firsts(self, batch: Batch, rate: float, stamps: np.ndarray) -> np.ndarray:
        is_usable = (stamps != 0) & (np.abs(stamps - batch.receive_ns) <= FOREIGN_NS)
        times_ns = np.where(is_usable, stamps, batch.receive_ns)
        if self._origin_ns is None:
            self._origin_ns = int(times_ns[0])
        early_ns = min(_EARLY_SHARE * NS_PER_S / rate, _MAX_EARLY_NS)
        periods = np.floor((times_ns - self._origin_ns + early_ns) * rate / NS_PER_S)
        taken = self._periods[batch.topic.name]
        is_first = np.zeros(len(batch), bool)
        for row in np.flatnonzero(np.diff(periods, prepend=np.inf)).tolist():
            if periods[row] not in taken:
                taken.append(periods[row])
                is_first[row] = True
                if stamps[row]:
                    self._kept[rate].setdefault(int(stamps[row]), batch.topic.name)
        return is_first

"""`Trim`: what a window keeps, of a bag, a recording or a black box's ring."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from skelarm_recording.messages.topics import Message, MessageLog, Topic, arrival_order
from skelarm_recording.messages.video.lead_in import has_video, lead_in_before
from skelarm_recording.recording.events import trim_events
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import EARLIEST_NS, LATEST_NS
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.events import SetEvent
from skelarm_recording.sampling.latched import latched_before


@dataclass(frozen=True)
class Trim:
    """A window on one epoch. Both ends are included, and by default they are open."""

    first_ns: int = EARLIEST_NS
    last_ns: int = LATEST_NS

    @property
    def cuts_start(self) -> bool:
        """Whether anything can come before it."""
        return self.first_ns > EARLIEST_NS

    def holds(self, times_ns: Any) -> Any:
        """Tell whether a clock reading, or each of an array, lies in it."""
        return (times_ns >= self.first_ns) & (times_ns <= self.last_ns)

    def carried(self, log: MessageLog, topics: Iterable[Topic]) -> list[Message]:
        """Return, in order of arrival, the latched messages that still hold when it begins.

        So do those that the first pictures of a video stream depend on.
        """
        if not self.cuts_start:
            return []
        held: list[Message] = []
        for topic in topics:
            if has_video(log, topic):
                held += lead_in_before(log, topic, self.first_ns)
            elif topic.latched:
                held += latched_before(log, topic, self.first_ns)
        return sorted(held, key=arrival_order)

    def keep_events(self, metadata: Metadata) -> None:
        """Keep its marks, and the parameters as they were at its start and within it."""
        trim_events(metadata, self.first_ns if self.cuts_start else -math.inf, self.last_ns)

    def divide(self, drain: Drain) -> tuple[Drain, Drain]:
        """Return what a drain has before it, and what it has within it."""
        before = Drain()
        within = dataclasses.replace(drain, batches=[], events=[])
        readings_ns = drain.clock[1].clip(self.first_ns, self.last_ns)
        within.clock = np.vstack([drain.clock[0], readings_ns])
        for batch in drain.batches:
            before.batches += filter(len, [batch.where(batch.receive_ns < self.first_ns)])
            within.batches += filter(len, [batch.where(self.holds(batch.receive_ns))])
        for event in drain.events:
            time_ns = self.first_ns
            if not isinstance(event, SetEvent) and event.time_ns:
                time_ns = event.time_ns
            if time_ns < self.first_ns:
                before.events.append(event)
            elif time_ns <= self.last_ns:
                within.events.append(event)
        return before, within


def trims_over(
    extents_ns: Iterable[tuple[int, int]], start_ns: int, end_ns: int
) -> list[Trim | None]:
    """Return the part of a window that lies on each epoch, or None where none does.

    Parameters
    ----------
    extents_ns
        The first and last reading of each epoch.
    start_ns, end_ns
        The window, on an axis that begins with the first epoch and goes on across the jumps.
    """
    trims: list[Trim | None] = []
    for first_ns, last_ns in extents_ns:
        length_ns = last_ns - first_ns
        if start_ns <= length_ns and end_ns >= max(start_ns, 0):
            begins_ns = first_ns + start_ns if start_ns > 0 else EARLIEST_NS
            trims.append(Trim(begins_ns, min(first_ns + end_ns, LATEST_NS)))
        else:
            trims.append(None)
        start_ns -= length_ns
        end_ns -= length_ns
    return trims

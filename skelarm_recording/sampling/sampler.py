"""The sampler: messages in any order go in, and frames on an exact grid come out.

It has no clock and no files. Time is an argument, and its output goes to a `Sink`.
"""

from __future__ import annotations

import bisect
import copy
import dataclasses
import heapq
from collections import defaultdict
from collections.abc import Collection, Hashable
from fractions import Fraction
from typing import Protocol

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recorder.held import Entry, Health, Held
from skelarm_recording.recorder.settings import RecorderSettings
from skelarm_recording.recorder.sources import Payload, Source
from skelarm_recording.sampling.health import TopicHealth
from skelarm_recording.sampling.stamps import FRESH_NS, WALL_LEAD_NS, Stamps

_NEVER = 1 << 70
_MAX_BACKLOG = 5000
#: A camera's stamps may run this much early without missing their turn under `camera_rate`.
_CAMERA_SLACK_NS = 1_000_000


class Sink(Protocol):
    """Takes what the sampler keeps."""

    def frame(self, number: int, time_ns: int, row: np.ndarray) -> None:
        """Take a frame, laid out as ``columns.layout`` says. Its first two places are free."""

    def message(self, source: Source, message: Message) -> None:
        """Take a message."""


class Sampler:
    """Samples one stretch of time, in which the clock does not jump.

    Attributes
    ----------
    start_ns, opened_ns
        The time of frame 0, once known; and when the first message was received.
    due_ns
        Until the clock passes this, `advance` has nothing to do.
    health
        The counts by topic.
    shares_frames
        Whether, at rate 0, what different topics send at one time makes one frame.
    """

    def __init__(self, settings: RecorderSettings, sources: Collection[Source], sink: Sink):
        self._settings, self._sink = settings, sink
        self._window_ns = round(settings.reorder_window * NS_PER_S)
        self._held = Held(sources, settings.static_tolerance)
        self.columns, self.stamps = self._held.columns, Stamps(self._window_ns)
        self.health: Health = defaultdict(TopicHealth)
        self.start_ns: int | None = None
        self.opened_ns: int | None = None
        self.due_ns = _NEVER
        self.shares_frames = self._has_joints = False
        rate = Fraction(settings.rate).limit_denominator(10**9)
        self._period = (NS_PER_S * rate.denominator, rate.numerator) if rate else None
        #: A heap by time and arrival.
        self._waiting: list[tuple[int, int, Entry]] = []
        self._statics: list[Entry] = []
        self._camera_turns: dict[Source, int] = {}
        self._next_frame = 0
        self._closed_ns = self._released_ns = -_NEVER

    @property
    def is_empty(self) -> bool:
        """Whether nothing has come that starts the grid."""
        return self.start_ns is None and not self._waiting

    @property
    def pending(self) -> tuple[int, int, int]:
        """A value that changes whenever what `finish` would add does, given the same time."""
        chosen = sum(entry.arrival for entry in self._held.chosen.values())
        return self._next_frame, len(self._waiting), chosen

    @property
    def _omits(self) -> bool:
        return self._settings.on_static == 'omit' and self._has_joints

    def frame_time(self, number: int) -> int:
        """Return the time of a frame of a regular grid, rounded once and so with no drift."""
        assert self._period and self.start_ns is not None
        nanoseconds, frames = self._period
        return self.start_ns + (2 * number * nanoseconds + frames) // (2 * frames)

    def _frame_at(self, time_ns: int) -> int:
        """Return the first frame of a regular grid at or after a time."""
        assert self._period and self.start_ns is not None
        number = max((time_ns - self.start_ns) * self._period[1] // self._period[0], 0)
        return number if self.frame_time(number) >= time_ns else number + 1

    def offer(self, source: Source, receive_ns: int, arrival: int, payload: Payload) -> None:
        """Take a message. The clock must have been advanced to no later than `receive_ns`."""
        health, time_ns = self.health[source.name], receive_ns
        health.heard_ns = receive_ns
        if source.stamped:
            try:
                time_ns = self.stamps.time_of(source, receive_ns, payload, health)
            except FormatError as error:
                health.received += 1
                return health.reject(error)
        if time_ns <= self._closed_ns and time_ns < receive_ns - self._window_ns:
            health.late += 1
        if self.opened_ns is None:
            self.opened_ns = receive_ns
        self._has_joints |= source.is_joints
        return self._wait(Entry(time_ns, arrival, source, receive_ns, payload))

    def offer_static(
        self, source: Source, receive_ns: int, arrival: int, payload: Payload
    ) -> None:
        """Take a latched message of any age. It waits for others to start the grid."""
        entry = Entry(receive_ns, arrival, source, receive_ns, payload)
        self._statics.append(entry) if self.start_ns is None else self._wait(entry)

    def _wait(self, entry: Entry) -> None:
        if self.due_ns == _NEVER or not self._period:
            self.due_ns = min(self.due_ns, entry.receive_ns + self._window_ns)
        heapq.heappush(self._waiting, (entry.time_ns, entry.arrival, entry))

    def advance(self, now_ns: int) -> None:
        """Close the frames that are more than `reorder_window` old."""
        if now_ns > self.due_ns:
            self._start(now_ns)
            self._close_through(now_ns - self._window_ns - 1)

    def finish(self, now_ns: int) -> None:
        """Close the frames up to now, and any more that the waiting messages need."""
        if self._waiting or self._statics:
            self._start(now_ns)
        if self.start_ns is None:
            return
        end_ns = max(now_ns, self._closed_ns, self.start_ns)
        times = [entry.time_ns for entry in self._held.chosen.values()]
        for time_ns, _, _ in sorted(self._waiting):
            if time_ns > end_ns + WALL_LEAD_NS:  # One stray stamp must not add empty seconds.
                break
            end_ns = max(end_ns, time_ns)
            times.append(time_ns)
        if self._period and times:
            last = max(self._frame_at(max(times)), self._next_frame)
            end_ns = max(end_ns, self.frame_time(last))
        self._close_through(end_ns)
        if self._held.chosen and not self._next_frame:
            self._emit(self.start_ns)
        for _, _, entry in sorted(self._waiting):
            self.health[entry.source.name].received += not entry.counted
            self._store(entry, self._next_frame)
        self._waiting = []

    def resume(self, now_ns: int) -> None:
        """Go on after `finish`, leaving out the frames in between."""
        if self._period and self.start_ns is not None:
            self._next_frame = max(self._next_frame, self._frame_at(now_ns))
            self.due_ns = self.frame_time(self._next_frame) + self._window_ns
        for health in self.health.values():
            health.last_ns, health.heard_ns = None, health.heard_ns and now_ns

    def release(self, arrival: int, now_ns: int) -> bool:
        """Store, without waiting for their frames, the messages that came before `arrival`.

        Return whether any of them still waits for its frame, as joint messages must.
        """
        stale = [entry for _, _, entry in sorted(self._waiting) if entry.arrival < arrival]
        if stale:
            self._start(now_ns)
        makers = sorted(time for time, _, e in self._waiting if self._makes_frame(e.source))
        for entry in (entry for entry in stale if not entry.source.is_joints):
            self._count(entry)
            self._store(entry, self._next_frame + bisect.bisect_left(makers, entry.time_ns))
        if len(stale) > _MAX_BACKLOG and now_ns == self._released_ns:
            # The clock has stopped and the messages have not, so waiting would never end.
            self._close_through(max(stale[-1].time_ns, now_ns))
            if self._period:
                self._take_through(self.frame_time(self._next_frame))
        self._released_ns = now_ns
        return bool(stale) or any(entry.arrival < arrival for entry in self._held.chosen.values())

    def fork(self, sink: Sink) -> Sampler:
        """Return a copy whose `finish` shows the frames and joints that a stop now would give."""
        twin = copy.copy(self)
        twin._sink, twin.health, twin._held = sink, defaultdict(TopicHealth), self._held.copy()
        twin._waiting = [
            (time, arrival, dataclasses.replace(e, stored=e.stored or not e.source.is_joints))
            for time, arrival, e in self._waiting
        ]
        return twin

    def _start(self, now_ns: int) -> None:
        if self.start_ns is not None:
            return
        # One sensor whose stamps lag far behind must not begin the grid long before the rest.
        newest = max((min(time, e.receive_ns) for time, _, e in self._waiting), default=now_ns)
        times = (t for t, _, e in self._waiting if t >= newest - FRESH_NS or e.source.is_joints)
        self.start_ns = min(times, default=now_ns)
        for entry in self._statics:
            entry.time_ns = self.start_ns
            entry.receive_ns = now_ns if self.opened_ns is None else self.opened_ns
            self._store(entry, 0)
            self._take(entry)
        self._statics = []

    def _makes_frame(self, source: Source) -> bool:
        return not self._period and (source.is_joints or not self._has_joints)

    def _close_through(self, limit_ns: int) -> None:
        if not self._period:
            self._take_through(limit_ns)
            self.due_ns = self._waiting[0][0] + self._window_ns if self._waiting else _NEVER
            return
        while (time_ns := self.frame_time(self._next_frame)) <= limit_ns:
            self._take_through(time_ns)
            self._emit(time_ns)
        self.due_ns = time_ns + self._window_ns
        if time_ns > limit_ns + NS_PER_S // 10 and not self._omits:
            self._take_through(limit_ns)  # Frames are far apart, so do not hoard for the next.
            self.due_ns = limit_ns + self._window_ns + NS_PER_S // 10

    def _take_through(self, limit_ns: int) -> None:
        waiting = self._waiting
        due: list[Entry] = []
        while waiting and waiting[0][0] <= limit_ns:
            due.append(heapq.heappop(waiting)[2])
        if not self._period and len(due) > 1:  # A frame holds all that is stamped at its time.
            due.sort(key=lambda entry: (entry.time_ns, entry.source.is_joints))
        self._take_due(due)

    def _take_due(self, due: list[Entry]) -> None:
        omits = self._omits
        images: list[Entry] = []
        for number, entry in enumerate(due, 1):
            if omits and entry.source.topic.is_image:
                images.append(entry)
            elif self._take(entry) and self._makes_frame(entry.source):
                if self.shares_frames and self._shares(entry, due[number : number + 1]):
                    continue
                self._take_images(images)
                self._emit(max(entry.time_ns, self._closed_ns))
        self._take_images(images)

    def _shares(self, entry: Entry, following: list[Entry]) -> bool:
        taken = [chosen.source for chosen in self._held.chosen.values()]
        return any(
            other.time_ns == entry.time_ns
            and other.source not in taken
            and self._makes_frame(other.source)
            for other in following
        )

    def _take_images(self, images: list[Entry]) -> None:
        """Under ``on_static: omit``, store images only if their frame will be kept."""
        if images:
            trial = self._held.copy()
            trial.update(self.start_ns or 0, defaultdict(TopicHealth))
            is_still = not trial.has_moved()
            for entry in images:
                entry.stored |= is_still
                self._take(entry)
            images.clear()

    def _count(self, entry: Entry) -> None:
        if not entry.counted:
            entry.counted = True
            self.health[entry.source.name].saw(entry.time_ns)

    def _take(self, entry: Entry) -> bool:
        """Store a message unless it is of joints, and let it compete for the next frame."""
        source = entry.source
        key: Hashable = source
        self._count(entry)
        if not source.is_joints:
            self._store(entry, self._next_frame)
        elif entry.payload is not None:
            try:
                key = source, source.joint_names(entry.payload)
            except FormatError as error:
                entry.payload = None
                self.health[source.name].reject(error)
        if entry.payload is None:
            return False
        loser = self._held.choose(key, entry)
        if loser and loser.time_ns <= self._closed_ns and source.is_joints and not self._omits:
            # It came too late for the grid, but the archive can still have one for each frame.
            winner_ns = self._held.chosen[key].time_ns
            if not self._period or self._frame_at(loser.time_ns) != self._frame_at(winner_ns):
                self._store(loser, self._next_frame)
        return True

    def _store(self, entry: Entry, frame: int) -> None:
        """Store a message once. `frame` counts only at rate 0."""
        if entry.stored:
            return
        source, entry.stored = entry.source, True
        if self._settings.camera_rate and source.topic.is_image:
            since = entry.time_ns - (self.start_ns or 0) + _CAMERA_SLACK_NS
            turn = int(since * self._settings.camera_rate // NS_PER_S)
            if turn <= self._camera_turns.get(source, -_NEVER):
                entry.payload = None
                return
            self._camera_turns[source] = turn
        if (values := entry.values(self.health)) is not None:
            frame = self._frame_at(entry.time_ns) if self._period else frame
            timing = frame, entry.time_ns, entry.receive_ns, entry.arrival
            self._sink.message(source, Message(source.topic, *timing, values=values))
            if source.is_bulky:
                entry.payload = {}  # The grid needs only its time.

    def _emit(self, time_ns: int) -> None:
        assert self.start_ns is not None
        number, self._closed_ns = self._next_frame, time_ns
        chosen = self._held.update(self.start_ns, self.health)
        if self._omits and not self._held.has_moved():
            self._next_frame += bool(self._period)
            return
        for entry in chosen:
            self._store(entry, number)
        self._next_frame += 1
        row = self.columns.frame(self._held.row, time_ns - self.start_ns)
        self._sink.frame(number, time_ns, row)

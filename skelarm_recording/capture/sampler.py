"""The sampler: messages in any order go in, and frames on an exact grid come out.

It has no clock and no files. Time is an argument, and its output goes to a `Sink`.
"""

from __future__ import annotations

import bisect
import copy
import heapq
from collections import defaultdict
from collections.abc import Collection
from fractions import Fraction
from typing import Any, Protocol

import numpy as np

from skelarm_recording.capture.columns import Columns
from skelarm_recording.capture.health import TopicHealth
from skelarm_recording.capture.settings import RecorderSettings
from skelarm_recording.capture.sources import Payload, Source
from skelarm_recording.capture.stamps import WALL_LEAD_NS, Stamps
from skelarm_recording.model.errors import FormatError
from skelarm_recording.model.messages import Message
from skelarm_recording.model.values import NS_PER_S, Values

_NEVER = 1 << 70
_MAX_BACKLOG = 5000
#: A camera's stamps may run this much early without missing their turn under `camera_rate`.
_CAMERA_SLACK_NS = 1_000_000

#: Time, arrival, source, receive time and payload; in that order, so that entries sort by time.
Entry = list[Any]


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
    start_ns
        The time of frame 0, once known: the earliest stamp in the first `reorder_window`.
    due_ns
        Until the clock passes this, `advance` has nothing to do.
    health
        The counts by topic.
    shares_frames
        Whether, at rate 0, what different topics send at one time makes one frame.
    """

    def __init__(self, settings: RecorderSettings, sources: Collection[Source], sink: Sink):
        self.columns = Columns(sources)
        self.health: defaultdict[str, TopicHealth] = defaultdict(TopicHealth)
        self.start_ns: int | None = None
        self.due_ns = _NEVER
        self.shares_frames = False
        self._settings, self._sink = settings, sink
        self._window_ns = round(settings.reorder_window * NS_PER_S)
        self.stamps = Stamps(self._window_ns)
        self._omits = settings.on_static == 'omit'
        rate = Fraction(settings.rate).limit_denominator(10**9)
        self._period = (NS_PER_S * rate.denominator, rate.numerator) if rate else None
        self._waiting: list[Entry] = []
        self._statics: list[Entry] = []
        #: By topic, and by list of names for joints: the entry for the next frame, and the last.
        self._chosen: dict[Any, Entry] = {}
        self._held_times: dict[Any, int] = {}
        self._camera_turns: dict[Source, int] = {}
        self._row = np.full(2, np.nan)
        self._last_positions = np.empty(0)
        self._next_frame = 0
        self._closed_ns = self._released_ns = -_NEVER
        self._stored_below = -_NEVER
        self._has_joints = False

    @property
    def is_empty(self) -> bool:
        """Whether nothing has come that starts the grid."""
        return self.start_ns is None and not self._waiting

    @property
    def pending(self) -> tuple[int, int, int]:
        """A value that changes whenever what `finish` would add does, given the same time."""
        return self._next_frame, len(self._waiting), sum(e[1] for e in self._chosen.values())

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
        time_ns = receive_ns
        if source.stamped:
            try:
                time_ns = self.stamps.time_of(
                    source, receive_ns, payload, self.health[source.name]
                )
            except FormatError as error:
                self.health[source.name].received += 1
                return self._reject(source, error)
        if time_ns <= self._closed_ns and time_ns < receive_ns - self._window_ns:
            self.health[source.name].late += not source.topic.latched
        if self.due_ns == _NEVER or not self._period:
            self.due_ns = min(self.due_ns, receive_ns + self._window_ns)
        self._has_joints |= source.is_joints
        heapq.heappush(self._waiting, [time_ns, arrival, source, receive_ns, payload])
        return None

    def offer_static(
        self, source: Source, receive_ns: int, arrival: int, payload: Payload
    ) -> None:
        """Take a message that describes the robot. It waits for others to start the grid."""
        entry = [receive_ns, arrival, source, receive_ns, payload]
        if self.start_ns is None:
            self._statics.append(entry)
        else:
            heapq.heappush(self._waiting, entry)
            self.due_ns = min(self.due_ns, receive_ns + self._window_ns)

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
        end_ns, has_entries = max(now_ns, self._closed_ns, self.start_ns), bool(self._chosen)
        for time_ns in sorted(entry[0] for entry in self._waiting):
            if time_ns > end_ns + WALL_LEAD_NS:  # One stray stamp must not add empty seconds.
                break
            end_ns, has_entries = max(end_ns, time_ns), True
        if self._period and has_entries:
            latest = max(
                [e[0] for e in (*self._waiting, *self._chosen.values()) if e[0] <= end_ns]
            )
            end_ns = max(end_ns, self.frame_time(max(self._frame_at(latest), self._next_frame)))
        self._close_through(end_ns)
        if self._chosen and not self._next_frame:
            self._emit(self.start_ns)
        for entry in sorted(self._waiting):
            if entry[2].is_joints or entry[1] >= self._stored_below:
                self.health[entry[2].name].received += 1
                self._store(entry, self._next_frame)
        self._waiting = []

    def resume(self, now_ns: int) -> None:
        """Go on after `finish`, leaving out the frames in between."""
        if self._period and self.start_ns is not None:
            self._next_frame = max(self._next_frame, self._frame_at(now_ns))
            self.due_ns = self.frame_time(self._next_frame) + self._window_ns
        for health in self.health.values():
            health.last_ns = None

    def release(self, arrival: int, now_ns: int) -> bool:
        """Store, without waiting for their frames, the messages that came before `arrival`.

        Return whether any of them still waits for its frame, as joint messages must.
        """
        stale = sorted(entry for entry in self._waiting if entry[1] < arrival)
        if stale:
            self._start(now_ns)
            makers = sorted(e[0] for e in self._waiting if self._makes_frame(e[2]))
            for entry in stale:
                if entry[1] >= self._stored_below and not entry[2].is_joints:
                    self.health[entry[2].name].saw(entry[0])
                    ahead = 0 if self._period else bisect.bisect_left(makers, entry[0])
                    self._store(entry, self._next_frame + ahead)
            self._stored_below = max(self._stored_below, arrival)
        if len(stale) > _MAX_BACKLOG and now_ns == self._released_ns:
            # The clock has stopped and the messages have not, so waiting would never end.
            latest = max(entry[0] for entry in stale)
            self._close_through(latest if self._period and latest > now_ns else now_ns)
            self._take_through(self.frame_time(self._next_frame) if self._period else latest)
        self._released_ns = now_ns
        return bool(stale) or any(entry[1] < arrival for entry in self._chosen.values())

    def fork(self, sink: Sink) -> Sampler:
        """Return a copy to `finish`, which shows what a stop now would give."""
        twin = copy.copy(self)
        twin._sink, twin.health, twin._row = sink, defaultdict(TopicHealth), self._row.copy()
        twin._waiting = [list(entry) for entry in self._waiting]
        twin._chosen, twin._held_times = dict(self._chosen), dict(self._held_times)
        twin._stored_below = _NEVER
        return twin

    def _start(self, now_ns: int) -> None:
        if self.start_ns is None:
            self.start_ns = self._waiting[0][0] if self._waiting else now_ns
            received = min((entry[3] for entry in self._waiting), default=now_ns)
            for _, arrival, source, _, payload in self._statics:
                self._take([self.start_ns, arrival, source, received, payload], stored=False)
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
        waiting, due, images = self._waiting, [], []
        while waiting and waiting[0][0] <= limit_ns:
            due.append(heapq.heappop(waiting))
        if not self._period and len(due) > 1:  # A frame holds all that is stamped at its time.
            due.sort(key=lambda entry: (entry[0], entry[2].is_joints))
        for number, entry in enumerate(due, 1):
            source = entry[2]
            stored = entry[1] < self._stored_below and not source.is_joints
            if self._omits and source.topic.is_image and not stored and self._has_joints:
                images.append(entry)
            elif self._take(entry, stored) and self._makes_frame(source):
                if (
                    self.shares_frames
                    and number < len(due)
                    and self._share_a_frame(entry, due[number])
                ):
                    continue
                self._take_images(images)
                self._emit(max(entry[0], self._closed_ns))
        self._take_images(images)

    def _share_a_frame(self, entry: Entry, following: Entry) -> bool:
        is_new = all(following[2] is not chosen[2] for chosen in self._chosen.values())
        return following[0] == entry[0] and is_new and self._makes_frame(following[2])

    def _take_images(self, images: list[Entry]) -> None:
        """Under ``on_static: omit``, keep images only if their frame will be kept."""
        moved = bool(images) and self._moved(self._held(self._row.copy(), dict(self._held_times)))
        for entry in images:
            if not moved:
                self.health[entry[2].name].saw(entry[0])
            self._take(entry, stored=not moved)
        images.clear()

    def _take(self, entry: Entry, stored: bool) -> bool:
        """Store a message unless it is of joints, and note it for the next frame."""
        time_ns, _, source, _, payload = entry
        key: Any = source
        if not stored:
            self.health[source.name].saw(time_ns)
        if source.is_joints:
            try:
                key = source, source.joint_names(payload)
            except FormatError as error:
                self._reject(source, error)
                return False
        elif not stored:
            self._store(entry, self._next_frame)
        if entry[4] is None:
            return False
        rival = self._chosen.get(key)
        if rival is None or rival[0] <= time_ns:
            self._chosen[key] = entry
        return True

    def _store(self, entry: Entry, frame: int) -> None:
        time_ns, arrival, source, receive_ns, _ = entry
        if source.topic.is_image and self._settings.camera_rate:
            since = time_ns - (self.start_ns or 0) + _CAMERA_SLACK_NS
            turn = int(since * self._settings.camera_rate // NS_PER_S)
            if turn <= self._camera_turns.get(source, -_NEVER):
                entry[4] = None
                return
            self._camera_turns[source] = turn
        values = self._values(entry)
        if values is not None:
            frame = self._frame_at(time_ns) if self._period else frame
            self._sink.message(
                source, Message(source.name, frame, time_ns, receive_ns, arrival, values)
            )
            if source.is_bulky:
                entry[4] = {}  # The grid needs only its time.

    def _values(self, entry: Entry) -> Values | None:
        try:
            entry[4] = entry[4] if entry[4] is None else entry[2].read(entry[4])
        except FormatError as error:
            self._reject(entry[2], error)
            entry[4] = None
        return entry[4]

    def _reject(self, source: Source, error: FormatError) -> None:
        health = self.health[source.name]
        health.bad, health.cause = health.bad + 1, health.cause or str(error)

    def _held(self, row: np.ndarray, times: dict[Any, int]) -> np.ndarray:
        """Write the chosen messages into a row, unless it holds newer ones."""
        assert self.start_ns is not None
        for key, entry in sorted(self._chosen.items(), key=lambda item: item[1][:2]):
            if entry[0] >= times.get(key, -_NEVER):
                values = {} if entry[2].is_bulky else self._values(entry)
                if values is not None:
                    times[key] = entry[0]
                    try:
                        row = self.columns.hold(row, entry[2], values, entry[0] - self.start_ns)
                    except FormatError as error:
                        self._reject(entry[2], error)
        return row

    def _moved(self, row: np.ndarray) -> bool:
        places = [place for place in self.columns.positions if place < len(row)]
        now, before = row[places], self._last_positions
        if len(now) != len(before) or not self._has_joints:
            return True
        changed = np.abs(now - before) > self._settings.static_tolerance
        return bool((changed | (np.isnan(now) != np.isnan(before))).any())

    def _emit(self, time_ns: int) -> None:
        assert self.start_ns is not None
        number, self._closed_ns = self._next_frame, time_ns
        self._row = self._held(self._row, self._held_times)
        chosen, self._chosen = self._chosen, {}
        if self._omits:
            if not self._moved(self._row):
                self._next_frame += bool(self._period)
                return
            self._last_positions = self._row[self.columns.positions]
        for entry in sorted(entry for entry in chosen.values() if entry[2].is_joints):
            self._store(entry, number)
        self._next_frame += 1
        self._sink.frame(number, time_ns, self.columns.frame(self._row, time_ns - self.start_ns))

"""The sampler: batches of messages in any order go in, and frames on an exact grid come out.

The sampler has no clock, files or callbacks, and the frames do not depend on how messages are cut
into batches. A message is *due* at its time or, if it came late, `reorder_window` before it was
received. Its values show from the first frame at or after its due time.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch, MessageFlag
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.recording import EARLIEST_NS, LATEST_NS
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling import thinning
from skelarm_recording.sampling.channels import GridChannels, Rejection
from skelarm_recording.sampling.faults import mark_faults, mark_group_faults
from skelarm_recording.sampling.frame_times import FrameTimes, frames_of_messages
from skelarm_recording.sampling.holding import hold_latest
from skelarm_recording.sampling.stamps import (
    MAX_START_AGE_NS,
    MAX_WALL_LEAD_NS,
    set_lead_in_times,
    set_times,
)
from skelarm_recording.sampling.topic_groups import TopicGroup, group_by_type

_NO_TIMES = np.empty(0, np.int64)
#: Each step costs time for every topic, so `step_bytes` is allowed once for this many topics.
_TOPICS_PER_STEP = 4
#: The limits of that: for frames, and for messages, which are in memory anyway.
_MAX_FRAME_STEPS = 4
_MAX_MESSAGE_STEPS = 32


@dataclass(frozen=True)
class SamplerSettings:
    """The recorder's parameters that concern the sampler, and options for its other callers.

    Attributes
    ----------
    static_tolerance
        The joint motion that still counts as static, under ``on_static: omit``; otherwise None.
    apart
        A topic that stays out of ``q`` even if `joint_topics` names it.
    shares_frames
        Whether, at rate 0, what different topics send at one time makes one frame.
    is_file
        Whether the messages are read from a file, so that frames can wait for late ones.
    uses_stamps
        Whether a message's time is its stamp, where that is usable.
    fills_frames
        Whether the frames' values are computed, and not just their times.
    step_bytes
        The approximate size limit of one `Samples`, for its frames and for its messages. With
        eight topics or more it is a multiple of this: up to 4 times for frames, 32 for messages.
    """

    rate: float
    window_ns: int
    joint_topics: tuple[str, ...]
    camera_rate: float = 0.0
    static_tolerance: float | None = None
    max_lead_ns: int = FOREIGN_NS
    apart: str = ''
    shares_frames: bool = False
    is_file: bool = False
    uses_stamps: bool = True
    fills_frames: bool = True
    step_bytes: int = 8 << 20


@dataclass
class SamplerState:
    """All that a sampler knows, other than its layout and its waiting messages.

    Attributes
    ----------
    start_ns, opened_ns
        The time of frame 0, once known; and when the first message was received.
    closed_ns
        The time of the last frame.
    joints_from_ns
        When joint messages began. From then on they decide frames at rate 0 and ``on_static``.
    held, is_held_new
        The latest values, and whether any came after the last frame.
    """

    start_ns: int | None = None
    opened_ns: int | None = None
    closed_ns: int = EARLIEST_NS
    joints_from_ns: int = LATEST_NS
    next_frame: int = 0
    held: np.ndarray = field(default_factory=lambda: np.full(2, np.nan))
    is_held_new: bool = False
    kept_positions: np.ndarray = field(default_factory=lambda: np.empty(0))
    latest_stamps: dict[str, int | None] = field(default_factory=dict)
    camera_periods: dict[str, int] = field(default_factory=dict)


@dataclass
class Samples:
    """Closed frames, and the messages that were due by then, with their flags set.

    Attributes
    ----------
    rows
        A row per frame, in the sampler's ``layout``. The first two places are left for the writer.
    rejected
        The messages that could not be put on the grid.
    """

    numbers: np.ndarray
    times_ns: np.ndarray
    rows: np.ndarray
    batches: list[Batch]
    rejected: list[Rejection] = field(default_factory=list)

    def split(self, count: int) -> tuple[Samples, Samples]:
        """Return the first frames with the messages that show in them, and the rest."""
        last = self.numbers[count - 1]
        early = (batch.where(batch.shown_in <= last) for batch in self.batches)
        late = (batch.where(batch.shown_in > last) for batch in self.batches)

        def some(rows: slice, batches: Iterator[Batch]) -> Samples:
            frames = self.numbers[rows], self.times_ns[rows], self.rows[rows]
            return Samples(*frames, list(filter(len, batches)))

        first = dataclasses.replace(some(slice(count), early), rejected=self.rejected)
        return first, some(slice(count, None), late)


class Sampler:
    """Samples the messages of one epoch.

    Attributes
    ----------
    waiting
        By topic, the messages that are not yet due. Their ``shown_in`` holds their due time.
    """

    def __init__(
        self,
        settings: SamplerSettings,
        topics: Mapping[str, Topic],
        state: SamplerState | None = None,
        layout: GridLayout | None = None,
    ) -> None:
        self.settings = settings
        self.state = state or SamplerState()
        self.channels = GridChannels(topics, layout or GridLayout())
        self.waiting: defaultdict[str, list[Batch]] = defaultdict(list)
        self._is_joint_topic: dict[str, bool] = {}
        self._grid: FrameTimes | None = None

    @property
    def waiting_batches(self) -> list[Batch]:
        """The waiting batches of all topics."""
        return [batch for batches in self.waiting.values() for batch in batches]

    @property
    def notes(self) -> list[str]:
        """A sentence on each numeric field that is left off the grid for its length, by topic.

        A field's sentence never changes.
        """
        return [text for _, text in sorted(self.channels.fields.notes.items())]

    @property
    def grid(self) -> FrameTimes | None:
        """The times of the frames, unless the rate is 0 or the grid has not started."""
        if self._grid is None and self.settings.rate and self.state.start_ns is not None:
            self._grid = FrameTimes(self.state.start_ns, self.settings.rate)
        return self._grid

    def _is_joints(self, topic: Topic) -> bool:
        if topic.name not in self._is_joint_topic:
            settings = self.settings
            is_named = matches(topic.name, settings.joint_topics) and topic.name != settings.apart
            self._is_joint_topic[topic.name] = is_named and is_standard(topic, JOINT_STATE)
        return self._is_joint_topic[topic.name]

    def add(self, batch: Batch, is_backlog: bool = False) -> None:
        """Take messages, in the order that they arrived. In a backlog, none counts as late."""
        state = self.state
        settings = self.settings
        name = batch.topic.name
        is_joints = self._is_joints(batch.topic)
        is_static = batch.has(MessageFlag.STATIC)
        if np.count_nonzero(is_static):
            statics = batch.take(np.flatnonzero(is_static))
            self.waiting[name].append(statics)
            statics.shown_in = statics.receive_ns if is_video(statics) else statics.time_ns
            if is_video(statics) and settings.uses_stamps:
                set_lead_in_times(statics)
            batch = batch.where(~is_static)
        if not len(batch):
            return
        batch = Batch(batch.topic, list(batch.payloads), batch.table.copy())
        if batch.topic.schema.stamped and settings.uses_stamps:
            # Two publishers of different joints interleave, which is no fault.
            slack_ns = settings.window_ns if is_joints else 0
            latest_ns = state.latest_stamps.get(name)
            state.latest_stamps[name] = set_times(batch, latest_ns, settings.max_lead_ns, slack_ns)
        allows_late = is_backlog or settings.is_file
        overdue = batch.receive_ns - (FOREIGN_NS if allows_late else settings.window_ns)
        batch.shown_in = np.maximum(batch.time_ns, overdue)
        first_ns = int(batch.receive_ns[0])
        if state.start_ns is None and (state.opened_ns is None or first_ns < state.opened_ns):
            state.opened_ns = first_ns
        if is_joints:
            state.joints_from_ns = min(state.joints_from_ns, first_ns - settings.window_ns)
        self.waiting[name].append(batch)

    def sample(self, now_ns: int) -> Iterator[Samples]:
        """Close the frames that are more than `reorder_window` old, once the grid has started."""
        if self.settings.is_file:  # A topic that has fallen silent may yet come with older stamps.
            stamps = filter(None, self.state.latest_stamps.values())
            now_ns = min([now_ns, *(ns for ns in stamps if ns > now_ns - FOREIGN_NS)])
        if self.state.start_ns is not None:
            yield from self._close_through(now_ns - self.settings.window_ns - 1)

    def release_half(self, now_ns: int) -> Iterator[Samples]:
        """Close frames until half of the waiting bytes are due, whatever the clock says."""
        self.start(now_ns, is_forced=True)
        limit_ns = self._due_time_of_bytes(sum(batch.size for batch in self.waiting_batches) // 2)
        yield from self._close_through(limit_ns, holds_back=False)

    def finish(self, now_ns: int | None, last_ns: int | None = None) -> Iterator[Samples]:
        """Close the frames up to now, if given, and any more that the waiting messages need.

        Messages whose time is after `last_ns` are left out.
        """
        state = self.state
        if state.start_ns is None:
            return
        if last_ns is not None:
            kept = [batch.where(batch.time_ns <= last_ns) for batch in self.waiting_batches]
            self.waiting.clear()
            for batch in filter(len, kept):
                self.waiting[batch.topic.name].append(batch)
        end_ns = max(state.closed_ns, state.start_ns, state.start_ns if now_ns is None else now_ns)
        due = np.sort(np.concatenate([_NO_TIMES, *(b.shown_in for b in self.waiting_batches)]))
        # One stray stamp must not add empty seconds.
        reached = np.maximum(np.append(end_ns, due), end_ns)
        strays = np.flatnonzero(np.diff(reached) > MAX_WALL_LEAD_NS)
        due = due[: strays[0]] if len(strays) else due
        end_ns = int(reached[len(due)])
        if self.grid and (len(due) or state.is_held_new):
            last = self.grid.first_from(int(due[-1])) if len(due) else 0
            end_ns = max(end_ns, self.grid.time_of(max(last, state.next_frame)))
        yield from self._close_through(end_ns, holds_back=False)
        if state.is_held_new and not state.next_frame:
            yield self._fill_frames(np.array([state.start_ns]), [], holds_back=False)
        if left := [Batch.joined(batches) for batches in self.waiting.values()]:
            self.waiting.clear()
            for batch in left:
                batch.shown_in = state.next_frame
                batch.frame = self.grid.firsts_from(batch.time_ns) if self.grid else batch.shown_in
            rejected = mark_faults(left)
            yield Samples(_NO_TIMES, _NO_TIMES, np.empty((0, 2)), left, rejected)

    def resume(self, now_ns: int) -> None:
        """Continue after `finish`, skipping the frames before `now_ns`."""
        if self.grid:
            self.state.next_frame = max(self.state.next_frame, self.grid.first_from(now_ns))

    def start(self, now_ns: int, is_forced: bool = False) -> None:
        """Set the time of frame 0, if the first `reorder_window` is over or `is_forced` is set."""
        state = self.state
        opened_ns = now_ns if state.opened_ns is None else state.opened_ns
        last_ns = opened_ns + self.settings.window_ns
        if state.start_ns is not None or not (is_forced or now_ns > last_ns):
            return
        batches = self.waiting_batches
        early = [b.where(~b.has(MessageFlag.STATIC) & (b.receive_ns <= last_ns)) for b in batches]
        early = list(filter(len, early))
        # One sensor whose stamps lag far behind must not begin the grid long before the rest.
        newest = max((np.minimum(b.time_ns, b.receive_ns).max() for b in early), default=now_ns)
        times = (
            b.time_ns[self._is_joints(b.topic) | (b.time_ns >= newest - MAX_START_AGE_NS)]
            for b in early
        )
        state.start_ns = int(min((each.min() for each in times if len(each)), default=now_ns))
        last_arrival = max((batch.arrival.max() for batch in early), default=np.inf)
        for batch in batches:
            is_early = (batch.arrival <= last_arrival) | (batch.receive_ns <= last_ns)
            is_early &= batch.has(MessageFlag.STATIC)
            is_lead_in = is_early.any() and is_video(batch)
            earliest_ns = batch.time_ns[is_early] if is_lead_in else state.start_ns
            batch.time_ns[is_early] = np.minimum(earliest_ns, state.start_ns)
            batch.receive_ns[is_early] = opened_ns
            batch.shown_in[is_early] = state.start_ns - 1

    def _due_time_of_bytes(self, size: int) -> int:
        """Return the time by which that many bytes of messages, with their frames, are due."""
        batches = self.waiting_batches
        due = np.concatenate([batch.shown_in for batch in batches])
        sizes = np.array([len(payload) for batch in batches for payload in batch.payloads])
        order = np.argsort(due, kind='stable')
        total = np.cumsum(sizes[order] + self._overhead_bytes)
        return int(due[order[min(int(total.searchsorted(size)), len(due) - 1)]])

    @property
    def _overhead_bytes(self) -> int:
        return OVERHEAD_BYTES + (0 if self.settings.rate else 8 * self.channels.layout.width)

    def _close_through(self, limit_ns: int, holds_back: bool = True) -> Iterator[Samples]:
        multiple = max(len(self.waiting) // _TOPICS_PER_STEP, 1)
        frame_bytes = self.settings.step_bytes * min(multiple, _MAX_FRAME_STEPS)
        step_bytes = self.settings.step_bytes * min(multiple, _MAX_MESSAGE_STEPS)
        if not self.grid:  # Each message may make a frame.
            step_bytes = frame_bytes
        reached_ns = None
        while reached_ns != limit_ns:
            before_ns = reached_ns
            reached_ns = limit_ns
            batches = self.waiting_batches
            overhead_bytes = self._overhead_bytes
            if sum(b.size + len(b) * overhead_bytes for b in batches) > step_bytes:
                step_ns = self._due_time_of_bytes(step_bytes)
                if before_ns is None or step_ns > before_ns:  # Else all due were held back.
                    reached_ns = min(reached_ns, step_ns)
            if self.grid:
                most = max(frame_bytes // (8 * max(self.channels.layout.width, 256)), 1)
                reached_ns = min(reached_ns, self.grid.time_of(self.state.next_frame + most))
            yield self._step(reached_ns, holds_back or reached_ns != limit_ns)

    def _step(self, limit_ns: int, holds_back: bool) -> Samples:
        positions = {name: position for position, name in enumerate(self.waiting)}
        due = self._take_due(limit_ns)
        times_ns = None
        if self.grid:
            first = self.state.next_frame
            end = max(self.grid.first_from(limit_ns + 1), first)
            times_ns = self.grid.times_between(first, end)
        samples = self._fill_frames(times_ns, due, holds_back)
        samples.batches.sort(key=lambda batch: positions[batch.topic.name])
        return samples

    def _take_due(self, limit_ns: int) -> list[TopicGroup]:
        """Take the messages that are due out of `waiting`, each topic's in the order of that."""
        due = []
        for group in group_by_type(self.waiting.values()):
            batch = group.batch
            order = np.lexsort((batch.arrival, batch.time_ns, batch.shown_in, group.owners))
            is_due = batch.shown_in[order] <= limit_ns
            later = group
            if is_due.any():
                due.append(group.take(order[is_due]))
                later = group.take(order[~is_due])
            left = {batch.topic.name: [batch] for batch in later.batches()}
            self.waiting.update(left)
            for topic in group.topics:
                if topic.name not in left:
                    del self.waiting[topic.name]
        return due

    def _fill_frames(
        self, times_ns: np.ndarray | None, due: list[TopicGroup], holds_back: bool
    ) -> Samples:
        """Fill the frames at `times_ns` or, if None (rate 0), at the times of the messages."""
        state = self.state
        settings = self.settings
        for group in due:
            mark_group_faults(group)
        if times_ns is None:
            are_joints = [self._is_joints(group.batch.topic) for group in due]
            times_ns, slots = frames_of_messages(
                due, are_joints, state.joints_from_ns, settings.shares_frames
            )
            times_ns = np.maximum(times_ns, state.closed_ns)
        else:
            slots = [times_ns.searchsorted(group.batch.shown_in) for group in due]
        groups = [
            self._assign_rows(group, rows, times_ns, holds_back)
            for group, rows in zip(due, slots, strict=True)
        ]
        groups = [group for group in groups if len(group.batch)]
        rejected = [rejection for group in groups for rejection in mark_group_faults(group)]
        rows = self._rows_of(times_ns, groups, rejected)
        kept = self._kept_frames(times_ns, rows)
        numbers = self._number_frames(kept, groups)
        if len(times_ns):
            state.closed_ns = int(times_ns[-1])
        which = slice(None) if kept.all() else kept[:-1]
        by_topic = [batch for group in groups for batch in group.batches()]
        return Samples(numbers[which], times_ns[which], rows[which], by_topic, rejected)

    def _rows_of(
        self, times_ns: np.ndarray, groups: list[TopicGroup], rejected: list[Rejection]
    ) -> np.ndarray:
        """Return the values of the frames, and hold the latest for the next."""
        state = self.state
        settings = self.settings
        assert state.start_ns is not None
        count = len(times_ns)
        merged = [name for name, merges in self._is_joint_topic.items() if merges]
        filling = groups if settings.fills_frames or settings.static_tolerance is not None else []
        rows = hold_latest(
            self.channels, state.held, filling, merged, count, state.start_ns, rejected
        )
        state.held = rows[-1].copy()
        rows = rows[:-1]
        shown_later = any(group.batch.shown_in.max() == count for group in groups)
        state.is_held_new = shown_later or (state.is_held_new and not count)
        ages = self.channels.places_of('q_age', 'age')
        rows[:, ages] = ((times_ns - state.start_ns)[:, None] - rows[:, ages]) / NS_PER_S
        return rows

    def _kept_frames(self, times_ns: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the frames that ``on_static`` keeps, with a last item for the next."""
        state = self.state
        kept = np.ones(len(times_ns) + 1, bool)
        if self.settings.static_tolerance is not None:
            first = times_ns.searchsorted(state.joints_from_ns)
            positions = rows[first:, self.channels.places_of('q')]
            kept[first:-1], state.kept_positions = thinning.frames_with_motion(
                positions, state.kept_positions, self.settings.static_tolerance
            )
        return kept

    def _number_frames(self, kept: np.ndarray, groups: list[TopicGroup]) -> np.ndarray:
        """Return the frames' numbers, and give them to the messages in place of their rows."""
        # At rate 0, a frame that is left out takes no number.
        offsets = np.arange(len(kept)) if self.grid else np.cumsum(kept) - kept
        numbers = self.state.next_frame + offsets
        for group in groups:
            batch = group.batch
            if _can_thin(batch) or self._is_joints(batch.topic):
                is_thinned = ~kept[batch.shown_in] & ~batch.has(MessageFlag.STATIC)
                batch.mark(MessageFlag.THINNED, is_thinned)
            batch.shown_in = numbers[batch.shown_in]
            if not self.grid:
                batch.frame = batch.shown_in
        self.state.next_frame = int(numbers[-1])
        return numbers[:-1]

    def _assign_rows(
        self, group: TopicGroup, slots: np.ndarray, times_ns: np.ndarray, holds_back: bool
    ) -> TopicGroup:
        """Give messages their rows and flags. Those that depend on the next frame wait again."""
        batch = group.batch
        state = self.state
        settings = self.settings
        topic = batch.topic
        is_joints = self._is_joints(topic)
        if self.grid:
            batch.frame = self.grid.firsts_from(batch.time_ns)
            if is_joints:
                thinning.mark_between_frames(batch, slots)
        omits = settings.static_tolerance is not None and state.joints_from_ns < LATEST_NS
        is_after_frames = holds_back and slots[-1] == len(times_ns)
        if is_after_frames and (is_joints or (omits and _can_thin(batch))):
            undecided = slots == len(times_ns)
            if not omits:
                undecided &= ~batch.has(MessageFlag.BETWEEN_FRAMES | MessageFlag.MALFORMED)
            if undecided.any():
                again = batch.take(np.flatnonzero(undecided))
                again.flags &= ~int(MessageFlag.BETWEEN_FRAMES)
                self.waiting[topic.name].append(again)
                batch = batch.where(~undecided)
                slots = slots[~undecided]
                group = TopicGroup.of_batch(batch)
        batch.shown_in = slots
        missed = batch.time_ns <= np.append(state.closed_ns, times_ns)[slots]
        batch.mark(
            MessageFlag.LATE, missed & (batch.time_ns < batch.receive_ns - settings.window_ns)
        )
        if settings.camera_rate and len(batch) and _can_thin(batch):
            thinning.mark_extra_images(
                batch, state.start_ns or 0, settings.camera_rate, state.camera_periods
            )
        return group


def _can_thin(batch: Batch) -> bool:
    """Return whether messages are images that each stand alone."""
    return batch.topic.is_image and not is_video(batch)

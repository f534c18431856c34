"""`Timeline`: drains go in; frames, their messages and the cuts between parts come out.

It has no clock, files or threads. The recorder, a snapshot, ``recover`` and the reading of a bag
all get their frames from it, so they agree.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.packets import may_be_video
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.epochs import EpochCutter, EpochMessages
from skelarm_recording.sampling.frameless import FramelessSampler
from skelarm_recording.sampling.latched import LatchedCache, mark_descriptions
from skelarm_recording.sampling.sampler import Sampler, Samples
from skelarm_recording.sampling.stamps import MAX_START_AGE_NS

#: With a duration and no message at all, the recorder waits this much longer, and gives up.
_FIRST_MESSAGE_TIMEOUT_NS = 60 * NS_PER_S
#: Behind a live clock that stands still, frames follow the stamps once this many messages wait.
MAX_BACKLOG = 5000


@dataclass(frozen=True)
class Limits:
    """What ends a recording or a part, and how much may wait. A duration of 0 is none."""

    duration_ns: int
    split_ns: int
    max_jump_ns: int
    waiting_bytes: float
    is_live: bool = False


class Frame(NamedTuple):
    """A frame's number and time."""

    number: int
    time_ns: int


@dataclass
class Heard:
    """Messages have come, and wait for their frames."""

    batches: list[Batch]


@dataclass
class Cut:
    """A part ends, and the next begins.

    Attributes
    ----------
    last
        The frame after which the next part begins. After a jump of the clock its number is -1.
    jumped_from_ns
        The last reading before the clock jumped; None at a split.
    carried
        At a split, the latched messages that still hold.
    """

    because: str
    last: Frame
    jumped_from_ns: int | None
    carried: list[Batch]


Step = Heard | Samples | Cut


class Timeline:
    """Follows one recording's clock through its pauses, jumps and splits.

    Each method that yields steps must be run to its end before another is called, except `split`.

    Attributes
    ----------
    now_ns
        The latest reading that has been taken.
    is_over
        Whether the duration has been reached.
    failure
        Why frames are no longer made, if they are not. Messages still come out.
    """

    def __init__(self, sampler: Sampler, topics: Mapping[str, Topic], limits: Limits) -> None:
        self.sampler = sampler
        self.latched = LatchedCache()
        self.now_ns: int | None = None
        self.last_frame = Frame(-1, 0)
        self.is_paused = self.is_over = False
        self.failure = ''
        self._topics = topics
        self._limits = limits
        self._epoch_cutter = EpochCutter(limits.max_jump_ns)
        self._left_ns = limits.duration_ns
        self._began_ns: int | None = None
        self._sampled_ns: int | None = None
        #: The time of the present part's first frame, once it has one.
        self._part_start_ns: int | None = None
        #: The arrival numbers of the latched messages that were repeated after a jump.
        self._carried: list[int] = []

    def continue_from(self, last: Frame, now_ns: int | None, is_paused: bool) -> None:
        """Go on from a frame of the present part, which its sampler has been set to.

        Parameters
        ----------
        last
            That frame. Its number is -1 if the part has none yet.
        now_ns
            The clock's latest reading, if it has been read.
        is_paused
            Whether the recording was paused.
        """
        self.last_frame = last
        self.now_ns = self._epoch_cutter.now_ns = self._began_ns = now_ns
        self.is_paused = is_paused
        self._part_start_ns = self.sampler.state.start_ns if last.number >= 0 else None

    @property
    def is_holding(self) -> bool:
        """Whether messages are held back, as it is not yet known which clock they are on."""
        return self._epoch_cutter.is_holding

    @property
    def waiting(self) -> list[Batch]:
        """The messages that have not come out yet."""
        return [*self.sampler.waiting_batches, *self._epoch_cutter.held]

    def waiting_arrivals(self) -> dict[str, list[int]]:
        """Return by topic the arrival numbers of those that are stored nowhere yet."""
        arrivals: dict[str, list[int]] = {}
        for batch in self.waiting:
            is_new = ~batch.has(MessageFlag.STORED)
            if self._carried and (batch.topic.latched or may_be_video(batch.topic)):
                is_new &= ~np.isin(batch.arrival, self._carried)
            arrivals.setdefault(batch.topic.name, []).extend(batch.arrival[is_new].tolist())
        return arrivals

    @property
    def waiting_bytes(self) -> int:
        """The memory of the messages that have not come out yet."""
        return sum(batch.size for batch in self.waiting)

    @property
    def end_ns(self) -> int:
        """The time up to which frames are due."""
        now_ns = self.now_ns or 0
        return min(now_ns, self._duration_end_ns) if self._limits.duration_ns else now_ns

    @property
    def _duration_end_ns(self) -> int:
        """When the duration is over. It runs from the first frame, or the first message."""
        state = self.sampler.state
        if state.opened_ns is None:
            return (self._began_ns or 0) + self._left_ns + _FIRST_MESSAGE_TIMEOUT_NS
        if state.start_ns is None or state.start_ns < state.opened_ns - MAX_START_AGE_NS:
            return state.opened_ns + self._left_ns
        return state.start_ns + self._left_ns

    def take(self, drain: Drain) -> Iterator[Step]:
        """Take the next drain. Its messages wait for `sample`, unless it has a command."""
        for batch in drain.batches:
            mark_descriptions(batch)
        epochs = self._epoch_cutter.cut(drain)
        if drain.command and self.now_ns is not None:
            epochs += self._epoch_cutter.flush()
        for epoch in epochs:
            yield from self._take_epoch(epoch, drain.is_backlog)

        if drain.command == 'pause' and not self.is_paused:
            if self.sampler.state.opened_ns is not None:
                yield from self._finish_frames()
            self.is_paused = True
        elif drain.command == 'resume' and self.is_paused:
            self.is_paused = False
            self.sampler.resume(self.now_ns or 0)
        elif drain.command == 'split':
            yield from self.sample()
            if self._part_start_ns is not None:
                yield self.split('~/split was called')

    def _take_epoch(self, epoch: EpochMessages, is_backlog: bool) -> Iterator[Step]:
        if epoch.jump and self.sampler.state.opened_ns is not None:
            self._left_ns = self._duration_end_ns - (self.now_ns or 0)
            yield from self._finish_frames()
            self.sampler = type(self.sampler)(self.sampler.settings, self._topics)
            self.last_frame = Frame(-1, epoch.first_ns or 0)
            self._part_start_ns = None
            yield Cut(epoch.jump, self.last_frame, self.now_ns or 0, [])
            carried = self.latched.messages(epoch.first_ns)
            self._carried = [arrival for batch in carried for arrival in batch.arrival.tolist()]
            for batch in carried:
                self.sampler.add(batch)
        if epoch.jump or self._began_ns is None:
            self._began_ns = epoch.first_ns
        self.now_ns = epoch.now_ns
        yield Heard(epoch.batches)
        for batch in epoch.batches:
            self.sampler.add(batch, is_backlog)

    def sample(self, is_backlog: bool = False) -> Iterator[Step]:
        """Close the frames that are due. Behind a backlog, they are kept open."""
        now_ns = self.now_ns
        if self.is_holding or now_ns is None:
            return
        if not (is_backlog or self.is_paused):
            yield from self._close_due_frames(now_ns)
            window_ns = self.sampler.settings.window_ns
            if self._limits.duration_ns and now_ns > self._duration_end_ns + window_ns:
                self.is_over = True
        # Where the clock stands still, or the stamps run ahead of it, waiting might never end.
        is_still = self._limits.is_live and now_ns == self._sampled_ns
        most_messages = MAX_BACKLOG if is_still else math.inf
        while not self.is_over and (waiting := self.sampler.waiting_batches):
            is_large = sum(batch.size for batch in waiting) > self._limits.waiting_bytes
            if not is_large and sum(map(len, waiting)) <= most_messages:
                break
            yield from self._sampled(lambda: self.sampler.release_half(now_ns))
        self._sampled_ns = now_ns

    def stop(self) -> Iterator[Step]:
        """Close the last frames, and give out every message that is left."""
        for epoch in self._epoch_cutter.flush():
            yield from self._take_epoch(epoch, is_backlog=False)
        if not self.is_paused and self.now_ns is not None:
            yield from self._close_due_frames(self.now_ns)
        yield from self._finish_frames()

    def split(self, because: str) -> Cut:
        """End the part after the last frame that has come out."""
        self._part_start_ns = None
        return Cut(because, self.last_frame, None, self.latched.messages(self.last_frame.time_ns))

    def _close_due_frames(self, now_ns: int) -> Iterator[Step]:
        self.sampler.start(now_ns)
        end_ns = self.end_ns
        return self._sampled(lambda: self.sampler.sample(end_ns))

    def _finish_frames(self) -> Iterator[Step]:
        self.sampler.start(self.now_ns or 0, is_forced=bool(self.sampler.waiting_batches))
        now_ns = None if self.is_paused else self.end_ns
        last_ns = self._duration_end_ns if self._limits.duration_ns else None
        return self._sampled(lambda: self.sampler.finish(now_ns, last_ns))

    def _sampled(self, run_sampler: Callable[[], Iterator[Samples]]) -> Iterator[Step]:
        """Yield what the sampler gives, cut where the duration of a part is reached."""
        for samples in self._despite_failure(run_sampler):
            while count := self._frames_to_split(samples):
                first, samples = samples.split(count)
                yield self._given_out(first)
                if self._part_start_ns is not None:  # Unless the caller has just split it.
                    yield self.split('split_duration was reached')
            yield self._given_out(samples)

    def _despite_failure(self, run_sampler: Callable[[], Iterator[Samples]]) -> Iterator[Samples]:
        """Yield what the sampler gives. Should it raise, go on without frames."""
        steps = run_sampler()
        while True:
            waiting = self.sampler.waiting_batches
            try:
                samples = next(steps, None)
            except Exception as error:  # Frames are a view of the messages, and must cost none.
                if isinstance(self.sampler, FramelessSampler):
                    raise
                self._give_up_frames(error, waiting)
                steps = run_sampler()
                continue
            if samples is None:
                return
            yield samples

    def _give_up_frames(self, error: Exception, waiting: list[Batch]) -> None:
        failed = self.sampler
        self.failure = f'making frames failed, so they end early ({type(error).__name__}: {error})'
        self.sampler = FramelessSampler(
            failed.settings, self._topics, failed.state, failed.channels.layout
        )
        for batch in waiting:
            self.sampler.waiting[batch.topic.name].append(batch)

    def _frames_to_split(self, samples: Samples) -> int:
        """Return how many of these frames complete the duration of the part, or 0."""
        if not (self._limits.split_ns and len(samples.numbers)):
            return 0
        ends_ns = samples.times_ns
        start_ns = ends_ns[0] if self._part_start_ns is None else self._part_start_ns
        if grid := self.sampler.grid:
            ends_ns = np.array([grid.time_of(number + 1) for number in samples.numbers.tolist()])
        is_over = ends_ns - start_ns >= self._limits.split_ns - 1
        return int(is_over.argmax()) + 1 if is_over.any() else 0

    def _given_out(self, samples: Samples) -> Samples:
        if len(samples.numbers):
            self.last_frame = Frame(int(samples.numbers[-1]), int(samples.times_ns[-1]))
            if self._part_start_ns is None:
                self._part_start_ns = int(samples.times_ns[0])
        batches = [batch.without(MessageFlag.STORED) for batch in samples.batches]
        batches = list(filter(len, batches))
        for batch in batches:
            self.latched.remember(batch)
        return replace(samples, batches=batches)

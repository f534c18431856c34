"""Cutting the messages into epochs: the stretches between two jumps of the clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.stamps import leading_times_ns
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.drain import Drain

#: The clock may step back this far, as wall clocks do, without it counting as a jump.
MAX_STEP_BACK_NS = NS_PER_S // 5
#: Messages from before a jump are awaited for this long on the new clock, or for this many drains.
_IN_FLIGHT_NS = NS_PER_S // 2
_IN_FLIGHT_DRAINS = 3


def is_jump(
    steps_ns: np.ndarray, max_forward_ns: float, max_back_ns: int = MAX_STEP_BACK_NS
) -> np.ndarray:
    """Tell which steps between successive readings of a clock are jumps."""
    return (steps_ns < -max_back_ns) | (steps_ns > max_forward_ns)


def split_at_jumps(drain: Drain, max_forward_ns: float) -> list[Drain]:
    """Return a drain as several, each with no jump in its readings. The first has its losses."""
    cuts = 1 + np.flatnonzero(is_jump(np.diff(drain.clock[1]), max_forward_ns))
    drains = []
    rest = drain
    for clock, cut in zip(np.split(drain.clock, cuts, axis=1), cuts, strict=False):
        earlier, later = _split(rest.batches, drain.clock[0, cut])
        drains.append(replace(rest, batches=earlier, clock=clock))
        rest = Drain(later, drain.clock[:, cut:], drain.is_backlog)
    return [*drains, rest]


@dataclass
class EpochMessages:
    """Some of the messages of one epoch. `jump` describes the jump that began it just now."""

    batches: list[Batch]
    first_ns: int | None
    now_ns: int | None
    jump: str = ''


class EpochCutter:
    """Sorts the messages of each drain into epochs.

    What follows a jump is held back for a moment, so that a message which was in flight can still
    join the epoch that sent it. What comes before the first reading is held back until that comes.
    """

    def __init__(self, max_jump_ns: int) -> None:
        self.now_ns: int | None = None
        self._max_jump_ns = max_jump_ns
        self._early: list[Batch] = []
        self._around_jump: tuple[EpochMessages, EpochMessages] | None = None
        self._drains_held = 0

    @property
    def is_holding(self) -> bool:
        """Whether a jump or a message is held back."""
        return self._around_jump is not None or bool(self._early)

    @property
    def held(self) -> list[Batch]:
        """The messages that are held back."""
        around = [batch for epoch in self._around_jump or () for batch in epoch.batches]
        return self._early + around

    def cut(self, drain: Drain) -> list[EpochMessages]:
        """Return the epochs that are ready."""
        ready = []
        for before_ns, epoch in self._epochs(drain):
            if epoch.jump:
                ready += self.flush()
                after = EpochMessages([], epoch.first_ns, epoch.now_ns, epoch.jump)
                self._around_jump = EpochMessages([], before_ns, before_ns), after
            if self._around_jump:
                self._route_around_jump(epoch, *self._around_jump)
            else:
                ready.append(epoch)
        if self._around_jump:
            self._drains_held += 1
            waited_ns = (self.now_ns or 0) - (self._around_jump[1].first_ns or 0)
            if waited_ns > _IN_FLIGHT_NS or self._drains_held > _IN_FLIGHT_DRAINS:
                ready += self.flush()
        return ready

    def flush(self) -> list[EpochMessages]:
        """Return the epochs that are held back. With no reading yet, their time is 0."""
        if self._early:
            return [EpochMessages(self._take_early(0), 0, 0)]
        epochs = list(self._around_jump or ())
        self._around_jump = None
        self._drains_held = 0
        return epochs

    def _take_early(self, now_ns: int) -> list[Batch]:
        early = self._early
        self._early = []
        for batch in early:
            batch.time_ns = batch.receive_ns = now_ns
        return early

    def _epochs(self, drain: Drain) -> Iterator[tuple[int | None, EpochMessages]]:
        """Yield the clock's last reading before each epoch of a drain, and the epoch."""
        arrivals, readings = drain.clock
        batches = drain.batches
        jump = ''
        if self.now_ns is None:
            early, batches = _split_at_reading(batches, arrivals, 0)
            others = (
                batch.take(np.flatnonzero(~batch.has(MessageFlag.STATIC))) for batch in early
            )
            self._early += filter(len, others)
            statics = (batch.where(batch.has(MessageFlag.STATIC)) for batch in early)
            yield None, EpochMessages(list(filter(len, statics)), None, None)
            if not len(readings):
                return
            self.now_ns = int(readings[0])
            batches = self._take_early(self.now_ns) + batches
        before_ns = self.now_ns
        if drain.wall_step_ns and len(readings):
            self.now_ns = int(readings[0])
            way = 'back' if drain.wall_step_ns < 0 else 'forward'
            jump = f'the wall clock was set {way} by {abs(drain.wall_step_ns) / NS_PER_S:.3f} s'
        while True:
            first_ns: int = self.now_ns
            highest = np.maximum.accumulate(np.append(first_ns, readings))
            steps = readings - highest[:-1]
            jumps = np.flatnonzero(is_jump(steps, self._max_jump_ns))
            at = jumps[0] if len(jumps) else len(readings)
            self.now_ns = int(highest[at])
            earlier, batches = _split_at_reading(batches, arrivals, at)
            yield before_ns, EpochMessages(earlier, first_ns, self.now_ns, jump)
            if not len(jumps):
                return
            before_ns = self.now_ns
            self.now_ns = int(readings[at])
            arrivals = arrivals[at:]
            readings = readings[at:]
            way = 'back' if self.now_ns < before_ns else 'forward'
            span = f'from {before_ns / NS_PER_S:.3f} s to {self.now_ns / NS_PER_S:.3f} s'
            jump = f'the clock jumped {way} {span}'

    @staticmethod
    def _route_around_jump(
        epoch: EpochMessages, before: EpochMessages, after: EpochMessages
    ) -> None:
        assert before.now_ns is not None and after.first_ns is not None
        after.now_ns = epoch.now_ns
        for batch in epoch.batches:
            in_flight = np.zeros(len(batch), bool)
            if batch.topic.schema.stamped:
                stamps = leading_times_ns(batch.payloads)
                off_new_clock = np.abs(stamps - batch.receive_ns)
                in_flight = (
                    (stamps != 0)
                    & (np.abs(stamps - before.now_ns) < np.minimum(off_new_clock, NS_PER_S))
                    & (off_new_clock > MAX_STEP_BACK_NS)
                    & (batch.receive_ns - after.first_ns <= _IN_FLIGHT_NS)
                )
            if in_flight.any():
                old = batch.take(np.flatnonzero(in_flight))
                old.time_ns = old.receive_ns = before.now_ns
                before.batches.append(old)
            if not in_flight.all():
                after.batches.append(batch.where(~in_flight))


def _split_at_reading(
    batches: list[Batch], arrivals: np.ndarray, reading: int
) -> tuple[list[Batch], list[Batch]]:
    """Return the messages from before a reading, and the others. Past the last, all are before."""
    if reading == len(arrivals):
        return batches, []
    return _split(batches, arrivals[reading])


def _split(batches: list[Batch], arrival: int) -> tuple[list[Batch], list[Batch]]:
    """Return the messages that came before an arrival number, and the others."""
    earlier = [batch.where(batch.arrival < arrival) for batch in batches]
    later = [batch.where(batch.arrival >= arrival) for batch in batches]
    return list(filter(len, earlier)), list(filter(len, later))

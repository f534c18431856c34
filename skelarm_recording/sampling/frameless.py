"""A sampler that decodes nothing and holds nothing back, for where no frames are stored."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.messages.batch import Batch
from skelarm_recording.sampling.sampler import Sampler, Samples


class FramelessSampler(Sampler):
    """Gives each message back once it is received. Its frames have times, but no values."""

    def start(self, now_ns: int, is_forced: bool = False) -> None:
        super().start(now_ns, is_forced or self.state.opened_ns is not None)

    def sample(self, now_ns: int) -> Iterator[Samples]:
        if self.state.start_ns is not None:
            yield self._samples(now_ns, [self._due(batch, now_ns) for batch in self._take_all()])

    def _due(self, batch: Batch, now_ns: int) -> Batch:
        """Return what has been received by now. The rest waits again."""
        is_later = batch.receive_ns > now_ns
        if not np.count_nonzero(is_later):
            return batch
        self.waiting[batch.topic.name].append(batch.where(is_later))
        return batch.where(~is_later)

    def release_half(self, now_ns: int) -> Iterator[Samples]:
        self.start(now_ns, is_forced=True)
        yield self._samples(now_ns, self._take_all())

    def finish(self, now_ns: int | None, last_ns: int | None = None) -> Iterator[Samples]:
        if self.state.start_ns is not None:
            batches = self._take_all()
            if last_ns is not None:
                batches = [batch.where(batch.time_ns <= last_ns) for batch in batches]
            yield self._samples(self.state.start_ns if now_ns is None else now_ns, batches)

    def _take_all(self) -> list[Batch]:
        batches = [Batch.joined(waiting) for waiting in self.waiting.values()]
        self.waiting.clear()
        return batches

    def _samples(self, now_ns: int, batches: list[Batch]) -> Samples:
        state = self.state
        grid = self.grid
        first = state.next_frame
        if grid:
            times_ns = grid.times_between(first, max(grid.first_from(now_ns + 1), first))
        else:
            times_ns = np.array([now_ns] if now_ns > state.closed_ns else [], np.int64)
        if len(times_ns):
            state.next_frame += len(times_ns)
            state.closed_ns = int(times_ns[-1])
        batches = list(filter(len, batches))
        for batch in batches:
            batch.frame = batch.shown_in = first + times_ns.searchsorted(batch.time_ns)
        numbers = np.arange(first, state.next_frame)
        return Samples(numbers, times_ns, np.empty((len(numbers), 0)), batches)

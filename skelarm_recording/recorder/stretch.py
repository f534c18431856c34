"""A stretch of unbroken time: one sampler, whose frames go to one part after another."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np

from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.grid_layout import GridLayout
from skelarm_recording.recorder.block_sampler import BlockSampler, suits_blocks
from skelarm_recording.recorder.parts import Episode, Part, Provisional
from skelarm_recording.recorder.settings import GB, RecorderSettings
from skelarm_recording.recorder.sources import Source
from skelarm_recording.recorder.world import World
from skelarm_recording.recorder.write_queue import Batch
from skelarm_recording.sampling.health import TopicHealth
from skelarm_recording.sampling.sampler import Sampler
from skelarm_recording.sampling.stamps import WALL_LEAD_NS


class Stretch:
    """The sampler's sink. A part is opened only when there is something to put in it."""

    def __init__(
        self, settings: RecorderSettings, world: World, episode: Episode, began_because: str
    ) -> None:
        in_blocks = suits_blocks(settings) and not (world.live or world.shares_frames)
        kind = BlockSampler if in_blocks else Sampler
        self.sampler: Sampler = kind(settings, world.sources.values(), self)
        self.sampler.shares_frames = world.shares_frames
        if episode.metadata.clock == 'wall' and world.live:
            self.sampler.stamps.max_lead_ns = WALL_LEAD_NS
        self.part: Part | None = None
        self._settings, self._world, self._episode = settings, world, episode
        self._began_because = began_because
        self._next_frame, self._last_ns = 0, world.now_ns or 0
        self._split_ns = round(settings.split_duration * NS_PER_S)
        self._is_provisional = False
        self._provisional: tuple[object, Batch] | None = None
        self._opened()
        for arrival, source, payload in world.latched_messages():
            self.sampler.offer_static(source, self._last_ns, arrival, payload)

    def _opened(self) -> Part:
        if self.part is None:
            writer = self._episode.open_writer(self._began_because, self._last_ns)
            writer.layout, writer.catalog.convert = (
                self.sampler.columns.layout,
                self._world.convert,
            )
            capacity = self._settings.queue_size * GB if self._world.live else math.inf
            self.part = Part(writer, self.sampler.health, self._next_frame, capacity)
            self.describe_robot()
            if self._next_frame:
                self._carry_latched(self.part)
        return self.part

    def _carry_latched(self, part: Part) -> None:
        time_ns = self._last_ns
        for arrival, source, payload in self._world.latched_messages(before_ns=time_ns):
            part.health[source.name].received += 1
            part.message(
                source, Message(source.topic, 0, time_ns, time_ns, arrival, values=payload)
            )

    def describe_robot(self) -> None:
        """Embed the robot's description, and take the joints' units from it."""
        self.sampler.columns.set_joint_types(self._world.joint_types)
        if self.part:
            self.part.writer.metadata.urdf = self._world.urdf

    def message(self, source: Source, message: Message) -> None:
        """Take a message from the sampler."""
        (self.part or self._opened()).message(source, message)

    def frame(self, number: int, time_ns: int, row: np.ndarray) -> None:
        """Take a frame from the sampler."""
        part = self.part or self._opened()
        part.frame(number, time_ns, row)
        self._next_frame, self._last_ns = number + 1, time_ns
        if self._split_ns:
            next_ns = self.sampler.frame_time(number + 1) if self._settings.rate else time_ns
            if next_ns - part.writer.metadata.start_ns >= self._split_ns - 1:
                return self.split('split_duration was reached')
        if self._settings.split_size and part.writer.size >= self._settings.split_size * GB:
            self.split('split_size was reached')
        return None

    def block(self, source: Source, number: int, times_ns: np.ndarray, rows: np.ndarray) -> None:
        """Take a block of frames from the sampler. A plain frame comes before it, and after."""
        self._opened().block(source, number, times_ns, rows)

    def split(self, because: str) -> None:
        """End the part after the last closed frame."""
        if self.part and self.part.frames:
            self._save(because)
            self.sampler.health = defaultdict(TopicHealth)
            self._began_because = because

    def report(self, now_ns: int) -> dict[str, Any]:
        """Return the health of the present part so far, and store it with the next commit."""
        if self.part is None:
            return {}
        health = self.part.report(self._world.sources, self._world.absent, now_ns)
        self.part.writer.metadata.health = health
        return health

    def commit(self, now_ns: int, stale_below: int | None = None) -> None:
        """Hand over what is kept so far, and with it all that arrived before `stale_below`."""
        if stale_below is not None:
            self._is_provisional = self.sampler.release(stale_below, now_ns) and self._world.live
        if self._is_provisional:
            part = self._opened()
            # Behind a paused clock nothing changes, and the journal must not grow for hours.
            state = part, now_ns, self.sampler.pending
            if self._provisional is None or self._provisional[0] != state:
                sink = Provisional(part)
                self.sampler.fork(sink).finish(now_ns)
                self._provisional = state, sink.batch
            part.writer.commit(self._provisional[1])
        elif self.part:
            self.part.writer.commit()

    def finish(self, now_ns: int, because: str, complete: bool = True) -> None:
        """Close the remaining frames, and save the part."""
        self.sampler.finish(now_ns)
        if self.part:
            self.part.writer.metadata.complete = complete
            self._save(because, now_ns)

    def _save(self, because: str, now_ns: int = 0) -> None:
        part, self.part = self.part, None
        assert part is not None
        part.writer.metadata.ended_because = because
        # The sampler goes on changing its layout while the part is finished on another thread.
        part.writer.layout = GridLayout.from_list(part.writer.layout.to_list())
        sources, absent = dict(self._world.sources), dict(self._world.absent)
        self._episode.save(part, lambda: part.report(sources, absent, now_ns))

"""`Session`: everything that the recorder does with messages, with no ROS and no clock."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from skelarm_recording import __version__
from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder.parts import Episode
from skelarm_recording.recorder.settings import GB, RecorderSettings
from skelarm_recording.recorder.sources import Payload, Source, size_of
from skelarm_recording.recorder.stretch import Stretch
from skelarm_recording.recorder.world import World
from skelarm_recording.sampling.stamps import FOREIGN_NS, FRESH_NS

#: The clock may step back this far, as wall clocks do, without beginning a new part.
MAX_STEP_BACK_NS = NS_PER_S // 5
#: Images wait for their frame until this many bytes have come after them.
_HOARD_BYTES = 32 << 20
#: With a `duration` and no message at all, the recorder waits this much longer, and gives up.
_PATIENCE_NS = 60 * NS_PER_S


class Session:
    """Records one episode from the messages and clock readings that it is given.

    Attributes
    ----------
    limit
        Why the episode should now be stopped, once ``duration`` or ``max_size`` is reached.
    open_ticks
        For how many more ticks frames are kept open after a stall.
    """

    def __init__(
        self,
        settings: RecorderSettings,
        world: World,
        metadata: Metadata,
        outputs: Mapping[str, Path] | None = None,
        overwrite: bool = False,
    ) -> None:
        metadata = dataclasses.replace(
            metadata,
            producer=metadata.producer or f'skelarm_recording {__version__}',
            description=settings.description or metadata.description,
            task=settings.task or metadata.task,
            skeleton=world.skeleton or metadata.skeleton,
            rate=float(settings.rate),
            examples={},
        )
        world.urdf = world.urdf or metadata.urdf
        self.episode = Episode(settings, metadata, outputs, live=world.live, overwrite=overwrite)
        self.stretch = Stretch(settings, world, self.episode, '')
        self.paused = False
        self.limit = ''
        self._settings, self._world = settings, world
        self._now_ns = self._began_ns = world.now_ns
        self._max_jump_ns = round(settings.max_clock_jump * NS_PER_S)
        self._left_ns = round(settings.duration * NS_PER_S)
        #: The stretch before a jump and its last time, kept open for messages still in flight.
        self._previous: tuple[Stretch, int, str] | None = None
        self._ticks_since_jump = self._pause_arrival = self.open_ticks = 0
        self._arrival = self._tick_arrival = self._hoard_arrival = self._hoard = 0

    def advance(self, now_ns: int) -> None:
        """Take a reading of the clock."""
        before = self._now_ns
        if before is None:
            self._began_ns = now_ns
        elif not -MAX_STEP_BACK_NS <= now_ns - before <= self._max_jump_ns:
            self._jump(before, now_ns)
        elif now_ns < before:
            return
        self._now_ns = now_ns
        sampler = self.stretch.sampler
        if self._settings.duration and now_ns > (end_ns := self._end_ns()):
            if now_ns > end_ns + self._settings.reorder_window * NS_PER_S:
                self.limit = 'duration was reached'
            now_ns = min(now_ns, end_ns)
        if now_ns > sampler.due_ns and not self.paused and not self.open_ticks:
            sampler.advance(now_ns)
            if self.stretch.part and self.stretch.part.writer.commit_is_due:
                self.stretch.commit(now_ns)

    def _end_ns(self) -> int:
        """Return when `duration` is over. It runs from the first frame, or the first message."""
        start_ns, opened_ns = self.stretch.sampler.start_ns, self.stretch.sampler.opened_ns
        if opened_ns is None:
            return (self._began_ns or 0) + self._left_ns + _PATIENCE_NS
        if start_ns is None or start_ns < opened_ns - FRESH_NS:
            return opened_ns + self._left_ns
        return start_ns + self._left_ns

    def catch_up(self) -> None:
        """Keep frames open for a moment, as the messages of a stall are still on their way."""
        self.open_ticks = 3

    def _jump(self, before: int, now_ns: int) -> None:
        self._began_ns = now_ns
        if self.stretch.sampler.is_empty:
            return
        self._left_ns = self._end_ns() - before
        way = 'back' if now_ns < before else 'forward'
        because = (
            f'the clock jumped {way} from {before / NS_PER_S:.3f} s to {now_ns / NS_PER_S:.3f} s'
        )
        self._finish_previous()
        self._previous, self._ticks_since_jump = (self.stretch, before, because), 0
        self.stretch = Stretch(self._settings, self._world, self.episode, because)

    def _finish_previous(self) -> None:
        if self._previous:
            (stretch, now_ns, because), self._previous = self._previous, None
            stretch.finish(0 if self.paused else now_ns, because)

    def offer(self, source: Source, receive_ns: int, arrival: int, payload: Payload) -> None:
        """Take a message, after the clock reading of its time."""
        self._arrival = arrival + 1
        if self.paused:
            return
        stretch = self.stretch
        if self._previous and source.stamped:
            old, old_ns, _ = self._previous
            stamp = self._stamp(source, payload)
            if stamp and abs(stamp - old_ns) < min(abs(stamp - receive_ns), NS_PER_S):
                stretch, receive_ns = old, old_ns
        elif self._settings.duration and receive_ns > self._end_ns() - FOREIGN_NS:
            stamp = self._stamp(source, payload)
            is_usable = stretch.sampler.stamps.is_usable(source, stamp, receive_ns)
            if (stamp if is_usable else receive_ns) > self._end_ns():
                return
        stretch.sampler.offer(source, receive_ns, arrival, payload)
        if source.is_bulky:
            self._hoard += size_of(payload)
            if self._hoard > _HOARD_BYTES:
                stretch.commit(receive_ns, self._hoard_arrival)
                self._hoard, self._hoard_arrival = 0, arrival

    @staticmethod
    def _stamp(source: Source, payload: Payload) -> int:
        try:
            return source.stamp_ns(payload) if source.stamped else 0
        except FormatError:
            return 0

    def offer_static(
        self, source: Source, receive_ns: int, arrival: int, payload: Payload
    ) -> None:
        """Take a latched message that is no reason to start the grid."""
        self._arrival = arrival + 1
        if not self.paused:
            self.stretch.describe_robot()
            self.stretch.sampler.offer_static(source, receive_ns, arrival, payload)

    def tick(self) -> None:
        """Commit; call it every `FLUSH_INTERVAL` of wall time. WriteError if writing failed."""
        self._ticks_since_jump += 1
        self.open_ticks = max(self.open_ticks - 1, 0)
        if self._previous and self._ticks_since_jump == 1:
            self._previous[0].commit(self._previous[1], self._arrival)
        else:
            self._finish_previous()
        stale_below = self._tick_arrival if self._world.live else None
        self.stretch.commit(self._frames_end_ns(), stale_below)
        self._tick_arrival = self._arrival
        self.episode.raise_failure()
        queue = self.stretch.part.writer.queue if self.stretch.part else None
        if queue and (queue.error or queue.out_of_room):
            raise queue.error or WriteError(queue.out_of_room)
        if self._settings.max_size and self.episode.size >= self._settings.max_size * GB:
            self.limit = 'max_size was reached'

    def _frames_end_ns(self) -> int:
        now_ns = self._now_ns or 0
        if self.paused and self.stretch.sampler.start_ns is not None:
            return 0
        return min(now_ns, self._end_ns()) if self._settings.duration else now_ns

    def pause(self) -> None:
        """Stop taking frames and messages."""
        if not self.paused:
            if not self.stretch.sampler.is_empty:
                self.stretch.sampler.finish(self._frames_end_ns())
            self.paused, self._pause_arrival = True, self._arrival

    def resume(self) -> None:
        """Go on, on the same grid, with what was latched meanwhile."""
        if self.paused:
            self.paused, now_ns, latest = False, self._now_ns or 0, self._arrival
            self.stretch.sampler.resume(now_ns)
            for arrival, source, values in self._world.latched_messages():
                if arrival >= self._pause_arrival:
                    self.offer_static(source, now_ns, arrival, values)
            self._arrival = latest

    def stop(self, because: str, complete: bool = True) -> None:
        """Close the last frames and begin to save. ``episode.wait`` waits for the files."""
        self._finish_previous()
        self.stretch.finish(self._frames_end_ns(), because, complete)

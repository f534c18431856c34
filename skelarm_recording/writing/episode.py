"""`Episode`: from chunks of messages to files, with no ROS, no clock and no thread of its own.

The recorder, bag import, snapshots and ``recover`` all go through it.
"""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.formats import naming
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.image_files import ImageConverter
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.grid_layout import GridLayout
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.sampling.chunk import Chunk, Event
from skelarm_recording.sampling.clock_segments import ClockSegment, ClockSegmenter
from skelarm_recording.sampling.events import apply_event, hand_over
from skelarm_recording.sampling.latched import LatchedCache, mark_descriptions
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings, SamplerState, Samples
from skelarm_recording.sampling.stamps import MAX_START_AGE_NS, MAX_WALL_LEAD_NS
from skelarm_recording.version import __version__
from skelarm_recording.writing.part import Part
from skelarm_recording.writing.part_files import PartFiles
from skelarm_recording.writing.robot_description import RobotDescription
from skelarm_recording.writing.settings import GB, RecorderSettings
from skelarm_recording.writing.writer import BATCH_BYTES, BLOCKING_BYTES, RecordingWriter

#: With a `duration` and no message at all, the recorder waits this much longer, and gives up.
_FIRST_MESSAGE_TIMEOUT_NS = 60 * NS_PER_S
#: Behind a clock that stands still, frames follow the stamps once this many messages wait.
MAX_BACKLOG = 5000


@dataclass
class TopicRegistry:
    """The topics that are recorded, and why each that was asked for may be silent."""

    topics: dict[str, Topic] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def episode_metadata(
    settings: RecorderSettings, robot: RobotDescription, known: Metadata
) -> Metadata:
    """Return the metadata of the first part of a new episode."""
    return dataclasses.replace(
        known,
        producer=known.producer or f'skelarm_recording {__version__}',
        description=settings.description or known.description,
        task=settings.task or known.task,
        skeleton=robot.skeleton or known.skeleton,
        urdf=robot.urdf or known.urdf,
        rate=float(settings.rate),
        recording_id=uuid.uuid4().hex,
        part=1,
        health={},
        recorded_as='',
    )


class Episode:
    """One recording, from its start to its stop, in as many parts as it takes.

    Attributes
    ----------
    limit
        Why it should now be stopped, once ``duration`` or ``max_size`` is reached.
    move_spool
        Set if the chunks are durable in a spool, and then each commit has a checkpoint. It moves
        the spool to the folder of the next part.
    chunks
        How many it has been given.
    """

    def __init__(
        self,
        files: PartFiles,
        registry: TopicRegistry,
        robot: RobotDescription,
        sampling: SamplerSettings,
        writer: RecordingWriter | None = None,
    ) -> None:
        self.files, self.registry, self.limit, self.chunks = files, registry, '', 0
        self.move_spool: Callable[[Path], object] | None = None
        self._settings = settings = files.settings
        self._robot, self._latched = robot.with_urdf(files.metadata.urdf), LatchedCache()
        self._segmenter = ClockSegmenter(round(settings.max_clock_jump * NS_PER_S))
        self._now_ns: int | None = None
        self._sampled_ns: int | None = None
        self._began_ns: int | None = None
        self._left_ns = round(settings.duration * NS_PER_S)
        self._is_paused = self._is_full = False
        #: Events that wait, as messages do, for the part that follows a jump of the clock.
        self._events: list[Event] = []
        self._last_frame: tuple[int, int] = (-1, 0)
        #: Parts that have ended since the last commit, each with the time at which it did.
        self._ended: list[tuple[Part, int]] = []
        self.sampler = Sampler(sampling, registry.topics)
        self.part = Part(writer or files.open('', 0))
        self._describe_part()

    @classmethod
    def begin(
        cls,
        settings: RecorderSettings,
        clock: str,
        robot: RobotDescription,
        registry: TopicRegistry,
        *,
        live: bool = False,
        convert: ImageConverter | None = None,
    ) -> Episode:
        """Return a new episode or snapshot of the node, on a wall or simulated `clock`."""
        metadata = episode_metadata(settings, robot, Metadata(clock=clock))
        metadata.recorded_as = naming.prefix_for(settings.output).name
        if settings.throttle:
            metadata.notes = [f'it was throttled to these rates: {", ".join(settings.throttle)}']
        files, sampling = (
            PartFiles(settings, metadata, live=live, convert=convert),
            settings.sampling,
        )
        if clock == 'wall':
            sampling = dataclasses.replace(sampling, max_lead_ns=MAX_WALL_LEAD_NS)
        return cls(files, registry, robot, sampling)

    def note(self, text: str) -> None:
        """Say in the present part what it lacks."""
        metadata = self.part.writer.metadata
        metadata.notes = [*metadata.notes, text]

    def checkpoint(self) -> dict[str, Any]:
        """Return all that `resume` needs, beside the manifest and the spool."""
        waiting = [batch.arrival for batch in self.sampler.waiting_batches]
        return {
            'chunks': self.chunks,
            'waiting': sorted(np.concatenate([np.empty(0, np.int64), *waiting]).tolist()),
            'settings': vars(self._settings),
            'sampling': vars(self.sampler.settings),
            'sampler': self.sampler.state.to_dict(),
            'part': self.part.state(),
            'robot_is_given': self._robot.is_given,
            'times': [
                self._now_ns,
                self._began_ns,
                self._left_ns,
                self._is_paused,
                self._last_frame,
            ],
        }

    def resume(
        self, checkpoint: Mapping[str, Any], layout: GridLayout, is_same_part: bool
    ) -> None:
        """Take up the sampling where a recorder that is gone left it, in its part or the next."""
        state = SamplerState.from_dict(checkpoint['sampler'])
        state.latest_stamps = dict.fromkeys(state.latest_stamps, 0)  # Some will come again.
        self.sampler = Sampler(self.sampler.settings, self.registry.topics, state, layout)
        self._now_ns, self._began_ns, self._left_ns, self._is_paused, last = checkpoint['times']
        self._segmenter.now_ns, self._last_frame = self._now_ns, tuple(last)
        self.chunks = checkpoint['chunks']
        self._robot = dataclasses.replace(self._robot, is_given=checkpoint['robot_is_given'])
        if is_same_part:
            self.part.resume(checkpoint['part'])
        else:
            self.part.first_frame = self._last_frame[0] + 1
            self.part.writer.metadata.start_ns = self._last_frame[1]
        self._describe_part()

    def write(self, chunk: Chunk) -> None:
        """Take the next chunk. Its messages wait for `sample`, unless it has a command."""
        self.chunks += 1
        readings_ns = [] if self._now_ns is None else [self._now_ns]
        readings_ns += chunk.clock[1, :1].tolist() + chunk.clock[1, -1:].tolist()
        for name, losses in chunk.losses.items():
            self.part.health[name].count_losses(losses, readings_ns)
        for batch in chunk.batches:
            mark_descriptions(batch)
        for segment in self._segmenter.cut(chunk) + (
            self._segmenter.flush() if chunk.command else []
        ):
            self._take(segment, chunk.is_backlog)
        self._events += chunk.events
        self._note_events()
        if chunk.command == 'pause' and not self._is_paused:
            if self.sampler.state.opened_ns is not None:
                self._write_all(self._finished())
            self._is_paused = True
        elif chunk.command == 'resume' and self._is_paused:
            self._is_paused = False
            self.sampler.resume(self._now_ns or 0)
            for health in self.part.health.values():
                health.last_ns, health.heard_ns = None, health.heard_ns and self._now_ns
        elif chunk.command == 'split':
            self.sample()
            if self.part.frames:
                self._split('~/split was called')
        if chunk.command or self._ended:
            self.commit()

    def _note_events(self) -> None:
        while self._events and not self._segmenter.is_holding:
            apply_event(self.part.writer.metadata, self._events.pop(0))

    def _take(self, segment: ClockSegment, is_backlog: bool) -> None:
        if self._is_full:
            return
        if segment.jump and self.sampler.state.opened_ns is not None:
            self._left_ns = self._end_ns() - (self._now_ns or 0)
            self._write_all(self._finished())
            self.sampler = Sampler(self.sampler.settings, self.registry.topics)
            self._last_frame = -1, segment.first_ns or 0
            self._next_part(segment.jump, self._now_ns or 0)
            for batch in self._latched.messages(segment.first_ns):
                self.sampler.add(batch)
        if segment.jump or self._began_ns is None:
            self._began_ns = segment.first_ns
        self._now_ns = segment.now_ns
        for batch in segment.batches:
            self.add(batch, is_backlog)

    def add(self, batch: Batch, is_backlog: bool) -> None:
        """Have messages wait for their frames, whatever the clock has done."""
        self.registry.topics.setdefault(batch.topic.name, batch.topic)
        self.sampler.add(batch, is_backlog)
        if not batch.has(MessageFlag.STATIC).all():
            health = self.part.health[batch.topic.name]
            health.heard_ns = max(health.heard_ns or 0, int(batch.receive_ns[-1]))

    def _end_ns(self) -> int:
        """Return when `duration` is over. It runs from the first frame, or the first message."""
        start_ns, opened_ns = self.sampler.state.start_ns, self.sampler.state.opened_ns
        if opened_ns is None:
            return (self._began_ns or 0) + self._left_ns + _FIRST_MESSAGE_TIMEOUT_NS
        if start_ns is None or start_ns < opened_ns - MAX_START_AGE_NS:
            return opened_ns + self._left_ns
        return start_ns + self._left_ns

    def _frames_end_ns(self) -> int:
        now_ns = self._now_ns or 0
        return min(now_ns, self._end_ns()) if self._settings.duration else now_ns

    def _finished(self) -> Iterator[Samples]:
        self.sampler.start(self._now_ns or 0, is_forced=bool(self.sampler.waiting))
        now_ns = None if self._is_paused or self._is_full else self._frames_end_ns()
        return self.sampler.finish(now_ns, self._end_ns() if self._settings.duration else None)

    @property
    def waiting_bytes(self) -> int:
        """The memory of the messages that it holds."""
        batches = (*self.sampler.waiting_batches, *self._segmenter.held)
        return sum(batch.size for batch in batches)

    def sample(self, is_backlog: bool = False) -> None:
        """Close the frames that are due, and commit. Behind a backlog, they are kept open."""
        if self._segmenter.is_holding or self._now_ns is None:
            return
        sampler, now_ns, settings = self.sampler, self._now_ns, self._settings
        if not (is_backlog or self._is_paused or self._is_full):
            sampler.start(now_ns)
            self._write_all(sampler.sample(self._frames_end_ns()), commits=True)
            if settings.duration and now_ns > self._end_ns() + sampler.settings.window_ns:
                self.limit = self.limit or 'duration was reached'
        # Where the clock stands still, or the stamps run ahead of it, waiting might never end.
        most = MAX_BACKLOG if now_ns == self._sampled_ns and self.move_spool else np.inf
        while (
            not self.limit
            and sampler.waiting
            and (
                self.waiting_bytes > settings.queue_size * GB / 4
                or sum(map(len, sampler.waiting_batches)) > most
            )
        ):
            self._write_all(sampler.release_half(now_ns), commits=True)
        self._sampled_ns = now_ns
        self.commit()

    def _write_all(self, steps: Iterator[Samples], commits: bool = False) -> None:
        for samples in steps:
            while count := self._frames_to_split(samples):
                first, samples = samples.split(count)
                self._write(first)
                self._split('split_duration was reached')
            self._write(samples)
            if commits or not self.move_spool:
                self.commit()
                self._look_at_sizes()
            if self._is_full:
                return

    def _write(self, samples: Samples) -> None:
        for batch in samples.batches:
            self._latched.remember(batch)
            if (robot := self._robot.after(batch)) is not self._robot:
                self._robot = robot
                self._describe_part()
        if len(samples.numbers):
            self._last_frame = int(samples.numbers[-1]), int(samples.times_ns[-1])
        elif self.part.is_empty and self._last_frame[0] < 0:
            self.part.writer.metadata.start_ns = self.sampler.state.start_ns or 0
        self.part.write(samples)

    def _frames_to_split(self, samples: Samples) -> int:
        """Return how many of these frames complete the ``split_duration`` of the part, or 0."""
        if not (self._settings.split_duration and len(samples.numbers)):
            return 0
        ends_ns, grid = samples.times_ns, self.sampler.grid
        start_ns = self.part.writer.metadata.start_ns if self.part.frames else ends_ns[0]
        if grid:
            ends_ns = np.array([grid.time_of(number + 1) for number in samples.numbers.tolist()])
        is_over = ends_ns - start_ns >= round(self._settings.split_duration * NS_PER_S) - 1
        return int(is_over.argmax()) + 1 if is_over.any() else 0

    def _look_at_sizes(self) -> None:
        writer, settings = self.part.writer, self._settings
        most_bytes, split_bytes = (
            settings.max_size * GB or np.inf,
            settings.split_size * GB or np.inf,
        )
        # What is queued may shrink, so only the disk can tell whether a limit is reached.
        if (
            self.files.size + writer.waiting >= most_bytes
            or writer.size + writer.waiting >= split_bytes
        ):
            writer.queue.drain()
        if self.files.size >= most_bytes:
            self.limit, self._is_full = 'max_size was reached', True
            self.sampler.waiting.clear()
        elif writer.size >= split_bytes and self.part.frames:
            self._split('split_size was reached')

    def _split(self, because: str) -> None:
        """End the part after the last closed frame."""
        health = self.part.health
        self._next_part(because, 0, self._last_frame[1])
        self.part.health.update({name: own.continued() for name, own in health.items()})
        self.part.carried = self._latched.messages(self._last_frame[1])

    def _next_part(self, because: str, now_ns: int, split_ns: int | None = None) -> None:
        self._end_part(because, True, now_ns)
        (number, time_ns), earlier = self._last_frame, self.part.writer.metadata
        self.part = Part(self.files.open(because, time_ns), number + 1)
        hand_over(earlier, self.part.writer.metadata, split_ns)
        self._describe_part()

    def _end_part(self, because: str, complete: bool, now_ns: int) -> None:
        writer = self.part.writer
        self.part.end(because, complete)
        # The sampler goes on changing its layout while the part is finished on another thread.
        writer.layout = GridLayout.from_list(writer.layout.to_list())
        self._ended.append((self.part, now_ns))

    def _describe_part(self) -> None:
        self.sampler.channels.set_joint_types(self._robot.joint_types)
        self.part.writer.layout = self.sampler.channels.layout
        self.part.writer.metadata.urdf = self._robot.urdf

    def report(self, part: Part | None = None, now_ns: int | None = None) -> dict[str, Any]:
        """Return the health of a part: by default of the present one, as of now."""
        now_ns = (0 if self._is_paused else self._now_ns or 0) if now_ns is None else now_ns
        registry = self.registry
        return (part or self.part).report(dict(registry.topics), dict(registry.absent), now_ns)

    def commit(self) -> None:
        """Hand over what has been written, and block while too much waits for the disk."""
        writer, is_holding = self.part.writer, self._segmenter.is_holding
        if (
            self.move_spool and is_holding
        ):  # A checkpoint cannot describe what the segmenter holds.
            return
        if self.move_spool:
            writer.metadata.health = self.report()
        writer.commit(self.checkpoint() if self.move_spool else None)
        if self._ended:
            writer.queue.drain()
            self._save_ended()
        # Only images, which keep several encoders busy, and a live run gain by a long queue.
        is_long = self.move_spool or any(topic.is_image for topic in self.registry.topics.values())
        limit = min(BLOCKING_BYTES if is_long else BATCH_BYTES, self._settings.queue_size * GB / 8)
        writer.queue.wait_until(lambda: writer.queue.held < limit)

    def _save_ended(self, is_last: bool = False) -> None:
        """Make the parts that have ended durable, take the spool from them, and finish them."""
        for part, _ in self._ended:
            part.writer.flush()
        if self.move_spool and not is_last:
            self.move_spool(self.part.writer.folder)
        while self._ended:
            part, now_ns = self._ended.pop(0)
            metadata = part.writer.metadata
            if part.is_empty and metadata.part > 1 and not metadata.marks:
                self.files.drop(part.writer)
            else:
                self.files.save(part.writer, self.report(part, now_ns))

    def stop(self, because: str, complete: bool = True) -> None:
        """Close the last frames and begin to save. ``files.wait`` waits for the files."""
        for segment in self._segmenter.flush():
            self._take(segment, is_backlog=False)
        self._note_events()
        if self._ended:
            self.commit()
        if not self._is_paused and self._now_ns is not None:
            self.sampler.start(self._now_ns)
            self._write_all(self.sampler.sample(self._frames_end_ns()), commits=True)
        self._write_all(self._finished())
        end_ns = self._last_frame[1] if self._is_full else self._frames_end_ns()
        self._end_part(because, complete, 0 if self._is_paused else end_ns)
        self._save_ended(is_last=True)

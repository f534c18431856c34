"""`RunWriter`: writes what a timeline gives into parts, and commits them. It has no thread.

The recorder, bag import, snapshots and ``recover`` all go through it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from skelarm_recording.formats.lac.progress import ENDED, OPEN, STOPPED, Progress
from skelarm_recording.formats.log.entry import Position
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.formats.unfinished import AWAITS_LOG
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.events import Event, apply_event, hand_over
from skelarm_recording.sampling.frameless import FramelessSampler
from skelarm_recording.sampling.sampler import Sampler, Samples
from skelarm_recording.sampling.throttle import limit_of, parse_throttle
from skelarm_recording.sampling.timeline import Cut, Heard, Step, Timeline
from skelarm_recording.writing.parts.part import RecordedPart
from skelarm_recording.writing.parts.part_files import PartFiles
from skelarm_recording.writing.parts.part_writer import BATCH_BYTES, BLOCKING_BYTES, PartWriter
from skelarm_recording.writing.settings import DURATION_REACHED, GB


@dataclass
class TopicRegistry:
    """The topics that are recorded, and why each that was asked for may be silent."""

    topics: dict[str, Topic] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


class _EndedPart(NamedTuple):
    part: RecordedPart
    #: The clock's reading up to which a topic's silence counts; 0 counts none.
    end_ns: int


class MovableLog(Protocol):
    """The log that the drains come from, which is always in the folder of the latest part."""

    @property
    def folder(self) -> Path:
        """The unfinished recording that holds it."""

    def move(self, folder: Path) -> None:
        """Move it to another."""


class RunWriter:
    """One recording, from its start to its stop, in as many parts as it takes.

    Attributes
    ----------
    log, position
        The log, if the drains are durable in one, and its position at the last drain. The caller
        sets both.
    """

    def __init__(
        self,
        files: PartFiles,
        registry: TopicRegistry,
        robot: RobotDescription,
        sampler: Sampler,
        writer: PartWriter | None = None,
    ) -> None:
        self.files = files
        self.registry = registry
        self.log: MovableLog | None = None
        self.position = Position()
        limits = dataclasses.replace(files.settings.limits, is_live=files.live)
        self.timeline = Timeline(sampler, registry.topics, limits)
        self.part = RecordedPart(writer or files.open('', 0, None))
        self._robot = robot.with_urdf(files.metadata.urdf)
        self._rate_limits = parse_throttle(files.settings.throttle)
        self._is_full = False
        #: Events that wait, as messages do, for the part that follows a jump of the clock.
        self._events: list[Event] = []
        #: Parts that have ended since the last commit.
        self._ended: list[_EndedPart] = []
        self._describe_part()

    @property
    def limit(self) -> str:
        """Why it should now be stopped, once ``duration`` or ``max_size`` is reached."""
        if self._is_full:
            return 'max_size was reached'
        return DURATION_REACHED if self.timeline.is_over else ''

    def note(self, text: str) -> None:
        """Say in the present part what it lacks."""
        metadata = self.part.writer.metadata
        if text not in metadata.notes:
            metadata.notes = [*metadata.notes, text]

    def write(self, drain: Drain) -> None:
        """Take the next drain. Its messages wait for `sample`, unless it has a command."""
        timeline = self.timeline
        readings_ns = [] if timeline.now_ns is None else [timeline.now_ns]
        readings_ns += drain.clock[1, :1].tolist() + drain.clock[1, -1:].tolist()
        for name, losses in drain.losses.items():
            self.part.health[name].count_losses(losses, readings_ns)
        for batch in drain.batches:
            self.registry.topics.setdefault(batch.topic.name, batch.topic)
        was_paused = timeline.is_paused
        self._apply(timeline.take(drain))
        self._events += drain.events
        self._note_events()
        if was_paused and not timeline.is_paused:  # A pause is no gap.
            for health in self.part.health.values():
                health.last_ns = None
                if health.heard_ns:
                    health.heard_ns = timeline.now_ns
        if self._ended:
            self.commit()

    def sample(self, is_backlog: bool = False) -> None:
        """Close the frames that are due, and have them written."""
        self._apply(self.timeline.sample(is_backlog))
        if self._ended:
            self.commit()

    def _note_events(self) -> None:
        while self._events and not self.timeline.is_holding:
            apply_event(self.part.writer.metadata, self._events.pop(0))

    def _apply(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Heard):
                self.hear(step.batches)
            elif isinstance(step, Cut):
                self._next_part(step)
            else:
                self._write_samples(step)
                self._deliver()
                self._enforce_size_limits()

    def hear(self, batches: Iterable[Batch]) -> None:
        """Note that messages have come on some topics, though they still wait."""
        for batch in batches:
            if len(batch.without(MessageFlag.STATIC)):
                health = self.part.health[batch.topic.name]
                health.heard_ns = max(health.heard_ns or 0, int(batch.receive_ns[-1]))

    def _write_samples(self, samples: Samples) -> None:
        part = self.part
        timeline = self.timeline
        for batch in samples.batches:
            robot = self._robot.after(batch)
            if robot is not self._robot:
                self._robot = robot
                self._describe_part()
            if len(batch) and (limit := limit_of(batch, self._rate_limits)):
                self.note(f'{limit.pattern} was throttled to {limit.rate:g} Hz')
        if part.is_empty and timeline.last_frame.number < 0:
            part.writer.metadata.start_ns = timeline.sampler.state.start_ns or 0
        if timeline.failure and timeline.failure not in part.problems:
            part.problems.append(timeline.failure)
        for text in timeline.sampler.notes:
            self.note(text)
        part.write(samples)

    def _deliver(self) -> None:
        """Hand over what has been written, and block while too much waits for the disk."""
        writer = self.part.writer
        # Only images, which keep several encoders busy, and a live run gain by a long queue.
        is_long = self.files.live or any(topic.is_image for topic in self.registry.topics.values())
        max_bytes = BLOCKING_BYTES if is_long else BATCH_BYTES
        max_bytes = min(max_bytes, round(self.files.settings.queue_size * GB / 8))
        writer.deliver(min_gathered_bytes=max_bytes / 2)
        writer.queue.wait_until(lambda: writer.queue.held <= max_bytes)

    def _enforce_size_limits(self) -> None:
        writer = self.part.writer
        settings = self.files.settings
        max_bytes = math.inf
        if settings.max_size and not self._is_full:
            max_bytes = settings.max_size * GB
        split_bytes = settings.split_size * GB or math.inf
        # What is waiting may shrink, so only the disk can tell whether a limit is reached.
        if writer.waiting >= min(max_bytes - self.files.size, split_bytes - writer.size):
            writer.deliver()
            writer.queue.wait_until_idle()
        if self.files.size >= max_bytes:
            self._is_full = True
        if writer.size >= split_bytes and self.part.frames:
            self._next_part(self.timeline.split('split_size was reached'))

    def _next_part(self, cut: Cut) -> None:
        earlier = self.part
        is_split = cut.jumped_from_ns is None
        self._end_part(cut.because, complete=True, now_ns=cut.jumped_from_ns or 0)
        log_folder = self.log.folder if self.log else None
        writer = self.files.open(cut.because, cut.last.time_ns, log_folder)
        self.part = RecordedPart(writer, cut.last.number + 1)
        hand_over(earlier.writer.metadata, writer.metadata, cut.last.time_ns if is_split else None)
        self._describe_part()
        if is_split:
            for name, health in earlier.health.items():
                self.part.health[name] = health.continued()
            self.part.carry(cut.carried)

    def _end_part(self, because: str, complete: bool, now_ns: int) -> None:
        writer = self.part.writer
        self.part.end(because, complete)
        # The sampler goes on changing its layout while the part is finished on another thread.
        writer.layout = GridLayout.from_list(writer.layout.to_list())
        self._ended.append(_EndedPart(self.part, now_ns))

    def _describe_part(self) -> None:
        channels = self.timeline.sampler.channels
        channels.set_joint_types(self._robot.joint_types)
        self.part.writer.layout = channels.layout
        self.part.writer.metadata.urdf = self._robot.urdf

    def report(self, part: RecordedPart | None = None, now_ns: int | None = None) -> HealthReport:
        """Return the health of a part: by default of the present one, as of now."""
        if now_ns is None:
            now_ns = 0 if self.timeline.is_paused else self.timeline.now_ns or 0
        registry = self.registry
        return (part or self.part).report(dict(registry.topics), dict(registry.absent), now_ns)

    def commit(self, health: HealthReport | None = None) -> None:
        """Have all that was written made durable, with how far in the log it has come.

        While the timeline holds messages back that cannot be said, and the log has them.
        `health` saves making the report again.
        """
        if self.log and self.timeline.is_holding:
            return
        if self.log:
            self.part.writer.commit(self._progress(self.part, OPEN, health or self.report()))
        if self._ended:
            self.part.writer.queue.wait_until_idle()
            self._save_ended()

    def _progress(self, part: RecordedPart, state: str, health: HealthReport) -> Progress:
        timeline = self.timeline
        return Progress(
            state,
            self.position.entries,
            self.position.totals,
            timeline.waiting_arrivals() if state == OPEN else {},
            timeline.now_ns,
            timeline.is_paused,
            has_frames=not isinstance(timeline.sampler, FramelessSampler),
            heard={
                name: [counts.last_ns, counts.heard_ns] for name, counts in part.health.items()
            },
            health=health,
        )

    def _save_ended(self, last: RecordedPart | None = None) -> None:
        """Make the parts that have ended durable, take the log from them, and finish them."""
        for part, now_ns in self._ended:
            writer = part.writer
            writer.deliver()
            writer.queue.wait_until_idle()  # The report has what the encoders could not do.
            health = self.report(part, now_ns)
            writer.metadata.health = health
            writer.metadata.complete &= 'failures' not in health
            writer.commit(self._progress(part, STOPPED if part is last else ENDED, health))
            writer.queue.wait_until_idle()
        if self.log and self.log.folder != self.part.writer.folder:
            self.log.move(self.part.writer.folder)
            for writer in self.files.writers:
                (writer.folder / AWAITS_LOG).unlink(missing_ok=True)
        while self._ended:
            part = self._ended.pop(0).part
            metadata = part.writer.metadata
            if part.is_empty and metadata.part > 1 and not metadata.marks:
                self.files.drop(part.writer)
            else:
                self.files.save(part.writer)

    def stop(self, because: str, complete: bool = True) -> None:
        """Close the last frames and begin to save. ``files.wait`` waits for the files."""
        timeline = self.timeline
        self._apply(timeline.stop())
        self._note_events()
        self._end_part(because, complete, 0 if timeline.is_paused else timeline.end_ns)
        self._save_ended(last=self.part)

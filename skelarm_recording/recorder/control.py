"""The recorder's states, its commands, and what it says. The node only wires these to ROS."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from skelarm_recording.errors import ParameterError, WriteError
from skelarm_recording.formats import naming
from skelarm_recording.messages.batch import Flag
from skelarm_recording.messages.image_files import Convert
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder import notices
from skelarm_recording.recorder.black_box import BlackBox
from skelarm_recording.recorder.episode import Episode, TopicRegistry, episode_metadata
from skelarm_recording.recorder.importing import write_episode
from skelarm_recording.recorder.latched import LatchedCache, mark_descriptions
from skelarm_recording.recorder.message_queue import OVERLOAD_S, MessageQueue
from skelarm_recording.recorder.part_files import PartFiles
from skelarm_recording.recorder.robot_description import RobotDescription
from skelarm_recording.recorder.settings import GB, RecorderSettings
from skelarm_recording.sampling.chunk import Chunk, one_reading
from skelarm_recording.sampling.health import report_lines, troubles
from skelarm_recording.sampling.stamps import WALL_LEAD_NS

#: Seconds after which a write counts as hung, and after which the data rate is known.
STALLED_AFTER, _FORECAST_AFTER = 3.0, 5.0

#: The slow end of a command, which runs while recording goes on. It returns the reply.
Wait = Callable[[], str]


class Log(Protocol):
    """Where the recorder speaks."""

    def __call__(self, level: str, text: str) -> None:
        """Say something at the level ``info``, ``warning`` or ``error``."""


class Recorder:
    """A command that does not suit the state raises ParameterError. For one thread at a time.

    Attributes
    ----------
    settings
        ``task``, ``description`` and ``output`` may be replaced between episodes.
    now_ns
        The clock, once it has been read.
    health
        The report on the present part, as of the last `review`.
    overload, failure
        How recording is falling behind, and why it has stopped for good; each empty if it is not.
    """

    def __init__(
        self, settings: RecorderSettings, clock: str, log: Log, convert: Convert | None = None
    ) -> None:
        self.settings, self.registry = settings, TopicRegistry()
        self.queue: MessageQueue | None = None
        self.black_box: BlackBox | None = None
        self.now_ns: int | None = None
        self.health: dict[str, Any] = {}
        self.overload = self.failure = ''
        self._clock, self._log, self._convert = clock, log, convert
        self._robot, self._latched = RobotDescription.of_file(settings.robot_file), LatchedCache()
        self._files: list[Path] = []
        self._has_started = self._has_data = self._is_stalled = self._is_backlog = False
        #: The arrival number after the last message, and that at which the pause began.
        self._arrival = 0
        self._paused_from: int | None = None
        self._warned: set[tuple[str, str]] = set()
        self._announced = self._part_seen = self._dropped = 0
        #: The wall time and size at which data began to flow; no time once forecast.
        self._flow: tuple[float, int] | None = None
        folder = naming.prefix_for(settings.output).parent
        for text in notices.leftovers(folder):
            log('warning', text)
        if settings.black_box or settings.start_paused:
            naming.require_writable(folder)
        if settings.black_box:
            span_ns, jump_ns = (
                round(settings.black_box * NS_PER_S),
                settings.max_clock_jump * NS_PER_S,
            )
            self.black_box = BlackBox(span_ns, settings.queue_size * GB, jump_ns)
            log('info', f'keeping the last {settings.black_box:g} s; call ~/snapshot to save them')
        elif settings.start_paused:
            log('info', 'paused; call ~/start or ~/resume to record')
        else:
            self.start()

    def write(self, chunk: Chunk) -> None:
        """Take what has arrived. It never blocks."""
        self._latched.mark_static(chunk, has_clock=self.now_ns is not None)
        self.now_ns = self.now_ns if chunk.now_ns is None else chunk.now_ns
        self._is_backlog = chunk.is_backlog
        for batch in chunk.batches:
            mark_descriptions(batch)
            self._latched.remember(batch)
            self._arrival = max(self._arrival, int(batch.arrival[-1]) + 1)
        passing = (batch.where(~batch.has(Flag.STATIC)) for batch in chunk.batches)
        if self.black_box:
            self.black_box.add(dataclasses.replace(chunk, batches=list(filter(len, passing))))
        if self.queue and self._paused_from is None:
            has_data = any(not batch.has(Flag.STATIC).all() for batch in chunk.batches)
            self._has_data |= has_data and self.now_ns is not None
            self.queue.put(chunk)
        elif self.queue:
            self.queue.put(Chunk(clock=chunk.clock))

    @property
    def state(self) -> str:
        """The one word that ``~/status`` gives."""
        if self.failure or self._is_stalled:
            return 'failed' if self.failure else 'stalled'
        if self.queue is None and self.black_box is None:
            return 'stopped' if self._has_started else 'paused'
        if self.queue and self._paused_from is not None:
            return 'paused'
        if self.now_ns is None:
            return 'waiting_for_clock'
        return 'recording' if self.queue else 'buffering'

    @property
    def files(self) -> list[str]:
        """The files being written, or else those saved last."""
        paths = self.queue.episode.part.writer.outputs.values() if self.queue else self._files
        return list(map(str, paths))

    @property
    def limit(self) -> str:
        """Why the recorder should now save and exit, if it should."""
        return self.failure or (self.queue.episode.limit if self.queue else '')

    def _running(self) -> MessageQueue:
        if self.queue is None:
            raise ParameterError('nothing is being recorded; call ~/start')
        return self.queue

    def _episode(self, settings: RecorderSettings, live: bool) -> Episode:
        metadata = episode_metadata(settings, self._robot, Metadata(clock=self._clock))
        files = PartFiles(settings, metadata, live=live, convert=self._convert)
        sampling = settings.sampling
        if self._clock == 'wall':
            sampling = dataclasses.replace(sampling, max_lead_ns=WALL_LEAD_NS)
        return Episode(files, self.registry, self._robot, sampling)

    def start(self) -> Wait:
        """Begin an episode, after saving the present one if it holds anything."""
        earlier: Wait = str
        if self.queue:
            earlier = self.stop('the next episode began') if self._has_data else self.discard()
        self.queue = MessageQueue(self._episode(self.settings, live=True))
        self.queue.put(Chunk(self._latched.messages(self.now_ns), one_reading(self.now_ns)))
        self._has_started, self._has_data, self._paused_from, self._flow = True, False, None, None
        self._announced, self._part_seen, self._dropped = 0, 1, 0
        self._warned = {key for key in self._warned if key[1] == 'silent'}
        reply = f'recording to {", ".join(self.files)}'
        self._log('info', reply)
        return lambda: (earlier(), reply)[1]

    def stop(self, because: str = '~/stop was called') -> Wait:
        """Save the episode."""
        queue, announced = self._running(), self._announced
        self.queue, self.health, self._is_stalled, self.overload = None, {}, False, ''
        queue.stop(because, complete=not self.failure)
        return lambda: self._saved(queue.saved, queue.episode.files, announced)

    def _saved(self, wait: Callable[[], list[Path]], files: PartFiles, announced: int = 0) -> str:
        try:
            self._files = wait()
        except WriteError as error:
            self.failure = str(error)
            raise
        finally:
            self._announce(files, announced)
        return f'saved {", ".join(map(str, self._files))}'

    def _announce(self, files: PartFiles, first: int) -> int:
        saved = files.saved[first:]
        for paths, health in (part for part in saved if part[0]):
            lines = [f'saved {", ".join(map(str, paths))}', *report_lines(health)]
            self._log('warning' if health.get('problems') else 'info', '\n'.join(lines))
        return first + len(saved)

    def discard(self) -> Wait:
        """Delete the episode."""
        queue = self._running()
        self.queue, self.health, self._files, self.overload = None, {}, [], ''
        queue.discard()
        self._log('info', 'discarded the episode')
        return lambda: 'discarded'

    def pause(self) -> Wait:
        """Take nothing until `resume`."""
        self._running().put(Chunk(command='pause'))
        self._paused_from = self._arrival if self._paused_from is None else self._paused_from
        return lambda: 'paused'

    def resume(self) -> Wait:
        """Go on after `pause`, with what was latched meanwhile; or after a paused start."""
        if not self._has_started:
            return self.start()
        queue = self._running()
        if self._paused_from is not None:
            queue.put(
                Chunk(self._latched.messages(self.now_ns, self._paused_from), command='resume')
            )
            self._paused_from = None
        return lambda: 'recording'

    def split(self) -> Wait:
        """Begin the next part."""
        queue = self._running()
        part, ended = queue.episode.part, ', '.join(self.files)
        queue.put(Chunk(command='split'))

        def reply() -> str:
            queue.wait()
            if queue.episode.part is part:
                raise ParameterError('the present part has no frame yet')
            return f'ended {ended}'

        return reply

    def snapshot(self) -> Wait:
        """Save what the black box holds."""
        if self.black_box is None:
            raise ParameterError('there is no black box; set black_box to the seconds to keep')
        chunks = self.black_box.chunks()
        kept = [batch for chunk in chunks for batch in chunk.batches]
        if not kept:
            raise ParameterError('the black box is empty')
        replayed = np.concatenate([[-1], *(b.arrival for b in kept if b.topic.latched)])
        latched = self._latched.messages(self.now_ns)
        earlier = list(filter(len, (b.where(~np.isin(b.arrival, replayed)) for b in latched)))
        for batch in earlier:
            batch.receive_ns = chunks[0].clock[1, 0]
        settings = dataclasses.replace(self.settings, duration=0.0)

        def save() -> str:
            episode, every = self._episode(settings, live=False), [Chunk(earlier), *chunks]
            return self._saved(
                lambda: write_episode(episode, every, '~/snapshot was called'), episode.files
            )

        return save

    def tick(self) -> None:
        """Notice a new part, and a writer that has failed, hangs or falls behind."""
        queue = self.queue
        if queue is None:
            return
        writer = queue.episode.part.writer
        self.failure = str(
            self.failure or queue.error or writer.queue.error or writer.queue.out_of_room
        )
        was_stalled, self._is_stalled = self._is_stalled, queue.stalled_for > STALLED_AFTER
        if self._is_stalled and not was_stalled:
            self._log('error', f'the disk has not answered for {STALLED_AFTER:g} s')
        self._note_overload(queue)
        if writer.metadata.part != self._part_seen:
            self._part_seen, because = writer.metadata.part, writer.metadata.began_because
            level = 'warning' if 'clock' in because else 'info'
            self._log(level, f'{because}: recording to {", ".join(self.files)}')
        self._announced = self._announce(queue.episode.files, self._announced)

    def _note_overload(self, queue: MessageQueue) -> None:
        before, lag = self.overload, queue.lag
        if queue.dropped > self._dropped:
            self.overload = 'the queue is full, and messages are being dropped'
        elif lag > (OVERLOAD_S / 2 if before else OVERLOAD_S):
            self.overload = 'the files are falling behind, and messages wait for them on disk'
        else:
            self.overload = ''
        self._dropped = queue.dropped
        if self.overload and ('', self.overload) not in self._warned:
            self._warned.add(('', self.overload))
            self._log('warning', f'overload: {self.overload}')

    def review(self, wall: float, is_ready: bool) -> None:
        """Update `health`, and warn once of each new kind of trouble with a topic."""
        if self.queue is None or self._paused_from is not None or self._is_backlog:
            return
        episode = self.queue.episode
        self.health = episode.part.writer.metadata.health or self.health
        for key, text in troubles(self.health.get('topics', {})):
            if key not in self._warned and (is_ready or key[1] != 'silent'):
                self._warned.add(key)
                self._log('warning', text)
        size = episode.files.size
        if self._flow is None and episode.part.frames:
            self._flow = wall, size
        elif self._flow and wall - self._flow[0] >= _FORECAST_AFTER:
            rate = (size - self._flow[1]) / (wall - self._flow[0])
            if rate > 0:
                folder = episode.part.writer.folder.parent
                self._log('info', notices.forecast(size, rate, self.settings.max_size, folder))
                self._flow = float('inf'), 0

    def warn_of_silence(self, topic: str, cause: str) -> None:
        """Say at once why a topic cannot be recorded."""
        self._warned.add((topic, 'silent'))
        self._log('warning', f'cannot record {topic}: {cause}')

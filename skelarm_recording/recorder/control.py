"""The recorder's states, its commands, and what it says. The node only wires these to ROS."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from skelarm_recording.errors import ParameterError, WriteError
from skelarm_recording.formats import naming
from skelarm_recording.formats.labelling import label_files
from skelarm_recording.formats.unfinished import RING_SUFFIX
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.messages.image_files import ImageConverter
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.labels import Label, parse_labels, updated
from skelarm_recording.model.node_parameters import ParameterScreen
from skelarm_recording.recorder.black_box import BlackBox
from skelarm_recording.recorder.housekeeping import Housekeeping
from skelarm_recording.recorder.image_encoding import ImageEncoder
from skelarm_recording.recorder.message_queue import MessageQueue
from skelarm_recording.recorder.monitor import Log, Monitor
from skelarm_recording.recorder.triggers import Triggers
from skelarm_recording.sampling.chunk import Chunk, Event, one_reading
from skelarm_recording.sampling.clock_segments import is_jump, split_at_jumps
from skelarm_recording.sampling.events import (
    MAX_MARK_CHARS,
    SystemState,
    left_out_event,
    mark_event,
    parameters_event,
    set_event,
)
from skelarm_recording.sampling.latched import LatchedCache, mark_descriptions
from skelarm_recording.sampling.throttle import Throttle
from skelarm_recording.writing.beginning import Setup
from skelarm_recording.writing.episode import TopicRegistry
from skelarm_recording.writing.robot_description import RobotDescription
from skelarm_recording.writing.settings import RecorderSettings
from skelarm_recording.writing.snapshots import Saved, SnapshotMaker

#: The slow end of a command, which runs while recording goes on. It returns the reply.
Wait = Callable[[], str]


class Recorder:
    """A command that does not suit the state raises ParameterError. For one thread at a time.

    Attributes
    ----------
    now_ns
        The clock, once it has been read.
    failure
        Why recording has stopped for good; empty if it has not.
    monitor
        The health of what is being recorded.
    """

    def __init__(
        self,
        settings: RecorderSettings,
        clock: str,
        log: Log,
        convert: ImageConverter | None = None,
        logger: str = '',
    ) -> None:
        """`clock` is ``wall`` or ``simulated``, and `logger` the node's name in ``/rosout``."""
        self.settings, self.registry = settings, TopicRegistry()
        self.queue: MessageQueue | None = None
        self.black_box: BlackBox | None = None
        self.now_ns: int | None = None
        self.failure = self._failed_view = ''
        self.monitor = Monitor(log)
        self.triggers = Triggers(
            settings.snapshot_on, settings.joint_topics, logger, settings.black_box
        )
        self._clock, self._log, self._convert = clock, log, convert
        self._robot, self._latched = RobotDescription.of_file(settings.robot_file), LatchedCache()
        self._throttle = Throttle(settings.throttle)
        self._state = SystemState()
        self._encoder = ImageEncoder(settings, convert)
        self._screen = ParameterScreen(keeps_harmless=settings.node_parameters)
        #: The files that were saved last, and those of the last episode while it can be discarded.
        self._files: list[Path] = []
        self._last_episode: list[Path] = []
        #: The running episode's labels, once they differ from those that it began with.
        self._own_labels: dict[str, Label] | None = None
        self._has_started = self._has_data = self._is_backlog = False
        #: The arrival number after the last message, and that at which the pause began.
        self._arrival = 0
        self._paused_from: int | None = None
        self.configure()
        self._housekeeping = Housekeeping(self._folder, settings.keep_size, log)
        if settings.black_box or settings.start_paused:
            naming.require_writable(self._folder)
        if settings.black_box:
            self.black_box = self._open_black_box()
        elif settings.start_paused:
            log('info', 'paused; call ~/start or ~/resume to record')
        else:
            self.start()

    @property
    def _folder(self) -> Path:
        return naming.prefix_for(self.settings.output).parent

    @property
    def _setup(self) -> Setup:
        return Setup(self.settings, self._clock, self._robot)

    def _open_black_box(self) -> BlackBox:
        settings = self.settings
        prefix = naming.with_ending(naming.prefix_for(settings.output), RING_SUFFIX)
        folder = naming.unfinished_folder(naming.free_prefix(prefix))
        maker = SnapshotMaker(self._setup, self.registry, self._convert)
        self._log('info', f'keeping the last {settings.black_box:g} s in {folder}')
        return BlackBox(folder, maker, self._encoder, self._in_force)

    def _in_force(self) -> Chunk:
        """Return the latched messages and the events with which a recording begins."""
        latched = self._latched.messages(self.now_ns)
        return Chunk(latched, one_reading(self.now_ns), events=self._state.events())

    def write(self, chunk: Chunk) -> None:
        """Take what has arrived. It never blocks."""
        self._latched.mark_static(chunk, has_clock=self.now_ns is not None)
        max_jump_ns = self.settings.max_clock_jump * NS_PER_S
        # A mark's time means something only on its own side of a jump.
        for piece in split_at_jumps(chunk, max_jump_ns):
            first = piece.clock[1, :1]
            has_jumped = (
                self.now_ns is not None and is_jump(first - self.now_ns, max_jump_ns).any()
            )
            if has_jumped or (piece.wall_step_ns and len(first)):
                self.triggers.restart(int(first[0]))
            self._write(piece)

    def _write(self, chunk: Chunk) -> None:
        self.now_ns = self.now_ns if chunk.now_ns is None else chunk.now_ns
        self._is_backlog = chunk.is_backlog
        for batch in chunk.batches:
            mark_descriptions(batch)
            self._arrival = max(self._arrival, int(batch.arrival[-1]) + 1)
        fired = [] if self.now_ns is None else self.triggers.test(chunk, self.registry.topics)
        screened = [self._screen.without_secrets(batch) for batch in chunk.batches]
        batches = self._throttle.apply(screened)
        chunk = dataclasses.replace(chunk, batches=batches)
        if self.black_box:
            self.black_box.add(chunk)
        for batch in batches:
            self._latched.remember(batch)
        if self.queue and self._paused_from is None:
            has_data = any(not batch.has(MessageFlag.STATIC).all() for batch in batches)
            self._has_data |= has_data
            self.queue.put(chunk)
        elif self.queue:
            self.queue.put(Chunk(clock=chunk.clock, wall_step_ns=chunk.wall_step_ns))
        for time_ns, text in fired:
            self._mark(time_ns, text)

    def _note(self, event: Event) -> None:
        """Give an event to all that is being recorded, and to all that will be."""
        self._state.apply(event)
        if self.black_box:
            self.black_box.add(Chunk(events=[event]))
        if self.queue:
            self.queue.put(Chunk(events=[event]))

    def configure(self, **changes: Any) -> None:
        """Change ``output``, ``task``, ``description`` or ``labels`` for the next recordings."""
        if 'output' in changes:
            try:
                naming.require_writable(naming.prefix_for(changes['output']).parent)
            except WriteError as error:
                raise ParameterError(f'output: {error}') from error
        self.settings = settings = dataclasses.replace(self.settings, **changes)
        labels = updated({}, parse_labels(settings.labels))
        event = set_event(labels=labels, task=settings.task, description=settings.description)
        self._state.apply(event)
        if self.black_box:
            self.black_box.add(Chunk(events=[event]))

    def label(self, items: Sequence[str]) -> None:
        """Label the running episode, and that one only. With none running, label all to come."""
        if self.queue is None:
            self.configure(labels=tuple(items))
            return
        present = self._state.keys['labels'] if self._own_labels is None else self._own_labels
        if (labels := updated(present, parse_labels(items))) != present:
            self._own_labels = labels
            # The parts that are saved already get their labels only when the episode stops.
            self._housekeeping.spare(self.queue.episode.files.metadata.recording_id, labels)
            self.queue.put(Chunk(events=[set_event(labels=labels)]))

    def label_outcome(self, success: bool) -> Wait:
        """Label the running episode, or else the one that was saved last."""
        item, paths = f'success={str(success).lower()}', self._last_episode
        if self.queue:
            self.label([item])
            return lambda: f'labelled this episode {item}'
        if not paths:
            raise ParameterError('there is no episode to label')
        return lambda: f'labelled {_listed(_relabel(paths, parse_labels([item])))} {item}'

    def note_system(
        self, nodes: Collection[str], unanswered: Collection[str], **facts: str
    ) -> None:
        """Note the nodes that are running, and those whose parameters are not known."""
        system = {**facts, 'nodes': sorted(nodes), 'unanswered': sorted(unanswered)}
        if system != self._state.keys.get('system'):
            self._note(set_event(system=system))

    def note_left_out(self, reasons: Mapping[str, str]) -> None:
        """Note the published topics that are not recorded, each with the reason."""
        self._note(left_out_event(reasons))

    def note_parameters(
        self, node: str, values: Mapping[str, Any], wall_ns: int | None, is_from_start: bool
    ) -> None:
        """Note those of a node's values that are new, as of a wall time or else of now."""
        known = self._state.parameters.get(node, {})
        changed = {k: v for k, v in values.items() if repr(v) != repr(known.get(k))}
        time_ns = wall_ns if wall_ns and self._clock == 'wall' else self.now_ns or 0
        if changed:
            self._note(parameters_event(0 if is_from_start else time_ns, node, changed))

    def mark(self, text: str) -> Wait:
        """Mark this moment. The reply comes once the mark is on disk."""
        if not 0 < len(text.strip()) <= MAX_MARK_CHARS:
            raise ParameterError(f'a mark is text of 1 to {MAX_MARK_CHARS} characters')
        if self.black_box is None:
            self._running()
        if self.now_ns is None:
            raise ParameterError('use_sim_time is on, and no /clock has come yet')
        self._mark(self.now_ns, text)
        waits = [target.flushed() for target in (self.queue, self.black_box) if target]

        def reply() -> str:
            for wait in waits:
                wait()
            return 'marked'

        return reply

    def _mark(self, time_ns: int, text: str) -> None:
        if self.queue or self.black_box:
            self._note(mark_event(time_ns, text))
            self._log('info', f'mark: {text!r}')
        if self.black_box:
            self.black_box.trigger(time_ns, f'it was triggered by {text!r}', self.settings.output)

    @property
    def state(self) -> str:
        """The one word that ``~/status`` gives."""
        if self.failure or self.monitor.is_stalled:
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
        if self.queue:
            return list(map(str, self.queue.episode.part.writer.outputs.values()))
        return list(map(str, self._files))

    @property
    def limit(self) -> str:
        """Why the recorder should now save and exit, if it should."""
        return self.failure or (self.queue.episode.limit if self.queue else '')

    def _running(self) -> MessageQueue:
        if self.queue is None:
            raise ParameterError('nothing is being recorded; call ~/start')
        return self.queue

    def start(self) -> Wait:
        """Begin an episode, after saving the present one if it holds anything."""
        earlier: Wait = str
        if self.queue:
            earlier = self.stop('the next episode began') if self._has_data else self.discard()
        episode = self._setup.begin(self.registry, self._convert, live=True)
        self.queue = MessageQueue(episode, self._setup, self._encoder)
        self.queue.put(self._in_force())
        self._has_started, self._has_data = True, False
        self._paused_from = self._own_labels = None
        self.monitor.begin_episode()
        reply = f'recording to {", ".join(self.files)}'
        self._log('info', reply)

        def wait() -> str:
            earlier()
            return reply

        return wait

    def stop(self, because: str = '~/stop was called') -> Wait:
        """Save the episode."""
        queue, announced, labels = self._running(), self.monitor.announced, self._own_labels
        self.queue, self._last_episode = None, []
        self.monitor.end_episode()
        queue.stop(because, complete=not self.failure)
        files, removed = queue.episode.files, dict.fromkeys(self._state.keys['labels'])

        def wait() -> str:
            try:
                self._files = self._last_episode = queue.saved()
                for paths, _ in files.saved[:-1] if labels is not None else ():
                    _relabel(paths, {**removed, **(labels or {})})
            except WriteError as error:
                self.failure = str(error)
                raise
            finally:
                self.monitor.announce(files.saved[announced:])
            self._housekeeping.make_room(self._folder, at_once=True)
            if failure := self._note_failed_views([health for _, health in files.saved]):
                raise WriteError(failure)
            return f'saved {_listed(self._files)}'

        return wait

    def _note_failed_views(self, reports: Iterable[Mapping[str, Any]]) -> str:
        """Return how a view of the saved files has failed, if one has. Recording goes on."""
        for report in reports:
            for text in report.get('failures', ()):
                self._failed_view = f'{text}; every message is in {_listed(self._files)}'
                return self._failed_view
        return ''

    def discard(self) -> Wait:
        """Delete the running episode, or else the one that was saved last."""
        if self.queue is None and self._last_episode:
            for path in self._last_episode:
                path.unlink(missing_ok=True)
            reply = f'discarded {_listed(self._last_episode)}'
        else:
            queue, reply, self.queue = self._running(), 'discarded', None
            self.monitor.end_episode()
            queue.discard()
        self._files, self._last_episode = [], []
        self._log('info', 'discarded the episode')
        return lambda: reply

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
        """Have the black box saved. The reply names the files, which are still to come."""
        if self.black_box is None:
            raise ParameterError('there is no black box; set black_box to the seconds to keep')
        if self.black_box.is_empty or self.now_ns is None:
            raise ParameterError('the black box is empty')
        self.black_box.add(Chunk(events=[mark_event(self.now_ns, '~/snapshot')]))
        prefix = self.black_box.trigger(self.now_ns, '~/snapshot was called', self.settings.output)
        self._snapshots_saved(self.black_box.poll())
        return lambda: (
            f'saving {_listed(naming.outputs_of(prefix, self.settings.formats).values())}'
        )

    def _snapshots_saved(self, saved: list[Saved]) -> None:
        assert self.black_box
        for snapshot in saved:
            self._files = snapshot.paths
            self._note_failed_views(snapshot.reports)
            problems = [text for report in snapshot.reports for text in report['problems']]
            health = {**snapshot.reports[-1], 'problems': problems + snapshot.damage}
            self.monitor.announce([(snapshot.paths, health)])
            self._housekeeping.make_room(self._folder, at_once=True)
        self.failure = str(self.failure or self.black_box.error or '')

    def tick(self) -> None:
        """Notice a new part, a saved snapshot, and a writer that has failed, hangs or lags."""
        if self.black_box:
            self._snapshots_saved(self.black_box.poll())
        if queue := self.queue:
            writes = queue.episode.part.writer.queue
            self.failure = str(self.failure or queue.error or writes.error or writes.out_of_room)
        self.monitor.watch_writers(self.queue, self.black_box)
        self._housekeeping.make_room(self._folder)

    def review(self, wall: float, is_ready: bool) -> None:
        """Update the health, and warn once of each new kind of trouble with a topic or trigger."""
        if is_ready and self.now_ns is not None:
            self.monitor.review_triggers(self.triggers.problems, wall)
        if self.queue and self._paused_from is None and not self._is_backlog:
            self.monitor.review_episode(self.queue, wall)

    def wait_for_files(self) -> None:
        """Block until the snapshots whose span is over are saved, and the folder is in order."""
        if self.black_box:
            self._snapshots_saved(self.black_box.wait())
        self._housekeeping.wait()

    def close(self, because: str) -> None:
        """Save the open snapshots and the last window. After a failure, the ring is left."""
        if self.black_box:
            saved = self.black_box.close(because, self.settings.output, keep=bool(self.failure))
            self._snapshots_saved(saved)
        self._housekeeping.wait()
        self.failure = self.failure or self._failed_view


def _listed(paths: Iterable[Path]) -> str:
    return ', '.join(map(str, paths))


def _relabel(paths: Iterable[Path], changes: Mapping[str, Label | None]) -> list[Path]:
    """Label those of the files that ``keep_size`` has not deleted, and return them."""
    return list(label_files(filter(Path.exists, paths), changes))

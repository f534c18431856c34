"""The recorder's states, its commands, and what it says. The node only wires these to ROS."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from skelarm_recording.errors import ParameterError, WriteError
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.writing.bag_folder import delete_output
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.formats.unfinished import RING_SUFFIX
from skelarm_recording.messages.images.stubs import ImageConverter
from skelarm_recording.messages.video.encoding import require_encoder
from skelarm_recording.recorder.active_run import ActiveRun, relabel
from skelarm_recording.recorder.black_box.box import BlackBox
from skelarm_recording.recorder.black_box.cool_down import CoolDown
from skelarm_recording.recorder.black_box.supervisor import BlackBoxSupervisor
from skelarm_recording.recorder.monitor import Log, Monitor
from skelarm_recording.recorder.output_folder.housekeeping import Housekeeping
from skelarm_recording.recorder.pipeline.encoding import DrainEncoder
from skelarm_recording.recorder.pipeline.message_queue import MessageQueue
from skelarm_recording.recorder.preprocessing import Preprocessor
from skelarm_recording.recorder.triggers import Firing
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.labels import parse_labels, updated
from skelarm_recording.recording.metadata import System
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.events import (
    MAX_MARK_CHARS,
    Event,
    MarkEvent,
    ParametersEvent,
    SetEvent,
)
from skelarm_recording.writing.parts.part_files import SavedPart
from skelarm_recording.writing.run_setup import Setup
from skelarm_recording.writing.run_writer import TopicRegistry
from skelarm_recording.writing.settings import RecorderSettings
from skelarm_recording.writing.snapshots import Saved, SnapshotMaker

#: The slow end of a command, which runs while recording goes on. It returns the reply.
Wait = Callable[[], str]


class RecorderControl:
    """A command that does not suit the state raises ParameterError. For one thread at a time.

    Attributes
    ----------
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
        self.settings = settings
        self.registry = TopicRegistry()
        self._supervisor: BlackBoxSupervisor | None = None
        self.failure = ''
        self._failed_view = ''
        self.monitor = Monitor(log)
        self._clock = clock
        self._log = log
        self._convert = convert
        self._robot = RobotDescription.of_file(settings.robot_file)
        self._preprocessor = Preprocessor(settings, self.registry.topics, logger)
        self.triggers = self._preprocessor.triggers
        if settings.image_format == 'h264':
            require_encoder()
        self._run: ActiveRun | None = None
        self._has_started = False
        #: The files that were saved last, and those of the last run while it can be discarded.
        self._files: list[Path] = []
        self._last_run_files: list[Path] = []
        self.configure()
        self._housekeeping = Housekeeping(self._folder, settings, log)
        if settings.black_box:
            history = self._folder / f'.cool_down-{logger or "recorder"}.json'
            self._supervisor = BlackBoxSupervisor(
                settings,
                self._open_black_box,
                lambda: self._folder,
                CoolDown(history, settings.cool_down),
                self._housekeeping,
                log,
            )
        elif settings.start_paused:
            naming.require_writable(self._folder)
            log('info', 'paused; call ~/start or ~/resume to record')
        else:
            self.start()

    @property
    def now_ns(self) -> int | None:
        """The clock, once it has been read."""
        return self._preprocessor.now_ns

    @property
    def queue(self) -> MessageQueue | None:
        """That of the active run, if there is one."""
        return self._run.queue if self._run else None

    @property
    def black_box(self) -> BlackBox | None:
        """None if there is none, or no room for it."""
        return self._supervisor.box if self._supervisor else None

    @property
    def shortage(self) -> str:
        """Why the black box waits for room; empty if it does not."""
        return self._supervisor.shortage if self._supervisor else ''

    @property
    def awaiting_on_saved(self) -> int:
        """How many recordings that program has yet to succeed with."""
        on_saved = self._housekeeping.on_saved
        return on_saved.waiting if on_saved else 0

    @property
    def _folder(self) -> Path:
        return naming.prefix_for(self.settings.output).parent

    @property
    def _setup(self) -> Setup:
        return Setup(self.settings, self._clock, self._robot)

    def _open_black_box(self) -> BlackBox:
        settings = self.settings
        naming.require_writable(self._folder)
        prefix = naming.with_ending(naming.prefix_for(settings.output), RING_SUFFIX)
        folder = naming.unfinished_folder(naming.free_prefix(prefix))
        maker = SnapshotMaker(self._setup, self.registry, self._convert)
        encoder = DrainEncoder(settings, self._convert)
        return BlackBox(folder, maker, encoder, self._preprocessor.initial_state)

    def write(self, drain: Drain) -> None:
        """Take what has arrived. It never blocks."""
        for taken in self._preprocessor.take(drain):
            if self._supervisor:
                self._supervisor.add(taken.drain)
            if self._run:
                self._run.put(taken.drain)
            self._preprocessor.remember(taken.drain)
            for firing in taken.fired:
                self._fire(firing)

    def _fire(self, firing: Firing) -> None:
        if not (self.queue or self._supervisor):
            return
        self._note(MarkEvent(firing.time_ns, firing.text))
        line = f'mark: {firing.text!r}'
        if self._supervisor and (hindrance := self._supervisor.fire(firing, self.settings.output)):
            line += f' triggers no snapshot: {hindrance}'
        self._log('info', line)

    def _note(self, event: Event) -> None:
        """Give an event to all that is being recorded, and to all that will be."""
        self._preprocessor.system.apply(event)
        if self.black_box:
            self.black_box.add(Drain(events=[event]))
        if self.queue:
            self.queue.put(Drain(events=[event]))

    def configure(self, **changes: Any) -> None:
        """Change ``output``, ``task``, ``description`` or ``labels`` for the next recordings."""
        if 'output' in changes:
            try:
                naming.require_writable(naming.prefix_for(changes['output']).parent)
            except WriteError as error:
                raise ParameterError(f'output: {error}') from error
        settings = dataclasses.replace(self.settings, **changes)
        self.settings = settings
        labels = updated({}, parse_labels(settings.labels))
        event = SetEvent(labels=labels, task=settings.task, description=settings.description)
        self._preprocessor.system.apply(event)
        if self.black_box:
            self.black_box.add(Drain(events=[event]))

    def label(self, items: Sequence[str]) -> None:
        """Label the active run, and that one only. With none running, label all to come."""
        if self._run is None:
            self.configure(labels=tuple(items))
        elif (labels := self._run.label(items)) is not None:
            # The parts that are saved already get their labels only when the run stops.
            recording_id = self._run.queue.run_writer.files.metadata.recording_id
            self._housekeeping.spare(recording_id, labels)

    def label_outcome(self, success: bool) -> Wait:
        """Label the active run, or else the one that was saved last."""
        item = f'success={str(success).lower()}'
        paths = self._last_run_files
        if self.queue:
            self.label([item])
            return lambda: f'labelled this episode {item}'
        if not paths:
            raise ParameterError('there is no episode to label')
        return lambda: f'labelled {_listed(relabel(paths, parse_labels([item])))} {item}'

    def note_system(
        self, nodes: Collection[str], unanswered: Collection[str], facts: System | None = None
    ) -> None:
        """Note the nodes that are running, and those whose parameters are not known."""
        system = (facts or System()) | System(nodes=sorted(nodes), unanswered=sorted(unanswered))
        if system != self._preprocessor.system.latest.system:
            self._note(SetEvent(system=system))

    def note_left_out(self, reasons: Mapping[str, str]) -> None:
        """Note the published topics that are not recorded, each with the reason."""
        self._note(SetEvent(left_out=dict(reasons)))

    def note_parameters(
        self, node: str, values: Mapping[str, Any], wall_ns: int | None, is_from_start: bool
    ) -> None:
        """Note those of a node's parameter values that are new.

        Parameters
        ----------
        wall_ns
            When they changed, on the wall clock. With None, or on a simulated clock, it is now.
        is_from_start
            Whether they count as having held since the recording began.
        """
        known = self._preprocessor.system.parameters.get(node, {})
        # By repr, NaN equals itself, and 1 differs from 1.0 and from True.
        changed = {
            name: value for name, value in values.items() if repr(value) != repr(known.get(name))
        }
        time_ns = wall_ns if wall_ns and self._clock == 'wall' else self.now_ns or 0
        if changed:
            self._note(ParametersEvent(0 if is_from_start else time_ns, node, json.dumps(changed)))

    def mark(self, text: str) -> Wait:
        """Mark this moment. The reply comes once the mark is on disk."""
        if not 0 < len(text.strip()) <= MAX_MARK_CHARS:
            raise ParameterError(f'a mark is text of 1 to {MAX_MARK_CHARS} characters')
        if self._supervisor is None:
            self._required_run()
        elif self.queue is None:
            self._supervisor.required_box()
        if self.now_ns is None:
            raise ParameterError('use_sim_time is on, and no /clock has come yet')
        self._note(MarkEvent(self.now_ns, text))
        self._log('info', f'mark: {text!r}')
        if self._supervisor and self.black_box:
            because = f'it was triggered by {text!r}'
            self._supervisor.request(self.now_ns, text, because, self.settings.output)
        waits = [target.flushed() for target in (self.queue, self.black_box) if target]

        def reply() -> str:
            for wait in waits:
                wait()
            return 'marked'

        return reply

    @property
    def state(self) -> str:
        """The one word that ``~/status`` gives."""
        if self.failure:
            return 'failed'
        if self.monitor.is_stalled:
            return 'stalled'
        if self.queue is None and self.shortage:
            return 'waiting_for_room'
        if self.queue is None and self.black_box is None:
            return 'stopped' if self._has_started else 'paused'
        if self._run and self._run.is_paused:
            return 'paused'
        if self.now_ns is None:
            return 'waiting_for_clock'
        return 'recording' if self.queue else 'buffering'

    @property
    def files(self) -> list[str]:
        """The files being written, or else those saved last."""
        return list(map(str, self._run.files if self._run else self._files))

    @property
    def limit(self) -> str:
        """Why the recorder should now save and exit, if it should."""
        if self.failure:
            return self.failure
        if self.queue:
            return self.queue.run_writer.limit
        return self._supervisor.limit if self._supervisor else ''

    def _required_run(self) -> ActiveRun:
        if self._run is None:
            raise ParameterError('nothing is being recorded; call ~/start')
        return self._run

    def _take_run(self) -> ActiveRun:
        """Return the active run, which gets nothing more."""
        run = self._required_run()
        self._run = None
        self.monitor.end_run()
        return run

    def start(self) -> Wait:
        """Begin a run, after saving the present one if it holds anything."""
        wait_for_earlier: Wait | None = None
        if self._run and self._run.has_data:
            wait_for_earlier = self.stop('the next episode began')
        elif self._run:
            wait_for_earlier = self.discard()
        setup = self._setup
        run_writer = setup.begin(self.registry, self._convert, live=True)
        queue = MessageQueue(run_writer, setup, DrainEncoder(self.settings, self._convert))
        self._run = ActiveRun(queue, self._preprocessor)
        self._has_started = True
        self.monitor.begin_run()
        reply = f'recording to {", ".join(self.files)}'
        self._log('info', reply)

        def wait() -> str:
            if wait_for_earlier:
                wait_for_earlier()
            return reply

        return wait

    def stop(self, because: str = '~/stop was called') -> Wait:
        """Save the run."""
        run = self._take_run()
        announced = self.monitor.announced
        run.queue.stop(because, complete=not self.failure)
        files = run.queue.run_writer.files
        self._last_run_files = []

        def wait() -> str:
            try:
                self._files = run.saved()
                self._last_run_files = self._files
            except WriteError as error:
                self.failure = str(error)
                raise
            finally:
                self.monitor.announce(files.saved[announced:])
            self._housekeeping.scan(self._folder, at_once=True)
            if failure := self._note_failed_views([part.health for part in files.saved]):
                raise WriteError(failure)
            return f'saved {_listed(self._files)}'

        return wait

    def _note_failed_views(self, reports: Iterable[HealthReport]) -> str:
        """Return how a view of the saved files has failed, if one has. Recording goes on."""
        for report in reports:
            for text in report.get('failures', ()):
                self._failed_view = f'{text}; every message is in {_listed(self._files)}'
                return self._failed_view
        return ''

    def discard(self) -> Wait:
        """Delete the active run, or else the one that was saved last."""
        if self.queue is None and self._last_run_files:
            for path in self._last_run_files:
                delete_output(path)
            reply = f'discarded {_listed(self._last_run_files)}'
        else:
            self._take_run().queue.discard()
            reply = 'discarded'
        self._files = []
        self._last_run_files = []
        self._log('info', 'discarded the episode')
        return lambda: reply

    def pause(self) -> Wait:
        """Take nothing until `resume`."""
        self._required_run().pause()
        return lambda: 'paused'

    def resume(self) -> Wait:
        """Go on after `pause`, with what was latched meanwhile; or after a paused start."""
        if not self._has_started:
            return self.start()
        self._required_run().resume()
        return lambda: 'recording'

    def toggle_paused(self) -> Wait:
        """Pause, or else resume."""
        return self.resume() if self.state == 'paused' else self.pause()

    def split(self) -> Wait:
        """Begin the next part."""
        ended = ', '.join(self.files)
        wait = self._required_run().split()

        def reply() -> str:
            wait()
            return f'ended {ended}'

        return reply

    def snapshot(self) -> Wait:
        """Have the black box saved. The reply names the files, which are still to come."""
        if self._supervisor is None:
            raise ParameterError('there is no black box; set black_box to the seconds to keep')
        if self._supervisor.required_box().is_empty or self.now_ns is None:
            raise ParameterError('the black box is empty')
        self._supervisor.add(Drain(events=[MarkEvent(self.now_ns, '~/snapshot')]))
        prefix = self._supervisor.request(
            self.now_ns, '~/snapshot', '~/snapshot was called', self.settings.output
        )
        self._snapshots_saved(self._supervisor.poll())
        return lambda: (
            f'saving {_listed(naming.outputs_of(prefix, self.settings.formats).values())}'
        )

    def _snapshots_saved(self, saved: list[Saved]) -> None:
        assert self._supervisor
        for snapshot in saved:
            self._files = snapshot.paths
            self._note_failed_views(snapshot.reports)
            problems = [text for report in snapshot.reports for text in report['problems']]
            health = snapshot.reports[-1] | HealthReport(problems=problems + snapshot.damage)
            self.monitor.announce([SavedPart(snapshot.paths, health)])
            self._housekeeping.scan(self._folder, at_once=True)
        self.failure = str(self.failure or self._supervisor.error or '')

    def tick(self) -> None:
        """Notice a new part, a saved snapshot, and a writer that has failed, hangs or lags."""
        if self._supervisor:
            self._snapshots_saved(self._supervisor.poll())
        if self._run:
            self.failure = self.failure or self._run.failure
        self.monitor.watch_writers(self.queue, self.black_box)
        self._housekeeping.scan(self._folder)

    def review(self, wall: float, is_ready: bool) -> None:
        """Update the health, and warn once of each new kind of trouble with a topic or trigger."""
        if is_ready and self.now_ns is not None:
            self.monitor.review_triggers(self.triggers.problems, wall)
        if self._supervisor:
            self._supervisor.review(wall)
        if self._run and not (self._run.is_paused or self._preprocessor.is_backlog):
            self.monitor.review_run(self._run.queue, wall)

    def wait_for_files(self) -> None:
        """Block until the snapshots whose window is over are saved, and the folder is in order."""
        if self._supervisor:
            self._snapshots_saved(self._supervisor.poll(wait=True))
        self._housekeeping.wait()

    def wait_for_on_saved(self) -> None:
        """Block until that program has had every finished recording, or has failed for now."""
        self._housekeeping.scan(self._folder, at_once=True)
        self._housekeeping.wait()
        if self._housekeeping.on_saved:
            self._housekeeping.on_saved.wait()

    def close(self, because: str) -> None:
        """Save the open snapshots and the last window. After a failure, the ring is left."""
        if self._supervisor:
            saved = self._supervisor.close(because, self.settings.output, keep=bool(self.failure))
            self._snapshots_saved(saved)
        self._housekeeping.close(self._folder)
        self.failure = self.failure or self._failed_view


def _listed(paths: Iterable[Path]) -> str:
    return ', '.join(map(str, paths))

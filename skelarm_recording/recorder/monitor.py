"""What the recorder tells its user as it runs: saved files, overload, and trouble with topics."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from skelarm_recording.recorder.black_box.box import BlackBox
from skelarm_recording.recorder.pipeline.follower import OVERLOAD_S
from skelarm_recording.recorder.pipeline.message_queue import MessageQueue
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.sampling.health_problems import problems_of, report_lines
from skelarm_recording.writing.parts.part_files import SavedPart
from skelarm_recording.writing.run_writer import RunWriter
from skelarm_recording.writing.settings import GB

#: Seconds after which a write counts as hung.
STALLED_AFTER_S = 3.0
#: Seconds over which the data rate is measured.
_FORECAST_AFTER_S = 5.0
#: Seconds that a trigger's topics and joints get to appear, and between later checks.
_TRIGGER_GRACE_S = 1.0
_TRIGGER_INTERVAL_S = 5.0


class Log(Protocol):
    """The recorder's log."""

    def __call__(self, level: str, text: str) -> None:
        """Say something at the level ``info``, ``warning`` or ``error``."""


class Monitor:
    """Logs each new kind of trouble once.

    Attributes
    ----------
    health
        The report on the present part, as of the last `review_run`.
    overload
        How recording is falling behind; empty if it is not.
    trigger_problems
        A sentence on each condition that cannot be tested.
    announced
        How many of the active run's parts have been logged as saved.
    """

    def __init__(self, log: Log) -> None:
        self.health: HealthReport = {}
        self.overload = ''
        self.is_stalled = False
        self.trigger_problems: list[str] = []
        self.announced = 0
        self._part = 0
        self._dropped = 0
        self._log = log
        self._warned = set[tuple[str, str]]()
        #: The wall time, and the size of the files, when the run was first seen with a frame.
        self._first_frame_at: float | None = None
        self._first_frame_bytes = 0
        self._has_forecast = False
        self._triggers_due: float | None = None

    def warn_once(self, key: tuple[str, str], text: str) -> None:
        """Log a warning, unless there has been one with this topic and kind in this run."""
        if key not in self._warned:
            self._warned.add(key)
            self._log('warning', text)

    def begin_run(self) -> None:
        """Forget the last run's troubles."""
        self.announced = 0
        self._part = 1
        self._first_frame_at = None
        self._has_forecast = False
        self._warned = {key for key in self._warned if key[1] in ('silent', 'trigger', 'ring')}

    def end_run(self) -> None:
        """Clear the state of a run that has ended."""
        self.health = {}
        self.is_stalled = False
        self.overload = ''

    def announce(self, saved: Iterable[SavedPart]) -> None:
        """Log the files and health of parts that have been saved."""
        for paths, health in saved:
            if paths:
                lines = [f'saved {", ".join(map(str, paths))}', *report_lines(health)]
                self._log('warning' if health.get('problems') else 'info', '\n'.join(lines))

    def watch_writers(self, queue: MessageQueue | None, black_box: BlackBox | None) -> None:
        """Notice a new part, a hung disk, and overload."""
        writers = [writer for writer in (queue, black_box) if writer]
        was_stalled = self.is_stalled
        self.is_stalled = any(writer.stalled_for > STALLED_AFTER_S for writer in writers)
        if self.is_stalled and not was_stalled:
            self._log('error', f'the disk has not answered for {STALLED_AFTER_S:g} s')
        self._note_overload(sum(writer.dropped for writer in writers), queue.lag if queue else 0)
        if black_box and black_box.ring.is_cramped:
            text = 'the black box is short of room: it gives up old images first, then old seconds'
            self.warn_once(('', 'ring'), text)
        if queue:
            writer = queue.run_writer.part.writer
            saved = queue.run_writer.files.saved[self.announced :]
            if writer.metadata.part != self._part:
                self._part = writer.metadata.part
                because = writer.metadata.began_because
                files = ', '.join(map(str, writer.destinations))
                self._log(
                    'warning' if 'clock' in because else 'info', f'{because}: recording to {files}'
                )
            self.announce(saved)
            self.announced += len(saved)

    def _note_overload(self, dropped: int, lag: float) -> None:
        if dropped > self._dropped:
            self.overload = 'the queue is full, and messages are being dropped'
        elif lag > (OVERLOAD_S / 2 if self.overload else OVERLOAD_S):
            self.overload = 'the files are falling behind, and messages wait for them on disk'
        else:
            self.overload = ''
        self._dropped = dropped
        if self.overload:
            self.warn_once(('', self.overload), f'overload: {self.overload}')

    def review_triggers(self, find_problems: Callable[[], list[str]], wall: float) -> None:
        """Warn of the names in conditions that have matched nothing."""
        if self._triggers_due is None:
            self._triggers_due = wall + _TRIGGER_GRACE_S
        elif wall >= self._triggers_due:
            self.trigger_problems = find_problems()
            self._triggers_due = wall + _TRIGGER_INTERVAL_S
            for text in self.trigger_problems:
                # The suggestion may change as topics appear, and the problem is still the same.
                problem, _, _ = text.partition('; did you')
                self.warn_once((problem, 'trigger'), f'snapshot_on: {text}')

    def review_run(self, queue: MessageQueue, wall: float) -> None:
        """Update `health`, warn of trouble with topics, and say once how long the space lasts."""
        self.health = queue.follower.health or self.health
        for text in self.health.get('failures', ()):
            self.warn_once((text, 'failure'), f'{text}; the messages are still recorded')
        for key, text in problems_of(self.health.get('topics', {})):
            if key[1] != 'silent':  # The report is too old to tell; the node watches for that.
                self.warn_once(key, text)
        if not self._has_forecast:
            self._forecast_if_due(queue.run_writer, wall)

    def _forecast_if_due(self, run_writer: RunWriter, wall: float) -> None:
        size = run_writer.files.size
        if self._first_frame_at is None:
            if run_writer.part.frames:
                self._first_frame_at = wall
                self._first_frame_bytes = size
            return
        seconds = wall - self._first_frame_at
        written_bytes = size - self._first_frame_bytes
        if seconds >= _FORECAST_AFTER_S and written_bytes > 0:
            folder = run_writer.part.writer.folder.parent
            max_size = run_writer.files.settings.max_size
            self._log('info', forecast(size, written_bytes / seconds, max_size, folder))
            self._has_forecast = True


def duration_text(seconds: float) -> str:
    """Return a rough duration, such as ``3.5 hours``."""
    for unit, length in (('days', 86400), ('hours', 3600), ('minutes', 60)):
        if seconds >= 2 * length:
            return f'{seconds / length:.1f} {unit}'
    return f'{seconds:.0f} seconds'


def forecast(size: int, bytes_per_second: float, max_size: float, folder: Path) -> str:
    """Say how long the recording can go on at its present rate.

    Parameters
    ----------
    size
        The bytes written so far.
    max_size
        The parameter of that name, in GB; 0 for no limit.
    folder
        One on the disk that is being filled.
    """
    free = shutil.disk_usage(folder).free
    left = free
    limit = 'the disk will be full'
    if max_size and max_size * GB - size < free:
        left = round(max_size * GB) - size
        limit = f'max_size ({max_size:g} GB) will be reached'
    time = duration_text(max(left, 0) / bytes_per_second)
    return f'writing {bytes_per_second / 1e6:.3g} MB/s: {limit} in {time}'

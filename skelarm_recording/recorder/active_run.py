"""The run that is being recorded, as the recorder's commands see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.labelling import label_files
from skelarm_recording.messages.batch import MessageFlag
from skelarm_recording.recorder.pipeline.message_queue import MessageQueue
from skelarm_recording.recorder.preprocessing import Preprocessor
from skelarm_recording.recording.labels import Label, parse_labels, updated
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.events import SetEvent


class ActiveRun:
    """Pauses, splits and labels what goes through a queue.

    Attributes
    ----------
    has_data
        Whether more has come than what was latched.
    """

    def __init__(self, queue: MessageQueue, preprocessor: Preprocessor) -> None:
        self.queue = queue
        self.has_data = False
        self._preprocessor = preprocessor
        #: The arrival number at which the pause began.
        self._paused_from: int | None = None
        self._first_labels: dict[str, Label] = preprocessor.system.latest.labels or {}
        self._labels = self._first_labels
        self._is_relabelled = False
        queue.put(preprocessor.initial_state())

    @property
    def is_paused(self) -> bool:
        """Whether it takes nothing."""
        return self._paused_from is not None

    @property
    def files(self) -> list[Path]:
        """Those of the present part."""
        return self.queue.run_writer.part.writer.destinations

    @property
    def failure(self) -> str:
        """Why it cannot go on; empty if it can."""
        writes = self.queue.run_writer.part.writer.queue
        return str(self.queue.error or writes.error or writes.out_of_room)

    def put(self, drain: Drain) -> None:
        """Take what has arrived. While paused, only the clock counts."""
        if self.is_paused:
            drain = Drain(clock=drain.clock, wall_step_ns=drain.wall_step_ns)
        if not self.has_data:
            self.has_data = any(len(batch.without(MessageFlag.STATIC)) for batch in drain.batches)
        self.queue.put(drain)

    def pause(self) -> None:
        """Take nothing until `resume`."""
        self.queue.put(Drain(command='pause'))
        if not self.is_paused:
            self._paused_from = self._preprocessor.next_arrival

    def resume(self) -> None:
        """Go on, with what was latched meanwhile."""
        if self._paused_from is not None:
            latched = self._preprocessor.latched.messages(
                self._preprocessor.now_ns, self._paused_from
            )
            self.queue.put(Drain(latched, command='resume'))
            self._paused_from = None

    def split(self) -> Callable[[], None]:
        """Begin the next part. Return what waits for that, and raises if it cannot be done."""
        part = self.queue.run_writer.part
        self.queue.put(Drain(command='split'))

        def wait() -> None:
            self.queue.wait()
            if self.queue.run_writer.part is part:
                raise ParameterError('the present part has no frame yet')

        return wait

    def label(self, items: Sequence[str]) -> dict[str, Label] | None:
        """Change its labels. Return them all, if they have changed."""
        labels = updated(self._labels, parse_labels(items))
        if labels == self._labels:
            return None
        self._labels = labels
        self._is_relabelled = True
        self.queue.put(Drain(events=[SetEvent(labels=labels)]))
        return labels

    def saved(self) -> list[Path]:
        """Wait for its files after the queue's stop, and give the earlier parts its labels."""
        paths = self.queue.saved()
        if self._is_relabelled:
            changes = {**dict.fromkeys(self._first_labels), **self._labels}
            for earlier in self.queue.run_writer.files.saved[:-1]:
                relabel(earlier.paths, changes)
        return paths


def relabel(paths: Iterable[Path], changes: Mapping[str, Label | None]) -> list[Path]:
    """Label those of the files that ``keep_size`` has not deleted, and return them."""
    return list(label_files(filter(Path.exists, paths), changes))

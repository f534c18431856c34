"""A part, which is one pair of files, and the episode that names its parts and finishes them."""

from __future__ import annotations

import dataclasses
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, WriteError
from skelarm_recording.formats import naming
from skelarm_recording.formats.lac.catalog import Row
from skelarm_recording.messages.topics import TF_MESSAGE, Message
from skelarm_recording.messages.values import NS_PER_S, Values, to_json
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder.settings import GB, RecorderSettings
from skelarm_recording.recorder.sources import Source
from skelarm_recording.recorder.write_queue import Batch
from skelarm_recording.recorder.writer import RecordingWriter
from skelarm_recording.sampling.health import TopicHealth, troubles

#: How full the queue may be for an image or cloud, for another message, and for joints.
_BULKY_SHARE, _OTHER_SHARE, _JOINT_SHARE = 0.7, 0.85, 1.0
_MAX_EXAMPLE_CHARS = 1 << 18
_MAX_EXAMPLES = 200


class Part:
    """Writes frames, numbered from `first_frame`, and messages. A live part drops, never blocks.

    Attributes
    ----------
    frames, dropped_frames, messages
        How many it has taken or dropped.
    """

    def __init__(
        self,
        writer: RecordingWriter,
        health: Mapping[str, TopicHealth],
        first_frame: int,
        capacity: float,
    ) -> None:
        self.writer, self.health = writer, health
        self.frames = self.dropped_frames = self.messages = 0
        self._first_frame, self._capacity = first_frame, capacity

    def frame(self, number: int, time_ns: int, row: np.ndarray) -> None:
        """Write a frame."""
        if self.writer.waiting > _JOINT_SHARE * self._capacity:
            self.dropped_frames += 1
            return
        self.writer.write_rows(self.numbered(number, time_ns, row, is_first=not self.frames))
        self.frames += 1

    def block(self, source: Source, number: int, times_ns: np.ndarray, rows: np.ndarray) -> None:
        """Write frames that are not the first, and count the message that made each."""
        rows[:, 0] = np.arange(len(rows)) + number - self._first_frame
        rows[:, 1] = (times_ns - self.writer.metadata.start_ns) / NS_PER_S
        self.writer.write_rows(rows)
        self.frames += len(rows)
        self.messages += len(rows)
        self.health[source.name].stored += len(rows)

    def numbered(self, number: int, time_ns: int, row: np.ndarray, is_first: bool) -> np.ndarray:
        """Give a row its frame number and time in this part."""
        metadata = self.writer.metadata
        if is_first:
            metadata.start_ns = time_ns
        row[0], row[1] = number - self._first_frame, (time_ns - metadata.start_ns) / NS_PER_S
        return row

    def renumbered(self, message: Message) -> Message:
        """Give a message its frame number in this part."""
        message.frame = max(message.frame - self._first_frame, 0)
        return message

    def message(self, source: Source, message: Message) -> None:
        """Write a message, if there is room in the queue."""
        health, metadata = self.health[source.name], self.writer.metadata
        share = _JOINT_SHARE if source.is_joints else _OTHER_SHARE
        if self.writer.waiting > (_BULKY_SHARE if source.is_bulky else share) * self._capacity:
            health.dropped += 1
            return
        try:
            self.writer.write_message(source.topic, self.renumbered(message))
        except FormatError as error:
            health.reject(error)
            return
        health.stored += 1
        self.messages += 1
        if source.name not in metadata.examples or source.topic.latched:
            metadata.topics[source.name] = source.topic
            if not source.is_bulky:
                self._keep_example(source, message.values)

    def _keep_example(self, source: Source, values: Values) -> None:
        """Keep, for playback from the state log, the fields that are not on the grid."""
        metadata = self.writer.metadata
        is_large = any(getattr(item, 'size', 0) > _MAX_EXAMPLE_CHARS for item in values.values())
        texts = [] if is_large else [to_json(values)]
        if texts and len(texts[0]) > _MAX_EXAMPLE_CHARS and not source.topic.latched:
            texts = []
        if source.topic.type == TF_MESSAGE:
            texts = list(dict.fromkeys([*metadata.examples.get(source.name, ()), *texts]))
        metadata.examples = {**metadata.examples, source.name: texts[-_MAX_EXAMPLES:]}

    def report(
        self, sources: Mapping[str, Source], absent: Mapping[str, str], now_ns: int = 0
    ) -> dict[str, Any]:
        """Return the health report. `absent` says why each topic asked for may not speak."""
        counts = {name: TopicHealth() for name in (*sources, *absent)} | dict(self.health)
        end_ns = max([now_ns, *(health.heard_ns or 0 for health in counts.values())])
        queue, topics = self.writer.queue, {}
        for name, health in sorted(counts.items()):
            topic = sources[name].topic if name in sources else None
            report = health.report(self.writer.metadata.start_ns, end_ns, topic)
            report['stored'] -= queue.rejected[name]
            report['bad'] += queue.rejected[name]
            unheard = '' if health.received else absent.get(name, '')
            report['cause'] = report['cause'] or queue.causes.get(name, unheard)
            topics[name] = {'type': topic.type if topic else '', **report}
        problems = [text for _, text in troubles(topics)]
        if self.dropped_frames:
            problems.append(f'{self.dropped_frames} frames dropped because the disk fell behind')
        return {'topics': topics, 'dropped_frames': self.dropped_frames, 'problems': problems}


class Provisional:
    """A sink for what a stop now would add to a part: joint messages and frames."""

    def __init__(self, part: Part) -> None:
        self.batch = Batch()
        self._part = part

    def frame(self, number: int, time_ns: int, row: np.ndarray) -> None:
        """Take a frame."""
        is_first = not (self._part.frames or self.batch.frames)
        self.batch.frames.append(self._part.numbered(number, time_ns, row, is_first))
        self.batch.size += row.nbytes

    def message(self, source: Source, message: Message) -> None:
        """Take a message."""
        writer = self._part.writer
        if 'lac' in writer.outputs:
            row = writer.catalog.message(source.topic, self._part.renumbered(message))
            if isinstance(row, Row):
                self.batch.rows.append(row)
                self.batch.size += len(row.text)


class Episode:
    """One recording, from its start to its stop, in as many parts as it takes.

    Attributes
    ----------
    metadata
        What each new part starts from.
    saved
        The files and health report of each finished part.
    """

    def __init__(
        self,
        settings: RecorderSettings,
        metadata: Metadata,
        outputs: Mapping[str, Path] | None,
        **writer_options: Any,
    ) -> None:
        self.metadata = dataclasses.replace(metadata, recording_id=uuid.uuid4().hex)
        self.saved: list[tuple[list[Path], dict[str, Any]]] = []
        self.parts = 0
        self._settings, self._writer_options = settings, writer_options
        self._outputs, self._prefix = outputs, naming.prefix_for(settings.output)
        self._finisher = ThreadPoolExecutor(1, 'finisher')
        self._finishing: list[Future[None]] = []
        self._writers: list[RecordingWriter] = []
        self._closed_bytes = 0

    @property
    def size(self) -> int:
        """The bytes of all its parts."""
        return self._closed_bytes + sum(writer.size for writer in self._writers)

    def open_writer(self, began_because: str, start_ns: int) -> RecordingWriter:
        """Begin the next part."""
        self.parts += 1
        metadata = dataclasses.replace(
            self.metadata,
            part=self.parts,
            began_because=began_because,
            start_ns=start_ns,
            topics={},
        )
        for attempts_left in range(9, -1, -1):
            outputs = self._next_outputs()
            try:
                writer = RecordingWriter(
                    outputs,
                    metadata,
                    image_format=self._settings.image_format,
                    jpeg_quality=self._settings.jpeg_quality,
                    timed_commits=False,
                    min_free_bytes=round(self._settings.min_free_space * GB),
                    **self._writer_options,
                )
                break
            except WriteError:  # Another recorder may have taken the name just now.
                if not attempts_left or self._next_outputs() == outputs:
                    raise
        if self.parts == 1:
            self._prefix = naming.split_ending(writer.folder)[0]
        writer.catalog.camera_of_labels = self._settings.camera_of_labels
        self._writers.append(writer)
        return writer

    def _next_outputs(self) -> dict[str, Path]:
        if self._outputs:
            return {kind: naming.part_name(p, self.parts) for kind, p in self._outputs.items()}
        prefix = naming.free_prefix(naming.part_name(self._prefix, self.parts))
        return naming.outputs_of(prefix, self._settings.formats)

    def save(self, part: Part, report: Callable[[], dict[str, Any]]) -> None:
        """Finish a part on another thread, so that recording goes on."""
        writer = part.writer
        self._writers.remove(writer)
        self._closed_bytes += writer.size + writer.waiting
        writer.commit()

        def finish() -> None:
            try:
                writer.queue.drain()
            finally:  # Only now is it known which images could not be encoded.
                writer.metadata.health = report()
                try:
                    writer.close()
                finally:
                    self.saved.append((writer.paths, writer.metadata.health))

        self._finishing.append(self._finisher.submit(finish))

    def wait(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if one is not."""
        self._finisher.shutdown()
        self.raise_failure()
        return [path for paths, _ in self.saved for path in paths]

    def raise_failure(self) -> None:
        """Raise the WriteError of a part that could not be finished."""
        while self._finishing and self._finishing[0].done():
            self._finishing.pop(0).result()

    def discard(self) -> None:
        """Delete every part."""
        while self._writers:
            self._writers.pop().discard()
        self._finisher.shutdown()
        for path in (path for paths, _ in self.saved for path in paths):
            path.unlink(missing_ok=True)
        self.saved.clear()

"""A part: the frames and messages that go into one set of files, and how good they were."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.topics import TF_MESSAGE, Topic
from skelarm_recording.messages.values import NS_PER_S, to_json
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import health_report
from skelarm_recording.sampling.sampler import Samples
from skelarm_recording.writing.parts.part_writer import PartWriter

#: A state log keeps some whole messages as JSON. This is the most of a stream's first.
_MAX_EXAMPLE_CHARS = 1 << 18
#: The most of all topics together, and the most messages of one.
_MAX_EXAMPLES_CHARS = 6 << 20
_MAX_EXAMPLES = 200


class RecordedPart:
    """Writes samples, with frames numbered from `first_frame`.

    Attributes
    ----------
    frames
        How many it holds.
    origin_ns
        If set, the reading from which its times count, in place of its first frame's.
    overload
        The most seconds by which it has lagged behind the messages, once that counted as overload.
    problems
        A sentence on each view of the messages that has failed, beside those of its writer.
    """

    def __init__(self, writer: PartWriter, first_frame: int = 0) -> None:
        self.writer = writer
        self.first_frame = first_frame
        self.health: defaultdict[str, TopicHealth] = defaultdict(TopicHealth)
        self.frames = 0
        self.origin_ns: int | None = None
        self.overload = 0.0
        self.problems: list[str] = []
        self.is_empty = True
        self._latest_latched: dict[str, Batch] = {}

    def carry(self, batches: list[Batch]) -> None:
        """Begin with the latched messages that still hold. With only these, it is still empty."""
        for batch in batches:
            # The files of a bag folder are read as one, so a video's lead-in would play twice.
            if self.writer.is_in_bag_folder and is_video(batch):
                self.writer.write_messages(batch, to_bag=False)
                continue
            health = self.health[batch.topic.name]
            health.received += len(batch)
            health.stored += len(batch)
            self._write_messages(batch)

    def write(self, samples: Samples) -> None:
        """Add frames and messages."""
        if not (len(samples.numbers) or samples.batches):
            return
        self.is_empty = False
        metadata = self.writer.metadata
        rows = samples.rows
        if len(rows) and not self.frames:
            first_ns = int(samples.times_ns[0])
            metadata.start_ns = first_ns if self.origin_ns is None else self.origin_ns
        self.frames += len(rows)
        if rows.size:
            rows[:, 0] = samples.numbers - self.first_frame
            rows[:, 1] = (samples.times_ns - metadata.start_ns) / NS_PER_S
            self.writer.write_rows(rows)
        for batch in samples.batches:
            self.health[batch.topic.name].count(batch)
            kept = batch.without(MessageFlag.THINNED)
            if len(kept):
                kept.frame = np.maximum(kept.frame - self.first_frame, 0)
                self._write_messages(kept)
        for topic, count, error in samples.rejected:
            self.health[topic].reject(count, error)

    def _write_messages(self, batch: Batch) -> None:
        topic = batch.topic
        metadata = self.writer.metadata
        self.writer.write_messages(batch)
        if topic.is_bulky or self.writer.outputs.keys() == {'mcap'}:
            return
        if not topic.latched:
            if topic.name not in metadata.examples:
                self._keep_examples(topic, batch.without(MessageFlag.MALFORMED).payloads[:1])
        elif self.health[topic.name].received > _MAX_EXAMPLES + len(batch):
            # Each change is written to the archive, so a stream's waits for the end.
            self._latest_latched[topic.name] = batch.take([-1])
        elif topic.type == TF_MESSAGE:
            self._keep_examples(topic, batch.payloads[-_MAX_EXAMPLES:])
        else:
            self._keep_examples(topic, batch.payloads[-1:])

    def _keep_examples(self, topic: Topic, payloads: list[bytes]) -> None:
        """Keep, for playback from the state log, the fields that are not on the grid."""
        metadata = self.writer.metadata
        # Transforms add to the earlier ones. Any other message replaces them.
        texts: list[str] = []
        if topic.type == TF_MESSAGE:
            texts += metadata.examples.get(topic.name, ())
        room = _MAX_EXAMPLES_CHARS - sum(map(len, texts))
        for name, examples in metadata.examples.items():
            if name != topic.name:
                room -= sum(map(len, examples))
        if not topic.latched:
            room = min(room, _MAX_EXAMPLE_CHARS)
        for payload in payloads:
            if len(payload) > room:
                continue
            with contextlib.suppress(FormatError):
                text = to_json(decode(payload, topic.schema))
                if len(text) <= room and text not in texts:
                    texts.append(text)
                    room -= len(text)
        if payloads:
            metadata.examples = {**metadata.examples, topic.name: texts[-_MAX_EXAMPLES:]}

    def end(self, because: str, complete: bool) -> None:
        """Say how it ended. Nothing more may be written."""
        self.writer.metadata.ended_because = because
        self.writer.metadata.complete = complete
        for batch in self._latest_latched.values():
            self._keep_examples(batch.topic, batch.payloads)

    def report(
        self, topics: Mapping[str, Topic], absent: Mapping[str, str], now_ns: int = 0
    ) -> HealthReport:
        """Return the health report.

        Parameters
        ----------
        topics
            Those that are recorded, by name.
        absent
            Why each topic that was asked for may be silent.
        now_ns
            The clock's reading, up to which a topic's silence counts; 0 counts none.
        """
        queue = self.writer.queue
        start_ns = self.writer.metadata.start_ns
        reports = topic_reports(self.health, topics, absent, start_ns, now_ns)
        for name, count in dict(queue.rejected).items():
            reports[name]['bad'] += count
            reports[name]['cause'] = reports[name]['cause'] or queue.causes.get(name, '')
        report = health_report(reports, self.overload)
        failures = list(dict.fromkeys([*self.problems, *self.writer.problems]))
        if failures:
            report['failures'] = failures
            report['problems'] += failures
        return report

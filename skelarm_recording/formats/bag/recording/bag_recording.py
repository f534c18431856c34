"""One epoch of a bag as a `Recording`."""

from __future__ import annotations

import dataclasses
import functools
import heapq
import itertools
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from skelarm_recording.formats.bag.note import recorded_metadata
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.bag.recording.cameras import camera_of
from skelarm_recording.formats.bag.recording.frames import FrameImporter, SampledFrames
from skelarm_recording.formats.bag.recording.outline import (
    may_add_columns,
    outline_of,
    rows_of_each_shape,
)
from skelarm_recording.formats.bag.recording.streams import BagClouds, BagTopic, TimedTopic
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.log import StoredLog
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import (
    CAMERA_INFO,
    CAMERA_TYPES,
    POINT_CLOUD,
    camera_info_of,
)
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import JOINT_CHANNELS, Frames
from skelarm_recording.recording.health import (
    STAMP_COUNTS,
    Count,
    HealthReport,
)
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    EARLIEST_NS,
    LATEST_NS,
    Recording,
)
from skelarm_recording.sampling.faults import mark_faults
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import health_report
from skelarm_recording.series.joint_topics import recorded_commands

#: The size of a topic's messages is not known until some are read, so the first batch is short.
_FIRST_BATCH = 16
#: The counts of a health report that are unknown until the messages are decoded.
_CONTENT_COUNTS: tuple[Count, ...] = ('bad', 'unnamed')


class BagRecording(Recording):
    """A bag between two clock jumps. `stored` is the metadata that our recorder put in the bag."""

    def __init__(
        self, axis: BagAxis, stored: Metadata, report: DamageReport, import_frames: FrameImporter
    ) -> None:
        topics = {name: BagTopic(axis, name, report) for name in axis.entries}
        self._sampled = SampledFrames(axis, import_frames)
        super().__init__(
            self._sampled,
            log=_BagLog(axis, topics),
            path=report.path,
            format='bag',
        )
        del self.metadata
        self.axis = axis
        self.stored = stored
        self.warnings = report.warnings
        self.on_close.append(self._sampled.close)
        infos = {name: table for name, table in topics.items() if table.topic.type == CAMERA_INFO}
        for name, table in topics.items():
            is_defined = name not in axis.bag.undefined
            if table.topic.type in CAMERA_TYPES and is_defined:
                self.cameras[name] = camera_of(table, infos.get(camera_info_of(name, infos)))
                if table.topic.is_image or table.topic.is_encoded_images:
                    continue
            self.tables[name] = table
            if table.topic.type == POINT_CLOUD and is_defined:
                self.clouds[name] = BagClouds(table)

    @property
    def start_ns(self) -> int:
        return self.axis.start_ns

    @functools.cached_property
    def metadata(self) -> Metadata:  # type: ignore[override]
        """The metadata that the bag's indexes give. The health report uses receive times."""
        axis = self.axis
        robot = RobotDescription()
        for name in (name for name in axis.entries if name.endswith('/robot_description')):
            robot = robot.after(axis.read_timed(name, axis.entries[name][:]))
        found = dataclasses.replace(
            self.stored,
            start_ns=axis.start_ns,
            rate=axis.rate,
            urdf=robot.urdf,
            topics={**axis.topics, **axis.bag.silent},
            health=self._health(self._counts(), is_decoded=False),
            complete=self.stored.complete and not axis.bag.damage,
        )
        return recorded_metadata(found, self.stored) if self.stored.recording_id else found

    def _counts(self) -> dict[str, TopicHealth]:
        """Return what the receive times tell of each topic."""
        counts = {name: TopicHealth() for name in self.axis.entries}
        for name, entries in self.axis.entries.items():
            for block in entries.blocks():
                counts[name].count_times(block['time'])
        return counts

    def _health(self, counts: dict[str, TopicHealth], is_decoded: bool) -> HealthReport:
        commands = recorded_commands(self)
        reports = topic_reports(counts, self.axis.topics, {}, self.start_ns, 0, commands)
        unknown = STAMP_COUNTS if is_decoded else STAMP_COUNTS + _CONTENT_COUNTS
        for report, key in itertools.product(reports.values(), unknown):
            report.pop(key)
        return health_report(reports)

    def verify(self) -> None:
        """Read every message against its checksum and definition, and count the malformed."""
        axis = self.axis
        counts = self._counts()
        groups = heapq.merge(
            *(zip(itertools.repeat(name), axis.groups(name, 1)) for name in axis.entries),
            key=lambda group: group[1]['row'][0],
        )
        for name, entries in groups:
            batch = axis.read_timed(name, entries)
            for _, count, error in mark_faults([batch]):
                counts[name].reject(count, error)
            counts[name].count_flags(batch)
        notes = [*self.metadata.notes, *axis.bag.checksum_notes()]
        self.metadata.notes = list(dict.fromkeys(notes))
        if not self.stored.health:
            self.metadata.health = self._health(counts, is_decoded=True)

    def extent(self) -> tuple[int, float]:
        return self.axis.extent()

    @functools.cached_property
    def end_of_messages(self) -> float:
        if self.axis.rate:
            return 0.0
        return max(self.axis.last_message_ns() - self.start_ns, 0) / NS_PER_S

    def batches(
        self, topic: str, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS
    ) -> Iterator[Batch]:
        if self.axis.topics[topic].is_encoded_images:
            yield from super().batches(topic, start_ns, end_ns)
            return
        entries = self.axis.entries[topic]
        first = self.axis.count_before(topic, start_ns)
        end = self.axis.count_before(topic, end_ns)
        count = 1 if self.topics[topic].is_bulky else _FIRST_BATCH
        while first < end:
            batch = self.axis.read_timed(topic, entries[first : min(first + count, end)])
            first += count
            if len(batch):
                per_batch = BATCH_BYTES * len(batch) // batch.size
                count = min(max(per_batch, 1), BATCH_MESSAGES)
                yield batch

    def outline(self, whole_topics: Collection[str] = ()) -> Frames:
        """Return the channels that the first and last messages of each topic have."""
        more_rows = {}
        for name, topic in self.topics.items():
            is_defined = name not in self.axis.bag.undefined
            if name in whole_topics and is_defined and may_add_columns(topic):
                more_rows[name] = rows_of_each_shape(self.batches(name), self.axis.first_arrival)
        if more_rows:
            return outline_of(self.axis, self.metadata.urdf, more_rows)
        return self._outline

    @functools.cached_property
    def _outline(self) -> Frames:
        return outline_of(self.axis, self.metadata.urdf, {})

    def channel(self, name: str) -> np.ndarray:
        """Sample only the topics that the channel may come from."""
        axis = self.axis
        bare = name.lstrip('/')
        owners = [topic for topic in axis.entries if bare.startswith(f'{topic[1:]}.')]
        if owners or bare in JOINT_CHANNELS:
            grid = self._sampled.of_topics(frozenset(owners))
            if bare in grid.shapes:
                return grid.read([bare]).channels[bare]
        return super().channel(name)


class _BagLog(StoredLog):
    """Counts messages from the bag's index, without dividing each topic into blocks."""

    def __init__(self, axis: BagAxis, topics: Mapping[str, TimedTopic]) -> None:
        super().__init__(topics)
        self._axis = axis
        self._bag_topics = topics

    def without_frames(self) -> _BagLog:
        topics = {name: table.without_frames() for name, table in self._bag_topics.items()}
        return _BagLog(self._axis, topics)

    def count(self, topic: str) -> int:
        return len(self._axis.entries[topic])

    def span_ns(self) -> tuple[int, int]:
        axis = self._axis
        ends_ns = [
            axis.receive_times(name, np.array([index.first_ns, index.last_ns]))
            for name, index in axis.entries.items()
        ]
        return int(np.min(ends_ns)), int(np.max(ends_ns))

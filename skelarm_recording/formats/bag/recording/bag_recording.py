"""Opening a bag: nothing is read until it is asked for, and then only the topics that it needs."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import heapq
import itertools
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from skelarm_recording.errors import RecordingWarning
from skelarm_recording.formats.bag.note import recorded_metadata
from skelarm_recording.formats.bag.reading.clocks import spans_of
from skelarm_recording.formats.bag.reading.entries import join_entries
from skelarm_recording.formats.bag.reading.reader import Bag, EmptyBagError
from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.bag.recording.cameras import camera_of
from skelarm_recording.formats.bag.recording.index import NUMBERED_ENTRY
from skelarm_recording.formats.bag.recording.streams import BagClouds, BagTopic, TimedTopic
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.log import StoredLog
from skelarm_recording.formats.robot_description import RobotDescription
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.schema import VARIABLE
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import (
    CAMERA_INFO,
    CAMERA_TYPES,
    JOINT_STATE,
    POINT_CLOUD,
    Topic,
    camera_info_of,
)
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.frames import JOINT_CHANNELS, ArrayFrames, FrameBlock, Frames
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.health import (
    STAMP_COUNTS,
    Count,
    HealthReport,
)
from skelarm_recording.recording.joined import join_parts
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import (
    BATCH_BYTES,
    BATCH_MESSAGES,
    EARLIEST_NS,
    LATEST_NS,
    Recording,
)
from skelarm_recording.sampling.defaults import DEFAULT_REORDER_WINDOW
from skelarm_recording.sampling.drain import FileMessage
from skelarm_recording.sampling.health import TopicHealth, topic_reports
from skelarm_recording.sampling.health_problems import health_report
from skelarm_recording.sampling.joint_columns import joint_groups
from skelarm_recording.sampling.sampler import Sampler, SamplerSettings, mark_faults
from skelarm_recording.series.joint_topics import recorded_commands
from skelarm_recording.series.signals import JOINT_TOPICS

#: Playback steps through a bag at this rate, so that it need not read the joints to begin.
_PLAYBACK_RATE = 100.0
#: This many joint messages are read to find all joints, which several publishers may share.
_FIRST_JOINTS = 200
#: A topic is searched for new columns until its messages have had this many shapes.
_MAX_SHAPES = 256
#: The size of a topic's messages is not known until some are read, so the first batch is short.
_FIRST_BATCH = 16
#: The counts of a health report that are unknown until the messages are decoded.
_CONTENT_COUNTS: tuple[Count, ...] = ('bad', 'unnamed')

#: Writes the frames of some messages as a state log at a path, and says whether there are any.
FrameImporter = Callable[[Path, Iterable[Topic], Iterable[FileMessage], SamplerSettings], bool]


def read_bag(
    path: Path, import_frames: FrameImporter, msg_paths: Sequence[Path], clock: str
) -> Recording:
    """Open a bag with a frame for each joint message. After a jump, time goes on as in parts."""
    try:
        parts = _open_spans(path, import_frames, msg_paths, clock, rate=0.0)
    except EmptyBagError as error:
        if not error.metadata:  # Otherwise our recorder wrote it, and heard nothing.
            raise
        return Recording(None, error.metadata, path=Path(path), format='bag')
    return parts[0] if len(parts) == 1 else _joined(parts, path)


def _joined(parts: Sequence[BagRecording], path: Path) -> Recording:
    for number, part in enumerate(parts[1:], 2):
        part.metadata.part = number
        part.metadata.began_because = 'the clock jumped'
    whole = join_parts(parts, Path(path))
    whole.format = 'bag'
    whole.warnings = parts[0].warnings

    def verify() -> None:
        for part in parts:
            part.verify()
        verified = join_parts(parts, Path(path)).metadata
        whole.metadata.health = verified.health
        whole.metadata.notes = verified.notes

    vars(whole).update(verify=verify)
    return whole


def read_bag_messages(path: Path, import_frames: FrameImporter) -> Recording:
    """Open a bag for its messages alone. After a jump of its clock, time goes on as in parts."""
    first, *others = parts = _open_spans(path, import_frames, (), '', _PLAYBACK_RATE)
    for text in first.warnings:
        warnings.warn(text, RecordingWarning, stacklevel=3)
    if others:
        return _joined(parts, path)
    metadata = dataclasses.replace(first.stored, start_ns=first.start_ns, topics=first.topics)
    return Recording(
        None,
        metadata,
        log=first.log,
        path=first.path,
        format='bag',
        warnings=first.warnings,
        on_close=[first.close],
    )


def bag_notes(bag: Bag, names: Iterable[str]) -> list[str]:
    """Say what is left out of a bag, and which of the named topics cannot be decoded."""
    undefined = (name for name in names if name in bag.undefined)
    return [
        *bag.remarks,
        *(f'{path}: its {n} attachments are left out' for path, n in bag.attachments.items()),
        *(f'{n} is kept, but not decoded: {bag.undefined[n]}' for n in undefined),
    ]


def _open_spans(
    path: Path, import_frames: FrameImporter, msg_paths: Sequence[Path], clock: str, rate: float
) -> list[BagRecording]:
    with contextlib.ExitStack() as stack:
        bag = stack.enter_context(Bag(path, msg_paths))
        report = DamageReport(Path(path))
        spans, notes = spans_of(bag, clock)
        notes = [*notes, *bag_notes(bag, bag.names)]
        window_ns = round(DEFAULT_REORDER_WINDOW * NS_PER_S)
        settings = SamplerSettings(rate, window_ns, JOINT_TOPICS, uses_stamps=clock != 'received')
        parts = list[BagRecording]()
        for span in spans:
            arrival = sum(len(part.axis.index) for part in parts)
            axis = BagAxis(span, settings, arrival)
            if axis.entries:
                stored = bag.notes.metadata(span.segment)
                stored.notes = [*stored.notes, *notes]
                parts.append(BagRecording(axis, stored, report, import_frames))
        if not parts:
            raise EmptyBagError(f'{path}: the bag has no messages ({"; ".join(bag.damage)})')
        report.warnings += bag.damage
        bag.on_damage = report.warn
        parts[0].on_close.append(stack.pop_all().close)
    for text in notes:  # What its writer noted is no news, as in any other format.
        warnings.warn(f'{path}: {text}', RecordingWarning, stacklevel=5)
    return parts


class BagRecording(Recording):
    """A bag between two clock jumps. `stored` is the metadata that our recorder put in the bag."""

    def __init__(
        self, axis: BagAxis, stored: Metadata, report: DamageReport, import_frames: FrameImporter
    ) -> None:
        topics = {name: BagTopic(axis, name, report) for name in axis.entries}
        super().__init__(
            _SampledFrames(axis, import_frames),
            log=_BagLog(axis, topics),
            path=report.path,
            format='bag',
        )
        del self.metadata
        self.axis = axis
        self.stored = stored
        self.warnings = report.warnings
        self.on_close.append(self.grid.close)  # type: ignore[attr-defined]
        infos = {name: own for name, own in topics.items() if own.topic.type == CAMERA_INFO}
        for name, own in topics.items():
            is_defined = name not in axis.bag.undefined
            if own.topic.type in CAMERA_TYPES and is_defined:
                self.cameras[name] = camera_of(own, infos.get(camera_info_of(name, infos)))
                if own.topic.is_image or own.topic.is_encoded_images:
                    continue
            self.tables[name] = own
            if own.topic.type == POINT_CLOUD and is_defined:
                self.clouds[name] = BagClouds(own)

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
                fitting = BATCH_BYTES * len(batch) // batch.size
                count = min(max(fitting, 1), BATCH_MESSAGES)
                yield batch

    def outline(self, whole_topics: Collection[str] = ()) -> Frames:
        """Return the channels that the first and last messages of each topic have."""
        varying = [
            name
            for name, topic in self.topics.items()
            if name in whole_topics and name not in self.axis.bag.undefined and _may_grow(topic)
        ]
        return self._outline_with(varying) if varying else self._outline

    @functools.cached_property
    def _outline(self) -> Frames:
        return self._outline_with(())

    def _rows_of_each_shape(self, name: str) -> list[int]:
        """Return the row of the first message with each list of joints, or of each size."""
        firsts: dict[object, int] = {}
        for batch in self.batches(name):
            rows = batch.arrival - self.axis.first_arrival
            shapes: Iterable[tuple[object, int]]
            if is_standard(batch.topic, JOINT_STATE):
                rows = np.delete(rows, list(batch.columns.errors))
                shapes = ((names, own[0]) for names, own in joint_groups(batch.columns).items())
            else:
                sizes = list(map(len, batch.payloads))
                shapes = zip(*np.unique(sizes, return_index=True), strict=True)
            for shape, place in shapes:
                firsts.setdefault(shape, int(rows[place]))
            if len(firsts) > _MAX_SHAPES:
                break
        return list(firsts.values())

    def _outline_with(self, whole_topics: Collection[str]) -> Frames:
        axis = self.axis
        sampler = Sampler(
            dataclasses.replace(axis.settings, rate=1, uses_stamps=False), axis.topics
        )
        sampler.channels.set_joint_types(
            RobotDescription().with_urdf(self.metadata.urdf).joint_types
        )
        for name, entries in axis.entries.items():
            some = [entries[: _FIRST_JOINTS if name in axis.joints else 1], entries[-1:]]
            if name in whole_topics:
                rows = self._rows_of_each_shape(name)
                some += [own.compress(np.isin(own['row'], rows)) for own in entries.blocks()]
            chosen = join_entries(some, NUMBERED_ENTRY)
            chosen = chosen.take(np.unique(chosen['row'], return_index=True)[1])
            if len(batch := axis.read_timed(name, chosen)):
                batch.time_ns = batch.receive_ns = 0
                sampler.add(batch)
        sampler.start(0, is_forced=True)
        for _ in sampler.finish(0):
            pass
        layout = GridLayout.from_list(sampler.channels.layout.to_list())
        channels = {name: np.empty((0, *own.shape)) for name, own in layout.channels.items()}
        return ArrayFrames((), channels, layout.meta)

    def channel(self, name: str) -> np.ndarray:
        """Sample only the topics that the channel may come from."""
        axis = self.axis
        bare = name.lstrip('/')
        owners = [topic for topic in axis.entries if bare.startswith(f'{topic[1:]}.')]
        if owners or bare in JOINT_CHANNELS:
            grid = self.grid.of_topics(frozenset(owners))  # type: ignore[attr-defined]
            if bare in grid.shapes:
                return grid.read([bare]).channels[bare]
        return super().channel(name)


def _may_grow(topic: Topic) -> bool:
    """Return whether a later message of a topic may add columns to the grid."""
    fields = (field for _, field in topic.schema.leaves if field.dtype is not None)
    return not topic.is_bulky and any(field.length == VARIABLE for field in fields)


class _BagLog(StoredLog):
    """Counts messages from the bag's index, without dividing each topic into runs."""

    def __init__(self, axis: BagAxis, topics: Mapping[str, TimedTopic]) -> None:
        super().__init__(topics)
        self._axis = axis
        self._bag_topics = topics

    def without_frames(self) -> _BagLog:
        topics = {name: own.without_frames() for name, own in self._bag_topics.items()}
        return _BagLog(self._axis, topics)

    def count(self, topic: str) -> int:
        return len(self._axis.entries[topic])

    def span_ns(self) -> tuple[int, int]:
        axis = self._axis
        ends_ns = [
            axis.receive_times(name, np.array([own.first_ns, own.last_ns]))
            for name, own in axis.entries.items()
        ]
        return int(np.min(ends_ns)), int(np.max(ends_ns))


class _SampledFrames(Frames):
    """Frames that the recorder's sampler writes to a temporary state log when they are needed."""

    def __init__(self, axis: BagAxis, import_frames: FrameImporter) -> None:
        self._axis = axis
        self._import_frames = import_frames
        self._files = contextlib.ExitStack()
        self._sampled: dict[frozenset[str], Frames] = {}
        self.close = self._files.close

    def _sample(self, mask: np.ndarray) -> Frames:
        """Return the frames that some of the messages make."""
        axis = self._axis
        pages = (page.compress(mask[page['row']]) for page in axis.index.pages())
        runs = itertools.chain.from_iterable(
            np.split(page, np.flatnonzero(np.diff(page['piece'])) + 1) for page in pages
        )
        folder = tempfile.TemporaryDirectory(prefix='skelarm-bag-')
        path = Path(self._files.enter_context(folder), 'grid.sklog.npz')
        messages = itertools.chain.from_iterable(map(axis.bag.messages, runs))
        settings = dataclasses.replace(axis.settings, rate=axis.rate)
        if not self._import_frames(path, axis.topics.values(), messages, settings):
            return ArrayFrames()
        return self._files.enter_context(read_sklog(path)).grid

    def of_topics(self, topics: frozenset[str]) -> Frames:
        """Return all frames, of which only the joints and these topics have all their values."""
        found = next((grid for own, grid in list(self._sampled.items()) if topics <= own), None)
        if found is None:
            mask = self._axis.deciding_rows()
            for name in topics:
                mask[self._axis.entries[name][:]['row']] = True
            found = self._sampled[topics] = self._sample(mask)
        return found

    @property
    def _all_topics(self) -> Frames:
        return self.of_topics(frozenset(self._axis.entries))

    @functools.cached_property
    def _times_only(self) -> Frames:
        return ArrayFrames(self._axis.times())

    length = property(lambda self: self._times_only.length)  # type: ignore[assignment]
    shapes = property(lambda self: self._all_topics.shapes)  # type: ignore[assignment]
    meta = property(lambda self: self._all_topics.meta)  # type: ignore[assignment]

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        return (self._all_topics if names else self._times_only).blocks(names)

    def read(self, names: Sequence[str]) -> FrameBlock:
        return (self._all_topics if names else self._times_only).read(names)

"""What a recording holds, as plain data."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypedDict

from skelarm_recording.errors import FormatError, MissingExtraError
from skelarm_recording.formats.bag.recording.bag_recording import BagRecording
from skelarm_recording.messages.codecs import LossyCodec
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import TimedMark, timed_marks
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.labels import Label
from skelarm_recording.recording.metadata import Metadata, System
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera
from skelarm_recording.robot.tf_tree import OutlineEntry

#: The tf tree is that of this many seconds at each end of a topic.
TREE_ENDS_S = 1.0


class TableSummary(TypedDict):
    """A table's length and header."""

    rows: int
    columns: Sequence[str]


class CameraSummary(TypedDict, total=False):
    """A camera's number of images and, if the first can be read, its size and encoding."""

    images: int
    width: int
    height: int
    encoding: str
    before_first_key_frame: int


class TreeSummary(TypedDict):
    """The tf tree, and the topics of which only the ends were read for it."""

    frames: list[OutlineEntry]
    read_in_part: list[str]
    notes: list[str]


class RecordingSummary(TypedDict):
    """What ``info --json`` prints. A channel has its ``shape``, and any keys of its own."""

    path: str
    format: str
    frames: int
    duration: float
    frames_duration: float
    producer: str
    created_at: str
    description: str
    task: str
    start_ns: int
    rate: float
    clock: str
    recording_id: str
    part: int
    began_because: str
    ended_because: str
    complete: bool
    health: HealthReport
    notes: list[str]
    lossy: dict[str, LossyCodec]
    labels: dict[str, Label]
    system: System
    marks: list[TimedMark]
    robot: str
    topics: dict[str, str]
    channels: dict[str, dict[str, Any]]
    channels_are_all: bool
    tables: dict[str, TableSummary]
    cameras: dict[str, CameraSummary]
    clouds: dict[str, int]
    tf: TreeSummary
    warnings: list[str]


def summarise(recording: Recording) -> RecordingSummary:
    """Return a description that fits strict JSON."""
    metadata = recording.metadata
    outline = recording.outline()
    frames, frames_duration = recording.extent()
    duration = recording.duration()
    summary: RecordingSummary = {
        'path': str(recording.path),
        'format': recording.format,
        'frames': frames,
        'duration': float(duration) if math.isfinite(duration) else 0.0,
        'frames_duration': float(frames_duration) if math.isfinite(frames_duration) else 0.0,
        'producer': metadata.producer,
        'created_at': metadata.created_at,
        'description': metadata.description,
        'task': metadata.task,
        'start_ns': metadata.start_ns,
        'rate': metadata.rate,
        'clock': metadata.clock,
        'recording_id': metadata.recording_id,
        'part': metadata.part,
        'began_because': metadata.began_because,
        'ended_because': metadata.ended_because,
        'complete': metadata.complete,
        'health': metadata.health,
        'notes': metadata.notes,
        'lossy': metadata.lossy,
        'labels': metadata.labels,
        'system': metadata.system,
        'marks': timed_marks(metadata),
        'robot': _robot_kind(metadata),
        'topics': {name: topic.type for name, topic in metadata.topics.items()},
        'channels': {
            name: {**outline.meta.get(name, {}), 'shape': shape}
            for name, shape in outline.shapes.items()
        },
        'channels_are_all': outline is recording.grid,
        'tables': {
            name: {'rows': len(table), 'columns': table.columns}
            for name, table in recording.tables.items()
        },
        'cameras': {name: _camera(camera) for name, camera in recording.cameras.items()},
        'clouds': {name: len(clouds) for name, clouds in recording.clouds.items()},
        'tf': _tree(recording),
        'warnings': recording.warnings,
    }
    return json_safe(summary)


def _robot_kind(metadata: Metadata) -> str:
    if metadata.urdf:
        return 'URDF'
    return 'skeleton' if metadata.skeleton else ''


def _tree(recording: Recording) -> TreeSummary:
    shortened = []

    def sample(topic: str) -> list[Message]:
        messages = _ends(recording, topic, math.inf if topic.endswith('_static') else TREE_ENDS_S)
        if len(messages) < recording.log.count(topic):
            shortened.append(topic)
        return messages

    try:
        tree = recording.tree_reader(sample).read()
    except FormatError as error:
        return {'frames': [], 'read_in_part': [], 'notes': [f'it cannot be read: {error}']}
    return {'frames': tree.outline(), 'read_in_part': shortened, 'notes': tree.notes}


def _ends(recording: Recording, topic: str, seconds: float) -> list[Message]:
    """Return the messages of a topic's first and last seconds."""
    log = recording.log
    length_ns = seconds * NS_PER_S
    if isinstance(recording, BagRecording):
        # Its log would number the frames, which takes the stamp of every joint message.
        entries = recording.axis.entries[topic]
        if entries.last_ns - entries.first_ns < 2 * length_ns:
            return recording.axis.read_timed(topic, entries[:]).messages()
        ends = (
            entries[: entries.count_before(entries.first_ns + round(length_ns))],
            entries[entries.count_before(entries.last_ns - round(length_ns) + 1) :],
        )
        return [m for end in ends for m in recording.axis.read_timed(topic, end).messages()]
    messages = log.read([topic])
    some = list(itertools.islice(messages, 1))
    some += itertools.takewhile(lambda m: m.receive_ns - some[0].receive_ns < length_ns, messages)
    if 0 < len(some) < log.count(topic):
        last_ns = next(log.before(topic, (log.span_ns() or (0, 0))[1] + 1), some[-1]).receive_ns
        some += log.read([topic], int(max(last_ns - length_ns, some[-1].receive_ns + 1)))
    return some


def _camera(camera: Camera) -> CameraSummary:
    size = CameraSummary()
    with contextlib.suppress(FormatError, IndexError, MissingExtraError):
        height, width = camera[0].shape[:2]
        size = CameraSummary(width=width, height=height, encoding=camera.encoding(0))
    if skipped := getattr(camera, 'skipped', 0):
        size['before_first_key_frame'] = skipped
    return CameraSummary(images=len(camera)) | size


def json_safe(value: Any) -> Any:
    """Return a copy for strict JSON: NaN and infinity become None, unknown types text."""
    if isinstance(value, dict):
        return {str(key): json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_safe(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)

"""What a recording says about itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.causes import Cause, is_cause
from skelarm_recording.recording.health import HealthReport
from skelarm_recording.recording.labels import Label, is_label

#: The version of what this package adds to the state log. The archive has a version of its own.
FORMAT_VERSION = 2
_OPTIONAL_NUMBERS = ('stored', 'dropped', 'damaged', 'lost', 'bad', 'late_start')


@dataclass
class Metadata:
    """What a recording says about itself. Text that a file lacks is empty.

    Attributes
    ----------
    producer, created_at
        The program that wrote the file, and when, in ISO 8601.
    description, task
        The user's text on the run, and the instruction of an episode.
    start_ns
        The clock reading in nanoseconds at time 0 of ``Recording.times``.
    rate
        Frames per second, or 0 where frames are not on a regular grid.
    clock
        ``wall`` or ``simulated``.
    recording_id, part, began_because, ended_because
        The parts of one recording share the id, count from 1, and say why each began and ended.
    complete
        False if the recorder was killed or failed, or the file is damaged.
    urdf, skeleton
        The robot: URDF text, and the dict of a planar skeleton.
    topics
        The recorded topics by name.
    examples
        By topic, messages as JSON that give a state log the fields that are not numbers: the
        current ones of a latched topic, and the first of any other.
    health
        The health report: counts and gaps by topic, and ``problems`` as sentences.
    notes
        What was left out or changed when it was made from another file.
    lossy
        By topic, how it is stored where that is not exact: its ``codec``, which is ``h264``,
        ``jpg`` with a ``quality``, or ``rounded`` with a ``resolution`` in metres.
    labels
        The user's booleans, numbers and text by key.
    marks, parameters
        The stored form of `Recording.marks` and `Recording.parameters`.
    system
        The ``host``, ``ros_distro``, ``middleware`` and ``nodes``; and the nodes that left the
        request for their parameters ``unanswered``. ``parameters`` says if none were asked for.
    recorded_as
        The name that the recorder node gave its files.
    boot_id, uptime_ns
        The boot of the recorder node's machine, and how long after it the file was begun.
    causes
        Why a black box saved it, as dicts of ``kind``, ``source`` and ``text``.
    has_on_saved
        Whether the recorder node was to give it to the program ``on_saved``.
    initial
        The ``initial.toml`` of an archive.
    extra
        The user's own data: the ``[extra]`` table of a state log.
    """

    producer: str = ''
    created_at: str = ''
    description: str = ''
    task: str = ''
    start_ns: int = 0
    rate: float = 0.0
    clock: str = ''
    recording_id: str = ''
    part: int = 1
    began_because: str = ''
    ended_because: str = ''
    complete: bool = True
    urdf: str = field(default='', repr=False)
    skeleton: dict[str, Any] = field(default_factory=dict, repr=False)
    topics: dict[str, Topic] = field(default_factory=dict, repr=False)
    examples: dict[str, list[str]] = field(default_factory=dict, repr=False)
    health: HealthReport = field(default_factory=HealthReport, repr=False)
    initial: dict[str, Any] = field(default_factory=dict, repr=False)
    extra: dict[str, Any] = field(default_factory=dict, repr=False)
    notes: list[str] = field(default_factory=list, repr=False)
    lossy: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)
    labels: dict[str, Label] = field(default_factory=dict)
    marks: list[dict[str, Any]] = field(default_factory=list, repr=False)
    parameters: list[dict[str, Any]] = field(default_factory=list, repr=False)
    system: dict[str, Any] = field(default_factory=dict, repr=False)
    recorded_as: str = field(default='', repr=False)
    boot_id: str = field(default='', repr=False)
    uptime_ns: int = field(default=0, repr=False)
    causes: list[Cause] = field(default_factory=list, repr=False)
    has_on_saved: bool = field(default=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the stored form, which fits both JSON and TOML."""
        stored = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)}
        stored['topics'] = [topic.to_dict() for topic in self.topics.values()]
        return {'version': FORMAT_VERSION, **stored}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any], latest: int = FORMAT_VERSION) -> Metadata:
        """Read the stored form.

        Raises
        ------
        FormatError
            If it is of a later version, or a value has the wrong type.
        """
        if not isinstance(stored, Mapping) or stored.get('version') not in range(1, latest + 1):
            found = stored.get('version') if isinstance(stored, Mapping) else None
            raise FormatError(
                f'its format version is {found!r}, and this release reads up to {latest}: '
                'upgrade skelarm_recording'
            )
        metadata = cls()
        for item in dataclasses.fields(cls):
            if item.name in stored and item.name != 'topics':
                value = stored[item.name]
                kind = type(getattr(metadata, item.name))
                if not isinstance(value, (int, float) if kind is float else kind):
                    raise FormatError(f'its metadata key {item.name} is not a {kind.__name__}')
                setattr(metadata, item.name, value)
        try:
            metadata.topics = {item['name']: Topic(**item) for item in stored.get('topics', ())}
        except (KeyError, TypeError) as error:
            raise FormatError(f'its list of topics is malformed ({error})') from error
        metadata._check()
        for report in metadata.health.get('topics', {}).values():
            report.setdefault('lost', None)  # TOML has no way to say that it is unknown.
        return metadata

    def _check(self) -> None:
        """Refuse malformed values now, while the error can still name the key."""
        topics = self.health.get('topics', {})
        is_valid = {
            'start_ns': abs(self.start_ns) < 2**63,
            'rate': 0 <= self.rate < 1e12,
            'topics': all(map(_is_topic, self.topics.values())),
            'notes': _is_list(self.notes, str),
            'lossy': all(map(_is_loss, self.lossy.values())),
            'labels': all(map(is_label, self.labels.values())),
            'marks': all(_is_event(mark, 'text') for mark in self.marks),
            'causes': all(map(is_cause, self.causes)),
            'parameters': all(_is_event(item, 'node', 'values') for item in self.parameters),
            'system': all(_is_list(self.system.get(k, []), str) for k in ('nodes', 'unanswered')),
            'examples': all(_is_list(texts, str) for texts in self.examples.values()),
            'health': _is_list(self.health.get('problems', []), str)
            and isinstance(self.health.get('dropped_frames', 0), int)
            and isinstance(topics, dict)
            and all(map(_is_report, topics.values())),
        }
        for key in is_valid:
            if not is_valid[key]:
                raise FormatError(f'its metadata key {key} is malformed')


def _is_list(items: Any, kind: Any) -> bool:
    return isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)


def _is_topic(topic: Topic) -> bool:
    texts = topic.name, topic.type, topic.definition, topic.qos, topic.type_hash
    return _is_list(texts, str) and _is_list((topic.reliable, topic.latched), int)


def _is_loss(loss: Any) -> bool:
    if not isinstance(loss, dict) or not isinstance(loss.get('codec'), str):
        return False
    resolution = loss.get('resolution', 1.0)
    quality = loss.get('quality', 1)
    return _is_list([resolution], int | float) and resolution > 0 and quality in range(1, 101)


def _is_event(event: Any, *texts: str) -> bool:
    if not isinstance(event, dict) or not isinstance(event.get('time_ns'), int):
        return False
    return abs(event['time_ns']) < 2**63 and _is_list([event.get(key) for key in texts], str)


def _is_report(report: Any) -> bool:
    if not isinstance(report, dict) or not _is_list(report.get('gaps', []), list):
        return False
    numbers = [report.get(key) for key in ('received', 'rate', 'longest_gap')]
    numbers += (report.get(key) or 0 for key in _OPTIONAL_NUMBERS)
    gaps = report.get('gaps', ())
    numbers += (time for gap in gaps for time in gap)
    return _is_list(numbers, int | float) and all(len(gap) == 2 for gap in gaps)

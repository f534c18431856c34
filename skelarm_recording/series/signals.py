"""What a name in a condition stands for, read from every message and not only from the frames."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.joint_columns import FIELDS, joint_groups
from skelarm_recording.sampling.standard_columns import STANDARD_FILLS
from skelarm_recording.series.conditions import Name, name_text

#: The field of a joint message that each joint channel holds.
JOINT_FIELDS = {'q': 'position', 'dq': 'velocity', 'tau': 'effort', 'q_age': 'position'}
#: The topics of those channels, unless the recorder is told others.
JOINT_TOPICS = ('*/joint_states',)

# Each joint that is read from a batch needs these, and several publishers make them slow to find.
_joint_groups = functools.lru_cache(maxsize=2)(joint_groups)


class Readings(NamedTuple):
    """Some rows of a batch, and a value of shape (rows, elements) that they give."""

    rows: np.ndarray
    values: np.ndarray


Reader = Callable[[Batch], Readings]


class Signal:
    """A name, and how to read it from the topics that have it.

    Attributes
    ----------
    readers
        By topic.
    is_age
        Whether its value is the time since it was last read.
    joints
        The names of the joints that its topics have had, in order.
    """

    def __init__(self, name: Name, joint_topics: Sequence[str]) -> None:
        self.name = name
        self._joint_topics = joint_topics
        self.readers: dict[str, Reader] = {}
        self.is_age = name[0] in ('age', 'q_age')
        self.joints: dict[str, int] = {}
        self._joint = ''
        self._has_joint = False

    def wants(self, topic: str, kind: str) -> bool:
        """Return whether the name may be read from a topic of this type."""
        if self.name[0] in JOINT_FIELDS and kind == JOINT_STATE:
            return matches(topic, self._joint_topics)
        if self.name[0] == 'age':
            return _after_topic(self.name[1:], topic) == ()
        is_standard = len(self.name) == 1 and self.name[0] in STANDARD_FILLS.get(kind, [()])[0]
        return is_standard or _after_topic(self.name, topic) is not None

    def bind(self, topics: Mapping[str, Topic]) -> None:
        """Find its topics among these. ParameterError if its topic has no such field."""
        wanted = [topic for topic in topics.values() if self.wants(topic.name, topic.type)]
        joints = [topic for topic in wanted if topic.type == JOINT_STATE]
        standard = [t for t in wanted if _after_topic(self.name, t.name) is None]
        if self.name[0] in JOINT_FIELDS and joints:
            reader = self._joint_reader(JOINT_FIELDS[str(self.name[0])], self.name[1:])
            self.readers = {topic.name: reader for topic in joints}
        elif self.name[0] == 'age':
            self.readers = {topic.name: read_arrivals for topic in wanted}
        elif standard:
            topic = min(standard, key=lambda t: (list(STANDARD_FILLS).index(t.type), t.name))
            self.readers = {topic.name: _standard_reader(topic.type, str(self.name[0]))}
        else:
            self._bind_field(sorted(wanted, key=lambda topic: -len(topic.name)))

    def _bind_field(self, candidates: list[Topic]) -> None:
        """Take the topic with the longest name that has the field: /imu/data before /imu."""
        for topic in candidates:
            rest = _after_topic(self.name, topic.name) or ()
            is_by_joint = len(rest) == 1 or (len(rest) > 1 and isinstance(rest[1], str))
            if topic.type == JOINT_STATE and is_by_joint and rest[0] in FIELDS:
                self.readers = {topic.name: self._joint_reader(str(rest[0]), rest[1:])}
                return
            if reader := _field_reader(topic.schema, rest):
                self.readers = {topic.name: reader}
                return
        if candidates:
            topic = candidates[0]
            stem = topic.name.strip('/').replace('/', '.')
            fields = [f'{stem}.{path}' for path in _field_names(topic.schema)]
            hint = spelling_hint(self.name, fields)
            raise ParameterError(f'{name_text(self.name)} is no field of {topic.name}{hint}')

    def _joint_reader(self, field: str, joint: Name) -> Reader:
        wanted = '/'.join(map(str, joint))
        self._joint = wanted

        def read(batch: Batch) -> Readings:
            namespace = batch.topic.name.rpartition('/')[0].strip('/')
            groups = _joint_groups(batch.columns)
            for name in (name for names in groups for name in names):
                self.joints.setdefault(name, len(self.joints))
            numbers = padded(batch.columns[field,])
            values = np.full((len(numbers), 1 if wanted else len(self.joints)), np.nan)
            has_joint = np.zeros(len(numbers), bool)
            for names, rows in groups.items():
                for place, name in enumerate(names):
                    if wanted in ('', name, f'{namespace}/{name}'):
                        has_joint[rows] = True
                        self._has_joint = True
                        if place < numbers.shape[1]:
                            values[rows, 0 if wanted else self.joints[name]] = numbers[rows, place]
            return Readings(sound_rows(batch)[has_joint], values[has_joint])

        return read

    def names_one_of(self, topic: str, joints: Collection[str]) -> bool:
        """Return whether it stands for any of a topic's joints."""
        namespace = topic.rpartition('/')[0].strip('/')
        return any(self._joint in ('', joint, f'{namespace}/{joint}') for joint in joints)

    def element_names(self) -> list[str]:
        """Name the elements of a value that is of all joints, as ``to_dataframe`` does."""
        return [] if self._joint else [f'{name_text(self.name)}.{joint}' for joint in self.joints]

    def why_unknown(self, topics: Mapping[str, Topic]) -> str:
        """Say that the name has matched no topic or joint so far; empty if it has."""
        if not self.readers:
            stems = [name.strip('/').replace('/', '.') for name in topics]
            known = [f'age.{stem}' for stem in stems]
            for stem, topic in zip(stems, topics.values(), strict=True):
                known += (f'{stem}.{path}' for path in _field_names(topic.schema))
            return f'{name_text(self.name)} matches no topic{spelling_hint(self.name, known)}'
        if self._joint and not self._has_joint:
            channel = self.name[: -len(self._joint.split('/'))] or self.name[:1]
            known = [name_text((*channel, joint)) for joint in self.joints]
            return f'{name_text(self.name)} matches no joint{spelling_hint(self.name, known)}'
        return ''


def topic_called(recording: Recording, name: Name) -> str:
    """Return the topic of a name whose dots are slashes. MetricError if it has no such one."""
    if recording.recorded_log is None:
        raise MetricError(f'{name_text(name)} needs messages, and this file holds only frames')
    for topic in recording.topics:
        if _after_topic(name, topic) == ():
            return topic
    known = [topic.strip('/').replace('/', '.') for topic in recording.topics]
    raise MetricError(f'{name_text(name)} matches no topic{spelling_hint(name, known)}')


def spelling_hint(name: Name, known: Collection[str]) -> str:
    """Return the end of a sentence that offers the nearest names, if any are near."""
    near = difflib.get_close_matches(name_text(name), known, 3, 0.5)
    return f'; did you mean {" or ".join(near)}?' if near else ''


def _after_topic(name: Name, topic: str) -> Name | None:
    """Return the rest of a name that begins with a topic's, whose slashes may be dots."""
    for count in range(1, len(name) + 1):
        if '/'.join(map(str, name[:count])).strip('/') == topic.strip('/'):
            return name[count:]
    return None


def _field_names(schema: Schema) -> Iterator[str]:
    for path, field in schema.leaves:
        if isinstance(field.type, Schema):
            yield from ('.'.join(path + inner) for inner, _ in field.type.leaves)
        else:
            yield '.'.join(path)


def sound_rows(batch: Batch) -> np.ndarray:
    """Return the rows of the messages that can be decoded."""
    return np.delete(np.arange(len(batch)), list(batch.columns.errors))


def read_arrivals(batch: Batch) -> Readings:
    """Return a 0 for each message, without decoding any."""
    return Readings(np.arange(len(batch)), np.zeros((len(batch), 1)))


def _standard_reader(kind: str, column: str) -> Reader:
    names, fill = STANDARD_FILLS[kind]

    def read(batch: Batch) -> Readings:
        with np.errstate(all='ignore'):
            columns = fill(lambda name: np.asarray(batch.columns[tuple(name.split('.'))], float))
        return Readings(sound_rows(batch), columns[names.index(column)][:, None])

    return read


def _field_reader(schema: Schema, name: Name) -> Reader | None:
    """Return the reader of a field, of an element of a sequence, or of all of its elements."""
    for path, field in schema.leaves:
        if name[: len(path)] != path:
            continue
        rest = name[len(path) :]
        index = None
        if rest and isinstance(rest[0], int) and field.length is not None:
            index = rest[0]
            rest = rest[1:]
        inner = _inner_leaf(field, rest)
        if inner is None and (rest or isinstance(field.type, Schema)):
            return None
        return lambda batch: _read_field(batch, path, field, inner, index)
    return None


def _inner_leaf(field: Field, path: Name) -> int | None:
    """Return the place of a single value among the leaves of a sequence of messages."""
    if isinstance(field.type, Schema):
        for place, (leaf_path, leaf) in enumerate(field.type.leaves):
            if leaf_path == path and leaf.length is None:
                return place
    return None


def _read_field(
    batch: Batch, path: tuple[str, ...], field: Field, inner: int | None, index: int | None
) -> Readings:
    if inner is not None and isinstance(field.type, Schema):
        lengths, columns = batch.columns.elements(path)
        ends = np.cumsum(lengths).tolist()
        leaf = field.type.leaves[inner][1]
        items = [columns[inner][end - n : end] for end, n in zip(ends, lengths, strict=True)]
    else:
        items = batch.columns[path]
        leaf = field
    kind = object if leaf.dtype is None else float
    if field.length is None:
        values = np.array(items, kind).reshape(-1, 1)
    elif index is None:
        values = padded(items, kind)
    else:
        picked = [[item[index]] if -len(item) <= index < len(item) else [] for item in items]
        values = padded(picked, kind)
    return Readings(sound_rows(batch), values)


def padded(items: Any, kind: type = float) -> np.ndarray:
    """Return sequences as the rows of a matrix, with NaN after the shorter ones."""
    if isinstance(items, np.ndarray) and items.shape[1]:
        return items.astype(kind)
    values: np.ndarray = np.full((len(items), max([1, *map(len, items)])), np.nan, kind)
    for row, item in enumerate(items):
        values[row, : len(item)] = item
    return values

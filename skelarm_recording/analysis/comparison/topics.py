"""Pairing the messages of a topic in two recordings, a batch at a time."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.analysis.comparison.decoding import (
    LeafColumns,
    fields_of,
    has_names,
    name_sets,
    rows_of,
)
from skelarm_recording.analysis.comparison.fields import FieldComparer, Pairs
from skelarm_recording.analysis.comparison.losses import without_losses
from skelarm_recording.analysis.comparison.results import ComparedSource, Labels
from skelarm_recording.analysis.comparison.rules import Rules, ValueKind
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.schema import Field, Schema
from skelarm_recording.messages.topics import Message, Topic, arrival_order
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording

RECEIVE_TIME = 'receive_time'
BATCH_BYTES = 4 << 20
BATCH_MESSAGES = 4096
#: How far the publishers of one topic may be out of step between the recordings.
MAX_WAITING_MESSAGES = 20_000
Pair = tuple[Message, Message]


def field_names(topic: Topic) -> list[str]:
    """Return the names of all that can be compared in a topic."""
    name = topic.name.removeprefix('/')
    return [field for field, _ in fields_of(topic.schema, name)] or [name]


def _type_text(field: Field | None) -> str:
    if field is None:
        return 'absent'
    name = field.type.name if isinstance(field.type, Schema) else field.type
    if field.length is None:
        return name
    return f'{name}[{field.length}]' if field.length > 0 else f'{name}[]'


def compare_topic(
    name: str, recordings: Sequence[Recording], rules: Rules, labels: Labels, receive_times: bool
) -> ComparedSource:
    """Compare every message of a topic.

    Parameters
    ----------
    recordings, labels
        The two sides, and what the results call them.
    receive_times
        Whether the times of arrival must match too.
    """
    source = ComparedSource(name)
    for recording, label in zip(recordings, labels, strict=True):
        if name not in recording.topics:
            source[name].problem = f'missing from {label}'
            return source
    ours, theirs = (recording.topics[name].type for recording in recordings)
    if ours != theirs:
        source[name].problem = f'{ours} in {labels[0]} and {theirs} in {labels[1]}'
    else:
        _TopicComparer(source, recordings, rules, labels, receive_times).run()
    return source


class _TopicComparer:
    """Pairs messages in order: where they name their contents, among those with the same names."""

    def __init__(
        self,
        source: ComparedSource,
        recordings: Sequence[Recording],
        rules: Rules,
        labels: Labels,
        receive_times: bool,
    ) -> None:
        self._source = source
        self._recordings = recordings
        self._labels = labels
        self._name = source.name.removeprefix('/')
        self._rules = rules
        self._topics = [recording.topics[source.name] for recording in recordings]
        self._losses = [side.metadata.lossy.get(source.name, {}) for side in recordings]
        self._starts_ns = [recording.start_ns for recording in recordings]
        self._fields = FieldComparer(source, rules)
        self._is_named = all(has_names(topic.schema) for topic in self._topics)
        self._is_same_definition = self._compare_definitions()
        self._receive_times = receive_times
        self._counts = [0, 0]
        #: Each side's messages that have no partner yet, by their names.
        self._waiting = [
            collections.defaultdict[object, collections.deque[Message]](collections.deque)
            for _ in labels
        ]

    def _compare_definitions(self) -> bool:
        ours, theirs = (dict(fields_of(topic.schema, self._name)) for topic in self._topics)
        is_same = list(ours) == list(theirs)
        for name in {**ours, **theirs}:
            a = _type_text(ours.get(name))
            b = _type_text(theirs.get(name))
            is_same &= a == b
            if a != b and self._rules.includes(name):
                first, second = self._labels
                self._source[name].problem = f'{a} in {first} and {b} in {second}'
        return is_same

    def run(self) -> None:
        for ours, theirs in self._batches():
            if not any(self._waiting) and self._are_equal(ours, theirs):
                self._count(list(zip(ours, theirs, strict=True)))
            elif self._is_named:
                self._pair_by_names(ours, theirs)
            else:
                self._pair_in_order(ours, theirs)
        self._pair_the_rest()
        if self._counts[0] != self._counts[1]:
            a, b = self._counts
            first, second = self._labels
            difference = self._source[self._source.name]
            difference.problem = f'{first} has {a} messages and {second} has {b}'

    def _batches(self) -> Iterator[tuple[list[Message], list[Message]]]:
        """Yield equally many messages of each side, until one side ends, and then the rest."""
        both = itertools.zip_longest(
            *(side.messages(self._source.name) for side in self._recordings)
        )
        while True:
            ours = []
            theirs = []
            size = 0
            for a, b in itertools.islice(both, BATCH_MESSAGES):
                if a:
                    ours.append(a)
                    size += len(a.data)
                if b:
                    theirs.append(b)
                    size += len(b.data)
                if size > BATCH_BYTES:
                    break
            if not (ours or theirs):
                return
            self._counts = [self._counts[0] + len(ours), self._counts[1] + len(theirs)]
            yield ours, theirs

    def _are_equal(self, ours: Sequence[Message], theirs: Sequence[Message]) -> bool:
        return self._is_same_definition and [m.data for m in ours] == [m.data for m in theirs]

    def _decode(self, side: int, messages: Sequence[Message]) -> tuple[LeafColumns, np.ndarray]:
        """Return the columns, and each message's row in them: -1 if it is malformed."""
        schema = self._topics[side].schema
        columns = Columns([message.data for message in messages], schema)
        is_valid = np.ones(len(messages), bool)
        is_valid[list(columns.errors)] = False
        return rows_of(columns, schema), np.where(is_valid, np.cumsum(is_valid) - 1, -1)

    def _pair_by_names(self, *sides: list[Message]) -> None:
        decoded = [self._decode(side, messages) for side, messages in enumerate(sides)]
        keys = []
        for (rows, places), topic in zip(decoded, self._topics, strict=True):
            names = [*name_sets(rows, topic.schema), None]
            keys.append([names[place] for place in places.tolist()])
        if not any(self._waiting) and keys[0] == keys[1] and None not in keys[0]:
            pairs = list(zip(*sides, strict=True))
            self._count(pairs)
            self._compare_decoded(pairs, decoded)
            return
        for waiting, side_keys, messages in zip(self._waiting, keys, sides, strict=True):
            for key, message in zip(side_keys, messages, strict=True):
                waiting[key].append(message)
        pairs = []
        for key in [key for key in self._waiting[0] if key in self._waiting[1]]:
            ours, theirs = (waiting[key] for waiting in self._waiting)
            pairs += [
                (ours.popleft(), theirs.popleft()) for _ in range(min(len(ours), len(theirs)))
            ]
            for waiting in self._waiting:
                if not waiting[key]:
                    del waiting[key]
        self._compare(pairs)
        unpaired = sum(len(queue) for side in self._waiting for queue in side.values())
        if unpaired > MAX_WAITING_MESSAGES:
            self._pair_the_rest()

    def _pair_the_rest(self) -> None:
        """Pair the waiting messages whatever their names, which shows the names that differ."""
        ours, theirs = (
            sorted(itertools.chain(*side.values()), key=arrival_order) for side in self._waiting
        )
        for side in self._waiting:
            side.clear()
        for start in range(0, max(len(ours), len(theirs)), BATCH_MESSAGES):
            end = start + BATCH_MESSAGES
            self._pair_in_order(ours[start:end], theirs[start:end])

    def _pair_in_order(self, ours: list[Message], theirs: list[Message]) -> None:
        self._compare(list(zip(ours, theirs, strict=False)))
        if len(ours) != len(theirs):
            if len(ours) > len(theirs):
                time = (ours[len(theirs)].time_ns - self._starts_ns[0]) / NS_PER_S
                values = ('present', 'absent')
            else:
                time = (theirs[len(ours)].time_ns - self._starts_ns[1]) / NS_PER_S
                values = ('absent', 'present')
            difference = self._source[self._source.name]
            difference.unequal += abs(len(ours) - len(theirs))
            difference.note(np.array([time, time]), (self._source.name,), values)

    def _pairs(self, pairs: Sequence[Pair], rows: np.ndarray) -> Pairs:
        times_ns = np.array([[a.time_ns for a, _ in pairs], [b.time_ns for _, b in pairs]]).T
        return Pairs(
            self._name, (self._source.name,), (times_ns - self._starts_ns) / NS_PER_S, rows
        )

    def _count(self, pairs: Sequence[Pair]) -> None:
        """Count pairs as compared, and compare their receive times if those count."""
        self._source.count += len(pairs)
        if self._receive_times and pairs:
            ns = np.array([(a.receive_ns, b.receive_ns) for a, b in pairs])
            if any(side.metadata.clock != 'simulated' for side in self._recordings):
                ns -= self._starts_ns
            received = self._pairs(pairs, np.zeros_like(ns)).inside(RECEIVE_TIME)
            self._fields.numbers(received, ns[:, 0], ns[:, 1], ValueKind.TIME, in_ns=True)

    def _compare(self, pairs: list[Pair]) -> None:
        self._count(pairs)
        if self._is_same_definition:
            pairs = [pair for pair in pairs if pair[0].data != pair[1].data]
        if pairs:
            sides = enumerate(zip(*pairs, strict=True))
            self._compare_decoded(
                pairs, [self._decode(side, messages) for side, messages in sides]
            )

    def _compare_decoded(
        self, messages: Sequence[Pair], decoded: Sequence[tuple[LeafColumns, np.ndarray]]
    ) -> None:
        pairs = self._pairs(messages, np.column_stack([places for _, places in decoded]))
        is_valid = (pairs.rows >= 0).all(axis=1)
        for bad in np.flatnonzero(~is_valid):
            a, b = ('malformed' if row < 0 else 'valid' for row in pairs.rows[bad])
            self._source[self._source.name].unequal += 1
            self._source[self._source.name].note(pairs.times[bad], (self._source.name,), (a, b))
        valid = np.flatnonzero(is_valid)
        if len(valid):
            self._fields.messages(pairs.take(valid), self._topics, [rows for rows, _ in decoded])
        if self._topics[0].is_bulky and self._rules.includes(f'{self._name}.data'):
            for pick in valid.tolist():
                payloads = without_losses(messages[pick], self._topics[0], self._losses)
                self._fields.data(pairs.take(np.array([pick])), self._topics, payloads)

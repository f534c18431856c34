"""Where two recordings differ: what each holds, what of that is compared, and what is not."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from skelarm_recording.analysis.comparison.decoding import has_names
from skelarm_recording.analysis.comparison.frames import (
    compare_camera,
    compare_frames,
    compare_table,
)
from skelarm_recording.analysis.comparison.results import (
    ComparedSource,
    Comparison,
    Labels,
    Omission,
)
from skelarm_recording.analysis.comparison.rules import (
    Rules,
    ValueKind,
    checked_tolerance,
    covers,
    prefixes,
)
from skelarm_recording.analysis.comparison.topics import RECEIVE_TIME, compare_topic, field_names
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.codecs import describe_loss
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.frames import JOINT_CHANNELS
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.sampling.joint_columns import FIELDS
from skelarm_recording.series.run_series import AGE_CHANNELS

_TIMING = ('time', *AGE_CHANNELS)


def compare(
    first: Recording,
    second: Recording,
    *,
    atol: float = 0.0,
    rtol: float = 0.0,
    image_atol: float = 0.0,
    tolerances: Mapping[str, Any] | None = None,
    channels: Sequence[str] = (),
    exclude: Sequence[str] = (),
    receive_times: bool = False,
    labels: Labels = ('A', 'B'),
) -> Comparison:
    """Compare every message of two recordings, or their frames if one holds no messages.

    The options are those of `assert_recordings_match`.

    Parameters
    ----------
    labels
        What the results call the first and the second.

    Raises
    ------
    ParameterError
        If a tolerance is negative, a name fits nothing, or the options leave nothing to compare.
    """
    defaults = {
        ValueKind.NUMBER: checked_tolerance((atol, rtol), 'the tolerances'),
        ValueKind.PIXEL: checked_tolerance(image_atol, 'the tolerance of images'),
    }
    rules = Rules(defaults, tolerances or {}, channels, exclude)
    return _Comparer((first, second), rules, labels, receive_times).run()


def _shortest(names: Iterable[str], others: Iterable[str]) -> str:
    """List names, each as the outermost topic or field that holds none of `others`."""
    shared = {prefix for name in others for prefix in prefixes(name)}
    short = (next((p for p in prefixes(name) if p not in shared), name) for name in names)
    return ', '.join(sorted(set(short)))


class _Comparer:
    def __init__(
        self, recordings: Sequence[Recording], rules: Rules, labels: Labels, receive_times: bool
    ) -> None:
        self._recordings = recordings
        self._rules = rules
        self._labels = labels
        self._receive_times = receive_times
        self._result = Comparison(labels)
        self._without_messages = self._who(lambda recording: recording.recorded_log is None)
        self._topics: dict[str, list[Topic]] = {}
        for recording in recordings:
            topics = recording.topics if recording.recorded_log else recording.metadata.topics
            for name, topic in topics.items():
                self._topics.setdefault(name, []).append(topic)
        self._fields = {
            name: list(dict.fromkeys(field for topic in both for field in field_names(topic)))
            for name, both in self._topics.items()
        }
        #: Each channel, and whether it is only a view of messages.
        self._channels = {'time': True}
        for recording in recordings:
            self._add_channels(recording)
        self._cameras = self._unrecorded(attrgetter('cameras'), bool(self._without_messages))
        self._tables = self._unrecorded(attrgetter('tables'), with_topics=False)

    def _who(self, test: Callable[[Recording], object]) -> str:
        pairs = zip(self._recordings, self._labels, strict=True)
        return ' and '.join(label for recording, label in pairs if test(recording))

    def _unrecorded(
        self, names_of: Callable[[Recording], Collection[str]], with_topics: bool
    ) -> list[str]:
        names = dict.fromkeys(name for side in self._recordings for name in names_of(side))
        return [name for name in names if with_topics or name not in self._topics]

    def _add_channels(self, recording: Recording) -> None:
        outline = recording.outline()
        aliases = self._rules.aliases
        joint_topics = dict.fromkeys(outline.meta.get('q', {}).get('topics', ()))
        joint_fields = dict(zip(JOINT_CHANNELS, FIELDS, strict=False))
        for name in outline.shapes:
            meta = outline.meta.get(name, {})
            is_view = 'topic' in meta or name in AGE_CHANNELS
            if 'topic' in meta and 'field' not in meta:
                aliases[name] = [str(meta['topic'])]
            for topic in joint_topics if name in joint_fields else ():
                field = f'{str(topic).removeprefix("/")}.{joint_fields[name]}'
                is_view = True
                aliases[field] = [name]
                if len(joint_topics) == 1:
                    aliases[name] = [field]
            self._channels[name] = is_view and self._channels.get(name, True)

    def _omit(self, what: str, why: str, is_chosen: bool = False) -> None:
        if what:
            self._result.omissions.append(Omission(what, why, is_chosen))

    def run(self) -> Comparison:
        rules = self._rules
        result = self._result
        both = self._recordings
        fields = list(itertools.chain(*self._fields.values()))
        others = [f'{name.removeprefix("/")}.data' for name in self._cameras] + self._tables
        self._check_patterns([*self._channels, *fields, *others])
        channels = self._chosen_channels(set(fields))
        topics = [] if self._without_messages else self._chosen_topics()
        if self._receive_times:
            rules.added.update(f'{name.removeprefix("/")}.{RECEIVE_TIME}' for name in topics)
        cameras = [name for name in self._cameras if rules.includes(f'{name}.data')]
        tables = [name for name in self._tables if self._has_chosen_column(name)]
        if rules.exclude and not (channels or topics or cameras or tables):
            raise ParameterError('there is no channel to compare')
        result.sources = [
            compare_topic(name, both, rules, self._labels, self._receive_times) for name in topics
        ]
        self._compare_each(cameras, 'camera', attrgetter('cameras'), compare_camera)
        self._compare_each(tables, 'table', attrgetter('tables'), compare_table)
        if channels:
            result.channels = compare_frames(channels, both, rules, self._labels)
        result.is_empty = not any(source.count for source in result.sources) and not any(
            each.compared and (each.name not in _TIMING or matches(each.name, rules.channels))
            for each in result.channels
        )
        self._omit_empty_sources()
        self._list_omissions(fields, others, channels)
        return result

    def _omit_empty_sources(self) -> None:
        sources = self._result.sources
        empty = [source.name for source in sources if not (source.count or source.differs)]
        sources[:] = [source for source in sources if source.count or source.differs]
        self._omit(', '.join(empty), 'empty in both')

    def _check_patterns(self, known: Sequence[str]) -> None:
        """Refuse a name that fits nothing, as a slip in it would weaken the comparison."""
        rules = self._rules
        known = [*known, *(f'{name}.{RECEIVE_TIME}' for name in self._topics)]
        for name in self._tables:
            known += (f'{name}.{column}' for column in self._columns(name))
        # The names of joints, transforms, statuses and point fields are not known before reading.
        holders = [name for name in self._channels if name != 'time']
        for name, topics in self._topics.items():
            if topics[0].is_bulky or has_names(topics[0].schema):
                holders += self._fields[name]
        inside = tuple(f'{name}.' for name in holders)
        unnamed = (p for p in rules.tolerances if not p.removeprefix('/').startswith(inside))
        for pattern in (*rules.channels, *unnamed):
            if not covers([pattern], known):
                tops = ', '.join(dict.fromkeys(n.partition('.')[0].lstrip('/') for n in known))
                raise ParameterError(f'neither recording has a channel or field {pattern}: {tops}')

    def _columns(self, table: str) -> list[str]:
        return [
            column
            for recording in self._recordings
            if table in recording.tables
            for column in recording.tables[table].columns
        ]

    def _has_chosen_column(self, table: str) -> bool:
        return any(self._rules.includes(f'{table}.{column}') for column in self._columns(table))

    def _chosen_topics(self) -> list[str]:
        rules = self._rules
        if rules.channels:  # Asking for q means the frames, and not the messages too.
            fields = itertools.chain(*self._fields.values())
            rules.skipped.update(field for field in fields if not covers(rules.channels, [field]))
        return sorted(
            name for name, names in self._fields.items() if any(map(rules.includes, names))
        )

    def _chosen_channels(self, fields: Collection[str]) -> list[str]:
        """Return the channels to compare: of views of messages, only those that are asked for."""
        rules = self._rules
        chosen = [
            name
            for name, is_view in self._channels.items()
            if rules.includes(name)
            and (
                self._without_messages
                or not is_view
                or (name not in fields and matches(name, rules.channels))
            )
        ]
        values = [name for name in chosen if name != 'time']
        if not values and not matches('time', rules.channels):
            return []
        return values if matches('time', rules.exclude) else ['time', *values]

    def _compare_each(
        self,
        names: Sequence[str],
        kind: str,
        names_of: Callable[[Recording], Collection[str]],
        compare_one: Callable[..., ComparedSource],
    ) -> None:
        unable = self._who(lambda side: side.format != 'lac' and not names_of(side))
        if unable:
            self._omit(
                ', '.join(n for n in names if n not in self._topics), f'no {kind}s in {unable}'
            )
            return
        for name in names:
            sides = zip(self._recordings, self._labels, strict=True)
            if lacking := [label for side, label in sides if name not in names_of(side)]:
                source = ComparedSource(name, kind)
                source[name].problem = f'missing from {lacking[0]}'
            else:
                source = compare_one(name, self._recordings, self._rules, self._labels)
            self._result.sources.append(source)

    def _list_omissions(
        self, fields: Sequence[str], others: Sequence[str], channels: Sequence[str]
    ) -> None:
        rules = self._rules
        aliases = self._rules.aliases
        if cameras := [source.name for source in self._result.sources if source.kind == 'camera']:
            self._omit(f'the times of the images of {", ".join(cameras)}', 'paired in order')
        if self._without_messages:
            seen = {
                *channels,
                *(field for field in fields if {*aliases.get(field, ())} & {*channels}),
            }
            seen |= {f'{source.name.removeprefix("/")}.data' for source in self._result.sources}
            lost = [field for field in fields if field not in seen and rules.includes(field)]
            why = f'no messages in {self._without_messages}'
            self._omit(_shortest(lost, set(fields) - set(lost)), why)
            if fields:
                self._omit('the messages between frames', why)
            if self._receive_times:
                self._omit('receive times', why)
            known = [*self._channels, *others]
        else:
            known = [
                *fields,
                *(n for n, is_view in self._channels.items() if not is_view),
                *others,
            ]
            if not self._receive_times:
                self._omit('receive times', 'not asked for', is_chosen=True)
            elif not rules.added:
                self._omit('receive times', 'no topic is compared')
        kept = {name for name in known if rules.includes(name) or name in channels}
        left = [name for name in known if name not in kept]
        deeper = [
            pattern
            for pattern in rules.exclude
            if not covers([pattern], [*known, *self._channels])
        ]
        self._omit(
            ', '.join(filter(None, [_shortest(left, kept), *deeper])), 'as asked', is_chosen=True
        )
        stored = [
            name
            for name in ('marks', 'labels', 'parameters')
            if any(getattr(side.metadata, name) for side in self._recordings)
        ]
        self._omit(', '.join(stored), 'metadata is never compared', is_chosen=True)
        compared = {source.name for source in self._result.sources}
        for recording, label in zip(self._recordings, self._labels, strict=True):
            for name, loss in recording.metadata.lossy.items():
                if name in compared and rules.includes(f'{name.removeprefix("/")}.data'):
                    why = f'{label} is lossy: {describe_loss(loss)}'
                    self._omit(f'the fine detail of {name}', why, is_chosen=True)
            if recording.warnings:
                self._omit(f'whatever {label} has lost', '; '.join(recording.warnings))

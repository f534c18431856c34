"""The joints and the recorded topics of a state log, as messages again."""

from __future__ import annotations

import functools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.schema import VARIABLE, Schema
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.messages.values import Values, default_values, make_header, restore
from skelarm_recording.recording.rebuilt.grid import (
    FilledFrames,
    Grid,
    NewStamps,
    RebuiltTopic,
    Row,
    same_stamp,
)

JOINT_FIELDS = {'position': 'q', 'velocity': 'dq', 'effort': 'tau'}


def joint_channels(grid: Grid) -> dict[str, str]:
    """Return the channels that make up ``JointState`` messages, by field."""
    shapes = {f: grid.shapes[name] for f, name in JOINT_FIELDS.items() if name in grid.shapes}
    shape = next(iter(shapes.values()), ())
    if len(shape) != 1 or not shape[0]:
        return {}
    return {field: JOINT_FIELDS[field] for field in shapes if shapes[field] == shape}


def joint_topics(grid: Grid) -> Iterator[RebuiltTopic]:
    """Yield each topic that ``q``, ``dq`` and ``tau`` were merged from."""
    channels = joint_channels(grid)
    if not channels:
        return
    lead = next(iter(channels.values()))
    names = _joint_names(grid, lead)
    owners = _column_labels(grid, lead, 'topics') or ['/joint_states'] * len(names)
    has_ages = grid.shapes.get('q_age') == grid.shapes[lead]
    read = [*channels.values(), 'q_age'] if has_ages else list(channels.values())
    for name in dict.fromkeys(owners):
        topic = grid.metadata.topics.get(name) or standard_topic(name, JOINT_STATE)
        is_of_topic = np.array([owner == name for owner in owners])
        columns = np.flatnonzero(is_of_topic).tolist()
        finder = NewStamps('q_age', columns) if has_ages else FilledFrames(read)
        build = functools.partial(
            _joint_state, channels, names, is_of_topic, _frame_id(grid, topic)
        )
        yield RebuiltTopic(topic, grid, read, finder, build)


def recorded_topics(grid: Grid, cameras: Collection[str]) -> Iterator[RebuiltTopic]:
    """Yield each other topic that has values in the grid or the metadata."""
    joints = {
        owner
        for name in joint_channels(grid).values()
        for owner in _column_labels(grid, name, 'topics')
    }
    ages = _column_labels(grid, 'age', 'columns')
    for name, topic in grid.metadata.topics.items():
        if name in joints or name in cameras or topic.is_bulky:
            continue
        channels = {
            meta['field']: channel
            for channel, meta in grid.meta.items()
            if meta.get('topic') == name and 'field' in meta
        }
        examples = _examples(grid, topic)
        rebuilt = None
        if channels:
            read = list(channels.values())
            finder = NewStamps('age', [ages.index(name)]) if name in ages else FilledFrames(read)
            if topic.type == JOINT_STATE:
                names = _joint_names(grid, read[0])
                everyone = np.ones(len(names), bool)
                build = functools.partial(
                    _joint_state, channels, names, everyone, _frame_id(grid, topic)
                )
            else:
                example = examples[0] if examples else default_values(topic.schema)
                build = functools.partial(_message, topic.schema, example, channels)
            rebuilt = RebuiltTopic(topic, grid, read, finder, build)
        # A latched topic that never changed is in the metadata whole.
        if topic.latched and examples and (rebuilt is None or rebuilt.count_messages() <= 1):
            rebuilt = grid.at_start(topic, examples)
        if rebuilt is not None:
            yield rebuilt


def _column_labels(grid: Grid, channel: str, key: str) -> list[str]:
    """Return the labels that a channel's meta has under `key`, if there is one per column."""
    labels = grid.meta.get(channel, {}).get(key)
    fits = isinstance(labels, list) and (len(labels),) == grid.shapes[channel]
    return list(map(str, labels or ())) if fits else []


def _joint_names(grid: Grid, channel: str) -> np.ndarray:
    numbered = [f'j{column + 1}' for column in range(grid.shapes[channel][0])]
    names = (
        _column_labels(grid, channel, 'names')
        or _column_labels(grid, channel, 'columns')
        or numbered
    )
    return np.array(names, object)


def _examples(grid: Grid, topic: Topic) -> list[Values]:
    try:
        texts = grid.metadata.examples.get(topic.name, ())
        return [restore(json.loads(text), topic.schema) for text in texts]
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise FormatError(f'the stored message of {topic.name} is malformed ({error})') from error


def _frame_id(grid: Grid, topic: Topic) -> str:
    return next((values['header']['frame_id'] for values in _examples(grid, topic)), '')


def _joint_state(
    channels: Mapping[str, str],
    names: np.ndarray,
    columns: np.ndarray,
    frame_id: str,
    row: Row,
    stamp_ns: int,
    frame_ns: int,
) -> Values:
    fields = {field: row[channels[field]] for field in JOINT_FIELDS if field in channels}
    if 'q_age' in row:
        sent = columns & same_stamp(row['q_age'] * 1e9, frame_ns - stamp_ns)
    else:
        sent = columns & ~np.isnan(list(fields.values())).all(axis=0)
    values: Values = {'header': make_header(stamp_ns, frame_id), 'name': names[sent].tolist()}
    for field in JOINT_FIELDS:
        numbers = fields[field][sent] if field in fields else np.empty(0)
        values[field] = numbers[:0] if np.isnan(numbers).all() else numbers
    return values


def _message(
    schema: Schema, example: Values, channels: Mapping[str, str], row: Row, stamp_ns: int, _: int
) -> Values:
    values = _fill(schema, example, {field: row[name] for field, name in channels.items()}, ())
    if schema.stamped:
        values['header'] = make_header(stamp_ns, example['header']['frame_id'])
    return values


def _fill(schema: Schema, example: Values, numbers: Row, path: Sequence[str]) -> Values:
    """Take numbers from the grid and text from the example. Other sequences stay empty."""
    values = {}
    for field in schema.fields:
        value = example[field.name]
        found = numbers.get('.'.join([*path, field.name]))
        if isinstance(field.type, Schema) and field.length is None:
            value = _fill(field.type, value, numbers, [*path, field.name])
        elif found is not None and field.dtype is not None:
            if field.length == VARIABLE:  # The channel is as wide as the longest message.
                found = found[: np.flatnonzero(~np.isnan(found)).max(initial=-1) + 1]
            if not field.dtype.startswith('float'):
                found = np.nan_to_num(found)
            value = found.astype(field.dtype)
            if field.length is None:
                value = value.item()
        elif field.length == VARIABLE and field.type not in ('string', 'wstring'):
            value = value[:0]
        values[field.name] = value
    return values

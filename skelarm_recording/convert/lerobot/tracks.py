"""The numbers of a channel or topic, each at the times of its own messages.

A grid holds a value until its next frame and drops those between frames, so sampling it a second
time would repeat and skip values. It is used only where a file has nothing else.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from skelarm_recording.formats.lerobot.layout import ACTION
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.recording.frames import JOINT_CHANNELS, flat_names
from skelarm_recording.recording.recording import Recording
from skelarm_recording.series.ages import is_new_sample
from skelarm_recording.series.run_series import RunSeries

#: Some times in seconds, and a number for each.
_Readings = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Track:
    """One number over time.

    Attributes
    ----------
    name
        What it is called in a dataset.
    channel, topic
        Where it comes from. Either may be empty.
    times, values
        Rising seconds on the recording's axis, and float32. They begin at its first value.
    joint
        If it is the position of a joint, that joint's name without a namespace.
    at_rest
        Of a command, its value until the first is sent, if it has one.
    """

    name: str
    channel: str
    topic: str
    times: np.ndarray
    values: np.ndarray
    joint: str = ''
    at_rest: float | None = None


def channel_tracks(recording: Recording, channel: str) -> list[Track]:
    """Return a track for each number of a channel."""
    meta = recording.channel_meta.get(channel, {})
    names = flat_names(channel, recording.grid.shapes[channel], meta)
    topics, joints = _columns_of(recording, channel, len(names))
    readings = _from_messages(recording, names) or _from_grid(recording, channel, topics)
    holds_positions = channel == 'q' or meta.get('field') == 'position'
    is_position = 'columns' in meta and (holds_positions or meta.get('feature') == ACTION)
    tracks = []
    for name, topic, joint, of_name in zip(names, topics, joints, readings, strict=True):
        if is_position:
            name = name.removeprefix(f'{channel}.')
        position_of = (joint or name) if is_position else ''
        tracks.append(Track(name, channel, topic, *_in_order(of_name), position_of))
    return tracks


def track_of(name: str, topic: str, times: np.ndarray, values: np.ndarray, joint: str) -> Track:
    """Return the track of a number that is in no channel."""
    return Track(name, '', topic, *_in_order([(times, values)]), joint)


def _columns_of(recording: Recording, channel: str, width: int) -> tuple[list[str], list[str]]:
    """Return the topic and the joint of each of a channel's numbers, or '' where it has none."""
    unknown = [''] * width
    if channel in JOINT_CHANNELS:
        meta = recording.channel_meta.get('q', {})
        topics = meta.get('topics', ())
        joints = meta.get('names', ())
        return (topics, joints) if len(topics) == len(joints) == width else (unknown, unknown)
    meta = recording.channel_meta.get(channel, {})
    topic = recording.metadata.topics.get(meta.get('topic', ''))
    if topic is None:
        return unknown, unknown
    has_joints = topic.type == JOINT_STATE and len(meta.get('columns', ())) == width
    return [topic.name] * width, meta['columns'] if has_joints else unknown


def _from_messages(recording: Recording, names: list[str]) -> list[list[_Readings]]:
    """Return the readings of each name, or nothing unless messages have them all."""
    series = RunSeries(recording, recording.grid)
    if not all(name in series.columns and series.readers(name) for name in names):
        return []
    readings: dict[str, list[_Readings]] = {name: [] for name in names}
    for named in series.read(names):
        readings[named.name].append((named.times, named.values))
    return list(readings.values()) if all(readings.values()) else []


def _from_grid(recording: Recording, channel: str, topics: list[str]) -> list[list[_Readings]]:
    """Return each number at the times of its messages if its age tells them, or of the frames."""
    shapes = recording.grid.shapes
    aged = recording.channel_meta.get('age', {}).get('columns', [])
    if not recording.metadata.topics:
        age_channel = ''
        age_columns = []
    elif channel in JOINT_CHANNELS and shapes.get('q_age') == shapes[channel]:
        age_channel = 'q_age'
        age_columns = list(range(len(topics)))
    elif all(topic in aged for topic in topics):
        age_channel = 'age'
        age_columns = [aged.index(topic) for topic in topics]
    else:
        age_channel = ''
        age_columns = []
    frames = recording.grid.read(list({channel, age_channel} - {''}))
    values = frames.channels[channel].reshape(len(frames.times), len(topics))
    if not age_channel:
        return [[(frames.times, column)] for column in values.T]
    readings = []
    for column, ages in zip(values.T, frames.channels[age_channel].T[age_columns], strict=True):
        times = frames.times - ages
        is_new = is_new_sample(times)
        readings.append([(times[is_new], column[is_new])])
    return readings


def _in_order(readings: list[_Readings]) -> _Readings:
    """Join readings in order of time, from the first that has a value."""
    times = np.concatenate([np.empty(0), *(times for times, _ in readings)])
    with np.errstate(over='ignore'):
        values = np.concatenate([np.empty(0), *(values for _, values in readings)]).astype(
            np.float32
        )
    order = np.argsort(times, kind='stable')
    order = order[np.logical_or.accumulate(np.isfinite(values[order]))]
    return times[order], values[order]

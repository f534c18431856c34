"""Lines that come from messages and not from the frames: poses, elements and latencies."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.plotting import series
from skelarm_recording.analysis.plotting.channels import (
    ROOT_POSITION,
    ROOT_ROTATION,
    Channel,
    channel,
)
from skelarm_recording.analysis.plotting.run import first_time_of
from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.kinematics import euler_angles
from skelarm_recording.series.batches import batches_near
from skelarm_recording.series.conditions import Condition, Name, name_text
from skelarm_recording.series.lines import unwrap
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.signals import JOINT_TOPICS, Signal
from skelarm_recording.series.timing import latencies

MAX_POSES = 4
_LEAST_POSE_STEP_S = 0.01

Interval = tuple[float, float]


class TimedLine(NamedTuple):
    """A channel's values at times of their own, in seconds and ascending."""

    channel: Channel
    times: np.ndarray
    values: np.ndarray
    reference: np.ndarray | None = None


class MessageLines(NamedTuple):
    """Lines to draw over time, and for each path the lines of its x, y and z."""

    lines: Sequence[TimedLine] = ()
    paths: Sequence[Sequence[TimedLine]] = ()


def message_name(recording: Recording, text: str) -> Name | None:
    """Return the name of a topic's latency or of an element in its messages, if `text` is one."""
    try:
        condition = Condition(text)
    except ParameterError:
        return None
    if recording.recorded_log is None or not condition.names:
        return None
    name = condition.names[0]
    if name_text(name) != text.replace('"', "'"):
        return None
    if name[0] == 'latency' and _topic_of(recording, name[1:]):
        return name
    topics = (_topic_of(recording, name[:count]) for count in range(1, len(name) - 1))
    return name if any(isinstance(part, int) for part in name) and any(topics) else None


def message_lines(
    recording: Recording,
    other: Recording | None,
    pairs: Sequence[str],
    names: Sequence[Name],
    window: Interval = (-math.inf, math.inf),
) -> MessageLines:
    """Read poses and named numbers.

    Parameters
    ----------
    other
        A run that gives each line a reference.
    pairs
        Coordinate frames, each pair as ``target:source``.
    names, window
        Numbers in messages, which are read only in and around these seconds.
    """
    if len(pairs) > MAX_POSES:
        raise ParameterError(f'a figure holds {MAX_POSES} poses, and --tf names {len(pairs)}')

    def read(run: Recording, shift: float = 0.0) -> list[TimedLine]:
        poses = [line for pair in pairs for line in _pose_lines(run, pair)]
        return poses + [
            _named_line(run, name, (window[0] - shift, window[1] - shift)) for name in names
        ]

    lines = read(recording)
    if other is not None and lines:
        shift = first_time_of(recording) - first_time_of(other)
        for number, (ours, theirs) in enumerate(zip(lines, read(other, shift), strict=True)):
            breaks = series.missing_frames(theirs.times)
            reference = series.resample(ours.times, theirs.times + shift, theirs.values, breaks)
            lines[number] = ours._replace(reference=reference)
    return MessageLines(lines, [lines[6 * n : 6 * n + 3] for n in range(len(pairs))])


def _pose_times(recording: Recording) -> np.ndarray:
    """Return the times of the frames, continued at their usual step to the last message."""
    times = recording.times
    times = np.sort(times[np.isfinite(times)])
    last = float(times[-1]) if len(times) else 0.0
    end = recording.end_of_messages
    if not end or end <= last:
        return times
    step = max(series.usual_step(times), _LEAST_POSE_STEP_S)
    return np.append(times, np.linspace(last, end, math.ceil((end - last) / step) + 1)[1:])


def _pose_lines(recording: Recording, pair: str) -> list[TimedLine]:
    # Gazebo's frames have '::' in their names.
    frames = re.split('(?<!:):(?!:)', pair)
    if len(frames) != 2 or not all(frames):
        raise ParameterError(f'--tf takes TARGET:SOURCE, such as map:tool0, and not {pair!r}')
    target, source = frames
    table = recording.transform(target, source, _pose_times(recording))
    if table['x'].isna().all():
        raise ParameterError(f'{recording.path}: at no frame is {source} known in {target}')
    angles = euler_angles(table[['qw', 'qx', 'qy', 'qz']].to_numpy())
    values = [*table[list(ROOT_POSITION)].to_numpy().T, *_continuous(angles)]
    group = f'{source} in {target}'
    times = table['time'].to_numpy()
    return [
        # Rounding errors would fill the panel of a pose that stands still.
        TimedLine(channel(f'{pair}.{axis}', axis, group, unit), times, column.round(12))
        for axis, unit, column in zip(
            ROOT_POSITION + ROOT_ROTATION, ['m'] * 3 + ['rad'] * 3, values, strict=True
        )
    ]


def _continuous(angles: np.ndarray) -> list[np.ndarray]:
    """Return roll, pitch and yaw without the half turns that they jump by as pitch passes 90°."""
    rows = np.flatnonzero(np.isfinite(angles).all(1))
    jumps = (np.cos(np.diff(angles[rows][:, [0, 2]], axis=0)) < 0).all(1)
    flipped = rows[1:][np.cumsum(jumps) % 2 == 1]
    angles = angles.copy()
    angles[flipped] = np.pi + angles[flipped] * [1, -1, 1]
    return list(map(unwrap, angles.T))


def _topic_of(recording: Recording, name: Name) -> str:
    signal = Signal(('age', *name), ())
    return next((topic for topic in recording.topics if signal.wants(topic, '')), '')


def _named_line(recording: Recording, name: Name, window: Interval) -> TimedLine:
    text = name_text(name)
    if message_name(recording, text) is None:
        raise ParameterError(f'{recording.path} has no messages for {text}')
    if name[0] == 'latency' and (topic := _topic_of(recording, name[1:])):
        described = channel(text, topic, 'Latency (receive time less stamp)', 'ms')
        times, seconds, _ = latencies(RunSeries(recording), topic, *window)
        values = 1000 * seconds
    else:
        place = next(n for n, part in enumerate(name) if isinstance(part, int))
        described = channel(text, name_text(name[place - 1 :]), name_text(name[:place]), '')
        times, values = _elements(recording, name, window)
    if not np.isfinite(values).any():
        where = '' if window == (-math.inf, math.inf) else ' in that time'
        raise ParameterError(f'{text} has a finite value in no message of {recording.path}{where}')
    order = np.argsort(times, kind='stable')
    return TimedLine(described, times[order], np.where(np.isinf(values), np.nan, values)[order])


def _elements(recording: Recording, name: Name, window: Interval) -> tuple[np.ndarray, np.ndarray]:
    signal = Signal(name, JOINT_TOPICS)
    signal.bind(recording.topics)
    times = [np.empty(0)]
    values = [np.empty(0)]
    for topic, read in signal.readers.items():
        for batch in batches_near(recording, topic, *window):
            rows, numbers = read(batch)
            if numbers.dtype == object:
                raise ParameterError(f'{name_text(name)} is text, which cannot be plotted')
            times.append((batch.time_ns[rows] - recording.start_ns) / NS_PER_S)
            values.append(numbers[:, 0])
    return np.concatenate(times), np.concatenate(values)

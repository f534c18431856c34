"""The poses that a name stands for: those of a topic, or of one tf frame in another."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import MetricError, ParameterError
from skelarm_recording.messages.packed_batch import stamps_of
from skelarm_recording.messages.topics import Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.poses import IDENTITY
from skelarm_recording.robot.tf_tree import ancestors
from skelarm_recording.series.conditions import Name, name_text
from skelarm_recording.series.run_series import RunSeries
from skelarm_recording.series.signals import topic_called

#: Where messages have a position and an orientation. A point has only the first.
_POSE_FIELDS = (
    ('pose.pose.position', 'pose.pose.orientation'),
    ('pose.position', 'pose.orientation'),
    ('position', 'orientation'),
    ('transform.translation', 'transform.rotation'),
    ('point', ''),
)


class Poses(NamedTuple):
    """Poses in order of their stamps.

    Attributes
    ----------
    stamps_ns
        As sent, whatever their clock; the receive time of a message that has none.
    times
        Seconds on the run's axis.
    values
        Of shape (7, N), as in `robot.poses`. The quaternions are as sent.
    """

    name: str
    stamps_ns: np.ndarray
    times: np.ndarray
    values: np.ndarray
    has_orientation: bool = True

    def take(self, rows: np.ndarray) -> Poses:
        """Return those that indices or a mask pick."""
        return self._replace(
            stamps_ns=self.stamps_ns[rows], times=self.times[rows], values=self.values[:, rows]
        )


def pose_name(text: str) -> Name:
    """Return the name of poses that are given as ``/a/odom``, ``a.odom`` or ``tf.map.a/base``."""
    return tuple(text.split('.') if text.startswith('tf.') else re.split('[./]', text.strip('/')))


def poses_named(run: RunSeries, name: Name) -> Poses:
    """Return at least one pose of a topic, or of ``tf.TARGET.SOURCE``. MetricError if none."""
    recording = run.recording
    if name[0] == 'tf' and len(name) == 3:
        poses = _of_frames(recording, str(name[1]), str(name[2]))
    elif name[0] == 'tf':
        raise ParameterError(f'{name_text(name)} must name two frames, as tf.map.base_link does')
    else:
        poses = _of_topic(run, recording.topics[topic_called(recording, name)])
    if not len(poses.times):
        raise MetricError(f'{poses.name} has no pose')
    return poses


def has_poses(topic: Topic) -> bool:
    """Return whether each message of a topic is a pose or a point."""
    return bool(_pose_paths(topic))


def _pose_paths(topic: Topic) -> list[tuple[str, ...]]:
    numbers = {path for path, field in topic.schema.leaves if field.dtype and field.length is None}
    for position, orientation in _POSE_FIELDS:
        paths = [(*position.split('.'), axis) for axis in 'xyz']
        paths += [(*orientation.split('.'), axis) for axis in 'xyzw' if orientation]
        if numbers.issuperset(paths):
            return paths
    return []


def _of_topic(run: RunSeries, topic: Topic) -> Poses:
    if not (paths := _pose_paths(topic)):
        raise MetricError(f'{topic.name} is a {topic.type}, which has no pose')
    timing = [np.empty((2, 0), np.int64)]
    values = [np.empty((7, 0))]
    for batch in run.batches(topic.name):
        stamps_ns = stamps_of(batch) if topic.schema.stamped else batch.time_ns
        stamps_ns = np.where(stamps_ns == 0, batch.time_ns, stamps_ns)
        timing.append(np.delete([stamps_ns, batch.time_ns], list(batch.columns.errors), axis=1))
        values.append(IDENTITY.repeat(len(batch.columns), axis=1))
        values[-1][: len(paths)] = [batch.columns[path] for path in paths]
    stamps_ns, times_ns = np.hstack(timing)
    times = (times_ns - run.recording.start_ns) / NS_PER_S
    poses = Poses(topic.name, stamps_ns, times, np.hstack(values), len(paths) == 7)
    is_in_order = (np.diff(stamps_ns) >= 0).all()
    return poses if is_in_order else poses.take(np.argsort(stamps_ns, kind='stable'))


def _of_frames(recording: Recording, target: str, source: str) -> Poses:
    """The poses are at the stamps of the link between the frames that is sent most often."""
    tree = recording.transform_tree
    target = target.removeprefix('/')
    source = source.removeprefix('/')
    between = sorted(ancestors(tree.links, source) ^ ancestors(tree.links, target))
    stamped = (tree.links[frame].times for frame in between if frame in tree.links)
    times = np.unique(
        max((link_times for link_times in stamped if link_times is not None), key=len, default=[])
    )
    try:
        values = tree.lookup(target, source, times).T
    except ParameterError as error:
        raise MetricError(str(error), str(error).partition('. The tree is')[0]) from None
    if not len(times):
        raise MetricError(f'{source} does not move in {target}, so its poses have no stamps')
    stamps_ns = recording.start_ns + np.round(times * NS_PER_S).astype(np.int64)
    poses = Poses(f'{source} in {target}', stamps_ns, times, values)
    return poses.take(np.isfinite(values).all(axis=0))

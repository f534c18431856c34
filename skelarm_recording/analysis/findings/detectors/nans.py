"""Fields that had values, and turn NaN."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields
from skelarm_recording.analysis.findings.detectors.summaries import Episodes
from skelarm_recording.analysis.findings.finding import Finding, listed
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.series.field_names import channels_of

FLOAT_TYPES = ('float32', 'float64')
#: In these NaN is a value, such as no command or no echo; or they are only maps and drawings.
_EXEMPT_TYPES = (
    'control_msgs/',
    'sensor_msgs/msg/Range',
    'nav_msgs/msg/OccupancyGrid',
    'visualization_msgs/',
)


def float_fields(topic: Topic) -> list[str]:
    """Return the dotted fields of a topic in which NaN would be a fault."""
    if topic.type.startswith(_EXEMPT_TYPES):
        return []
    leaves = topic.schema.leaves
    return ['.'.join(path) for path, own in leaves if own.type in FLOAT_TYPES]


class Nans:
    """Watches one topic. A field that is NaN from its start is one that is not measured."""

    def __init__(self, topic: Topic) -> None:
        self._name = topic.name
        self._fields = float_fields(topic)
        self._has_joints = is_standard(topic, JOINT_STATE)
        self._had_value: dict[object, np.ndarray] = {}
        self._turned: dict[str, None] = {}
        self._episodes = Episodes()

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
        is_wrong = np.zeros(len(fields), bool)
        for name in self._fields:
            if self._has_joints:
                for joints, rows, values in fields.joints(name):
                    if len(joints) == values.shape[1]:
                        labels = tuple(f'{name}.{joint}' for joint in joints)
                        is_wrong[rows] |= self._turned_in(labels, np.isnan(values))
            else:
                is_wrong |= self._turned_in((name,), _is_nan(fields[name])[:, None])
        self._episodes.add(fields.times, is_wrong)

    def _turned_in(self, labels: tuple[str, ...], is_nan: np.ndarray) -> np.ndarray:
        """Tell which rows have a NaN in a column that had a value before."""
        if not is_nan.any():
            self._had_value[labels] = np.ones(len(labels), bool)
            return is_nan[:, 0]
        had_value = np.logical_or.accumulate(~is_nan) | self._had_value.get(labels, False)
        self._had_value[labels] = had_value[-1].copy()
        turned = is_nan & had_value
        self._turned.update((labels[place], None) for place in np.flatnonzero(turned.any(axis=0)))
        return turned.any(axis=1)

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each stretch of messages."""
        channels = channels_of(self._name, list(self._turned))
        for each in self._episodes.finish():
            count = 'one message' if each.count == 1 else f'{each.count:,} messages'
            text = f'{self._name} turns NaN for {count}, in {listed(self._turned, 4)}'
            times = each.start, each.end, each.start
            yield Finding(*times, 'nan', 'ERROR', text, channels, subject=self._name)


def _is_nan(column: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Tell in which messages a field is NaN. A sequence must be so throughout, as rays miss."""
    if not isinstance(column, np.ndarray):
        return np.array([len(own) > 0 and np.isnan(own).all() for own in column], bool)
    if column.ndim == 1:
        return np.isnan(column)
    found = np.isnan(column[:, :1]).any(axis=1)
    found[found] = np.isnan(column[found]).all(axis=1)
    return found

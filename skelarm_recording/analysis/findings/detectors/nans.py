"""Fields that had values, and turn NaN."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Finding, Results, listed
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import FaultStreaks, Slices
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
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
    return ['.'.join(path) for path, leaf in leaves if leaf.type in FLOAT_TYPES]


class Nans(Watcher):
    """Watches one topic. A field that is NaN from its start is one that is not measured."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self._fields = float_fields(topic)
        self._has_joints = is_standard(topic, JOINT_STATE)
        self._had_value: dict[object, np.ndarray] = {}
        self._turned: dict[str, None] = {}
        self._streaks = FaultStreaks()

    @staticmethod
    def suits(topic: Topic) -> bool:
        return bool(float_fields(topic)) and not topic.is_bulky

    def add(self, fields: Fields) -> None:
        is_wrong = np.zeros(len(fields), bool)
        for name in self._fields:
            if self._has_joints:
                for joints, rows, values in fields.joints(name):
                    if len(joints) == values.shape[1]:
                        labels = tuple(f'{name}.{joint}' for joint in joints)
                        is_wrong[rows] |= self._turned_in(labels, np.isnan(values))
            else:
                is_wrong |= self._turned_in((name,), _is_nan(fields[name])[:, None])
        self._streaks.add(fields.times, is_wrong)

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
        name = self.topic.name
        channels = channels_of(name, list(self._turned))
        for each in self._streaks.finish():
            count = 'one message' if each.count == 1 else f'{each.count:,} messages'
            text = f'{name} turns NaN for {count}, in {listed(self._turned, 4)}'
            yield Finding(
                each.start, each.end, each.start, 'nan', 'ERROR', text, channels, subject=name
            )


def _is_nan(column: np.ndarray | list[np.ndarray]) -> np.ndarray:
    """Tell in which messages a field is NaN. A sequence must be so throughout, as rays miss."""
    if not isinstance(column, np.ndarray):
        return np.array([len(values) > 0 and np.isnan(values).all() for values in column], bool)
    if column.ndim == 1:
        return np.isnan(column)
    found = np.isnan(column[:, :1]).any(axis=1)
    found[found] = np.isnan(column[found]).all(axis=1)
    return found


def _judge(survey: Survey) -> Results:
    watchers = survey.watchers(Nans)
    for nans in watchers.values():
        yield from nans.findings()
    bulky = [name for name, watched in survey.topics.items() if watched.topic.is_bulky]
    yield from coverage_of('nan', 'fields that turn NaN', watchers, bulky, 'pixels and points')


DETECTOR = Detector(_judge, {'nan': 'NaN values'}, watchers=(Nans,))

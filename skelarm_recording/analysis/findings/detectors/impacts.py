"""A blow that an IMU or a force sensor feels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector, coverage_of
from skelarm_recording.analysis.findings.finding import Finding, Results
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import (
    MAX_FINDINGS,
    Peaks,
    Slices,
    true_ranges,
)
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.messages.topics import Topic
from skelarm_recording.series.field_names import axes, channels_of, has_fields


class _Sense(NamedTuple):
    field: str
    least: float
    unit: str


_SENSES = {
    'sensor_msgs/msg/Imu': _Sense('linear_acceleration', 10.0, 'm/s²'),
    'geometry_msgs/msg/WrenchStamped': _Sense('wrench.force', 50.0, 'N'),
}
#: On legs or rough ground jolts are usual, so a blow must also be this many times those.
_OVER_USUAL = 4
_USUAL_PERCENTILE = 90
#: A jolt is the distance from the mean of this many messages before.
_RECENT = 16
#: Ringing and bounces within this many seconds belong to one blow.
_RINGING_S = 1.0
_RULE = (
    f'sudden changes of over {" or ".join(f"{s.least:g} {s.unit}" for s in _SENSES.values())}, '
    f'and {_OVER_USUAL} times the usual jolts'
)


class Impacts(Watcher):
    """Keeps the greatest jolt in each slice."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self._sense = _SENSES[topic.type]
        self._jolts = Peaks(slices)
        self._recent = np.empty((0, 3))

    @staticmethod
    def suits(topic: Topic) -> bool:
        return topic.type in _SENSES and has_fields(topic, *axes(_SENSES[topic.type].field))

    def add(self, fields: Fields) -> None:
        vectors = fields.matrix(axes(self._sense.field))
        is_known = np.isfinite(vectors).all(axis=1)
        values = np.concatenate([self._recent, vectors[is_known]])
        self._recent = values[-_RECENT:].copy()
        if (count := len(values) - _RECENT) > 0:
            sums = np.cumsum(np.vstack([np.zeros(3), values[:-1]]), axis=0)
            means = (sums[_RECENT:] - sums[:-_RECENT]) / _RECENT
            jolts = np.linalg.norm(values[_RECENT:] - means, axis=1)
            self._jolts.add(fields.times[is_known][-count:], jolts)

    def findings(self) -> Iterator[Finding]:
        """Yield a finding for each blow."""
        name = self.topic.name
        jolts = self._jolts.values
        sense = self._sense
        if np.isnan(jolts).all():
            return
        known = np.sort(jolts[~np.isnan(jolts)])
        usual = known[(len(known) - 1) * _USUAL_PERCENTILE // 100]
        is_blow = jolts > max(sense.least, _OVER_USUAL * usual)
        ringing = np.ones(int(_RINGING_S / self.slices.width) + 1)
        for first, end in true_ranges(np.convolve(is_blow, ringing) > 0)[:MAX_FINDINGS]:
            places = first + np.flatnonzero(is_blow[first:end])
            worst = places[jolts[places].argmax()]
            start, stop, peak = self._jolts.times[[places[0], places[-1], worst]].tolist()
            text = f'{name} feels an impact of {jolts[worst]:.3g} {sense.unit}'
            channels = channels_of(name, axes(sense.field))
            yield Finding(start, stop, peak, 'impact', 'ERROR', text, channels, subject=name)


def _judge(survey: Survey) -> Results:
    watchers = survey.watchers(Impacts)
    for impacts in watchers.values():
        yield from impacts.findings()
    yield from coverage_of('impact', _RULE, watchers)


DETECTOR = Detector(_judge, {'impact': 'impacts'}, watchers=(Impacts,))

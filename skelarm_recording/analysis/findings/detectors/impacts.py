"""A blow that an IMU or a force sensor feels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields
from skelarm_recording.analysis.findings.detectors.summaries import (
    MAX_EPISODES,
    Peaks,
    Slices,
    runs_of,
)
from skelarm_recording.analysis.findings.finding import Finding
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
RULE = (
    f'sudden changes of over {" or ".join(f"{s.least:g} {s.unit}" for s in _SENSES.values())}, '
    f'and {_OVER_USUAL} times the usual jolts'
)


def feels_impacts(topic: Topic) -> bool:
    """Return whether a topic is of a type that `Impacts` knows."""
    return topic.type in _SENSES and has_fields(topic, *axes(_SENSES[topic.type].field))


class Impacts:
    """Watches one topic."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        self._name = topic.name
        self._sense = _SENSES[topic.type]
        self._slices = slices
        self._jolts = Peaks(slices)
        self._recent = np.empty((0, 3))

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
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
        jolts = self._jolts.values
        sense = self._sense
        if np.isnan(jolts).all():
            return
        known = np.sort(jolts[~np.isnan(jolts)])
        usual = known[(len(known) - 1) * _USUAL_PERCENTILE // 100]
        is_blow = jolts > max(sense.least, _OVER_USUAL * usual)
        ringing = np.ones(int(_RINGING_S / self._slices.width) + 1)
        for first, end in runs_of(np.convolve(is_blow, ringing) > 0)[:MAX_EPISODES]:
            places = first + np.flatnonzero(is_blow[first:end])
            worst = places[jolts[places].argmax()]
            start, stop, peak = self._jolts.times[[places[0], places[-1], worst]].tolist()
            text = f'{self._name} feels an impact of {jolts[worst]:.3g} {sense.unit}'
            channels = channels_of(self._name, axes(sense.field))
            yield Finding(start, stop, peak, 'impact', 'ERROR', text, channels, subject=self._name)

"""Each link of a tf topic on its own: one that stops while others go on, jumps, or turns NaN."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector
from skelarm_recording.analysis.findings.detectors.gaps import gap_findings, topic_gaps
from skelarm_recording.analysis.findings.detectors.jumps import PoseTrack
from skelarm_recording.analysis.findings.detectors.slowdowns import slowdown_findings
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.analysis.findings.survey.arrivals import ArrivalTimes, Silence
from skelarm_recording.analysis.findings.survey.fields import Fields
from skelarm_recording.analysis.findings.survey.summaries import FaultStreaks, Slices
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.analysis.findings.survey.watched import Watcher
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import TF_MESSAGE, Topic
from skelarm_recording.sampling.habits import Habit, habit_of
from skelarm_recording.series.field_names import axes

_POSE = [*axes('transform.translation'), *axes('transform.rotation', 'xyzw')]
_FIELDS = [tuple(name.split('.')) for name in ('header.frame_id', 'child_frame_id', *_POSE)]
_MAX_LINKS = 1000


@dataclass
class _WatchedLink:
    parent: str
    child: str
    arrivals: ArrivalTimes = field(default_factory=ArrivalTimes)
    track: PoseTrack = field(default_factory=PoseTrack)
    nans: FaultStreaks = field(default_factory=FaultStreaks)

    @property
    def name(self) -> str:
        return f'{self.parent} -> {self.child}'


class Links(Watcher):
    """Watches one topic of ``TFMessage``."""

    def __init__(self, topic: Topic, slices: Slices) -> None:
        super().__init__(topic, slices)
        self.name = topic.name
        self.links: dict[tuple[str, str], _WatchedLink] = {}
        self._has_too_many = False

    @staticmethod
    def suits(topic: Topic) -> bool:
        return is_standard(topic, TF_MESSAGE)

    def add(self, fields: Fields) -> None:
        lengths, columns = fields.columns.elements(('transforms',), _FIELDS)
        parents, children, *pose_columns = columns
        times = np.repeat(fields.received, lengths)
        poses = np.array(pose_columns, float)
        numbers = {child: number for number, child in enumerate(dict.fromkeys(children))}
        owners = np.fromiter(map(numbers.__getitem__, children), np.int32, len(children))
        for child, number in numbers.items():
            rows = np.flatnonzero(owners == number)
            key = parents[rows[0]].lstrip('/'), child.lstrip('/')
            if key not in self.links:
                if len(self.links) == _MAX_LINKS:
                    self._has_too_many = True
                    continue
                self.links[key] = _WatchedLink(*key)
            link = self.links[key]
            link_times = times[rows]
            link_poses = poses.take(rows, axis=1).T
            link.arrivals.add(link_times)
            link.track.add(link_times, link_poses)
            link.nans.add(link_times, np.isnan(link_poses.sum(axis=1)))

    def results(
        self, tree: Collection[_WatchedLink], gaps: Sequence[Silence], end: float
    ) -> Results:
        """Yield what was found, given the links of all tf, the topic's gaps and the run's end."""
        steady = []
        uneven = []
        placed = []
        for link in self.links.values():
            yield from _nan_findings(link)
            if _is_sighting(link, tree):
                uneven.append(link.name)
                continue
            if link.track.travels:
                placed.append(link.name)
                below = (other.track for other in tree if other.parent == link.child)
                carried = next((track for track in below if track.travels), None)
                yield from link.track.findings(link.name, carried)
            if habit_of(None, link.arrivals.health.rhythm) is not Habit.STEADY:
                uneven.append(link.name)
                continue
            steady.append(link.name)
            link_gaps = link.arrivals.gaps(end)
            alone = [gap for gap in link_gaps if not _is_covered(gap, gaps, link.arrivals)]
            yield from gap_findings(link.name, alone, end, link.arrivals)
            yield from slowdown_findings(link.name, link.arrivals, link_gaps) or ()
        for kind, names in (('gap', steady), ('rate', steady), ('jump', placed)):
            if names:
                yield Coverage(kind, True, f'the links {listed(names)} of {self.name}')
        if uneven:
            reason = 'not steady, or something that the robot sees'
            yield Coverage('gap', False, f'the links {listed(uneven)} of {self.name}: {reason}')
        if self._has_too_many:
            yield Coverage('gap', False, f'{self.name}: the links after its first {_MAX_LINKS}')


def _is_sighting(link: _WatchedLink, tree: Collection[_WatchedLink]) -> bool:
    """Tell whether a link is a free end that moves about a part of the robot, like a tag."""
    if not link.track.travels or any(other.parent == link.child for other in tree):
        return False
    return any(other.child == link.parent and not other.track.travels for other in tree)


def _is_covered(gap: Silence, topic_gaps: Sequence[Silence], arrivals: ArrivalTimes) -> bool:
    """Tell whether a link was silent only while its whole topic was."""
    slack = 2 * arrivals.health.rhythm.period + 0.5
    return any(start - slack <= gap[0] and gap[1] <= end + slack for start, end in topic_gaps)


def _nan_findings(link: _WatchedLink) -> Iterator[Finding]:
    for each in link.nans.finish():
        text = f'{link.name} turns NaN for {each.count:,} transforms'
        yield Finding(each.start, each.end, each.start, 'nan', 'ERROR', text, subject=link.name)


def _judge(survey: Survey) -> Results:
    watchers = survey.watchers(Links)
    tree = [link for watcher in watchers.values() for link in watcher.links.values()]
    for name, watcher in watchers.items():
        if name in survey.steady:
            yield from watcher.results(tree, topic_gaps(survey, name), survey.end)


DETECTOR = Detector(_judge, kinds={}, watchers=(Links,))

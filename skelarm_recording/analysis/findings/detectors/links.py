"""Each link of a tf topic on its own: one that stops while others go on, jumps, or turns NaN."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from skelarm_recording.analysis.findings.detectors.fields import Fields
from skelarm_recording.analysis.findings.detectors.jumps import Track
from skelarm_recording.analysis.findings.detectors.summaries import Episodes
from skelarm_recording.analysis.findings.detectors.timing import Arrivals, Span, gap_findings
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.habits import Habit, habit_of
from skelarm_recording.series.field_names import axes

_POSE = [*axes('transform.translation'), *axes('transform.rotation', 'xyzw')]
_FIELDS = [tuple(name.split('.')) for name in ('header.frame_id', 'child_frame_id', *_POSE)]
_MAX_LINKS = 1000


@dataclass
class _Link:
    parent: str
    child: str
    arrivals: Arrivals = field(default_factory=Arrivals)
    track: Track = field(default_factory=Track)
    nans: Episodes = field(default_factory=Episodes)

    @property
    def name(self) -> str:
        return f'{self.parent} -> {self.child}'


class Links:
    """Watches one topic of ``TFMessage``."""

    def __init__(self, topic: Topic) -> None:
        self.name = topic.name
        self.links: dict[tuple[str, str], _Link] = {}
        self._has_too_many = False

    def add(self, fields: Fields) -> None:
        """Take the next messages."""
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
                self.links[key] = _Link(*key)
            link = self.links[key]
            own_times = times[rows]
            own_poses = poses.take(rows, axis=1).T
            link.arrivals.add(own_times)
            link.track.add(own_times, own_poses)
            link.nans.add(own_times, np.isnan(own_poses.sum(axis=1)))

    def results(self, others: Collection[Links], gaps: Sequence[Span], end: float) -> Results:
        """Yield what was found, given all tf topics, this one's own gaps, and the run's end."""
        tree = [link for own in others for link in own.links.values()]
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
                below = (own for own in tree if own.parent == link.child and own.track.travels)
                yield from link.track.findings(link.name, next((o.track for o in below), None))
            if habit_of(None, link.arrivals.health.rhythm) is not Habit.STEADY:
                uneven.append(link.name)
                continue
            steady.append(link.name)
            own_gaps = link.arrivals.gaps(end)
            alone = [gap for gap in own_gaps if not _is_covered(gap, gaps, link.arrivals)]
            yield from gap_findings(link.name, alone, end, link.arrivals)
            yield from link.arrivals.slowdowns(link.name, own_gaps) or ()
        for kind, names in (('gap', steady), ('rate', steady), ('jump', placed)):
            if names:
                yield Coverage(kind, True, f'the links {listed(names)} of {self.name}')
        if uneven:
            reason = 'not steady, or something that the robot sees'
            yield Coverage('gap', False, f'the links {listed(uneven)} of {self.name}: {reason}')
        if self._has_too_many:
            yield Coverage('gap', False, f'{self.name}: the links after its first {_MAX_LINKS}')


def _is_sighting(link: _Link, tree: Collection[_Link]) -> bool:
    """Tell whether a link is a free end that moves about a part of the robot, like a tag."""
    if not link.track.travels or any(own.parent == link.child for own in tree):
        return False
    return any(own.child == link.parent and not own.track.travels for own in tree)


def _is_covered(gap: Span, topic_gaps: Sequence[Span], arrivals: Arrivals) -> bool:
    """Tell whether a link was silent only while its whole topic was."""
    slack = 2 * arrivals.health.rhythm.period + 0.5
    return any(start - slack <= gap[0] and gap[1] <= end + slack for start, end in topic_gaps)


def _nan_findings(link: _Link) -> Iterator[Finding]:
    for each in link.nans.finish():
        text = f'{link.name} turns NaN for {each.count:,} transforms'
        yield Finding(each.start, each.end, each.start, 'nan', 'ERROR', text, subject=link.name)

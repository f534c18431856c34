"""The findings of a survey, and for each kind what was and was not looked at."""

from __future__ import annotations

import collections
import statistics
from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors import frozen, impacts, jumps, stamps, timing
from skelarm_recording.analysis.findings.detectors.motion import base_motion, stuck_findings
from skelarm_recording.analysis.findings.detectors.survey import Survey
from skelarm_recording.analysis.findings.detectors.timing import Span, gap_findings
from skelarm_recording.analysis.findings.detectors.watched import Watched
from skelarm_recording.analysis.findings.finding import Coverage, Results, listed
from skelarm_recording.messages.topics import TF_MESSAGE
from skelarm_recording.recording.loss_spans import loss_spans
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import (
    GAP_PERIODS,
    MIN_GAP_S,
    MIN_INTERVALS,
    Habit,
    gaps_in,
    habit_of,
    is_sensor,
    reported_habit,
)
from skelarm_recording.series.joint_topics import recorded_commands

_GAP_RULE = f'silences of over {MIN_GAP_S:g} s and {GAP_PERIODS} usual periods'
_MESSAGE_KINDS = ('late', 'rate', 'stamps', 'frozen', 'nan', 'jump', 'impact', 'stuck')
#: With fewer stamped topics, none can be told to be the odd one.
_MIN_CLOCKS = 3


class Verdicts:
    """Judges what a survey has kept of a run."""

    def __init__(self, recording: Recording, survey: Survey) -> None:
        self._recording = recording
        self._reports = recording.metadata.health.get('topics', {})
        self._survey = survey
        self._topics = self._survey.topics
        self._joint_commands = recorded_commands(recording)
        self._gaps: dict[str, list[Span]] = {}
        self._steady = {
            name: own for name, own in self._topics.items() if self._habit(name) is Habit.STEADY
        }

    def results(self) -> Results:
        """Yield all findings and coverage."""
        yield from self._silences()
        if not self._recording.recorded_log:
            for kind in _MESSAGE_KINDS:
                yield Coverage(kind, False, 'the file holds no messages')
            return
        for name, own in self._topics.items():
            if own.damage:
                yield Coverage('recording', False, f'{name} was read in part: {own.damage}')
        yield from self._late_starts()
        yield from self._rates()
        yield from self._stamps()
        yield from self._frozen()
        yield from self._values()
        speeds = [own.speed for own in self._topics.values() if own.speed]
        yield from stuck_findings(speeds, self._survey.slices)
        trees = [own.links for own in self._topics.values() if own.links]
        for name, own in self._steady.items():
            if own.links:
                yield from own.links.results(trees, self._gaps.get(name, []), self._survey.end)

    def _habit(self, name: str) -> Habit:
        """Return the habit in the health report, unless the messages tell more than it could."""
        report = self._reports.get(name, {})
        watched = self._topics.get(name)
        if not watched:
            return reported_habit(name, report)
        if name in self._joint_commands:
            return Habit.ON_DEMAND
        # A report has the habit of a run's first part, which may be too short to show one.
        if report.get('habit') == Habit.STEADY.value:
            return Habit.STEADY
        return habit_of(watched.topic, watched.arrivals.health.rhythm)

    def _is_thinned(self, name: str) -> bool:
        report = self._reports.get(name, {})
        missing = report.get('received', 0) - (report.get('stored') or 0)
        return missing > (report.get('dropped') or 0) + (report.get('damaged') or 0)

    def _gaps_of(self, name: str) -> list[Span]:
        """Return the gaps of the health report, or else those that the messages show."""
        report = self._reports.get(name, {})
        watched = self._topics.get(name)
        stored = [(gap[0], gap[-1]) for gap in report.get('gaps', ()) if gap]
        if report.get('habit') == Habit.STEADY.value or not watched or self._is_thinned(name):
            return stored
        # A longer one than the recorder saw is a pause of the recorder.
        longest = report.get('longest_gap', np.inf) + MIN_GAP_S
        measured = [(a, b) for a, b in watched.arrivals.gaps(self._survey.end) if b - a <= longest]
        new = [(a, b) for a, b in measured if not any(c < (a + b) / 2 < d for c, d in stored)]
        return sorted(stored + new)

    def _silences(self) -> Results:
        recording = self._recording
        names = sorted({*self._reports, *recording.metadata.topics})
        if not names:
            yield from self._silent_frames()
            return
        checked = []
        skipped = collections.defaultdict(list)
        for name in names:
            report = self._reports.get(name, {})
            watched = self._topics.get(name)
            count = report.get('received', watched.arrivals.health.received if watched else 0)
            if (habit := self._habit(name)) is not Habit.STEADY:
                skipped[f'{habit.value}, so silence is no fault'].append(name)
                continue
            if count <= MIN_INTERVALS:
                skipped['too few messages'].append(name)
                continue
            if 'habit' not in report and (not watched or self._is_thinned(name)):
                skipped['only gaps of over 1 s, as the file lacks some messages'].append(name)
            else:
                checked.append(name)
            gaps = self._gaps[name] = self._gaps_of(name)
            arrivals = watched.arrivals if watched else None
            yield from gap_findings(name, gaps, self._survey.end or recording.duration(), arrivals)
        if checked:
            yield Coverage('gap', True, f'{_GAP_RULE} in {listed(checked)}')
        for reason, own in skipped.items():
            yield Coverage('gap', False, f'{listed(own)}: {reason}')

    def _silent_frames(self) -> Results:
        gaps = gaps_in(self._recording.times)
        if gaps is None:
            yield Coverage('gap', False, 'the frames: no steady rate')
        else:
            yield Coverage('gap', True, f'{_GAP_RULE} in the frames')
            yield from gap_findings('the frames', gaps, np.inf)

    def _with_rhythm(self) -> Iterator[tuple[str, Watched]]:
        for name, own in self._steady.items():
            if own.arrivals.health.rhythm.period and not self._is_thinned(name):
                yield name, own

    def _late_starts(self) -> Results:
        topics = dict(self._with_rhythm())
        if len(topics) < 2:
            yield Coverage('late', False, 'it takes two steady topics')
            return
        start = max(min(own.arrivals.first for own in topics.values()), 0.0)
        for name, own in topics.items():
            # What is no sensor and also ends early was there for one task.
            if is_sensor(own.topic) or not own.arrivals.gaps(self._survey.end):
                yield from own.arrivals.late_start(name, start)
        rule = f'a first message over {timing.LATE_START_S:g} s into the run'
        yield Coverage('late', True, f'{rule}, in {listed(topics)}')

    def _rates(self) -> Results:
        checked = []
        for name, own in self._with_rhythm():
            # The rate of tf is that of its links. Lost messages are a finding of their own.
            if own.topic.type == TF_MESSAGE or loss_spans(self._reports.get(name, {})):
                continue
            found = own.arrivals.slowdowns(name, own.arrivals.gaps(self._survey.end))
            if found is not None:
                checked.append(name)
                yield from found
        rule = f'under {timing.SLOW_SHARE:.0%} of the first rate for {timing.SLOW_S:g} s'
        left = [n for n, own in self._steady.items() if n not in checked and not own.links]
        yield from _coverage('rate', rule, checked, left, 'too short, or not all in the file')

    def _stamps(self) -> Results:
        stamped = {name: own.stamps for name, own in self._steady.items() if own.stamps}
        ages = {name: age for name, own in stamped.items() if (age := own.usual_age()) is not None}
        common = statistics.median(ages.values()) if len(ages) >= _MIN_CLOCKS else None
        for name, age in ages.items():
            yield from stamped[name].findings(age, common)
        rule = f'an age on arrival that changes by over {stamps.OFFSET_S:g} s'
        left = [name for name in stamped if name not in ages]
        yield from _coverage('stamps', rule, list(ages), left, 'too short, or on another clock')

    def _frozen(self) -> Results:
        base = base_motion([own.speed for own in self._topics.values() if own.speed])
        moves = [own.joints.is_moving() for own in self._steady.values() if own.joints]
        joints = np.any(moves, axis=0) if moves else None
        checked = []
        left = []
        sampled = []
        for name, own in self._steady.items():
            if own.is_video and not own.topic.is_encoded_images:  # Equal pictures differ in it.
                left.append(name)
                continue
            if not own.repeats:
                continue
            yield from own.repeats.findings(base, joints)
            if own.repeats.sees_surroundings:
                has_evidence = own.repeats.is_noisy or base is not None or joints is not None
            elif own.joints:
                has_evidence = 'velocity' in own.joints.fields
            else:
                has_evidence = own.repeats.is_noisy or own.speed is not None
            if not has_evidence:
                left.append(name)
            elif own.topic.is_bulky:
                sampled.append(name)
            else:
                checked.append(name)
        rule = f'the same data for {frozen.FROZEN_S:g} s'
        checked += (
            f'{name} (a message each {self._survey.sample_step:.2g} s)' for name in sampled
        )
        yield from _coverage('frozen', rule, checked, left, 'nothing shows when it should change')

    def _values(self) -> Results:
        floats = []
        senses = []
        poses = []
        for name, own in self._topics.items():
            if own.nans:
                floats.append(name)
                yield from own.nans.findings()
            if own.impacts:
                senses.append(name)
                yield from own.impacts.findings()
            if own.poses and own.poses.is_mixed:
                yield Coverage('jump', False, f'{name}: it alternates between several poses')
            elif own.poses and name not in self._steady and own.topic.type == jumps.POSE_STAMPED:
                yield Coverage('jump', False, f'{name}: it is sent on demand, as goals are')
            elif own.poses:
                poses.append(name)
                yield from own.poses.findings()
        bulky = [name for name, own in self._topics.items() if own.topic.is_bulky]
        yield from _coverage('nan', 'fields that turn NaN', floats, bulky, 'pixels and points')
        yield from _coverage('impact', impacts.RULE, senses)
        rule = f'steps of {jumps.JUMP_M:g} m or {jumps.JUMP_RAD:g} rad beyond the motion so far'
        yield from _coverage('jump', rule, poses)


def _coverage(
    kind: str, rule: str, checked: list[str], left: list[str] | None = None, reason: str = ''
) -> Iterator[Coverage]:
    if checked:
        yield Coverage(kind, True, f'{rule}, in {listed(checked)}')
    if left:
        yield Coverage(kind, False, f'{listed(left)}: {reason}')
    if not (checked or left):
        yield Coverage(kind, False, 'no topic is of a type that shows it')

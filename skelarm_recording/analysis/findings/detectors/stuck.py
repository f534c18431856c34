"""A base that is commanded and does not move."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.analysis.findings.detectors.detector import Detector
from skelarm_recording.analysis.findings.finding import Coverage, Finding, Results, listed
from skelarm_recording.analysis.findings.survey.motion import MOVING_SPEED, BaseSpeed
from skelarm_recording.analysis.findings.survey.summaries import Slices, true_ranges
from skelarm_recording.analysis.findings.survey.survey import Survey
from skelarm_recording.series.base_velocity import ODOMETRY, TWIST
from skelarm_recording.series.field_names import channels_of

#: A base is stuck if it makes under this share of the commanded speed, for this many seconds.
STUCK_SHARE = 0.2
STUCK_S = 2.0


def _judge(survey: Survey) -> Results:
    slices = survey.slices
    bases = survey.watchers(BaseSpeed).values()
    measured = {base: base.speeds() for base in bases if base.topic.type == ODOMETRY}
    measured = {base: speeds for base, speeds in measured.items() if not np.isnan(speeds).all()}
    commands = [base for base in bases if base.topic.type != ODOMETRY]
    if not (measured and commands):
        yield Coverage('stuck', False, 'it takes an Odometry topic and a velocity command')
        return
    pairs = []
    unfollowed = []
    for command in commands:
        wanted = command.speeds()
        agreement = {
            base: np.count_nonzero((wanted > MOVING_SPEED) & (speeds > STUCK_SHARE * wanted))
            for base, speeds in measured.items()
        }
        odometry = max(agreement, key=agreement.__getitem__)
        # A twist that no base ever follows may be meant for an arm or a gimbal.
        is_only_one = len(commands) == 1 and command.topic.type == TWIST
        if agreement[odometry] * slices.width < 1 and not is_only_one:
            unfollowed.append(command.topic.name)
            continue
        pairs.append(f'{command.topic.name} against {odometry.topic.name}')
        yield from _stuck(command, odometry, slices)
    if pairs:
        rule = f'under {STUCK_SHARE:.0%} of the commanded speed for {STUCK_S:g} s'
        yield Coverage('stuck', True, f'{rule}: {listed(pairs)}')
    if unfollowed:
        yield Coverage('stuck', False, f'{listed(unfollowed)}: no odometry ever follows it')


def _stuck(command: BaseSpeed, odometry: BaseSpeed, slices: Slices) -> Iterator[Finding]:
    wanted = command.speeds()
    speeds = odometry.speeds()
    name = command.topic.name
    channels = channels_of(name, command.fields)
    channels += channels_of(odometry.topic.name, odometry.fields)
    is_stuck = (wanted > MOVING_SPEED) & (speeds < STUCK_SHARE * wanted)
    stalls: list[list[int]] = []
    for first, end in true_ranges(is_stuck):
        if (end - first) * slices.width < STUCK_S:
            continue
        # A base that has not moved since it was stuck is stuck still.
        if stalls and not (speeds[stalls[-1][1] : first] > MOVING_SPEED).any():
            stalls[-1][1] = end
        else:
            stalls.append([first, end])
    for first, end in stalls:
        rows = first + np.flatnonzero(is_stuck[first:end])
        text = (
            f'the base is commanded and does not move: {name} asks for '
            f'{wanted[rows].mean():.2f} m/s, and {odometry.topic.name} shows '
            f'{speeds[rows].mean():.2f} m/s'
        )
        start = first * slices.width
        stop = end * slices.width
        yield Finding(start, stop, start, 'stuck', 'ERROR', text, channels, subject=name)


DETECTOR = Detector(_judge, {'stuck': 'stuck bases'}, watchers=(BaseSpeed,))

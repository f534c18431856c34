"""Where a joint was too far from its target."""

from __future__ import annotations

import contextlib
import math
import re

import numpy as np

from skelarm_recording.analysis.columns import RunColumns
from skelarm_recording.analysis.evidence import Coverage, Finding, Results, listed
from skelarm_recording.analysis.plotting.channels import Channel
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.traces import SKELARM_TARGETS
from skelarm_recording.analysis.violations import MERGE_S
from skelarm_recording.robot.model import Robot, bare_name

#: In radians. A sliding joint may be off by a tenth as many metres.
TRACKING_TOLERANCE = 0.1
#: A joint may lag this far behind its command, as every servo does by a little.
MAX_LAG_S = 0.25
_COMMAND_TOPIC = re.compile('command|cmd|target|desired|setpoint|reference|goal')
#: A joint whose limits span this share of a turn may report either of two angles.
_NEARLY_A_TURN = 0.99


def tracking_results(
    run: RunColumns, robot: Robot | None, topic: str, tolerance: float
) -> Results:
    """Yield the errors from the targets on `topic`, or else on all that are named like targets."""
    commands = {
        column.topic: column.channel
        for column in run.columns.values()
        if column.channel == SKELARM_TARGETS or column.channel == f'{column.topic[1:]}.position'
    }
    likely = [name for name in commands if not name or _COMMAND_TOPIC.search(name)]
    topics = ['/' + topic.lstrip('/')] if topic else likely
    if not topics:
        hint = f'; --command-topic may be {listed(commands)}' if commands else ''
        yield Coverage('tracking', False, f'no JointState topic is named like a command{hint}')
    for name in topics:
        with contextlib.closing(PlottedRun(run.recording, robot, command_topic=name)) as plotted:
            yield from _errors(run, plotted, commands.get(name, ''), tolerance)


def _errors(run: RunColumns, plotted: PlottedRun, command: str, tolerance: float) -> Results:
    positions = [name for name, column in run.columns.items() if column.channel == 'q']
    targets = [name for name, column in run.columns.items() if column.channel == command]
    # Of the plot channels that may have limits, the joints' positions come first.
    joints = [i for i, own in enumerate(plotted.channels) if 'lower' in own][: len(positions)]
    followed, others = [], []
    lines = plotted.lines(joints)[0]
    for place, (index, (values, reference)) in enumerate(zip(joints, lines, strict=True)):
        name, unit = plotted.channels[index]['name'], plotted.channels[index]['unit']
        if reference is None or np.isnan(values - reference).all():
            others.append(name)
            continue
        followed.append(name)
        named = (f'{command}.{own}' for own in (name, bare_name(name), place))
        target = next((own for own in named if own in targets), '')
        scale = 0.1 if unit == 'm' else math.degrees(1) if unit.startswith('deg') else 1
        if unit != 'm' and _may_wrap(plotted.channels[index], math.tau * scale):
            values, reference = _on_one_turn(values, reference, math.tau * scale)
        error = np.abs(values - reference)
        low, high = _recent_range(plotted.times, reference)
        is_off = np.fmax(low - values, values - high) > tolerance * scale
        rows = np.flatnonzero(is_off & ~np.isnan(error))
        for span in np.split(rows, np.flatnonzero(np.diff(plotted.times[rows]) > MERGE_S) + 1):
            times = plotted.times[span]
            if len(span):
                worst = int(error[span].argmax())
                text = f'{name} is up to {error[span[worst]]:.3g} {unit} from {plotted.ref_label}'
                start, end, peak = times[[0, -1, worst]].tolist()
                own = positions[place]
                yield Finding(start, end, peak, 'tracking', 'WARN', text, (own,), target, (), own)
    if followed:
        rule = f'over {tolerance:g} rad or {tolerance / 10:g} m, beyond a lag of {MAX_LAG_S:g} s,'
        text = f'errors of {rule} from {plotted.ref_label}, at the frames, of {listed(followed)}'
        yield Coverage('tracking', True, text)
    if others or not followed:
        yield Coverage('tracking', False, f'{command} has no target for {listed(others) or "any"}')


def _may_wrap(channel: Channel, turn: float) -> bool:
    lower, upper = channel['lower'], channel['upper']
    return lower is None or upper is None or upper - lower >= _NEARLY_A_TURN * turn


def _on_one_turn(
    angles: np.ndarray, targets: np.ndarray, turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the targets without their wraps, and each angle on the turn nearest to its target."""
    targets = targets.copy()
    is_known = np.isfinite(targets)
    targets[is_known] = np.unwrap(targets[is_known], period=turn)
    with np.errstate(invalid='ignore'):
        return angles - turn * np.round((angles - targets) / turn), targets


def _recent_range(times: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least and greatest target of the last `MAX_LAG_S`, and NaN until there is one."""
    import pandas as pd

    recent = pd.Series(targets, pd.to_timedelta(times, 's')).rolling(pd.Timedelta(MAX_LAG_S, 's'))
    is_early = times < times[np.isfinite(targets).argmax()] + MAX_LAG_S
    return np.where(is_early, np.nan, recent.min()), np.where(is_early, np.nan, recent.max())

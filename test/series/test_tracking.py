"""A joint's targets, from commands, trajectories and a controller's state."""

import itertools
import math

import numpy as np
import pytest
from support.metric_runs import controller_state, joints, trajectory, write

from skelarm_recording import MetricError, open_recording
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.analysis.plotting.figure_lines import channel_lines
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.convert.files import ConversionJob, convert
from skelarm_recording.messages.joint_targets import JointTargets
from skelarm_recording.series import tracking
from skelarm_recording.series.line_reader import Viewport
from skelarm_recording.viewer.run_lines import RunLines

TICKS = np.arange(300) / 50
STILL = [joints('/joint_states', time, elbow=(0.5, 0.2)) for time in TICKS]


def polynomial(first, second):
    """Solve for the polynomial that has these derivatives at two times."""
    orders = min(len(first), len(second)) - 1
    powers = [np.polynomial.Polynomial.basis(power) for power in range(2 * orders)]
    ends = [(end, order) for end in (first, second) for order in range(orders)]
    matrix = [[power.deriv(order)(end[0]) for power in powers] for end, order in ends]
    wanted = [end[1 + order] for end, order in ends]
    return np.polynomial.Polynomial(np.linalg.solve(matrix, wanted))


def targets_in(folder, entries):
    with open_recording(write(folder / 'bag', STILL + entries)) as run:
        return 0.5 - run.evaluate('tracking.elbow')


@pytest.mark.parametrize('width', [2, 3, 4])
def test_a_trajectory_is_a_line_a_cubic_or_a_quintic_from_where_the_joint_is(tmp_path, width):
    points = [point[:width] for point in [(1, 1, 0.5, -1), (2.5, -1, -2, 3), (3, 0, 0, 0)]]
    found = targets_in(tmp_path, [trajectory(1, points)])
    knots = [(0, 0.5, 0.2, 0), *points]
    expected = np.where(TICKS < 1, np.nan, 0)
    for first, second in itertools.pairwise(knots):
        rows = (first[0] <= TICKS - 1) & (second[0] > TICKS - 1)
        expected[rows] = polynomial(first, second)(TICKS[rows] - 1)
    assert found.to_numpy() == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ('second', 'at_2_5', 'at_4'),
    [
        (trajectory(2, [(1, -1.5)]), -0.5, -1.5),
        (trajectory(2, [(1, -1.5)], stamp=3), 0, -1.5),
        (trajectory(2, [(0, 0), (2, -2)], stamp=1), -1.5, -2),
        (trajectory(2, [(0.5, -1.5)], stamp=1), 1.25, 2),
        (trajectory(2, [(1, -1), (1, -2)]), 1.25, 2),
        (trajectory(2, [(1, [-1, -1])]), 1.25, 2),
        (trajectory(2, []), 1.25, 2),
    ],
    ids=['now', 'later', 'begun', 'ended', 'same-times', 'miscounted', 'empty'],
)
def test_a_new_trajectory_replaces_the_old_unless_it_is_refused(tmp_path, second, at_2_5, at_4):
    found = targets_in(tmp_path, [trajectory(0, [(0, 0), (4, 2)]), second])
    assert [found[1.0], found[2.5], found[4.0]] == pytest.approx([0.5, at_2_5, at_4])


def test_the_live_view_follows_the_same_curve():
    points = [
        {'time_from_start': {'sec': 2, 'nanosec': 0}, 'positions': [1], 'velocities': [0]},
    ]
    targets = JointTargets()
    targets.update({'joint_names': ['a'], 'points': points}, 10**9, ['a'], {'a': 0})
    assert targets.at(1_500_000_000)['a'] == pytest.approx(polynomial((0, 0, 0), (2, 1, 0))(0.5))
    # In a stream, the target does not go back to a joint that is stuck.
    targets.update({'joint_names': ['a'], 'points': points}, 1_200_000_000, ['a'], {'a': 0})
    assert targets.at(1_200_000_000)['a'] == pytest.approx(polynomial((0, 0, 0), (2, 1, 0))(0.2))


def wanted(time):
    return polynomial((0, 0, 0), (5, 2, 0))(min(time, 5))


COMMANDS = {
    'commands': [joints('/joint_commands', time, elbow=wanted(time)) for time in TICKS],
    'trajectory': [trajectory(0, [(5, 2, 0)])],
    # The trajectory is not the one in force, as after a goal that came by the action.
    'state': [
        trajectory(0, [(1, -3)]),
        *(controller_state(t, wanted(t), wanted(min(t, 3)), t > 2) for t in TICKS),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize('form', ['bag', 'run.lac'])
@pytest.mark.parametrize('kind', COMMANDS)
def test_metrics_findings_plots_and_the_viewer_have_the_same_targets(
    tmp_path, monkeypatch, kind, form
):
    monkeypatch.setattr(tracking, '_WINDOW_S', 2.0)
    stuck = [joints('/joint_states', t, elbow=wanted(min(t, 3)), finger=t) for t in TICKS]
    bag = write(tmp_path / 'bag', stuck + COMMANDS[kind])
    if form != 'bag':
        convert(ConversionJob(bag, tmp_path / form, 'lac'))
    with open_recording(tmp_path / form) as run:
        errors = run.evaluate('tracking')
        (finding,) = (each for each in find(run).items if each.kind == 'tracking')
        plotted = PlottedRun(run, outline=True)
        (index,) = plotted.references
        drawn = channel_lines(plotted, [index], Viewport(0, 6, 2000))[index].reference
        viewer = RunLines(plotted)
        while (reply := viewer.lines([plotted.channels[index]['id']], 0, 6, 2000))[2] < 1:
            pass
        viewer.close()
    assert errors.tolist() == pytest.approx([wanted(min(t, 3)) - wanted(t) for t in TICKS])
    assert f'elbow is up to {2 - wanted(3):.3g} rad' in finding.text
    for line in (drawn, reply.references[0]):
        assert len(line.times) >= len(TICKS)
        assert line.values == pytest.approx(list(map(wanted, line.times)), abs=0.013)


@pytest.mark.slow
def test_a_sound_arm_has_no_finding_and_a_controller_needs_no_joint_states(tmp_path):
    sound = [joints('/joint_states', t, elbow=wanted(max(t - 0.05, 0))) for t in TICKS]
    with open_recording(write(tmp_path / 'sound', sound + COMMANDS['trajectory'])) as run:
        found = find(run)
    assert found.items == []
    assert found.is_checked('tracking')
    with open_recording(write(tmp_path / 'alone', COMMANDS['state'])) as run:
        assert run.evaluate('min(tracking.elbow)') == pytest.approx(wanted(3) - 2)


@pytest.mark.slow
@pytest.mark.parametrize('lead', [0, 0.02, 0.1])
def test_a_joint_that_sticks_under_a_stream_of_set_points_has_an_error(tmp_path, lead):
    entries = [joints('/joint_states', t, elbow=wanted(min(t, 3))) for t in TICKS]
    entries += (trajectory(t, [(lead, wanted(t + lead))]) for t in TICKS)
    with open_recording(write(tmp_path / 'bag', entries)) as run:
        errors = run.evaluate('tracking.elbow')
        assert [each.kind for each in find(run).items] == ['tracking']
    assert errors.tolist() == pytest.approx([wanted(min(t, 3)) - wanted(t) for t in TICKS])


@pytest.mark.slow
def test_a_controller_may_report_twice_and_be_switched_off(tmp_path):
    states = [controller_state(t, wanted(t), wanted(t) + 0.01) for t in TICKS[:100]]
    entries = [*states, *(('/arm/state', *entry[1:]) for entry in states)]
    entries += (joints('/joint_states', t, elbow=wanted(t if t < 2 else 2 * t - 2)) for t in TICKS)
    with open_recording(write(tmp_path / 'bag', entries)) as run:
        assert run.evaluate('tracking.elbow').tolist() == pytest.approx([0.01] * 100)
        found = find(run)
    assert found.is_checked('tracking')
    assert all(each.kind != 'tracking' for each in found.items)


def test_each_of_two_arms_has_its_own_targets_and_a_turn_is_no_error(tmp_path):
    entries = [trajectory(0, [(0, 3.1)], topic='/left/arm/joint_trajectory')]
    entries.append(trajectory(0, [(0, 1)], topic='/right/arm/joint_trajectory'))
    for time in TICKS[:50]:
        entries.append(joints('/left/joint_states', time, elbow=-3.1))
        entries.append(joints('/right/joint_states', time + 0.01, elbow=1.5))
    with open_recording(write(tmp_path / 'bag', entries)) as run:
        assert run.evaluate('max(tracking.left.elbow)') == pytest.approx(math.tau - 6.2)
        assert run.evaluate('tracking').mean().tolist() == pytest.approx([math.tau - 6.2, 0.5])


@pytest.mark.parametrize(
    ('entries', 'text', 'cause'),
    [
        (COMMANDS['trajectory'], 'tracking.elbw', 'did you mean tracking.elbow'),
        ([trajectory(1, [(1, [], 1)])], 'tracking.elbow', 'after a valid target'),
        (COMMANDS['trajectory'] + COMMANDS['commands'], 'tracking', 'both /arm/joint_trajectory'),
        ([joints('/b', 1, elbow=1)], 'tracking.elbow', 'write q.elbow - b.position.elbow'),
    ],
)
def test_a_joint_with_no_one_target_has_no_error_of_zero(tmp_path, entries, text, cause):
    run = open_recording(write(tmp_path / 'bag', STILL + entries))
    with run, pytest.raises(MetricError, match=cause):
        run.evaluate(f'max(abs({text}))')

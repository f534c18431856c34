"""Joint states and commands under any names: their gaps, their limits and their tracking."""

import math

import numpy as np
import pytest

from benchmarks.faulty_runs import WALL_START_NS
from benchmarks.senders import serialise
from skelarm_recording import open_recording
from skelarm_recording.analysis.findings import tracking
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.formats.bag.writing.writer import write_bag
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.robot.model import load_urdf

TIMES = np.arange(0, 12, 0.04)
#: The arm waits from 4 s to 8 s.
AT_GOALS = TIMES[(TIMES < 4) | (TIMES >= 8)]
URDF = """<robot name="r"><link name="a"/><link name="b"/>
<joint name="elbow" type="revolute"><parent link="a"/><child link="b"/>
<limit lower="-0.9" upper="2" velocity="9" effort="10"/></joint></robot>"""


def path_at(time):
    return math.sin(time if time < 4 else max(time - 4, 4))


def measured(time):
    return {'name': ['elbow'], 'position': [path_at(time - 0.1)], 'effort': [1]}


def commanded(time):
    return {'name': ['elbow'], 'position': [path_at(time)]}


def bag_of(folder, streams):
    """Each stream is its times, and what makes a message's fields from a time."""
    topics = {name: standard_topic(name, 'sensor_msgs/JointState') for name in streams}
    messages = []
    for name, (times, fields_at) in streams.items():
        for time in times:
            time_ns = WALL_START_NS + round(time * 1e9)
            stamp = dict(zip(('sec', 'nanosec'), divmod(time_ns, 10**9), strict=True))
            data = serialise(topics[name], header={'stamp': stamp}, **fields_at(time))
            messages.append((name, time_ns, data))
    messages.sort(key=lambda message: message[1])
    write_bag(topics, messages, folder / 'run.mcap', 'run.mcap', 'mcap')
    return folder / 'run.mcap'


def found_in(path, **options):
    with open_recording(path) as recording:
        return find(recording, **options)


@pytest.mark.parametrize('form', ['run.mcap', 'copy.lac', 'copy.sklog.npz', 'trim.lac'])
def test_a_command_may_pause_and_a_gripper_with_its_own_joints_may_not(tmp_path, run_cli, form):
    def gripper(time):
        return {'name': ['finger'], 'position': [time / 100]}

    streams = {'/a': (TIMES, measured), '/b': (AT_GOALS, commanded), '/c': (AT_GOALS, gripper)}
    path = bag_of(tmp_path, streams)
    if form == 'trim.lac':
        assert run_cli('convert', path, tmp_path / 'whole.lac').code == 0
        assert run_cli('convert', tmp_path / 'whole.lac', tmp_path / form, '--end', 11).code == 0
    elif form != path.name:
        assert run_cli('convert', path, tmp_path / form).code == 0
    with open_recording(tmp_path / form) as recording:
        reports = recording.metadata.health['topics']
        found = find(recording)
    assert [name for name, report in reports.items() if report['gaps']] == ['/c']
    assert [(each.kind, each.subject) for each in found.items] == [('gap', '/c')]
    assert found.is_checked('tracking')


@pytest.mark.parametrize('state', ['/joint_states', '/arm/now'])
def test_a_joint_that_sticks_is_found_across_windows_under_any_names(tmp_path, monkeypatch, state):
    monkeypatch.setattr(tracking, '_WINDOW_S', 2.0)

    def stuck(time):
        return {**measured(time), 'position': [path_at(min(time, 9) - 0.1)]}

    path = bag_of(tmp_path, {state: (TIMES, stuck), '/x7': (AT_GOALS, commanded)})
    (found,) = found_in(path).items
    assert found.kind == 'tracking'
    assert found.reference == 'x7.position.elbow'
    assert (found.time, found.end) == pytest.approx((9.6, 11.96), abs=0.1)
    assert f'{path_at(11.84) - path_at(8.9):.3g} rad' in found.text


def test_a_second_arm_with_the_same_joints_is_no_command(tmp_path):
    def other(time):
        return {'name': ['elbow'], 'position': [math.cos(3 * time)]}

    path = bag_of(tmp_path, {'/joint_states': (TIMES, measured), '/other': (TIMES, other)})
    found = found_in(path)
    assert found.items == []
    assert not found.is_checked('tracking')
    assert {each.kind for each in found_in(path, command_topic='other').items} == {'tracking'}


@pytest.mark.parametrize(('reached', 'kinds'), [(1.5, []), (0.7, ['tracking'])])
def test_a_joint_has_time_to_reach_a_far_goal(tmp_path, reached, kinds):
    def goal(time):
        return {'name': ['elbow'], 'position': [1.5 * (time > 1)]}

    def travelling(time):
        return {'name': ['elbow'], 'position': [np.clip((time - 2) / 2, 0, reached)]}

    path = bag_of(tmp_path, {'/joint_states': (TIMES, travelling), '/goal': ([0, 2], goal)})
    assert [each.kind for each in found_in(path).items] == kinds


def test_a_joint_may_be_given_a_new_goal_on_its_way(tmp_path):
    def goal(time):
        return {'name': ['elbow'], 'position': [{0: 0, 2: 3, 3: 2}[time]]}

    def travelling(time):
        return {'name': ['elbow'], 'position': [np.clip(time - 2, 0, 2)]}

    path = bag_of(tmp_path, {'/joint_states': (TIMES, travelling), '/goal': ([0, 2, 3], goal)})
    found = found_in(path)
    assert found.items == []
    assert found.is_checked('tracking')


def test_targets_that_the_recorder_missed_are_no_tracking_error(tmp_path):
    def ramp(time):
        return {'name': ['elbow'], 'position': [time]}

    heard = np.delete(TIMES, range(50, 55))
    found = found_in(bag_of(tmp_path, {'/joint_states': (TIMES, ramp), '/cmd': (heard, ramp)}))
    assert found.items == []
    assert found.is_checked('tracking')


def test_limits_hold_for_a_state_of_any_name_and_not_for_its_command(tmp_path):
    path = bag_of(tmp_path, {'/arm/now': (TIMES[:215], measured), '/b': (TIMES[:215], commanded)})
    (found,) = found_in(path, robot=load_urdf(URDF)).items
    assert found.kind == 'limit'
    assert found.subject == 'arm/now.position.elbow'
    assert found.time == pytest.approx(8.4, abs=0.05)

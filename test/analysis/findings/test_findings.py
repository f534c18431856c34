"""The faults that the detectors find in messages, and the healthy runs in which they find none."""

import json
import math

import numpy as np
import pytest
from bs4 import BeautifulSoup
from support.harness import Harness, joints

from benchmarks.faulty_runs import FAULTS, WALL_START_NS, make_run, write_run
from skelarm_recording import open_recording
from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.analysis.report.changes import AlignedRun, find_changes
from skelarm_recording.analysis.report.page import report_page

SEED = 3


def only(run, *roles):
    """Most of a test's time goes into writing the streams that it does not need."""
    run.streams = {role: own for role, own in run.streams.items() if role in roles}
    return run


def findings_of(path):
    with open_recording(path) as recording:
        return find(recording).items


@pytest.mark.slow
@pytest.mark.parametrize('robot', ['mobile', 'arm'])
def test_a_healthy_robot_that_waits_between_goals_has_no_finding(tmp_path, robot):
    path = write_run(make_run(SEED, robot=robot)[0], tmp_path / 'run.mcap')
    with open_recording(path) as recording:
        assert find(recording).items == []
        assert recording.metadata.health['problems'] == []


@pytest.mark.slow
@pytest.mark.parametrize('fault', FAULTS)
def test_a_fault_is_one_finding_with_its_kind_subject_and_time(tmp_path, fault):
    run, expected = make_run(SEED, fault, 'mobile')
    faulty = [role for role, own in run.streams.items() if own.subject == expected.subject]
    only(run, *faulty, 'odometry', 'odometry link', 'mount', 'localisation link', 'localisation')
    with open_recording(write_run(run, tmp_path / 'run.mcap')) as recording:
        (found,) = find(recording).items
        assert expected.is_named_by(found, (recording.start_ns - WALL_START_NS) / 1e9)


@pytest.mark.slow
def test_a_camera_whose_stamps_leap_is_not_called_silent(tmp_path, run_cli):
    run = only(make_run(SEED, robot='mobile')[0], 'camera', 'odometry')
    camera = run.streams['camera']
    camera.stamps[camera.times > 10] += 4
    path = write_run(run, tmp_path / 'bag.mcap')
    assert run_cli('convert', path, tmp_path / 'run.lac').code == 0
    for own in (path, tmp_path / 'run.lac'):
        answer = json.loads(run_cli('report', own, '--json').out)
        (found,) = answer['findings']
        assert list(answer) == ['findings', 'checked', 'unchecked']
        assert list(found) == ['time', 'kind', 'subject', 'text']
        assert found['kind'] == 'stamps'
        assert found['subject'] == camera.subject
        assert found['time'] == pytest.approx(10, abs=1)
        assert 'leap 4' in found['text']
        assert 'impact' in [each['kind'] for each in answer['unchecked']]


def test_a_slight_turn_of_the_map_far_from_its_origin_is_no_jump(tmp_path):
    run = only(make_run(SEED, robot='mobile')[0], 'odometry link', 'localisation link')
    run.streams['odometry link'].numbers[:, 0] += 100
    link = run.streams['localisation link']
    link.numbers[:] = 0
    link.numbers[link.times > 10] = 100 * (1 - math.cos(0.02)), -100 * math.sin(0.02), 0.02
    assert findings_of(write_run(run, tmp_path / 'run.mcap')) == []


def test_many_holes_in_one_topic_are_one_finding(tmp_path):
    run = only(make_run(SEED, robot='mobile')[0], 'odometry', 'scan')
    odometry = run.streams['odometry']
    odometry.keep((odometry.times % 4 < 3.1) | (odometry.times > 28))
    (found,) = findings_of(write_run(run, tmp_path / 'run.mcap'))
    assert found.kind == 'gap'
    assert 'the first of 7' in found.text


URDF = """<robot name="r"><link name="a"/><link name="b"/><link name="c"/>
<joint name="finger" type="prismatic"><parent link="a"/><child link="b"/>
<limit lower="0" upper="0.04" velocity="2" effort="10"/></joint>
<joint name="wrist" type="continuous"><parent link="b"/><child link="c"/></joint></robot>"""


def test_noise_at_a_stop_and_a_joint_that_wraps_are_no_findings(tmp_path, run_cli):
    harness = Harness(tmp_path).at(1)
    harness.send('/robot_description', {'data': URDF})
    for step in range(200):
        target = 2 + step / 100
        angle = 1.98 + step / 100
        harness.at(1 + step / 100).send('/joint_commands', joints({'wrist': target}))
        wrapped = (angle + math.pi) % math.tau - math.pi
        harness.send('/joint_states', joints({'finger': -2e-5, 'wrist': wrapped}))
    with harness.save() as run:
        found = find(run)
        assert found.items == []
        assert found.is_checked('tracking')
        assert found.is_checked('limit')
        assert run_cli('check', run.path, '--within-limits').code == 0
        assert run_cli('check', run.path, '--within-limits', '--limit-tolerance', 0).code == 1


def test_errors_in_a_gap_are_each_named_and_have_their_own_moment(tmp_path):
    harness = Harness(tmp_path)
    for step in range(150):
        harness.at(1 + step / 10).send('/joint_states', joints({'a': 0}))
        if not 20 < step < 120:
            harness.send('/imu')
        if step in (90, 91):
            harness.send(
                '/rosout', {'level': 40, 'name': 'm', 'msg': f'Motor {step - 89} overcurrent'}
            )
    with harness.save() as run:
        page = BeautifulSoup(report_page(run, find(run)), 'html.parser')
    gap, error = page('section')
    assert gap.h3.text == 'At 2.000 s'
    assert error.h3.text == 'At 9.000 s'
    assert 'Motor 1' in error.table.text
    assert 'Motor 2' in error.table.text


@pytest.mark.slow
def test_a_moment_of_a_mobile_robot_shows_its_speed_command_and_scan_on_the_map(tmp_path):
    run = make_run(SEED, 'the base does not move')[0]
    only(run, *run.streams.keys() - {'imu', 'camera'})
    with open_recording(write_run(run, tmp_path / 'run.mcap')) as recording:
        section = BeautifulSoup(report_page(recording, find(recording)), 'html.parser').section
    assert [own.text for own in section.select('figcaption b')] == ['speed', 'turn', 'place']
    assert run.streams['command'].subject[1:] in section.figcaption.text
    on_map = f'{run.streams["map"].subject} {run.streams["scan"].subject}'
    assert section.select_one('.pictures figcaption').text.startswith(on_map)


def test_two_runs_of_a_simulation_are_compared_on_its_clock(tmp_path):
    paths = []
    for began in (2.90, 3.37):
        run = only(make_run(SEED, robot='mobile')[0], 'odometry', 'scan', 'command')
        for stream in run.streams.values():
            stream.keep(stream.times > began)
        scan = run.streams['scan']
        if paths:
            frozen = np.flatnonzero(scan.times > 8)
            scan.numbers[frozen] = scan.numbers[frozen[0]]
        paths.append(write_run(run, tmp_path / f'{began}.mcap', start_ns=0))
    with open_recording(paths[0]) as good, open_recording(paths[1]) as bad:
        channels = find_changes(RunColumns(bad), AlignedRun(good, bad))[-1]
    assert [change.name for change in channels.items] == [f'{scan.subject[1:]}.ranges']


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::skelarm_recording.errors.RecordingWarning')
@pytest.mark.parametrize(
    'name',
    [
        'bags/all_sensor_msgs.mcap',
        'bags/nav2_turtlebot3.bag',
        'bags/lbr_med7',
        'bags/ouster_os1.mcap',
        'bags/spot_compressed.bag',
        'csv/tiago_position.csv',
        'csv/ur_rtde_robot_data.csv',
        'lerobot_g1/episode_2',
    ],
)
def test_real_healthy_files_have_no_finding(shared, name):
    if name.startswith('lerobot'):
        pytest.importorskip('pyarrow')
    if name.startswith('bags'):
        pytest.importorskip('rosbags')
    assert findings_of(shared / 'public' / name) == []

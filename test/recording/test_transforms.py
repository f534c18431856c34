"""`Recording.transform`. Cases named after tf2 have the trees and values of tf2's own tests."""

import itertools
import math

import numpy as np
import pytest
from support.demo_recording import make_demo_run
from support.played import MS, START, joints, recording_of
from support.transforms import TOPICS, tf, yaw

from skelarm_recording import ParameterError, RecordingWarning, open_recording
from skelarm_recording.robot.kinematics import link_poses, quaternion_matrices
from skelarm_recording.robot.urdf import parse_urdf

NAN = math.nan
HALF = math.sqrt(2) / 2
URDF = """<robot name="r">
  <link name="base"/><link name="upper"/><link name="slide"/><link name="twin"/><link name="tool"/>
  <joint name="a" type="revolute"><parent link="base"/><child link="upper"/>
    <origin xyz="0.1 0.2 0.3" rpy="0.4 -0.5 0.6"/><axis xyz="0 2 1"/></joint>
  <joint name="b" type="prismatic"><parent link="upper"/><child link="slide"/>
    <origin rpy="1 0 2"/><axis xyz="0 0 -1"/></joint>
  <joint name="c" type="continuous"><parent link="slide"/><child link="twin"/>
    <mimic joint="a" multiplier="-0.5" offset="0.2"/></joint>
  <joint name="d" type="fixed"><parent link="twin"/><child link="tool"/>
    <origin xyz="0 1 0" rpy="0 1 0"/></joint>
  <joint name="e" type="prismatic"><parent link="base"/><child link="third"/>
    <mimic joint="c" multiplier="2" offset="1"/></joint>
  <joint name="idle" type="continuous"><parent link="base"/><child link="wheel"/></joint>
</robot>"""


def run_of(*entries, **metadata):
    return recording_of(entries, TOPICS, **metadata)


def poses(run, target, source, times):
    return run.transform(target, source, times).to_numpy()[:, 1:]


def assert_pose(found, xyz, turn=(0, 0, 0, 1)):
    assert found[:3] == pytest.approx(xyz, abs=1e-9)
    assert found[3:] * np.sign(found[3:] @ turn) == pytest.approx(turn, abs=1e-9)


def steady(*links):
    return run_of(*(tf(ms, *link) for link in links for ms in (0, 1000)))


@pytest.mark.parametrize(
    'places',
    [
        {'ab': (1, 0), 'bc': (2, 0)},
        {'ab': (1, 0), 'bc': (2, 0), 'af': (0, 1), 'fg': (0, 2)},
        {'ab': (1, 0), 'bc': (2, 0), 'bd': (1, 1), 'de': (1, 2)},
    ],
    ids='ivy',
)
def test_tf2_straight_configurations(places):
    where = {'a': np.zeros(3), **{pair[1]: np.array([*xy, 0]) for pair, xy in places.items()}}
    run = steady(*((parent, child, where[child] - where[parent]) for parent, child in places))
    for target, source in itertools.product(where, repeat=2):
        assert_pose(poses(run, target, source, 0.5)[0], where[source] - where[target])


def test_tf2_ring_45_configuration():
    frames = 'abcdefghi'
    step = (HALF - 1, HALF, 0), yaw(math.pi / 4)
    run = steady(*((*pair, *step) for pair in itertools.pairwise(frames)))
    chained = [
        *((0, 0), (HALF - 1, HALF), (-1, 1), (-1 - HALF, HALF), (-2, 0)),
        *((-1 - HALF, -HALF), (-1, -1), (HALF - 1, -HALF), (0, 0)),
    ]
    for (i, target), (j, source) in itertools.product(enumerate(frames), repeat=2):
        x, y = chained[abs(j - i)]
        expected = (x, y if j > i else -y, 0), yaw((j - i) * math.pi / 4)
        assert_pose(poses(run, target, source, 0.5)[0], *expected)


def test_tf2_interpolation_is_by_stamp_and_takes_the_shorter_turn():
    late = tf(0, 'a', 'b', (1, 2, 3), yaw(3), delay_ms=500)
    run = run_of(late, tf(100, 'a', 'b', (5, 2, -1), yaw(-2)))
    for share in (0, 0.25, 0.9, 1):
        expected = (1 + 4 * share, 2, 3 - 4 * share), yaw(3 + share * (2 * math.pi - 5))
        assert_pose(poses(run, 'a', 'b', share / 10)[0], *expected)
    table = run.transform('/a', 'b', [0.101, 0.05, -0.001, NAN])
    assert list(table) == ['time', 'x', 'y', 'z', 'qx', 'qy', 'qz', 'qw']
    np.testing.assert_allclose(table.time, [0.101, 0.05, -0.001, NAN])
    np.testing.assert_allclose(table.x, [NAN, 3, NAN, NAN])


def test_tf2_one_value_holds_only_at_its_stamp_and_a_link_above_does_not_matter():
    below = (tf(ms, 'parent', child, (1, 0, 0)) for child in 'ab' for ms in (1000, 9000))
    run = run_of(*below, tf(4000, 'root', 'parent', (2, 0, 0)))
    np.testing.assert_allclose(run.transform('root', 'a', [3.9, 4, 4.1]).x, [NAN, 3, NAN])
    np.testing.assert_allclose(run.transform('b', 'a', [0, 2, 8]).x, [NAN, 0, 0])


def test_tf2_reparenting_holds_the_earlier_transform():
    fixed = (tf(0, 'map', c, (x, 0, 0), topic='/tf_static') for c, x in (('a', 10), ('b', 20)))
    parents = enumerate(['a', 'a', 'b', 'b', 'elsewhere'])
    run = run_of(*fixed, *(tf(1000 * n, parent, 'cup', (n, 0, 0)) for n, parent in parents))
    times = [0.5, 1.9, 2, 2.5, 3.5, 4]
    expected = [10.5, 11, 22, 22.5, 23, NAN]
    np.testing.assert_allclose(run.transform('map', 'cup', times).x, expected)
    np.testing.assert_allclose(-run.transform('cup', 'map', times).x, expected)
    at_once = [run.transform_tree.poses_at(time, 'map').get('cup', [NAN])[0] for time in times]
    np.testing.assert_allclose(at_once, expected)


def test_tf2_invalid_transforms_are_left_out():
    wrong = [
        ('a', 'a'),
        ('', 'b'),
        ('a', ''),
        ('a', 'b', (NAN, 0, 0)),
        ('a', 'b', (0, 0, 0), [1] * 4),
    ]
    good = tf(0, 'a', 'b'), tf(1000, '/a', '/b', (2, 0, 0))
    run = run_of(*good, *(tf(500, *each) for each in wrong), ('/tf', START, b'\0\1\0\0\5'))
    with pytest.warns(RecordingWarning) as caught:
        assert_pose(poses(run, 'a', 'b', 0.5)[0], (1, 0, 0))
    said = ' '.join(str(each.message) for each in caught)
    assert '5 invalid transforms of /tf' in said
    assert '1 malformed messages of /tf' in said


def test_the_last_static_transform_holds_at_all_times():
    run = run_of(*(tf(ms, 'a', 'b', (ms, 0, 0), topic='/tf_static') for ms in (1, 2)))
    with pytest.warns(RecordingWarning, match='b changes on /tf_static'):
        assert run.transform('a', 'b', [-1e6, 0, 1e6]).x.tolist() == [2, 2, 2]


def test_a_stamp_on_another_clock_gives_way_to_the_receive_time():
    run = run_of(*(tf(ms - 90_000, 'a', 'b', (ms, 0, 0), delay_ms=90_000) for ms in (0, 10)))
    with pytest.warns(RecordingWarning, match='another clock'):
        assert run.transform('a', 'b', 0.004).x[0] == pytest.approx(4)


def test_namespaces_with_the_same_frames_are_kept_apart():
    run = run_of(*(tf(0, 'a', 'b', (len(n), 0, 0), topic=f'/{n}/tf') for n in ('left', 'right')))
    assert [run.transform(f'{n}/a', f'{n}/b', 0).x[0] for n in ('left', 'right')] == [4, 5]


def test_errors_show_the_tree():
    run = steady(('map', 'base'), ('base', 'tool'), ('x\x1b', 'y'), ('p', 'q'), ('q', 'p'))
    with pytest.raises(ParameterError, match='not connected') as caught:
        run.transform('map', 'y')
    assert '\n  map\n    base  (/tf)\n      tool  (/tf)\n  x\\x1b\n' in str(caught.value)
    assert '    q  (/tf)' in str(caught.value)
    with pytest.raises(ParameterError, match=r"no frame 'tol' \(try 'tool'\)"):
        run.transform('map', 'tol')
    with pytest.raises(ParameterError, match='no transforms on /tf'):
        run_of(joints(0)).transform('map', 'tool')
    for times in (['soon'], [[0.0]]):
        with pytest.raises(ParameterError, match='times must'):
            run.transform('map', 'tool', times)


def test_the_urdf_supplies_what_tf_lacks():
    base = (tf(ms, 'map', 'base', (5, 0, 0)) for ms in (0, 2))
    run = run_of(*base, joints(0), joints(1, 'a'), joints(2, 'ba'), urdf=URDF)
    amounts = np.array([0, 0.3, 1.5, 2])
    root = np.tile([5.0, 0, 0], (4, 1)), np.tile(np.eye(3), (4, 1, 1))
    xyz, turn = link_poses(parse_urdf(URDF), 'tool', root, {'a': amounts, 'b': amounts})
    found = poses(run, 'map', 'tool', amounts * MS / 1e9)
    np.testing.assert_allclose(found[:, :3], xyz, atol=1e-9)
    np.testing.assert_allclose(quaternion_matrices(np.roll(found[:, 3:], 1, 1)), turn, atol=1e-9)
    assert run.transform('base', 'third', 0.002).x[0] == pytest.approx(2 * (-1 + 0.2) + 1)
    with pytest.raises(ParameterError, match='URDF joint idle, which has no positions'):
        run.transform('map', 'wheel')

    tree = run.transform_tree
    everything = tree.poses_at(0.0007, 'slide')
    assert set(everything) == set(tree.frames) - {'wheel'}
    for frame, pose in everything.items():
        assert_pose(poses(run, 'slide', frame, 0.0007)[0], pose[:3], pose[3:])
    assert set(tree.poses_at(9, 'twin')) == {'twin', 'tool'}
    assert_pose(tree.poses_at(9, 'map', hold=True)['tool'], found[-1, :3], found[-1, 3:])


def test_tf_overrules_the_urdf_whichever_way_up():
    sent = tf(0, 'base', 'upper', (7, 0, 0)), tf(0, 'tool', 'twin', (3, 0, 0))
    run = run_of(*sent, joints(0), urdf=URDF)
    assert_pose(poses(run, 'base', 'upper', 0)[0], (7, 0, 0))
    assert_pose(poses(run, 'twin', 'tool', 0)[0], (-3, 0, 0))


@pytest.mark.parametrize('name', ['run.lac', 'run.sklog.npz'])
def test_the_demo_arm_is_where_it_says(tmp_path, name):
    with open_recording(make_demo_run(tmp_path, 0.5) / name) as run:
        found = run.transform('base_link', 'tip')
        assert found.time.tolist() == run.times.tolist()
        for axis in 'xyz':
            # The last frame comes after the last message.
            expected = [*run.channel(axis)[:-1], NAN]
            np.testing.assert_allclose(found[axis], expected, atol=1e-6)

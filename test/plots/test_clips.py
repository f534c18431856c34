import base64
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from support.plotted import JOINTS, URDF, columns, lift_run

from skelarm_recording import ParameterError, RecordingWarning
from skelarm_recording.plots import Clip, clip_channels, hinge_limits


def turning(fps=10, seconds=2.0, joints=None):
    """Speeds up along x and turns 4 rad a second."""
    t = np.arange(round(fps * seconds) + 1) / fps
    position = np.stack([t**2, 0 * t, 1 + 0 * t], 1)
    quaternion = np.stack([np.cos(2 * t), 0 * t, 0 * t, np.sin(2 * t)], 1)
    return Clip('turn', fps, position, quaternion, np.outer(t, [0.1, 0.2, 0.3]), joints)


def test_a_clip_has_the_channels_in_order_with_units_and_limits():
    result = json.loads(json.dumps(clip_channels(turning(), URDF, feet=['tool_link'])))
    assert [tuple(channel.values()) for channel in result.pop('channels')] == [
        *[(f'root_{axis}', f'root {axis}', 'Root position', 'm') for axis in 'xyz'],
        *[(f'root_{a}', f'root {a}', 'Root rotation', 'rad') for a in ('roll', 'pitch', 'yaw')],
        ('root_speed', 'root speed (xy)', 'Root speed', 'm/s'),
        ('torso_lift', 'torso_lift', 'Torso', 'm', 0, 0.5),
        ('shoulder', 'shoulder', 'Arms', 'rad', -1, 1),
        ('elbow', 'elbow', 'Arms', 'rad', None, None),
        ('foot_tool_link', 'tool', 'Feet (sole height)', 'm'),
    ]
    assert len(base64.b64decode(result.pop('data'))) == 21 * 11 * 4
    assert result == {
        'source': 'clip',
        'title': 'turn',
        'fps': 10.0,
        'frames': 21,
        'start': 0,
        'ref': None,
        'ref_label': '',
    }


def test_yaw_is_unwrapped_and_speed_is_one_sided_at_the_ends():
    data = columns(clip_channels(turning(), URDF))
    t = np.arange(21) / 10
    np.testing.assert_allclose(data['root_yaw'], 4 * t, atol=1e-6)
    np.testing.assert_allclose(data['root_speed'], [0.1, *(2 * t[1:-1]), 3.9], atol=1e-6)


def test_clips_of_one_frame_and_of_none_have_channels():
    assert columns(clip_channels(turning(seconds=0), URDF))['root_speed'].tolist() == [0]
    empty = clip_channels(turning(seconds=-0.1), URDF, feet=['upper'], compare=turning())
    assert empty['frames'] == 0
    assert empty['data'] == ''
    assert empty['ref'] == ''


def test_the_reference_is_resampled_after_unwrapping_and_is_nan_beyond_its_end():
    result = clip_channels(turning(), URDF, compare=turning(fps=4, seconds=1.5))
    ref = columns(result, 'ref')
    t = np.arange(16) / 10
    assert result['ref_label'] == 'raw source'
    np.testing.assert_allclose(ref['root_yaw'][:16], 4 * t, atol=1e-6)
    theirs = np.arange(7) / 4
    np.testing.assert_allclose(ref['root_x'][:16], np.interp(t, theirs, theirs**2), atol=1e-6)
    assert all(np.isnan(values[16:]).all() for values in ref.values())


def test_a_reference_with_other_joints_is_paired_by_name_with_a_warning():
    with pytest.warns(RecordingWarning) as caught:
        result = clip_channels(turning(), URDF, compare=turning(joints=['elbow', 'shoulder', 'z']))
    assert 'no reference for torso_lift' in ' '.join(str(each.message) for each in caught)
    ref = columns(result, 'ref')
    assert ref['elbow'][10] == pytest.approx(0.1)
    assert np.isnan(ref['torso_lift']).all()


def test_a_joint_named_like_a_root_channel_gets_its_own_id():
    data = columns(clip_channels(turning(joints=['root_x', 'a', 'b'])))
    assert (data['root_x'][10], data['root_x#2'][10]) == pytest.approx((1, 0.1))


def test_a_recording_brings_its_own_robot_and_times():
    run = lift_run(seconds=2)
    result = clip_channels(run, feet=['tool_link'], sole_z=-0.1)
    assert [channel['id'] for channel in result['channels']] == [*JOINTS, 'foot_tool_link']
    assert np.frombuffer(base64.b64decode(result['times'])).tolist() == run.times.tolist()
    lift, shoulder, elbow = run.channel('q').T
    expected = lift - 0.4 * np.sin(shoulder) - 0.1 * np.cos(shoulder + elbow)
    np.testing.assert_allclose(columns(result)['foot_tool_link'], expected, atol=1e-6)


@pytest.mark.parametrize(
    ('name', 'feet'),
    [
        ('g1_29dof_rev_1_0', ['left_ankle_roll_link', 'right_ankle_roll_link']),
        ('pr2', ['r_gripper_r_finger_tip_link', 'head_plate_frame']),
        ('so101_new_calib', ['moving_jaw_so101_v1_link']),
    ],
)
def test_sole_heights_agree_with_mujoco_on_real_robots(shared, name, feet):
    mujoco = pytest.importorskip('mujoco')
    path = shared / 'public' / 'urdf' / f'{name}.urdf'
    model = mujoco.MjModel.from_xml_string(floating_without_meshes(path))
    joints = [model.joint(i).name for i in range(1, model.njnt)]
    assert set(hinge_limits(path)) <= set(joints)
    qpos = np.random.default_rng(6).uniform(-1, 1, (20, model.nq))
    qpos[0, 3:7] = 0.5, -0.5, 0.5, 0.5  # Pitch is a quarter turn.
    data = mujoco.MjData(model)
    expected = []
    for data.qpos[:] in qpos:
        mujoco.mj_kinematics(model, data)
        expected.append([data.body(f).xpos[2] - 0.035 * data.body(f).xmat[8] for f in feet])
    clip = Clip('random', 30, qpos[:, :3], qpos[:, 3:7], qpos[:, 7:], joints)
    for source in (path, model):
        heights = columns(clip_channels(clip, source, feet=feet, sole_z=-0.035))
        found = np.stack([heights[f'foot_{foot}'] for foot in feet], 1)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def floating_without_meshes(path):
    robot = ElementTree.fromstring(path.read_bytes())
    for child in list(robot):
        if child.tag not in ('link', 'joint'):
            robot.remove(child)
    for element in robot:
        for part in list(element):
            if part.tag in ('visual', 'collision', 'inertial', 'mimic'):
                element.remove(part)
    children = {child.get('link') for child in robot.iter('child')}
    [root] = {link.get('name') for link in robot.iter('link')} - children
    added = f"""<mujoco><compiler fusestatic="false" boundmass="0.1" boundinertia="0.01"/></mujoco>
      <link name="world"/>
      <joint name="free" type="floating"><parent link="world"/><child link="{root}"/></joint>"""
    return ElementTree.tostring(robot, 'unicode').replace('</robot>', added + '</robot>')


@pytest.mark.parametrize(
    ('clip', 'options', 'cause'),
    [
        (turning(joints=['a']), {}, "joint_pos of clip 'turn' has shape (21, 3), not (21, 1)"),
        (turning(joints=['a', 'a', 'b']), {}, 'twice'),
        (Clip('still', 0, [], [], []), {}, 'fps'),
        (turning(), {'feet': ['tool']}, "no body 'tool'; try tool_link"),
        (turning(joints=['a', 'b', 'c']), {'feet': ['mast']}, "'torso_lift' moves 'mast'"),
        (turning(), {'sole_z': np.nan}, 'sole_z'),
        ('run.lac', {}, 'a Clip or a Recording'),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(clip, options, cause):
    with pytest.raises(ParameterError, match=re.escape(cause)):
        clip_channels(clip, URDF, **options)


@pytest.mark.slow
def test_importing_plots_loads_nothing_heavier_than_numpy():
    script = 'import sys, skelarm_recording.plots; print(*sys.modules)'
    loaded = subprocess.check_output([sys.executable, '-c', script], text=True).split()
    assert not {'rclpy', 'torch', 'pandas', 'matplotlib', 'aiohttp', 'mujoco'} & set(loaded)

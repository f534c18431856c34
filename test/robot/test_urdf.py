import collections

import numpy as np
import pytest
from support.plotted import URDF

from skelarm_recording import FormatError
from skelarm_recording.robot.kinematics import euler_matrices
from skelarm_recording.robot.urdf import MAX_URDF_BYTES, parse_urdf
from skelarm_recording.robot.visuals import parse_shapes


def robot(joint):
    return f'<robot name="r">{joint}</robot>'


@pytest.mark.parametrize(
    ('name', 'types'),
    [
        ('so101_new_calib', {'revolute': 6, 'fixed': 1}),
        ('g1_29dof_rev_1_0', {'revolute': 29, 'fixed': 9}),
        ('pr2', {'revolute': 21, 'continuous': 19, 'prismatic': 5, 'fixed': 49}),
    ],
)
def test_real_robots_have_their_joints_and_not_those_of_transmissions(shared, name, types):
    joints = parse_urdf((shared / 'public' / 'urdf' / f'{name}.urdf').read_bytes()).joints
    assert collections.Counter(joint.type for joint in joints.values()) == types


@pytest.mark.parametrize(
    'saved',
    [
        '\ufeff' + URDF,
        '\n  <?xml version="1.0" encoding="UTF-16"?>\n' + URDF.replace('\n', '\r\n'),
        URDF.encode('utf-8-sig'),
        URDF.encode('utf-16'),
    ],
    ids=['bom', 'blank-then-declaration', 'bom-bytes', 'utf-16'],
)
def test_a_urdf_reads_the_same_however_it_was_saved(saved):
    assert parse_urdf(saved) == parse_urdf(URDF)


def test_limits_that_an_exporter_left_at_zero_are_absent():
    limit = '<limit lower="0" upper="0" effort="0" velocity="0"/>'
    joint = parse_urdf(robot(f'<joint name="a" type="revolute">{limit}</joint>')).joints['a']
    assert (joint.lower, joint.upper, joint.effort, joint.velocity) == (None,) * 4


@pytest.mark.parametrize(
    ('text', 'cause'),
    [
        ('', 'not well-formed'),
        (URDF[:-9], 'not well-formed'),
        (b'<?xml version="1.0" encoding="nope"?><robot/>', 'not well-formed'),
        ('<sdf/>', 'starts with <sdf>'),
        ('<!DOCTYPE robot [<!ENTITY a "aa">]><robot name="&a;"/>', 'entities'),
        (robot('<a>' * 100), 'deep'),
        (robot('<a/>' * 200_001), 'elements'),
        (robot(' ' * MAX_URDF_BYTES), 'MiB'),
        (robot('<xacro:include filename="arm.xacro"/>'), 'xacro'),
        (robot('<joint type="fixed"/>'), 'no name'),
        (robot('<joint name="a" type="fixed"/>' * 2), "two joints 'a'"),
        (robot('<joint name="a" type="hinge"/>'), "'a'.*'hinge'"),
        (robot('<joint name="a" type="fixed"><origin xyz="0 0"/></joint>'), '3 numbers'),
        (robot('<joint name="a" type="revolute"><limit upper="${pi}"/></joint>'), 'xacro'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_urdf_is_refused_with_the_cause(text, cause):
    with pytest.raises(FormatError, match=cause):
        parse_urdf(text)


@pytest.mark.parametrize(
    'quaternion',
    [
        (0, 0, 0, 1),
        (0, 0, 1, 0),
        (0, 1, 0, 1),
        (0.5, 0.5, -0.5, 0.5),
        (1, -1, 1, 1),
        (1, 2, 3, -4),
    ],
)
def test_an_origin_may_have_a_quaternion(quaternion):
    origin = f'<origin quat_xyzw="{" ".join(map(str, quaternion))}"/>'
    text = robot(
        f'<joint name="j" type="fixed">{origin}</joint>'
        f'<link name="a"><visual>{origin}<geometry><sphere radius="1"/></geometry></visual></link>'
    )
    *axis, w = np.array(quaternion) / np.linalg.norm(quaternion)
    turned_axes = [v + 2 * np.cross(axis, np.cross(axis, v) + w * v) for v in np.eye(3)]
    for rpy in (parse_urdf(text).joints['j'].rpy, parse_shapes(text)['a'].visuals[0].rpy):
        np.testing.assert_allclose(euler_matrices(*rpy).T, turned_axes, atol=1e-12)


@pytest.mark.parametrize(
    'rotation', ['quat_xyzw="0 0 0 0"', 'quat_xyzw="0 0 1"', 'quat_xyzw="0 0 0 1" rpy="1 0 0"']
)
def test_an_origin_with_no_one_rotation_is_refused(rotation):
    with pytest.raises(FormatError, match='quat_xyzw'):
        parse_urdf(robot(f'<joint name="j" type="fixed"><origin {rotation}/></joint>'))

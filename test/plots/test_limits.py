import math

import pytest
from support.plotted import URDF

from skelarm_recording import FormatError, MissingFileError, ParameterError
from skelarm_recording.plots import Actuator, effort_limits, hinge_limits

MJCF = """<!-- An arm. --><mujoco><worldbody><body>
  <joint name="robot/a" range="-90 45" actuatorfrcrange="-1 10"/><geom size="0.1"/>
  <body><joint name="robot/b" type="slide" range="0 0.2"/><geom size="0.1"/>
    <body><joint name="robot/c"/><geom size="0.1"/></body></body>
</body></worldbody><actuator>
  <motor joint="robot/a" forcerange="-5 5"/>
  <motor joint="robot/b" forcerange="-1 2" gear="-10"/>
  <motor joint="robot/c"/>
</actuator></mujoco>"""


def test_a_urdf_gives_the_same_limits_as_text_and_as_a_path(tmp_path):
    path = tmp_path / 'lift.urdf'
    path.write_text(URDF)
    for model in (URDF, path, str(path)):
        assert hinge_limits(model) == {'torso_lift': (0, 0.5), 'shoulder': (-1, 1)}
        assert effort_limits(model) == {
            'torso_lift': (-200, 200, 'model'),
            'shoulder': (-20, 20, 'model'),
        }


def test_a_real_urdf_leaves_out_continuous_joints(shared):
    limits = hinge_limits(shared / 'public/urdf/pr2.urdf')
    assert len(limits) == 26
    assert limits['r_gripper_l_finger_joint'] == (0, 0.548)


def test_each_side_takes_its_tightest_bound_and_names_its_source():
    control = """<ros2_control><joint name="shoulder"><command_interface name="effort">
      <param name="min">-4</param></command_interface></joint></ros2_control></robot>"""
    actuators = [
        Actuator('shoulder', effort_limit=12),
        Actuator(['robot/torso_*'], effort_limit=200),
        Actuator('elbow', effort_limit=math.inf, peaks=(6, 8)),
    ]
    assert effort_limits(URDF.replace('</robot>', control), actuators) == {
        'torso_lift': (-200, 200, 'model'),
        'shoulder': (-4, 12, 'lower: ros2_control; upper: actuator'),
        'elbow': (-8, 8, 'actuator peak (lower at speed)'),
    }


def test_an_actuator_with_no_usable_limit_adds_none():
    useless = [Actuator('elbow', limit, (5, None)) for limit in (0, -3, math.nan, None)]
    assert 'elbow' not in effort_limits(URDF, useless)


def test_a_mujoco_model_intersects_joint_and_geared_actuator_ranges(tmp_path):
    mujoco = pytest.importorskip('mujoco')
    (tmp_path / 'arm.xml').write_text(MJCF)
    for model in (mujoco.MjModel.from_xml_string(MJCF), MJCF, tmp_path / 'arm.xml'):
        assert hinge_limits(model) == {
            'a': pytest.approx((-math.pi / 2, math.pi / 4)),
            'b': (0, 0.2),
        }
        assert effort_limits(model) == {'a': (-1, 5, 'model'), 'b': (-20, 10, 'model')}
    with pytest.raises(FormatError, match='MuJoCo cannot load'):
        hinge_limits('<mujoco><nonsense/></mujoco>')


def test_a_skeleton_that_skelarm_wrote_gives_numbered_joints(shared):
    from skelarm_recording import open_recording

    with open_recording(shared / 'reference/sklog/reach.sklog.npz') as run:
        skeleton = run.metadata.skeleton
    first, second = ((link['qmin'], link['qmax']) for link in skeleton['links'])
    assert hinge_limits(skeleton) == {'j1': first, 'j2': second}
    assert effort_limits(skeleton) == {}


def test_a_bad_model_is_refused_by_name(tmp_path):
    (tmp_path / 'cut.urdf').write_text(URDF[:100])
    with pytest.raises(FormatError, match=r'cut\.urdf.*well-formed'):
        hinge_limits(tmp_path / 'cut.urdf')
    with pytest.raises(MissingFileError, match=r'absent\.urdf'):
        hinge_limits(tmp_path / 'absent.urdf')
    with pytest.raises(FormatError, match='qmin'):
        hinge_limits({'links': [{}]})
    with pytest.raises(ParameterError, match='not a int'):
        hinge_limits(3)
    with pytest.raises(ParameterError, match="'knee'"):
        effort_limits(URDF, [Actuator('knee', 3)])

import collections

import pytest

from skelarm_recording.plots import hinge_limits, joint_group

NAMES = {
    'Left leg': 'left_hip_pitch_joint left_ankle_roll_joint l_leg_kny L_knee FL_hip_joint '
    'RL_calf_joint FL_foot_joint LHipPitch LF_HAA LH_HFE fl.hx_hip ltibia hip_l LLEG_JOINT0 '
    'leg_left_1_joint back_left_hip leftKneePitch',
    'Right leg': 'right_knee_joint r_hip_l FR_thigh_joint RR_hip_joint RR_calf_joint RH_KFE '
    'robot/right_knee rfemur',
    'Left arm': 'left_elbow_joint left_hand_thumb_0_joint gripper_left_joint left_pinky_joint '
    'left_s0 left_panda_joint1 L_index_proximal_joint l_forearm_roll_joint left/left_finger',
    'Right arm': 'right_shoulder_pitch_joint right_wrist_yaw_joint r_arm_shx RShoulderPitch '
    'r_gripper_l_finger_joint right_j3 rh_FFJ1 right_fr3_joint2 RARM_JOINT2',
    'Legs': 'hip_1 knee',
    'Arms': 'shoulder_pan_joint elbow_joint wrist_3_joint panda_finger_joint1 panda_joint1 '
    'robotiq_85_left_finger_tip_joint upright_arm_joint fr3_joint1 iiwa_joint_4 gripper '
    'j2n6s300_joint_1 left_inner_finger_joint lbr_joint_0 panda_leftfinger',
    'Torso': 'waist_yaw_joint torso_joint back_bkz lowerback',
    'Head': 'head_joint neck_ry head_alarm_joint HeadYaw',
    'Other': 'joint1 left_wheel_joint pushing_joint back_left_wheel fl_caster_l_wheel_joint '
    'ring_gear 関節',
}


@pytest.mark.parametrize('group', NAMES)
def test_names_in_every_style_find_their_group(group):
    names = NAMES[group].split()
    assert {name: joint_group(name) for name in names} == dict.fromkeys(names, group)


def test_a_real_humanoid_is_grouped_whole(shared):
    joints = hinge_limits(shared / 'public/urdf/g1_29dof_rev_1_0.urdf')
    assert collections.Counter(map(joint_group, joints)) == {
        'Left leg': 6,
        'Right leg': 6,
        'Torso': 3,
        'Left arm': 7,
        'Right arm': 7,
    }

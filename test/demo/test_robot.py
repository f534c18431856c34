import math

import numpy as np
import pytest

from skelarm_recording import FormatError
from skelarm_recording.demo import arm, camera
from skelarm_recording.demo.robot import SimulatedRobot, simulate
from skelarm_recording.messages.images.pixels import image_to_array
from skelarm_recording.robot.urdf import parse_urdf


def energy(q, dq):
    """Sum over the links, by finite differences of where their centres are."""

    def centres(angles):
        points = arm.joint_positions(angles)
        return (points[1:] + points[:-1]) / 2

    speeds = (centres(q + 1e-7 * dq) - centres(q - 1e-7 * dq)) / 2e-7
    return sum(
        link.m * (speed @ speed / 2 + arm.GRAVITY * centre[1]) + link.i * spin**2 / 2
        for link, centre, speed, spin in zip(
            arm.SKELETON.links, centres(q), speeds, dq.cumsum(), strict=True
        )
    )


def test_energy_changes_by_the_work_of_the_torques():
    free = arm.Arm([1.2, 0.3, -0.4], friction=np.zeros(3))
    start = free.q
    before = energy(free.q, free.dq)
    torque = np.array([1.0, 0.5, 0.1])
    for _ in range(2000):
        free.step(torque, 1e-4)
    work = torque @ (free.q - start)
    assert np.abs(free.q - start).min() > 0.1
    assert energy(free.q, free.dq) - before == pytest.approx(work, abs=0.003)


def test_at_twice_the_speed_the_targets_come_in_half_the_time():
    def targets(seconds, speed):
        messages = simulate(seconds, speed)
        return [values['position'] for topic, _, values in messages if topic == '/joint_targets']

    np.testing.assert_allclose(targets(0.2, speed=2), targets(0.4, speed=1)[1::2])


def test_a_command_ends_the_tour_and_is_reached_within_the_limits():
    robot = SimulatedRobot()
    robot.command([], [1.0, 0.5, 0.0])
    robot.command(['wrist', 'shoulder'], [99.0, 0.4])
    for _ in range(200):
        messages = dict(robot.tick())
        assert (np.abs(messages['/joint_states']['effort']) <= arm.MAX_TORQUE).all()
    assert messages['/joint_targets']['position'].tolist() == [0.4, 0.5, arm.UPPER[2]]
    assert messages['/joint_states']['position'] == pytest.approx([0.4, 0.5, 2.0], abs=1e-3)


@pytest.mark.parametrize(
    ('names', 'positions'), [(['knee'], [0]), (['elbow'], []), (['elbow'], [math.nan]), ([], [0])]
)
def test_a_bad_command_is_refused(names, positions):
    with pytest.raises(FormatError, match='elbow'):
        SimulatedRobot().command(names, positions)


def test_the_camera_shows_the_tip_where_its_pose_and_the_camera_info_put_it():
    latest = {}
    seen = set()
    for topic, _, values in simulate(3.0):
        latest[topic] = values
        if topic == '/camera/image_raw':
            tip = latest['/tip_pose']['pose']['position']
            ray = [tip['x'], camera.EYE_HEIGHT - tip['z'], camera.DISTANCE]
            u, v, depth = latest['/camera/camera_info']['k'].reshape(3, 3) @ ray
            seen.add(pixel := (int(v / depth), int(u / depth)))
            assert tuple(image_to_array(values)[pixel]) == camera.TIP_COLOUR
    assert len(seen) > 15


def test_the_urdf_has_the_joints_and_limits_of_the_simulation():
    joints = parse_urdf(arm.urdf()).joints
    limits = [(joints[name].lower, joints[name].upper) for name in arm.JOINTS]
    assert limits == list(zip(arm.LOWER, arm.UPPER, strict=True))

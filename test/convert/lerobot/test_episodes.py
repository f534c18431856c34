"""What a policy is trained on: which pictures, states and actions become an episode's frames."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.bags import SECOND, START, Messages

from skelarm_recording import open_recording

pytest.importorskip('av')
pytest.importorskip('pyarrow')

CONTROLLER_STATE = 'control_msgs/msg/JointTrajectoryControllerState'
CONTROLLER_FIELDS = 'string[] joint_names\ntrajectory_msgs/JointTrajectoryPoint reference\n'
ROS2 = Messages(custom={CONTROLLER_STATE: CONTROLLER_FIELDS})
JOINTS = ('arm', 'gripper')


def stamps(numbers, seed, rate=30, phase=0.0):
    """Pair each number with its time, which has 0.3 ms of jitter."""
    jitter = np.random.default_rng(seed).normal(0, 3e-4, len(numbers))
    seconds = (np.array(numbers) + phase) / rate + jitter
    return zip(numbers, (START + round(time * SECOND) for time in seconds), strict=True)


def joints(numbers, topic='/joint_states', add=0.0, names=JOINTS, seed=1, **timing):
    """Messages in which every joint's position is the number of the message."""
    timed = stamps(numbers, seed, **timing)
    return [(topic, t, ROS2.joints(t, [n + add] * len(names), names)) for n, t in timed]


def pictures(numbers, topic='/depth', seed=2, **timing):
    """Depth images, which are stored exactly, and whose pixels are their number."""
    timed = stamps(numbers, seed, **timing)
    return [(topic, t, ROS2.image(t, np.full((2, 2), n, np.uint16), '16UC1')) for n, t in timed]


def numbers_on(topic, numbers, width):
    layout = ROS2.make('std_msgs/MultiArrayLayout', [], 0)
    return [
        (topic, time, ROS2.make('std_msgs/Float64MultiArray', layout, np.full(width, n + 0.5)))
        for n, time in stamps(numbers, 3)
    ]


@pytest.fixture
def export(tmp_path, run_cli):
    def run(messages, *flags, through=()):
        source = ROS2.write(tmp_path / 'bag', sorted(messages, key=lambda message: message[1]))
        if through:
            assert run_cli('convert', source, tmp_path / through[0], *through[1:]).code == 0
            source = tmp_path / through[0]
        return run_cli('convert', source, tmp_path / 'set', '--to=lerobot', '--task=x', *flags)

    return run


def column(folder, name, episode=0):
    with open_recording(folder / f'set/episode_{episode}') as run:
        if name in run.cameras:
            return [int(picture[0, 0]) for picture in run.camera(name)]
        channel, joint = name.split('.', 1)
        return run.channel(channel)[:, run.channel_meta[channel]['columns'].index(joint)].tolist()


@pytest.mark.slow
@pytest.mark.parametrize('through', [(), ('run.lac', '--rate', 30)])
@pytest.mark.parametrize('phase', [0, 0.5])
def test_jitter_repeats_and_drops_no_picture_and_no_state(export, tmp_path, phase, through):
    every = range(60)
    sent = joints(every, phase=-phase) + pictures(every) + pictures(every, '/side', seed=4)
    assert export(sent, through=through).code == 0
    for name in ('depth', 'side', 'q.arm'):
        found = column(tmp_path, name)
        assert len(found) >= 58
        assert found == list(range(len(found)))


@pytest.mark.parametrize('through', [(), ('run.sklog.npz', '--rate', 100)])
def test_with_no_camera_each_state_is_used_once(export, tmp_path, through):
    assert export(joints(range(60)), through=through).code == 0
    assert column(tmp_path, 'q.arm')[:58] == list(range(58))


@pytest.mark.parametrize(('rate', 'fps'), [(15, 15), (29.5, 30), (60, 60)])
def test_the_dataset_has_the_rate_of_its_camera(export, tmp_path, rate, fps):
    sent = joints(range(round(4000 / rate) + 2), rate=100) + pictures(
        range(40), rate=rate, phase=1
    )
    assert export(sent).code == 0
    assert column(tmp_path, 'depth')[:38] == list(range(38))
    assert abs(open_recording(tmp_path / 'set').metadata.rate - fps) <= (rate % 1 > 0)


def test_a_lower_rate_takes_every_third_picture(export, tmp_path):
    assert export(joints(range(31)) + pictures(range(31)), '--rate', 10).code == 0
    assert column(tmp_path, 'depth') == column(tmp_path, 'q.arm') == list(range(0, 30, 3))


def test_a_missed_picture_is_not_made_up(export, tmp_path):
    kept = [number for number in range(30) if number != 12]
    assert 'missed 1 pictures' in export(joints(range(30)) + pictures(kept)).err
    assert column(tmp_path, 'depth') == column(tmp_path, 'q.arm') == kept[:-1]


def test_the_recorded_command_is_the_action(export, tmp_path):
    every = range(30)
    sent = joints(every) + pictures(every) + joints(every, '/joint_commands', 0.5, seed=3)
    assert 'action: /joint_commands\n' in export(sent).out
    assert column(tmp_path, 'action.gripper') == [number + 0.5 for number in every]


def test_with_no_command_the_output_says_that_the_action_is_the_next_state(export, tmp_path):
    assert 'action: the next state\n' in export(joints(range(9)) + pictures(range(9))).out
    assert column(tmp_path, 'action.arm') == list(range(1, 9))


def test_a_gripper_that_is_commanded_late_costs_no_frames(export, tmp_path):
    every = range(30)
    arm = joints(every, '/arm/cmd', 0.5, ['arm'], seed=3)
    gripper = joints([20], '/hand/cmd', 70, ['gripper'], phase=-0.5)
    assert export(joints(every) + pictures(every) + arm + gripper).code == 0
    assert column(tmp_path, 'action.arm') == [number + 0.5 for number in every]
    assert column(tmp_path, 'action.gripper') == [*range(20), *[90] * 10]


def test_a_joint_with_no_command_takes_its_next_state(export, tmp_path):
    every = range(9)
    said = export(joints(every) + pictures(every) + joints(every, '/arm/cmd', 0.5, ['arm']))
    assert 'action: /arm/cmd and the next state\n' in said.out
    assert column(tmp_path, 'action.gripper') == list(range(1, 9))


@pytest.mark.slow
def test_a_controllers_array_is_the_action_and_other_arrays_are_not(export, tmp_path):
    every = range(9)
    arrays = numbers_on('/arm_controller/commands', every, 2) + numbers_on('/led_cmd', every, 3)
    said = export(joints(every) + pictures(every) + arrays + numbers_on('/forces', every, 2))
    assert 'action: /arm_controller/commands\n' in said.out
    assert_allclose(open_recording(tmp_path / 'set').channel('action')[:, 1], np.arange(9) + 0.5)


def swing(seconds):
    return np.sin(3 * seconds + np.arange(2))


def swinging(topic, lag, make=None):
    """Two seconds of two joints that swing, `lag` seconds behind."""
    make = make or (lambda time, values: ROS2.joints(time, values, JOINTS))
    return [(topic, t, make(t, swing(n / 30 - lag))) for n, t in stamps(range(60), 1)]


def positions_only(time, values):
    none = np.empty(0)
    return ROS2.make('sensor_msgs/JointState', ROS2.header(time), JOINTS, values, none, none)


def array(time, values):
    layout = ROS2.make('std_msgs/MultiArrayLayout', [], 0)
    return ROS2.make('std_msgs/Float64MultiArray', layout, values)


@pytest.mark.parametrize('state', ['/joint_states', '/arm/now'])
@pytest.mark.parametrize('make', [positions_only, array])
def test_what_the_joints_follow_is_the_action_and_their_echo_is_not(export, tmp_path, make, state):
    sent = swinging(state, 0.1) + swinging('/x7', 0, make) + swinging('/echo', 0.1, make)
    assert 'action: /x7\n' in export(sent).out
    action = open_recording(tmp_path / 'set').channel('action')
    assert_allclose(action[:50], [swing(number / 30) for number in range(50)], atol=1e-6)


def plan(seconds, points):
    made = [
        ROS2.make(
            'trajectory_msgs/JointTrajectoryPoint',
            np.full(2, position, float),
            *[np.empty(0)] * 3,
            ROS2.make('builtin_interfaces/Duration', after, 0),
        )
        for after, position in points
    ]
    message = ROS2.make('trajectory_msgs/JointTrajectory', ROS2.header(0), JOINTS, made)
    return '/plans', START + round(seconds * SECOND), message


def test_the_action_of_a_plan_is_its_set_point_until_the_next_plan(export, tmp_path):
    still = [
        ('/joint_states', t, ROS2.joints(t, [1, 1], JOINTS)) for _, t in stamps(range(150), 1)
    ]
    plans = [plan(0, [(1, 2), (9, 10)]), plan(3, [(0, 4), (1, 0)])]
    assert 'action: /plans\n' in export(still + plans).out
    action = column(tmp_path, 'action.arm')
    times = np.arange(len(action)) / 30
    assert len(action) > 145
    assert_allclose(action, np.interp(times, [0, 3, 4], [1, 4, 0]), atol=0.15)


def test_a_controllers_reference_goes_before_its_plans(export, tmp_path):
    sent = [*joints(range(9)), plan(0, [(1, 2), (9, 10)])]
    for number, time in stamps(range(9), 1):
        point = plan(0, [(0, number + 0.5)])[2].points[0]
        sent.append(('/arm/state', time, ROS2.store.types[CONTROLLER_STATE](JOINTS, point)))
    assert 'action: /arm/state\n' in export(sent).out
    assert column(tmp_path, 'action.arm')[:8] == [number + 0.5 for number in range(8)]


def twist(speed):
    vectors = (speed, 0.0, 0.0), (0.0, 0.0, speed / 2)
    return ROS2.make(
        'geometry_msgs/Twist', *(ROS2.make('geometry_msgs/Vector3', *own) for own in vectors)
    )


def odometry(time, speed):
    place = ROS2.make('geometry_msgs/Point', 0.0, 0.0, 0.0)
    pose = ROS2.make(
        'geometry_msgs/Pose', place, ROS2.make('geometry_msgs/Quaternion', 0, 0, 0, 1)
    )
    placed = ROS2.make('geometry_msgs/PoseWithCovariance', pose, np.zeros(36))
    moving = ROS2.make('geometry_msgs/TwistWithCovariance', twist(speed), np.zeros(36))
    return ROS2.make('nav_msgs/Odometry', ROS2.header(time), 'base', placed, moving)


@pytest.mark.parametrize(
    ('names', 'action'), [((), []), (('left_wheel',), []), (('left_wheel', 'arm'), ['arm'])]
)
def test_the_twist_that_a_base_follows_is_its_action(export, tmp_path, names, action):
    every = range(40)
    sent = joints(every, names=names) if names else []
    sent += [('/wheels', t, odometry(t, max(n - 12, 0) / 10)) for n, t in stamps(every, 2)]
    for number, time in stamps(every[15:], 3, phase=-0.5):
        sent += [('/a', time, twist(number / 5)), ('/b', time, twist((number - 10) / 10))]
    assert 'action: /b' in export(sent + pictures(every)).out
    with open_recording(tmp_path / 'set') as run:
        columns = run.channel_meta['action']['columns']
    assert sorted(columns) == sorted([*action, 'linear.x', 'linear.y', 'angular.z'])
    assert_allclose(column(tmp_path, 'action.linear.x')[:17], [0] * 15 + [0.5, 0.6], atol=1e-6)


def test_the_only_twist_is_the_action_of_an_arm(export, tmp_path):
    sent = [('/servo', time, twist(number)) for number, time in stamps(range(9), 3)]
    assert 'action: /servo\n' in export(joints(range(9)) + pictures(range(9)) + sent).out
    assert column(tmp_path, 'action.servo.linear.x') == list(range(9))


def test_of_two_commands_for_one_joint_it_asks_which(export):
    said = export(joints(range(9)) + joints(range(9), '/cmd') + joints(range(9), '/target'))
    assert said.code == 1
    assert '--action /cmd' in said.err


@pytest.mark.parametrize('through', [(), ('run.lac', '--rate', 50)])
def test_an_episode_is_cut_at_a_pause(export, tmp_path, through):
    before = list(range(20))
    after = list(range(65, 85))
    every = before + after
    sent = joints(every) + pictures(every) + joints(every, '/joint_commands', 0.5, seed=3)
    assert export(sent, through=through).code == 0
    for episode, numbers in enumerate([before, after]):
        assert column(tmp_path, 'depth', episode) == column(tmp_path, 'q.arm', episode) == numbers
        assert column(tmp_path, 'action.arm', episode) == [number + 0.5 for number in numbers]


@pytest.mark.parametrize('heard', [range(20), [*range(20), *range(40, 60)], range(1)])
@pytest.mark.parametrize('topic', ['/side', '/joint_states'])
def test_an_episode_fails_if_a_camera_or_the_joints_fall_silent(export, tmp_path, topic, heard):
    every = range(60)
    sent = pictures(every) + pictures(heard if topic == '/side' else every, '/side')
    said = export(sent + joints(every if topic == '/side' else heard))
    assert said.code == 1
    assert topic in said.err
    assert not (tmp_path / 'set').exists()


@pytest.mark.parametrize(('moves_until', 'code'), [(60, 1), (25, 0)])
def test_a_picture_may_repeat_only_while_the_robot_rests(export, moves_until, code):
    sent = []
    for number, time in stamps(range(60), 1):
        pixels = np.full((8, 8, 3), min(number, 25), np.uint8)
        sent.append(('/eye', time, ROS2.image(time, pixels)))
        sent.append(('/joint_states', time, ROS2.joints(time, [min(number, moves_until), 0])))
    assert export(sent).code == code


@pytest.mark.slow
def test_a_slower_camera_joins_a_dataset_only_if_repeats_are_asked_for(export, tmp_path, run_cli):
    assert export(joints(range(9)) + pictures(range(9))).code == 0
    sent = sorted(joints(range(20)) + pictures(range(10), rate=15), key=lambda message: message[1])
    slow = ROS2.write(tmp_path / 'slow', sent)
    words = 'convert', slow, tmp_path / 'set', '--to=lerobot', '--task=x', '--append'
    assert [run_cli(*words).code, run_cli(*words, '--rate', 30).code] == [1, 0]

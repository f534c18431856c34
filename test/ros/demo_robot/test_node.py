import signal

import pytest
from support.processes import wait_until

pytest.importorskip('rclpy')
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String

from skelarm_recording.ros.runtime import ros_session

ROBOT = 'skelarm_recording.ros.demo_robot'


def test_the_robot_publishes_obeys_a_command_and_stops_cleanly(spawn):
    robot = spawn(ROBOT, '--ros-args', '-p', 'real_time_factor:=2', '-r', '__ns:=/left')
    robot.wait_for('simulating at 2x')
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    kinds = {'/clock': Clock, 'joint_states': JointState, 'camera/image_raw': Image}
    latest = {}
    with ros_session(publishes=False) as session:
        node = Node('operator', namespace='/left', context=session.context)
        executor = SingleThreadedExecutor(context=session.context)
        executor.add_node(node)
        for topic, kind in {**kinds, 'robot_description': String}.items():
            qos = latched if kind is String else 1
            node.create_subscription(kind, topic, lambda m, k=kind: latest.update({k: m}), qos)
        commands = node.create_publisher(JointState, 'joint_commands', 10)

        def arrived():
            commands.publish(JointState(name=['knee'], position=[0.0]))
            commands.publish(JointState(name=['elbow'], position=[2.0]))
            executor.spin_once(0.1)
            return len(latest) == 4 and abs(latest[JointState].position[1] - 2.0) < 1e-3

        wait_until(arrived)
        executor.shutdown()
        node.destroy_node()
    assert '<robot name="demo_arm">' in latest[String].data
    assert len(latest[Image].data) == 320 * 240 * 3
    assert latest[Clock].clock.sec < 1000
    assert "ignoring a command: there is no joint 'knee'" in robot.output
    assert robot.stop(signal.SIGTERM) == 0


def test_a_wrong_real_time_factor_is_named(spawn):
    robot = spawn(ROBOT, '--ros-args', '-p', 'real_time_factor:=0')
    assert robot.finish() == 1
    assert robot.output.strip() == 'error: real_time_factor must be from 0.01 to 100, not 0.0'

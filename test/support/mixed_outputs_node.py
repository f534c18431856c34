"""The node whose outputs the ``replay_*`` golden files hold: no stamp, a wall stamp, and text."""

import contextlib

import rclpy
from geometry_msgs.msg import PointStamped
from rclpy.clock import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import String


def on_state(state):
    efforts.publish(JointState(name=state.name, effort=[-20 * q for q in state.position]))
    modes.publish(String(data=f'holding {len(state.name)}'))
    point = PointStamped()
    point.header.stamp = Clock().now().to_msg()
    point.header.frame_id = 'base'
    point.point.x = sum(state.position)
    points.publish(point)


if __name__ == '__main__':
    rclpy.init(args=['--ros-args', '-p', 'use_sim_time:=true'])
    node = rclpy.create_node('mixed_outputs')
    efforts = node.create_publisher(JointState, 'efforts', 1)
    modes = node.create_publisher(String, 'mode', 1)
    points = node.create_publisher(PointStamped, 'point', 1)
    node.create_subscription(JointState, 'joint_states', on_state, 1)
    with contextlib.suppress(KeyboardInterrupt):
        rclpy.spin(node)

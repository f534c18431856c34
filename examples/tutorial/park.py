"""Moves the demo arm from wherever it is to its parking pose. It has a fault for the tutorial."""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from sensor_msgs.msg import JointState

#: The angles of the shoulder, the elbow and the wrist, in rad.
PARKED = np.array([0.6, 2.4, -1.5])


def move_time(distance):
    """Return the seconds for a move in which the furthest joint turns by `distance` rad."""
    return 0.02


class Park(Node):
    """Answers each joint state with a command on the straight line to the parking pose."""

    def __init__(self):
        super().__init__('park')
        self.start_time = None
        self.start_position = None
        self.commands = self.create_publisher(JointState, 'joint_commands', 10)
        self.create_subscription(JointState, 'joint_states', self.on_state, 10)

    def on_state(self, state):
        now = Time.from_msg(state.header.stamp)
        if self.start_time is None:
            self.start_time = now
            self.start_position = np.array(state.position)
        elapsed = (now - self.start_time).nanoseconds / 1e9
        way = PARKED - self.start_position
        progress = min(elapsed / move_time(np.abs(way).max()), 1.0)
        position = self.start_position + progress * way
        self.commands.publish(
            JointState(header=state.header, name=state.name, position=position.tolist())
        )
        if np.allclose(state.position, PARKED, atol=0.02):
            self.get_logger().info('parked', once=True)


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Park())

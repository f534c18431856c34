"""A PID controller: the node under test. It knows nothing of replay."""

import contextlib

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import JointState


class Controller(Node):
    """Answers each joint state with the efforts that drive it to the latest target."""

    def __init__(self):
        super().__init__('controller')
        self.gain = self.declare_parameter('gain', 20.0).value
        self.target = None
        self.last_time = None
        self.integral = 0.0
        self.efforts = self.create_publisher(JointState, 'efforts', 10)
        self.create_subscription(JointState, 'joint_targets', self.on_target, 1)
        self.create_subscription(JointState, 'joint_states', self.on_state, 1)

    def on_target(self, message):
        self.target = np.array(message.position)

    def on_state(self, state):
        now = self.get_clock().now()
        elapsed = (now - (self.last_time or now)).nanoseconds / 1e9
        self.last_time = now
        position = np.array(state.position)
        error = (position if self.target is None else self.target) - position
        self.integral += error * elapsed
        effort = self.gain * error + 5.0 * self.integral - 0.5 * np.array(state.velocity)
        self.efforts.publish(
            JointState(header=state.header, name=state.name, effort=effort.tolist())
        )


if __name__ == '__main__':
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(Controller())

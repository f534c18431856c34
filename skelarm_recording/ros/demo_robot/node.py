"""The ``demo_robot`` node: a simulated arm with a camera, on its own ``/clock``."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence

from rclpy.context import Context
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState

from skelarm_recording.demo.robot import TICK_NS, TOPICS, SimulatedRobot
from skelarm_recording.demo.settings import RobotSettings
from skelarm_recording.errors import FormatError, report_errors
from skelarm_recording.messages.values import NS_PER_S, make_header
from skelarm_recording.ros.message_types import message_class, to_message
from skelarm_recording.ros.parameters import declare_settings, watch
from skelarm_recording.ros.runtime import ros_session

#: After a longer stall the robot carries on from where it is, and does not rush to catch up.
_MAX_LAG_S = 0.1


class DemoRobot(Node):
    """Publishes the simulation's messages, and takes targets on ``joint_commands``."""

    def __init__(self, context: Context) -> None:
        super().__init__('demo_robot', context=context)
        settings = declare_settings(self, RobotSettings)
        self.real_time_factor = settings.real_time_factor
        watch(self, ['real_time_factor'], lambda name, value: setattr(self, name, value))
        self._robot = SimulatedRobot(settings.speed)
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        # The names are relative, so that the robot can be put in a namespace.
        self._topic_publishers = {
            name: self.create_publisher(
                message_class(topic.type), name.lstrip('/'), latched if topic.latched else 100
            )
            for name, topic in TOPICS.items()
        }
        self._clock_publisher = self.create_publisher(Clock, '/clock', 10)
        self.create_subscription(JointState, 'joint_commands', self._on_command, 10)

    def tick(self) -> None:
        """Advance the simulation, and publish its time and then its messages."""
        messages = self._robot.tick()
        now = make_header(self._robot.now_ns)['stamp']
        self._clock_publisher.publish(to_message({'clock': now}, Clock))
        for name, values in messages:
            publisher = self._topic_publishers[name]
            publisher.publish(to_message(values, publisher.msg_type))

    def _on_command(self, command: JointState) -> None:
        try:
            self._robot.command(command.name, command.position)
        except FormatError as error:
            self.get_logger().warning(f'ignoring a command: {error}', throttle_duration_sec=1.0)


def run(ros_args: Sequence[str]) -> int:
    """Simulate until a signal comes."""
    with ros_session(ros_args) as session:
        node = DemoRobot(session.context)
        executor = SingleThreadedExecutor(context=session.context)
        executor.add_node(node)
        node.get_logger().info(f'simulating at {node.real_time_factor:g}x real time')
        due = time.monotonic()
        while not session.stop.is_set():
            executor.spin_once(min(max(due - time.monotonic(), 0.0), 0.1))
            if (now := time.monotonic()) >= due:
                node.tick()
                due = max(due, now - _MAX_LAG_S) + TICK_NS / NS_PER_S / node.real_time_factor
        executor.shutdown()
        node.destroy_node()
    return 0


def main() -> int:
    """Run the executable."""
    return report_errors(lambda: run(sys.argv))

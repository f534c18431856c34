"""The ROS 2 nodes: the only code that imports rclpy."""

from skelarm_recording.extras import require

require('rclpy', 'ros', 'where no ROS 2 is sourced, this')

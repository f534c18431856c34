"""The demo robot, with no ROS: its dynamics, its camera and the messages that it sends."""

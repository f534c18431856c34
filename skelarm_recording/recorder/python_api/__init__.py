"""`StateLog` and `RobotRecorder`, which record from a Python program with no ROS."""

"""The LeRobot dataset format, version 3.0."""

"""What a recording is, apart from any file format and from ROS."""

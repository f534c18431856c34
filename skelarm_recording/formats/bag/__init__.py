"""ROS bags: rosbag2 in MCAP or sqlite3, and ROS 1."""

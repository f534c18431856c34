"""One file of a bag, as chunks of messages: MCAP, sqlite3 or ROS 1."""

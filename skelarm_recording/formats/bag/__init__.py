"""ROS bags: rosbag2 in MCAP or sqlite3, and ROS 1.

The modules here are what reading and writing share: a bag's files, its YAML, QoS and our note.
`storage` reads one file, `reading` joins the files into messages in order of time, `recording`
makes a `Recording` of those, and `writing` writes MCAP bags.
"""

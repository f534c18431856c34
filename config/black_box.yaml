# A flight recorder to leave running: it keeps the last minute in memory and writes nothing until
#   ros2 service call /recorder/snapshot std_srvs/srv/Trigger

/**/recorder:
  ros__parameters:
    # A folder, so each snapshot is named by the local time.
    output: "~/recordings/"
    black_box: 60.0
    all: true
    # Fewer images let the minute fit in queue_size.
    camera_rate: 2.0
    queue_size: 0.5
    max_size: 0.0

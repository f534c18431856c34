# Every parameter of the recorder node, at its default. Copy and edit this file, then run one of:
#   ros2 launch skelarm_recording record.launch.py params_file:=my_recorder.yaml
#   ros2 run skelarm_recording recorder --ros-args --params-file my_recorder.yaml

/**/recorder:
  ros__parameters:
    # Path prefix of the files, or a folder to put them in.
    output: "."
    # The files to write: any of sklog, lac, and mcap or bag (a rosbag2 folder).
    formats: ["sklog", "lac"]
    # none or zstd, for the chunks of mcap or bag.
    compression: none
    # Frames per second; 0 makes a frame of every joint message.
    rate: 50.0
    # Names and globs; none means every topic, and one transport of each camera or cloud.
    topics: []
    # Also record hidden topics, and every transport.
    all: false
    # Record the topics and services that have this regular expression in their name.
    regex: ""
    # Record the topics of these types.
    topic_types: []
    # Record every topic that is not hidden, in every transport.
    all_topics: false
    # Record the calls of every service that reports them.
    all_services: false
    # Record the topics of every action.
    all_actions: false
    # Do not pass over hidden topics.
    include_hidden_topics: false
    # Names and globs to leave out.
    exclude: []
    # Leave out what has this regular expression in its name.
    exclude_regex: ""
    # Leave out the topics of these types.
    exclude_topic_types: []
    # The JointState topics that merge into q, dq and tau.
    joint_topics: ["*/joint_states"]
    # A URDF or skelarm skeleton file to embed.
    robot_file: ""
    # Text stored with the recording.
    description: ""
    # What the next episode sets out to do.
    task: ""
    # Follow /clock, not the wall clock.
    use_sim_time: false
    # Seconds that a frame waits for late messages.
    reorder_window: 0.15
    # A forward jump of the clock by more seconds than this begins a new part.
    max_clock_jump: 60.0
    # Most images per second from a camera; 0 keeps all.
    camera_rate: 0.0
    # png (lossless); or jpg or h264, for 8-bit grey and colour.
    image_format: "png"
    # Quality of jpg images, 1 to 100.
    jpeg_quality: 90
    # Round clouds' x, y and z to these metres; 0 is exact.
    cloud_resolution: 0.0
    # Convert images to this encoding with cv_bridge.
    image_encoding: ""
    # Label streams, each as CAMERA_TOPIC=LABEL_TOPIC.
    semantic: []
    # Wait for ~/start or ~/resume.
    start_paused: false
    # Save and exit after this many seconds; 0 is no limit.
    duration: 0.0
    # Save and exit after this many GB, and the most that the black box takes.
    # 0 is no limit, but 10 GB for the black box.
    max_size: 0.0
    # Begin a new part after this many GB; 0 is never.
    split_size: 0.0
    # Begin a new part after this many seconds; 0 is never.
    split_duration: 0.0
    # GB to leave free on the disk after finishing.
    min_free_space: 0.1
    # GB of messages that may wait in memory.
    queue_size: 0.25
    # omit leaves out frames in which no joint moved.
    on_static: "record"
    # The least change of a joint that counts as moving.
    static_tolerance: 0.0001
    # Keep this many seconds on disk, and save them on a trigger.
    black_box: 0.0
    # Conditions that leave a mark and trigger a snapshot, such as "abs(tau.elbow) > 10".
    snapshot_on: []
    # Seconds that a snapshot goes on after its trigger.
    snapshot_after: 0.0
    # Seconds after its snapshot in which a log line triggers no other.
    # It doubles each time, and 0 is off.
    cool_down: 600.0
    # Keep the black box here, as in /dev/shm, and not in the output folder.
    ring_folder: ""
    # Delete the recorder's recordings to stay under this many GB; 0 is off.
    keep_size: 0.0
    # A program to run with each finished recording's files as its arguments.
    on_saved: ""
    # Labels to store, each as KEY=VALUE.
    labels: []
    # Most messages per second by topic, each as TOPIC=HZ.
    throttle: []
    # Overrides, each as TOPIC:POLICY.
    qos: []
    # Names and globs of services whose calls to record.
    services: []
    # Names and globs of actions to record.
    actions: []
    # Store the nodes' parameters, without their secrets.
    node_parameters: true
    # Take keys from the terminal.
    keyboard: true
    # Offer rosbag2's services under this name; empty is off.
    rosbag2_name: rosbag2_recorder

# Every parameter of the playback node, at its default. Copy and edit this file, then run one of:
#   ros2 launch skelarm_recording playback.launch.py params_file:=my_playback.yaml
#   ros2 run skelarm_recording playback --ros-args --params-file my_playback.yaml

/**/playback:
  ros__parameters:
    # The recording to play.
    input: ""
    # Recordings to play along with it.
    more_inputs: []
    # Speed as a multiple of real time; 0 is as fast as possible.
    rate: 1.0
    # Start again at the end.
    loop: false
    # Names or globs to play; all if empty.
    topics: []
    # Names or globs to leave out.
    exclude: []
    # Also play the topics whose whole name fits this.
    regex: ""
    # Leave out the topics whose whole name fits this.
    exclude_regex: ""
    # Call services with the requests that the server or the client reported.
    service_requests: ""
    # Wait for a resume or a step.
    start_paused: false
    # Start at the first mark or log line with this text.
    start_at: ""
    # Seconds to skip; with start_at, from the mark, and negative for before it.
    start_offset: 0.0
    # Seconds of the recording to play; 0 is all.
    duration: 0.0
    # The last receive time to play, in nanoseconds; 0 is off.
    until_ns: 0
    # Seconds to wait before each pass.
    delay: 0.0
    # Set it to seek to this many seconds into the recording.
    position: 0.0
    # Topics that must have a subscriber before playback starts.
    wait_for_subscribers: []
    # Topics on which each frame must be answered before the next is sent.
    lockstep: []
    # In lockstep, the played topic whose every message is answered.
    trigger: ""
    # Move the clock by at most this many seconds, and let every node finish with each message and
    # tick before the next; 0 is off.
    step: 0.0
    # Seconds to wait for a subscriber or an answer; 0 is for ever.
    timeout: 30.0
    # Publish /clock.
    publish_clock: true
    # The least rate at which /clock is published.
    clock_rate: 100.0
    # original; rising, to keep clock and stamps rising over loops and seeks; or now, to restamp to
    # the wall clock.
    stamps: "original"
    # Overrides, where a policy is one of reliable, best_effort, transient_local, volatile.
    qos: []
    # A file of QoS overrides, in rosbag2's form.
    qos_file: ""
    # Take keys from the terminal.
    keyboard: true
    # Offer rosbag2's services under this name; empty is off.
    rosbag2_name: rosbag2_player

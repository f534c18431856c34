# A flight recorder to leave running. It keeps the last minute on disk, and saves it when a new
# error is logged, on `skelarm-recording mark TEXT`, or on a call of /recorder/snapshot.

/**/recorder:
  ros__parameters:
    # A folder, so each snapshot is named by the local time.
    output: "~/recordings/"
    black_box: 60.0
    # Each distinct error fires. One that repeats, whatever its numbers, fires once.
    snapshot_on: ["rosout.level >= 40"]
    snapshot_after: 10.0
    # Colour and grey cameras as video, which needs PyAV; point clouds to the millimetre.
    image_format: "h264"
    cloud_resolution: 0.001
    # Depth stays exact, and would be nearly all that is written, so 3 images a second are kept.
    throttle: ["16UC1=3", "32FC1=3"]

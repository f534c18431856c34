# A flight recorder to leave running. It keeps the last minute on disk, and saves it when a new
# error is logged, on `skelarm-recording mark TEXT`, or on a call of /recorder/snapshot.

/**/recorder:
  ros__parameters:
    # A folder, so each snapshot is named by the local time and the host.
    output: "~/recordings/"
    black_box: 60.0
    # Each distinct error fires. One that repeats, whatever its numbers, cools down.
    snapshot_on: ["rosout.level >= 40"]
    snapshot_after: 10.0
    # GB for the folder. Shutdown windows and repeats are deleted before incidents and marks.
    keep_size: 20.0
    # GB that stay free, in which a snapshot can still be saved. Under that the recorder waits.
    min_free_space: 1.0
    # To spare flash, keep the last minute in memory. A power cut then loses it.
    # ring_folder: "/run/skelarm-black-box"
    # A program that gets the files of each snapshot, such as one that uploads them.
    # on_saved: "/etc/skelarm-recording/upload"
    # Colour and grey cameras as video, which needs PyAV; point clouds to the millimetre.
    image_format: "h264"
    cloud_resolution: 0.001
    # Depth stays exact, and would be nearly all that is written, so 3 images a second are kept.
    throttle: ["16UC1=3", "32FC1=3"]

"""Replay a recording on a simulated clock.

ros2 launch skelarm_recording playback.launch.py input:=runs/pick.lac

Add --show-args to list the arguments.
"""

from skelarm_recording.ros.launch_arguments import PLAYBACK
from skelarm_recording.ros.launching import describe, start_playback


def generate_launch_description():
    return describe(PLAYBACK, start_playback)

"""Record a running system.

ros2 launch skelarm_recording record.launch.py output:=runs/pick rate:=100

Add --show-args to list the arguments.
"""

from skelarm_recording.ros.launch_arguments import RECORD
from skelarm_recording.ros.launching import describe, start_recorder


def generate_launch_description():
    return describe(RECORD, start_recorder)

"""Record the simulated demo arm.

ros2 launch skelarm_recording demo.launch.py output:=runs/demo duration:=10

Add --show-args to list the arguments.
"""

from skelarm_recording.ros.launch_arguments import DEMO
from skelarm_recording.ros.launching import describe, start_demo


def generate_launch_description():
    return describe(DEMO, start_demo)

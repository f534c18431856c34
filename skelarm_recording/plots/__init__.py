"""Plot channels for recordings, motion clips and running simulations. Needs only numpy."""

from skelarm_recording.analysis.plotting.limits import Actuator, effort_limits, hinge_limits
from skelarm_recording.plots.clips import Clip, clip_channels
from skelarm_recording.plots.play_recorder import PlayRecorder
from skelarm_recording.plots.serving import serve
from skelarm_recording.robot.joint_groups import joint_group
from skelarm_recording.viewer.fetched_rows import encode_rows

__all__ = [
    'Actuator',
    'Clip',
    'PlayRecorder',
    'clip_channels',
    'effort_limits',
    'encode_rows',
    'hinge_limits',
    'joint_group',
    'serve',
]

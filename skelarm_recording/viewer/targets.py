"""The live view's joint targets."""

from skelarm_recording.messages.joint_targets import JointTargets

__all__ = ['JointTargets']

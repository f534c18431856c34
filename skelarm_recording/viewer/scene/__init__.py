"""The viewer's 3D panel. The server places things, and three.js draws them in the page."""

from skelarm_recording.viewer.scene.live import LiveScene
from skelarm_recording.viewer.scene.recorded import RecordedScene
from skelarm_recording.viewer.scene.route import unavailable

__all__ = ['LiveScene', 'RecordedScene', 'unavailable']

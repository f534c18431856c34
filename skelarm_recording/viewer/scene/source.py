"""What the scene needs of a run, whether it is recorded or live."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from skelarm_recording.messages.topics import POINT_CLOUD, Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.robot.tf_tree import TransformTree
from skelarm_recording.viewer.scene.drawings import DRAWERS
from skelarm_recording.viewer.scene.marker_history import MARKER_TYPES, MarkerState

NAV_SAT_FIX = 'sensor_msgs/msg/NavSatFix'
#: The message types that are drawn, and the kind of layer that each is.
LAYER_KINDS = {
    **{type: drawer.kind for type, drawer in DRAWERS.items()},
    **dict.fromkeys(MARKER_TYPES, 'markers'),
    POINT_CLOUD: 'cloud',
    NAV_SAT_FIX: 'gps',
}


class SceneRun(NamedTuple):
    """A run as it stands. Times are seconds on its own axis.

    Attributes
    ----------
    urdf, folder
        The robot, and the folder beside which its meshes are looked for.
    span
        The first and last time.
    start_ns
        Time 0 on the clock of its messages.
    topics
        Those of the types in `LAYER_KINDS`.
    message_at
        Gives the message of a topic that is shown at a time, or None.
    log
        The messages, among which are the updates of the grids.
    version
        Changes whenever `tree` does. It is 0 for a recording.
    shift_s
        What is added to the cursor to get this run's time.
    markers_before
        By topic, what the messages that are no longer in `log` left standing.
    next_ns
        Gives the receive time of a topic's message after the one last shown, or None if that is
        not known.
    """

    tree: TransformTree
    urdf: str
    folder: Path | None
    span: tuple[float, float]
    start_ns: int
    topics: Mapping[str, Topic]
    message_at: Callable[[str, float], Message | None]
    log: MessageLog
    notes: Sequence[str] = ()
    version: int = 0
    shift_s: float = 0.0
    markers_before: Mapping[str, MarkerState] = {}
    next_ns: Callable[[str], int | None] = lambda topic: None

    @property
    def is_live(self) -> bool:
        """Whether messages are still coming, and old ones are dropped."""
        return self.version > 0

    def seconds(self, time_ns: int) -> float:
        """Return a time of its messages' clock on its own axis."""
        return (time_ns - self.start_ns) / NS_PER_S

    def nanoseconds(self, time: float) -> int:
        """Return a time of its own axis on its messages' clock."""
        return self.start_ns + round(time * NS_PER_S)


class SceneSource(Protocol):
    """A `RecordedScene` or a `LiveScene`."""

    def runs(self) -> list[SceneRun]:
        """Return the run, and then any run that it is compared with. Any thread may call this."""

"""What the scene needs of a run, whether it is recorded or live."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from skelarm_recording.messages.grid_updates import OCCUPANCY_GRID
from skelarm_recording.messages.topics import POINT_CLOUD, Message, MessageLog, Topic
from skelarm_recording.robot.tf_tree import TransformTree

#: The message types that are drawn, and the kind of layer that each is.
LAYER_KINDS = {
    OCCUPANCY_GRID: 'grid',
    'nav_msgs/msg/Path': 'path',
    'sensor_msgs/msg/LaserScan': 'scan',
    POINT_CLOUD: 'cloud',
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
        Changes whenever `tree` does.
    shift_s
        What is added to the cursor to get this run's time.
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


class SceneSource(Protocol):
    """A `RecordedScene` or a `LiveScene`."""

    def runs(self) -> list[SceneRun]:
        """Return the run, and then any run that it is compared with. Any thread may call this."""

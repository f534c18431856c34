"""The live viewer's parameters, declared once for the node and the flags."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from skelarm_recording.model.errors import ParameterError

DEFAULT_HOST = '127.0.0.1'
DEFAULT_PORT = 8910
MAX_RATE = 1000


def _setting(default: Any, help: str, metavar: str) -> Any:
    return field(default=default, metadata={'help': help, 'metavar': metavar})


@dataclass(frozen=True)
class LiveViewSettings:
    """What to show, and where."""

    host: str = _setting(DEFAULT_HOST, 'the address to listen on', 'ADDRESS')
    port: int = _setting(DEFAULT_PORT, 'the port to listen on; 0 picks a free one', 'N')
    robot_file: str = _setting('', 'a URDF, MJCF or skeleton file to take limits from', 'FILE')
    command_topic: str = _setting('', "the topic whose targets are the joints' reference", 'TOPIC')
    topics: tuple[str, ...] = _setting(
        (), 'live: names and globs besides the joints; none means every camera', 'TOPIC'
    )
    exclude: tuple[str, ...] = _setting((), 'live: names and globs to leave out', 'TOPIC')
    joint_topics: tuple[str, ...] = _setting(
        ('*/joint_states',), 'live: the JointState topics that are the joints', 'TOPIC'
    )
    rate: float = _setting(50.0, 'live: rows per second', 'HZ')

    def __post_init__(self) -> None:
        if not 1 <= self.rate <= MAX_RATE:
            raise ParameterError(f'rate must be 1 to {MAX_RATE} Hz, not {self.rate:g}')

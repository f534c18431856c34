"""The parameters of the demo robot."""

from __future__ import annotations

from dataclasses import dataclass, field

from skelarm_recording.errors import ParameterError


@dataclass(frozen=True)
class RobotSettings:
    """How the simulation runs."""

    real_time_factor: float = field(
        default=1.0, metadata={'help': 'simulated seconds per second, from 0.01 to 100'}
    )
    speed: float = field(
        default=1.0, metadata={'help': 'how fast the arm tours its poses, from 0.1 to 10'}
    )

    def __post_init__(self) -> None:
        if not 0.01 <= self.real_time_factor <= 100:
            raise ParameterError(
                f'real_time_factor must be from 0.01 to 100, not {self.real_time_factor}'
            )
        if not 0.1 <= self.speed <= 10:
            raise ParameterError(f'speed must be from 0.1 to 10, not {self.speed}')

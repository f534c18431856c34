"""The simulator's side: its transforms, its camera keys, and the columns that they fill."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from skelarm_recording.formats.lac.manifest import member_stem

POSE = ('x', 'y', 'z', 'roll', 'pitch', 'yaw')
IMU = ('accel_x', 'accel_y', 'accel_z', 'gyro_x', 'gyro_y', 'gyro_z')
#: A channel with a column per camera, since a camera's own table has no row while it is off.
CAMERA_ACTIVE = 'camera_active'


@dataclass
class Location:
    """A position in metres."""

    x: float
    y: float
    z: float


@dataclass
class Rotation:
    """Euler angles in radians."""

    roll: float
    pitch: float
    yaw: float


@dataclass
class Transform:
    """A pose, shaped like the simulator's."""

    location: Location
    rotation: Rotation


def transform_of(numbers: Iterable[Any]) -> Transform:
    """Return the transform of x, y, z, roll, pitch and yaw."""
    x, y, z, roll, pitch, yaw = map(_as_float, numbers)
    return Transform(Location(x, y, z), Rotation(roll, pitch, yaw))


def _as_float(number: Any) -> float:
    # lac-data writes a NumPy number in a start pose as text, like "np.float64(0.5)".
    if isinstance(number, str):
        number = number.rpartition('(')[2].rstrip(')')
    return float(number)


def pose_numbers(transform: Any) -> list[float]:
    """Return x, y, z, roll, pitch and yaw of any transform."""
    location = transform.location
    rotation = transform.rotation
    numbers = [location.x, location.y, location.z, rotation.roll, rotation.pitch, rotation.yaw]
    return [float(number) for number in numbers]


def camera_key(keys: Collection[Any], camera: Any) -> Any:
    """Return the one of `keys` that means `camera`, or None. Each may be a name or an enum."""
    found = [key for key in keys if str(key) == str(camera)]
    if not found:
        wanted = _spellings(camera)
        found = [key for key in keys if wanted & _spellings(key)]
    return found[0] if len(found) == 1 else None


def _spellings(camera: Any) -> set[str]:
    text = str(camera)
    names = {text.removeprefix('/'), text.rpartition('.')[2], member_stem(text, camera=True)}
    if hasattr(camera, 'name'):
        names.add(str(camera.name))
    if isinstance(camera, int):  # An IntEnum prints as its number from Python 3.11.
        names.add(str(int(camera)))
    return names


class ByCamera(dict[str, Any]):
    """A dict by camera name that also answers to the simulator's enum."""

    def __missing__(self, camera: Any) -> Any:
        key = camera_key(self.keys(), camera)
        if key is None:
            raise KeyError(camera)
        return self[key]

    def __contains__(self, camera: object) -> bool:
        return camera_key(self.keys(), camera) is not None

    def get(self, camera: Any, default: Any = None) -> Any:  # type: ignore[override]
        key = camera_key(self.keys(), camera)
        return default if key is None else self[key]

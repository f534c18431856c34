"""`PlaybackAgent`: the getters of a simulator's agent, answered from an archive."""

from __future__ import annotations

import bisect
import functools
import math
import os
from typing import Any, NoReturn

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.lac.manifest import CAMERA_POSE
from skelarm_recording.lac.readers import ArchiveReader, CameraDataReader, FrameDataReader
from skelarm_recording.lac.simulator import (
    CAMERA_ACTIVE,
    IMU,
    POSE,
    ByCamera,
    Transform,
    transform_of,
)


class PlaybackAgent(ArchiveReader):
    """Play back an archive through the getters of a simulator's agent, one frame at a time.

    The agent starts at the lowest frame. A value that was not recorded is NaN. A `camera` is a
    name, a topic or the simulator's enum. A `Transform` is in metres and radians.

    Parameters
    ----------
    data_path : str or PathLike
        A ``.lac`` archive.

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    FormatError
        If the file is not an archive, or has no frames.
    """

    def __init__(self, data_path: str | os.PathLike[str]) -> None:
        super().__init__(data_path)
        self._tables = FrameDataReader(self._recording)
        self._images = CameraDataReader(self._recording)
        self._frames = sorted(set(self._recording.frame_numbers.tolist()))
        if not self._frames:
            raise FormatError(f'{data_path} has no frames to play')
        self.set_frame(self._frames[0])

    def set_frame(self, frame: int) -> None:
        """Go to a frame.

        Parameters
        ----------
        frame : int
            The frame's number, as recorded.

        Raises
        ------
        ValueError
            If the frame was not recorded.
        """
        try:
            self._row = self._tables[frame]
        except IndexError as error:
            span = f'{self._frames[0]} to {self._frames[-1]}'
            raise ParameterError(f'{error}; its frames are from {span}') from None
        self._frame = int(frame)

    def step_frame(self) -> int:
        """Go to the next frame, or stay on the last, and return its number."""
        if not self.at_end():
            self.set_frame(self._frames[bisect.bisect_right(self._frames, self._frame)])
        return self._frame

    def at_end(self) -> bool:
        """Return whether this is the last frame."""
        return self._frame == self._frames[-1]

    def input_data(self) -> dict[str, Any]:
        """Return this frame's images, in the form of `CameraDataReader.input_data`."""
        return self._images.input_data(self._frame)

    def use_fiducials(self) -> bool:
        """Return whether the lander had fiducials."""
        return self._tables.initial['fiducials']

    def sensors(self) -> dict[str, Any]:
        """Return the configuration of each camera."""
        return self._configs

    def get_initial_position(self) -> Transform:
        """Return the rover's pose at the start."""
        return transform_of(self._tables.initial['rover'])

    def get_initial_lander_position(self) -> Transform:
        """Return the lander's pose."""
        return transform_of(self._tables.initial['lander'])

    def get_transform(self) -> Transform:
        """Return the rover's pose."""
        return transform_of(self._row[name] for name in POSE)

    def get_imu_data(self) -> list[float]:
        """Return three accelerations in m/s^2, then three turn rates in rad/s."""
        return [self._row[name] for name in IMU]

    def get_mission_time(self) -> float:
        """Return the time in seconds."""
        return self._row['mission_time']

    def get_current_power(self) -> float:
        """Return the energy left in Wh."""
        return self._row['power']

    def get_linear_speed(self) -> float:
        """Return the speed in m/s."""
        return self._row['linear_speed']

    def get_angular_speed(self) -> float:
        """Return the turn rate in rad/s."""
        return self._row['angular_speed']

    def get_radiator_cover_angle(self) -> float:
        """Return the radiator cover's angle in radians."""
        return self._row['cover_angle']

    def get_camera_state(self, camera: Any) -> bool:
        """Return whether a camera is on.

        If the archive does not record that, return whether the camera has had an image.
        """
        state = self._states.get(camera, {}).get(self._frame, math.nan)
        return bool(self._latest(camera).get('enable') if math.isnan(state) else state)

    def get_light_state(self, camera: Any) -> float:
        """Return the level of a camera's light at its last image, or else the configured level.

        Raises
        ------
        KeyError
            If the camera is unknown.
        """
        intensity = self._latest(camera).get('light_intensity', math.nan)
        return self._configs[camera]['light_intensity'] if math.isnan(intensity) else intensity

    def get_camera_position(self, camera: Any) -> Transform:
        """Return a camera's pose at its last image, or zeros before the first."""
        row = self._latest(camera)
        return transform_of(row.get(name, 0.0) for name in CAMERA_POSE)

    def _latest(self, camera: Any) -> dict[str, Any]:
        """Return a camera's last row up to this frame, which is empty if it has none."""
        if camera not in self._cameras:
            return {}
        return self._images.get_frame(camera, self._frame, use_previous_frame=True) or {}

    @functools.cached_property
    def _states(self) -> ByCamera:
        """Whether each camera was on, by frame."""
        recording = self._recording
        if CAMERA_ACTIVE not in recording.channel_names:
            return ByCamera()
        names = recording.channel_meta.get(CAMERA_ACTIVE, {}).get('columns', ())
        frames = recording.frame_numbers.tolist()
        states = recording.channel(CAMERA_ACTIVE).T
        by_frame = (dict(zip(frames, column.tolist(), strict=True)) for column in states)
        return ByCamera(zip(names, by_frame, strict=False))

    def get_consumed_power(self) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the consumed power')

    def get_front_arm_angle(self) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the angle of the front arm')

    def get_back_arm_angle(self) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the angle of the back arm')

    def get_front_drums_speed(self) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the speed of the front drums')

    def get_back_drums_speed(self) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the speed of the back drums')

    def get_light_position(self, camera: Any) -> NoReturn:
        """Raise NotImplementedError: an archive does not hold it."""
        _not_recorded('the position of a light')


def _not_recorded(what: str) -> NoReturn:
    raise NotImplementedError(f'an archive does not hold {what}: record it with record_custom')

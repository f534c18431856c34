"""`Recorder`: an agent's sensors and cameras, frame by frame, into an archive."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.formats.lac.ending import LAC_TIME
from skelarm_recording.formats.lac.manifest import CAMERA_POSE
from skelarm_recording.formats.naming import free_path
from skelarm_recording.formats.toml_text import storable
from skelarm_recording.lac.simulator import CAMERA_ACTIVE, IMU, POSE, camera_key, pose_numbers
from skelarm_recording.recording.frames import STANDARD_CHANNELS
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.recording_writer import RecordingWriter

_GETTERS = {
    'mission_time': 'get_mission_time',
    'power': 'get_current_power',
    'linear_speed': 'get_linear_speed',
    'angular_speed': 'get_angular_speed',
    'cover_angle': 'get_radiator_cover_angle',
}


class Recorder:
    """Record a simulator's agent. The archive appears on `stop` or at the end of ``with``.

    Images are copied, and encoded on other threads. After a kill, ``recover`` gives all but the
    last second.

    Parameters
    ----------
    agent : object
        Has the getters that `PlaybackAgent` has.
    output : str or PathLike
        The file, or a folder in which to name one by the time. A name in use gets the time added.
    max_size : float
        Recording stops, with a warning, once the archive is past this many GiB.
    image_format : str
        ``'png'`` or ``'jpg'``. Semantic images, and any that JPEG cannot hold, stay lossless.

    Raises
    ------
    ParameterError
        If the image format is unknown. From a record call, if `frame` is not a whole number.
    WriteError
        From a record call or `stop`, if the archive cannot be written.

    Attributes
    ----------
    tar_path : Path
        The archive.
    initial, metadata : dict
        What ``initial.toml`` and ``metadata.toml`` will hold. Edits before `stop` are saved.
    """

    def __init__(
        self,
        agent: Any,
        output: str | os.PathLike[str] = '',
        max_size: float = 10,
        image_format: str = 'png',
    ) -> None:
        if image_format not in ('png', 'jpg'):
            raise ParameterError(f"image_format must be 'png' or 'jpg', not {image_format!r}")
        self.agent = agent
        self.max_size = max_size
        self.image_format = image_format
        self.done = False
        self.paused = False
        self.tar_path = _archive_path(output)
        sensors = agent.sensors()
        self._cameras = list(sensors)
        self.initial = {
            'fiducials': bool(agent.use_fiducials()),
            'lander': pose_numbers(agent.get_initial_lander_position()),
            'rover': pose_numbers(agent.get_initial_position()),
            'cameras': {str(key): storable(config, '', []) for key, config in sensors.items()},
        }
        self.metadata: dict[str, Any] = {
            'data_spec': '0.1',
            'description': '',
            'start_time': datetime.now().strftime(LAC_TIME),
            'end_time': '',
            'frames': 0,
        }
        stored = Metadata(producer='lac.Recorder', clock='simulated', initial=self.initial)
        self._writer = RecordingWriter({'lac': self.tar_path}, stored, image_format=image_format)
        for name, unit in STANDARD_CHANNELS.items():
            self._writer.channel_meta[name] = {'unit': unit}
        self._writer.channel_meta[CAMERA_ACTIVE] = {'columns': list(map(str, self._cameras))}
        self._dropped: set[str] = set()
        atexit.register(self.stop)

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __call__(self, frame: int, input_data: Mapping[str, Any]) -> None:
        self.record_all(frame, input_data)

    def record_all(self, frame: int, input_data: Mapping[str, Any]) -> None:
        """Record the sensors and the cameras. Does nothing while paused or done.

        Parameters
        ----------
        frame : int
            The frame's number.
        input_data : mapping
            The images, as for `record_cameras`.
        """
        if not (self.done or self.paused):
            self._write_sensors(_frame_number(frame))
            self.record_cameras(frame, input_data)

    def record_sensors(self, frame: int) -> None:
        """Record the agent's pose, IMU, time, power, speeds, cover angle and camera states.

        Parameters
        ----------
        frame : int
            The frame's number.
        """
        if not (self.done or self.paused):
            self._write_sensors(_frame_number(frame))
            self._stop_if_full()

    def _write_sensors(self, frame: int) -> None:
        agent = self.agent
        channels: dict[str, Any] = dict(
            zip(POSE, pose_numbers(agent.get_transform()), strict=True)
        )
        channels.update(zip(IMU, agent.get_imu_data(), strict=False))
        channels.update({name: getattr(agent, getter)() for name, getter in _GETTERS.items()})
        if self._cameras and hasattr(agent, 'get_camera_state'):
            channels[CAMERA_ACTIVE] = [bool(agent.get_camera_state(key)) for key in self._cameras]
        self._writer.write_frame(frame, channels['mission_time'], channels)
        self.metadata['frames'] += 1

    def record_cameras(self, frame: int, input_data: Mapping[str, Any]) -> None:
        """Record each camera that is on and has an image.

        Parameters
        ----------
        frame : int
            The frame's number.
        input_data : mapping
            ``{'Grayscale': {camera: image}}``, and ``'Semantic'`` likewise for the cameras that
            have ``use_semantic``. An image has shape (height, width) or (height, width, channels).
        """
        if self.done or self.paused:
            return
        for key, config in self.agent.sensors().items():
            image = _image(input_data, 'Grayscale', key)
            if image is None or not self.agent.get_camera_state(key):
                continue
            pose = pose_numbers(self.agent.get_camera_position(key))
            cells = dict(zip(CAMERA_POSE, pose, strict=True))
            cells['light_intensity'] = self.agent.get_light_state(key)
            labels = _image(input_data, 'Semantic', key) if config.get('use_semantic') else None
            self._writer.write_image(str(key), _frame_number(frame), None, image, labels, cells)
        self._stop_if_full()

    def record_custom(self, frame: int, record_name: str, data: Mapping[str, Any]) -> None:
        """Add a row to a table of your own. Does nothing while paused, and warns when done.

        Parameters
        ----------
        frame : int
            The frame's number.
        record_name : str
            The table's name.
        data : mapping
            The cells by column. A key ``frame`` is stored as ``frame_``.
        """
        name = str(record_name)
        if self.done and name not in self._dropped:
            self._dropped.add(name)
            problem = f'{self.tar_path} is closed, so {name!r} is not recorded from frame {frame}'
            warnings.warn(problem, RecordingWarning, stacklevel=2)
        if not (self.done or self.paused):
            self._writer.write_record(name, _frame_number(frame), data)
            self._stop_if_full()

    def _stop_if_full(self) -> None:
        limit = self.max_size * 2**30
        # Queued data is not compressed yet, so only a flush gives the true size near the limit.
        if self._writer.size + self._writer.waiting > limit:
            self._writer.flush()
            if self._writer.size > limit:
                self._writer.metadata.ended_because = f'it reached max_size, {self.max_size} GiB'
                self.stop()
                problem = f'{self.tar_path} has stopped: {self._writer.metadata.ended_because}'
                warnings.warn(problem, RecordingWarning, stacklevel=3)

    def description(self, description: str) -> None:
        """Set the run's description. RuntimeError after `stop`."""
        if self.done:
            raise RuntimeError(f'{self.tar_path} is closed, so its description cannot change')
        self.metadata['description'] = str(description)
        self._writer.metadata.description = str(description)

    def pause(self) -> None:
        """Ignore the record calls until `resume`."""
        self.paused = True

    def resume(self) -> None:
        """Record again. RuntimeError after `stop`."""
        if self.done:
            raise RuntimeError(f'{self.tar_path} is closed, so it cannot resume')
        self.paused = False

    def is_done(self) -> bool:
        """Return whether the recording has stopped."""
        return self.done

    def stop(self) -> None:
        """Finish the archive. Repeating it is harmless. WriteError if writing has failed."""
        if self.done:
            return
        self.done = True
        atexit.unregister(self.stop)
        self.metadata['end_time'] = datetime.now().strftime(LAC_TIME)
        self._writer.metadata.description = str(self.metadata['description'])
        self._writer.metadata.extra = {'lac': self.metadata}
        self.tar_path = self._writer.close()[0]


def _archive_path(output: str | os.PathLike[str]) -> Path:
    path = Path(output).expanduser().resolve()
    now = datetime.now()
    if path.is_dir():
        path /= f'sim-{now:%Y-%m-%d_%H.%M.%S}.lac'
    if path.exists():
        path = path.with_stem(f'{path.stem}-{now:%H.%M.%S}')
    return free_path(path)


def _frame_number(frame: Any) -> int:
    if frame % 1:
        raise ParameterError(f'a frame number must be whole, not {frame}')
    return int(frame)


def _image(input_data: Mapping[str, Any], kind: str, camera: Any) -> Any:
    images = input_data.get(kind) or {}
    return images[camera] if camera in images else images.get(camera_key(images, camera))

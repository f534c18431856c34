"""`FrameDataReader` and `CameraDataReader`: an archive's tables and images by frame number."""

from __future__ import annotations

import contextlib
import functools
import math
import os
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.formats.lac.reader import LacRecording
from skelarm_recording.formats.lac.streams import StoredCamera
from skelarm_recording.lac.simulator import ByCamera
from skelarm_recording.messages.images.files import decode_picture
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table

if TYPE_CHECKING:
    import pandas as pd

_Self = TypeVar('_Self', bound='ArchiveReader')


class _BadImageError(FormatError, RuntimeError):
    """A missing or damaged image. Code written for lac-data catches RuntimeError."""


class ArchiveReader:
    """An open archive, which ``with`` or `close` releases."""

    def __init__(self, path: str | os.PathLike[str] | Recording) -> None:
        recording = path if isinstance(path, Recording) else open_recording(path)
        if not isinstance(recording, LacRecording):
            raise FormatError(
                f'{recording.path} is not one .lac archive: read it with open_recording'
            )
        self._recording = recording
        configured = recording.metadata.initial.get('cameras')
        self._configs = ByCamera(configured if isinstance(configured, dict) else {})
        names = dict.fromkeys([*self._configs, *recording.cameras])
        cameras = recording.cameras
        self._cameras = ByCamera({name: cameras[name] for name in names if name in cameras})

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the file. Garbage collection does so too."""
        self._recording.close()


class FrameDataReader(ArchiveReader):
    """The tables of an archive, each read when first used. ``reader[frame]`` is a row as a dict.

    Parameters
    ----------
    path : str or PathLike
        A ``.lac`` archive.

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    FormatError
        If the file is not an archive.
    """

    @property
    def initial(self) -> dict[str, Any]:
        """``fiducials``, the ``lander`` and ``rover`` poses, and the ``cameras``."""
        return self._recording.metadata.initial

    @property
    def metadata(self) -> dict[str, Any]:
        """``description``, ``start_time``, ``end_time`` and the number of ``frames``."""
        return self._recording.metadata.extra['lac']

    @functools.cached_property
    def frames(self) -> pd.DataFrame:
        """A row per frame: pose, IMU, time, power and speeds."""
        return _dataframe(self._recording.frame_table)

    @functools.cached_property
    def camera_frames(self) -> dict[str, pd.DataFrame]:
        """By camera, a row per image."""
        return ByCamera({name: _dataframe(camera.table) for name, camera in self._cameras.items()})

    @functools.cached_property
    def custom_records(self) -> dict[str, pd.DataFrame]:
        """By name, the custom records; in a ROS recording, the messages by topic."""
        return {name: _dataframe(table) for name, table in self._recording.tables.items()}

    @functools.cached_property
    def _rows(self) -> dict[int, int]:
        numbers = self.frames['frame'].tolist()
        rows: dict[int, int] = {}
        for row, number in enumerate(numbers):
            rows.setdefault(int(number), row)
        return rows

    @functools.cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: cells.to_numpy() for name, cells in self.frames.items()}

    def __getitem__(self, frame: int) -> dict[str, Any]:
        """Return the row of `frames` with this frame number. IndexError if there is none."""
        if frame not in self._rows:
            raise IndexError(f'{self._recording.path} has no frame {frame}')
        return {name: cells.item(self._rows[frame]) for name, cells in self._columns.items()}


def _dataframe(table: Table) -> pd.DataFrame:
    """Return a table with NaN in its empty cells, as pandas reads a CSV."""
    rows = table.to_dataframe()
    for name in [name for name, kind in rows.dtypes.items() if kind == np.dtype(object)]:
        cells = rows[name].where(rows[name].notna())
        is_text = all(isinstance(cell, str) for cell in cells.dropna())
        rows[name] = cells.tolist() if is_text else cells
    return rows


class CameraDataReader(ArchiveReader):
    """The images of an archive. A `camera` is a name, a topic or the simulator's enum.

    Parameters
    ----------
    path : str or PathLike
        A ``.lac`` archive.

    Raises
    ------
    FileNotFoundError
        If there is no such file.
    FormatError
        If the file is not an archive.
    """

    def get_cameras(self) -> list[str]:
        """Return the names of the cameras that have images."""
        return list(self._cameras)

    def get_frame(
        self, camera: Any, frame: int, use_previous_frame: bool = False
    ) -> dict[str, Any] | None:
        """Return the row of a camera's table at a frame, with NaN for empty cells, or None.

        Parameters
        ----------
        camera : str or enum
            Its name, its topic or the simulator's enum.
        frame : int
            The frame's number, as recorded.
        use_previous_frame : bool
            Return the last row at or before the frame.

        Raises
        ------
        ValueError
            If the camera has no images.
        """
        if camera not in self._cameras:
            raise ParameterError(
                f'camera {camera} has no images; these have: {self.get_cameras()}'
            )
        index = self._index(camera, frame, use_previous_frame)
        if index is None:
            return None
        row = self._cameras[camera].row(index)
        return {name: math.nan if cell is None else cell for name, cell in row.items()}

    def _index(self, camera: Any, frame: int, or_previous: bool = False) -> int | None:
        frames = self._cameras[camera].frames if camera in self._cameras else np.empty(0)
        if or_previous:
            earlier = frames[frames <= frame]
            if len(earlier):
                return int(np.flatnonzero(frames == earlier.max())[-1])
        found = np.flatnonzero(frames == frame)
        return int(found[0]) if len(found) else None

    def get_image(
        self, camera: Any, frame: int, image_type: str = 'grayscale'
    ) -> np.ndarray | None:
        """Return a camera's image at a frame, or None if it has none there.

        Parameters
        ----------
        camera : str or enum
            Its name, its topic or the simulator's enum.
        frame : int
            The frame's number, as recorded.
        image_type : str
            ``'grayscale'`` for the camera's own image, even in colour, or ``'semantic'``.

        Returns
        -------
        numpy.ndarray or None
            Shape (height, width) or (height, width, channels), with colour in RGB order.

        Raises
        ------
        ValueError
            If the type is unknown, or semantic images were not enabled.
        KeyError
            If semantic images are asked of an unknown camera.
        RuntimeError
            If the image is missing from the archive or damaged.
        """
        if image_type not in ('grayscale', 'semantic'):
            raise ParameterError(f"image_type is 'grayscale' or 'semantic', not {image_type!r}")
        if image_type == 'semantic' and not self._configs[camera].get('use_semantic'):
            raise ParameterError(f'camera {camera} does not have use_semantic set')
        images = self._cameras.get(camera)
        pixels = _image_by_name(images, frame, image_type)
        if pixels is not None:
            return pixels
        index = self._index(camera, frame)
        if index is None:
            return None
        try:
            pixels = images[index] if image_type == 'grayscale' else images.semantic(index)
        except FormatError as error:
            raise _BadImageError(str(error)) from error
        # A ROS camera's row names its labels before they arrive, and they may never have.
        is_promised = pixels is None and images.name not in self._recording.metadata.topics
        if is_promised and (name := images.row(index).get('semantic')):
            raise _BadImageError(f'{self._recording.path} lacks the image {name}')
        return pixels

    def input_data(self, frame: int) -> dict[str, dict[str, np.ndarray | None]]:
        """Return the images of a frame, as the simulator gives them.

        Returns
        -------
        dict
            ``{'Grayscale': {camera: image or None}}``, and ``'Semantic'`` likewise for the cameras
            that have ``use_semantic``.

        Raises
        ------
        RuntimeError
            If an image is missing from the archive or damaged.
        """
        images: dict[str, dict[str, np.ndarray | None]] = {}
        for name, config in self._configs.items():
            images.setdefault('Grayscale', ByCamera())[name] = self.get_image(name, frame)
            if config.get('use_semantic'):
                labels = self.get_image(name, frame, 'semantic')
                images.setdefault('Semantic', ByCamera())[name] = labels
        return images


def _image_by_name(camera: Any, frame: int, kind: str) -> np.ndarray | None:
    """Return a frame's first image by its usual file name, without reading the table, or None."""
    if not isinstance(camera, StoredCamera):
        return None
    # A compressed topic's pixels depend on its row, and labels are named after their camera.
    if 'prefix' in camera.table.columns or camera.table.spec.labels_of:
        return None
    stem = camera.table.spec.stem
    members = camera.table.members
    for ending in ('png', 'jpg', 'tiff'):
        name = f'cameras/{stem}/{kind}/{stem}_{kind}_{frame}.{ending}'
        if name in members:
            with contextlib.suppress(FormatError):  # `get_image` then reports the damage.
                return decode_picture(members.read(name))
    return None

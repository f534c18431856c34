"""`StateLog`: record named channels in memory, and save them as a state log."""

from __future__ import annotations

import contextlib
import datetime
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError, RecordingWarning, WriteError
from skelarm_recording.files import atomic_output, existing
from skelarm_recording.formats import sklog_toml
from skelarm_recording.formats.sklog.contents import MemoryArrays, open_contents
from skelarm_recording.formats.sklog.document import TIME, name_problem
from skelarm_recording.formats.sklog.npz import MAX_FRAME_VALUES
from skelarm_recording.formats.sklog.writing import FLOAT, write_contents
from skelarm_recording.formats.toml_text import storable
from skelarm_recording.robot.skeleton import Skeleton

_LARGEST_EXACT_INTEGER = 2**53
_BY_KEYWORD: Any = object()


class StateLog:
    """Named channels of numbers on one time axis, with skelarm's interface and file format.

    The frames stay in memory until `save`. `RobotRecorder` writes them to disk as they come.

    Parameters
    ----------
    skeleton
        The robot: any object whose ``to_dict()`` gives a ``[skeleton]`` table.
    producer
        What made the data.
    channel_meta
        ``unit``, ``label`` and ``columns`` by channel.
    extra
        Your own data: anything that `dump_toml` takes.

    Raises
    ------
    ParameterError
        If a value cannot be stored, so that `save` does not fail after the run.
    """

    def __init__(
        self,
        skeleton: Any = None,
        *,
        producer: str = '',
        channel_meta: Mapping[str, Mapping[str, Any]] | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        for name, meta in (channel_meta or {}).items():
            if not isinstance(meta, Mapping):
                raise ParameterError(
                    f"channel_meta[{name!r}] must be a dict, like {{'unit': 'm'}}"
                )
        self._document: dict[str, Any] = {
            'created_at': datetime.datetime.now(datetime.timezone.utc).isoformat(),
            'producer': str(producer),
            'skeleton': {} if skeleton is None else skeleton.to_dict(),
            'channels': {name: dict(meta) for name, meta in (channel_meta or {}).items()},
            'extra': dict(extra or {}),
        }
        storable(self._document)
        # The first `_length` rows of each are frames, and the rest is room to grow.
        self._arrays: dict[str, np.ndarray] = {TIME: np.empty(0)}
        self._length = 0
        self._capacity = 0

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f'<StateLog: {len(self)} frames of {", ".join(self.channel_names) or "nothing"}>'

    @property
    def producer(self) -> str:
        """What made the data."""
        return self._document['producer']

    @property
    def created_at(self) -> str:
        """When the log was made, in UTC and ISO 8601."""
        return self._document['created_at']

    @property
    def channel_meta(self) -> dict[str, dict[str, Any]]:
        """``unit``, ``label`` and ``columns`` by channel. Edits are saved."""
        return self._document['channels']

    @property
    def extra(self) -> dict[str, Any]:
        """Your own data. Edits are saved."""
        return self._document['extra']

    @property
    def channel_names(self) -> list[str]:
        """The channels in order, without ``time``."""
        return list(self._arrays)[1:]

    @property
    def times(self) -> np.ndarray:
        """The time of each frame in seconds, shape (N,)."""
        return self.channel(TIME)

    def record(self, time: float = _BY_KEYWORD, /, **channels: Any) -> None:
        """Add a frame. The first frame fixes the channels' names, order and shapes.

        Parameters
        ----------
        time
            The frame's time in seconds.
        **channels
            A number or array for each channel. The values are copied, as float64.

        Raises
        ------
        ParameterError
            If a name or shape differs from the first frame's, or a value is not a number or is an
            integer that float64 would round. The log is then unchanged.
        """
        if time is _BY_KEYWORD:
            time = channels.pop(TIME, None)
        elif TIME in channels:
            raise ParameterError(f'a channel cannot be named {TIME!r}: that is the time axis')
        frame = {TIME: time, **channels}
        if not self._length:
            self._define(frame)
        elif frame.keys() != self._arrays.keys():
            raise ParameterError(
                f'frame {self._length} has the channels {list(channels)}, '
                f'but the first had {self.channel_names}'
            )
        if self._length == self._capacity:
            self._grow()
        for name, value in frame.items():
            array = self._arrays[name]
            shape = ()
            if not isinstance(value, float):
                value = _numbers(name, value)
                shape = value.shape
            if shape != array.shape[1:]:
                raise ParameterError(
                    f'channel {name!r} has shape {shape} in frame {self._length}, '
                    f'but {array.shape[1:]} in the first'
                )
            array[self._length] = value
        self._length += 1

    def record_skeleton(self, skeleton: Any, time: float, **extra: Any) -> None:
        """Add a frame of a robot's joint state, as `record` does and with its errors.

        Parameters
        ----------
        skeleton
            Any object with the attributes ``q``, ``dq`` and ``tau``, each of shape (joints,).
        time
            The frame's time in seconds.
        **extra
            More channels.
        """
        self.record(time, q=skeleton.q, dq=skeleton.dq, tau=skeleton.tau, **extra)

    def _define(self, frame: Mapping[str, Any]) -> None:
        arrays = {}
        for name, value in frame.items():
            if name != TIME and (problem := name_problem(name, frame)):
                raise ParameterError(f'a channel cannot be named {name[:80]!r}: {problem}')
            numbers = _numbers(name, value)
            if numbers.size > MAX_FRAME_VALUES:
                raise ParameterError(f'channel {name!r} has over {MAX_FRAME_VALUES} values')
            arrays[name] = np.empty((0, *numbers.shape))
        if arrays[TIME].ndim != 1:
            raise ParameterError('time must be one number')
        self._arrays = arrays
        self._capacity = 0

    def _grow(self) -> None:
        # By a quarter, and in place where NumPy allows, to keep the peak near the data's size.
        capacity = self._length + self._length // 4 + 1
        for name in self._arrays:
            if self._arrays[name].dtype != FLOAT:
                self._arrays[name] = _numbers(name, self._arrays[name]).astype(FLOAT)
            array = self._arrays[name]
            shape = (capacity, *array.shape[1:])
            # From Python 3.14 on, NumPy will not resize an array while a dict refers to it.
            self._arrays[name] = np.empty(0)
            try:
                array.resize(shape)
            except ValueError:  # Something else still refers to it.
                array = np.resize(array, shape)
            finally:
                self._arrays[name] = array
        self._capacity = capacity

    def channel(self, name: str) -> np.ndarray:
        """Return a channel as a new array of shape (N, ...), for N frames.

        Parameters
        ----------
        name
            One of `channel_names`, or ``'time'``.

        Raises
        ------
        KeyError
            If there is no such channel.
        """
        if name not in self._arrays:
            raise KeyError(f'the log has no channel {name!r}; it has {self.channel_names}')
        return self._arrays[name][: self._length].copy()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return ``time`` and then every channel, as new arrays of shape (N, ...)."""
        return {name: self.channel(name) for name in self._arrays}

    def build_skeleton(self) -> Skeleton:
        """Return the robot, with ``to_dict``, ``from_dict`` and ``forward_kinematics``.

        Raises
        ------
        FormatError
            A ValueError, if the log has no skeleton or a malformed one.
        """
        if not self._document['skeleton']:
            raise FormatError('the log has no skeleton')
        return Skeleton.from_dict(self._document['skeleton'])

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the log, and return the path written.

        Parameters
        ----------
        path
            ``.npz`` is added if missing. An existing file is replaced atomically.

        Raises
        ------
        WriteError
            If the file cannot be written. An existing file is then unchanged.
        """
        target = Path(os.fspath(path).removesuffix('.npz') + '.npz').expanduser()
        frames = self._frames()
        with _replacing(target) as (temporary, notes):
            layouts = MemoryArrays(frames).layouts
            write_contents(temporary, layouts, [frames], lambda: self._document, notes)
        return target

    def export_toml(self, path: str | os.PathLike[str]) -> Path:
        """Write the log as TOML text, and return the path written.

        Parameters
        ----------
        path
            Used as given. An existing file is replaced atomically.

        Raises
        ------
        WriteError
            If the file cannot be written. An existing file is then unchanged.
        """
        target = Path(path).expanduser()
        frames = self._frames()
        with _replacing(target) as (temporary, notes):
            sklog_toml.write_text(
                temporary, self._document, MemoryArrays(frames), [*frames], notes
            )
        return target

    def _frames(self) -> dict[str, np.ndarray]:
        length = self._length
        return {name: array[:length] for name, array in self._arrays.items()}

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> StateLog:
        """Read what `save` or `export_toml` wrote. Nothing is ever unpickled.

        Parameters
        ----------
        path
            Read as text if it ends in ``.toml``. Channels keep the type that the file has.

        Raises
        ------
        MissingFileError, FormatError
            If the file is missing, is not a state log, is damaged or is past a limit.
        """
        found = existing(path)
        is_text = found.suffix.lower() == '.toml' and found.is_file()
        contents = sklog_toml.load_contents(found) if is_text else open_contents(found)
        log = cls()
        with contextlib.closing(contents.arrays):
            log._arrays = {name: contents.arrays.array(name) for name in contents.names}
        log._document = contents.document
        log._length = contents.length
        log._capacity = contents.length
        for warning in contents.warnings:
            warnings.warn(f'{found}: {warning}', RecordingWarning, stacklevel=2)
        return log


def _numbers(name: str, value: Any) -> np.ndarray:
    if type(value) is np.ndarray and value.dtype.kind == 'f':
        return value
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise ParameterError(f'{name!r} is not an array of numbers: {error}') from error
    if array.dtype.kind in 'iu':
        extremes = [array.min(initial=0).item(), array.max(initial=0).item()]
    else:
        # NumPy has already rounded an integer that stood among floats, so look at the original.
        items = value if isinstance(value, list | tuple) else [value]
        extremes = [item for item in items if isinstance(item, int)]
    if any(abs(item) > _LARGEST_EXACT_INTEGER for item in extremes):
        raise ParameterError(
            f'{name!r} has an integer above 2**53, which float64 would round; '
            'record a nanosecond stamp as its distance from the start'
        )
    if array.dtype.kind not in 'biuf':
        raise ParameterError(f'{name!r} must be numbers, not {value!r:.60}')
    return array


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[tuple[Path, list[str]]]:
    if target.is_dir():
        raise WriteError(f'cannot write {target}: it is a folder')
    notes: list[str] = []
    with atomic_output(target.resolve(), overwrite=True) as temporary:
        yield temporary, notes
    for note in notes:
        warnings.warn(f'{target}: {note}', RecordingWarning, stacklevel=4)

"""Tables, cameras and point clouds: the parts of a recording that are not on its grid."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


class Table(ABC):
    """Rows with named columns, read on demand."""

    columns: list[str]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self) -> Iterator[Sequence[Any]]:
        """Yield each row's cells in column order, with None where a value is absent."""

    def to_dataframe(self) -> pd.DataFrame:
        """Return all rows."""
        import pandas as pd

        cells = list(zip(*self.rows(), strict=True)) or [()] * len(self.columns)
        return pd.DataFrame(dict(zip(self.columns, map(_series, cells), strict=True)))


def _series(cells: Sequence[Any]) -> Any:
    import pandas as pd

    kinds = set(map(type, cells))
    if kinds in ({int}, {bool}, {float}, {str}):
        return pd.Series(cells)
    if kinds <= {int, float, type(None)} and not any(
        type(cell) is int and abs(cell) > 2**53 for cell in cells
    ):
        return np.array(cells, np.float64)
    # Filled one by one, or numpy would stack cells that are arrays of one length.
    column = np.empty(len(cells), object)
    for row, cell in enumerate(cells):
        column[row] = cell
    return pd.Series(column, dtype=object)


class ListTable(Table):
    """A table held in memory."""

    def __init__(self, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        self.columns = list(columns)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> Iterator[Sequence[Any]]:
        return iter(self._rows)


class Stream(ABC):
    """Arrays taken one after another. ``stream[i]`` reads one; iterating reads each in turn."""

    name: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, index: int) -> np.ndarray: ...

    @property
    @abstractmethod
    def frames(self) -> np.ndarray:
        """The frame number of each item."""

    @property
    @abstractmethod
    def times(self) -> np.ndarray:
        """When each item was taken, in seconds on the axis of ``Recording.times``."""

    def __getitem__(self, index: int) -> np.ndarray:
        return self._read(self._checked(index))

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._read, range(len(self)))

    def index_at(self, time: float) -> int | None:
        """Return the index of the latest item taken at or before `time`, if there is one."""
        # Half a nanosecond of slack keeps an item taken exactly at `time` from rounding out.
        taken = np.where(self.times <= time + 5e-10, self.times, -np.inf)
        if not len(taken) or taken.max() == -np.inf:
            return None
        return len(taken) - 1 - int(np.argmax(taken[::-1]))

    def _checked(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f'{self.name} has {len(self)} items, so none at index {index}')
        return int(index) % len(self)


class Camera(Stream):
    """A camera's images, shaped (height, width) or (height, width, channels).

    Colour is in RGB order whatever was sent. Depth, Bayer and YUV images come as recorded.
    """

    @property
    def info(self) -> dict[str, Any] | None:
        """The values of the camera's last ``CameraInfo``, if one was recorded."""
        return None

    @property
    def has_semantic(self) -> bool:
        """Whether label images were recorded beside the camera's own."""
        return False

    def semantic(self, index: int) -> np.ndarray | None:
        """Return the label image that belongs to an image, if there is one."""
        return None

    def encoding(self, index: int = 0) -> str:
        """Return the ROS encoding of an image, such as ``bgr8`` or ``32FC1``."""
        from skelarm_recording.messages.images import encoding_of

        return encoding_of(self[index])


class LoadedStream(Stream):
    """A stream whose items come from a function of their index."""

    def __init__(
        self, name: str, frames: Any, times: Any, load: Callable[[int], np.ndarray]
    ) -> None:
        self.name = name
        self._frames = np.asarray(frames, np.int64)
        self._times = np.asarray(times, np.float64)
        self._load = load

    def __len__(self) -> int:
        return len(self._frames)

    def _read(self, index: int) -> np.ndarray:
        return self._load(index)

    @property
    def frames(self) -> np.ndarray:
        return self._frames

    @property
    def times(self) -> np.ndarray:
        return self._times


class LoadedCamera(LoadedStream, Camera):
    """A camera whose images come from a function of their index."""

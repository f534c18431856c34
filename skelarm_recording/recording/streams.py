"""Tables, cameras and point clouds: the parts of a recording that are not on its grid."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.messages.images.pixels import encoding_of
from skelarm_recording.recording.latest import latest_at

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
        return pd.DataFrame(dict(zip(self.columns, map(series, cells), strict=True)))

    def exploded(self, column: str) -> pd.DataFrame:
        """Return a row for each element of a sequence of messages. KeyError for other columns."""
        table = self.to_dataframe()
        lists = [name for name in self.columns if _holds_messages(table[name])]
        if column not in lists:
            hint = f'; try {", ".join(lists)}' if lists else ', and the table has none'
            raise KeyError(f'{column!r} is no sequence of messages{hint}')
        flat = [dict(_flattened(item)) for items in table[column] for item in items]
        elements = ListTable(flat[0] if flat else (), [list(item.values()) for item in flat])
        counts = np.array(list(map(len, table[column])), np.int64)
        return with_elements(table, column, counts, elements.to_dataframe())


def _holds_messages(cells: Any) -> bool:
    return cells.dtype == object and all(
        isinstance(items, list) and all(isinstance(item, dict) for item in items[:1])
        for items in cells
    )


def _flattened(values: dict[str, Any], prefix: str = '') -> Iterator[tuple[str, Any]]:
    for name, item in values.items():
        if isinstance(item, dict):
            yield from _flattened(item, f'{prefix}{name}.')
        else:
            yield prefix + name, item


def with_elements(
    table: pd.DataFrame, column: str, counts: np.ndarray, elements: pd.DataFrame
) -> pd.DataFrame:
    """Repeat each row `counts` times, and replace `column` by the columns of `elements`."""
    import pandas as pd

    rows = np.repeat(np.arange(len(counts)), counts)
    columns = dict(table.drop(columns=column).take(rows).reset_index(drop=True).items())
    inner = {'element': np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]}
    for name, cells in (*inner.items(), *elements.items()):
        columns[f'{column}.{name}' if name in columns else name] = cells
    return pd.DataFrame(columns, copy=False)


def series(cells: Sequence[Any]) -> Any:
    """Return cells as a column of a DataFrame."""
    import pandas as pd

    kinds = set(map(type, cells))
    if kinds in ({int}, {bool}, {float}, {str}):
        return pd.Series(cells)
    if kinds <= {int, float, type(None)} and not any(
        type(cell) is int and abs(cell) > 2**53 for cell in cells
    ):
        return np.array(cells, np.float64)
    # Made first, or numpy would stack cells that are arrays of one length.
    column = np.empty(len(cells), object)
    column[:] = cells
    return pd.Series(column, dtype=object, copy=False)


class ListTable(Table):
    """A table held in memory."""

    def __init__(self, columns: Iterable[str], rows: Sequence[Sequence[Any]]) -> None:
        self.columns = list(columns)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def rows(self) -> Iterator[Sequence[Any]]:
        return iter(self._rows)


class Stream(ABC):
    """Images or point clouds, taken one after another and read on demand.

    ``stream[i]`` reads one, and iterating reads each in turn. An index out of range raises
    IndexError, and a damaged item raises FormatError.
    """

    name: str

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _read(self, index: int) -> np.ndarray: ...

    @property
    @abstractmethod
    def frames(self) -> np.ndarray:
        """The frame number of each item, shape (N,)."""

    @property
    @abstractmethod
    def times(self) -> np.ndarray:
        """When each item was taken, shape (N,), in seconds on the axis of ``Recording.times``."""

    def __getitem__(self, index: int) -> np.ndarray:
        return self._read(self._checked(index))

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self._read, range(len(self)))

    def index_at(self, time: float) -> int | None:
        """Return the index of the latest item taken at or before a time, or None.

        Parameters
        ----------
        time
            In seconds, on the axis of ``Recording.times``.
        """
        index = int(latest_at(self.times, time))
        return None if index < 0 else index

    def _checked(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f'{self.name} has {len(self)} items, so none at index {index}')
        return int(index) % len(self)


class Camera(Stream):
    """A camera's images, shaped (height, width) or (height, width, channels).

    Colour is in RGB order whatever was sent. Depth, Bayer and YUV images come as recorded.
    """

    #: A row for each image, where the file has one: its frame, file name, pose and light.
    table: Table | None = None

    def row(self, index: int) -> dict[str, Any]:
        """Return an image's row of `table`, which is empty where there is none."""
        return {}

    @property
    def info(self) -> dict[str, Any] | None:
        """The values of the camera's last ``CameraInfo``, if one was recorded."""
        return None

    @property
    def has_semantic(self) -> bool:
        """Whether label images were recorded beside the camera's own."""
        return False

    def semantic(self, index: int) -> np.ndarray | None:
        """Return the label image that belongs to an image, or None.

        Parameters
        ----------
        index
            The image's index in the camera.
        """
        return None

    def encoding(self, index: int = 0) -> str:
        """Return the ROS encoding of an image, such as ``bgr8`` or ``32FC1``.

        Parameters
        ----------
        index
            The image's index in the camera.
        """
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

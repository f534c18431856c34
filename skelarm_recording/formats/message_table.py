"""The table of a topic, decoded a batch at a time, wherever its messages are kept."""

from __future__ import annotations

import contextlib
import gc
import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skelarm_recording.formats.lac.topic_columns import cells_of
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.schema import Schema
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.streams import Table, series, with_elements

if TYPE_CHECKING:
    import pandas as pd

#: Batches are joined up to this size, beyond which decoding gains nothing.
BATCH_BYTES = 4 << 20


class MessageTable(Table):
    """A row for each message that can be decoded."""

    topic: Topic

    @abstractmethod
    def column_blocks(self, without: str = '') -> Iterator[tuple[Batch, list[Any]]]:
        """Yield each batch and its columns. The column named `without` need not be decoded."""

    def rows(self) -> Iterator[Sequence[Any]]:
        for _, columns in self.column_blocks():
            yield from zip(*map(cells_of, columns), strict=True)

    def to_dataframe(self) -> pd.DataFrame:
        return _dataframe(self.columns, [columns for _, columns in self.column_blocks()])

    def exploded(self, column: str) -> pd.DataFrame:
        path = tuple(column.split('.'))
        kind = getattr(dict(self.topic.schema.leaves).get(path), 'type', None)
        if not isinstance(kind, Schema):
            return super().exploded(column)
        outer = []
        counts = [np.empty(0, np.int64)]
        inner = []
        for batch, columns in self.column_blocks(column):
            lengths, elements = batch.columns.elements(path)
            outer.append(columns)
            counts.append(lengths)
            inner.append(elements)
        elements = _dataframe(['.'.join(leaf) for leaf, _ in kind.leaves], inner)
        table = _dataframe(self.columns, outer)
        return with_elements(table, column, np.concatenate(counts), elements)


def _dataframe(names: Sequence[str], blocks: Sequence[Sequence[Any]]) -> pd.DataFrame:
    import pandas as pd

    parts = zip(*blocks, strict=True) if blocks else [([],)] * len(names)
    return pd.DataFrame(dict(zip(names, map(_joined, parts), strict=True)), copy=False)


def _joined(parts: Sequence[Any]) -> Any:
    """Return a column with the type that Python's own numbers would give it."""
    parts = [part for part in parts if len(part)]
    first = parts[0][0] if parts else None
    if isinstance(first, str) and all(part.count(first) == len(part) for part in parts):
        return series([first]).array.take(np.zeros(sum(map(len, parts)), np.intp))
    shapes = {part.shape[1:] if isinstance(part, np.ndarray) else () for part in parts}
    if len(shapes) == 1 and shapes != {()}:  # One large copy is quicker than one of each part.
        with _gc_paused():
            return series(list(np.concatenate(parts)))
    if not parts or not all(isinstance(part, np.ndarray) and part.ndim == 1 for part in parts):
        with _gc_paused():
            return series(list(itertools.chain.from_iterable(map(cells_of, parts))))
    column = np.concatenate(parts)
    if column.dtype == bool or (column.dtype == np.uint64 and column.max() >> np.uint64(63)):
        return column
    return column.astype(np.float64 if column.dtype.kind == 'f' else np.int64, copy=False)


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Pause the garbage collector, which making many lists would trigger repeatedly."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()

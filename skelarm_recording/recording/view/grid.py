"""The frames of a view: those of its slices, one after another."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.recording.frames import JOINT_CHANNELS, FrameBlock, Frames
from skelarm_recording.recording.view.slices import Slice


class ViewFrames(Frames):
    """Every channel and column that any slice has, with NaN in the frames of those without it."""

    def __init__(self, slices: Sequence[Slice]) -> None:
        self._slices = slices
        self.length = sum(each.length for each in slices)
        #: For each channel with one dimension, the index of each column by what identifies it.
        self._column_indexes: dict[str, dict[Hashable, int]] = {}
        if len(slices) == 1:
            self.shapes = slices[0].shapes
            self.meta = slices[0].meta
            return
        self.shapes = {}
        self.meta = {}
        for each in slices:
            for name in each.shapes:
                self._add_channel(each, name)

    def _add_channel(self, each: Slice, name: str) -> None:
        shape = each.shapes[name]
        meta = self.meta.setdefault(name, {})
        if len(shape) != 1:
            if self.shapes.setdefault(name, shape) != shape:
                raise FormatError(f'channel {name} has different shapes in the parts')
            meta.update(each.meta.get(name, {}))
            return
        known = self._column_indexes.setdefault(name, {})
        indexes = [known.setdefault(key, len(known)) for key in _column_keys(each, name)]
        self.shapes[name] = (len(known),)
        for key, value in each.meta.get(name, {}).items():
            is_per_column = isinstance(value, list) and len(value) == len(indexes)
            if is_per_column:
                by_index = dict(enumerate(meta.get(key, ())))
                by_index.update(zip(indexes, value, strict=True))
                meta[key] = [by_index.get(index, '') for index in range(len(known))]
            else:
                meta[key] = value

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        if len(self._slices) == 1:
            yield from self._slices[0].blocks(names)
            return
        for each in self._slices:
            for block in each.blocks([name for name in names if name in each.shapes]):
                yield self._widened(block, each, names)

    def _widened(self, block: FrameBlock, each: Slice, names: Sequence[str]) -> FrameBlock:
        count = len(block.times)
        channels = {name: np.full((count, *self.shapes[name]), np.nan) for name in names}
        for name, values in block.channels.items():
            if name in self._column_indexes:
                known = self._column_indexes[name]
                indexes = [known[key] for key in _column_keys(each, name)]
                channels[name][:, indexes] = values
            else:
                channels[name][:] = values
        return block._replace(channels=channels)


def _column_keys(each: Slice, name: str) -> Sequence[Hashable]:
    """Return what tells a channel's columns apart, whatever their order in a slice."""
    (width,) = each.shapes[name]
    meta = each.meta.get('q' if name in JOINT_CHANNELS else name, {})
    joints = list(zip(meta.get('topics', ()), meta.get('names', ()), strict=False))
    keys = joints or list(meta.get('columns', ()))
    return keys if len(keys) == width else range(width)

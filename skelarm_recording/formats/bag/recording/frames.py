"""The frames of a bag, which are sampled when their values are first read."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.formats.bag.recording.axis import BagAxis
from skelarm_recording.formats.sklog import read_sklog
from skelarm_recording.messages.topics import (
    Topic,
)
from skelarm_recording.recording.frames import ArrayFrames, FrameBlock, Frames
from skelarm_recording.sampling.drain import FileMessage
from skelarm_recording.sampling.sampler import SamplerSettings

#: Writes the frames of some messages as a state log at a path, and says whether there are any.
FrameImporter = Callable[[Path, Iterable[Topic], Iterable[FileMessage], SamplerSettings], bool]


class SampledFrames(Frames):
    """Frames that the recorder's sampler writes to a temporary state log when they are needed."""

    def __init__(self, axis: BagAxis, import_frames: FrameImporter) -> None:
        self._axis = axis
        self._import_frames = import_frames
        self._files = contextlib.ExitStack()
        self._sampled: dict[frozenset[str], Frames] = {}
        self.close = self._files.close

    def _sample(self, mask: np.ndarray) -> Frames:
        """Return the frames that some of the messages make."""
        axis = self._axis
        pages = (page.compress(mask[page['row']]) for page in axis.index.pages())
        groups = itertools.chain.from_iterable(
            np.split(page, np.flatnonzero(np.diff(page['slice'])) + 1) for page in pages
        )
        folder = tempfile.TemporaryDirectory(prefix='skelarm-bag-')
        path = Path(self._files.enter_context(folder), 'grid.sklog.npz')
        messages = itertools.chain.from_iterable(map(axis.bag.messages, groups))
        settings = dataclasses.replace(axis.settings, rate=axis.rate)
        if not self._import_frames(path, axis.topics.values(), messages, settings):
            return ArrayFrames()
        return self._files.enter_context(read_sklog(path)).grid

    def of_topics(self, topics: frozenset[str]) -> Frames:
        """Return all frames, of which only the joints and these topics have all their values."""
        for sampled_topics, grid in list(self._sampled.items()):
            if topics <= sampled_topics:
                return grid
        mask = self._axis.deciding_rows()
        for name in topics:
            mask[self._axis.entries[name][:]['row']] = True
        self._sampled[topics] = self._sample(mask)
        return self._sampled[topics]

    @property
    def _all_topics(self) -> Frames:
        return self.of_topics(frozenset(self._axis.entries))

    @functools.cached_property
    def _times_only(self) -> Frames:
        return ArrayFrames(self._axis.times())

    @property
    def length(self) -> int:  # type: ignore[override]
        return self._times_only.length

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:  # type: ignore[override]
        return self._all_topics.shapes

    @property
    def meta(self) -> dict[str, dict[str, Any]]:  # type: ignore[override]
        return self._all_topics.meta

    def blocks(self, names: Sequence[str]) -> Iterator[FrameBlock]:
        return (self._all_topics if names else self._times_only).blocks(names)

    def read(self, names: Sequence[str]) -> FrameBlock:
        return (self._all_topics if names else self._times_only).read(names)

"""A state log that is encoded while the run goes on, so that closing only copies it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skelarm_recording.formats.sklog.deflate_fragments import MAX_RATIO
from skelarm_recording.formats.sklog.document import (
    DOCUMENT,
    TIME,
    FrameSteps,
    document_text,
    to_document,
)
from skelarm_recording.formats.sklog.draft_channel import DraftChannel
from skelarm_recording.formats.sklog.npz import ArrayLayout
from skelarm_recording.formats.sklog.npz_writing import NpzStream, npy_header
from skelarm_recording.formats.sklog.scratch import ScratchFile
from skelarm_recording.formats.sklog.writing import FLOAT, stored_names
from skelarm_recording.messages.buffers import Buffer
from skelarm_recording.recording.changed_values import ChangedValues
from skelarm_recording.recording.grid_layout import GridLayout
from skelarm_recording.recording.metadata import Metadata

#: Frames wait in memory until there are this many, or their changes take this many bytes. Each
#: section costs time for every channel, and closing has to encode the last one.
SECTION_FRAMES = 2048
SECTION_BYTES = 24 << 20
#: About the most values that are spelt out at once: of several channels, and of a wide one.
_MAX_GROUP_VALUES = 1 << 19
_MAX_FRAGMENT_VALUES = 1 << 20
_TIME_PLACES = [1]


class StateLogDraft:
    """Takes the rows of a grid as they come, and writes them as a state log. Not thread-safe.

    Parameters
    ----------
    folder
        Where its scratch file goes. That has no name, and is gone after `close` or a kill.

    Raises
    ------
    OSError
        From any call, if the disk fails. After that it can only be closed.
    """

    def __init__(self, folder: Path) -> None:
        self._scratch = ScratchFile(folder)
        self._steps = FrameSteps()
        self._time = DraftChannel(0, 0, 0, _TIME_PLACES)
        self._channels: dict[str, DraftChannel] = {}
        self._width = 2
        self._section_frames = SECTION_FRAMES
        self._written_frames = 0
        self._waiting: list[ChangedValues] = []
        self._waiting_frames = 0
        self._waiting_bytes = 0
        #: About how large the fragments of the waiting frames will be.
        self._expected_bytes = 0

    @property
    def size(self) -> int:
        """About how many bytes the values will take in the state log. Any thread may ask."""
        return self._scratch.fragment_bytes + self._expected_bytes

    def add(self, rows: np.ndarray, layout: GridLayout) -> None:
        """Append frames.

        Parameters
        ----------
        rows
            A float64 matrix with a row for each frame. Columns that it lacks are NaN.
        layout
            The channels so far. From call to call, channels may only appear and grow.
        """
        if layout.width != self._width:
            self._follow(layout)
        for first in range(0, len(rows), self._section_frames):
            part = rows[first : first + self._section_frames]
            self._steps.add(part[:, 0].astype(np.int64))
            block = ChangedValues.of_rows(part)
            self._waiting.append(block)
            self._waiting_frames += len(block)
            self._waiting_bytes += block.nbytes
            self._expected_bytes += _expected_size(block)
            is_long = self._waiting_frames >= self._section_frames
            if is_long or self._waiting_bytes >= SECTION_BYTES:
                self._write_section()

    def write(self, metadata: Metadata, layout: GridLayout, path: Path) -> list[str]:
        """Write the state log, unsynced, and return notes on what it could not hold."""
        self._follow(layout)
        self._write_section()
        notes: list[str] = []
        names = stored_names(layout.names, notes)
        with path.open('wb', buffering=1 << 18) as file:
            npz = NpzStream(file)
            self._write_member(npz, TIME, (), self._time)
            for name, stored_name in names.items():
                shape = layout.channels[name].shape
                self._write_member(npz, stored_name, shape, self._channels[name])
            meta = {names[name]: layout.meta[name] for name in names if layout.meta.get(name)}
            document = to_document(metadata, meta, self._steps, notes)
            npz.finish({DOCUMENT: np.array(document_text(document, notes))})
        return notes

    def close(self) -> None:
        """Remove the scratch file."""
        self._scratch.close()

    def _write_member(
        self, npz: NpzStream, name: str, shape: tuple[int, ...], channel: DraftChannel
    ) -> None:
        array = ArrayLayout(FLOAT, (self._written_frames, *map(int, shape)))
        header = npy_header(array)
        with npz.member(name, len(header) + array.nbytes) as member:
            channel.write(self._scratch, header, member)

    def _follow(self, layout: GridLayout) -> None:
        """Take up the channels that have appeared or grown."""
        widest = max([1, *(len(channel.places) for channel in layout.channels.values())])
        self._section_frames = min(SECTION_FRAMES, _MAX_FRAGMENT_VALUES // widest)
        if self._waiting_frames >= self._section_frames:
            self._write_section()
        self._width = layout.width
        section = len(self._scratch)
        for name in layout.names:
            channel = layout.channels[name]
            if name in self._channels:
                self._channels[name].set_places(channel.places, section)
            else:
                number = len(self._channels) + 1
                self._channels[name] = DraftChannel(
                    number, section, self._written_frames, channel.places
                )

    def _write_section(self) -> None:
        if self._waiting:
            self._scratch.append(self._waiting_frames, self._fragments())
        self._written_frames += self._waiting_frames
        self._waiting = []
        self._waiting_frames = 0
        self._waiting_bytes = 0
        self._expected_bytes = 0

    def _fragments(self) -> Iterator[Buffer]:
        """Yield each channel's fragment of the waiting frames."""
        first_row, counts = _changes_by_column(self._waiting, self._width)
        for channels in self._channel_groups():
            changes = [sum(counts[place] for place in channel.places) for channel in channels]
            varying = itertools.compress(channels, changes)
            places = np.array([place for channel in varying for place in channel.places], np.intp)
            columns = np.hstack([block.columns(places) for block in self._waiting])
            for channel, count in zip(channels, changes, strict=True):
                if count:
                    yield channel.varying_fragment(columns[: len(channel.places)].T, count)
                    columns = columns[len(channel.places) :]
                else:
                    row = first_row.take(channel.places).tobytes()
                    yield channel.constant_fragment(row, self._waiting_frames)

    def _channel_groups(self) -> Iterator[list[DraftChannel]]:
        """Yield the channels in order, in groups whose waiting values fit in memory."""
        group: list[DraftChannel] = []
        values = 0
        for channel in (self._time, *self._channels.values()):
            group.append(channel)
            values += len(channel.places) * self._waiting_frames
            if values >= _MAX_GROUP_VALUES:
                yield group
                group = []
                values = 0
        yield group


def _changes_by_column(blocks: list[ChangedValues], width: int) -> tuple[np.ndarray, list[int]]:
    """Return the first row, and about how often each column changes: 0 only if it never does."""
    width = max(width, *(block.shape[1] for block in blocks))
    counts = np.zeros(width, np.int64)
    previous_row = None
    for block in blocks:
        row = np.full(width, np.nan, '<f8')
        row[: block.shape[1]] = block.first_row
        counts[: block.shape[1]] += block.counts - 1
        if previous_row is None:
            first_row = row
        else:
            counts += row.view(np.uint64) != previous_row.view(np.uint64)
        previous_row = row
    return first_row, counts.tolist()


def _expected_size(block: ChangedValues) -> int:
    """Estimate the bytes of a block in the state log, which has no column of frame numbers."""
    counts = block.counts[1:]
    # A change takes its 8 bytes, and about 2 for the match that repeats it.
    varying_bytes = np.minimum(10 * counts[counts > 1], 8 * len(block)).sum()
    return int(varying_bytes) + 8 * len(block) * len(counts) // MAX_RATIO

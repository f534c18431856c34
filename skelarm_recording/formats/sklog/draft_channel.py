"""One channel of a draft: its values as fragments, and its fragments as a member of the zip."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

import numpy as np

from skelarm_recording.formats.sklog.deflate_fragments import (
    END_OF_STREAM,
    compressed_fragment,
    joined_crc,
    repeated_crc,
    repeated_fragment,
    stored_fragment,
)
from skelarm_recording.formats.sklog.npz_writing import MemberStream
from skelarm_recording.formats.sklog.scratch import ScratchFile
from skelarm_recording.messages.buffers import Buffer, array_bytes, deflate

_NAN = np.array(np.nan, '<f8').tobytes()
#: Values that change more often than this are compressed only if a sample shrinks as much.
_MAX_SHARE = 0.45
_SAMPLE_BYTES = 1 << 14
#: Fewer bytes than this are not worth compressing.
_MIN_BYTES = 512
#: The most that is made at once of the frames that it missed, or that are widened.
_STEP_BYTES = 1 << 22


class DraftChannel:
    """What is known of a channel's fragments in the scratch file.

    A fragment is either the plain values or, if it is shorter than those, a fragment of deflate.

    Parameters
    ----------
    number
        The position of its fragment in each section.
    first_section, missed_frames
        The first section that has it, and how many frames came before that.
    places
        Its columns in the grid.
    """

    def __init__(
        self, number: int, first_section: int, missed_frames: int, places: list[int]
    ) -> None:
        self.places = list(places)
        self._number = number
        self._first_section = first_section
        self._missed_frames = missed_frames
        #: For each time that it grew: the section from which it was wider, and its places before.
        self._earlier_places: list[tuple[int, list[int]]] = []
        #: The CRC and the size of the values since it last grew.
        self._crc = 0
        self._size = 0
        self._is_plain = True

    @property
    def _section_of_last_growth(self) -> int:
        return self._earlier_places[-1][0] if self._earlier_places else self._first_section

    def set_places(self, places: list[int], section: int) -> None:
        """Give it these places from a section on."""
        if places != self.places:
            if section > self._section_of_last_growth:
                self._earlier_places.append((section, self.places))
            self.places = list(places)
            self._crc = 0
            self._size = 0

    def constant_fragment(self, row: bytes, frames: int) -> Buffer:
        """Return the next fragment, for frames that all have the same values."""
        data = row * frames
        if len(data) < _MIN_BYTES:
            return self._counted(data, data)
        return self._counted(data, repeated_fragment(row, frames))

    def varying_fragment(self, values: np.ndarray, changes: int) -> Buffer:
        """Return the next fragment, given a row for each frame and how many values change."""
        data = array_bytes(np.ascontiguousarray(values, '<f8')).data
        is_sparse = len(data) >= _MIN_BYTES and changes <= _MAX_SHARE * values.size
        if is_sparse or _sample_shrinks(data):
            return self._counted(data, compressed_fragment(data))
        return self._counted(data, data)

    def _counted(self, data: Buffer, fragment: Buffer) -> Buffer:
        self._crc = deflate.crc32(data, self._crc)
        self._size += len(data)
        if len(fragment) >= len(data):
            return data
        self._is_plain = False
        return fragment

    def write(self, scratch: ScratchFile, header: bytes, member: MemberStream) -> None:
        """Write the header of the ``.npy`` file, and all values."""
        nan_row = _NAN * len(self.places)
        step = _STEP_BYTES // max(len(nan_row), 1) + 1
        missed_bytes = len(nan_row) * self._missed_frames
        # A member that is not deflated is the quickest to read.
        member.is_deflated = not self._is_plain or missed_bytes >= _MIN_BYTES

        def write_plain(data: Buffer) -> None:
            member.write(stored_fragment(data) if member.is_deflated else data)

        write_plain(header)
        if missed_bytes < _MIN_BYTES:
            write_plain(nan_row * self._missed_frames)
        else:
            for first in range(0, self._missed_frames, step):
                member.write(repeated_fragment(nan_row, min(step, self._missed_frames - first)))
        missed_crc = repeated_crc(nan_row, self._missed_frames)
        crc = joined_crc(zlib.crc32(header), missed_crc, missed_bytes)

        for data, was_compressed in self._widened_values(scratch, step):
            crc = deflate.crc32(data, crc)
            if was_compressed:
                member.write(compressed_fragment(data))
            else:
                write_plain(data)

        for section in range(self._section_of_last_growth, len(scratch)):
            frames, fragment = scratch.read(section, self._number)
            if len(fragment) == frames * len(nan_row):
                write_plain(fragment)
            else:
                member.write(fragment)
        if member.is_deflated:
            member.write(END_OF_STREAM)
        member.crc = joined_crc(crc, self._crc, self._size)

    def _widened_values(self, scratch: ScratchFile, step: int) -> Iterator[tuple[Buffer, bool]]:
        """Yield frames from before it last grew, widened, and whether they were compressed."""
        column_of = {place: column for column, place in enumerate(self.places)}
        first = self._first_section
        for end, places in self._earlier_places:
            columns = [column_of[place] for place in places]
            for section in range(first, end):
                frames, data = scratch.read(section, self._number)
                was_compressed = len(data) != frames * len(places) * len(_NAN)
                if was_compressed:
                    data = deflate.decompressobj(-15).decompress(data)
                narrow = np.frombuffer(data, '<f8').reshape(frames, len(places))
                for part in np.split(narrow, range(step, frames, step)):
                    values = np.full((len(part), len(self.places)), np.nan, '<f8')
                    values[:, columns] = part
                    yield array_bytes(values).data, was_compressed
            first = end


def _sample_shrinks(data: memoryview) -> bool:
    if len(data) < 8 * _SAMPLE_BYTES:
        return False
    return len(compressed_fragment(data[-_SAMPLE_BYTES:])) <= _MAX_SHARE * _SAMPLE_BYTES

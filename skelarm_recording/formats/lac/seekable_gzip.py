"""Reading a gzip file at any offset of its content, by resuming from saved states."""

from __future__ import annotations

import bisect
import threading
import zlib
from dataclasses import dataclass
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.members import OpenFile
from skelarm_recording.formats.lac.packing import GZIP_MAGIC

#: Past `_FREE_BYTES`, content may be this many times the size of what it was packed into.
MAX_RATIO = 500
_FREE_BYTES = 256 << 20
_INPUT_BYTES = 1 << 15
_OUTPUT_BYTES = 1 << 20


@dataclass
class _InflateState:
    position: int = 0
    input_position: int = 0
    #: None between gzip members.
    inflater: Any = None

    def copy(self) -> _InflateState:
        return _InflateState(
            self.position, self.input_position, self.inflater and self.inflater.copy()
        )


class SeekableGzip:
    """The content of a gzip file, or of a plain one, as far as it can be read.

    Attributes
    ----------
    checked
        The content up to here has passed a CRC.
    problem
        ``cut off`` or ``damaged``, once a read has reached the fault.
    """

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self.is_gzip = file.read(0, 2) == GZIP_MAGIC
        self.checked = 0 if self.is_gzip else file.size
        self.problem = ''
        # A state takes 40 kB, so a large file gets no more than about a thousand.
        self._spacing = max(2 << 20, file.size // 1000)
        self._saved = [_InflateState()]
        self._saved_at = [0]
        self._state = _InflateState()
        self._buffer = b''
        self._lock = threading.Lock()

    @property
    def position(self) -> int:
        """Where the last read stopped inflating."""
        return self._state.position

    def read(self, start: int, length: int) -> bytes:
        """Return `length` bytes, or fewer where the content ends."""
        if not self.is_gzip:
            return self._file.read(start, length)
        with self._lock:
            nearest = self._saved[bisect.bisect_right(self._saved_at, start) - 1]
            if not nearest.position <= self.position <= start + len(self._buffer):
                self._state = nearest.copy()
                self._buffer = b''
            parts = []
            end = start + length
            while True:
                first = self.position - len(self._buffer)
                parts.append(self._buffer[max(start - first, 0) : max(end - first, 0)])
                if self.position >= end or not self._inflate():
                    return b''.join(parts)

    def read_to_member_end(self) -> None:
        """Go on to the CRC of the present gzip member."""
        while self._state.inflater and self._inflate():
            pass

    def _inflate(self) -> bool:
        """Refill the buffer, and return False if there is no more."""
        state = self._state
        packed = self._file.read(state.input_position, _INPUT_BYTES)
        if not packed and state.inflater is None:
            return False
        before = state.inflater.copy() if state.inflater else zlib.decompressobj(31)
        inflater = state.inflater or before.copy()
        state.inflater = inflater
        try:
            content = inflater.decompress(packed, _OUTPUT_BYTES)
        except zlib.error:
            # Give what precedes the error; the next call meets it at once.
            self.problem = 'damaged'
            state.inflater = before
            content, packed = _up_to_error(before, packed)
            inflater = before
        if not packed and not content:
            self.problem = self.problem or 'cut off'
            return False
        rest = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
        state.input_position += len(packed) - len(rest)
        state.position += len(content)
        self._buffer = content
        if inflater.eof:
            state.inflater = None
            self.checked = max(self.checked, state.position)
        if state.position > _FREE_BYTES + MAX_RATIO * state.input_position:
            raise FormatError(f'it unpacks to more than {MAX_RATIO} times its size')
        if state.position >= self._saved_at[-1] + self._spacing:
            self._saved.append(state.copy())
            self._saved_at.append(state.position)
        return True


def _up_to_error(inflater: Any, packed: bytes) -> tuple[bytes, bytes]:
    """Inflate the longest valid prefix of `packed`, and return the content and the prefix."""
    good = 0
    bad = len(packed)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            inflater.copy().decompress(packed[:middle], _OUTPUT_BYTES)
            good = middle
        except zlib.error:
            bad = middle
    try:
        return inflater.decompress(packed[:good], _OUTPUT_BYTES), packed[:good]
    except zlib.error:
        return b'', b''

"""Going on past the images or clouds that cannot be decoded, and saying so afterwards."""

from __future__ import annotations

from collections.abc import Iterator

from skelarm_recording.errors import FormatError
from skelarm_recording.recording.streams import Stream


class Undecodable:
    """Counts the items of one stream that were left out."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._indices: set[int] = set()
        self._cause = ''

    def __len__(self) -> int:
        return len(self._indices)

    def add(self, index: int, error: FormatError) -> None:
        """Count an item, and keep the first cause."""
        self._indices.add(int(index))
        self._cause = self._cause or str(error)

    def first_sound(self) -> int | None:
        """Return the index of the first item that can be decoded, and count those before it."""
        for index in range(len(self._stream)):
            try:
                self._stream[index]
            except FormatError as error:
                self.add(index, error)
            else:
                return index
        return None

    def notes(self) -> Iterator[str]:
        """Yield a sentence on them, if there are any."""
        if self._indices:
            count = f'{len(self)} of the {len(self._stream)} messages of {self._stream.name}'
            yield f'left out: {count}, which cannot be decoded ({self._cause})'

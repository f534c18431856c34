"""Reading and decoding ahead of playback, on a thread, in bounded memory."""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message
from skelarm_recording.replay.schedule import Cue

MAX_BYTES = 32 << 20
MAX_ITEMS = 256
#: A refill this small fits between two messages at 1 kHz, and so holds up neither.
_REFILL_ITEMS = 3
DECODERS = min(4, os.cpu_count() or 1)


class Ready(NamedTuple):
    """A cue with its message serialised, or with the reason why it could not be."""

    cue: Cue
    payload: bytes = b''
    error: str = ''


class ReadAhead:
    """Prepares cues in order until a limit of bytes or items is reached.

    `wake` is called when a consumer that found nothing should look again. The messages of
    `cameras` are decoded on several threads.
    """

    def __init__(
        self,
        cues: Iterator[Cue],
        encode: Callable[[Message], bytes],
        wake: Callable[[], object],
        cameras: Collection[str] = (),
    ) -> None:
        self._prepared, self._wake = _prepare_all(cues, encode, cameras), wake
        self._items: collections.deque[Ready] = collections.deque()
        self._bytes = 0
        self._room = threading.Condition()
        self._starved = self._cancelled = self._ended = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._fill, name='read-ahead', daemon=True)
        self._thread.start()

    @property
    def exhausted(self) -> bool:
        """Whether every cue has been taken."""
        return self._ended and not self._items and self._failure is None

    def take(self) -> Ready | None:
        """Return the next item, or None if none is ready. Raises what the reader raised."""
        with self._room:
            if not self._items:
                if self._failure is not None:
                    raise self._failure
                self._starved = True
                return None
            item = self._items.popleft()
            self._bytes -= len(item.payload)
            if self._has_room(_REFILL_ITEMS):
                self._room.notify()
            return item

    def close(self) -> None:
        """Stop reading, and wait for the message in hand."""
        with self._room:
            self._cancelled = True
            self._room.notify()
        self._thread.join()

    def _has_room(self, items: int) -> bool:
        return self._bytes < MAX_BYTES and len(self._items) + items <= MAX_ITEMS

    def _fill(self) -> None:
        try:
            for item in self._prepared:
                with self._room:
                    self._items.append(item)
                    self._bytes += len(item.payload)
                    if self._starved:
                        self._starved = False
                        self._wake()
                    if not self._has_room(1):
                        self._room.wait_for(
                            lambda: self._cancelled or self._has_room(_REFILL_ITEMS)
                        )
                    if self._cancelled:
                        return
        except BaseException as error:
            self._failure = error
        finally:
            self._prepared.close()
            self._ended = True
            self._wake()


def _prepare_all(
    cues: Iterator[Cue], encode: Callable[[Message], bytes], cameras: Collection[str]
) -> Generator[Ready, None, None]:
    """Yield the cues prepared and in order, with up to `DECODERS` images in progress."""
    window: collections.deque[Ready | Future[Ready]] = collections.deque()
    images = 0
    with ThreadPoolExecutor(DECODERS, 'decode') as pool:
        try:
            for cue in cues:
                is_image = cue.message is not None and cue.message.topic in cameras
                window.append(
                    pool.submit(prepare, cue, encode) if is_image else prepare(cue, encode)
                )
                images += is_image
                while window and (
                    isinstance(window[0], Ready) or images >= DECODERS or len(window) > MAX_ITEMS
                ):
                    images -= isinstance(window[0], Future)
                    yield _finished(window.popleft())
        except Exception:
            yield from map(_finished, window)
            raise
        yield from map(_finished, window)


def _finished(item: Ready | Future[Ready]) -> Ready:
    return item if isinstance(item, Ready) else item.result()


def prepare(cue: Cue, encode: Callable[[Message], bytes]) -> Ready:
    """Serialise a cue's message. One that is damaged must not stop the others."""
    try:
        return Ready(cue, b'' if cue.message is None else encode(cue.message))
    except FormatError as error:
        return Ready(cue, error=str(error))

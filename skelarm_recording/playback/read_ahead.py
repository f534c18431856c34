"""Reading and decoding ahead of playback, on a thread, in bounded memory."""

from __future__ import annotations

import collections
import itertools
import os
import threading
import time
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message
from skelarm_recording.playback.schedule import ScheduledMessage

MAX_BYTES = 32 << 20
MAX_ITEMS = 1024
#: A refill should be long, as waking the thread is costly, but fit between two messages at 1 kHz.
_REFILL_NS = 400_000
_MAX_REFILL_ITEMS = 64
DECODERS = min(4, os.cpu_count() or 1)


@dataclass(slots=True)
class EncodedMessage:
    """A scheduled message with its CDR bytes, or with the error that encoding it gave.

    `plain_topic` is its topic if it needs nothing but publishing, and '' otherwise.
    """

    scheduled: ScheduledMessage
    payload: bytes = b''
    plain_topic: str = ''
    error: str = ''

    def mark_unsendable(self, error: str) -> None:
        """Have it skipped and reported, as publishing it has failed."""
        self.plain_topic = ''
        self.error = error


class ReadAhead:
    """Encodes scheduled messages in order, until a limit of bytes or items is reached.

    `wake` is called when a consumer that found nothing should look again. The messages of
    `cameras` are decoded on several threads.

    Attributes
    ----------
    ready : deque
        The consumer takes messages from its left, and then calls `refill`.
    """

    def __init__(
        self,
        messages: Iterator[ScheduledMessage],
        encode: Callable[[Message], bytes],
        wake: Callable[[], object],
        cameras: Collection[str] = (),
    ) -> None:
        self.ready: collections.deque[EncodedMessage] = collections.deque()
        self._prepared = _prepare_all(messages, encode, cameras)
        self._wake = wake
        # Only the reading thread counts, so that taking a message costs next to nothing.
        self._sizes: collections.deque[int] = collections.deque()
        self._bytes = 0
        #: The reading thread waits until no more than this many are ready.
        self._refill_at = -1
        self._room = threading.Semaphore(0)
        self._starved = False
        self._cancelled = False
        self._ended = False
        self._failure: BaseException | None = None
        self._thread = threading.Thread(target=self._fill, name='read-ahead', daemon=True)
        self._thread.start()

    @property
    def exhausted(self) -> bool:
        """Whether every message has been taken."""
        return self._ended and not self.ready and self._failure is None

    def peek(self) -> EncodedMessage | None:
        """Return the next item, or None if none is ready. Raises what the reader raised."""
        if not self.ready:
            self._starved = True
            failure = self._failure  # Read first: the last items are added before a failure.
            if not self.ready:
                if failure is not None:
                    raise failure
                return None
        return self.ready[0]

    def refill(self) -> None:
        """Wake the reading thread, if enough has been taken."""
        if len(self.ready) <= self._refill_at:
            self._refill_at = -1
            self._room.release()

    def close(self) -> None:
        """Stop reading, and wait for the thread to end."""
        self._cancelled = True
        self._room.release()
        self._thread.join()

    def _fill(self) -> None:
        ready = self.ready
        sizes = self._sizes
        began_ns = time.thread_time_ns()
        count = 0
        try:
            for item in self._prepared:
                count += 1
                sizes.append(len(item.payload))
                self._bytes += sizes[-1]
                ready.append(item)
                if self._starved:
                    self._starved = False
                    self._wake()
                if len(sizes) >= MAX_ITEMS or self._bytes >= MAX_BYTES:
                    items_per_refill = (
                        _REFILL_NS * count // max(time.thread_time_ns() - began_ns, 1)
                    )
                    self._wait_for_room(min(max(items_per_refill, 1), _MAX_REFILL_ITEMS))
                    began_ns = time.thread_time_ns()
                    count = 0
                if self._cancelled:
                    return
        except BaseException as error:
            self._failure = error
        finally:
            self._prepared.close()
            self._ended = True
            self._wake()

    def _wait_for_room(self, items: int) -> None:
        """Wait until there is room for this many items, and the bytes are below their limit."""
        sizes = self._sizes
        kept = min(len(self.ready), MAX_ITEMS - items)
        while len(sizes) > kept or self._bytes >= MAX_BYTES:
            self._bytes -= sizes.popleft()
        while len(self.ready) > len(sizes) and not self._cancelled:
            self._refill_at = len(sizes)
            if len(self.ready) > len(sizes):  # The consumer may just have taken the last.
                self._room.acquire()


def _prepare_all(
    messages: Iterator[ScheduledMessage],
    encode: Callable[[Message], bytes],
    cameras: Collection[str],
) -> Generator[EncodedMessage, None, None]:
    """Yield the messages encoded and in order, with up to `DECODERS` images in progress."""
    if not cameras:
        yield from map(prepare, messages, itertools.repeat(encode))
        return
    pending: collections.deque[EncodedMessage | Future[EncodedMessage]] = collections.deque()
    images = 0
    with ThreadPoolExecutor(DECODERS, 'decode') as pool:
        try:
            for scheduled in messages:
                is_image = scheduled.message is not None and scheduled.message.topic in cameras
                if is_image:
                    pending.append(pool.submit(prepare, scheduled, encode))
                    images += 1
                elif pending:
                    pending.append(prepare(scheduled, encode))
                else:
                    yield prepare(scheduled, encode)
                while pending and (
                    isinstance(pending[0], EncodedMessage)
                    or images >= DECODERS
                    or len(pending) > MAX_ITEMS
                ):
                    if isinstance(pending[0], Future):
                        images -= 1
                    yield _finished(pending.popleft())
        except Exception:
            yield from map(_finished, pending)
            raise
        yield from map(_finished, pending)


def _finished(item: EncodedMessage | Future[EncodedMessage]) -> EncodedMessage:
    return item if isinstance(item, EncodedMessage) else item.result()


def prepare(scheduled: ScheduledMessage, encode: Callable[[Message], bytes]) -> EncodedMessage:
    """Encode a message. An error is returned, not raised, so that the other messages play."""
    message = scheduled.message
    if message is None:
        return EncodedMessage(scheduled)
    try:
        is_plain = not (scheduled.restored or message.shift_ns)
        return EncodedMessage(scheduled, encode(message), message.topic if is_plain else '')
    except FormatError as error:
        return EncodedMessage(scheduled, error=str(error))

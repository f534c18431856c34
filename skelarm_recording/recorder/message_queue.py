"""The two threads between the subscriptions and an episode.

One makes each chunk durable in the spool, and does nothing else, so no topic can delay another.
The other gives the chunks to the episode. If it falls behind, they wait on disk.
"""

from __future__ import annotations

import copy
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from skelarm_recording.errors import WriteError
from skelarm_recording.formats.spool import Place, Spool
from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.sampling.chunk import Chunk
from skelarm_recording.writing import write_queue
from skelarm_recording.writing.episode import Episode
from skelarm_recording.writing.recovery import salvage
from skelarm_recording.writing.settings import GB

#: Seconds between the episode's commits, while no image waits. Larger batches cost less.
SAMPLE_INTERVAL = 1.0
#: An image is spooled only if its file is not committed within this many seconds.
IMAGE_GRACE_S = 0.5
#: Seconds by which the episode may lag before that counts as overload.
OVERLOAD_S = 2.0
#: How full the queue may be for a chunk to stay in memory; for an image or cloud, for another
#: message, and for joints not to be dropped.
_IN_MEMORY_SHARE, _BULKY_SHARE, _OTHER_SHARE, _JOINT_SHARE = 0.4, 0.7, 0.85, 1.0


@dataclass
class _Item:
    """A chunk in memory, or else its place in the spool."""

    number: int
    queued_at: float
    content: Chunk | Place
    size: int


class MessageQueue:
    """Takes an episode's chunks without ever blocking. What does not fit is dropped, and counted.

    Attributes
    ----------
    error
        Why writing has failed, if it has.
    dropped
        How many messages have not fitted.
    sample_at
        When the episode next closes frames and commits, on the monotonic clock.
    """

    def __init__(self, episode: Episode) -> None:
        self.episode = episode
        self.error: WriteError | None = None
        self._folder = episode.part.writer.folder
        try:
            self._spool = Spool(self._folder)
        except OSError as error:
            episode.files.discard()
            raise write_queue.write_error(self._folder, error) from error
        episode.move_spool = self._spool.move
        episode.commit()
        self._capacity = episode.files.settings.queue_size * GB
        self._unspooled: deque[_Item] = deque()
        self._spooled: deque[_Item] = deque()
        self._images: deque[_Item] = deque()
        self.dropped = self._count = self._done = self._queued_bytes = self._waiting_bytes = 0
        self.sample_at, self._spooling_since = 0.0, np.inf
        self._has_episode_failed = False
        self._ending: Callable[[], object] | None = None
        self._changed = threading.Condition()
        self._threads = [
            threading.Thread(target=work, name=name, daemon=True)
            for name, work in (('spool', self._spool_all), ('sampler', self._sample_all))
        ]
        for thread in self._threads:
            thread.start()

    @property
    def held(self) -> int:
        """The bytes of messages in memory."""
        return self._queued_bytes + self._waiting_bytes + self.episode.part.writer.waiting

    @property
    def lag(self) -> float:
        """Seconds since the oldest chunk came that the episode is not done with."""
        with self._changed:
            oldest = next(iter(self._spooled or self._unspooled), None)
        return time.monotonic() - oldest.queued_at if oldest else 0.0

    @property
    def stalled_for(self) -> float:
        """Seconds for which a write has been under way with no progress."""
        writers = (writer.queue.stalled_for for writer in list(self.episode.files.writers))
        return max([0.0, time.monotonic() - self._spooling_since, *writers])

    def put(self, chunk: Chunk) -> None:
        """Queue a chunk."""
        chunk, dropped = fitted(chunk, self.held, self._capacity)
        self.dropped += dropped
        with self._changed:
            self._count += 1
            self._unspooled.append(item := _Item(self._count, time.monotonic(), chunk, chunk.size))
            self._queued_bytes += item.size
            self._changed.notify_all()

    def _spool_all(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._unspooled or self._ending)
                if not (items := list(self._unspooled)):
                    return
            self._spooling_since = time.monotonic()
            try:
                if not self.error:
                    self._spool_items(items)
            except Exception as error:  # The episode may still be able to take what is in memory.
                self.error = self.error or write_queue.write_error(self._folder, error)
            self._spooling_since = np.inf
            with self._changed:
                self._spooled += (self._unspooled.popleft() for _ in items)
                self._changed.notify_all()
            del items

    def _spool_items(self, items: list[_Item]) -> None:
        wrote = self._spool_late_images()
        for item in items:
            chunk = item.content
            assert isinstance(chunk, Chunk)
            if self.held > _IN_MEMORY_SHARE * self._capacity and self._spooled:
                item.content, wrote = self._spool.write(item.number, chunk), True
                with self._changed:
                    self._queued_bytes, item.size = self._queued_bytes - item.size, 0
                continue
            # Raw images would double what goes to disk, and are files a moment later.
            if images := [batch for batch in chunk.batches if batch.topic.is_image]:
                self._images.append(replace(item, content=Chunk(images)))
            if (
                chunk.batches
                or chunk.command
                or chunk.events
                or any(map(any, (c.values() for c in chunk.losses.values())))
            ):
                others = [batch for batch in chunk.batches if not batch.topic.is_image]
                self._spool.write(item.number, replace(chunk, batches=others))
                wrote = True
        if wrote:
            self._spool.sync()

    def _spool_late_images(self) -> bool:
        done, waiting = self._durable()
        wrote = False
        while self._images:
            item = self._images[0]
            assert isinstance(item.content, Chunk)
            batches = item.content.batches
            if item.number <= done:
                batches = list(
                    filter(len, (b.where(np.isin(b.arrival, waiting)) for b in batches))
                )
            if batches and time.monotonic() - item.queued_at < IMAGE_GRACE_S:
                break
            self._images.popleft()
            if batches:
                self._spool.write(item.number, Chunk(batches))
                wrote = True
        return wrote

    def _durable(self) -> tuple[int, list[int]]:
        """Return how many chunks are committed, other than the messages with these arrivals."""
        writers = list(self.episode.files.writers)
        checkpoint = writers[0].queue.durable_state.get('checkpoint') if writers else None
        return (checkpoint['chunks'], checkpoint['waiting']) if checkpoint else (0, [])

    def _sample_all(self) -> None:
        try:
            while item := self._next_item():
                self._sample(item)
                del item
            assert self._ending
            self._ending()
        except Exception as error:  # Whatever ends this thread must reach the user.
            self.error = self.error or write_queue.write_error(self._folder, error)
            self._has_episode_failed = True
        with self._changed:
            self._changed.notify_all()

    def _next_item(self) -> _Item | None:
        with self._changed:
            self._changed.wait_for(lambda: self._spooled or (self._ending and not self._unspooled))
            return self._spooled[0] if self._spooled else None

    def _sample(self, item: _Item) -> None:
        episode, now = self.episode, time.monotonic()
        chunk = item.content if isinstance(item.content, Chunk) else self._spool.read(item.content)
        if now - item.queued_at > OVERLOAD_S:
            episode.part.overload = max(episode.part.overload, round(now - item.queued_at, 1))
        episode.write(chunk)
        has_images = any(batch.topic.is_image for batch in episode.sampler.waiting_batches)
        with self._changed:
            self._queued_bytes, self._waiting_bytes = (
                self._queued_bytes - item.size,
                episode.waiting_bytes,
            )
        is_large = self._waiting_bytes > episode.sampler.settings.step_bytes
        if has_images or is_large or now >= self.sample_at:
            self.sample_at = now + 0.9 * SAMPLE_INTERVAL  # A chunk may come a little early.
            episode.sample(chunk.is_backlog)
            episode.files.raise_failure()
            episode.part.writer.require_files()
            done, waiting = self._durable()
            self._spool.release(done, waiting[0] if waiting else np.inf)
        with self._changed:
            self._spooled.popleft()
            self._done, self._waiting_bytes = item.number, episode.waiting_bytes
            self._changed.notify_all()

    def wait(self) -> None:
        """Block until the episode has had all that was queued. WriteError if it has failed."""
        count = self._count
        self._wait_until(lambda: self._done >= count or self._has_episode_failed)
        if self.error:
            raise self.error

    def flushed(self) -> Callable[[], None]:
        """Return what waits, on any thread, until all that was queued so far is durable."""
        count = self._count

        def wait() -> None:
            self._wait_until(lambda: not self._unspooled or self._unspooled[0].number > count)
            if self.error:
                raise self.error

        return wait

    def _wait_until(self, condition: Callable[[], object]) -> None:
        with self._changed:
            while not self._changed.wait_for(condition, 0.02):
                if time.monotonic() - self._spooling_since > write_queue.WRITE_TIMEOUT_S:
                    seconds = write_queue.WRITE_TIMEOUT_S
                    raise WriteError(f'writing to {self._folder} has hung for {seconds:g} s')

    def stop(self, because: str, complete: bool) -> None:
        """Have the episode saved once it has had all that was queued. `saved` waits for that."""
        self._end(lambda: self.episode.stop(because, complete and not self.error))

    def _end(self, ending: Callable[[], object]) -> None:
        with self._changed:
            self._ending = ending
            self._changed.notify_all()

    def _join(self) -> None:
        self._wait_until(lambda: not any(thread.is_alive() for thread in self._threads))
        self._spool.close()

    def saved(self) -> list[Path]:
        """Return the files of all parts once they are saved. WriteError if writing had failed."""
        self._join()
        files = self.episode.files
        kept = salvage(files, str(self.error)) if self._has_episode_failed else files.wait()
        if self.error:
            raise WriteError(
                f'{self.error}. What was written before is in {", ".join(map(str, kept))}'
            )
        return kept

    def discard(self) -> None:
        """Delete the episode."""
        with self._changed:
            while len(self._spooled) > 1:
                self._spooled.pop()
        self._end(tuple)
        self._join()
        self.episode.files.discard()


def fitted(chunk: Chunk, held: float, capacity: float) -> tuple[Chunk, int]:
    """Return a copy with what fits in a queue that holds so many bytes, and the count dropped."""
    chunk, dropped = replace(chunk), 0
    if held + chunk.size > _BULKY_SHARE * capacity:
        chunk.losses = copy.deepcopy(chunk.losses)  # The other queue has the same chunk.
        batches, chunk.batches = sorted(chunk.batches, key=_share, reverse=True), []
        for batch in batches:
            sizes = np.cumsum([len(payload) + OVERHEAD_BYTES for payload in batch.payloads])
            kept = batch.where(held + sizes <= _share(batch) * capacity)
            chunk.batches += filter(len, [kept])
            chunk.losses[batch.topic.name]['dropped'] += len(batch) - len(kept)
            held, dropped = held + kept.size, dropped + len(batch) - len(kept)
    return chunk, dropped


def _share(batch: Batch) -> float:
    if batch.topic.type == JOINT_STATE:
        return _JOINT_SHARE
    return _BULKY_SHARE if batch.topic.is_bulky else _OTHER_SHARE

"""Writing the log: a folder of numbered segments.

Images and point clouds go in a sibling of each segment, so that a ring can give them up first.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from skelarm_recording.files import sync
from skelarm_recording.formats.log.channels import Channel
from skelarm_recording.formats.log.entry import LOG_VERSION, Entry, Position
from skelarm_recording.formats.log.segment_reader import read_chunk
from skelarm_recording.formats.log.segment_writer import SegmentWriter

#: The log's folder, inside that of an unfinished recording.
LOG = 'log'
MAIN = '.mcap'
BULKY = '.bulky.mcap'
#: A segment is full at this size or age.
SEGMENT_BYTES = 64 << 20
SEGMENT_SECONDS = 5.0
#: Past this many channels a segment is full too, as their numbers have 16 bits.
_MAX_CHANNELS = 30_000


@dataclass(eq=False)
class Segment:
    """What a segment and its sibling hold.

    Attributes
    ----------
    start_ns
        The `Entry.elapsed_ns` of its first entry.
    sizes, channels
        By ending, those of each file that it has.
    """

    number: int
    start_ns: int
    began_at: float = field(default_factory=time.monotonic)
    entries: int = 0
    last_entry: int = 0
    last_arrival: int = -1
    sizes: dict[str, int] = field(default_factory=dict)
    channels: dict[str, dict[int, Channel]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        """The bytes of both files."""
        return sum(list(self.sizes.values()))

    def name(self, ending: str) -> str:
        """Return the name of one of its files."""
        return f'{self.number:09}{ending}'


class Place(NamedTuple):
    """Where an entry lies: its segment, and by ending the offset of each of its chunks."""

    segment: Segment
    offsets: dict[str, int]


class LogWriter:
    """One thread writes, while another may read, move and trim.

    Parameters
    ----------
    folder
        The unfinished recording that is to hold it.
    description
        What it takes to make files of it. Each segment has it twice.
    """

    def __init__(self, folder: Path, description: dict[str, Any]) -> None:
        self.path = folder / LOG
        self.path.mkdir()
        sync(folder)
        self.position = Position()
        self.segments: deque[Segment] = deque()
        self._description = {'version': LOG_VERSION, **description}
        self._open: dict[str, SegmentWriter] = {}
        self._count = 0
        #: Held while a path is used, as the folder may move.
        self._lock = threading.RLock()

    @property
    def folder(self) -> Path:
        """The unfinished recording that holds it."""
        return self.path.parent

    @property
    def is_segment_open(self) -> bool:
        """Whether the last segment still takes entries."""
        return bool(self._open)

    @property
    def is_segment_full(self) -> bool:
        """Whether the open segment has reached its size."""
        if not self._open:
            return False
        channels = sum(len(writer.channels) for writer in self._open.values())
        return self.segments[-1].size >= SEGMENT_BYTES or channels > _MAX_CHANNELS

    @property
    def is_segment_old(self) -> bool:
        """Whether the open segment has reached its age."""
        return bool(self._open) and time.monotonic() > self.segments[-1].began_at + SEGMENT_SECONDS

    def write(self, entry: Entry) -> Place:
        """Append an entry, and give it its position. It is durable after `sync`."""
        totals = Counter(self.position.totals)
        totals.update(entry.counts)
        self.position = Position(self.position.entries + 1, dict(totals))
        entry.position = self.position
        if not self._open:
            self._begin_segment(entry)
        segment = self.segments[-1]
        drain = entry.drain
        main = []
        bulky = []
        for batch in drain.batches:
            # The initial state must outlast the sibling.
            if batch.topic.is_bulky and not entry.is_opening:
                bulky.append(batch)
            else:
                main.append(batch)
        note = {**entry.to_note(), 'bulky': {batch.topic.name: len(batch) for batch in bulky}}
        if segment.entries < 2:
            note['description'] = self._description
        time_ns = drain.now_ns or entry.now_ns or 0

        offsets = {}
        if bulky:
            sibling = self._open.get(BULKY) or self._begin_file(BULKY)
            offsets[BULKY] = sibling.write(entry.to_sibling_note(), bulky, time_ns)
            sibling.file.sync()  # So that no note ever counts images that are not there.
        offsets[MAIN] = self._open[MAIN].write(note, main, time_ns)

        segment.entries += 1
        segment.last_entry = entry.number
        for batch in drain.batches:
            segment.last_arrival = max(segment.last_arrival, int(batch.arrival[-1]))
        for ending, writer in self._open.items():
            segment.sizes[ending] = writer.file.size
        return Place(segment, offsets)

    def _begin_segment(self, first: Entry) -> None:
        self._count += 1
        self.segments.append(Segment(self._count, first.elapsed_ns, last_entry=first.number))
        self._begin_file(MAIN)

    def _begin_file(self, ending: str) -> SegmentWriter:
        segment = self.segments[-1]
        with self._lock:
            writer = SegmentWriter(self.path / segment.name(ending))
            self._open[ending] = writer
            sync(self.path)
        segment.channels[ending] = writer.channels
        return writer

    def sync(self) -> None:
        """Make what was written durable. WriteError if the files have been deleted or moved."""
        for writer in self._open.values():
            writer.file.sync()
            with self._lock:
                writer.file.require_name()

    def end_segment(self) -> None:
        """Close the open segment, if there is one. The next entry begins another."""
        for ending, writer in self._open.items():
            writer.finish()
            self.segments[-1].sizes[ending] = writer.file.size
        self.close()

    def read(self, place: Place) -> Entry:
        """Return an entry that was written."""
        found = {}
        for ending, offset in place.offsets.items():
            with self._lock:
                file = (self.path / place.segment.name(ending)).open('rb')
            with file:
                found[ending] = read_chunk(file, offset, place.segment.channels[ending])
        batches = [batch for stored in found.values() for batch in stored.batches]
        return Entry.from_note(found[MAIN].note, batches)

    def release(self, entries: int, least_arrival: float) -> None:
        """Delete the segments within so many entries that hold no message from an arrival on."""
        while len(self.segments) > 1:
            oldest = self.segments[0]
            if oldest.last_entry > entries or oldest.last_arrival >= least_arrival:
                return
            self.delete(oldest)

    def delete(self, segment: Segment, bulky_only: bool = False) -> None:
        """Delete a closed segment, or only its images and clouds."""
        endings = [BULKY] if bulky_only else [MAIN, BULKY]
        with self._lock:
            for ending in endings:
                if segment.sizes.pop(ending, None) is not None:
                    (self.path / segment.name(ending)).unlink(missing_ok=True)
        if not bulky_only:
            self.segments.remove(segment)

    def move(self, folder: Path) -> None:
        """Move it into the folder of the next part."""
        with self._lock:
            self.path = move_log(self.folder, folder)
            for writer in self._open.values():
                writer.file.path = self.path / writer.file.path.name

    def close(self) -> None:
        """Close the files as they are."""
        with self._lock:
            writers = self._open
            self._open = {}
        for writer in writers.values():
            with contextlib.suppress(OSError):
                writer.file.close()


def move_log(source: Path, target: Path) -> Path:
    """Move the log from one unfinished recording to another, durably, and return its path."""
    path = (source / LOG).rename(target / LOG)
    sync(target)
    sync(source)
    return path

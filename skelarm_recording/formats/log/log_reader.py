"""Reading the entries of a log in order, and counting the messages that are gone from it."""

from __future__ import annotations

import contextlib
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.log.entry import LOG_VERSION, Entry, Position, StoredEntry
from skelarm_recording.formats.log.log_writer import BULKY, LOG, MAIN, move_log
from skelarm_recording.formats.log.segment_reader import read_segment

_NUMBER = '[0-9]' * 9


def segment_files(folder: Path) -> list[Path]:
    """Return the files of the log in an unfinished recording, in order. Links are left out."""
    found = [path for end in (MAIN, BULKY) for path in (folder / LOG).glob(_NUMBER + end)]
    return sorted(path for path in found if not (path.is_symlink() or path.parent.is_symlink()))


class LogReader:
    """The log in an unfinished recording, which need not have one.

    Attributes
    ----------
    damage
        A sentence on each part that was found unreadable, other than a torn last entry.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damage: list[str] = []
        self._pinned: dict[str, BinaryIO] = {}

    def pin(self) -> None:
        """Keep the present files readable, even if a recorder goes on to delete or move them."""
        for path in segment_files(self.folder):
            if path.name not in self._pinned:
                with contextlib.suppress(FileNotFoundError):
                    self._pinned[path.name] = path.open('rb')

    def move(self, folder: Path) -> None:
        """Move the log into the folder of the next part."""
        self.folder = move_log(self.folder, folder).parent

    def close(self) -> None:
        """Release the pinned files."""
        while self._pinned:
            _, file = self._pinned.popitem()
            file.close()

    @property
    def _names(self) -> list[str]:
        return sorted(self._pinned) or [path.name for path in segment_files(self.folder)]

    @property
    def _segments(self) -> list[str]:
        return sorted({name.partition('.')[0] for name in self._names})

    def _read(self, name: str, damage: list[str]) -> Iterator[StoredEntry]:
        with contextlib.ExitStack() as stack, contextlib.suppress(FileNotFoundError):
            path = self.folder / LOG / name
            file = self._pinned.get(name) or stack.enter_context(path.open('rb'))
            yield from read_segment(file, f'{LOG}/{name}', damage)

    def description(self) -> dict[str, Any]:
        """Return what its writer was given, or nothing if no whole entry has that."""
        for segment in self._segments:
            for note, _ in itertools.islice(self._read(segment + MAIN, []), 2):
                if description := note.get('description'):
                    if description.get('version') != LOG_VERSION:
                        raise FormatError(
                            f'{self.folder} is of a later release: upgrade skelarm_recording'
                        )
                    return description
        return {}

    def last_entry(self) -> Entry | None:
        """Return the last entry that has its note, without its images and clouds."""
        for segment in reversed(self._segments):
            if found := list(self._read(segment + MAIN, [])):
                return Entry.from_note(*found[-1])
        return None

    def entries(self, after: Position | None = None) -> Iterator[Entry]:
        """Yield every entry that is left. Each counts in its losses what is gone before it.

        Counting begins `after` a position. With none it is a ring, which may have given up its
        first segments and any sibling.
        """
        segments = self._segments
        names = set(self._names)
        is_whole = bool(segments) and int(segments[0]) == 1
        if after is None and is_whole:
            counter = _MissingCounter(Position())
        else:
            counter = _MissingCounter(after)
        #: Entries of which only the images and clouds are there. A sibling is synced first.
        noteless: list[Entry] = []
        for segment in segments:
            found: list[str] = []
            for note, batches in self._merged(segment, found):
                entry = Entry.from_note(note, batches)
                self._add_damage(found)
                if 'totals' not in note:
                    counter.add(entry)
                    noteless.append(entry)
                    if len(noteless) > 1:
                        yield noteless.pop(0)
                    continue
                is_given_up = after is None and segment + BULKY not in names
                lacking = counter.take(entry, note['bulky'] if is_given_up else {})
                if lacking and not self.damage:
                    self.damage.append(lacking)
                yield from noteless
                yield entry
                noteless = []
            self._add_damage(found)
        # Otherwise the last was being written. Its frames would show a robot that stands still.
        if self.damage:
            yield from noteless

    def _add_damage(self, found: Iterable[str]) -> None:
        self.damage += [text for text in found if text not in self.damage]

    def _merged(self, segment: str, damage: list[str]) -> Iterator[StoredEntry]:
        """Yield each note of a segment with its own messages and those in the sibling."""

        def number(stored: StoredEntry) -> int:
            return stored.note['entry']

        files = (self._read(segment + ending, damage) for ending in (MAIN, BULKY))
        for _, group in itertools.groupby(heapq.merge(*files, key=number), number):
            chunks = list(group)
            batches = [batch for chunk in chunks for batch in chunk.batches]
            yield StoredEntry(chunks[0].note, batches)


class _MissingCounter:
    """Compares the messages that were read with the totals that each entry states."""

    def __init__(self, after: Position | None) -> None:
        self._entries = after.entries if after else None
        self._known = Counter(after.totals if after else ())

    def add(self, entry: Entry) -> None:
        """Note messages that were read, though what their entry states is gone."""
        if self._entries is not None and entry.number > self._entries:
            self._known += entry.counts
        entry.position.totals = dict(self._known)

    def take(self, entry: Entry, given_up: dict[str, int]) -> str:
        """Add to an entry's losses. Return a sentence if entries or messages are gone."""
        totals = Counter(entry.position.totals)
        if self._entries is None:
            self._entries = entry.number - 1
            self._known = totals - entry.counts - Counter(given_up)
        if entry.number <= self._entries:
            return ''
        for topic, count in given_up.items():
            entry.drain.losses[topic]['dropped'] += count
        missing = totals - self._known - entry.counts - Counter(given_up)
        for topic, count in missing.items():
            entry.drain.losses[topic]['damaged'] += count
        is_whole = entry.number == self._entries + 1 and not missing
        self._entries = entry.number
        self._known = totals | (self._known + entry.counts)
        return '' if is_whole else f'its {LOG} lacks data before entry {entry.number}'

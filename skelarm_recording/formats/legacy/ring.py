"""The ring of version 1: numbered files of spool records, with their images in siblings."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skelarm_recording.errors import FormatError
from skelarm_recording.files import sync
from skelarm_recording.formats.legacy.spool import Record, read_records
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.unfinished import RING_SUFFIX
from skelarm_recording.sampling.drain import Drain

#: In a ring: what it was recorded with.
DESCRIPTION = 'black_box.json'
#: In a snapshot's folder: which ring it comes from.
SNAPSHOT = 'snapshot'
#: In a ring: its last seconds are among the pending snapshots, or have been saved.
STOPPED = 'stopped'
#: In a snapshot's own folder: its files, while they are made and once they are whole.
MAKING = 'making'
MADE = 'made'
_SEGMENTS = '[0-9]' * 9
_IMAGES = '.images'
_OWN_FILE = re.compile(r'\d{9}(\.images)?|stopped|snapshot-\d+\.json|\.partial-.*\.json')
_MAX_JSON_BYTES = 64 << 20


def read_json(path: Path) -> dict[str, Any]:
    """Read the description or a pending snapshot. FormatError if it is malformed."""
    try:
        with path.open('rb') as file:
            content = dict(json.loads(file.read(_MAX_JSON_BYTES)))
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f'{path} is malformed ({error})') from error
    if content.pop('version', None) != 1:
        raise FormatError(f'{path} is of a later release: upgrade skelarm_recording')
    return content


def pending_snapshots(folder: Path) -> list[Path]:
    """Return the files that describe the snapshots still to be saved, oldest first."""
    return sorted(folder.glob('snapshot-*.json'))


def remove_ring(folder: Path) -> None:
    """Delete a ring. Without its description, what a kill leaves of it is known to be saved."""
    (folder / DESCRIPTION).unlink(missing_ok=True)
    sync(folder)
    for path in folder.iterdir():
        if _OWN_FILE.fullmatch(path.name):
            path.unlink()
    with contextlib.suppress(OSError):  # What someone else put there stays.
        folder.rmdir()


def is_ring(folder: Path) -> bool:
    """Return whether a folder is a ring, even one that was killed as it was made or removed."""
    if (folder / DESCRIPTION).is_file():
        return True
    names = [path.name for path in folder.iterdir()]
    return RING_SUFFIX in folder.name and bool(names) and all(map(_OWN_FILE.fullmatch, names))


def ring_name_of(folder: Path) -> str | None:
    """Return the name of the ring whose snapshot a folder is for; None for another folder."""
    with contextlib.suppress(OSError), (folder / SNAPSHOT).open('rb') as file:
        return Path(os.fsdecode(file.read(255)).replace('\0', '')).name
    return None


def end_of(folder: Path) -> int | None:
    """Return the elapsed time of the last drain, if there is one."""
    for path in sorted(folder.glob(_SEGMENTS), reverse=True):
        if times := [item.elapsed_ns for _, item, _ in _main_records(path, [])]:
            return times[-1]
    return None


def read_ring(folder: Path, damage: list[str]) -> Iterator[Entry]:
    """Yield the entries. Images that the ring has given up are counted as dropped."""
    for path in sorted(folder.glob(_SEGMENTS)):
        records = _records(path.with_suffix(_IMAGES), damage)
        images = ((record.number, record.drain) for record in records)
        waiting = None
        for number, item, expected in _main_records(path, damage):
            while expected and (waiting is None or waiting[0] < number):
                waiting = next(images, (2**63, Drain()))
            if waiting and waiting[0] == number:
                item.drain.batches += waiting[1].batches
            else:
                for topic, count in expected.items():
                    item.drain.losses[topic]['dropped'] += count
            yield item


def _records(path: Path, damage: list[str]) -> Iterator[Record]:
    with contextlib.suppress(FileNotFoundError), path.open('rb') as file:
        yield from read_records(file, [], damage)


def _main_records(path: Path, damage: list[str]) -> Iterator[tuple[int, Entry, dict[str, int]]]:
    for record in _records(path, damage):
        header = record.description['events'][0]  # A ring kept it where the first event belongs.
        yield record.number, Entry(record.drain, *header['times']), header['bulky']

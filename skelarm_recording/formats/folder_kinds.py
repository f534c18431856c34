"""Telling unfinished folders apart: a part, a black box's ring, or a snapshot, of any release."""

from __future__ import annotations

import contextlib
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats import unfinished
from skelarm_recording.formats.legacy import ring as old_ring
from skelarm_recording.formats.legacy.journal import JOURNAL
from skelarm_recording.formats.log.log_reader import LogReader
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import (
    ARCHIVE,
    AWAITS_LOG,
    ELSEWHERE,
    HOME_SUFFIX,
    RING,
    RING_SUFFIX,
    SCRATCH,
    WINDOW,
)

#: The key of a log's description that says that a ring wrote it.
IS_RING = 'is_ring'


def is_part(folder: Path) -> bool:
    """Return whether a folder of any name holds a recording in progress."""
    has_second = any((folder / name).exists() for name in (LOG, SCRATCH, JOURNAL))
    return has_second and (folder / ARCHIVE).is_file()


def is_ring(folder: Path) -> bool:
    """Return whether a folder is the ring of a black box."""
    is_unmarked = RING_SUFFIX in folder.name and _has_only_a_rings_log(folder)
    return (folder / RING).exists() or old_ring.is_ring(folder) or is_unmarked


def ring_home(ring: Path) -> Path:
    """Return the folder with the log of a ring that was left: one in ``ring_folder``, or itself.

    Memory is empty after a power cut, and the ring's own folder then stands for an empty log.
    """
    try:
        home = Path(unfinished.read_note(ring / ELSEWHERE)['folder'])
    except (FileNotFoundError, FormatError, KeyError, TypeError):
        return ring
    # A copy of a running recorder's folder names that recorder's ring.
    if home.suffix == HOME_SUFFIX and (home / RING).exists() and not unfinished.is_in_use(home):
        return home
    return ring


def is_snapshot(folder: Path) -> bool:
    """Return whether a folder is a snapshot that is not saved yet."""
    if (folder / WINDOW).exists() or (folder / old_ring.SNAPSHOT).exists():
        return True
    return RING_SUFFIX not in folder.name and _has_only_a_rings_log(folder)


def _has_only_a_rings_log(folder: Path) -> bool:
    """Return whether a folder has a ring's segments, and has lost the file that says so."""
    if any((folder / name).exists() for name in (ARCHIVE, RING, WINDOW)):
        return False
    return bool(LogReader(folder).description().get(IS_RING))


def owner_of(folder: Path) -> Path | None:
    """Return the folder that this one is recovered with: its ring, or the part with its log."""
    if name := old_ring.ring_name_of(folder):
        ring = folder.parent / name
        return ring if (ring / old_ring.DESCRIPTION).is_file() else None
    if (folder / LOG).exists() and not is_snapshot(folder):
        return None
    for note, key in ((WINDOW, 'ring'), (AWAITS_LOG, 'folder')):
        with contextlib.suppress(OSError, FormatError, KeyError):
            name = unfinished.read_note(folder / note)[key]
            if unfinished.is_file_name(name) and (folder.parent / name / LOG).is_dir():
                return folder.parent / name
    return None

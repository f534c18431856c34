"""Telling unfinished folders apart: a part, a black box's ring, or a snapshot, of any release."""

from __future__ import annotations

import contextlib
from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats import unfinished
from skelarm_recording.formats.legacy import ring as old_ring
from skelarm_recording.formats.legacy.journal import JOURNAL
from skelarm_recording.formats.log.log_writer import LOG
from skelarm_recording.formats.unfinished import ARCHIVE, AWAITS_LOG, RING, SCRATCH, WINDOW


def is_part(folder: Path) -> bool:
    """Return whether a folder of any name holds a recording in progress."""
    has_second = any((folder / name).exists() for name in (LOG, SCRATCH, JOURNAL))
    return has_second and (folder / ARCHIVE).is_file()


def is_ring(folder: Path) -> bool:
    """Return whether a folder is the ring of a black box."""
    return (folder / RING).exists() or old_ring.is_ring(folder)


def is_snapshot(folder: Path) -> bool:
    """Return whether a folder is a snapshot that is not saved yet."""
    return (folder / WINDOW).exists() or (folder / old_ring.SNAPSHOT).exists()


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

"""`open_recording`: one call for every format."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
import time
import warnings
from pathlib import Path

from skelarm_recording.errors import FormatError, RecordingWarning
from skelarm_recording.formats.finishing import targets_of
from skelarm_recording.formats.lac.journal import ARCHIVE, BAG, JOURNAL, is_in_use
from skelarm_recording.formats.lac.journal_reader import read_journal
from skelarm_recording.formats.lac.reader import read_lac, read_unfinished
from skelarm_recording.formats.lerobot.reading import unit_warnings
from skelarm_recording.formats.naming import ENDINGS, split_ending, with_ending
from skelarm_recording.formats.registry import FORMATS
from skelarm_recording.formats.ring import is_ring, ring_name_of
from skelarm_recording.formats.spool import SpoolReader
from skelarm_recording.model.joined import join_parts
from skelarm_recording.model.recording import Recording
from skelarm_recording.reading.finding import format_of, parts_of, recordings_in

SNAPSHOT_WAIT_S = 120.0


def open_recording(path: str | os.PathLike[str]) -> Recording:
    """Open a recording of any supported format, found by its content.

    Parameters
    ----------
    path
        A file; a bag folder; an unpacked archive; an unfinished recording; or the output prefix
        or folder of a recording, whose parts are then read as one. An episode of a LeRobot
        dataset is ``DATASET/episode_N``.

    Returns
    -------
    Recording
        Reads its data on demand. Use it in a ``with`` block, or call ``close()``.

    Raises
    ------
    MissingFileError
        If the path names nothing.
    FormatError
        If the file is no recording, or is too damaged to read.
    MissingExtraError
        If the format needs an extra that is not installed.

    Warns
    -----
    RecordingWarning
        If the recording is unfinished or damaged. What is intact is returned. Also if an
        episode's joints seem not to be in radians.
    """
    given = Path(path).expanduser()
    kind = format_of(given)
    if kind == 'parts':
        return _open_parts(given)
    if kind == 'lac':
        return read_lac(given)
    if kind == 'unfinished':
        return _open_unfinished(given)
    if kind == 'bag':
        from skelarm_recording.reading.bag_recording import open_bag

        recording = open_bag(given)
    else:
        recording = FORMATS[kind].function(FORMATS[kind].read)(given)
    for text in recording.warnings + (unit_warnings(recording) if kind == 'lerobot' else []):
        warnings.warn(text, RecordingWarning, stacklevel=2)
    return recording


def _open_unfinished(folder: Path) -> Recording:
    if ring_name_of(folder) is not None:
        return _open_snapshot(folder)
    if is_ring(folder):
        advice = (
            'call ~/snapshot' if is_in_use(folder) else 'its recorder is gone: run recover on it'
        )
        raise FormatError(f'{folder} is a black box, and no recording yet; {advice}')
    if (folder / ARCHIVE).exists() and (folder / JOURNAL).exists():
        return _open_with_spool(folder)
    # The recorder was killed while it moved the finished files out of the folder.
    for kind in ('lac', 'mcap', 'sklog'):
        ending = ENDINGS[kind]
        for path in (
            folder / (BAG if kind == 'mcap' else f'finished{ending}'),
            with_ending(split_ending(folder)[0], ending),
        ):
            if path.is_file():
                return open_recording(path)
    raise FormatError(f'{folder}: the recorder was killed before it wrote anything')


def _open_snapshot(folder: Path) -> Recording:
    """Wait for a recorder to save the snapshot whose name it has just replied with."""
    deadline = time.monotonic() + SNAPSHOT_WAIT_S
    with contextlib.suppress(FileNotFoundError):
        while is_in_use(folder):
            if time.monotonic() > deadline:
                raise FormatError(f'{folder}: the recorder is still saving this snapshot')
            time.sleep(0.02)
    if folder.exists():
        raise FormatError(f'{folder}: this snapshot was not saved; run recover on it')
    return open_recording(split_ending(folder)[0])


def _open_with_spool(folder: Path) -> Recording:
    """Open what is committed, followed by what `recover` would make of the spool."""
    from skelarm_recording.writing.recovery import spooled_parts

    with contextlib.ExitStack() as stack:
        # The spool comes first, as a recorder deletes from it what it has committed.
        spool = stack.enter_context(contextlib.closing(SpoolReader(folder)))
        committed = read_journal(folder)
        formats = targets_of(folder, committed)
        if 'mcap' in formats and 'lac' not in formats:
            return open_recording(folder / BAG)
        first = read_unfinished(folder, committed)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix='skelarm-spool-'))
        parts = list(map(open_recording, spooled_parts(folder, committed, spool, Path(scratch))))
        first.warnings += (f'{folder}: {text}' for text in spool.damage)
        if not parts:
            return first
        whole = join_parts([first, *parts], folder)
        whole.metadata = dataclasses.replace(
            whole.metadata,
            ended_because='',
            extra=first.metadata.extra,
            health=first.metadata.health,
        )
        whole.format, whole.warnings = first.format, first.warnings
        vars(whole).update(committed=first, verify=first.verify)
        whole.on_close.append(stack.pop_all().close)
    return whole


def _open_parts(path: Path) -> Recording:
    found = recordings_in(path) if path.is_dir() else parts_of(path)
    found = [entry for entry in found if split_ending(entry)[1]] or found
    if not found:
        raise FormatError(f'{path}: the folder holds no recording')
    if len(found) == 1:
        return open_recording(found[0])
    names = ', '.join(entry.name for entry in found[:5]) + (', ...' if len(found) > 5 else '')
    several = FormatError(f'{path} holds {len(found)} recordings ({names}): name one of them')
    parts: dict[int, Recording] = {}
    for entry in found:
        if not split_ending(entry)[1]:
            raise several
        part = open_recording(entry)
        first = next(iter(parts.values()), part).metadata.recording_id
        if not first or part.metadata.recording_id != first or part.metadata.part in parts:
            raise several
        parts[part.metadata.part] = part
    whole = join_parts([parts[number] for number in sorted(parts)], path)
    for text in (text for text in whole.warnings if ' lacks part ' in text):
        warnings.warn(text, RecordingWarning, stacklevel=3)
    return whole

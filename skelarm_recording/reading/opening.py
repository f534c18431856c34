"""`open_recording`: one call for every format."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from skelarm_recording.errors import FormatError, RecordingWarning
from skelarm_recording.formats.lac.reader import read_lac
from skelarm_recording.formats.lerobot.reading import unit_warnings
from skelarm_recording.formats.naming import split_ending
from skelarm_recording.formats.registry import FORMATS
from skelarm_recording.reading.finding import format_of, parts_of, recordings_in
from skelarm_recording.recording.joined import join_parts
from skelarm_recording.recording.recording import Recording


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
        return open_joined(given, open_recording)
    if kind == 'lac':
        return read_lac(given)
    if kind == 'unfinished':
        from skelarm_recording.reading.unfinished import open_unfinished

        return open_unfinished(given, open_recording)
    if kind == 'bag':
        recording = open_bag(given)
    else:
        recording = FORMATS[kind].function(FORMATS[kind].read)(given)
    texts = list(recording.warnings)
    if kind == 'lerobot':
        texts += unit_warnings(recording)
    for text in texts:
        warnings.warn(text, RecordingWarning, stacklevel=2)
    return recording


def open_bag(path: Path, msg_paths: Sequence[Path] = (), clock: str = '') -> Recording:
    """Open a bag as `read_bag` does, with the recorder's sampler to make its frames."""
    from skelarm_recording.formats.bag.recording.opening import read_bag
    from skelarm_recording.writing.importing import import_frames

    return read_bag(path, import_frames, msg_paths, clock)


def open_bag_messages(path: Path) -> Recording:
    """Open a bag for its messages alone, which is quicker than `open_bag`."""
    from skelarm_recording.formats.bag.recording.opening import read_bag_messages
    from skelarm_recording.writing.importing import import_frames

    return read_bag_messages(path, import_frames)


def open_joined(path: Path, open_part: Callable[[Path], Recording]) -> Recording:
    """Open the parts of an output prefix, or of a folder that holds one recording, as one."""
    found = recordings_in(path) if path.is_dir() else parts_of(path)
    found = [entry for entry in found if split_ending(entry)[1]] or found
    if not found:
        raise FormatError(f'{path}: the folder holds no recording')
    if len(found) == 1:
        return open_part(found[0])
    names = ', '.join(entry.name for entry in found[:5]) + (', ...' if len(found) > 5 else '')
    several = FormatError(f'{path} holds {len(found)} recordings ({names}): name one of them')
    parts: dict[int, Recording] = {}
    for entry in found:
        if not split_ending(entry)[1]:
            raise several
        part = open_part(entry)
        first = next(iter(parts.values()), part).metadata.recording_id
        if not first or part.metadata.recording_id != first or part.metadata.part in parts:
            raise several
        parts[part.metadata.part] = part
    whole = join_parts([parts[number] for number in sorted(parts)], path)
    for text in (text for text in whole.warnings if ' lacks part ' in text):
        warnings.warn(text, RecordingWarning, stacklevel=3)
    return whole

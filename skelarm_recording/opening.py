"""`open_recording`: one call for every format."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import importlib
import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path

from skelarm_recording.errors import FormatError, RecordingWarning
from skelarm_recording.formats.files import existing, natural_key
from skelarm_recording.formats.finishing import targets_of
from skelarm_recording.formats.lac.journal import ARCHIVE, BAG, JOURNAL, UNFINISHED
from skelarm_recording.formats.lac.journal_reader import read_journal
from skelarm_recording.formats.lac.manifest import FRAMES, MANIFEST
from skelarm_recording.formats.lac.reader import read_lac, read_unfinished
from skelarm_recording.formats.naming import ENDINGS, split_ending, with_ending
from skelarm_recording.formats.spool import SpoolReader
from skelarm_recording.model.joined import join_parts
from skelarm_recording.model.recording import Recording

_READERS = {
    'sklog': 'formats.sklog:read_sklog',
    'toml': 'formats.sklog_toml:read_sklog_toml',
    'hdf5': 'formats.hdf5:read_hdf5',
    'rrd': 'formats.rrd:read_rrd',
    'csv': 'formats.csv_log:read_csv_log',
    'bag': 'bags.recording:open_bag',
}
_MAGIC = {
    b'\x1f\x8b': 'lac',
    b'PK\x03\x04': 'sklog',
    b'\x89HDF\r\n': 'hdf5',
    b'RRF': 'rrd',
    b'\x89MCAP': 'bag',
    b'SQLite format 3': 'bag',
    b'#ROSBAG': 'bag',
}
_BAG_ENDINGS = ('.mcap', '.db3', '.bag', '.bag.active', '.mcap.zstd', '.db3.zstd')
#: Text has no magic bytes, and the reader of a damaged file knows best what is wrong with it.
_BY_ENDING = {
    **{'.lac': 'lac', '.npz': 'sklog', '.toml': 'toml', '.rrd': 'rrd'},
    **dict.fromkeys(('.h5', '.hdf5'), 'hdf5'),
    **dict.fromkeys(('.csv', '.tsv', '.txt'), 'csv'),
    **dict.fromkeys(_BAG_ENDINGS, 'bag'),
}
#: Of a recording's several forms, the fullest comes first.
_FORMS = (ENDINGS['lac'], UNFINISHED, ENDINGS['mcap'], ENDINGS['sklog'])


def open_recording(path: str | os.PathLike[str]) -> Recording:
    """Open a recording of any supported format, found by its content.

    Parameters
    ----------
    path
        A file; a bag folder; an unpacked archive; an unfinished recording; or the output prefix
        or folder of a recording, whose parts are then read as one.

    Raises
    ------
    MissingFileError, FormatError, MissingExtraError
        Naming the file and the cause.

    Warns
    -----
    RecordingWarning
        If the recording is unfinished or damaged. What is intact is returned.
    """
    given = Path(path).expanduser()
    kind = format_of(given)
    if kind == 'parts':
        return _open_parts(given)
    if kind == 'lac':
        return read_lac(given)
    if kind == 'unfinished':
        return _open_unfinished(given)
    module, _, function = _READERS[kind].partition(':')
    recording = getattr(importlib.import_module(f'skelarm_recording.{module}'), function)(given)
    for text in recording.warnings:
        warnings.warn(text, RecordingWarning, stacklevel=2)
    return recording


def format_of(path: Path) -> str:
    """Return a key of the readers, or ``lac``, ``unfinished`` or ``parts``."""
    if not path.exists() and parts_of(path):
        return 'parts'
    if existing(path).is_dir():
        return _folder_format(path) or 'parts'
    with open(path, 'rb') as file:
        start = file.read(512)
    found = next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None)
    found = found or ('lac' if start[257:262] == b'ustar' else _named_format(path))
    if found is None:
        raise FormatError(
            f'{path}: not a recording. These are read: .lac, .sklog.npz, .sklog.toml, '
            'ROS bags, .csv, .h5 and .rrd'
        )
    return found


def _named_format(path: Path) -> str | None:
    return next((k for end, k in _BY_ENDING.items() if path.name.lower().endswith(end)), None)


def _folder_format(folder: Path) -> str | None:
    """Return the format of a folder that is one recording."""
    if folder.name.endswith(UNFINISHED) or all((folder / n).is_file() for n in (JOURNAL, ARCHIVE)):
        return 'unfinished'
    if any((folder / name).is_file() for name in (FRAMES, MANIFEST, 'initial.toml')):
        return 'lac'
    bags = [
        entry
        for entry in folder.iterdir()
        if entry.name.lower().endswith(('.mcap', '.db3', '.zstd'))
    ]
    # A killed rosbag2 leaves no metadata.yaml, only files named after their folder.
    is_split = all(re.fullmatch(r'.*_\d+\.[\w.]+', bag.name) for bag in bags)
    stems = {bag.name.rpartition('_')[0] for bag in bags}
    if bags and ((folder / 'metadata.yaml').is_file() or (is_split and len(stems) == 1)):
        return 'bag'
    return None


def parts_of(path: Path) -> list[Path]:
    """Return the parts of an output prefix; or, for a file still to come, its folder."""
    prefix, ending = split_ending(path)
    if ending:
        return [folder for folder in [with_ending(prefix, UNFINISHED)] if folder.is_dir()]
    part = re.compile(re.escape(prefix.name) + r'(-part\d+(_\d+)?)?')
    beside = prefix.parent.glob(glob.escape(prefix.name) + '*') if prefix.name else ()
    return _fullest(
        p for p in beside if split_ending(p)[1] and part.fullmatch(split_ending(p)[0].name)
    )


def _fullest(paths: Iterable[Path]) -> list[Path]:
    """Return the paths in natural order, with one form of each recording of ours."""
    forms: dict[Path, tuple[int, Path]] = {}
    for path in paths:
        prefix, ending = split_ending(path)
        form = (_FORMS.index(ending.lower()), path) if ending else (0, path)
        forms[prefix] = min(forms.get(prefix, form), form)

    return [forms[prefix][1] for prefix in sorted(forms, key=natural_key)]


def find_recordings(
    paths: Iterable[str | os.PathLike[str]], every_form: bool = False
) -> list[Path]:
    """Return the paths, with each folder of recordings replaced by those in it, at any depth.

    Of an archive and its state log, only the archive is found, unless `every_form` is set.
    """
    found: list[Path] = []
    for path in (Path(path).expanduser() for path in paths):
        is_collection = path.is_dir() and not _folder_format(path)
        inside = _inside(path) if is_collection else []
        if every_form and not path.exists():
            inside = parts_of(path)
        for entry in inside:
            others = (with_ending(split_ending(entry)[0], ENDINGS[k]) for k in ('mcap', 'sklog'))
            found += [entry, *(other for other in others if every_form and other.is_file())]
        found += [] if inside else [path]
    return list(dict.fromkeys(found))


def _inside(folder: Path) -> list[Path]:
    found = []
    for entry in (entry for entry in folder.iterdir() if not entry.name.startswith('.')):
        if not entry.is_dir():
            name = entry.name.lower()
            is_other = name.endswith(('.txt', '.toml')) and not name.endswith('.sklog.toml')
            found += [entry] if _named_format(entry) and not is_other else []
        elif _folder_format(entry):
            found.append(entry)
        elif not entry.is_symlink():
            found += _inside(entry)
    return _fullest(found)


def _open_unfinished(folder: Path) -> Recording:
    if (folder / ARCHIVE).exists() and (folder / JOURNAL).exists():
        return _open_with_spool(folder)
    # It was cut short while its finished files were moving out.
    for kind in ('lac', 'mcap', 'sklog'):
        ending = ENDINGS[kind]
        for path in (
            folder / (BAG if kind == 'mcap' else f'finished{ending}'),
            with_ending(split_ending(folder)[0], ending),
        ):
            if path.is_file():
                return open_recording(path)
    raise FormatError(f'{folder}: the recorder was killed before it wrote anything')


def _open_with_spool(folder: Path) -> Recording:
    """Open what is committed, followed by what `recover` would make of the spool."""
    from skelarm_recording.recorder.recovery import spooled_parts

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
    found = _inside(path) if path.is_dir() else parts_of(path)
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

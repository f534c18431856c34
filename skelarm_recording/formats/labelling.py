"""Reading the metadata of the recorder's files without their data, and changing their labels.

A run has several files, which cannot change at once. So a change is first written to a hidden file
beside them, ``.labelling-RUN``, and whoever next finds that file finishes the change. All of this
happens under a lock on the folder.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError, RecordingError, WriteError
from skelarm_recording.files import (
    GrowingFile,
    atomic_output,
    existing,
    locked,
    remove_partial_copies,
    sync,
)
from skelarm_recording.formats import naming
from skelarm_recording.formats.bag.layout import is_bag_folder, listing_beside
from skelarm_recording.formats.bag.note import read_note, recorder_note
from skelarm_recording.formats.bag.storage.mcap_file import McapFile
from skelarm_recording.formats.bag.writing.bag_folder import folder_metadata, store_labels
from skelarm_recording.formats.bag.writing.mcap_writer import McapWriter
from skelarm_recording.formats.lac.labels import append_labels
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.lac.summary import stored_metadata
from skelarm_recording.formats.mcap.records import MAGIC as MCAP_MAGIC
from skelarm_recording.formats.registry import format_by_content
from skelarm_recording.formats.sklog.contents import open_contents
from skelarm_recording.formats.sklog.document import (
    DOCUMENT,
    OWN_TABLE,
    document_text,
    from_document,
)
from skelarm_recording.formats.stored_metadata import FORMAT_VERSION
from skelarm_recording.recording.labels import Label, is_label, updated
from skelarm_recording.recording.metadata import Metadata

#: Labels to set, and None for each to remove.
Changes = Mapping[str, Label | None]


class _Opened(NamedTuple):
    """A file's metadata, and what stores new labels in it: in place, or else in a copy."""

    metadata: Metadata
    store: Callable[[dict[str, Label]], None]
    is_in_place: bool = False


class _Pending(NamedTuple):
    """A change that has begun, and the `_identity` of each file that it is for, by name."""

    changes: dict[str, Label | None]
    files: dict[str, str]


def read_metadata(path: Path) -> Metadata:
    """Return the metadata of a whole archive or MCAP file of ours, a state log or a bag folder.

    Raises
    ------
    FormatError
        If it is any other file.
    """
    return _open(path).metadata


def label_files(paths: Iterable[Path], changes: Changes) -> dict[Path, dict[str, Label]]:
    """Set labels, or remove those that are None, and return all that each file then has.

    An archive is appended to. A bag folder, or a file of one, gets them in its ``metadata.yaml``.
    The other formats are copied, and the copy takes their place. A change of the same run that was
    cut short is finished first.

    Raises
    ------
    FormatError, ParameterError
        If a file cannot hold the labels. No file of its run is then changed.
    WriteError
        If writing fails. The next call for the run finishes the change.
    """
    real = {path: _holder_of_labels(existing(path).resolve()) for path in paths}
    runs: dict[Path, list[Path]] = {}
    for path in dict.fromkeys(real.values()):
        if path.is_dir() and not is_bag_folder(path):
            raise FormatError(f'{path} is a folder: only finished files and bags can be labelled')
        runs.setdefault(_pending_path(path), []).append(path)
    labels: dict[Path, dict[str, Label]] = {}
    for files in runs.values():
        with _write_errors(files[0]), locked(files[0].parent):
            finish_labelling(files)
            labels.update(_label_run(files, changes))
    return {path: labels[real[path]] for path in real}


def _holder_of_labels(path: Path) -> Path:
    return path.parent if listing_beside(path) else path


def finish_labelling(files: Sequence[Path]) -> None:
    """Finish a change that was cut short, and delete its copies, given some files of the run.

    The caller holds the lock of their folder. WriteError if the change cannot be finished.
    """
    files = [_holder_of_labels(path) for path in files]
    record = _pending_path(files[0])
    pending = _read_pending(record)
    named = {record.with_name(name): identity for name, identity in pending.files.items()}
    for path in {*files, *named}:
        with contextlib.suppress(OSError):  # Labels can be read in a folder that is read-only.
            remove_partial_copies(path)
    for path, identity in named.items():
        if (path.is_file() or is_bag_folder(path)) and not path.is_symlink():
            # A file that can no longer take the change must not block every later one.
            with _write_errors(path), contextlib.suppress(FormatError, ParameterError):
                _finish_file(path, identity, pending.changes)
    if record.exists():
        _remove_pending(record)


def _finish_file(path: Path, identity: str, changes: Changes) -> None:
    opened = _open(path)
    if _identity(opened.metadata) != identity:
        return
    labels = updated(opened.metadata.labels, changes)
    # An archive may have the new labels, and still the old end, at which tar stops.
    if opened.is_in_place or _differ(labels, opened.metadata.labels):
        opened.store(labels)


def _label_run(files: Sequence[Path], changes: Changes) -> dict[Path, dict[str, Label]]:
    opened = {path: _open(path) for path in files}
    labels = {path: updated(opened[path].metadata.labels, changes) for path in files}
    changing = [path for path in files if _differ(labels[path], opened[path].metadata.labels)]
    if not changing:
        return labels
    record = _pending_path(files[0])
    # One archive can be labelled in a folder that is read-only.
    is_noted = len(changing) > 1 or os.access(record.parent, os.W_OK)
    if is_noted:
        identities = {path.name: _identity(opened[path].metadata) for path in changing}
        _write_pending(record, _Pending(dict(changes), identities))
    for path in changing:
        with _write_errors(path):
            opened[path].store(labels[path])
    if is_noted:
        _remove_pending(record)
    return labels


def _differ(labels: Mapping[str, Label], others: Mapping[str, Label]) -> bool:
    """Compare labels, with ``true``, ``1`` and ``1.0`` told apart."""
    return labels != others or any(type(labels[key]) is not type(others[key]) for key in labels)


def _identity(metadata: Metadata) -> str:
    """Return what tells a file from a later one that has taken its name."""
    return f'{metadata.recording_id} {metadata.created_at}'


def _pending_path(path: Path) -> Path:
    """Return the file that notes a change for all parts and formats of a file's run."""
    run = naming.without_part(naming.split_ending(path)[0])
    return path.with_name(f'.labelling-{run.name[-60:]}')


def _write_pending(record: Path, pending: _Pending) -> None:
    with record.open('x') as file:
        json.dump({'changes': pending.changes, 'files': pending.files}, file)
    sync(record)
    sync(record.parent)


def _read_pending(record: Path) -> _Pending:
    """Return no change if there is no record, or a torn one: no file had been touched then."""
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads(record.read_bytes())
        pending = _Pending(stored['changes'], stored['files'])
        are_labels = all(value is None or is_label(value) for value in pending.changes.values())
        runs = {_pending_path(record.with_name(name)) for name in pending.files}
        if are_labels and isinstance(pending.files, dict) and runs == {record}:
            return pending
    return _Pending({}, {})


def _remove_pending(record: Path) -> None:
    record.unlink()
    sync(record.parent)


@contextlib.contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, RecordingError):
            raise
        raise WriteError(f'cannot label {path}: {error.strerror}') from error


def _open(path: Path) -> _Opened:
    if is_bag_folder(path):
        return _open_bag_folder(path)
    with existing(path).open('rb') as file:
        start = file.read(512)
    format = format_by_content(start)
    kind = format.name if format else ''
    if start.startswith(MCAP_MAGIC):
        kind = 'mcap'
    opener = {'lac': _open_archive, 'sklog': _open_state_log, 'mcap': _open_mcap}.get(kind)
    if found := opener and opener(path):
        return found
    raise FormatError(
        f'{path} cannot hold labels, as it is damaged or was not written by this package: '
        'convert it to .lac first'
    )


def _open_archive(path: Path) -> _Opened | None:
    members = IndexedMembers.of_file(path)
    if members is None or (end := members.end) is None:
        return None
    with contextlib.closing(members):
        metadata = stored_metadata(path, members)
    return _Opened(metadata, lambda labels: append_labels(path, end, labels), is_in_place=True)


def _open_state_log(path: Path) -> _Opened:
    contents = open_contents(path)
    contents.arrays.close()
    document = contents.document

    def store(labels: dict[str, Label]) -> None:
        ours = {
            'version': FORMAT_VERSION,
            **document['extra'].get(OWN_TABLE, {}),
            'labels': labels,
        }
        notes: list[str] = []
        text = document_text({**document, 'extra': {**document['extra'], OWN_TABLE: ours}}, notes)
        if notes:
            raise FormatError(f'{path} is not labelled, as it would change: {notes[0]}')
        with atomic_output(path, overwrite=True) as temporary:
            _copy_state_log(path, temporary, text)
            shutil.copymode(path, temporary)

    return _Opened(from_document(document, contents.length, path, [])[0], store)


def _copy_state_log(source: Path, target: Path, document: str) -> None:
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, 'w') as new:
        for info in old.infolist():
            with new.open(copy.copy(info), 'w', force_zip64=True) as member:
                if info.filename == f'{DOCUMENT}.npy':
                    np.lib.format.write_array(member, np.array(document))
                    continue
                try:
                    with old.open(info) as content:
                        shutil.copyfileobj(content, member, 1 << 20)
                except zipfile.BadZipFile as error:
                    raise FormatError(f'{source} is damaged ({error})') from error


def _open_bag_folder(folder: Path) -> _Opened:
    metadata = folder_metadata(folder)
    return _Opened(metadata, functools.partial(store_labels, folder), is_in_place=True)


def _open_mcap(path: Path) -> _Opened | None:
    if not McapWriter.has_written(path):
        return None
    file = McapFile(path)
    for _ in file.chunks():
        pass
    if file.damage:
        return None
    metadata = read_note(file.note)

    def store(labels: dict[str, Label]) -> None:
        metadata.labels = labels
        with atomic_output(path, overwrite=True) as temporary:
            shutil.copy(path, temporary)
            with contextlib.closing(GrowingFile(temporary, McapWriter.data_end(path))) as output:
                writer = McapWriter(output)
                writer.write_note(recorder_note(metadata))
                writer.finish(path.name)

    return _Opened(metadata, store)

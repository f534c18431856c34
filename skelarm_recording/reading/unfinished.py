"""Opening the folder of a recording that is still being made, or whose recorder was killed."""

from __future__ import annotations

import contextlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from skelarm_recording.errors import FormatError, MissingFileError
from skelarm_recording.formats import naming
from skelarm_recording.formats.folder_kinds import is_ring, is_snapshot
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.reader import read_continued
from skelarm_recording.formats.unfinished import ARCHIVE, BAG, is_in_use
from skelarm_recording.reading.finding import finished_file
from skelarm_recording.recording.joined import join_parts
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.writing.legacy.unfinished_part import OldUnfinishedPart
from skelarm_recording.writing.recovery import recover as recovery
from skelarm_recording.writing.recovery.finishing import finish_copy, finish_for_reading
from skelarm_recording.writing.recovery.unfinished_part import UnfinishedPart

SNAPSHOT_WAIT_S = 120.0
_FULLEST_FIRST = ('lac', 'mcap', 'sklog')

Opener = Callable[[Path], Recording]


def open_unfinished(folder: Path, open_file: Opener) -> Recording:
    """Open what `recover` would make of a folder, which is left as it is."""
    try:
        return _open(folder, open_file)
    except FileNotFoundError:
        if folder.exists() and not is_in_use(folder):
            raise
    _wait_for_recorder(folder)  # It is finishing the folder just now.
    return _open_finished(folder, open_file)


def _open_finished(folder: Path, open_file: Opener) -> Recording:
    if found := finished_file(folder):
        return open_file(found)
    raise MissingFileError(f'{folder}: no such file')


def _open(folder: Path, open_file: Opener) -> Recording:
    if is_ring(folder):
        advice = (
            'call ~/snapshot' if is_in_use(folder) else 'its recorder is gone: run recover on it'
        )
        raise FormatError(f'{folder} is a black box, and no recording yet; {advice}')
    # A recorder replies with a snapshot's name before its folder holds anything.
    _wait_for_recorder(folder, until=(folder / ARCHIVE).exists)
    if not folder.exists():
        return _open_finished(folder, open_file)
    if is_snapshot(folder):
        raise FormatError(f'{folder}: this snapshot was not saved; run recover on it')
    files = recovery.finished_files(folder)
    with contextlib.ExitStack() as stack:
        if not files:
            is_running = is_in_use(folder)
            source = stack.enter_context(
                contextlib.closing(recovery.read_unfinished_part(folder, is_running))
            )
            if not source.is_empty:
                recording = _open_part(source, is_running, stack, open_file)
                recording.on_close.append(stack.pop_all().close)
                return recording
    # The recorder was killed while it moved the finished files out of the folder, or after that.
    for inside, target in sorted(files.items(), key=lambda pair: _rank(pair[1])):
        if found := next(filter(Path.is_file, (inside, target)), None):
            return open_file(found)
    if found := finished_file(folder):
        return open_file(found)
    raise FormatError(f'{folder}: the recorder was killed before it wrote anything')


def _rank(path: Path) -> int:
    endings = [naming.ENDINGS[kind] for kind in _FULLEST_FIRST]
    ending = naming.split_ending(path)[1]
    return endings.index(ending) if ending in endings else 0


def _wait_for_recorder(folder: Path, until: Callable[[], bool] = lambda: False) -> None:
    deadline = time.monotonic() + SNAPSHOT_WAIT_S
    with contextlib.suppress(FileNotFoundError):
        while not until() and is_in_use(folder):
            if time.monotonic() > deadline:
                raise FormatError(f'{folder}: the recorder is still saving it')
            time.sleep(0.02)


def _open_part(
    source: UnfinishedPart, is_running: bool, stack: contextlib.ExitStack, open_file: Opener
) -> Recording:
    folder = source.folder
    kind = min(source.outputs(), key=_FULLEST_FIRST.index)
    if kind == 'mcap' and not isinstance(source, OldUnfinishedPart):
        source.sound_bag_bytes()
        if not source.damage:
            return _with_notes(open_file(folder / BAG), source.manifest().metadata)
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix='skelarm-unfinished-')))
    outputs = naming.outputs_of(scratch / 'run', [kind])
    is_copy = kind == 'mcap' or isinstance(source, OldUnfinishedPart)
    paths = finish_copy(source, outputs, '') if is_copy else finish_for_reading(source, outputs)

    report = DamageReport(folder)
    advice = 'is still being recorded' if is_running else 'is unfinished: run recover on it'
    report.warn(f'{folder} {advice}')
    for text in source.damage:
        report.warn(f'{folder}: {text}')
    parts: list[Recording] = []
    for path in paths:
        if kind == 'lac' and path == outputs[kind]:
            hole = 0 if is_copy else source.committed.end
            parts.append(read_continued(path, source.archive, hole, report))
        else:
            parts.append(open_file(path))
    if not parts:
        raise FormatError(f'{folder}: this part has nothing in it yet')
    recording = parts[0] if len(parts) == 1 else join_parts(parts, folder)
    recording.path = folder
    recording.format = 'unfinished'
    recording.warnings = report.warnings
    recording.metadata.complete = False
    return recording


def _with_notes(bag: Recording, noted: Metadata) -> Recording:
    """Give an unfinished bag what its recorder would have noted in it at the end."""
    for name in ('labels', 'marks', 'parameters', 'system', 'task', 'description'):
        setattr(bag.metadata, name, getattr(noted, name))
    return bag

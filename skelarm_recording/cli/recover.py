"""``recover``: finish what a crash left, or rescue what is intact in a damaged archive."""

from __future__ import annotations

import argparse
import glob
import sys
from pathlib import Path

from skelarm_recording.errors import FormatError, ParameterError, RecordingError
from skelarm_recording.files import atomic_output, refuse_existing
from skelarm_recording.formats import naming
from skelarm_recording.formats.folder_kinds import is_ring, owner_of
from skelarm_recording.formats.lac.reader import read_lac
from skelarm_recording.formats.naming import UNFINISHED
from skelarm_recording.formats.sklog import write_sklog
from skelarm_recording.formats.unfinished import RING_SUFFIX
from skelarm_recording.reading.finding import find_recordings, format_of, parts_of
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.writing.recovery.recover import recover
from skelarm_recording.writing.rewriting import save_archive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the path and ``-o``."""
    parser.add_argument(
        'path',
        metavar='PATH',
        help='an output prefix, an .unfinished folder, a folder with some, or a damaged .lac',
    )
    parser.add_argument(
        '-o', '--output', metavar='OUT', help='write to this prefix or folder, and leave PATH be'
    )


def run(arguments: argparse.Namespace) -> int:
    """Recover all that the path names, going on after a failure."""
    path = Path(arguments.path).expanduser().absolute()
    folders = _unfinished(path)
    if not folders:
        return _rescue(path, arguments.output)
    if len(folders) > 1 and arguments.output and not naming.is_folder(arguments.output):
        raise ParameterError(f'{path} has {len(folders)} recordings, so -o must be a folder')
    failed = False
    for folder in folders:
        try:
            prefix = _prefix(arguments.output, folder) if arguments.output else None
            paths = recover(folder, prefix)
            print(f'recovered {", ".join(map(str, paths))}' if paths else f'{folder} was empty')
        except RecordingError as error:
            print(f'error: {error}', file=sys.stderr)
            failed = True
    return int(failed)


def _unfinished(path: Path) -> list[Path]:
    if path.is_dir() and format_of(path) == 'unfinished':
        return [path]
    found = [naming.unfinished_folder(path), *map(naming.unfinished_folder, parts_of(path))]
    found += sorted(path.glob(f'*{UNFINISHED}')) if path.is_dir() else []
    found += sorted(path.parent.glob(f'{glob.escape(path.name)}{RING_SUFFIX}*{UNFINISHED}'))
    folders = [folder for folder in dict.fromkeys(found) if folder.is_dir()]
    # A ring comes last, so that its files get any name that an empty folder was holding.
    return sorted((each for each in folders if owner_of(each) not in folders), key=is_ring)


def _prefix(output: str, source: Path) -> Path:
    prefix = naming.prefix_for(output)
    is_folder = naming.is_folder(output)
    return prefix.with_name(naming.split_ending(source)[0].name) if is_folder else prefix


def _rescue(path: Path, output: str | None) -> int:
    """Rewrite a damaged archive. The damaged one is never touched."""
    if format_of(path) != 'lac':
        for found in find_recordings([path], every_form=True):
            with open_recording(found) as other:
                if other.warnings:
                    raise FormatError(
                        f'{found}: only archives are mended; convert saves what is intact'
                    )
        print(f'{path} has nothing unfinished')
        return 0
    with read_lac(path) as recording:
        recording.verify()
        if not recording.warnings:
            print(f'{path} is whole')
            return 0
        beside = naming.with_ending(naming.split_ending(path)[0], '-recovered')
        outputs = naming.outputs_of(
            _prefix(output, path) if output else beside, naming.DEFAULT_FORMATS
        )
        for target in outputs.values():
            refuse_existing(target)
        recording.metadata.complete = False
        recording.metadata.ended_because = f'it was rescued from the damaged {path.name}'
        notes = save_archive(recording, outputs['lac'])
        with atomic_output(outputs['sklog']) as temporary:
            notes += write_sklog(recording, temporary)
    for note in notes:
        print(f'note: {note}', file=sys.stderr)
    print(f'recovered {", ".join(map(str, outputs.values()))}')
    return 0

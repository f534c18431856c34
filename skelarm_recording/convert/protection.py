"""What a conversion may replace: never a source, and other files only when it is told to."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from skelarm_recording.errors import ParameterError, RecordingError, WriteError
from skelarm_recording.formats.bag.layout import METADATA, bag_files
from skelarm_recording.formats.lerobot.layout import INFO
from skelarm_recording.formats.naming import stem_of, without_part
from skelarm_recording.reading.finding import format_of, parts_of


class SourceFiles:
    """The files of the sources, and the folders that hold them."""

    def __init__(self, sources: Iterable[Path]) -> None:
        self._by_run: dict[Path, set[Path]] = collections.defaultdict(set)
        for source in sources:
            for file in files_of(source):
                for path in {_replaced_path(file), Path(os.path.realpath(file))}:
                    for each in (path, *path.parents[:-1]):
                        self._by_run[_run_prefix(each)].add(each)

    def at_risk_from(self, target: Path) -> frozenset[Path]:
        """Return the source paths that a target, or one of its parts, might replace."""
        linked = Path(os.path.realpath(target))
        runs = (_run_prefix(path) for path in (_replaced_path(target), linked) if path.name)
        return frozenset(path for run in runs for path in self._by_run.get(run, ()))


def refuse_sources(target: Path, protected: Collection[Path]) -> None:
    """Raise ParameterError if writing the target would replace one of the `protected` paths."""
    if target.exists() and (_replaced_path(target) in protected or target.resolve() in protected):
        raise ParameterError(f'{target} would replace a source, which even --force does not do')


def check_target(target: Path, format: str, overwrite: bool) -> None:
    """Raise WriteError for a target that exists, unless it may be replaced and is one output.

    Parameters
    ----------
    target, format
        The path to be written, and the name of its format.
    overwrite
        Whether the user gave ``--force``.
    """
    if not os.path.lexists(target):
        return
    if not overwrite:
        raise WriteError(f'{target} exists: give --force to replace it')
    if target.is_dir() and not _holds_only(format, target):
        raise WriteError(f'{target} is a folder of other files, which --force does not replace')


def _holds_only(format: str, folder: Path) -> bool:
    names = {entry.name for entry in folder.iterdir()}
    if format == 'bag' and METADATA in names:
        return all(name.endswith(('.mcap', '.db3', '.zstd')) for name in names - {METADATA})
    if format == 'lerobot' and (folder / INFO).is_file():
        return names <= {'meta', 'data', 'videos', 'images'}
    return not names


def _replaced_path(path: Path) -> Path:
    """Return what a rename onto `path` replaces, which for a link is the link."""
    return Path(os.path.normpath(Path(os.path.realpath(path.parent), path.name)))


def _run_prefix(path: Path) -> Path:
    return without_part(path.parent / stem_of(path))


def files_of(source: Path) -> Iterator[Path]:
    """Yield a source's path, and those of the files and folders that it is made of."""
    yield source
    # A source that cannot be read is reported when its turn comes.
    with contextlib.suppress(RecordingError, OSError):
        kind = format_of(source)
        if kind == 'bag':
            yield from bag_files(source)[0]
        if source.is_dir():
            yield from source.rglob('*')
        elif kind == 'parts':
            for part in parts_of(source):
                yield from files_of(part)

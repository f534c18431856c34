"""Find the recordings in what the user named, and give each a target."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from skelarm_recording.errors import MissingFileError
from skelarm_recording.files import natural_key
from skelarm_recording.formats.naming import split_ending, stem_of
from skelarm_recording.formats.registry import FORMATS, named_format
from skelarm_recording.reading.finding import find_recordings, format_rank, parts_of

#: Files of these formats with one stem are taken to be forms of one run.
_RUN_FORMATS = ('lac', 'sklog', 'toml')


def find_sources(named: Sequence[Path], destination: Path) -> dict[Path, Path]:
    """Return each source, in order, with its name relative to the folder it was found in.

    Earlier output, in a destination below that folder, is not a source.
    """
    found: dict[Path, Path] = {}
    output = destination.resolve()
    for root in named:
        inner = (
            sorted(find_recordings([root], every_form=True), key=_order)
            if root.is_dir()
            else [root]
        )
        is_output_inside = root.resolve() in output.parents
        for path in inner:
            if path == root:
                found[path] = Path(stem_of(path.resolve()))
            elif not (is_output_inside and path.resolve().is_relative_to(output)):
                found[path] = path.relative_to(root).with_name(stem_of(path))
    if not found:
        raise MissingFileError(f'there are no recordings in {", ".join(map(str, named))}')
    return found


def _run_of(path: Path) -> Path:
    return path.parent / stem_of(path)


def _order(path: Path) -> list[object]:
    """Order by the name without its ending, so that ``run`` comes before ``run-part2``."""
    return natural_key(_run_of(path))


def common_prefix(sources: Collection[Path]) -> Path | None:
    """Return the prefix that opens the sources as one, if they are named as all its parts."""
    prefix = split_ending(min(sources, key=_order))[0]
    return prefix if not prefix.exists() and set(parts_of(prefix)) == set(sources) else None


def fullest_forms(found: dict[Path, Path]) -> dict[Path, Path]:
    """Keep only the fullest file of a run that was recorded into several."""
    ranks = {path: format_rank(path) for path in found if format_by_name(path) in _RUN_FORMATS}
    best: dict[Path, float] = {}
    for path, rank in ranks.items():
        best[_run_of(path)] = min(rank, best.get(_run_of(path), rank))
    lesser = {path for path, rank in ranks.items() if rank > best[_run_of(path)]}
    return {path: name for path, name in found.items() if path not in lesser}


def format_by_name(path: Path) -> str:
    """Return the format that a target's name asks for, or nothing."""
    format, ending = named_format(path)
    # The other endings of bags and of CSV stand for kinds of file that are only read.
    is_written = format and (format.name not in ('bag', 'csv') or ending.lower() == format.ending)
    return format.name if format and is_written else ''


def targets_in(folder: Path, sources: dict[Path, Path], format: str) -> dict[Path, list[Path]]:
    """Return each target with its sources. More than one source for a target is a clash."""
    targets: dict[Path, list[Path]] = {}
    for source, name in sources.items():
        target = folder / name.with_name(name.name + FORMATS[format].ending)
        if target.resolve() != source.resolve():
            targets.setdefault(target, []).append(source)
    return targets

"""The names of a recording's files."""

from __future__ import annotations

import itertools
import os
import re
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from skelarm_recording.errors import WriteError
from skelarm_recording.formats.bag.layout import is_bag_folder
from skelarm_recording.formats.registry import FORMATS, named_format

#: The ending of the folder in which a recording lies until it is finished.
UNFINISHED = '.unfinished'
#: The files that the recorder writes.
ENDINGS = {name: FORMATS[name].ending for name in ('sklog', 'lac', 'mcap')}
#: The format in which its MCAP files go into a rosbag2 folder.
BAG_FOLDER = 'bag'
#: A later part's number, and the count that is added if that name was taken.
_PART = re.compile(r'(-part(?P<number>\d+)(_\d+)?)+$')
DEFAULT_FORMATS = ('sklog', 'lac')
_MAX_HOST_CHARS = 64


def split_ending(path: Path) -> tuple[Path, str]:
    """Return the prefix and the ending: ``run.sklog.npz`` gives ``run`` and ``.sklog.npz``."""
    for ending in (*ENDINGS.values(), UNFINISHED):
        if path.name.lower().endswith(ending) and len(path.name) > len(ending):
            return path.with_name(path.name[: -len(ending)]), path.name[-len(ending) :]
    return path, ''


def with_ending(prefix: Path, ending: str) -> Path:
    """Append to a name, whatever dots it has."""
    return prefix.with_name(prefix.name + ending)


def unfinished_folder(path: Path) -> Path:
    """Return where a file, or the files of a prefix, lie while being recorded."""
    return with_ending(split_ending(path)[0], UNFINISHED)


def outputs_of(prefix: Path, formats: Iterable[str]) -> dict[str, Path]:
    """Return the file of each format. For a bag folder that is ``mcap``, with no ending."""
    outputs = {}
    for kind in formats:
        if kind == BAG_FOLDER:
            outputs['mcap'] = prefix
        else:
            outputs[kind] = with_ending(prefix, ENDINGS[kind])
    return outputs


def formats_of(outputs: Mapping[str, Path]) -> tuple[str, ...]:
    """Return the formats that `outputs_of` made these of."""
    return tuple(
        BAG_FOLDER if kind == 'mcap' and not split_ending(path)[1] else kind
        for kind, path in outputs.items()
    )


def bag_folder_of(prefix: Path, part: int) -> Path:
    """Return the bag folder that a part goes into: ``run``, for ``run`` and ``run-part2``."""
    return prefix.with_name(re.sub(rf'(?<=.)-part{part}(_\d+)?$', '', prefix.name))


def destinations(outputs: Mapping[str, Path], part: int) -> list[Path]:
    """Return the files and any bag folder that a part will be in."""
    return [
        bag_folder_of(path, part) if kind == BAG_FOLDER else path
        for kind, path in zip(formats_of(outputs), outputs.values(), strict=True)
    ]


def _numbered(prefix: Path) -> Iterator[Path]:
    return (with_ending(prefix, f'_{n}' if n > 1 else '') for n in itertools.count(1))


def _is_taken(prefix: Path, endings: Iterable[str]) -> bool:
    return any(os.path.lexists(with_ending(prefix, ending)) for ending in endings)


def free_prefix(prefix: Path) -> Path:
    """Return `prefix`, or else ``prefix_2`` and so on, that no recording has."""
    endings = (*ENDINGS.values(), UNFINISHED)
    return next(
        name for name in _numbered(prefix) if not (_is_taken(name, endings) or is_bag_folder(name))
    )


def free_path(path: Path) -> Path:
    """Return `path`, or else ``x_2.lac`` and so on, that no file or unfinished recording has."""
    prefix, ending = split_ending(path)
    if not ending:
        prefix = path.with_name(path.stem)
        ending = path.suffix
    endings = (ending, UNFINISHED, ending + UNFINISHED)
    free = next(name for name in _numbered(prefix) if not _is_taken(name, endings))
    return with_ending(free, ending)


def is_folder(output: str) -> bool:
    """Return whether `output` names a folder to put recordings in, and not a prefix or a bag."""
    path = Path(output or '.').expanduser()
    if path.name not in ('', '..') and path.is_dir():
        # A bag is unfinished while its first file moves in.
        return not (unfinished_folder(path).exists() or is_bag_folder(path))
    return output.endswith('/') or path.is_dir()


def require_writable(folder: Path) -> None:
    """Raise WriteError now if files could not be made in this folder later."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WriteError(f'cannot write to {folder}: {error.strerror}') from error


def dated_name(wall_time: float, host: str) -> str:
    """Return the name of a recording that has none, from the local time and any host."""
    name = datetime.fromtimestamp(wall_time).strftime('run-%Y-%m-%d_%H.%M.%S')
    word = re.sub(r'[^\w-]', '_', host.partition('.')[0])[:_MAX_HOST_CHARS]
    if not word:
        return name
    return name + f'-{word}'.replace('-part', '_part')  # Or it could be taken for a later part.


def prefix_for(output: str) -> Path:
    """Return the prefix that `output` asks for. In a folder it has the local time and host."""
    path = Path(os.path.abspath(Path(output or '.').expanduser()))
    if is_folder(output):
        return path / dated_name(time.time(), socket.gethostname())
    return split_ending(path)[0]


def stem_of(path: Path) -> str:
    """Return a name without the ending of any format, or of an unfinished file of one."""
    for name in (path.name, path.name.removesuffix(UNFINISHED)):
        if 0 < (length := len(named_format(Path(name))[1])) < len(name):
            return name[:-length]
    return path.name


def part_prefix(prefix: Path, part: int) -> Path:
    """Return the prefix of a part: ``run`` for the first, and then ``run-part2``."""
    return prefix if part == 1 else with_ending(prefix, f'-part{part}')


def part_number(prefix: Path) -> int:
    """Return the number of the part that has this prefix: 2 for ``run-part2``, 1 for ``run``."""
    found = _PART.search(prefix.name)
    return int(found['number']) if found else 1


def part_name(path: Path, part: int) -> Path:
    """Return the file of a part: ``run.lac`` for the first, and then ``run-part2.lac``."""
    stem = stem_of(path)
    return with_ending(part_prefix(path.with_name(stem), part), path.name[len(stem) :])


def without_part(prefix: Path) -> Path:
    """Return the prefix that all parts of a recording share, given that of one."""
    return prefix.parent / _PART.sub('', prefix.name)

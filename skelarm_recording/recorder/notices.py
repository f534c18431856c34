"""What the recorder tells its user about sizes and leftovers."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.formats.lac.journal import UNFINISHED, is_in_use
from skelarm_recording.recorder.settings import GB


def duration_text(seconds: float) -> str:
    """Return a rough duration, such as ``3.5 hours``."""
    for unit, length in (('days', 86400), ('hours', 3600), ('minutes', 60)):
        if seconds >= 2 * length:
            return f'{seconds / length:.1f} {unit}'
    return f'{seconds:.0f} seconds'


def forecast(size: int, bytes_per_second: float, max_size: float, folder: Path) -> str:
    """Say how long the recording can go on at its present rate."""
    free = shutil.disk_usage(folder).free
    left, limit = free, 'the disk will be full'
    if max_size and max_size * GB - size < free:
        left, limit = round(max_size * GB) - size, f'max_size ({max_size:g} GB) will be reached'
    time = duration_text(max(left, 0) / bytes_per_second)
    return f'writing {bytes_per_second / 1e6:.3g} MB/s: {limit} in {time}'


def leftovers(folder: Path) -> Iterator[str]:
    """Yield a sentence on each recording in a folder that a dead recorder left unfinished."""
    for path in sorted(folder.glob(f'*{UNFINISHED}')):
        try:
            is_left = path.is_dir() and not is_in_use(path)
        except OSError:
            continue
        if is_left:
            command = f'skelarm-recording recover {shlex.quote(str(path))}'
            yield f'an earlier recording was left unfinished; to finish it, run: {command}'

"""A window of a run, saved as a new file beside it."""

from __future__ import annotations

import os
import re
from pathlib import Path

import numpy as np

from skelarm_recording.convert.files import ConversionJob, ConversionResult, convert
from skelarm_recording.convert.options import ReadOptions, Selection
from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.formats.naming import stem_of, without_part
from skelarm_recording.recording.latest import SAME_TIME_S
from skelarm_recording.recording.recording import Recording

_FORMATS = {'.lac': 'lac', '.mcap': 'mcap', '.sklog.npz': 'sklog'}
#: No folder, no hidden file, and room for the names of parts and of temporary files.
_PLAIN_NAME = re.compile(r'\w[^/\\\x00-\x1f]*')
_MAX_NAME_BYTES = 200


def clip_offer(recording: Recording) -> dict[str, str] | None:
    """Return the folder of a run's clips, and the stem and ending to suggest; None for no file."""
    if recording.path is None:
        return None
    source = _source_of(recording.path)
    ending = '.mcap' if recording.format == 'bag' else '.lac'
    return {'folder': str(_folder_for(source)), 'stem': stem_of(source), 'ending': ending}


def save_clip(recording: Recording, name: str, start: float, end: float) -> ConversionResult:
    """Write what ``convert --start --end`` would. No file is ever replaced.

    Parameters
    ----------
    recording
        The run, whose file is opened again.
    name
        The new file's name, whose ending gives the format.
    start, end
        Seconds from the run's beginning.

    Raises
    ------
    ParameterError
        With the reason, whatever kept the clip from being saved.
    """
    if recording.path is None:
        raise ParameterError('this run is in no file, so there is no place for a clip')
    if not start < end:
        raise ParameterError('the window is empty, or ends before the run begins')
    if not _PLAIN_NAME.fullmatch(name) or len(name.encode(errors='replace')) > _MAX_NAME_BYTES:
        raise ParameterError(f'{name[:80]!r} is no plain file name, without a folder')
    formats = [format for ending, format in _FORMATS.items() if name.endswith(ending)]
    if not formats:
        raise ParameterError(f'the name must end in one of {", ".join(_FORMATS)}')
    source = _source_of(recording.path)
    target = _folder_for(source) / name
    if os.path.lexists(target):
        raise ParameterError(f'{target} exists: choose another name')
    if _run_name(target) == _run_name(source):
        raise ParameterError(f'{name} would pass for a file of this run: choose another name')
    if recording.format != 'bag' and formats[0] != 'mcap':
        start, end = _on_frames(recording.times, start, end)
    job = ConversionJob(source, target, formats[0], ReadOptions(Selection(start, end)))
    try:
        return convert(job)
    except (RecordingError, OSError) as error:
        raise ParameterError(f'the clip is not saved: {error}') from error


def _on_frames(times: np.ndarray, start: float, end: float) -> tuple[float, float]:
    """Widen a window to the frames around it, since such a file is cut between frames."""
    seconds = times - times[:1]
    later = seconds[seconds >= end - SAME_TIME_S]
    if len(later):
        end = float(later.min())
    if start <= seconds.max(initial=0):
        start = float(seconds[seconds <= start + SAME_TIME_S].max(initial=0))
    return start, end


def _source_of(path: Path) -> Path:
    return Path(os.path.abspath(path))


def _folder_for(source: Path) -> Path:
    """A clip inside a bag's folder would be taken for one of the bag's files."""
    is_in_bag = source.with_name('metadata.yaml').exists()
    return source.parent.parent if is_in_bag else source.parent


def _run_name(path: Path) -> str:
    return without_part(Path(stem_of(path))).name

"""Open any source as recordings, trimmed, resampled and narrowed to the chosen topics."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from skelarm_recording.convert.bags import BagSource
from skelarm_recording.convert.options import ReadOptions, Selection
from skelarm_recording.convert.progress import Progress
from skelarm_recording.convert.retiming import extent_ns, retime
from skelarm_recording.convert.selecting import require_names, select
from skelarm_recording.errors import WriteError
from skelarm_recording.formats.csv_log import read_csv_log
from skelarm_recording.formats.registry import BAG_FORMATS
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.reading.finding import format_of
from skelarm_recording.reading.opening import open_bag, open_joined, open_recording
from skelarm_recording.recording.joined import JoinedRecording
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.trim import Trim

#: These hold stamps or episodes, which make no sense across a jump of the clock.
_ONE_CLOCK_FORMATS = ('lac', 'lerobot', *BAG_FORMATS)


def scratch_folder(beside: Path) -> tempfile.TemporaryDirectory[str]:
    """Make a hidden folder on the disk of `beside`, as the temporary one is often small."""
    try:
        beside.parent.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryDirectory(prefix='.partial-', dir=beside.parent)
    except OSError as error:
        raise WriteError(f'cannot write {beside}: {error.strerror}') from error


@contextlib.contextmanager
def open_parts(
    source: Path,
    options: ReadOptions,
    scratch: Path,
    notes: list[str],
    progress: Progress,
    format: str,
    frames_only: bool = False,
) -> Iterator[list[Recording]]:
    """Yield one recording, or one for each epoch.

    Parameters
    ----------
    source, options
        What to read, and how.
    scratch
        A folder into which a bag may be imported.
    notes
        Gets the warnings.
    progress
        Reports the import of a bag.
    format
        The target's. Epochs that are in parts stay joined, unless it needs them apart.
    frames_only
        Whether a bag's messages and images need not be stored on the way.
    """
    kind = format_of(source)
    selection = options.selection
    with contextlib.ExitStack() as stack:
        if kind == 'bag':
            with BagSource(source, options, progress) as bag:
                paths = bag.sample('sklog' if frames_only else 'lac', scratch)
                notes += bag.notes()
            parts = [stack.enter_context(open_recording(path)) for path in paths]
            for part in parts:
                part.path = source
            yield parts
            return
        recording = stack.enter_context(open_source(source, as_copied(options, format)))
        epochs = epochs_of(recording) if format in _ONE_CLOCK_FORMATS else [(recording, 0.0)]
        if options.clock and not _is_of_bags(recording):
            notes.append('--clock is for bags, and this keeps the time axis that it has')
        if kind == 'csv' or _is_of_bags(recording):
            notes += recording.warnings
        yield _narrowed(recording, epochs, selection)


def _narrowed(
    whole: Recording, epochs: list[tuple[Recording, float]], selection: Selection
) -> list[Recording]:
    """Return the chosen topics and window of each epoch that has any."""
    parts = [epoch for epoch, _ in epochs]
    trims: list[Trim | None] = [Trim() for _ in epochs]
    if selection.trims:
        extents_ns = list(map(extent_ns, parts))
        # On the axis of the whole, an epoch lasts until the next begins.
        for number, ((_, start), (_, end)) in enumerate(itertools.pairwise(epochs)):
            first_ns, _ = extents_ns[number]
            extents_ns[number] = first_ns, first_ns + round((end - start) * NS_PER_S)
        trims = selection.trims_over(whole.path, extents_ns)
    if selection.topics or selection.exclude:
        require_names(whole, selection)
        parts = [select(part, selection) for part in parts]
    if not (selection.trims or selection.rate):
        return parts
    windows = []
    for part, trim in zip(parts, trims, strict=True):
        if trim and (len(parts) == 1 or trim.first_ns <= extent_ns(part)[1]):
            windows.append(retime(part, selection, trim))
    if not windows:
        raise selection.empty_window_error(whole.path, whole.duration())
    return windows


def epochs_of(recording: Recording) -> list[tuple[Recording, float]]:
    """Return a recording's epochs, each with the time at which it begins."""
    if isinstance(recording, JoinedRecording):
        return recording.epochs()
    return [(recording, 0.0)]


def _is_of_bags(recording: Recording) -> bool:
    if isinstance(recording, JoinedRecording):
        return all(part.source.format == 'bag' for part in recording.parts)
    return recording.format == 'bag'


def as_copied(options: ReadOptions, format: str) -> ReadOptions:
    """Return the options with which messages keep their receive times, if they go to a bag."""
    if format in BAG_FORMATS and not options.clock:
        return dataclasses.replace(options, clock='received')
    return options


def open_source(source: Path, options: ReadOptions) -> Recording:
    """Open all of a source, with the options for its format."""
    kind = format_of(source)
    if kind == 'parts':
        return open_joined(source, lambda part: open_source(part, options))
    if kind == 'bag':
        return open_bag(source, options.msg_paths, options.clock)
    return read_csv_log(source, options.csv) if kind == 'csv' else open_recording(source)

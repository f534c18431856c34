"""Convert one source into one file or bag."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.conversion.bags import BagSource
from skelarm_recording.conversion.losses import incomplete_mark_notes, not_in_log_notes
from skelarm_recording.conversion.merging import merge
from skelarm_recording.conversion.options import ReadOptions
from skelarm_recording.conversion.progress import (
    Progress,
    ProgressFrames,
    ProgressLog,
    no_progress,
)
from skelarm_recording.conversion.protection import check_target, refuse_sources
from skelarm_recording.conversion.sources import open_parts, scratch_folder
from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.files import atomic_output, move_into_place
from skelarm_recording.formats.bag.note import users_note
from skelarm_recording.formats.bag.reader import Bag
from skelarm_recording.formats.bag.writer import serialised, write_bag
from skelarm_recording.formats.naming import part_name
from skelarm_recording.formats.registry import BAG_FORMATS, FORMATS
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.model.recording import Recording
from skelarm_recording.model.streams import Table
from skelarm_recording.model.timed_table import TimedTable
from skelarm_recording.reading.finding import format_of
from skelarm_recording.writing.rewriting import save_archive


@dataclasses.dataclass(frozen=True)
class ConversionJob:
    """One conversion. With `table`, that table is written in place of the frames.

    `protected` has the real paths that the target and its parts must not replace, even if
    `overwrite` is set. The sources in `merged` are interleaved with `source`.
    """

    source: Path
    target: Path
    format: str
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    overwrite: bool = False
    table: str = ''
    protected: frozenset[Path] = frozenset()
    merged: tuple[Path, ...] = ()

    def __str__(self) -> str:
        return str(self.source)


class ConversionResult(NamedTuple):
    """The files made, and a sentence for each thing that did not reach them."""

    paths: list[Path]
    notes: list[str]


def convert(job: ConversionJob, progress: Progress = no_progress) -> ConversionResult:
    """Write the target, and a further part for each jump of a bag's clock."""
    _checked_targets(job, 1, [])
    if job.merged:
        return _merge(job, progress)
    from_bag = format_of(job.source) == 'bag'
    if from_bag and job.format in BAG_FORMATS and not job.options.selection.rate:
        return _copy_bag(job, progress)
    notes: list[str] = []
    with scratch_folder(job.target) as name:
        if from_bag and job.format in ('lac', 'sklog'):
            return _import_bag(job, Path(name), progress)
        frames_only = FORMATS[job.format].frames_only and not job.table
        options = _narrowed_to_table(job) if from_bag and job.table else job.options
        with open_parts(job.source, options, Path(name), notes, progress, frames_only) as parts:
            targets = _checked_targets(job, len(parts), notes)
            for part, target in reversed(list(zip(parts, targets, strict=True))):
                notes += _write(part, target, job, progress)
                notes += incomplete_mark_notes(part.metadata, job.format, bool(job.table))
    return ConversionResult(targets, list(dict.fromkeys(notes)))


def _narrowed_to_table(job: ConversionJob) -> ReadOptions:
    """Narrow a bag to the table's topic, and to the joints that number its frames."""
    wanted = '/' + job.table.lstrip('/')
    with Bag(job.source, job.options.msg_paths) as bag:
        names = [n for n, topic in bag.topics.items() if n == wanted or topic.type == JOINT_STATE]
    selection = job.options.selection
    if selection.topics or wanted not in names:
        return job.options
    return dataclasses.replace(
        job.options, selection=dataclasses.replace(selection, topics=tuple(names))
    )


def _merge(job: ConversionJob, progress: Progress) -> ConversionResult:
    with scratch_folder(job.target) as name:
        notes = merge([job.source, *job.merged], bag := Path(name, 'merged.mcap'), job.options)
        try:
            paths, own = convert(dataclasses.replace(job, source=bag, merged=()), progress)
        except RecordingError as error:
            raise type(error)(str(error).replace(str(bag), 'the merged recording')) from error
    return ConversionResult(
        paths, notes + [text.replace(str(bag), str(job.target)) for text in own]
    )


def _checked_targets(job: ConversionJob, count: int, notes: list[str]) -> list[Path]:
    """Name the parts. They are written last first, so the first tells a rerun that all exist."""
    targets = [part_name(job.target, part + 1) for part in range(count)]
    for target in targets:
        refuse_sources(target, job.protected)
        check_target(target, job.format, job.overwrite)
    if count > 1:
        notes.append(f'its clock jumps, so it makes {count} parts')
    return targets


def _copy_bag(job: ConversionJob, progress: Progress) -> ConversionResult:
    with BagSource(job.source, job.options, progress, is_copied=True) as source:
        with atomic_output(job.target, job.overwrite) as path:
            messages, note = source.messages(), users_note(source.metadata)
            write_bag(source.topics, messages, path, job.target.name, job.format, note)
        return ConversionResult(
            [job.target], source.notes() + incomplete_mark_notes(source.metadata, job.format)
        )


def _import_bag(job: ConversionJob, scratch: Path, progress: Progress) -> ConversionResult:
    with BagSource(job.source, job.options, progress) as source:
        made = source.sample(job.format, scratch)
        notes = source.notes()
    targets = _checked_targets(job, len(made), notes)
    for path, target in reversed(list(zip(made, targets, strict=True))):
        move_into_place(path, target, job.overwrite)
    return ConversionResult(targets, notes)


def _write(
    recording: Recording, target: Path, job: ConversionJob, progress: Progress
) -> list[str]:
    if job.format not in BAG_FORMATS and progress is not no_progress:
        recording.grid = ProgressFrames(recording.grid, progress)
    if job.format == 'lac':
        if recording.recorded_log is not None:
            recording.recorded_log = ProgressLog(recording.recorded_log, progress)
        return save_archive(recording, target, job.overwrite)
    format = FORMATS[job.format]
    with atomic_output(target, job.overwrite) as path:
        if job.table:
            format.function(format.write_table)(_table(recording, job.table), path)
            return []
        if format.write:
            return format.function(format.write)(recording, path)
        log = recording.log
        notes = not_in_log_notes(recording, log.topics)
        messages = serialised(ProgressLog(log, progress), notes)
        note = users_note(recording.metadata)
        write_bag(log.topics, messages, path, target.name, job.format, note)
        return notes


def _table(recording: Recording, name: str) -> Table:
    for key in (name, f'/{name}'):
        if key in recording.tables:
            return TimedTable(recording.tables[key], recording)
    known = ', '.join(recording.tables) or 'none (a state log never has any)'
    raise ParameterError(f'{recording.path} has no table {name}; it has {known}')

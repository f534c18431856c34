"""Convert one source into one file or bag."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.convert.bags import BagSource
from skelarm_recording.convert.incomplete import mark_incomplete
from skelarm_recording.convert.locating import with_window_in_seconds
from skelarm_recording.convert.losses import incomplete_mark_notes, not_in_log_notes
from skelarm_recording.convert.merging import merge
from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.progress import (
    Progress,
    ProgressFrames,
    ProgressLog,
    no_progress,
)
from skelarm_recording.convert.protection import check_target, refuse_sources
from skelarm_recording.convert.sources import as_copied, open_parts, scratch_folder
from skelarm_recording.convert.transcoding import CodecOptions, Transcoder
from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.files import atomic_output, move_into_place
from skelarm_recording.formats.bag.note import users_note
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.formats.bag.writing.writer import serialised, silent_topics, write_bag
from skelarm_recording.formats.mcap.side_records import records_of_others
from skelarm_recording.formats.naming import part_name
from skelarm_recording.formats.registry import BAG_FORMATS, FORMATS
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.reading.finding import format_of
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Table
from skelarm_recording.recording.timed_table import TimedTable
from skelarm_recording.sampling.drain import FileMessage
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
    """Write the target, and a further part for each jump of the clock."""
    _checked_targets(job, 1, [])
    if job.merged:
        return _merge(job, progress)
    job = dataclasses.replace(job, options=with_window_in_seconds(job.source, job.options))
    from_bag = format_of(job.source) == 'bag'
    if from_bag and job.format in BAG_FORMATS:
        return _copy_bag(job, progress)
    notes: list[str] = []
    with scratch_folder(job.target) as name:
        if from_bag and job.format in ('lac', 'sklog'):
            return _import_bag(job, Path(name), progress)
        frames_only = FORMATS[job.format].frames_only and not job.table
        options = _narrowed_to_table(job) if from_bag and job.table else job.options
        scratch = Path(name)
        with open_parts(
            job.source, options, scratch, notes, progress, job.format, frames_only
        ) as parts:
            targets = _checked_targets(job, len(parts), notes)
            if job.format == 'lac' or job.format in BAG_FORMATS:
                _number_parts([part.metadata for part in parts])
            for part, target in reversed(list(zip(parts, targets, strict=True))):
                notes += _write(part, target, job, progress, is_part=len(parts) > 1)
                notes += incomplete_mark_notes(part.metadata, job.format)
    return ConversionResult(targets, list(dict.fromkeys(notes)))


def _number_parts(parts: list[Metadata]) -> None:
    """Make the runs of a clock the parts of a new recording, so that they open as one."""
    if len(parts) > 1:
        recording_id = uuid.uuid4().hex
        for number, metadata in enumerate(parts, 1):
            metadata.recording_id = recording_id
            metadata.part = number
            if number > 1 and 'clock jumped' not in metadata.began_because:
                metadata.began_because = 'the clock jumped'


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
        bag = Path(name, 'merged.mcap')
        notes = merge([job.source, *job.merged], bag, as_copied(job.options, job.format))
        try:
            paths, converted_notes = convert(
                dataclasses.replace(job, source=bag, merged=()), progress
            )
        except RecordingError as error:
            raise type(error)(str(error).replace(str(bag), 'the merged recording')) from error
    return ConversionResult(
        paths, notes + [text.replace(str(bag), str(job.target)) for text in converted_notes]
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
        epochs = _with_messages(source.messages_by_epoch())
        notes = []
        if job.options.selection.rate:
            notes.append('--rate changes nothing, as a bag has every message and no frames')
        targets = _checked_targets(job, len(epochs), notes)
        parts = [dataclasses.replace(source.metadata) for _ in epochs]
        _number_parts(parts)
        topics = {**source.metadata.topics, **source.topics}

        def note(part: Metadata) -> str:
            part.complete = source.metadata.complete  # Damage shows only as it is read.
            return users_note(part, is_part=len(parts) > 1)

        for messages, part, target in reversed(list(zip(epochs, parts, targets, strict=True))):
            with atomic_output(target, job.overwrite) as path:
                reported = source.reported(messages)
                note_of_part = functools.partial(note, part)
                records = records_of_others(source.bag.paths, notes)
                write_bag(topics, reported, path, target.name, job.format, note_of_part, records)
        notes += source.notes() + incomplete_mark_notes(source.metadata, job.format)
    return ConversionResult(targets, notes)


def _with_messages(epochs: list[Iterator[FileMessage]]) -> list[Iterator[FileMessage]]:
    """Leave out the epochs that have none of the chosen topics, unless that is all of them."""
    kept: list[Iterator[FileMessage]] = []
    for messages in epochs:
        if (first := next(messages, None)) is not None:
            kept.append(itertools.chain([first], messages))
    return kept or epochs[:1]


def _import_bag(job: ConversionJob, scratch: Path, progress: Progress) -> ConversionResult:
    with BagSource(job.source, job.options, progress) as source:
        made = source.sample(job.format, scratch)
        notes = source.notes()
    targets = _checked_targets(job, len(made), notes)
    for path, target in reversed(list(zip(made, targets, strict=True))):
        move_into_place(path, target, job.overwrite)
    return ConversionResult(targets, notes)


def _write(
    recording: Recording, target: Path, job: ConversionJob, progress: Progress, is_part: bool
) -> list[str]:
    if FORMATS[job.format].marks_incomplete_in_column and not recording.metadata.complete:
        mark_incomplete(recording)
    if job.format not in BAG_FORMATS and progress is not no_progress:
        recording.grid = ProgressFrames(recording.grid, progress)
    codecs = job.options.codecs
    if codecs:
        _transcode(recording, codecs)
    if job.format == 'lac':
        if recording.recorded_log is not None:
            recording.recorded_log = ProgressLog(recording.recorded_log, progress)
        return save_archive(recording, target, job.overwrite, codecs.for_archive)
    format = FORMATS[job.format]
    with atomic_output(target, job.overwrite) as path:
        if format.write_poses:
            format.function(format.write_poses)(recording, job.table, path)
            return []
        if job.table:
            format.function(format.write_table)(_table(recording, job.table), path)
            return []
        if format.write:
            return format.function(format.write)(recording, path)
        log = recording.recorded_log or recording.log
        notes = not_in_log_notes(recording, log.topics)
        messages = serialised(ProgressLog(log, progress), notes)
        note = functools.partial(users_note, recording.metadata, is_part)
        topics = {**silent_topics(recording), **log.topics}
        write_bag(topics, messages, path, target.name, job.format, note)
        return notes


def _transcode(recording: Recording, codecs: CodecOptions) -> None:
    """Give a recording the messages that are to be written."""
    log = recording.recorded_log
    metadata = recording.metadata
    if log is None:
        raise ParameterError(
            f'{recording.path} holds no messages, which --image-format and --cloud-resolution '
            'are for: convert it to .mcap first'
        )
    transcoder = Transcoder(log, log.topics, codecs)
    recording.recorded_log = transcoder.log(log)
    metadata.lossy = transcoder.with_losses(metadata.lossy)
    metadata.topics = {**metadata.topics, **transcoder.topics}


def _table(recording: Recording, name: str) -> Table:
    for key in (name, f'/{name}'):
        if key in recording.tables:
            return TimedTable(recording.tables[key], recording)
    known = ', '.join(recording.tables) or 'none (a state log never has any)'
    raise ParameterError(f'{recording.path} has no table {name}; it has {known}')

"""Convert one source into one file or bag."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from skelarm_recording.conversion.bags import BagSource
from skelarm_recording.conversion.options import Reading
from skelarm_recording.conversion.protection import refuse_sources
from skelarm_recording.conversion.sources import open_parts, scratch_folder
from skelarm_recording.conversion.streamed_log import log_for_one_pass
from skelarm_recording.conversion.targets import check_target, part_path, unmarked
from skelarm_recording.conversion.watching import Watch, WatchedFrames, WatchedLog, unwatched
from skelarm_recording.errors import ParameterError
from skelarm_recording.formats.bag.note import users_note
from skelarm_recording.formats.bag.writer import serialised, write_bag
from skelarm_recording.formats.csv_log.units import to_si
from skelarm_recording.formats.files import atomic_output, move_into_place
from skelarm_recording.model.recording import Recording
from skelarm_recording.model.streams import Table
from skelarm_recording.opening import format_of
from skelarm_recording.recorder.rewriting import save_archive

BAGS = ('bag', 'mcap')
#: By format, the module under ``formats`` and its function; imported only when needed.
_WRITERS = {
    'sklog': ('sklog', 'write_sklog'),
    'toml': ('sklog_toml', 'write_sklog_toml'),
    'csv': ('csv_log', 'write_csv_log'),
    'parquet': ('parquet', 'write_parquet'),
    'hdf5': ('hdf5', 'write_hdf5'),
    'rrd': ('rrd', 'write_rrd'),
}
TABLE_WRITERS = {
    'csv': ('csv_log', 'write_csv_table'),
    'parquet': ('parquet', 'write_parquet_table'),
}


@dataclasses.dataclass(frozen=True)
class Job:
    """One conversion. With `table`, that table is written in place of the frames.

    `spared` has the real paths that the target and its parts must not replace, even if
    `overwrite` is set.
    """

    source: Path
    target: Path
    format: str
    reading: Reading = dataclasses.field(default_factory=Reading)
    overwrite: bool = False
    table: str = ''
    spared: frozenset[Path] = frozenset()

    def __str__(self) -> str:
        return str(self.source)


class Converted(NamedTuple):
    """The files made, and a sentence for each thing that did not reach them."""

    paths: list[Path]
    notes: list[str]


def convert(job: Job, watch: Watch = unwatched) -> Converted:
    """Write the target, and a further part for each jump of a bag's clock."""
    _targets(job, 1, [])
    from_bag = format_of(job.source) == 'bag'
    if from_bag and job.format in BAGS and not job.reading.cut.rate:
        return _copy_bag(job, watch)
    notes: list[str] = []
    with scratch_folder(job.target) as name:
        if from_bag and job.format in ('lac', 'sklog'):
            return _import_bag(job, Path(name), watch)
        flat = job.format in ('toml', 'csv', 'parquet') and not job.table
        with open_parts(job.source, job.reading, Path(name), notes, watch, flat) as parts:
            targets = _targets(job, len(parts), notes)
            for part, target in reversed(list(zip(parts, targets, strict=True))):
                notes += _write(part, target, job, watch)
                notes += unmarked(part.metadata, job.format, bool(job.table))
    return Converted(targets, list(dict.fromkeys(notes)))


def _targets(job: Job, count: int, notes: list[str]) -> list[Path]:
    """Name the parts. They are written last first, so the first tells a rerun that all exist."""
    targets = [part_path(job.target, part + 1) for part in range(count)]
    for target in targets:
        refuse_sources(target, job.spared)
        check_target(target, job.format, job.overwrite)
    if count > 1:
        notes.append(f'its clock jumps, so it makes {count} parts')
    return targets


def _copy_bag(job: Job, watch: Watch) -> Converted:
    with BagSource(job.source, job.reading, watch) as source:
        with atomic_output(job.target, job.overwrite) as path:
            messages = source.messages(source.topics)
            write_bag(
                source.topics,
                messages,
                path,
                job.target.name,
                job.format,
                users_note(source.metadata),
            )
        return Converted([job.target], source.notes() + unmarked(source.metadata, job.format))


def _import_bag(job: Job, scratch: Path, watch: Watch) -> Converted:
    with BagSource(job.source, job.reading, watch) as source:
        made = source.sample(job.format, scratch)
        notes = source.notes()
    targets = _targets(job, len(made), notes)
    for path, target in reversed(list(zip(made, targets, strict=True))):
        move_into_place(path, target, job.overwrite)
    return Converted(targets, notes)


def _write(recording: Recording, target: Path, job: Job, watch: Watch) -> list[str]:
    if job.format not in BAGS and watch is not unwatched:
        recording.grid = WatchedFrames(recording.grid, watch)
    if job.format == 'lac':
        if recording.recorded_log is not None:
            recording.recorded_log = WatchedLog(recording.recorded_log, watch)
        return save_archive(recording, target, job.overwrite)
    with atomic_output(target, job.overwrite) as path:
        if job.table:
            _imported(TABLE_WRITERS[job.format])(_table(recording, job.table), path)
            return []
        if job.format not in BAGS:
            return _imported(_WRITERS[job.format])(recording, path)
        log = log_for_one_pass(recording)
        notes = _not_messages(recording, log.topics)
        messages = serialised(WatchedLog(log, watch), notes)
        note = users_note(recording.metadata)
        write_bag(log.topics, messages, path, target.name, job.format, note)
        return notes


def _imported(where: tuple[str, str]) -> Callable:
    return getattr(importlib.import_module(f'skelarm_recording.formats.{where[0]}'), where[1])


def _table(recording: Recording, name: str) -> Table:
    for key in (name, f'/{name}'):
        if key in recording.tables:
            return recording.tables[key]
    known = ', '.join(recording.tables) or 'none (a state log never has any)'
    raise ParameterError(f'{recording.path} has no table {name}; it has {known}')


def _not_messages(recording: Recording, topics: Collection[str]) -> list[str]:
    """Say what the recording holds that its log does not."""
    left = [name for name in (*recording.tables, *recording.clouds) if name not in topics]
    notes = [f'left out, as they are not ROS messages: {", ".join(left)}'] if left else []
    if recording.recorded_log is None and recording.metadata.topics:
        notes.append('its messages are rebuilt from frames; the archive has them as received')
    if recording.recorded_log is None and (units := _not_in_si(recording)):
        notes.append(f'left out: the units of {", ".join(units)}, whose numbers are not converted')
    return notes


def _not_in_si(recording: Recording) -> list[str]:
    """Name the channels with a unit that a reader of ROS messages would not assume."""
    named = []
    for name, meta in recording.channel_meta.items():
        each = meta.get('units', meta.get('unit', ''))
        units = dict.fromkeys(map(str, each if isinstance(each, list) else [each]))
        odd = [u for u in units if u not in ('', 's') and (to_si(u) or ('', 0))[1] != 1]
        named += [f'{name} ({", ".join(odd)})'] if odd else []
    return named

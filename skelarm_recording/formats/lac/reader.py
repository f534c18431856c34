"""Opening a ``.lac`` archive, an unpacked one, or the folder of an unfinished recording."""

from __future__ import annotations

import functools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac import foreign
from skelarm_recording.formats.lac.arrays import load_array
from skelarm_recording.formats.lac.cells import decode_written, header_row
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.ending import initial_table
from skelarm_recording.formats.lac.grid import StoredGrid
from skelarm_recording.formats.lac.index import INDEX_WIDTH, KEY, ROWS, IndexRow, index_key, key_of
from skelarm_recording.formats.lac.labels import parse_labels_member
from skelarm_recording.formats.lac.log import StoredLog
from skelarm_recording.formats.lac.manifest import (
    FRAME_COLUMNS,
    FRAMES,
    INDEX,
    LABELS,
    MANIFEST,
    MAX_TEXT_BYTES,
    Manifest,
    TableSpec,
    load_json,
)
from skelarm_recording.formats.lac.members import (
    ArchiveMembers,
    ContinuedFile,
    FolderMembers,
    IndexedMembers,
    ListedMembers,
    OpenFile,
)
from skelarm_recording.formats.lac.packing import decompress
from skelarm_recording.formats.lac.scanned import ScannedMembers
from skelarm_recording.formats.lac.streams import ArchiveCamera, StoredCamera, StoredStream
from skelarm_recording.formats.lac.tables import StoredTable
from skelarm_recording.formats.lac.topic_table import TopicTable
from skelarm_recording.formats.legacy.archive_v1.topic_table import CsvTopicTable
from skelarm_recording.formats.toml_text import load_toml
from skelarm_recording.messages.topics import CAMERA_INFO, POINT_CLOUD, camera_info_of
from skelarm_recording.messages.video.lead_in import has_video
from skelarm_recording.recording.frames import Frames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import ListTable, Table
from skelarm_recording.recording.video import VideoCamera
from skelarm_recording.text import decode_text

_CAMERA_TABLE = re.compile(r'((?:cameras|images)/([^/]+))/\2_frames\.csv')


class LacRecording(Recording):
    """A recording read from an archive.

    Attributes
    ----------
    frame_table : Table
        The member ``frames.csv``.
    """

    def __init__(
        self, members: ArchiveMembers, manifest: Manifest | None, report: DamageReport
    ) -> None:
        super().__init__(
            metadata=manifest.metadata if manifest else Metadata(producer='lac-data'),
            path=report.path,
            format='lac',
            on_close=[members.close],
        )
        self.warnings = report.warnings
        self.frame_table: Table = ListTable(FRAME_COLUMNS, [])
        self._members = members
        self._report = report
        #: The index that an unpacked or repacked archive came with.
        self._index = np.empty((0, INDEX_WIDTH), np.int64)
        stored = self._read_stored(manifest) if manifest else set()
        if isinstance(members, ListedMembers):
            self._read_foreign(members, manifest, stored)
            if manifest and INDEX in members and not report.warnings:
                self._warn_of_missing(members)
        if LABELS in members:
            with report.skipping(LABELS):
                self.metadata.labels = parse_labels_member(members.read(LABELS))
        lac = self._toml('metadata.toml')
        if manifest:
            self.metadata.initial = initial_table(manifest)
        else:
            self.metadata.initial = self._toml('initial.toml')
            self.metadata.description = str(lac.get('description', ''))
            self.metadata.created_at = str(lac.get('start_time', ''))
            configured = self.metadata.initial.get('cameras')
            if isinstance(configured, dict):  # Put the cameras in the configured order.
                ordered = {name: self.cameras[name] for name in configured if name in self.cameras}
                self.cameras = ordered | self.cameras
        self.metadata.extra['lac'] = lac

    def verify(self) -> None:
        """Warn of damage: verify every checksum or, with no index, read every row and image."""
        members = self._members
        report = self._report
        if isinstance(members, IndexedMembers):
            for index_row in map(IndexRow._make, members.index.tolist()):
                with report.skipping(f'the data at byte {abs(index_row.offset)}'):
                    decompress(members.packed(index_row))
            return
        for name, table in self.tables.items():
            counts = {name: (table, self._stored_count(name))}
            if isinstance(table, TopicTable) and (member := table.spec.member) in members:
                written = self._index[self._index[:, KEY] == key_of(member), ROWS].sum()
                counts[member] = StoredTable(members, table.spec, report), written
            for what, (each, stored) in counts.items():
                if (rows := sum(1 for _ in each.rows())) < stored and self.metadata.complete:
                    report.warn(f'{self.path}: {what} has {rows} of its {stored} rows')
        for name, camera in self.cameras.items():
            if isinstance(camera, ArchiveCamera):
                for index in range(len(camera)):
                    with report.skipping(name):
                        camera.check(index)
            elif self.recorded_log:  # A video is whole if its messages are.
                for message in self.recorded_log.read([name]):
                    with report.skipping(name):
                        _ = message.data

    def _stored_count(self, topic: str) -> int:
        report = self.metadata.health.get('topics', {}).get(topic, {})
        return report.get('stored', 0) - report.get('bad', 0)

    def _warn_of_missing(self, members: ListedMembers) -> None:
        """Compare the members of an unpacked or repacked archive with its index."""
        with self._report.skipping(INDEX):
            index = load_array(members.read(INDEX))
            if index.dtype != '<i8' or index.ndim != 2 or not index.size:
                raise FormatError('it is malformed')
            self._index = index
            recorded = Counter(index[:, KEY].tolist())
            # A table has a row of the index for each block, and the manifest one for each copy.
            whole = {key_of(name) for name in members.sizes}
            found = Counter(map(index_key, members.sizes))
            missing = sum(count for key, count in (recorded - found).items() if key not in whole)
            if missing:
                self._report.warn(f'{self.path} lacks {missing} of the files that were recorded')

    def _toml(self, member: str) -> dict[str, Any]:
        if member in self._members:
            with self._report.skipping(member):
                content = self._members.read(member)
                if len(content) > MAX_TEXT_BYTES:
                    raise FormatError(f'it is over {MAX_TEXT_BYTES >> 20} MiB')
                if isinstance(self._members, IndexedMembers):  # No editor has saved this member.
                    return load_toml(decode_written(content))
                return load_toml(decode_text(bytes(content)))
        return {}

    def _read_stored(self, manifest: Manifest) -> set[str]:
        """Read what the manifest describes, and return the names of those members."""
        members = self._members
        report = self._report
        start_ns = self.metadata.start_ns
        self.grid = StoredGrid(members, manifest.layout, report)
        times_of = functools.partial(_times_of, self.grid)
        frames = TableSpec(FRAMES, '', list(FRAME_COLUMNS))
        self.frame_table = StoredTable(members, frames, report)
        of_topics: dict[str, TopicTable | CsvTopicTable] = {}
        cameras: dict[str, StoredCamera] = {}
        described = set()
        for number, spec in enumerate(manifest.tables):
            topic = self.metadata.topics.get(spec.name) if 'arrival' in spec.columns else None
            table: TopicTable | StoredTable
            if topic and manifest.version > 1:
                table = TopicTable(members, spec, number, topic, report)
            elif not self._is_as_written(spec):
                continue
            elif topic:
                table = CsvTopicTable(members, spec, topic, report)
            else:
                table = StoredTable(members, spec, report)
            described.add(spec.member)
            is_known = isinstance(members, IndexedMembers) or isinstance(table, TopicTable)
            if isinstance(table, TopicTable | CsvTopicTable) and (
                not is_known or table.index_rows
            ):
                of_topics[spec.name] = table
            if is_known and not len(table):
                continue
            if spec.camera:
                cameras[spec.name] = StoredCamera(table, start_ns, times_of)
            else:
                self.tables[spec.name] = table
            if topic and topic.type == POINT_CLOUD:
                self.clouds[spec.name] = StoredStream(table, start_ns)
        infos = {
            name: table for name, table in of_topics.items() if table.topic.type == CAMERA_INFO
        }
        for name, camera in cameras.items():
            camera.info_table = infos.get(camera_info_of(name, infos))
        self.cameras.update(cameras)
        log = StoredLog(of_topics) if of_topics else None
        self.recorded_log = log
        for name, topic_table in of_topics.items():
            if (
                log
                and isinstance(topic_table, TopicTable)
                and len(topic_table)
                and has_video(log, topic_table.topic)
            ):
                messages = StoredStream(topic_table, start_ns)
                messages.info_table = infos.get(camera_info_of(name, infos))
                self.cameras[name] = VideoCamera(log, messages, topic_table.message)
            if topic_table.topic.is_encoded_images:
                self.tables.pop(name, None)
        return described

    def _is_as_written(self, spec: TableSpec) -> bool:
        members = self._members
        header = header_row(spec.columns)
        if not isinstance(members, ListedMembers):
            return True
        return spec.member in members and members.read_part(spec.member, 0, len(header)) == header

    def _read_foreign(
        self, members: ListedMembers, manifest: Manifest | None, stored: set[str]
    ) -> None:
        """Read the tables and cameras that are not among the `stored` members."""
        names = {spec.member: spec.name for spec in manifest.tables} if manifest else {}
        if FRAMES not in members:
            self.frame_table = ListTable(FRAME_COLUMNS, [])
        elif not manifest:
            with self._report.naming(FRAMES):
                self.frame_table = foreign.read_table(members, FRAMES)
                self.grid = foreign.grid_of(self.frame_table)
            has_times = {'mission_time', 'time'} & set(self.frame_table.columns)
            if len(self.frame_table) and not has_times:
                self._report.warn(
                    f'{self.path}: {FRAMES} has no mission_time, so times are frame numbers'
                )
        listed: dict[str, Table] = {}
        for member in (name for name in members.sizes if name not in stored):
            if found := _CAMERA_TABLE.fullmatch(member):
                with self._report.skipping(member):
                    table = foreign.read_table(members, member)
                    foreign.require_frames(table)
                    if member != members.cut_short:
                        listed[found[1]] = table
            elif re.fullmatch(r'custom/[^/.][^/]*\.csv', member, re.IGNORECASE):
                with self._report.skipping(member):
                    name = names.get(member, member[len('custom/') : -len('.csv')])
                    self.tables[name] = foreign.read_table(members, member)
        times_of = functools.partial(_times_of, self.grid)
        for folder, rows in {**foreign.tables_from_image_names(members), **listed}.items():
            stem = folder.partition('/')[2]
            member = f'{folder}/{stem}_frames.csv'
            name = names.get(member, stem)
            if len(rows) and (member not in stored or len(self.cameras.get(name, ())) < len(rows)):
                self.cameras[name] = ArchiveCamera(
                    name, folder, rows, members, times_of, self._report
                )


def _times_of(grid: Frames, frames: np.ndarray) -> np.ndarray:
    """Return the times of frames, interpolated in the grid; with no grid, the frame numbers."""
    numbers, times, _ = grid.read(())
    known, first = np.unique(numbers, return_index=True)
    return np.interp(frames, known, times[first]) if len(known) else frames.astype(np.float64)


def read_lac(path: Path) -> LacRecording:
    """Open an archive or an unpacked one. What is damaged is left out, with a warning."""
    report = DamageReport(path)
    try:
        members, manifest = _open_indexed(path) or _open_listed(path)
    except FormatError as error:
        raise FormatError(f'{path}: {error}') from error
    if members.problem:
        report.warn(f'{path} is {members.problem}; what is intact before that point was read')
    elif isinstance(members, ListedMembers) and FRAMES not in members:
        report.warn(f'{path} has no {FRAMES}')
    recording = LacRecording(members, manifest, report)
    recording.metadata.complete &= not report.warnings
    return recording


def _open_indexed(path: Path) -> tuple[ArchiveMembers, Manifest] | None:
    members = IndexedMembers.of_file(path) if path.is_file() else None
    if members is None:
        return None
    try:
        content = members.read(MANIFEST)
    except FormatError:  # A scan will find an earlier copy.
        return None
    return members, Manifest.from_dict(load_json(content))


def _open_listed(path: Path) -> tuple[ArchiveMembers, Manifest | None]:
    members = FolderMembers(path) if path.is_dir() else ScannedMembers(path)
    usual = (MANIFEST, FRAMES, 'initial.toml', 'cameras/', 'images/')
    if not any(name.startswith(usual) for name in members.sizes):
        if members.problem:
            raise FormatError(
                f'it is {members.problem}, and nothing before that point can be trusted'
            )
        raise FormatError(f'it is not a .lac archive: it has no {FRAMES}')
    if MANIFEST not in members:
        return members, None
    return members, Manifest.from_dict(load_json(members.read(MANIFEST)))


def read_continued(path: Path, earlier: OpenFile, size: int, report: DamageReport) -> LacRecording:
    """Open an archive whose first `size` bytes are a hole, as they lie in an unfinished one.

    Parameters
    ----------
    path
        The archive with the hole.
    earlier, size
        The unfinished archive, and how many bytes are taken from it.
    report
        Takes the damage that reading finds.
    """
    members = IndexedMembers.of_file(
        path, functools.partial(ContinuedFile, earlier=earlier, size=size)
    )
    if members is None:
        raise FormatError(f'{report.path}: its index could not be made')
    return LacRecording(members, Manifest.from_dict(load_json(members.read(MANIFEST))), report)

"""What an archive of ours says of itself, read without opening its frames."""

from __future__ import annotations

from pathlib import Path

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.damage import DamageReport
from skelarm_recording.formats.lac.grid import grid_duration
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.labels import parse_labels_member
from skelarm_recording.formats.lac.log import StoredLog
from skelarm_recording.formats.lac.manifest import (
    ARCHIVE_VERSION,
    GRID,
    LABELS,
    MANIFEST,
    Manifest,
    load_json,
)
from skelarm_recording.formats.lac.members import IndexedMembers
from skelarm_recording.formats.lac.topic_table import TopicTable
from skelarm_recording.formats.stored_metadata import metadata_from_dict
from skelarm_recording.messages.topics import LOG
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording


class ArchiveSummary(Recording):
    """An archive's metadata, duration and logged lines, with none of its frames."""

    def __init__(self, path: Path, members: IndexedMembers) -> None:
        super().__init__(
            metadata=stored_metadata(path, members),
            path=path,
            format='lac',
            on_close=[members.close],
        )
        ends = map(IndexRow._make, members.rows(GRID)[[0, -1]].tolist())
        self._duration = grid_duration(members, *ends)
        has_lines = any(topic.type == LOG for topic in self.metadata.topics.values())
        # Frames that are not at a rate may end before the messages do.
        if has_lines or not self.metadata.rate:
            self.recorded_log = self._stored_log(DamageReport(path), members)

    def _frames_duration(self) -> float:
        return self._duration

    def _stored_log(self, report: DamageReport, members: IndexedMembers) -> StoredLog:
        manifest = Manifest.from_dict(load_json(members.read(MANIFEST)))
        if manifest.version == 1:
            raise FormatError('its messages are not in blocks')
        self.warnings = report.warnings
        tables = {}
        for number, spec in enumerate(manifest.tables):
            topic = self.metadata.topics.get(spec.name)
            if topic and 'arrival' in spec.columns:
                tables[spec.name] = TopicTable(members, spec, number, topic, report)
        return StoredLog(tables)


def stored_metadata(path: Path, members: IndexedMembers) -> Metadata:
    """Return the manifest's metadata, with the latest labels. FormatError if it is damaged."""
    try:
        metadata = metadata_from_dict(load_json(members.read(MANIFEST)), ARCHIVE_VERSION)
        if LABELS in members:
            metadata.labels = parse_labels_member(members.read(LABELS))
    except FormatError as error:
        raise FormatError(f'{path}: {error}') from error
    return metadata


def read_summary(path: Path) -> ArchiveSummary | None:
    """Return the summary, or None for a file that must be opened in full to tell."""
    if not path.is_file() or (members := IndexedMembers.of_file(path)) is None:
        return None
    try:
        return ArchiveSummary(path, members)
    except (FormatError, IndexError):
        members.close()
        return None

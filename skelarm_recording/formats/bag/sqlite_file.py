"""A rosbag2 sqlite3 file, of any schema version."""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.qos import offered_qos
from skelarm_recording.formats.bag.storage import (
    RUN_BYTES,
    Connection,
    MessageIndex,
    Storage,
    StoredChunk,
    indexed_chunk,
)

MAGIC = b'SQLite format 3\0'
_SURVEY_ROWS = 4096


class SqliteFile(Storage):
    """A ``.db3`` file. Reading leaves nothing beside it, and needs no right to write."""

    KIND = 'the sqlite3 format'

    def _connect(self) -> contextlib.closing[sqlite3.Connection]:
        database = sqlite3.connect(f'{self.path.absolute().as_uri()}?immutable=1', uri=True)
        # Without this, a file shorter than its header says is refused whole.
        database.execute('PRAGMA writable_schema = ON')
        return contextlib.closing(database)

    def chunks(self) -> Iterator[StoredChunk]:
        with self._connect() as database:
            try:
                self._describe(database)
            except (sqlite3.Error, LookupError) as error:
                raise FormatError(f'not a readable rosbag2 database ({error})') from error
            rows: list[tuple[int, ...]] = []
            try:
                cursor = database.execute(
                    'SELECT timestamp, topic_id, id, length(data) FROM messages ORDER BY id'
                )
                while True:
                    rows.extend(itertools.islice(cursor, _SURVEY_ROWS))  # An error keeps them.
                    if len(rows) < _SURVEY_ROWS:
                        break
                    yield from self._runs(rows)
                    rows = []
            except sqlite3.Error as error:
                self.damage.append(f'it is cut off or damaged ({error})')
            yield from self._runs(rows)

    def _runs(self, rows: list[tuple[int, ...]]) -> Iterator[StoredChunk]:
        try:
            table = np.array(rows, np.int64)
        except (TypeError, ValueError):
            # The rows of a page that was cut through read as empty.
            sound = [row for row in rows if all(type(cell) is int for cell in row)]
            self.damage.append(f'{len(rows) - len(sound)} of its rows are damaged')
            table = np.array(sound, np.int64)
        if not len(table):
            return
        cuts = np.flatnonzero(np.diff(np.cumsum(table[:, 3]) // RUN_BYTES)) + 1
        for run in np.split(table, cuts):
            yield from indexed_chunk(MessageIndex(*run.T[:3]), self._load)

    def _describe(self, database: sqlite3.Connection) -> None:
        def table(name: str) -> list[dict]:
            cursor = database.execute(f'SELECT * FROM {name}')
            columns = [column[0] for column in cursor.description]
            return [dict(zip(columns, row, strict=True)) for row in cursor]

        names = {row['name'] for row in table('sqlite_master')}
        definitions = {}
        if 'message_definitions' in names:
            definitions = {
                row['topic_type']: (row['encoded_message_definition'], row['encoding'])
                for row in table('message_definitions')
            }
        if 'schema' in names:
            self.distro = ''.join(row['ros_distro'] for row in table('schema')[:1])
        if 'metadata' in names:
            self.description = ''.join(str(row['metadata']) for row in table('metadata')[-1:])
        for row in table('topics'):
            text, text_format = definitions.get(row['type'], ('', ''))
            self.connections[row['id']] = Connection(
                row['name'],
                row['type'],
                row['serialization_format'],
                text,
                text_format,
                *offered_qos(row.get('offered_qos_profiles') or ''),
                str(row.get('type_description_hash') or ''),
            )

    def _load(self, places: np.ndarray) -> list[bytes]:
        self.lacks_checksums = True
        ids = places.tolist()
        query = f'SELECT id, data FROM messages WHERE id IN ({",".join(map(str, ids))})'
        try:
            with self._connect() as database:
                found = dict(database.execute(f"{query} AND typeof(data) = 'blob'"))
        except sqlite3.Error as error:
            raise FormatError(f'messages {ids[0]} to {ids[-1]} are skipped: {error}') from error
        return [found.get(key, b'') for key in ids]

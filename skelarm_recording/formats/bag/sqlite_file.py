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
)

MAGIC = b'SQLite format 3\0'
_SURVEY_ROWS = 8192
_LEAST_ID = -(2**63)
#: Text is far quicker to take from SQLite than a tuple for each row.
_SURVEY = """
    SELECT group_concat(timestamp), group_concat(topic_id), group_concat(id - :first),
        group_concat(length(data))
    FROM messages WHERE id BETWEEN :first AND :last
"""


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
            for table in self._survey(database):
                cuts = np.flatnonzero(np.diff(np.cumsum(table[3]) // RUN_BYTES)) + 1
                for run in np.hsplit(table, cuts):
                    yield from self._indexed_chunk((), MessageIndex(*run[:3]))

    def _survey(self, database: sqlite3.Connection) -> Iterator[np.ndarray]:
        """Yield, shaped (4, N), the time, topic id, id and size of each message, by id."""
        first = _LEAST_ID
        with contextlib.suppress(sqlite3.Error, ValueError, OverflowError):
            query = 'SELECT min(id) FROM messages WHERE id >= ?'
            while (found := database.execute(query, [first]).fetchone()[0]) is not None:
                if type(found) is not int:
                    raise ValueError('an id is no number')
                yield _whole_rows(database, found, found + _SURVEY_ROWS - 1)
                first = found + _SURVEY_ROWS
            return
        yield from self._survey_singly(database, first)

    def _survey_singly(self, database: sqlite3.Connection, first: int) -> Iterator[np.ndarray]:
        """Go on from an id near damage, row by row, so as to keep all that is sound."""
        rows: list[tuple[int, ...]] = []
        query = 'SELECT timestamp, topic_id, id, length(data) FROM messages'
        try:
            cursor = database.execute(f'{query} WHERE id >= ? ORDER BY id', [first])
            while True:
                rows.extend(itertools.islice(cursor, _SURVEY_ROWS))  # An error keeps them.
                if len(rows) < _SURVEY_ROWS:
                    break
                yield self._sound_rows(rows)
                rows = []
        except sqlite3.Error as error:
            self.damage.append(f'it is cut off or damaged ({error})')
        yield self._sound_rows(rows)

    def _sound_rows(self, rows: list[tuple[int, ...]]) -> np.ndarray:
        try:
            table = np.array(rows, np.int64)
        except (TypeError, ValueError):
            # The rows of a page that was cut through read as empty.
            sound = [row for row in rows if all(type(cell) is int for cell in row)]
            self.damage.append(f'{len(rows) - len(sound)} of its rows are damaged')
            table = np.array(sound, np.int64)
        return table.reshape(-1, 4).T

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

    def load(self, location: tuple, places: np.ndarray) -> list[bytes]:
        self.lacks_checksums = True
        ids = places.tolist()
        query = f'SELECT id, data FROM messages WHERE id IN ({",".join(map(str, ids))})'
        try:
            with self._connect() as database:
                found = dict(database.execute(f"{query} AND typeof(data) = 'blob'"))
        except sqlite3.Error as error:
            raise FormatError(f'messages {ids[0]} to {ids[-1]} are skipped: {error}') from error
        return [found.get(key, b'') for key in ids]


def _whole_rows(database: sqlite3.Connection, first: int, last: int) -> np.ndarray:
    """Return the survey of a range of ids. ValueError unless each cell is a natural number."""
    columns = []
    for text in database.execute(_SURVEY, {'first': first, 'last': last}).fetchone():
        if not text or text.encode().translate(None, b'0123456789,') or ',,' in f',{text},':
            raise ValueError('a cell is no number')
        columns.append(np.fromstring(text, np.int64, sep=','))
    table = np.vstack(columns)  # It refuses a column that is short, as one with NULL is.
    table[2] += first
    return table[:, table[2].argsort(kind='stable')]

"""A rosbag2 sqlite3 file, of any schema version."""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.qos import offered_qos
from skelarm_recording.formats.bag.storage.base import (
    GROUP_BYTES,
    Connection,
    MessageIndex,
    Storage,
    StoredChunk,
    mapped,
)
from skelarm_recording.formats.bag.storage.sqlite_pages import (
    PAGE_ERRORS,
    SCATTERED,
    Rows,
    table_rows,
)
from skelarm_recording.messages.packed import PackedPayloads

MAGIC = b'SQLite format 3\0'
_SURVEY_ROWS = 4096
#: The name and type of each column of ``messages``, and whether it is the primary key.
_USUAL_COLUMNS = [
    ('id', 'INTEGER', 1),
    ('topic_id', 'INTEGER', 0),
    ('timestamp', 'INTEGER', 0),
    ('data', 'BLOB', 0),
]


class SqliteFile(Storage):
    """A ``.db3`` file. Reading leaves nothing beside it, and needs no right to write.

    A message's place is its id. A chunk's location is the ids, sizes and offsets of its rows.
    """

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
            for rows in self._survey(database):
                cuts = np.flatnonzero(np.diff(np.cumsum(rows.sizes) // GROUP_BYTES)) + 1
                for first, end in itertools.pairwise([0, *cuts.tolist(), len(rows.ids)]):
                    group = Rows(*(column[first:end] for column in rows))
                    location = self._spool.keep(
                        np.concatenate([group.ids, group.sizes, group.offsets])
                    )
                    index = MessageIndex(group.times, group.topic_ids, group.ids)
                    yield from self._indexed_chunk((location,), index)

    def _survey(self, database: sqlite3.Connection) -> Iterator[Rows]:
        """Yield the rows from the pages, and ask SQLite from the first that are unusual."""
        condition = ''
        with contextlib.suppress(sqlite3.Error, *PAGE_ERRORS):
            for rows in table_rows(self.path, _root_page(database)):
                yield rows
                condition = f'WHERE id > {rows.ids[-1]}'
            return
        query = f'SELECT timestamp, topic_id, id, length(data) FROM messages {condition}'
        found: list[tuple[int, ...]] = []
        try:
            cursor = database.execute(f'{query} ORDER BY id')
            while True:
                found.extend(itertools.islice(cursor, _SURVEY_ROWS))  # An error keeps them.
                if len(found) < _SURVEY_ROWS:
                    break
                yield self._sound_rows(found)
                found = []
        except sqlite3.Error as error:
            self.damage.append(f'it is cut off or damaged ({error})')
        yield self._sound_rows(found)

    def _sound_rows(self, rows: list[tuple[int, ...]]) -> Rows:
        try:
            table = np.array(rows, np.int64)
        except (TypeError, ValueError):
            # The rows of a page that was cut through read as empty.
            sound = [row for row in rows if all(type(cell) is int for cell in row)]
            self.damage.append(f'{len(rows) - len(sound)} of its rows are damaged')
            table = np.array(sound, np.int64)
        times, topic_ids, ids, sizes = table.reshape(-1, 4).T
        return Rows(times, topic_ids, ids, sizes, np.full(len(ids), SCATTERED))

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
            self.distro = ''.join(str(row['ros_distro']) for row in table('schema')[:1])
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

    def load(self, location: tuple, places: np.ndarray) -> Sequence[bytes]:
        self.lacks_checksums = True
        sizes, offsets = _extents(location, places)
        is_contiguous = offsets != SCATTERED
        if is_contiguous.all():
            return self._mapped(offsets, sizes)
        selected = self._select(places[~is_contiguous].tolist())
        if not is_contiguous.any():
            return selected
        sources = iter(selected), iter(self.load(location, places[is_contiguous]))
        return [next(sources[which]) for which in is_contiguous.tolist()]

    def _mapped(self, offsets: np.ndarray, sizes: np.ndarray) -> PackedPayloads:
        start = int(offsets.min()) - 1  # Even if the messages are empty, the part must not be.
        end = int((offsets + sizes).max())
        try:
            with open(self.path, 'rb', buffering=0) as file:
                return PackedPayloads(mapped(file, start, end), offsets - start, sizes)
        except ValueError as error:
            raise FormatError(f'the messages from byte {start} on are gone') from error

    def _select(self, ids: list[int]) -> list[bytes]:
        query = f'SELECT id, data FROM messages WHERE id IN ({",".join(map(str, ids))})'
        try:
            with self._connect() as database:
                found = dict(database.execute(f"{query} AND typeof(data) = 'blob'"))
        except sqlite3.Error as error:
            raise FormatError(f'messages {ids[0]} to {ids[-1]} are skipped: {error}') from error
        return [found.get(key, b'') for key in ids]


def _root_page(database: sqlite3.Connection) -> int:
    """Return the first page of ``messages``. ValueError if its columns are not the usual ones."""
    columns = database.execute("SELECT name, type, pk FROM pragma_table_info('messages')")
    query = "SELECT rootpage FROM sqlite_master WHERE name = 'messages'"
    ((page,),) = database.execute(query).fetchall()
    if columns.fetchall() != _USUAL_COLUMNS or type(page) is not int:
        raise ValueError('it is not the table that rosbag2 makes')
    return page


def _extents(location: tuple, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sizes and offsets of some of a chunk's messages."""
    ids, sizes, offsets = location[0][:].reshape(3, -1)
    # Damage can put the ids out of order, but then no offset in the chunk is known.
    rows = ids.searchsorted(places).clip(max=len(ids) - 1)
    return sizes[rows], offsets[rows]

"""The ways in which long bags are read quickly give what other readers give."""

import contextlib
import errno
import os
import random
import sqlite3
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support.bags import START, Messages

from benchmarks.robot_bags import write_robot_bag
from skelarm_recording import open_recording
from skelarm_recording.analysis.findings.search import find
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.formats.bag.recording import index as bag_index
from skelarm_recording.formats.bag.storage import mcap_file, spool, sqlite_file
from skelarm_recording.messages.packed import PackedPayloads, Packer, beginnings_of

ROS2 = Messages()


@pytest.fixture(scope='module')
def robot(tmp_path_factory):
    folder = tmp_path_factory.mktemp('robot') / 'bag'
    return write_robot_bag(folder, 2, 'zstd', chunk_bytes=1 << 16)


@pytest.fixture
def small_pages(monkeypatch):
    """Make a short bag's index behave as that of a long one."""
    monkeypatch.setattr(bag_index, 'PAGE_MESSAGES', 300)
    monkeypatch.setattr(spool, 'MEMORY_BYTES', 20_000)


def all_that_is_read(path):
    with open_recording(path) as run:
        window = run.start_ns + 700_000_000, run.start_ns + 1_300_000_000
        return {
            'table': run.table('/odom').to_json(),
            'messages': [(m.topic, m.frame, m.arrival, m.data) for m in run.messages()],
            'window': [data for batch in run.batches('/imu', *window) for data in batch.payloads],
            'channel': run.channel('wrench.wrench.force.x').tobytes(),
            'health': run.metadata.health,
            'findings': find(run),
        }


@pytest.mark.slow
@pytest.mark.parametrize('is_disk_full', [False, True])
def test_an_index_in_many_pages_reads_as_one_page_does(robot, request, monkeypatch, is_disk_full):
    expected = all_that_is_read(robot)
    assert len(expected['window']) == 240
    request.getfixturevalue('small_pages')
    written = []
    pwrite = os.pwrite

    def write(*arguments):
        written.append(len(arguments[1]))
        if is_disk_full and len(written) > 2:
            raise OSError(errno.ENOSPC, 'No space left on device')
        return pwrite(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(os, 'pwrite', write)
        open_recording(robot).close()
        assert len(written) > 5
        written.clear()
        assert all_that_is_read(robot) == expected


@pytest.mark.parametrize('storage', ['mcap', 'sqlite3'])
def test_an_open_bag_holds_no_memory_for_each_message(tmp_path, small_pages, storage):
    held = {}
    for count in (100, 2_000, 12_000):  # The first fills caches.
        messages = [('/note', START + n * 10**6, b'\0\1\0\0\2\0\0\0a\0') for n in range(count)]
        messages[0] = '/note', START, ROS2.text('a')
        path = ROS2.write(tmp_path / str(count), messages, storage)
        tracemalloc.start()
        try:
            with open_recording(path) as run:
                assert run.metadata.health['topics']['/note']['received'] == count
                held[count] = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert held[12_000] - held[2_000] < 10_000 * 4


def test_a_table_unpacks_each_chunk_once_and_the_logs_need_no_joints(robot, monkeypatch):
    unpacked = []
    content = mcap_file.McapFile._content
    monkeypatch.setattr(
        mcap_file.McapFile, '_content', lambda *args: unpacked.append(args[1]) or content(*args)
    )
    with open_recording(robot) as run:
        assert run.metadata.complete
        unpacked.clear()
        assert run.logs.empty
        for_logs = len(unpacked)
        unpacked.clear()
        assert isinstance(run.table('/wrench'), pd.DataFrame)
    assert for_logs <= run.log.count('/diagnostics') < len(set(unpacked))
    assert len(unpacked) <= len(set(unpacked)) + 2


def write_database(path, dice, page_size, columns):
    """Write rows of every size of id, number and blob, and then delete and add some."""
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"""
            PRAGMA page_size = {page_size};
            CREATE TABLE topics(id INTEGER PRIMARY KEY, name, type, serialization_format);
            CREATE TABLE messages(id INTEGER PRIMARY KEY, {columns});
        """)
        topics = [0, 1, 2, 300, -5, 2**40]
        for key in topics:
            row = key, f'/t{abs(key)}', 'std_msgs/msg/String', 'cdr'
            database.execute('INSERT INTO topics VALUES (?, ?, ?, ?)', row)
        sizes = [0, 1, 57, 58, 120, 120, 120, *range(page_size - 52, page_size - 42, 3), 9000]
        ids = sorted(dice.sample(range(2**15), 1200) + dice.sample(range(2**15, 2**50), 300))
        rows = [
            (key, dice.choice(topics), n**6, b'\0' * bool(size) + dice.randbytes(size)[1:])
            for n, key in enumerate(ids)
            for size in [dice.choice(sizes if n % 10 == 0 else sizes[:7])]
        ]
        rows = [(key, topic, time // 4, data) for key, topic, time, data in rows]
        dice.shuffle(rows)
        insert = 'INSERT INTO messages(id, topic_id, timestamp, data) VALUES (?, ?, ?, ?)'
        database.executemany(insert, rows)
        database.execute('DELETE FROM messages WHERE id % 7 = 0')
        query = 'SELECT topic_id, timestamp, data FROM messages ORDER BY id'
        return [(f'/t{abs(key)}', time, data) for key, time, data in database.execute(query)]


USUAL = 'topic_id INTEGER NOT NULL, timestamp INTEGER NOT NULL, data BLOB NOT NULL'


@pytest.mark.parametrize(
    ('page_size', 'columns'),
    [
        (512, USUAL),
        (4096, USUAL),
        (65536, USUAL),
        (4096, 'timestamp INTEGER, topic_id INTEGER, data BLOB'),
        (4096, f'{USUAL}, remark TEXT'),
    ],
)
def test_a_database_reads_as_sqlite_reads_it(tmp_path, monkeypatch, page_size, columns):
    expected = write_database(tmp_path / 'x.db3', random.Random(1), page_size, columns)
    if columns == USUAL:  # Its rows must come from its pages.
        monkeypatch.setattr(sqlite_file.SqliteFile, '_sound_rows', None)
    with Bag(tmp_path / 'x.db3') as bag:
        assert list(bag.read(bag.topics)) == expected
        assert not bag.damage


def test_an_unusual_row_loses_none_before_or_after_it(tmp_path):
    expected = write_database(tmp_path / 'x.db3', random.Random(2), 512, USUAL)
    with contextlib.closing(sqlite3.connect(tmp_path / 'x.db3')) as database, database:
        change = "UPDATE messages SET timestamp = 'noon' WHERE timestamp = ?"
        database.execute(change, [expected.pop(1000)[1]])
    with Bag(tmp_path / 'x.db3') as bag:
        assert list(bag.read(bag.topics)) == expected
        assert len(bag.damage) == 1


@pytest.mark.parametrize('seed', range(20))
def test_packed_messages_are_those_that_were_packed(seed):
    dice = random.Random(seed)
    packer = Packer(4)
    expected = []
    for _ in range(4):
        data = dice.randbytes(20_000)
        choices = dice.choice([[0], [5], [40], [3000], [0, 11, 12, 40]])
        sizes = np.array(dice.choices(choices, k=dice.choice([1, 5, 40])))
        starts = np.cumsum([dice.choice([31, 40, 400, -20]) for _ in sizes]).clip(0)
        own = [data[start : start + size] for start, size in zip(starts, sizes, strict=True)]
        packer.add(dice.choice([own, PackedPayloads(memoryview(data), starts, sizes)]))
        expected += own
    packed = packer.finish()
    assert list(packed) == [packed[row] for row in range(len(packed))] == expected
    beginnings = [data[:12] if len(data) >= 12 else bytes(12) for data in expected]
    assert beginnings_of(packed, 12).tolist() == beginnings_of(expected, 12).tolist() == beginnings
    rows = np.flatnonzero(packed.sizes == packed.sizes[-1])
    assert list(map(bytes, packed.take(rows).matrix())) == [expected[row] for row in rows]


def test_a_message_outside_the_times_that_its_chunk_states_is_kept(robot, tmp_path):
    (source,) = robot.glob('*.mcap')
    with Bag(source) as bag:
        first_ns = bag.between_resets_ns[0][0]
        count = sum(bag.counts.values())
    data = bytearray(source.read_bytes())
    at = data.rindex(first_ns.to_bytes(8, 'little'))
    assert data[at - 9] == 8  # It begins the summary's record of the first chunk.
    data[at : at + 8] = (first_ns + 10**7).to_bytes(8, 'little')
    data[-12:-8] = bytes(4)  # The summary's checksum.
    (tmp_path / 'x.mcap').write_bytes(data)
    with open_recording(tmp_path / 'x.mcap') as run:
        assert sum(1 for _ in run.messages()) == count

import contextlib
import random
import shutil
import sqlite3

import numpy as np
import pytest
from support.bags import (
    CUSTOM,
    JOINT_STATE,
    SECOND,
    START,
    Messages,
    Stores,
    plain,
    read_directly,
    without_definitions,
)

from skelarm_recording import FormatError
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.messages.cdr import decode

ROS2 = Messages()
ROS1 = Messages(Stores.ROS1_NOETIC)


def contents(path, segment=0, **options):
    with Bag(path, **options) as bag:
        known = bag.topics.keys() - bag.undefined.keys()
        found = bag.read(known, segment)
        return [
            (name, time, plain(decode(data, bag.topics[name].schema)))
            for name, time, data in found
        ]


def numbers(path, segment=0):
    return [values['position'][0] for _, _, values in contents(path, segment)]


def small_chunks(path, messages, **options):
    """Write MCAP with the mcap library, which can leave out chunks and indexes."""
    from mcap.writer import Writer

    with path.open('wb') as file:
        writer = Writer(file, chunk_size=1000, **options)
        writer.start('ros2')
        text = ROS2.store.generate_msgdef(JOINT_STATE, ros_version=2)[0]
        schema = writer.register_schema(JOINT_STATE, 'ros2msg', text.encode())
        names = dict.fromkeys(name for name, _, _ in messages)
        channels = {name: writer.register_channel(name, 'cdr', schema) for name in names}
        for name, time, message in messages:
            data = bytes(ROS2.store.serialize_cdr(message, JOINT_STATE))
            writer.add_message(channels[name], time, data, time)
        writer.finish()
    return path


@pytest.mark.parametrize(
    ('storage', 'compression'),
    [
        *(('mcap', mode) for mode in ('', 'STORAGE', 'FILE', 'MESSAGE')),
        *(('sqlite3', mode) for mode in ('', 'FILE', 'MESSAGE')),
    ],
)
def test_every_storage_and_compression_reads_as_in_rosbags_without_metadata_too(
    tmp_path, storage, compression
):
    messages = [*ROS2.ramp(50), ('/grip', START + SECOND, ROS2.grip(3))]
    folder = ROS2.write(tmp_path / 'x', messages, storage, compression).rename(tmp_path / 'a b#?')
    expected = [(name, time, plain(message)) for name, time, message in messages]
    assert contents(folder) == expected
    (folder / 'metadata.yaml').unlink()
    assert contents(folder) == expected
    assert contents(next(folder.iterdir())) == expected


@pytest.mark.parametrize('layout', ['unchunked', 'unindexed', 'no summary', 'lz4'])
def test_mcap_reads_whatever_indexes_it_has(tmp_path, layout):
    from mcap.writer import CompressionType, IndexType

    options = {
        'unchunked': {'use_chunking': False},
        'unindexed': {'index_types': IndexType.NONE},
        'no summary': {'repeat_channels': False, 'repeat_schemas': False},
        'lz4': {'compression': CompressionType.LZ4},
    }[layout]
    path = small_chunks(tmp_path / 'x.mcap', ROS2.ramp(90), **options)
    assert numbers(path) == list(range(90))
    assert Bag(path).damage == []


def test_a_split_bag_reads_in_full_and_a_missing_file_is_named(tmp_path):
    messages = ROS2.ramp(120)
    for number in range(12):
        small_chunks(tmp_path / f'run_{number}.mcap', messages[10 * number : 10 * number + 10])
    names = ''.join(f'    - run_{number}.mcap\n' for number in range(12))
    text = f'rosbag2_bagfile_information:\n  relative_file_paths:\n{names}  files: []\n'
    (tmp_path / 'metadata.yaml').write_text(text)
    assert numbers(tmp_path) == list(range(120))
    (tmp_path / 'run_3.mcap').unlink()
    (tmp_path / 'run_11.mcap').write_bytes(b'')
    assert numbers(tmp_path) == [*range(30), *range(40, 110)]
    missing, empty = Bag(tmp_path).damage
    assert 'run_3.mcap' in missing
    assert 'run_11.mcap: the file is empty' in empty


def test_the_killed_bag_gives_its_whole_chunks(shared):
    bag = Bag(shared / 'reference/bags/killed')
    assert len(list(bag.read(bag.topics))) == sum(bag.counts.values()) == 315
    assert 'unfinished' in bag.damage[0]


@pytest.mark.parametrize('version', ['cdr_test', 'lbr_med7', '../../reference/bags/clean'])
def test_qos_is_read_from_numbers_and_from_names(shared, version):
    expected = {
        'cdr_test': {'/test_topic': (True, True)},
        'lbr_med7': {'/joint_states': (True, False)},
    }.get(version, {'/imu': (False, False), '/robot_description': (True, True)})
    topics = Bag(shared / 'public/bags' / version).topics
    assert {name: (topics[name].reliable, topics[name].latched) for name in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize('kind', ['mcap', 'ros1', 'sqlite3'])
def test_a_file_cut_anywhere_gives_what_is_whole_or_a_clear_error(tmp_path, kind):
    if kind == 'mcap':
        whole = small_chunks(tmp_path / 'x.mcap', ROS2.ramp(400))
    elif kind == 'ros1':
        whole = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(400))
    else:
        whole = next(ROS2.write(tmp_path / 'x', ROS2.ramp(400), 'sqlite3').glob('*.db3'))
    data = whole.read_bytes()
    cut = tmp_path / f'cut{whole.suffix}'
    lengths = set()
    for size in range(1, len(data), len(data) // 23):
        cut.write_bytes(data[:size])
        with contextlib.suppress(FormatError):
            found = numbers(cut)
            assert found == sorted(set(found) & set(range(400)))
            assert kind == 'sqlite3' or found == list(range(len(found)))
            assert len(found) == 400 or Bag(cut).damage
            lengths.add(len(found))
    assert len(lengths - {0, 400}) >= 4


@pytest.mark.parametrize('kind', ['mcap', 'ros1', 'sqlite3'])
def test_spoilt_bytes_never_raise_another_error(tmp_path, kind):
    from mcap.writer import CompressionType

    if kind == 'mcap':
        options = {'compression': CompressionType.NONE, 'enable_crcs': False}
        path = small_chunks(tmp_path / 'x.mcap', ROS2.ramp(30), **options)
    elif kind == 'ros1':
        path = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(30))
    else:
        path = next(ROS2.write(tmp_path / 'x', ROS2.ramp(30), 'sqlite3').glob('*.db3'))
    whole = path.read_bytes()
    chance = random.Random(1)
    read = 0
    used = [at for at in range(len(whole)) if whole[at : at + 12].strip(b' \0')]
    for _ in range(60):
        data = bytearray(whole)
        for at in chance.sample(used, 3):
            data[at] = chance.choice([0, 255, chance.randrange(256)])
        path.write_bytes(data)
        with contextlib.suppress(FormatError):
            read += bool(contents(path))
    assert read > 5


def test_a_spoilt_chunk_is_skipped_and_reported(tmp_path):
    from mcap.reader import make_reader

    path = small_chunks(tmp_path / 'x.mcap', ROS2.ramp(90))
    with path.open('r+b') as file:
        file.seek(make_reader(file).get_summary().chunk_indexes[3].chunk_start_offset + 90)
        file.write(b'spoilt')
    bag = Bag(path)
    assert 75 < len(list(bag.read(bag.topics))) < 90
    assert 'is skipped' in bag.damage[0]


def test_a_database_with_a_journal_reads_in_full_and_is_left_as_it_was(tmp_path):
    live = next(ROS2.write(tmp_path / 'live', ROS2.ramp(5), 'sqlite3').glob('*.db3'))
    with contextlib.closing(sqlite3.connect(live, isolation_level=None)) as database:
        database.execute('PRAGMA journal_mode = WAL')
        database.execute(
            'INSERT INTO messages (topic_id, timestamp, data) '
            f'SELECT topic_id, timestamp + {SECOND}, data FROM messages'
        )
        killed = shutil.copytree(live.parent, tmp_path / 'killed')
    before = {file.name: file.read_bytes() for file in killed.iterdir()}
    assert numbers(killed) == [*range(5), *range(5)]
    assert {file.name: file.read_bytes() for file in killed.iterdir()} == before


@pytest.mark.parametrize('compression', ['', 'BZ2', 'LZ4'])
def test_ros1_messages_become_ros2_ones(tmp_path, compression):
    def others(ros):
        nine = np.arange(9.0)
        roi = ros.make('sensor_msgs/RegionOfInterest', 0, 0, 0, 0, False)
        fields = 4, 6, 'plumb_bob', nine[:5], nine, nine, np.arange(12.0), 1, 1, roi
        return [
            ('/info', START + SECOND, ros.make('sensor_msgs/CameraInfo', ros.header(5), *fields)),
            ('/grip', START + 2 * SECOND, ros.grip(1)),
            ('/tick', START + 3 * SECOND, ros.make('std_msgs/Empty')),
        ]

    path = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(60) + others(ROS1), '', compression, ['/info'])
    assert contents(path) == [(n, t, plain(m)) for n, t, m in ROS2.ramp(60) + others(ROS2)]
    assert [name for name, topic in Bag(path).topics.items() if topic.latched] == ['/info']


def test_a_ros1_bag_killed_within_a_chunk_keeps_that_chunks_messages(tmp_path):
    data = ROS1.write(tmp_path / 'x.bag', ROS1.ramp(60)).read_bytes()
    size_at = data.rindex(b'size=') + 5
    index_at = data.index(b'op=\x04', size_at)
    # Until a chunk is closed, its header says that it is empty.
    active = data[:size_at] + bytes(8) + data[size_at + 8 : index_at - 20]
    (tmp_path / 'x.bag.active').write_bytes(active)
    assert numbers(tmp_path / 'x.bag.active') == list(range(59))


def test_a_bag_written_one_topic_after_another_is_read_in_order_of_time(tmp_path):
    first = ROS2.ramp(300)
    second = [('/other', time + 1, message) for _, time, message in first]
    bag = Bag(small_chunks(tmp_path / 'x.mcap', first + second))
    assert len(bag.between_resets_ns) == 1
    assert [name for name, _, _ in bag.read(bag.topics)] == ['/joint_states', '/other'] * 300


@pytest.mark.parametrize(('count', 'is_whole'), [(10, True), (20, False)])
def test_a_renamed_file_is_no_damage_if_the_stated_messages_are_there(tmp_path, count, is_whole):
    small_chunks(tmp_path / 'renamed.mcap', ROS2.ramp(10))
    (tmp_path / 'metadata.yaml').write_text(
        f'rosbag2_bagfile_information:\n  message_count: {count}\n'
        '  relative_file_paths: ["old/run 0.mcap"]\n  files: [{message_count: 10}]\n'
    )
    missing = f'{tmp_path / "run 0.mcap"} is listed in metadata.yaml, but missing'
    assert Bag(tmp_path).damage == ([] if is_whole else [missing])


@pytest.mark.parametrize(
    ('text', 'causes'),
    [
        ('- a\n' * (1 << 20), ['it is over the limit of 2 MiB']),
        ('[' * 500, ['it nests more than 32 deep']),
        ('a: "b\n', []),
    ],
    ids=['long', 'deep', 'malformed'],
)
def test_a_bag_opens_whatever_its_metadata_holds(tmp_path, text, causes):
    small_chunks(tmp_path / 'x.mcap', ROS2.ramp(10))
    (tmp_path / 'metadata.yaml').write_text(text)
    assert numbers(tmp_path) == list(range(10))
    assert Bag(tmp_path).remarks == [
        f'metadata.yaml is not checked for missing files: {cause}' for cause in causes
    ]


def test_a_reset_of_the_clock_begins_a_new_epoch(tmp_path):
    before = ROS2.ramp(33, start_ns=50 * SECOND)
    after = ROS2.ramp(20, start_ns=SECOND)
    path = small_chunks(tmp_path / 'x.mcap', before + after)
    assert numbers(path, 0) == list(range(33))
    assert numbers(path, 1) == list(range(20))


def test_reading_from_a_time_and_backwards_agrees_with_reading_all(tmp_path):
    messages = ROS2.ramp(100)
    random.Random(2).shuffle(messages)
    bag = Bag(small_chunks(tmp_path / 'x.mcap', messages))
    everything = list(bag.read(bag.topics))
    assert [time for _, time, _ in everything] == sorted(time for _, time, _ in messages)
    window = bag.entry_groups(bag.topics, 0, everything[40][1], everything[70][1])
    assert [message for run in window for message in bag.messages(run)] == everything[40:71]
    earlier = bag.entry_groups(bag.topics, 0, end_ns=everything[39][1], backwards=True)
    assert [m for run in earlier for m in bag.messages(run)[::-1]] == everything[39::-1]


def test_a_type_without_a_definition_is_named_and_can_be_supplied(tmp_path, monkeypatch):
    messages = [*ROS2.ramp(3), ('/grip', START + SECOND, ROS2.grip(3))]
    folder = ROS2.write(tmp_path / 'bag', messages, 'sqlite3')
    expected = read_directly(folder)
    assert contents(without_definitions(folder)) == expected[:3]
    assert 'acme_msgs/msg/Grip' in Bag(folder).undefined['/grip']
    assert '--msg-path' in Bag(folder).undefined['/grip']
    for name, text in CUSTOM.items():
        file = tmp_path / 'install/share' / f'{name}.msg'
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(f'\ufeff# é\n{text}'.replace('\n', '\r\n').encode())
    source = shutil.copytree(tmp_path / 'install/share/acme_msgs', tmp_path / 'src/renamed')
    (source / 'package.xml').write_text('<package><name>acme_msgs</name></package>')
    assert contents(folder, msg_paths=[tmp_path / 'src']) == expected
    monkeypatch.setenv('AMENT_PREFIX_PATH', str(tmp_path / 'install'))
    assert contents(folder) == expected


def test_idl_is_read_and_what_is_no_ros_message_is_named(tmp_path):
    from mcap.writer import Writer

    idl = 'module acme { module msg { struct Leg { long from; sequence<double> to; }; }; };'
    with (tmp_path / 'x.mcap').open('wb') as file:
        writer = Writer(file)
        writer.start('ros2')
        text = f'{"=" * 80}\nIDL: acme/msg/Leg\n{idl}\n'.encode()
        leg = writer.register_channel(
            '/leg', 'cdr', writer.register_schema('acme/msg/Leg', 'ros2idl', text)
        )
        data = b'\0\1\0\0' + np.array([7, 1], '<i4').tobytes() + np.float64(0.5).tobytes()
        writer.add_message(leg, 1, data, 1)
        writer.add_message(writer.register_channel('/web', 'json', 0), 2, b'{}', 2)
        writer.add_attachment(0, 0, 'map', 'text/plain', b'x')
        writer.finish()
    assert contents(tmp_path / 'x.mcap') == [('/leg', 1, {'from': 7, 'to': [0.5]})]
    web, attachment = Bag(tmp_path / 'x.mcap').unread_notes([])
    assert '/web is left out: it is json' in web
    assert 'attachments' in attachment


@pytest.mark.parametrize('data', [b'hello', b'\x89MCAP0\r\n', b'#ROSBAG V2.0\n\xff\xff\xff\xff'])
def test_a_file_that_is_no_bag_is_refused_by_name(tmp_path, data):
    (tmp_path / 'x.mcap').write_bytes(data)
    with pytest.raises(FormatError, match=r'x\.mcap'):
        Bag(tmp_path / 'x.mcap')

import dataclasses
import hashlib
import io
import json
import random
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skelarm_recording import FormatError, MissingFileError, Recording
from skelarm_recording.formats.sklog import document, npz, read_sklog, write_sklog
from skelarm_recording.formats.sklog_toml import read_sklog_toml, write_sklog_toml
from skelarm_recording.formats.toml_text import load_toml
from skelarm_recording.messages.topics import Topic
from skelarm_recording.recording.frames import ArrayFrames, FrameBlock, Frames
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.streams import ListTable
from skelarm_recording.robot.skeleton import Link, Skeleton

FORMS = {'npz': (write_sklog, read_sklog), 'toml': (write_sklog_toml, read_sklog_toml)}


def golden_recording():
    """What test/golden/state_log_v1.* hold. Those files are never written again."""
    channels = {
        'q': np.array([[np.nan, np.nan], [0.1, -0.2], [0.30000000000000004, 1e-300]]),
        'imu.angular_velocity.z': np.array([np.inf, -np.inf, -0.0]),
        'arm/jacobian 肘': np.arange(12.0).reshape(3, 2, 2),
        'empty': np.empty((3, 0)),
    }
    meta = {'q': {'unit': 'rad', 'label': 'joint angle', 'columns': ['shoulder', 'elbow']}}
    metadata = Metadata(
        producer='golden',
        created_at='2026-01-02T03:04:05.678901+00:00',
        description='C:\\x1 "quoted"\r\n\x1b\0',
        task='reach',
        start_ns=1_767_323_045_678_901_234,
        rate=50.0,
        clock='simulated',
        recording_id='0123abcd',
        part=2,
        began_because='the clock jumped back',
        ended_because='stopped',
        complete=False,
        urdf='<robot name="arm"/>',
        skeleton=Skeleton((Link(0.6, 1.4, 0.04, 0.3), Link(0.45, 0.9, 0.015, 0.2))).to_dict(),
        topics={'/note': Topic('/note', 'std_msgs/msg/String', 'string data\n', False, True)},
        examples={'/note': ['{"data":"a, [b]"}']},
        health={
            'topics': {'/note': {'received': 1, 'rate': 0.5, 'longest_gap': 0.0, 'lost': None}},
            'problems': [],
        },
        initial={'fiducials': True},
        extra={'gains': {'kp': [1, 2.5]}},
    )
    return Recording(ArrayFrames([0.0, 0.02, 0.1], channels, meta, [4, 5, 9]), metadata)


def assert_same(found, expected):
    assert found.metadata == expected.metadata
    assert found.channel_meta == expected.channel_meta
    assert found.channel_names == expected.channel_names
    assert found.frame_numbers.tolist() == expected.frame_numbers.tolist()
    for name in ['time', *expected.channel_names]:
        assert found.channel(name).shape == expected.channel(name).shape
        assert found.channel(name).tobytes() == expected.channel(name).tobytes()


def foreign(path, meta='', save=np.savez, **arrays):
    save(path, **{'time': np.arange(3.0), **arrays, '__meta__': np.array(meta)})
    return path


class Ramp(Frames):
    """Many frames that are never all in memory, and can be read only once."""

    def __init__(self, length):
        self.length = length
        self.shapes = {'a': (30,), 'b': ()}
        self.meta = {}
        self.passes = 0

    def blocks(self, names):
        self.passes += 1
        for first in range(0, self.length, 1000):
            rows = np.arange(first, first + 1000)
            channels = {'a': rows[:, None] + np.arange(30) / 32, 'b': -1.0 * rows}
            yield FrameBlock(2 * rows, rows / 100, channels)


@pytest.mark.parametrize('name', ['reach', 'no_skeleton'])
def test_files_of_skelarm_read_exactly(shared, name):
    folder = shared / 'reference' / 'sklog'
    expected = json.loads((folder / f'{name}.expected.json').read_text())
    recording = read_sklog(folder / f'{name}.sklog.npz')
    assert len(recording) == expected['length']
    assert recording.warnings == []
    assert recording.channel_names == expected['channel_names']
    assert recording.channel_meta == expected['channel_meta']
    for key in ('producer', 'created_at', 'extra', 'skeleton'):
        assert getattr(recording.metadata, key) == (expected[key] or type(expected[key] or {})())
    for channel, facts in expected['arrays'].items():
        values = recording.channel(channel)
        assert list(values.shape) == facts['shape']
        assert hashlib.sha256(values.tobytes()).hexdigest() == facts['sha256']


def test_the_toml_export_of_skelarm_reads_as_its_npz(shared):
    folder = shared / 'reference' / 'sklog'
    assert_same(
        read_sklog_toml(folder / 'reach.sklog.toml'), read_sklog(folder / 'reach.sklog.npz')
    )


@pytest.mark.parametrize('form', FORMS)
def test_format_version_1_still_reads(project, form):
    path = project / 'test' / 'golden' / f'state_log_v1.sklog.{form}'
    assert_same(FORMS[form][1](path), golden_recording())


def golden_recording_with_qos():
    """What test/golden/state_log_v2.sklog.npz holds. That file is never written again."""
    recording = golden_recording()
    qos = '- history: 3\n  depth: 0\n  reliability: 2\n  durability: 1'
    recording.metadata.topics['/note'] = dataclasses.replace(
        recording.metadata.topics['/note'], qos=qos
    )
    return recording


def test_format_version_2_still_reads(project):
    path = project / 'test' / 'golden' / 'state_log_v2.sklog.npz'
    assert_same(read_sklog(path), golden_recording_with_qos())


def test_a_log_has_a_version_that_releases_without_qos_refuse(tmp_path):
    write_sklog(golden_recording_with_qos(), tmp_path / 'run.npz')
    with np.load(tmp_path / 'run.npz') as arrays:
        document = load_toml(str(arrays['__meta__']))
    assert document['extra']['skelarm_recording']['version'] > 1


@pytest.mark.parametrize('form', FORMS)
def test_everything_survives_a_round_trip(tmp_path, form):
    write, read = FORMS[form]
    assert write(golden_recording(), tmp_path / 'run') == []
    assert_same(read(tmp_path / 'run'), golden_recording())
    assert [path.name for path in tmp_path.iterdir()] == ['run']


def test_numpy_reads_the_members_in_order_and_no_others(tmp_path):
    recording = golden_recording()
    write_sklog(recording, tmp_path / 'run.npz')
    with np.load(tmp_path / 'run.npz') as arrays:
        assert arrays.files == ['time', *recording.channel_names, '__meta__']
        for name in arrays.files[:-1]:
            np.testing.assert_array_equal(arrays[name], recording.channel(name))


@pytest.mark.slow
def test_the_real_skelarm_reads_what_is_written(tmp_path, skelarm):
    recording = golden_recording()
    write_sklog(recording, tmp_path / 'run.sklog.npz')
    script = """
        import json, sys
        from skelarm import StateLog
        log = StateLog.load(sys.argv[1])
        arrays = {name: values.tobytes().hex() for name, values in log.to_arrays().items()}
        print(json.dumps([arrays, log.build_skeleton().to_dict(), log.channel_meta, log.extra]))
    """
    arrays, skeleton, meta, extra = skelarm(script, tmp_path / 'run.sklog.npz')
    names = ['time', *recording.channel_names]
    assert arrays == {name: recording.channel(name).tobytes().hex() for name in names}
    assert skeleton == recording.metadata.skeleton
    assert meta == recording.channel_meta
    assert extra['skelarm_recording']['description'] == recording.metadata.description


def test_a_long_recording_is_written_in_one_pass_and_read_in_bounded_memory(tmp_path):
    ramp = Ramp(200_000)
    tracemalloc.start()
    write_sklog(Recording(ramp), tmp_path / 'long.npz')
    rows = 0
    for block in read_sklog(tmp_path / 'long.npz').grid.blocks(['b', 'a']):
        assert (block.channels['a'][:, 8] == 0.25 - block.channels['b']).all()
        assert (block.numbers == -2 * block.channels['b']).all()
        rows += len(block.times)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ramp.passes == 1
    assert rows == 200_000
    assert peak < (tmp_path / 'long.npz').stat().st_size / 4


def test_members_past_the_limit_of_plain_zip_use_zip64(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, 'ZIP64_LIMIT', 10_000)
        write_sklog(Recording(Ramp(1000)), tmp_path / 'big.npz')
    assert b'PK\x06\x06' in (tmp_path / 'big.npz').read_bytes()
    with np.load(tmp_path / 'big.npz') as arrays:
        assert arrays['b'][999] == read_sklog(tmp_path / 'big.npz').channel('b')[999] == -999


def test_a_source_with_fewer_frames_than_it_claims_is_an_error(tmp_path):
    frames = ArrayFrames([0, 1], {'short': np.zeros(1)})
    with pytest.raises(FormatError, match='channel short'):
        write_sklog(Recording(frames), tmp_path / 'run.npz')


@pytest.mark.slow
def test_any_frame_numbers_survive_or_are_reported(tmp_path, monkeypatch):
    numbers = np.random.default_rng(1).integers(-3, 4, 500).cumsum()
    recording = Recording(ArrayFrames(np.arange(500), numbers=numbers))
    monkeypatch.setattr('skelarm_recording.recording.frames.BLOCK_BYTES', 100)
    assert write_sklog(recording, tmp_path / 'run.npz') == []
    assert read_sklog(tmp_path / 'run.npz').frame_numbers.tolist() == numbers.tolist()
    monkeypatch.setattr(document, 'MAX_FRAME_STEPS', 10)
    assert 'too irregular' in write_sklog(recording, tmp_path / 'run.npz')[0]
    assert read_sklog(tmp_path / 'run.npz').frame_numbers.tolist() == list(range(500))


def test_what_the_format_cannot_hold_is_noted_and_the_rest_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(document, 'MAX_DOCUMENT_CHARS', 1000)
    names = ['time', 'time_', '__meta__', 'a', 'a.npy', 'nul\0', 'file', 'allow_pickle']
    frames = ArrayFrames([0.0], {name: np.array([i]) for i, name in enumerate(names)})
    metadata = Metadata(
        health={'rate': None},
        extra={'odd': [None]},
        examples={'/map': ['0' * 2000], '/note': ['kept']},
    )
    recording = Recording(frames, metadata, tables={'/imu': ListTable(['frame'], [])})
    notes = '\n'.join(write_sklog(recording, tmp_path / 'run.npz'))
    for expected in ('left out /imu', "'time' is stored as 'time__'", 'odd[0]', 'examples./map'):
        assert expected in notes
    found = read_sklog(tmp_path / 'run.npz')
    assert [found.channel(name)[0] for name in found.channel_names] == list(range(len(names)))
    assert found.metadata.examples == {'/note': ['kept']}


@pytest.mark.parametrize('save', [np.savez, np.savez_compressed])
def test_other_number_types_and_orders_read_as_floats(tmp_path, save):
    matrix = np.asfortranarray(np.arange(12.0).reshape(3, 2, 2))
    arrays = {'f': np.float32([1, 2, 3]), 'b': np.array([True] * 3), 'm': matrix}
    arrays['big_endian'] = np.arange(3, dtype='>i2')
    recording = read_sklog(foreign(tmp_path / 'a.npz', b'producer = "x"', save, **arrays))
    (block,) = recording.grid.blocks(list(arrays))
    for name, values in arrays.items():
        assert recording.channel(name).dtype == block.channels[name].dtype == np.float64
        assert recording.channel(name).tolist() == block.channels[name].tolist() == values.tolist()
    assert recording.metadata.producer == 'x'
    assert recording.warnings == []


def test_members_that_are_not_channels_are_left_out_by_name(tmp_path):
    meta = 'schema_version = 99\ncreated_at = 2026-01-02T03:04:05Z\nextra = 3'
    odd = {'short': np.zeros(2), 'long': np.zeros(4), 'point': 1.0, 'words': list('abc')}
    path = foreign(tmp_path / 'a.npz', meta, good=np.ones(3), **odd)
    with zipfile.ZipFile(path, 'a') as archive:
        archive.writestr('README.txt', 'hello')
    recording = read_sklog(path)
    assert recording.channel_names == ['good']
    assert recording.metadata.created_at == '2026-01-02T03:04:05+00:00'
    for name in [*odd, 'README.txt', 'schema_version', 'extra']:
        assert sum(name in warning for warning in recording.warnings) == 1


def test_bad_files_are_refused_with_their_name_and_the_cause(tmp_path):
    whole = foreign(tmp_path / 'whole.npz').read_bytes()
    for name, content in {'empty': b'', 'text': b'time,q\n0,1\n', 'cut': whole[:-30]}.items():
        (tmp_path / f'{name}.npz').write_bytes(content)
    np.savez(tmp_path / 'plain.npz', time=np.zeros(3))
    np.savez(tmp_path / 'timeless.npz', __meta__=np.array(''))
    foreign(tmp_path / 'pickle.npz', q=np.array([{}, {}, {}]))
    foreign(tmp_path / 'toml.npz', 'a = ')
    foreign(tmp_path / 'later.npz', '[extra.skelarm_recording]\nversion = 3')
    causes = {
        'empty': 'empty',
        'text': 'not a state log',
        'cut': 'cut off',
        'plain': '__meta__',
        'timeless': 'named time',
        'pickle': 'pickled',
        'toml': 'not valid TOML',
        'later': 'upgrade',
    }
    for name, cause in causes.items():
        with pytest.raises(FormatError, match=f'{name}.npz: .*{cause}'):
            read_sklog(tmp_path / f'{name}.npz')
    with pytest.raises(MissingFileError):
        read_sklog(tmp_path / 'absent.npz')


@pytest.mark.parametrize(
    'data', ['time = [0, 1]\nq = [[1], [2, 3]]', 'time = [0, "1"]', 'q = [1]']
)
def test_a_malformed_toml_export_is_refused(tmp_path, data):
    (tmp_path / 'run.toml').write_text(f'[data]\n{data}\n')
    with pytest.raises(FormatError, match=r'run\.toml: .*numbers'):
        read_sklog_toml(tmp_path / 'run.toml')


def test_a_zip_bomb_is_refused_before_it_is_inflated(tmp_path, monkeypatch):
    path = foreign(tmp_path / 'bomb.npz', '', np.savez_compressed, q=np.zeros((3, 1 << 20)))
    assert len(read_sklog(path)) == 3
    monkeypatch.setattr(npz, 'MAX_INFLATED_BYTES', 1 << 20)
    with pytest.raises(FormatError, match='would inflate to 24 MiB'):
        read_sklog(path)


@pytest.mark.parametrize('shape', [(1 << 40,), (3, 0, 1 << 40), (-3, -0)])
def test_a_shape_that_lies_is_refused(tmp_path, shape):
    header = io.BytesIO()
    fields = {'descr': '<f8', 'fortran_order': False, 'shape': shape}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(foreign(tmp_path / 'a.npz'), 'a') as archive:
        archive.writestr('q.npy', header.getvalue())
    with pytest.raises(FormatError, match=r'q\.npy'):
        read_sklog(tmp_path / 'a.npz')


@pytest.mark.slow
@pytest.mark.parametrize('compressed', [False, True])
def test_a_damaged_file_is_refused_or_gives_only_true_values(tmp_path, compressed):
    truth = golden_recording()
    path = tmp_path / 'run.npz'
    write_sklog(truth, path)
    if compressed:
        with np.load(path) as arrays:
            members = dict(arrays)
        np.savez_compressed(path, **members)
    original = path.read_bytes()
    rng = random.Random(3)
    refused = 0
    for _ in range(400):
        damaged = bytearray(original)
        for _ in range(rng.choice([1, 1, 4])):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.choice([1, 1, 1, 0, 9])] = rng.randbytes(1)
        path.write_bytes(damaged)
        try:
            with read_sklog(path) as found:
                for name in {'time', *found.channel_names} & {'time', *truth.channel_names}:
                    assert found.channel(name).tobytes() == truth.channel(name).tobytes()
        except FormatError:
            refused += 1
    assert refused > 200


@pytest.mark.slow
def test_threads_read_one_recording_at_once_until_it_is_closed(tmp_path):
    values = np.random.default_rng(0).normal(size=(3, 100_000))
    recording = read_sklog(foreign(tmp_path / 'a.npz', '', np.savez_compressed, q=values))
    with ThreadPoolExecutor(4) as pool:
        assert all((found == values).all() for found in pool.map(recording.channel, 'q' * 8))
    recording.close()
    with pytest.raises(FormatError, match='closed'):
        recording.channel('q')


PATH_NAMES = ['../../up', '/etc/x', 'a/../../b', '..\\up', 'C:x', 'a\0b', 'escaped=%2Fetc%2Fx']


@pytest.mark.parametrize('form', FORMS)
def test_a_name_like_a_path_is_escaped_and_reads_back(tmp_path, form):
    write, read = FORMS[form]
    channels = {name: np.array([float(i)]) for i, name in enumerate(PATH_NAMES)}
    source = Recording(ArrayFrames([0.0], channels, {'../../up': {'unit': 'm'}}))
    assert write(source, tmp_path / 'run') == []
    assert_same(read(tmp_path / 'run'), source)
    if form == 'npz':
        with zipfile.ZipFile(tmp_path / 'run') as archive:
            assert archive.namelist()[1] == 'escaped=..%2F..%2Fup.npy'
            assert not set('/\\:\0') & set(''.join(archive.namelist()))


def test_names_that_were_stored_unescaped_read_as_they_are(tmp_path):
    names = ['../../up', '/etc/x', '..%2Fup', '100%', 'escaped=x']
    path = foreign(tmp_path / 'a.npz', b'', np.savez, **dict.fromkeys(names, np.zeros(3)))
    assert read_sklog(path).channel_names == names

"""Archives of lac-data, of tar, and of ours."""

import hashlib
import io
import json
import math
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import golden
from support.harness import Harness, noise, same
from support.peers import run_under

from skelarm_recording import FormatError, MissingFileError, open_recording
from skelarm_recording.formats.lac.manifest import member_stem
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.writing.recording_writer import RecordingWriter
from skelarm_recording.writing.recovery.recover import recover
from skelarm_recording.writing.rewriting import save_archive


@pytest.fixture(scope='module')
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp('ours')
    return folder / 'run.lac', golden.record(folder)


def reshaped(archive, form, folder):
    """Return the archive in another form that people keep it in."""
    if form == 'as written':
        return archive
    if form == 'rewritten':
        assert save_archive(open_recording(archive), folder / 'new.lac') == []
        return folder / 'new.lac'
    unpacked = folder / 'top'
    unpacked.mkdir()
    subprocess.run(['tar', '-xzf', archive, '-C', unpacked], check=True)
    if form == 'images layout' and (unpacked / 'cameras').exists():
        (unpacked / 'cameras').rename(unpacked / 'images')
    if form == 'folder':
        return unpacked
    where = ['-C', folder, 'top'] if form == 'under a folder' else ['-C', unpacked, '.']
    subprocess.run(
        ['tar', '-cf' if form == 'plain tar' else '-czf', folder / 'new.lac', *where], check=True
    )
    return folder / 'new.lac'


FORMS = ['as written', 'folder', 'repacked', 'under a folder', 'plain tar', 'rewritten']


def assert_table(table, expected):
    rows = [[None if cell != cell else cell for cell in row] for row in table.rows()]
    width = len(expected['columns'])
    assert table.columns[:width] == expected['columns']
    for row, wanted in zip(rows, expected['rows'], strict=True):
        # pandas, which gave the expected values, misreads last digits.
        assert row[:width] == [pytest.approx(c, 1e-12) if type(c) is float else c for c in wanted]


@pytest.mark.parametrize('form', [*FORMS, 'images layout'])
@pytest.mark.parametrize('name', ['two_cameras_png', 'one_camera_jpg', 'no_cameras'])
def test_the_reference_archives_read_as_lac_data_reads_them(shared, tmp_path, name, form):
    folder = shared / 'reference' / 'lac'
    expected = json.loads((folder / f'{name}.expected.json').read_text())
    run = open_recording(reshaped(folder / f'{name}.lac', form, tmp_path))
    assert run.warnings == []
    assert run.metadata.initial == expected['initial']
    assert run.metadata.extra['lac'].items() >= expected['metadata'].items()
    assert_table(run.frame_table, expected['frames'])
    assert_array_equal(run.times, run.channel('mission_time'))
    assert list(run.cameras) == expected['cameras']
    assert run.tables.keys() == expected['custom_records'].keys()
    for record, table in expected['custom_records'].items():
        assert_table(run.tables[record], table)
    for camera, table in expected['camera_frames'].items() if form != 'rewritten' else ():
        assert_table(run.camera(camera).table, table)
    for wanted in reversed(expected['images']):
        camera = run.camera(wanted['camera'])
        index = list(camera.frames).index(wanted['frame'])
        pixels = camera.semantic(index) if wanted['kind'] == 'semantic' else camera[index]
        assert [list(pixels.shape), str(pixels.dtype)] == [wanted['shape'], wanted['dtype']]
        assert pixels.mean() == pytest.approx(wanted['mean'], abs=0.05)
        assert 'jpg' in name or hashlib.sha256(pixels.tobytes()).hexdigest() == wanted['sha256']


def assert_is_golden(run, sent):
    assert run.warnings == []
    assert run.metadata.description == 'golden'
    assert run.metadata.urdf
    assert [m.topic for m in run.messages()] == [topic for topic, _ in sent]
    assert same([m.values for m in run.messages()], [values for _, values in sent])
    assert_array_equal(run.times, np.arange(5) / 10)
    assert_array_equal(run.channel('q')[:, 0], np.arange(5) / 3)
    assert_array_equal(run.camera('/cam/image_raw')[3], golden.pixels(3))
    table = run.table('/a/report')
    assert list(table['note']) == golden.NOTES
    assert list(table['frame']) == [0, 1, 2, 3, 4]
    assert table['serial'][0] == 2**64 - 1
    assert table['frame_'][0] == -(2**63)


@pytest.mark.parametrize('form', FORMS)
def test_every_value_in_our_archive_survives(ours, tmp_path, form):
    assert_is_golden(open_recording(reshaped(ours[0], form, tmp_path)), ours[1])


@pytest.mark.slow
def test_opening_our_archive_does_not_import_the_slow_text_decoder(project, ours):
    code = (
        'import sys; from skelarm_recording import open_recording; '
        "print(open_recording(sys.argv[1]).metadata.extra['lac']['description'], "
        "'bs4' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, '-c', code, ours[0]], cwd=project, text=True)
    assert output.split() == ['golden', 'False']


def test_the_golden_archive_of_version_1_opens_whole(project, ours):
    run = open_recording(project / 'test' / 'golden' / 'archive_v1.lac')
    assert_is_golden(run, ours[1])
    assert run.metadata.health['topics']['/joint_states']['received'] == 5


def test_the_golden_unfinished_recording_of_version_1_recovers_whole(project, ours, tmp_path):
    folder = project / 'test' / 'golden' / 'journal_v1.unfinished'
    _, archive = recover(shutil.copytree(folder, tmp_path / folder.name))
    assert_is_golden(open_recording(archive), ours[1])


def test_tar_and_pandas_read_our_archive(ours):
    with tarfile.open(ours[0]) as tar:
        tables = {m.name: pd.read_csv(tar.extractfile(m)) for m in tar if m.name.endswith('.csv')}
        assert all(m.name.endswith('.csv') for m in tar if m.name.startswith('custom/'))
    assert list(tables['frames.csv']['mission_time']) == [0, 0.1, 0.2, 0.3, 0.4]
    assert tables['custom/a-report.csv']['note'][3] == golden.NOTES[3]
    assert json.loads(tables['custom/joint_states.csv']['position'][1]) == [1 / 3, 0]
    assert subprocess.run(['gzip', '-t', '-S', '.lac', ours[0]]).returncode == 0


def test_the_real_lac_data_reads_our_archive(ours):
    script = """
        import json, sys
        from lac_data import FrameDataReader, PlaybackAgent
        agent = PlaybackAgent(sys.argv[1])
        agent.set_frame(4)
        images = {name: image.tolist() for name, image in agent.input_data()['Grayscale'].items()}
        records = sorted(FrameDataReader(sys.argv[1]).custom_records)
        print(json.dumps([images, agent.get_mission_time(), records]))
    """
    images, time, records = run_under('LAC_DATA_PYTHON', script, ours[0])
    assert images['cam-image_raw'] == golden.pixels(4).tolist()
    assert images['depth-image_raw'] == golden.pixels(1, (3, 4)).tolist()
    assert time == 0.4
    assert records == ['a-report', 'joint_states', 'robot_description']


def test_reading_from_a_time_and_backwards_follows_arrival(tmp_path):
    harness = Harness(tmp_path)
    dice = np.random.default_rng(0)
    for step in range(900):
        harness.at(10 + step / 1000).send('/pose', stamp=10 + step / 1000 - dice.uniform(0, 0.14))
    log = harness.save().log
    times = [10**10 + step * 10**6 for step in range(900)]
    assert [m.receive_ns for m in log.read(['/pose'])] == times
    assert [m.receive_ns for m in log.read(['/pose'], times[500])] == times[500:]
    assert [m.receive_ns for m in log.before('/pose', times[600])] == times[599::-1]


NAMES = [
    'a.x',
    'a.y',
    '../../up',
    '/a/b',
    '/a_b',
    '/a-b',
    'a-b',
    'A-B',
    '',
    '.',
    'é' * 300,
    'x\n"y"',
]


def test_any_name_gets_a_member_of_its_own_inside_the_archive(tmp_path):
    writer = RecordingWriter({'lac': tmp_path / 'run.lac'}, Metadata())
    for number, name in enumerate(NAMES):
        writer.write_record(name, number, {'frame': 'mine', name: number})
        writer.write_image(name, number, None, noise(number))
    writer.close()
    with tarfile.open(tmp_path / 'run.lac') as tar:
        members = [name for name in tar.getnames() if name.startswith(('custom', 'cameras'))]
    assert len({name.lower() for name in members}) == 3 * len(NAMES)
    assert not any(
        part.startswith('.') or len(part.encode()) > 255 for m in members for part in m.split('/')
    )
    assert all(name.count('.') == 1 for name in members if name.startswith('custom'))
    for form in ('as written', 'folder'):
        run = open_recording(reshaped(tmp_path / 'run.lac', form, tmp_path))
        for number, name in enumerate(NAMES):
            assert list(run.tables[name].rows()) == [[number, 'mine', number]]
            assert_array_equal(run.cameras[name][0], noise(number))
    assert [member_stem(name) for name in ('/a/b', '/a_b', '/a-b')] == ['a-b', 'a_b', 'a%2Db']


def test_a_record_keeps_nan_empty_text_and_absence_apart(tmp_path):
    writer = RecordingWriter({'lac': tmp_path / 'run.lac'}, Metadata())
    rows = [
        {'a': math.nan},
        {'a': ''},
        {'b': 2**70},
        {'a': np.float32(0.5), 'b': np.True_},
        {'a': '7'},
    ]
    for row in rows:
        writer.write_record('r', 1, row)
    writer.close()
    expected = [
        [1, math.nan, None],
        [1, '', None],
        [1, None, 2**70],
        [1, 0.5, True],
        [1, '7', None],
    ]
    assert same(list(open_recording(tmp_path / 'run.lac').tables['r'].rows()), expected)


@pytest.mark.parametrize(
    'content',
    [
        b'frame,x,mission_time,tag\n1,0.5,2,007\n2,,3,NA\n',
        b'\xef\xbb\xbfFrame;X;Mission_Time;tag\r\n1;0,5;2;007\r\n\r\n2;;3;NA\r\n',
        b'My run\n\nframe\t x\t Mission Time\ttag\n1\t 0.5\t 2\t007\n2\t\t3\tNA',
        'frame,x,mission_time,tag,\n1,0.5,2,007,\n2,,3,NA,\n,,,,\n'.encode('utf-16'),
    ],
)
def test_a_frames_csv_saved_by_a_spreadsheet_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / 'frames.csv').write_bytes(content)
    run = open_recording(tmp_path)
    assert_array_equal(run.to_dataframe(), [[2, 0.5, 2], [3, np.nan, 3]])
    assert list(run.frame_table.to_dataframe()['tag']) == ['007', 'NA']


def test_what_is_no_archive_is_refused_with_the_file_and_the_cause(tmp_path):
    other = io.BytesIO()
    with tarfile.open(fileobj=other, mode='w:gz') as tar:
        tar.addfile(tarfile.TarInfo('notes.txt'))
    cases = {
        b'': 'empty',
        b'hello' * 200: 'not a tar',
        b'\x1f\x8b': 'cut off',
        other.getvalue(): 'no frames.csv',
    }
    for content, cause in cases.items():
        (tmp_path / 'x.lac').write_bytes(content)
        with pytest.raises(FormatError, match=f'x.lac.*{cause}'):
            open_recording(tmp_path / 'x.lac')
    with pytest.raises(MissingFileError, match=r'gone\.lac'):
        open_recording(tmp_path / 'gone.lac')


def test_a_later_format_version_asks_for_an_upgrade(ours, tmp_path):
    folder = reshaped(ours[0], 'folder', tmp_path)
    manifest = folder / 'skelarm_recording' / 'manifest.json'
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), 'version': 99}))
    with pytest.raises(FormatError, match=r'version is 99.*upgrade'):
        open_recording(folder)

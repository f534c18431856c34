import contextlib
import json

import numpy as np
import pytest
from support.peers import run_under
from support.toolkit_answers import answers

from skelarm_recording import FormatError, MissingFileError, RecordingWarning
from skelarm_recording.formats.rrd.store import RrdStore
from skelarm_recording.testing import reader

rr = pytest.importorskip('rerun')

ANSWER_SCRIPT = """
    import json, sys
    project, module, path, tables, timelines = sys.argv[1:]
    sys.path[:0] = [project, project + '/test']
    from support.toolkit_answers import answers
    reader = __import__(module, fromlist=['reader']).reader
    print(json.dumps(answers(reader, path, json.loads(tables), json.loads(timelines))))
"""
TABLES = [
    {},
    {'index': 'sim_time', 'step': 0.3},
    {'index': 'sim_time', 'contents': '/arm/**', 'fill_latest_at': False},
    {'index': 'sim_time', 'contents': ['/arm/**', '-/arm/j2'], 'step': 0.07},
    {'index': 'tick', 'contents': ['/arm/j10', '/note']},
    {'index': 'wall', 'contents': '/arm/j2', 'step': 0.5},
    {'index': 'sim_time', 'contents': '/nothing', 'step': 0.1},
    {'index': 'sim_time', 'contents': '/arm/j2', 'step': 0},
    {'index': 'no_such'},
]


@contextlib.contextmanager
def logging_to(path):
    stream = rr.RecordingStream('test')
    stream.save(path)
    yield stream
    stream.disconnect()


@pytest.fixture(scope='module')
def tangled(tmp_path_factory):
    """Rows out of order and at equal times, over several chunks and timelines."""
    path = tmp_path_factory.mktemp('rrd') / 'tangled.rrd'
    random = np.random.default_rng(1)
    with logging_to(path) as stream:
        stream.log('goal', rr.Points3D([[1, 2, 3]]), static=True)
        for tick in range(60):
            stream.set_time('sim_time', duration=int(random.integers(20)) / 20)
            stream.set_time('tick', sequence=tick)
            stream.set_time('wall', timestamp=1_700_000_000 + tick / 8)
            stream.log('arm/j2', rr.Scalars(random.normal()))
            if tick % 3 == 0:
                stream.log('arm/j10', rr.Scalars(random.normal(size=2)))
                stream.log('arm', rr.Transform3D(translation=random.normal(size=3)))
            if tick % 7 == 0:
                stream.log('note', rr.TextLog(f'at {tick}'))
                stream.log('Cloud', rr.Points3D(random.normal(size=(2 + tick % 3, 3))))
                stream.flush()
    return path


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore:.*is unfinished')
@pytest.mark.parametrize('name', ['sim_run', 'killed_writer'])
@pytest.mark.parametrize('sdk', ['installed', 'older'])
def test_reference_files_give_what_the_toolkit_gave(shared, project, name, sdk):
    path = shared / 'reference' / 'rrd' / f'{name}.rrd'
    expected = json.loads(path.with_suffix('.expected.json').read_text())
    tables = [table['kwargs'] for table in expected['to_dataframe']]
    if sdk == 'installed':
        found = answers(reader, path, tables)
    else:
        words = (project, 'skelarm_recording.testing', path, json.dumps(tables), '["default"]')
        found = run_under('ARTEFACTS_PYTHON', ANSWER_SCRIPT, *words)
    assert found == {key: expected[key] for key in found}


@pytest.mark.slow
def test_answers_equal_the_real_toolkits_on_tangled_rows(tangled, project):
    timelines = ['default', 'tick', 'wall', 'no_such']
    words = (
        project,
        'artefacts_toolkit_rerun',
        tangled,
        json.dumps(TABLES),
        json.dumps(timelines),
    )
    expected = run_under('ARTEFACTS_PYTHON', ANSWER_SCRIPT, *words)
    found = answers(reader, tangled, TABLES, timelines)
    for ours, theirs in zip(found.pop('to_dataframe'), expected.pop('to_dataframe'), strict=True):
        assert ours == theirs
    assert found == expected


def test_data_that_waits_on_disk_reads_like_data_in_memory(tangled):
    assert answers(reader, RrdStore(tangled, 0), TABLES) == answers(reader, tangled, TABLES)


def test_equal_times_keep_log_order_and_the_final_message_is_the_latest(tmp_path):
    with logging_to(tmp_path / 'a.rrd') as stream:
        for time, value in [(2, 1), (1, 2), (2, 3), (0, 4)]:
            stream.set_time('t', duration=time)
            stream.log('v', rr.Scalars(value))
            stream.flush()
    run = reader.load(tmp_path / 'a.rrd')
    times, values = reader.get_column(run, '/v:Scalars:scalars')
    assert times.tolist() == [0, 1, 2, 2]
    assert values.tolist() == [4, 2, 1, 3]
    assert reader.get_final_message(run, 'v:Scalars:scalars') == 3
    assert reader.to_dataframe(run).values.tolist() == [[0, 4], [1, 2], [2, 3]]


def test_rows_that_lack_a_field_are_skipped(tmp_path):
    with logging_to(tmp_path / 'a.rrd') as stream:
        stream.set_time('t', duration=0)
        stream.log('base', rr.Transform3D(translation=[1, 2, 3], quaternion=[0, 0, 0, 1]))
        stream.set_time('t', duration=1)
        stream.log('base', rr.Transform3D.from_fields(quaternion=[0, 0, 1, 0]))
    run = reader.load(tmp_path / 'a.rrd')
    assert reader.get_column(run, '/base:Transform3D:translation')[0].tolist() == [0]
    assert reader.get_final_message(run, '/base:Transform3D:translation').tolist() == [1, 2, 3]
    assert reader.get_message_count(run, 'base') == 2


def test_a_column_both_static_and_timed_gives_its_timed_rows_everywhere(tmp_path):
    with logging_to(tmp_path / 'a.rrd') as stream:
        stream.log('v', rr.Scalars(9), static=True)
        stream.set_time('t', duration=1)
        stream.log('v', rr.Scalars(1))
    assert reader.get_column(tmp_path / 'a.rrd', '/v:Scalars:scalars')[1].tolist() == [1]
    assert reader.to_dataframe(tmp_path / 'a.rrd').values.tolist() == [[1, 1]]


@pytest.mark.filterwarnings('ignore:Recursive clears')
def test_a_cleared_entity_stops_holding_its_value(tmp_path):
    with logging_to(tmp_path / 'a.rrd') as stream:
        for time, entity, data in [
            (0, 'a/b', rr.Scalars(1)),
            (1, 'a', rr.Clear(recursive=False)),
            (2, 'a', rr.Clear(recursive=True)),
            (3, 'a/b', rr.Scalars(2)),
        ]:
            stream.set_time('t', duration=time)
            stream.log(entity, data)
    table = reader.to_dataframe(tmp_path / 'a.rrd', '/a/b', step=1)
    np.testing.assert_array_equal(table['/a/b:Scalars:scalars'], [1, 1, np.nan, 2])


def test_step_counts_ticks_on_a_sequence_timeline(tangled):
    table = reader.to_dataframe(tangled, '/arm/j2', index='tick', step=20)
    assert table['tick'].tolist() == [0, 20, 40, 60]
    with pytest.raises(ValueError, match='whole number'):
        reader.to_dataframe(tangled, index='tick', step=0.5)


def test_a_negative_step_gives_no_rows_and_a_tiny_one_is_refused(tangled):
    assert len(reader.to_dataframe(tangled, step=-0.1)) == 0
    with pytest.raises(ValueError, match='the limit is'):
        reader.to_dataframe(tangled, step=1e-9)


def test_the_leading_slash_is_optional_and_subtrees_are_counted(tangled):
    assert reader.get_columns(tangled, 'arm/j2') == ['/arm/j2:Scalars:scalars']
    assert reader.get_columns(tangled, '/arm/**') == []
    assert reader.get_message_count(tangled, '/arm/**') == 100
    assert reader.get_message_count(tangled, '/missing') == 0


def test_a_wrong_column_name_suggests_the_right_one(tangled):
    with pytest.raises(KeyError, match='try /arm/j2:Scalars:scalars'):
        reader.get_column(tangled, '/arm/j2:Scalar:scalar')
    with pytest.raises(ValueError, match='/entity:Archetype:field'):
        reader.get_final_message(tangled, '/arm/j2')


def test_a_cut_file_gives_its_whole_chunks_and_a_warning(tangled, tmp_path):
    (tmp_path / 'cut.rrd').write_bytes(tangled.read_bytes()[: tangled.stat().st_size // 3])
    with pytest.warns(RecordingWarning, match='unfinished'):
        assert 0 < reader.get_message_count(tmp_path / 'cut.rrd', '/arm/j2') < 60


@pytest.mark.parametrize('content', [b'', b'not a recording at all', b'RRF2' + b'\xff' * 60])
def test_a_bad_file_raises_both_our_error_and_the_toolkits(tmp_path, content):
    (tmp_path / 'bad.rrd').write_bytes(content)
    with pytest.raises(RuntimeError, match=r'bad\.rrd') as raised:
        reader.load(tmp_path / 'bad.rrd')
    assert isinstance(raised.value, FormatError)


def test_a_missing_file_raises_both_our_error_and_the_toolkits(tmp_path):
    with pytest.raises(ValueError, match=r'none\.rrd') as raised:
        reader.load(tmp_path / 'none.rrd')
    assert isinstance(raised.value, MissingFileError)

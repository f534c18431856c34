import csv
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skelarm_recording import FormatError, ParameterError, Recording, RecordingWarning
from skelarm_recording.formats.csv_log import (
    CsvOptions,
    dialect,
    read_csv_log,
    write_csv_log,
    write_csv_table,
)
from skelarm_recording.recording.frames import STANDARD_CHANNELS, ArrayFrames
from skelarm_recording.recording.streams import ListTable

CLEAN = """time,hip_position,knee_position,knee_velocity,load,mode
2.0,0.5,-1.25,0.1,1234.5,idle
2.01,0.625,-1.5,,2e-05,café
2.02,0.75,-1.75,0.3,12.5,move
"""
EUROPEAN = CLEAN.replace(',', ';').replace('.', ',')
HEADER, _, BODY = CLEAN.partition('\n')


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / 'log.csv'
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_csv_log(path, CsvOptions(**options))

    return read


@pytest.mark.parametrize(
    'content',
    [
        CLEAN,
        EUROPEAN,
        EUROPEAN.replace('1234,5', '1.234,5'),
        EUROPEAN.replace('1234,5', '1\u00a0234,5').replace('2e-05', '2.0E-05'),
        EUROPEAN.replace(';', '\t').encode('utf-16'),
        CLEAN.encode('utf-16-le'),
        CLEAN.replace('\n', '\r\n').encode('utf-16-be'),
        'sep=;\n' + EUROPEAN,
        ''.join('"' + line.replace(';', '","') + '"\n' for line in EUROPEAN.splitlines()),
        CLEAN.replace(',', '|'),
        CLEAN.replace(',', ', '),
        CLEAN.replace(',,', ',nan,').replace(',', '   '),
        CLEAN.replace(',,', ',N/A,').replace('-1', '\u22121'),
        CLEAN.replace('\n', '\r\n').encode('utf-8-sig'),
        CLEAN.replace('\n', '\r').encode('cp1252'),
        CLEAN.replace('\n', ',\n'),
        CLEAN.replace('\n', '\n\n,,,,,\n'),
        'Leg test 3, 2026\n\nRate,100,,,,\n' + CLEAN,
        '# made by a script\n# ' + CLEAN + '# the end\n',
        CLEAN.replace('2.02', f'{HEADER}\n2.02'),
        f'{HEADER}\ns,rad,rad,rad/s,N,\n{BODY}',
        CLEAN.replace('time', 'TIME (s)'),
        CLEAN + '\0' * 50,
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content):
    log = read(content)
    assert log.metadata.start_ns == 2 * 10**9
    assert log.times.tolist() == [0, 0.01, 0.02]
    assert log.channel_names == ['q', 'dq', 'load']
    assert log.channel_meta['q']['columns'] == ['hip', 'knee']
    assert log.channel('q').tolist() == [[0.5, -1.25], [0.625, -1.5], [0.75, -1.75]]
    assert_array_equal(log.channel('dq'), [[math.nan, 0.1], [math.nan] * 2, [math.nan, 0.3]])
    assert log.channel('load').tolist() == [1234.5, 2e-5, 12.5]
    assert log.table('text')['mode'].tolist() == ['idle', 'café', 'move']
    assert log.warnings == []


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-16', 'utf-16-be'])
@pytest.mark.parametrize('bytes_inside', [1, 2, 3])
def test_a_character_across_the_edge_of_the_encoding_sample_is_read(read, encoding, bytes_inside):
    start = ('\ufeff' if encoding == 'utf-16-be' else '') + 'time,x,mode\n0,1,café\n'
    rows = ''.join(f'0.5,2,{"a" * 1000}\n' for _ in range(260 if encoding == 'utf-8' else 130))
    start += rows + '0.75,3,'
    room = dialect.SAMPLE_BYTES - bytes_inside - len(start.encode(encoding))
    assert room > 0
    word = 'a' * (room if encoding == 'utf-8' else room // 2) + '\U0001f916'
    modes = read(f'{start}{word}\n'.encode(encoding)).table('text')['mode'].tolist()
    assert modes[0] == 'café'
    assert modes[-1] == word


def test_a_unit_in_full_width_brackets_is_converted(read):
    log = read('time,hip_position\uff08deg\uff09\n0,180\n0.1,90\n')
    assert_allclose(log.channel('q'), [[math.pi], [math.pi / 2]])


@pytest.mark.slow
def test_the_tiago_log_has_the_values_that_pandas_reads(shared):
    path = shared / 'public/csv/tiago_position.csv'
    log = read_csv_log(path)
    table = pd.read_csv(path, dtype=object).astype(float)
    assert_array_equal(log.times, table['t'])
    assert_array_equal(log.channel('q'), table.iloc[:, 1:])
    assert log.channel_meta['q']['columns'][:2] == ['torso_lift_joint', 'arm_1_joint']


def test_the_ur_log_has_the_values_that_pandas_reads(shared):
    path = shared / 'public/csv/ur_rtde_robot_data.csv'
    log = read_csv_log(path)
    table = pd.read_csv(path, sep=' ', dtype=object).astype(float)
    assert_allclose(log.times + log.metadata.start_ns / 1e9, table['timestamp'], atol=1e-9, rtol=0)
    for channel, stem in {'q': 'actual_q', 'dq': 'actual_qd', 'target_q': 'target_q'}.items():
        assert_array_equal(log.channel(channel), table.filter(regex=rf'^{stem}_\d'))
    assert log.to_dataframe().shape == table.shape


@pytest.mark.parametrize(
    ('name', 'first', 'second', 'start_ns'),
    [
        ('Time (ms)', '10', '260', 10**7),
        ('time_us', '0', '250000', 0),
        ('millis', '0', '250', 0),
        ('robotTime', '4.5', '4.75', 45 * 10**8),
        ('stamp', '1700000000000', '1700000000250', 17 * 10**17),
        ('%time', '1700000000000000001', '1700000000250000001', 17 * 10**17 + 1),
        ('t', '1700000000.000000001', '1700000000.250000001', 17 * 10**17 + 1),
        ('when', '2023-11-14T23:13:20+01:00', '2023-11-14 22:13:20.250Z', 17 * 10**17),
        ('time', '00:00:59.9', '00:01:00.15', 599 * 10**8),
        ('stamp.sec,stamp.nanosec', '3,900000000', '4,150000000', 39 * 10**8),
    ],
)
def test_the_time_column_and_its_unit_are_found(read, name, first, second, start_ns):
    log = read(f'n,{name},x\n1,{first},5\n2,{second},6\n')
    assert log.metadata.start_ns == start_ns
    assert log.times.tolist() == [0, 0.25]
    assert log.channel_names == ['n', 'x']


@pytest.mark.parametrize(
    ('content', 'flag', 'options', 'last_time', 'last_x'),
    [
        ('time,x\n0,1\n10,2\n', '--time-unit', {'time_unit': 'ms'}, 0.01, 2),
        ('t,stamp,x\n0,0,1\n0.1,0.2,2\n', '--time-column', {'time_column': 'Stamp'}, 0.2, 2),
        ('k,x\n0,1\n0.5,2\n', '--time-column', {'time_column': '1'}, 0.5, 2),
        ('t_ms;x\n0;1,234\n5;2,345\n', '--decimal', {'decimal': ','}, 0.005, 2.345),
        ('t_ms;x\n0;1,234\n5;2,345\n', '--decimal', {'decimal': '.'}, 0.005, 2345),
    ],
)
def test_what_is_ambiguous_is_asked_for(read, content, flag, options, last_time, last_x):
    with pytest.raises(FormatError, match=rf'log\.csv: .*{flag}'):
        read(content)
    log = read(content, **options)
    assert log.times[-1] == last_time
    assert log.channel('x')[-1] == last_x


@pytest.mark.parametrize(
    ('header', 'joints'),
    [
        ('q.a,q.b,dq.a,dq.b', ['a', 'b']),
        ('q1,q2,dq1,dq2', ['joint_1', 'joint_2']),
        ('position[0],position[1],velocity[0],velocity[1]', ['joint_0', 'joint_1']),
        ('pos_a,pos_b,vel_a,vel_b', ['a', 'b']),
        ('Left Hip Angle,Knee Angle,Left Hip Velocity,Knee Velocity', ['Left Hip', 'Knee']),
        (','.join(f'/joint_states/{j}/{f}' for f in ('position', 'velocity') for j in 'ab'), 'ab'),
    ],
)
def test_joint_columns_are_recognised(read, header, joints):
    log = read(f't,{header}\n0,1,2,3,4\n')
    assert log.channel_meta['q']['columns'] == list(joints)
    assert log.channel('q').tolist() == [[1, 2]]
    assert log.channel('dq').tolist() == [[3, 4]]


def test_columns_may_be_named_by_numbers_or_not_at_all(read):
    assert read('time,1,2\n0,5,6\n0.1,7,8\n').channel('2').tolist() == [6, 8]
    assert read('0,5,6\n0.1,7,8\n', time_column='1').channel('2').tolist() == [5, 7]


def test_a_cartesian_position_is_not_taken_for_joints_unless_asked(read):
    content = 't,position_x,position_y,target_position\n0,1,2,3\n'
    assert read(content).channel_names == ['position_x', 'position_y', 'target_position']
    assert read(content, joint_columns=('*_y', '*_x')).channel('q').tolist() == [[2, 1]]
    with pytest.raises(ParameterError, match='elbow'):
        read(content, joint_columns=('elbow',))


def test_joints_in_degrees_become_radians_and_other_units_are_kept(read):
    log = read('t,hip_pos [deg],load (N)\n0,90,5\n')
    assert_allclose(log.channel('q'), [[math.pi / 2]])
    assert log.channel_meta['q']['unit'] == 'rad'
    assert log.channel_meta['load']['unit'] == 'N'


@pytest.mark.parametrize(
    ('title', 'channel', 'unit', 'worth'),
    [
        ('a_pos [rev]', 'q', 'rad', 2 * math.pi),
        ('a_pos (\u00b0)', 'q', 'rad', math.pi / 180),
        ('a_pos [CM]', 'q', 'm', 0.01),
        ('pos_a_mm', 'q', 'm', 0.001),
        ('a_pos,a_vel [rpm]', 'dq', 'rad/s', math.pi / 30),
        ('a_pos,a_vel [mm/min]', 'dq', 'm/s', 1 / 60_000),
        ('a_pos,a_torque [mNm]', 'tau', 'N*m', 0.001),
        ('a_pos,a_torque [kgf\u00b7cm]', 'tau', 'N*m', 0.0980665),
        ('a_pos,a_torque [ft-lb]', 'tau', 'N*m', 1.3558179),
        ('a_pos,a_effort [kN]', 'tau', 'N', 1000),
        ('yaw [deg]', 'yaw', 'rad', math.pi / 180),
        ('accel_z [g]', 'accel_z', 'm/s^2', 9.80665),
        ('gap [mm]', 'gap', 'mm', 1),
    ],
)
def test_joints_and_standard_columns_come_in_si(read, title, channel, unit, worth):
    log = read(f't,{title}\n0,1' + ',1' * title.count(',') + '\n')
    assert_allclose(log.channel(channel), worth)
    assert log.channel_meta[channel]['unit'] == unit
    assert log.warnings == []


@pytest.mark.parametrize(
    'header', ['t,a_pos [rev],b_pos [cm],c_pos [ticks]', 't,a_pos,b_pos,c_pos\ns,rev,cm,[ticks]']
)
def test_each_joint_has_its_own_unit_and_an_unknown_one_is_reported(read, header):
    log = read(f'{header}\n0,1,10,7\n')
    assert_allclose(log.channel('q'), [[2 * math.pi, 0.1, 7]])
    assert log.channel_meta['q']['units'] == ['rad', 'm', 'ticks']
    (warning,) = log.warnings
    assert "c_pos is in 'ticks'" in warning


def test_a_unit_of_another_quantity_is_reported_and_not_applied(read):
    log = read('t,a_pos [rpm]\n0,60\n')
    assert log.channel('q').tolist() == [[60]]
    assert "a_pos is in 'rpm'" in log.warnings[0]


@pytest.mark.parametrize('step', [0.1, 10.0])
def test_an_export_reads_back_whatever_its_channels_are_called(tmp_path, step):
    names = [*STANDARD_CHANNELS, 'clock.clock.sec', 'clock.clock.nanosec', 'angle.data', 'stamp']
    values = {name: np.arange(3.0) + number for number, name in enumerate(names)}
    source = Recording(ArrayFrames(np.arange(3) * step, values))
    write_csv_log(source, tmp_path / 'x.csv')
    log = read_csv_log(tmp_path / 'x.csv')
    assert log.channel_names == names
    pd.testing.assert_frame_equal(log.to_dataframe(), source.to_dataframe())


def test_rostopic_output_names_its_joints_unless_they_change(read):
    content = '%time,field.name0,field.position0\n1700000000000000000,hip,1\n'
    assert read(content).channel_meta['q']['columns'] == ['hip']
    with pytest.raises(FormatError, match='changes from row to row'):
        read(content + '1700000000100000000,knee,2\n')


def test_a_cut_off_last_row_and_a_total_are_left_out_with_a_warning(read):
    cut = read(CLEAN + '2.03,0.8')
    total = read(CLEAN + 'Total,1,2,3,4,\n')
    assert len(cut) == 3
    assert cut.metadata.complete is False
    assert len(total) == 3
    assert 'line 5 has 2 cells' in cut.warnings[0]
    assert "line 5 has 'Total'" in total.warnings[0]


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (CLEAN.replace('0.625', 'oops'), "line 3: 'oops' in column 'hip_position'"),
        ('t,x\n0,(1.5)\n0.1,(2.5)\n', r"line 2: '\(1.5\)'"),
        (CLEAN.replace('2.01', '1.5'), 'time goes back at line 3'),
        (CLEAN.replace('2.01', ''), 'line 3 has .* where the time should be'),
        (CLEAN.replace('0.625', '0,625'), 'line 3 has 7 cells for 6 columns'),
        ('time left hip\n0 1\n0.1 2\n', '3 words for 2 columns'),
        ('time,x\n03/04/2026 10:00:00,1\n03/06/2026 10:00:00,1\n', 'day first or month first'),
        ('time,x\n46085.5,1\n46085.50001,2\n', '--time-unit'),
        (HEADER, 'no rows of numbers'),
        (b'\x89PNG\0\0\1\2', 'no rows of numbers'),
        ('t,' * (1 << 20), 'a line is over'),
        ('t' + ',1' * 30_000 + '\n' + '0' + ',1' * 30_000, 'the limit is 20000'),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(FormatError, match=rf'log\.csv: .*{cause}'):
        read(content)


def test_what_is_written_reads_back_exactly_over_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr('skelarm_recording.formats.csv_log.frames.BLOCK_BYTES', 4096)
    values = np.random.default_rng(0).normal(size=(500, 6)) * [1, 1, 1e-300, 1e300, 1, 1]
    values[::7, 1] = math.nan
    values[3, 4] = -math.inf
    channels = {'q': values[:, :2], 'imu.cov': values[:, 2:5], '=cmd|"a",b': values[:, 5]}
    source = Recording(ArrayFrames(np.arange(500) / 30, channels, {'q': {'columns': ['a', 'b']}}))
    assert write_csv_log(source, tmp_path / 'x.csv') == []
    pd.testing.assert_frame_equal(
        read_csv_log(tmp_path / 'x.csv').to_dataframe(), source.to_dataframe(), check_exact=True
    )


def test_text_does_not_become_a_formula(tmp_path):
    texts = ['=1+1', '+1', '-x', '@SUM(A1)', '\t=1', ' =1', "'=1", 'a;=1', 'plain']
    table = ListTable(['=name', 'number'], [[text, -1.5] for text in texts])
    write_csv_table(table, tmp_path / 'x.csv')
    with (tmp_path / 'x.csv').open(newline='') as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows] == ["'=name", *(f"'{t}" for t in texts[:7]), *texts[7:]]
    assert {row[1] for row in rows[1:]} == {'-1.5'}
    assert '"a;=1"' in (tmp_path / 'x.csv').read_text()


@pytest.mark.parametrize('order', [[0, 1, 3, 2, 4], [1, 0, 2, 3, 4], [0, 4, 1, 2, 3]])
@pytest.mark.parametrize('step', [0.001, 0.5])
def test_rows_that_are_a_little_out_of_order_are_sorted_with_a_note(tmp_path, order, step):
    path = tmp_path / 'log.csv'
    path.write_text('t (s),x,mode\n' + ''.join(f'{7 + n * step},{n},m{n}\n' for n in order))
    with pytest.warns(RecordingWarning, match='sorted'), read_csv_log(path) as log:
        assert log.start_ns == 7 * 10**9
        assert_allclose(log.times, np.arange(5) * step, atol=1e-12)
        assert log.channel('x').tolist() == list(range(5))
        assert sorted(map(tuple, log.tables['text'].rows())) == [(n, f'm{n}') for n in range(5)]
        assert len(log.metadata.notes) == 1
        assert log.warnings == []


def test_a_joints_rows_that_are_a_little_out_of_order_are_sorted(tmp_path):
    path = tmp_path / 'log.csv'
    rows = (f'{n / 1000},{joint},{n}\n' for n in (0, 2, 1, 3) for joint in 'ab')
    path.write_text('t,joint,pos\n' + ''.join(rows))
    with pytest.warns(RecordingWarning, match='sorted'), read_csv_log(path) as log:
        assert log.channel('q').tolist() == [[n, n] for n in range(4)]


def test_two_short_runs_in_one_file_are_not_shuffled_together(tmp_path):
    path = tmp_path / 'log.csv'
    path.write_text('t,x\n' + '0,1\n0.01,2\n0.02,3\n' * 2)
    with pytest.raises(FormatError, match='line 5'):
        read_csv_log(path)

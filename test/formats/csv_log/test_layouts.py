"""Rows per joint, dates, files with no time, and bare joint names."""

import math
from datetime import datetime, timezone

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skelarm_recording import FormatError, ParameterError
from skelarm_recording.formats.csv_log import CsvOptions, read_csv_log

ROWS = '0,hip,1,10\n0,knee,2,20\n0.1,knee,4,40\n0.1,hip,3,30\n'


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / 'log.csv').write_text(content, encoding='utf-8')
        return read_csv_log(tmp_path / 'log.csv', CsvOptions(**options))

    return read


def start_of(log):
    return f'{datetime.fromtimestamp(log.metadata.start_ns // 10**9, timezone.utc):%F %T}'


@pytest.mark.parametrize(
    'content',
    [
        'timestamp,joint_name,position,velocity\n' + ROWS,
        'Time (s),Joint,Position (rad),Velocity (rad/s)\n' + ROWS,
        't,name,q,dq\n' + ROWS,
        't,jointName,jointPosition,jointVelocity\n' + ROWS,
        't,motor,angle_rad,vel_rad_per_s\n' + ROWS,
        't,Gelenk,pos,vel\n' + ROWS,
        't,joint,pos,vel\n0,hip,1,10\n0.1,hip,3,30\n0,knee,2,20\n0.1,knee,4,40\n',
        't,joint,pos,vel\n0,hip,1,10\n0.002,knee,2,20\n0.103,hip,3,30\n0.1,knee,4,40\n',
        't,joint,pos,vel\n0,hip,1,10\n0.05,knee,2,20\n0.1,hip,3,30\n0.15,knee,4,40\n',
        'joint,pos,vel\nhip,1,10\nknee,2,20\nhip,3,30\nknee,4,40\n',
        'joint,pos,vel\nhip,1,10\nhip,3,30\nknee,2,20\nknee,4,40\n',
    ],
)
def test_a_row_per_joint_gives_joints_by_name(read, content):
    log = read(content, rate=10)
    assert log.times.tolist() == [0, 0.1]
    assert log.channel_names == ['q', 'dq']
    assert log.channel_meta['q']['columns'] == ['hip', 'knee']
    assert log.channel('q').tolist() == [[1, 2], [3, 4]]
    assert log.channel('dq').tolist() == [[10, 20], [30, 40]]
    assert not log.tables


def test_a_joint_with_no_row_keeps_its_value(read):
    log = read('t,joint,pos\n0,a,1\n0.1,a,2\n0.102,b,7\n0.202,b,8\n0.3,a,4\n0.302,b,9\n0.4,a,5\n')
    assert_array_equal(log.channel('q'), [[1, math.nan], [2, 7], [2, 8], [4, 9], [5, 9]])
    assert '3 of 10 joint readings have no row' in log.warnings[0]


def test_rows_per_joint_keep_their_units_and_other_columns(read):
    log = read('t,joint_id,pos_deg,effort_mNm,heat [C],mode\n0,1,90,5,30,on\n0,2,180,6,31,off\n')
    assert_allclose(log.channel('q'), [[math.pi / 2, math.pi]])
    assert_allclose(log.channel('tau'), [[0.005, 0.006]])
    assert log.channel_meta['heat'] == {'unit': 'C', 'columns': ['joint_1', 'joint_2']}
    assert list(log.table('text').itertuples(index=False)) == [(0, 'on', 0), (0, 'off', 0)]


def test_the_position_of_a_row_per_joint_may_be_chosen(read):
    content = 't,joint,reading,vel\n' + ROWS
    assert '--joint-columns' in read(content).warnings[0]
    assert read(content, joint_columns=('reading',)).channel('q').tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize('column', ['id,1,2,3', 'mode,up,down,up', 'name,home,over,down'])
def test_a_counter_or_a_label_names_no_joint(read, column):
    rows = zip(['t', 0, 0.1, 0.2], column.split(','), ['position', 5, 6, 7], strict=True)
    log = read(''.join(f'{t},{label},{x}\n' for t, label, x in rows))
    assert log.channel('position').tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    'spelling',
    [
        *('2026-03-0#', '2026/3/#', '2026030#', '0#.03.2026', '0#/03/2026', '3/#/2026', '3/#/26'),
        *('26-03-0#', '#-Mar-26', '0#MAR2026', 'March #, 2026', 'Wed, #th March 2026'),
        '2026-03-0# 00:00:00',
    ],
)
@pytest.mark.parametrize(
    'times', [('23:59:59.5', '00:00:00.25'), ('11:59:59.5 PM', '12:00:00.25 am')]
)
def test_date_and_time_are_both_used_over_midnight(read, spelling, times):
    rows = [(spelling.replace('#', day), time) for day, time in zip('45', times, strict=True)]
    forms = {'Date,Time': '"{0}",{1}', 'Uhrzeit,Datum': '{1},"{0}"', 'stamp': '"{0} {1}"'}
    for header, form in list(forms.items())[: 2 if ':' in spelling else 3]:
        log = read(f'{header},x\n' + ''.join(form.format(*row) + ',1\n' for row in rows))
        assert start_of(log) == '2026-03-04 23:59:59'
        assert log.times.tolist() == [0, 0.75]
        assert log.channel_names == ['x']
        assert list(log.tables) == []
        assert log.warnings == []


def test_a_date_may_be_the_day_number_of_a_spreadsheet(read):
    log = read('Date,Time,x\n46085,23:59:59,1\n46087,00:00:00,1\n')
    assert start_of(log) == '2026-03-04 23:59:59'
    assert log.times[-1] == 86_401


def test_a_date_far_down_the_file_settles_day_and_month(read):
    log = read('Date,Time,x\n' + '03/04/2026,10:00:00,1\n' * 500 + '03/14/2026,10:00:00,1\n')
    assert start_of(log) == '2026-03-04 10:00:00'
    assert log.times[-1] == 864_000
    assert log.warnings == []


def test_a_date_that_stays_ambiguous_is_named_and_the_header_settles_it(read):
    content = 'Date,Time,x\n03/04/2026,10:00:00,1\n'
    assert 'month first, and is read as 2026-04-03' in read(content).warnings[0]
    content += '03/06/2026,10:00:00,1\n'
    with pytest.raises(FormatError, match=r'day first or month first: put .*MM/DD/YY'):
        read(content)
    log = read(content.replace('Date', 'Date (MM/DD/YY)'))
    assert start_of(log) == '2026-03-04 10:00:00'
    assert log.times[-1] == 172_800
    assert log.warnings == []


def test_a_time_of_day_wraps_at_each_midnight(read):
    times = ['23:59:59', '00:00:01', '11:00:00', '22:00:00', '01:00:00']
    log = read('time,x\n' + ''.join(f'{time},1\n' for time in times))
    assert log.times.tolist() == [0, 2, 39_601, 79_201, 90_001]


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        ('time,x\n10:00:05,1\n10:00:01,1\n', 'time goes back at line 3'),
        ('time,x\n30:00:00,1\n00:00:01,1\n', 'time goes back at line 3'),
        ('Date,Time,x\n13/01/2026,10:00:00,1\n01/14/2026,10:00:00,1\n', 'no one order'),
        ('t,joint,pos\n5.2,a,1\n0.1,b,1\n0.1,a,1\n', 'time goes back at line 4'),
        ('t,joint,pos\n0,a,1\n0,,1\n', 'line 3 names no joint'),
    ],
)
def test_a_bad_time_or_joint_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(FormatError, match=rf'log\.csv: .*{cause}'):
        read(content)


@pytest.mark.parametrize(
    ('content', 'channel'),
    [
        ('x,y\n1.5,0\n2.5,0\n3.5,0\n', 'x'),
        ('1.5,0\n2.5,0\n3.5,0\n', '1'),
        ('x\n1.5\n2.5\n3.5\n', 'x'),
        ('x\n1,5\n2,5\n3,5\n', 'x'),
    ],
)
def test_rows_with_no_time_are_spaced_by_the_rate(read, content, channel):
    with pytest.raises(FormatError, match='--rate HZ'):
        read(content)
    log = read(content, rate=50)
    assert log.times.tolist() == [0, 0.02, 0.04]
    assert log.metadata.rate == 50
    assert log.channel(channel).tolist() == [1.5, 2.5, 3.5]


def test_a_time_column_wins_over_the_rate_which_must_be_positive(read):
    assert read('t,x\n0,1\n0.5,2\n', rate=50).times.tolist() == [0, 0.5]
    with pytest.raises(ParameterError, match='--rate'):
        read('x,y\n1,2\n', rate=-1)


@pytest.mark.parametrize(
    'form',
    ['joint_#', 'joint#', 'J#', 'Joint #', 'axis_#', 'theta#', 'panda_joint#', 'arm_#_joint'],
)
def test_a_bare_joint_name_is_a_position(read, form):
    a, b = (form.replace('#', number) for number in '01')
    log = read(f't,{a},{b},{a}_vel,vel_{b},target_{a},current_{a}\n0,1,2,3,4,5,6\n')
    assert log.channel_meta['q']['columns'] == [a, b]
    assert log.warnings == []
    assert log.channel('q').tolist() == [[1, 2]]
    assert log.channel('dq').tolist() == [[3, 4]]


@pytest.mark.parametrize('header', ['A1,A2', 'motor_1,motor_2', 'shoulder,elbow'])
def test_columns_that_may_be_joints_get_a_note_with_the_flag(read, header):
    log = read(f't,{header}\n0,1,2\n')
    assert 'q' not in log.channel_names
    assert '--joint-columns' in log.warnings[0]

"""Which runs meet a condition, where an assertion or a limit fails, and what was logged."""

import json
import shutil

import numpy as np
import pytest
from support.harness import Harness, joints

from skelarm_recording import (
    ParameterError,
    Recording,
    RecordingWarning,
    list_recordings,
    open_recording,
)
from skelarm_recording.analysis.checks.violations import limit_violations
from skelarm_recording.recording.frames import ArrayFrames
from skelarm_recording.robot.model import load_urdf

URDF = """<robot name="r"><link name="a"/><link name="b"/><link name="c"/>
<joint name="elbow" type="revolute"><parent link="a"/><child link="b"/>
<limit lower="-1" upper="1" velocity="2" effort="10"/></joint>
<joint name="wheel" type="continuous"><parent link="b"/><child link="c"/></joint></robot>"""


def status(level, message):
    return {
        'level': level,
        'name': 'arm: motor',
        'message': message,
        'hardware_id': '',
        'values': [],
    }


def record(folder, name, spike=0.0, seconds=3, **settings):
    """The elbow's effort is 5, but for one message at 1.505 s, which is between two frames."""
    harness = Harness(folder, output=str(folder / name), **settings).at(1)
    harness.send('/robot_description', {'data': URDF})
    harness.recorder.note_parameters('/arm', {'gain': 1}, None, True)
    said = {
        100: ('/rosout', {'level': 20, 'name': 'left.arm', 'msg': 'moving'}),
        120: ('/diagnostics', {'status': [status(0, '40 C')]}),
        140: ('/diagnostics', {'status': [status(0, '41 C')]}),
        302: ('/rosout', {'level': 40, 'name': 'left.arm', 'msg': 'stalled\x1b[2J'}),
        320: ('/diagnostics', {'status': [status(1, 'hot')]}),
        340: ('/diagnostics', {'status': [status(1, 'hot')]}),
        500: ('/diagnostics', {'status': [status(0, '')]}),
    }
    for step in range(seconds * 200 + 1):
        effort = spike if step == 301 and spike else 5
        harness.at(1 + step / 200).send(
            '/joint_states', joints({'elbow': step / 1000, 'wheel': 9}, effort=[effort, 0])
        )
        if spike and step in said:
            harness.send(*said[step])
        if spike and step == 400:
            harness.recorder.mark('dropped the cup')()
            harness.recorder.note_parameters('/arm', {'gain': 2}, None, False)
    harness.recorder.stop()()


@pytest.fixture(scope='module')
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp('runs')
    record(folder, 'good', labels=('success=true', 'who=lee'), task='stack')
    record(folder, 'spike', -12.5, labels=('success=false',), formats=('lac', 'sklog', 'mcap'))
    record(folder / 'old', 'long', seconds=6)
    return folder


def chosen(folder, where):
    return [
        path.rpartition('/')[2].split('.')[0] for path in list_recordings(folder, where)['path']
    ]


@pytest.mark.parametrize(
    ('where', 'names'),
    [
        (None, ['good', 'long', 'spike']),
        ('max(abs(tau.elbow)) > 10', ['spike']),
        ('abs(tau) > 10', ['spike']),
        ('labels.success', ['good']),
        ('not labels.success', ['spike']),
        ("isnan(labels.who) and 'cup' not in marks", ['long']),
        ("task == 'stack' and labels.who == 'lee' and complete", ['good']),
        ('duration == 6 and last(q.elbow) == 1.2 and first(q.elbow) == 0', ['long']),
        ('abs(mean(q.elbow) - 0.3) < 1e-9 and rms(tau.elbow) == 5', ['good']),
        ('all(tau.elbow == 5) and any(q.elbow > 1) and min(q) == 0', ['long']),
        ('q.elbow > max(q.elbow) - 0.001 and q.elbow > 1', ['long']),
    ],
)
def test_where_sees_every_message_and_the_whole_run(runs, where, names):
    assert chosen(runs, where) == names


def test_a_run_that_lacks_a_name_is_named_and_a_name_that_all_lack_is_an_error(runs):
    with pytest.warns(RecordingWarning, match='rosout.level matches no topic') as caught:
        assert chosen(runs, 'rosout.level >= 40') == ['spike']
    assert len(caught) == 2
    with pytest.raises(ParameterError, match=r'did you mean tau\.elbow'):
        list_recordings(runs, 'max(tau.elbw) > 1')
    with pytest.raises(ParameterError, match='no run has the label sucess; did you mean success'):
        list_recordings(runs, 'labels.sucess')


def test_ls_gives_each_runs_facts(runs, run_cli):
    good, _, spike = json.loads(run_cli('ls', runs, '--json').out)
    assert good['health'] == 'none noted'
    assert good['duration'] == 3
    assert good['task'] == 'stack'
    assert good['labels'] == {'success': True, 'who': 'lee'}
    assert spike['marks'] == [{'time': 2, 'text': 'dropped the cup'}]
    assert spike['start'][:2] == '20'
    assert spike['size'] == sum(path.stat().st_size for path in runs.glob('spike.*'))


def test_ls_also_lists_what_it_cannot_read_or_check(runs, tmp_path, run_cli):
    folder = shutil.copytree(runs, tmp_path / 'runs')
    (folder / 'broken.lac').write_text('not an archive')
    (folder / 'log.csv').write_text('time,x\n0,1\n0.5,3\n')
    broken, good, table, _, _ = json.loads(run_cli('ls', folder, '--json').out)
    assert broken['health'] == 'unreadable'
    assert good['health'] == 'none noted'
    assert table['health'] == 'not checked'


def test_ls_prints_the_labels_and_the_count_of_the_runs_that_match(runs, run_cli):
    *_, row, total = run_cli('ls', runs, '--where', 'labels.success').out.splitlines()
    assert 'success=true who=lee' in row
    assert total == '1 of 3 runs'


def test_ls_tells_an_empty_folder_from_an_absent_one(tmp_path, run_cli):
    assert run_cli('ls', tmp_path).out == '0 runs\n'
    assert 'no such file' in run_cli('ls', tmp_path / 'gone').err


@pytest.mark.parametrize('name', ['spike.lac', 'spike.mcap'])
def test_logged_errors_count_as_a_problem_in_ls(runs, name, tmp_path):
    shutil.copy(runs / name, tmp_path)
    ((health, (problem,)),) = list_recordings(tmp_path)[['health', 'problems']].to_numpy()
    assert health == '1 problem (1 error logged)'
    assert '1.51 s' in problem
    assert 'left.arm: stalled' in problem


@pytest.mark.parametrize(('level', 'count'), [(30, 0), (50, 1)])
def test_a_fatal_line_counts_in_ls_and_a_warning_does_not(tmp_path, level, count):
    harness = Harness(tmp_path, formats=('lac',)).at(1)
    harness.send('/robot1/rosout', {'level': level, 'name': 'arm', 'msg': 'hot'})
    harness.move(1, 2, 10)
    harness.recorder.stop()()
    assert len(list_recordings(tmp_path)['problems'][0]) == count


def test_where_chooses_the_sources_of_convert(runs, tmp_path, run_cli):
    assert (
        run_cli(
            'convert', runs, f'{tmp_path}/', '--to', 'csv', '--where', 'max(abs(tau)) < 6'
        ).code
        == 0
    )
    assert sorted(path.name for path in tmp_path.rglob('*.csv')) == ['good.csv', 'long.csv']
    said = run_cli('convert', runs, tmp_path / 'x.csv', '--where', 'duration > 9')
    assert said.code == 1
    assert 'no source meets' in said.err


@pytest.mark.parametrize('name', ['spike.lac', 'spike.mcap'])
@pytest.mark.parametrize(
    ('condition', 'text'),
    [
        (
            'abs(tau.elbow) <= 10',
            'at 1.505 s, tau.elbow is -12.5 and abs(tau.elbow) is 12.5, 2.5 over 10',
        ),
        ('-10 < tau < 10', 'at 1.505 s, tau.elbow is -12.5, 2.5 under -10'),
        (
            'q.elbow < 0.5',
            'at 3.000 s, q.elbow is 0.6, 0.1 over 0.5 (101 times from 2.500 s to 3.000 s)',
        ),
        ('max(q.elbow) < 0.5', 'max(q.elbow) is 0.6, 0.1 over 0.5'),
        ("'stalled' not in rosout.msg", r"at 1.510 s, rosout.msg is 'stalled\x1b[2J'"),
        ('age.rosout < 1.2', 'at 3.000 s, age.rosout is 1.49, 0.29 over 1.2'),
        ('labels.success', 'labels.success is 0'),
    ],
)
def test_a_failed_assertion_says_which_value_when_and_by_how_much(
    runs, run_cli, name, condition, text
):
    if name.endswith('mcap'):
        pytest.importorskip('rosbags')
    said = run_cli('check', runs / name, f'--assert={condition}')
    assert said.code == 1
    assert f'{condition} fails: {text}' in said.out


@pytest.mark.parametrize(
    'condition', ['dq.elbow < 1', 'labels.none', 'imu.x < 1', 'mean(rosout.msg) > 0']
)
def test_an_assertion_that_tested_nothing_fails(runs, run_cli, condition):
    said = run_cli('check', runs / 'spike.lac', '--assert', condition)
    assert said.code == 1
    assert f'the condition {condition!r}' in said.out


def test_a_state_log_says_that_only_its_frames_were_checked(runs, run_cli):
    said = run_cli(
        'check', runs / 'spike.sklog.npz', '--assert', 'abs(tau) < 10', '--within-limits'
    )
    assert said.code == 0
    assert said.out.count('only its frames were checked') == 1
    assert 'q.wheel is 9' in run_cli('check', runs / 'spike.sklog.npz', '--assert', 'q < 1').out


@pytest.mark.slow
def test_limits_come_from_the_urdf_and_what_has_none_is_named(runs, run_cli):
    pytest.importorskip('rosbags')
    flags = '--within-limits', '--limit-tolerance', 0, '--assert', 'duration > 1', '--jobs', 2
    said = run_cli('check', runs, *flags)
    assert said.code == 1
    assert '2 of 7 are bad' in said.out
    assert 'at 1.505 s, tau.elbow is -12.5 N*m, 2.5 past its limit of -10\n' in said.out
    assert 'q.elbow is 1.2 rad, 0.2 past its limit of 1 (200 times from 5.005 s' in said.out
    assert 'the position of wheel' in said.out
    assert 'the velocity of any joint' in said.out


def test_limits_with_no_robot_fail_and_a_robot_file_supplies_one(tmp_path, run_cli):
    (tmp_path / 'log.csv').write_text('time,elbow_position,elbow_velocity\n0,0,1\n0.5,0.5,-3\n')
    (tmp_path / 'r.urdf').write_text(URDF)
    said = run_cli('check', tmp_path / 'log.csv', '--within-limits')
    assert said.code == 1
    assert 'give --robot-file' in said.out
    said = run_cli(
        'check', tmp_path / 'log.csv', '--within-limits', '--robot-file', tmp_path / 'r.urdf'
    )
    assert 'at 0.500 s, dq.elbow is -3 rad/s, 1 past its limit of -2' in said.out


LINES = [
    [0.5, 'INFO', 'rosout', 'left.arm', 'moving'],
    [1.51, 'ERROR', 'rosout', 'left.arm', 'stalled\x1b[2J'],
    [1.6, 'WARN', 'diagnostics', 'arm: motor', 'WARN: hot'],
    [2.0, 'INFO', 'mark', '', 'dropped the cup'],
    [2.0, 'INFO', 'parameter', '/arm', 'gain = 2 (was 1)'],
    [2.5, 'INFO', 'diagnostics', 'arm: motor', 'OK'],
]


def test_logs_are_one_list_on_the_runs_axis(runs):
    assert open_recording(runs / 'spike.lac').logs.values.tolist() == LINES
    assert open_recording(runs / 'spike.sklog.npz').logs.values.tolist() == LINES[3:5]
    empty = open_recording(runs / 'good.lac').logs
    assert list(empty) == ['time', 'level', 'source', 'node', 'text']
    assert not len(empty)
    pytest.importorskip('rosbags')
    assert open_recording(runs / 'spike.mcap').logs.values.tolist() == LINES


@pytest.mark.parametrize(
    ('flags', 'times'),
    [
        (['--level', 'WARNING'], [1.51, 1.6, 2]),
        (['--node', '/left/arm'], [0.5, 1.51, 2]),
        (['--node', 'arm', '--level', 'error'], [1.51, 2]),
        (['--around', 'CUP', '--window', 0.45], [1.6, 2, 2]),
        (['--around', 0, '--window', 1], [0.5]),
    ],
)
def test_the_logs_verb_filters_and_keeps_recorded_text_from_the_terminal(
    runs, run_cli, flags, times
):
    said = run_cli('logs', runs / 'spike.lac', *flags)
    assert np.array([line.split()[0] for line in said.out.splitlines()], float).tolist() == times
    assert '\x1b' not in said.out
    assert f'{len(times)} of 6 lines' in said.err


def test_logs_says_what_was_not_recorded_and_which_marks_there_are(runs, run_cli):
    assert 'holds no messages of /rosout' in run_cli('logs', runs / 'good.lac').err
    said = run_cli('logs', runs / 'spike.lac', '--around', 'crash')
    assert said.code == 1
    assert "'dropped the cup'" in said.err


def test_a_condition_that_no_run_can_be_tested_on_is_an_error(runs):
    with pytest.raises(ParameterError, match='mixes text and numbers'):
        list_recordings(runs, "duration == 'long'")


def test_limits_are_not_applied_to_values_of_an_unknown_unit():
    meta = {'q': {'columns': ['elbow'], 'unit': 'unknown'}}
    run = Recording(ArrayFrames([0, 1], {'q': np.full((2, 1), 90.0)}, meta))
    with pytest.raises(ParameterError, match='q is not known to be in the units'):
        limit_violations(run, load_urdf(URDF))

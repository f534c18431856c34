"""Marks, the conditions that leave them, and the nodes' parameters."""

import shutil
import time

import numpy as np
import pytest
from support.harness import Harness, joints

from skelarm_recording import ParameterError, open_recording
from skelarm_recording.playback.schedule import Schedule
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.sampling import events
from skelarm_recording.setting import split_list
from skelarm_recording.writing.settings import RecorderSettings


def marks(run):
    return [(round(time, 6), text) for time, text in run.marks.values.tolist()]


def efforts(harness, start, stop, effort):
    for step in range(round(start * 1000), round(stop * 1000)):
        harness.at(step / 1000).send('/joint_states', joints({'elbow': 0}, effort=[effort(step)]))
        if step % 500 == 0:
            harness.deliver()
    return harness


def log(harness, seconds, level, name='driver', age=0):
    stamp = {'sec': int(time.time()) + 1 - age, 'nanosec': 0}
    harness.topic('/rosout', latched=True)
    harness.at(seconds).send('/rosout', {'level': level, 'name': name, 'stamp': stamp})


def test_a_spike_of_one_message_fires_and_what_stays_true_or_flickers_fires_once(tmp_path):
    def effort(step):
        return (
            -11 if step == 1503 else 11 if 2000 <= step < 3000 else 9.5 + step % 2 * (step > 4000)
        )

    harness = Harness(
        tmp_path, snapshot_on=('abs(tau.elbow) > 10',), throttle=('/joint_states=10',)
    )
    run = efforts(harness, 1, 5, effort).save()
    assert marks(run) == [(time, 'abs(tau.elbow) > 10') for time in (0.503, 1.0, 3.001)]


def test_a_silence_fires_when_it_is_that_long_and_again_for_the_next(tmp_path):
    harness = Harness(tmp_path, snapshot_on=('age.scan > 1',))
    for tenth in range(10, 100):
        harness.move(tenth / 10, tenth / 10 + 0.1)
        if tenth < 20 or 50 <= tenth < 60:
            harness.send('/scan')
        if tenth % 5 == 0:
            harness.deliver()
    assert [time for time, _ in marks(harness.save())] == [2.0, 6.0]


def test_each_burst_of_errors_fires_but_not_old_lines_or_the_recorders_own(tmp_path):
    harness = Harness(tmp_path, snapshot_on=('rosout.level >= 40',)).move(1, 2)
    log(harness, 2, 40, age=100)
    log(harness, 3, 40, name='')
    for seconds, level in ((6, 40), (6.5, 20), (7, 40), (20, 40), (30, 30)):
        log(harness, seconds, level)
    assert [time for time, _ in marks(harness.save())] == [5, 19]


def test_a_name_that_matches_nothing_is_reported_once_and_stops_no_other(tmp_path):
    conditions = ('tau.elbw > 1', 'age.lidar > 1', 'joint_states.name > 1', 'tau.elbow > 1')
    harness = efforts(Harness(tmp_path, snapshot_on=conditions), 1, 1.1, lambda step: 2)
    for wall in (0, 10, 20):
        harness.review(wall)
    assert sorted(text.split(': ', 2)[2] for text in harness.warnings('snapshot_on')) == [
        'age.lidar matches no topic',
        'it mixes text and numbers',
        'tau.elbw matches no joint; did you mean tau.elbow?',
    ]
    assert marks(harness.save()) == [(0, 'tau.elbow > 1')]


@pytest.mark.parametrize(
    'wrong',
    [
        {'snapshot_on': ('tau.elbow >',)},
        {'snapshot_on': ('1 > 0',)},
        {'throttle': ('/points',)},
        {'throttle': ('/points=0',)},
        {'labels': ('success',)},
        {'qos': ('/scan:fast',)},
    ],
)
def test_a_bad_condition_rate_label_or_policy_is_an_error_at_the_start(wrong):
    with pytest.raises(ParameterError, match=next(iter(wrong)).removesuffix('s')):
        RecorderSettings(**wrong)


@pytest.mark.parametrize(
    ('text', 'items'),
    [
        ('/a, /b,', ['/a', '/b']),
        ("['a > 1', \"b == 'x, y'\"]", ['a > 1', "b == 'x, y'"]),
        ("mode.data == 'ESTOP'", ["mode.data == 'ESTOP'"]),
        ("'a' in b or c == 'd'", ["'a' in b or c == 'd'"]),
        ('[x in (1, 2), scan.ranges[0] < 1]', ['x in (1, 2)', 'scan.ranges[0] < 1']),
        ("operator=O'Neil,site=O'Hare", ["operator=O'Neil", "site=O'Hare"]),
        ('[]', []),
    ],
)
def test_a_list_as_launch_gives_it_keeps_the_quotes_and_commas_of_its_items(text, items):
    assert split_list(text) == items


def marked_run(tmp_path, **settings):
    harness = Harness(tmp_path, **settings).at(1)
    harness.recorder.note_parameters('/arm', {'gain': 1.0, 'mode': 'pd'}, None, True)
    harness.move(1, 2.01).recorder.mark('grasp "cup"\n')()
    harness.recorder.note_parameters('/arm', {'gain': 2.0, 'mode': 'pd'}, None, False)
    harness.move(2.01, 4.01).recorder.mark('slip')()
    harness.recorder.note_parameters('/arm', {'mode': None}, None, False)
    return harness.move(4.01, 6)


MARKS = [(1, 'grasp "cup"\n'), (3, 'slip')]
PARAMETERS = [
    [0, '/arm', 'gain', 1.0],
    [0, '/arm', 'mode', 'pd'],
    [1, '/arm', 'gain', 2.0],
    [3, '/arm', 'mode', None],
]


@pytest.mark.parametrize('name', ['run.lac', 'run.sklog.npz', 'run.mcap'])
def test_every_format_has_the_marks_and_parameters(tmp_path, name):
    if name.endswith('mcap'):
        pytest.importorskip('rosbags')
    run = marked_run(tmp_path, formats=('lac', 'sklog', 'mcap')).save(name)
    assert marks(run) == MARKS
    assert run.parameters.values.tolist() == PARAMETERS
    assert list(run.marks) == ['time', 'text']
    assert run.marks['time'].dtype == float


def test_a_mark_that_was_confirmed_survives_a_kill(tmp_path, run_cli):
    harness = Harness(tmp_path / 'live').move(1, 2.01)
    harness.settle().recorder.queue.sample_at = np.inf
    harness.recorder.mark('bang')()
    folder = shutil.copytree(harness.folder, tmp_path / 'killed')
    assert run_cli('recover', folder).code == 0
    assert marks(open_recording(folder / 'run.lac')) == [(1, 'bang')]


def test_each_part_has_its_own_marks_and_the_parameters_initial_state(tmp_path):
    harness = marked_run(tmp_path, split_duration=2)
    whole = harness.save('run')
    second = harness.open('run-part2.lac')
    assert marks(whole) == MARKS
    assert whole.parameters.values.tolist() == PARAMETERS
    assert marks(second) == [(1, 'slip')]
    assert second.parameters['value'].tolist() == [2.0, 'pd', None]


@pytest.mark.parametrize(('source', 'target'), [('run.lac', 'x.lac'), ('run.mcap', 'x.sklog.npz')])
def test_a_trim_keeps_the_marks_inside_it(tmp_path, run_cli, source, target):
    if source.endswith('mcap'):
        pytest.importorskip('rosbags')
    marked_run(tmp_path, formats=('lac', 'mcap')).save()
    assert run_cli('convert', tmp_path / source, tmp_path / target, '--start', 2).code == 0
    run = open_recording(tmp_path / target)
    assert marks(run) == [(1, 'slip')]
    assert run.parameters['value'].tolist() == [2.0, 'pd', None]


def test_playback_starts_at_a_mark_or_before_it(tmp_path):
    run = marked_run(tmp_path).save()
    for settings, first in (
        ({'start_at': 'SLIP'}, 4),
        ({'start_at': 'grasp', 'start_offset': -0.5}, 1.5),
        ({'start_at': 'slip', 'start_offset': -99}, 1),
    ):
        assert Schedule(run, run.topics, PlaybackSettings(**settings)).start_ns == first * 1e9
    with pytest.raises(ParameterError, match=r"no mark 'drop'.*'slip'"):
        Schedule(run, run.topics, PlaybackSettings(start_at='drop'))


def test_a_mark_with_nowhere_to_go_is_refused(tmp_path):
    with pytest.raises(ParameterError, match='nothing is being recorded'):
        Harness(tmp_path, start_paused=True).at(1).recorder.mark('x')
    with pytest.raises(ParameterError, match='no /clock'):
        Harness(tmp_path).recorder.mark('x')
    with pytest.raises(ParameterError, match='1000 characters'):
        Harness(tmp_path).at(1).recorder.mark('x' * 1001)


def test_marks_past_the_limit_are_left_out_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr(events, 'MAX_MARKS', 1)
    run = marked_run(tmp_path).save()
    assert marks(run) == MARKS[:1]
    assert 'too many marks' in run.metadata.notes[0]


def test_a_log_line_beside_a_joint_does_not_stay_true(tmp_path):
    harness = Harness(tmp_path, snapshot_on=('rosout.level >= 40 and q.a > 0',))
    for second in (1, 11, 21):
        log(harness.move(second, second + 1), second + 1, 40)
        harness.move(second + 1, second + 10).deliver()
    assert [time for time, _ in marks(harness.save())] == [1, 11, 21]


def test_a_topic_that_does_not_return_after_a_reset_is_silent(tmp_path):
    harness = Harness(tmp_path, snapshot_on=('age.scan > 1',)).move(10, 10.5)
    harness.send('/scan')
    harness.move(1, 2).settle().move(2, 3).save()
    assert marks(harness.open('run-part2.lac')) == [(1.01, 'age.scan > 1')]

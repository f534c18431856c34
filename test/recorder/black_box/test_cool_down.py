"""Repeats of one error cool down, also across restarts, and each snapshot says its cause."""

import json
import socket

import pytest
from support.harness import Harness, joints

from skelarm_recording import list_recordings
from skelarm_recording.formats.naming import dated_name, without_part
from skelarm_recording.recorder.black_box import cool_down
from skelarm_recording.recorder.black_box.cool_down import CoolDown


def saved_at(cooling, times):
    """Return when an error that comes at these times is saved, and whether as a repeat."""
    saved = []
    last = 0
    for time in times:
        cooling.advance(time - last)
        last = time
        verdict = cooling.judge('error', cools_down=True)
        if not verdict.held_for_s:
            saved.append((time, verdict.is_repeat))
    return saved


def test_the_wait_doubles_up_to_a_day(tmp_path):
    saved = saved_at(CoolDown(tmp_path / 'state', 600), range(0, 4 * 86400, 100))
    times = [0, 600, 1800, 4200, 9000, 18600, 37800, 76200, 153000, 239400, 325800]
    assert saved == [(time, time > 0) for time in times]


def test_an_hour_away_ends_the_cool_down_and_a_day_makes_it_new(tmp_path):
    times = [0, 600, 1800, 4200, 7800, 8300, 8400, 8400 + 86400]
    saved = saved_at(CoolDown(tmp_path / 'state', 600), times)
    assert saved[-3:] == [(7800, True), (8400, True), (8400 + 86400, False)]


def test_with_0_every_repeat_is_saved(tmp_path):
    assert saved_at(CoolDown(tmp_path / 'state', 0), [0, 1]) == [(0, False), (1, True)]


def test_recorders_that_are_each_killed_after_minutes_still_come_to_its_end(tmp_path):
    saved = []
    for _ in range(4):
        cooling = CoolDown(tmp_path / 'state', 600)
        saved.append(bool(saved_at(cooling, [0])))
        for _ in range(250):
            cooling.advance(1)
            if store := cooling.storing():
                store()
    assert saved == [True, False, False, True]


@pytest.mark.parametrize('content', ['', '[1]', '{"a": 1}', '{"a": [1]}', '{"a": ["x", 1, 2]}'])
def test_a_damaged_file_holds_nothing_back(tmp_path, content):
    (tmp_path / 'state').write_text(content)
    assert saved_at(CoolDown(tmp_path / 'state', 600), [0]) == [(0, False)]


def test_the_causes_that_are_remembered_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(cool_down, 'MAX_CAUSES', 2)
    cooling = CoolDown(tmp_path / 'state', 600)
    repeats = [cooling.judge(key, cools_down=True).is_repeat for key in 'abacab']
    assert repeats == [False, False, True, False, True, False]


def started(folder, formats=('lac',)):
    conditions = ('rosout.level >= 40', 'q.a > 5')
    return Harness(folder, black_box=1, snapshot_on=conditions, formats=formats).move(0, 1, rate=2)


def log(harness, seconds, node, text):
    harness.at(seconds).send('/rosout', {'level': 40, 'name': node, 'msg': text})
    harness.recorder.wait_for_files()


def causes_in(folder):
    found = list_recordings(folder)['causes']
    return [[(cause['kind'], cause['text']) for cause in causes] for causes in found]


def test_a_repeat_after_a_restart_is_marked_and_not_saved_and_a_new_error_is(tmp_path):
    harness = started(tmp_path)
    log(harness, 1, 'lidar', 'no scan for 2 s')
    harness.recorder.close('it was shut down')
    harness = started(tmp_path)
    log(harness, 1, 'lidar', 'no scan for 3 s')
    log(harness, 1.5, 'bumper', 'collision')
    harness.move(2, 3, rate=2).recorder.close('it was shut down')
    assert causes_in(tmp_path) == [
        [('first', 'lidar: no scan for 2 s')],
        [('first', 'bumper: collision')],
        [('shutdown', 'it was shut down')],
    ]
    assert len(harness.open('run_2.lac').marks) == 2


def test_another_condition_is_saved_each_time_and_later_as_a_repeat(tmp_path):
    harness = started(tmp_path)
    for second, position in enumerate([6, 0, 6], 1):
        harness.at(second).send('/joint_states', joints({'a': position}))
        harness.recorder.wait_for_files()
    harness.recorder.close('it was shut down')
    assert causes_in(tmp_path) == [[('first', 'q.a > 5')], [('repeat', 'q.a > 5')]]


@pytest.mark.parametrize('kind', ['lac', 'sklog', 'mcap'])
def test_ls_gives_the_host_and_the_causes_with_the_weightiest_first(tmp_path, run_cli, kind):
    harness = started(tmp_path, (kind,))
    harness.at(1).send('/rosout', {'level': 40, 'name': 'arm', 'msg': 'stalled'})
    harness.recorder.mark('smoke')()
    harness.recorder.close('it was shut down')
    header, row, _ = run_cli('ls', tmp_path).out.splitlines()
    assert row[header.index('CAUSE') :].startswith('mark: smoke; arm: stalled  ')
    assert json.loads(run_cli('ls', tmp_path, '--json').out)[0]['host'] == socket.gethostname()


def test_a_ring_that_is_recovered_elsewhere_keeps_its_host(tmp_path, run_cli, monkeypatch):
    host = socket.gethostname()
    harness = Harness(tmp_path, black_box=1, output=f'{tmp_path}/').move(0, 1, rate=2)
    harness.recorder.failure = 'it is to leave its ring'
    harness.recorder.close('')
    monkeypatch.setattr(socket, 'gethostname', lambda: 'another-laptop')
    assert run_cli('recover', tmp_path).code == 0
    ((path, found),) = list_recordings(tmp_path)[['path', 'host']].to_numpy()
    assert found == host
    assert path.endswith(dated_name(0, host)[len(dated_name(0, '')) :] + '.lac')
    assert causes_in(tmp_path) == [[('crash', 'the recorder was killed')]]


@pytest.mark.parametrize(
    ('host', 'ending'),
    [('robot-07.example.org', '-robot-07'), ('a/b c', '-a_b_c'), ('arm-part2', '-arm_part2')],
)
def test_a_default_name_ends_in_the_host(tmp_path, host, ending):
    name = dated_name(0, host)
    assert name == dated_name(0, '') + ending
    assert without_part(tmp_path / name).name == name

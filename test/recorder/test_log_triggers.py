"""Conditions on the log: each distinct line fires, and its repeats do not."""

import time

import pytest
from support.harness import Harness, joints

from skelarm_recording.recorder import triggers

ERRORS = 'rosout.level >= 40'


def log(harness, seconds, node, text, level=40, topic='/rosout'):
    harness.at(seconds).send(topic, {'level': level, 'name': node, 'msg': text})


def started(folder, condition=ERRORS, **settings):
    return Harness(folder, snapshot_on=(condition,), rate=1, **settings).move(0, 1, rate=1)


def marks(harness):
    return [tuple(row) for row in harness.save().marks.values.tolist()]


@pytest.mark.slow
def test_the_shipped_black_box_saves_a_collision_amid_a_repeating_error(project, tmp_path):
    yaml = pytest.importorskip('yaml')
    pytest.importorskip('av')
    shipped = yaml.safe_load((project / 'config' / 'black_box.yaml').read_text())
    settings = shipped['/**/recorder']['ros__parameters']
    del settings['output']
    harness = Harness(tmp_path, **settings)
    for second in range(1, 200):
        log(harness, second, 'lidar', f'no scan for {second * 1.5} s')
        if second == 150:
            log(harness, second, 'bumper', 'collision')
        harness.recorder.wait_for_files()
    found = [harness.open(name).marks['text'].tolist() for name in ('run.lac', 'run_2.lac')]
    assert found == [[f'{ERRORS}: lidar: no scan for 1.5 s'], [f'{ERRORS}: bumper: collision']]
    assert not (tmp_path / 'run_3.lac').exists()
    harness.recorder.close('the test ended')


def test_another_node_level_or_wording_is_distinct_even_at_the_same_moment(tmp_path):
    harness = started(tmp_path)
    log(harness, 1, 'arm', 'joint_1 is hot')
    log(harness, 1, 'arm', 'all is well', level=20)
    log(harness, 1, 'arm', 'joint_2 is hot')
    log(harness, 1, 'leg', 'joint_2 is hot')
    log(harness, 2, 'arm', 'joint_1 is hot')
    log(harness, 3, 'arm', 'joint_1 is hot', level=50)
    assert marks(harness) == [
        (1, f'{ERRORS}: arm: joint_1 is hot'),
        (1, f'{ERRORS}: arm: joint_2 is hot'),
        (1, f'{ERRORS}: leg: joint_2 is hot'),
        (3, f'{ERRORS}: arm: joint_1 is hot'),
    ]


def test_lines_that_differ_only_in_their_numbers_are_repeats(tmp_path):
    harness = started(tmp_path)
    numbers = ['7', '-0.25', '+3', '1e-05', '0x7ffe12', 'f81d4fae-7dec-11d0-a765-00a0c91e6bf6']
    for second, number in enumerate(numbers, 1):
        log(harness, second, 'arm', f'failed at [{number}]')
    assert marks(harness) == [(1, f'{ERRORS}: arm: failed at [7]')]


@pytest.mark.parametrize(('black_box', 'times'), [(0, [1, 15, 45]), (20, [1, 45])])
def test_an_error_fires_again_once_it_has_stayed_away(tmp_path, black_box, times):
    harness = started(tmp_path, black_box=black_box, output=str(tmp_path / 'box'))
    for second in (1, 5, 9, 15, 45):
        log(harness, second, 'arm', 'stalled')
        harness.deliver()
        if any(text.startswith('mark:') for _, text in harness.said):
            assert second == times.pop(0)
        harness.said.clear()
    assert times == []
    harness.recorder.close('the test ended')


def test_a_long_condition_and_a_long_line_fit_in_a_mark(tmp_path):
    harness = started(tmp_path, f"{ERRORS} and rosout.msg != '{'x' * 900}'")
    log(harness, 1, 'arm', 'trace ' * 1000)
    ((_, text),) = marks(harness)
    assert len(text) == 1000
    assert text.startswith(ERRORS)
    assert ': arm: trace trace' in text


def test_beside_a_joint_a_line_is_named_only_where_it_is_the_cause(tmp_path):
    condition = f'{ERRORS} or q.a > 5'
    harness = started(tmp_path, condition)
    log(harness, 1, 'arm', 'stalled')
    log(harness, 2, 'leg', 'slipped')
    harness.at(3).send('/joint_states', joints({'a': 6}))
    log(harness, 4, 'arm', 'all is well', level=20)
    assert marks(harness) == [
        (1, f'{condition}: arm: stalled'),
        (2, f'{condition}: leg: slipped'),
        (3, condition),
    ]


def test_of_two_logs_the_line_that_is_the_cause_is_named(tmp_path):
    condition = 'a.rosout.level >= 40 or b.rosout.level >= 40'
    harness = started(tmp_path, condition)
    log(harness, 1, 'arm', 'stalled', topic='/a/rosout')
    log(harness, 1.5, 'leg', 'all is well', level=20, topic='/b/rosout')
    log(harness, 2, 'leg', 'slipped', topic='/b/rosout')
    assert marks(harness) == [(1, f'{condition}: arm: stalled'), (2, f'{condition}: leg: slipped')]


def test_another_recorders_line_on_its_mark_does_not_fire(tmp_path):
    first, second = (started(tmp_path / name, "'slip' in rosout.msg") for name in 'ab')
    log(first, 1, 'leg', 'slipped')
    first.deliver()
    log(second, 1, 'first_recorder', first.said[-1][1], level=20)
    assert len(marks(first)) == 1
    assert marks(second) == []


def test_an_error_fires_after_the_wall_clock_is_set_back(tmp_path, monkeypatch):
    harness = started(tmp_path)
    harness.topic('/rosout', latched=True)
    now_ns = time.time_ns
    monkeypatch.setattr(time, 'time_ns', lambda: now_ns() - 3600 * 10**9)
    stamp = {'sec': time.time_ns() // 10**9 + 1, 'nanosec': 0}
    harness.at(1).send('/rosout', {'level': 40, 'name': 'arm', 'msg': 'stalled', 'stamp': stamp})
    assert marks(harness) == [(1, f'{ERRORS}: arm: stalled')]


def test_a_flood_of_new_lines_is_limited_and_hides_no_other_node(tmp_path):
    harness = started(tmp_path)
    for number in range(100):
        log(harness, 1, 'noisy', f'no frame_{number}')
    log(harness, 1, 'bumper', 'collision')
    log(harness, 2, 'noisy', 'no frame_99')
    texts = [text.removeprefix(f'{ERRORS}: ') for _, text in marks(harness)]
    assert texts[20:] == ['bumper: collision', 'noisy: no frame_99']


def test_the_line_not_seen_for_longest_is_forgotten_to_bound_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(triggers, 'MAX_REMEMBERED_LINES', 2)
    harness = started(tmp_path)
    for node in 'abacab':
        log(harness, 1, node, 'stalled')
    assert [text for _, text in marks(harness)] == [
        f'{ERRORS}: {node}: stalled' for node in 'abcb'
    ]

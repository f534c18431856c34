"""Clocks that start late, stand still and jump."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import Harness, health, image, joints, noise, ns

from skelarm_recording.messages.values import header_stamp_ns
from skelarm_recording.sampling import timeline


@pytest.mark.parametrize('settings', [{}, {'formats': ('mcap',)}, {'black_box': 5}])
def test_what_comes_before_the_first_clock_is_stored_at_that_reading(tmp_path, settings):
    harness = Harness(tmp_path, **settings)
    harness.send('/robot_description', {'data': '<robot name="r"><link name="a"/></robot>'})
    for goal in 'abc':
        harness.send('/note', {'data': goal})
        harness.settle()
    assert harness.recorder.state == 'waiting_for_clock'
    harness.move(100, 101)
    run = harness.snapshot('run') if 'black_box' in settings else harness.save('run')
    goals = [(m.values['data'], m.receive_ns) for m in run.messages('/note')]
    assert goals == [(goal, ns(100)) for goal in 'abc']
    assert run.metadata.start_ns == ns(100)
    assert run.log.count('/robot_description') == 1


def test_with_no_clock_at_all_the_messages_are_stored_at_time_0(tmp_path):
    harness = Harness(tmp_path)
    harness.send('/note', {'data': 'goal'})
    assert [(m.values['data'], m.receive_ns) for m in harness.save().messages()] == [('goal', 0)]


def test_a_clock_that_stands_still_adds_no_rows_and_calls_nothing_stale(tmp_path):
    harness = Harness(tmp_path).move(1, 2)
    sizes = []
    for second in range(5):
        harness.settle()
        harness.review(second)
        sizes.append((harness.writer.folder / 'archive').stat().st_size)
    assert sizes[1] == sizes[-1]
    assert harness.recorder.state == 'recording'
    assert harness.warnings('') == []
    run = harness.save()
    assert len(run) == 51
    assert len(run.table('/joint_states')) == 100


@pytest.fixture(scope='module')
def reset(tmp_path_factory):
    """A harness that has saved a run in which the clock went back from 50 s to zero."""
    harness = Harness(tmp_path_factory.mktemp('reset')).move(49, 50)
    harness.send('/robot_description', {'data': 'not even XML'})
    harness.send('/numbers', {'data': np.ones(1)})
    harness.at(0).send('/image_raw', image(noise(0)), stamp=49.95)  # It was still on its way.
    harness.move(0.01, 1, tick_every=20).save()
    return harness


def test_a_reset_begins_a_part_that_says_why(reset):
    second = reset.open('run-part2.lac')
    assert 'jumped back from 49.990 s to 0.000 s' in second.metadata.began_because
    assert reset.warnings('jumped back')


def test_a_message_on_its_way_at_a_reset_goes_to_the_part_before(reset):
    assert_allclose(reset.open('run.lac').camera('/image_raw').times, [0.95])
    assert not reset.open('run-part2.lac').cameras


def test_the_part_after_a_reset_holds_no_old_value_but_what_was_latched(reset):
    second = reset.open('run-part2.lac')
    assert 'numbers.data' not in second.channel_names
    assert second.channel('q').max() < 1
    assert second.log.count('/robot_description') == 1


def test_the_parts_around_a_reset_join_on_a_time_that_rises(reset):
    first = reset.open('run.lac')
    second = reset.open('run-part2.lac')
    whole = reset.open('run')
    assert len(whole) == len(first) + len(second)
    assert (np.diff(whole.times) > 0).all()
    joined = list(whole.messages('/joint_states'))
    recorded = [*first.messages('/joint_states'), *second.messages('/joint_states')]
    assert [m.data for m in joined] == [m.data for m in recorded]
    stamps = [header_stamp_ns(m.values) + m.shift_ns for m in joined]
    assert stamps == [m.time_ns for m in joined] == sorted(stamps)
    assert (np.diff([message.receive_ns for message in whole.messages()]) >= 0).all()


def test_a_first_time_sync_begins_a_part_instead_of_decades_of_frames(tmp_path):
    harness = Harness(tmp_path).move(20, 21).move(1.7e9, 1.7e9 + 1)
    assert len(harness.save()) == 51
    assert 'jumped forward' in harness.open('run-part2.sklog.npz').metadata.began_because


def test_a_small_step_back_of_the_wall_clock_begins_no_part(tmp_path):
    harness = Harness(tmp_path).move(10, 11).move(10.95, 12)
    assert (np.diff(harness.save().times) > 0).all()
    assert sorted(path.name for path in tmp_path.iterdir()) == ['run.lac', 'run.sklog.npz']


def test_a_late_image_keeps_both_times_and_pairs_with_the_joints_of_its_stamp(tmp_path):
    harness = Harness(tmp_path).move(1, 1.6)
    harness.at(1.6).send('/image_raw', image(noise(0)), stamp=1.5)
    run = harness.move(1.6, 2).save()
    camera = run.camera('/image_raw')
    assert camera.row(0)['time_ns'] == ns(1.5)
    assert camera.row(0)['receive_ns'] == ns(1.6)
    assert run.channel('q')[camera.frames[0], 0] == 1.5
    assert health(run, '/image_raw')['late'] == 0


def test_a_pause_leaves_out_its_frames_but_not_what_was_latched_in_it(tmp_path):
    harness = Harness(tmp_path, rate=10).move(1, 1.21)
    harness.recorder.pause()
    harness.move(1.21, 5, tick_every=25).send('/robot_description', {'data': 'new'})
    harness.at(5).recorder.resume()
    run = harness.move(5, 5.21).save()
    assert_allclose(run.times, [0, 0.1, 0.2, 4, 4.1, 4.2])
    assert_array_equal(run.channel('q')[:, 0], [1, 1.1, 1.2, 5, 5.1, 5.2])
    assert run.metadata.urdf == 'new'
    assert run.metadata.health['problems'] == []


def test_stopping_in_a_pause_adds_no_frames(tmp_path):
    harness = Harness(tmp_path, rate=10).move(1, 1.21)
    harness.recorder.pause()
    assert len(harness.move(1.21, 5, tick_every=25).save()) == 3


def test_duration_ends_the_grid_exactly(tmp_path):
    harness = Harness(tmp_path, duration=1).move(7, 8.1)
    assert not harness.settle().recorder.limit
    assert harness.move(8.1, 8.5, tick_every=10).recorder.limit == 'duration was reached'
    run = harness.save()
    assert len(run) == 51
    assert run.channel('q')[-1, 0] == 8


@pytest.mark.parametrize('rate', [0, 100])
def test_one_stamp_far_ahead_adds_no_frames_and_spoils_no_pause(tmp_path, rate):
    harness = Harness(tmp_path, rate=rate).move(1, 2)
    harness.send('/joint_states', joints({'a': -1}), stamp=25)
    harness.recorder.pause()
    harness.at(3).recorder.resume()
    run = harness.move(3, 4).save()
    assert_allclose(run.channel('q')[:, 0], run.times + 1)
    assert len(run) == 200
    assert len(run.table('/joint_states')) == 201


def test_a_stamp_well_ahead_of_the_wall_clock_is_on_another_clock(tmp_path):
    harness = Harness(tmp_path, clock='wall').at(100)
    harness.send('/imu', stamp=105)
    harness.send('/pose', stamp=101)
    run = harness.save()
    assert [health(run, topic)['foreign_clock'] for topic in ('/imu', '/pose')] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize('rate', [0, 50])
@pytest.mark.parametrize('pace', [0, 0.001])
def test_messages_that_go_on_after_the_clock_has_stopped_do_not_pile_up(
    tmp_path, monkeypatch, rate, pace
):
    monkeypatch.setattr(timeline, 'MAX_BACKLOG', 100)
    harness = Harness(tmp_path, rate=rate).move(1, 2)
    for step in range(1000):
        harness.send('/joint_states', joints({'a': step}), stamp=1.99 + pace * step)
        harness.send('/note')
        if step % 25 == 0:
            assert sum(map(len, harness.settle().run_writer.timeline.waiting)) < 300
    run = harness.save()
    assert len(run.table('/note')) == 1000
    assert run.channel('q')[-1, 0] == 999
    assert len(run) == (1100 if not rate else 101 if pace else 51)


def test_duration_runs_from_the_first_message_however_late_or_old(tmp_path):
    harness = Harness(tmp_path, duration=2).at(10).at(20)
    harness.send('/imu', stamp=14)
    assert not harness.settle().recorder.limit
    run = harness.move(20, 23).save()
    assert len(run) == 101
    assert run.metadata.start_ns == ns(20)
    assert len(run.table('/imu')) == 1


def test_with_a_duration_and_no_message_the_recorder_gives_up(tmp_path):
    harness = Harness(tmp_path, duration=2).at(10).at(60)
    assert not harness.settle().recorder.limit
    assert harness.at(73).settle().recorder.limit


def test_joints_that_come_too_late_for_the_grid_are_still_in_the_archive(tmp_path):
    harness = Harness(tmp_path).move(1, 2).at(5)
    for step in range(300):
        harness.send('/joint_states', joints({'a': 2 + step / 100}), stamp=2 + step / 100)
    run = harness.move(5, 6).save()
    assert_allclose(
        sorted(m.values['position'][0] for m in run.messages()), 1 + np.arange(500) / 100
    )
    assert health(run, '/joint_states')['late'] > 250


def test_after_a_stall_of_the_recorder_the_backlog_reaches_its_frames(tmp_path):
    harness = Harness(tmp_path).move(1, 2).settle()
    harness.is_backlog = True
    for step in range(300):
        harness.at(5 + step / 1000).send(
            '/joint_states', joints({'a': 2 + step / 100}), 2 + step / 100
        )
        if step % 30 == 29:
            harness.review()
    harness.is_backlog = False
    run = harness.move(5.3, 6, tick_every=25).save()
    assert_allclose(run.channel('q')[:200, 0], run.times[:200] + 1)
    # Nothing was sent while the backlog was taken, and that is the only problem.
    assert run.metadata.health['problems'] == ['/joint_states went silent from 3.99 s to 4.30 s']


@pytest.mark.parametrize('offset', [-2, 1.5])
def test_a_steady_offset_of_the_stamps_is_no_gap(tmp_path, offset):
    harness = Harness(tmp_path)
    for step in range(400):
        harness.at(10 + step / 100).send(
            '/joint_states', joints({'a': 0}), 10 + offset + step / 100
        )
        harness.send('/note')
        if step % 20 == 0:
            harness.review()
    run = harness.save()
    assert not harness.warnings('silent')
    assert max(health(run, topic)['longest_gap'] for topic in ('/joint_states', '/note')) < 0.02


def test_a_robot_that_dies_has_a_gap_to_the_end(tmp_path):
    run = Harness(tmp_path).move(1, 2).at(7).save()
    assert health(run, '/joint_states')['gaps'] == [[0.99, 6]]

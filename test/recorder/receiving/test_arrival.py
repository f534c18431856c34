"""Receive times and losses, from what each middleware says of a message."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import Harness, health, ns

from skelarm_recording.recorder.receiving.drain_clock import DrainTiming
from skelarm_recording.recorder.receiving.late_start import LateStart, StartTimes
from skelarm_recording.recorder.receiving.receive_times import ReceiveTimes, SimulatedClock
from skelarm_recording.recorder.receiving.sequence_numbers import SequenceNumbers
from skelarm_recording.recorder.receiving.topic_losses import TopicLosses

START_NS = ns(1_700_000_000)


def drained(middleware, skew, drains):
    """Return the true and the found times of messages at 100 Hz, drained at these seconds."""
    true_ns = START_NS + ns(0.005) + ns(0.01) * np.arange(800)
    times = ReceiveTimes()
    found = []
    for since, now in zip([0, *drains], drains, strict=False):
        since_ns = START_NS + ns(since)
        now_ns = START_NS + ns(now)
        own = true_ns[(true_ns > since_ns) & (true_ns <= now_ns)]
        is_stall = now - since > 1
        said = {'fast': now_ns - 1 if is_stall else own, 'zero': 0, 'taking': now_ns + 1}
        received_ns = np.broadcast_to(said[middleware], own.shape)
        sent_ns = (own + ns(skew)).tolist()
        found += [
            times.of(received_ns.tolist(), sent_ns, since_ns, (now_ns, now_ns + 2), is_stall)
        ]
    return true_ns, np.concatenate(found)


@pytest.mark.parametrize('skew', [0, 0.2, -0.2, 3600])
@pytest.mark.parametrize('middleware', ['fast', 'zero', 'taking'])
def test_times_keep_their_spacing_through_a_stall_whatever_the_senders_clock(middleware, skew):
    true_ns, found_ns = drained(middleware, skew, [0.3, 0.6, 0.9, 1.2, 6.2, 6.5, 7, 7.5, 8])
    assert_allclose(found_ns - true_ns, 0, atol=ns(0.0051))
    assert np.diff(found_ns).min() >= ns(0.009)


@pytest.mark.parametrize('step', [40, -40, 0.6, -0.6])
@pytest.mark.parametrize(('middleware', 'sender_steps'), [('fast', 0), ('zero', 1), ('zero', 0)])
def test_times_are_on_the_new_clock_after_a_step(middleware, sender_steps, step):
    true_ns = START_NS + ns(0.005) + ns(0.01) * np.arange(100)
    stepped_ns = np.where(true_ns > START_NS + ns(0.75), true_ns + ns(step), true_ns)
    received_ns = stepped_ns.tolist() if middleware == 'fast' else [0] * 100
    sent_ns = (stepped_ns if sender_steps else true_ns).tolist()
    times = ReceiveTimes()
    since_ns = START_NS + ns(0.5)
    times.of(received_ns[:50], sent_ns[:50], START_NS, (since_ns, since_ns), False)
    times.shift(ns(step))
    now_ns = START_NS + ns(1 + step)
    found_ns = times.of(
        received_ns[50:], sent_ns[50:], since_ns + ns(step), (now_ns, now_ns), False
    )
    assert_array_equal(found_ns, true_ns[50:] + ns(step))


def test_a_message_has_the_latest_reading_of_the_clock_and_in_a_backlog_one_between():
    clock = SimulatedClock()
    clock.add(np.array([100, 200, 1200]), np.array([10, 20, 120]), 0)
    wall_ns = np.array([99, 100, 199, 700, 5000])
    assert_array_equal(clock.at(wall_ns, is_backlog=False), [0, 10, 10, 20, 120])
    assert_array_equal(clock.at(wall_ns, is_backlog=True), [0, 10, 19, 70, 120])


@pytest.mark.parametrize(
    ('publishers', 'numbers', 'lost'),
    [
        (1, [7, 8, 9], 0),
        (1, [1, 2, 6, 7, 9], 4),
        (2, [1, 500, 2, 501, 3], 0),
        (2, [1, 1, 2, 2, 3, 3], 0),
        (2, [1, 500, 2, 504, 3], 3),
        (2, [1, 1, 2, 2, 3, 8], 4),
    ],
)
def test_a_jump_in_the_sequence_numbers_is_a_loss_unless_it_is_another_publisher(
    publishers, numbers, lost
):
    follower = SequenceNumbers(lambda: publishers)
    follower.follow(numbers)
    follower.settle(publishers)
    assert follower.lost == lost


def test_loss_that_cannot_be_counted_is_never_shown_as_0(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 2)
    harness.send('/imu')
    harness.deliver({'/joint_states': Counter(overflows=1), '/imu': Counter(lost=0)})
    run = harness.save()
    assert health(run, '/joint_states')['lost'] is None
    assert health(run, '/imu')['lost'] == 0
    shown = run_cli('info', run.path).out
    assert any(
        line.split()[:5] == ['/joint_states', '100', '100', '0', '?'] for line in shown.split('\n')
    )
    checked = run_cli('check', run.path)
    assert checked.code == 1
    assert 'may lack messages' in checked.out


def test_check_notes_the_topics_whose_loss_is_unknown(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 2)
    harness.send('/imu')
    harness.deliver({'/imu': Counter(lost=0)})
    checked = run_cli('check', harness.save().path)
    assert checked.code == 0
    assert checked.out.endswith('could not be counted for /joint_states\n')


def drain_at(seconds, since, is_backlog=False, ends_stall=False):
    return DrainTiming(ns(since), ns(seconds), is_backlog, ends_stall, 0, 0)


@pytest.mark.parametrize('numbers', [[301, 302, 303], [0, 0, 0]])
def test_what_the_middleware_reports_as_it_meets_a_publisher_is_no_loss(numbers):
    reported = [2]
    losses = TopicLosses(lambda: 1, lambda: reported[0])
    losses.settle([b'a'])
    losses.follow(numbers, [1, 2, 3], is_full=False)
    reported[0] = 5
    losses.settle([b'a'])
    assert losses.collect(drain_at(1, 0), [], is_last=False).get('lost', 0) == 0
    reported[0] = 12
    losses.settle([b'a'])
    assert losses.collect(drain_at(2, 1), [], is_last=False)['lost'] == 7


def test_what_is_reported_of_a_second_publisher_is_no_loss_while_the_first_delivers():
    reported = [0]
    losses = TopicLosses(lambda: 1, lambda: reported[0])
    for publishers, reported[0] in (([b'a'], 0), ([b'a', b'b'], 0), ([b'a', b'b'], 2)):
        losses.follow([0], [1], is_full=False)
        losses.settle(publishers)
    assert 'lost' not in losses.collect(drain_at(1, 0), [], is_last=False)


def stalls_counted(times):
    """Return the stalls of messages with no numbers, when nothing is drained from 2 s to 6 s."""
    losses = TopicLosses(lambda: 1, lambda: 0)
    stalls = 0
    drains = [drain_at(2, 0), drain_at(6, 2, True, True), drain_at(7, 2, True), drain_at(11, 7)]
    taken_ns = 0
    for drain in drains:
        times_ns = [ns(time) for time in times if taken_ns < ns(time) <= drain.now_ns]
        stalls += losses.collect(drain, times_ns, is_last=False).get('stalls', 0)
        taken_ns = drain.now_ns
    return stalls


@pytest.mark.parametrize(
    ('times', 'stalls'),
    [
        pytest.param(np.arange(0, 11, 0.01), 0, id='the queues held all'),
        pytest.param(np.r_[0:3:0.01, 5.9:11:0.01], 1, id='a hole'),
        pytest.param(np.r_[0:3:0.01], 1, id='it broke off'),
        pytest.param(np.r_[0:1:0.01, 5:11:0.01], 0, id='it was silent before'),
        pytest.param(np.r_[1.9:2:0.001], 0, id='it was a burst'),
        pytest.param(np.r_[0:8:0.01, 10:11:0.01], 0, id='it fell silent later'),
    ],
)
def test_a_stall_counts_against_a_stream_that_it_interrupts(times, stalls):
    assert stalls_counted(times) == stalls


def test_a_stall_fails_check_and_is_no_gap_of_the_topic(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 3).settle().move(7, 8)
    harness.deliver({'/joint_states': Counter(stalls=1)})
    run = harness.save()
    report = health(run, '/joint_states')
    assert report['stalls'] == 1
    assert report['lost'] is None
    assert report['gaps'] == []
    assert [span['kind'] for span in report['losses']] == ['stalls']
    checked = run_cli('check', run.path, '--max-drops', 1000)
    assert checked.code == 1
    assert 'the recorder stalled' in checked.out


@pytest.mark.parametrize(
    ('first', 'heard', 'unheard'),
    [
        pytest.param(301, 13.1, 300, id='launched with us'),
        pytest.param(90_001, 13.1, 200, id='running long before'),
        pytest.param(1, 13.1, 0, id='heard from its first'),
        pytest.param(301, 60, 0, id='silent when found'),
    ],
)
def test_a_late_start_counts_the_messages_since_we_began(first, heard, unheard):
    late_start = LateStart(StartTimes(process_ns=ns(10), node_ns=ns(11)), subscribed_ns=ns(13))
    assert not late_start.follow([first], [ns(500)], ns(heard))
    found = late_start.follow([first + 1, first + 2], [ns(500.01), ns(500.02)], ns(heard + 0.5))
    assert found['unheard'] == unheard
    assert found['late_ms'] == 10 * unheard


def test_a_late_start_is_a_problem_that_check_only_notes(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 2)
    harness.deliver({'/joint_states': Counter(lost=0, unheard=300, late_ms=3000)})
    run = harness.save()
    report = health(run, '/joint_states')
    assert report['late_start'] == 3.0
    assert report['unheard'] == 300
    assert report['lost'] == 0
    [problem] = run.metadata.health['problems']
    checked = run_cli('check', run.path)
    assert checked.code == 0
    assert f'note: {problem}' in checked.out

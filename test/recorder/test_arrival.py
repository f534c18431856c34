"""Receive times and losses, from what each middleware says of a message."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.rig import Rig, health, ns

from skelarm_recording.recorder.receive_times import ReceiveTimes, SimulatedClock
from skelarm_recording.recorder.sequence_numbers import SequenceNumbers

START_NS = ns(1_700_000_000)


def drained(middleware, skew, drains):
    """Return the true and the found times of messages at 100 Hz, drained at these seconds."""
    true_ns, times, found = START_NS + ns(0.005) + ns(0.01) * np.arange(800), ReceiveTimes(), []
    for since, now in zip([0, *drains], drains, strict=False):
        since_ns, now_ns = START_NS + ns(since), START_NS + ns(now)
        own = true_ns[(true_ns > since_ns) & (true_ns <= now_ns)]
        is_stall = now - since > 1
        said = {'fast': now_ns - 1 if is_stall else own, 'zero': 0, 'taking': now_ns + 1}
        received_ns = np.broadcast_to(said[middleware], own.shape)
        found += [times.of(received_ns, own + ns(skew), since_ns, (now_ns, now_ns + 2), is_stall)]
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
    received_ns = stepped_ns if middleware == 'fast' else np.zeros(100, np.int64)
    sent_ns = stepped_ns if sender_steps else true_ns
    times, since_ns = ReceiveTimes(), START_NS + ns(0.5)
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
    rig = Rig(tmp_path).move(1, 2)
    rig.send('/imu')
    rig.deliver({'/joint_states': Counter(overflows=1), '/imu': Counter(lost=0)})
    run = rig.save()
    assert health(run, '/joint_states')['lost'] is None and health(run, '/imu')['lost'] == 0
    shown = run_cli('info', run.path).out
    assert any(
        line.split()[:5] == ['/joint_states', '100', '100', '0', '?'] for line in shown.split('\n')
    )
    checked = run_cli('check', run.path)
    assert checked.code == 1 and 'may lack messages' in checked.out

"""Which silences are gaps: one answer from the health report and from ``check``."""

import numpy as np
import pytest
from support.harness import Harness, health, joints

from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.health import TopicHealth, topic_reports

TWO_GOALS = np.r_[0:10:0.05, 20:30:0.05]
STEADY = np.arange(0, 40, 0.01)


def report_of(kind, times, name='/any'):
    topics = {name: Topic(name, kind)}
    counts = {name: TopicHealth.of_times(np.round(times * 1e9).astype(np.int64))}
    return topic_reports(counts, topics, {}, 0, 40 * 10**9)[name]


@pytest.mark.parametrize(
    ('kind', 'times'),
    [
        ('geometry_msgs/msg/Twist', TWO_GOALS),
        ('nav_msgs/msg/Path', TWO_GOALS),
        ('geometry_msgs/msg/PoseWithCovarianceStamped', TWO_GOALS),
        ('rcl_interfaces/msg/ParameterEvent', STEADY[:50]),
        ('own/msg/Event', np.cumsum(np.random.default_rng(1).exponential(0.2, 150))),
        ('own/msg/Burst', np.add.outer(np.arange(0, 30, 3), np.arange(20) / 20).ravel()),
    ],
)
def test_commands_plans_and_events_have_no_gaps(kind, times):
    report = report_of(kind, times)
    assert report['habit'] == 'on demand'
    assert report['gaps'] == []


@pytest.mark.parametrize('kind', ['sensor_msgs/msg/LaserScan', 'own/msg/Status'])
def test_a_steady_topic_has_gaps_whatever_its_name(kind):
    assert report_of(kind, TWO_GOALS, '/cmd_vel')['gaps'] == [[9.95, 20], [29.95, 40]]


@pytest.mark.parametrize(('other', 'gaps'), [(np.r_[3:4:0.1], []), (STEADY, [[1.9, 40]])])
def test_a_sensor_that_dies_at_once_has_a_gap_if_another_goes_on(other, gaps):
    times = {'/brief': np.r_[1:2:0.1], '/other': other}
    topics = {name: Topic(name, 'sensor_msgs/msg/Range') for name in times}
    counts = {n: TopicHealth.of_times(np.round(t * 1e9).astype(int)) for n, t in times.items()}
    assert topic_reports(counts, topics, {}, 0, 40 * 10**9)['/brief']['gaps'] == gaps


def test_stamps_that_leap_ahead_are_no_silence():
    received = np.arange(100) * 10**8
    batch = Batch.received(Topic('/a', 'sensor_msgs/msg/Image'), [b''] * 100, received, 0)
    batch.time_ns[50:] += 4 * 10**9
    counts = TopicHealth()
    counts.count(batch)
    report = counts.report(0, received[-1], batch.topic)
    assert report['leaps'] == 1
    assert report['gaps'] == []
    assert report['longest_gap'] == 0.1


def test_a_hole_of_under_a_second_is_in_the_health_report_and_in_check(tmp_path, run_cli):
    harness = Harness(tmp_path)
    for step in (*range(101), *range(190, 300)):
        harness.at(1 + step / 100).send('/joint_states', joints({'a': 0}))
    with harness.save() as run:
        assert health(run, '/joint_states')['gaps'] == [[1, 1.9]]
        assert '1.00 s to 1.90 s' in run_cli('check', run.path).out

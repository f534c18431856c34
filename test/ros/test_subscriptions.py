"""What the middleware says of messages and publishers, as `Subscriptions` gives it."""

import time

import numpy as np
import pytest
import yaml

from skelarm_recording import open_recording
from skelarm_recording.messages.batch import Batch

pytest.importorskip('rclpy')

import rclpy
from rclpy.duration import Duration
from rclpy.qos import LivelinessPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Float64
from support.speaker import has_sequence_numbers

from skelarm_recording.ros.subscriptions import Subscriptions


class Listener:
    """Takes /value on a node of its own, and keeps the drains."""

    def __init__(self, speaker):
        self.node = rclpy.create_node('listener', context=speaker.context)
        self.subscriptions = Subscriptions(self.node, lambda name, _: name == '/value')
        self.drains = []

    def count(self):
        """Look at the graph, drain, and return how many messages have come so far."""
        self.subscriptions.discover()
        self.drains.append(self.subscriptions.drain())
        return sum(len(batch) for drain in self.drains for batch in drain.batches)

    @property
    def messages(self):
        return Batch.joined([batch for drain in self.drains for batch in drain.batches])


@pytest.fixture
def listener(speaker):
    made = Listener(speaker)
    yield made
    made.node.destroy_node()


def test_a_message_has_its_send_time_and_its_sequence_number(speaker, listener):
    publisher = speaker.node.create_publisher(Float64, '/value', 100)
    for _ in range(7):
        publisher.publish(Float64())
    speaker.until(lambda: listener.count() or publisher.get_subscription_count())
    bounds_ns = [time.time_ns()]
    for _ in range(5):
        publisher.publish(Float64())
        bounds_ns.append(time.time_ns())
    speaker.until(lambda: listener.count() == 5)
    messages = listener.messages
    # The protocol's fractions of a second are not whole nanoseconds.
    assert np.searchsorted(bounds_ns, messages.sent_ns + 2).tolist() == [1, 2, 3, 4, 5]
    expected = [8, 9, 10, 11, 12] if has_sequence_numbers() else [0] * 5
    assert messages.sequence.tolist() == expected


def test_every_file_has_the_whole_qos_of_each_publisher(speaker, record, tmp_path, run_cli):
    unusual = QoSProfile(
        depth=3,
        reliability=ReliabilityPolicy.BEST_EFFORT,
        deadline=Duration(seconds=7, nanoseconds=500_000_000),
        lifespan=Duration(seconds=60),
        liveliness=LivelinessPolicy.MANUAL_BY_TOPIC,
        liveliness_lease_duration=Duration(seconds=90),
    )
    publishers = [speaker.node.create_publisher(Float64, '/value', qos) for qos in (10, unusual)]
    recorder = record('/value', '--formats', 'lac', 'sklog', 'mcap')
    speaker.matched(*publishers)
    speaker.until_status(ready=True)
    publishers[0].publish(Float64())
    speaker.acknowledged(publishers[0])
    assert recorder.stop() == 0
    assert run_cli('convert', tmp_path / 'run.lac', tmp_path / 'exported.mcap').code == 0
    for name in ('run.lac', 'run.sklog.npz', 'run.mcap', 'exported.mcap'):
        profiles = yaml.safe_load(open_recording(tmp_path / name).metadata.topics['/value'].qos)
        plain, other = sorted(profiles, key=lambda profile: profile['reliability'])
        assert plain['reliability'] == 1
        assert plain['lifespan']['sec'] == 9223372036
        assert other['reliability'] == 2
        assert other['durability'] == 2
        assert other['liveliness'] == 3
        assert other['deadline'] == {'sec': 7, 'nsec': 500_000_000}
        assert other['lifespan']['sec'] == 60
        assert other['liveliness_lease_duration']['sec'] == 90


def least_cpu_s(work):
    """Return the CPU time of the quickest of some calls, which other processes disturb least."""
    times = []
    for _ in range(20):
        began = time.thread_time()
        work()
        times.append(time.thread_time() - began)
    return min(times)


def test_a_large_graph_costs_little_more_than_listing_it_and_hides_no_publisher(speaker, listener):
    names = [f'/t{number}' for number in range(400)]
    for name in names:
        speaker.node.create_publisher(Float64, name, 1)
    speaker.listen('/awaited', 'std_msgs/msg/Float64')
    subscriptions = Subscriptions(listener.node, lambda name, _: name in (*names, '/awaited'))

    def offers(name):
        subscriptions.discover()
        return subscriptions.readers[name].offers if name in subscriptions.readers else []

    speaker.until(lambda: offers(names[-1]) and len(subscriptions.readers) == 400)
    listing_s = least_cpu_s(listener.node.get_topic_names_and_types)
    assert least_cpu_s(subscriptions.discover) < 6 * listing_s

    # Neither changes the list of names, and the first matches no subscription.
    for name in ('/t250', '/awaited'):
        speaker.advertise(name, 'std_msgs/msg/Float64', reliable=False)
    speaker.until(lambda: (False, False) in offers('/t250') and offers('/awaited'))

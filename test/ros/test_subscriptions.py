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
    """Takes /value on a node of its own, and keeps the chunks."""

    def __init__(self, speaker):
        self.node = rclpy.create_node('listener', context=speaker.context)
        self.subscriptions = Subscriptions(self.node, lambda name, _: name == '/value')
        self.chunks = []

    def count(self):
        """Look at the graph, drain, and return how many messages have come so far."""
        self.subscriptions.discover()
        self.chunks.append(self.subscriptions.drain())
        return sum(len(batch) for chunk in self.chunks for batch in chunk.batches)

    @property
    def messages(self):
        return Batch.joined([batch for chunk in self.chunks for batch in chunk.batches])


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
        assert (plain['reliability'], plain['lifespan']['sec']) == (1, 9223372036)
        assert (other['reliability'], other['durability'], other['liveliness']) == (2, 2, 3)
        assert other['deadline'] == {'sec': 7, 'nsec': 500_000_000}
        assert (other['lifespan']['sec'], other['liveliness_lease_duration']['sec']) == (60, 90)

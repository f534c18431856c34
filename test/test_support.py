"""The fixtures that the node tests stand on."""

import os
import sys

import pytest
from support.kills import copies_at_each_step

from skelarm_recording.testing.domain import private_domain

ECHO = """
import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile
from skelarm_test_msgs.msg import Reading, Report
rclpy.init()
node = rclpy.create_node('sender')
latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(Report, 'report', lambda m: print('got', m.readings[0].label), latched)
node.create_publisher(Report, 'report', latched).publish(Report(readings=[Reading(label='knee')]))
rclpy.spin(node)
"""


def test_domains_held_at_once_differ_and_are_freed():
    with private_domain() as first, private_domain() as second:
        assert first.id != second.id
        assert second.env['ROS_DOMAIN_ID'] == str(second.id)
        assert second.env['ROS_AUTOMATIC_DISCOVERY_RANGE'] == 'LOCALHOST'
    for _ in range(200):
        with private_domain() as again:
            assert 1 <= again.id <= 89


def test_the_custom_message_crosses_real_dds(custom_msgs, spawn):
    serialization = pytest.importorskip('rclpy.serialization')
    sent = custom_msgs.Report(count=-(2**63), readings=[custom_msgs.Reading(ticks=[1, 2])])
    data = serialization.serialize_message(sent)
    assert serialization.deserialize_message(data, custom_msgs.Report) == sent
    spawn.command(sys.executable, '-c', ECHO).wait_for('got knee')


def test_no_kill_is_copied_after_the_work_is_over(tmp_path):
    folder = tmp_path / 'work'
    folder.mkdir()
    with copies_at_each_step(folder, tmp_path / 'kills') as kills:
        make_later = os.mkdir
    (folder / 'finished').touch()
    make_later(folder / 'more')
    assert [list(copy.iterdir()) for copy, _ in kills] == [[]]

"""What the recorder takes when it is given no topics, over real DDS."""

import os
import time

import pytest
from support.harness import image, noise

from skelarm_recording import open_recording

pytest.importorskip('rclpy')

CLOCK = 'rosgraph_msgs/msg/Clock'
STRING = 'std_msgs/msg/String'


def test_a_whole_robot_is_recorded_with_no_alarm_and_the_rest_is_named(
    custom_msgs, speaker, record, tmp_path, run_cli
):
    streams = [speaker.advertise(name) for name in ('/odom', '/scan', '/imu', '/points')]
    streams.append(speaker.advertise('/clock', CLOCK))
    camera = speaker.advertise('/cam/image_raw')
    speaker.advertise('/emergency_stop', 'std_msgs/msg/Bool')
    unwanted = [
        speaker.advertise('/cam/image_raw/compressed'),
        speaker.advertise('/planner/_debug', STRING),
        speaker.advertise('/black_box/status', STRING, latched=True),
        speaker.advertise('/report', 'skelarm_test_msgs/msg/Report'),
    ]
    speaker.listen('/black_box/mark', STRING)
    without_custom_msgs = os.environ['PYTHONPATH'].rpartition(os.pathsep)[0]
    recorder = record(env={'PYTHONPATH': without_custom_msgs})
    speaker.matched(camera, *streams)
    speaker.until(lambda: {'/rosout', '/parameter_events'} <= {*speaker.status.get('topics', ())})
    speaker.until_status(ready=True)
    speaker.node.get_logger().error('the lidar is frozen')
    for number in range(10):  # A burst, as when a node starts. The silence after it is no gap.
        speaker.node.declare_parameter(f'gain_{number}', 1.0)
    time.sleep(1.1)
    for publisher in streams:
        speaker.send(publisher, {})
    speaker.send(camera, image(noise(0)))
    speaker.acknowledged(camera, *streams)
    assert not any(publisher.get_subscription_count() for publisher in unwanted)
    assert recorder.stop() == 0

    run = open_recording(tmp_path / 'run.lac')
    spoken = {publisher.topic_name for publisher in (camera, *streams)}
    assert set(run.topics) == {*spoken, '/rosout', '/parameter_events'}
    assert 'the lidar is frozen' in run.table('/rosout')['msg'].tolist()
    assert run.metadata.health['topics']['/emergency_stop']['received'] == 0
    assert run.metadata.health['topics']['/parameter_events']['gaps'] == []
    assert 'has no messages' not in recorder.output
    left_out = {publisher.topic_name for publisher in unwanted}
    assert set(run.metadata.system['left_out']) == left_out
    shown = run_cli('info', run.path).out.partition('left out\n')[2]
    assert all(name in shown for name in left_out)
    checked = run_cli('check', run.path)
    assert checked.code == 0
    assert 'note: /report is left out' in checked.out

"""A camera that the node stores as H.264 is played back as the images that it was."""

import numpy as np
import pytest
from support.footage import number_of, picture
from support.harness import image

pytest.importorskip('rclpy')

IMAGE = 'sensor_msgs/msg/Image'


def test_playback_publishes_the_topic_and_encoding_that_were_recorded(
    speaker, record, spawn, tmp_path
):
    publisher = speaker.advertise('/eye', IMAGE)
    recorder = record('/eye', '--image-format', 'h264')
    speaker.matched(publisher)
    for number in range(8):
        speaker.send(publisher, image(picture(number), 'bgr8'))
    speaker.acknowledged(publisher)
    assert recorder.stop() == 0
    speaker.node.destroy_publisher(publisher)

    played = speaker.listen('/eye', IMAGE)
    player = spawn(
        'skelarm_recording', 'play', tmp_path / 'run.lac', '--wait-for-subscribers', '/eye'
    )
    speaker.until(lambda: len(played) == 8)
    assert speaker.until_exit(player) == 0
    assert {(own.encoding, own.step) for own in played} == {('bgr8', 288)}
    assert [number_of(np.reshape(own.data, (64, 96, 3))) for own in played] == list(range(8))

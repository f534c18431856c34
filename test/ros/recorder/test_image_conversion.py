"""The image_encoding option, with the real cv_bridge."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.harness import Harness, image, noise

from skelarm_recording.messages.images.pixels import to_rgb8

pytest.importorskip('rclpy')
pytest.importorskip('cv_bridge')
from skelarm_recording.ros.recorder.image_conversion import image_converter


def test_images_are_converted_and_what_cannot_be_is_kept(tmp_path):
    warned = []
    harness = Harness(tmp_path, convert=image_converter('bgr8', warned.append)).at(1)
    mosaic = np.tile(np.array([[200, 100], [100, 30]], np.uint8), (4, 4))
    yuv = noise(0, (4, 6, 2))
    depth = noise(1, (3, 3), np.float32)
    harness.send('/a/image_raw', image(noise(2), 'rgb8'))
    harness.send('/b/image_raw', image(mosaic, 'bayer_rggb8'))
    harness.send('/c/image_raw', image(yuv, 'yuv422'))
    harness.send('/d/image_raw', image(depth))
    run = harness.save()
    colour, bayer, packed, real = (run.camera(f'/{name}/image_raw') for name in 'abcd')
    assert [camera.encoding() for camera in run.cameras.values()] == ['bgr8'] * 3 + ['32FC1']
    assert_array_equal(colour[0], noise(2))
    assert_array_equal(bayer[0][3, 3], [200, 100, 30])
    assert_allclose(packed[0].astype(int), to_rgb8(yuv, 'yuv422'), atol=2)
    assert_array_equal(real[0], depth)
    assert len(warned) == 1
    assert '32FC1' in warned[0]

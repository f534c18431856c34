"""The parameter ``throttle``."""

import numpy as np
import pytest
from support.harness import Harness, image, noise


@pytest.mark.slow
@pytest.mark.parametrize(('source', 'rate'), [(30, 5), (29.97, 7), (10, 1), (5, 5), (3, 5)])
def test_the_rate_holds_without_drift_despite_jitter(tmp_path, source, rate):
    harness = Harness(tmp_path, throttle=(f'/imu={rate}',), formats=('lac',), rate=1)
    jitter = np.random.default_rng(0)
    for step in range(round(100 * source)):
        harness.at(1 + step / source + jitter.uniform(0, 0.004)).send('/imu')
        if step % 50 == 0:
            harness.deliver()
    run = harness.save()
    assert len(run.table('/imu')) == 100 * min(source, rate)
    assert run.metadata.notes == [f'/imu was throttled to {rate} Hz']


@pytest.mark.parametrize(
    'settings', [{}, {'formats': ('mcap',)}, {'image_format': 'h264'}], ids=['png', 'bag', 'h264']
)
def test_the_notes_name_only_what_was_throttled(tmp_path, settings):
    if 'image_format' in settings:
        pytest.importorskip('av')
    limits = ('16UC1=3', '32FC1=3', 'rgb8=2', '/absent=1')
    harness = Harness(tmp_path, throttle=limits, **settings)
    for step in range(10):
        harness.at(1 + step / 10).send('/camera/image_raw', image(noise(step, (64, 64, 3))))
        harness.send('/far/image_raw', image(noise(step, (8, 8), np.uint16), '16UC1'))
    notes = harness.save('run').metadata.notes
    assert sorted(notes) == ['16UC1 was throttled to 3 Hz', 'rgb8 was throttled to 2 Hz']


def test_images_that_share_a_stamp_stay_together_even_if_one_camera_misses_some(tmp_path):
    harness = Harness(tmp_path, throttle=('/camera/*=5',), formats=('lac',))
    for step in range(90):
        stamp = round(1 + step / 30, 9)
        for delay, side in ((0.001, 'left'), (0.02, 'right')):
            if not (side == 'right' and step in (0, 1, 30)):
                harness.at(stamp + delay).send(f'/camera/{side}/image_raw', image(noise(0)), stamp)
        harness.send('/imu')
        if step % 10 == 9:
            harness.deliver()
    run = harness.save()
    left, right = (
        set(run.camera(f'/camera/{side}/image_raw').times) for side in ('left', 'right')
    )
    assert len(right) == 15
    assert right <= left
    assert len(left) == 17
    assert len(run.table('/imu')) == 90


def test_it_goes_on_after_a_reset_of_the_clock(tmp_path):
    harness = Harness(tmp_path, throttle=('/joint_states=2',)).move(1, 4).settle().move(1, 4)
    assert len(harness.save('run').table('/joint_states')) == 14

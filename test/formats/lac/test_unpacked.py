"""What ``tar`` unpacks from a whole robot's archive, and what only ``convert`` gives."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from support.harness import Harness, image, joints, noise
from support.transforms import tf

STEPS = 40
STEP_SECONDS = 0.01
SHORT_SCAN = np.arange(256, dtype=np.float32)
LONG_SCAN = np.arange(257, dtype=np.float32)
POINTS = np.arange(90, dtype='<f4')
CLOUD = {
    'height': 1,
    'width': 30,
    'point_step': 12,
    'row_step': 360,
    'fields': [
        {'name': axis, 'offset': 4 * place, 'datatype': 7, 'count': 1}
        for place, axis in enumerate('xyz')
    ],
    'data': POINTS.view(np.uint8),
}


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """Record a robot at twice the default rate of the grid, and unpack its archive."""
    folder = tmp_path_factory.mktemp('unpacked')
    harness = Harness(folder)
    for step in range(STEPS):
        harness.at(1 + step * STEP_SECONDS)
        harness.send('/joint_states', joints({'elbow': step}))
        harness.send('/imu', {'angular_velocity': {'x': 0.0, 'y': 0.0, 'z': step / 4}})
        harness.send('/short/scan', {'ranges': SHORT_SCAN})
        harness.send('/long/scan', {'ranges': LONG_SCAN})
        harness.send('/points', CLOUD)
        harness.send('/image_raw', image(noise(step)))
        _, _, transforms = tf(0, 'map', 'base', xyz=(step, 0, 0))
        harness.send('/tf', transforms)
    harness.save().close()
    subprocess.run(['tar', '-xzf', 'run.lac'], cwd=folder, check=True)
    return folder


def test_a_topic_has_a_row_for_each_message_and_a_column_for_each_field(folder):
    imu = pd.read_csv(folder / 'custom' / 'imu.csv')
    assert_array_equal(imu['angular_velocity.z'], np.arange(STEPS) / 4)


def test_a_sequence_of_up_to_256_numbers_is_json(folder):
    scans = pd.read_csv(folder / 'custom' / 'short-scan.csv')
    assert_array_equal(json.loads(scans['ranges'][0]), SHORT_SCAN)


def test_the_joints_have_only_the_messages_that_show_in_a_frame(folder):
    positions = pd.read_csv(folder / 'custom' / 'joint_states.csv')['position']
    assert [json.loads(cell)[0] for cell in positions] == [*range(0, STEPS, 2), STEPS - 1]


def test_the_table_of_frames_has_standard_columns_and_no_joints(folder):
    frames = pd.read_csv(folder / 'frames.csv')
    assert frames['gyro_z'][1] == 0.5
    assert frames.filter(like='elbow').columns.empty


def test_each_image_is_a_png_that_the_cameras_table_names(folder):
    camera = folder / 'cameras' / 'image_raw'
    names = pd.read_csv(camera / 'image_raw_frames.csv')['grayscale']
    pictures = [np.array(Image.open(camera / 'grayscale' / name)) for name in names]
    assert_array_equal(pictures, [noise(step) for step in range(STEPS)])


@pytest.mark.parametrize(
    ('name', 'column'),
    [('long-scan', 'ranges'), ('tf', 'transforms'), ('points', 'data'), ('points', 'fields')],
)
def test_long_sequences_and_sequences_of_messages_are_empty(folder, name, column):
    table = pd.read_csv(folder / 'custom' / f'{name}.csv')
    assert list(table[column].isna()) == [True] * STEPS


@pytest.fixture
def converted(folder, run_cli, tmp_path):
    def cells_of(topic, column):
        run_cli('convert', folder / 'run.lac', tmp_path / 'table.csv', '--table', topic)
        return [json.loads(cell) for cell in pd.read_csv(tmp_path / 'table.csv')[column]]

    return cells_of


def test_convert_gives_every_joint_message(converted):
    assert converted('/joint_states', 'position') == [[step] for step in range(STEPS)]


def test_convert_gives_a_long_sequence(converted):
    assert_array_equal(converted('/long/scan', 'ranges'), [LONG_SCAN] * STEPS)


def test_convert_gives_a_sequence_of_messages(converted):
    messages = converted('/tf', 'transforms')
    assert [only['transform']['translation']['x'] for (only,) in messages] == list(range(STEPS))

"""A picture that cannot be decoded costs a conversion that picture, and no more."""

import io

import numpy as np
import pytest
from PIL import Image
from support.bags import SECOND, START, Messages

from skelarm_recording import open_recording

ROS2 = Messages()


def compressed(time, shade):
    file = io.BytesIO(b'no picture')
    if shade:
        Image.new('RGB', (4, 4), (shade,) * 3).save(file, 'PNG')
    data = np.frombuffer(file.getvalue(), np.uint8)
    return ROS2.make('sensor_msgs/CompressedImage', ROS2.header(time), 'png', data)


@pytest.mark.parametrize(('ending', 'library'), [('h5', 'h5py'), ('rrd', 'rerun')])
def test_the_other_pictures_and_the_joints_are_converted(tmp_path, run_cli, ending, library):
    pytest.importorskip(library)
    sent = []
    for number, shade in enumerate([0, 10, 0, 30, 0]):
        time = START + number * SECOND // 10
        sent.append(('/joint_states', time, ROS2.joints(time, [number, 0])))
        sent += [('/eye', time, compressed(time, shade)), ('/blind', time, compressed(time, 0))]
    target = tmp_path / f'run.{ending}'
    said = run_cli('convert', ROS2.write(tmp_path / 'bag', sent), target)
    assert said.code == 0
    assert '3 of the 5 messages of /eye' in said.err
    assert '5 of the 5 messages of /blind' in said.err
    with open_recording(target) as run:
        (camera,) = run.cameras.values()
        assert [picture[0, 0, 0] for picture in camera if picture.any()] == [10, 30]
        assert run.channel('q')[:, 0].tolist() == [0, 1, 2, 3, 4]

"""What lac-data 0.1.1 needs of an archive, checked with the libraries that it reads with.

lac-data is in no package registry, so the test against the real one usually skips.
"""

import tarfile

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import golden
from support.peers import run_under
from support.rover import Rover

from skelarm_recording import lac, open_recording

FRAME_COLUMNS = (
    'frame,x,y,z,roll,pitch,yaw,accel_x,accel_y,accel_z,gyro_x,gyro_y,gyro_z,mission_time,power,'
    'linear_speed,angular_speed,cover_angle'
)
CAMERA_COLUMNS = (
    'frame,enable,camera_x,camera_y,camera_z,camera_roll,camera_pitch,camera_yaw,light_intensity,'
    'grayscale,semantic'
)


@pytest.fixture(params=['demo robot', 'awkward values', 'simulator agent'])
def archive(request, tmp_path, demo_run):
    if request.param == 'demo robot':
        return demo_run / 'run.lac'
    if request.param == 'awkward values':
        golden.record(tmp_path)
    else:
        rover = Rover()
        with lac.Recorder(rover, tmp_path / 'run.lac') as recorder:
            rover.drive(recorder, range(1, 8))
            recorder.record_custom(3, 'a.x', {'speed': 0.5})
            recorder.record_custom(3, 'a.y', {'speed': 1.5})
    return tmp_path / 'run.lac'


def assert_holds_the_recording(archive, times, row_counts, pixel_sums):
    with open_recording(archive) as run:
        assert times == pytest.approx(list(run.times))
        assert len(row_counts) == len(run.tables)
        assert all(row_counts)
        expected = [[int(image.sum()) for image in run.camera(name)] for name in run.cameras]
    assert expected
    assert sorted(pixel_sums) == sorted(expected)


def test_an_archive_keeps_to_what_lac_data_can_read(archive):
    toml = pytest.importorskip('toml')
    with tarfile.open(archive, 'r:gz') as tar:
        assert all(member.isfile() and not member.name.startswith('./') for member in tar)
        initial = toml.loads(tar.extractfile('initial.toml').read().decode())
        metadata = toml.loads(tar.extractfile('metadata.toml').read().decode())
        frames = pd.read_csv(tar.extractfile('frames.csv'))
        assert initial.keys() >= {'fiducials', 'lander', 'rover', 'cameras'}
        assert [type(value) for value in initial['lander'] + initial['rover']] == [float] * 12
        assert metadata['data_spec'] == '0.1'
        assert metadata['frames'] == len(frames)
        assert ','.join(frames.columns[:18]) == FRAME_COLUMNS
        assert frames['frame'].is_monotonic_increasing
        # It parses all that is under custom/ as CSV, and names each up to its first dot.
        names = [name for name in tar.getnames() if name.startswith('custom/')]
        records = {name.split('.')[0]: pd.read_csv(tar.extractfile(name)) for name in names}
        pixel_sums = []
        for camera, config in initial['cameras'].items():
            kinds = ['grayscale', 'semantic'] if config['use_semantic'] else ['grayscale']
            if (table := f'cameras/{camera}/{camera}_frames.csv') not in tar.getnames():
                continue
            rows = pd.read_csv(tar.extractfile(table))
            assert ','.join(rows.columns[:11]) == CAMERA_COLUMNS
            images = {
                kind: [
                    Image.open(tar.extractfile(f'cameras/{camera}/{kind}/{x}')) for x in rows[kind]
                ]
                for kind in kinds
            }
            pixel_sums.append([int(np.array(image).sum()) for image in images['grayscale']])
    row_counts = [len(record) for record in records.values()]
    assert_holds_the_recording(archive, list(frames['mission_time']), row_counts, pixel_sums)


def test_the_real_lac_data_reads_every_frame_and_image(archive):
    script = """
        import json, sys
        from lac_data import CameraDataReader, FrameDataReader, PlaybackAgent
        tables, images = FrameDataReader(sys.argv[1]), CameraDataReader(sys.argv[1])
        agent, times = PlaybackAgent(sys.argv[1]), []
        for _ in range(len(tables.frames)):
            times.append(agent.get_mission_time())
            agent.input_data()
            agent.step_frame()
        pixel_sums = [
            [int(images.get_image(camera, frame).sum()) for frame in rows['frame']]
            for camera, rows in tables.camera_frames.items()
        ]
        print(json.dumps([times, list(map(len, tables.custom_records.values())), pixel_sums]))
    """
    assert_holds_the_recording(archive, *run_under('LAC_DATA_PYTHON', script, archive))

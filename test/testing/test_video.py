import io
import json
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image
from support.scenes import arm_recording, decoded, mean_error, picture

from skelarm_recording import open_recording
from skelarm_recording.testing import video

av = pytest.importorskip('av')


@pytest.fixture
def rr():
    return pytest.importorskip('rerun')


@pytest.fixture
def log(rr, tmp_path):
    """Log ``(seconds, data)`` rows to ``/cam``, with None for static, and return the file."""

    def write(rows):
        stream = rr.RecordingStream('test')
        stream.save(tmp_path / 'cam.rrd')
        for index, (seconds, data) in enumerate(rows):
            stream.set_time('a_time', duration=seconds or 0)
            stream.set_time('backwards', sequence=-index)
            stream.log('cam', data, static=seconds is None)
        stream.disconnect()
        return tmp_path / 'cam.rrd'

    return write


def h264_samples(count):
    encoder = av.CodecContext.create('libx264', 'w')
    encoder.height = 32
    encoder.width = 48
    encoder.pix_fmt = 'yuv420p'
    encoder.time_base = Fraction(1, 10)
    encoder.options = {'bf': '0', 'crf': '10'}
    frames = [av.VideoFrame.from_ndarray(picture(index), format='rgb24') for index in range(count)]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


def test_the_reference_camera_gives_the_toolkits_picture_and_video(shared, rr, tmp_path):
    path = shared / 'reference' / 'rrd' / 'sim_run.rrd'
    expected = json.loads(path.with_suffix('.expected.json').read_text())['cameras']['/cam']
    png = video.extract_camera_image(path, '/cam', tmp_path / 'new')
    assert png == tmp_path / 'new' / expected['png_name']
    assert np.array(Image.open(png)).tolist() == expected['last_rgb']
    _, times, frames = decoded(video.extract_video(path, '/cam', tmp_path / 'a' / 'cam.mp4'))
    height, width, _ = frames[0].shape
    found = {'frames': len(frames), 'width': width, 'height': height, 'fps': 1 / times[1]}
    assert found == expected['video']


def test_a_recording_of_ours_gives_each_image_at_the_frame_rate(tmp_path):
    path = video.extract_video(arm_recording(), 'cam', tmp_path / 'run.v1', frame_rate=5)
    assert path.name == 'run.v1.mp4'
    codec, times, frames = decoded(path)
    assert codec == 'h264'
    assert times == pytest.approx([0, 0.2, 0.4, 0.6, 0.8])
    assert max(mean_error(frame, picture(index)) for index, frame in enumerate(frames)) < 3


def test_depth_has_one_grey_scale_for_the_whole_video(tmp_path):
    _, _, frames = decoded(video.extract_video(arm_recording(), '/depth', tmp_path / 'd.mp4'))
    assert [frame.mean() for frame in frames] == pytest.approx([0, 64, 128, 191, 255], abs=3)


def test_the_timeline_orders_images_and_odd_sizes_encode(rr, log, tmp_path):
    path = log([(index, rr.Image(picture(index, 31, 47))) for index in range(3)])
    _, _, frames = decoded(video.extract_video(path, '/cam', tmp_path / 'v.mp4', 'backwards'))
    assert frames[0].shape == (32, 48, 3)
    assert mean_error(frames[0][:31, :47], picture(2, 31, 47)) < 3
    with pytest.raises(ValueError, match="not on 'typo'"):
        video.extract_video(path, '/cam', tmp_path / 'v.mp4', 'typo')


@pytest.mark.parametrize('form', ['L', 'RGBA', 'BGR', 'BGRA', 'png', 'static', 'format once'])
def test_each_form_of_image_comes_out_as_rgb(rr, log, tmp_path, form):
    rgb = np.dstack([picture(1)[..., 0]] * 3) if form == 'L' else picture(1)
    content = io.BytesIO()
    Image.fromarray(rgb).save(content, 'PNG')
    format = rr.components.ImageFormat(48, 32, color_model='RGB', channel_datatype='U8')
    rows = {
        'L': [(0, rr.Image(rgb[..., 0]))],
        'RGBA': [(0, rr.Image(np.dstack([rgb, rgb[..., 0]])))],
        'BGR': [(0, rr.Image(rgb[..., ::-1], 'BGR'))],
        'BGRA': [(0, rr.Image(np.dstack([rgb[..., ::-1], rgb[..., 0]]), 'BGRA'))],
        'png': [(0, rr.EncodedImage(contents=content.getvalue(), media_type='image/png'))],
        'static': [(None, rr.Image(rgb))],
        'format once': [
            (None, rr.Image.from_fields(format=format)),
            (1, rr.Image.from_fields(buffer=rgb.tobytes())),
        ],
    }
    png = video.extract_camera_image(log(rows[form]), '/cam', tmp_path)
    np.testing.assert_array_equal(Image.open(png), rgb)


def test_an_h264_stream_keeps_its_own_times_and_can_be_read_as_images(rr, log, tmp_path):
    seconds = [1.0, 1.1, 1.5, 1.5, 2.0]
    rows = [(None, rr.VideoStream(rr.VideoCodec.H264))]
    for time, sample in zip(seconds, h264_samples(5), strict=True):
        rows.append((time, rr.VideoStream.from_fields(sample=sample)))
    path = log(rows)
    _, times, frames = decoded(video.extract_video(path, '/cam', tmp_path / 'v.mp4'))
    assert times == pytest.approx([0, 0.1, 0.5, 0.5, 1], abs=1e-3)
    assert max(mean_error(frame, picture(index)) for index, frame in enumerate(frames)) < 3
    camera = open_recording(path).camera('/cam')
    for index in (3, 4, 0, 0, 2):
        np.testing.assert_array_equal(camera[index], frames[index])


def test_another_codec_is_refused_and_leaves_no_file(rr, log, tmp_path):
    path = log([(0, rr.VideoStream(rr.VideoCodec.AV1, sample=b'123'))])
    with pytest.raises(NotImplementedError, match=r'not H\.264'):
        video.extract_video(path, '/cam', tmp_path / 'v.mp4')
    assert list(tmp_path.iterdir()) == [path]


def test_an_entity_with_no_images_names_the_cameras(tmp_path):
    with pytest.raises(ValueError, match=r"its cameras are \['/cam', '/depth'\]"):
        video.extract_camera_image(arm_recording(), '/q', tmp_path)

"""``image_format: h264`` and ``cloud_resolution``: what they lose, and all that they keep."""

import json
import shutil
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.footage import number_of, picture, played, psnr
from support.harness import Harness, health, image, joints, noise, same
from support.processes import wait_until

from skelarm_recording import FormatError, MissingExtraError, ParameterError, lac, open_recording
from skelarm_recording.cli.main import main
from skelarm_recording.recorder.pipeline import encoding

CAMERA = '/image_raw'
LOSSY = {'image_format': 'h264', 'cloud_resolution': 0.001}
POINT = np.dtype([('x', '<f4'), ('y', '<f4'), ('z', '<f4'), ('intensity', '<f4')])


@pytest.fixture(autouse=True)
def patient_encoders(monkeypatch):
    monkeypatch.setattr(encoding, 'ENCODING_WAIT_S', 60)


def points(seed):
    cloud = np.random.default_rng(seed).normal(0, 5, (500, 4)).astype('<f4').view(POINT)[:, 0]
    cloud['y'][7] = np.nan
    return cloud


def cloud(seed):
    fields = [
        {'name': name, 'offset': 4 * place, 'datatype': 7, 'count': 1}
        for place, name in enumerate(POINT.names)
    ]
    sizes = {'height': 1, 'width': 500, 'point_step': 16, 'row_step': 8000}
    return {**sizes, 'fields': fields, 'data': points(seed).view(np.uint8)}


def drive(harness, numbers, with_clouds=False, shown=picture):
    """Send a picture each 0.1 s, and return the messages."""
    sent = []
    for number in numbers:
        harness.at(1 + number / 10).send('/joint_states', joints({'a': number}))
        sent.append(harness.send(CAMERA, image(shown(number), 'bgr8')))
        if with_clouds:
            harness.send('/points', cloud(number))
        if number % 3 == 0 and (box := harness.deliver().black_box):
            box.flushed()()
    return sent


def numbers(camera):
    return [number_of(pixels) for pixels in camera]


def assert_rounded(stored, sent):
    for axis in 'xyz':
        assert_array_equal(np.isnan(stored[axis]), np.isnan(sent[axis]))
        assert 1e-4 < np.nanmax(np.abs(stored[axis] - sent[axis])) <= 0.000501
    assert_array_equal(stored['intensity'], sent['intensity'])


@pytest.mark.parametrize('ending', ['lac', 'mcap'])
def test_each_picture_comes_back_as_its_own_image_message(tmp_path, ending):
    harness = Harness(tmp_path, formats=(ending,), **LOSSY)
    sent = drive(harness, range(40), with_clouds=True)
    run = harness.save(f'run.{ending}')
    assert run.topics[CAMERA].type == 'sensor_msgs/msg/Image'
    for number, (own, message) in enumerate(zip(sent, run.messages(CAMERA), strict=True)):
        assert same({**own, 'data': 0}, {**message.values, 'data': 0})
        assert psnr(own['data'], message.values['data']) > 30
        assert_rounded(run.cloud('/points')[number], points(number))
    camera = run.camera(CAMERA)
    assert [number_of(camera[index]) for index in (39, 0, 31, 29, 30)] == [39, 0, 31, 29, 30]
    assert camera.times == pytest.approx(np.arange(40) / 10)
    assert camera.encoding() == 'bgr8'
    assert run.metadata.lossy == {
        CAMERA: {'codec': 'h264'},
        '/points': {'codec': 'rounded', 'resolution': 0.001},
    }
    assert run.metadata.health['problems'] == []


def test_a_bag_has_compressed_video_that_any_player_plays(tmp_path):
    highlevel = pytest.importorskip('rosbags.highlevel')
    harness = Harness(tmp_path, formats=('mcap',), image_format='H.264')
    drive(harness, range(35))
    harness.recorder.stop()()
    with highlevel.AnyReader([tmp_path / 'run.mcap']) as reader:
        (own,) = [each for each in reader.connections if each.topic == CAMERA]
        videos = [reader.deserialize(data, own.msgtype) for *_, data in reader.messages([own])]
    assert own.msgtype == 'foxglove_msgs/msg/CompressedVideo'
    assert {(video.format, video.frame_id) for video in videos} == {('h264', 'base')}
    assert videos[12].timestamp.sec == 2
    assert videos[12].timestamp.nanosec == 200_000_000
    data = [video.data.tobytes() for video in videos]
    assert list(map(number_of, played(data))) == list(range(35))
    assert list(map(number_of, played(data[30:]))) == list(range(30, 35))


def test_sizes_and_encodings_may_change_and_what_h264_cannot_hold_stays_exact(tmp_path):
    harness = Harness(tmp_path, image_format='h264').at(1)
    colour = picture(1)
    odd = picture(2, 97, 65)
    opaque = np.dstack([colour, np.full((64, 96), 255, np.uint8)])
    padded = {**image(colour), 'step': 300}
    padded['data'] = np.pad(colour.reshape(64, -1), ((0, 0), (0, 12))).reshape(-1)
    grey_yuv = np.dstack([colour[..., 0], np.full((64, 96), 128, np.uint8)])
    lossy = [image(colour), image(odd), image(odd[..., 1]), image(opaque, 'bgra8'), padded]
    lossy += [image(grey_yuv, 'yuv422_yuy2'), image(np.full((1, 1), 99, np.uint8))]
    exact = [image(noise(1, (8, 8), np.uint16)), image(noise(2, (8, 8, 4)))]
    exact += [image(noise(3, (8, 8)), 'bayer_rggb8'), {**image(colour), 'height': 99}]
    sent = [harness.send(CAMERA, fields) for fields in (*lossy, *exact, lossy[0])]
    harness.send_bytes(CAMERA, b'\0\1\0\0no image')
    *back, malformed = harness.save().messages(CAMERA)
    assert malformed.data == b'\0\1\0\0no image'
    for own, message in zip(sent, back, strict=True):
        assert same({**own, 'data': 0}, {**message.values, 'data': 0})
        assert psnr(own['data'], message.values['data']) > 30
    assert all(map(same, sent[7:11], (message.values for message in back[7:11])))


def test_depth_and_labels_stay_exact(tmp_path):
    harness = Harness(
        tmp_path, image_format='h264', semantic=('/image_raw=/classes/image_raw',)
    ).at(1)
    sent = {
        '/range/image_raw': noise(0, (16, 16), np.uint16),
        '/classes/image_raw': noise(1),
        '/segmentation/image_raw': noise(2),
        '/labels': noise(3, (16, 16)),
    }
    for name, pixels in {**sent, CAMERA: picture(0)}.items():
        harness.send(name, image(pixels))
    run = harness.save()
    assert list(run.metadata.lossy) == [CAMERA]
    for name, pixels in sent.items():
        assert_array_equal(run.camera(name)[0], pixels)


def test_a_picture_that_waits_too_long_or_has_an_old_stamp_is_kept(tmp_path, monkeypatch):
    harness = Harness(tmp_path, formats=('lac', 'mcap'), image_format='h264')
    drive(harness, range(5))
    harness.settle()
    monkeypatch.setattr(encoding, 'ENCODING_WAIT_S', -1)
    drive(harness, range(5, 10))
    harness.settle()
    monkeypatch.setattr(encoding, 'ENCODING_WAIT_S', 60)
    drive(harness, range(10, 14))
    harness.send(CAMERA, image(picture(99), 'bgr8'), stamp=1.05)
    drive(harness, range(14, 20))
    run = harness.save()
    expected = [*range(14), 99, *range(14, 20)]
    assert sorted(numbers(run.camera(CAMERA))) == sorted(expected)
    assert run.camera(CAMERA).times[numbers(run.camera(CAMERA)).index(99)] == pytest.approx(0.05)
    stored = harness.open('run.mcap').recorded_log.read([CAMERA])
    data = [message.values['data'].tobytes() for message in stored]
    assert list(map(number_of, played(data))) == expected


def test_camera_rate_holds_from_the_first_picture(tmp_path):
    harness = Harness(tmp_path, image_format='h264', camera_rate=2.5)
    drive(harness, range(20))
    run = harness.save()
    assert numbers(run.camera(CAMERA)) == [0, 4, 8, 12, 16]
    assert health(run, CAMERA)['received'] == 20
    assert health(run, CAMERA)['stored'] == 5


def test_a_kill_loses_no_picture_that_was_logged(tmp_path, run_cli):
    harness = Harness(tmp_path / 'live', **LOSSY)
    drive(harness, range(20), with_clouds=True)
    harness.settle()
    drive(harness, range(20, 37), with_clouds=True)
    harness.recorder.queue.flushed()()
    harness.recorder.queue.follower.worker.flushed()()
    harness.writer.queue.wait_until_idle()
    shutil.copytree(tmp_path / 'live', tmp_path / 'killed')
    assert run_cli('recover', tmp_path / 'killed').code == 0
    run = open_recording(tmp_path / 'killed' / 'run.lac')
    assert numbers(run.camera(CAMERA)) == list(range(37))
    assert len(run.metadata.lossy) == 2
    assert_rounded(run.cloud('/points')[36], points(36))


@pytest.mark.slow
def test_the_ring_holds_the_encoded_forms_and_a_snapshot_has_all_of_its_window(tmp_path):
    def wide(number):
        return picture(number, 320, 240)

    harness = Harness(tmp_path, black_box=4.05, **LOSSY)
    drive(harness, range(100), with_clouds=True, shown=wide)
    ring = sum(path.stat().st_size for path in tmp_path.rglob('*.bulky.mcap'))
    assert ring < 0.08 * 50 * wide(0).size
    run = harness.snapshot()
    assert numbers(run.camera(CAMERA))[-41:] == list(range(59, 100))
    assert_rounded(run.cloud('/points')[-1], points(99))
    assert run.metadata.health['problems'] == []
    assert len(run.metadata.lossy) == 2


def test_a_missing_picture_is_an_error_until_the_next_key_frame(tmp_path, run_cli):
    from skelarm_recording.formats.bag.writing.writer import write_bag

    harness = Harness(tmp_path, image_format='h264')
    drive(harness, range(35))
    log = harness.save().recorded_log
    messages = [(own.topic, own.receive_ns, own.data) for own in log.read([CAMERA])]
    write_bag(log.topics, messages[:9] + messages[10:], tmp_path / 'gap.mcap', 'gap.mcap', 'mcap')
    camera = open_recording(tmp_path / 'gap.mcap').camera(CAMERA)
    assert number_of(camera[8]) == 8
    assert number_of(camera[29]) == 30
    for index in (9, 28):
        with pytest.raises(FormatError, match='/image_raw: a picture cannot be decoded'):
            camera[index]


@pytest.fixture(scope='module')
def exact(tmp_path_factory):
    harness = Harness(tmp_path_factory.mktemp('exact'), formats=('lac', 'mcap'))
    drive(harness, range(35), with_clouds=True)
    harness.recorder.stop()()
    return harness.folder


@pytest.fixture(
    scope='module', params=['lac to lac', 'lac to mcap', 'mcap to lac', 'mcap to mcap']
)
def converted(request, exact, tmp_path_factory):
    """The paths of an exact recording, and of what ``convert`` makes of it with both codecs."""
    source_ending, target_ending = request.param.split(' to ')
    source = exact / f'run.{source_ending}'
    target = tmp_path_factory.mktemp('lossy') / f'small.{target_ending}'
    flags = ['--image-format', 'h264', '--cloud-resolution', '0.001']
    assert main(['convert', str(source), str(target), *flags]) == 0
    return source, target


@pytest.mark.slow
def test_convert_encodes_pictures_and_rounds_clouds(converted, run_cli):
    _, lossy = converted
    run = open_recording(lossy)
    assert numbers(run.camera(CAMERA)) == list(range(35))
    assert_rounded(run.cloud('/points')[3], points(3))
    assert 'x, y and z rounded to 0.001 m' in run_cli('info', lossy).out


@pytest.mark.slow
def test_compare_allows_for_what_convert_lost_and_says_so(converted, run_cli):
    code, out, _ = run_cli('compare', *converted)
    assert code == 0
    assert 'is lossy: H.264' in out
    assert 'is lossy: x, y and z rounded' in out


@pytest.mark.slow
def test_a_copy_of_a_lossy_recording_is_not_encoded_again(converted, tmp_path, run_cli):
    _, lossy = converted
    assert run_cli('convert', lossy, tmp_path / 'copy.lac').code == 0
    run = open_recording(lossy)
    copy = open_recording(tmp_path / 'copy.lac')
    assert copy.metadata.lossy == run.metadata.lossy
    assert [each.data for each in copy.messages()] == [each.data for each in run.messages()]


@pytest.mark.slow
def test_video_that_is_converted_to_images_is_still_called_lossy(converted, tmp_path, run_cli):
    _, lossy = converted
    assert run_cli('convert', lossy, tmp_path / 'plain.mcap', '--image-format', 'png').code == 0
    run = open_recording(lossy)
    plain = open_recording(tmp_path / 'plain.mcap')
    assert plain.recorded_log.topics[CAMERA].type == 'sensor_msgs/msg/Image'
    assert_array_equal(plain.camera(CAMERA)[33], run.camera(CAMERA)[33])
    assert plain.metadata.lossy == run.metadata.lossy


@pytest.mark.slow
@pytest.mark.parametrize('format', ['h264', 'jpg'])
def test_compare_finds_a_small_real_change_under_the_loss(exact, tmp_path, run_cli, format):
    def spotted(number):
        pixels = picture(number)
        pixels[30:34, 30:34] += 60 * (number == 20)
        return pixels

    for name, shown, offset in (('same', picture, 0), ('changed', spotted, 0.002)):
        harness = Harness(tmp_path / name, image_format=format, cloud_resolution=0.001)
        for number in range(35):
            drive(harness, [number], shown=shown)
            fields = cloud(number)
            fields['data'].view(POINT)['z'][5] += offset
            harness.send('/points', fields)
        harness.save()
    assert run_cli('compare', exact / 'run.lac', tmp_path / 'same' / 'run.lac').code == 0
    code, out, _ = run_cli('compare', exact / 'run.lac', tmp_path / 'changed' / 'run.lac')
    assert code == 1
    assert 'image_raw.data' in out
    assert 'points.data' in out


def test_a_latched_image_or_cloud_is_whole_in_every_part(tmp_path):
    harness = Harness(tmp_path, split_duration=1, **LOSSY).at(1)
    for name, fields in ((CAMERA, image(picture(5))), ('/points', cloud(1))):
        harness.topic(name, latched=True)
        harness.send(name, fields)
    harness.move(1, 2.5).recorder.stop()()
    last = open_recording(next(tmp_path.glob('*2.lac')))
    assert last.metadata.part == 2
    assert_array_equal(last.camera(CAMERA)[0], picture(5))
    assert_rounded(last.cloud('/points')[0], points(1))


@pytest.mark.parametrize('resolution', [-1.0, 1e-12, float('nan')])
def test_a_resolution_that_makes_no_sense_is_refused(tmp_path, resolution):
    with pytest.raises(ParameterError, match='cloud_resolution'):
        Harness(tmp_path, cloud_resolution=resolution)


def test_throttle_chooses_by_type_or_encoding(tmp_path):
    harness = Harness(tmp_path, throttle=('16UC1=2', 'sensor_msgs/msg/PointCloud2=5'))
    for number in range(10):
        drive(harness, [number], with_clouds=True)
        harness.send('/far/image_raw', image(noise(number, (8, 8), np.uint16), '16UC1'))
    run = harness.save()
    counts = [run.log.count(name) for name in (CAMERA, '/points', '/far/image_raw')]
    assert counts == [10, 5, 2]


def test_the_first_archive_with_both_codecs_opens_whole(project):
    with open_recording(project / 'test' / 'golden' / 'lossy_archive_v3.lac') as run:
        assert numbers(run.camera(CAMERA)) == [0, 1, 2]
        assert next(run.messages(CAMERA)).values['encoding'] == 'bgr8'
        assert_rounded(run.cloud('/points')[2], points(2))


def test_the_readers_of_lac_data_give_its_pictures(project):
    reader = lac.CameraDataReader(project / 'test' / 'golden' / 'lossy_archive_v3.lac')
    assert number_of(reader.get_image(CAMERA, 5)) == 1
    assert reader.get_frame(CAMERA, 7, use_previous_frame=True)['frame'] == 5


@pytest.mark.slow
def test_a_camera_that_freezes_is_found_although_its_packets_differ(tmp_path, run_cli):
    def noisy(number):
        return picture(0) + noise(min(number, 60), (64, 96, 3)) // 64

    harness = Harness(tmp_path, image_format='h264')
    for number in range(100):
        drive(harness, [number], shown=noisy)
        twist = {'linear': {'x': 0.5, 'y': 0, 'z': 0}, 'angular': dict.fromkeys('xyz', 0)}
        pose = {'x': number / 20, 'y': 0, 'z': 0}, {'x': 0, 'y': 0, 'z': 0, 'w': 1}
        odometry = {
            'pose': {'pose': dict(zip(('position', 'orientation'), pose, strict=True))},
            'twist': {'twist': twist},
        }
        harness.send('/odom', {k: {**v, 'covariance': np.zeros(36)} for k, v in odometry.items()})
    harness.save()
    (finding,) = json.loads(run_cli('report', tmp_path / 'run.lac', '--json').out)['findings']
    assert finding['kind'] == 'frozen'
    assert finding['subject'] == CAMERA
    assert finding['time'] == pytest.approx(6, abs=0.5)


def test_without_pyav_the_recorder_says_what_to_install_and_a_report_is_still_made(
    project, tmp_path, monkeypatch, run_cli
):
    monkeypatch.setitem(sys.modules, 'av', None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[video\]'"):
        Harness(tmp_path, image_format='h264')
    assert list(tmp_path.iterdir()) == []
    archive = project / 'test' / 'golden' / 'lossy_archive_v3.lac'
    assert run_cli('report', archive, '-o', tmp_path / 'page.html').code == 0
    assert '[video]' in (tmp_path / 'page.html').read_text()


def test_pictures_go_on_across_a_jump_of_the_clock_and_a_kill_after_it(tmp_path, run_cli):
    harness = Harness(tmp_path / 'live', image_format='h264')
    drive(harness, range(700, 710), shown=lambda number: picture(number - 700))
    harness.settle()
    drive(harness, range(1), shown=lambda number: picture(number + 10))
    harness.settle()
    drive(harness, range(1, 12), shown=lambda number: picture(number + 10))
    harness.settle()
    wait_until(lambda: not (tmp_path / 'live' / 'run.unfinished').exists())
    shutil.copytree(tmp_path / 'live', tmp_path / 'killed')
    harness.recorder.stop()()
    assert run_cli('recover', tmp_path / 'killed').code == 0
    for folder in ('live', 'killed'):
        run = open_recording(tmp_path / folder / 'run')
        assert numbers(run.camera(CAMERA)) == list(range(22))
        assert np.all(np.diff(run.camera(CAMERA).times) > 0)
        assert run.metadata.health['problems'] == []

"""Video that a robot has encoded itself is a camera like any other, and keeps its bytes."""

import gzip
import random
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.bags import CUSTOM, SECOND, START, Messages
from support.footage import ENCODERS, number_of, packets, picture, played, psnr
from support.harness import Harness, health, joints

from skelarm_recording import open_recording
from skelarm_recording.messages import zstd

DEFINITIONS = {
    **CUSTOM,
    'foxglove_msgs/msg/CompressedVideo': (
        'builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format\n'
    ),
    'ffmpeg_image_transport_msgs/msg/FFMPEGPacket': (
        'std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n'
        'uint8 flags\nbool is_bigendian\nuint8[] data\n'
    ),
}
TENTH = SECOND // 10
CARRIERS = ('CompressedImage', 'CompressedVideo', 'FFMPEGPacket')


@pytest.fixture(scope='module')
def ros():
    return Messages(custom=DEFINITIONS)


def bag_of(ros, folder, stream, carrier='CompressedVideo', format='h264'):
    """Write a picture each 0.1 s, each received 20 ms after it is sent, beside joints."""
    messages = ros.ramp(10 * len(stream))
    for place, (number, packet) in enumerate(stream):
        header = ros.header(START + number * TENTH)
        data = np.frombuffer(packet, np.uint8)
        if carrier == 'CompressedImage':
            message = ros.make('sensor_msgs/CompressedImage', header, format, data)
        elif carrier == 'CompressedVideo':
            message = ros.make('foxglove_msgs/CompressedVideo', header.stamp, 'eye', data, format)
        else:
            fields = 96, 64, f'{format};yuv420p;bgr8;rgb8', number, 0, False, data
            message = ros.make('ffmpeg_image_transport_msgs/FFMPEGPacket', header, *fields)
        messages.append(('/eye', START + (place + stream[0][0]) * TENTH + TENTH // 5, message))
    return ros.write(folder / 'bag', sorted(messages, key=lambda message: message[1]))


def numbers(camera):
    return [number_of(pixels) for pixels in camera]


def data_of(run, topic='/eye'):
    return [message.values['data'].tobytes() for message in run.messages(topic)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ('kind', 'carrier'),
    [*((kind, 'CompressedVideo') for kind in ENCODERS), *(('hevc', own) for own in CARRIERS[::2])],
)
def test_any_picture_is_read_from_a_bag_and_from_its_archive(
    ros, tmp_path, run_cli, kind, carrier
):
    stream = packets(kind)
    bag = bag_of(ros, tmp_path, stream, carrier, kind.split()[0].replace('hevc', 'h265'))
    assert run_cli('convert', bag, tmp_path / 'run.lac').code == 0
    for path in (bag, tmp_path / 'run.lac'):
        run = open_recording(path)
        camera = run.camera('/eye')
        assert len(camera) == 35
        assert camera.encoding() == 'rgb8'
        for index in random.Random(1).sample(range(35), 35):
            number = round(camera.times[index] * 10)
            assert number_of(camera[index]) == number
            assert psnr(camera[index], picture(number)) > 22
        assert data_of(run) == [packet for _, packet in stream]


def test_pictures_before_the_first_key_frame_are_named_and_left_out(ros, tmp_path, run_cli):
    bag = bag_of(ros, tmp_path, packets('h264')[3:])
    assert numbers(open_recording(bag).camera('/eye')) == list(range(10, 35))
    assert '7 more came before its first key frame' in run_cli('info', bag).out


def without_later_headers(stream):
    def slices(packet):
        return packet[packet.index(b'\0\0\1\x65') :] if b'\0\0\1\x65' in packet else packet

    return [stream[0], *((number, slices(packet)) for number, packet in stream[1:])]


@pytest.mark.slow
@pytest.mark.parametrize('has_headers_once', [False, True])
@pytest.mark.parametrize(
    'names', [['cut.mcap'], ['cut.lac'], ['whole.lac', 'cut.lac'], ['whole.lac', 'cut.mcap']]
)
def test_a_trim_begins_where_it_can_be_decoded(ros, tmp_path, run_cli, names, has_headers_once):
    stream = without_later_headers(packets('h264')) if has_headers_once else packets('h264')
    source = bag_of(ros, tmp_path, stream)
    for name in names:
        window = ['--start', 1.45, '--end', 2.45] if name.startswith('cut') else []
        assert run_cli('convert', source, tmp_path / name, *window).code == 0
        source = tmp_path / name
    run = open_recording(source)
    kept = [0] * has_headers_once + list(range(10, 25))
    assert numbers(run.camera('/eye')) == kept
    assert list(map(number_of, played(data_of(run)))) == kept
    if source.suffix == '.lac':
        assert run.channel('q')[0, 0] == 145
        assert run.camera('/eye').times[-1] == pytest.approx(0.95)
    assert run_cli('check', source).code == 0


@pytest.mark.slow
@pytest.mark.parametrize('carrier', CARRIERS[:2])
def test_every_verb_that_shows_pictures_shows_these(ros, tmp_path, run_cli, carrier):
    from PIL import Image

    bag = bag_of(ros, tmp_path, packets('h264'), carrier)
    assert run_cli('image', bag, '--time', 1.75, '-o', tmp_path / 'one.png').code == 0
    assert number_of(np.array(Image.open(tmp_path / 'one.png'))) == 17
    assert run_cli('video', bag, '-o', tmp_path / 'all.mp4').code == 0
    assert '"findings": []' in run_cli('report', bag, '--json').out
    pytest.importorskip('pyarrow')
    assert run_cli('convert', bag, tmp_path / 'set', '--to', 'lerobot', '--task', 'a').code == 0
    (camera,) = open_recording(tmp_path / 'set').cameras.values()
    assert numbers(camera) == list(range(34))  # The last has no next state for its action.


def stream_to(harness, stream):
    for number, packet in stream:
        harness.at(1 + number / 10).send('/joint_states', joints({'a': number}))
        harness.send('/compressed', {'format': 'h264', 'data': np.frombuffer(packet, np.uint8)})
        if box := harness.deliver().black_box:
            box.flushed()()
    return harness


def test_no_setting_thins_a_stream(tmp_path):
    settings = {'camera_rate': 2.0, 'throttle': ('*/compressed=1',), 'on_static': 'omit'}
    run = stream_to(Harness(tmp_path, **settings), packets('h264')).save()
    assert data_of(run, '/compressed') == [packet for _, packet in packets('h264')]


def test_a_snapshot_begins_at_the_key_frame_before_its_window(tmp_path):
    run = stream_to(Harness(tmp_path, black_box=0.85), packets('h264')).snapshot()
    camera = run.camera('/compressed')
    assert numbers(camera) == list(range(20, 35))
    assert np.diff(camera.times) == pytest.approx(0.1)
    assert camera.times[0] < 0
    assert run.metadata.health['problems'] == []
    assert run.channel('q')[0, 0] == 26


def test_an_episode_that_starts_between_key_frames_has_its_first_pictures(tmp_path):
    harness = stream_to(Harness(tmp_path, start_paused=True), packets('h264')[:14])
    harness.recorder.start()()
    run = stream_to(harness, packets('h264')[14:]).save()
    assert numbers(run.camera('/compressed')) == list(range(10, 35))
    assert health(run, '/compressed')['gaps'] == []


@pytest.mark.parametrize('formats', [('lac',), ('bag',), ('lac', 'bag')])
def test_each_archive_can_be_decoded_and_the_whole_has_each_picture_once(
    tmp_path, run_cli, formats
):
    harness = Harness(tmp_path, split_duration=1.45, formats=formats)
    stream_to(harness, packets('h264')).recorder.stop()()
    if 'lac' in formats:
        second = open_recording(tmp_path / 'run-part2.lac')
        assert numbers(second.camera('/compressed'))[:7] == list(range(10, 17))
    whole = open_recording(tmp_path / 'run')
    assert numbers(whole.camera('/compressed')) == list(range(35))
    assert np.diff(whole.camera('/compressed').times) == pytest.approx(0.1)
    assert data_of(whole, '/compressed') == [packet for _, packet in packets('h264')]
    assert whole.log.count('/compressed') == 35
    assert run_cli('check', tmp_path / 'run', *tmp_path.glob('*.lac')).code == 0


@pytest.mark.parametrize('pack', [zstd.compress, gzip.compress])
@pytest.mark.parametrize('encoding', ['bgr8', 'mono16'])
def test_the_zstd_transport_gives_exact_pixels(ros, tmp_path, run_cli, pack, encoding):
    pixels = picture(3) if encoding == 'bgr8' else picture(3)[..., 0].astype('<u2') * 200
    sent = (pixels[..., ::-1] if encoding == 'bgr8' else pixels).tobytes()
    head = struct.pack('<IIBII', 64, 96, 0, len(sent) // 64, len(encoding)) + encoding.encode()
    data = np.frombuffer(head + pack(sent), np.uint8)
    message = ros.make('sensor_msgs/CompressedImage', ros.header(START), 'zstd', data)
    bag = ros.write(tmp_path / 'bag', [('/eye', START, message)])
    assert run_cli('convert', bag, tmp_path / 'run.lac').code == 0
    for run in map(open_recording, (bag, tmp_path / 'run.lac')):
        assert_array_equal(run.camera('/eye')[0], pixels)
        assert run.camera('/eye').encoding() == encoding
        assert data_of(run) == [data.tobytes()]

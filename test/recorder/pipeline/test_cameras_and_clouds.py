"""Images and point clouds, from the message to the file and back."""

import io
import struct
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.harness import Harness, health, image, noise, same

from skelarm_recording import FormatError
from skelarm_recording.messages.cdr import encode
from skelarm_recording.messages.values import make_header

LAYOUTS = {
    **dict.fromkeys(('mono8', '8UC1', 'bayer_rggb8'), ('u1', 1)),
    **dict.fromkeys(('rgb8', 'bgr8', '8UC3'), ('u1', 3)),
    **dict.fromkeys(('rgba8', 'bgra8'), ('u1', 4)),
    **dict.fromkeys(('mono16', '16UC1', 'bayer_gbrg16'), ('u2', 1)),
    **dict.fromkeys(('yuv422', 'yuv422_yuy2'), ('u1', 2)),
    **{'rgb16': ('u2', 3), 'bgra16': ('u2', 4), '16UC2': ('u2', 2), '16SC1': ('i2', 1)},
    **{'32FC1': ('f4', 1), '32FC3': ('f4', 3), '32SC1': ('i4', 1), '64FC1': ('f8', 1)},
    '8UC7': ('u1', 7),
}


def member(folder, ending):
    with tarfile.open(folder / 'run.lac') as tar:
        return tar.extractfile(next(m for m in tar if m.name.endswith(ending))).read()


def saved(pixels, kind='PNG'):
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, kind)
    return content.getvalue()


def compressed(format, data):
    return {'format': format, 'data': np.frombuffer(data, np.uint8)}


@pytest.mark.parametrize('big', [0, 1])
def test_every_encoding_comes_back_byte_for_byte(tmp_path, big):
    harness = Harness(tmp_path).at(1)
    sent = []
    for seed, (encoding, (kind, channels)) in enumerate(LAYOUTS.items()):
        step = 6 * channels * np.dtype(kind).itemsize
        fields = {'height': 4, 'width': 6, 'step': step, 'data': noise(seed, 4 * step)}
        sent.append(
            harness.send('/image_raw', {**fields, 'encoding': encoding, 'is_bigendian': big})
        )
    planar = {'height': 4, 'width': 6, 'step': 6, 'encoding': 'nv21', 'data': noise(0, 36)}
    sent.append(harness.send('/image_raw', planar))
    run = harness.save()
    back = [message.values for message in run.messages()]
    assert [a['encoding'] for a, b in zip(sent, back, strict=True) if not same(a, b)] == []
    with tarfile.open(tmp_path / 'run.lac') as tar:
        files = [m for m in tar if '/grayscale/' in m.name]
        assert len({m.name for m in files}) == len(sent)  # They are all in one frame.
        assert all(np.array(Image.open(tar.extractfile(m))).size for m in files)


@pytest.mark.parametrize('extra', [0, 3])
def test_padded_rows_are_not_in_the_picture_but_come_back_in_the_message(tmp_path, extra):
    harness = Harness(tmp_path).at(1)
    rows = noise(0, (4, 16))
    data = np.append(rows, noise(1, extra))
    fields = {'height': 4, 'width': 5, 'step': 16, 'encoding': 'rgb8', 'data': data}
    payload = encode(
        {**fields, 'header': make_header(10**9), 'is_bigendian': 0},
        harness.topic('/image_raw').schema,
    )
    harness.send_bytes('/image_raw', payload + b'spare')
    run = harness.save()
    assert_array_equal(run.camera('/image_raw')[0], rows[:, :15].reshape(4, 5, 3))
    assert next(run.messages()).data == payload + b'spare'


def test_big_endian_samples_keep_their_value(tmp_path):
    harness = Harness(tmp_path).at(1)
    fields = {'height': 1, 'width': 1, 'step': 2, 'encoding': 'mono16', 'is_bigendian': 1}
    sent = harness.send('/image_raw', {**fields, 'data': np.array([1, 2], np.uint8)})
    run = harness.save()
    assert run.camera('/image_raw')[0][0, 0] == 258
    assert same(next(run.messages()).values, sent)


@pytest.mark.parametrize(('encoding', 'data'), [('rgb8', [255, 0, 0]), ('bgr8', [0, 0, 255])])
def test_red_is_red_in_the_png_and_plays_as_it_was_sent(tmp_path, encoding, data):
    harness = Harness(tmp_path).at(1)
    fields = {'height': 1, 'width': 1, 'step': 3, 'encoding': encoding}
    sent = harness.send('/image_raw', {**fields, 'data': np.array(data, np.uint8)})
    assert same(next(harness.save().messages()).values, sent)
    assert Image.open(io.BytesIO(member(tmp_path, '.png'))).getpixel((0, 0)) == (255, 0, 0)


@pytest.mark.parametrize('image_format', ['png', 'jpg'])
def test_depth_is_exact_even_when_jpeg_is_asked_for(tmp_path, image_format):
    harness = Harness(tmp_path, image_format=image_format).at(1)
    whole = np.array([[0, 2500, 65535]], 'u2')
    real = np.array([[0.1234, np.nan, np.inf]], 'f4')
    harness.send('/a/image_raw', image(whole, '16UC1'))
    harness.send('/b/image_raw', image(real))
    run = harness.save()
    assert_array_equal(np.array(Image.open(io.BytesIO(member(tmp_path, '.png')))), whole)
    assert same(run.camera('/a/image_raw')[0], whole)
    assert same(run.camera('/b/image_raw')[0], real)


def test_compressed_depth_reads_in_its_unit_or_is_refused_by_name(tmp_path):
    harness = Harness(tmp_path).at(1)
    stored = np.array([[0, 2500, 65535]], 'u2')
    header = struct.pack('<iff', 0, 10100.0, -1009.0)
    sent = [
        harness.send(
            '/a/compressedDepth', compressed('16UC1; compressedDepth png', header + saved(stored))
        ),
        harness.send(
            '/b/compressedDepth', compressed('32FC1; compressedDepth', header + saved(stored))
        ),
        harness.send(
            '/c/compressedDepth', compressed('16UC1; compressedDepth rvl', header + bytes(20))
        ),
    ]
    run = harness.save()
    assert same(run.camera('/a/compressedDepth')[0], stored)
    assert_allclose(
        run.camera('/b/compressedDepth')[0], [[np.nan, 10100 / 3509, 10100 / 66544]], 1e-6
    )
    with pytest.raises(FormatError, match=r'/c/compressedDepth.*rvl'):
        run.camera('/c/compressedDepth')[0]
    assert same([message.values for message in run.messages()], sent)


def test_a_compressed_image_is_stored_as_it_came(tmp_path):
    harness = Harness(tmp_path).at(1)
    jpeg = saved(noise(0), 'JPEG')
    harness.send('/cam/image_raw/compressed', compressed('bgr8; jpeg compressed bgr8', jpeg))
    harness.send('/cam/camera_info', {'width': 32, 'height': 24})
    run = harness.save()
    assert member(tmp_path, '.jpg') == jpeg
    camera = run.camera('/cam/image_raw/compressed')
    assert camera[0].shape == (24, 32, 3)
    assert camera.info['width'] == 32
    assert run.metadata.initial['cameras'][camera.name]['width'] == '32'


def test_jpeg_is_used_for_pictures_but_never_for_labels_or_mosaics(tmp_path):
    harness = Harness(tmp_path, image_format='jpg', semantic=('/cam/image_raw=/cam/labels',)).at(1)
    harness.send('/cam/image_raw', image(noise(0)))
    harness.send('/raw/image_raw', image(noise(2, (4, 4)), 'bayer_rggb8'))
    labels = harness.at(1.1).send('/cam/labels', image(noise(1)), stamp=1)
    harness.send('/cam/image_raw', image(noise(0)))
    run = harness.save()
    camera = run.camera('/cam/image_raw')
    assert camera.row(0)['grayscale'].endswith('.jpg')
    assert camera.has_semantic
    assert_array_equal(camera.semantic(0), noise(1))
    assert camera.semantic(1) is None
    assert_array_equal(run.camera('/raw/image_raw')[0], noise(2, (4, 4)))
    assert same(next(run.messages('/cam/labels')).values, labels)


def test_camera_rate_thins_evenly_and_is_no_drop(tmp_path):
    harness = Harness(tmp_path, camera_rate=10)
    for step in range(90):
        harness.at(1 + step / 30).send('/image_raw', image(noise(step, (2, 2))))
    run = harness.save()
    assert_allclose(run.camera('/image_raw').times, np.arange(30) / 10, atol=1e-8)
    report = health(run, '/image_raw')
    assert report['received'] == 90
    assert report['stored'] == 30
    assert report['dropped'] == 0


@pytest.mark.parametrize(('height', 'padding', 'order'), [(1, 0, '<'), (3, 0, '>'), (3, 8, '<')])
def test_a_point_cloud_is_a_structured_array_and_plays_byte_for_byte(
    tmp_path, height, padding, order
):
    harness = Harness(tmp_path).at(1)
    row_step = 5 * 20 + padding
    rows = noise(0, (height, row_step))
    fields = [('ring', 16, 4, 1), ('x', 0, 5, 1), ('y', 4, 5, 1)]
    cloud = {
        'fields': [
            dict(zip(('name', 'offset', 'datatype', 'count'), f, strict=True)) for f in fields
        ],
        **{'height': height, 'width': 5, 'point_step': 20, 'row_step': row_step},
        **{'is_bigendian': order == '>', 'data': rows.ravel()},
    }
    sent = harness.send('/points', cloud)
    run = harness.save()
    points = run.cloud('/points')[0]
    expected = rows[:, :100].reshape(height, 5, 20)[..., 16:18].copy().view(f'{order}u2')
    assert_array_equal(points['ring'], expected.squeeze())
    assert same(next(run.messages()).values, sent)


def test_images_that_camera_rate_leaves_out_are_not_written_to_the_log(tmp_path):
    harness = Harness(tmp_path, camera_rate=1).move(1, 2).settle()
    for step in range(100):
        harness.at(2 + step / 100).send('/image_raw', image(noise(step, (200, 200))))
    harness.deliver().queue.flushed()()
    assert sum(path.stat().st_size for path in tmp_path.rglob('*.bulky.mcap')) < 100_000
    run = harness.save()
    assert_array_equal(list(run.camera('/image_raw')), [noise(0, (200, 200))])
    assert health(run, '/image_raw')['received'] == 100

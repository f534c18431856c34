"""The pixels of compressed and YUV images, and their bytes after storage."""

import io
import itertools
import struct
import zlib

import numpy as np
import PIL
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support.harness import Harness, same

from skelarm_recording import FormatError
from skelarm_recording.messages.images.files import decode_compressed
from skelarm_recording.messages.images.pixels import to_rgb8
from skelarm_recording.messages.images.png import encode_png

RVL = '16UC1; compressedDepth rvl'
HEADER = struct.pack('<iff', 0, 10100.0, -1009.0)
#: Red, green, blue and white, and their Y, U and V by BT.601.
RGB = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]])
YUV = np.array([[[81, 90, 240], [145, 54, 34]], [[41, 240, 110], [235, 128, 128]]], 'u1')


def rvl(depth):
    numbers = []
    previous = 0
    runs = [list(run) for _, run in itertools.groupby(depth.ravel().tolist(), bool)]
    runs = [[]] * bool(runs[0][0]) + runs
    for zeros, others in itertools.zip_longest(runs[::2], runs[1::2], fillvalue=[]):
        numbers += [len(zeros), len(others)]
        for value in others:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    digits = ''
    for number in numbers:
        highest, *rest = f'{number:o}'
        digits += ''.join(f'{8 + int(digit):x}' for digit in reversed(rest)) + highest
    words = np.frombuffer(bytes.fromhex(digits + '0' * (-len(digits) % 8)), '>u4')
    return struct.pack('<II', *depth.shape[::-1]) + words.astype('<u4').tobytes()


def tiff(pixels, order='<', deflated=True):
    """Pillow writes no 16-bit colour."""
    height, width, channels = pixels.shape
    data = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    data = zlib.compress(data) if deflated else data
    tags = {256: width, 257: height, 258: 8 * pixels.itemsize, 259: 8 if deflated else 1, 262: 2}
    tags |= {273: 8 + 2 + 12 * 9 + 4, 277: channels, 278: height, 279: len(data)}
    entries = b''.join(struct.pack(f'{order}HHIHH', tag, 3, 1, n, 0) for tag, n in tags.items())
    start = (b'II' if order == '<' else b'MM') + struct.pack(f'{order}HIH', 42, 8, len(tags))
    return start + entries + bytes(4) + data


def test_rvl_worked_by_hand():
    # 2 zeros, 2 others, +9 (18: a2), -1 (1); then 2 zeros and no others.
    content = struct.pack('<III', 3, 2, 0x22A21200)
    assert decode_compressed(content, RVL, HEADER).tolist() == [[0, 0, 9], [8, 0, 0]]


@pytest.mark.parametrize('holes', [0, 0.3, 0.99, 1])
def test_rvl_gives_each_value_back(holes):
    random = np.random.default_rng(0)
    depth = random.integers(1, 65536, (31, 47), 'u2') * (random.random((31, 47)) >= holes)
    assert same(decode_compressed(rvl(depth), RVL, HEADER), depth)


def test_rvl_is_stored_as_it_came_and_reads_in_its_unit(tmp_path):
    harness = Harness(tmp_path).at(1)
    depth = np.array([[0, 2500, 65535]], 'u2')
    data = np.frombuffer(HEADER + rvl(depth), 'u1')
    sent = [
        harness.send(f'/{name}/compressedDepth', {'format': format, 'data': data})
        for name, format in [('a', RVL), ('b', '32FC1; compressedDepth rvl')]
    ]
    run = harness.save()
    assert same(run.camera('/a/compressedDepth')[0], depth)
    metres = [[np.nan, 10100 / 3509, 10100 / 66544]]
    assert_allclose(run.camera('/b/compressedDepth')[0], metres, 1e-6)
    assert same([message.values for message in run.messages()], sent)


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'123', 'ends before its size'),
        (struct.pack('<III', 1 << 31, 1 << 31, 0), 'size limit'),
        (struct.pack('<II', 3, 2), 'pixels of a 3x2 image'),
        (struct.pack('<III', 3, 2, 0x70000000), 'pixels of a 3x2 image'),
        (struct.pack('<III', 7, 1, 0x07222222), 'pixels of a 7x1 image'),
        (struct.pack('<IIII', 3, 2, 0xFFFFFFFF, 0xFFFFFFF0), 'over 33 bits'),
    ],
)
def test_malformed_rvl_is_refused_with_its_cause(content, cause):
    with pytest.raises(FormatError, match=cause):
        decode_compressed(content, RVL, HEADER)


@pytest.mark.parametrize(
    ('format', 'given'),
    [
        ('rgb8; tiff compressed', 'rgb8'),
        ('rgb8; tiff compressed ', 'rgb8'),
        ('bgr8; tiff compressed ', 'bgr8'),
        ('rgba8; tiff compressed ', 'rgba8'),
        ('bgra8; tiff compressed ', 'bgra8'),
        ('rgb16; tiff compressed ', 'rgb16'),
        ('bgr16; tiff compressed ', 'bgr16'),
        ('rgba16; tiff compressed ', 'rgba16'),
        ('rgb8; png compressed', 'rgb8'),
        ('rgb8; png compressed bgr8', 'bgr8'),
        ('bgr8; png compressed rgb8', 'rgb8'),
        ('rgba16; png compressed bgr16', 'bgr16'),
        ('rgb16; png compressed rgb16', 'rgb16'),
        ('png', 'bgr8'),
    ],
)
def test_red_and_blue_are_right_in_every_spelling(format, given):
    if 'tiff' in format and 'a' in given and PIL.__version__.startswith('9.0.'):
        pytest.skip('this Pillow refuses a TIFF that does not call its fourth sample alpha')
    dtype = 'u2' if given.endswith('16') else 'u1'
    pixels = np.random.default_rng(0).integers(0, 65536, (4, 5, 3 + ('a' in given))).astype(dtype)
    in_file = pixels.copy()
    if given.startswith('rgb'):  # OpenCV takes the first channel for blue.
        in_file[..., :3] = pixels[..., 2::-1]
    content = tiff(in_file) if 'tiff' in format else encode_png(in_file)
    assert same(decode_compressed(content, format, b''), pixels)


@pytest.mark.parametrize('order', '<>')
@pytest.mark.parametrize('deflated', [False, True])
def test_a_colour_tiff_keeps_16_bits(order, deflated):
    pixels = np.random.default_rng(0).integers(0, 65536, (4, 5, 3), 'u2')
    assert same(decode_compressed(tiff(pixels, order, deflated), 'tiff', b''), pixels)


def test_a_mosaic_that_was_made_colour_before_compression_is_shown_as_it_is():
    content = io.BytesIO()
    Image.fromarray(RGB.astype('u1')).save(content, 'PNG')
    pixels = decode_compressed(content.getvalue(), 'bayer_rggb8; png compressed bgr8', b'')
    assert_array_equal(to_rgb8(pixels, 'bayer_rggb8'), RGB)


@pytest.mark.parametrize(
    ('encoding', 'step', 'padding'),
    [
        *[('nv24', step, 0) for step in (0, 4, 8, 12)],
        *[(name, *rows) for name in ('nv12', 'nv21') for rows in [(4, 0), (6, 0), (8, 0), (7, 3)]],
        *[(name, 8, 0) for name in ('uyvy', 'yuv422', 'yuyv', 'yuv422_yuy2')],
    ],
)
def test_yuv_is_shown_in_colour_and_gives_its_bytes_back(tmp_path, encoding, step, padding):
    full = YUV.repeat(2, 0).repeat(2, 1)
    if encoding.startswith('nv'):
        pairs = {'nv24': full[..., 1:], 'nv12': YUV[..., 1:], 'nv21': YUV[..., :0:-1]}[encoding]
        rows = np.vstack([full[..., 0], pairs.reshape(-1, 4)])
    else:
        rows = full[:, ::2, [1, 0, 2, 0] if encoding in ('uyvy', 'yuv422') else [0, 1, 0, 2]]
    data = np.pad(rows.reshape(len(rows), -1), [(0, 0), (0, padding)], constant_values=9).ravel()
    fields = {'height': 4, 'width': 4, 'encoding': encoding, 'is_bigendian': 0, 'step': step}
    harness = Harness(tmp_path).at(1)
    sent = harness.send('/a/image_raw', {**fields, 'data': data})
    run = harness.save()
    camera = run.camera('/a/image_raw')
    assert_allclose(to_rgb8(camera[0], camera.encoding()), RGB.repeat(2, 0).repeat(2, 1), atol=2)
    assert same([message.values for message in run.messages()], [sent])

"""Our PNG codec against Pillow's."""

import io
import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from skelarm_recording.messages import buffers
from skelarm_recording.messages.images import png


@pytest.fixture(params=['installed', 'zlib'])
def _each_deflate(request, monkeypatch):
    if request.param == 'zlib':
        monkeypatch.setattr(png, 'deflate', zlib)
        monkeypatch.setattr(buffers, 'deflate', zlib)


def picture(seed, channels, dtype):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 40, 2)
    steps = random.integers(0, np.iinfo(dtype).max // 20, (height, width, channels))
    pixels = steps.cumsum(0).cumsum(1).astype(dtype)
    return pixels[..., 0] if channels == 1 else pixels


@pytest.mark.usefixtures('_each_deflate')
@pytest.mark.parametrize(
    ('channels', 'dtype'), [(1, 'u1'), (2, 'u1'), (3, 'u1'), (4, 'u1'), (1, 'u2')]
)
def test_each_reads_what_the_other_writes(channels, dtype):
    for seed in range(10):
        pixels = picture(seed, channels, dtype)
        theirs = io.BytesIO()
        ours = png.encode_png(pixels, compressed=seed > 1)
        assert_array_equal(np.array(Image.open(io.BytesIO(ours))), pixels)
        assert_array_equal(png.decode_png(ours), pixels)
        Image.fromarray(pixels).save(theirs, 'PNG')
        assert_array_equal(png.decode_png(theirs.getvalue()), pixels)


@pytest.mark.parametrize('channels', [3, 4])
def test_16_bit_colour_with_another_filter_keeps_all_its_bits(channels):
    pixels = picture(0, channels, 'u2')
    rows = pixels.astype('>u2').reshape(len(pixels), -1).view('u1')
    left = np.pad(rows, ((0, 0), (2 * channels, 0)))[:, : rows.shape[1]]
    lines = np.hstack([np.ones((len(rows), 1), 'u1'), rows - left])  # The Sub filter.
    header = struct.pack('>IIBBBBB', *pixels.shape[1::-1], 16, {3: 2, 4: 6}[channels], 0, 0, 0)
    chunks = (b'IHDR' + header, b'IDAT' + zlib.compress(lines.tobytes()), b'IEND')
    framed = (struct.pack('>I', len(c) - 4) + c + struct.pack('>I', zlib.crc32(c)) for c in chunks)
    assert_array_equal(png.decode_png(png.PNG_MAGIC + b''.join(framed)), pixels)


@pytest.mark.usefixtures('_each_deflate')
@pytest.mark.parametrize('noise', [0, 4])
def test_pillow_reads_a_large_image_with_or_without_noise(noise):
    rows = np.arange(480)[:, None, None] * [1, 2, 3] + np.zeros((640, 1), int)
    pixels = (rows + np.random.default_rng(0).integers(noise + 1, size=rows.shape)).astype('u1')
    content = png.encode_png(pixels)
    assert_array_equal(np.array(Image.open(io.BytesIO(content))), pixels)
    assert_array_equal(png.decode_png(content), pixels)
    assert len(content) < 0.6 * pixels.size


def test_a_drawing_keeps_the_gain_of_its_repeats():
    pytest.importorskip('isal')
    pixels = (np.arange(480)[:, None, None] * [1, 2, 3] + np.zeros((640, 1), int)).astype('u1')
    assert len(png.encode_png(pixels)) < 0.02 * pixels.size


def test_a_palette_gives_colours():
    image = Image.fromarray(picture(1, 3, 'u1')).quantize(7)
    content = io.BytesIO()
    image.save(content, 'PNG')
    assert_array_equal(png.decode_png(content.getvalue()), np.array(image.convert('RGB')))


@pytest.mark.usefixtures('_each_deflate')
@pytest.mark.parametrize(('is_stereo', 'max_ratio'), [(True, 0.3), (False, 0.4)])
def test_depth_gets_the_filter_that_suits_it(is_stereo, max_ratio):
    random = np.random.default_rng(0)
    if is_stereo:  # With the Up filter this takes over 0.38.
        millimetres = 600_000 / np.rint(random.normal(np.linspace(100, 130, 320), 0.6, (240, 320)))
    else:  # With no filter this takes over 0.6.
        millimetres = random.normal(np.linspace(1000, 6000, 320), 2, (240, 320))
    pixels = millimetres.astype(np.uint16)
    content = png.encode_png(pixels)
    assert_array_equal(np.array(Image.open(io.BytesIO(content))), pixels)
    assert_array_equal(png.decode_png(content), pixels)
    assert len(content) < max_ratio * pixels.nbytes


@pytest.mark.parametrize('shape', [(1, 1), (1, 30), (30, 1), (2, 2), (25, 3), (26, 3)])
def test_16_bit_grey_of_any_shape_comes_back(shape):
    pixels = np.random.default_rng(0).choice([0, 999, 65535], shape).astype(np.uint16)
    assert_array_equal(png.decode_png(png.encode_png(pixels)), pixels)

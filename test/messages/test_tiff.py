"""Float images as TIFF, read by Pillow and its libtiff."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from skelarm_recording import FormatError
from skelarm_recording.messages import buffers
from skelarm_recording.messages.pictures import decode_picture, encode_picture

RANDOM = np.random.default_rng(0)
SLOPE = np.linspace(1, 6, 320 * 240).reshape(240, 320)
#: Each image, with the most that its file may take of its size. Each needs its own predictor.
DEPTHS = {
    'stereo': (600 / np.rint(RANDOM.normal(100 + 5 * SLOPE, 1)), 0.25),
    'simulated': (SLOPE, 0.2),
}


@pytest.mark.parametrize('deflate', [buffers.deflate, zlib], ids=['installed', 'zlib'])
@pytest.mark.parametrize('name', DEPTHS)
def test_depth_is_small_and_exact(name, deflate, monkeypatch):
    monkeypatch.setattr(buffers, 'deflate', deflate)
    metres, max_ratio = DEPTHS[name]
    pixels = metres.astype(np.float32)
    pixels.view(np.uint32)[5, :4] = [0x7F800001, 0xFFC12345, 0xFF800000, 0x80000000]
    ending, content = encode_picture(pixels)
    assert ending == 'tiff'
    assert np.array(Image.open(io.BytesIO(content))).tobytes() == pixels.tobytes()
    assert len(content) < max_ratio * pixels.nbytes


@pytest.mark.parametrize('hurry', [False, True])
@pytest.mark.parametrize('shape', [(1, 1), (1, 9), (9, 1), (31, 7), (1, 70_000)])
def test_any_bits_in_any_shape_come_back(shape, hurry):
    bits = np.random.default_rng(1).integers(2**32, size=shape, dtype=np.uint32)
    pixels = bits.view(np.float32)[:, ::-1]
    restored = decode_picture(encode_picture(pixels, hurry=hurry)[1])
    assert restored.shape == shape
    assert restored.tobytes() == pixels.tobytes()


def test_a_file_that_is_cut_short_is_an_error():
    content = encode_picture(SLOPE.astype(np.float32))[1]
    with pytest.raises(FormatError, match='cannot be decoded'):
        decode_picture(content[: len(content) // 2])

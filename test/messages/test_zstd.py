"""zstd through the system's library, against the ``zstandard`` package."""

import io

import numpy as np
import pytest

from skelarm_recording import FormatError
from skelarm_recording.messages import zstd

zstandard = pytest.importorskip('zstandard')

#: Noise that hardly packs and zeros that do, each over several of zstd's blocks.
CONTENT = np.random.default_rng(0).bytes(500_000) + bytes(3_000_000)


def frame(content, states_size=True):
    packer = zstandard.ZstdCompressor(write_content_size=states_size, write_checksum=True)
    return packer.compress(content)


def streamed(packed):
    return b''.join(zstd.decompress_stream(io.BytesIO(packed)))


def test_zstandard_unpacks_our_frame():
    assert zstandard.decompress(zstd.compress(CONTENT)) == CONTENT


@pytest.mark.parametrize('states_size', [True, False])
@pytest.mark.parametrize('size', [0, 1, 1 << 17, len(CONTENT)])
def test_a_frame_of_unknown_size_is_unpacked(size, states_size):
    assert zstd.decompress_at_most(frame(CONTENT[:size], states_size), size) == CONTENT[:size]


@pytest.mark.parametrize('states_size', [True, False])
def test_a_frame_over_the_limit_is_refused(states_size):
    with pytest.raises(FormatError, match='over 1000 bytes'):
        zstd.decompress_at_most(frame(CONTENT, states_size), 1000)


def test_a_stream_gives_all_of_its_frames():
    assert (
        streamed(frame(CONTENT) + frame(b'and more', states_size=False)) == CONTENT + b'and more'
    )


def test_a_stream_that_is_cut_off_gives_its_whole_blocks():
    content = streamed(frame(CONTENT)[:300_000])
    assert len(content) >= 2 << 17
    assert CONTENT.startswith(content)


def test_a_stream_with_a_changed_byte_is_damaged():
    packed = bytearray(frame(CONTENT))
    packed[1000] ^= 1
    with pytest.raises(FormatError, match='damaged'):
        streamed(packed)

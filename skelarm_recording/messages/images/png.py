"""PNG, filtered with numpy: several times quicker than Pillow, and right for 16-bit colour."""

from __future__ import annotations

import io
import json
import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import (
    MAX_MEMBER_BYTES,
    Buffer,
    array_bytes,
    deflate,
    deflate_repeats,
    trial_rows,
)

PNG_MAGIC = b'\x89PNG\r\n\x1a\n'
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_CHANNELS = {colour: channels for channels, colour in _COLOUR_TYPES.items()}
_PALETTE = 3
_HEADER = struct.Struct('>IIBBBBB')
_NONE = 0
_UP = 2
_ZLIB_HEADER = b'\x78\x01'
_WINDOW_BITS = 9
#: An image of this size is compressed in the way that suits some of its rows best.
_MIN_SAMPLED_BYTES = 1 << 18
_SAMPLE_ROWS = 6
#: Keyword of the text chunk that gives the type and shape of samples that PNG cannot hold.
_SAMPLES = b'skelarm_recording\0'


def encode_png(pixels: np.ndarray, compressed: bool = True) -> bytes:
    """Encode any image exactly. Unless it is uint8 or uint16, its bytes become 8-bit grey."""
    height, width = pixels.shape[:2]
    channels = pixels.size // (height * width)
    depth = 8 * pixels.itemsize
    notes = []
    fits = pixels.dtype.kind == 'u' and depth <= 16 and channels <= 4
    if fits and (depth, channels) != (16, 2):
        rows = array_bytes(np.ascontiguousarray(pixels, pixels.dtype.newbyteorder('>')))
    else:
        rows = array_bytes(np.ascontiguousarray(pixels))
        notes = _chunk(b'tEXt', _SAMPLES + json.dumps([pixels.dtype.str, pixels.shape]).encode())
        width = rows.size // height
        channels = 1
        depth = 8
    rows = rows.reshape(height, -1)
    header = _HEADER.pack(width, height, depth, _COLOUR_TYPES[channels], 0, 0, 0)
    if not compressed:
        data = [zlib.compress(_filtered(rows, _UP).data, 0)]
    elif (depth, channels) == (16, 1) and _is_smaller_unfiltered(rows):
        data = [deflate_repeats(_filtered(rows, _NONE))]
    else:
        data = _compress(_filtered(rows, _UP))
    chunks = (*_chunk(b'IHDR', header), *notes, *_chunk(b'IDAT', *data), *_chunk(b'IEND'))
    return b''.join((PNG_MAGIC, *chunks))


def _filtered(rows: np.ndarray, kind: int) -> np.ndarray:
    """Return rows of bytes as PNG stores them, each after the number of its filter."""
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = kind
    if kind == _NONE:
        filtered[:, 1:] = rows
    else:
        filtered[0, 1:] = rows[0]
        np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return filtered


def _is_smaller_unfiltered(rows: np.ndarray) -> bool:
    """Return whether 16-bit grey repeats its values more than their differences.

    A stereo camera's depth does, as it has only a few hundred values, which lie far apart.
    """
    plain = trial_rows(rows[1:])
    if not plain.size:
        return False
    differences = plain - trial_rows(rows[:-1])
    return len(deflate_repeats(plain)) < len(deflate_repeats(differences))


def _compress(filtered: np.ndarray) -> list[bytes]:
    """Return the parts of a zlib stream."""
    # Sensor noise leaves no repeats worth a search, so the least searching is also the smallest.
    if deflate is zlib:
        sample = filtered[:: len(filtered) // 16 + 1]
        has_runs = np.count_nonzero(sample[:, 1:] == sample[:, :-1]) > sample.size / 3
        strategy = zlib.Z_RLE if has_runs else zlib.Z_HUFFMAN_ONLY
        compressor = zlib.compressobj(1, strategy=strategy)
        return [compressor.compress(filtered.data), compressor.flush()]
    window_bits = _WINDOW_BITS
    if filtered.size >= _MIN_SAMPLED_BYTES:
        # The smallest window takes half the time on noise, but misses the patterns of a drawing.
        step = len(filtered) // _SAMPLE_ROWS + 1
        sample = np.ascontiguousarray(filtered[step // 2 :: step])
        if len(_isal_deflate(sample, 1)) <= 1.02 * len(_isal_deflate(sample, _WINDOW_BITS)):
            window_bits = 1
    checksum = struct.pack('>I', deflate.adler32(filtered.data))
    return [_ZLIB_HEADER, _isal_deflate(filtered, window_bits), checksum]


def _isal_deflate(data: np.ndarray, window_bits: int) -> bytes:
    """Return raw deflate. The zlib interface has no window under 512 bytes."""
    from isal import igzip_lib

    return igzip_lib.compress(data.data, 1, igzip_lib.COMP_DEFLATE, hist_bits=window_bits)


def _chunk(kind: bytes, *parts: bytes) -> list[bytes]:
    checksum = deflate.crc32(kind)
    for part in parts:
        checksum = deflate.crc32(part, checksum)
    return [struct.pack('>I', sum(map(len, parts))), kind, *parts, struct.pack('>I', checksum)]


def png_chunks(content: Buffer) -> Iterator[tuple[bytes, memoryview]]:
    """Yield the kind and data of each chunk, checked against its CRC."""
    view = memoryview(content)
    start = len(PNG_MAGIC)
    kind = b''
    while kind != b'IEND':
        end = start + 8 + int.from_bytes(view[start : start + 4], 'big')
        if deflate.crc32(view[start + 4 : end]).to_bytes(4, 'big') != view[end : end + 4]:
            raise FormatError('the PNG is damaged')
        kind = bytes(view[start + 4 : start + 8])
        yield kind, view[start + 8 : end]
        start = end + 4


def decode_png(content: Buffer) -> np.ndarray:
    """Return the pixels. A palette is applied."""
    from PIL import Image

    chunks = list(png_chunks(content))
    width, height, depth, colour, _, _, interlaced = _HEADER.unpack(chunks[0][1])
    channels = _CHANNELS.get(colour, 3)
    row_bytes = width * channels * max(depth // 8, 1)
    if not 0 < height * row_bytes <= MAX_MEMBER_BYTES:
        raise FormatError(f'a {width}x{height} image is empty or over the size limit')
    if colour not in _CHANNELS or depth < 8:
        image = Image.open(io.BytesIO(content), formats=['PNG'])
        if colour == _PALETTE:
            return np.array(image.convert('RGB'))
        return np.array(image.convert('L') if depth < 8 else image)
    data = b''.join(data for kind, data in chunks if kind == b'IDAT')
    rows = None if interlaced else _unfiltered(data, height, row_bytes)
    if rows is None:
        rows = _unfiltered_by_pillow(data, (width, height), channels, depth, interlaced)
    for kind, text in chunks:
        if kind == b'tEXt' and text[: len(_SAMPLES)] == _SAMPLES:
            dtype, shape = json.loads(bytes(text[len(_SAMPLES) :]))
            return rows.view(np.dtype(str(dtype))).reshape(shape)
    pixels = rows.view('>u2').astype(np.uint16) if depth == 16 else rows
    return pixels.reshape((height, width) if channels == 1 else (height, width, channels))


def _unfiltered(data: bytes, height: int, row_bytes: int) -> np.ndarray | None:
    """Return the rows of bytes, or None if one has a filter that numpy cannot undo quickly."""
    inflater = deflate.decompressobj()
    size = height * (1 + row_bytes)
    start = inflater.decompress(data, min(size, 2 + row_bytes))
    if not set(start[:: 1 + row_bytes]) <= {_NONE, _UP}:
        return None
    lines = np.frombuffer(deflate.decompressobj().decompress(data, size), np.uint8)
    lines = lines.reshape(height, -1)
    if lines.size != size or not set(lines[:, 0].tolist()) <= {_NONE, _UP}:
        return None
    rows = lines[:, 1:].copy()
    if lines[1:, 0].all():
        _accumulate(rows)
    else:
        for row in (1 + np.flatnonzero(lines[1:, 0])).tolist():
            rows[row] += rows[row - 1]
    return rows


def _accumulate(rows: np.ndarray) -> None:
    """Add to each row all those above it: first within bands of rows, and then band by band.

    A call for each row would hand the interpreter's lock to other threads as often.
    """
    band = math.isqrt(len(rows))
    for offset in range(1, band):
        lower = rows[offset::band]
        lower += rows[offset - 1 :: band][: len(lower)]
    for first in range(band, len(rows), band):
        rows[first : first + band] += rows[first - 1]


def _unfiltered_by_pillow(
    data: bytes, size: tuple[int, int], channels: int, depth: int, interlaced: int
) -> np.ndarray:
    from PIL import Image

    def decode(mode: str, layout: str) -> np.ndarray:
        return np.array(Image.frombytes(mode, size, data, 'zip', layout, interlaced))

    mode = ('L', 'LA', 'RGB', 'RGBA')[channels - 1]
    if depth == 8:
        return decode(mode, mode).reshape(size[1], -1)
    if channels <= 2:  # The filters work on bytes, so two channels stand in for each sample.
        doubled = 'LA' if channels == 1 else 'RGBA'
        return decode(doubled, doubled).reshape(size[1], -1)
    # Pillow keeps one byte of each colour sample: the first of the two, or else the second.
    halves = [decode(mode, f'{mode};16{order}') for order in 'BL']
    return np.stack(halves, axis=-1).reshape(size[1], -1)

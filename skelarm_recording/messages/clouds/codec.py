"""A serialised ``PointCloud2`` as compact bytes, exact or with x, y and z rounded.

Each field of the points is a column of similar numbers, which `number_packing.py` packs. A rounded
coordinate is a whole number of steps. "Encoded clouds" in ``docs/reference/archive.md``
gives the bytes.
"""

from __future__ import annotations

import enum
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer, deflate
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds.number_packing import (
    PackedReader,
    pack_bytes,
    pack_integers,
    unpack_bytes,
    unpack_integers,
)
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.topics import POINT_CLOUD, Topic

#: In metres. A resolution is 0, or between these.
MIN_RESOLUTION = 1e-9
MAX_RESOLUTION = 1e3

#: CDR begins with a zero byte.
_MAGIC = b'\x89SKC'
_VERSION = 1
#: The magic, the version, and the CRC-32 of all that follows.
_START = struct.Struct('<4sBI')
#: The sizes of the head, the data and the tail; then the fields of `_Shape`.
_SIZES = struct.Struct('<III')
_SHAPE = struct.Struct('<IIII?')
#: A column's `_Kind` and its size in a point.
_COLUMN = struct.Struct('<BI')
#: Steps in a unit, and how many numbers are off the grid.
_GRID = struct.Struct('<dI')
#: By the size of a float: the most steps at which a step still spans two floats or more, so that
#: a rounded number rounds to itself. Doubles leave room for the error of the arithmetic.
_MAX_STEPS = {4: 2**22, 8: 2**48}
#: With fewer points than this, packing each field by itself costs more than it saves.
_MIN_POINTS_FOR_FIELDS = 4096
_WHOLE_NUMBER_TRIALS = 61
#: So many bytes of points stay in the processor's cache while each of their fields is copied.
_CACHED_BYTES = 1 << 18


class _Kind(enum.IntEnum):
    """How a column is stored."""

    BYTES = 0
    INTEGERS = 1
    GRID = 2


class _Shape(NamedTuple):
    """Where the points lie in the data. It is all zeros if that is not known."""

    height: int = 0
    width: int = 0
    row_step: int = 0
    point_step: int = 0
    is_bigendian: bool = False

    @property
    def points(self) -> int:
        return self.height * self.width

    @property
    def lags(self) -> tuple[int, ...]:
        """How far back a neighbour lies. Some lidars send a cloud a column at a time."""
        return 1, self.width, self.height

    def bytes_of(self, data: np.ndarray) -> np.ndarray:
        """Return a view of the points, shaped (height, width, point_step)."""
        shape = (self.height, self.width, self.point_step)
        return np.ndarray(shape, np.uint8, data, strides=(self.row_step, self.point_step, 1))


class _Field(NamedTuple):
    """Some bytes of each point: a number, or else bytes that are not told apart."""

    offset: int
    size: int
    is_number: bool = True
    is_float: bool = False
    is_coordinate: bool = False


class _Cloud(NamedTuple):
    """A message, cut around its data. The fields are in order, and do not overlap."""

    head: bytes
    data: np.ndarray
    tail: bytes
    shape: _Shape
    fields: list[_Field]


def is_encoded_cloud(content: Buffer) -> bool:
    """Return whether bytes begin as those of `encode_cloud` do, which CDR never does."""
    return bytes(content[: len(_MAGIC)]) == _MAGIC


def encode_cloud(payload: bytes, topic: Topic, resolution: float) -> bytes:
    """Return a cloud in its compact form, from which `decode_cloud` gives `round_cloud`'s bytes.

    Parameters
    ----------
    payload
        A serialised ``PointCloud2``. Any other bytes are kept exact.
    topic
        Its topic.
    resolution
        In metres, as for `round_cloud`. With 0, every byte is kept.

    Raises
    ------
    ParameterError
        If the resolution is out of range.
    FormatError
        If the payload is larger than `MAX_MEMBER_BYTES`.
    """
    scale = _steps_per_metre(resolution)
    _check_size(len(payload))
    cloud = _parse(payload, topic)
    shape = cloud.shape
    parts = [
        _SIZES.pack(len(cloud.head), len(cloud.data), len(cloud.tail)),
        cloud.head,
        cloud.tail,
        _SHAPE.pack(*shape),
    ]
    if len(cloud.data) > shape.points * shape.point_step:
        outside_points = cloud.data.copy()
        shape.bytes_of(outside_points)[:] = 0
        parts.append(pack_bytes(outside_points))
    fields = list(_column_fields(cloud, is_rounded=scale > 0))
    for field, column in zip(fields, _read_columns(cloud, fields), strict=True):
        parts += _pack_column(column, field, scale, shape.lags)
    checksum = 0
    for part in parts:
        checksum = deflate.crc32(part, checksum)
    return b''.join([_START.pack(_MAGIC, _VERSION, checksum), *parts])


def decode_cloud(content: Buffer) -> bytes:
    """Return the serialised message of an encoded cloud. FormatError if it is damaged."""
    head, data_size, tail, reader = _open(content)
    shape = _Shape(*reader.unpack(_SHAPE))
    _check_shape(shape, data_size)
    message = np.empty(len(head) + data_size + len(tail), np.uint8)
    data = message[len(head) : len(head) + data_size]
    message[: len(head)] = np.frombuffer(head, np.uint8)
    message[len(head) + data_size :] = np.frombuffer(tail, np.uint8)
    if data_size > shape.points * shape.point_step:
        data[:] = unpack_bytes(reader, data_size)
    columns = {}
    offset = 0
    while offset < shape.point_step:
        columns[offset] = _unpack_column(reader, shape.points, shape.point_step - offset)
        offset += columns[offset][0].nbytes
    if len(reader):
        raise _damaged('has bytes after its last column')
    _write_columns(columns, data, shape)
    return message.tobytes()


def round_cloud(payload: bytes, topic: Topic, resolution: float) -> bytes:
    """Return a serialised cloud with x, y and z rounded, and every other byte as it was.

    A coordinate becomes the nearest multiple of the resolution, as a float of its own type, and
    -0.0 becomes 0.0. So it moves by at most half the resolution, plus one unit in the last place
    of a float32 or two of a float64. Rounding again changes nothing. NaN and infinities keep their
    bits, as does a number of over 2**22 steps (float32; 4.2 km at 1 mm) or 2**48 (float64).

    Parameters
    ----------
    payload
        A serialised ``PointCloud2``. It is returned as it is if it is malformed, or unless each
        of x, y and z is a float that shares its bytes with no other field.
    topic
        Its topic.
    resolution
        In metres: 0 for no rounding, or from `MIN_RESOLUTION` to `MAX_RESOLUTION`.

    Raises
    ------
    ParameterError
        If the resolution is out of range.
    """
    scale = _steps_per_metre(resolution)
    if not scale:
        return payload
    cloud = _parse(payload, topic)
    coordinates = [field for field in cloud.fields if field.is_coordinate]
    if not coordinates:
        return payload
    columns = {}
    for field, bits in zip(coordinates, _read_columns(cloud, coordinates), strict=True):
        steps, is_off_grid = _to_steps(bits, scale)
        columns[field.offset] = _from_steps(steps, scale)
        if is_off_grid is not None:
            np.copyto(columns[field.offset], bits, where=is_off_grid)
    data = cloud.data.copy()
    _write_columns(columns, data, cloud.shape)
    return b''.join((cloud.head, data.data, cloud.tail))


def _steps_per_metre(resolution: float) -> float:
    """Return the inverse of a resolution, or 0 for none."""
    if resolution == 0:
        return 0.0
    if not MIN_RESOLUTION <= resolution <= MAX_RESOLUTION:
        raise ParameterError(
            f'the resolution of clouds must be 0, or from {MIN_RESOLUTION:g} to '
            f'{MAX_RESOLUTION:g} m, not {resolution:g}'
        )
    return 1 / resolution


def _parse(payload: bytes, topic: Topic) -> _Cloud:
    """Find the data and the points of a message, as far as it is well formed."""
    whole = np.frombuffer(payload, np.uint8)
    if not is_standard(topic, POINT_CLOUD):
        return _Cloud(b'', whole, b'', _Shape(), [])
    try:
        start, _, size = Layout(payload, topic.schema).leaves[-2]
    except FormatError:
        return _Cloud(b'', whole, b'', _Shape(), [])
    head = payload[:start]
    data = whole[start : start + size]
    tail = payload[start + size :]
    values = decode(head[:-4] + bytes(4) + tail, topic.schema)
    try:
        points = np.atleast_2d(cloud_to_array({**values, 'data': data}))
    except FormatError:
        return _Cloud(head, data, tail, _Shape(), [])
    if not points.nbytes:
        return _Cloud(head, data, tail, _Shape(), [])
    height, width = points.shape
    row_step = points.strides[0] if height > 1 else points.nbytes
    shape = _Shape(height, width, row_step, points.itemsize, bool(values['is_bigendian']))
    return _Cloud(head, data, tail, shape, _fields_of(points.dtype))


def _fields_of(point: np.dtype) -> list[_Field]:
    """Return the numbers of a point in order, less those that share bytes with another."""
    declared = sorted((place[1], name, place[0]) for name, place in (point.fields or {}).items())
    next_offsets = [*(offset for offset, _, _ in declared), point.itemsize][1:]
    by_name = {}
    end = 0
    for (offset, name, dtype), next_offset in zip(declared, next_offsets, strict=True):
        if end <= offset and offset + dtype.itemsize <= next_offset:
            by_name[name] = _Field(offset, dtype.itemsize, is_float=dtype.kind == 'f')
        end = max(end, offset + dtype.itemsize)
    if all(name in by_name and by_name[name].is_float for name in 'xyz'):
        for name in 'xyz':
            by_name[name] = by_name[name]._replace(is_coordinate=True)
    return list(by_name.values())


def _column_fields(cloud: _Cloud, is_rounded: bool) -> Iterator[_Field]:
    """Yield the parts of a point that are packed apart. Together they are the whole point."""
    is_small = cloud.shape.points < _MIN_POINTS_FOR_FIELDS
    fields = cloud.fields
    if is_small:
        fields = [field for field in fields if is_rounded and field.is_coordinate]
    offset = 0
    for field in [*fields, _Field(cloud.shape.point_step, 0)]:
        while offset < field.offset:
            size = field.offset - offset
            if not is_small:  # Padding is taken as integers, which numpy copies fastest.
                size = next(fitting for fitting in (8, 4, 2, 1) if fitting <= size)
            yield _Field(offset, size, is_number=not is_small)
            offset += size
        if field.size:
            yield field
            offset += field.size


def _read_columns(cloud: _Cloud, fields: list[_Field]) -> list[np.ndarray]:
    """Return each field of every point: a number's bits as an unsigned integer, or else bytes."""
    shape = cloud.shape
    points = np.ascontiguousarray(shape.bytes_of(cloud.data))
    columns = [
        np.empty(shape.points, f'u{field.size}' if field.is_number else (np.uint8, (field.size,)))
        for field in fields
    ]
    sources = [
        _place_of(column, field.offset, points, shape)
        for field, column in zip(fields, columns, strict=True)
    ]
    _copy_columns(columns, sources, shape)
    return columns


def _write_columns(columns: dict[int, np.ndarray], data: np.ndarray, shape: _Shape) -> None:
    """Put what `_read_columns` gave in `data`. The keys are the offsets in a point."""
    in_data = shape.bytes_of(data)
    points = np.ascontiguousarray(in_data)
    targets = [_place_of(column, offset, points, shape) for offset, column in columns.items()]
    _copy_columns(targets, list(columns.values()), shape)
    if not in_data.flags.c_contiguous:
        in_data[:] = points


def _place_of(column: np.ndarray, offset: int, points: np.ndarray, shape: _Shape) -> np.ndarray:
    """Return a view of where a column lies in contiguous points."""
    dtype = column.dtype.newbyteorder('>' if shape.is_bigendian else '<')
    strides = (shape.point_step, 1)[: column.ndim]
    return np.ndarray(column.shape, dtype, points, offset, strides)


def _copy_columns(targets: list[np.ndarray], sources: list[np.ndarray], shape: _Shape) -> None:
    count = max(_CACHED_BYTES // max(shape.point_step, 1), _MIN_POINTS_FOR_FIELDS)
    for start in range(0, shape.points, count):
        for target, source in zip(targets, sources, strict=True):
            target[start : start + count] = source[start : start + count]


def _pack_column(
    column: np.ndarray, field: _Field, scale: float, lags: tuple[int, ...]
) -> list[bytes]:
    if not field.is_number:
        return [_COLUMN.pack(_Kind.BYTES, field.size), pack_bytes(column.T)]
    grid = _COLUMN.pack(_Kind.GRID, field.size)
    if field.is_coordinate and scale:
        steps, is_off_grid = _to_steps(column, scale)
        packed = pack_integers(steps, lags)
        if is_off_grid is None:
            return [grid, _GRID.pack(scale, 0), packed]
        kept = column[is_off_grid]
        places = pack_bytes(np.packbits(is_off_grid))
        return [grid, _GRID.pack(scale, len(kept)), packed, places, pack_integers(kept, [1])]
    if field.is_float and (whole := _as_whole_numbers(column)) is not None:
        return [grid, _GRID.pack(1, 0), pack_integers(whole, lags)]
    return [_COLUMN.pack(_Kind.INTEGERS, field.size), pack_integers(column, lags)]


def _unpack_column(reader: PackedReader, count: int, max_size: int) -> np.ndarray:
    """Return the next column of `count` points, which have `max_size` bytes left for it."""
    kind, size = reader.unpack(_COLUMN)
    if not 0 < size <= max_size:
        raise _damaged('has a column that does not fit its points')
    if kind == _Kind.BYTES:
        return unpack_bytes(reader, size * count).reshape(size, count).T
    if kind == _Kind.INTEGERS and size in (1, 2, 4, 8):
        return unpack_integers(reader, count, size)
    if kind == _Kind.GRID and size in _MAX_STEPS:
        return _unpack_grid(reader, count, size)
    raise _damaged('has a column of an unknown kind')


def _unpack_grid(reader: PackedReader, count: int, size: int) -> np.ndarray:
    """Return the bits of a column of floats that are stored as steps."""
    scale, kept_count = reader.unpack(_GRID)
    if not 1 / MAX_RESOLUTION <= scale <= 1 / MIN_RESOLUTION:
        raise _damaged('has an impossible resolution')
    bits = _from_steps(unpack_integers(reader, count, size), scale)
    if kept_count:
        is_off_grid = np.unpackbits(unpack_bytes(reader, (count + 7) // 8), count=count).view(bool)
        if np.count_nonzero(is_off_grid) != kept_count:
            raise _damaged('miscounts the numbers that are not rounded')
        bits[is_off_grid] = unpack_integers(reader, kept_count, size)
    return bits


def _to_steps(bits: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the nearest steps, in two's complement, and a mask of the floats that have none.

    The mask is None if all have one. The others get step 0.
    """
    floats = bits.view(f'f{bits.itemsize}')
    limit = _MAX_STEPS[bits.itemsize]
    with np.errstate(all='ignore'):
        steps = np.multiply(floats, scale, dtype=np.float64)
        np.rint(steps, out=steps)
        is_off_grid = None
        if not -limit <= steps.min() <= steps.max() <= limit:
            is_off_grid = ~(np.abs(steps) <= limit)
            np.copyto(steps, 0, where=is_off_grid)
    return steps.astype(f'i{bits.itemsize}').view(bits.dtype), is_off_grid


def _from_steps(steps: np.ndarray, scale: float) -> np.ndarray:
    """Return the bits of the floats that the steps stand for."""
    floats = steps.view(f'i{steps.itemsize}').astype(f'f{steps.itemsize}')
    if scale != 1:
        np.divide(floats, scale, out=floats, dtype=np.float64)
    return floats.view(steps.dtype)


def _as_whole_numbers(bits: np.ndarray) -> np.ndarray | None:
    """Return floats as steps of 1 if that loses no bit. Most lidars' intensities are counts."""
    floats = bits.view(f'f{bits.itemsize}')
    sample = floats[:: len(floats) // _WHOLE_NUMBER_TRIALS + 1]
    with np.errstate(all='ignore'):
        if not (sample == np.rint(sample)).all():
            return None
        whole = floats.astype(f'i{bits.itemsize}')
    is_exact = (whole.astype(floats.dtype).view(bits.dtype) == bits).all()
    return whole.view(bits.dtype) if is_exact else None


def _open(content: Buffer) -> tuple[bytes, int, bytes, PackedReader]:
    """Check an encoded cloud. Return its head, its data's size, its tail, and what follows."""
    if not is_encoded_cloud(content) or len(content) < _START.size:
        raise _damaged('does not begin as one')
    _, version, checksum = _START.unpack_from(content)
    if version != _VERSION:
        raise FormatError(f'an encoded cloud has version {version}; this release reads {_VERSION}')
    body = memoryview(content)[_START.size :]
    if deflate.crc32(body) != checksum:
        raise _damaged('fails its checksum')
    reader = PackedReader(body)
    head_size, data_size, tail_size = reader.unpack(_SIZES)
    _check_size(head_size + data_size + tail_size)
    head = bytes(reader.take(head_size))
    tail = bytes(reader.take(tail_size))
    return head, data_size, tail, reader


def _check_size(size: int) -> None:
    if size > MAX_MEMBER_BYTES:
        limit = MAX_MEMBER_BYTES >> 20
        raise FormatError(f'a cloud of {size:,} bytes is over the limit of {limit} MiB')


def _check_shape(shape: _Shape, data_size: int) -> None:
    if shape == _Shape():
        return
    row_size = shape.width * shape.point_step
    end = (shape.height - 1) * shape.row_step + row_size
    if not (shape.height and 0 < row_size <= shape.row_step and end <= data_size):
        raise _damaged('has points that do not fit its data')


def _damaged(fault: str) -> FormatError:
    return FormatError(f'it is damaged (an encoded cloud {fault})')

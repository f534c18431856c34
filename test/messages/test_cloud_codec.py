"""Encoded clouds: what comes back exact, how far a coordinate moves, and damage."""

import struct
import zlib
from fractions import Fraction

import numpy as np
import pytest
from support.paths import GOLDEN

from skelarm_recording import FormatError, ParameterError, open_recording
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.clouds.codec import (
    decode_cloud,
    encode_cloud,
    is_encoded_cloud,
    round_cloud,
)
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import POINT_CLOUD, Topic
from skelarm_recording.messages.values import make_header

TOPIC = standard_topic('/points', POINT_CLOUD)
DATATYPES = {'i1': 1, 'u1': 2, 'i2': 3, 'u2': 4, 'i4': 5, 'u4': 6, 'f4': 7, 'f8': 8}


def point_type(size, order='<', **fields):
    """Each field is given as its format and its offset."""
    return np.dtype(
        {
            'names': list(fields),
            'formats': [order + format for format, _ in fields.values()],
            'offsets': [offset for _, offset in fields.values()],
            'itemsize': size,
        }
    )


XYZ = {'x': ('f4', 0), 'y': ('f4', 4), 'z': ('f4', 8)}
XYZI = point_type(16, **XYZ, intensity=('f4', 12))
POINT_TYPES = {
    'plain': XYZI,
    'unaligned': point_type(26, **XYZ, intensity=('f4', 12), ring=('u2', 16), time=('f8', 18)),
    'padded': point_type(47, **XYZ, intensity=('f4', 16), ring=('u1', 23)),
    'doubles': point_type(29, flag=('i1', 0), z=('f8', 1), y=('f8', 9), x=('f8', 21)),
    'big_endian': point_type(22, '>', x=('f4', 0), y=('f8', 4), z=('f4', 12), ring=('u2', 18)),
}
#: Height, width, and the padding of a row. Large clouds are packed in another way than small ones.
SHAPES = [(1, 1, 0), (1, 50, 3), (7, 9, 5), (1, 5003, 0), (17, 301, 0), (300, 16, 7)]


def serialise(points, row_padding=0, **changes):
    height, width = points.shape
    rows = points.view(np.uint8).reshape(height, width * points.itemsize)
    padding = np.arange(1, 1 + height * row_padding).astype(np.uint8).reshape(height, -1)
    values = {
        'header': make_header(1_700_000_000_123_456_789, 'lidar'),
        'height': height,
        'width': width,
        'fields': [
            {'name': name, 'offset': offset, 'datatype': DATATYPES[dtype.str[1:]], 'count': 1}
            for name, (dtype, offset) in points.dtype.fields.items()
        ],
        'is_bigendian': points.dtype[0].byteorder == '>',
        'point_step': points.itemsize,
        'row_step': rows.shape[1] + row_padding,
        'data': np.hstack([rows, padding]).ravel(),
        'is_dense': True,
    }
    return encode({**values, **changes}, TOPIC.schema)


def scan(dtype, height, width):
    """Random bytes, but for a smooth surface in x, y and z, and counts as the intensity."""
    random = np.random.default_rng(1)
    points = random.integers(256, size=(height, width * dtype.itemsize), dtype=np.uint8)
    points = points.view(dtype)
    rows, columns = np.indices(points.shape)
    points['x'] = random.normal(20 * np.sin(columns), 0.01)
    points['y'] = random.normal(20 * np.cos(rows), 0.01)
    points['z'] = random.normal(0, 0.01, points.shape)
    if 'intensity' in dtype.names:
        points['intensity'] = random.integers(-5, 300, points.shape)
    return points


def round_trip(payload, resolution, topic=TOPIC):
    content = encode_cloud(payload, topic, resolution)
    assert is_encoded_cloud(content)
    restored = decode_cloud(content)
    assert restored == round_cloud(payload, topic, resolution)
    return restored


@pytest.mark.parametrize('shape', SHAPES)
@pytest.mark.parametrize('kind', POINT_TYPES)
def test_only_the_coordinates_change_and_only_if_asked(kind, shape):
    height, width, row_padding = shape
    points = scan(POINT_TYPES[kind], height, width)
    points['y'].flat[3::11] = np.nan
    payload = serialise(points, row_padding) + b'\1\2\3'
    assert not is_encoded_cloud(payload)
    assert round_trip(payload, 0) == payload

    for name in 'xyz':
        points[name] = np.round(points[name].astype(float), 3) + 0.0
    assert round_trip(payload, 0.001) == serialise(points, row_padding) + b'\1\2\3'


@pytest.mark.parametrize('resolution', [1e-9, 1e-4, 0.001, 0.003, 0.25, 1e3])
@pytest.mark.parametrize(('format', 'max_steps', 'ulps'), [('f4', 2**22, 1), ('f8', 2**48, 2)])
def test_the_error_is_bounded_and_rounding_again_changes_nothing(
    format, max_steps, ulps, resolution
):
    random = np.random.default_rng(2)
    points = np.zeros((1, 500), [(name, format) for name in 'xyz'])
    steps = random.choice([-1, 1], 500) * max_steps ** random.uniform(-0.1, 1.2, 500)
    points['x'] = steps * resolution
    points['y'] = (np.rint(steps) + 0.5) * resolution
    points['z'] = (max_steps + np.arange(-250, 250) / 8) * resolution
    payload = round_trip(serialise(points), resolution)
    assert round_trip(payload, resolution) == payload

    before = points.view(format).ravel()
    after = decode(payload, TOPIC.schema)['data'].view(format)
    assert (before != after).sum() > 500
    last_places = np.spacing(np.maximum(abs(before), abs(after)))
    for old, new, last_place in np.column_stack([before, after, last_places]).tolist():
        bound = Fraction(resolution) / 2 + ulps * Fraction(last_place)
        assert abs(Fraction(new) - Fraction(old)) <= bound


@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('width', [10, 5000])
@pytest.mark.parametrize(
    'bits',
    [0x7FC00000, 0xFFC12345, 0x7F800001, 0x7F800000, 0xFF800000, 0x7F7FFFFF, 0x459C4001],
    ids=['nan', 'nan_with_payload', 'signalling_nan', 'inf', '-inf', 'largest', '5_km'],
)
def test_numbers_off_the_grid_keep_their_bits(bits, width):
    points = np.zeros((1, width), XYZI)
    points.view('<u4')[0, 5::7] = bits
    payload = serialise(points)
    assert round_trip(payload, 0.001) == payload
    assert round_trip(payload, 0) == payload


@pytest.mark.parametrize('odd_one', [-0.0, 0.5, 2.0**31, -(2.0**31), 1e30, 1e-45, np.nan])
def test_one_odd_intensity_among_counts_is_exact(odd_one):
    points = scan(XYZI, 1, 5000)
    points['intensity'][0, 1] = odd_one
    assert round_trip(serialise(points), 0) == serialise(points)


@pytest.mark.parametrize(
    'fields',
    [
        {'x': ('f4', 0), 'y': ('f4', 4)},
        {**XYZ, 'z': ('i4', 8)},
        {**XYZ, 'z': ('f4', 6)},
        {**XYZ, 'tag': ('u1', 8)},
        {'tag': ('u1', 8), **XYZ},
        {'a': ('u2', 0), 'b': ('f8', 1), 'x': ('f4', 4), 'y': ('f4', 12), 'z': ('f4', 16)},
    ],
)
def test_a_cloud_without_three_floats_of_their_own_is_exact(fields):
    floats = np.random.default_rng(3).normal(size=(1, 5 * 5000)).astype('<f4')
    payload = serialise(floats.view(point_type(20, **fields)))
    assert round_trip(payload, 0.01) == payload


@pytest.mark.parametrize(
    'changes',
    [{'width': 0}, {'height': 0}, {'point_step': 0}, {'width': 2**32 - 1}, {'fields': []}],
)
def test_a_cloud_whose_points_cannot_be_found_is_exact(changes):
    payload = serialise(scan(XYZI, 2, 20), **changes)
    assert round_trip(payload, 0.01) == payload


def test_a_message_in_big_endian_cdr_is_rounded():
    def message(*coordinates):
        head = struct.pack('>4xiII4sIII', 1, 2, 4, b'map', 1, 1, 3)
        for place, name in enumerate([b'x', b'y', b'z']):
            head += struct.pack('>I4sIB3xI', 2, name, 4 * place, DATATYPES['f4'], 1)
        return head + struct.pack('>?3xIII3f?', True, 12, 12, 12, *coordinates, True)

    assert round_trip(message(1.26, -2.34, 0.04), 0.1) == message(1.3, -2.3, 0)


def test_another_definition_of_the_type_is_exact():
    payload = serialise(scan(XYZI, 2, 20))
    assert round_trip(payload, 0.01, Topic('/points', POINT_CLOUD, 'uint8[] data')) == payload


@pytest.mark.slow
def test_any_payload_comes_back():
    random = np.random.default_rng(4)
    sound = serialise(scan(XYZI, 3, 4), 2)
    payloads = [sound[:end] for end in range(0, len(sound), 7)]
    for place in range(len(sound) - 3 * (4 * 16 + 2)):
        for value in (0, 1, random.integers(256)):
            payloads.append(sound[:place] + bytes([value]) + sound[place + 1 :])
    for payload in payloads:
        assert round_trip(payload, 0) == payload
        assert len(round_trip(payload, 0.01)) == len(payload)


@pytest.mark.parametrize('resolution', [-0.001, 1e-12, 1e6, np.inf, np.nan])
@pytest.mark.parametrize('function', [encode_cloud, round_cloud])
def test_an_impossible_resolution_is_refused(function, resolution):
    with pytest.raises(ParameterError, match='resolution'):
        function(serialise(scan(XYZI, 1, 1)), TOPIC, resolution)


def golden_message(height, width, offset=0.0):
    """Coordinates are multiples of 0.25 m, plus `offset`."""
    points = np.zeros((height, width), POINT_TYPES['unaligned'])
    rows, columns = np.indices(points.shape)
    points['x'] = columns**3 % 101 / 4 + offset
    points['y'] = (rows**2 - columns) / 4 + offset
    points['z'] = np.where(columns % 7, offset, np.nan)
    points['intensity'] = columns % 3
    points['ring'] = rows
    points['time'] = 0.5 + columns / 1024
    return serialise(points, row_padding=2)


@pytest.mark.parametrize(
    ('name', 'shape'), [('cloud_v1.bin', (16, 256)), ('small_cloud_v1.bin', (2, 9))]
)
def test_clouds_of_version_1_are_read(name, shape):
    assert decode_cloud((GOLDEN / name).read_bytes()) == golden_message(*shape)


@pytest.mark.slow
@pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning')
def test_a_real_lidar_is_small_and_right(shared):
    pytest.importorskip('rosbags')
    with open_recording(shared / 'public/bags/ouster_os1.mcap') as run:
        payload = next(iter(run.messages(['/os1_cloud_node/points']))).data
    exact = encode_cloud(payload, TOPIC, 0)
    assert decode_cloud(exact) == payload
    assert len(exact) < 0.13 * len(payload)

    rounded = encode_cloud(payload, TOPIC, 0.001)
    assert len(rounded) < 0.08 * len(payload)
    before = decode(payload, TOPIC.schema)['data'].reshape(-1, 48)
    after = decode(decode_cloud(rounded), TOPIC.schema)['data'].reshape(-1, 48)
    assert np.array_equal(after[:, 12:], before[:, 12:])
    errors = after.view('<f4')[:, :3] - before.view('<f4')[:, :3]
    assert 0.00049 < abs(errors).max() < 0.00051


def small_content():
    points = scan(XYZI, 2, 4)
    points['x'][1, 1] = np.nan
    return encode_cloud(serialise(points, 1), TOPIC, 0.001)


def with_checksum(content):
    return content[:5] + struct.pack('<I', zlib.crc32(content[9:])) + content[9:]


def test_every_changed_byte_and_every_cut_is_noticed():
    content = small_content()
    for place in range(len(content)):
        changed = content[:place] + bytes([content[place] ^ 0x10]) + content[place + 1 :]
        for damaged in (changed, content[:place]):
            with pytest.raises(FormatError):
                decode_cloud(damaged)


@pytest.mark.slow
@pytest.mark.filterwarnings('error')
def test_nonsense_under_a_right_checksum_raises_no_other_error():
    content = small_content()
    size = len(decode_cloud(content))
    refused = 0
    for place in range(9, len(content)):
        for value in (0, 3, 255):
            changed = content[:place] + bytes([value]) + content[place + 1 :]
            try:
                assert len(decode_cloud(with_checksum(changed))) == size
            except FormatError:
                refused += 1
    assert refused > 500


def test_a_size_past_the_limit_is_refused():
    content = small_content()
    huge = with_checksum(content[:13] + struct.pack('<I', 2**30) + content[17:])
    with pytest.raises(FormatError, match='over the limit'):
        decode_cloud(huge)

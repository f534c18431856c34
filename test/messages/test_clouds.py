"""The fields of point clouds as drivers really declare them."""

import struct

import numpy as np
import pytest

from skelarm_recording import FormatError
from skelarm_recording.messages.clouds.points import cloud_to_array, unread_fields

FLOAT32 = 7
UINT8 = 2
POINTS = [(1.0, 2.0, 3.0), (4.0, 5.0, 6.0), (7.0, 8.0, 9.0)]
XYZ = [('x', 0, FLOAT32, 1), ('y', 4, FLOAT32, 1), ('z', 8, FLOAT32, 1)]


def cloud(fields, **changes):
    """Points of 32 bytes: x, y and z, an int64 at 12, a uint64 at 20 and a bool at 28."""
    data = b''.join(struct.pack('<3fqQ?3x', *point, -(2**60), 2**63, True) for point in POINTS)
    keys = ('name', 'offset', 'datatype', 'count')
    return {
        'height': 1,
        'width': len(POINTS),
        'fields': [dict(zip(keys, field, strict=True)) for field in fields],
        'is_bigendian': False,
        'point_step': 32,
        'row_step': len(data),
        'data': np.frombuffer(data, np.uint8),
        **changes,
    }


@pytest.mark.parametrize(
    ('fields', 'unread'),
    [
        ([*XYZ, ('_', 12, UINT8, 4), ('_', 20, UINT8, 12)], ['_']),
        ([*XYZ, ('ring', 32, UINT8, 1)], ['ring']),
        ([*XYZ, ('time', 30, FLOAT32, 1)], ['time']),
        ([*XYZ, ('huge', 12, UINT8, 2**32 - 1)], ['huge']),
        ([*XYZ, ('odd', 12, 0, 1), ('new', 16, 12, 1)], ['odd', 'new']),
        ([*XYZ, ('x', 12, FLOAT32, 1)], ['x']),
        ([(*field[:3], len(POINTS)) for field in XYZ], []),
        ([(*field[:3], 0) for field in XYZ], []),
    ],
)
def test_the_sound_fields_are_read_and_the_others_named(fields, unread):
    assert cloud_to_array(cloud(fields)).tolist() == POINTS
    assert [text.split()[0] for text in unread_fields(cloud(fields))] == unread


def test_64_bit_integers_and_booleans_are_read():
    points = cloud_to_array(cloud([('a', 12, 9, 1), ('b', 20, 10, 1), ('c', 28, 11, 1)]))
    assert points[0].tolist() == (-(2**60), 2**63, True)


def test_a_true_count_may_equal_the_number_of_points():
    assert cloud_to_array(cloud([('normal', 0, FLOAT32, 3)])).tolist() == POINTS


def test_a_row_step_that_the_data_contradicts_is_ignored():
    points = cloud_to_array(cloud(XYZ, height=3, width=1, row_step=96))
    assert points.ravel().tolist() == POINTS


@pytest.mark.parametrize('broken', [cloud(XYZ, point_step=0), cloud(XYZ, width=4)])
def test_a_cloud_with_no_sound_field_or_too_little_data_is_refused(broken):
    with pytest.raises(FormatError):
        cloud_to_array(broken)


def test_fields_have_the_names_that_ros_gives_them():
    values = cloud([('', 0, FLOAT32, 1), ('pair', 4, FLOAT32, 2), ('ring', 12, 4, 1)])
    assert cloud_to_array(values).dtype.names == ('unnamed_field_0', 'pair_0', 'pair_1', 'ring')


def test_points_are_not_read_from_beyond_empty_data():
    with pytest.raises(FormatError, match='do not describe'):
        cloud_to_array(cloud(XYZ, data=np.empty(0, np.uint8)))

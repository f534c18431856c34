"""The points of a ``sensor_msgs/PointCloud2`` as a structured array."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError

#: By the ``datatype`` of a ``PointField``.
_TYPES: dict[int, np.dtype] = dict(
    enumerate(map(np.dtype, ('i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8', 'i8', 'u8', '?')), 1)
)
_MAX_NUMBERS_IN_A_POINT = 1 << 16
#: PCL gives this name to each run of unused bytes.
_PADDING = '_'


class _Number(NamedTuple):
    """One number of a point."""

    dtype: np.dtype
    offset: int


def cloud_to_array(cloud: Mapping[str, Any]) -> np.ndarray:
    """Return a view of a cloud's data, shaped (width,), or (height, width) if it is organised.

    Fields are named as ROS names them. Those that `unread_fields` lists are left out.

    Raises
    ------
    FormatError
        If no field can be read, or the data is too short for the points.
    """
    height = cloud['height']
    width = cloud['width']
    point_step = cloud['point_step']
    numbers, unread = _sort_fields(cloud)
    if unread and not numbers:
        raise FormatError(f'no field of a cloud can be read: {", ".join(unread)}')
    row_step = max(cloud['row_step'], width * point_step)
    if len(cloud['data']) == height * width * point_step:  # Whatever `row_step` says.
        row_step = width * point_step
    if height * width * point_step and not len(cloud['data']):
        # numpy checks the bounds of every buffer but an empty one.
        raise FormatError('the fields of a cloud do not describe its data (it has none)')
    try:
        dtype = np.dtype(
            {
                'names': list(numbers),
                'formats': [number.dtype for number in numbers.values()],
                'offsets': [number.offset for number in numbers.values()],
                'itemsize': point_step,
            }
        ).newbyteorder('>' if cloud['is_bigendian'] else '<')
        strides = (row_step, point_step)
        points: np.ndarray = np.ndarray((height, width), dtype, cloud['data'], strides=strides)
    except (OverflowError, TypeError, ValueError) as error:
        raise FormatError(f'the fields of a cloud do not describe its data ({error})') from error
    return points[0] if height == 1 else points


def unread_fields(cloud: Mapping[str, Any]) -> list[str]:
    """Return the name of each field that `cloud_to_array` leaves out, with the reason."""
    return _sort_fields(cloud)[1]


def _sort_fields(cloud: Mapping[str, Any]) -> tuple[dict[str, _Number], list[str]]:
    """Return the numbers of the sound fields by name, and what is wrong with the other fields."""
    fields = sorted(cloud['fields'], key=lambda field: field['offset'])
    point_step = cloud['point_step']
    mistaken_count = _mistaken_count(cloud, fields)
    numbers: dict[str, _Number] = {}
    unread: dict[str, None] = {}
    for place, field in enumerate(fields):
        name = field['name'] or f'unnamed_field_{place}'
        count = 1 if field['count'] in (0, mistaken_count) else field['count']
        dtype = _TYPES.get(field['datatype'])
        if name == _PADDING:
            reason = 'padding'
        elif dtype is None:
            reason = f'its datatype {field["datatype"]} is unknown'
        elif field['offset'] + count * dtype.itemsize > point_step:
            reason = f'it does not fit the point_step of {point_step}'
        elif len(numbers) + count > _MAX_NUMBERS_IN_A_POINT:
            reason = f'a point has over {_MAX_NUMBERS_IN_A_POINT} numbers'
        else:
            names = [name] if count == 1 else [f'{name}_{index}' for index in range(count)]
            if numbers.keys().isdisjoint(names):
                for index, own in enumerate(names):
                    numbers[own] = _Number(dtype, field['offset'] + index * dtype.itemsize)
                continue
            reason = 'an earlier field has that name'
        unread[f'{name[:40]} ({reason})'] = None
    return numbers, list(unread)


def _mistaken_count(cloud: Mapping[str, Any], fields: list[Mapping[str, Any]]) -> int:
    """Return the number of points if a driver gave that as the fields' ``count``, or else 0.

    It shows in a field of that count which runs into the next field, or out of the point.
    """
    starts = [*(field['offset'] for field in fields), cloud['point_step']]
    for field, (start, end) in zip(fields, itertools.pairwise(starts), strict=True):
        count = field['count']
        dtype = _TYPES.get(field['datatype'])
        is_point_count = count in (cloud['width'], cloud['width'] * cloud['height'])
        if is_point_count and dtype is not None and start < end < start + count * dtype.itemsize:
            return int(count)
    return 0

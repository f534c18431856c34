"""The points of a ``sensor_msgs/PointCloud2`` as a structured array."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError

#: By the ``datatype`` of a ``PointField``.
_TYPES = dict(enumerate(('i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'f4', 'f8'), 1))


@functools.cache
def _dtype_maker() -> Callable[..., np.dtype]:
    try:
        from sensor_msgs_py.point_cloud2 import dtype_from_fields
    except ImportError:
        return _dtype_without_ros
    return dtype_from_fields


def _dtype_without_ros(fields: Sequence[Any], point_step: int) -> np.dtype:
    """Name the numbers of a point as ROS does."""
    names, formats, offsets = [], [], []
    for place, field in enumerate(fields):
        name, kind = field.name or f'unnamed_field_{place}', np.dtype(_TYPES[field.datatype])
        for number in range(field.count):
            names.append(f'{name}_{number}' if field.count > 1 else name)
            formats.append(kind)
            offsets.append(field.offset + number * kind.itemsize)
    return np.dtype(
        {'names': names, 'formats': formats, 'offsets': offsets, 'itemsize': point_step}
    )


def cloud_to_array(cloud: Mapping[str, Any]) -> np.ndarray:
    """Return a view of a cloud's data, shaped (width,), or (height, width) if it is organised."""
    height, width, point_step = cloud['height'], cloud['width'], cloud['point_step']
    fields = [
        # Some drivers leave count at 0.
        SimpleNamespace(**{**field, 'count': field['count'] or 1})
        for field in sorted(cloud['fields'], key=lambda field: field['offset'])
    ]
    if sum(field.count for field in fields) > min(point_step, 1 << 16):
        raise FormatError(f'the fields of a cloud do not fit its point_step of {point_step}')
    try:
        dtype = _dtype_maker()(fields, point_step=point_step)
        dtype = dtype.newbyteorder('>' if cloud['is_bigendian'] else '<')
        strides = (max(cloud['row_step'], width * point_step), point_step)
        points: np.ndarray = np.ndarray((height, width), dtype, cloud['data'], strides=strides)
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise FormatError(f'the fields of a cloud do not describe its data ({error})') from error
    return points[0] if height == 1 else points

"""The points of a ``sensor_msgs/PointCloud2`` as a structured array."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.extras import require


@functools.cache
def _library() -> Any:
    try:
        from sensor_msgs_py import point_cloud2
    except ImportError:
        return require('pointcloud2', 'bag', 'reading the fields of this point cloud')
    return point_cloud2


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
        dtype = _library().dtype_from_fields(fields, point_step=point_step)
        dtype = dtype.newbyteorder('>' if cloud['is_bigendian'] else '<')
        strides = (max(cloud['row_step'], width * point_step), point_step)
        points: np.ndarray = np.ndarray((height, width), dtype, cloud['data'], strides=strides)
    except (AssertionError, KeyError, TypeError, ValueError) as error:
        raise FormatError(f'the fields of a cloud do not describe its data ({error})') from error
    return points[0] if height == 1 else points

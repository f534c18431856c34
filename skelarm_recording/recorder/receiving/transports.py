"""Choosing one of the topics on which a camera or a point cloud is offered.

``image_transport`` and ``point_cloud_transport`` publish the raw data on a base topic, and offer
``BASE/PLUGIN`` for each installed plugin. A subscriber to one makes the driver encode for it.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from skelarm_recording.messages.topics import (
    COMPRESSED_IMAGE,
    COMPRESSED_VIDEO,
    FFMPEG_PACKET,
    IMAGE,
    POINT_CLOUD,
)

#: A driver advertises its plugins one by one, so the raw topic is awaited for this many seconds.
RAW_WAIT_S = 0.5
_RAW_TYPES = (IMAGE, POINT_CLOUD)
_PLUGIN_TYPES = (
    COMPRESSED_IMAGE,
    'theora_image_transport/msg/Packet',
    FFMPEG_PACKET,
    COMPRESSED_VIDEO,
    'point_cloud_interfaces/msg/CompressedPointCloud2',
)
#: In order of preference: those that this package decodes, the lossless ones, and the rest.
_PLUGINS = (
    'compressed',
    'compressedDepth',
    'zstd',
    'ffmpeg',
    'foxglove',
    'zlib',
    'cloudini',
    'draco',
    'svtav1',
    'theora',
)


def base_topic(name: str, kind: str) -> str:
    """Return the camera or cloud that a topic is a transport of, or '' if it is none."""
    if kind in _RAW_TYPES:
        return name
    base, _, plugin = name.rpartition('/')
    if kind in _PLUGIN_TYPES and plugin in _PLUGINS:
        return base
    return ''


class Transports:
    """Chooses a topic for each camera or cloud, and keeps to it while it is published.

    Parameters
    ----------
    is_allowed
        Tells by its name whether a topic may be chosen.
    """

    def __init__(self, is_allowed: Callable[[str], bool]) -> None:
        self._is_allowed = is_allowed
        self._chosen: dict[str, str] = {}
        self._waiting_since: dict[str, float] = {}

    def choose(self, base: str, published: Mapping[str, str]) -> str:
        """Return the topic to take, or '' while the raw one may still appear."""
        if self._chosen.get(base) in published:
            return self._chosen[base]
        offered = [
            name
            for name in _by_preference(base)
            if base_topic(name, published.get(name, '')) == base and self._is_allowed(name)
        ]
        if base not in offered and self._is_allowed(base):
            now = time.monotonic()
            if now - self._waiting_since.setdefault(base, now) < RAW_WAIT_S:
                return ''
        self._waiting_since.pop(base, None)
        self._chosen[base] = offered[0]
        return offered[0]


def _by_preference(base: str) -> list[str]:
    names = [base, *(f'{base}/{plugin}' for plugin in _PLUGINS)]
    # Every camera is offered as both, though only one of the two suits its images.
    unsuited = f'{base}/compressed' if 'depth' in base else f'{base}/compressedDepth'
    names.remove(unsuited)
    return [*names, unsuited]

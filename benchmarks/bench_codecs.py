"""The codecs, by themselves and in a recorder: their sizes, errors and CPU."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks import video_codecs
from benchmarks.cloud_codecs import cloud_figures, depth_figures
from benchmarks.harness import Result
from benchmarks.recorder_runs import needs_ros


def clouds() -> Iterator[Result]:
    """Point clouds, exact and rounded, and exact depth images."""
    yield from cloud_figures()
    yield from depth_figures()


def footage() -> Iterator[Result]:
    """H.264 of a real robot's camera."""
    return video_codecs.footage_figures()


def hour() -> Iterator[Result]:
    """Reading any picture of a long video."""
    return video_codecs.hour_figures()


@needs_ros
def big() -> Iterator[Result]:
    """The big robot, with both lossy codecs."""
    return video_codecs.big_figures()


@needs_ros
def kill() -> Iterator[Result]:
    """What a kill costs it."""
    return video_codecs.kill_figures()


@needs_ros
def black_box() -> Iterator[Result]:
    """The bytes that the shipped black box writes."""
    return video_codecs.black_box_figures()


PARTS = (clouds, footage, hour, big, kill, black_box)


def measure() -> Iterator[Result]:
    """Yield the figures of every part."""
    for part in PARTS:
        yield from part()

"""The codecs by themselves, with no recorder: their sizes, errors and CPU."""

from __future__ import annotations

from collections.abc import Iterator

from benchmarks.cloud_codecs import cloud_figures, depth_figures
from benchmarks.harness import Result


def clouds() -> Iterator[Result]:
    """Point clouds, exact and rounded, and exact depth images."""
    yield from cloud_figures()
    yield from depth_figures()


PARTS = (clouds,)


def measure() -> Iterator[Result]:
    """Yield the figures of every part."""
    for part in PARTS:
        yield from part()

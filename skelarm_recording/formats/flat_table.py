"""A recording as one table, which is what CSV and Parquet hold."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from skelarm_recording.recording.frames import flat_names
from skelarm_recording.recording.recording import Recording


def column_names(recording: Recording) -> list[str]:
    """Return ``time`` and a distinct name for each number of each channel."""
    names = {'time': None}
    for channel, shape in recording.grid.shapes.items():
        for name in flat_names(channel, shape, recording.channel_meta.get(channel, {})):
            names[distinct(name, names)] = None
    return list(names)


def distinct(name: str, taken: dict) -> str:
    """Return `name`, or else the first of ``name_2``, ``name_3``... that is not taken."""
    free = name
    number = 1
    while free in taken:
        number += 1
        free = f'{name}_{number}'
    return free


def row_blocks(recording: Recording) -> Iterator[np.ndarray]:
    """Yield the rows under `column_names`, a few megabytes at a time."""
    names = recording.channel_names
    for block in recording.grid.blocks(names):
        if rows := len(block.times):
            flat = (block.channels[name].reshape(rows, -1) for name in names)
            yield np.hstack([block.times[:, None], *flat]).astype(float, copy=False)


def streams_left_out(recording: Recording) -> list[str]:
    """Return notes on the cameras, clouds and tables that a table of frames leaves out."""
    kinds: dict[str, dict] = {
        'the images of': recording.cameras,
        'the point clouds of': recording.clouds,
        'single messages, text and lists (export them with --table) of': recording.tables,
    }
    return [f'left out: {kind} {", ".join(names)}' for kind, names in kinds.items() if names]

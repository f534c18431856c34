"""Writing a ``.sklog.npz``."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.formats.sklog.document import (
    DOCUMENT,
    MAX_NAME_CHARS,
    TIME,
    FrameSteps,
    document_text,
    name_problem,
    to_document,
)
from skelarm_recording.formats.sklog.npz import ArrayLayout
from skelarm_recording.formats.sklog.npz_writing import write_npz
from skelarm_recording.formats.toml_text import storable
from skelarm_recording.recording.recording import Recording

FLOAT = np.dtype('<f8')


def write_contents(
    path: Path,
    layouts: Mapping[str, ArrayLayout],
    blocks: Iterable[Mapping[str, np.ndarray]],
    document: Callable[[], Mapping[str, Any]],
    notes: list[str],
) -> None:
    """Write the arrays, ``time`` first, and then ask for the document.

    Parameters
    ----------
    path, layouts, blocks
        As for `write_npz`.
    document
        Called after the last block, which may still change what it returns.
    notes
        Gets a sentence on each value that TOML cannot hold.
    """
    write_npz(
        path, layouts, blocks, lambda: {DOCUMENT: np.array(document_text(document(), notes))}
    )


def write_sklog(recording: Recording, path: Path) -> list[str]:
    """Write a recording's grid in one pass, and return notes on what the file could not hold."""
    grid = recording.grid
    steps = FrameSteps()
    others: dict[str, Collection[str]] = {
        'tables': recording.tables,
        'cameras': recording.cameras,
        'clouds': recording.clouds,
    }
    notes = [
        f'a state log holds no {kind}: left out {", ".join(names)}'
        for kind, names in others.items()
        if names
    ]
    stored = stored_names(grid.shapes, notes)
    layouts = {TIME: ArrayLayout(FLOAT, (int(grid.length),))}
    for name, shape in grid.shapes.items():
        layouts[stored[name]] = ArrayLayout(FLOAT, tuple(map(int, (grid.length, *shape))))

    def blocks() -> Iterator[dict[str, np.ndarray]]:
        for block in grid.blocks(list(stored)):
            steps.add(block.numbers)
            yield {TIME: block.times, **{stored[name]: block.channels[name] for name in stored}}

    def document() -> dict[str, Any]:
        meta = {stored.get(name, name): entry for name, entry in grid.meta.items() if entry}
        return to_document(recording.metadata, meta, steps, notes)

    write_contents(Path(path), layouts, blocks(), document, notes)
    return notes


def stored_names(names: Collection[str], notes: list[str]) -> dict[str, str]:
    """Return the name under which each channel is stored, and note those that differ."""
    stored = {}
    given = set(names)
    taken = set(names)
    for name in names:
        stored[name] = name
        # A NUL is no problem here, as the member's name is escaped.
        if problem := name_problem(name.replace('\0', ' '), given):
            safe = storable(name[: MAX_NAME_CHARS // 2], notes=[]).replace('\0', '') + '_'
            while safe in taken:
                safe += '_'
            stored[name] = safe
            taken.add(safe)
            notes.append(f'channel {name[:80]!r} is stored as {safe[:80]!r}: {problem}')
    return stored

"""The text form of a state log, ``.sklog.toml``: its document, and its arrays under ``[data]``."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.files import existing
from skelarm_recording.formats.sklog.contents import MemoryArrays, StateLogContents, open_contents
from skelarm_recording.formats.sklog.document import document_text
from skelarm_recording.formats.sklog.npz import NpzReader
from skelarm_recording.formats.sklog.writing import write_sklog
from skelarm_recording.formats.toml_text import read_toml, toml_key, toml_value
from skelarm_recording.recording.recording import Recording

MAX_BYTES = 256 << 20
_BLOCK_BYTES = 1 << 18


def read_sklog_toml(path: Path) -> Recording:
    """Read what ``StateLog.export_toml`` wrote."""
    return load_contents(path).to_recording('toml')


def load_contents(path: Path | str) -> StateLogContents:
    """Parse the whole file."""
    path = existing(path)
    try:
        document = read_toml(path, MAX_BYTES)
        data = document.pop('data', None)
        if not isinstance(data, dict):
            raise FormatError('not a state log: it has no [data] table')
        arrays = {name: _array(name, data.pop(name)) for name in list(data)}
    except FormatError as error:
        raise FormatError(f'{path}: {error}') from error
    return StateLogContents(path, MemoryArrays(arrays), document, [])


def _array(name: str, values: Any) -> np.ndarray:
    # By way of objects, as NumPy would otherwise turn numbers beside a string into strings.
    with contextlib.suppress(ValueError, OverflowError, RuntimeError):
        cells = np.array(values, object)
        kinds = set(map(type, cells.reshape(-1)))
        if kinds in ({str}, {int}, {bool}):
            return cells.astype(kinds.pop())
        if kinds <= {float, int, bool}:
            return cells.astype(np.float64)
    raise FormatError(f'data.{name} must hold numbers, as many in each frame')


def write_sklog_toml(recording: Recording, path: Path) -> list[str]:
    """Write a recording's grid as text, and return notes on what the file could not hold."""
    # The text is written channel by channel. A temporary state log saves rereading the source.
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=Path(path).parent) as folder:
        notes = write_sklog(recording, Path(folder, 'columns.npz'))
        contents = open_contents(Path(folder, 'columns.npz'))
        with contextlib.closing(contents.arrays):
            write_text(Path(path), contents.document, contents.arrays, contents.names, notes)
    return notes


def write_text(
    path: Path,
    document: Mapping[str, Any],
    arrays: NpzReader | MemoryArrays,
    names: list[str],
    notes: list[str],
) -> None:
    """Write a document and the named arrays.

    Parameters
    ----------
    path
        The ``.sklog.toml`` file.
    document
        The state log's metadata.
    arrays, names
        Where the arrays are read from, and which of them, in order.
    notes
        Gets a sentence on each thing that the text cannot hold.
    """
    if 'data' in document:
        notes.append('the top-level key data is left out: the text form keeps it for the arrays')
    with path.open('w', encoding='utf-8', newline='\n') as file:
        file.write(document_text({**document, 'data': None}, notes) + '\n[data]\n')
        for name in names:
            layout = arrays.layouts[name]
            take = arrays.rows(name)
            # Python spells lists of floats as TOML does, `nan` and `inf` included.
            spell = repr if layout.dtype == np.float64 else toml_value
            step = max(1, _BLOCK_BYTES // max(layout.row_bytes, 8))
            file.write(f'{toml_key(name)} = [')
            for first in range(0, layout.shape[0], step):
                rows = take(min(step, layout.shape[0] - first)).tolist()
                file.write((', ' if first else '') + spell(rows)[1:-1])
            file.write(']\n')
    if path.stat().st_size > MAX_BYTES:
        notes.append(f'the text is over {MAX_BYTES >> 20} MiB, too large to be opened again here')

"""Tables and cameras that no manifest describes: lac-data's, or ones that a person has edited."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.cells import whole_rows_end
from skelarm_recording.formats.lac.manifest import (
    CAMERA_COLUMNS,
    CAMERA_STATE_COLUMNS,
    FRAME_COLUMNS,
    FRAMES,
)
from skelarm_recording.formats.lac.members import ListedMembers
from skelarm_recording.recording.frames import STANDARD_CHANNELS, ArrayFrames
from skelarm_recording.recording.streams import ListTable, Table
from skelarm_recording.text import decode_text

_HEADER = re.compile(r'(?:^|[,;\t|])[ "]*frame[ "]*(?:[,;\t|]|\r?$)', re.IGNORECASE | re.MULTILINE)
_INTEGER = re.compile(r'-?(0|[1-9]\d{0,30})')
_FLOAT = re.compile(r'[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(inf|nan)', re.IGNORECASE)
_KNOWN = {*FRAME_COLUMNS, *CAMERA_COLUMNS}
_IMAGE = re.compile(r'(?:cameras|images)/([^/]+)/(grayscale|semantic)/([^/]+)')


def read_table(members: ListedMembers, member: str) -> ListTable:
    """Read a CSV member. A column is text unless all of it is numbers, or all true or false."""
    content = members.read(member)
    if member == members.cut_short:
        content = content[: whole_rows_end(content)]
    text = decode_text(content)
    if found := _HEADER.search(text, 0, 1 << 16):  # Title rows may come first.
        text = text[text.rfind('\n', 0, found.end() - 1) + 1 :]
    separator = max(',;\t|', key=text.lstrip().partition('\n')[0].count)
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    try:
        lines = csv.reader(io.StringIO(text, newline=''), delimiter=separator)
        rows = [row for row in lines if ''.join(row).strip()]
    except csv.Error as error:
        raise FormatError(f'it is not CSV ({error})') from error
    if not rows:
        return ListTable(['frame'], [])
    names = [name.strip() for name in rows[0]]
    while len(names) > 1 and not names[-1]:
        names.pop()
    known = {'frame'} if member.startswith('custom/') else _KNOWN
    plain = (re.sub(r'[ -]', '_', name.lower()) for name in names)
    names = [word if word in known else name for word, name in zip(plain, names, strict=True)]
    if any(''.join(row[len(names) :]).strip() for row in rows):
        raise FormatError(f'a row has more cells than the {len(names)} columns of its header')
    if len(names) * len(rows) > 16 * len(text) + (1 << 20):
        raise FormatError('its rows are far shorter than its header')
    padded = ([*row[: len(names)], *[''] * (len(names) - len(row))] for row in rows[1:])
    columns = [_typed(cells, separator != ',') for cells in zip(*padded, strict=True)]
    return ListTable(names, list(zip(*columns, strict=True)))


def _typed(cells: Iterable[str], decimal_comma: bool) -> list[Any]:
    texts = list(cells)
    bare = [cell.strip().replace(',', '.') if decimal_comma else cell.strip() for cell in texts]
    filled = [cell for cell in bare if cell]
    if all(map(_INTEGER.fullmatch, filled)):
        return [int(cell) if cell else None for cell in bare]
    if all(map(_FLOAT.fullmatch, filled)):
        return [float(cell) if cell else None for cell in bare]
    if {cell.lower() for cell in filled} <= {'true', 'false'}:
        return [cell.lower() == 'true' if cell else None for cell in bare]
    return [cell or None for cell in texts]


def require_frames(table: Table) -> None:
    """Raise FormatError unless every row has a whole frame number."""
    if 'frame' not in table.columns:
        raise FormatError('it has no column named frame')
    place = table.columns.index('frame')
    for number in (row[place] for row in table.rows()):
        if not (isinstance(number, int | float) and abs(number) < 2**53 and number % 1 == 0):
            raise FormatError(f'its column frame holds {number!r}, which is no whole number')


def grid_of(table: Table) -> ArrayFrames:
    """Return the numeric columns of ``frames.csv`` as channels, timed by ``mission_time``."""
    require_frames(table)
    cells = list(zip(*table.rows(), strict=True)) or [()] * len(table.columns)
    channels = {}
    for name, column in zip(table.columns, cells, strict=True):
        text = next((cell for cell in column if isinstance(cell, str)), None)
        if text is None:
            channels[name] = np.array(column, np.float64)
        elif name in STANDARD_CHANNELS:
            raise FormatError(f'the column {name} of {FRAMES} holds text as well as numbers')
    numbers = channels.pop('frame')
    times = channels.get('mission_time', channels.pop('time', numbers))
    meta = {name: {'unit': unit} for name, unit in STANDARD_CHANNELS.items() if name in channels}
    return ArrayFrames(times, channels, meta, numbers)


def tables_from_image_names(members: ListedMembers) -> dict[str, ListTable]:
    """Return, by camera folder, the table that the names of its images imply."""
    files: dict[str, dict[tuple[int, str], dict[str, str]]] = {}
    for member in members.sizes:
        if image := _IMAGE.fullmatch(member):
            _, kind, file_name = image.groups()
            if tag := re.search(rf'_{kind}_(-?\d{{1,15}})(\w*)\.\w+$', file_name):
                by_tag = files.setdefault(member.rsplit('/', 2)[0], {})
                by_tag.setdefault((int(tag[1]), tag[2].rjust(20)), {})[kind] = file_name
    unknown = [None] * len(CAMERA_STATE_COLUMNS)
    return {
        folder: ListTable(
            CAMERA_COLUMNS,
            [
                (frame, True, *unknown, kinds['grayscale'], kinds.get('semantic'))
                for (frame, _), kinds in sorted(by_tag.items())
                if 'grayscale' in kinds
            ],
        )
        for folder, by_tag in files.items()
    }

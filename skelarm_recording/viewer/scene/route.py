"""The scene's route, and the libraries that it needs."""

from __future__ import annotations

import importlib.util
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import ParameterError
from skelarm_recording.viewer.query import Query, Reply
from skelarm_recording.viewer.scene.cloud_colours import COLOURINGS
from skelarm_recording.viewer.scene.drawings import MAX_DRAWN_POINTS
from skelarm_recording.viewer.scene.placing import Choice, Placer


def three_js() -> Path | None:
    """Find NiceGUI's build of three.js. Importing that package would load a web framework."""
    package = importlib.util.find_spec('nicegui')
    if package is None or not package.origin:
        return None
    path = Path(package.origin).parent / 'elements/scene/dist/index.js'
    return path if path.is_file() else None


def unavailable() -> str:
    """Return a sentence that says what to install for the scene, or '' if nothing is lacking."""
    if three_js() and all(map(importlib.util.find_spec, ('trimesh', 'collada'))):
        return ''
    return (
        'The scene needs nicegui, trimesh and pycollada. '
        "In the skelarm_recording folder, run: pip install '.[scene]'"
    )


def scene_reply(query: Query, placer: Placer) -> Reply:
    """Send the view at ``time``, for ``scene_pane.js`` to draw."""
    choice = _choice(query)
    if missing := unavailable():
        raise ParameterError(missing)
    return Reply(_pack(placer.view(choice)))


def _choice(query: Query) -> Choice:
    time = query.number('time')
    if abs(time) > 4e9:
        raise ParameterError(f'time must be within 4e9 s of 0, not {time:g}')
    colouring = query.text('colour', '')
    if colouring not in COLOURINGS:
        raise ParameterError(f'colour must be height, intensity or rgb, not {colouring[:80]!r}')
    return Choice(
        time,
        query.text('fixed', ''),
        query.text('trail', ''),
        hidden=set(query.text('hide', '').split(',')),
        have=set(query.text('have', '').split(',')),
        colouring=colouring,
        max_cloud_points=query.integer('points', 1, MAX_DRAWN_POINTS, str(MAX_DRAWN_POINTS)),
    )


def _pack(value: Any) -> bytes:
    """Return the length of a JSON text, the text, and then the arrays that were in `value`.

    In the text an array is ``{"$array": [dtype, offset, count]}``. Offsets count from the end of
    the text, and are multiples of 8, as that end is.
    """
    arrays = bytearray()

    def place(array: np.ndarray) -> dict[str, Any]:
        offset = len(arrays)
        arrays.extend(array.tobytes() + bytes(-array.nbytes % 8))
        return {'$array': [array.dtype.name, offset, array.size]}

    text = json.dumps(value, default=place, separators=(',', ':')).encode()
    text += b' ' * (-(len(text) + 4) % 8)
    return struct.pack('<I', len(text)) + text + arrays

"""The scene's routes on the viewer's server."""

from __future__ import annotations

import asyncio
import importlib.util
import json
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from skelarm_recording.errors import MissingExtraError, ParameterError, RecordingError
from skelarm_recording.extras import require
from skelarm_recording.viewer.query import Query
from skelarm_recording.viewer.scene.cloud_colours import COLOURINGS
from skelarm_recording.viewer.scene.placing import Choice, Placer
from skelarm_recording.viewer.scene.source import SceneSource

_STATIC = Path(__file__).with_name('static')


def _three_js() -> Path | None:
    """Find NiceGUI's build of three.js. Importing that package would load a web framework."""
    package = importlib.util.find_spec('nicegui')
    if package is None or not package.origin:
        return None
    path = Path(package.origin).parent / 'elements/scene/dist/index.js'
    return path if path.is_file() else None


def unavailable() -> str:
    """Return a sentence that says what to install for the scene, or '' if nothing is lacking."""
    if _three_js() and all(map(importlib.util.find_spec, ('trimesh', 'collada'))):
        return ''
    return (
        'The scene needs nicegui, trimesh and pycollada. '
        "In the skelarm_recording folder, run: pip install '.[scene]'"
    )


class Scene:
    """The server's half of the 3D panel, whose other half is ``createScene`` in ``scene.js``.

    Making one reads nothing and starts nothing.

    Parameters
    ----------
    source
        A `RecordedScene` or a `LiveScene`.
    """

    def __init__(self, source: SceneSource) -> None:
        self._placer = Placer(source)
        self._workers = ThreadPoolExecutor(2, 'scene')

    def close(self) -> None:
        """Drop the requests that wait. The source's recordings stay open. It may be repeated."""
        self._workers.shutdown(wait=False, cancel_futures=True)

    async def handle(self, request: Any) -> Any:
        """Answer an aiohttp request by the last part of its path. The caller checks who asks."""
        web = require('aiohttp.web', 'view', 'the viewer')
        name = request.path.rpartition('/')[2]
        files = {
            'primitives.js': (lambda: _STATIC / 'primitives.js', 'text/javascript'),
            'three.js': (_three_js, 'text/javascript'),
            'stage.js': (lambda: _STATIC / 'stage.js', 'text/javascript'),
        }
        if name != 'view' and name not in files:
            return web.Response(status=404, text=f'the scene has no {name[:80]!r}')
        try:
            if missing := unavailable():
                raise MissingExtraError(missing)
            if name == 'view':
                choice = _choice(request.query)
                body = await self._run(lambda: pack(self._placer.view(choice)))
                return web.Response(body=body, content_type='application/octet-stream')
            find, content_type = files[name]
            return web.Response(body=Path(find() or '').read_bytes(), content_type=content_type)
        except MissingExtraError as error:
            return web.Response(status=501, text=str(error))
        except ParameterError as error:
            return web.Response(status=400, text=str(error))
        except (RecordingError, OSError) as error:
            text = f'the recording cannot be read: {error}'.encode(errors='replace')
            return web.Response(status=422, body=text, content_type='text/plain', charset='utf-8')

    async def _run(self, task: Callable[[], bytes]) -> bytes:
        return await asyncio.get_running_loop().run_in_executor(self._workers, task)


def _choice(parameters: Any) -> Choice:
    query = Query(parameters)
    time = query.number('time') if 'time' in parameters else None
    if time is not None and abs(time) > 4e9:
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
    )


def pack(value: Any) -> bytes:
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

"""A scene on a server of its own, under the viewer's content policy."""

import asyncio
import contextlib
import json
import socket
import struct
import threading
import urllib.parse
import urllib.request
from pathlib import Path

import numpy as np

from skelarm_recording import viewer
from skelarm_recording.viewer.scene import Scene

PAGE = """<!doctype html><link rel="icon" href="page.js">
<body><script type="module" src="page.js"></script>"""
SCRIPT = """
import { createScene } from './scene.js';
const state = Object.fromEntries(new URLSearchParams(location.search));
Object.assign(document.body.style, { height: '96vh', font: '13px Lato, sans-serif' });
window.scene = createScene(document.body, 'scene', state, (now) => { window.state = now; });
if (state.time) window.scene.setTime(Number(state.time));
"""


@contextlib.contextmanager
def served(source):
    """Yield the address of a page with only the scene. Its query is the state and the time."""
    from aiohttp import web

    files = {
        '/': (PAGE, 'text/html'),
        '/page.js': (SCRIPT, 'text/javascript'),
        '/scene.js': (
            (Path(viewer.__file__).parent / 'static/scene.js').read_text('utf-8'),
            'text/javascript',
        ),
    }

    async def file(request):
        text, kind = files[request.path]
        policy = {'Content-Security-Policy': "default-src 'self'"}
        return web.Response(text=text, content_type=kind, headers=policy)

    app = web.Application()
    scene = Scene(source)
    loop = asyncio.new_event_loop()
    app.add_routes([web.get(path, file) for path in files])
    app.router.add_get('/scene/{name}', scene.handle)
    runner = web.AppRunner(app)
    listener = socket.create_server(('127.0.0.1', 0))
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, listener).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f'http://127.0.0.1:{listener.getsockname()[1]}/'
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
        scene.close()


def fetch_view(url, **parameters):
    """Return a view as the page gets it, with flat arrays."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f'{url}scene/view?{urllib.parse.urlencode(parameters)}') as response:
        body = response.read()
    end = 4 + struct.unpack_from('<I', body)[0]

    def restore(value):
        if '$array' not in value:
            return value
        dtype, offset, count = value['$array']
        return np.frombuffer(body, dtype, count, end + offset)

    return json.loads(body[4:end], object_hook=restore)

"""The web server, which runs on threads of its own."""

from __future__ import annotations

import asyncio
import contextlib
import importlib.util
import ipaddress
import logging
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from skelarm_recording.errors import MissingExtraError, ParameterError, RecordingError
from skelarm_recording.extras import require
from skelarm_recording.viewer.address import Listener
from skelarm_recording.viewer.query import Query, Reply
from skelarm_recording.viewer.runs import ViewedRun
from skelarm_recording.viewer.scene.route import three_js

_TYPES = {
    '.html': 'text/html',
    '.css': 'text/css',
    '.js': 'text/javascript',
    '.svg': 'image/svg+xml',
}
#: The routes that write files. They take POST, and the others GET.
_WRITING_PATHS = ('/api/clip',)
_HEADERS = {
    'Content-Security-Policy': "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    'Cross-Origin-Resource-Policy': 'same-origin',
    'X-Content-Type-Options': 'nosniff',
    'Cache-Control': 'no-store',
}


class Viewer:
    """A running viewer, and a context manager that closes it.

    Attributes
    ----------
    url : str
        The address of its page.
    """

    def __init__(self, run: ViewedRun, host: str, port: int) -> None:
        self._web = require('aiohttp.web', 'view', 'the viewer')
        self._files = _page_files()
        self._run = run
        # A page that gets an answer from another viewer than its own starts afresh.
        self._headers = {**_HEADERS, 'X-Viewer': secrets.token_hex(8)}
        self._listener = Listener(host, port)
        self.url = self._listener.url
        self._workers = ThreadPoolExecutor(8, 'viewer')
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run_loop, name='viewer', daemon=True)
        self._thread.start()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def announcement(self) -> str:
        """The line that tells a user where to look."""
        exposed = '' if self._listener.loopback else ' (open to all who can reach this machine)'
        return f'Viewer at {self.url}{exposed}'

    def close(self) -> None:
        """Stop serving and free the port. The recording stays open. Closing twice does nothing."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._closing.set)
            self._thread.join()
            self._workers.shutdown(cancel_futures=True)
            self._run.close()

    def _run_loop(self) -> None:
        with contextlib.closing(self._loop), self._listener.socket:
            self._loop.run_until_complete(self._serve())

    async def _serve(self) -> None:
        log = logging.getLogger(__name__)
        log.addFilter(_is_not_malformed_request)
        server = self._web.Server(self._handle, access_log=None, logger=log)
        listener = await self._loop.create_server(server, sock=self._listener.socket)
        await self._closing.wait()
        listener.close()
        # A browser that has stopped reading would keep a polite shutdown waiting.
        for connection in server.connections:
            if connection.transport:
                connection.transport.abort()
        await server.shutdown(0.5)
        # A request whose browser has gone may still wait for a worker.
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)

    async def _handle(self, request: Any) -> Any:
        status, reply = await self._answer(request)
        headers = {**self._headers, **(reply.headers or {})}
        if not reply.body:
            return self._web.Response(status=204, headers=headers)
        charset = 'utf-8' if reply.type.startswith('text/') else None
        return self._web.Response(
            status=status,
            body=reply.body,
            content_type=reply.type,
            charset=charset,
            headers=headers,
        )

    async def _answer(self, request: Any) -> tuple[int, Reply]:
        host = request.headers.get('Host', '')
        if not self._listener.answers_to(host):
            return 403, _error_reply(f'the Host {host[:80]!r} is not this viewer: open {self.url}')
        methods = ('POST',) if request.path in _WRITING_PATHS else ('GET', 'HEAD')
        if request.method not in methods:
            refusal = _error_reply(f'only {methods[0]} is served here')
            return 405, refusal._replace(headers={'Allow': ', '.join(methods)})
        if request.method == 'POST' and (why := self._why_not_to_write(request)):
            return 403, _error_reply(why)
        if request.path in self._files:
            return 200, self._files[request.path]
        if request.path == '/api/ping':
            return 200, Reply(b'')
        handler = self._run.routes.get(request.path.removeprefix('/api/'))
        if handler is None:
            return 404, _error_reply(f'there is nothing at {request.path[:80]!r}')
        if request.headers.get('Sec-Fetch-Site', 'none') not in ('none', 'same-origin'):
            return 403, _error_reply("data goes to the viewer's own page only")
        try:
            query = Query(request.query)
            return 200, await self._loop.run_in_executor(self._workers, handler, query)
        except ParameterError as error:
            return 400, _error_reply(str(error))
        except (RecordingError, OSError) as error:
            return 422, _error_reply(f'the recording cannot be read: {error}')

    def _why_not_to_write(self, request: Any) -> str:
        """Another site can neither read the viewer's word nor, without our leave, send it."""
        own_origin = f'http://{request.headers["Host"]}'
        is_own_origin = request.headers.get('Origin', own_origin) == own_origin
        if not is_own_origin or request.headers.get('X-Viewer') != self._headers['X-Viewer']:
            return "only the viewer's own page may save files"
        if not ipaddress.ip_address(request.remote).is_loopback:
            return "files are saved only from the viewer's own machine, or through a tunnel"
        return ''


def _error_reply(text: str) -> Reply:
    return Reply(text.encode(errors='replace'), 'text/plain')


def _is_not_malformed_request(record: logging.LogRecord) -> bool:
    """Keep aiohttp's traceback for a malformed request, which got its 400, off the terminal."""
    from aiohttp.http_exceptions import HttpProcessingError

    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _page_files() -> dict[str, Reply]:
    """Read every file that is ever served, so that no request names a path on disk."""
    # Only uPlot's own files are wanted, and importing their package would import IPython.
    package = importlib.util.find_spec('uplot')
    library = Path(package.origin).with_name('static') if package and package.origin else None
    if library is None or not (library / 'uPlot.iife.js').is_file():
        raise MissingExtraError(
            'the viewer needs uplot-python. '
            "In the skelarm_recording folder, run: pip install '.[view]'"
        )
    static = Path(__file__).with_name('static')
    paths = [*static.iterdir(), library / 'uPlot.iife.js', library / 'uPlot.min.css']
    files = {
        f'/{path.name}': Reply(path.read_bytes(), _TYPES[path.suffix])
        for path in paths
        if path.suffix in _TYPES
    }
    files['/'] = files['/index.html']
    if three_js_path := three_js():
        files['/three.js'] = Reply(three_js_path.read_bytes(), _TYPES['.js'])
    return files

import contextlib
import io
import json
import re
import socket
import sys
import threading
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from support.plotted import decode_rows, lift_run, make_run
from support.requests import get

from skelarm_recording import FormatError, MissingExtraError, ParameterError, open_recording
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.plots import PlayRecorder, serve
from skelarm_recording.recording.streams import LoadedCamera
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.file_run import FileRun
from skelarm_recording.viewer.folder import FolderOfRuns
from skelarm_recording.viewer.runs import OpeningRun
from skelarm_recording.viewer.server import Viewer
from skelarm_recording.writing.rewriting import save_archive

pytest.importorskip('aiohttp')


@pytest.fixture(scope='module')
def viewer():
    with serve(lift_run(), port=0) as running:
        yield running


def test_the_page_and_its_library_come_from_loopback_alone(viewer):
    assert viewer.url.startswith('http://127.0.0.1:')
    page = get(viewer, '/')
    assert b'//' not in page.body
    assert "default-src 'self'" in page.headers['Content-Security-Policy']
    assert b'uPlot' in get(viewer, '/uPlot.iife.js').body


@pytest.mark.parametrize(
    ('host', 'status'),
    [
        ('localhost:2222', 200),
        ('LOCALHOST.', 200),
        ('[::1]:80', 200),
        ('example.invalid', 403),
        ('localhost.example.invalid', 403),
        ('127.0.0.1.example.invalid:80', 403),
        ('example.invalid@localhost', 403),
        ('192.0.2.1', 403),
    ],
)
def test_only_loopback_host_headers_are_answered(viewer, host, status):
    assert get(viewer, '/api/run', Host=host).status == status


@pytest.mark.parametrize('path', ['/api/run', '/api/scene?time=0'])
def test_another_site_gets_no_data(viewer, path):
    assert get(viewer, path, **{'Sec-Fetch-Site': 'cross-site'}).status == 403


@pytest.mark.parametrize(
    ('path', 'status', 'reason'),
    [
        ('/../server.py', 404, 'nothing at'),
        ('/%2e%2e/server.py', 404, 'nothing at'),
        ('/api/rows', 404, 'nothing at'),
        ('/api/lines', 400, 'ids is missing'),
        ('/api/lines?ids=0' + '%0A0' * 300, 400, 'the most is 256'),
        ('/api/lines?ids=0&start=nan&end=1&width=9', 400, 'start must be a finite'),
        ('/api/lines?ids=0&start=2&end=1&width=9', 400, 'end is before start'),
        ('/api/lines?ids=0&start=0&end=1&width=999999', 400, 'width must be'),
        ('/api/logs?time=0&side=1', 400, 'side must be.*0 to 0'),
        ('/api/clip?start=0&end=1&name=a.lac', 405, 'only POST'),
        ('/api/lines?ids=nope&start=0&end=1&width=9', 400, "no channel 'nope'"),
        ('/api/lines?ids=/a:b&start=0&end=1&width=9', 400, "no topic '/a'"),
        ('/api/scene?time=soon', 400, 'time must be a finite'),
        ('/api/scene?time=1e20', 400, 'time must be within'),
        ('/api/scene?time=0&colour=red', 400, 'colour must be'),
        ('/api/image?camera=rear&time=0', 400, "no camera 'rear'"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_gets_a_4xx_with_the_reason(viewer, path, status, reason):
    response = get(viewer, path)
    assert response.status == status
    assert response.headers.get_content_type() == 'text/plain'
    assert re.search(reason, response.body.decode())


def test_other_methods_and_malformed_requests_are_refused_quietly(viewer, caplog):
    assert get(viewer, '/api/run', 'POST').status == 405
    assert get(viewer, '/' + 'a' * 9000).status == 400
    assert not [record for record in caplog.records if record.levelname == 'ERROR']


def test_a_window_keeps_a_spike_when_wide_and_exact_samples_when_narrow(viewer):
    wide = decode_rows(get(viewer, '/api/lines?ids=1&start=0&end=100&width=50').body)
    assert len(wide['data']) <= 153
    assert np.nanmax(wide['data']) == 1.5
    narrow = decode_rows(get(viewer, '/api/lines?ids=1&start=29.99&end=30.01&width=50').body)
    assert narrow['meta'][:, 0].tolist() == [29.99, 30, 30.01]
    assert narrow['data'][:, 0].tolist() == lift_run().channel('q')[2999:3002, 1].tolist()


def showing(response):
    return json.loads(response.headers['X-Showing'])


def test_an_image_comes_with_the_times_for_which_it_holds(viewer):
    response = get(viewer, '/api/image?camera=/front&time=20.5')
    assert Image.open(io.BytesIO(response.body)).getpixel((0, 0)) == (40, 40, 40)
    assert showing(response)['taken'] == 20
    assert showing(response)['until'] == 21
    early = showing(get(viewer, '/api/image?camera=/front&time=0.5'))
    assert early['taken'] is None
    assert early['until'] == 1


def test_a_damaged_image_and_a_nan_in_the_health_report_leave_the_rest_working():
    def damaged(_):
        raise FormatError('the PNG is cut short')

    run = make_run([0], {}, health={'topics': {'/a': {'rate': float('nan')}}})
    run.cameras['c'] = LoadedCamera('c', [0], [0], damaged)
    with serve(run, port=0) as viewer:
        response = get(viewer, '/api/image?camera=c&time=0')
        assert showing(response)['missing'] == 'this image cannot be shown: the PNG is cut short'
        (side,) = json.loads(get(viewer, '/api/run').body)['sides']
        assert side['health']['topics']['/a']['rate'] is None


def test_the_page_is_served_while_its_run_opens():
    is_open = threading.Event()
    opening = Deferred(lambda: is_open.wait(30) and FileRun(PlottedRun(lift_run(1))))
    assert opening.result(0) is None
    with Viewer(OpeningRun(opening, FileRun.ROUTES), '127.0.0.1', 0) as viewer:
        assert get(viewer, '/').status == 200
        assert get(viewer, '/api/ping').status == 204
        is_open.set()
        assert json.loads(get(viewer, '/api/run').body)['routes'] == list(FileRun.ROUTES)


def test_a_run_that_is_recorded_again_under_its_name_is_opened_anew(tmp_path):
    @contextlib.contextmanager
    def opened(path, _):
        with open_recording(path) as recording:
            yield FileRun(PlottedRun(recording))

    def open_page():
        response = get(viewer, '/api/run?run=a.lac&opening=1')
        return json.loads(response.body)['duration'], response.headers['X-Edition']

    save_archive(make_run([0, 1], {'a': [1, 1]}), tmp_path / 'a.lac')
    with Viewer(FolderOfRuns(tmp_path, opened), '127.0.0.1', 0) as viewer:
        first = open_page()
        assert open_page() == first
        (tmp_path / 'a.lac').unlink()
        save_archive(make_run([0, 5], {'a': [2, 2]}), tmp_path / 'a.lac')
        duration, edition = open_page()
    assert first[0] == 1
    assert duration == 5
    assert edition != first[1]


def test_a_busy_port_is_named_and_is_free_again_after_closing():
    recorder = PlayRecorder([], fps=1)
    with serve(recorder, port=0) as first:
        port = urlsplit(first.url).port
        with pytest.raises(ParameterError, match=f'port {port} is busy'):
            serve(recorder, port=port)
    with serve(recorder, port=port) as second:
        assert get(second, '/api/rows?env=0').status == 200
        assert get(second, '/api/rows?env=1').status == 400
    with pytest.raises(ParameterError, match='0 to 65535'):
        serve(recorder, port=70000)


@pytest.mark.slow
def test_a_browser_that_stops_reading_holds_up_neither_recording_nor_closing():
    recorder = PlayRecorder([f'j{i}' for i in range(1000)], fps=100, horizon_s=5)
    for _ in range(500):
        recorder.record()
    with socket.socket() as stalled, serve(recorder, port=0) as viewer:
        stalled.settimeout(30)
        stalled.connect(('127.0.0.1', urlsplit(viewer.url).port))
        stalled.sendall(b'GET /api/rows HTTP/1.1\r\nHost: localhost\r\n\r\n' * 4)
        assert stalled.recv(12) == b'HTTP/1.1 200'
        recorder.record()
        assert decode_rows(get(viewer, '/api/rows').body)['end'] == 501


@pytest.mark.parametrize('module', ['aiohttp.web', 'uplot'])
def test_a_missing_library_gives_the_install_command(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=r"pip install '\.\[view\]'"):
        serve(lift_run(1), port=0)


@pytest.mark.parametrize('digits', [30, 5000])
def test_an_index_of_any_length_is_refused(project, digits):
    path = project / 'test/golden/robot_archive_v2.lac'
    with open_recording(path) as recording, serve(recording, port=0) as running:
        name = f'/joint_states:position.{"9" * digits}'
        response = get(running, f'/api/lines?start=0&end=1&width=9&ids={name}')
    assert response.status == 400
    assert b'is no number in /joint_states' in response.body

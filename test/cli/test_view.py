import json
import re
import signal
import socket
import sys
import urllib.request

import pytest
from support.plotted import lift_run
from support.processes import Process

from skelarm_recording.formats.sklog import write_sklog

pytest.importorskip('aiohttp')


@pytest.fixture
def run(tmp_path):
    write_sklog(lift_run(2), tmp_path / 'run.sklog.npz')
    return tmp_path / 'run.sklog.npz'


@pytest.mark.slow
@pytest.mark.parametrize('stop', [signal.SIGINT, signal.SIGTERM])
def test_view_serves_a_file_until_it_is_signalled(run, tmp_path, stop):
    command = [sys.executable, '-m', 'skelarm_recording', 'view', run, '--port', 0]
    viewer = Process(command, tmp_path / 'log')
    try:
        viewer.wait_for('Ctrl-C')
        url = re.search(r'http://127\.0\.0\.1:\d+/', viewer.output)[0]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert json.load(direct.open(url + 'api/run'))['title'] == 'run.sklog.npz'
        assert viewer.stop(stop) == 0
        assert len(viewer.output.splitlines()) == 2
    finally:
        viewer.end_group()


def test_a_busy_port_gets_a_clear_message(run, run_cli):
    with socket.create_server(('127.0.0.1', 0)) as busy:
        port = busy.getsockname()[1]
        code, _, err = run_cli('view', run, '--port', port)
    assert code == 1
    assert err.startswith(f'error: port {port} is busy')


@pytest.mark.parametrize(
    ('words', 'cause'),
    [
        ([], 'FILE --live is required'),
        (['absent.lac'], 'absent.lac'),
        (['a.lac', '--topics', '/imu'], '--topics needs --live'),
        (['--live', '--compare', 'a.lac'], '--compare needs a FILE'),
    ],
)
def test_wrong_flags_are_named(run_cli, words, cause):
    code, _, err = run_cli('view', *words)
    assert code != 0, err
    assert cause in err, err

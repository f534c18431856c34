import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import Process

from skelarm_recording.testing import reader, recorder

SIMULATOR = """
import signal, sys
import rerun as rr
from skelarm_recording.testing import recorder
if sys.argv[1] == 'own':
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
for name in ('first.rrd', 'second.rrd'):
    stream, _ = recorder.start_recording('sim', name, '.')
    rr.log('speed', rr.Scalars(2.5))
print('running')
while True:
    signal.pause()
"""


def test_the_output_folder_is_the_argument_then_the_variable_then_the_default(
    tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv('ARTEFACTS_SCENARIO_UPLOAD_DIR', raising=False)
    assert recorder.get_output_dir() == tmp_path / 'test_outputs'
    monkeypatch.setenv('ARTEFACTS_SCENARIO_UPLOAD_DIR', 'up/load')
    assert recorder.get_output_dir() == tmp_path / 'up' / 'load'
    assert recorder.get_output_dir('mine') == tmp_path / 'mine'
    assert {path.name for path in tmp_path.iterdir()} == {'test_outputs', 'up', 'mine'}


def test_a_stale_file_is_replaced_and_an_absolute_name_makes_no_folder(tmp_path, monkeypatch):
    rr = pytest.importorskip('rerun')
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'run.rrd').write_text('stale')
    stream, path = recorder.start_recording('sim', tmp_path / 'run.rrd', handle_sigterm=False)
    rr.log('speed', rr.Scalars(2.5))
    stream.disconnect()
    assert reader.get_final_message(path, '/speed:Scalars:scalars') == 2.5
    assert list(tmp_path.iterdir()) == [path]


def test_a_refused_start_keeps_the_old_file(tmp_path):
    pytest.importorskip('rerun')
    (tmp_path / 'run.rrd').write_text('old')
    with ThreadPoolExecutor() as pool, pytest.raises(ValueError, match='main thread'):
        pool.submit(recorder.start_recording, 'sim', 'run.rrd', tmp_path).result()
    with pytest.raises(RuntimeError, match='no folder'):
        recorder.start_recording('sim', 'missing/run.rrd', tmp_path)
    assert (tmp_path / 'run.rrd').read_text() == 'old'


@pytest.mark.slow
@pytest.mark.parametrize(('handler', 'code'), [('default', 0), ('own', 7)])
def test_sigterm_finishes_every_file_unless_there_is_a_handler(tmp_path, project, handler, code):
    pytest.importorskip('rerun')
    command = [sys.executable, '-c', SIMULATOR, handler]
    simulator = Process(command, tmp_path / 'log', cwd=tmp_path)
    try:
        simulator.wait_for('running')
        assert simulator.stop(signal.SIGTERM) == code
    finally:
        simulator.end_group()
    for name in ('first.rrd', 'second.rrd') if handler == 'default' else ():
        with warnings.catch_warnings():
            warnings.simplefilter('error')
            assert reader.get_message_count(tmp_path / name, '/speed') == 1

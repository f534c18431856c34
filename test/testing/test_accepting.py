"""Golden files: accepting a change, the report of a failure, and those of earlier releases."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from skelarm_recording import RecordingError, open_recording
from skelarm_recording.analysis.comparison.compare import compare
from skelarm_recording.testing import assert_recordings_match, fixtures

replay = fixtures.replay
TESTS = Path(__file__).parents[1]
RELEASED = ('replay_archive_v1.lac', 'replay_archive_v2.lac', 'replay_state_log_v1.sklog.npz')
USERS_TEST = """
import pytest
from skelarm_recording.testing import assert_recordings_match

@pytest.mark.parametrize('golden', ['new.lac', 'new.sklog.npz', 'linked.lac', 'same.lac'])
def test_it(golden):
    assert_recordings_match('actual.lac', golden)
"""


@pytest.mark.slow
def test_one_option_accepts_a_change_and_a_failure_leaves_a_report(tmp_path):
    def run_pytest(*words):
        plugin = '-p', 'skelarm_recording.testing.fixtures', '--junit-xml=build/pytest.xml'
        environment = {**os.environ, 'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1'}
        environment['PYTHONPATH'] = os.pathsep.join([str(TESTS.parent), *sys.path])
        command = [sys.executable, '-m', 'pytest', '--tb=short', *plugin, *words]
        options = {'cwd': tmp_path, 'env': environment, 'capture_output': True, 'text': True}
        return subprocess.run(command, timeout=120, **options).stdout

    actual, same, before = (
        (TESTS / 'golden' / name).read_bytes()
        for name in ('robot_archive_v2.lac', 'robot_archive_v1.lac', 'replay_archive_v2.lac')
    )
    for name, content in (('actual', actual), ('same', same), ('source', before)):
        (tmp_path / f'{name}.lac').write_bytes(content)
    (tmp_path / 'linked.lac').symlink_to('source.lac')
    (tmp_path / 'test_it.py').write_text(USERS_TEST)

    out = run_pytest()
    assert '3 failed, 1 passed' in out
    assert 'new.lac: no such file; pytest --accept-recordings writes it' in out
    report = Path(re.search(r'report: (\S+)', out)[1])
    assert report == tmp_path / 'build/recording_reports/test_it_linked_lac_.html'
    assert 'missing from actual' in report.read_text()
    assert (tmp_path / 'source.lac').read_bytes() == before

    out = run_pytest('--accept-recordings')
    assert '4 passed' in out
    assert out.count(': wrote ') == 3
    assert 'test_it[new.sklog.npz]: not compared: ' in out
    kept = [(tmp_path / f'{name}.lac').read_bytes() for name in ('new', 'source', 'same')]
    assert kept == [actual, actual, same]


def test_a_missing_golden_file_is_not_written_unasked(tmp_path):
    with pytest.raises(RecordingError, match='no such file'):
        assert_recordings_match(TESTS / 'golden' / RELEASED[0], tmp_path / 'golden.lac')
    assert not list(tmp_path.iterdir())


def test_golden_files_of_earlier_releases_pass_without_their_stamps(replay, project):
    node = [sys.executable, TESTS / 'support/mixed_outputs_node.py']
    source = project / 'examples/replay_test/reach.lac'
    topics = ['/efforts', '/mode', '/point']
    outputs = replay(source, node, topics, duration=0.1, topics='/joint_states')
    later = replay(source, node, topics, start_offset=0.1, duration=0.1, topics='/joint_states')
    for name in RELEASED:
        assert_recordings_match(outputs, TESTS / 'golden' / name, exclude='*.header.stamp')
        with open_recording(TESTS / 'golden' / name) as golden:
            assert 'efforts.effort' in [d.name for d in compare(later, golden).differences]


def test_an_incomplete_run_is_never_accepted(tmp_path, monkeypatch, request):
    monkeypatch.setattr(request.config.option, 'accept_recordings', True)
    with open_recording(TESTS / 'golden' / RELEASED[1]) as actual:
        actual.metadata.complete = False
        with pytest.raises(AssertionError, match='the actual run is incomplete'):
            assert_recordings_match(actual, tmp_path / 'golden.lac')
    assert not list(tmp_path.iterdir())

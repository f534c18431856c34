import argparse
import functools
import operator
import os
import warnings

import pytest

from skelarm_recording import ParameterError, RecordingError, RecordingWarning
from skelarm_recording.cli.parallel import add_job_flags, run_jobs
from skelarm_recording.files import existing


def flags(*words):
    parser = argparse.ArgumentParser()
    add_job_flags(parser)
    return parser.parse_args(words)


CALL = operator.methodcaller('__call__')


@pytest.mark.parametrize('jobs', ['1', '2'])
def test_results_come_in_order_and_no_error_stops_the_rest(tmp_path, jobs):
    work = [
        functools.partial(existing, tmp_path / 'absent'),
        functools.partial(int, 'x'),
        functools.partial(warnings.warn, 'damaged', RecordingWarning),
        os.getpid,
    ]
    with pytest.warns(RecordingWarning, match='damaged'):
        items, results = zip(*run_jobs(CALL, work, flags('--jobs', jobs)), strict=True)
    assert list(items) == work
    assert [isinstance(result, RecordingError) for result in results] == [True, True, False, False]
    assert 'absent: no such file' in str(results[0])
    assert 'unexpected ValueError' in str(results[1])
    assert (results[3] == os.getpid()) == (jobs == '1')


@pytest.mark.slow
def test_a_process_that_dies_fails_only_its_own_item():
    work = [functools.partial(abs, -1), functools.partial(os._exit, 9)] * 2
    results = [result for _, result in run_jobs(CALL, [*work, work[0]], flags('-j', '2'))]
    assert results[::2] == [1, 1, 1]
    assert all('died' in str(result) for result in results[1::2])


def test_no_jobs_is_refused():
    with pytest.raises(ParameterError, match='--jobs'):
        list(run_jobs(abs, [1], flags('--jobs', '0')))


@pytest.mark.slow
def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    import socket

    pytest.importorskip('distributed')
    monkeypatch.setattr('skelarm_recording.cli.parallel.CONNECT_SECONDS', 0.2)
    with socket.socket() as reserved:
        reserved.bind(('127.0.0.1', 0))
        address = f'tcp://127.0.0.1:{reserved.getsockname()[1]}'
        with pytest.raises(ParameterError, match=f'{address}: cannot connect'):
            list(run_jobs(abs, [1], flags('--scheduler', address)))

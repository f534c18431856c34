"""Disks that are slow, full or broken, and sensors that die."""

import errno
import gc
import os
import resource
import shutil
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import Harness, health, image, joints, noise
from support.processes import wait_until

from skelarm_recording import RecordingWarning, WriteError, open_recording
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.formats.log import log_writer
from skelarm_recording.recorder import monitor
from skelarm_recording.recorder.pipeline import encoding, follower
from skelarm_recording.writing.parts import write_queue
from skelarm_recording.writing.recovery.recover import recover
from skelarm_recording.writing.run_writer import RunWriter

pytestmark = [pytest.mark.slow, pytest.mark.faults]

FILLER = """
import sys
from pathlib import Path
from support.harness import *
harness, step = Harness(Path(sys.argv[1]), min_free_space=float(sys.argv[2])), 0
while not harness.recorder.failure:
    harness.move(1 + step / 10, 1.1 + step / 10).send('/image_raw', image(noise(step, (200, 200))))
    if step == 20 and len(sys.argv) > 3:
        with open(Path(sys.argv[1], 'other'), 'wb', buffering=0) as other:
            other.write(bytes(1 << 24))
    try:
        harness.settle()
    except OSError:
        harness.recorder.tick()
    step += 1
print(step, harness.recorder.state, harness.recorder.failure)
try:
    harness.recorder.stop(harness.recorder.failure)()
except OSError as error:
    print(error)
"""


def filled(project, script, *arguments, **options):
    environment = {**os.environ, 'PYTHONPATH': os.pathsep.join([str(project / 'test'), *sys.path])}
    done = subprocess.run(
        ['sh', '-c', script, 'sh', sys.executable, FILLER, *map(str, arguments)]
        if options
        else [
            'unshare',
            '-rm',
            'sh',
            '-c',
            script,
            'sh',
            sys.executable,
            FILLER,
            *map(str, arguments),
        ],
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )
    assert done.returncode == 0, done.stderr
    return int(done.stdout.split()[0]), done.stdout


@pytest.fixture
def small_disk(tmp_path):
    """The start of a script that mounts 6 MB on the folder in its third argument."""
    (tmp_path / 'disk').mkdir()
    mount = 'mount -t tmpfs -o size=6m tmpfs "$3"'
    probe = f'unshare -rm sh -c \'{mount}\' sh 1 2 "{tmp_path}/disk"'
    if subprocess.run(probe, shell=True, capture_output=True).returncode:
        pytest.skip('mounting a small filesystem is not allowed here')
    return mount


def assert_holds(path, images):
    run = open_recording(path)
    assert not run.metadata.complete
    assert len(run.camera('/image_raw')) >= images
    assert (run.camera('/image_raw')[images - 1] == noise(images - 1, (200, 200))).all()
    assert_allclose(run.channel('q')[: 5 * images, 0], 1 + np.arange(5 * images) / 50)
    return run


def test_a_filling_disk_stops_the_recording_with_room_to_finish(tmp_path, project, small_disk):
    script = f'{small_disk} && "$1" -c "$2" "$3" 0.001 && cp -r "$3" "$3.kept"'
    steps, said = filled(project, script, tmp_path / 'disk')
    assert 'failed' in said
    assert 'nearly full' in said
    run = assert_holds(tmp_path / 'disk.kept' / 'run.lac', steps)
    assert steps > 50
    assert 'nearly full' in run.metadata.ended_because


def test_after_another_program_fills_the_disk_recover_writes_elsewhere(
    tmp_path, project, small_disk
):
    script = (
        f'{small_disk} && "$1" -c "$2" "$3" 0 fill'
        ' && "$1" -m skelarm_recording recover "$3/run" -o "$3.kept/run"'
    )
    _, said = filled(project, script, tmp_path / 'disk')
    assert 'No space left on device' in said
    assert '-o PREFIX' in said
    assert_holds(tmp_path / 'disk.kept' / 'run.lac', 16)


def test_at_a_file_size_limit_what_was_written_is_recovered(tmp_path, project, run_cli):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    steps, said = filled(project, '"$1" -c "$2" "$3" 0', tmp_path, preexec_fn=limit)
    assert 'failed' in said
    assert 'File too large' in said
    recovery = run_cli('recover', tmp_path / 'run')
    assert recovery.code == 0, recovery.err
    assert_holds(tmp_path / 'run.lac', steps - 6)
    assert run_cli('check', tmp_path / 'run.lac').code == 1


@pytest.fixture
def gate(monkeypatch):
    """An event that every sync to disk waits for, other than those of the test's own thread."""
    event = threading.Event()
    fsync = os.fsync
    event.set()

    def slow(descriptor):
        if threading.current_thread() is not threading.main_thread():
            event.wait(60)
        fsync(descriptor)

    monkeypatch.setattr(os, 'fsync', slow)
    yield event
    event.set()


def test_behind_a_slow_disk_images_go_first_and_joints_keep_their_rate(tmp_path, gate):
    harness = Harness(tmp_path, queue_size=0.002)
    gate.clear()
    for step in range(100):
        harness.move(1 + step / 10, 1.1 + step / 10)
        harness.send('/image_raw', image(noise(step, (200, 200))))
        harness.send('/note', {'data': 'x' * 100})
        assert harness.recorder.queue.held <= 2e6
    harness.recorder.tick()
    assert 'dropped' in harness.recorder.monitor.overload
    assert harness.warnings('overload')
    gate.set()
    run = harness.save()
    report = health(run, '/image_raw')
    assert report['stored'] == len(run.camera('/image_raw')) == 100 - report['dropped'] < 50
    assert_allclose(run.channel('q')[:500, 0], 1 + np.arange(500) / 50)
    assert len(run.table('/note')) == 100
    assert health(run, '/joint_states')['dropped'] == 0


def test_when_even_joints_do_not_fit_each_loss_is_counted(tmp_path, gate):
    harness = Harness(tmp_path, queue_size=1e-4)
    gate.clear()
    for second in range(1, 11):
        harness.move(second, second + 1).deliver()
    gate.set()
    run = harness.save()
    report = health(run, '/joint_states')
    assert len(run.table('/joint_states')) == 1000 - report['dropped'] < 1000 == report['received']


@pytest.fixture
def slow_decoding(monkeypatch):
    """An event that the sampler waits for."""
    event = threading.Event()
    sample = RunWriter.write
    monkeypatch.setattr(RunWriter, 'write', lambda *a: event.wait(60) and sample(*a))
    yield event
    event.set()


def send_behind_a_stuck_sampler(harness):
    queue = harness.recorder.queue
    for step in range(100):
        harness.move(1 + step / 10, 1.1 + step / 10).send(
            '/image_raw', image(noise(step, (200, 200)))
        )
        harness.deliver()
        queue.flushed()()
        assert queue.held <= 1e6


def test_messages_wait_on_disk_for_a_sampler_that_lags_and_the_overload_is_named(
    tmp_path, slow_decoding, monkeypatch
):
    for module in (follower, monitor):
        monkeypatch.setattr(module, 'OVERLOAD_S', 0.05)
    harness = Harness(tmp_path, queue_size=0.001)
    send_behind_a_stuck_sampler(harness)
    harness.recorder.tick()
    assert 'falling behind' in harness.recorder.monitor.overload
    assert harness.warnings('overload')
    slow_decoding.set()
    run = harness.save()
    assert len(run.camera('/image_raw')) == 100
    assert len(run.table('/joint_states')) == 1000
    (problem,) = run.metadata.health['problems']
    assert 'overload' in problem
    assert run.metadata.health['overload'] > 0


def test_after_a_kill_recover_makes_what_the_sampler_had_not_come_to(tmp_path, slow_decoding):
    harness = Harness(tmp_path / 'live', queue_size=0.001)
    send_behind_a_stuck_sampler(harness)
    folder = shutil.copytree(harness.writer.folder, tmp_path / 'run.unfinished')
    slow_decoding.set()
    live = harness.save()
    recovered = open_recording(recover(folder)[-1])
    assert recovered.to_dataframe().equals(live.to_dataframe())
    assert len(live) > 499
    assert [m.data for m in recovered.messages()] == [m.data for m in live.messages()]


def test_the_log_stays_small_and_follows_the_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(log_writer, 'SEGMENT_BYTES', 1)
    harness = Harness(tmp_path, split_duration=3).move(1, 11, tick_every=25)
    assert [path.parent.name for path in tmp_path.glob('*/log')] == ['run-part4.unfinished']
    assert 0 < len(list(tmp_path.glob('*/log/*'))) < 5
    assert len(harness.save('run').table('/joint_states')) == 1000


@pytest.mark.parametrize('pattern', ['*', 'scratch', 'archive', 'log/*'])
def test_deleting_the_files_of_a_running_recording_fails_it(tmp_path, pattern):
    harness = Harness(tmp_path).move(1, 2).settle()
    for path in list(harness.writer.folder.glob(pattern)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    wait_until(
        lambda: harness.move(2, 2.01).recorder.tick() or harness.recorder.state == 'failed', 5
    )
    assert 'deleted' in harness.recorder.failure
    with pytest.raises(WriteError, match='deleted'):
        harness.save()


def test_a_hung_writer_shows_in_the_state_and_loses_nothing_if_it_returns(
    tmp_path, gate, monkeypatch
):
    monkeypatch.setattr(monitor, 'STALLED_AFTER_S', 0.1)
    harness = Harness(tmp_path)
    gate.clear()
    harness.move(1, 2)
    wait_until(lambda: harness.recorder.tick() or harness.recorder.state == 'stalled')
    assert harness.warnings('has not answered')
    gate.set()
    wait_until(lambda: harness.recorder.tick() or harness.recorder.state == 'recording')
    assert len(harness.save()) == 51


def test_closing_gives_up_on_a_writer_that_never_returns(tmp_path, gate, monkeypatch):
    monkeypatch.setattr(write_queue, 'WRITE_TIMEOUT_S', 0.3)
    harness = Harness(tmp_path).move(1, 2)
    harness.settle()
    gate.clear()
    with pytest.raises(WriteError, match=r'run\.unfinished has hung'):
        harness.move(2, 3).save()
    gate.set()
    with pytest.warns(RecordingWarning):
        assert len(harness.open('run')) >= 51


@pytest.mark.parametrize('error', [OSError(errno.EIO, 'Input/output error'), KeyError('a bug')])
def test_a_writer_that_raises_fails_the_recording_and_keeps_the_past(tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    harness = Harness(tmp_path).move(1, 2)
    harness.settle()
    monkeypatch.setattr(ArchiveBuilder, 'commit', fail)
    with pytest.raises(WriteError):
        harness.move(2, 3).settle()
    harness.recorder.tick()
    assert harness.recorder.state == 'failed'
    assert error.args[-1] in harness.recorder.failure
    monkeypatch.undo()
    with pytest.raises(WriteError, match=r'run\.lac'):
        harness.save()
    run = harness.open('run.lac')
    assert len(run) == 101
    assert error.args[-1] in run.metadata.ended_because


def test_a_silent_camera_is_warned_of_once_and_its_gap_is_marked(tmp_path):
    harness = Harness(tmp_path)
    for step in range(90):
        if not 30 < step < 60:
            harness.at(10 + step / 10).send('/image_raw', image(noise(step, (2, 2))))
        harness.move(10 + step / 10, 10.1 + step / 10).review(step)
        assert len(harness.warnings('/image_raw')) == (step >= 40)
    run = harness.save()
    assert health(run, '/image_raw')['gaps'] == [[3, 6]]
    assert health(run, '/image_raw')['longest_gap'] == 3
    assert not health(run, '/joint_states')['gaps']
    assert run.to_dataframe().set_index('time').loc[5.0, 'age./image_raw'] == pytest.approx(2)
    assert len(run.camera('/image_raw')) == 61


def test_memory_levels_off_and_does_not_spike_at_stop(tmp_path):
    harness = Harness(tmp_path, rate=0)
    used = []
    fields = joints(dict.fromkeys('abcdef', 0.123456789))
    picture = image(noise(0, (60, 60)))
    tracemalloc.start()
    try:
        for step in range(8_000):
            harness.at(1 + step / 1000).send('/joint_states', fields)
            if step % 20 == 0:
                harness.send('/image_raw', picture)
            if step % 250 == 249:
                harness.settle()
            if step in (1_999, 7_999):
                gc.collect()
                used.append(tracemalloc.get_traced_memory()[0])
        harness.recorder.stop()()
        used.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert used[1] < used[0] + 1e6
    assert used[2] < used[1] + 16e6
    assert len(harness.open('run.lac')) == 8_000


def test_an_image_that_waited_too_long_for_an_encoder_is_stored_uncompressed(
    tmp_path, monkeypatch
):
    def fail_to_encode(*_):
        raise TimeoutError

    monkeypatch.setattr(encoding, 'encode_image', fail_to_encode)
    monkeypatch.setattr(write_queue, '_HURRY_AFTER', -time.monotonic())
    harness = Harness(tmp_path).at(1)
    harness.send('/image_raw', image(np.full((500, 500), 7, np.uint8)))
    assert (harness.save().camera('/image_raw')[0] == 7).all()
    assert (tmp_path / 'run.lac').stat().st_size > 250_000

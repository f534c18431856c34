"""What the log promises: plain MCAP, whole snapshots, and the true cause of a failure."""

import errno
import io
import os
import shutil
import threading
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.books import assert_holds, read_books
from support.full_disk import fill_disk
from support.harness import Harness
from support.runs import (
    LATCHED_TOPIC,
    MODES,
    NODE_MODES,
    QOS,
    start_run,
    turn_segments_quickly,
)

from skelarm_recording import WriteError, open_recording
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.schema import parse_schema
from skelarm_recording.writing.snapshots import SnapshotMaker

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning'),
]


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    turn_segments_quickly(monkeypatch)
    monkeypatch.setattr(os, 'fsync', lambda descriptor: None)


def send_steps(run, steps):
    for _ in range(steps):
        run.send()
        run.acknowledge()


def kill(run, folder):
    """Return a copy of the folder of a run that is idle, and end the run."""
    shutil.copytree(run.folder, folder)
    run.stop()
    return folder


def only_books(run, folder=None):
    (books,) = read_books(run, folder or run.folder)
    return books


@pytest.fixture(params=['default', 'black_box'])
def killed(request, tmp_path):
    """A run, its tally when it last closed a segment, and the closed segments after a kill."""
    run = start_run(request.param, tmp_path / 'live', seed=0)
    tallies = {}
    for _ in range(9):
        send_steps(run, 1)
        newest = max(path.name[:9] for path in run.folder.glob('*/log/*'))
        tallies[newest] = run.acknowledged
    segments = sorted(kill(run, tmp_path / 'killed').glob('*/log/*'))
    closed = [path for path in segments if path.name[:9] != newest]
    assert len(closed) >= 4
    return run, tallies[closed[-1].name[:9]], closed


def as_sent(schema, channel, message):
    """Return a message's bytes. In the log, a raw image has a PNG file in place of its pixels."""
    if channel.message_encoding == 'cdr':
        return message.data
    layout = parse_schema(schema.name, schema.data.decode())
    values = decode(message.data, layout)
    pixels = np.array(Image.open(io.BytesIO(values['data'].tobytes())))
    return encode({**values, 'data': pixels.ravel()}, layout)


def library_messages(paths, reader_name):
    """Return each channel and message that the mcap library finds, by topic and by bytes."""
    make_reader = getattr(pytest.importorskip('mcap.reader'), reader_name)
    found = defaultdict(dict)
    for path in paths:
        with path.open('rb') as file:
            for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages():
                if channel.message_encoding != 'json':
                    # A ring repeats what is latched in each segment.
                    data = as_sent(schema, channel, message)
                    found[channel.topic].setdefault(data, (channel, message))
    return found


@pytest.mark.parametrize('reader_name', ['SeekingReader', 'NonSeekingReader'])
def test_after_a_kill_the_mcap_library_reads_every_closed_segment(killed, reader_name):
    run, tally, closed = killed
    found = library_messages(closed, reader_name)
    for topic, count in tally.sent.items():
        assert list(found[topic]) == run.sent[topic][:count], topic


def test_a_closed_segment_has_a_summary_that_counts_its_messages(killed):
    reader = pytest.importorskip('mcap.reader')
    for path in killed[2]:
        with path.open('rb') as file:
            segment = reader.SeekingReader(file, validate_crcs=True)
            count = len(list(segment.iter_messages()))
            assert segment.get_summary().statistics.message_count == count > 0


def test_a_segment_keeps_each_sequence_number_and_send_time(killed):
    run, _, closed = killed
    for own in library_messages(closed, 'SeekingReader').values():
        for data, (_, message) in own.items():
            assert (message.sequence, message.publish_time) == run.origins[data]


def test_a_segment_keeps_the_offered_qos(killed):
    found = library_messages(killed[2], 'SeekingReader')
    del found[LATCHED_TOPIC]
    offered = {
        channel.metadata['offered_qos_profiles']
        for own in found.values()
        for channel, _ in own.values()
    }
    assert offered == {QOS}


def refuse_links(monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    monkeypatch.setattr(os, 'link', refuse)


@pytest.mark.parametrize('has_links', [True, False])
def test_a_snapshot_is_whole_though_the_ring_fills_while_it_is_saved(
    tmp_path, monkeypatch, has_links
):
    may_save = threading.Event()
    save = SnapshotMaker.save
    monkeypatch.setattr(SnapshotMaker, 'save', lambda *given: may_save.wait(60) and save(*given))
    if not has_links:
        refuse_links(monkeypatch)
    run = start_run('black_box', tmp_path, seed=0, max_size=1.5e-4)
    send_steps(run, 4)
    first_segments = list(tmp_path.glob('run-black-box.unfinished/log/*'))
    in_window = {topic: list(messages) for topic, messages in run.sent.items()}
    run.recorder.snapshot()
    send_steps(run, 30)
    is_trimmed = not any(path.exists() for path in first_segments)
    may_save.set()
    assert run.stop() == 0
    assert is_trimmed
    with open_recording(tmp_path / 'run.lac') as snapshot:
        assert run.read(snapshot) == in_window
        assert snapshot.metadata.complete


@pytest.mark.parametrize('mode', MODES)
def test_a_filesystem_with_no_hard_links_takes_a_whole_run(tmp_path, monkeypatch, mode):
    refuse_links(monkeypatch)
    run = start_run(mode, tmp_path, seed=0)
    send_steps(run, 5)
    assert run.stop() == 0, run.errors
    assert_holds(run, read_books(run, tmp_path), run.tally())
    assert not list(tmp_path.glob('*.unfinished'))


def test_with_no_hard_links_a_kill_during_a_snapshot_loses_nothing(tmp_path, monkeypatch, run_cli):
    refuse_links(monkeypatch)
    run = start_run('black_box', tmp_path / 'live', seed=0, snapshot_after=5.0)
    send_steps(run, 4)
    run.mark()
    send_steps(run, 4)
    run.acknowledge()
    folder = kill(run, tmp_path / 'killed')
    shutil.rmtree(folder / 'run-black-box.unfinished')  # The copies alone have it all.
    assert run_cli('recover', folder).code == 0
    assert_holds(run, read_books(run, folder), run.tally())


def test_a_black_box_saves_its_last_window_on_shutdown(tmp_path):
    run = start_run('black_box', tmp_path, seed=0, black_box=1.0)
    send_steps(run, 8)
    before = len(run.sent['/joint_states'])
    send_steps(run, 4)
    assert run.stop() == 0
    books = only_books(run)
    assert books.stored['/joint_states'] == run.sent['/joint_states'][before:]
    assert books.is_complete
    assert sorted(path.name for path in tmp_path.iterdir()) == ['run.lac', 'run.sklog.npz']


def run_across_a_wall_step(mode, folder, seconds, **settings):
    run = start_run(mode, folder, seed=0, clock='wall', **settings)
    send_steps(run, 8)
    run.step_wall_clock(seconds)
    send_steps(run, 8)
    assert run.stop() == 0
    return run


@pytest.mark.parametrize('seconds', [40, -40])
def test_a_wall_step_does_not_empty_a_black_box(tmp_path, seconds):
    run = run_across_a_wall_step('black_box', tmp_path, seconds, black_box=30.0)
    assert_holds(run, [only_books(run)], run.tally())


@pytest.mark.parametrize('mode', ['default', 'black_box'])
def test_a_wall_step_adds_no_frames(tmp_path, mode):
    run = run_across_a_wall_step(mode, tmp_path, 40)
    frames = 0
    for path in only_books(run).paths:
        with open_recording(path) as part:
            frames += len(part)
    assert frames == pytest.approx(4 * 50, abs=10)


@pytest.mark.parametrize('mode', NODE_MODES)
def test_a_wall_step_is_named_and_no_topic_is_blamed(tmp_path, mode):
    run = run_across_a_wall_step(mode, tmp_path, 40)
    for books in read_books(run, tmp_path):
        assert 'wall clock' in books.metadata[0].ended_because
        for metadata in books.metadata:
            assert metadata.health['topics']['/joint_states']['longest_gap'] < 1


def run_until_it_fails(run):
    for _ in range(20):
        if not run.has_ended:
            run.send()
            run.commit()
    assert run.stop() == 1
    return run.errors[-1]


@pytest.mark.parametrize('mode', MODES)
def test_a_removed_output_folder_is_given_as_the_cause(tmp_path, mode):
    run = start_run(mode, tmp_path / 'live', seed=0)
    send_steps(run, 2)
    run.commit()
    shutil.rmtree(run.folder)
    error = run_until_it_fails(run)
    assert 'deleted' in error
    assert 'make room' not in error
    assert 'What was written before is in' not in error


@pytest.mark.parametrize('mode', MODES)
def test_a_recovery_that_finds_the_disk_full_says_so_and_can_be_rerun(tmp_path, run_cli, mode):
    run = start_run(mode, tmp_path / 'live', seed=0)
    send_steps(run, 3)
    run.commit()
    folder = kill(run, tmp_path / 'killed')
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, free_bytes=100)
        said = run_cli('recover', folder)
    assert said.code == 1
    assert os.strerror(errno.ENOSPC) in said.err
    assert run_cli('recover', folder).code == 0
    assert_holds(run, read_books(run, folder), run.tally())


def make_read_only(monkeypatch):
    """Have every change fail as on a disk that was remounted. Permissions do not bind root."""

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    for name in ('write', 'ftruncate', 'truncate', 'link', 'rename', 'replace', 'mkdir', 'unlink'):
        monkeypatch.setattr(os, name, refuse)
    for name in ('rename', 'replace', 'mkdir', 'unlink'):
        monkeypatch.setattr(Path, name, refuse)


@pytest.mark.parametrize('mode', MODES)
def test_a_disk_that_turns_read_only_is_given_as_the_cause(tmp_path, run_cli, mode):
    run = start_run(mode, tmp_path, seed=0)
    send_steps(run, 2)
    with pytest.MonkeyPatch.context() as patch:
        make_read_only(patch)
        error = run_until_it_fails(run)
    assert os.strerror(errno.EROFS) in error
    assert 'make room' not in error
    assert run_cli('recover', tmp_path).code == 0
    assert_holds(run, read_books(run, tmp_path), run.acknowledged)


@pytest.mark.parametrize('mode', NODE_MODES)
def test_an_output_folder_that_cannot_be_written_is_refused_with_the_cause(tmp_path, mode):
    with pytest.MonkeyPatch.context() as patch:
        make_read_only(patch)
        with pytest.raises(WriteError, match=os.strerror(errno.EROFS)):
            Harness(tmp_path / 'new', **NODE_MODES[mode])

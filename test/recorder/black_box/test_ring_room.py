"""A ring in memory, a disk that runs low, and the rate of writing."""

import errno
import os
import re
import shutil
from pathlib import Path

import pytest
from support.full_disk import fill_disk
from support.harness import Harness
from support.power_cut import power_cuts_at_each_step

from skelarm_recording import ParameterError, WriteError, list_recordings, open_recording
from skelarm_recording.recorder.black_box import supervisor
from skelarm_recording.recorder.output_folder.inventory import folder_bytes

GB = 10**9


def run_for(harness, start, stop):
    """Move the joint in drains of half a second, as the node takes them."""
    for half in range(round(2 * start), round(2 * stop)):
        if box := harness.move(half / 2, half / 2 + 0.5, rate=10).deliver().black_box:
            box.flushed()()
        harness.recorder.tick()
    return harness


def span(path):
    """Return the first and last position, once it is sure that none between them is missing."""
    found = [row[0] for row in open_recording(path).table('/joint_states')['position']]
    assert len(found) == round(10 * (found[-1] - found[0])) + 1
    return found[0], found[-1]


def cut_short(harness):
    harness.recorder.failure = 'it is to leave its ring'
    harness.recorder.close('')


@pytest.fixture
def memory(tmp_path, monkeypatch):
    """A folder that stands for another filesystem: no link leads out of it."""
    folder = tmp_path / 'memory'
    link = os.link

    def link_within(source, target):
        if Path(source).is_relative_to(folder) != Path(target).is_relative_to(folder):
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))
        link(source, target)

    monkeypatch.setattr(os, 'link', link_within)
    return folder


def in_memory(folder, memory, **settings):
    return Harness(folder, black_box=2, ring_folder=str(memory), formats=('lac',), **settings)


def test_a_ring_in_memory_writes_to_the_disk_only_for_a_snapshot(tmp_path, memory):
    harness = in_memory(tmp_path / 'disk', memory, snapshot_after=1)
    written = {path: path.stat().st_mtime_ns for path in harness.folder.rglob('*')}
    run_for(harness, 1, 6)
    assert written == {path: path.stat().st_mtime_ns for path in harness.folder.rglob('*')}
    harness.recorder.mark('bump')()
    run_for(harness, 6, 9).recorder.close('it was shut down')
    assert [span(harness.folder / name) for name in ('run.lac', 'run_2.lac')] == [
        (3.9, 6.9),
        (6.9, 8.9),
    ]
    assert os.listdir(memory) == []
    assert len(os.listdir(harness.folder)) == 2


def test_a_ring_in_memory_outlives_its_recorder(tmp_path, memory, run_cli):
    harness = run_for(in_memory(tmp_path / 'disk', memory), 1, 6)
    copy = shutil.copytree(harness.folder, tmp_path / 'copy')
    assert run_cli('recover', copy).code == 0
    assert os.listdir(copy) == []
    cut_short(harness)
    assert run_cli('recover', harness.folder, '-o', tmp_path / 'stick').code == 0
    Harness(harness.folder, start_paused=True).recorder.wait_for_files()
    assert span(harness.folder / 'run.lac') == span(tmp_path / 'stick.lac') == (3.9, 5.9)
    assert os.listdir(memory) == []
    assert os.listdir(harness.folder) == ['run.lac']


@pytest.mark.slow
def test_a_power_cut_costs_a_ring_in_memory_but_not_the_incident_under_way(tmp_path, memory):
    durable = {'to': None}
    with power_cuts_at_each_step(tmp_path / 'disk', lambda: durable['to']) as cuts:
        harness = Harness(
            tmp_path / 'disk',
            black_box=32,
            snapshot_after=60,
            ring_folder=str(memory),
            formats=('lac',),
        )
        run_for(harness, 1, 4).recorder.mark('bump')()
        durable['to'] = 3.9
        run_for(harness, 4, 5.5)
        durable['to'] = 5.4
    cut_short(harness)
    shutil.rmtree(memory)
    for number, cut in enumerate(cuts):
        folder = cut.restore(tmp_path / str(number), 'cut')
        successor = Harness(folder, start_paused=True)
        successor.recorder.wait_for_files()
        assert not [text for level, text in successor.said if level == 'error']
        if cut.noted:
            first, last = span(folder / 'run.lac')
            assert first == 1
            assert last >= cut.noted
            assert successor.warnings('are gone')
    assert cuts[-1].noted == 5.4


def test_a_copy_that_a_kill_cut_short_is_completed_from_memory(tmp_path, memory, run_cli):
    harness = run_for(in_memory(tmp_path / 'disk', memory, snapshot_after=60), 1, 4)
    harness.recorder.mark('bump')()
    on_disk = shutil.copytree(harness.folder, tmp_path / 'killed')
    cut_short(harness)
    os.truncate(sorted(on_disk.glob('run.unfinished/log/*'))[-2], 100)
    assert run_cli('recover', on_disk).code == 0
    assert span(on_disk / 'run.lac') == (1.9, 3.9)


def test_a_ring_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / 'file').touch()
    with pytest.raises(WriteError, match=f'cannot write to {tmp_path}/file'):
        in_memory(tmp_path / 'disk', tmp_path / 'file')
    assert os.listdir(tmp_path / 'disk') == []


@pytest.fixture
def room(monkeypatch):
    """By folder, the bytes that its files may take before its disk is full."""
    sizes = {}
    disk_usage = shutil.disk_usage

    def usage(path):
        for folder, size in sizes.items():
            if Path(path).is_relative_to(folder):
                return disk_usage(path)._replace(free=max(size - folder_bytes(folder), 0))
        return disk_usage(path)

    monkeypatch.setattr(shutil, 'disk_usage', usage)
    monkeypatch.setattr(supervisor, 'ROOM_INTERVAL_S', 0)
    return sizes


def test_a_ring_takes_at_most_half_of_a_small_memory(tmp_path, memory, room):
    room[memory] = 2_000_000
    harness = Harness(tmp_path / 'disk', black_box=60, ring_folder=str(memory))
    for second in range(1, 31):
        harness.at(second).send('/note', {'data': 'x' * 100_000})
        harness.recorder.black_box.flushed()()
    assert 800_000 < folder_bytes(memory) < 1_010_000
    assert harness.recorder.state == 'buffering'


def errors(harness):
    return [text for level, text in harness.said if level == 'error']


def test_a_ring_shrinks_to_fit_a_low_disk(tmp_path, room):
    room[tmp_path] = GB + 40_000
    harness = run_for(Harness(tmp_path, black_box=16, min_free_space=1), 1, 17)
    assert folder_bytes(tmp_path) <= 40_000
    assert harness.recorder.state == 'buffering'
    assert 'had no room for its first' in harness.snapshot().metadata.notes[0]


def test_a_recorder_that_starts_on_a_low_disk_waits_and_writes_nothing(tmp_path, room):
    room[tmp_path] = 0
    harness = run_for(Harness(tmp_path, black_box=1), 1, 3)
    assert harness.recorder.state == 'waiting_for_room'
    assert harness.recorder.limit == ''
    assert os.listdir(tmp_path) == []
    assert len(errors(harness)) == 1
    with pytest.raises(ParameterError, match='min_free_space'):
        harness.recorder.mark('lost')
    room[tmp_path] = GB
    run_for(harness, 3, 6).snapshot()
    assert span(tmp_path / 'run.lac') == (4.9, 5.9)
    assert harness.recorder.state == 'buffering'


@pytest.mark.parametrize('is_in_memory', [False, True])
def test_a_disk_that_runs_low_costs_no_open_incident_and_no_exit(
    tmp_path, memory, room, is_in_memory
):
    ring_folder = str(memory) if is_in_memory else ''
    harness = Harness(tmp_path / 'disk', black_box=2, snapshot_after=60, ring_folder=ring_folder)
    run_for(harness, 1, 4).recorder.mark('bump')()
    room[harness.folder] = 0
    run_for(harness, 4, 9)
    assert harness.recorder.state == 'waiting_for_room'
    assert harness.recorder.limit == ''
    assert sorted(os.listdir(harness.folder)) == ['run.lac', 'run.sklog.npz']
    assert span(harness.folder / 'run.lac') == (1.9, 4.4)
    assert len(errors(harness)) == 1
    harness.recorder.close('it was shut down')
    assert not harness.recorder.failure


def test_an_incident_on_a_disk_that_is_full_is_saved_once_there_is_room(tmp_path, room):
    harness = run_for(Harness(tmp_path, black_box=2, snapshot_after=60, formats=('lac',)), 1, 4)
    harness.recorder.mark('bump')()
    room[tmp_path] = 0
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, 0)
        with pytest.raises(WriteError, match='No space'):
            run_for(harness, 4, 5)
        harness.recorder.wait_for_files()
        assert harness.recorder.state == 'waiting_for_room'
        assert harness.recorder.limit == ''
    assert harness.warnings('will be saved once')
    assert not list(tmp_path.glob('*.lac'))
    room[tmp_path] = GB
    run_for(harness, 5, 6).recorder.wait_for_on_saved()
    (causes,) = list_recordings(tmp_path / 'run.lac')['causes']
    assert span(tmp_path / 'run.lac') == (1.9, 3.9)
    assert [cause['text'] for cause in causes] == ['bump']
    assert harness.recorder.state == 'buffering'
    assert len(list(tmp_path.glob('*.lac'))) == 1


def test_the_log_gives_the_gb_a_day_once_and_again_when_they_change(tmp_path):
    harness = Harness(tmp_path, black_box=600)
    for second in range(0, 1220, 10):
        size = 100_000 if second <= 610 else 10_000
        harness.at(second + 1).send('/note', {'data': 'x' * size})
        harness.recorder.black_box.flushed()()
        harness.recorder.review(second, is_ready=True)
    told = [re.search(r'writes ([\d.]+) GB a day', text) for _, text in harness.said]
    rates = [float(found[1]) for found in told if found]
    assert rates == pytest.approx([0.864, 0.0864], rel=0.2)

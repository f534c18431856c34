"""The ring on disk, its snapshots, and what a kill leaves of them."""

import shutil
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.harness import Harness, health, image, joints, noise
from support.kills import copies_at_each_step

from skelarm_recording import FormatError, ParameterError, open_recording
from skelarm_recording.recorder.black_box import box as black_box
from skelarm_recording.writing.snapshots import SnapshotMaker

RING = 'run-black-box.unfinished'


def names(folder):
    return sorted(path.name for path in folder.iterdir() if 'cool_down' not in path.name)


def run_for(harness, start, stop, rate=100):
    """Move the joint in drains of half a second, as the node takes them."""
    for begin in np.arange(start, stop, 0.5):
        harness.move(begin, min(begin + 0.5, stop), rate).deliver().black_box.flushed()()
        harness.recorder.tick()
    return harness


def ring_bytes(folder):
    return sum(path.stat().st_size for path in (folder / RING).rglob('*.mcap'))


def positions(run):
    return run.table('/joint_states')['position'].map(lambda values: values[0]).tolist()


def span(run):
    found = positions(run)
    assert found == sorted(set(found)), 'a message is missing'
    assert np.ptp(np.diff(found)) < 1e-6, 'a message is missing'
    return found[0], found[-1]


def killed(harness, folder):
    """Return a copy of all that is on disk."""
    harness.recorder.black_box.flushed()()
    harness.recorder._housekeeping.wait()
    return shutil.copytree(harness.folder, folder)


@pytest.fixture
def buffering(tmp_path):
    """A black box of 2 s that has run from 1 s to 10 s, with three latched modes."""
    harness = Harness(tmp_path, black_box=2, labels=('robot=7',), task='tidy').at(1)
    harness.topic('/mode', latched=True)
    harness.send('/robot_description', {'data': '<robot name="r"><link name="a"/></robot>'})
    harness.send('/mode', {'data': 'idle'})
    run_for(harness, 1, 3).send('/mode', {'data': 'driving'})
    run_for(harness, 3, 9).send('/mode', {'data': 'stuck'})
    return run_for(harness, 9, 10.01)


def test_a_snapshot_has_the_last_seconds_and_what_was_latched_at_their_start(buffering):
    run = buffering.snapshot()
    assert span(run) == (8, 10)
    assert run.metadata.complete
    assert run.metadata.urdf
    assert run.table('/mode')['data'].tolist() == ['driving', 'stuck']


def test_a_snapshot_has_the_labels_the_task_and_a_mark_at_its_request(buffering):
    run = buffering.snapshot()
    assert run.metadata.labels == {'robot': 7}
    assert run.metadata.task == 'tidy'
    assert run.marks.values.tolist() == [[2.0, '~/snapshot']]


def test_a_snapshot_may_overlap_the_one_before(buffering):
    buffering.snapshot()
    assert span(run_for(buffering, 10.01, 11).snapshot('run_2.lac')) == (8.99, 10.99)


def test_a_black_box_has_only_its_ring_and_leaves_only_its_snapshots(buffering, tmp_path):
    assert buffering.recorder.state == 'buffering'
    assert names(tmp_path) == [RING]
    buffering.snapshot()
    run_for(buffering, 10.01, 11).snapshot('run_2.lac')
    buffering.recorder.close('the test ended')
    assert names(tmp_path) == ['run.lac', 'run.sklog.npz', 'run_2.lac', 'run_2.sklog.npz']


def test_the_reply_comes_before_the_files_and_opening_waits_for_them(tmp_path, monkeypatch):
    may_save = threading.Event()
    make = SnapshotMaker.make
    monkeypatch.setattr(SnapshotMaker, 'make', lambda *given: may_save.wait(30) and make(*given))
    harness = run_for(Harness(tmp_path, black_box=1, formats=('lac',)), 1, 3.01)
    assert harness.recorder.snapshot()() == f'saving {tmp_path}/run.lac'
    for second in (3, 4, 5):  # These overlap, and wait for the first together.
        run_for(harness, second + 0.01, second + 1.01)
        assert harness.recorder.snapshot()() == f'saving {tmp_path}/run_2.lac'
    assert not list(tmp_path.glob('*.lac'))
    threading.Timer(0.1, may_save.set).start()
    assert span(harness.open('run.lac')) == (2, 3)
    harness.recorder.wait_for_files()
    assert span(harness.open('run_2.lac')) == (3, 6)


@pytest.mark.slow
def test_the_ring_levels_off(tmp_path):
    harness = Harness(tmp_path, black_box=2)
    sizes = []
    for start in (1, 11, 21):
        run_for(harness, start, start + 10)
        sizes.append(ring_bytes(tmp_path))
    assert max(sizes) < 1.05 * min(sizes)


@pytest.mark.slow
def test_a_large_latched_message_is_not_written_again_for_every_segment(tmp_path):
    harness = Harness(tmp_path, black_box=1).at(1)
    harness.send('/robot_description', {'data': 'x' * 1_000_000})
    run_for(harness, 1, 20.01)
    assert ring_bytes(tmp_path) < 3_000_000
    run = harness.snapshot()
    assert span(run) == (19, 20)
    assert len(run.table('/robot_description')['data'][0]) == 1_000_000


@pytest.mark.slow
def test_a_full_ring_gives_up_images_first_and_counts_them(tmp_path):
    harness = Harness(tmp_path, black_box=5, max_size=0.001)
    for step in range(100):
        harness.move(1 + step / 100, 1.01 + step / 100)
        harness.send('/image_raw', image(noise(step, (200, 200))))
        harness.recorder.black_box.flushed()()
        assert ring_bytes(tmp_path) < 1.1e6
    harness.recorder.tick()
    run = harness.snapshot()
    assert span(run) == (1, 1.99)
    assert harness.warnings('gives up old images')
    assert health(run, '/image_raw')['dropped'] == 100 - len(run.camera('/image_raw')) > 50
    assert_array_equal(run.camera('/image_raw')[-1], noise(99, (200, 200)))


@pytest.mark.slow
def test_a_ring_with_no_room_even_for_joints_says_what_a_snapshot_lacks(tmp_path):
    run = run_for(Harness(tmp_path, black_box=20, max_size=0.0001), 1, 30.01).snapshot()
    assert not run.metadata.complete
    assert span(run)[0] > 20
    assert 'had no room for its first' in run.metadata.notes[0]


@pytest.mark.slow
def test_overlapping_incidents_make_one_file_with_a_mark_for_each(tmp_path):
    conditions = ('5 <= q.a < 5.2', '5.8 <= q.a < 7', 'q.a >= 12')
    harness = run_for(
        Harness(tmp_path, black_box=2, snapshot_after=1, snapshot_on=conditions), 1, 15
    )
    harness.recorder.wait_for_files()
    first = harness.open('run.lac')
    second = harness.open('run_2.lac')
    assert span(first) == (3, 6.8)
    assert span(second) == (10, 13)
    assert first.marks.values.tolist() == [[2, conditions[0]], [2.8, conditions[1]]]
    assert harness.open('run_2.sklog.npz').marks.values.tolist() == [[2, conditions[2]]]
    assert len(list(tmp_path.glob('*.lac'))) == 2


@pytest.mark.slow
def test_triggers_that_go_on_fill_one_file_after_another_with_no_gap(tmp_path):
    settings = {'black_box': 1, 'snapshot_after': 2, 'max_size': 0.0004, 'formats': ('lac',)}
    harness = Harness(tmp_path, snapshot_on=('q.a % 1 < 0.1 and q.a >= 3',), **settings)
    for second in range(1, 20):
        run_for(harness, second, second + 1).recorder.wait_for_files()
    harness.recorder.close('the test ended')
    found = sorted({p for path in tmp_path.glob('*.lac') for p in positions(open_recording(path))})
    assert len(list(tmp_path.glob('*.lac'))) > 2
    assert found == [step / 100 for step in range(200, 2000)]


def test_an_open_incident_is_saved_when_the_recorder_or_the_clock_stops(tmp_path, monkeypatch):
    harness = run_for(Harness(tmp_path, black_box=1, snapshot_after=60), 1, 3.01)
    harness.recorder.mark('bump')()
    run_for(harness, 3.01, 4.01)
    monkeypatch.setattr(black_box, 'STANDSTILL_S', 0)
    harness.recorder.wait_for_files()
    monkeypatch.undo()
    run = harness.open('run.lac')
    assert span(run) == (2, 4)
    assert run.metadata.ended_because.endswith('the clock stood still')
    run_for(harness, 4.01, 6.01).recorder.mark('again')()
    harness.recorder.close('the recorder was shut down')
    assert span(harness.open('run_2.lac')) == (5, 6)
    assert not (tmp_path / RING).exists()


def test_a_reset_of_the_clock_gives_a_snapshot_in_parts(tmp_path):
    harness = run_for(run_for(Harness(tmp_path, black_box=2), 10, 15.01), 1, 2.01)
    whole = harness.snapshot('run')
    assert span(harness.open('run.lac')) == (14, 15)
    assert span(harness.open('run-part2.lac')) == (1, 2)
    assert whole.marks['time'].tolist() == pytest.approx([2.02])


def test_on_wall_time_with_one_reading_a_drain_the_span_is_still_exact(tmp_path):
    harness = Harness(tmp_path, 'wall', black_box=1.25)
    for half in range(2, 10):
        for step in range(1, 51):
            harness.now_ns = (half * 50 + step) * 10_000_000
            harness.send('/joint_states', joints({'a': harness.now_ns / 1e9}))
        harness.at_ns(harness.now_ns).deliver()
    assert span(harness.snapshot()) == (3.75, 5)


def test_an_empty_black_box_refuses_a_snapshot(tmp_path):
    with pytest.raises(ParameterError, match='empty'):
        Harness(tmp_path, black_box=1).recorder.snapshot()


def test_recover_gives_the_last_seconds_of_a_killed_recorder(tmp_path, run_cli):
    harness = run_for(Harness(tmp_path / 'live', black_box=2), 1, 9.01)
    assert 'in use' in run_cli('recover', harness.folder).err
    folder = killed(harness, tmp_path / 'killed')
    with pytest.raises(FormatError, match='run recover'):
        open_recording(folder)
    assert run_cli('recover', folder / 'run', '-o', tmp_path / 'copy').code == 0
    assert names(folder) == [RING]
    assert span(open_recording(tmp_path / 'copy.lac')) == (7, 9)
    assert run_cli('recover', folder / 'run').code == 0
    run = open_recording(folder / 'run.lac')
    assert span(run) == (7, 9)
    assert names(folder) == ['run.lac', 'run.sklog.npz']
    assert run.metadata.complete is False
    assert run.metadata.ended_because == 'the recorder was killed'


def test_the_next_recorder_saves_what_the_last_left_but_not_a_running_ones(tmp_path):
    first = run_for(Harness(tmp_path / 'live', black_box=2, output=f'{tmp_path}/live/'), 1, 9.01)
    folder = killed(first, tmp_path / 'killed')
    harness = Harness(folder, start_paused=True)
    harness.recorder.wait_for_files()
    (path,) = folder.glob('run-20*.lac')
    assert span(open_recording(path)) == (7, 9)
    assert harness.warnings(str(path))
    assert not list(folder.glob('*.unfinished'))
    Harness(first.folder, start_paused=True).recorder.wait_for_files()
    assert not list(first.folder.glob('*.lac'))


def test_damage_in_a_ring_costs_one_chunk_and_the_ring_is_kept(tmp_path, run_cli):
    folder = killed(run_for(Harness(tmp_path / 'live', black_box=3), 1, 9), tmp_path / 'killed')
    segment = sorted((folder / RING).rglob('*.mcap'))[-3]
    content = bytearray(segment.read_bytes())
    content[content.rindex(b'"arrivals"')] ^= 1
    segment.write_bytes(content)
    said = run_cli('recover', folder)
    assert said.code == 1
    assert 'is damaged' in said.err
    assert len(list(folder.glob('*.damaged/0*'))) > 5
    run = open_recording(folder / 'run.lac')
    assert len(positions(run)) == 251
    assert health(run, '/joint_states')['damaged'] == 50


def test_deleting_the_ring_stops_the_recorder(tmp_path):
    harness = run_for(Harness(tmp_path, black_box=60), 1, 2)
    shutil.rmtree(tmp_path / RING)
    with pytest.raises(OSError, match='deleted'):
        run_for(harness, 2, 3)
    harness.recorder.tick()
    assert harness.recorder.state == 'failed'


@pytest.mark.slow
def test_a_kill_at_any_step_of_the_rings_turning_leaves_the_last_seconds(tmp_path, run_cli):
    harness = run_for(Harness(tmp_path / 'live', black_box=1, formats=('lac',)), 1, 4, rate=20)
    with copies_at_each_step(
        harness.folder, tmp_path / 'copies', lambda: harness.now_ns / 1e9
    ) as copies:
        run_for(harness, 4, 5, rate=20)
    assert len(copies) > 10
    for folder, now in copies:
        assert run_cli('recover', folder).code == 0
        assert names(folder) == ['run.lac']
        first, last = span(open_recording(folder / 'run.lac'))
        assert last >= now - 0.51
        assert last - first == pytest.approx(1)


def assert_recovers_the_incident(folder, run_cli):
    said = run_cli('recover', folder)
    assert said.code == 0, said.err
    assert not [name for name in names(folder) if not name.endswith(('.lac', '.sklog.npz'))]
    runs = list(map(open_recording, sorted(folder.glob('*.lac'))))
    assert len(runs) <= 2, names(folder)
    assert span(runs[0]) == (2, 3), names(folder)
    assert len(list(folder.glob('*.sklog.npz'))) == len(runs)


@pytest.mark.slow
def test_a_kill_at_any_step_of_a_snapshot_loses_nothing(tmp_path, run_cli):
    harness = run_for(Harness(tmp_path / 'live', black_box=1), 1, 3.01, rate=100)
    with copies_at_each_step(harness.folder, tmp_path / 'copies') as copies:
        harness.snapshot()
        harness.recorder.close('the test ended')
    assert len(copies) > 25
    for folder, _ in copies:
        assert_recovers_the_incident(folder, run_cli)


@pytest.mark.slow
def test_a_kill_at_any_step_of_recover_loses_nothing(tmp_path, run_cli):
    folder = killed(run_for(Harness(tmp_path / 'live', black_box=1), 1, 3.01), tmp_path / 'killed')
    with copies_at_each_step(folder, tmp_path / 'copies') as copies:
        assert run_cli('recover', folder).code == 0
    assert len(copies) > 25
    for copy, _ in copies:
        assert_recovers_the_incident(copy, run_cli)
        assert names(copy) == ['run.lac', 'run.sklog.npz']


def test_a_kill_inside_an_incident_gives_one_file_from_before_its_trigger(tmp_path, run_cli):
    harness = Harness(tmp_path / 'live', black_box=1, snapshot_after=9, snapshot_on=('q.a >= 3',))
    folder = killed(run_for(harness, 1, 8), tmp_path / 'killed')
    assert run_cli('recover', folder / 'run.lac').code == 0
    run = open_recording(folder / 'run.lac')
    assert span(run) == (2, 7.99)
    assert names(folder) == ['run.lac', 'run.sklog.npz']
    assert (
        run.metadata.ended_because
        == "it was triggered by 'q.a >= 3', and then the recorder was killed"
    )


def test_the_golden_ring_of_version_1_recovers_whole(project, tmp_path, run_cli):
    golden = project / 'test' / 'golden' / 'black_box_v1'
    folder = shutil.copytree(golden, tmp_path / 'robot')
    assert run_cli('recover', folder).code == 0
    run = open_recording(folder / 'run.lac')
    assert span(run) == (2, 3.5)
    assert run.marks.values.tolist() == [[1, 'q.a >= 3']]
    assert run.metadata.labels == {'robot': 7}
    assert run.metadata.urdf
    assert run.parameters.values.tolist() == [[0, '/arm', 'gain', 1.5]]
    assert_array_equal(run.camera('/image_raw')[0], noise(1, (4, 4)))


@pytest.mark.parametrize('jump_to', [1, 500])
@pytest.mark.parametrize('seconds', [0, 1])
def test_a_trigger_just_before_a_jump_of_the_clock_keeps_its_place(tmp_path, jump_to, seconds):
    harness = Harness(
        tmp_path, black_box=seconds, snapshot_after=0.3, snapshot_on=('12.98 <= q.a < 13',)
    )
    harness.move(10, 12.8).deliver()
    harness.move(12.8, 13).move(jump_to, jump_to + 0.2).deliver()
    harness.move(jump_to + 0.2, jump_to + 1).deliver()
    harness.recorder.wait_for_files() if seconds else harness.save()
    run = harness.open('run.lac')
    assert span(run) == (11.98 if seconds else 10, 12.99)
    assert run.metadata.complete
    assert run.marks['time'].tolist() == [1 if seconds else 2.98]


def test_an_output_that_cannot_be_written_is_refused_and_one_that_goes_loses_no_incident(tmp_path):
    harness = run_for(Harness(tmp_path, black_box=1), 1, 3.01)
    harness.recorder.configure(output=str(tmp_path / 'stick' / 'run'))
    (tmp_path / 'stick').rmdir()
    (tmp_path / 'stick').touch()
    with pytest.raises(ParameterError, match='output: cannot write'):
        harness.recorder.configure(output=str(tmp_path / 'stick' / 'other'))
    assert span(harness.snapshot()) == (2, 3)


def test_a_black_box_ends_at_its_duration_with_the_last_window(tmp_path):
    harness = run_for(Harness(tmp_path, black_box=2, duration=5).at(1), 1, 6)
    assert not harness.recorder.limit
    run_for(harness, 6, 6.5)
    assert harness.recorder.limit == 'duration was reached'
    harness.recorder.close(harness.recorder.limit)
    assert span(harness.open('run.lac')) == pytest.approx((4.49, 6.49), abs=0.011)


def test_a_run_that_begins_beside_a_black_box_has_the_whole_duration(tmp_path):
    harness = run_for(Harness(tmp_path, black_box=2, duration=5).at(1), 1, 4)
    harness.recorder.start()()
    assert not run_for(harness, 4, 8).settle().recorder.limit
    assert run_for(harness, 8, 11).settle().recorder.limit == 'duration was reached'
    assert span(harness.save()) == pytest.approx((4, 9), abs=0.011)
    harness.recorder.close('')

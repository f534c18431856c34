"""The books balance: what was sent is stored or counted as missing, however a run ends."""

import errno
import os
import time

import pytest
from support.books import assert_balanced, assert_holds, read_books
from support.full_disk import fill_disk
from support.kills import copies_at_each_step
from support.runs import (
    MODES,
    NODE_MODES,
    PYTHON_MODES,
    SEEDS,
    NodeRun,
    start_run,
    turn_segments_quickly,
)

from skelarm_recording.formats.lac import encoder
from skelarm_recording.formats.lac.builder import ArchiveBuilder
from skelarm_recording.sampling import sampler

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning'),
    pytest.mark.parametrize('seed', SEEDS),
]

#: What makes each view, and the modes that have it.
VIEWS = {
    'frames': (sampler, 'hold_latest', ('default', 'all_formats', 'black_box')),
    'topic_rows': (encoder, 'csv_rows', ('default', 'all_formats', 'black_box')),
    'frame_rows': (ArchiveBuilder, 'add_frame_lines', ('default', *PYTHON_MODES)),
}


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    turn_segments_quickly(monkeypatch)
    monkeypatch.setattr(os, 'fsync', lambda descriptor: None)


@pytest.fixture
def start(tmp_path, request, seed):
    """Start a run with traffic of this test's own."""

    def start_with_traffic(mode, **settings):
        run = start_run(mode, tmp_path / 'live', request.node.name, **settings)
        is_simulated = isinstance(run, NodeRun) and settings.get('clock') != 'wall'
        if is_simulated and run.dice.random() < 0.5:
            run.send_before_the_clock()
        return run

    return start_with_traffic


def drive(run, steps):
    """Send traffic and act at random, until the recorder ends by itself or the steps are over."""
    for _ in range(steps):
        if not run.has_ended:
            run.send()
        if not run.has_ended:
            run.act()


def drive_until_it_ends(run):
    for _ in range(100):
        drive(run, 1)
        run.commit()
        if run.has_ended:
            return
    pytest.fail('the recorder goes on')


def spread(kills, count, dice):
    """Return about so many of the kills, evenly spaced."""
    stride = max(len(kills) // count, 1)
    return kills[dice.randrange(stride) :: stride]


def assert_check_agrees(run_cli, books):
    codes = [run_cli('check', path) for path in books.paths]
    is_good = books.is_complete and not books.missing
    assert any(said.code for said in codes) != is_good, [said.out for said in codes]


def assert_ends_well(run, run_cli):
    """Stop a run that has met no fault, and return its books."""
    assert run.stop() == 0, run.errors
    every_books = read_books(run, run.folder)
    assert_holds(run, every_books, run.tally())
    for books in every_books:
        assert_balanced(run, books)
        assert books.is_complete
        assert_check_agrees(run_cli, books)
    assert not list(run.folder.glob('*.unfinished'))
    return every_books


@pytest.mark.parametrize('mode', MODES)
def test_a_signal_loses_nothing(start, run_cli, mode):
    run = start(mode)
    drive(run, 10)
    assert_ends_well(run, run_cli)


@pytest.mark.parametrize('mode', NODE_MODES)
def test_what_does_not_fit_in_the_queue_is_counted(start, run_cli, mode):
    run = start(mode, queue_size=4e-6)
    drive(run, 8)
    assert run.stop() == 0, run.errors
    every_books = read_books(run, run.folder)
    assert every_books
    for books in every_books:
        assert books.counted['dropped'].total() > 0
        assert_balanced(run, books)
        assert_check_agrees(run_cli, books)


@pytest.mark.parametrize('mode', ['default', 'mcap', 'all_formats', 'lac_recorder'])
def test_a_size_limit_is_stored_as_the_reason_and_loses_nothing(start, run_cli, mode):
    run = start(mode, max_size=3e-5)
    drive_until_it_ends(run)
    run.send()  # The node takes what has arrived once more.
    for books in assert_ends_well(run, run_cli):
        assert 'max_size' in books.metadata[-1].ended_because


@pytest.mark.parametrize('max_size', [9e-5, 2e-5])
def test_a_black_box_at_its_size_limit_counts_what_it_gave_up_or_is_incomplete(
    start, run_cli, max_size
):
    run = start('black_box', max_size=max_size)
    for _ in range(12):
        run.send()
        run.acknowledge()
    assert run.stop() == 0, run.errors
    (books,) = read_books(run, run.folder)
    if books.is_complete:
        assert_balanced(run, books)
    assert books.stored['/joint_states'][-1] == run.sent['/joint_states'][-1]
    assert run_cli('check', *books.paths).code == 1


@pytest.mark.parametrize('mode', MODES)
def test_a_kill_loses_nothing_that_was_acknowledged(start, run_cli, tmp_path, mode):
    run = start(mode)
    drive(run, 5)
    run.acknowledge()
    with copies_at_each_step(run.folder, tmp_path / 'kills', lambda: run.acknowledged) as kills:
        drive(run, 1)
        run.commit()
    run.stop()
    for folder, acknowledged in spread(kills, 3, run.dice):
        said = run_cli('recover', folder)
        assert said.code == 0, said.err
        every_books = read_books(run, folder)
        assert_holds(run, every_books, acknowledged)
        for books in every_books:
            # A snapshot whose window was over before the kill lacks nothing.
            assert not books.is_complete or mode == 'black_box'
            assert_check_agrees(run_cli, books)


@pytest.mark.parametrize('mode', [mode for mode in MODES if mode != 'black_box'])
def test_a_full_disk_fails_the_run_and_loses_nothing_that_was_acknowledged(start, run_cli, mode):
    run = start(mode)
    drive(run, 3)
    run.acknowledge()
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, run.dice.randrange(20_000))
        drive_until_it_ends(run)
        assert run.stop() == 1
    assert os.strerror(errno.ENOSPC) in run.errors[-1]

    said = run_cli('recover', run.folder)
    assert said.code == 0, said.err
    every_books = read_books(run, run.folder)
    assert_holds(run, every_books, run.acknowledged)
    for books in every_books:
        assert not books.is_complete
        assert_check_agrees(run_cli, books)


def test_a_full_disk_ends_no_black_box_and_loses_nothing_before_a_mark(start, run_cli):
    run = start('black_box')
    drive(run, 3)
    run.mark()
    run.acknowledge()
    marked = run.acknowledged
    with pytest.MonkeyPatch.context() as patch:
        fill_disk(patch, run.dice.randrange(20_000))
        for _ in range(100):
            if not run.recorder.shortage:
                run.send()
                run.commit()
                run.recorder.tick()
        assert os.strerror(errno.ENOSPC) in run.recorder.shortage
        run.recorder.close('the recorder was shut down')
    assert not run.recorder.failure

    said = run_cli('recover', run.folder)
    assert said.code == 0, said.err
    assert_holds(run, read_books(run, run.folder), marked)


@pytest.mark.parametrize('seconds', [-30, 100])
@pytest.mark.parametrize('mode', [*NODE_MODES, 'lac_recorder'])
def test_a_jump_of_the_simulated_clock_loses_nothing(start, run_cli, mode, seconds):
    run = start(mode)
    drive(run, 3)
    run.jump_clock(seconds)
    drive(run, run.dice.randint(1, 4))
    assert_ends_well(run, run_cli)


@pytest.mark.parametrize('seconds', [-40, 40])
@pytest.mark.parametrize('mode', NODE_MODES)
def test_a_step_of_the_wall_clock_loses_nothing(start, run_cli, mode, seconds):
    run = start(mode, clock='wall')
    drive(run, 3)
    run.step_wall_clock(seconds)
    drive(run, run.dice.randint(1, 4))
    assert_ends_well(run, run_cli)


def test_a_step_of_the_wall_clock_costs_a_robot_recorder_nothing(start, run_cli, monkeypatch):
    run = start('robot_recorder')
    drive(run, 3)
    wall_ns = time.time_ns
    monkeypatch.setattr(time, 'time_ns', lambda: wall_ns() - 40 * 10**9)
    drive(run, 3)
    assert_ends_well(run, run_cli)


@pytest.mark.parametrize('mode', NODE_MODES)
def test_a_kill_just_after_a_jump_of_the_clock_loses_nothing(start, run_cli, tmp_path, mode):
    run = start(mode)
    drive(run, 3)
    run.jump_clock(-30)
    with copies_at_each_step(run.folder, tmp_path / 'kills', lambda: run.acknowledged) as kills:
        for _ in range(3):
            run.send()
            run.commit()
    run.stop()
    # A bag alone takes a path of its own around a jump, and is quick to recover.
    for folder, acknowledged in spread(kills, 24 if mode == 'mcap' else 4, run.dice):
        said = run_cli('recover', folder)
        assert said.code == 0, said.err
        assert_holds(run, read_books(run, folder), acknowledged)


def raise_a_bug(*arguments, **options):
    raise ZeroDivisionError('a bug in a view')


@pytest.mark.parametrize(
    ('view', 'mode'), [(view, mode) for view, (_, _, modes) in VIEWS.items() for mode in modes]
)
def test_a_view_that_raises_costs_no_message_and_is_named(start, run_cli, view, mode):
    run = start(mode)
    drive(run, 3)
    with pytest.MonkeyPatch.context() as patch:
        owner, name, _ = VIEWS[view]
        patch.setattr(owner, name, raise_a_bug)
        drive(run, 4)
        code = run.stop()
    every_books = read_books(run, run.folder)
    assert_holds(run, every_books, run.tally())
    for books in every_books:
        assert_balanced(run, books)
        assert not books.is_complete
        said = [[*own.health.get('problems', ()), *own.notes] for own in books.metadata]
        assert 'a bug in a view' in str(said)
        assert_check_agrees(run_cli, books)
    assert code == 1
    assert 'a bug in a view' in run.errors[-1]

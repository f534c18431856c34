"""After a power cut at any step, ``recover`` gives all that was acknowledged as durable."""

import fcntl
import os
import random
import threading

import pytest
from support.books import Trials, assert_holds, read_books
from support.power_cut import VARIANTS, power_cuts_at_each_step
from support.runs import MODES, NODE_MODES, SEEDS, Tally, start_run, turn_segments_quickly

from skelarm_recording import FormatError
from skelarm_recording.files import sync

pytestmark = [
    pytest.mark.slow,
    pytest.mark.faults,
    pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning'),
]

#: A longer search tries more of them.
CUTS_PER_TEST = 5 * len(SEEDS)


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    turn_segments_quickly(monkeypatch)
    monkeypatch.setattr(os, 'fsync', lambda descriptor: None)


class Watched:
    """A run whose every step could have been ended by a power cut.

    Attributes
    ----------
    cuts
        By the name of a phase of the run, the power cuts within it.
    """

    def __init__(self, mode, folder, seed, phases, **options):
        self.run = None
        self.cuts = {}
        with power_cuts_at_each_step(folder, self._promised, **options) as cuts:
            self.run = start_run(mode, folder, seed)
            first = 0
            for phase in phases:
                phase(self.run)
                self.cuts[phase.__name__] = cuts[first:]
                first = len(cuts)
        self.cuts[phases[-1].__name__] += cuts[first:]
        assert not self.run.errors

    def _promised(self):
        return self.run.acknowledged if self.run else Tally()


def recording(run):
    for _ in range(2):
        run.send()
        run.acknowledge()
        run.send()
        run.commit()
    run.send()
    run.acknowledge()


def splitting(run):
    run.send()
    run.acknowledge()
    run.split()
    run.send()
    run.commit()


def saving_a_snapshot(run):
    run.mark()
    run.send()
    run.commit()


def closing(run):
    run.send()
    run.acknowledge()
    run.stop()


def assert_survives(run, cut, variant, folder, run_cli):
    cut.restore(folder, variant)
    if any(folder.iterdir()):
        said = run_cli('recover', folder)
        assert said.code == 0, f'recover exits with {said.code}: {said.err}'
    assert_holds(run, read_books(run, folder), cut.noted)


def try_cuts(run, cuts, tmp_path, run_cli, seed):
    """Try a sample of the cuts, and always the last, taking the variants in turn."""
    numbers = random.Random(seed).sample(range(len(cuts)), min(len(cuts), CUTS_PER_TEST))
    trials = Trials()
    for turn, number in enumerate(sorted({*numbers, len(cuts) - 1})):
        cut = cuts[number]
        variant = VARIANTS[(turn + seed) % len(VARIANTS)]
        with trials.trial(f'cut {number} ({variant}), before the sync of {cut.before}'):
            assert_survives(run, cut, variant, tmp_path / f'cut{number}', run_cli)
    trials.assert_all_passed()


@pytest.mark.parametrize('seed', SEEDS)
@pytest.mark.parametrize('mode', MODES)
def test_a_power_cut_while_recording_loses_nothing_acknowledged(tmp_path, run_cli, mode, seed):
    watched = Watched(mode, tmp_path / 'live', seed, [recording, closing])
    try_cuts(watched.run, watched.cuts['recording'], tmp_path, run_cli, seed)


@pytest.mark.parametrize('seed', SEEDS)
@pytest.mark.parametrize('mode', MODES)
def test_a_power_cut_while_closing_loses_nothing_acknowledged(tmp_path, run_cli, mode, seed):
    watched = Watched(mode, tmp_path / 'live', seed, [recording, closing])
    try_cuts(watched.run, watched.cuts['closing'], tmp_path, run_cli, seed)


@pytest.mark.parametrize('seed', SEEDS)
@pytest.mark.parametrize('mode', ['default', 'mcap', 'all_formats'])
def test_a_power_cut_across_a_split_loses_nothing_acknowledged(tmp_path, run_cli, mode, seed):
    watched = Watched(mode, tmp_path / 'live', seed, [recording, splitting, closing])
    assert [*watched.run.folder.glob('run-part2.*'), *watched.run.folder.glob('run/run_1.mcap')]
    try_cuts(watched.run, watched.cuts['splitting'], tmp_path, run_cli, seed)


@pytest.mark.parametrize('seed', SEEDS)
def test_a_power_cut_while_a_snapshot_is_saved_loses_nothing_acknowledged(tmp_path, run_cli, seed):
    phases = [recording, saving_a_snapshot, closing]
    watched = Watched('black_box', tmp_path / 'live', seed, phases)
    try_cuts(watched.run, watched.cuts['saving_a_snapshot'], tmp_path, run_cli, seed)


@pytest.mark.parametrize('mode', NODE_MODES)
def test_what_came_before_the_first_clock_survives_a_power_cut(tmp_path, run_cli, mode):
    with power_cuts_at_each_step(tmp_path / 'live') as cuts:
        run = start_run(mode, tmp_path / 'live', seed=0)
        run.send_before_the_clock()
        run.acknowledge()
    run.stop()
    cuts[-1].noted = run.acknowledged
    assert_survives(run, cuts[-1], 'cut', tmp_path / 'cut', run_cli)


@pytest.mark.parametrize('mode', ['default', 'black_box'])
def test_a_power_cut_amid_a_burst_of_drains_is_no_damage(tmp_path, run_cli, mode):
    disk_answers = threading.Event()
    disk_answers.set()

    def wait_for_the_disk(path, descriptor):
        return not disk_answers.wait(60)

    def burst(run):
        disk_answers.clear()
        run.send()
        run.send(['/joint_states'])
        run.send(['/front/image_raw'])
        disk_answers.set()
        run.acknowledge()

    phases = [recording, burst, closing]
    watched = Watched(mode, tmp_path / 'live', 0, phases, is_skipped=wait_for_the_disk)
    for number, cut in enumerate(watched.cuts['burst']):
        assert_survives(watched.run, cut, 'zeros', tmp_path / f'cut{number}', run_cli)


def is_appended_to(descriptor):
    return bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND)


#: Each kind of sync, by its path and descriptor.
SYNCS = {
    'segment': lambda path, _: path.suffixes == ['.mcap'] and path.parent.name == 'log',
    'bulky segment': lambda path, _: path.name.endswith('.bulky.mcap'),
    'archive': lambda path, own: path.name == 'archive' and is_appended_to(own),
    'bag': lambda path, _: path.name == 'bag',
    'finished archive': lambda path, own: path.name == 'archive' and not is_appended_to(own),
    'finished state log': lambda path, _: path.name == 'state-log',
    'note': lambda path, _: path.name.startswith('.partial-'),
    'folder of the log': lambda path, _: path.name == 'log',
    'unfinished folder': lambda path, _: path.suffix == '.unfinished',
    'output folder': lambda path, _: path.name == 'live',
}


@pytest.mark.parametrize(
    ('mode', 'kind', 'phase'),
    [
        ('default', 'segment', 'recording'),
        ('default', 'bulky segment', 'recording'),
        ('default', 'archive', 'recording'),
        ('default', 'folder of the log', 'recording'),
        ('default', 'unfinished folder', 'recording'),
        ('default', 'output folder', 'recording'),
        ('default', 'finished archive', 'closing'),
        ('default', 'finished state log', 'closing'),
        ('default', 'note', 'closing'),
        ('mcap', 'bag', 'recording'),
        ('black_box', 'segment', 'recording'),
        ('black_box', 'bulky segment', 'recording'),
        ('lac_recorder', 'segment', 'recording'),
        ('lac_recorder', 'archive', 'recording'),
    ],
)
def test_without_a_kind_of_sync_a_power_cut_loses_data(tmp_path, run_cli, mode, kind, phase):
    phases = [recording, closing]
    watched = Watched(mode, tmp_path / 'live', 0, phases, is_skipped=SYNCS[kind])
    # A segment that was deleted too early shows only if its deletion has reached the disk.
    variant = 'names_kept' if kind == 'archive' else 'cut'
    with pytest.raises((AssertionError, FormatError)):
        for number, cut in enumerate(reversed(watched.cuts[phase])):
            assert_survives(watched.run, cut, variant, tmp_path / f'cut{number}', run_cli)


def files_in(folder):
    paths = (path for path in folder.rglob('*') if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    ('variant', 'expected'),
    [
        ('cut', {'grown': b'old', 'moved': b'm', 'deleted': b'd'}),
        ('zeros', {'grown': b'old\0\0\0', 'moved': b'm', 'deleted': b'd'}),
        ('names_kept', {'grown': b'old', 'renamed': b'm', 'linked': b'm', 'new': b'n'}),
    ],
)
def test_the_model_undoes_what_was_not_synced(tmp_path, variant, expected):
    live = tmp_path / 'live'
    with power_cuts_at_each_step(live) as cuts:
        for name, content in {'grown': b'old', 'moved': b'm', 'deleted': b'd'}.items():
            (live / name).write_bytes(content)
            sync(live / name)
        sync(live)
        (live / 'grown').write_bytes(b'oldnew')
        (live / 'moved').rename(live / 'renamed')
        os.link(live / 'renamed', live / 'linked')
        (live / 'deleted').unlink()
        (live / 'new').write_bytes(b'n')
        sync(live / 'new')
    assert files_in(cuts[-1].restore(tmp_path / 'cut', variant)) == expected

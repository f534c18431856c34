"""Damage at any place of any unfinished file is either harmless, or named and confined."""

import os
import random
import re
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.books import (
    Books,
    Trials,
    absent,
    assert_balanced,
    assert_holds,
    assert_nothing_wrong,
    read_books,
)
from support.damage import Damage, regions_of
from support.kills import copies_at_each_step
from support.runs import MODES, PYTHON_MODES, SEEDS, Run, Tally, start_run, turn_segments_quickly

from skelarm_recording import RecordingError, open_recording

pytestmark = [
    pytest.mark.slow,
    pytest.mark.faults,
    pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning'),
    pytest.mark.parametrize('seed', SEEDS),
]

#: A black box leaves a ring; perhaps with a snapshot, which stays if the ring is recovered first.
LEFTOVERS = (*MODES, 'ring_and_snapshot', 'snapshot')
#: The others have segments like one of these, so not each of their regions is tried.
KINDS_OF_LOG = ('default', 'black_box', 'lac_recorder')
STEPS = 7
COMMITTED_STEPS = 3


@pytest.fixture(autouse=True)
def _quick_disk(monkeypatch):
    turn_segments_quickly(monkeypatch)
    monkeypatch.setattr(os, 'fsync', lambda descriptor: None)


@dataclass
class Killed:
    """What a kill has left of a run, with its tally and the size of each file after each step."""

    kind: str
    run: Run
    folder: Path
    tallies: list[Tally]
    sizes: list[dict[str, int]]

    @property
    def files(self):
        """The files that hold anything that is needed."""
        return [name for name, size in sizes_in(self.folder).items() if size]

    @property
    def has_ring(self):
        return self.kind == 'black_box' or 'snapshot' in self.kind

    def copy_to(self, folder):
        return copy_with_links(self.folder, folder)

    def is_written_last(self, name):
        """Return whether no other file can tell that this one should be longer."""
        if self.kind in PYTHON_MODES:
            return name.endswith('/archive')
        segments = [Path(own).name for own in self.files if re.search(r'\d\.mcap$', own)]
        return Path(name).name == max(segments, default='')

    def tally_before(self, damage):
        """Return the tally of the last step that had not yet written the damaged bytes."""
        name = Path(damage.file).name
        earlier = [
            tally
            for tally, sizes in zip(self.tallies, self.sizes, strict=True)
            if sizes.get(name, 0) <= damage.start
        ]
        return earlier[-1] if earlier else Tally()

    def step_of(self, topic, place):
        """Return the step in which a message was sent."""
        return next(n for n, tally in enumerate(self.tallies) if tally.sent[topic] > place)


def sizes_in(folder):
    paths = sorted(path for path in folder.rglob('*') if path.is_file())
    return {
        str(path.relative_to(folder)): path.stat().st_size
        for path in paths
        if path.parent.name != 'scratch'
    }


def copy_with_links(source, target):
    copied = {}

    def copy_file(path, copy):
        if first := copied.get(os.stat(path).st_ino):
            os.link(first, copy)
        else:
            copied[os.stat(path).st_ino] = shutil.copy(path, copy)

    return shutil.copytree(source, target, copy_function=copy_file)


def kill_a_run(kind, folder, seed):
    """Kill a run whose first steps are in its files, and whose last are only in its log."""
    has_snapshot = 'snapshot' in kind
    if has_snapshot:
        run = start_run('black_box', folder / 'live', seed, snapshot_after=5.0)
    else:
        run = start_run(kind, folder / 'live', seed)
    tallies = []
    sizes = []
    for step in range(STEPS):
        run.send()
        if has_snapshot and step == COMMITTED_STEPS:
            run.recorder.snapshot()
        if step < COMMITTED_STEPS:
            run.commit()
        run.acknowledge()
        tallies.append(run.acknowledged)
        sizes.append({Path(name).name: size for name, size in sizes_in(run.folder).items()})
    left = copy_with_links(run.folder, folder / 'killed')
    run.stop()
    if kind == 'snapshot':
        shutil.rmtree(left / 'run-black-box.unfinished')
    return Killed(kind, run, left, tallies, sizes)


def flips(killed, dice):
    """Return a flip in each kind of region of each kind of file, and in each other file."""
    spans = defaultdict(list)
    for name in killed.files:
        is_segment = '/log/' in name
        if is_segment and killed.kind not in KINDS_OF_LOG:
            continue
        for region, own in regions_of(killed.folder / name).items():
            spans['segment' if is_segment else name, region] += [(name, *span) for span in own]
    chosen = [(region, *dice.choice(own)) for (_, region), own in spans.items()]
    for name in sorted(set(killed.files) - {name for _, name, _, _ in chosen}):
        chosen.append(('anywhere', name, 0, (killed.folder / name).stat().st_size))
    found = []
    for region, name, start, end in chosen:
        place = dice.randrange(start, end)
        found.append(Damage('flip', name, place, place + 1, region, dice.randrange(8)))
    return found


def losses(killed, dice):
    """Return a cut, a stretch of zeros and a deletion for each kind of file."""
    names_by_kind = defaultdict(list)
    for name in sizes_in(killed.folder):
        names_by_kind[re.sub(r'.*/\d*', '', name)].append(name)
    found = []
    for names in names_by_kind.values():
        for kind in ('cut', 'zeros', 'deletion'):
            name = dice.choice(names)
            size = (killed.folder / name).stat().st_size
            if kind == 'deletion':
                found.append(Damage(kind, name, 0, size))
            elif size:
                start = dice.randrange(size)
                end = size if kind == 'cut' else min(start + dice.choice([16, 512, 4096]), size)
                found.append(Damage(kind, name, start, end))
    return found


def messages_on_opening(run, folder):
    """Return the messages that the unfinished folder gives as it is, unless it is refused."""
    try:
        with open_recording(next(folder.glob('*.unfinished'))) as recording:
            books = Books()
            books.add(recording, run.read(recording))
    except RecordingError:
        return {}
    assert not books.is_complete, 'an unfinished recording opens as complete'
    assert_nothing_wrong(run, books)
    return books.stored


def recover_damaged(killed, damage, folder, run_cli):
    """Recover a damaged copy, check what holds for any damage, and return the books."""
    run = killed.run
    left = damage.apply(killed.copy_to(folder))
    opened = messages_on_opening(run, folder)
    said = run_cli('recover', folder)
    every_books = read_books(run, folder)

    if said.code == 0 and killed.has_ring and damage.kind == 'deletion' and 'bulky' in damage.file:
        # A ring deletes these itself when it is short of room.
        for books in every_books:
            assert_balanced(run, books)
    elif said.code == 0:
        # Without its end, the file that is written last is just what an earlier kill leaves.
        is_end_gone = damage.kind != 'flip' and not any(left[damage.start :])
        is_like_a_kill = is_end_gone and killed.is_written_last(damage.file)
        tally = killed.tally_before(damage) if is_like_a_kill else run.acknowledged
        assert_holds(run, every_books, tally)
    else:
        assert said.code == 1
        assert_is_named(damage, said.err)
        kept = (path.read_bytes() for path in folder.rglob('*') if path.is_file())
        # A window holds no data, and without it all of the log is saved.
        is_kept = not left or damage.file.endswith('/window') or left in kept
        assert is_kept, f'the damaged file is gone: {said.err}'
    for books in every_books:
        assert not books.is_complete, f'{books.name} is complete'

    if every_books and not killed.has_ring:  # A ring is no recording until it is recovered.
        recovered = every_books[0].stored
        assert counts_of(opened) == counts_of(recovered), (
            f'it opens with {counts_of(opened)}, and recover gives {counts_of(recovered)}'
        )
    return every_books


def counts_of(messages):
    return {topic: len(own) for topic, own in sorted(messages.items()) if own}


def assert_is_named(damage, text):
    names = {Path(damage.file).name}
    # Nothing tells an archive that ends too early from a log that begins too late.
    if '/log/' in damage.file or ('archive' in names and damage.kind in ('cut', 'zeros')):
        names.add('log')
    is_named = not names.isdisjoint(re.split(r'[\s/;:,]+', text))
    assert is_named, f'it says: {text}'


def assert_confined(killed, damage, books):
    """Check that no more is gone than one chunk of an MCAP file, or one block of an archive."""
    lacking = absent(killed.run, books, killed.run.acknowledged)
    steps = {killed.step_of(topic, n) for topic, places in lacking.items() for n in places}
    # A commit also holds what was waiting for its frame at the one before.
    most_steps = 1 if '/log/' in damage.file else 2
    is_confined = max(steps, default=0) - min(steps, default=0) < most_steps
    if damage.file.endswith('/archive'):
        is_confined &= len(lacking) <= 1
    assert is_confined, f'{books.name} lacks {lacking}, of the steps {sorted(steps)}'


def assert_counted(killed, damage, books):
    """Check that each missing message is counted, unless it is of the very last chunk."""
    lacking = absent(killed.run, books, killed.run.acknowledged)
    steps = {killed.step_of(topic, n) for topic, places in lacking.items() for n in places}
    if steps == {STEPS - 1} and killed.is_written_last(damage.file):
        return
    gone = {topic: len(places) for topic, places in lacking.items()}
    counted = dict(books.missing)
    assert counted == gone, f'{books.name} lacks {gone}, and counts {counted}'
    assert books.missing == +books.counted['damaged'], f'the cause is wrong: {books.counted}'


def try_each(killed, damages, tmp_path, run_cli):
    trials = Trials()
    for number, damage in enumerate(damages):
        with trials.trial(f'{number}, {damage}'):
            every_books = recover_damaged(killed, damage, tmp_path / str(number), run_cli)
            if damage.kind == 'flip':
                assert_little_is_lost(killed, damage, every_books)
    trials.assert_all_passed()


def assert_little_is_lost(killed, damage, every_books):
    assert every_books, 'nothing is recovered'
    for books in every_books:
        assert_confined(killed, damage, books)
        if killed.kind not in PYTHON_MODES:  # They have no topics, and so no counts.
            assert_counted(killed, damage, books)


@pytest.mark.parametrize('kind', LEFTOVERS)
def test_a_flipped_bit_costs_at_most_one_chunk_which_is_counted(tmp_path, run_cli, kind, seed):
    killed = kill_a_run(kind, tmp_path, seed)
    try_each(killed, flips(killed, random.Random(seed)), tmp_path, run_cli)


@pytest.mark.parametrize('kind', LEFTOVERS)
def test_a_cut_zeros_or_a_deleted_file_cost_nothing_or_are_named(tmp_path, run_cli, kind, seed):
    killed = kill_a_run(kind, tmp_path, seed)
    try_each(killed, losses(killed, random.Random(seed)), tmp_path, run_cli)


@pytest.mark.parametrize('kind', ['flip', 'cut'])
def test_damage_in_each_commit_of_an_archive_leaves_true_counts(tmp_path, run_cli, kind, seed):
    killed = kill_a_run('all_formats', tmp_path, seed)
    name = 'run.unfinished/archive'
    commits = regions_of(killed.folder / name)['skelarm_recording/progress.json']
    assert len(commits) > COMMITTED_STEPS
    damages = [Damage(kind, name, (start + end) // 2, end) for start, end in commits]
    try_each(killed, damages, tmp_path, run_cli)


@pytest.mark.parametrize('kind', ['flip', 'cut', 'deletion'])
@pytest.mark.parametrize('note', ['awaits-log', 'finished'])
def test_damage_in_a_note_between_parts_costs_nothing_or_is_named(
    tmp_path, run_cli, note, kind, seed
):
    run = start_run('default', tmp_path / 'live', seed)
    for _ in range(3):
        run.send()
        run.commit()
    with copies_at_each_step(run.folder, tmp_path / 'kills') as kills:
        run.split()
        run.stop()
    path = next(path for folder, _ in kills for path in folder.glob(f'*/{note}'))
    folder = path.parents[1]
    place = run.dice.randrange(10, path.stat().st_size)
    damage = Damage(kind, str(path.relative_to(folder)), place, place + 1)
    damage.apply(folder)
    before = sizes_in(folder)

    said = run_cli('recover', folder)
    if said.code == 0:
        assert_holds(run, read_books(run, folder), run.acknowledged)
    else:
        assert_is_named(damage, said.err)
        own = {name: size for name, size in before.items() if name.startswith(path.parent.name)}
        assert own.items() <= sizes_in(folder).items()

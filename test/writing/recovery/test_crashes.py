"""Kills, torn writes and interrupted recoveries."""

import os
import random
import shutil
import signal
import subprocess
import sys
import tarfile
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.harness import Harness, image, noise

from skelarm_recording import RecordingWarning, WriteError, open_recording
from skelarm_recording.errors import DamageError
from skelarm_recording.formats.bag.reading.reader import Bag
from skelarm_recording.writing.recovery.recover import recover

pytestmark = [
    pytest.mark.slow,
    pytest.mark.faults,
    pytest.mark.filterwarnings('ignore::skelarm_recording.RecordingWarning'),
]

#: Within these calls the recorder has not begun, and a kill leaves nothing to open.
FIRST_COMMIT_CALLS = 10

# Forks a recorder for each line of input. The child kills itself at the nth call that touches the
# disk, having written only a share of that call's bytes. It reports each step that is durable.
VICTIMS = """
import itertools, os, signal, sys
import numpy.ma, numpy.random, yaml  # Once, and not in each child.
from pathlib import Path
from support.harness import *
from skelarm_recording.writing.recovery.recover import recover
from skelarm_recording import files
from skelarm_recording.formats.lac import members

def arm(fatal, share):
    calls = itertools.count()
    def guard(function, tear=None):
        def guarded(*arguments, **options):
            if next(calls) == fatal:
                if tear:
                    tear(*arguments)
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)
        return guarded
    def tear(descriptor, data):
        os.write(descriptor, data[:int(len(data) * share)])
    files.write_all = guard(files.write_all, tear)
    members.IndexedMembers.packed = guard(members.IndexedMembers.packed)
    for owner, names in ((os, 'fsync link'), (Path, 'rename unlink rmdir')):
        for name in names.split():
            setattr(owner, name, guard(getattr(owner, name)))
    return calls

for line in sys.stdin:
    verb, fatal, share, folder = line.strip().split(' ', 3)
    if not os.fork():
        calls = arm(-1 if verb == 'close' else int(fatal), float(share))
        if verb == 'recover':
            recover(Path(folder))
        else:
            harness = Harness(Path(folder), formats=('sklog', 'lac', 'mcap'))
            for step in range(6):
                harness.at(1 + step / 4).send('/image_raw', image(noise(step)))
                harness.move(1 + step / 4, 1.25 + step / 4).settle()
                print('durable', step + 1, flush=True)
            if verb == 'close':
                arm(int(fatal), float(share))
            harness.recorder.stop()()
        print('calls', next(calls), flush=True)
        os._exit(0)
    print('ended', os.wait()[1], flush=True)
"""


@pytest.fixture(scope='module')
def victim(project):
    path = os.pathsep.join([str(project / 'test'), *sys.path])
    pipes = {'stdin': subprocess.PIPE, 'stdout': subprocess.PIPE, 'text': True, 'bufsize': 1}
    environment = {**os.environ, 'PYTHONPATH': path, 'OPENBLAS_NUM_THREADS': '1'}
    with subprocess.Popen([sys.executable, '-c', VICTIMS], env=environment, **pipes) as server:

        def run(verb, folder, fatal=-1, share=0.0):
            print(verb, fatal, share, folder, file=server.stdin)
            said = {'durable': 0}
            while 'ended' not in said:
                key, value = server.stdout.readline().split()
                said[key] = int(value)
            return said

        yield run


def assert_holds(run, steps, lacking=0):
    """Check that a recording has at least so many quarter seconds, and nothing wrong.

    The messages of the last `lacking` frames may be gone, and their joints are then held.
    """
    if steps:
        assert len(run) >= steps * 12.5
    if len(run):
        expected = 1 + np.arange(len(run)) / 50
        assert_allclose(run.channel('q')[: -1 - lacking, 0], expected[: -1 - lacking])
        assert_allclose(run.times, expected - 1, atol=1e-12)
    if run.format != 'sklog':
        positions = (
            [m.values['position'][0] for m in run.messages('/joint_states')] if len(run) else []
        )
        assert_allclose(positions, 1 + np.arange(len(positions)) / 100)
        assert len(positions) >= max(25 * steps, 2 * (len(run) - lacking) - 3)
        # An image is committed once it is encoded, which settle() waits for.
        pictures = list(run.cameras.get('/image_raw', ()))
        assert len(pictures) >= steps
        assert all((picture == noise(step)).all() for step, picture in enumerate(pictures))


def assert_recovered(folder, steps):
    assert {path.name for path in folder.iterdir()} - {'run.mcap'} == {'run.lac', 'run.sklog.npz'}
    with warnings.catch_warnings():
        warnings.simplefilter('error')
        archive, state_log = (open_recording(folder / n) for n in ('run.lac', 'run.sklog.npz'))
        assert_holds(archive, steps)
        assert_holds(state_log, steps)
    if (folder / 'run.mcap').exists() and archive.recorded_log:
        with Bag(folder / 'run.mcap') as bag:
            bagged = [(topic, data) for topic, _, data in bag.read(bag.topics)]
        assert not bag.damage
        assert sorted(bagged) == sorted((m.topic, m.data) for m in archive.messages())
    with tarfile.open(folder / 'run.lac') as tar:
        assert (
            tar.extractfile('frames.csv').read().count(b'\n')
            == len(archive) + 1
            == len(state_log) + 1
        )


def test_a_kill_at_any_of_100_points_loses_nothing_that_was_committed(victim, tmp_path, run_cli):
    calls = victim('record', tmp_path / 'whole')['calls']
    dice = random.Random(1)
    kills = 0
    # Threads sync as they happen to meet, so a run may end before its fatal call.
    for trial in range(200):
        folder = tmp_path / str(trial)
        said = victim('record', folder, dice.randrange(FIRST_COMMIT_CALLS, calls), dice.random())
        assert_holds(open_recording(folder / 'run'), said['durable'])
        if trial % 3 == 0 and (folder / 'run.unfinished').exists():
            victim('recover', folder / 'run.unfinished', dice.randrange(40), dice.random())
        recovery = run_cli('recover', folder / 'run')
        assert recovery.code == 0, (trial, recovery.err)
        assert_recovered(folder, said['durable'])
        kills += said['ended'] == signal.SIGKILL
        if kills == 100:
            break
    assert kills == 100


def test_a_kill_at_every_step_of_closing_loses_nothing(victim, tmp_path, run_cli):
    states = set()
    for fatal in range(200):
        folder = tmp_path / str(fatal)
        said = victim('close', folder, fatal, 0.5)
        states.add(frozenset(path.name for path in folder.rglob('*')))
        assert_holds(open_recording(folder / 'run'), 6)
        assert run_cli('recover', folder / 'run').code == 0, fatal
        assert_recovered(folder, 6)
        if said['ended'] != signal.SIGKILL:
            break
    assert fatal < 199
    assert len(states) >= 4, 'the kills should find the files made, moved and cleared away'


@pytest.mark.parametrize('killed', [('record', 90), ('close', 0)])
def test_a_recovery_can_be_killed_at_every_step_and_rerun(victim, tmp_path, killed):
    crashed = tmp_path / 'crashed'
    steps = victim(killed[0], crashed, killed[1])['durable']
    assert steps >= 2
    for fatal in range(200):
        folder = shutil.copytree(crashed, tmp_path / str(fatal))
        if victim('recover', folder / 'run.unfinished', fatal)['ended'] != signal.SIGKILL:
            break
        if (folder / 'run.unfinished').exists():
            recover(folder / 'run.unfinished')
        assert_recovered(folder, steps)
    assert 10 < fatal < 199


def sizes_in(folder):
    return {path.name: path.stat().st_size for path in folder.rglob('*') if path.is_file()}


@pytest.fixture
def crashed(tmp_path):
    """A copy of a recording in progress, and the sizes of its files after each step."""
    harness = Harness(tmp_path / 'live')
    sizes = []
    for step in range(6):
        harness.at(1 + step / 4).send('/image_raw', image(noise(step)))
        harness.move(1 + step / 4, 1.25 + step / 4).settle()
        sizes.append(sizes_in(harness.writer.folder))
    folder = shutil.copytree(harness.writer.folder, tmp_path / 'copy' / 'run.unfinished')
    harness.recorder.discard()
    return folder, sizes


def test_a_flipped_bit_in_a_version_1_journal_costs_only_the_rows_of_its_commit(project, tmp_path):
    folder = project / 'test' / 'golden' / 'robot_journal_v1.unfinished'
    folder = shutil.copytree(folder, tmp_path / folder.name)
    damaged = bytearray((folder / 'journal').read_bytes())
    damaged[len(damaged) // 10] ^= 4
    (folder / 'journal').write_bytes(damaged)
    with pytest.raises(DamageError, match='journal is damaged') as raised:
        recover(folder)
    run = open_recording(raised.value.paths[-1])
    assert len(run) == 8
    assert run.table('/imu')['frame'].max() == 7


def test_an_unfinished_recording_opens_with_a_warning_and_is_pointed_out(crashed, run_cli):
    folder, _ = crashed
    for name in ('run', 'run.lac', 'run.sklog.npz', 'run.unfinished', '.'):
        with pytest.warns(RecordingWarning, match='unfinished'):
            assert not open_recording(folder.parent / name).metadata.complete
    shown = run_cli('info', folder)
    assert shown.code == 0
    assert '6 images' in shown.out
    assert 'run recover' in shown.err
    harness = Harness(folder.parent)
    assert harness.warnings(f'recover {folder}')
    assert 'run_2.lac' in harness.recorder.files[1]
    harness.recorder.discard()


def test_recover_to_another_place_leaves_the_folder_and_overwrites_nothing(
    crashed, tmp_path, run_cli
):
    folder, sizes = crashed
    assert run_cli('recover', folder, '-o', f'{tmp_path}/other/').code == 0
    assert_recovered(tmp_path / 'other', 6)
    assert sizes_in(folder) == sizes[-1]
    again = run_cli('recover', folder, '-o', tmp_path / 'other' / 'run')
    assert again.code == 1
    assert 'not overwritten' in again.err


def test_a_name_taken_meanwhile_is_not_overwritten(crashed):
    folder, _ = crashed
    (folder.parent / 'run.lac').write_text('mine')
    assert [path.name for path in recover(folder)] == ['run.sklog.npz', 'run_2.lac']
    assert (folder.parent / 'run.lac').read_text() == 'mine'


def test_a_running_recording_can_be_read_but_not_recovered(tmp_path):
    harness = Harness(tmp_path).move(1, 2)
    harness.settle()
    with pytest.warns(RecordingWarning, match='still being recorded'):
        assert len(harness.open('run')) == 51
    with pytest.raises(WriteError, match='in use'):
        recover(tmp_path / 'run.unfinished')
    assert len(harness.save().table('/joint_states')) == 100

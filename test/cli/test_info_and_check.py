"""``info`` and ``check``."""

import json
import shutil
import subprocess

import pytest
from support.harness import Harness, image, noise


@pytest.fixture(scope='module')
def folder(tmp_path_factory):
    """Joints at 100 Hz for 4 s, and a 10 Hz camera that is silent for 1.5 s."""
    harness = Harness(tmp_path_factory.mktemp('checked'), description='red \x1b[31m')
    for step in range(40):
        if not 10 < step < 25:
            harness.at(1 + step / 10).send('/image_raw', image(noise(step)))
        harness.move(1 + step / 10, 1.1 + step / 10)
    harness.send('/robot_description', {'data': ''})
    harness.recorder.stop()()
    return harness.folder


def test_info_describes_the_run_and_its_health(folder, run_cli):
    code, out, _ = run_cli('info', folder / 'run.lac')
    assert code == 0
    assert '201 at 50 Hz' in out
    assert '26 images, 32x24 rgb8' in out
    assert '/image_raw went silent from 1.00 s to 2.50 s' in out
    assert '\x1b' not in out


def test_info_json_has_the_same_health_for_both_files(folder, run_cli):
    archive, state_log = (
        json.loads(run_cli('info', '--json', folder / name).out)
        for name in ('run.lac', 'run.sklog.npz')
    )
    assert archive['health'] == state_log['health']
    assert archive['channels'] == state_log['channels']
    assert archive['health']['topics']['/joint_states']['received'] == 400


@pytest.mark.parametrize(
    ('flags', 'fault'),
    [
        ('', ''),
        (
            '--require /joint_states --require *image* --min-rate joint_states=100 --max-gap 1.5',
            '',
        ),
        ('--min-rate 100 --min-rate /image_raw=6', ''),
        ('--require /joint_states,/imu', '/imu is required'),
        ('--min-rate /imu=1', '/imu is required'),
        ('--min-rate 50', '/image_raw came at 6.41 Hz'),
        ('--max-gap 0.5', '/image_raw has a gap of 1.5 s'),
        ('--min-duration 5', 'it lasts 4 s'),
    ],
)
def test_check_applies_each_threshold(folder, run_cli, flags, fault):
    code, out, _ = run_cli('check', folder, *flags.split())
    assert code == bool(fault)
    assert fault in out
    assert f'{2 * code} of 2 are bad' in out


def test_check_counts_missing_messages_against_max_drops(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 2)
    harness.deliver({'/joint_states': {'lost': 3}})
    harness.save()
    assert '3 lost' in run_cli('check', tmp_path / 'run', '--max-drops', 2).out
    assert run_cli('check', tmp_path / 'run', '--max-drops', 3).code == 0


def test_check_notes_that_a_trim_may_lack_the_messages_that_its_source_lost(tmp_path, run_cli):
    harness = Harness(tmp_path).move(1, 3)
    harness.deliver({'/joint_states': {'lost': 3}})
    harness.save()
    assert run_cli('convert', tmp_path / 'run.lac', tmp_path / 'cut.lac', '--end', 1).code == 0
    code, out, _ = run_cli('check', tmp_path / 'cut.lac')
    assert code == 0
    assert 'note: /joint_states may lack messages: its source had 3 lost' in out


@pytest.fixture
def flipped(folder, tmp_path):
    """The path of an archive with one wrong bit in its middle."""
    damaged = bytearray((folder / 'run.lac').read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / 'a.lac').write_bytes(damaged)
    return tmp_path / 'a.lac'


@pytest.mark.slow
def test_check_finds_damage_that_opening_does_not_and_goes_on(folder, flipped, tmp_path, run_cli):
    (tmp_path / 'b.lac').touch()
    shutil.copy(folder / 'run.lac', tmp_path / 'c.lac')
    Harness(tmp_path, output=str(tmp_path / 'd'), formats=('lac',)).recorder.stop()()
    code, out, _ = run_cli('check', tmp_path, '--jobs', 2)
    assert code == 1
    assert 'damaged' in out
    assert 'the file is empty' in out
    assert 'it is empty' in out
    assert f'ok  {tmp_path}/c.lac' in out
    assert '3 of 4 are bad' in out


def test_recover_rescues_what_a_wrong_bit_has_spared(flipped, tmp_path, run_cli):
    assert run_cli('recover', flipped).code == 0
    rescued = json.loads(run_cli('info', '--json', tmp_path / 'a-recovered.lac').out)
    assert rescued['cameras']['/image_raw']['images'] == 25
    assert rescued['frames'] == 201


def test_check_measures_a_file_that_has_no_health_report(shared, run_cli):
    reach = shared / 'reference' / 'sklog' / 'reach.sklog.npz'
    assert run_cli('check', reach, '--require', '/joint_states', '--min-rate', 1).code == 0
    assert run_cli('check', reach, '--min-rate', 10_000).code == 1


@pytest.mark.parametrize('verb', ['info', 'check', 'recover'])
def test_a_missing_or_foreign_file_is_named(tmp_path, run_cli, verb):
    (tmp_path / 'photo.gif').write_bytes(b'GIF89a')
    for name, cause in (('gone.lac', 'no such file'), ('photo.gif', 'not a recording')):
        code, out, err = run_cli(verb, tmp_path / name)
        assert code == 1
        assert f'{name}: {cause}' in out + err


@pytest.mark.parametrize(
    'member',
    [
        'skelarm_recording/grid/*',
        'cameras/*/grayscale/*',
        'custom/joint*',
        'cut custom/joint*',
        'cut cameras/*/*/*',
    ],
)
def test_check_finds_what_an_unpacked_archive_has_lost(folder, tmp_path, run_cli, member):
    subprocess.run(['tar', '-xzf', folder / 'run.lac', '-C', tmp_path], check=True)
    assert run_cli('check', tmp_path).code == 0
    path = max(tmp_path.glob(member.removeprefix('cut ')))
    if member.startswith('cut'):
        path.write_bytes(b''.join(path.read_bytes().splitlines(keepends=True)[:3]))
    else:
        path.unlink()
    assert run_cli('check', tmp_path).code == 1


def test_check_finds_a_missing_part(tmp_path, run_cli):
    Harness(tmp_path, split_duration=1, formats=('lac',)).move(1, 4).recorder.stop()()
    assert run_cli('check', tmp_path).code == 0
    (tmp_path / 'run-part2.lac').unlink()
    assert all('part 2, which' in run_cli('check', p).out for p in (tmp_path, tmp_path / 'run'))
    assert run_cli('check', tmp_path / 'run-part3.lac').code == 0


def test_recover_fails_on_a_broken_file_that_it_cannot_mend(folder, tmp_path, run_cli):
    (tmp_path / 'cut.sklog.npz').write_bytes((folder / 'run.sklog.npz').read_bytes()[:999])
    code, _, err = run_cli('recover', tmp_path / 'cut.sklog.npz')
    assert code == 1
    assert 'cut.sklog.npz' in err
    assert run_cli('recover', folder / 'run').code == 0

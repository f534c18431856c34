import os
import signal

import numpy as np
import pytest
from support.processes import wait_until

from skelarm_recording import Recording, open_recording
from skelarm_recording.demo import arm
from skelarm_recording.demo.checking import first_difference, recorded_difference
from skelarm_recording.recording.frames import ArrayFrames


def test_the_demo_records_replays_and_overwrites_nothing(spawn, tmp_path):
    (tmp_path / 'demo.lac').write_text('mine')
    demo = spawn('skelarm_recording', 'demo', cwd=tmp_path)
    assert demo.finish(120) == 0
    assert 'Every field and pixel' in demo.output
    assert (tmp_path / 'demo.lac').read_text() == 'mine'
    with open_recording(tmp_path / 'demo_2-incident.lac') as incident:
        ((time, text),) = incident.marks.values
        torque = incident.to_dataframe().set_index('time')['tau.shoulder']
        assert text in demo.output
        assert torque[time - 0.05 : time + 0.1].max() > 14
    with open_recording(tmp_path / 'demo_2.sklog.npz') as recording:
        assert np.nanmax(recording.channel('q')) - np.nanmin(recording.channel('q')) > 1


def test_the_demo_gives_the_cause_when_the_recorder_fails(spawn, tmp_path):
    (tmp_path / 'file').touch()
    demo = spawn('skelarm_recording', 'demo', '-o', tmp_path / 'file' / 'run')
    assert demo.finish() == 1
    assert 'exited with code 1' in demo.output
    assert f'{tmp_path}/file' in demo.output
    assert 'Traceback' not in demo.output


def test_a_terminated_demo_leaves_no_process(spawn, tmp_path):
    demo = spawn('skelarm_recording', 'demo', cwd=tmp_path)
    wait_until(lambda: list(tmp_path.iterdir()), 60)
    assert demo.stop(signal.SIGTERM) == 130
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)


@pytest.mark.slow
def test_the_check_finds_files_that_differ_from_the_simulation(demo_run, monkeypatch):
    archive, log = (open_recording(demo_run / name) for name in ('run.lac', 'run.sklog.npz'))
    assert recorded_difference(archive, log) == ''

    channels = {name: log.channel(name) for name in ('q', 'q_age')}
    channels['q'][70, 1] += 1e-12
    changed = Recording(ArrayFrames(log.times, channels), log.metadata)
    assert recorded_difference(archive, changed) == 'q in frame 70 of the state log'

    monkeypatch.setattr(arm, 'GRAVITY', 9.8)
    assert '/joint_states' in recorded_difference(archive, log)


def test_the_check_finds_one_wrong_pixel_or_a_lost_message(demo_run):
    with open_recording(demo_run / 'run.lac') as archive:
        images = [message.values for message in archive.messages('/camera/image_raw')]
    wrong = {**images[2], 'data': images[2]['data'].copy()}
    wrong['data'][1000] ^= 1
    assert first_difference(images[:3], [*images[:2], wrong]) == 'data of message 2'
    assert first_difference(images[:3], images[:2]) == '2 messages in place of 3'

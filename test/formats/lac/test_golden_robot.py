"""A mixed robot, as each released version of the archive and the journal stored it."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import mixed_robot

from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.writing.recovery import recover


def assert_whole(run):
    assert [(m.topic, m.receive_ns, m.data) for m in run.messages()] == [*mixed_robot.messages()]
    steps = np.arange(mixed_robot.STEPS)
    assert_allclose(run.times, steps / 20)
    assert_allclose(run.channel('q'), steps[:, None] + [0, 1 / 7])
    assert_allclose(run.table('/imu')['angular_velocity.x'], steps)
    assert run.camera('/cam/image_raw')[5][0, 0].tolist() == [5, 5, 5]
    assert run.camera('/cam/image_raw').info['width'] == 2
    assert_allclose(run.clouds['/points'][3]['x'].ravel(), 3 + np.arange(0, 12, 3) / 7, 1e-6)
    assert run.metadata.description == 'golden robot' and run.topics['/tf_static'].latched


@pytest.mark.parametrize('version', [1, 2])
def test_the_archive_opens_whole(project, version):
    with open_recording(project / 'test' / 'golden' / f'robot_archive_v{version}.lac') as run:
        assert_whole(run)
        run.verify()
        assert not run.warnings


@pytest.mark.parametrize('version', [1, 2])
def test_the_unfinished_recording_opens_and_recovers_whole(project, tmp_path, version):
    folder = project / 'test' / 'golden' / f'robot_journal_v{version}.unfinished'
    folder = shutil.copytree(folder, tmp_path / folder.name)
    with pytest.warns(RecordingWarning, match='unfinished'), open_recording(folder) as run:
        assert_whole(run)
    state_log, archive, *bags = recover(folder)
    assert len(open_recording(state_log)) == mixed_robot.STEPS and len(bags) == version - 1
    assert_whole(open_recording(archive))
    for bag in map(open_recording, bags):
        assert sorted(m.data for m in bag.messages()) == sorted(
            m[2] for m in mixed_robot.messages()
        )

"""A mixed robot, as each released version of the archive, the journal and the log stored it."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import mixed_robot

from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.writing.recovery.recover import recover


def assert_whole(run):
    assert [(m.topic, m.receive_ns, m.data) for m in run.messages()] == [*mixed_robot.messages()]
    steps = np.arange(mixed_robot.STEPS)
    assert_allclose(run.times, steps / 20)
    assert_allclose(run.channel('q'), steps[:, None] + [0, 1 / 7])
    assert_allclose(run.table('/imu')['angular_velocity.x'], steps)
    assert run.camera('/cam/image_raw')[5][0, 0].tolist() == [5, 5, 5]
    assert run.camera('/cam/image_raw').info['width'] == 2
    assert_allclose(run.clouds['/points'][3]['x'].ravel(), 3 + np.arange(0, 12, 3) / 7, 1e-6)
    assert run.metadata.description == 'golden robot'
    assert run.topics['/tf_static'].latched


@pytest.mark.parametrize('version', [1, 2, 3])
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
    assert len(open_recording(state_log)) == mixed_robot.STEPS
    assert len(bags) == version - 1
    assert_whole(open_recording(archive))
    for bag in map(open_recording, bags):
        assert sorted(m.data for m in bag.messages()) == sorted(
            m[2] for m in mixed_robot.messages()
        )


def test_version_3_has_each_messages_send_time_and_sequence_number(project):
    with open_recording(project / 'test' / 'golden' / 'robot_archive_v3.lac') as run:
        found = [(m.sent_ns - m.receive_ns, m.sequence) for m in run.messages('/imu')]
    assert found == [(1_700_000_000 * 10**9, step + 1) for step in range(mixed_robot.STEPS)]


def recovered(project, tmp_path, run_cli, case):
    golden = project / 'test' / 'golden' / 'unfinished_log_v1' / case
    folder = shutil.copytree(golden, tmp_path / case)
    said = run_cli('recover', folder)
    assert said.code == 0, said.err
    assert not list(folder.glob('*.unfinished')), said.err
    return open_recording(folder / 'run')


@pytest.mark.parametrize('case', ['default_files', 'black_box'])
def test_a_log_of_version_1_recovers_whole(project, tmp_path, run_cli, case):
    with recovered(project, tmp_path, run_cli, case) as run:
        assert_whole(run)
        assert run.marks.values.tolist() == [[0.3, 'bump']]


def test_an_unfinished_bag_beside_a_log_of_version_1_recovers_whole(project, tmp_path, run_cli):
    with recovered(project, tmp_path, run_cli, 'mcap_alone') as run:
        assert sorted(m.data for m in run.messages()) == sorted(
            m[2] for m in mixed_robot.messages()
        )
        assert run.marks.values.tolist() == [[0.3, 'bump']]


def test_a_python_recorders_log_of_version_1_recovers_whole(project, tmp_path, run_cli):
    with recovered(project, tmp_path, run_cli, 'python_recorder') as run:
        assert run.channel('speed').tolist() == [0, 0.5, 1]
        assert run.table('notes')['text'].tolist() == [f'é,"{frame}"' for frame in range(3)]
        assert [image[0, 0] for image in run.camera('front')] == [0, 1, 2]

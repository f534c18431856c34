import dataclasses

import numpy as np
import pytest
from support.played import TOPICS, joints, pose, static_frame
from support.rig import import_values

from skelarm_recording import Recording, open_recording
from skelarm_recording.conversion import streamed_log
from skelarm_recording.messages.values import to_json
from skelarm_recording.model.frames import ArrayFrames
from skelarm_recording.recorder.settings import RecorderSettings


def assert_streams_as_indexed(recording, monkeypatch, window):
    monkeypatch.setattr(streamed_log, 'WINDOW_FRAMES', window)
    streamed, whole = streamed_log.log_for_one_pass(recording), recording.log
    assert streamed is not whole
    assert streamed.topics == whole.topics
    assert [*map(streamed.count, whole.topics)] == [*map(whole.count, whole.topics)]
    found, expected = (
        [
            (m.topic, m.frame, m.receive_ns, m.time_ns, to_json(m.values))
            for m in log.read(log.topics)
        ]
        for log in (streamed, whole)
    )
    assert found == expected


@pytest.mark.parametrize('window', [1, 7])
@pytest.mark.parametrize('latched', [False, True])
@pytest.mark.parametrize('poses', [[204], [204, 457]])
def test_windows_give_the_messages_of_the_whole(tmp_path, monkeypatch, window, latched, poses):
    sent = [static_frame(-5, 'lidar'), *map(joints, (0, 33, 66, 600)), *map(pose, poses)]
    topics = {entry[0]: TOPICS[entry[0]] for entry in sent}
    topics['/pose'] = dataclasses.replace(topics['/pose'], latched=latched)
    path, ordered = tmp_path / 'run.sklog.npz', sorted(sent, key=lambda entry: entry[1])
    import_values({'sklog': path}, topics.values(), ordered, RecorderSettings(rate=100.0))
    with open_recording(path) as recording:
        assert_streams_as_indexed(recording, monkeypatch, window)


def test_the_demo_robot_streams_as_it_is_indexed(demo_run, monkeypatch):
    with open_recording(demo_run / 'run.sklog.npz') as recording:
        assert_streams_as_indexed(recording, monkeypatch, 16)


def test_plain_channels_may_start_late_and_time_may_stall_or_fall_back(monkeypatch):
    times = [0, 0.1, 0.1, 0.1, 0.3, 0.2, 0.25, 0.4]
    channels = {'q': np.arange(16.0).reshape(8, 2), 'late': np.r_[[np.nan] * 5, 1, 2, 3]}
    monkeypatch.setattr(streamed_log, 'WINDOW_FRAMES', 2)
    recording = Recording(ArrayFrames(times, channels))
    streamed = streamed_log.log_for_one_pass(recording)
    for name in ('/joint_states', '/late'):
        found, expected = (
            [(m.receive_ns, to_json(m.values)) for m in log.read([name])]
            for log in (streamed, recording.log)
        )
        assert (found, streamed.count(name)) == (expected, len(expected))

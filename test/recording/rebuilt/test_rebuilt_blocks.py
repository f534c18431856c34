import dataclasses
import tracemalloc

import numpy as np
import pytest
from support.harness import import_values
from support.played import TOPICS, joints, pose, static_frame

from skelarm_recording import FormatError, Recording, open_recording
from skelarm_recording.messages.values import to_json
from skelarm_recording.recording.frames import ArrayFrames, FrameBlock, Frames
from skelarm_recording.writing.settings import RecorderSettings


def in_blocks(recording, rows):
    """Return the same recording, whose frames come so many at a time."""
    numbers, times, channels = recording.grid.read(recording.channel_names)
    frames = ArrayFrames(times, channels, recording.channel_meta, numbers)
    frames.block_rows = lambda names: rows
    return Recording(frames, recording.metadata)


def described(messages):
    return [
        (m.topic, m.frame, m.receive_ns, m.time_ns, m.arrival, to_json(m.values)) for m in messages
    ]


def assert_blocks_give_the_whole(recording, rows):
    log, whole = (in_blocks(recording, count).log for count in (rows, len(recording)))
    assert log.topics == whole.topics
    assert log.span_ns() == whole.span_ns()
    assert [*map(log.count, whole.topics)] == [*map(whole.count, whole.topics)]
    expected = described(whole.read(whole.topics))
    assert described(log.read(log.topics)) == expected
    assert sorted(message[4] for message in expected) == list(range(len(expected)))
    first_ns, last_ns = whole.span_ns()
    for time_ns in (expected[len(expected) // 2][2], last_ns + 1, first_ns, last_ns):
        later = [message for message in expected if message[2] >= time_ns]
        assert described(log.read(log.topics, time_ns)) == later
        for name in log.topics:
            earlier = [m for m in expected if m[0] == name and m[2] < time_ns]
            assert described(log.before(name, time_ns)) == earlier[::-1]


@pytest.mark.parametrize('rows', [1, 7])
@pytest.mark.parametrize('latched', [False, True])
@pytest.mark.parametrize('poses', [[204], [204, 457]])
def test_blocks_give_the_messages_of_the_whole(tmp_path, rows, latched, poses):
    sent = [static_frame(-5, 'lidar'), *map(joints, (0, 33, 66, 600)), *map(pose, poses)]
    topics = {entry[0]: TOPICS[entry[0]] for entry in sent}
    topics['/pose'] = dataclasses.replace(topics['/pose'], latched=latched)
    path = tmp_path / 'run.sklog.npz'
    ordered = sorted(sent, key=lambda entry: entry[1])
    import_values({'sklog': path}, topics.values(), ordered, RecorderSettings(rate=100.0))
    with open_recording(path) as recording:
        assert_blocks_give_the_whole(recording, rows)


@pytest.mark.slow
def test_the_demo_robot_gives_the_same_messages_in_blocks(demo_run):
    with open_recording(demo_run / 'run.sklog.npz') as recording:
        assert_blocks_give_the_whole(recording, 16)


def test_plain_channels_may_start_late_and_time_may_stall_or_fall_back():
    times = [0, 0.1, 0.1, 0.1, 0.3, 0.2, 0.25, 0.4]
    channels = {'q': np.arange(16.0).reshape(8, 2), 'late': np.r_[[np.nan] * 5, 1, 2, 3]}
    recording = Recording(ArrayFrames(times, channels))
    streamed = in_blocks(recording, 2).log
    for name in ('/joint_states', '/late'):
        found, expected = (
            [(m.receive_ns, to_json(m.values)) for m in log.read([name])]
            for log in (streamed, recording.log)
        )
        assert found == expected
        assert streamed.count(name) == len(expected)


class CountingFrames(Frames):
    """One channel that counts its frames, made a block at a time."""

    def __init__(self, length):
        self.length = length
        self.shapes = {'n': ()}
        self.meta = {}
        self.blocks_read = 0
        self.is_damaged = False

    def blocks(self, names):
        for first in range(0, self.length, 1000):
            if self.is_damaged and first:
                raise FormatError('damaged')
            self.blocks_read += 1
            numbers = np.arange(first, first + 1000)
            yield FrameBlock(numbers, numbers * 1.0, dict.fromkeys(names, numbers * 1.0))


@pytest.mark.slow
def test_seeking_in_a_long_recording_holds_no_index_of_it():
    recording = Recording(CountingFrames(1_000_000))
    end_ns = 900_000 * 10**9
    tracemalloc.start()
    try:
        assert next(recording.log.read(['/n'], end_ns)).values == {'data': 900_000}
        assert next(recording.log.before('/n', end_ns)).values == {'data': 899_999}
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 2_000_000  # The frames' times alone would be 8 MB.


def test_seeking_forward_goes_on_from_the_last_place():
    frames = CountingFrames(10_000)
    log = Recording(frames).log
    frames.blocks_read = 0
    for frame in range(500, 10_000, 250):
        assert next(log.read(['/n'], frame * 10**9)).frame == frame
    assert frames.blocks_read == 10


def test_damage_is_an_error_on_every_pass():
    frames = CountingFrames(3000)
    log = Recording(frames).log
    frames.is_damaged = True
    for _ in range(2):
        with pytest.raises(FormatError, match='damaged'):
            list(log.read(['/n'], 1500 * 10**9))

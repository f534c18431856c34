"""The sampler gives what that of release 0.1.0 gave, however the messages are cut into drains."""

import json
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import streams
from support.harness import Harness

from skelarm_recording import open_recording

#: Where the old sampler departed from its own documentation, and what it did there.
CORRECTED = {
    # Of commands that shared a frame it took the last, and so lost the joints of the others.
    'clock stands, rate 0': ('0 grid joint_commands.position.c', '0 grid joint_commands.effort.c'),
    'clock stands, rate 29.97': (
        '0 grid joint_commands.position.c',
        '0 grid joint_commands.effort.c',
    ),
    # It left out images of frames that it kept, if the frame's joints were not yet due.
    'still, rate 0': ('0 messages /image_raw',),
    # Two late messages changed places, depending on when the clock was read.
    'late, rate 0': ('0 messages /pose',),
}


def recorded(folder, case, mean_drain):
    harness = Harness(folder, **streams.CASES[case][0])
    dice = random.Random(mean_drain)
    harness.topics.update(streams.TOPICS)
    for kind, *details in streams.events(case):
        if kind == 'clock':
            harness.at_ns(*details)
        elif kind == 'message':
            harness.send_bytes(*details)
        else:
            getattr(harness.recorder, kind)()
        if kind == 'message' and dice.random() < 1 / mean_drain:
            harness.recorder.queue.wait()
            harness.recorder.queue.sample_at = 0
    harness.recorder.stop()()
    parts = sorted(map(open_recording, folder.glob('*.lac')), key=lambda run: run.metadata.part)
    return streams.summary(parts)


@pytest.mark.slow
@pytest.mark.parametrize('mean_drain', [40, 10**6])
@pytest.mark.parametrize('case', streams.CASES)
def test_a_stream_gives_the_frozen_grid_messages_and_counts(project, tmp_path, case, mean_drain):
    with np.load(project / 'test' / 'golden' / 'sampling.npz') as frozen:
        expected = {key: np.array(value) for key, value in json.loads(bytes(frozen[case])).items()}
    found = recorded(tmp_path, case, mean_drain)
    assert {key[0] for key in found} == {key[0] for key in expected}
    if case.startswith('still'):  # An image is kept just when its frame is.
        assert {*found['0 messages /image_raw'][:, 2]} <= {
            *found['0 frames'],
            found['0 frames'][-1] + 1,
        }
    for key in found.keys() - expected.keys():  # A part may have a column before it has a value.
        assert 'grid' in key, key
        assert np.isnan(found[key]).all(), key
    for key, old in expected.items():
        if key in CORRECTED.get(case, ()):
            assert 'grid' in key or {*old[:, 0]} <= {*found[key][:, 0]}, key
        elif ' grid ' in key:
            assert_allclose(found[key], old, rtol=0, atol=1e-12, err_msg=key)
        elif 'messages' in key and key.endswith('/joint_states'):
            # Only those that reached a frame were kept then.
            assert {*map(tuple, old.tolist())} <= {*map(tuple, found[key].tolist())}, key
        else:
            assert_array_equal(found[key], old, key)

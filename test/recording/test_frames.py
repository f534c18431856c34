import math

import numpy as np
import pytest

from skelarm_recording.recording import frames
from skelarm_recording.recording.frames import ArrayFrames


@pytest.mark.parametrize('block_bytes', [48, 1 << 20])
@pytest.mark.parametrize(
    ('times', 'start', 'end', 'rows'),
    [
        (range(6), 1.5, 3.5, [1, 2, 3, 4]),
        (range(6), 2, 3, [2, 3]),
        (range(6), 2, 2, [2]),
        (range(6), -9, -8, [0]),
        (range(6), 8, 9, [5]),
        (range(6), -math.inf, math.inf, [0, 1, 2, 3, 4, 5]),
        ([0, 1, 1, 2, 2, 3], 1, 2, [2, 3]),
        ([9, 2, math.nan, 0, 1, 3, 8], 1.5, 2.5, [1, 2, 3, 4, 5]),
        ([], 0, 1, []),
    ],
)
def test_a_window_has_the_frames_that_enclose_it(
    monkeypatch, block_bytes, times, start, end, rows
):
    monkeypatch.setattr(frames, 'BLOCK_BYTES', block_bytes)
    places = np.arange(len(times))
    window = ArrayFrames(times, {'a': places / 2}, numbers=places + 10).window(start, end)
    found = window.read(['a'])
    assert (found.numbers - 10).tolist() == (found.channels['a'] * 2).tolist() == rows
    np.testing.assert_array_equal(found.times, np.array(times)[rows])

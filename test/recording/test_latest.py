import numpy as np
import pytest

from skelarm_recording.recording.latest import latest_at


def by_loop(times, at):
    best = -1
    for index, time in enumerate(times):
        if time <= at and (best < 0 or time >= times[best]):
            best = index
    return best


@pytest.mark.parametrize('kind', ['integers', 'seconds', 'seconds with NaN'])
@pytest.mark.parametrize('is_sorted', [True, False])
def test_the_latest_item_is_the_one_that_a_loop_finds(kind, is_sorted):
    random = np.random.default_rng(0)
    for length in [*range(12)] * 5:
        times = random.integers(0, 8, length)
        at = np.arange(-1, 10)
        if is_sorted:
            times.sort()
        if kind != 'integers':
            times = times / 10
            at = np.append(at / 10, np.nan)
        if kind == 'seconds with NaN':
            times[random.random(length) < 0.3] = np.nan
        assert latest_at(times, at).tolist() == [by_loop(times, time) for time in at]


def test_seconds_are_compared_to_within_rounding_and_nanoseconds_exactly():
    assert latest_at(np.array([0, 0.1 + 0.2]), [0.3, 0.3 - 1e-8]).tolist() == [1, 0]
    assert latest_at(np.array([2**60, 2**60 + 1]), 2**60) == 0

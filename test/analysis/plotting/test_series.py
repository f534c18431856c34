import numpy as np
import pytest

from skelarm_recording.analysis.plotting import series
from skelarm_recording.series.lines import plot_window, unwrap


@pytest.mark.parametrize('seed', range(20))
def test_decimation_keeps_the_extremes_and_every_gap_where_they_are(seed):
    random = np.random.default_rng(seed)
    count = random.integers(200, 20_000)
    width = random.integers(20, 400)
    times = np.cumsum(random.uniform(0.005, 0.015, count))
    values = random.normal(size=count)
    peak, dip, gap = random.choice(count, 3, replace=False)
    values[[peak, dip, gap]] = 50, -50, np.nan
    window = plot_window(times, series.missing_frames(times), times[0], times[-1], width)
    points = window.points(values)
    pixel = (times[-1] - times[0]) / width
    assert len(points) == len(window.times) <= 3 * (width + 1)
    assert (np.diff(window.times) >= 0).all()
    assert np.nanmax(points) == 50
    assert np.nanmin(points) == -50
    for row, found in ((peak, points == 50), (dip, points == -50), (gap, np.isnan(points))):
        assert np.abs(window.times[found] - times[row]).max() <= pixel


def test_a_narrow_window_has_single_samples_and_a_break_for_missing_frames():
    times = np.delete(np.arange(1000) / 100, [503, 504])
    window = plot_window(times, series.missing_frames(times), 5.005, 5.055, 100)
    np.testing.assert_array_equal(window.points(times), [5, 5.01, 5.02, np.nan, 5.05, 5.06])


@pytest.mark.parametrize(('start', 'end'), [(-9, -5), (50, 60), (1, 1)])
@pytest.mark.parametrize('count', [0, 1, 500])
def test_a_window_beside_the_data_has_at_most_its_nearest_samples(start, end, count):
    times = np.arange(count) / 100
    window = plot_window(times, series.missing_frames(times), start, end, 1)
    assert len(window.points(times)) == len(window.times) == min(count, 1)


def held(stamps, latency=0.0):
    times = np.arange(1000) / 100
    latest = np.searchsorted(stamps + latency, times + 1e-9) - 1
    return times, np.where(latest < 0, np.nan, times - stamps[latest])


def test_a_source_is_silent_only_while_it_skips_its_usual_messages():
    stamps = np.arange(5, 90) / 10
    times, age = held(stamps[(stamps <= 3) | (stamps >= 6)])
    quiet = series.silent(times, age)
    assert quiet[[320, 599, 920, 999]].all()
    assert not quiet[:311].any()
    assert not quiet[600:901].any()


def test_slow_late_and_latched_sources_are_not_silent():
    for stamps, latency in ((np.arange(10.0), 0), (np.arange(100) / 10, 0.8), (np.zeros(1), 0)):
        assert not series.silent(*held(stamps, latency)).any()


def test_the_speed_of_held_positions_is_that_of_their_source():
    times, age = held(np.arange(100) / 10)
    x = 3 * (times - age)
    np.testing.assert_allclose(series.ground_speed(times, x, x * 4 / 3, age), 5)


def test_unwrapping_carries_on_across_a_gap():
    np.testing.assert_allclose(
        unwrap(np.array([np.nan, 3, np.nan, -3])), [np.nan, 3, np.nan, 2 * np.pi - 3]
    )


def test_resampling_does_not_bridge_gaps():
    theirs = np.array([0, 1, 2, 3, 9.0])
    values = np.array([0, 10, np.nan, 30, 90])
    times = np.array([-1, 0.5, 1, 1.5, 3, 6, 9, 9.1])
    found = series.resample(times, theirs, values, theirs == 3)
    np.testing.assert_array_equal(found, [np.nan, 5, 10, np.nan, 30, np.nan, 90, np.nan])


def test_silence_is_also_found_row_by_row_for_sources_of_different_rates():
    stamps = np.arange(100) / 10
    times, stopping = held(stamps[(stamps <= 3) | (stamps >= 6)])
    ages = np.stack([stopping, held(np.arange(10.0))[1], held(stamps, 0.8)[1]], 1)
    watch = series.SilenceDetector(3)
    quiet = np.array([watch.silent(*row) for row in zip(times, ages, strict=True)])
    assert np.flatnonzero(quiet[:, 0])[[0, -1]] == pytest.approx([351, 599], abs=1)
    assert not quiet[:, 1:].any()

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skelarm_recording.formats.lerobot import statistics


def expected(values, axis=0):
    named = {name: getattr(np, name)(values, axis) for name in ('min', 'max', 'mean', 'std')}
    return named | {name: np.quantile(values, q, axis) for name, q in statistics.QUANTILES.items()}


@pytest.mark.parametrize(('limit', 'tolerance'), [(1 << 16, 1e-9), (2000, 0.2)])
def test_statistics_gathered_in_pieces_are_those_of_the_whole(monkeypatch, limit, tolerance):
    monkeypatch.setattr(statistics, 'MAX_SAMPLE_ROWS', limit)
    values = np.random.default_rng(0).normal([0, 1e6], [1, 1e-3], (9001, 2))
    gathered = statistics.VectorStatistics()
    for piece in np.array_split(values, 13):
        gathered.add(piece)
    result = gathered.result()
    assert result['count'] == [9001]
    for name, value in expected(values).items():
        assert_allclose(result[name], value, rtol=0, atol=tolerance if name[0] == 'q' else 1e-7)


def test_image_statistics_are_per_colour_from_0_to_1():
    images = np.random.default_rng(0).integers([0, 50, 9], [256, 99, 10], (5, 40, 60, 3), np.uint8)
    result = statistics.image_statistics(sum(map(statistics.colour_counts, images)), 5)
    for name, value in expected(images.reshape(-1, 3) / 255).items():
        assert_allclose(result[name], value.reshape(3, 1, 1), atol=1 / 255)

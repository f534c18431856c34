"""Floats in a table are spelt exactly as Python spells them."""

import numpy as np
import pytest

from skelarm_recording.formats.lac.float_text import float_texts
from skelarm_recording.formats.lac.topic_columns import csv_rows

COUNT = 20_000


def with_neighbours(values):
    bits = np.array(values, np.float64).view(np.int64)
    return (bits[:, None] + np.arange(-20, 21)).view(np.float64).ravel()


def sizes(random, count):
    return 10 ** random.uniform(-5, 17, count) * random.choice([-1, 1], count)


KINDS = {
    'any size': sizes,
    'any bits': lambda random, count: np.frombuffer(random.bytes(8 * count)),
    'float32': lambda random, count: sizes(random, count).astype(np.float32).astype(float),
    'few digits': lambda random, count: np.array(
        [float(f'{value:.{n % 17}e}') for n, value in enumerate(sizes(random, count))]
    ),
    'few bits': lambda random, count: np.ldexp(
        random.integers(1, 2 ** random.integers(1, 54, count)), random.integers(-50, 0, count)
    ),
    'powers of ten': lambda *_: with_neighbours([float(f'1e{n}') for n in range(-5, 17)]),
    'powers of two': lambda *_: with_neighbours(2.0 ** np.arange(-15, 55)),
    'special': lambda *_: np.array([0.0, -0.0, np.nan, np.inf, -np.inf, 5e-324, *[0.3] * 9]),
}


@pytest.mark.filterwarnings('error')
@pytest.mark.parametrize('kind', KINDS)
def test_the_text_is_that_of_repr(kind):
    values = KINDS[kind](np.random.default_rng(0), COUNT)
    assert float_texts(values) == [repr(value) for value in values.tolist()]


def test_many_rows_at_once_give_the_lines_that_single_rows_do():
    random = np.random.default_rng(0)
    columns = [
        np.arange(300),
        random.normal(size=300).astype(np.float32),
        [f'{number}%s' for number in range(300)],
        random.normal(size=(300, 3)),
        random.random(300) < 0.5,
        np.resize([0.1, np.nan, -np.inf], 300),
        np.ones((300, 2)),
    ]
    lines = [csv_rows(columns, np.array([row])) for row in range(300)]
    assert csv_rows(columns, np.arange(300)) == '\n'.join(lines)
    assert csv_rows(columns, np.arange(0, 300, 2)) == '\n'.join(lines[::2])

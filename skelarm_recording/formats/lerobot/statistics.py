"""The statistics that LeRobot normalises features with, gathered in bounded memory."""

from __future__ import annotations

import numpy as np

QUANTILES = {'q01': 0.01, 'q10': 0.1, 'q50': 0.5, 'q90': 0.9, 'q99': 0.99}
#: Quantiles are exact up to this many rows, and beyond it those of an even sample of the rows.
MAX_SAMPLE_ROWS = 1 << 14
_SAMPLE_PIXELS_PER_SIDE = 64


class VectorStatistics:
    """The running statistics of each column of a feature."""

    def __init__(self) -> None:
        self._count = 0
        self._stride = 1
        self._sample: list[np.ndarray] = []

    def add(self, values: np.ndarray) -> None:
        """Add rows, of shape (n,) or (n, columns)."""
        rows = np.asarray(values, np.float64).reshape(len(values), -1)
        if not self._count:
            self._low = rows[0]
            self._high = rows[0]
            self._mean = self._squares = np.zeros(rows.shape[1])
        self._sample.append(rows[-self._count % self._stride :: self._stride].copy())
        # Merging deviations, not squares, keeps the spread of a joint that barely moves.
        mean = rows.mean(axis=0)
        total = self._count + len(rows)
        between = (mean - self._mean) ** 2 * (self._count * len(rows) / total)
        self._squares = self._squares + ((rows - mean) ** 2).sum(axis=0) + between
        self._mean = self._mean + (mean - self._mean) * (len(rows) / total)
        self._low = np.minimum(self._low, rows.min(axis=0))
        self._high = np.maximum(self._high, rows.max(axis=0))
        self._count = total
        while self._count > MAX_SAMPLE_ROWS * self._stride:
            self._sample = [np.concatenate(self._sample)[::2].copy()]
            self._stride *= 2

    def result(self) -> dict[str, list]:
        """Return the statistics by name."""
        quantiles = np.quantile(np.concatenate(self._sample), list(QUANTILES.values()), axis=0)
        spread = np.sqrt(self._squares / self._count)
        return _named([self._low, self._high, self._mean, spread, *quantiles], self._count)


def colour_counts(rgb8: np.ndarray) -> np.ndarray:
    """Return how often each level of each colour occurs among an even sample of the pixels."""
    return np.array([np.bincount(c, minlength=256) for c in _sample(rgb8).reshape(-1, 3).T])


def depth_counts(depth_mm: np.ndarray) -> np.ndarray:
    """Return the same for the one channel of a uint16 image."""
    return np.bincount(_sample(depth_mm).ravel(), minlength=1 << 16)[None]


def _sample(pixels: np.ndarray) -> np.ndarray:
    step = max(1, max(pixels.shape[:2]) // (2 * _SAMPLE_PIXELS_PER_SIDE))
    return pixels[::step, ::step]


def image_statistics(counts: np.ndarray, images: int) -> dict[str, list]:
    """Return the statistics of summed counts, of shape (channels, 1, 1). Colour is from 0 to 1."""
    levels = np.arange(counts.shape[1]) / (255 if len(counts) == 3 else 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    mean = shares @ levels
    spread = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    low = levels[(counts > 0).argmax(1)]
    high = levels[::-1][(counts[:, ::-1] > 0).argmax(1)]
    quantiles = [levels[(shares.cumsum(1) >= q).argmax(1)] for q in QUANTILES.values()]
    return _named([v.reshape(-1, 1, 1) for v in (low, high, mean, spread, *quantiles)], images)


def pooled(first: dict[str, list], second: dict[str, list]) -> dict[str, list]:
    """Return the statistics of two sets of images. The quantiles are only their weighted mean."""
    weights = first['count'] + second['count']
    both = {
        name: np.array([np.reshape(first.get(name, values), np.shape(values)), values])
        for name, values in second.items()
    }
    mean, *quantiles = (np.average(both[name], 0, weights) for name in ('mean', *QUANTILES))
    spread = np.sqrt(np.average(both['std'] ** 2 + (both['mean'] - mean) ** 2, 0, weights))
    return _named([both['min'].min(0), both['max'].max(0), mean, spread, *quantiles], sum(weights))


def _named(values: list[np.ndarray], count: int) -> dict[str, list]:
    names = ('min', 'max', 'mean', 'std', *QUANTILES)
    return {**{n: v.tolist() for n, v in zip(names, values, strict=True)}, 'count': [count]}

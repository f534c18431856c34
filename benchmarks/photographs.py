"""Images that compress as a camera's do."""

from __future__ import annotations

import numpy as np
from PIL import Image


def photographs(width: int, height: int, channels: int, count: int = 8) -> list[np.ndarray]:
    """Return views of one scene, with detail at every scale and sensor noise of sigma 2."""
    random = np.random.default_rng(0)
    size = (width + 4 * count, height)

    def layer(cells: int, smooth: bool = True) -> np.ndarray:
        coarse = random.standard_normal((cells * height // width + 1, cells)).astype(np.float32)
        method = Image.BICUBIC if smooth else Image.NEAREST
        return np.asarray(Image.fromarray(coarse).resize(size, method))

    # Amplitude falls with frequency as in natural scenes; the blocky layer gives hard edges.
    light = sum(layer(cells) * 55 / cells**0.5 for cells in (4, 8, 16, 32, 64, 128, 256))
    light = 120 + light + 15 * layer(13, smooth=False)
    scene = np.dstack([light + 12 * layer(9) for _ in range(channels)])
    views = (scene[:, 4 * index : 4 * index + width] for index in range(count))
    noisy = (np.rint(view + random.normal(0, 2, view.shape)).clip(0, 255) for view in views)
    return [np.ascontiguousarray(image.astype(np.uint8).squeeze()) for image in noisy]

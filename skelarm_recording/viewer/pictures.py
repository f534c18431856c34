"""Camera images as the page shows them."""

from __future__ import annotations

import io
import json
import math
from typing import NamedTuple

import numpy as np

from skelarm_recording.messages.images.pixels import to_rgb8
from skelarm_recording.viewer.query import Query, Reply, json_reply

#: Metres per count, by ROS's convention for depth.
_METRES = {'16UC1': 0.001, '32FC1': 1.0, '64FC1': 1.0}


def is_measured(pixels: np.ndarray, encoding: str) -> bool:
    """Return whether an image holds depths or other numbers that need a scale to be seen."""
    return pixels.ndim == 2 and pixels.dtype != np.uint8 and not encoding.startswith('bayer_')


class GreyScale:
    """The values that are black and white in all of a camera's images. Stray pixels set none."""

    def __init__(self, encoding: str) -> None:
        self._factor = _METRES.get(encoding, 1.0)
        self._unit = 'm' if encoding in _METRES else ''
        self._low = math.inf
        self._high = -math.inf

    def widen(self, pixels: np.ndarray) -> None:
        """Take in the values of an image."""
        some = pixels[:: 1 + len(pixels) // 128, :: 1 + pixels.shape[1] // 128]
        known = some[self._is_known(some)]
        if len(known):
            low, high = np.percentile(known, [1, 99]).tolist()
            self._low = min(self._low, 0 if self._unit else low)
            self._high = max(self._high, high)

    def _is_known(self, pixels: np.ndarray) -> np.ndarray:
        is_known = np.isfinite(pixels)
        if self._unit and pixels.dtype == np.uint16:
            is_known &= (pixels > 0) & (pixels < 65535)
        return is_known

    @property
    def range(self) -> tuple[float, float]:
        """The lowest and highest value, as stored."""
        return (self._low, self._high) if self._low <= self._high else (0.0, 1.0)

    @property
    def legend(self) -> tuple[float, float, str]:
        """What black and white stand for, and the unit."""
        low, high = self.range
        return low * self._factor, high * self._factor, self._unit

    def jpeg(self, pixels: np.ndarray, longest_side: int) -> bytes:
        """Render an image, with black where it has no value."""
        known = np.where(self._is_known(pixels), pixels, np.float32('nan'))
        return to_jpeg(to_rgb8(known, '', self.range), '', longest_side)

    def value_reply(self, query: Query, pixels: np.ndarray) -> Reply:
        """Send the value at ``x`` and ``y``, which are shares of the width and the height."""
        height, width = pixels.shape
        row = int(np.clip(query.number('y') * height, 0, height - 1))
        column = int(np.clip(query.number('x') * width, 0, width - 1))
        pixel = pixels[row, column : column + 1]
        value = float(pixel[0]) * self._factor if self._is_known(pixel)[0] else None
        return json_reply({'value': value, 'unit': self._unit})


def to_jpeg(pixels: np.ndarray, encoding: str, longest_side: int) -> bytes:
    """Render an image of any ROS `encoding` in colour, with at most `longest_side` pixels."""
    from PIL import Image

    picture = Image.fromarray(to_rgb8(pixels, encoding))
    # Shrinking by a whole factor takes a fraction of the time, and the browser does the rest.
    picture = picture.reduce(math.ceil(max(picture.size) / longest_side))
    output = io.BytesIO()
    picture.save(output, 'JPEG', quality=88)
    return output.getvalue()


class Showing(NamedTuple):
    """The times at which a camera shows one image, or none.

    Attributes
    ----------
    taken
        The image's time, or None if there is no image.
    until
        The time of the next: infinite after the last, and None while that is not known.
    step
        The usual seconds between the camera's images.
    """

    taken: float | None
    until: float | None
    step: float = 0.0

    def with_picture(self, jpeg: bytes, scale: GreyScale | None = None) -> Reply:
        """Send the picture. It is empty if the page has it."""
        return Reply(jpeg, 'image/jpeg', self._header(scale=scale and scale.legend))

    def without_picture(self, why: str) -> Reply:
        """Send the reason why there is no picture."""
        return Reply(b'', headers=self._header(missing=why[:500]))

    def _header(self, **more: object) -> dict[str, str]:
        # JSON has no infinity.
        until = None if self.until is None else min(self.until, 1e30)
        return {'X-Showing': json.dumps({**self._asdict(), 'until': until, **more})}

"""The messages behind a file's frames, which hold each source's last value and its age."""

from __future__ import annotations

import math

import numpy as np

#: Times that are worked out from ages are one if they are this close, in seconds.
SAME_MESSAGE_S = 1e-6


def is_new_sample(stamps: np.ndarray, previous: float = -math.inf) -> np.ndarray:
    """Mark the frames that show a message for the first time.

    Parameters
    ----------
    stamps
        Each frame's time less its age, in seconds; NaN before the first message.
    previous
        The last stamp of the frames before these.
    """
    with np.errstate(invalid='ignore'):
        is_held = np.abs(np.diff(stamps, prepend=previous)) < SAME_MESSAGE_S
    return np.isfinite(stamps) & ~is_held

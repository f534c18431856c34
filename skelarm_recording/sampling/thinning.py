"""Which messages and frames are left out: by the grid, ``camera_rate`` and ``on_static``."""

from __future__ import annotations

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.joint_columns import joint_groups

#: A camera's stamps may run this much early and still count for the next `camera_rate` period.
_CAMERA_SLACK_NS = 1_000_000


def mark_between_frames(batch: Batch, slots: np.ndarray) -> None:
    """Flag each joint message that a later one with the same names and frame replaces."""
    valid = np.flatnonzero(~batch.has(MessageFlag.MALFORMED))
    for rows in joint_groups(batch.columns).values():
        rows = valid[rows]
        rows = rows[np.lexsort((batch.arrival[rows], batch.time_ns[rows], slots[rows]))]
        is_replaced = (np.diff(batch.frame[rows]) == 0) & (np.diff(slots[rows]) == 0)
        batch.mark(MessageFlag.BETWEEN_FRAMES, rows[:-1][is_replaced])


def camera_periods(times_ns: np.ndarray, start_ns: int, rate: float) -> np.ndarray:
    """Return in which 1/`rate` s since the first frame each image falls."""
    elapsed_ns = times_ns - start_ns + _CAMERA_SLACK_NS
    return (elapsed_ns * float(rate) // NS_PER_S).astype(np.int64)


def mark_extra_images(
    batch: Batch, start_ns: int, rate: float, last_periods: dict[str, int]
) -> None:
    """Flag all images but the first of each period.

    Parameters
    ----------
    batch
        Images of one camera.
    start_ns
        The time of frame 0, from which the periods count.
    rate
        The most images per second.
    last_periods
        By camera, the period of the last image that was kept. It is brought up to date.
    """
    periods = camera_periods(batch.time_ns, start_ns, rate)
    last = last_periods.get(batch.topic.name, periods[0] - 1)
    taken = np.maximum.accumulate(np.append(last, periods))
    batch.mark(MessageFlag.THINNED, periods <= taken[:-1])
    last_periods[batch.topic.name] = int(taken[-1])


def frames_with_motion(
    positions: np.ndarray, kept: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the frames in which a joint moved, and the `kept` of the next call.

    Parameters
    ----------
    positions
        In rad or m, shape (frames, joints).
    kept
        Those of the last frame that was kept, which may have had fewer joints.
    tolerance
        The largest change of a joint that is no motion.
    """
    kept = np.append(kept, np.full(max(positions.shape[1] - len(kept), 0), np.nan))
    has_moved = np.zeros(len(positions), bool)
    for row, now in enumerate(positions):
        if ((np.abs(now - kept) > tolerance) | (np.isnan(now) != np.isnan(kept))).any():
            has_moved[row] = True
            kept = now
    return has_moved, kept.copy()

"""Which messages and frames give way to others."""

from __future__ import annotations

import numpy as np

from skelarm_recording.messages.batch import Batch, Flag
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.sampling.joint_columns import joint_groups

#: A camera's stamps may run this much early without missing their turn under `camera_rate`.
_CAMERA_SLACK_NS = 1_000_000


def mark_between_frames(batch: Batch, slots: np.ndarray) -> None:
    """Flag each joint message that a later one with the same names and frame replaces."""
    sound = np.flatnonzero(~batch.has(Flag.MALFORMED))
    for rows in joint_groups(batch.columns).values():
        rows = sound[rows]
        rows = rows[np.lexsort((batch.arrival[rows], batch.time_ns[rows], slots[rows]))]
        is_replaced = (np.diff(batch.frame[rows]) == 0) & (np.diff(slots[rows]) == 0)
        batch.mark(Flag.BETWEEN_FRAMES, rows[:-1][is_replaced])


def mark_extra_images(batch: Batch, start_ns: int, rate: float, turns: dict[str, int]) -> None:
    """Flag all images but the first of each 1/`rate` s. `turns` has each camera's last one."""
    own = ((batch.time_ns - start_ns + _CAMERA_SLACK_NS) * float(rate) // NS_PER_S).astype(
        np.int64
    )
    taken = np.maximum.accumulate(np.append(turns.get(batch.topic.name, own[0] - 1), own))
    batch.mark(Flag.THINNED, own <= taken[:-1])
    turns[batch.topic.name] = int(taken[-1])


def moved(
    positions: np.ndarray, kept: np.ndarray, tolerance: float
) -> tuple[np.ndarray, np.ndarray]:
    """Tell in which frames a joint has moved since the last such frame, and return that one."""
    kept = np.append(kept, np.full(max(positions.shape[1] - len(kept), 0), np.nan))
    has_moved = np.zeros(len(positions), bool)
    for row, now in enumerate(positions):
        if ((np.abs(now - kept) > tolerance) | (np.isnan(now) != np.isnan(kept))).any():
            has_moved[row], kept = True, now
    return has_moved, kept.copy()


def share_frames(makes_frame: np.ndarray, times_ns: np.ndarray, topics: np.ndarray) -> None:
    """Have a message leave its frame to the next, if that is of the same time and a new topic."""
    taken = set()
    for row in range(len(topics) - 1):
        taken.add(topics[row])
        is_shared = times_ns[row + 1] == times_ns[row] and topics[row + 1] not in taken
        if is_shared and makes_frame[row + 1]:
            makes_frame[row] = False
        elif makes_frame[row]:
            taken.clear()

"""A message's time: its stamp, unless that is missing or plainly on another clock."""

from __future__ import annotations

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.stamps import FOREIGN_NS, leading_times_ns
from skelarm_recording.messages.values import NS_PER_S

#: Data can outrun a simulator's ``/clock``, but nothing outruns the wall clock.
MAX_WALL_LEAD_NS = 2 * NS_PER_S
#: A stamp that is older than this on arrival does not tell when a recording begins.
MAX_START_AGE_NS = NS_PER_S


def set_times(
    batch: Batch,
    latest_ns: int | None,
    max_lead_ns: int,
    slack_ns: int,
    stamps: np.ndarray | None = None,
) -> int | None:
    """Set the times of stamped messages, flag faulty stamps, and return the last usable one.

    Parameters
    ----------
    batch
        Messages of one topic, which are changed.
    latest_ns
        What this returned for the topic's previous batch; None for its first.
    max_lead_ns
        A stamp that is further ahead of its receive time is on another clock.
    slack_ns
        A stamp is backward if it is more than this before the previous one.
    stamps
        The messages' stamps in nanoseconds, if they have been read already.
    """
    stamps = leading_times_ns(batch.payloads) if stamps is None else stamps
    leads = stamps - batch.receive_ns
    is_stamped = stamps != 0
    usable = is_stamped & (leads >= -FOREIGN_NS) & (leads <= max_lead_ns)
    if latest_ns is not None and len(stamps) and _are_in_order(stamps, usable, latest_ns):
        batch.time_ns = stamps
        return int(stamps[-1])
    foreign = is_stamped & ~usable
    if latest_ns is None and is_stamped.any():
        latest_ns = 0
        if batch.topic.latched:  # Its first message may have been stamped long before it was sent.
            first = is_stamped.argmax()
            usable[first] &= leads[first] >= -MAX_START_AGE_NS
            foreign[first] = False
    if not usable.all():
        batch.mark(MessageFlag.UNSTAMPED, ~is_stamped)
        batch.mark(MessageFlag.FOREIGN_CLOCK, foreign)
    rows = np.flatnonzero(usable)
    if not len(rows):
        return latest_ns
    used = stamps[rows]
    batch.time_ns[rows] = used
    previous = np.append(latest_ns or 0, used[:-1])
    batch.mark(MessageFlag.BACKWARD, rows[used < previous - slack_ns])
    return int(used[-1])


def set_lead_in_times(batch: Batch) -> None:
    """Give a video's repeated messages their stamps as times, where those are shortly before."""
    stamps = leading_times_ns(batch.payloads)
    ages_ns = batch.receive_ns - stamps
    is_usable = (stamps != 0) & (ages_ns >= 0) & (ages_ns <= FOREIGN_NS)
    batch.time_ns = np.where(is_usable, stamps, batch.receive_ns)


def _are_in_order(stamps: np.ndarray, usable: np.ndarray, latest_ns: int) -> bool:
    """Tell whether no stamp needs a flag. For a few items, counting is quicker than ``all``."""
    return (
        np.count_nonzero(usable) == len(stamps)
        and stamps[0] >= latest_ns
        and not np.count_nonzero(stamps[1:] < stamps[:-1])
    )

"""What is dropped when messages come faster than the disk takes them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.sampling.drain import Drain

#: How full the queue may be for an image, a cloud or another large message to be taken.
_BULKY_SHARE = 0.7
#: The same for a small message, and for joints, which are thus the last to be dropped.
_OTHER_SHARE = 0.85
_JOINT_SHARE = 1.0
_LARGE_MESSAGE_BYTES = 1 << 16


def shed_overload(
    drain: Drain, held_bytes: float, capacity_bytes: float, spillable_bytes: float = 0
) -> tuple[Drain, int]:
    """Return a copy of a drain with what fits in a queue, and how many messages were dropped.

    Parameters
    ----------
    held_bytes, capacity_bytes
        What the queue holds now, and the most that it may.
    spillable_bytes
        What it holds besides that is on disk already. This keeps out only bulky messages.
    """
    if held_bytes + spillable_bytes + drain.size <= _BULKY_SHARE * capacity_bytes:
        return replace(drain), 0
    # A black box and a run may both have the drain.
    kept = replace(drain, batches=[], losses=defaultdict(Counter, drain.losses))
    dropped = 0
    for batch in sorted(drain.batches, key=_share, reverse=True):
        share = _share(batch)
        room = share * capacity_bytes - held_bytes
        if share == _BULKY_SHARE:
            room -= spillable_bytes
        fitting = batch
        if batch.size > room:
            sizes = np.cumsum([len(payload) + OVERHEAD_BYTES for payload in batch.payloads])
            fitting = batch.where(sizes <= room)
        if len(fitting):
            kept.batches.append(fitting)
        if len(fitting) < len(batch):
            losses = kept.losses[batch.topic.name].copy()
            losses['dropped'] += len(batch) - len(fitting)
            kept.losses[batch.topic.name] = losses
        held_bytes += fitting.size
        dropped += len(batch) - len(fitting)
    return kept, dropped


def _share(batch: Batch) -> float:
    if batch.topic.type == JOINT_STATE:
        return _JOINT_SHARE
    is_bulky = batch.topic.is_bulky or batch.size > _LARGE_MESSAGE_BYTES * len(batch)
    return _BULKY_SHARE if is_bulky else _OTHER_SHARE

"""What is dropped when messages come faster than the disk takes them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.sampling.drain import Drain

#: How full the queue may be for an image, cloud or other large message to be taken; for a small
#: message; and for joints.
_BULKY_SHARE, _OTHER_SHARE, _JOINT_SHARE = 0.7, 0.85, 1.0
_LARGE_MESSAGE_BYTES = 1 << 16


def shed_overload(
    drain: Drain, held: float, capacity: float, spillable: float = 0
) -> tuple[Drain, int]:
    """Return a copy with what fits in a queue that holds so many bytes, and the count dropped.

    `spillable` bytes are held too, but are on disk already. They keep out only bulky messages.
    """
    if held + spillable + drain.size <= _BULKY_SHARE * capacity:
        return replace(drain), 0
    # A black box and a run may both have the drain.
    kept = replace(drain, batches=[], losses=defaultdict(Counter, drain.losses))
    dropped = 0
    for batch in sorted(drain.batches, key=_share, reverse=True):
        share = _share(batch)
        room = share * capacity - held - (spillable if share == _BULKY_SHARE else 0)
        own = batch
        if batch.size > room:
            sizes = np.cumsum([len(payload) + OVERHEAD_BYTES for payload in batch.payloads])
            own = batch.where(sizes <= room)
        if len(own):
            kept.batches.append(own)
        if len(own) < len(batch):
            losses = kept.losses[batch.topic.name] = kept.losses[batch.topic.name].copy()
            losses['dropped'] += len(batch) - len(own)
        held += own.size
        dropped += len(batch) - len(own)
    return kept, dropped


def _share(batch: Batch) -> float:
    if batch.topic.type == JOINT_STATE:
        return _JOINT_SHARE
    is_bulky = batch.topic.is_bulky or batch.size > _LARGE_MESSAGE_BYTES * len(batch)
    return _BULKY_SHARE if is_bulky else _OTHER_SHARE

"""A *packed* cloud: a ``PointCloud2`` whose data is the encoded form of the whole message.

Its header and fields can be read as those of any cloud, without unpacking its points.
"""

from __future__ import annotations

import numpy as np

from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.clouds.codec import decode_cloud, encode_cloud
from skelarm_recording.messages.layout import Layout
from skelarm_recording.messages.topics import Topic


def _data_span(layout: Layout) -> tuple[int, int]:
    start, _, length = layout.leaves[-2]  # Only ``is_dense`` follows.
    return start, start + length


def pack_cloud(payload: bytes, topic: Topic, resolution: float) -> bytes:
    """Return a cloud of the standard type, packed. FormatError if it is malformed.

    Parameters
    ----------
    payload, topic
        A serialised ``PointCloud2``, and its topic.
    resolution
        In metres, to which x, y and z are rounded; 0 is exact.
    """
    layout = Layout(payload, topic.schema)
    start, end = _data_span(layout)
    content = encode_cloud(payload, topic, resolution)
    count = np.array(len(content), f'{layout.order}u4').tobytes()
    return b''.join((payload[: start - len(count)], count, content, payload[end:]))


def unpack_cloud(packed: bytes, topic: Topic) -> bytes:
    """Return the message of a packed cloud. FormatError if it is damaged."""
    start, end = _data_span(Layout(packed, topic.schema))
    return decode_cloud(packed[start:end])


def unpacked(batch: Batch) -> Batch:
    """Return clouds with none packed: the batch itself, if none is."""
    is_packed = batch.has(MessageFlag.ENCODED)
    if not is_packed.any():
        return batch
    batch = batch.take(range(len(batch)))
    for row in np.flatnonzero(is_packed).tolist():
        batch.payloads[row] = unpack_cloud(batch.payloads[row], batch.topic)
    batch.flags &= ~int(MessageFlag.ENCODED)
    return batch

"""A block: some messages of one topic, as they were received, with the times of each."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages import zstd
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer
from skelarm_recording.messages.packed import PackedPayloads
from skelarm_recording.messages.packed_batch import PackedBatch
from skelarm_recording.messages.topics import POINT_CLOUD, Topic

#: Messages; stride; the least and greatest receive time; the size when unpacked.
HEAD = struct.Struct('<IIqqQ')
#: A block ends once it has this many bytes of messages, or this many messages.
BLOCK_BYTES = 1 << 20
MAX_BLOCK_MESSAGES = 4096
#: The rows of `Batch.table` that are stored. The messages' sizes follow them.
_KEPT_ROWS = 5
_TABLE_BYTES = 8 * (_KEPT_ROWS + 1)
#: A stride that means the size of a message, if all messages have one size.
WHOLE_MESSAGE = 0
_TRIAL_BYTES = 1 << 17
#: After the names of the files, this begins a second table. Version 2 has neither.
_SECOND_TABLE = b'\0'
#: In place of the delay of a message whose send time is not known.
_NOT_SENT = -(2**63)
#: The bits of the last row of the second table.
_BETWEEN_FRAMES = 1
_PACKED = 2


class BlockHead(NamedTuple):
    """The fields of `HEAD`. The times are receive times, and `size` is that when unpacked."""

    messages: int
    stride: int
    first_ns: int
    last_ns: int
    size: int


def split_into_blocks(batch: Batch, max_bytes: int = BLOCK_BYTES) -> Iterator[Batch]:
    """Split a batch into parts that each fit a block."""
    if batch.size <= max_bytes and len(batch) <= MAX_BLOCK_MESSAGES:
        yield batch
        return
    ends = np.cumsum(list(map(len, batch.payloads)))
    first = 0
    while first < len(batch):
        end = int(ends.searchsorted(max_bytes + (ends[first - 1] if first else 0))) + 1
        end = min(end, first + MAX_BLOCK_MESSAGES, len(batch))
        yield batch.take(range(first, end))
        first = end


def _shuffled(data: Buffer, stride: int) -> bytes:
    """Put every stride-th byte side by side, so that the bytes which seldom change repeat."""
    end = len(data) - len(data) % stride
    if stride == 1 or not end:
        return bytes(data)
    return np.frombuffer(data, np.uint8, end).reshape(-1, stride).T.tobytes() + data[end:]


def _unshuffled(data: Buffer, stride: int) -> memoryview:
    """Undo `_shuffled`."""
    end = len(data) - len(data) % stride
    if stride == 1 or not end:
        return memoryview(data)
    stored = np.frombuffer(data, np.uint8)
    whole = np.empty_like(stored)
    whole[end:] = stored[end:]
    planes = stored[:end].reshape(stride, -1)
    columns = whole[:end].reshape(-1, stride).T
    if stride <= 16:  # numpy is slow to copy rows that are this short.
        for column, plane in zip(columns, planes, strict=True):
            column[:] = plane
    else:
        columns[:] = planes
    return whole.data


def _stride_of(sizes: Sequence[int], stride: int) -> int:
    if stride != WHOLE_MESSAGE:
        return stride
    return max(sizes[0], 1) if sizes.count(sizes[0]) == len(sizes) else 1


def best_stride(payloads: Sequence[bytes], others: Sequence[int] = ()) -> int:
    """Return the stride at which a sample of the messages compresses best."""
    sizes = list(map(len, payloads))
    sample = b''.join(payloads[: _TRIAL_BYTES // max(sizes[0], 1) + 1])[:_TRIAL_BYTES]
    return min(
        (WHOLE_MESSAGE, 1, 4, 8, *others),
        key=lambda stride: len(zstd.compress(_shuffled(sample, _stride_of(sizes, stride)))),
    )


def dump_block(batch: Batch, stride: int, file_names: Sequence[str] = ()) -> bytes:
    """Return the content of a block.

    Parameters
    ----------
    batch
        The messages.
    stride
        In bytes, as `best_stride` gives it.
    file_names
        For a camera, the file of each message's image.
    """
    sizes = list(map(len, batch.payloads))
    table = np.vstack([batch.table[:_KEPT_ROWS], sizes]).astype('<i8', copy=False)
    stride = _stride_of(sizes, stride)
    parts = _shuffled(table.tobytes(), 8), _shuffled(b''.join(batch.payloads), stride)
    content = b''.join((*parts, '/'.join(file_names).encode(), _SECOND_TABLE, _sending(batch)))
    if len(content) > MAX_MEMBER_BYTES - BLOCK_BYTES:
        raise FormatError(f'a message is over the limit of {MAX_MEMBER_BYTES >> 20} MiB')
    first_ns = int(batch.receive_ns.min())
    last_ns = int(batch.receive_ns.max())
    return HEAD.pack(len(batch), stride, first_ns, last_ns, len(content)) + zstd.compress(content)


def _sending(batch: Batch) -> bytes:
    """Return the second table, as differences, which compress far better."""
    delays_ns = np.where(batch.sent_ns, batch.receive_ns - batch.sent_ns, _NOT_SENT)
    steps = np.diff(batch.sequence, prepend=0)
    bits = _BETWEEN_FRAMES * batch.has(MessageFlag.BETWEEN_FRAMES)
    if batch.topic.type == POINT_CLOUD:
        bits += _PACKED * batch.has(MessageFlag.ENCODED)
    table = np.array([delays_ns, steps, bits], '<i8')
    return _shuffled(table.tobytes(), 8)


def _set_sending(batch: Batch, stored: bytes) -> None:
    if len(stored) != 3 * 8 * len(batch):
        raise FormatError('it is damaged (the second table of a block is malformed)')
    delays_ns, steps, bits = np.frombuffer(_unshuffled(stored, 8), '<i8').reshape(3, -1)
    batch.sent_ns = np.where(delays_ns == _NOT_SENT, 0, batch.receive_ns - delays_ns)
    batch.sequence = steps.cumsum()
    batch.mark(MessageFlag.BETWEEN_FRAMES, bits & _BETWEEN_FRAMES != 0)
    batch.mark(MessageFlag.ENCODED, bits & _PACKED != 0)


def read_head(content: Buffer) -> BlockHead:
    """Return the fields of `HEAD`. FormatError if they are impossible."""
    if len(content) >= HEAD.size:
        head = BlockHead._make(HEAD.unpack_from(content))
        fits = head.messages * _TABLE_BYTES <= head.size <= MAX_MEMBER_BYTES
        if head.messages and head.stride and fits:
            return head
    raise FormatError('it is damaged (the head of a block is malformed)')


def load_block(content: Buffer, topic: Topic) -> tuple[Batch, list[str]]:
    """Return the messages of a block, and the names of their image files if they have any."""
    batch, names = load_packed_block(content, topic)
    return Batch(topic, batch.payloads, batch.table), names


def load_packed_block(content: Buffer, topic: Topic) -> tuple[Batch, list[str]]:
    """Return the same as `load_block`, for a reader that changes no message."""
    count, stride, _, _, size = read_head(content)
    unpacked = zstd.decompress_view(memoryview(content)[HEAD.size :], size)
    start = count * _TABLE_BYTES
    stored = np.frombuffer(_unshuffled(unpacked[:start], 8), '<i8').reshape(-1, count)
    sizes = stored[-1]
    end = start + sum(sizes.tolist())
    if sizes.min() < 0 or end > size:
        raise FormatError('it is damaged (the messages do not fit their block)')
    data = _unshuffled(unpacked[start:end], stride)
    table = np.zeros((Batch.ROWS, count), np.int64)
    table[:_KEPT_ROWS] = stored[:_KEPT_ROWS]
    batch = PackedBatch(topic, PackedPayloads(data, sizes.cumsum() - sizes, sizes), table)
    names, has_second, second = bytes(unpacked[end:]).partition(_SECOND_TABLE)
    if has_second:
        _set_sending(batch, second)
    return batch, names.decode(errors='replace').split('/') if names else []

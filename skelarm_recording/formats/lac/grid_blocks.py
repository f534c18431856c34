"""A block of the grid as it is stored: a plain matrix, or only the values that change."""

from __future__ import annotations

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.arrays import dump_array, load_array, load_first_array
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer
from skelarm_recording.recording.changed_values import ChangedValues

GridBlock = np.ndarray | ChangedValues

#: Changes take longer to read than a matrix, so they are stored only if they save this much.
_MAX_SHARE_OF_CHANGES = 0.4
_MIN_SAVED_BYTES = 4096
_BITS_SET = np.array([number.bit_count() for number in range(256)], np.uint8)


def dump_grid_block(rows: np.ndarray) -> tuple[bytes, float]:
    """Return the content of a block, and the `worthwhile` ratio with which to pack it."""
    if rows.nbytes > _MIN_SAVED_BYTES:
        bits = rows.view(np.uint64)
        count = rows.shape[1] + np.count_nonzero(bits[1:] != bits[:-1])
        if count <= _MAX_SHARE_OF_CHANGES * rows.size:
            changes = ChangedValues.of_rows(rows)
            # A sample would miss that the flags and the constants shrink to almost nothing.
            return dump_array(changes.flags) + dump_array(changes.values), np.inf
    return dump_array(np.ascontiguousarray(rows)), _MAX_SHARE_OF_CHANGES


def load_grid_block(content: Buffer) -> GridBlock:
    """Return a block of either kind. FormatError if it is malformed."""
    first, rest = load_first_array(content)
    is_matrix = first.ndim == 2
    if is_matrix and first.dtype == '<f8' and first.shape[1] >= 2 and not len(rest):
        return first
    if is_matrix and first.dtype == np.uint8 and len(first) >= 2 and first.size:
        return _checked_changes(first, load_array(rest))
    raise FormatError(f'a block is {first.dtype} of shape {first.shape}')


def _checked_changes(flags: np.ndarray, values: np.ndarray) -> ChangedValues:
    if 64 * flags.size > MAX_MEMBER_BYTES:
        raise FormatError(f'a block unpacks to more than {MAX_MEMBER_BYTES >> 20} MiB')
    counts = _BITS_SET.take(flags).sum(axis=1, dtype=np.int32)
    every_frame = np.packbits(np.ones(counts[0], bool))
    is_sound = (
        np.array_equal(flags[0], every_frame)
        and (flags[:, 0] >= 0x80).all()
        and not (flags[:, -1] & ~every_frame[-1]).any()
        and values.dtype == '<f8'
        and values.shape == (counts.sum(),)
    )
    if not is_sound:
        raise FormatError('the values of a block do not match its flags')
    return ChangedValues(flags, values, counts)


def block_columns(block: GridBlock, places: np.ndarray) -> np.ndarray:
    """Return some columns, shaped (frames, places). One that the block lacks is NaN."""
    if isinstance(block, ChangedValues):
        return block.columns(places).T
    columns = block.take(places, axis=1, mode='clip')
    columns[:, places >= block.shape[1]] = np.nan
    return columns

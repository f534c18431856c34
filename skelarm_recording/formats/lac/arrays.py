"""``.npy`` members, which keep every byte of an array, including padding between fields."""

from __future__ import annotations

import io
import math
import re
import tokenize

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import Buffer, array_bytes

_PLAIN_HEADER = re.compile(
    rb"{'descr': '(<[fi]8|\|u1)', 'fortran_order': False, "
    rb"'shape': \((\d{1,9}),(?: (\d{1,9}))?\), } *\n"
)


def dump_array(array: np.ndarray) -> bytes:
    """Return the content of a ``.npy`` file. The array must be contiguous in C order."""
    header = io.BytesIO()
    description = np.lib.format.dtype_to_descr(array.dtype)
    np.lib.format.write_array_header_1_0(
        header, {'descr': description, 'fortran_order': False, 'shape': array.shape}
    )
    return b''.join((header.getvalue(), array_bytes(array).data))


def load_array(content: Buffer) -> np.ndarray:
    """Return a view of the array in a ``.npy`` file. Pickles are refused."""
    array, rest = load_first_array(content)
    if len(rest):
        raise FormatError(f'it is not a plain array ({len(rest)} bytes follow its values)')
    return array


def load_first_array(content: Buffer) -> tuple[np.ndarray, memoryview]:
    """Return a view of the ``.npy`` file that the content starts with, and the bytes after it."""
    start = 10 + int.from_bytes(content[8:10], 'little')
    try:
        # numpy's parser takes longer than all else in reading a block of the grid.
        if plain := _PLAIN_HEADER.fullmatch(content[10:start]):
            shape = tuple(int(size) for size in plain.groups()[1:] if size)
            fortran = False
            dtype = np.dtype(bytes(plain[1]).decode())
        else:
            header = io.BytesIO(content[:start])
            np.lib.format.read_magic(header)
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(header)
        if dtype.hasobject or fortran:
            raise ValueError('it holds Python objects, or is not in C order')
        end = start + math.prod(shape) * dtype.itemsize
        if not start <= end <= len(content):
            raise ValueError(f'{len(content) - start} bytes do not fill the shape {shape}')
        return np.ndarray(shape, dtype, content, start), memoryview(content)[end:]
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError) as error:
        raise FormatError(f'it is not a plain array ({error})') from error

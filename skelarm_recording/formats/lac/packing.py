"""Tar entries as gzip members, which can be appended, joined and read one at a time."""

from __future__ import annotations

import io
import struct
import tarfile
import time
import zlib

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.buffers import MAX_MEMBER_BYTES, Buffer, deflate

GZIP_MAGIC = b'\x1f\x8b'
_GZIP_HEADER = GZIP_MAGIC + b'\x08\x00\x00\x00\x00\x00\x00\xff'
_SAMPLE_BYTES = 1 << 15


def compress(data: Buffer) -> bytes:
    """Return one gzip member."""
    compressor = deflate.compressobj(1, zlib.DEFLATED, 31)
    return compressor.compress(data) + compressor.flush()


def _store(*parts: Buffer) -> bytes:
    """Return one gzip member of uncompressed blocks. isal has no such level, and zlib is slow."""
    buffers: list[Buffer] = [_GZIP_HEADER]
    checksum = 0
    size = 0
    for part in (memoryview(part) for part in parts):
        checksum = deflate.crc32(part, checksum)
        size += len(part)
        for start in range(0, len(part), 0xFFFF):
            block = part[start : start + 0xFFFF]
            buffers += struct.pack('<BHH', 0, len(block), len(block) ^ 0xFFFF), block
    buffers.append(struct.pack('<BHHII', 1, 0, 0xFFFF, checksum, size & 0xFFFFFFFF))
    return b''.join(buffers)


def tar_header(name: str, size: int) -> bytes:
    """Return the header of a regular file."""
    info = tarfile.TarInfo(name)
    info.size = size
    info.mode = 0o666
    info.mtime = int(time.time())
    return info.tobuf(tarfile.PAX_FORMAT)


def tar_padding(size: int) -> bytes:
    """Return the zeros that follow a file of this size."""
    return bytes(-size % tarfile.BLOCKSIZE)


def pack_entry(name: str, data: Buffer, worthwhile: float = 0.75) -> bytes:
    """Return a whole tar entry as one gzip member, stored if it does not compress well.

    `worthwhile` is the largest ratio of packed to plain size, in a sample, that is compressed.
    """
    if len(data) > MAX_MEMBER_BYTES - _SAMPLE_BYTES:
        raise FormatError(f'{name} would be over the limit of {MAX_MEMBER_BYTES >> 20} MiB')
    parts = (tar_header(name, len(data)), data, tar_padding(len(data)))
    if len(data) > 4096:
        if name.endswith(('.png', '.jpg', '.bin')):
            return _store(*parts)
        middle = max(len(data) - _SAMPLE_BYTES, 0) // 2
        sample = memoryview(data)[middle : middle + _SAMPLE_BYTES // 4]
        if len(compress(sample)) > worthwhile * len(sample):
            return _store(*parts)
    return compress(b''.join(parts))


def decompress(packed: Buffer) -> bytes:
    """Return the content of one or more gzip members, each checked against its CRC."""
    parts = []
    room = MAX_MEMBER_BYTES
    while packed:
        inflater = deflate.decompressobj(31)
        try:
            parts.append(inflater.decompress(packed, room + 1))
        except deflate.error as error:
            raise FormatError(f'it is damaged ({error})') from error
        room -= len(parts[-1])
        if room < 0:
            raise FormatError(f'it unpacks to more than {MAX_MEMBER_BYTES >> 20} MiB')
        if not inflater.eof:
            raise FormatError('it is damaged (the compressed data ends early)')
        packed = inflater.unused_data
    return b''.join(parts)


def unpack_entry(packed: Buffer) -> tuple[str, memoryview]:
    """Return the name and content of an entry that `pack_entry` made."""
    return entry_of(decompress(packed))


def entry_of(entry: bytes) -> tuple[str, memoryview]:
    """Return the name and content of a tar entry."""
    try:
        if entry[156:157] == tarfile.REGTYPE:  # No pax header comes first: the quick way.
            name = entry[:100].rstrip(b'\0').decode()
            size = int(entry[124:135], 8)
            start = tarfile.BLOCKSIZE
        else:
            info = tarfile.TarFile(fileobj=io.BytesIO(entry), encoding='utf-8').getmembers()[0]
            name = info.name
            size = info.size
            start = info.offset_data
    except (tarfile.TarError, ValueError, IndexError) as error:
        raise FormatError(f'it is damaged ({error})') from error
    return name, memoryview(entry)[start : start + size]

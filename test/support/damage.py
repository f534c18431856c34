"""Ways to damage a file, and the regions of the files in an unfinished folder."""

import struct
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

_MCAP_MAGIC_BYTES = 8
_RECORD_HEAD = struct.Struct('<BQ')
_CHUNK_OP = 6
#: What a chunk has before its records, when they are not compressed.
_CHUNK_FIELDS_BYTES = 40
_GZIP_HEAD_BYTES = 10
_GZIP_TRAILER_BYTES = 8


@dataclass(frozen=True)
class Damage:
    """What happens to a file. `kind` is ``flip``, ``zeros``, ``cut`` or ``deletion``.

    Attributes
    ----------
    file
        Its path within the output folder.
    start, end
        The bytes that it concerns.
    """

    kind: str
    file: str
    start: int
    end: int
    region: str = ''
    bit: int = 0

    def apply(self, folder):
        """Damage the file in place, so that its other names see it, and return what is left."""
        path = folder / self.file
        if self.kind == 'deletion':
            path.unlink()
            return b''
        content = bytearray(path.read_bytes())
        if self.kind == 'flip':
            content[self.start] ^= 1 << self.bit
        elif self.kind == 'zeros':
            content[self.start : self.end] = bytes(self.end - self.start)
        else:
            del content[self.start :]
        path.write_bytes(content)
        return bytes(content)


def regions_of(path):
    """Return, by kind, the spans of bytes that a file is made of."""
    content = path.read_bytes()
    is_mcap = content.startswith(b'\x89MCAP')
    regions = defaultdict(list)
    for kind, start, end in (_mcap_regions if is_mcap else _gzip_regions)(content):
        if end > start:
            regions[kind].append((start, end))
    return regions


def _mcap_regions(content):
    yield 'magic', 0, _MCAP_MAGIC_BYTES
    start = _MCAP_MAGIC_BYTES
    while start + _RECORD_HEAD.size <= len(content):
        op, length = _RECORD_HEAD.unpack_from(content, start)
        body = start + _RECORD_HEAD.size
        end = body + length
        if op == _CHUNK_OP:
            yield 'head of a chunk', start, body
            yield 'fields of a chunk', body, body + _CHUNK_FIELDS_BYTES
            yield 'records of a chunk', body + _CHUNK_FIELDS_BYTES, end
        else:
            yield 'head of a record', start, body
            yield f'record {op}', body, end
        start = end
    yield 'magic', start, len(content)


def _gzip_regions(content):
    start = 0
    while start < len(content):
        inflater = zlib.decompressobj(31)
        unpacked = inflater.decompress(content[start:])
        end = len(content) - len(inflater.unused_data)
        name = PurePosixPath(unpacked[:100].partition(b'\0')[0].decode(errors='replace'))
        kind = 'note' if unpacked.startswith(b'{') else _kind_of_entry(name)
        yield 'head of a member', start, start + _GZIP_HEAD_BYTES
        yield kind, start + _GZIP_HEAD_BYTES, end - _GZIP_TRAILER_BYTES
        yield 'trailer of a member', end - _GZIP_TRAILER_BYTES, end
        start = end


def _kind_of_entry(name):
    """Return the same for the entries of a tar file that differ only in their topic or number."""
    if any(character.isdigit() for character in name.name):
        return f'{name.parts[0]}/*{name.suffix}'
    return str(name)

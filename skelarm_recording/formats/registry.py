"""The file formats: their names, endings and first bytes, and the code that reads and writes each.

To add a format, write its module and give it an entry in `FORMATS`.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

#: A flat table has no metadata, so that of an incomplete recording gets this column of ones.
INCOMPLETE_COLUMN = 'recording_incomplete'
_IN_COLUMN = f'the column {INCOMPLETE_COLUMN}'


@dataclass(frozen=True)
class Format:
    """One file format.

    Attributes
    ----------
    name
        As ``convert --to`` takes it.
    endings
        The endings of its file names. The first is the one written; it is empty for a folder.
    magic
        The bytes that its files may begin with.
    module
        The module of its functions, imported on first use. A leading dot means ``formats``. By
        default it is ``formats.NAME``.
    read, write, write_table
        The names of ``read(path) -> Recording``, ``write(recording, path) -> notes`` and
        ``write_table(table, path)``. Bags, archives and LeRobot datasets lack some, because
        converting them takes the recorder's sampler or options of their own.
    write_poses
        The name of ``write_poses(recording, name, path)``, for a format that holds one path.
    frames_only
        Whether it has no place for messages and images, which need not be read then.
    incomplete_mark
        Where it says that a recording is incomplete, if other programs would not look there.
    """

    name: str
    _: KW_ONLY
    endings: tuple[str, ...]
    magic: tuple[bytes, ...] = ()
    module: str = ''
    read: str = ''
    write: str = ''
    write_table: str = ''
    write_poses: str = ''
    frames_only: bool = False
    incomplete_mark: str = ''

    @property
    def marks_incomplete_in_column(self) -> bool:
        """Whether it is a flat table, which needs `INCOMPLETE_COLUMN`."""
        return self.incomplete_mark == _IN_COLUMN

    @property
    def ending(self) -> str:
        """The ending of the files that are written."""
        return self.endings[0]

    def function(self, name: str) -> Callable[..., Any]:
        """Import the function that `read` or one of the `write` fields names."""
        module = importlib.import_module(self.module or f'.{self.name}', __package__)
        return getattr(module, name)


#: By name, the fullest first: of the files of one run, an earlier one has all that a later has.
FORMATS = {
    format.name: format
    for format in (
        Format(
            'lac', endings=('.lac',), magic=(b'\x1f\x8b',), module='.lac.reader', read='read_lac'
        ),
        Format('mcap', endings=('.mcap',), incomplete_mark='a metadata record'),
        Format(
            'bag',
            endings=('', '.db3', '.bag', '.bag.active', '.mcap.zstd', '.db3.zstd'),
            magic=(b'\x89MCAP', b'SQLite format 3', b'#ROSBAG'),
            incomplete_mark='a metadata record',
        ),
        Format(
            'sklog',
            endings=('.sklog.npz', '.npz'),
            magic=(b'PK\3\4',),
            read='read_sklog',
            write='write_sklog',
        ),
        Format(
            'toml',
            endings=('.sklog.toml', '.toml'),
            module='.sklog_toml',
            read='read_sklog_toml',
            write='write_sklog_toml',
            frames_only=True,
        ),
        Format(
            'hdf5',
            endings=('.h5', '.hdf5'),
            magic=(b'\x89HDF\r\n',),
            read='read_hdf5',
            write='write_hdf5',
        ),
        Format('rrd', endings=('.rrd',), magic=(b'RRF',), read='read_rrd', write='write_rrd'),
        Format(
            'csv',
            endings=('.csv', '.tsv', '.txt'),
            module='.csv_log',
            read='read_csv_log',
            write='write_csv_log',
            write_table='write_csv_table',
            incomplete_mark=_IN_COLUMN,
            frames_only=True,
        ),
        Format(
            'parquet',
            endings=('.parquet',),
            write='write_parquet',
            write_table='write_parquet_table',
            incomplete_mark=_IN_COLUMN,
            frames_only=True,
        ),
        Format('tum', endings=('.tum',), write_poses='write_tum', incomplete_mark='a comment'),
        Format(
            'lerobot',
            endings=('',),
            module='.lerobot.reading',
            read='read_lerobot',
            incomplete_mark='meta/skelarm_recording.json',
        ),
    )
}
#: The formats that hold ROS messages as rosbag2 does: one file, and a folder.
BAG_FORMATS = ('mcap', 'bag')


def named_format(path: Path) -> tuple[Format | None, str]:
    """Return the format that a file name stands for, and the ending as the name spells it."""
    for format in FORMATS.values():
        for ending in format.endings:
            if ending and path.name.lower().endswith(ending):
                return format, path.name[-len(ending) :]
    return None, ''


def format_by_content(start: bytes) -> Format | None:
    """Return the format of a file that begins with these 512 bytes. Text has no such mark."""
    is_tar = start[257:262] == b'ustar'
    found = (format for format in FORMATS.values() if start.startswith(format.magic))
    return next(found, FORMATS['lac'] if is_tar else None)

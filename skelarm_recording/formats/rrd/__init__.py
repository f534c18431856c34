"""Rerun ``.rrd`` files, through rerun-sdk."""

from skelarm_recording.formats.rrd.reading import read_rrd
from skelarm_recording.formats.rrd.writing import write_rrd

__all__ = ['read_rrd', 'write_rrd']

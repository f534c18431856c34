"""CSV: joint logs as people export them, and a recording as one flat table."""

from skelarm_recording.formats.csv_log.reader import CsvOptions, read_csv_log
from skelarm_recording.formats.csv_log.writer import write_csv_log, write_csv_table

__all__ = ['CsvOptions', 'read_csv_log', 'write_csv_log', 'write_csv_table']

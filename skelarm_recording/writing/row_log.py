"""The log of a Python recorder: its tables' rows, which its archive takes only at the end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from skelarm_recording.formats.lac.encoder import CsvLines
from skelarm_recording.formats.log.channels import CSV_LINES
from skelarm_recording.formats.log.entry import Entry
from skelarm_recording.formats.log.log_writer import LogWriter
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.topics import Topic
from skelarm_recording.sampling.drain import Drain

#: The key of the description that tells such a log from a node's.
HOLDS_ROWS = 'holds_rows'


class RowLog:
    """Logs each row as a message, on a channel that is named after its table's member."""

    def __init__(self, folder: Path) -> None:
        self._log = LogWriter(folder, {HOLDS_ROWS: True})
        self._rows: defaultdict[str, list[bytes]] = defaultdict(list)

    def add(self, rows: Iterable[CsvLines]) -> None:
        """Take rows, other than those that can be made again from messages."""
        for row in rows:
            if not row.is_derived:
                self._rows[row.member].append(row.text.encode(errors='surrogatepass'))

    def commit(self) -> int:
        """Make the rows durable, and return how many entries the log has."""
        log = self._log
        if self._rows:
            batches = [
                Batch.received(Topic(member, CSV_LINES), texts, 0, 0)
                for member, texts in self._rows.items()
            ]
            self._rows.clear()
            log.write(Entry(Drain(batches)))
            log.sync()
            if log.is_segment_full:
                log.end_segment()
        return log.position.entries

    def close(self) -> None:
        """Close the files."""
        self._log.close()


def logged_rows(entry: Entry) -> Iterator[CsvLines]:
    """Yield the rows in an entry of a `RowLog`."""
    for batch in entry.drain.batches:
        for payload in batch.payloads:
            yield CsvLines(batch.topic.name, payload.decode(errors='surrogatepass'))

"""The messages of an archive of ours, in the order that they arrived."""

from __future__ import annotations

import functools
import heapq
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.lac.index import Piece
from skelarm_recording.formats.lac.streams import StoredCamera
from skelarm_recording.formats.lac.tables import StoredTable
from skelarm_recording.messages.topics import Message, MessageLog, arrival_order
from skelarm_recording.messages.values import Values


class StoredLog(MessageLog):
    """Messages from the tables of topics.

    Rows lie in order of stamp, which is nearly that of arrival. The index has each run's range of
    receive times, so sorting needs only the runs that overlap.
    """

    def __init__(
        self, tables: Mapping[str, StoredTable], cameras: Mapping[str, StoredCamera]
    ) -> None:
        self._tables, self._cameras = tables, cameras
        self.topics = {name: table.topic for name, table in tables.items() if table.topic}

    def count(self, topic: str) -> int:
        return len(self._tables[topic])

    def span_ns(self) -> tuple[int, int] | None:
        runs = [run for table in self._tables.values() for run in table.runs]
        if not runs:
            return None
        return min(run.first_ns for run in runs), max(run.last_ns for run in runs)

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        start = -math.inf if start_ns is None else start_ns
        streams = [self._after(topic, start) for topic in topics]
        return streams[0] if len(streams) == 1 else heapq.merge(*streams, key=arrival_order)

    def _after(self, topic: str, start: float) -> Iterator[Message]:
        runs = [run for run in self._tables[topic].runs if run.last_ns >= start]
        runs.sort(key=lambda run: run.first_ns)
        bounds = [*(run.first_ns for run in runs[1:]), math.inf]
        waiting: list[Message] = []
        for run, bound in zip(runs, bounds, strict=False):
            waiting += (m for m in self._messages(topic, run) if m.receive_ns >= start)
            waiting.sort(key=arrival_order, reverse=True)
            while waiting and waiting[-1].receive_ns < bound:
                yield waiting.pop()

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        runs = [run for run in self._tables[topic].runs if run.first_ns < end_ns]
        runs.sort(key=lambda run: -run.last_ns)
        bounds = itertools.chain((run.last_ns for run in runs[1:]), [-math.inf])
        waiting: list[Message] = []
        for run, bound in zip(runs, bounds, strict=False):
            waiting += (m for m in self._messages(topic, run) if m.receive_ns < end_ns)
            waiting.sort(key=arrival_order)
            while waiting and waiting[-1].receive_ns > bound:
                yield waiting.pop()

    def _messages(self, topic: str, run: Piece) -> list[Message]:
        table, camera = self._tables[topic], self._cameras.get(topic)
        values = camera.message_values if camera is not None else functools.partial(_values, table)
        rows = table.run_cells(run)
        with table.report.skipping(table.spec.member):
            return [
                Message(
                    self.topics[topic],
                    *table.timing(cells),
                    values=functools.partial(values, cells),
                )
                for cells in rows
            ]
        return []


def _values(table: StoredTable, cells: Sequence[str]) -> Values:
    try:
        return table.fields.to_values(cells[table.field_cells], table.load)
    except FormatError as error:
        raise FormatError(f'{table.report.path}: {table.spec.member}: {error}') from error

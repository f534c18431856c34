"""The messages that each plot channel of a run is read from."""

from __future__ import annotations

import functools

from skelarm_recording.analysis.plotting.channels import ROOT_ROTATION
from skelarm_recording.analysis.plotting.derived import SpeedReader, TraceAtMessages
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.analysis.plotting.traces import ROOT_SPEED, Trace
from skelarm_recording.errors import ParameterError
from skelarm_recording.series.line_reader import LineReader, LineSource
from skelarm_recording.series.run_series import RunSeries, is_message_path
from skelarm_recording.series.signals import read_arrivals


class RunSources:
    """Where the channels of one recording come from. An id ``/topic:path`` is any number.

    Attributes
    ----------
    places
        The place of each id in the run's channels.
    reader
        Reads the lines of its sources. `is_one_view` is passed on to it.
    """

    def __init__(self, run: PlottedRun, is_one_view: bool = False) -> None:
        self.run = run
        self.recording = run.recording
        self.places = {described['id']: place for place, described in enumerate(run.channels)}
        self.reader = LineReader(run.recording, is_one_view)
        self._series = RunSeries(run.recording, run.grid)
        self._sources: dict[tuple[str, bool], LineSource | None] = {}

    @functools.cached_property
    def _names(self) -> dict[tuple[str, int] | None, str]:
        """The name in ``to_dataframe`` of each stored column."""
        return {
            (column.channel, column.place): name for name, column in self._series.columns.items()
        }

    @functools.cached_property
    def ids(self) -> dict[str, str]:
        """The channels' ids by their names in ``to_dataframe``."""
        stored = (trace for trace in self.run.traces if trace.origin in self._names)
        return {self._names[trace.origin]: trace.channel['id'] for trace in stored}

    def source(self, id: str, is_command: bool = False) -> LineSource | None:
        """Return how a channel, or its command, is read; None if only the frames have it.

        Raises
        ------
        ParameterError
            If there is no such channel.
        """
        if (id, is_command) not in self._sources:
            if id in self.places:
                trace = self.run.trace(self.places[id], is_command)
                found = self._source_of(trace)
                # A controller's target moves on between its samples, and any other stands.
                if found and is_command and not trace.name:
                    found = found._replace(is_command=True)
            elif is_message_path(id):
                found = self._named(id)
            else:
                raise ParameterError(f'there is no channel {id[:80]!r}')
            self._sources[id, is_command] = found
        return self._sources[id, is_command]

    def _named(self, name: str) -> LineSource | None:
        for topic, reader in self._series.readers(name).items():
            return LineSource(topic, reader, is_angle=name in ROOT_ROTATION)
        return None

    def _source_of(self, trace: Trace) -> LineSource | None:
        if trace.name:
            return self._named(trace.name)
        if trace.origin in self._names:
            return self._named(self._names[trace.origin])
        if trace.origin:
            return self._age_source(*trace.origin)
        if trace.channel['id'] == ROOT_SPEED:
            x = self._named('x')
            y = self._named('y')
            if x and y and x.topic == y.topic:
                return LineSource(x.topic, SpeedReader(x.read, y.read))
            return None
        reader = TraceAtMessages(trace, self._series, self.run.grid.shapes)
        sources = [self._named(name) for name in reader.columns]
        joints = (column for column in reader.columns.values() if column.channel == 'q')
        if all(sources) and (joint := next(joints, None)):
            return LineSource(joint.topic, reader)
        return None

    def _age_source(self, channel: str, place: int) -> LineSource | None:
        """An age grows from each message that has its joint, or from each of its topic."""
        source = None
        if channel == 'q_age' and ('q', place) in self._names:
            source = self._named(self._names['q', place])
        elif channel == 'age' and self.recording.recorded_log is not None:
            topics = self.run.grid.meta.get(channel, {}).get('columns', ())
            if place < len(topics) and topics[place] in self.recording.topics:
                source = LineSource(topics[place], read_arrivals)
        return source and source._replace(is_age=True)

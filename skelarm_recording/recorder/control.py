"""The recorder's states, its commands, and what it says. The node only wires these to ROS."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

from skelarm_recording.errors import ParameterError, WriteError
from skelarm_recording.formats import naming
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.model.metadata import Metadata
from skelarm_recording.recorder import notices
from skelarm_recording.recorder.black_box import BlackBox
from skelarm_recording.recorder.feed import Feed
from skelarm_recording.recorder.importing import replay_into
from skelarm_recording.recorder.session import Session
from skelarm_recording.recorder.settings import GB, RecorderSettings
from skelarm_recording.recorder.world import World
from skelarm_recording.sampling.health import report_lines, troubles

#: Seconds after which a write counts as hung, and after which the data rate is known.
STALLED_AFTER, _FORECAST_AFTER = 3.0, 5.0

#: The slow end of a command, which runs while recording goes on. It returns the reply.
Wait = Callable[[], str]


class Log(Protocol):
    """Where the recorder speaks."""

    def __call__(self, level: str, text: str) -> None:
        """Say something at the level ``info``, ``warning`` or ``error``."""


class Control:
    """A command that does not suit the state raises ParameterError. For one thread at a time.

    Attributes
    ----------
    settings
        ``task``, ``description`` and ``output`` may be replaced between episodes.
    health
        The report on the present part, as of the last `review`.
    failure
        Why recording has stopped for good, if it has.
    """

    def __init__(self, settings: RecorderSettings, world: World, clock: str, log: Log) -> None:
        self.settings, self.world = settings, world
        self.feed = Feed(settings, world)
        self.health: dict[str, Any] = {}
        self.failure = ''
        self._clock, self._log = clock, log
        self._files: list[Path] = []
        self._has_started = self._is_stalled = False
        self._warned: set[tuple[str, str]] = set()
        self._announced = self._parts_seen = 0
        #: The wall time and size at which data began to flow; no time once forecast.
        self._flow: tuple[float, int] | None = None
        folder = naming.prefix_for(settings.output).parent
        for text in notices.leftovers(folder):
            log('warning', text)
        if settings.black_box or settings.start_paused:
            naming.require_writable(folder)
        if settings.black_box:
            span_ns = round(settings.black_box * NS_PER_S)
            self.feed.black_box = BlackBox(span_ns, settings.queue_size * GB)
            log('info', f'keeping the last {settings.black_box:g} s; call ~/snapshot to save them')
        elif settings.start_paused:
            log('info', 'paused; call ~/start or ~/resume to record')
        else:
            self.start()

    @property
    def state(self) -> str:
        """The one word that ``~/status`` gives."""
        session = self.feed.session
        if self.failure or self._is_stalled:
            return 'failed' if self.failure else 'stalled'
        if session is None and self.feed.black_box is None:
            return 'stopped' if self._has_started else 'paused'
        if session and session.paused:
            return 'paused'
        if self.world.now_ns is None:
            return 'waiting_for_clock'
        return 'recording' if session else 'buffering'

    @property
    def files(self) -> list[str]:
        """The files being written, or else those saved last."""
        part = self.feed.session and self.feed.session.stretch.part
        return [str(path) for path in (part.writer.outputs.values() if part else self._files)]

    @property
    def limit(self) -> str:
        """Why the recorder should now save and exit, if it should."""
        return self.failure or (self.feed.session.limit if self.feed.session else '')

    def _running(self) -> Session:
        if self.feed.session is None:
            raise ParameterError('nothing is being recorded; call ~/start')
        return self.feed.session

    def start(self) -> Wait:
        """Begin an episode, after saving the present one if it holds anything."""
        earlier: Wait = str
        if session := self.feed.session:
            is_empty = session.stretch.sampler.is_empty and session.episode.parts == 1
            earlier = self.discard() if is_empty else self.stop('the next episode began')
        self.feed.session = Session(self.settings, self.world, Metadata(clock=self._clock))
        self._has_started, self._announced, self._parts_seen, self._flow = True, 0, 1, None
        self._warned = {key for key in self._warned if key[1] == 'silent'}
        reply = f'recording to {", ".join(self.files)}'
        self._log('info', reply)
        return lambda: (earlier(), reply)[1]

    def stop(self, because: str = '~/stop was called') -> Wait:
        """Save the episode."""
        session, announced = self._running(), self._announced
        self.feed.session, self.health, self._is_stalled = None, {}, False
        session.stop(because, complete=not self.failure)
        return lambda: self._saved(session, announced)

    def _saved(self, session: Session, announced: int = 0) -> str:
        try:
            self._files = session.episode.wait()
        except WriteError as error:
            self.failure = str(error)
            raise
        finally:
            self._announce(session, announced)
        return f'saved {", ".join(map(str, self._files))}'

    def _announce(self, session: Session, first: int) -> int:
        saved = session.episode.saved[first:]
        for paths, health in (part for part in saved if part[0]):
            lines = [f'saved {", ".join(map(str, paths))}', *report_lines(health)]
            self._log('warning' if health.get('problems') else 'info', '\n'.join(lines))
        return first + len(saved)

    def discard(self) -> Wait:
        """Delete the episode."""
        session = self._running()
        self.feed.session, self.health, self._files = None, {}, []
        session.episode.discard()
        self._log('info', 'discarded the episode')
        return lambda: 'discarded'

    def pause(self) -> Wait:
        """Take nothing until `resume`."""
        self._running().pause()
        return lambda: 'paused'

    def resume(self) -> Wait:
        """Go on after `pause`, or after a paused start."""
        if not self._has_started:
            return self.start()
        self._running().resume()
        return lambda: 'recording'

    def split(self) -> Wait:
        """Begin the next part."""
        stretch = self._running().stretch
        if not (stretch.part and stretch.part.frames):
            raise ParameterError('the present part has no frame yet')
        ended = ', '.join(self.files)
        stretch.split('~/split was called')
        return lambda: f'ended {ended}'

    def snapshot(self) -> Wait:
        """Save what the black box holds."""
        box = self.feed.black_box
        if box is None:
            raise ParameterError('there is no black box; set black_box to the seconds to keep')
        if not box.size:
            raise ParameterError('the black box is empty')
        settings = dataclasses.replace(self.settings, duration=0.0)
        messages, dropped = box.messages(), box.dropped()
        world = self.world.copy_without(box.arrivals(), messages[0][1])

        def save() -> str:
            session = Session(settings, world, Metadata(clock=self._clock))
            for topic, count in dropped.items():
                health = session.stretch.sampler.health[topic]
                health.received, health.dropped = count, count
            feed = Feed(settings, world)
            self._files = replay_into(session, feed, messages, '~/snapshot was called')
            return self._saved(session)

        return save

    def tick(self) -> None:
        """Commit, and notice a writer that has failed or hangs."""
        session = self.feed.session
        if session is None:
            return
        try:
            session.tick()
        except WriteError as error:
            self.failure = str(error)
        part = session.stretch.part
        was_stalled = self._is_stalled
        self._is_stalled = bool(part and part.writer.queue.stalled_for > STALLED_AFTER)
        if self._is_stalled and not was_stalled:
            self._log('error', f'the disk has not answered for {STALLED_AFTER:g} s')
        if part and session.episode.parts != self._parts_seen:
            self._parts_seen, metadata = session.episode.parts, part.writer.metadata
            level = 'warning' if 'clock' in metadata.began_because else 'info'
            self._log(level, f'{metadata.began_because}: recording to {", ".join(self.files)}')
        self._announced = self._announce(session, self._announced)

    def review(self, wall: float, is_ready: bool) -> None:
        """Update `health`, and warn once of each new kind of trouble with a topic."""
        session = self.feed.session
        if session is None or session.paused or session.open_ticks:
            return
        self.health = session.stretch.report(self.world.now_ns or 0) or self.health
        for key, text in troubles(self.health.get('topics', {})):
            if key not in self._warned and (is_ready or key[1] != 'silent'):
                self._warned.add(key)
                self._log('warning', text)
        part, size = session.stretch.part, session.episode.size
        if self._flow is None and part and part.frames:
            self._flow = wall, size
        elif self._flow and part and wall - self._flow[0] >= _FORECAST_AFTER:
            rate = (size - self._flow[1]) / (wall - self._flow[0])
            if rate > 0:
                folder = part.writer.folder.parent
                self._log('info', notices.forecast(size, rate, self.settings.max_size, folder))
                self._flow = float('inf'), 0

    def warn_of_silence(self, topic: str, cause: str) -> None:
        """Say at once why a topic cannot be recorded."""
        self._warned.add((topic, 'silent'))
        self._log('warning', f'cannot record {topic}: {cause}')

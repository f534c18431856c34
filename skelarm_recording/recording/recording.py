"""`Recording`, which every reader returns and every writer takes."""

from __future__ import annotations

import difflib
import functools
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from skelarm_recording.errors import ParameterError, RecordingWarning
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.block_log import BlockLog, rebatched
from skelarm_recording.messages.topics import Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.events import marks_of, parameters_of, timed_rows
from skelarm_recording.recording.frames import ArrayFrames, FrameBlock, Frames, flat_names
from skelarm_recording.recording.logs import LogLine, log_lines
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.rebuilt.grid import Grid
from skelarm_recording.recording.rebuilt.log import RebuiltLog
from skelarm_recording.recording.streams import Camera, Stream, Table
from skelarm_recording.recording.timed_table import TimedTable
from skelarm_recording.recording.transforms import Sample, TreeReader
from skelarm_recording.recording.video import as_published
from skelarm_recording.robot.poses import POSE_FIELDS
from skelarm_recording.robot.tf_tree import TransformTree

if TYPE_CHECKING:
    import pandas as pd
    from numpy.typing import ArrayLike

_Self = TypeVar('_Self', bound='Recording')
#: Receive times that are before and after those of all messages.
EARLIEST_NS = -(2**62)
LATEST_NS = 2**62
#: A batch holds at most this many messages, and about this many bytes.
BATCH_MESSAGES = 4096
BATCH_BYTES = 4 << 20


class Recording:
    """One run: channels on a time grid, tables, cameras and point clouds, all read on demand.

    Get one from `open_recording`. It is a context manager, and may be read from several threads.

    Attributes
    ----------
    path : Path or None
        The file or folder that was opened.
    format : str
        ``lac``, ``sklog`` and so on.
    metadata : Metadata
        The start, rate, task, robot and health of the run.
    warnings : list of str
        What was found wrong on opening.
    tables, cameras, clouds : dict
        Each `Table`, `Camera` and cloud `Stream`, by topic or by the name it was recorded under.
    """

    def __init__(
        self,
        frames: Frames | None = None,
        metadata: Metadata | None = None,
        *,
        tables: Mapping[str, Table] | None = None,
        cameras: Mapping[str, Camera] | None = None,
        clouds: Mapping[str, Stream] | None = None,
        log: MessageLog | None = None,
        path: Path | None = None,
        format: str = '',
        warnings: Iterable[str] = (),
        on_close: Iterable[Callable[[], object]] = (),
    ) -> None:
        self.grid = ArrayFrames() if frames is None else frames
        self.metadata = metadata or Metadata()
        self.tables = dict(tables or {})
        self.cameras = dict(cameras or {})
        self.clouds = dict(clouds or {})
        #: The messages as stored. None where the file holds none; `log` then builds them.
        self.recorded_log = log
        self.path = path
        self.format = format
        self.warnings = list(warnings)
        self.on_close = list(on_close)

    def __len__(self) -> int:
        return self.grid.length

    def __repr__(self) -> str:
        return (
            f'<Recording {self.path}: {len(self)} frames, {len(self.outline().shapes)} channels, '
            f'{len(self.tables)} tables, {len(self.cameras)} cameras>'
        )

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the files. Garbage collection does so too."""
        while self.on_close:
            self.on_close.pop(0)()

    def verify(self) -> None:
        """Look for damage that opening does not show, and add it to `warnings`.

        A format that has checksums reads them all. One that cannot go on past damage raises
        FormatError.
        """

    @property
    def start_ns(self) -> int:
        """``metadata.start_ns``, which a bag knows sooner than the rest of its metadata."""
        return self.metadata.start_ns

    def extent(self) -> tuple[int, float]:
        """Return the number of frames, and the seconds from the first to the last."""
        times = self._axis.times
        seconds = float(times[-1] - times[0]) if len(times) else 0.0
        return len(self), seconds

    def duration(self) -> float:
        """Return the seconds from the first frame to the last frame or message."""
        return max(self._frames_duration(), self.end_of_messages)

    def _frames_duration(self) -> float:
        return self.extent()[1]

    @functools.cached_property
    def end_of_messages(self) -> float:
        """The time of the last message in seconds, or 0 where no message can outlast the frames.

        Frames at a rate go on as long as any topic does. Others end with the joint messages.
        """
        log = self.recorded_log
        if log is None or self.metadata.rate:
            return 0.0
        lasts = (next(log.before(topic, LATEST_NS), None) for topic in log.topics)
        end_ns = max((message.time_ns for message in lasts if message), default=self.start_ns)
        return max(end_ns - self.start_ns, 0) / NS_PER_S

    def outline(self, whole_topics: Collection[str] = ()) -> Frames:
        """Return frames with the channels' shapes and meta. A bag reads few messages for this.

        Parameters
        ----------
        whole_topics
            Those that a bag searches for the joints and elements that only some messages have.
        """
        return self.grid

    @functools.cached_property
    def _axis(self) -> FrameBlock:
        return self.grid.read(())

    @property
    def times(self) -> np.ndarray:
        """The time of each frame in seconds, shape (N,)."""
        return self._axis.times.copy()

    @property
    def frame_numbers(self) -> np.ndarray:
        """The number of each frame, shape (N,): what the ``frame`` column of a table refers to."""
        return self._axis.numbers.copy()

    @property
    def channel_names(self) -> list[str]:
        """The channels, without ``time``."""
        return list(self.grid.shapes)

    @property
    def channel_meta(self) -> dict[str, dict[str, Any]]:
        """``unit``, ``label`` and ``columns`` by channel, where the file has them."""
        return self.grid.meta

    def channel(self, name: str) -> np.ndarray:
        """Return all values of a channel.

        Parameters
        ----------
        name
            One of `channel_names`, or ``time``.

        Returns
        -------
        numpy.ndarray
            A new array of shape (frames, ...), in the unit that `channel_meta` gives. It is NaN
            where there was no value.

        Raises
        ------
        KeyError
            If there is no such channel.
        """
        if name == 'time':
            return self.times
        name = self._key('channel', self.grid.shapes, name)
        return self.grid.read([name]).channels[name]

    def to_dataframe(self, channels: Sequence[str] | None = None) -> pd.DataFrame:
        """Return the frames as a table.

        Parameters
        ----------
        channels
            The channels to include; by default all.

        Returns
        -------
        pandas.DataFrame
            A row per frame: ``time`` in seconds, then a column per number, named like ``q.elbow``.

        Raises
        ------
        KeyError
            If there is no such channel.
        """
        import pandas as pd

        wanted = self.channel_names if channels is None else channels
        wanted = [wanted] if isinstance(wanted, str) else wanted
        names = [self._key('channel', self.grid.shapes, name) for name in wanted]
        whole = self.grid.read(names)
        series = [pd.Series(whole.times, name='time')]
        for name, values in whole.channels.items():
            labels = flat_names(name, values.shape[1:], self.channel_meta.get(name, {}))
            flat = values.reshape(len(values), len(labels))
            series += [pd.Series(flat[:, i], name=label) for i, label in enumerate(labels)]
        return pd.concat(series, axis=1)

    def table(self, name: str, explode: str | None = None) -> pd.DataFrame:
        """Return a topic's messages, or a custom record, as a table.

        Parameters
        ----------
        name
            One of `tables`. The leading ``/`` is optional.
        explode
            A field that is a sequence of messages, to get a row for each of its elements.

        Returns
        -------
        pandas.DataFrame
            A row per message and a column per field, then ``time`` in seconds as in `times`.

        Raises
        ------
        KeyError
            If there is no such table or sequence.
        """
        table = TimedTable(self.tables[self._key('table', self.tables, name)], self)
        return table.exploded(explode) if explode else table.to_dataframe()

    def camera(self, name: str) -> Camera:
        """Return a camera, whose images are read by index.

        Parameters
        ----------
        name
            One of `cameras`. The leading ``/`` is optional.

        Raises
        ------
        KeyError
            If there is no such camera.
        """
        return self.cameras[self._key('camera', self.cameras, name)]

    def cloud(self, name: str) -> Stream:
        """Return a topic's point clouds, which are structured arrays read by index.

        Parameters
        ----------
        name
            One of `clouds`. The leading ``/`` is optional.

        Raises
        ------
        KeyError
            If there is no such topic.
        """
        return self.clouds[self._key('point cloud', self.clouds, name)]

    @functools.cached_property
    def log(self) -> MessageLog:
        """The messages as they were published, or else as built from the channels and cameras."""
        if self.recorded_log is not None:
            return as_published(self.recorded_log)
        return RebuiltLog(Grid(self.grid, self.metadata), self.cameras)

    @property
    def topics(self) -> dict[str, Topic]:
        """The topics that `messages` yields, by name."""
        return self.log.topics

    def messages(self, topics: str | Collection[str] | None = None) -> Iterator[Message]:
        """Yield messages in the order that they arrived.

        A file that holds no messages gives those that playback builds from its frames.

        Parameters
        ----------
        topics
            One or several of `topics`; by default all.

        Raises
        ------
        KeyError
            If there is no such topic.
        """
        if topics is None:
            topics = self.topics
        elif isinstance(topics, str):
            topics = [topics]
        return self.log.read([self._key('topic', self.topics, name) for name in topics])

    def batches(
        self, topic: str, start_ns: int = EARLIEST_NS, end_ns: int = LATEST_NS
    ) -> Iterator[Batch]:
        """Yield a topic's messages in order of arrival, with their times but not their frames.

        Unlike those of `messages`, their stamps are on the axis of parts that are joined.

        Parameters
        ----------
        topic
            One of `topics`.
        start_ns, end_ns
            The messages are those received from the first of these, and before the second.
        """
        log = self.recorded_log
        if isinstance(log, BlockLog) and (blocks := log.blocks(topic, start_ns, end_ns)):
            yield from rebatched(blocks, BATCH_MESSAGES, BATCH_BYTES)
            return
        taken: list[Message] = []
        size = 0
        for message in self.log.read([topic], start_ns):
            if message.receive_ns >= end_ns:
                break
            taken.append(message)
            size += len(message.data)
            if size >= BATCH_BYTES or len(taken) == BATCH_MESSAGES:
                yield _batch_of(self.topics[topic], taken)
                taken = []
                size = 0
        if taken:
            yield _batch_of(self.topics[topic], taken)

    @property
    def marks(self) -> pd.DataFrame:
        """The marks in order: ``time`` in seconds on the axis of `times`, and ``text``."""
        return timed_rows(marks_of(self.metadata), 'text')

    @property
    def parameters(self) -> pd.DataFrame:
        """Each node's parameters at time 0, and every change after that.

        The columns are ``time``, ``node``, ``name`` and ``value``. A deleted parameter's value is
        None. A value that was left out is a sentence that says so.
        """
        return timed_rows(list(parameters_of(self.metadata)), 'node', 'name', 'value')

    @property
    def logs(self) -> pd.DataFrame:
        """``/rosout``, changes in ``/diagnostics``, parameter changes and marks, in order of time.

        The columns are ``time`` in seconds; ``level``, from ``DEBUG`` to ``FATAL``; ``source``,
        which is ``rosout``, ``diagnostics``, ``parameter`` or ``mark``; ``node``; and ``text``.
        """
        return timed_rows(log_lines(self.metadata, self.recorded_log), *LogLine._fields[1:])

    def tree_reader(self, sample: Sample | None = None) -> TreeReader:
        """Return a reader of the tf tree: of all messages, or of those that `sample` gives."""
        grid = None if self.format == 'bag' else self.grid
        return TreeReader(self.log, self.metadata, grid, self.recorded_log is not None, sample)

    @functools.cached_property
    def transform_tree(self) -> TransformTree:
        """The coordinate frames of ``/tf``, ``/tf_static`` and the URDF, over the whole run."""
        tree = self.tree_reader().read()
        for note in tree.notes:
            warnings.warn(
                f'{self.path or "the recording"}: {note}', RecordingWarning, stacklevel=4
            )
        return tree

    def transform(self, target: str, source: str, times: ArrayLike | None = None) -> pd.DataFrame:
        """Return the pose of one coordinate frame in another, as tf2's ``lookup_transform`` does.

        Parameters
        ----------
        target, source
            Frames of ``/tf`` or ``/tf_static``, or links of the URDF. The pose is that of
            `source` in `target`.
        times
            One or several times in seconds, on the axis of `times`; by default those.

        Returns
        -------
        pandas.DataFrame
            A row per time: ``time``; ``x``, ``y`` and ``z`` in metres; and the quaternion ``qx``,
            ``qy``, ``qz``, ``qw``. The pose is NaN outside the data.

        Raises
        ------
        ParameterError
            If a frame is unknown or the two are never connected. The message shows the tree.
        """
        import pandas as pd

        try:
            seconds = np.array(self.times if times is None else times, float, ndmin=1)
        except (TypeError, ValueError) as error:
            raise ParameterError(f'times must be numbers of seconds ({error})') from error
        if seconds.ndim > 1:
            raise ParameterError(f'times must have one dimension, not the shape {seconds.shape}')
        try:
            poses = self.transform_tree.lookup(target, source, seconds)
        except ParameterError as error:
            raise ParameterError(f'{self.path or "the recording"}: {error}') from None
        return pd.DataFrame(np.column_stack([seconds, poses]), columns=['time', *POSE_FIELDS])

    def evaluate(self, expression: str) -> float | bool | str | pd.Series | pd.DataFrame:
        """Return the value of an expression, such as ``max(abs(tau.elbow))``.

        Returns
        -------
        float, bool, str, pandas.Series or pandas.DataFrame
            One value if the expression is of the whole run. Otherwise its values, indexed by
            ``time`` in seconds; with a column for each element, if it has several.

        Raises
        ------
        MetricError
            If this recording cannot give the value. The message has the cause.
        ParameterError
            If the expression is wrong.
        """
        from skelarm_recording.series.evaluation import Evaluator, Timed

        result = Evaluator(self).evaluate(expression)
        return result.to_pandas() if isinstance(result, Timed) else result

    def _key(self, kind: str, known: Collection[str], name: str) -> str:
        for key in (name, '/' + name, name.removeprefix('/'), '/' + name.replace('-', '/')):
            if key in known:
                return key
        near = difflib.get_close_matches(name, known, 5) if len(known) > 12 else list(known)
        hint = f'; try {", ".join(near)}' if near else ''
        raise KeyError(f'{self.path or "the recording"} has no {kind} {name!r}{hint}')


def _batch_of(topic: Topic, messages: Sequence[Message]) -> Batch:
    batch = Batch.received(
        topic,
        [message.data_on_axis() for message in messages],
        [message.receive_ns for message in messages],
        [message.arrival for message in messages],
    )
    batch.time_ns = [message.time_ns for message in messages]
    return batch

"""Reading a recording's tf tree: ``/tf`` and ``/tf_static``, and the URDF for what they lack."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.columns import Columns
from skelarm_recording.messages.stamps import FOREIGN_NS
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, Message, MessageLog
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.array_spool import ArraySpool
from skelarm_recording.recording.frames import Frames, flat_names
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.robot.model import bare_name
from skelarm_recording.robot.tf_links import JointSeries, TfLink, urdf_link
from skelarm_recording.robot.tf_tree import TransformTree, ancestors
from skelarm_recording.robot.urdf import parse_urdf

_MESSAGES_AT_ONCE = 4096
#: tf2 ignores a quaternion whose squared length is further from 1.
_QUATERNION_TOLERANCE = 0.01
_POSE_LEAVES = (
    *(f'transform.translation.{axis}' for axis in 'xyz'),
    *(f'transform.rotation.{axis}' for axis in 'xyzw'),
)

Sample = Callable[[str], Iterable[Message]]


class _Transforms(NamedTuple):
    """Some transforms of one child frame, in order of arrival. Parents are numbers of names."""

    times: np.ndarray
    parents: np.ndarray
    poses: np.ndarray


class TreeReader:
    """Reads the tree once. The poses of a long run are kept on disk.

    Parameters
    ----------
    grid
        The frames, whose ``q`` stands in for joint messages. None for a bag, which has those.
    has_messages
        False if `log` is built from the frames.
    sample
        Gives some of a topic's messages, to see only the shape of the tree.
    """

    def __init__(
        self,
        log: MessageLog,
        metadata: Metadata,
        grid: Frames | None,
        has_messages: bool,
        sample: Sample | None = None,
    ) -> None:
        self._has_messages = has_messages
        self._log = log
        self._metadata = metadata
        self._grid = grid
        self._sample = sample
        self._counts: Counter[str] = Counter()
        self._notes: list[str] = []
        #: For the links, and for their batches, as those are read.
        self._spool = ArraySpool()
        self._batch_spool = ArraySpool()
        self._numbers: dict[str, int] = defaultdict(itertools.count().__next__)

    def read(self) -> TransformTree:
        """Return the tree."""
        kept = self._log.topics
        names = [
            name
            for name, topic in {**self._metadata.topics, **kept}.items()
            if topic.type == TF_MESSAGE and bare_name(name) in ('tf', 'tf_static')
        ]
        if not self._has_messages:
            self._notes += (f'this file does not hold {n}' for n in names if n not in kept)
        # Static ones first: a frame that is on both topics moves.
        names = sorted(set(names) & set(kept), key=lambda name: (name.endswith('tf'), name))
        with self._spool, self._batch_spool:
            links = self._merged({name: self._links_of(name) for name in names})
            frames = self._add_urdf(links)
        notes = [
            *self._notes,
            *(f'{count} {what}' for what, count in self._counts.items() if count),
        ]
        return TransformTree(links, frames, notes)

    def _merged(self, by_topic: Mapping[str, dict[str, TfLink]]) -> dict[str, TfLink]:
        """Join the topics. Where namespaces use the same frame names, each keeps its own."""
        spaces: dict[str, dict[str, TfLink]] = defaultdict(dict)
        for topic, links in by_topic.items():
            spaces[topic.lstrip('/').removesuffix(bare_name(topic))].update(links)
        links = {child: link for space in spaces.values() for child, link in space.items()}
        if len(links) == sum(map(len, spaces.values())):
            return links
        links = {}
        for prefix, space in spaces.items():
            for child, link in space.items():
                link.parents = tuple(prefix + parent for parent in link.parents)
                links[prefix + child] = link
        return links

    def _batches(self, topic: str) -> Iterator[tuple[np.ndarray, Columns]]:
        """Yield the times in nanoseconds and the fields of the messages that can be read."""
        messages = iter(self._sample(topic)) if self._sample else self._log.read([topic])
        while some := list(itertools.islice(messages, _MESSAGES_AT_ONCE)):
            columns = Columns([message.data_on_axis() for message in some], some[0].schema)
            self._counts[f'malformed messages of {topic} are left out'] += len(columns.errors)
            if len(columns):
                yield np.delete([m.time_ns for m in some], list(columns.errors)), columns

    def _transforms(self, topic: str) -> Iterator[tuple[int, _Transforms]]:
        """Yield the transforms that tf2 would accept, with the number of their child frame."""
        kind: Any = dict(self._log.topics[topic].schema.leaves).get(('transforms',))
        if kind is None:
            self._notes.append(f'{topic} is left out, for want of its definition')
            return
        leaves = ['.'.join(path) for path, _ in kind.type.leaves]
        for received_ns, columns in self._batches(topic):
            lengths, values = columns.elements(('transforms',))
            fields = dict(zip(leaves, values, strict=True))
            parents = self._numbered(fields['header.frame_id'])
            children = self._numbered(fields['child_frame_id'])
            poses = np.array([fields[leaf] for leaf in _POSE_LEAVES], float)
            with np.errstate(all='ignore'):
                squares = np.square(poses[3:]).sum(0)
                poses[3:] /= np.sqrt(squares)
            is_valid = np.isfinite(poses).all(0) & (np.abs(squares - 1) < _QUATERNION_TOLERANCE)
            blank = self._numbers['']
            is_valid &= (parents != children) & (parents != blank) & (children != blank)
            self._counts[f'invalid transforms of {topic} are left out'] += (~is_valid).sum()
            received_ns = np.repeat(received_ns, lengths)
            stamps = np.asarray(fields['header.stamp.sec'], np.int64) * NS_PER_S
            stamps += np.asarray(fields['header.stamp.nanosec'], np.int64)
            is_foreign = np.abs(stamps - received_ns) > FOREIGN_NS
            if not topic.endswith('_static'):
                what = (
                    f'transforms of {topic} are stamped on another clock: receive times are used'
                )
                self._counts[what] += (is_foreign & is_valid).sum()
            times = self._seconds(np.where(is_foreign, received_ns, stamps))
            for child in np.unique(children[is_valid]).tolist():
                rows = np.flatnonzero(is_valid & (children == child))
                yield child, _Transforms(times[rows], parents[rows], poses[:, rows])

    def _numbered(self, frames: list[str]) -> np.ndarray:
        numbers = {name: self._numbers[name.removeprefix('/')] for name in dict.fromkeys(frames)}
        return np.fromiter(map(numbers.__getitem__, frames), np.int32, len(frames))

    def _seconds(self, times_ns: np.ndarray) -> np.ndarray:
        return (times_ns - self._metadata.start_ns) / NS_PER_S

    def _links_of(self, topic: str) -> dict[str, TfLink]:
        batches = defaultdict(list)
        for child, transforms in self._transforms(topic):
            batches[child].append(list(map(self._batch_spool.keep, transforms)))
        names = list(self._numbers)
        links = {}
        for child in list(batches):
            times, parents, poses = map(np.hstack, zip(*batches.pop(child), strict=True))
            self._batch_spool.forget_pages()
            if topic.endswith('_static'):
                links[names[child]] = TfLink(topic, [names[parents[-1]]], poses[:, -1:])
                if np.ptp(parents) or np.ptp(poses, axis=1).any():
                    self._notes.append(f'{names[child]} changes on {topic}: the last one is used')
                continue
            order = np.argsort(times, kind='stable')
            distinct, numbers = np.unique(parents[order], return_inverse=True)
            links[names[child]] = TfLink(
                topic if len(distinct) == 1 else f'{topic}, part of the time',
                [names[parent] for parent in distinct],
                self._spool.keep(poses.take(order, 1)),
                self._spool.keep(times[order]),
                numbers if len(distinct) > 1 else None,
            )
        return links

    def _add_urdf(self, links: dict[str, TfLink]) -> tuple[str, ...]:
        """Add the links that tf lacks, and return the names of all of the URDF's."""
        if not self._metadata.urdf:
            return ()
        try:
            urdf = parse_urdf(self._metadata.urdf)
        except FormatError as error:
            self._notes.append(f'the URDF is left out: {error}')
            return ()
        lacking = [
            j for j in urdf.joints.values() if j.parent and j.child and j.child not in links
        ]
        positions = {}
        if any(joint.type != 'fixed' for joint in lacking):
            positions = self._joint_positions()
        # tf may have the same frames the other way up, and only a parent of its can close a loop.
        parents = {parent for link in links.values() for parent in link.parents}
        for joint in sorted(lacking, key=lambda joint: joint.child in parents):
            if joint.child not in parents or joint.child not in ancestors(links, joint.parent):
                links[joint.child] = urdf_link(urdf, joint, positions)
        return tuple(filter(None, urdf.links))

    def _joint_positions(self) -> dict[str, JointSeries]:
        """Return each joint's positions, from the first topic that has it."""
        stored = self._grid.meta.get('q', {}).get('topics') if self._grid is not None else None
        topics = [
            name
            for name, topic in self._log.topics.items()
            if self._has_messages and topic.type == JOINT_STATE
            if (name in stored if stored else bare_name(name) == 'joint_states')
        ]
        topics.sort(key=lambda name: (len(name), name))
        sources = map(self._joints_of_topic, topics) if topics else [self._joints_of_frames()]
        positions: dict[str, JointSeries] = {}
        for source in sources:
            batches = defaultdict(list)
            for name, times, values in source:
                batches[name].append(
                    (self._batch_spool.keep(times), self._batch_spool.keep(values))
                )
            for name, series in batches.items():
                times, values = map(np.concatenate, zip(*series, strict=True))
                self._batch_spool.forget_pages()
                rows = np.argsort(times, kind='stable')
                rows = rows[np.isfinite(times[rows] + values[rows])]
                if name not in positions:
                    positions[name] = self._spool.keep(times[rows]), self._spool.keep(values[rows])
        return positions

    def _joints_of_topic(self, topic: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        for times_ns, columns in self._batches(topic):
            groups = defaultdict(list)
            positions = columns['position',]
            for row, names in enumerate(columns['name',]):
                groups[names, len(positions[row])].append(row)
            for (names, _), rows in groups.items():
                times = self._seconds(times_ns[rows])
                values = np.array([positions[r] for r in rows])
                for name, column in zip(names, values.T, strict=False):
                    yield name, times, column

    def _joints_of_frames(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        grid = self._grid
        if grid is None:
            return
        shape = grid.shapes.get('q', ())
        if len(shape) != 1:
            return
        meta = grid.meta.get('q', {})
        names = [name[2:] for name in flat_names('q', shape, meta)]
        scale = np.pi / 180 if str(meta.get('unit')).startswith('deg') else 1
        blocks = grid.blocks(['q', 'q_age'] if grid.shapes.get('q_age') == shape else ['q'])
        for number, block in enumerate(blocks):
            if number and self._sample:
                self._notes.append('only the first frames were searched for joint positions')
                return
            values = block.channels['q'] * scale
            # A frame holds the last message, whose own time is the frame's less its age.
            times = block.times[:, None] - block.channels.get('q_age', np.zeros(values.shape))
            yield from zip(names, times.T, values.T, strict=True)

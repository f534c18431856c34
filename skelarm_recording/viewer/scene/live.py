"""The scene of live topics: their recent messages, and a tf tree that grows from them."""

from __future__ import annotations

import collections
import contextlib
import itertools
import threading
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import OVERHEAD_BYTES, Batch
from skelarm_recording.messages.cdr import decode, encode
from skelarm_recording.messages.grid_updates import (
    GRID_UPDATE,
    UPDATES_SUFFIX,
    PatchedGrid,
    apply_updates,
    updates_topic,
)
from skelarm_recording.messages.topics import JOINT_STATE, TF_MESSAGE, Message, MessageLog, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.transforms import TreeReader
from skelarm_recording.robot.model import Robot, bare_name
from skelarm_recording.robot.skeleton import Skeleton
from skelarm_recording.robot.tf_links import TfLink
from skelarm_recording.robot.tf_tree import TransformTree
from skelarm_recording.robot.visuals import skeleton_urdf
from skelarm_recording.viewer.scene.marker_history import MARKER_TYPES, MarkerState, state_after
from skelarm_recording.viewer.scene.source import LAYER_KINDS, SceneRun

HISTORY_S = 60.0
#: For the messages of all topics. Each topic keeps its newest message even so.
MAX_BYTES = 128 << 20
MAX_FRAMES = 2000
MAX_POSES_PER_FRAME = 12_000
MAX_STATIC_MESSAGES = 1000
_ROBOT_TYPES = {
    'tf': TF_MESSAGE,
    'tf_static': TF_MESSAGE,
    'joint_states': JOINT_STATE,
    'robot_description': 'std_msgs/msg/String',
}


class LiveScene:
    """Live topics as a `SceneSource`. It keeps `HISTORY_S` within `MAX_BYTES`.

    One thread calls `add` and `reset`. They only keep messages, which are decoded when the panel
    asks for them.

    Parameters
    ----------
    robot
        Drawn in place of ``/robot_description``, if it has a URDF or a skeleton.
    folder
        The folder of the robot file, where meshes are looked for.
    """

    def __init__(self, robot: Robot | None = None, folder: Path | str | None = None) -> None:
        self._robot = robot or Robot()
        self._folder = None if folder is None else Path(folder)
        self._lock = threading.Lock()
        self._tree_lock = threading.Lock()
        self._topics: dict[str, Topic] = {}
        self._kept: dict[str, collections.deque[Message]] = {}
        self._bytes: collections.Counter[str] = collections.Counter()
        self._markers_before: dict[str, MarkerState] = {}
        self._arrival = 0
        self._resets = 0
        self._now_ns = 0
        self._start_ns: int | None = None
        self._tree = _GrowingTree(())

    @staticmethod
    def wants(name: str, type: str) -> bool:
        """Tell whether a topic is of use, given a type like ``sensor_msgs/msg/LaserScan``."""
        is_drawn = type in LAYER_KINDS or type == GRID_UPDATE
        return is_drawn or _ROBOT_TYPES.get(bare_name(name)) == type

    def add(self, batches: Iterable[Batch], start_ns: int | None = None) -> None:
        """Keep the messages of the topics that it `wants`, and ignore the others.

        Parameters
        ----------
        batches
            As received: only `topic`, `payloads` and `receive_ns` are used.
        start_ns
            The receive time that is 0 s on the page's axis. Until one is given, it is that of
            the first message since `reset`.
        """
        with self._lock:
            for batch in batches:
                if len(batch):
                    self._now_ns = max(self._now_ns, int(batch.receive_ns[-1]))
                    if self.wants(batch.topic.name, batch.topic.type):
                        self._keep(batch)
            if start_ns is not None:
                self._start_ns = start_ns
            self._trim()

    def reset(self) -> None:
        """Start afresh, as after a jump of the clock. What is latched stays."""
        with self._lock:
            for name, kept in self._kept.items():
                lasts = self._topics[name].latched or bare_name(name) == 'robot_description'
                kept_count = 1 if lasts else 0
                while len(kept) > kept_count and not _is_static(name):
                    self._drop_oldest(name)
                if not lasts:
                    self._markers_before.pop(name, None)
                if kept:
                    kept[-1] = kept[-1].moved(0, 0, 0)
            self._start_ns = None
            self._now_ns = 0
            self._resets += 1

    def _keep(self, batch: Batch) -> None:
        topic = batch.topic
        self._topics[topic.name] = topic
        kept = self._kept.setdefault(topic.name, collections.deque())
        for payload, receive_ns in zip(batch.payloads, batch.receive_ns.tolist(), strict=True):
            if _is_static(topic.name):
                for repeated in [message for message in kept if message.data == payload]:
                    kept.remove(repeated)
                    self._bytes[topic.name] -= len(payload) + OVERHEAD_BYTES
            self._arrival += 1
            kept.append(Message(topic, 0, receive_ns, receive_ns, self._arrival, data=payload))
        self._bytes[topic.name] += sum(map(len, batch.payloads)) + OVERHEAD_BYTES * len(batch)
        if self._start_ns is None:
            self._start_ns = int(batch.receive_ns[0])

    def _trim(self) -> None:
        oldest_ns = self._now_ns - HISTORY_S * NS_PER_S
        for name, kept in self._kept.items():
            if _is_static(name):
                while len(kept) > MAX_STATIC_MESSAGES:
                    self._drop_oldest(name)
            else:
                while len(kept) > 1 and kept[1].receive_ns < oldest_ns:
                    self._drop_oldest(name)
        while sum(self._bytes.values()) > MAX_BYTES:
            names = [name for name, kept in self._kept.items() if len(kept) > 1]
            if not names:
                break
            self._drop_oldest(max(names, key=self._bytes.__getitem__))

    def _drop_oldest(self, name: str) -> None:
        dropped = self._kept[name].popleft()
        self._bytes[name] -= len(dropped.data) + OVERHEAD_BYTES
        if self._topics[name].type in MARKER_TYPES:
            before = self._markers_before.get(name, MarkerState())
            self._markers_before[name] = state_after([dropped], before, {})
        grid_name = name.removesuffix(UPDATES_SUFFIX)
        if updates_topic(grid_name, self._topics) == name:
            with contextlib.suppress(FormatError):  # Drawing the grid reports it.
                self._merge_update(grid_name, dropped)

    def _merge_update(self, name: str, update: Message) -> None:
        """Make an update that is no longer kept a part of the grid that it patches."""
        topic = self._topics[name]
        grids = self._kept[name]
        earlier = [place for place, grid in enumerate(grids) if grid.arrival < update.arrival]
        if not earlier:
            return
        old = grids[earlier[-1]]
        patched = apply_updates(PatchedGrid(decode(old.data, topic.schema), (0, 0)), [update])
        data = encode(patched.values, topic.schema)
        self._bytes[name] += len(data) - len(old.data)
        # With another arrival, it is not taken for the grid that it replaces.
        times_ns = old.time_ns, old.receive_ns
        grids[earlier[-1]] = Message(topic, 0, *times_ns, update.arrival, data=data)

    def runs(self) -> list[SceneRun]:
        """Return the run as it stands, having read the transforms that came since last time."""
        with self._tree_lock:
            with self._lock:
                topics = dict(self._topics)
                start_ns = self._start_ns or 0
                resets = self._resets
                now = (self._now_ns - start_ns) / NS_PER_S
                arrival = self._arrival
                kept = {name: list(messages) for name, messages in self._kept.items() if messages}
                markers_before = dict(self._markers_before)
            urdf, notes = self._urdf(kept)
            basis = urdf, start_ns, resets
            if self._tree.basis != basis:
                self._tree = _GrowingTree(basis)
            metadata = Metadata(start_ns=start_ns, urdf=urdf)
            log = _KeptLog(topics, kept)
            tree = self._tree.grow(log, metadata, arrival, now - HISTORY_S)

        def message_at(topic: str, time: float) -> Message | None:
            time_ns = start_ns + round(time * NS_PER_S) + 1
            found = next((m for m in reversed(kept[topic]) if m.receive_ns <= time_ns), None)
            # A copy, so that what is decoded from it is not kept too.
            return found and found.moved(0, found.time_ns, found.receive_ns)

        layers = {name: topics[name] for name in kept if topics[name].type in LAYER_KINDS}
        span = max(0.0, now - HISTORY_S), max(0.0, now)
        run = SceneRun(tree, urdf, self._folder, span, start_ns, layers, message_at, log, notes)
        return [run._replace(version=arrival, markers_before=markers_before)]

    def _urdf(self, kept: dict[str, list[Message]]) -> tuple[str, list[str]]:
        """Return the robot, or '' and why there is none."""
        robot = self._robot
        word = 'joint_states' if robot.skeleton else 'robot_description'
        name = min((name for name in kept if bare_name(name) == word), key=len, default='')
        if robot.urdf or not name:
            return robot.urdf, []
        try:
            values = kept[name][-1].values
            if not robot.skeleton:
                return str(values.get('data', '')), []
            skeleton = Skeleton.from_dict(robot.skeleton)
            joints = list(values['name'])
            if len(joints) != skeleton.num_joints:
                raise FormatError(f'{len(joints)} joints for a skeleton of {skeleton.num_joints}')
            return skeleton_urdf(skeleton, joints), []
        except FormatError as error:
            return '', [f'the robot is left out: {name}: {error}']


def _is_static(topic: str) -> bool:
    return bare_name(topic) == 'tf_static'


class _KeptLog(MessageLog):
    """Lists of messages by topic, for a `TreeReader`."""

    def __init__(self, topics: dict[str, Topic], kept: dict[str, list[Message]]) -> None:
        self.topics = {name: topics[name] for name in kept}
        self.kept = kept

    def since(self, arrival: int) -> _KeptLog:
        """Return what came later, and enough of the rest that every topic is still known."""
        later = {}
        for name, messages in self.kept.items():
            fresh = itertools.takewhile(lambda m: m.arrival > arrival, reversed(messages))
            later[name] = messages if _is_static(name) else messages[-len(list(fresh)) - 1 :]
        return _KeptLog(self.topics, later)

    def count(self, topic: str) -> int:
        return len(self.kept[topic])

    def span_ns(self) -> tuple[int, int] | None:
        times_ns = [message.receive_ns for message in self.read(self.topics)]
        return (times_ns[0], times_ns[-1]) if times_ns else None

    def read(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[Message]:
        found = (m for name in topics for m in self.kept[name] if m.receive_ns >= (start_ns or 0))
        return iter(sorted(found, key=lambda message: message.arrival))

    def before(self, topic: str, end_ns: int) -> Iterator[Message]:
        return (message for message in reversed(self.kept[topic]) if message.receive_ns < end_ns)


class _GrowingTree:
    """A tree to which only new messages are added. It holds while its `basis` does."""

    def __init__(self, basis: tuple) -> None:
        self.basis = basis
        self._arrival = -1
        self._tree = TransformTree({})

    def grow(
        self, log: _KeptLog, metadata: Metadata, arrival: int, oldest: float
    ) -> TransformTree:
        """Return the tree, with the messages that have come since the last call.

        Parameters
        ----------
        arrival
            The number of the newest message in `log`.
        oldest
            Poses from before this many seconds are dropped.
        """
        if arrival != self._arrival:
            recent = TreeReader(log.since(self._arrival), metadata, None, True).read()
            links = dict(self._tree.links)
            notes = recent.notes
            for frame, link in recent.links.items():
                if frame in links or len(links) < MAX_FRAMES:
                    links[frame] = _joined(links.get(frame), link, oldest)
            if not recent.links.keys() <= links.keys():
                notes.append(f'frames after the first {MAX_FRAMES} are left out')
            self._arrival = arrival
            self._tree = TransformTree(links, recent.frames[:MAX_FRAMES], notes)
        return self._tree


def _joined(old: TfLink | None, new: TfLink, oldest: float) -> TfLink:
    """Return a frame's poses since `oldest`. As in a recording, tf goes before the URDF."""
    if old is None or old.is_empty:
        return new
    was_urdf = old.source.startswith('URDF')
    is_urdf = new.source.startswith('URDF')
    if was_urdf != is_urdf:
        return old if is_urdf else new
    if old.times is None:
        return new
    if new.times is None or new.is_empty:
        return old
    parents = list(dict.fromkeys((*old.parents, *new.parents)))
    times, rows = np.unique(np.concatenate([old.times, new.times]), return_index=True)
    first = max(int(times.searchsorted(oldest)) - 1, len(times) - MAX_POSES_PER_FRAME, 0)
    poses = []
    numbers = []
    for link, count in ((old, len(old.times)), (new, len(new.times))):
        old_numbers = np.zeros(count, int) if link.parent_numbers is None else link.parent_numbers
        poses.append(link.poses(np.arange(count)))
        renumbered = np.array([parents.index(parent) for parent in link.parents])
        numbers.append(renumbered[old_numbers])
    rows = rows[first:]
    kept_numbers = np.concatenate(numbers)[rows] if len(parents) > 1 else None
    return TfLink(new.source, parents, np.hstack(poses)[:, rows], times[first:], kept_numbers)

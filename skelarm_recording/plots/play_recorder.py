"""The rolling record of a simulator with many environments."""

from __future__ import annotations

import copy
import math
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skelarm_recording.analysis.plotting.channels import play_channels
from skelarm_recording.errors import ParameterError
from skelarm_recording.robot.kinematics import euler_angles
from skelarm_recording.viewer.fetched_rows import new_epochs, row_range

MAX_TRACKS = 32
META_COLUMNS = ('clip', 'clip_frame', 'episode_step')


class PlayRecorder:
    """Keeps the last `horizon_s` seconds of up to 32 environments. Safe across threads.

    A track is the history of one environment. An environment that is followed or fetched, and has
    no track, takes over the least recently used track.

    Parameters
    ----------
    joints
        Joint names, in the order of the columns that `record` is given.
    fps
        Steps per second.
    num_envs
        The number of environments, which is the number of rows in each array given to `record`.
    position_limits, effort_limits
        By joint, as `hinge_limits` and `effort_limits` return them.
    slide_joints
        The joints that are in metres and newtons.
    friction
        Whether to keep the actuators' friction.
    actions
        By action term, the name of each dimension or else their number.
    bodies
        The tracked bodies. The first is the root.
    rewards
        The weight of each reward term.
    clips
        The names of the reference motions.
    horizon_s
        The seconds of history in each track.
    max_bytes
        The memory for all tracks.

    Attributes
    ----------
    channels : list of dict
        The descriptor of each column of ``data``.
    count : int
        The rows recorded so far.
    horizon, num_tracks : int
        The rows in each track, and the number of tracks.

    Raises
    ------
    ParameterError
        If a number is out of range, a name repeats, or one track exceeds `max_bytes`.
    """

    def __init__(
        self,
        joints: Sequence[str],
        *,
        fps: float,
        num_envs: int = 1,
        position_limits: Mapping[str, Sequence[Any]] | None = None,
        effort_limits: Mapping[str, Sequence[Any]] | None = None,
        slide_joints: Collection[str] = (),
        friction: bool = False,
        actions: Mapping[str, int | Sequence[str]] | None = None,
        bodies: Sequence[str] = (),
        rewards: Mapping[str, float] | None = None,
        clips: Sequence[str] = (),
        horizon_s: float = 60.0,
        max_bytes: int = 128 << 20,
    ) -> None:
        for name, value in (('fps', fps), ('horizon_s', horizon_s)):
            if not 0 < value < math.inf:
                raise ParameterError(f'{name} must be positive and finite')
        if not 1 <= num_envs < math.inf:
            raise ParameterError('num_envs must be positive and finite')
        self.fps = float(fps)
        self.num_envs = int(num_envs)
        self.count = 0
        self.horizon = max(2, round(horizon_s * fps))
        rewards = rewards or {}
        self.channels, self._columns = play_channels(
            joints,
            position_limits or {},
            effort_limits or {},
            slide_joints,
            friction,
            actions or {},
            bodies,
            rewards,
        )
        self._num_joints = len(joints)
        self._num_bodies = len(bodies)
        self._clips = list(clips)
        # A weight of 0 becomes NaN, since the raw reward cannot be recovered.
        self._weights = np.array([weight or np.nan for weight in rewards.values()], np.float64)
        widths = len(self.channels), 6 + self._num_joints, len(META_COLUMNS)
        track_bytes = self.horizon * sum(widths) * 4
        if track_bytes > max_bytes:
            raise ParameterError(
                f'one track of {horizon_s:g} s takes {track_bytes} bytes, over max_bytes '
                f'({max_bytes}): shorten horizon_s or raise max_bytes'
            )
        tracks = min(self.num_envs, MAX_TRACKS, int(max_bytes // track_bytes))
        self.num_tracks = tracks
        # With the slot first, a step writes one contiguous block.
        self._data = np.empty((self.horizon, tracks, widths[0]), np.float32)
        self._ref = np.empty((self.horizon, tracks, widths[1]), np.float32)
        self._meta = np.empty((self.horizon, tracks, widths[2]), np.int32)
        self._pending_ref = np.full((tracks, widths[1]), np.nan)
        self._pending_bodies = np.full((tracks, self._num_bodies, 3), np.nan)
        self._envs = np.arange(tracks)
        self._first_row = [0] * tracks
        self._last_used = [0] * tracks
        self._epochs = new_epochs()
        self._epoch = [next(self._epochs) for _ in range(tracks)]
        self._lock = threading.Lock()

    def record(
        self,
        *,
        root_pos: ArrayLike | None = None,
        root_quat: ArrayLike | None = None,
        joint_pos: ArrayLike | None = None,
        joint_target: ArrayLike | None = None,
        joint_torque: ArrayLike | None = None,
        friction: ArrayLike | None = None,
        actions: ArrayLike | None = None,
        body_pos: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        origins: ArrayLike | None = None,
        ref_body_pos: ArrayLike | None = None,
        ref_root_quat: ArrayLike | None = None,
        ref_joint_pos: ArrayLike | None = None,
        clip: ArrayLike | None = None,
        clip_frame: ArrayLike | None = None,
        episode_step: ArrayLike | None = None,
    ) -> None:
        """Add the row of the step just taken. Each array has a row per environment.

        What is left out is NaN, or 0 for `origins` and the three counters.

        Parameters
        ----------
        root_pos, origins
            World positions, (envs, 3). Positions are kept relative to `origins`.
        root_quat, ref_root_quat
            wxyz, (envs, 4).
        joint_pos, joint_target, joint_torque, friction, ref_joint_pos
            (envs, joints). The torque shown is the motor's: `joint_torque` plus `friction`.
        body_pos, ref_body_pos
            World positions, (envs, bodies, 3).
        actions, rewards
            (envs, dimensions) and (envs, terms). Rewards are given weighted.
        ref_body_pos, ref_root_quat, ref_joint_pos
            The target as it stands after this step. It is paired with the *next* row, which is
            the step that is scored against it.
        clip, clip_frame, episode_step
            Integers, (envs,).

        Raises
        ------
        ParameterError
            If an array has the wrong shape. Nothing is recorded then.
        """
        columns = self._columns
        joints = (self._num_joints,)
        bodies = (self._num_bodies, 3)
        if friction is not None and columns['friction'].start == columns['friction'].stop:
            raise ParameterError('friction needs a PlayRecorder made with friction=True')
        with self._lock, np.errstate(over='ignore', invalid='ignore'):
            take = self._tracked_rows
            origin = take('origins', origins, (3,), 0)
            loss = take('friction', friction, joints, 0)
            weighted = take('rewards', rewards, self._weights.shape)
            dimensions = columns['action'].stop - columns['action'].start
            offsets = take('body_pos', body_pos, bodies) - self._pending_bodies
            quaternions = (
                take('root_quat', root_quat, (4,)),
                take('ref_root_quat', ref_root_quat, (4,)),
            )
            rotation, ref_rotation = euler_angles(np.stack(quaternions))
            blocks = {
                'position': take('root_pos', root_pos, (3,)) - origin,
                'rotation': rotation,
                'joint': take('joint_pos', joint_pos, joints),
                'target': take('joint_target', joint_target, joints),
                'torque': take('joint_torque', joint_torque, joints) + loss,
                'friction': loss,
                'action': take('actions', actions, (dimensions,)),
                'error': np.linalg.norm(offsets, axis=2),
                'reward': weighted,
                'total': weighted.sum(1, keepdims=True),
                'raw': weighted / self._weights,
            }
            targets = take('ref_body_pos', ref_body_pos, bodies)
            ref_root = targets[:, 0] - origin if self._num_bodies else np.full_like(origin, np.nan)
            ref = np.hstack([ref_root, ref_rotation, take('ref_joint_pos', ref_joint_pos, joints)])
            counters = zip(META_COLUMNS, (clip, clip_frame, episode_step), strict=True)
            meta = np.stack([take(name, values, (), 0) for name, values in counters], 1)
            if not (np.abs(meta) < 2**31).all():
                raise ParameterError(f'{", ".join(META_COLUMNS)} must be integers below 2**31')
            kept = [blocks[kind] for kind, span in columns.items() if span.start < span.stop]
            slot = self.count % self.horizon
            self._data[slot] = np.hstack(kept)
            self._meta[slot] = meta
            self._ref[slot] = self._pending_ref
            self._pending_ref = ref
            self._pending_bodies = targets
            self.count += 1

    def follow(self, env: int) -> None:
        """Mark an environment's track as used, first giving the environment one if it has none.

        Parameters
        ----------
        env
            The environment's index. An index out of range is ignored.
        """
        with self._lock:
            if 0 <= env < self.num_envs:
                self._use_track(env)

    def clear(self) -> None:
        """Empty every track and give it a new epoch. Each track keeps its environment."""
        with self._lock:
            for track in range(self.num_tracks):
                self._restart(track)

    def fetch(self, env: int = 0, since: int = 0, epoch: int | None = None) -> dict[str, Any]:
        """Return copies of an environment's rows from `since` on, oldest first.

        Parameters
        ----------
        env
            The environment's index, clamped into range. It is followed, as by `follow`.
        since, epoch
            The ``end`` and ``epoch`` of the previous result. If `epoch` is not the track's, the
            result is ``fresh``: it has every row, and the caller starts over.

        Returns
        -------
        dict
            ``source``, ``epoch``, ``env``, ``fps``, ``start``, ``end``, ``fresh``, ``lost`` (rows
            since `since` that were overwritten), ``data``, ``ref`` and ``meta``. A fresh one adds
            ``channels``, ``ref_cols``, ``clips``, ``meta_columns``, ``ref_label``, ``history_s``.
            ``data`` is float32 (rows, channels), ``ref`` is float32 (rows, 6 + joints), and
            ``meta`` is int32 (rows, 3).
        """
        env = min(max(int(env), 0), self.num_envs - 1)
        with self._lock:
            track = self._use_track(env)
            end = self.count
            fresh = bool(epoch != self._epoch[track])
            rows = row_range(since, self._first_row[track], end, self.horizon, fresh)
            slots = np.arange(rows['start'], end) % self.horizon
            result = {
                'source': 'play',
                'epoch': self._epoch[track],
                'env': env,
                'fps': self.fps,
                **rows,
                'data': self._data[slots, track],
                'ref': self._ref[slots, track],
                'meta': self._meta[slots, track],
            }
        if fresh:
            result.update(
                channels=copy.deepcopy(self.channels),
                ref_cols=list(range(6 + self._num_joints)),
                clips=list(self._clips),
                meta_columns=list(META_COLUMNS),
                ref_label='reference',
                history_s=self.horizon / self.fps,
            )
        return result

    def _tracked_rows(
        self, name: str, values: ArrayLike | None, shape: tuple[int, ...], absent: float = np.nan
    ) -> np.ndarray:
        """Pick the rows of the environments that have a track."""
        if values is None:
            return np.full((self.num_tracks, *shape), absent, np.float64)
        try:
            array = np.asarray(values)
            if array.shape == (self.num_envs, *shape):
                return array[self._envs].astype(np.float64, copy=False)
        except (TypeError, ValueError) as error:
            raise ParameterError(f'{name} is not an array of numbers: {error}') from error
        raise ParameterError(
            f'{name} has shape {array.shape}, not {(self.num_envs, *shape)}: a row per environment'
        )

    def _use_track(self, env: int) -> int:
        envs = self._envs.tolist()
        if env in envs:
            track = envs.index(env)
        else:
            track = self._last_used.index(min(self._last_used))
            self._envs[track] = env
            self._restart(track)
        self._last_used[track] = max(self._last_used) + 1
        return int(track)

    def _restart(self, track: int) -> None:
        self._first_row[track] = self.count
        self._epoch[track] = next(self._epochs)
        self._pending_ref[track] = np.nan
        self._pending_bodies[track] = np.nan

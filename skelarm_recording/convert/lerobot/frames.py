"""The frames of one stretch of a recording: a state, an action and a picture from each camera."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from skelarm_recording.convert.lerobot.roles import Roles
from skelarm_recording.convert.lerobot.timing import (
    TimedSource,
    frame_times,
    has_rate,
    paired,
    require_unbroken,
)
from skelarm_recording.convert.lerobot.tracks import Track
from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import JOINT_STATE, Topic
from skelarm_recording.recording.latest import SAME_TIME_S
from skelarm_recording.recording.recording import Recording
from skelarm_recording.sampling.habits import MIN_GAP_S, Habit, habit_of, rhythm_of

#: Numbers that come from no topic, such as the rows of a table, are measurements.
_MEASURED = Topic('', JOINT_STATE)


@dataclass(frozen=True)
class EpisodeFrames:
    """An episode's frames.

    Attributes
    ----------
    times
        In seconds of the recording, shape (N,).
    state, action
        By name, each number's values.
    pictures
        By the camera's name, the index of its picture in each frame.
    """

    times: np.ndarray
    state: dict[str, np.ndarray]
    action: dict[str, np.ndarray]
    pictures: dict[str, np.ndarray]


class FrameMaker:
    """Makes the frames of a recording's stretches. They follow the slowest camera's stamps.

    Attributes
    ----------
    lead
        The camera that the frames follow, if there is any.
    sources
        The cameras, and the numbers of the state that must not stand still.
    """

    def __init__(self, recording: Recording, roles: Roles, fps: int) -> None:
        self._roles = roles
        self._fps = fps
        cameras = [camera for camera in recording.cameras.values() if len(camera)]
        self._order = {camera.name: np.argsort(camera.times, kind='stable') for camera in cameras}
        self._cameras = [TimedSource(camera.name, np.sort(camera.times)) for camera in cameras]
        self.lead = max(self._cameras, key=lambda camera: camera.period, default=None)
        topics = recording.metadata.topics
        steady = [track for track in roles.state if _is_steady(track, topics)]
        if not (steady or self._cameras):
            steady = roles.state
        self._steady = {track.name for track in steady}
        self.sources = [
            *self._cameras,
            *(TimedSource(_title(track), track.times) for track in steady),
        ]

    def frames(self, first: float, last: float, notes: list[str]) -> EpisodeFrames | None:
        """Return the frames between two times, or None if there are none that lack nothing.

        Parameters
        ----------
        first, last
            In seconds of the recording.
        notes
            Gets a sentence on what is cut off or filled in.

        Raises
        ------
        FormatError
            If a camera or the state stops, or a number is not finite.
        """
        for source in self.sources:
            require_unbroken(source, first, last)
        times = self._complete_times(first, last)
        roles = self._roles
        count = len(times)
        if roles.uncommanded:  # The last frame has no next state to be its action.
            count -= 1
        if count < 1:
            return None
        state = {track.name: self._values(track, times) for track in roles.state}
        action = {track.name: state[track.name][1:] for track in roles.uncommanded}
        for track in roles.commands:
            stand_in: np.ndarray | float | None = track.at_rest
            if stand_in is None and self._may_begin_late(track):
                stand_in = state[track.name]
            action[track.name] = self._values(track, times, stand_in)
            if stand_in is not None and track.times[0] > times[0] + MIN_GAP_S:
                until_then = 'its state' if track.at_rest is None else f'{track.at_rest:g}'
                notes.append(
                    f'until its first command, at {track.times[0]:.2f} s, the action of '
                    f'{track.name} is {until_then}'
                )
        ranks = {name: rank for rank, name in enumerate(state)}
        in_order = sorted(action, key=lambda name: ranks.get(name, len(ranks)))
        pictures = {
            camera.name: self._order[camera.name][self._paired(camera.times, times)[:count]]
            for camera in self._cameras
        }
        notes += self._remarks(times, first, last)
        return EpisodeFrames(
            times[:count],
            {name: values[:count] for name, values in state.items()},
            {name: action[name][:count] for name in in_order},
            pictures,
        )

    def _paired(self, times: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return paired(times, frames, self.lead.times if self.lead else frames)

    def _may_begin_late(self, command: Track) -> bool:
        """Tell whether something stands in until the first command, as a gripper's position."""
        if command.at_rest is not None:
            return True
        roles = self._roles
        if roles.is_chosen or all(track.name != command.name for track in roles.state):
            return False
        begun = min(track.times[0] for track in roles.commands)
        return bool(roles.uncommanded) or command.times[0] > begun + MIN_GAP_S

    def _complete_times(self, first: float, last: float) -> np.ndarray:
        """Return the frames at which everything has begun, and no source has ended."""
        roles = self._roles
        times = frame_times(self.lead, first, last, self._fps)
        is_complete = np.ones(len(times), bool)
        for source in self.sources:
            source_times = source.within(first, last).times
            if not len(source_times):
                return times[:0]
            is_complete &= self._paired(source.times, times) >= source.times.searchsorted(first)
            is_complete &= times <= source_times[-1] + source.period / 2 + SAME_TIME_S
        held = [track for track in roles.state if track.name not in self._steady]
        held += [track for track in roles.commands if not self._may_begin_late(track)]
        for track in held:
            # What was sent before a pause is out of date if more comes as soon as that ends.
            before = int(track.times.searchsorted(first))
            resumes = before < len(track.times) and track.times[before] < first + MIN_GAP_S
            is_complete &= self._paired(track.times, times) >= (before if resumes else 0)
        return times[is_complete]

    def _values(
        self, track: Track, times: np.ndarray, stand_in: np.ndarray | float | None = None
    ) -> np.ndarray:
        rows = self._paired(track.times, times)
        values = track.values[rows]
        if stand_in is not None:
            values = np.where(rows < 0, stand_in, values)
        if not np.isfinite(values).all():
            time = times[np.isfinite(values).argmin()]
            raise FormatError(
                f'{track.name} has no value at {time:.6g} s, which would spoil training'
            )
        return values

    def _remarks(self, times: np.ndarray, first: float, last: float) -> list[str]:
        remarks = []
        lead = self.lead
        step = max(1 / self._fps, lead.period if lead else 0)
        if times[0] - first > 1.5 * step:
            remarks.append(f'it begins at {times[0]:.3g} s, when every feature first has a value')
        if last - times[-1] > 2.5 * step:
            remarks.append(f'it ends at {times[-1]:.3g} s, when a feature last has a new value')
        if lead and has_rate(lead.period, self._fps):
            expected = round((times[-1] - times[0]) / lead.period) + 1
            if expected > len(times) and np.diff(times).max() > 1.5 * lead.period:
                remarks.append(f'{lead.name} missed {expected - len(times)} pictures')
        return remarks


def _is_steady(track: Track, topics: Mapping[str, Topic]) -> bool:
    rhythm, _ = rhythm_of(track.times)
    return habit_of(topics.get(track.topic, _MEASURED), rhythm) is Habit.STEADY


def _title(track: Track) -> str:
    return f'{track.name} of {track.topic}' if track.topic else track.name

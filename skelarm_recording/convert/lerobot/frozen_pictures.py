"""Finding a camera that hangs, and sends its last picture again under fresh stamps."""

from __future__ import annotations

import numpy as np

from skelarm_recording.convert.lerobot.frames import EpisodeFrames
from skelarm_recording.errors import FormatError
from skelarm_recording.recording.streams import Camera

#: For this long a camera must have shown that its pictures differ, and then stand still.
_LEAST_S = 0.5
#: A number moves if it covers this share of its range in the episode, and this much.
_MOVING_SHARE = 0.1
_LEAST_MOTION = 0.01


class WatchedCamera:
    """Reads a camera's pictures for the frames of an episode, and notes those that repeat."""

    def __init__(self, camera: Camera) -> None:
        self.name = camera.name
        self._camera = camera
        self._last = np.empty(0)
        self._repeats: set[int] = set()

    def read(self, index: int) -> np.ndarray:
        """Return the next picture."""
        picture = self._camera[index]
        if np.array_equal(picture, self._last):
            self._repeats.add(index)
        self._last = picture
        return picture

    def require_alive(self, frames: EpisodeFrames) -> None:
        """Raise FormatError if its pictures stopped changing while the robot moved.

        A simulated camera repeats itself whenever nothing moves in view. So only its first
        repeats are judged, and only if its pictures had all differed for some time.
        """
        is_repeat = np.isin(frames.pictures[self.name], list(self._repeats))
        if not is_repeat.any():
            return
        first = int(is_repeat.argmax())
        end = first + int(np.append(is_repeat[first:], False).argmin())
        began = frames.times[first]
        ended = frames.times[end - 1]
        if min(began - frames.times[0], ended - began) < _LEAST_S:
            return
        for name, values in frames.state.items():
            if np.ptp(values[first:end]) > max(_MOVING_SHARE * np.ptp(values), _LEAST_MOTION):
                raise FormatError(
                    f'{self.name} repeats one picture from {began:.2f} s to {ended:.2f} s while '
                    f'{name} moves: cut it with --start and --end'
                )

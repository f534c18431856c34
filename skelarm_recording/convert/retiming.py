"""Trim and resample a recording, as a view that reads the source on demand."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from skelarm_recording.convert.frame_map import FrameMap
from skelarm_recording.convert.options import Selection
from skelarm_recording.convert.window_health import window_health
from skelarm_recording.convert.window_slice import WindowSlice
from skelarm_recording.errors import FormatError, ParameterError
from skelarm_recording.messages.topics import TF_MESSAGE
from skelarm_recording.messages.values import NS_PER_S, to_json
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.view.view import view_of
from skelarm_recording.sampling.trim import Trim


def extent_ns(recording: Recording) -> tuple[int, int]:
    """Return the clock readings of its first frame, and of its last frame or message."""
    times = next((block.times for block in recording.grid.blocks(()) if len(block.times)), [0.0])
    if not np.isfinite(times[0] + recording.duration()):
        raise FormatError(f'{recording.path}: its time does not always rise')
    first_ns = recording.start_ns + round(times[0] * NS_PER_S)
    # Seconds are rounded, and those since 1970 by more than a nanosecond.
    seconds = recording.duration() + 2 * math.ulp(times[0])
    return first_ns, first_ns + round(seconds * NS_PER_S)


def retime(recording: Recording, selection: Selection, trim: Trim | None = None) -> Recording:
    """Return the window of `selection` at its rate, with time and frames counted from 0 again.

    A new frame holds the values of the latest old frame at or before it. `trim` is the window,
    where the recording is one of several epochs.
    """
    if not len(recording) and recording.recorded_log is None:
        raise ParameterError(f'{recording.path} has no frames to trim or resample')
    if trim is None and selection.trims:
        (trim,) = selection.trims_over(recording.path, [extent_ns(recording)])
    frame_map = FrameMap(recording, trim or Trim(), selection.rate)
    taken = WindowSlice(recording, frame_map)
    if not taken.length and not (taken.has_messages and taken.topics()):
        raise selection.empty_window_error(recording.path, recording.duration())
    old = recording.metadata
    metadata = dataclasses.replace(
        old, start_ns=taken.start_ns, rate=selection.rate or old.rate, examples=dict(old.examples)
    )
    for message in taken.carried:
        name = message.topic
        if name in old.examples and taken.log.topics[name].type != TF_MESSAGE:
            metadata.examples[name] = [to_json(message.values)]
    window = view_of(taken, metadata)
    if selection.trims:
        frame_map.trim.keep_events(metadata)
    if selection.trims and old.health.get('topics'):
        metadata.health = window_health(window, old.health)
    return window

"""A ``NavSatFix`` topic as a track, in metres east, north and up."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.values import Values
from skelarm_recording.viewer.scene.covariance import position_spread
from skelarm_recording.viewer.scene.drawings import (
    frame_and_stamp,
    joined_remarks,
    standard_fields,
)
from skelarm_recording.viewer.scene.frames import PlacedFrames, default_frame, top_frame
from skelarm_recording.viewer.scene.primitives import Drawing, Points, Timing, Track, centred
from skelarm_recording.viewer.scene.source import NAV_SAT_FIX, SceneRun

MAX_FIXES = 5000
#: Of the WGS 84 ellipsoid.
_RADIUS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


class Datum(NamedTuple):
    """Ties the globe to the scene: the fix `place` lies at `position` in `frame`, east along x.

    A `place` is a latitude and a longitude in degrees, and an altitude in metres.
    """

    place: tuple[float, float, float]
    frame: str
    position: np.ndarray

    def positions(self, places: np.ndarray) -> np.ndarray:
        """Return where places, shape (N, 3), lie in `frame`."""
        latitude, longitude = np.radians(self.place[:2])
        east = np.array([-math.sin(longitude), math.cos(longitude), 0])
        up = math.cos(latitude) * np.array([math.cos(longitude), math.sin(longitude), 0])
        up[2] = math.sin(latitude)
        offsets = _earth_centred(places) - _earth_centred(np.array([self.place]))
        return offsets @ np.array([east, np.cross(up, east), up]).T + self.position


def _earth_centred(places: np.ndarray) -> np.ndarray:
    latitude, longitude = np.radians(places[:, :2]).T
    altitude = places[:, 2]
    normal = _RADIUS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    from_axis = (normal + altitude) * np.cos(latitude)
    z = (normal * (1 - _ECCENTRICITY_SQUARED) + altitude) * np.sin(latitude)
    return np.column_stack([from_axis * np.cos(longitude), from_axis * np.sin(longitude), z])


def _place(values: Values) -> tuple[float, float, float] | None:
    """Return where a message says that it is, or None if it has no fix."""
    latitude = values['latitude']
    longitude = values['longitude']
    altitude = values['altitude']
    is_on_earth = abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude or longitude)
    if values['status']['status'] < 0 or not is_on_earth:
        return None
    return latitude, longitude, altitude if abs(altitude) < _RADIUS_M else 0.0


def _fixes(messages: Iterable[Message]) -> Iterable[tuple[Message, tuple[float, float, float]]]:
    for message in messages:
        try:
            with standard_fields(NAV_SAT_FIX):
                place = _place(message.values)
        except FormatError:  # It is reported when the cursor is on it.
            continue
        if place:
            yield message, place


def find_datum(run: SceneRun) -> Datum | None:
    """Put a run's first fix where tf has its antenna then, or else at the top frame's origin."""
    topics = [name for name, topic in run.topics.items() if topic.type == NAV_SAT_FIX]
    for message, place in _fixes(run.log.read(topics)):
        antenna, stamp_ns = frame_and_stamp(message.values, message)
        frame = default_frame(run.tree, [antenna or 'gps'])
        if antenna in run.tree.frames:
            frame = top_frame(run.tree, antenna)
        pose = PlacedFrames(run, frame, run.seconds(stamp_ns)).poses.get(antenna)
        return Datum(place, frame, np.zeros(3) if pose is None else pose[:3])
    return None


def track_drawing(run: SceneRun, topic: str, datum: Datum) -> Drawing:
    """Return all of a topic's fixes, thinned to `MAX_FIXES`. The page ends them at the cursor."""
    step = math.ceil(run.log.count(topic) / MAX_FIXES)
    rows = [
        (run.seconds(message.receive_ns) - run.shift_s, *place)
        for message, place in _fixes(itertools.islice(run.log.read([topic]), 0, None, step))
    ]
    table = np.array(rows).reshape(-1, 4)
    offsets, origin = centred(datum.positions(table[:, 1:]))
    remark = f'east is along x of {datum.frame}'
    return Drawing(datum.frame, 0, Timing.CURSOR, [Track(offsets, table[:, 0])], origin, remark)


def fix_drawing(message: Message, datum: Datum) -> Drawing:
    """Return one fix with its covariance. FormatError if it is malformed."""
    with standard_fields(NAV_SAT_FIX):
        values = message.values
        place = _place(values)
        if place is None:
            return Drawing(datum.frame, 0, Timing.CURSOR, [], remark='no fix')
        spread, trouble = position_spread(np.reshape(values['position_covariance'], (3, 3)))
    offsets, origin = centred(datum.positions(np.array([place])))
    remark = joined_remarks(f'{place[0]:.6f}°, {place[1]:.6f}°', trouble)
    primitives = [Points(offsets, 9), *spread]
    return Drawing(datum.frame, message.receive_ns, Timing.STAMPED, primitives, origin, remark)

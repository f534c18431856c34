"""`TopView`: a camera whose images are scans, point clouds and grids, seen from above."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from skelarm_recording.analysis.top_view.canvas import INK, Canvas, Colour, Square, grid_image
from skelarm_recording.analysis.top_view.layers import Layer, drawable_topics, moved
from skelarm_recording.errors import FormatError, ParameterError, RecordingWarning
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import LoadedCamera

DEFAULT_SIZE = 800
MIN_SIZE = 200
MAX_SIZE = 4096
MIN_RADIUS_M = 0.01
MAX_DISTANCE_M = 1e8
MAX_TOPICS = 8
#: This many messages of each topic, spread over the run, set the scale and the colours.
_SAMPLES = 32
#: So that a stray return does not shrink the rest, this share at each end may lie outside.
_STRAY_SHARE = 0.002
_MARGIN = 1.15
#: The caption gives the age of points that are older than this.
_STALE_S = 1.0
_COLOURS = ((230, 0, 60), (0, 90, 230), (170, 0, 200), (220, 110, 0), (0, 140, 130))
#: A frame's origin, and the ends of its x and y axes.
_AXES = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


class TopView(LoadedCamera):
    """RGB pictures on one scale, one for each message of the topic that has the most.

    Parameters
    ----------
    topics
        Some of `drawable_topics`. Grids lie under clouds, and clouds under scans.
    frame
        The fixed frame; by default that of the first grid, or else of the first topic.
    radius, center
        Show this many metres to each side of this x and y; by default what the data covers.
    size
        The width and height in pixels.
    heights
        The z in metres at the two ends of the clouds' colours; by default those found.

    Attributes
    ----------
    square : Square
        The area that every picture shows.
    """

    def __init__(
        self,
        recording: Recording,
        topics: Sequence[str],
        *,
        frame: str | None = None,
        radius: float | None = None,
        center: Sequence[float] | None = None,
        size: int | None = None,
        heights: Sequence[float] | None = None,
    ) -> None:
        size = DEFAULT_SIZE if size is None else size
        _check_square(radius, center, size)
        layers = [Layer(recording, name) for name in _known_topics(recording, topics)]
        first = min(layers, key=lambda layer: not layer.is_grid)
        self.frame = first.frame_ids[0] if frame is None else frame.lstrip('/')
        self._layers = sorted(layers, key=lambda layer: (not layer.is_grid, not layer.is_cloud))
        lead = self._place(recording)
        name = ' '.join(layer.name for layer in layers)
        super().__init__(name, lead.frames[lead.shown], lead.times[lead.shown], self._picture)
        low, high, found = self._bounds()
        self.heights = heights or found
        middle = (low + high) / 2 if center is None else np.array(center, float)
        if radius is None:
            radius = max(_MARGIN * float(np.abs([low - middle, high - middle]).max()), 0.1)
        self.square = Square(float(middle[0]), float(middle[1]), radius, size)
        self._lock = threading.Lock()
        self._grids: dict[str, tuple[object, Any, str]] = {}

    def encoding(self, index: int = 0) -> str:
        return 'rgb8'

    def _place(self, recording: Recording) -> Layer:
        """Choose each picture's messages, and return the layer that sets the times."""
        usable = {layer: layer.placeable(self.frame) for layer in self._layers}
        lead = max(reversed(self._layers), key=lambda layer: len(usable[layer]))
        warn = functools.partial(warnings.warn, category=RecordingWarning, stacklevel=2)
        for layer, indices in usable.items():
            layer.place(self.frame, indices, None if layer is lead else lead.times[usable[lead]])
            where = f'{recording.path}: {layer.name}'
            lacking = f'no transform to {self.frame!r}'
            unplaced = int(np.isnan(layer.poses[layer.shown >= 0, 0]).sum())
            if not len(indices) or unplaced == len(layer.shown):
                raise ParameterError(f'{where} has {lacking} at any of its times')
            if layer.malformed:
                warn(f'{where}: {layer.malformed} malformed messages are left out')
            if count := len(layer.times) - len(indices):
                warn(f'{where}: {count} of {len(layer.times)} messages are left out: {lacking}')
            if unplaced:
                warn(f'{where} is left out of {unplaced} images: {lacking}')
        return lead

    def _samples(self, layer: Layer) -> Iterator[np.ndarray]:
        """Yield the lowest and highest x, y and z of some messages, shape (2, 3)."""
        pictures = np.flatnonzero(np.isfinite(layer.poses[:, 0]))
        places = np.linspace(0, len(pictures) - 1, min(_SAMPLES, len(pictures))).round()
        # A map that is published once and stays in place is read once.
        distinct = {
            _placement(layer, picture): picture for picture in pictures[places.astype(int)]
        }
        for picture in distinct.values():
            # A bad message is an error in its own picture only.
            with contextlib.suppress(FormatError):
                points = layer.points(picture)
                if len(points := points[(np.abs(points) < MAX_DISTANCE_M).all(axis=1)]):
                    stray = int(_STRAY_SHARE * len(points))
                    yield np.sort(points, axis=0)[[stray, -1 - stray]]

    def _bounds(self) -> tuple[np.ndarray, np.ndarray, tuple[float, float]]:
        """Return the corners of what the run covers, and the range of its clouds' heights."""
        corners = [np.empty((0, 2))]
        heights = list[float]()
        for layer in self._layers:
            for extremes in self._samples(layer):
                corners.append(extremes[:, :2])
                heights += extremes[:, 2].tolist() if layer.is_cloud else []
            if not layer.is_grid:
                corners.append(layer.poses[(np.abs(layer.poses) < MAX_DISTANCE_M).all(axis=1), :2])
        found = np.vstack(corners) if any(map(len, corners)) else np.zeros((1, 2))
        lowest = min(heights, default=0.0)
        return found.min(axis=0), found.max(axis=0), (lowest, max([lowest + 0.01, *heights]))

    def _picture(self, index: int) -> np.ndarray:
        canvas = Canvas(self.square)
        time = self.times[index]
        captions = [(f'frame {self.frame or "(blank)"}, {time:.3f} s', INK)]
        grids = sum(layer.is_grid for layer in self._layers)
        colours = self._colours()
        with self._lock, np.errstate(all='ignore'):
            notes = [self._draw(canvas, x, index, colours[x]) for x in self._layers[:grids]]
            canvas.rule()
            notes += [self._draw(canvas, x, index, colours[x]) for x in self._layers[grids:]]
        for layer, of_layer in zip(self._layers, notes, strict=True):
            captions.append((', '.join([layer.name, *of_layer]), colours[layer] or INK))
        canvas.scale()
        if any(layer.is_cloud for layer in self._layers):
            canvas.height_key(self.heights)
        canvas.captions(captions)
        return np.array(canvas.image)

    def _colours(self) -> dict[Layer, Colour | None]:
        """Return a colour for each layer but the clouds and the first grid, which have scales."""
        plain = [x for x in self._layers if not x.is_grid and not x.is_cloud]
        plain += [x for x in self._layers[1:] if x.is_grid]
        return {**dict.fromkeys(self._layers), **dict(zip(plain, _COLOURS * 2, strict=False))}

    def _draw(self, canvas: Canvas, layer: Layer, index: int, colour: Colour | None) -> list[str]:
        """Draw a layer, and return what its caption has to add."""
        pose = layer.poses[index]
        if np.isnan(pose[0]):
            return ['no message yet' if layer.shown[index] < 0 else 'no transform']
        if layer.is_grid:
            placement = _placement(layer, index)
            if self._grids.get(layer.name, [None])[0] != placement:
                grid, remark = layer.grid(index)
                corners = moved(moved(_AXES * grid.resolution, grid.origin), pose)
                image = grid_image(self.square, grid.cells, corners, colour)
                self._grids[layer.name] = placement, image, remark
            _, image, remark = self._grids[layer.name]
            canvas.overlay(image)
            return [remark] if remark else []
        points = layer.points(index)
        outside = canvas.points(points, colour, self.heights)
        canvas.axes(moved(_AXES, pose))
        notes = [f'{len(points)} points']
        if outside:
            notes.append(f'{outside} outside')
        age = self.times[index] - layer.times[layer.shown[index]]
        if age > _STALE_S:
            notes.append(f'{age:.1f} s old')
        return notes


def _placement(layer: Layer, picture: int) -> tuple[int, bytes]:
    return layer.shown[picture], layer.poses[picture].tobytes()


def _known_topics(recording: Recording, topics: Sequence[str]) -> list[str]:
    known = {name.lstrip('/'): name for name in drawable_topics(recording)}
    wanted = list(dict.fromkeys(name.lstrip('/') for name in topics))
    if not 0 < len(wanted) <= MAX_TOPICS:
        raise ParameterError(f'from 1 to {MAX_TOPICS} topics can be drawn, not {len(wanted)}')
    for name in topics:
        if name.lstrip('/') not in known:
            hint = f'; try {", ".join(known.values())}' if known else ''
            raise ParameterError(f'{recording.path} has no scan, cloud or grid {name!r}{hint}')
    return [known[name] for name in wanted]


def _check_square(radius: float | None, center: Sequence[float] | None, size: int) -> None:
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise ParameterError(f'the size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}')
    if radius is not None and not MIN_RADIUS_M <= radius <= MAX_DISTANCE_M:
        raise ParameterError(
            f'the radius must be from {MIN_RADIUS_M} to {MAX_DISTANCE_M:g} m, not {radius:g}'
        )
    if center is not None and not math.hypot(*center) <= MAX_DISTANCE_M:
        raise ParameterError(f'the center must be within {MAX_DISTANCE_M:g} m, not at {center}')

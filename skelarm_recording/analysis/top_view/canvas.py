"""Drawing points, grids and a scale on a square of the ground, with x to the right and y up."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from skelarm_recording.messages.geometry import OCCUPIED, UNKNOWN

Colour = tuple[int, int, int]
BACKGROUND = (236, 240, 245)
UNKNOWN_GREY = (190, 198, 198)
INK = (30, 30, 30)
_X_COLOUR = (200, 0, 0)
_Y_COLOUR = (0, 140, 0)
_HEIGHT_STOPS = np.array([(40, 30, 150), (0, 140, 220), (0, 170, 80), (240, 170, 0), (200, 0, 30)])
#: From the lowest point to the highest.
HEIGHT_COLOURS = np.column_stack(
    [np.interp(np.linspace(0, 4, 255), range(5), channel) for channel in _HEIGHT_STOPS.T]
).astype(np.uint8)
_MAX_CAPTION_CHARS = 160


class Square(NamedTuple):
    """What a picture shows: `radius` metres to each side of (x, y), on `size` pixels."""

    x: float
    y: float
    radius: float
    size: int

    @property
    def pixels_per_metre(self) -> float:
        """The scale."""
        return self.size / (2 * self.radius)

    def pixels(self, points: Any) -> np.ndarray:
        """Return the column and row of points, where a pixel spans from n to n + 1."""
        offsets = np.asarray(points)[..., :2] - (self.x, self.y)
        return offsets * (self.pixels_per_metre, -self.pixels_per_metre) + self.size / 2


def grid_image(
    square: Square, cells: np.ndarray, corners: np.ndarray, tint: Colour | None
) -> Image.Image:
    """Return a grid as RGBA: in greys, or with only what is occupied in `tint`.

    `corners` are those of the first cell: the grid's origin, then the next along x and along y.
    """
    origin, *ends = square.pixels(corners)
    steps = np.column_stack(ends - origin)
    size = (square.size, square.size)
    if not cells.size or not 1e-18 < abs(np.linalg.det(steps)) < math.inf:
        return Image.new('RGBA', size)
    # Keep the most occupied of the cells under a pixel, or thin walls would vanish.
    count = math.ceil(min(1 / np.linalg.norm(steps, axis=0).max(), max(cells.shape)) - 1e-6) or 1
    for axis in (0, 1) if count > 1 else ():
        cells = np.maximum.reduceat(cells, np.arange(0, cells.shape[axis], count), axis)
    # In the palette, 0 is outside the grid and 1 is unknown.
    codes = Image.fromarray((cells - UNKNOWN + 1).view(np.uint8))
    inverse = np.linalg.inv(steps * count)
    affine = np.column_stack([inverse, -inverse @ origin]).ravel().tolist()
    codes = codes.transform(size, Image.AFFINE, affine, Image.NEAREST)  # type: ignore[attr-defined]
    palette = np.zeros((OCCUPIED + 3, 4), np.uint8)
    shares = np.linspace(0, 1, OCCUPIED + 1)
    if tint:
        palette[2:, :3] = tint
        palette[2:, 3] = 200 * shares
    else:
        palette[1, :3] = UNKNOWN_GREY
        palette[2:, :3] = 255 * (1 - shares[:, None])
        palette[1:, 3] = 255
    return Image.fromarray(palette.take(np.asarray(codes), axis=0))


@functools.lru_cache(maxsize=8)
def _font(size: int) -> Any:
    try:
        return ImageFont.load_default(size)
    except (TypeError, ImportError):  # Before 10.1, or without FreeType, Pillow has one size.
        return ImageFont.load_default()


@functools.lru_cache(maxsize=128)
def _label(text: str, colour: Colour, size: int) -> Image.Image:
    # The font has few letters beyond ASCII.
    text = text[:_MAX_CAPTION_CHARS].encode('unicode_escape').decode()
    width = math.ceil(ImageDraw.Draw(Image.new('L', (1, 1))).textlength(text, _font(size)))
    label = Image.new('RGBA', (width + 4, size + 4), (255, 255, 255, 210))
    ImageDraw.Draw(label).text((2, 0), text, colour, _font(size))
    return label


def _round_length(at_most: float) -> float:
    power = 10.0 ** math.floor(math.log10(at_most))
    return power * max(digit for digit in (1, 2, 5) if digit == 1 or digit * power <= at_most)


class Canvas:
    """One picture. What is drawn later lies on top."""

    def __init__(self, square: Square) -> None:
        self.square = square
        self.image = Image.new('RGB', (square.size, square.size), BACKGROUND)
        self._draw = ImageDraw.Draw(self.image, 'RGBA')
        self._em = max(10, square.size // 50)
        self._pen = max(1, round(square.size / 400))
        self._step = _round_length(square.radius / 2)

    def overlay(self, rgba: Image.Image, left: float = 0, top: float = 0) -> None:
        """Blend a picture in."""
        self.image.paste(rgba, (round(left), round(top)), rgba)

    def _lines(self, axis: int) -> list[tuple[float, float]]:
        """Return the metres and the pixel of each round coordinate along an axis."""
        middle = self.square[axis]
        radius = self.square.radius
        first = math.ceil((middle - radius) / self._step)
        metres = np.arange(first, math.floor((middle + radius) / self._step) + 1) * self._step
        pixels = self.square.pixels(np.column_stack([metres, metres]))[:, axis]
        return list(zip(metres.tolist(), pixels.tolist(), strict=True))

    def rule(self) -> None:
        """Draw faint lines at round coordinates."""
        for _, column in self._lines(0):
            self._draw.line([column, 0, column, self.square.size], (70, 90, 120, 45))
        for _, row in self._lines(1):
            self._draw.line([0, row, self.square.size, row], (70, 90, 120, 45))

    def points(self, points: np.ndarray, colour: Colour | None, heights: Sequence[float]) -> int:
        """Draw points, with no `colour` by height. Return how many lie outside the picture.

        Parameters
        ----------
        points
            Shape (N, 3), in metres in the fixed frame.
        heights
            The two heights, in metres, at the ends of the colour scale.
        """
        size = self.square.size
        dot = self._pen + (colour is not None)
        pixels = self.square.pixels(points)
        inside = ((pixels >= 0) & (pixels < size)).all(axis=1)
        columns, rows = pixels[inside].astype(np.intp).T
        shares = (points[inside, 2] - heights[0]) / (heights[1] - heights[0])
        levels = (1 + 254 * shares.clip(0, 1)).astype(np.uint8)
        # The highest point hides the others, whichever way the colours run.
        upward = slice(None, None, 1 if heights[0] < heights[1] else -1)
        order = np.argsort(levels, kind='stable')[upward]
        columns = columns[order]
        rows = rows[order]
        levels = levels[order]
        codes = np.zeros((size, size), np.uint8)
        shifts = np.arange(dot) - (dot - 1) // 2
        for down, right in sorted(((a, b) for a in shifts for b in shifts), key=any, reverse=True):
            codes[(rows + down).clip(0, size - 1), (columns + right).clip(0, size - 1)] = levels
        palette = np.zeros((256, 4), np.uint8)
        palette[1:, :3] = colour or HEIGHT_COLOURS
        palette[1:, 3] = 255
        self.overlay(Image.fromarray(palette.take(codes, axis=0)))
        return len(points) - len(levels)

    def axes(self, ends: np.ndarray) -> None:
        """Mark a frame, given its origin and the ends of its unit x and y axes."""
        origin, *tips = self.square.pixels(ends)
        if (np.abs(origin) < 2 * self.square.size).all():
            for tip, colour in zip(tips, (_X_COLOUR, _Y_COLOUR), strict=True):
                end = origin + (tip - origin) / self.square.pixels_per_metre * 1.5 * self._em
                self._draw.line([*origin, *end], colour, self._pen)

    def scale(self) -> None:
        """Number the lines, and add the directions of x and y and a scale bar."""
        size = self.square.size
        em = self._em
        for metres, column in self._lines(0):
            label = _label(f'{metres:.10g}', INK, em)
            if 3 * em < column < size - label.width / 2:
                self.overlay(label, column - label.width / 2, size - label.height)
        for metres, row in self._lines(1):
            if em < row < size - 2 * em:
                self.overlay(_label(f'{metres:.10g}', INK, em), 0, row - em / 2 - 2)
        left = 4 * em
        bottom = size - 2.5 * em
        self._draw.line([left, bottom, left + 2 * em, bottom], _X_COLOUR, self._pen)
        self._draw.line([left, bottom, left, bottom - 2 * em], _Y_COLOUR, self._pen)
        self.overlay(_label('x', _X_COLOUR, em), left + 2.2 * em, bottom - 0.7 * em)
        self.overlay(_label('y', _Y_COLOUR, em), left - 0.4 * em, bottom - 3.5 * em)
        length = self._step * self.square.pixels_per_metre
        self._draw.line([size - em - length, bottom, size - em, bottom], INK, 2 * self._pen)
        self.overlay(_label(f'{self._step:g} m', INK, em), size - em - length, bottom - 1.7 * em)

    def height_key(self, heights: Sequence[float]) -> None:
        """Show which colour is which height."""
        size = self.square.size
        em = self._em
        bar = Image.fromarray(HEIGHT_COLOURS[::-1, None].copy()).resize((em, 6 * em))
        top = size - 13 * em
        self.image.paste(bar, (size - 2 * em, top))
        for height, row in zip(heights, (top + 5 * em, top - 4), strict=True):
            label = _label(f'z {height:.2f} m', INK, em)
            self.overlay(label, size - 2.3 * em - label.width, row)

    def captions(self, lines: Sequence[tuple[str, Colour]]) -> None:
        """Write lines of text at the top."""
        for number, (text, colour) in enumerate(lines):
            label = _label(text, colour, self._em)
            self.overlay(label, 4 * self._em, 4 + number * label.height)

"""A pinhole camera that faces the arm's plane."""

from __future__ import annotations

import functools

import numpy as np
from PIL import Image, ImageDraw

from skelarm_recording.demo.arm import joint_positions
from skelarm_recording.messages.values import Values

WIDTH = 320
HEIGHT = 240
FOCAL_PIXELS = 340.0
#: The camera's distance from the plane and its height above the floor, in m.
DISTANCE = 2.0
EYE_HEIGHT = 0.55
TIP_COLOUR = (220, 40, 40)
_LINK_COLOURS = ((240, 140, 30), (245, 175, 60), (60, 110, 190))
_OVERSAMPLING = 2
_SCALE = _OVERSAMPLING * FOCAL_PIXELS / DISTANCE


def camera_info() -> Values:
    """Return the fields of the camera's ``CameraInfo`` that are not zero."""
    projection = np.array(
        [[FOCAL_PIXELS, 0, WIDTH / 2, 0], [0, FOCAL_PIXELS, HEIGHT / 2, 0], [0, 0, 1, 0]]
    )
    return {
        'height': HEIGHT,
        'width': WIDTH,
        'distortion_model': 'plumb_bob',
        'd': np.zeros(5),
        'k': projection[:, :3].flatten(),
        'r': np.eye(3).flatten(),
        'p': projection.flatten(),
    }


def render(q: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return an RGB image of the arm, over a thin outline of its target pose."""
    image = _room().copy()
    draw = ImageDraw.Draw(image)

    def disc(centre: tuple[float, float], metres: float, colour: tuple[int, int, int]) -> None:
        (u, v) = centre
        radius = metres * _SCALE
        draw.ellipse((u - radius, v - radius, u + radius, v + radius), colour)

    wanted = [_project(x, z) for x, z in joint_positions(target)]
    draw.line(wanted, (70, 170, 110), 2 * _OVERSAMPLING)
    disc(wanted[-1], 0.03, (70, 170, 110))
    points = [_project(x, z) for x, z in joint_positions(q)]
    for index, colour in enumerate(_LINK_COLOURS):
        draw.line(points[index : index + 2], colour, round((0.07 - 0.012 * index) * _SCALE))
        disc(points[index], 0.05 - 0.008 * index, (45, 50, 60))
        disc(points[index], 0.014, (190, 195, 205))
    disc(points[-1], 0.026, TIP_COLOUR)
    return np.asarray(image.reduce(_OVERSAMPLING))


def _project(x: float, z: float) -> tuple[float, float]:
    u = _OVERSAMPLING * WIDTH / 2
    v = _OVERSAMPLING * HEIGHT / 2
    return u + _SCALE * x, v - _SCALE * (z - EYE_HEIGHT)


@functools.cache
def _room() -> Image.Image:
    """Draw a wall, a chequered floor in perspective, and the arm's pedestal."""
    rows, columns = np.indices((_OVERSAMPLING * HEIGHT, _OVERSAMPLING * WIDTH)) + 0.5
    down = rows / _OVERSAMPLING - HEIGHT / 2
    right = columns / _OVERSAMPLING - WIDTH / 2
    depth = EYE_HEIGHT * FOCAL_PIXELS / np.maximum(down, 1e-6)
    tiles = (depth // 0.25 + right * depth / FOCAL_PIXELS // 0.25) % 2
    shade = np.where(depth < 3, 160 + 25 * tiles, 222 - down / 8)
    image = Image.fromarray((shade[..., None] * [0.96, 0.98, 1.0]).astype(np.uint8))
    shoulder = joint_positions(np.zeros(3))[0]
    corners = (*_project(-0.06, shoulder[1]), *_project(0.06, 0))
    ImageDraw.Draw(image).rectangle(corners, (85, 92, 105))
    return image

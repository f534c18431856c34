"""Pictures that each tell their number, and streams of them as other programs encode them."""

import functools
import os
from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip('av')

ENCODERS = {
    'h264': ('libx264', {'x264-params': 'keyint=10:scenecut=0:bframes=0'}),
    'h264 with B-frames': (
        'libx264',
        {'x264-params': 'keyint=10:scenecut=0:bframes=2:b-adapt=0:open-gop=1'},
    ),
    'hevc': ('libx265', {'x265-params': 'keyint=10:scenecut=0:log-level=none:pools=none'}),
    'av1': ('libsvtav1', {'svtav1-params': 'keyint=10:pred-struct=1:lp=1', 'preset': '11'}),
    'vp9': ('libvpx-vp9', {'g': '10', 'lag-in-frames': '0', 'deadline': 'realtime'}),
}
_BITS = 8


def picture(number, width=96, height=64):
    """Return a slope of colour that drifts, under a row of blocks that are the number's bits."""
    rows, columns = np.mgrid[:height, :width]
    waves = [np.sin((columns + number) / 19), np.cos(rows / 13), np.sin((rows + columns) / 29)]
    pixels = (128 + 70 * np.dstack(waves)).astype(np.uint8)
    bits = number >> (np.arange(width) // 8).clip(0, _BITS) & 1
    pixels[:8] = 40 + 170 * bits[:, None]
    return pixels


def number_of(pixels):
    brightness = pixels[4, 4 : 8 * _BITS : 8].reshape(_BITS, -1)[:, :3].mean(axis=1)
    return sum(1 << bit for bit in range(_BITS) if brightness[bit] > 128)


def psnr(first, second):
    error = np.mean((np.asarray(first, float) - second) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-9))


@functools.cache
def packets(kind, count=35):
    """Return the number of each picture and its packet, in the order that they are sent."""
    name, options = ENCODERS[kind]
    if name not in av.codecs_available:
        pytest.skip(f'this PyAV has no {name}')
    context = av.CodecContext.create(name, 'w')
    context.width = 96
    context.height = 64
    context.pix_fmt = 'yuv420p'
    context.time_base = Fraction(1, 10)
    context.options = options
    coded = []
    for number in range(count):
        frame = av.VideoFrame.from_ndarray(picture(number), 'rgb24').reformat(format='yuv420p')
        frame.pts = number
        coded += context.encode(frame)
    coded += context.encode(None)
    # As root, SVT-AV1 gives this thread real-time priority, and so every later child.
    os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
    return [(packet.pts, bytes(packet)) for packet in coded]


def played(data, codec='h264'):
    """Return the pictures that a plain player shows of some packets."""
    context = av.CodecContext.create(codec, 'r')
    frames = [frame for own in (*data, None) for frame in context.decode(own and av.Packet(own))]
    return [frame.to_ndarray(format='rgb24') for frame in frames]

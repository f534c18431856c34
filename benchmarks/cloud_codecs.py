"""Encoded clouds beside the archive's blocks, and depth images beside Pillow's files."""

from __future__ import annotations

import io
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import RUNS, Result
from benchmarks.payloads import stereo_depths
from benchmarks.senders import serialise
from benchmarks.traffic import WORKLOADS
from skelarm_recording import RecordingWarning, open_recording
from skelarm_recording.formats.lac.blocks import best_stride, dump_block, load_block
from skelarm_recording.messages.batch import Batch
from skelarm_recording.messages.cdr import decode
from skelarm_recording.messages.clouds.codec import decode_cloud, encode_cloud
from skelarm_recording.messages.clouds.points import cloud_to_array
from skelarm_recording.messages.images.files import encode_picture
from skelarm_recording.messages.images.pixels import image_to_array
from skelarm_recording.messages.standard_types import standard_topic
from skelarm_recording.messages.topics import POINT_CLOUD, Message

BAGS = Path(__file__).resolve().parents[2] / 'shared/public/bags'
RESOLUTION = 0.001
_TOPIC = standard_topic('/points', POINT_CLOUD)
_REPEATS = 10
_VGA_FRAMES_A_DAY = 10 * 86_400


def cloud_figures() -> Iterator[Result]:
    """Yield the figures of the workloads' clouds and of a real lidar's."""
    for workload in ('big', 'robot'):
        sender = next(s for s in WORKLOADS[workload] if s.topic.type == POINT_CLOUD)
        payloads = [sender.payload(index, 0) for index in range(0, 100, 25)]
        yield from _cloud(f"{workload.title()}'s cloud", payloads)
    path = BAGS / 'ouster_os1.mcap'
    if not path.exists():
        yield Result('An Ouster OS1', 'Size over raw', note=f'{path} is absent')
        return
    payloads = [message.data for message in _messages(path, '/os1_cloud_node/points')]
    yield from _cloud('An Ouster OS1, all 48 bytes a point', payloads)
    payloads = [_with_xyz_and_intensity(payload) for payload in payloads]
    yield from _cloud('Its x, y, z and intensity', payloads, max_size=0.22)


def depth_figures() -> Iterator[Result]:
    """Yield the figures of a simulated stereo camera and of a real one."""
    simulated = list(stereo_depths(640, 480))
    yield from _depth('Simulated 640x480 depth', simulated)
    mean_size = np.mean([len(encode_picture(image)[1]) for image in simulated])
    gigabytes = _VGA_FRAMES_A_DAY * mean_size / 1e9
    yield Result('Simulated 640x480 depth, `16UC1`', 'GB a day at 10 Hz', [gigabytes])
    path = BAGS / 'spot_raw.bag'
    if not path.exists():
        yield Result("Spot's depth", 'Size over raw', note=f'{path} is absent')
        return
    messages = _messages(path, '/spot/depth/frontleft/image')
    yield from _depth("Spot's 424x240 depth", [image_to_array(m.values) for m in messages])


def _cloud(name: str, payloads: list[bytes], max_size: float | None = None) -> Iterator[Result]:
    raw_size = sum(map(len, payloads))
    stride = best_stride(payloads, [decode(payloads[0], _TOPIC.schema)['point_step']])
    batches = [Batch(_TOPIC, [p], np.zeros((Batch.ROWS, 1), np.int64)) for p in payloads]
    blocks = [dump_block(batch, stride) for batch in batches]
    note = f'shuffled blocks take {sum(map(len, blocks)) / raw_size:.3g}'

    def figures(work: str, resolution: float, at_most: float | None) -> Iterator[Result]:
        contents = [encode_cloud(payload, _TOPIC, resolution) for payload in payloads]
        size = sum(map(len, contents)) / raw_size
        yield Result(work, 'Size over raw', [size], at_most, note=note)
        yield _cpu_ratio(
            work,
            "CPU to write, over a shuffled block's",
            lambda: [encode_cloud(payload, _TOPIC, resolution) for payload in payloads],
            lambda: [dump_block(batch, stride) for batch in batches],
        )
        yield _cpu_ratio(
            work,
            "CPU to read, over a shuffled block's",
            lambda: [decode_cloud(content) for content in contents],
            lambda: [load_block(block, _TOPIC) for block in blocks],
        )

    yield from figures(f'{name}, exact', 0, None)
    yield from figures(f'{name}, at 1 mm', RESOLUTION, max_size)
    error_mm = 1000 * max(map(_largest_error, payloads))
    note = f'{error_mm:.4f}, with the rounding of a float32'
    yield Result(f'{name}, at 1 mm', 'Largest error, mm', [error_mm], note=note)


def _largest_error(payload: bytes) -> float:
    rounded = decode_cloud(encode_cloud(payload, _TOPIC, RESOLUTION))
    before = cloud_to_array(decode(payload, _TOPIC.schema))
    after = cloud_to_array(decode(rounded, _TOPIC.schema))
    return max(abs(after[axis].astype(float) - before[axis]).max() for axis in 'xyz')


def _with_xyz_and_intensity(payload: bytes) -> bytes:
    """Return a cloud with those four fields alone, in 16 bytes a point."""
    points = cloud_to_array(decode(payload, _TOPIC.schema))
    names = ('x', 'y', 'z', 'intensity')
    fields = [
        {'name': name, 'offset': 4 * place, 'datatype': 7, 'count': 1}
        for place, name in enumerate(names)
    ]
    data = np.stack([points[name] for name in names], axis=-1).astype('<f4').ravel().view(np.uint8)
    height, width = points.shape
    shape = {'height': height, 'width': width, 'point_step': 16, 'row_step': 16 * width}
    return serialise(_TOPIC, 'lidar', fields=fields, data=data, **shape)


def _depth(name: str, millimetres: list[np.ndarray]) -> Iterator[Result]:
    return _pictures(f'{name}, `16UC1`', millimetres, format='PNG', compress_level=1)


def _pictures(work: str, images: list[np.ndarray], **options: Any) -> Iterator[Result]:
    """Compare with what Pillow writes with `options`."""

    def ours() -> list[bytes]:
        return [encode_picture(image)[1] for image in images]

    def pillows() -> list[bytes]:
        files = [io.BytesIO() for _ in images]
        for image, file in zip(images, files, strict=True):
            Image.fromarray(image).save(file, **options)
        return [file.getvalue() for file in files]

    raw_size = sum(image.nbytes for image in images)
    note = f"Pillow's take {sum(map(len, pillows())) / raw_size:.3g}"
    yield Result(work, 'Size over raw', [sum(map(len, ours())) / raw_size], note=note)
    yield _cpu_ratio(work, "CPU to write, over Pillow's", ours, pillows)


def _cpu_ratio(
    work: str, figure: str, ours: Callable[[], list[Any]], peer: Callable[[], list[Any]]
) -> Result:
    """Time the two by turns, so that both meet the same load. Each returns a list of results."""
    count = len(ours())
    seconds = np.zeros((RUNS, 2))
    for run in range(RUNS):
        for _ in range(_REPEATS):
            for side, function in enumerate((ours, peer)):
                start = time.process_time()
                function()
                seconds[run, side] += time.process_time() - start
    milliseconds = 1000 * np.median(seconds[:, 0]) / _REPEATS / count
    ratios = seconds[:, 0] / seconds[:, 1]
    return Result(work, figure, ratios.tolist(), note=f'{milliseconds:.1f} ms each')


def _messages(path: Path, topic: str) -> list[Message]:
    """Return a topic's messages, with their bytes read."""
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', RecordingWarning)
        with open_recording(path) as run:
            return [message for message in run.messages([topic]) if message.data]

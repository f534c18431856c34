"""H.264: its size and quality on real footage, reading any picture, and whole lossy recorders."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.harness import RUNS, Result
from benchmarks.recorder_results import cpu_over_floor, share_kept
from benchmarks.recorder_runs import (
    SECONDS,
    record,
    record_floor,
    seconds_lost_to_kill,
    started,
)
from benchmarks.senders import serialise
from benchmarks.traffic import START_NS, topics_of, traffic
from skelarm_recording import open_recording
from skelarm_recording.messages.codecs import Codecs
from skelarm_recording.messages.images.pixels import array_to_image
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.messages.video.encoding import KEY_INTERVAL, VideoEncoder
from skelarm_recording.sampling.drain import RawMessage
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import GB, RecorderSettings

_ROOT = Path(__file__).resolve().parents[1]
_FOOTAGE = _ROOT.parent / 'shared/public/lerobot_g1/videos'
_CAMERA = topics_of('big')['/left/image_raw']
_LOSSY = ('--image-format', 'h264', '--cloud-resolution', '0.001')
_HOUR_PICTURES = 3600 * 15
_PERIOD_NS = NS_PER_S // 15
_SAMPLED_PICTURES = 50
_DAY_SECONDS = 86_400


def _saved(path: Path, encoded: list[bytes], first_image: bytes, count: int) -> Path:
    """Write so many messages of a stream, which begins again where `encoded` ends."""
    topic = Codecs('h264').stored_topic(_CAMERA, first_image)

    def messages() -> Iterator[RawMessage]:
        for number in range(count):
            time_ns = START_NS + number * _PERIOD_NS
            stamp = np.array(divmod(time_ns, NS_PER_S), '<u4').tobytes()
            payload = encoded[number % len(encoded)]
            yield topic.name, time_ns, payload[:4] + stamp + payload[12:]

    import_messages({path.suffix[1:]: path}, [topic], messages(), RecorderSettings(rate=15))
    return path


def footage_figures() -> Iterator[Result]:
    """Yield the size of an archive of a real robot's camera, and its worst picture."""
    import av

    work = 'The footage of lerobot_g1 as H.264'
    if not (videos := sorted(_FOOTAGE.rglob('*.mp4'))):
        yield Result(work, 'all', note=f'{_FOOTAGE} is absent')
        return
    with av.open(str(videos[0])) as video:
        pictures = [frame.to_ndarray(format='rgb24') for frame in video.decode(video=0)]
    images = [serialise(_CAMERA, **array_to_image(pixels)) for pixels in pictures]
    encoded = list(map(VideoEncoder().encode, images))
    with tempfile.TemporaryDirectory() as folder:
        path = _saved(Path(folder, 'run.lac'), encoded, images[0], len(encoded))
        size = path.stat().st_size / sum(map(len, images))
        with open_recording(path) as run:
            pairs = zip(run.camera(_CAMERA.name), pictures, strict=True)
            worst = max(np.mean((read.astype(np.float32) - sent) ** 2) for read, sent in pairs)
    yield Result(work, "the archive's size / raw", [size], at_most=0.015)
    yield Result(work, 'worst picture, dB', [10 * np.log10(255**2 / worst)], at_least=35)


def hour_figures() -> Iterator[Result]:
    """Yield the time to read a random picture of an hour of one of Big's cameras."""
    sent = traffic('big', KEY_INTERVAL * _PERIOD_NS / NS_PER_S + 0.1)
    images = [data for name, _, data in sent if name == _CAMERA.name][:KEY_INTERVAL]
    encoded = list(map(VideoEncoder().encode, images))
    indexes = np.random.default_rng(0).integers(_HOUR_PICTURES, size=_SAMPLED_PICTURES).tolist()
    for name in ('run.lac', 'run.mcap'):
        with tempfile.TemporaryDirectory() as folder:
            path = _saved(Path(folder, name), encoded, images[0], _HOUR_PICTURES)
            began = time.perf_counter()
            with open_recording(path) as run:
                camera = run.camera(_CAMERA.name)
                camera[-1]
                first = time.perf_counter() - began
                seconds = []
                for index in indexes:
                    began = time.perf_counter()
                    camera[index]
                    seconds.append(time.perf_counter() - began)
        work = f'An hour of 1280x720 at 15 Hz in {path.suffix}'
        note = f'the median is {np.median(seconds):.3f}; opening and the first took {first:.2f}'
        yield Result(work, 'most seconds to read a picture', [max(seconds)], 0.1, note=note)


def big_figures() -> Iterator[Result]:
    """Yield the cost and size of recording Big with both lossy codecs."""
    work = 'Big, H.264 and clouds at 1 mm'
    floors = []
    runs = []
    for _ in range(RUNS):
        floors.append(record_floor('big'))
        runs.append(record('big', *_LOSSY))
    yield cpu_over_floor(work, runs, floors, at_most=2.0)
    yield Result(work, "the archive's size / raw", [run.size for run in runs], at_most=0.05)
    yield share_kept(work, [run.tallies for run in runs])


def kill_figures() -> Iterator[Result]:
    """Yield what a kill costs Big with both lossy codecs."""
    lost = [seconds_lost_to_kill('big', SECONDS + 0.17 * n, 0, *_LOSSY) for n in range(RUNS)]
    work = 'SIGKILL during Big, H.264 and clouds at 1 mm'
    yield Result(work, 'most seconds lost, of any topic', [max(lost)], at_most=1)


def black_box_figures() -> Iterator[Result]:
    """Yield what the shipped black box writes for one RGB-D camera."""
    days = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as folder:
            node = ('-m', 'skelarm_recording.ros.recorder', '--ros-args')
            settings = ('--params-file', _ROOT / 'config/black_box.yaml')
            with started(
                'rgbd', (*node, *settings, '-p', f'output:={folder}/'), SECONDS
            ) as running:
                before = running.subscriber.written_bytes
                running.publish_times_ns()
                written = running.subscriber.written_bytes - before
                running.subscriber.finish()
        days.append(written / SECONDS * _DAY_SECONDS / GB)
    raw = sum(len(data) for _, _, data in traffic('rgbd', 1)) * _DAY_SECONDS / GB
    work = 'The shipped black box, one 640x480 RGB-D camera at 10 Hz'
    yield Result(work, 'GB written in a day', days, 75.3, note=f'the camera sends {raw:.0f}')

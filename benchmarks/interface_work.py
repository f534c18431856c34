"""Work that runs alike on this package and on a peer, in whichever interpreter has that peer.

``python -m benchmarks.interface_work JOB MODULE ARGUMENT...`` prints the job's figures as JSON.
"""

from __future__ import annotations

import importlib
import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from benchmarks.harness import cpu_seconds
from benchmarks.photographs import photographs

SIZE = (1280, 720)
CAMERA = 'Front'


class Agent:
    """A rover with one camera, whose sensors read noise."""

    def sensors(self) -> dict[str, Any]:
        size = {'width': str(SIZE[0]), 'height': str(SIZE[1])}
        return {
            CAMERA: {'camera_active': True, 'light_intensity': 1.0, 'use_semantic': False, **size}
        }

    def get_transform(self, camera: str = '') -> SimpleNamespace:
        x, y, z, roll, pitch, yaw = self.get_imu_data()
        return SimpleNamespace(
            location=SimpleNamespace(x=x, y=y, z=z),
            rotation=SimpleNamespace(roll=roll, pitch=pitch, yaw=yaw),
        )

    def get_imu_data(self) -> list[float]:
        return [random.random() for _ in range(6)]

    def get_mission_time(self, camera: str = '') -> float:
        return time.monotonic()

    def use_fiducials(self, camera: str = '') -> bool:
        return True

    get_initial_position = get_initial_lander_position = get_camera_position = get_transform
    get_current_power = get_linear_speed = get_angular_speed = get_mission_time
    get_radiator_cover_angle = get_light_state = get_mission_time
    get_camera_state = use_fiducials


def record(lac: Any, path: str, frames: str, period_s: str) -> dict[str, float]:
    """Record frames, one each period if the recorder allows it."""
    images = photographs(*SIZE, 1)
    calls = []

    def run() -> None:
        recorder = lac.Recorder(Agent(), path)
        for frame in range(int(frames)):
            start = time.perf_counter()
            recorder.record_all(frame, {'Grayscale': {CAMERA: images[frame % len(images)]}})
            calls.append(time.perf_counter() - start)
            time.sleep(max(float(period_s) - calls[-1], 0))
        recorder.stop()

    cpu = cpu_seconds(run)
    last = int(frames) - 1
    assert np.array_equal(lac.CameraDataReader(path).get_image(CAMERA, last), images[last % 8])
    assert len(lac.FrameDataReader(path).camera_frames[CAMERA]) == int(frames)
    return {'cpu': cpu, 'caller': sum(calls), 'size': os.path.getsize(path)}


def read_one(lac: Any, path: str, frames: str, repeats: str) -> dict[str, float]:
    """Open an archive and read a random image."""
    images, chance = photographs(*SIZE, 1), random.Random(0)

    def run() -> None:
        frame = chance.randrange(int(frames))
        assert np.array_equal(
            lac.CameraDataReader(path).get_image(CAMERA, frame), images[frame % 8]
        )

    return {'cpu': _median_cpu(run, int(repeats))}


def resample(reader: Any, path: str) -> dict[str, float]:
    """Load a recording and resample it to 50 Hz."""
    table = reader.to_dataframe(path, step=0.02)
    cpu = _median_cpu(lambda: reader.to_dataframe(reader.load(path), step=0.02), 5)
    return {'cpu': cpu, 'cells': table.size, 'sum': float(table.to_numpy().sum())}


def export(rr: Any, path: str, state_log: str) -> dict[str, float]:
    """Write a state log's joints with the peer's own Rerun, in the form that it reads fastest."""
    stream = rr.RecordingStream('benchmark')
    stream.save(path)
    with np.load(state_log) as log:
        times = rr.TimeColumn('sim_time', duration=np.rint(log['time'] * 1e9).astype('m8[ns]'))
        for joint, values in enumerate(log['q'].T):
            stream.send_columns(f'q/j{joint}', [times], rr.Scalars.columns(scalars=values))
    stream.disconnect()
    return {}


def _median_cpu(work: Callable[[], object], repeats: int) -> float:
    work()  # The first call pays for imports.
    return statistics.median(cpu_seconds(work) for _ in range(repeats))


if __name__ == '__main__':
    job, module, *arguments = sys.argv[1:]
    print(json.dumps(globals()[job](importlib.import_module(module), *arguments)))

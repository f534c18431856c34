"""A simulated rover with the getters that ``lac.Recorder`` calls. Peers import this too."""

import enum
from types import SimpleNamespace

import numpy as np


class SensorPosition(enum.Enum):
    Front = 0
    Back = 1


def transform(x, y, z, roll, pitch, yaw):
    return SimpleNamespace(
        location=SimpleNamespace(x=x, y=y, z=z),
        rotation=SimpleNamespace(roll=roll, pitch=pitch, yaw=yaw),
    )


def grey(frame):
    return np.random.default_rng(frame).integers(0, 256, (12, 16), np.uint8)


def labels(frame):
    return np.random.default_rng(frame).choice(np.array([0, 81, 250], np.uint8), (12, 16, 3))


class Rover:
    """At `frame`, it has driven a quarter of a metre per frame."""

    def __init__(self, cameras=tuple(SensorPosition)):
        self.frame = 0
        self.cameras = cameras
        self.on = set(cameras[:1])

    def drive(self, recorder, frames):
        """Record these frames, with an image from the first camera on the even ones."""
        for self.frame in frames:
            images = {'Grayscale': grey(self.frame), 'Semantic': labels(self.frame)}
            inputs = {x: {self.cameras[0]: None if self.frame % 2 else images[x]} for x in images}
            recorder(self.frame, inputs)

    def sensors(self):
        config = {'camera_active': True, 'light_intensity': 0.5, 'width': '16', 'height': '12'}
        return {x: {**config, 'use_semantic': x == self.cameras[0]} for x in self.cameras}

    def use_fiducials(self):
        return True

    def get_initial_position(self):
        return transform(0.5, 1.0, 0.0, 0.0, 0.0, 0.25)

    def get_initial_lander_position(self):
        return transform(2.0, 3.0, 0.0, 0.0, 0.0, 0.0)

    def get_transform(self):
        return transform(self.frame / 4, 1.0, 0.0, 0.0, 0.0, 0.25)

    def get_imu_data(self):
        return [0.0, 0.0, 1.625, 0.0, 0.0, self.frame / 8]

    def get_mission_time(self):
        return self.frame / 16

    def get_current_power(self):
        return 280.0 - self.frame

    def get_linear_speed(self):
        return 0.25

    def get_angular_speed(self):
        return 0.125

    def get_radiator_cover_angle(self):
        return 0.75

    def get_camera_state(self, camera):
        return camera in self.on

    def get_light_state(self, camera):
        return self.frame / 32

    def get_camera_position(self, camera):
        return transform(0.25, 0.0, self.frame / 2, 0.0, 0.0, 0.0)

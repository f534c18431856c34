"""The interface of lac-data: record a simulator's agent, and play it back."""

from skelarm_recording.lac.agent import PlaybackAgent
from skelarm_recording.lac.readers import CameraDataReader, FrameDataReader
from skelarm_recording.lac.recorder import Recorder

__all__ = ['CameraDataReader', 'FrameDataReader', 'PlaybackAgent', 'Recorder']

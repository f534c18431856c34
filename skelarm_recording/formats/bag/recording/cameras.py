"""The camera of a bag's topic, which has either images or a video stream."""

from __future__ import annotations

from skelarm_recording.errors import FormatError
from skelarm_recording.formats.bag.recording.streams import BagCamera, BagTopic
from skelarm_recording.formats.lac.index import IndexRow
from skelarm_recording.formats.lac.log import StoredLog
from skelarm_recording.messages.topics import Message
from skelarm_recording.messages.video.lead_in import has_video
from skelarm_recording.recording.streams import Camera
from skelarm_recording.recording.video import VideoCamera


def camera_of(topic: BagTopic, info_topic: BagTopic | None) -> Camera:
    """Return a topic's camera. `info_topic` has its ``CameraInfo``."""
    camera = BagCamera(topic)
    camera.info_topic = info_topic
    timed = topic.without_frames()
    log = StoredLog({camera.name: timed})

    def message_at(index: int) -> Message:
        with topic.report.naming(camera.name):
            for message in timed.messages(IndexRow(0, index, 0, rows=1)):
                return message
            raise FormatError('the message is damaged')

    return VideoCamera(log, camera, message_at) if has_video(log, topic.topic) else camera

"""Sparing the encoders and the disk the images that ``camera_rate`` is sure to leave out."""

from __future__ import annotations

import contextlib
from dataclasses import replace

import numpy as np

from skelarm_recording.errors import FormatError
from skelarm_recording.messages.batch import Batch, MessageFlag
from skelarm_recording.messages.images.stubs import without_pixels
from skelarm_recording.messages.standard_types import is_standard
from skelarm_recording.messages.video.packets import is_video
from skelarm_recording.sampling.drain import Drain
from skelarm_recording.sampling.epochs import is_jump
from skelarm_recording.sampling.sampler import Sampler
from skelarm_recording.sampling.stamps import set_times
from skelarm_recording.sampling.thinning import camera_periods
from skelarm_recording.sampling.timeline import Timeline
from skelarm_recording.writing.settings import RecorderSettings


class ExtraImages:
    """Takes the pixels out of an image that follows another of its period.

    The sampler decides, and counts its periods from its first frame. So until it has one, and
    again after a jump of the clock, every image stays whole.
    """

    def __init__(self, timeline: Timeline, settings: RecorderSettings) -> None:
        self._timeline = timeline
        self._max_jump_ns = settings.limits.max_jump_ns
        # A camera's stream chooses its images itself.
        self._is_idle = settings.image_format == 'h264'
        self._now_ns: int | None = None
        self._before_jump: Sampler | None = None
        #: By camera, the time of the last image that was left whole.
        self._whole_ns: dict[str, int] = {}

    def stripped(self, drain: Drain) -> Drain:
        """Return a drain in which the extra images are flagged, and have no pixels."""
        sampler = self._timeline.sampler
        if not sampler.settings.camera_rate or self._is_idle:
            return drain
        if drain.now_ns is not None:
            readings_ns = drain.clock[1]
            steps_ns = np.diff(readings_ns, prepend=self._now_ns or readings_ns[0])
            if drain.wall_step_ns or is_jump(steps_ns, self._max_jump_ns).any():
                self._before_jump = sampler
                self._whole_ns.clear()
            self._now_ns = drain.now_ns
        if sampler is self._before_jump or sampler.state.start_ns is None:
            return drain
        return replace(drain, batches=[self._strip(batch, sampler) for batch in drain.batches])

    def _strip(self, batch: Batch, sampler: Sampler) -> Batch:
        topic = batch.topic
        settings = sampler.settings
        is_standard_image = topic.is_image and is_standard(topic, topic.type)
        if not is_standard_image or topic.latched or is_video(batch):
            return batch
        timed = batch.take(range(len(batch)))
        set_times(timed, 0, settings.max_lead_ns, 0)
        batch = batch.take(range(len(batch)))
        for row, time_ns in enumerate(timed.time_ns.tolist()):
            if not self._shares_period(topic.name, time_ns, sampler):
                self._whole_ns[topic.name] = time_ns
                continue
            with contextlib.suppress(FormatError):
                batch.payloads[row] = without_pixels(batch.payloads[row], topic)
                batch.mark(MessageFlag.THINNED, row)
        return batch

    def _shares_period(self, camera: str, time_ns: int, sampler: Sampler) -> bool:
        """Return whether an image follows the last whole one within the same period."""
        whole_ns = self._whole_ns.get(camera)
        if whole_ns is None or whole_ns > time_ns:
            return False
        whole_period, period = camera_periods(
            np.array([whole_ns, time_ns]),
            sampler.state.start_ns or 0,
            sampler.settings.camera_rate,
        )
        return bool(whole_period == period)

"""What the panes show of one finished run: its findings, logs, messages, cameras and scene."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

from skelarm_recording.analysis.findings.search import find
from skelarm_recording.analysis.plotting.run import PlottedRun
from skelarm_recording.messages.topics import JOINT_STATE
from skelarm_recording.recording.recording import Recording
from skelarm_recording.viewer.cameras import RecordedCamera, camera_of
from skelarm_recording.viewer.clips import clip_offer, save_clip
from skelarm_recording.viewer.deferred import Deferred
from skelarm_recording.viewer.events import logs_reply
from skelarm_recording.viewer.message_fields import message_reply
from skelarm_recording.viewer.query import Query, Reply, json_reply
from skelarm_recording.viewer.run_lines import PARTIAL_REPLY_AFTER_S
from skelarm_recording.viewer.scene import LiveScene, RecordedScene, unavailable
from skelarm_recording.viewer.scene.placing import Placer
from skelarm_recording.viewer.scene.route import scene_reply


class RunPanes:
    """Answers for one run, in the run's own times. The page moves them onto its axis.

    Parameters
    ----------
    other
        The run that it is compared with, which is the ghost in its scene.
    robot_folder
        Where the meshes of its model are looked for.

    Attributes
    ----------
    search
        Its findings, which are looked for when they are first asked for.
    """

    ROUTES = ('logs', 'message', 'image', 'pixel', 'scene', 'clip')

    def __init__(
        self, run: PlottedRun, other: Recording | None, robot_folder: Path | None
    ) -> None:
        recording = run.recording
        self._run = run
        self._cameras = {
            name: RecordedCamera(camera)
            for name, camera in recording.cameras.items()
            if len(camera)
        }
        placer = Placer(RecordedScene(recording, run.robot, other, robot_folder))
        self.search = Deferred(functools.partial(find, recording, run.robot, run.command_topic))
        self.routes = {
            'logs': self._logs,
            'message': lambda query: message_reply(query, recording),
            'image': lambda query: camera_of(query, self._cameras).image(query),
            'pixel': lambda query: camera_of(query, self._cameras).pixel(query),
            'scene': lambda query: scene_reply(query, placer),
            'clip': self._clip,
        }

    def describe(self) -> dict[str, Any]:
        """Return what the page needs to make the panes."""
        run = self._run
        recording = run.recording
        topics = recording.topics if recording.recorded_log else {}
        is_drawn = (
            LiveScene.wants(name, topic.type)
            for name, topic in topics.items()
            if topic.type != JOINT_STATE
        )
        has_scene = run.robot.urdf or run.robot.skeleton or any(is_drawn)
        notes = [*recording.warnings, *run.notes]
        if not recording.metadata.complete and not recording.warnings:
            notes.append('the recording is incomplete')
        return {
            'title': run.title,
            'span': run.span,
            'health': recording.metadata.health,
            'notes': notes,
            'cameras': list(self._cameras),
            'topics': {name: topic.type for name, topic in topics.items()},
            'scene': {'lack': unavailable()} if has_scene else None,
            'clip': clip_offer(recording),
        }

    def _logs(self, query: Query) -> Reply:
        found = self.search.result(PARTIAL_REPLY_AFTER_S)
        if found is None:
            return Reply(b'')
        absent = 'The file holds no messages of /rosout or /diagnostics.'
        return logs_reply(query, found.logs, 'No lines.' if found.is_checked('error') else absent)

    def _clip(self, query: Query) -> Reply:
        first = self._run.span[0]
        start = max(query.number('start') - first, 0.0)
        end = query.number('end') - first
        saved = save_clip(self._run.recording, query.text('name'), start, end)
        return json_reply({'paths': list(map(str, saved.paths)), 'notes': saved.notes})

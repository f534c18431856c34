"""What shows best what a robot was doing and seeing: its plots, its cameras, and its map."""

from __future__ import annotations

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from skelarm_recording.analysis.findings.columns import RunColumns
from skelarm_recording.analysis.findings.finding import Finding, listed
from skelarm_recording.analysis.report.markup import note, tag
from skelarm_recording.analysis.report.pieces import Plot, picture, plots_of, top_view
from skelarm_recording.analysis.top_view.layers import drawable_topics
from skelarm_recording.messages.grid_updates import OCCUPANCY_GRID
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.streams import Camera
from skelarm_recording.series.base_velocity import ODOMETRY, velocity_fields
from skelarm_recording.series.field_names import channels_of
from skelarm_recording.series.joint_topics import measured_joint_topics

#: The most that one moment has of each.
MAX_CAMERAS = 3
MAX_TOP_VIEWS = 2
#: A jump is shown this many seconds before and after it.
_AROUND_JUMP_S = 0.5


def robot_plots(run: RunColumns) -> list[Plot]:
    """Return the speed, turn and place of a base beside its commands; or else the joints."""
    topics = run.recording.metadata.topics.values()
    moving = sorted(filter(velocity_fields, topics), key=lambda topic: topic.type != ODOMETRY)
    if not moving or moving[0].type != ODOMETRY:
        states = (run.telling(topic) for topic in measured_joint_topics(run.recording))
        has_q = any(column.channel == 'q' for column in run.columns.values())
        plots = plots_of(run, run.telling() if has_q else next(states, ()) or run.telling())
        return [plot._replace(is_optional=True) for plot in plots]
    velocities = [channels_of(topic.name, velocity_fields(topic)) for topic in moving]
    place = channels_of(moving[0].name, ['pose.pose.position.x', 'pose.pose.position.y'])
    return [
        Plot('speed', tuple(fields[0] for fields in velocities)),
        Plot('turn', tuple(fields[-1] for fields in velocities if len(fields) > 1)),
        Plot('place', place),
    ]


class Views:
    """A run's cameras, and its scans and clouds from above: on each map, if they can be placed."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._cameras = {name: camera for name, camera in recording.cameras.items() if len(camera)}
        self._drawable = drawable_topics(recording)
        topics = recording.topics
        grids = [name for name in self._drawable if topics[name].type == OCCUPANCY_GRID]
        # A map is sent once or rarely, and a costmap often.
        self._grids = sorted(grids, key=recording.log.count) if grids else []
        sensors = (name for name in self._drawable if name not in grids)
        self._sensors = sorted(sensors, key=lambda name: topics[name].is_bulky)
        self._made: dict[tuple[str, ...], Camera | None] = {}

    def shows(self, topic: str) -> bool:
        """Return whether a topic is shown as pictures."""
        return topic in self._cameras or topic in self._drawable

    def pictures(self, time: float, finding: Finding | None = None) -> Iterator[Element]:
        """Yield the pictures at a time. Those of a finding's own topic come first."""
        subject = finding.subject if finding else ''
        cameras = sorted(self._cameras, key=lambda name: name != subject)[:MAX_CAMERAS]
        views = {(name,): self._cameras[name] for name in cameras} | self._top_views(subject)
        figures: list[Element] = []
        for names, view in views.items():
            times = [time]
            if finding and finding.kind == 'jump' and names[0] in self._grids:
                times = [time - _AROUND_JUMP_S, time + _AROUND_JUMP_S]
            elif finding and finding.kind == 'frozen' and subject in names:
                times.append(finding.end)
            figures += (picture(view, moment) for moment in times)
        if figures:
            yield tag('div', *figures, class_='pictures')
        shown = {name for names in views for name in names}
        if left := [name for name in (*self._cameras, *self._drawable) if name not in shown]:
            yield note(f'Not shown: {listed(left)}.')

    def _top_views(self, subject: str) -> dict[tuple[str, ...], Camera]:
        sensors = sorted(self._sensors, key=lambda name: name != subject)
        views: dict[tuple[str, ...], Camera] = {}
        on_maps = [(grid, sensor) for grid in self._grids for sensor in sensors[:1]]
        for names in (*on_maps, *((name,) for name in (*sensors, *self._grids))):
            is_shown = any(names[0] in shown for shown in views)
            if len(views) < MAX_TOP_VIEWS and not is_shown and (view := self._top_view(names)):
                views[names] = view
        return views

    def _top_view(self, names: tuple[str, ...]) -> Camera | None:
        if names not in self._made:
            self._made[names] = top_view(self._recording, names)
        return self._made[names]

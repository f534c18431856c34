"""Turn a recording into LeRobot episodes: a state, an action and a picture for each frame."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skelarm_recording.convert.lerobot.frames import EpisodeFrames, FrameMaker
from skelarm_recording.convert.lerobot.pictures import cameras_by_feature, write_pictures
from skelarm_recording.convert.lerobot.roles import Roles, roles_in
from skelarm_recording.convert.lerobot.timing import between_pauses, has_rate, usual_period
from skelarm_recording.convert.lerobot.tracks import Track
from skelarm_recording.convert.locating import with_window_in_seconds
from skelarm_recording.convert.losses import incomplete_mark_notes
from skelarm_recording.convert.options import ReadOptions
from skelarm_recording.convert.progress import Progress, no_progress
from skelarm_recording.convert.sources import open_parts, open_source
from skelarm_recording.errors import FormatError, ParameterError, RecordingError, RecordingWarning
from skelarm_recording.formats.lerobot.episode import DatasetEpisode
from skelarm_recording.formats.lerobot.layout import ACTION, STATE
from skelarm_recording.formats.lerobot.reading import UNKNOWN_UNIT
from skelarm_recording.recording.recording import Recording
from skelarm_recording.robot.urdf import parse_urdf

#: The rate of a dataset that has no camera to follow.
DEFAULT_FPS = 30
#: Past this, a float32 timestamp misses its picture by more than LeRobot's 0.1 ms.
MAX_VIDEO_S = 2048


class EpisodeOptions(NamedTuple):
    """What an episode is made of.

    Attributes
    ----------
    state, action
        The channels or topics that the user named, if any.
    may_repeat
        Whether the user asked for `fps`, and so for the repeats of a camera that is slower.
    """

    state: tuple[str, ...]
    action: tuple[str, ...]
    task: str
    robot_type: str
    fps: int
    may_repeat: bool


@dataclasses.dataclass(frozen=True)
class EpisodeJob:
    """A source, and the empty folder in which to prepare its episodes."""

    source: Path
    folder: Path
    options: ReadOptions
    episode_options: EpisodeOptions

    def __str__(self) -> str:
        return str(self.source)


class PreparedEpisode(NamedTuple):
    """An episode with notes on it, or why a part of a source makes none."""

    episode: DatasetEpisode | RecordingError
    notes: list[str]


def camera_fps(sources: Iterable[Path], options: ReadOptions) -> int:
    """Return the rate of the slowest camera in the first source that can be read."""
    for source in sources:
        with contextlib.suppress(RecordingError), warnings.catch_warnings():
            warnings.simplefilter('ignore', RecordingWarning)  # Converting it will tell.
            with open_source(source, options) as recording:
                periods = [
                    usual_period(camera.times)
                    for name, camera in recording.cameras.items()
                    if options.selection.keeps(name)
                ]
            return max(round(1 / max(periods)), 1) if any(periods) else DEFAULT_FPS
    return DEFAULT_FPS


def prepare_episodes(
    job: EpisodeJob, progress: Progress = no_progress
) -> tuple[list[PreparedEpisode], list[str]]:
    """Return what a source gives between its pauses and jumps of the clock, and notes on it."""
    notes: list[str] = []
    episodes: list[PreparedEpisode] = []
    # An episode's frames are made from the messages, so the source needs no grid at its rate.
    selection = dataclasses.replace(job.options.selection, rate=0.0)
    options = with_window_in_seconds(
        job.source, dataclasses.replace(job.options, selection=selection)
    )
    job.folder.mkdir()
    try:
        with open_parts(job.source, options, job.folder, notes, progress, 'lerobot') as parts:
            for number, part in enumerate(parts):
                folder = job.folder / str(number)
                notes += incomplete_mark_notes(part.metadata, 'lerobot')
                try:
                    episodes += _episodes_of(part, job.episode_options, folder, notes, progress)
                except RecordingError as error:
                    episodes.append(PreparedEpisode(error, []))
    finally:
        for archive in job.folder.glob('*.lac'):
            archive.unlink()
    return episodes, list(dict.fromkeys(notes))


def _episodes_of(
    recording: Recording,
    options: EpisodeOptions,
    folder: Path,
    notes: list[str],
    progress: Progress,
) -> list[PreparedEpisode]:
    task = options.task or recording.metadata.task or recording.metadata.description
    if not task:
        raise ParameterError('it does not say what the task was: give --task TEXT')
    options = options._replace(task=task)
    roles = roles_in(recording, options.state, options.action, notes)
    maker = FrameMaker(recording, roles, options.fps)
    notes += _slow_camera_notes(maker, options)
    notes += _left_out(recording, [*roles.state, *roles.commands])
    stretches = between_pauses(maker.sources)
    notes += (f'it is cut at a pause, after {last:.2f} s' for _, last in stretches[:-1])
    episodes = []
    for number, (first, last) in enumerate(stretches):
        episode_notes: list[str] = []
        try:
            if frames := maker.frames(first, last, episode_notes):
                place = folder / str(number)
                episode = _written(
                    recording, roles, frames, options, place, episode_notes, progress
                )
                episodes.append(PreparedEpisode(episode, episode_notes))
            elif len(stretches) > 1:
                notes.append(f'left out: {first:.2f} s to {last:.2f} s, which has no whole frame')
        except RecordingError as error:
            episodes.append(PreparedEpisode(error, []))
    if not episodes:
        raise FormatError('no frame has a state, an action and a picture from every camera')
    return episodes


def _slow_camera_notes(maker: FrameMaker, options: EpisodeOptions) -> list[str]:
    """Say if pictures will be repeated. FormatError unless the user asked for that."""
    camera = maker.lead
    fps = options.fps
    if camera is None or camera.period * fps <= 1 or has_rate(camera.period, fps):
        return []
    cause = f'{camera.name} has {1 / camera.period:.3g} pictures a second, and the dataset {fps}'
    if not options.may_repeat:
        raise FormatError(f'{cause}: give a lower --rate, or --rate {fps} to repeat pictures')
    return [f'{cause}, so pictures are repeated']


def _written(
    recording: Recording,
    roles: Roles,
    frames: EpisodeFrames,
    options: EpisodeOptions,
    folder: Path,
    notes: list[str],
    progress: Progress,
) -> DatasetEpisode:
    length = len(frames.times)
    metadata = recording.metadata
    if frames.pictures and length > MAX_VIDEO_S * options.fps:
        raise FormatError(
            f'LeRobot cannot find pictures past {MAX_VIDEO_S} s into an episode: '
            'cut it with --start and --end'
        )
    folder.mkdir(parents=True)
    np.column_stack([*frames.state.values(), *frames.action.values()]).tofile(folder / 'rows')
    cameras = {}
    for number, (key, camera) in enumerate(cameras_by_feature(recording).items()):
        stem = folder / str(number)
        cameras[key] = write_pictures(camera, frames, options.fps, stem, notes, progress)
    labels = dict(metadata.labels)
    labelled_robot = str(labels.pop('robot_type', ''))
    units = {
        STATE: _unit(recording, roles.state),
        ACTION: _unit(recording, [*roles.commands, *roles.uncommanded]),
    }
    return DatasetEpisode(
        task=options.task,
        length=length,
        names={STATE: list(frames.state), ACTION: list(frames.action)},
        rows=folder / 'rows',
        cameras=cameras,
        labels=labels,
        units={key: unit for key, unit in units.items() if unit},
        robot_type=options.robot_type or labelled_robot,
        robot_name=_robot_name(metadata.urdf),
        action_sources=roles.action_sources,
        complete=metadata.complete,
        ended_because=metadata.ended_because,
    )


def _unit(recording: Recording, tracks: list[Track]) -> str:
    """Return the unit that all of a feature's numbers have, or nothing."""
    units = {recording.channel_meta.get(track.channel, {}).get('unit', '') for track in tracks}
    return str(units.pop()) if len(units) == 1 and UNKNOWN_UNIT not in units else ''


def _robot_name(urdf: str) -> str:
    with contextlib.suppress(FormatError):
        return parse_urdf(urdf).name
    return ''


def _left_out(recording: Recording, used: list[Track]) -> Iterator[str]:
    meta = recording.channel_meta
    taken = {name for track in used for name in (track.channel, track.topic)}
    names = [
        meta.get(channel, {}).get('topic', channel)
        for channel in recording.channel_names
        if channel not in {*taken, 'age', 'q_age', 'mission_time'}
    ]
    names += [*meta.get('q', {}).get('topics', ()), *recording.tables, *recording.clouds]
    for name, camera in recording.cameras.items():
        if camera.has_semantic:
            names.append(f'the labels of {name}')
    if left := [name for name in dict.fromkeys(names) if name not in taken]:
        yield f'left out, as neither state nor action: {", ".join(left)}'

"""Replay a recording into nodes, in lockstep or in steps, and record what they publish."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from skelarm_recording.errors import ParameterError
from skelarm_recording.messages.topics import Message, Topic
from skelarm_recording.messages.values import NS_PER_S
from skelarm_recording.playback.lockstep import OutputMessage, PlaybackError
from skelarm_recording.playback.recorded_parameters import RecordedParameters
from skelarm_recording.playback.schedule import Schedule
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.reading.opening import open_recording
from skelarm_recording.recording.metadata import Metadata
from skelarm_recording.recording.recording import Recording
from skelarm_recording.recording.selection import matches
from skelarm_recording.testing import accepting
from skelarm_recording.testing.assertions import opened
from skelarm_recording.testing.commands import Command, running, words_of
from skelarm_recording.testing.parameters import names_of, settings_from
from skelarm_recording.writing.importing import import_messages
from skelarm_recording.writing.settings import RecorderSettings

#: In a command, this stands for a file of the recorded parameters.
PARAMETERS = '{parameters}'


def replay_into(
    path: Path,
    recording: Recording | str | os.PathLike[str],
    command: Command,
    outputs: str | Sequence[str],
    parameters: Mapping[str, Any],
) -> Recording:
    """Do what the fixture ``replay`` does, and save the outputs as the archive `path`.

    `recording`, `command`, `outputs` and `parameters` are as that fixture describes them.
    """
    from skelarm_recording.ros.playback.playing import collect_outputs

    names = names_of(outputs)
    if not names:
        raise ParameterError('outputs must name at least one topic')
    settings = _settings({'rate': 0.0, 'lockstep': names, **parameters})
    commands = words_of(command)
    with opened(recording) as source:
        recorded = None
        if any(PARAMETERS in word for words in commands for word in words):
            recorded = _recorded_parameters(source, settings)
            file = path.with_name(f'{path.stem}-parameters.yaml')
            file.write_text(recorded.file_text(), 'utf-8')
            commands = [
                [word.replace(PARAMETERS, str(file)) for word in words] for words in commands
            ]
        changes = recorded.changes if recorded else ()
        with running(commands or None) as nodes:
            topics, messages, tested, warnings = collect_outputs(
                source, settings, names, nodes.check, nodes.pids, changes
            )
        for text in warnings:
            accepting.tell(text)
        if recorded:
            _report_parameters(recorded, tested)
        if not messages:
            raise PlaybackError(f'nothing was published on {", ".join(names)}')
        if silent := sorted(topics.keys() - {message.topic for message in messages}):
            accepting.tell(f'nothing was published on {", ".join(silent)}')
        _save(path, source, topics, messages)
    return open_recording(path)


def _settings(parameters: Mapping[str, Any]) -> PlaybackSettings:
    settings = settings_from(PlaybackSettings, 'playback', parameters)
    if settings.loop or settings.start_paused or not (settings.lockstep or settings.step):
        raise ParameterError(
            'a replay test needs lockstep or step, and neither loop nor start_paused'
        )
    if settings.more_inputs:
        raise ParameterError('a replay test plays one recording: join them with convert --merge')
    return settings


def _recorded_parameters(source: Recording, settings: PlaybackSettings) -> RecordedParameters:
    schedule = Schedule(source, source.topics, settings)
    start_ns = schedule.seek_ns(settings.position) if settings.position else schedule.start_ns
    recorded = RecordedParameters(source, start_ns)
    if not recorded.at_start:
        raise ParameterError(f'{source.path or "the recording"} holds no parameters of any node')
    return recorded


def _report_parameters(recorded: RecordedParameters, nodes: Sequence[str]) -> None:
    """Say which parameters the nodes under test did not get. ParameterError if none got any."""
    if not recorded.at_start.keys() & nodes:
        raise ParameterError(
            f'the recording has parameters of {", ".join(recorded.at_start)}, but none of '
            f'{", ".join(nodes)}: give a node its recorded name, with -r __node:=NAME'
        )
    for node in nodes:
        if node not in recorded.at_start:
            accepting.tell(f'the recording has no parameters of {node}')
        elif withheld := recorded.withheld.get(node):
            accepting.tell(f'the recording lacks {", ".join(sorted(withheld))} of {node}')


def _save(
    path: Path,
    source: Recording,
    topics: Mapping[str, Topic],
    outputs: Sequence[OutputMessage],
) -> None:
    times_ns = _frame_times(source, [output.cause for output in outputs if output.cause])
    entries = [
        (topic, times_ns[cause.arrival] if cause else time_ns, payload)
        for topic, payload, cause, time_ns in outputs
    ]
    # Topics have no order among themselves. Joint states close a frame, so they go last.
    settings = RecorderSettings(rate=0.0)

    def order(entry: tuple[str, int, bytes]) -> tuple[int, bool, str]:
        topic, time_ns, _ = entry
        return time_ns, matches(topic, settings.joint_topics), topic

    entries.sort(key=order)
    metadata = Metadata(clock='simulated', description='Outputs of a lockstep replay')
    # A stamp may be wrong, or on wall time, so it does not place its message.
    import_messages(
        {'lac': path},
        topics.values(),
        entries,
        settings,
        metadata=metadata,
        origin_ns=source.metadata.start_ns,
        share_frames=True,
        uses_stamps=False,
    )


def _frame_times(source: Recording, causes: Sequence[Message]) -> dict[int, int]:
    """Map each cause's arrival number to its frame's time, or its own if frames are shared."""
    distinct = {cause.arrival: cause for cause in causes}
    times = dict(zip(source.frame_numbers.tolist(), source.times.tolist(), strict=True))
    frames = {cause.frame for cause in distinct.values()}
    if len(frames) < len(distinct) or not frames <= times.keys():
        return {arrival: cause.time_ns for arrival, cause in distinct.items()}
    start_ns = source.metadata.start_ns
    return {
        arrival: start_ns + round(times[cause.frame] * NS_PER_S)
        for arrival, cause in distinct.items()
    }

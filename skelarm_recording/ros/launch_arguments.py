"""The arguments of each launch file, made from the settings of its nodes."""

from __future__ import annotations

import dataclasses
from typing import Any

from skelarm_recording.demo.settings import RobotSettings
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.viewer.settings import DEFAULT_PORT
from skelarm_recording.writing.settings import RecorderSettings

#: The default and the description of each argument.
Arguments = dict[str, tuple[str, str]]


def settings_arguments(settings_class: Any) -> Arguments:
    """Return an argument for each field."""

    def spell(value: Any) -> str:
        if isinstance(value, tuple):
            return ','.join(value)
        return str(value).lower() if isinstance(value, bool) else str(value)

    fields = dataclasses.fields(settings_class)
    return {field.name: (spell(field.default), field.metadata['help']) for field in fields}


def _node_arguments(name: str) -> Arguments:
    return {
        'params_file': ('', 'a YAML file of parameters, which the other arguments override'),
        'node_name': (name, 'the name of the node'),
        'shutdown_at_end': ('false', 'end the whole launch when the node ends'),
    }


PLAYBACK = {**settings_arguments(PlaybackSettings), **_node_arguments('playback')}
RECORD = {
    **settings_arguments(RecorderSettings),
    **_node_arguments('recorder'),
    'when_ready': ('', 'a launch file to include once the recorder is ready'),
    'view': ('false', 'also start the live viewer'),
    'view_port': (str(DEFAULT_PORT), 'the port of the live viewer'),
    'command_topic': ('', "a JointState topic that the viewer draws as the joints' reference"),
}
DEMO_DEFAULTS = {'command_topic': '/joint_targets', 'shutdown_at_end': 'true'}
DEMO = {
    **settings_arguments(RobotSettings),
    **{
        name: (DEMO_DEFAULTS.get(name, default), text)
        for name, (default, text) in RECORD.items()
        if name != 'use_sim_time'
    },
}

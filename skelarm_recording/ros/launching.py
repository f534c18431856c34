"""What the launch files share: declaring their arguments, and starting the nodes."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from launch.action import Action
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    Shutdown,
)
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch.logging import launch_config
from launch_ros.actions import Node

from skelarm_recording.demo.settings import RobotSettings
from skelarm_recording.errors import ParameterError, RecordingError
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.ros.launch_arguments import DEMO_DEFAULTS, Arguments, settings_arguments
from skelarm_recording.ros.launcher_watch import LAUNCHER_PID
from skelarm_recording.viewer.settings import DEFAULT_PORT
from skelarm_recording.writing.settings import RecorderSettings

Given = Mapping[str, str]

#: How long a node may take to finish its files before launch escalates, in seconds.
_GRACE_S = '60'


class _Used(str):
    """A value that one include has taken, so that the next one does not take it as well."""


def describe(arguments: Arguments, start: Callable[[Given], list[Action]]) -> LaunchDescription:
    """Return a description that calls `start` with the arguments that were given.

    Launch keeps all arguments in one table that outlives an include. So the defaults are declared
    in a scope of their own, only to be listed, and each given value is marked once it is taken:
    the ``rate`` of a recorder must not become the ``rate`` of a playback included after it.
    """

    def take_arguments(context: LaunchContext) -> list[Action]:
        table = context.launch_configurations
        given = {name: table[name] for name in arguments if name in table}
        given = {name: text for name, text in given.items() if not isinstance(text, _Used)}
        table.update({name: _Used(given[name]) for name in given if name != 'use_sim_time'})
        return start(given)

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([GroupAction(declarations), OpaqueFunction(function=take_arguments)])


def start_playback(given: Given) -> list[Action]:
    """Return the playback node."""
    return [_main_node('playback', PlaybackSettings, given)]


def start_recorder(given: Given) -> list[Action]:
    """Return the recorder, and the live viewer and what waits for it, if they were asked for."""
    nodes = [_main_node('recorder', RecorderSettings, given)]
    if given.get('when_ready'):
        file = Path(given['when_ready']).expanduser()
        if not file.is_file():
            raise ParameterError(f'when_ready {file}: no such file')
        include = IncludeLaunchDescription(AnyLaunchDescriptionSource(str(file)))
        nodes.append(when_ready(include, recorder=given.get('node_name') or 'recorder'))
    if _is_on(given, 'view'):
        shared = (
            'topics',
            'exclude',
            'joint_topics',
            'robot_file',
            'command_topic',
            'use_sim_time',
        )
        values = {name: given[name] for name in shared if name in given}
        values['port'] = given.get('view_port', str(DEFAULT_PORT))
        nodes.append(_node('live_view', 'live_view', values))
    return nodes


def when_ready(*actions: Action, recorder: str = 'recorder') -> Action:
    """Return an action that runs others once the recorder with this node name is ready.

    If it is not ready within a minute, the launch fails.
    """

    def wait(context: LaunchContext) -> list[Node]:
        # By the time that the actions run, a group around this one has taken back its namespace.
        scope = dict(context.launch_configurations)

        def go_on(exited: Any, context: LaunchContext) -> list[Action]:
            if context.is_shutdown:
                return []
            if exited.returncode:
                raise RecordingError(f'{recorder} did not become ready')
            return [GroupAction([OpaqueFunction(function=restore_scope), *actions])]

        def restore_scope(context: LaunchContext) -> None:
            context.launch_configurations.update(scope)

        values = {'recorder': recorder}
        return [_node('wait_for_recorder', '_wait_for_recorder', values, on_exit=go_on)]

    return OpaqueFunction(function=wait)


def start_demo(given: Given) -> list[Action]:
    """Return the recorder, on simulated time, and the demo robot."""
    values = {name: given[name] for name in settings_arguments(RobotSettings) if name in given}
    defaults = {**DEMO_DEFAULTS, 'use_sim_time': 'true'}
    robot = _node('demo_robot', 'demo_robot', values, on_exit=_end_launch)
    return [*start_recorder({**defaults, **given}), robot]


def _is_on(given: Given, name: str) -> bool:
    text = given.get(name, 'false').lower()
    if text not in ('true', '1', 'false', '0'):
        raise ParameterError(f'{name} must be true or false, not {given[name]!r}')
    return text in ('true', '1')


def _main_node(executable: str, settings: Any, given: Given) -> Node:
    files = [Path(given['params_file']).expanduser()] if given.get('params_file') else []
    if files and not files[0].is_file():  # launch_ros would only warn, and go on with defaults.
        raise ParameterError(f'params_file {files[0]}: no such file')
    return _node(
        executable,
        given.get('node_name') or executable,
        {name: given[name] for name in settings_arguments(settings) if name in given},
        *files,
        on_exit=_end_launch if _is_on(given, 'shutdown_at_end') else None,
    )


def _node(executable: str, name: str, values: Given, *files: Path, **options: Any) -> Node:
    # As quoted text, which the node reads by the parameter's type. From a dict, launch_ros would
    # write ``n`` and ``1e3`` bare, and ROS would take them for a bool and a number.
    parameters: dict[str, Any] = dict(values)
    if 'use_sim_time' in values:
        parameters['use_sim_time'] = _is_on(values, 'use_sim_time')
    if parameters:
        with tempfile.NamedTemporaryFile(
            'w', encoding='utf-8', suffix='.yaml', dir=launch_config.log_dir, delete=False
        ) as file:
            json.dump({f'/**/{name}': {'ros__parameters': parameters}}, file, ensure_ascii=False)
        files += (Path(file.name),)
    return Node(
        package='skelarm_recording',
        executable=executable,
        name=name,
        parameters=list(files),
        output='screen',
        emulate_tty=True,
        sigterm_timeout=_GRACE_S,
        additional_env={LAUNCHER_PID: str(os.getpid())},
        **options,
    )


def _end_launch(exited: Any, context: LaunchContext) -> list[Shutdown]:
    if context.is_shutdown:
        return []
    if exited.returncode:  # Only an exception gives ``ros2 launch`` a failing exit code.
        raise RecordingError(f'{exited.process_name} failed with exit code {exited.returncode}')
    return [Shutdown(reason=f'{exited.process_name} has ended')]

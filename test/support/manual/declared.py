"""Checks a command of ours against what the product declares, without running it."""

import argparse
import dataclasses
import itertools

from skelarm_recording.cli.main import add_verbs
from skelarm_recording.demo.settings import RobotSettings
from skelarm_recording.playback.settings import PlaybackSettings
from skelarm_recording.ros import launch_arguments
from skelarm_recording.ros.recorder.waiting import WaitSettings
from skelarm_recording.viewer.settings import LiveViewSettings
from skelarm_recording.writing.settings import RecorderSettings

LAUNCH_FILES = {
    'record.launch.py': launch_arguments.RECORD,
    'playback.launch.py': launch_arguments.PLAYBACK,
    'demo.launch.py': launch_arguments.DEMO,
}
#: Each executable's node has its name.
NODES = {
    'recorder': RecorderSettings,
    'playback': PlaybackSettings,
    'live_view': LiveViewSettings,
    'demo_robot': RobotSettings,
    'wait_for_recorder': WaitSettings,
}
SHELL_OPERATORS = ('&&', '||', '|', '&', '>', ';')


class _Parser(argparse.ArgumentParser):
    def error(self, message):
        raise AssertionError(message)


def check_command(words):
    """Raise an `AssertionError` for a verb, flag, launch argument or parameter that we lack."""
    for _, group in itertools.groupby(words, lambda word: word in SHELL_OPERATORS):
        match list(group):
            case ['skelarm-recording', *rest] | ['ros2', 'recording', *rest]:
                _check_verb(rest)
            case ['ros2', 'launch', 'skelarm_recording', file, *rest]:
                assert file in LAUNCH_FILES, f'there is no launch file {file}'
                names = [word.partition(':=')[0] for word in rest if not word.startswith('-')]
                _check_names(names, LAUNCH_FILES[file])
            case ['ros2', 'run', 'skelarm_recording', node, *rest]:
                _check_parameters(node, rest)


def _check_verb(words):
    own_words = list(itertools.takewhile(lambda word: word != '--ros-args', words))
    parser = _Parser(allow_abbrev=False)
    add_verbs(parser, own_words[:1])
    parser.parse_args(own_words)


def _check_parameters(node, words):
    assert node in NODES, f'there is no executable {node}'
    names = [word.partition(':=')[0] for flag, word in itertools.pairwise(words) if flag == '-p']
    declared = [field.name for field in dataclasses.fields(NODES[node])]
    _check_names(names, [*declared, 'use_sim_time'])


def _check_names(names, declared):
    unknown = [name for name in names if name not in declared]
    assert not unknown, f'{", ".join(unknown)} is not declared'
